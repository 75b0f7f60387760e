"""Scanning in pieces: its rate and memory, two workers against one, and its accuracy.

    python benchmarks/archive.py memory FOLDER      # needs 15 GB free in FOLDER
    python benchmarks/archive.py workers FOLDER
    python benchmarks/archive.py agreement NETWORKS
    python benchmarks/archive.py scorecard NETWORKS

NETWORKS holds NAME.parquet files of time, sensor and variables, and any NAME.sensors.csv.
"""

import argparse
import resource
import sys
import time
import tomllib
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import numpy as np
import polars as pl
from polars.testing import assert_frame_equal

import motewatch
from motewatch.api.archive import scan_archive
from motewatch.api.archive.run import PIECE_READINGS
from motewatch.core.cluster import local_cluster, open_cluster
from motewatch.diagnosis import sampling
from motewatch.diagnosis.schema import FLAGGED
from motewatch.readings.generate import generate_network

SENSORS = 200
SCORECARD = Path(__file__).parent / "scorecard"


def write_archive(folder, readings, per_file):
    """One generated stretch with its troubles, repeated later and later under fresh noise."""
    days = per_file / 2 / SENSORS / 144
    network = generate_network(SENSORS, days, lost=0)
    stretch = network.frame().cast({"sensor": pl.Enum(network.sensors)})
    length = np.ptp(network.times) + np.timedelta64(10, "m")
    rng, written, files = np.random.default_rng(0), 0, []
    while written < readings:
        noisy = {
            name: (stretch[name] + rng.integers(-3, 4, stretch.height) / 100).round(2)
            for name in network.values
        }
        later = stretch["time"].to_numpy() + len(files) * length
        files.append(folder / f"{len(files):04}.parquet")
        stretch.with_columns(time=later, **noisy).write_parquet(files[-1])
        written += stretch.height * len(noisy)
    return files, written


