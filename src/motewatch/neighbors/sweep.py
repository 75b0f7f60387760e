"""Compare every pair of a table's rows once, for tables that the tree cannot prune."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from motewatch.core.arrays import Floats, Ints
from motewatch.core.kernel import kernel
from motewatch.core.threads import limit_threads, thread_count, thread_map
from motewatch.neighbors.exact import Candidates
from motewatch.neighbors.keys import (
    EMPTY,
    ROW_BITS,
    float_bits,
    insert,
    key_value,
    list_width,
    lowest_bit,
    without_lowest_bit,
)
from motewatch.neighbors.products import Coded, encode, tile_products
from motewatch.neighbors.tiles import LANES, aligned
from motewatch.neighbors.tree import Tree
from motewatch.neighbors.tuning import TUNING

ROWS_PER_GROUP = 16384  # Keeps tasks short, so that Ctrl-C is heard.


class Sweep:
    """Each row's ``room`` nearest others by filter value, from a float32 Euclidean tree."""

    def __init__(self, tree: Tree, wanted: int, room: int) -> None:
        tiles = tree.tiles
        count, places = len(tiles.rows), len(tiles.values) * LANES
        self.rows = tiles.rows
        self.lists = aligned(count * list_width(room), np.int64).reshape(count, -1)
        self.lists[:] = EMPTY
        self.limits = aligned(places, np.float32)
        self.limits[:count], self.limits[count:] = np.finfo(np.float32).max, -1
        coded, error = encode(tiles)
        growth, slacks = tree.projection.margins(tiles.norms, error)
        state = (coded, tiles.rows, slacks, self.limits, self.lists)
        stride = max(1, TUNING.sweep_bytes // coded.codes[0].nbytes)

        threads = min(thread_count(), 1 + count * tiles.values.size // 2**28)
        parts = 2 * threads * -(-count // (2 * threads * ROWS_PER_GROUP))
        groups = list(pairwise(len(tiles.values) // 2 * i // parts * 2 for i in range(parts + 1)))

        def meet(pair: tuple[int, int]) -> None:
            block = aligned(2 * LANES * LANES, np.float32)
            _sweep(state, (wanted, growth), groups[min(pair)], groups[max(pair)], stride, block)

        for pairs in _rounds(parts):
            with limit_threads(threads):
                thread_map(meet, pairs)

    def candidates(self, start: int, stop: int) -> Candidates:
        """For the rows in tiles ``start:stop``. A full list may have lost one, so gives none."""
        part = slice(start * LANES, min(stop * LANES, len(self.rows)))
        lists = self.lists[part]
        near = lists <= (self.limits[part].astype(np.float64).view(np.int64) | ROW_BITS)[:, None]
        near[near[:, -1]] = False
        starts = np.concatenate([[0], near.sum(axis=1).cumsum()])
        return Candidates(self.rows[part], starts, (lists[near] & ROW_BITS).astype(np.int32))


def _rounds(groups: int) -> Iterator[list[tuple[int, int]]]:
    """A round-robin tournament: no group is in two pairs of a round, so threads share no row."""
    yield [(group, group) for group in range(groups)]
    last = groups - 1
    for turn in range(last):
        others = [((turn + step) % last, (turn - step) % last) for step in range(1, groups // 2)]
        yield [(turn, last), *others]


@kernel
def _sweep(
    state: tuple[Coded, Ints, Floats, Floats, Ints],
    rule: tuple[int, float],
    ours: tuple[int, int],
    theirs: tuple[int, int],
    stride: int,
    block: Floats,
) -> None:
    (codes, scales, norms), rows, slacks, limits, lists = state
    kth, growth = np.uint64(rule[0] - 1), rule[1]
    largest = np.finfo(np.float32).max
    hits = np.empty(8, np.int64)
    for cached in range(theirs[0], theirs[1], stride):
        stop = min(cached + stride, theirs[1])
        # Nearest in tree order first: that tightens the limits soonest.
        for pair in range(min(ours[1], stop + stop % 2) - 2, ours[0] - 1, -2):
            for tile in range(max(cached, pair), stop):
                tile_products(codes, scales, norms, limits, pair, tile, block, hits)
                words = 0
                for word in range(8):
                    words |= int(hits[word] != 0) << word
                while words:
                    word, words = lowest_bit(words) & 7, without_lowest_bit(words)
                    bits = hits[word]
                    while bits:
                        place = (word * 64 + lowest_bit(bits)) & 511
                        bits = without_lowest_bit(bits)
                        one = np.uint64(pair * LANES + place % (2 * LANES))
                        other = np.uint64(tile * LANES + place // (2 * LANES))
                        if one >= other:
                            continue
                        value = max(float_bits(block[place]), 0) & ~ROW_BITS
                        for row, neighbor in ((one, other), (other, one)):
                            insert(lists, row, value | rows[neighbor])
                            limit = key_value(lists[row, kth]) * growth + slacks[row]
                            limits[row] = limit if limit < largest else largest
