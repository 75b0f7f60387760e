"""Readings a second and memory for `scan`, against ioos_qc's three tests in the same run.

    python benchmarks/scan.py [--part rate|growth|start] [--data FOLDER]

``--data`` adds the Parquet recordings in a folder to the rate table.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl

import motewatch
from motewatch.readings.generate import generate_network

PEAK = """
import re, sys, motewatch, polars as pl
def size(name):
    return 1024 * int(re.search(name + r":\\s*(\\d+)", open("/proc/self/status").read())[1])
motewatch.scan(pl.scan_parquet(sys.argv[1]).head(5000).collect())
before = size("VmRSS")
rows = motewatch.scan(sys.argv[1]).readings.height
print((size("VmHWM") - before) / rows, size("VmHWM") / rows)
"""


def best(job, runs=3):
    def once():
        start = time.perf_counter()
        job()
        return time.perf_counter() - start

    return min(once() for _ in range(runs))


def sigma(values, least):
    deviations = np.abs(values - np.median(values))
    return max(1.4826 * np.median(deviations) or 1.2533 * deviations.mean(), least, 1e-9)


def qartod(series):
    """Spike, flat line and rate of change, with thresholds from each series' own spread."""
    from ioos_qc import qartod as tests

    for times, values in series:
        waits = np.diff(times) / np.timedelta64(1, "s")
        step, finest = np.median(waits), np.diff(np.unique(values)).min(initial=1.0)
        spread = sigma(values[1:-1] - (values[:-2] + values[2:]) / 2, finest / 2)
        tests.spike_test(values, suspect_threshold=4 * spread, fail_threshold=8 * spread)
        tests.flat_line_test(values, times, int(12 * step), int(24 * step), tolerance=finest / 2)
        tests.rate_of_change_test(values, times, 5 * sigma(np.diff(values) / waits, finest / step))


def as_arrays(frame):
    """What ioos_qc takes. Making it is not charged to ioos_qc."""
    variables = [name for name in frame.columns[2:] if not name.startswith("label")]
    for own in (
        frame.sort("time").unique(["sensor", "time"], maintain_order=True).partition_by("sensor")
    ):
        for name in variables:
            known = own.filter(pl.col(name).is_not_nan())
            if known.height >= 30:
                yield known["time"].to_numpy().astype("datetime64[ns]"), known[name].to_numpy()


def memory(frame):
    """Peak bytes a reading in a fresh process: above the loaded program, and in all."""
    with tempfile.TemporaryDirectory() as folder:
        frame.write_parquet(path := Path(folder) / "readings.parquet")
        out = subprocess.run([sys.executable, "-c", PEAK, path], capture_output=True, check=True)
    return map(float, out.stdout.split())


def rate(data):
    frames = {
        "100 sensors, 75 days": generate_network(100, 75).frame(),
        "24 sensors, 2 years": generate_network(24, 730, seed=1).frame(),
    }
    for path in sorted(Path(data).glob("*.parquet")) if data else ():
        frame = pl.read_parquet(path)
        if frame.height * (frame.select(pl.exclude("^label.*$")).width - 2) >= 1_500_000:
            frames[path.stem] = frame
    print("| data | readings | scan, M/s | ioos_qc, M/s | ratio | bytes a reading | with program |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    for name, frame in frames.items():
        series = list(as_arrays(frame))
        count = sum(len(values) for _, values in series)
        ours, theirs = best(lambda f=frame: motewatch.scan(f)), best(lambda s=series: qartod(s), 2)
        extra, whole = memory(frame)
        print(
            f"| {name} | {count:,} | {count / ours / 1e6:.2f} | {count / theirs / 1e6:.2f} "
            f"| {theirs / ours:.1f}x | {extra:.0f} | {whole:.0f} |",
            flush=True,
        )


def growth():
    print("| sensors × days | seconds | times the first |\n|---|--:|--:|")
    first = None
    for sensors, days in ((100, 30), (1000, 30), (100, 300)):
        frame = generate_network(sensors, days).frame()
        seconds = best(lambda f=frame: motewatch.scan(f))
        first = first or seconds
        print(f"| {sensors:,} × {days} | {seconds:.2f} | {seconds / first:.1f} |", flush=True)


def start():
    program = Path(sys.executable).with_name("motewatch")
    print("| command | seconds |\n|---|--:|")
    with tempfile.TemporaryDirectory() as folder:
        fresh = os.environ | {"NUMBA_CACHE_DIR": f"{folder}/kernels"}
        for label, arguments, runs in (
            ("--help", ["--help"], 5),
            ("demo, first run", ["demo", "--out", "demo"], 1),
            ("demo", ["demo", "--out", "demo"], 3),
            ("scan of the demo's CSV", ["scan", "demo/demo-readings.csv"], 3),
        ):
            options = {"cwd": folder, "env": fresh, "capture_output": True, "check": True}
            seconds = best(lambda a=arguments, o=options: subprocess.run([program, *a], **o), runs)
            print(f"| {label} | {seconds:.2f} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parts = {
        "rate": lambda: rate(arguments.data),
        "growth": growth,
        "start": start,
    }
    parser.add_argument("--part", choices=parts)
    parser.add_argument("--data")
    arguments = parser.parse_args()
    for name, part in parts.items():
        if arguments.part in (None, name):
            part()
            print()


if __name__ == "__main__":
    main()
