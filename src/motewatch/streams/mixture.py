"""Kernels for a sliding window kept as a mixture of Epanechnikov bumps.

A *table* has one column per bump. Its rows are the bump's weight (the readings it stands for),
its time, and for each dimension its position and its sharpness, which is one over its bandwidth.
Two samplers keep a table up to date: `merge_in` and `chain_in`.
"""

import numpy as np

from motewatch.core.arrays import Array, Floats, Ints
from motewatch.core.kernel import finite_kernel, kernel

WEIGHT, TIME, POSITION, SHARPNESS = 0, 1, 2, 3  # Dimension j adds 2j to the last two.
POINT = 1e100  # The sharpness of a single reading.
BLOCKS = 16  # The variance sketch expires a sixteenth of the window at a time.
CHAIN_DEPTH = 8  # A chain is longer about once in 40,000.
HEAD, LENGTH, SUCCESSOR, RESTART = 0, 1, 2, 3  # Rows of a chain sample's schedule.
NO_SCORE, DISTANCE, MDEF = 0, 1, 2
ALONE = 1e6  # The MDEF score of a reading with nothing around it.

INCLUSIVE = 1 + 1e-7  # A reading exactly one radius away is a neighbour, despite rounding.
_RADII_PER_WINDOW = 4.0  # When merging, a whole window apart is as far as this many radii.
_FAR = 1e60


@finite_kernel
def _below(offset: float) -> float:
    """A bump's mass below ``offset`` bandwidths from its centre, less one half."""
    offset = min(max(offset, -1.0), 1.0)
    return offset * (0.75 - 0.25 * offset * offset)


@finite_kernel
def box_count(table: Floats, size: int, point: Floats, radii: Floats, work: Floats) -> float:
    """Estimate how many readings lie within ``radii`` of ``point`` in every dimension."""
    for i in range(size):
        work[i] = table[WEIGHT, i]
    for j in range(len(point)):
        middle, radius = point[j], radii[j] * INCLUSIVE
        for i in range(size):
            gap, sharpness = middle - table[POSITION + 2 * j, i], table[SHARPNESS + 2 * j, i]
            work[i] *= _below((gap + radius) * sharpness) - _below((gap - radius) * sharpness)
    total = 0.0
    for i in range(size):
        total += work[i]
    return total


@kernel
def box_counts(table: Floats, size: int, points: Floats, radii: Floats) -> Floats:
    """`box_count` for each of ``points``."""
    counts, work = np.empty(len(points)), np.empty(size)
    for row in range(len(points)):
        counts[row] = box_count(table, size, points[row], radii, work)
    return counts


