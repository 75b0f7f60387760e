"""Collapse identical rows, so that a search meets each only once."""

from dataclasses import dataclass

import numpy as np

from motewatch.core.arrays import Floats, Ints
from motewatch.core.kernel import kernel
from motewatch.core.threads import spans, thread_map
from motewatch.neighbors.keys import ROW_BITS, float_bits


@dataclass(frozen=True, slots=True)
class Copies:
    """Groups of identical rows, numbered in order of first appearance."""

    groups: Ints  # Each row's group.
    counts: Ints  # Each group's size.
    firsts: Ints  # Each group's first row.

    @property
    def any(self) -> bool:
        """Whether any row is repeated."""
        return len(self.counts) < len(self.groups)

    def members(self) -> tuple[Ints, Ints]:
        """Return ``starts`` and ``rows``: group g is ``rows[starts[g]:starts[g + 1]]``."""
        starts = np.concatenate([[0], self.counts.cumsum()])
        rows = np.empty_like(self.groups)
        _gather(self.groups, starts.copy(), rows)
        return starts, rows


def find_copies(rows: Floats) -> Copies:
    """Group identical rows by hashing, in one pass. Zero equals minus zero."""
    hashes = np.empty(len(rows), np.uint64)
    salts = np.arange(1, rows.shape[1] + 1, dtype=np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    thread_map(
        lambda span: _hash(rows, salts, hashes, span[0], span[1]),
        spans(len(rows), 2**19 // rows.shape[1]),
    )
    table = np.full(1 << (3 * len(rows)).bit_length(), -1, np.int32)
    groups, counts, firsts = np.empty((3, len(rows)), np.int64)
    distinct = _group(rows, hashes, table, groups, counts, firsts)
    return Copies(groups, counts[:distinct], firsts[:distinct])


def expand(
    members: tuple[Ints, Ints], own_groups: Ints, found: tuple[Floats, Ints], k: int
) -> tuple[Floats, Ints]:
    """Turn nearest groups into the k nearest rows.

    ``own_groups`` is each row's group if the groups were the queries, and otherwise empty.
    """
    count = len(own_groups) or len(found[0])
    distances, indices = np.empty((count, k)), np.empty((count, k), np.int64)
    thread_map(
        lambda span: _expand(members, own_groups, found, distances, indices, span),
        spans(count, 4096),
    )
    return distances, indices


@kernel
def scramble(bits: np.uint64) -> np.uint64:
    """Mix 64 bits, one to one, so that each affects all."""
    for _ in range(2):
        bits = np.multiply(bits ^ bits >> np.uint64(32), np.uint64(0xD6E8FEB86659FD93))
    return bits ^ bits >> np.uint64(32)


@kernel
def _hash(rows: Floats, salts: Ints, hashes: Ints, start: int, stop: int) -> None:
    for row in range(start, stop):
        total = np.uint64(0)
        for column in range(rows.shape[1]):
            bits = np.uint64(np.int64(float_bits(rows[row, column] + 0.0)))
            total ^= scramble(bits ^ salts[column])
        hashes[row] = total & np.uint64(ROW_BITS)


@kernel
def _group(
    rows: Floats, hashes: Ints, table: Ints, groups: Ints, counts: Ints, firsts: Ints
) -> int:
    distinct = 0
    mask = len(table) - 1
    for row in range(len(rows)):
        slot = np.int64(hashes[row]) & mask
        while True:
            first = table[slot]
            if first < 0:
                break
            if hashes[first] == hashes[row]:
                differences = 0
                for column in range(rows.shape[1]):
                    differences += int(rows[row, column] != rows[first, column])
                if not differences:
                    break
            slot = (slot + 1) & mask
        if first < 0:
            table[slot], groups[row], counts[distinct], firsts[distinct] = row, distinct, 1, row
            distinct += 1
        else:
            groups[row] = groups[first]
            counts[groups[row]] += 1
    return distinct


@kernel
def _gather(groups: Ints, ends: Ints, rows: Ints) -> None:
    for row in range(len(groups)):
        rows[ends[groups[row]]] = row
        ends[groups[row]] += 1


@kernel
def _expand(
    members: tuple[Ints, Ints],
    own_groups: Ints,
    found: tuple[Floats, Ints],
    distances: Floats,
    indices: Ints,
    span: tuple[int, int],
) -> None:
    starts, rows = members
    group_distances, group_indices = found
    k, own = distances.shape[1], len(own_groups) > 0
    for query in range(span[0], span[1]):
        source, size = own_groups[query] if own else query, 0
        for rank in range(-1 if own else 0, group_indices.shape[1]):
            group = source if rank < 0 else group_indices[source, rank]
            distance = 0.0 if rank < 0 else group_distances[source, rank]
            if size == k and distance > distances[query, k - 1]:
                break
            for place in range(starts[group], starts[group + 1]):
                row, slot = rows[place], size
                if own and row == query:
                    continue
                # Groups at the same distance interleave by row number.
                while (
                    slot
                    and distances[query, slot - 1] == distance
                    and indices[query, slot - 1] > row
                ):
                    if slot < k:
                        indices[query, slot] = indices[query, slot - 1]
                    slot -= 1
                if slot == k:
                    break
                indices[query, slot] = row
                if size < k:
                    distances[query, size] = distance
                    size += 1
