"""Choose the route to each query's neighbours.

Filters run from fastest to most robust, and each passes on the queries it cannot vouch for: the
GPU or a sweep, the float32 tree, the float64 tree, and last a plain scan.
"""

from collections.abc import Callable

import numpy as np

from motewatch.core.arrays import Floats, Ints
from motewatch.core.errors import InputError
from motewatch.core.threads import spans, thread_count, thread_map
from motewatch.neighbors.exact import Candidates, distances_to, settle
from motewatch.neighbors.keys import ROW_BITS
from motewatch.neighbors.metrics import MANHATTAN
from motewatch.neighbors.products import usual_error
from motewatch.neighbors.projection import compact_projection, plain_projection
from motewatch.neighbors.sweep import Sweep
from motewatch.neighbors.tiles import LANES
from motewatch.neighbors.tree import Tiles, Tree, build_tree
from motewatch.neighbors.tuning import TUNING
from motewatch.neighbors.walk import NO_HOMES, count_within, spill_size, walk

FEW_QUERIES = 8  # Scanning for this many costs less than building a tree.
SMALL_SCAN = 2**18  # A scan of this many cells costs less than setting up a walk.
MOST_TIES = 2**25
GOLDEN = (5**0.5 - 1) / 2  # Its multiples are spread evenly, however few are taken.
SWEEP_OVERHEAD = 16  # A sweep's fixed cost for each pair, in axes.


class Table:
    """Distinct rows, with trees that are built when first needed."""

    def __init__(self, rows: Floats, largest: float, metric: int, device: str) -> None:
        self.rows, self.largest, self.metric, self.device = rows, largest, metric, device
        self.trees: dict[str, Tree] = {}
        self.scanned = 0

    def tree(self, name: str) -> Tree:
        """The "compact" float32 tree, or the "plain" float64 one."""
        if name not in self.trees:
            if name == "compact":
                projection = compact_projection(self.rows, self.largest, self.metric)
            else:
                projection = plain_projection(self.rows, self.metric)
            self.trees[name] = build_tree(self.rows, projection)
        return self.trees[name]

    def count_within(self, radius: float, weights: Ints, queries: Floats | None) -> Ints:
        """Add up the weights of the rows within ``radius`` of each query, or of each row."""
        tree = self.tree("plain")
        tiles = tree.tiles if queries is None else tree.arrange(queries, 1)[0]
        asked = (self.rows if queries is None else queries, tiles)
        counts = np.empty(len(tiles.rows), np.int64)
        counts[tiles.rows] = np.concatenate(
            thread_map(
                lambda span: count_within(tree, (self.rows, weights), asked, radius, span),
                _batches(tiles, TUNING.batch_rows),
            )
        )
        return counts


