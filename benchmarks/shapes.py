"""Awkward shapes through each interface, at a tenth of the usual size, at it, and at ten times it.

    python benchmarks/shapes.py SCRATCH [--part readings|rank|simulate] [--sizes 0.1 1 10]

The usual size is about two million readings or cells. SCRATCH needs 3 GB.
"""

import argparse
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl
from gateway import gateway

import motewatch
from motewatch.gateway.intake import MOST_SENSORS as GATEWAY_SENSORS
from motewatch.network.simulator import MOST_SENSORS
from motewatch.readings.generate import clean_network, generate_network

BATCH_READINGS, BATCH_STEPS, POSTED_READINGS = 20_000, 10, 100_000


def many_variables(count):
    parts = [clean_network(20, 14, lost=0, seed=seed).frame() for seed in range((count + 1) // 2)]
    columns = [
        part[name].alias(f"{name}{n}") for n, part in enumerate(parts) for name in part.columns[2:]
    ]
    return parts[0].select("time", "sensor", *columns[:count])


def mostly_missing(days):
    frame = generate_network(200, days).frame()
    return frame.filter(np.random.default_rng(0).random(frame.height) < 0.1)


def networks(size):
    """Each shape's name, and what makes it."""
    sensors, variables, days = round(10_000 * size), round(50 * size), 350 * size
    return {
        f"{sensors:,} sensors, 100 steps": lambda: generate_network(sensors, 100 / 144).frame(),
        f"3 sensors, {7 * size:g} years": lambda: generate_network(3, 2555 * size).frame(),
        f"{variables} variables": lambda: many_variables(variables),
        f"90% missing, {days:,g} days": lambda: mostly_missing(days),
    }


def timed(function, *arguments, **named):
    start = time.perf_counter()
    function(*arguments, **named)
    return time.perf_counter() - start


def command(scratch, name, frame, *options):
    """The seconds from a Parquet file to saved results, with the program's start."""
    with TemporaryDirectory(dir=scratch) as folder:
        frame.write_parquet(Path(folder, "in.parquet"))
        words = [Path(sys.executable).with_name("motewatch"), name, "in.parquet", *options]
        return timed(subprocess.run, words, cwd=folder, capture_output=True, check=True)


def live(frame):
    monitor = motewatch.Monitor()
    steps = BATCH_STEPS * frame.height // frame["time"].n_unique()
    for batch in frame.iter_slices(max(steps, BATCH_READINGS // (frame.width - 2))):
        monitor.update(batch)
    monitor.flush()


def posted(scratch, frame):
    """The seconds until every reading is both durable and given to the monitor."""
    slices = frame.iter_slices(POSTED_READINGS // (frame.width - 2))
    bodies = [part.write_csv().encode() for part in slices]
    with gateway(scratch) as running:
        start = time.perf_counter()
        for body in bodies:
            running.ask("/readings", body)
        running.wait_for(len(bodies))
        return time.perf_counter() - start


def show(*cells):
    texts = (
        f"{c:.2f}" if isinstance(c, float) else f"{c:,}" if isinstance(c, int) else c for c in cells
    )
    print(f"| {' | '.join(texts)} |", flush=True)


def by_shape(sizes):
    for shape in zip(*(networks(size).items() for size in sizes), strict=True):
        for name, make in shape:
            yield name, make()


def readings(scratch, sizes):
    show("shape", "readings", "`scan`", "`motewatch scan`", "`Monitor`", "`motewatch watch`")
    print("|---" + "|--:" * 5 + "|")
    for job in (motewatch.scan, live):
        job(generate_network().frame())  # Loads the kernels.
    for name, frame in by_shape(sizes):
        show(
            name,
            frame.height * (frame.width - 2),
            min(timed(motewatch.scan, frame) for _ in range(2)),
            command(scratch, "scan", frame),
            timed(live, frame),
            posted(scratch, frame) if frame["sensor"].n_unique() <= GATEWAY_SENSORS else "refused",
        )


def rank(scratch, sizes):
    show("table", "`rank`", "`motewatch rank`")
    print("|---|--:|--:|")
    rng = np.random.default_rng(0)
    motewatch.rank(rng.normal(size=(500, 8)))
    for columns, missing in ((5, 0), (50, 0), (1_000, 0), (50, 0.8)):
        for rows in (round(2e6 * size / columns) for size in sizes):
            cells = rng.normal(size=(rows, 8)) @ rng.normal(size=(8, columns))
            cells += rng.normal(size=cells.shape)
            cells[rng.random(cells.shape) < missing] = np.nan
            frame = pl.DataFrame(cells, orient="row", nan_to_null=True)
            name = f"{rows:,} × {columns:,}" + f", {missing:.0%} missing" * bool(missing)
            show(name, timed(motewatch.rank, frame), command(scratch, "rank", frame))


def simulate(scratch, sizes):
    """One variable, so the shape with many is left out. So are networks past the limit."""
    protocols = ("hold", "d3", "kalman")
    show("shape", *(f"`{name}`" for name in protocols))
    print("|---" + "|--:" * len(protocols) + "|")
    for name, frame in by_shape(sizes):
        if "temperature" in frame and frame["sensor"].n_unique() <= MOST_SENSORS:
            given = scratch, "simulate", frame.drop("humidity"), "--protocol"
            show(name, *(command(*given, protocol) for protocol in protocols))


def main():
    parts = {part.__name__: part for part in (readings, rank, simulate)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scratch", type=Path)
    parser.add_argument("--part", choices=parts)
    parser.add_argument("--sizes", type=float, nargs="+", default=[0.1, 1, 10])
    arguments = parser.parse_args()
    for name, part in parts.items():
        if arguments.part in (None, name):
            part(arguments.scratch, arguments.sizes)
            print()


if __name__ == "__main__":
    main()
