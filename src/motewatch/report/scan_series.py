"""The readings that a scan's report carries: all of them, or as many as its plots can show.

Each sensor and variable is one series. A long one is cut into pieces, of which the lowest, the
highest and a flagged reading are kept. Pieces are shorter around incidents, and shortest around
the worst, in the series at fault and in its witnesses'.
"""

import base64
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from motewatch.core.arrays import Array, Bools, Floats, Ints
from motewatch.diagnosis.schema import FLAGGED
from motewatch.report.thinning import even_cuts, first_extremes

MAX_POINTS = 500_000
PLOTTED_SENSORS = 6
PLOTTED_WITNESSES = 4
MARGIN_STEPS = 36

# A point's mark is its flag plus these bits, which describe the way from the point before.
AFTER_GAP = 16
AFTER_THINNING = 32

_TICK_BITS = 32
_GAP_STEPS = 6
_INCIDENT_PIECES = 200


@dataclass(frozen=True)
class _Store:
    """All values, ordered by ``places``: the series in the high bits, the time in the low."""

    origin: int
    tick: int
    places: Ints
    values: Floats
    flags: Ints
    rows: Ints
    keys: Ints
    bounds: Ints

    def find(self, keys: Ints, times: Array, after: bool = False) -> Ints:
        """The first row of each series at, or ``after``, a time in milliseconds."""
        ticks = np.clip((times - self.origin) // self.tick + after, 0, 1 << _TICK_BITS)
        rows: Ints = np.searchsorted(self.places, (keys << _TICK_BITS) + ticks.astype(np.int64))
        return rows


def _order(places: Ints, keys: Ints) -> Ints:
    # Readings mostly come in time order, and NumPy's stable sort of 16-bit keys is linear.
    order = np.argsort(keys.astype(np.min_scalar_type(keys.max())), kind="stable")
    ordered = places[order]
    if (ordered[1:] < ordered[:-1]).any():
        return order[np.argsort(ordered, kind="stable")]
    return order


def _arrange(readings: pl.DataFrame) -> _Store:
    times, keys = readings["time"].to_numpy(), readings["series"].to_numpy()
    origin, tick = int(times.min()), 1
    while (int(times.max()) - origin) // tick >= 1 << _TICK_BITS:
        tick *= 10
    places = (keys.astype(np.int64) << _TICK_BITS) + (times - origin) // tick
    rows = _order(places, keys)
    counts = np.bincount(keys)
    present = np.flatnonzero(counts)
    bounds = np.concatenate([[0], np.cumsum(counts[present])])
    values, flags = (readings[name].to_numpy()[rows] for name in ("value", "flag"))
    return _Store(origin, tick, places[rows], values, flags, rows, present, bounds)


def _usual_steps(store: _Store) -> Floats:
    """Each series' usual interval in ticks, from a sample. Rows sent twice do not shorten it."""
    first, last = store.bounds[:-1, None], store.bounds[1:, None] - 1
    sample = first + (np.maximum(last - first - 1, 0) * np.linspace(0, 1, 41)).astype(np.int64)
    intervals = store.places[np.minimum(sample + 1, last)] - store.places[sample]
    return np.sort(intervals, axis=1)[:, 30].astype(np.float64)


def _incident_cuts(store: _Store, incidents: pl.DataFrame, steps: Floats, budget: int) -> Ints:
    """Edges at each incident's ends, and about ``budget`` more in what its plot shows."""
    ranked = incidents.with_row_index("rank", offset=1)
    shown = pl.concat(
        ranked.select("rank", "start", "end", series=pl.col(column).list.head(most), weight=weight)
        .filter(pl.col("series").list.len() > 0)
        .explode("series")
        for column, most, weight in (
            ("series", PLOTTED_SENSORS, 1.0),
            ("witness_series", PLOTTED_WITNESSES, 0.3),
        )
    )
    if shown.is_empty():
        return np.zeros(0, np.int64)
    rank, start, end, keys, weight = (column.to_numpy() for column in shown)
    keys = keys.astype(np.int64)
    step = steps[np.minimum(np.searchsorted(store.keys, keys), len(steps) - 1)] * store.tick
    margin = np.maximum((end - start) / 2, MARGIN_STEPS * step)
    before, after = store.find(keys, start - margin), store.find(keys, end + margin, after=True)

    # Detail falls with rank. Lower it all round until it fits, counting what short windows save.
    most = np.minimum(weight * _INCIDENT_PIECES, after - before)
    detail = float(_INCIDENT_PIECES * len(incidents))
    while (pieces := np.minimum(most, detail * weight / rank).astype(np.int64)).sum() > budget:
        detail *= 0.8
    own, fine = weight == 1, pieces > 1
    return np.concatenate(
        [
            even_cuts(before[fine], after[fine], pieces[fine]),
            store.find(keys[own], start[own]),
            store.find(keys[own], end[own], after=True),
        ]
    )


def _choose(store: _Store, incidents: pl.DataFrame, steps: Floats, max_points: int) -> Ints:
    total = len(store.values)
    if total <= max_points:
        return np.arange(total)
    starts, stops = store.bounds[:-1], store.bounds[1:]
    near = _incident_cuts(store, incidents, steps, max_points // 4)
    spare = max(max_points // 2 - len(near), max_points // 4)
    is_cut = np.zeros(total + 1, np.bool_)
    is_cut[near] = True
    is_cut[even_cuts(starts, stops, np.full(len(starts), max(8, spare // len(starts))))] = True
    cuts = np.flatnonzero(is_cut[:-1])

    keep = np.zeros(total, np.bool_)
    keep[starts] = keep[stops - 1] = True
    keep[first_extremes(store.values, cuts, np.minimum)] = True
    keep[first_extremes(store.values, cuts, np.maximum)] = True
    flagged = (store.flags == FLAGGED[0]) | (store.flags == FLAGGED[1])
    worst = first_extremes(flagged, cuts, np.maximum)
    keep[worst[flagged[worst] & ~np.logical_or.reduceat(keep & flagged, cuts)]] = True

    # Both sides of a long silence, or the line would bridge it.
    intervals = np.diff(store.places, append=store.places[-1])
    widest = first_extremes(intervals, cuts, np.maximum)
    spanned = np.add.reduceat(intervals, cuts)
    silent = widest[_is_gap(store, steps, widest, intervals[widest], spanned)]
    keep[silent] = keep[silent + 1] = True
    return np.flatnonzero(keep)


def _is_gap(store: _Store, steps: Floats, rows: Ints, widest: Ints, spanned: Ints) -> Bools:
    """Whether an interval is long for its series, and most of the stretch that it lies in."""
    usual = steps[np.searchsorted(store.bounds, rows, side="right") - 1]
    gaps: Bools = (widest > _GAP_STEPS * usual) & (2 * widest > spanned)
    return gaps


def _marks(store: _Store, kept: Ints, steps: Floats) -> Ints:
    marks = store.flags[kept].astype(np.uint8)
    widest = np.maximum.reduceat(np.diff(store.places, append=store.places[-1]), kept)[:-1]
    marks[1:][_is_gap(store, steps, kept[1:], widest, np.diff(store.places[kept]))] |= AFTER_GAP
    marks[1:][np.diff(kept) > 1] |= AFTER_THINNING
    return marks


def _encode(ticks: Ints, values: Floats, expected: Floats, marks: Ints) -> dict[str, Any]:
    # Single precision is enough once a counter's or a pressure's large constant part is removed.
    base = float(np.trunc(np.partition(values, len(values) // 2)[len(values) // 2]))
    base = base if 1e3 < abs(base) < 1e15 else 0.0
    numbers = np.clip(np.concatenate([values, expected]) - base, -3e38, 3e38).astype("<f4")
    packed = ticks.astype("<u4").tobytes() + numbers.tobytes() + marks.tobytes()
    return {"base": base, "points": base64.b64encode(packed).decode()}


def pack_series(
    readings: pl.DataFrame, incidents: pl.DataFrame, max_points: int = MAX_POINTS
) -> dict[str, Any]:
    """Encode about ``max_points`` of the readings, and a few more for each incident.

    Parameters
    ----------
    readings
        ``series`` (a number), ``time`` (milliseconds), ``value``, ``expected`` and ``flag``.
    incidents
        Worst first: ``start`` and ``end``, and the lists ``series`` and ``witness_series``.

    Returns
    -------
    dict
        ``series`` maps each number to its usual ``step`` and its ``points``: in base64, all times
        as 32-bit counts of ``tick`` milliseconds since ``origin``, then values and expected
        values less ``base`` as 32-bit floats, then one-byte marks.
    """
    readings = readings.filter(pl.col("value").is_not_nan())
    if readings.is_empty():
        return {"origin": 0, "tick": 1, "series": {}}
    store = _arrange(readings)
    steps = _usual_steps(store)
    kept = _choose(store, incidents, steps, max_points)
    columns: tuple[Array, ...] = (
        store.places[kept] & ((1 << _TICK_BITS) - 1),
        store.values[kept],
        readings["expected"].gather(store.rows[kept]).to_numpy(),
        _marks(store, kept, steps),
    )
    edges = np.searchsorted(kept, store.bounds)
    series = {
        str(key): {"step": float(step) * store.tick} | _encode(*(part[a:b] for part in columns))
        for key, step, a, b in zip(store.keys, steps, edges[:-1], edges[1:], strict=True)
    }
    return {"origin": store.origin, "tick": store.tick, "series": series}
