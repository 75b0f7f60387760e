"""Run any stream detector or detection protocol on a recording, with no tuning."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from motewatch import streams
from motewatch.core.arrays import Bools, Floats, Ints
from motewatch.core.errors import InputError
from motewatch.core.threads import thread_map
from motewatch.neighbors import kneighbors
from motewatch.network.registry import find_protocol
from motewatch.network.setup import Setup
from motewatch.network.simulator import run
from motewatch.network.summaries import FARTHEST
from motewatch.network.topology import GRID_METRES, Topology

NEIGHBORS = 3
COMPARED_STEPS = 256  # Sensors without positions are matched on this many means.
STEPS_PER_DAY = (24, 48, 72, 96, 144, 288, 720, 1440, 2880, 8640)  # At loggers' usual intervals.

Method = Callable[[Floats, Floats], tuple[Floats, Bools]]


def run_method(name: str, values: Floats, positions: Floats | None = None) -> tuple[Floats, Bools]:
    """Score and flag readings by one of `METHODS`.

    Parameters
    ----------
    values
        [sensors, steps] in any units, with NaN for gaps.
    positions
        [sensors, 2] in metres. Without them, or if any is NaN, sensors that read alike are
        taken to be neighbours.

    Returns
    -------
    score, flagged
        Both [sensors, steps]. The score is NaN where a reading is missing or was not checked,
        and above 1 exactly where it is flagged.
    """
    method = _METHODS.get(name.strip().lower().replace("_", "-"))
    if method is None:
        raise InputError(f"no method is named {name!r}; choose from {', '.join(METHODS)}")
    values = np.asarray(values, float)
    if values.ndim != 2 or (positions is not None and np.shape(positions) != (len(values), 2)):
        raise InputError("values must be [sensors, steps], and positions [sensors, 2] or None")
    scores, flags = np.full(values.shape, np.nan), np.zeros(values.shape, bool)
    heard = np.isfinite(values).any(axis=1)
    if not heard.any():
        return scores, flags
    readings = _standardised(values[heard])
    places = None if positions is None else np.asarray(positions, float)[heard]
    if places is None or not np.isfinite(places).all():
        places = _likeness(readings)
    scores[heard], flags[heard] = _from_the_start(method, readings, places)
    flags &= np.isfinite(values)
    # A protocol's verdict can come from another node than the score did.
    scores = np.where(flags, np.fmax(scores, 1 + 1e-6), np.minimum(scores, 1))
    return np.where(np.isfinite(values), np.clip(scores, 0, FARTHEST), np.nan), flags


def _from_the_start(method: Method, readings: Floats, places: Floats) -> tuple[Floats, Bools]:
    """Run ``method``, and judge what it spent on warming up by a short run backwards in time."""
    scores, flags = method(readings, places)
    unseen = np.logical_and.accumulate(np.isnan(scores) & ~flags, axis=1)
    warmup = int(np.median(unseen.sum(axis=1)))
    if 0 < warmup < readings.shape[1]:
        head = np.s_[:, : 10 * warmup]
        found = method(np.ascontiguousarray(readings[head][:, ::-1]), places)
        np.copyto(scores[head], found[0][:, ::-1], where=unseen[head])
        np.copyto(flags[head], found[1][:, ::-1], where=unseen[head])
    return scores, flags


def _standardised(values: Floats) -> Floats:
    """Map the usual range to [0, 1]. Broken sensors far outside it do not stretch it."""
    known = values[np.isfinite(values)]
    sample = known[:: 1 + len(known) // 500_000]
    low, first, last, high = np.quantile(sample, [0.001, 0.1, 0.9, 0.999], method="nearest")
    if last > first:
        low, high = max(low, first - (last - first)), min(high, last + (last - first))
    with np.errstate(over="ignore", invalid="ignore"):
        readings = np.clip((values - low) / (high - low or np.ptp(known) or 1), -FARTHEST, FARTHEST)
    return np.where(np.isfinite(values), readings, np.nan)


def _likeness(readings: Floats) -> Floats:
    """Coordinates in which sensors that read alike lie close, most telling first."""
    known = ~np.isnan(readings)
    starts = np.unique(np.linspace(0, readings.shape[1], COMPARED_STEPS, False).astype(int))
    sums = np.add.reduceat(np.where(known, np.clip(readings, 0, 1), 0), starts, axis=1)
    counts = np.add.reduceat(known, starts, axis=1, dtype=float)
    usual = sums.sum(axis=0) / np.maximum(counts.sum(axis=0), 1)
    apart = np.where(counts > 0, sums / np.maximum(counts, 1) - usual, 0)
    left, sizes, _ = np.linalg.svd(apart, full_matrices=False)
    return np.pad(GRID_METRES * (left * sizes)[:, :16], [(0, 0), (0, 1)])


def _nearest(places: Floats, count: int) -> Ints:
    count = min(count, len(places) - 1)
    return kneighbors(places, count)[1] if count else np.zeros((len(places), 0), np.int64)


def _period(readings: Floats) -> int:
    """The strongest cycle that the recording holds at least eight times, in steps."""
    steps, known = readings.shape[1], ~np.isnan(readings)
    counts = known.sum(axis=0)
    mean = np.where(known, np.clip(readings, 0, 1), 0).sum(axis=0) / np.maximum(counts, 1)
    centred = np.where(counts > 0, mean - mean[counts > 0].mean(), 0)
    power = np.abs(np.fft.rfft(centred, 16 * steps)) ** 2
    # Weighted by frequency, as weather has more power the slower it is.
    cycles = np.arange(16 * 8, 16 * steps // 12)
    if not len(cycles):
        return STEPS_PER_DAY[0]
    period = float(16 * steps / cycles[np.argmax(power[cycles] * cycles)])
    return next((day for day in STEPS_PER_DAY if abs(period / day - 1) < 0.04), round(period))


def _in_hindsight(model: "streams.StreamModel", rows: Floats) -> Floats:
    """Scores over the threshold, with each verdict on a past span moved onto that span."""
    if isinstance(model, streams.TwoChannel):
        fast, slow = model.update_channels(rows).T
        days = np.repeat(slow[model.period - 1 :: model.period], model.period)
        fast[: len(days)] = np.fmax(fast[: len(days)], days)
        return fast  # type: ignore[no-any-return]
    scores = model.update(rows) / model.threshold
    if isinstance(model, streams.WarpingOutliers):
        # A reading is as odd as the least odd stretch that holds it.
        later = np.pad(scores, (0, model.length), constant_values=np.nan)[model.hop - 1 :]
        spans = sliding_window_view(later, model.length - model.hop + 1)[: len(scores)]
        scores = np.fmin.reduce(spans, axis=1)
    return scores


def _each_sensor(
    build: Callable[[Floats, int], "streams.StreamModel"],
    neighbors: int,
    readings: Floats,
    places: Floats,
) -> tuple[Floats, Bools]:
    nearest = _nearest(places, neighbors)
    blank = build(readings, nearest.shape[1])

    def judge(sensor: int) -> Floats:
        return _in_hindsight(replace(blank), readings[[sensor, *nearest[sensor]]].T)

    scores = np.array(thread_map(judge, range(len(readings))))
    return scores, scores > 1


def _in_network(name: str, readings: Floats, places: Floats) -> tuple[Floats, Bools]:
    if name == "divergence" and len(readings) < 4:
        raise InputError(f"divergence compares at least 4 sensors, and there are {len(readings)}")
    setup = Setup.describe(readings, Topology.from_positions(places[:, :2]), bounds=(0, 1))
    findings = run(find_protocol(name)(setup), readings).findings
    scores = np.full(readings.shape, np.nan) if findings.scores is None else findings.scores
    return scores, np.zeros(readings.shape, bool) if findings.flags is None else findings.flags


def _window(readings: Floats, least: int, most: int) -> int:
    """Half of a usual sensor's readings, within bounds."""
    return int(np.clip(np.median((~np.isnan(readings)).sum(axis=1)) // 2, least, most))


def _warping(readings: Floats, neighbors: int) -> "streams.StreamModel":
    if not neighbors:
        raise InputError("dtw compares a sensor with its neighbours, and there is only one sensor")
    return streams.WarpingOutliers(neighbors=neighbors, hop=8)


def _local(build: Callable[[Floats, int], "streams.StreamModel"], neighbors: int = 0) -> Method:
    return partial(_each_sensor, build, neighbors)


_PROTOCOLS = ("d3", "mgdd", "divergence", "hypergrid", "clusters", "bayes", "wavelet", "kalman")
_METHODS: dict[str, Method] = {
    **{name: partial(_in_network, name) for name in _PROTOCOLS},
    "distance": _local(lambda x, _: streams.DistanceOutliers(window=_window(x, 250, 10_000))),
    "mdef": _local(lambda x, _: streams.MDEFOutliers(window=_window(x, 100, 10_000))),
    "lof": _local(lambda x, _: streams.SlidingLOF(window=_window(x, 50, 1000))),
    "differences": _local(lambda _, n: streams.Differences(neighbors=n), NEIGHBORS),
    "dtw": _local(_warping, NEIGHBORS),
    "two-channel": _local(lambda x, _: streams.TwoChannel(period=_period(x))),
    "amnesic": _local(lambda *_: streams.Amnesic()),
    "local-hypergrid": _local(lambda x, _: streams.HyperGrid(sample=_window(x, 250, 1000))),
    "local-clusters": _local(lambda x, _: streams.FixedWidthClusters(window=_window(x, 50, 250))),
    "local-bayes": _local(lambda _, n: streams.ContextBayes(neighbors=n), 2),
    "local-wavelet": _local(lambda *_: streams.WaveletOutliers()),
    "local-kalman": _local(lambda *_: streams.KalmanDetector()),
}
METHODS = tuple(_METHODS)
"""The names that `run_method` takes: the protocols, then the detectors that each sensor runs."""
