"""Readings a second for every stream model, in batches and one at a time, against river.

    python benchmarks/streams.py [--quick]

Every contender scores a reading and then learns it, on one core, with its window already full.
"""

import argparse
import time
from dataclasses import replace

import numpy as np
from river import anomaly, neighbors

from motewatch import streams

CONSTANT_TIME, KERNEL = 5_000_000, 500_000
LOF_WINDOW, LOF_NEIGHBORS = 1000, 20


def contenders():
    """Each model, with its target in batches."""
    yield "DistanceOutliers", streams.DistanceOutliers(), KERNEL
    yield "DistanceOutliers, Scott", streams.DistanceOutliers(bandwidth="scott"), KERNEL
    yield "DistanceOutliers, 2 dimensions", streams.DistanceOutliers(dims=2), KERNEL
    yield "MDEFOutliers", streams.MDEFOutliers(), KERNEL
    yield "HyperGrid", streams.HyperGrid(), CONSTANT_TIME
    yield "HyperGrid, 2 dimensions", streams.HyperGrid(dims=2), CONSTANT_TIME
    yield "FixedWidthClusters", streams.FixedWidthClusters(), CONSTANT_TIME
    yield "KalmanDetector", streams.KalmanDetector(), CONSTANT_TIME
    yield "ContextBayes, 2 neighbours", streams.ContextBayes(neighbors=2), CONSTANT_TIME
    yield "Differences, 2 neighbours", streams.Differences(neighbors=2), CONSTANT_TIME
    yield "WaveletOutliers", streams.WaveletOutliers(), CONSTANT_TIME
    yield "WarpingOutliers, 2 neighbours", streams.WarpingOutliers(), CONSTANT_TIME
    yield "TwoChannel", streams.TwoChannel(), CONSTANT_TIME
    yield "Amnesic", streams.Amnesic(), CONSTANT_TIME


def readings(count, width):
    """A daily cycle with noise and spikes, in [0, 1] as HalfSpaceTrees needs."""
    rng = np.random.default_rng(0)
    rows = 0.5 + 0.2 * np.sin(2 * np.pi * np.arange(count) / 288)[:, None]
    rows = rows + rng.normal(0, 0.02, (count, width))
    return np.where(rng.random(rows.shape) < 0.005, rng.random(rows.shape), rows)


def rate(work, items, repeats=3):
    """Items a second, at the best of a few tries."""
    seconds = []
    for _ in range(repeats):
        started = time.perf_counter()
        work(items)
        seconds.append(time.perf_counter() - started)
    return len(items) / min(seconds)


def ours(blank, batch, singles):
    model, rows = replace(blank), readings(max(batch, 20_000), blank.width)
    model.update(rows[:20_000])

    def one_by_one(items):
        for item in items:
            model.update_one(item)

    items = (rows[:singles, 0] if model.width == 1 else rows[:singles]).tolist()
    return rate(model.update, rows[:batch]), rate(one_by_one, items)


def rivers(model, width, count, repeats=3):
    items = [dict(enumerate(row)) for row in readings(LOF_WINDOW + count, width).tolist()]
    for item in items[:LOF_WINDOW]:
        model.learn_one(item)

    def one_by_one(items):
        for item in items:
            model.score_one(item)
            model.learn_one(item)

    return rate(one_by_one, items[LOF_WINDOW:], repeats)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--quick", action="store_true", help="a small size, to see that it runs")
    quick = parser.parse_args().quick
    batch, singles, slow = (5000, 200, 3) if quick else (500_000, 20_000, 200)

    trees = {w: rivers(anomaly.HalfSpaceTrees(seed=0), w, singles) for w in (1, 2, 3)}
    print("| model | in batches | of target | one at a time | river | ratio |")
    print("| --- | ---: | ---: | ---: | --- | ---: |")
    for name, blank, target in contenders():
        batched, single = ours(blank, batch, singles)
        peer = trees[blank.width]
        print(
            f"| {name} | {batched:,.0f} | {batched / target:.1f}x | {single:,.0f} "
            f"| HalfSpaceTrees {peer:,.0f} | {single / peer:.1f}x |"
        )
    for dims in (1, 3):
        engine = neighbors.LazySearch(window_size=LOF_WINDOW)
        peer = rivers(anomaly.LocalOutlierFactor(LOF_NEIGHBORS, engine), dims, slow, repeats=1)
        blank = streams.SlidingLOF(dims=dims, window=LOF_WINDOW, n_neighbors=LOF_NEIGHBORS)
        batched, single = ours(blank, singles, singles)
        print(
            f"| SlidingLOF, {dims}-dimensional | {batched:,.0f} | | {single:,.0f} "
            f"| LocalOutlierFactor {peer:,.0f} | {single / peer:.0f}x |"
        )


if __name__ == "__main__":
    main()
