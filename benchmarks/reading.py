"""Reading a clean CSV file against bare Polars, and what one stray timestamp costs a scan.

    python benchmarks/reading.py FOLDER [--quick]      # needs 1 GB free in FOLDER

Each measurement runs in a process of its own.
"""

import argparse
import resource
import time
from concurrent.futures import ProcessPoolExecutor
from datetime import datetime
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl

import motewatch
from motewatch.diagnosis.schema import FLAGGED
from motewatch.readings import read_readings
from motewatch.readings.generate import generate_network

SENSORS = 200
REPEATS = 3
# The time format, and whether each sensor has a column.
FILES = {
    "long": ("%Y-%m-%d %H:%M:%S", False),
    "long, UTC with milliseconds": ("%Y-%m-%dT%H:%M:%S%.3fZ", False),
    "wide": ("%Y-%m-%d %H:%M:%S", True),
}


def write_file(path, size, time_format, wide):
    rng = np.random.default_rng(0)
    steps, first = min(2_000, size // 20_000), 0
    sensors = pl.Series([f"s{number:03}" for number in range(SENSORS)])
    with path.open("wb") as file:
        while file.tell() < size:
            times = np.datetime64("2024-01-01", "us") + np.arange(first, first + steps) * 60_000_000
            values = rng.normal([20, 55, 1010], [5, 10, 8], (steps * SENSORS, 3)).round(2)
            if wide:
                columns = dict(zip(sensors, values[:, 0].reshape(SENSORS, steps), strict=True))
            else:
                times = times.repeat(SENSORS)
                columns = {"sensor": sensors.gather(np.tile(np.arange(SENSORS), steps))}
                columns |= dict(zip(("temperature", "humidity", "pressure"), values.T, strict=True))
            frame = pl.DataFrame({"time": times, **columns})
            frame.write_csv(file, include_header=not first, datetime_format=time_format)
            first += steps


def apart(function, *arguments):
    with ProcessPoolExecutor(1, mp_context=get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def peak_megabytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def timed_read(path, ours):
    start = time.perf_counter()
    frame = read_readings(path).frame if ours else pl.read_csv(path, try_parse_dates=True)
    seconds = time.perf_counter() - start
    assert frame["time"].dtype == pl.Datetime
    return seconds, peak_megabytes()


def compare_reads(folder, size):
    print("| file | MB | Polars, s | motewatch, s | ratio | Polars, peak MB | motewatch, peak MB |")
    print("|---|---|---|---|---|---|---|")
    path = folder / "readings.csv"
    for name, shape in FILES.items():
        apart(write_file, path, size, *shape)
        runs = [[apart(timed_read, path, ours) for ours in (False, True)] for _ in range(REPEATS)]
        (bare, bare_peak), (ours, our_peak) = np.min(runs, axis=0)
        print(
            f"| {name} | {path.stat().st_size / 1e6:,.0f} | {bare:.2f} | {ours:.2f} |"
            f" {ours / bare:.2f} | {bare_peak:,.0f} | {our_peak:,.0f} |"
        )


def scanned(path):
    verdicts = motewatch.scan(path).readings
    peak = peak_megabytes()
    ordinary = verdicts.filter(pl.col("time").dt.year().is_between(1971, 2098))
    return peak, ordinary["flag"].is_in(FLAGGED).to_numpy()


def compare_strays(folder, days):
    frame = generate_network(days=days).frame()
    path = folder / "network.csv"
    frame.write_csv(path)
    apart(scanned, path)  # Compiles the kernels, which would otherwise set the peak.
    peak, flagged = apart(scanned, path)
    print("\n| stray timestamp | readings | peak MB | against clean | verdicts changed |")
    print("|---|---|---|---|---|")
    print(f"| none | {len(flagged):,} | {peak:,.0f} | 1.00 | 0 |")
    middle = len(frame) // 2
    for year in (1970, 2099):
        stray = frame[middle].with_columns(time=pl.lit(datetime(year, 1, 1), frame["time"].dtype))
        pl.concat([frame[:middle], stray, frame[middle:]]).write_csv(path)
        stray_peak, stray_flagged = apart(scanned, path)
        print(
            f"| {year} | {len(stray_flagged):,} | {stray_peak:,.0f} | {stray_peak / peak:.2f} |"
            f" {(stray_flagged != flagged).sum():,} |"
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where to write the files, which are removed")
    parser.add_argument("--quick", action="store_true", help="use small files")
    arguments = parser.parse_args()
    with TemporaryDirectory(dir=arguments.folder) as scratch:
        compare_reads(Path(scratch), 6 * 10**6 if arguments.quick else 10**9)
        compare_strays(Path(scratch), 14 if arguments.quick else 60)


if __name__ == "__main__":
    main()