def apart(function, *arguments):
    """The result, seconds and peak bytes of a call in a fresh process."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(measured, function, *arguments).result()


def measured(function, *arguments):
    if function is not write_archive:
        motewatch.scan(generate_network(12, 4).frame())  # Loads the kernels.
    start = time.perf_counter()
    result = function(*arguments)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return result, time.perf_counter() - start, peak * (1 if sys.platform == "darwin" else 1024)


def in_memory(files, out):
    result = motewatch.scan(files)
    result.save(out)
    return result.readings.height


def in_pieces(files, out, piece, executor=None):
    result = scan_archive(files, out, piece_readings=piece, cluster=executor)
    return result.readings.select(pl.len()).collect().item()


def memory(folder, readings, piece):
    files = apart(write_archive, folder, readings, piece * 2 // 3)[0][0]
    whole = apart(in_memory, files[:3], folder / "whole")
    cut = apart(in_pieces, files, folder / "cut", piece)
    print("|Scan, from files to saved results|Readings|Seconds|Readings a second|Ratio|Peak GB|")
    print("|---|---|---|---|---|---|")
    for name, (count, seconds, peak) in {"In memory": whole, "In pieces": cut}.items():
        rate, ratio = count / seconds, count / seconds * whole[1] / whole[0]
        print(f"|{name}|{count:,}|{seconds:.1f}|{rate:,.0f}|{ratio:.2f}|{peak / 1e9:.2f}|")


def workers(folder, readings, piece, runs=2):
    """Runs with one worker and with two take turns, since the machine's speed wanders."""
    files, count = write_archive(folder, readings, piece * 2 // 3)

    def timed(number):
        with local_cluster(number) as cluster, open_cluster(cluster.scheduler_address) as executor:
            in_pieces(files[:1], folder / "warm", piece // 8, executor)
            start = time.perf_counter()
            in_pieces(files, folder / str(number), piece, executor)
            return time.perf_counter() - start

    print("|Readings|One worker, s|Two, s|Speed-up|\n|---|---|---|---|")
    for _ in range(runs):
        one, two = timed(1), timed(2)
        print(f"|{count:,}|{one:.1f}|{two:.1f}|{one / two:.2f}|", flush=True)
    one, two = (pl.scan_parquet(folder / name / "readings.parquet") for name in "12")
    for first in range(0, count, 10_000_000):
        assert_frame_equal(
            *(each.slice(first, 10_000_000) for each in (one, two)), check_exact=True
        )


def both_ways(frame, places, folder, pieces):
    """The readings scanned in memory and in pieces. With 0 ``pieces``, they have the usual size."""
    path = folder / "in.parquet"
    frame.write_parquet(path)
    largest = max(frame.drop("time", "sensor").count().row(0))
    piece = largest // pieces + 1 if pieces else PIECE_READINGS
    cut = scan_archive(path, folder / "out", places, piece_readings=piece)
    return motewatch.scan(path, places).readings, cut.readings.collect()


def least_sample(frame):
    """Learn from the fewest steps that an archive of any size would be learnt from."""
    readings = frame["sensor"].n_unique() * sampling.SAMPLED_STEPS
    return patch.object(sampling, "SAMPLED_READINGS", readings)


def agreement(networks, folder, pieces):
    print("|Network|Readings|Learnt whole|Learnt from a sample|Sample against whole|")
    print("|---" * 5 + "|")
    rows, keys = [], ["variable", "sensor", "time", "value"]
    for path in sorted(networks.glob("*.parquet")):
        frame = pl.read_parquet(path).select(pl.exclude("^label.*$"))
        given = frame, next(networks.glob(f"{path.stem}.sensors.csv"), None), folder, pieces
        scans = both_ways(*given)
        with least_sample(frame):
            scans += both_ways(*given)
        flags = [readings.sort(keys)["flag"] for readings in scans]
        same = [(flags[one] == flags[other]).mean() for one, other in ((0, 1), (2, 3), (0, 2))]
        rows.append((len(flags[0]), *same))
        print(f"|{path.stem}|{len(flags[0]):,}|{percentages(same)}|", flush=True)
    counts, *shares = np.array(rows).T
    print(f"|All|{counts.sum():,.0f}|{percentages(np.average(shares, 1, counts))}|")


def districts(folder):
    """The public networks are too small to be cut into districts, so this one is generated."""
    network = generate_network(4_000, 30)
    whole, cut = both_ways(network.frame().drop("humidity"), network.positions, folder, 0)
    truth = network.labelled().filter(variable="temperature").sort("sensor", "time")["wrong"]
    one, other = (readings.sort("sensor", "time")["flag"] for readings in (whole, cut))
    found = [flags.is_in(FLAGGED) for flags in (one, other)]
    f1 = [f"{2 * (each & truth).sum() / (each.sum() + truth.sum()):.3f}" for each in found]
    print("|Sensors|Readings|Same flag|F1 in memory|In districts|\n" + "|---" * 5 + "|")
    print(f"|4,000|{len(one):,}|{(one == other).mean():.2%}|{f1[0]}|{f1[1]}|")


def percentages(shares):
    return "|".join(f"{share:.2%}" for share in shares)


def scorecard(networks, folder, pieces, seeds):
    sys.path.insert(0, str(SCORECARD))
    from networks import flags, reading_f1, verdicts
    from planted import attack, load, plant

    def both_f1(case):
        network, sent = case.network, case.network.frame()
        return [
            reading_f1(case, flags(network, verdicts(sent, readings, network.variable)))
            for readings in both_ways(sent, network.positions, folder, pieces)
        ]

    def show(name, figures):
        print(f"|{name}|" + "|".join(f"{figure:.3f}" for figure in figures) + "|", flush=True)

    print("|Network|f1 in memory|In pieces|attack_f1 in memory|In pieces|\n" + "|---" * 5 + "|")
    rows = []
    for spec in tomllib.loads((SCORECARD / "suite.toml").read_text())["network"]:
        network = load(networks, spec)
        runs = [both_f1(plant(network, seed)) + both_f1(attack(network, seed)) for seed in seeds]
        rows.append(np.mean(runs, axis=0))
        show(network.name, rows[-1])
    show("Mean", np.mean(rows, axis=0))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["memory", "workers", "agreement", "scorecard"])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--readings", type=int, default=200_000_000, help="for memory and workers")
    parser.add_argument("--pieces", type=int, default=3, help="of a network; 0 for the usual size")
    parser.add_argument("--quick", action="store_true", help="a fiftieth of the size, or one seed")
    args = parser.parse_args()
    shrink, timed = 50 if args.quick else 1, args.part in ("memory", "workers")
    with TemporaryDirectory(dir=args.folder if timed else None) as scratch:
        if timed:
            part = memory if args.part == "memory" else workers
            part(Path(scratch), args.readings // shrink, PIECE_READINGS // shrink)
        elif args.part == "agreement":
            agreement(args.folder, Path(scratch), args.pieces)
            districts(Path(scratch))
        else:
            scorecard(args.folder, Path(scratch), args.pieces, range(1 if args.quick else 3))


if __name__ == "__main__":
    main()