@finite_kernel
def cell_counts(table: Floats, size: int, edges: Floats, slabs: Floats, counts: Floats) -> None:
    """Fill ``counts`` for the grid cut at ``edges`` [dims, cells + 1], first dimension fastest.

    ``slabs`` [dims + 1, cells + 1, size] is scratch space.
    """
    dims, cells = edges.shape[0], edges.shape[1] - 1
    for j in range(dims):
        for cell in range(cells + 1):
            edge = edges[j, cell]
            for i in range(size):
                gap = edge - table[POSITION + 2 * j, i]
                slabs[j, cell, i] = _below(gap * table[SHARPNESS + 2 * j, i])
    for line in range(len(counts) // cells):
        for i in range(size):
            slabs[dims, 0, i] = table[WEIGHT, i]
        rest = line
        for j in range(1, dims):
            cell, rest = rest % cells, rest // cells
            for i in range(size):
                slabs[dims, 0, i] *= slabs[j, cell + 1, i] - slabs[j, cell, i]
        for cell in range(cells):
            total = 0.0
            for i in range(size):
                total += slabs[dims, 0, i] * (slabs[0, cell + 1, i] - slabs[0, cell, i])
            counts[line * cells + cell] = total


@kernel
def _mdef_score(counts: Floats, own: float, least_spread: float) -> float:
    """How many deviations ``own`` lies below the count that a reading in these cells has."""
    total = squares = cubes = 0.0
    for count in counts:
        total += count
        squares += count * count
        cubes += count * count * count
    if total < 1e-6:
        return ALONE
    usual = squares / total
    spread = np.sqrt(max(cubes / total - usual * usual, 0.0))
    return float((usual - own) / max(spread, least_spread * usual))


@finite_kernel
def _nearest(
    table: Floats, size: int, bump: Floats, radii: Floats, window: int, skip: int, work: Floats
) -> tuple[int, float]:
    """The column nearest to ``bump`` in value and time, and its squared distance in radii."""
    pace, time = _RADII_PER_WINDOW / window, bump[TIME]
    for i in range(size):
        gap = (table[TIME, i] - time) * pace
        work[i] = gap * gap
    for j in range(len(radii)):
        middle, scale = bump[POSITION + 2 * j], 1 / radii[j]
        for i in range(size):
            gap = min(abs(table[POSITION + 2 * j, i] - middle) * scale, _FAR)
            work[i] += gap * gap
    if skip >= 0:
        work[skip] = _FAR**3
    # Non-negative floats order as their bits do, and an integer minimum vectorises. The low
    # bits carry the column, so one pass finds both.
    bits, best = work.view(np.int64), np.iinfo(np.int64).max
    for i in range(size):
        best = min(best, (bits[i] & ~0xFFFF) | i)
    return best & 0xFFFF, work[best & 0xFFFF]


@kernel
def _absorb(table: Floats, column: int, bump: Floats) -> None:
    """Pool ``bump`` into a column, keeping their total weight, mean and variance."""
    table[WEIGHT, column] += bump[WEIGHT]
    share = bump[WEIGHT] / table[WEIGHT, column]
    table[TIME, column] += share * (bump[TIME] - table[TIME, column])
    for row in range(POSITION, len(bump), 2):
        gap = bump[row] - table[row, column]
        table[row, column] += share * gap
        # A bump of bandwidth B has variance B²/5.
        squared = (1 - share) * (table[row + 1, column] ** -2 + 5 * share * gap * gap)
        table[row + 1, column] = 1 / np.sqrt(squared + share * bump[row + 1] ** -2)


@kernel
def expire(table: Floats, state: Array, before: float) -> None:
    """Drop the bumps that are empty or whose time is ``before`` or earlier."""
    now = state[0]
    kept, oldest = 0, np.inf
    for i in range(now["size"]):
        if table[TIME, i] > before and table[WEIGHT, i] > 0:
            oldest = min(oldest, table[TIME, i])
            if kept < i:
                for row in range(len(table)):
                    table[row, kept] = table[row, i]
            kept += 1
    now["size"], now["oldest"] = kept, oldest


@kernel
def _make_room(table: Floats, state: Array, radii: Floats, window: int, work: Floats) -> None:
    """Free up to an eighth of a full table by pooling its closest pairs."""
    size = table.shape[1]
    partners, gaps, bump = np.empty(size, np.int64), np.empty(size), np.empty(len(table))
    for i in range(size):
        for row in range(len(table)):
            bump[row] = table[row, i]
        partners[i], gaps[i] = _nearest(table, size, bump, radii, window, i, work)
    for _ in range(max(size // 8, 1)):
        i = int(gaps.argmin())
        if gaps[i] == np.inf:
            break
        partner = partners[i]
        for row in range(len(table)):
            bump[row] = table[row, i]
        _absorb(table, partner, bump)
        table[WEIGHT, i] = 0.0
        state[0]["reach"] = min(gaps[i], 1.0)
        gaps[i] = np.inf
        for other in range(size):
            if partners[other] == i:
                gaps[other] = np.inf
    expire(table, state, -np.inf)


@kernel
def merge_in(
    table: Floats, state: Array, bump: Floats, radii: Floats, window: int, work: Floats
) -> None:
    """Add ``bump``, pooling it with a close one if the table is short of room.

    Closeness ignores weight, so crowded places are summarised and sparse places, where the
    outliers are decided, keep single readings.
    """
    now, room = state[0], table.shape[1]
    if now["size"] < room - room // 4:
        now["reach"] *= 0.99
    now["oldest"] = min(now["oldest"], bump[TIME])
    if now["size"]:
        column, gap = _nearest(table, now["size"], bump, radii, window, -1, work)
        if gap <= now["reach"]:
            _absorb(table, column, bump)
            return
    if now["size"] == room:
        _make_room(table, state, radii, window, work)
    for row in range(len(table)):
        table[row, now["size"]] = bump[row]
    now["size"] += 1


@kernel
def merge_all(table: Floats, state: Array, bumps: Floats, radii: Floats, window: int) -> None:
    """`merge_in` each row of ``bumps``."""
    work = np.empty(table.shape[1])
    for row in range(len(bumps)):
        merge_in(table, state, bumps[row], radii, window, work)


@kernel
def _uniform(state: Array) -> float:
    """The next number in (0, 1) of a Lehmer generator, whose state is saved with the model."""
    state[0]["random"] = state[0]["random"] * 48271 % 2147483647
    return float(state[0]["random"] / 2147483647)


@kernel
def _next_restart(state: Array, index: int, window: int) -> int:
    """The first reading after ``index`` to win a draw of chance 1 / min(its index, window)."""
    survival = _uniform(state)
    if index < window:
        if index / survival < window:
            return int(index / survival) + 1
        survival, index = survival * window / index, window
    return index + 1 + int(np.log(survival) / np.log1p(-1 / window))


@kernel
def chain_in(
    table: Floats, state: Array, schedule: Ints, links: Floats, point: Floats, window: int
) -> None:
    """Show reading number ``seen`` to every chain. ``links`` is [chains, depth, 1 + dims]."""
    now = state[0]
    index, chains = now["seen"], table.shape[1]
    if index < now["due"]:
        return
    for chain in range(chains):
        expires = index == schedule[HEAD, chain] + window
        awaited, drawn = index == schedule[SUCCESSOR, chain], index >= schedule[RESTART, chain]
        if not (expires or awaited or drawn):
            continue
        length = schedule[LENGTH, chain]
        if drawn:
            schedule[RESTART, chain] = _next_restart(state, index, window)
        if expires:  # A restart on this step too would favour recent readings.
            length -= 1
            for link in range(length):
                for j in range(links.shape[2]):
                    links[chain, link, j] = links[chain, link + 1, j]
        elif drawn:
            length = 0
        if length == 0 or (awaited and length < CHAIN_DEPTH):
            links[chain, length, 0] = index
            for j in range(len(point)):
                links[chain, length, 1 + j] = point[j]
            length += 1
            schedule[SUCCESSOR, chain] = index + 1 + int(_uniform(state) * window)
        schedule[LENGTH, chain] = length
        schedule[HEAD, chain] = int(links[chain, 0, 0])
        table[TIME, chain] = links[chain, 0, 0]
        for j in range(len(point)):
            table[POSITION + 2 * j, chain] = links[chain, 0, 1 + j]
    due = index + window
    for chain in range(chains):
        successor = schedule[SUCCESSOR, chain] if schedule[SUCCESSOR, chain] > index else due
        due = min(due, schedule[HEAD, chain] + window, successor, schedule[RESTART, chain])
    now["size"], now["due"] = chains, due


@kernel
def _pool(sketch: Floats, j: int, into: int, count: float, mean: float, squares: float) -> None:
    """Merge a count, mean and sum of squared deviations into one of the sketch's buckets."""
    total = sketch[j, into, 0] + count
    if total > 0:
        gap = mean - sketch[j, into, 1]
        sketch[j, into, 2] += squares + gap * gap * sketch[j, into, 0] * count / total
        sketch[j, into, 1] += gap * count / total
        sketch[j, into, 0] = total


@kernel
def sketch_in(sketch: Floats, seen: int, point: Floats, window: int, clip: float) -> None:
    """Add a reading to ``sketch`` [dims, BLOCKS + 1, 3], whose last bucket pools the others.

    The reading is first drawn in to ``clip`` deviations, so that one wild value cannot blind
    the model for a whole window.
    """
    length = -(-window // BLOCKS)
    block = seen // length % BLOCKS
    for j in range(len(point)):
        if seen % length == 0:
            for part in range(3):
                sketch[j, block, part] = sketch[j, BLOCKS, part] = 0.0
            for b in range(BLOCKS):
                _pool(sketch, j, BLOCKS, sketch[j, b, 0], sketch[j, b, 1], sketch[j, b, 2])
        value, mean = point[j], sketch[j, BLOCKS, 1]
        if seen >= 4 and sketch[j, BLOCKS, 2] > 0:
            most = clip * np.sqrt(sketch[j, BLOCKS, 2] / sketch[j, BLOCKS, 0])
            value = min(max(value, mean - most), mean + most)
        _pool(sketch, j, block, 1.0, value, 0.0)
        _pool(sketch, j, BLOCKS, 1.0, value, 0.0)


@kernel
def _deviation(sketch: Floats, j: int) -> float:
    deviation = np.sqrt(sketch[j, BLOCKS, 2] / max(sketch[j, BLOCKS, 0], 1.0))
    return float(max(deviation, 1e-9 * abs(sketch[j, BLOCKS, 1]), 1e-90))


@kernel
def _mdef_scratch(dims: int, cells: int, size: int) -> tuple[Floats, Floats, Floats, Floats]:
    slabs = np.empty((dims + 1, cells + 1, size))
    return np.empty((dims, cells + 1)), slabs, np.empty(cells**dims), np.empty(size)


@kernel
def _mdef(
    table: Floats,
    size: int,
    point: Floats,
    radii: Floats,
    least_spread: float,
    scratch: tuple[Floats, Floats, Floats, Floats],
) -> float:
    edges, slabs, counts, work = scratch
    cells = edges.shape[1] - 1
    for j in range(len(point)):
        # The first cell whose centre is within ``cells`` radii of the point.
        first = np.ceil(point[j] / (2 * radii[j]) - (cells + 1) / 2)
        for cell in range(cells + 1):
            edges[j, cell] = (first + cell - (INCLUSIVE - 1)) * 2 * radii[j]
    cell_counts(table, size, edges, slabs, counts)
    return _mdef_score(counts, box_count(table, size, point, radii, work), least_spread)


@kernel
def mdef_scores(
    table: Floats, size: int, points: Floats, radii: Floats, cells: int, least_spread: float
) -> Floats:
    """Score ``points`` against a fixed table, as `run` does."""
    scores, scratch = np.full(len(points), np.nan), _mdef_scratch(len(radii), cells, size)
    for row in range(len(points)):
        if not np.isnan(points[row].sum()):
            scores[row] = _mdef(table, size, points[row], radii, least_spread, scratch)
    return scores


@kernel
def run(
    rows: Floats,
    scores: Floats,
    learn: bool,
    settings: Array,
    table: Floats,
    state: Array,
    radii: Floats,
    sketch: Floats,
    schedule: Ints,
    links: Floats,
) -> None:
    """Score each row against the table and, if ``learn``, slide the window over it."""
    now, given = state[0], settings[0]
    window, dims = given["window"], rows.shape[1]
    scratch = _mdef_scratch(dims, given["cells"], table.shape[1])
    work, bump = scratch[3], np.full(len(table), POINT)
    for row in range(len(rows)):
        point = rows[row]
        scores[row] = np.nan
        if np.isnan(point.sum()):
            continue
        if now["seen"] >= given["warmup"]:
            if given["test"] == DISTANCE:
                least = given["min_count"] * min(now["seen"] / window, 1.0)
                scores[row] = (least + 1) / (box_count(table, now["size"], point, radii, work) + 1)
            elif given["test"] == MDEF:
                scores[row] = _mdef(table, now["size"], point, radii, given["spread"], scratch)
        if not learn:
            continue
        sketch_in(sketch, now["seen"], point, window, given["clip"])
        now["seen"] += 1
        if given["radius_per_deviation"] > 0:
            for j in range(dims):
                radii[j] = given["radius_per_deviation"] * _deviation(sketch, j)
        if len(links):
            chain_in(table, state, schedule, links, point, window)
            table[WEIGHT].fill(min(now["seen"], window) / len(links))
            for j in range(dims):
                bandwidth = max(given["scott"] * _deviation(sketch, j), given["resolution"])
                table[SHARPNESS + 2 * j].fill(1 / bandwidth)
        else:
            if now["oldest"] <= now["seen"] - window:
                expire(table, state, float(now["seen"] - window))
            bump[WEIGHT], bump[TIME] = 1.0, now["seen"]
            for j in range(dims):
                bump[POSITION + 2 * j] = point[j]
            merge_in(table, state, bump, radii, window, work)