class Search:
    """The k nearest rows of a table to each query; with no queries, each row's nearest others.

    Attributes
    ----------
    distances, indices : [queries, k]
    routes : how many queries each route answered.
    """

    def __init__(self, table: Table, k: int, queries: Floats | None, ties: bool = False) -> None:
        self.table, self.own = table, queries is None
        self.queries = table.rows if queries is None else queries
        self.wanted = k + self.own
        count = len(self.queries)
        self.distances, self.indices = np.empty((count, k)), np.empty((count, k), np.int64)
        self.routes: dict[str, int] = {}
        self._keeps_ties = ties
        self._ties: list[Ints] = [np.empty(0, np.int64)]
        self._tie_total = 0
        if k and count:
            self._run(np.arange(count))

    def ties(self) -> tuple[Ints, Ints]:
        """Further rows at each query's last distance: ``rows[starts[i]:starts[i + 1]]``."""
        tied = np.sort(np.concatenate(self._ties))
        counts = np.bincount(tied >> 32, minlength=len(self.queries))
        return np.concatenate([[0], counts.cumsum()]), (tied & ROW_BITS).astype(np.int32)

    def _run(self, pending: Ints) -> None:
        table = self.table
        count, width = table.rows.shape
        trifling = len(pending) == 1 and count * (width + 16) <= SMALL_SCAN
        # Keeping a list sorted costs its length for each entry, which a plain sort can beat.
        if not trifling and self.wanted**2 <= 8 * count * (width + 32):
            if table.device != "cpu":
                pending = self._on_device(pending)
            elif self.own:
                pending = self._own_rows()
            for name in ("compact", "plain"):
                worth_building = table.scanned + len(pending) > FEW_QUERIES
                if len(pending) and (worth_building or name in table.trees):
                    pending = self._walk(name, pending)
        if len(pending):
            table.scanned += len(pending)
            least = 2**18 // table.rows.size
            self._answer("scan", lambda a, b: self._scan(pending[a:b]), spans(len(pending), least))

    def _own_rows(self) -> Ints:
        tree = self.table.tree("compact")
        if room := self._sweep_room(tree):
            sweep = Sweep(tree, self.wanted - 1, room)
            return self._answer("sweep", sweep.candidates, _batches(tree.tiles, TUNING.batch_rows))
        return self._answer(
            "compact",
            lambda *span: walk(tree, tree.tiles, NO_HOMES, self.wanted, span)[0],
            self._walk_batches(tree, tree.tiles),
        )

    def _sweep_room(self, tree: Tree) -> int:
        """The list length that a sweep needs, or 0 if walking a few tiles shows the tree to win."""
        count, width = self.table.rows.shape
        probes = min(12, count // (16 * LANES))
        euclidean = tree.projection.dtype is np.float32 and self.table.metric < MANHATTAN
        if not euclidean or width < 6 or not probes:
            return 0
        shares, sizes = [], []
        for probe in range(1, probes + 1):
            at = int(probe * GOLDEN % 1 * (count // LANES))
            span = (at, at + 1)
            found, work = walk(tree, tree.tiles, NO_HOMES, self.wanted, span, usual_error(width))
            shares.append(work / (count * (width + SWEEP_OVERHEAD)))
            sizes += [size or count for size in np.diff(found.starts).tolist()]
            if probe >= 3 and min(shares) > 2 * TUNING.sweep_above:
                break
        room: int = sorted(sizes)[len(sizes) * 9 // 10] + 6
        pays = np.mean(shares) > TUNING.sweep_above and room <= min(count, 4 * self.wanted + 128)
        return room if pays else 0

    def _walk(self, name: str, pending: Ints) -> Ints:
        tree = self.table.tree(name)
        tiles, homes = tree.arrange(self._rows(pending), self.wanted)
        tiles = Tiles(tiles.values, pending[tiles.rows], tiles.norms)
        return self._answer(
            name,
            lambda *span: walk(tree, tiles, homes, self.wanted, span)[0],
            self._walk_batches(tree, tiles),
        )

    def _rows(self, pending: Ints) -> Floats:
        return self.queries if len(pending) == len(self.queries) else self.queries[pending]

    def _walk_batches(self, tree: Tree, tiles: Tiles) -> list[tuple[int, int]]:
        return _batches(tiles, min(TUNING.batch_rows, 2**22 // spill_size(tree, self.wanted)))

    def _on_device(self, pending: Ints) -> Ints:
        from motewatch.neighbors.gpu import device_candidates

        table = self.table
        for precise in (False, True) if table.metric < MANHATTAN else (True,):
            if len(pending) <= FEW_QUERIES:
                break
            found = device_candidates(
                table.device, table.metric, table.rows, self._rows(pending), self.wanted, precise
            )._replace(queries=pending)

            def part(start: int, stop: int, found: Candidates = found) -> Candidates:
                starts = found.starts[start : stop + 1]
                rows = found.rows[starts[0] : starts[-1]]
                return Candidates(found.queries[start:stop], starts - starts[0], rows)

            pending = self._answer("device", part, spans(len(pending), 256))
        return pending

    def _scan(self, pending: Ints) -> Candidates:
        lists = []
        for query in pending:
            distances = distances_to(self.table.metric, self.queries, int(query), self.table.rows)
            last = np.partition(distances, self.wanted - 1)[self.wanted - 1]
            near = np.flatnonzero(distances <= last)
            near = near[np.argsort(distances[near], kind="stable")]
            lists.append(near[: None if self._keeps_ties else self.wanted].astype(np.int32))
            self._count_ties(len(lists[-1]) - self.wanted)
        starts = np.cumsum([0, *map(len, lists)])
        return Candidates(pending, starts, np.concatenate(lists))

    def _answer(
        self, route: str, propose: Callable[[int, int], Candidates], batches: list[tuple[int, int]]
    ) -> Ints:
        """Settle each batch's candidates, and return the queries that had none."""
        table = self.table
        outputs = (self.distances, self.indices, self._keeps_ties)

        def answer(batch: tuple[int, int]) -> tuple[int, Ints]:
            found = propose(*batch)
            tied = settle(table.metric, self.queries, table.rows, self.own, found, *outputs)
            if len(tied):
                self._ties.append(tied.copy())
                self._count_ties(0 if route == "scan" else len(tied))  # A scan counts as it goes.
            return len(found.queries), found.queries[found.starts[1:] == found.starts[:-1]]

        asked, left = zip(*thread_map(answer, batches), strict=True)
        pending: Ints = np.sort(np.concatenate(left))
        if answered := sum(asked) - len(pending):
            self.routes[route] = self.routes.get(route, 0) + answered
        return pending

    def _count_ties(self, more: int) -> None:
        self._tie_total += more
        if self._tie_total > max(MOST_TIES, 8 * (self.queries.size + self.indices.size)):
            raise InputError(
                "nearly all rows are equally far apart, so their neighbourhoods would fill the "
                "memory; use another metric, or a score that needs no ties, such as KNN"
            )


def _batches(tiles: Tiles, most_rows: int) -> list[tuple[int, int]]:
    """Spans of tiles: enough to keep every thread busy, but one alone for a tiny job."""
    count = -(-len(tiles.rows) // LANES)
    shared = max(-(-count // (4 * thread_count())), 2**10 // (tiles.values.shape[1] + 8))
    step = max(1, min(most_rows // LANES, shared))
    return [(start, min(start + step, count)) for start in range(0, count, step)]
