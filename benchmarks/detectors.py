"""Every detector's accuracy, time and growth beside PyOD, and the speed of the defaults.

The ``pyod`` part needs ``pyod``, with ``combo`` for its feature bagging and ``torch`` and
``tqdm`` for its autoencoder.
"""

import argparse
import subprocess
import sys
import warnings
from collections.abc import Callable
from functools import partial
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

import numpy as np
import polars as pl
from sklearn.ensemble import IsolationForest
from tables import detector_accuracy, labelled_tables, planted_table, print_table

from motewatch.detectors import DETECTORS, AutoDetector, detector_class

COLUMNS = 20
# Name: growth with n rows and d columns ("search" is one neighbour search), and when to pick it.
GUIDE = {
    "auto": ("n·d", "First choice; clumps of outliers; any size"),
    "knn": ("search", "The score should be a distance"),
    "knn-weight": ("search", "As `knn`, but steadier"),
    "hilout": ("n·d²", "Only the top few by weight are wanted, in few columns"),
    "db": ("search", "You know a radius within which rows need company"),
    "lof": ("search", "Clusters differ in density"),
    "partition-lof": ("n·d·log n", "LOF on a table too long and wide for exact search"),
    "loci": ("n² or more", "A small table, and no k to choose"),
    "aloci": ("n·d", "LOCI on a long table of very few columns"),
    "parzen": ("search", "A density ratio, in few columns"),
    "idos": ("search", "Rows lie on a curve or sheet in many columns"),
    "ensemble": ("its members", "You do not know which kind of outlier to expect"),
    "pca": ("n·d²", "Columns are linearly related, and outliers break that"),
    "sparsity": ("n·d²", "A rare pairing of ordinary values, on any scale"),
    "abod": ("n²·d²", "Exact angles, on a small table"),
    "fast-abod": ("search", "Angles, on a larger table"),
    "lb-abod": ("n²·d or more", "The exact top few by angle, in two or three columns"),
    "lpod": ("search", "Outliers stand off the sheet of their neighbours"),
    "feature-bagging": ("10 searches", "LOF, when many columns are irrelevant"),
    "subspace-clustering": ("n·d", "Small groups that are apart in some of the columns"),
    "kmeans": ("n·d", "A few round clusters; the cheapest scoring of new rows"),
    "shared-neighbors": ("search", "You want the clusters as well as the noise"),
    "fuzzy-min-max": ("n·d", "Normal should be a set of boxes that people can read"),
    "one-class-svm": ("n·d above 10,000 rows", "A smooth boundary around clean training rows"),
    "autoencoder": ("n·d²", "Many redundant columns, and clean training rows"),
}
# PyOD's module, class and arguments for the same work.
PYOD = {
    "knn": ("knn", "KNN", {"n_neighbors": 10, "n_jobs": -1}),
    "knn-weight": ("knn", "KNN", {"n_neighbors": 10, "method": "mean", "n_jobs": -1}),
    "lof": ("lof", "LOF", {"n_neighbors": 20, "n_jobs": -1}),
    "loci": ("loci", "LOCI", {}),
    "parzen": ("kde", "KDE", {}),
    "pca": ("pca", "PCA", {}),
    "abod": ("abod", "ABOD", {"method": "default"}),
    "fast-abod": ("abod", "ABOD", {"method": "fast", "n_neighbors": 20}),
    "feature-bagging": ("feature_bagging", "FeatureBagging", {"n_jobs": -1, "random_state": 0}),
    "kmeans": ("cblof", "CBLOF", {"random_state": 0}),
    "one-class-svm": ("ocsvm", "OCSVM", {"nu": 0.05}),
    "autoencoder": ("auto_encoder", "AutoEncoder", {"verbose": 0}),
}
SHORTER = {"loci": 1000, "abod": 2000, "lb-abod": 2000}
# Where PyOD would take minutes, both are timed on fewer rows.
SHORTER_BESIDE_PYOD = {"loci": 250, "abod": 100, "fast-abod": 2000, "autoencoder": 5000}


def clustered(rows: int) -> np.ndarray:
    random = np.random.default_rng(0)
    centres = 3 * random.normal(size=(8, COLUMNS))
    shares = np.array([8, 8, 6, 4, 3, 1, 1, 1]) / 32
    spread = random.normal(size=(rows, 6)) @ random.normal(size=(6, COLUMNS)) / 3
    return random.choice(centres, rows, p=shares) + spread + 0.1 * random.normal(size=spread.shape)


def seconds(work: Callable[[], object]) -> float:
    """The best of up to five runs, stopping once a second has gone."""
    times: list[float] = []
    while len(times) < 5 and sum(times) < 1:
        start = perf_counter()
        work()
        times.append(perf_counter() - start)
    return min(times)


def fit_seconds(make: Callable, rows: int) -> float:
    table = clustered(rows)
    make().fit(table[:60])  # Compiling and importing are not timed.
    return seconds(lambda: make().fit(table))


def guide(arguments: argparse.Namespace) -> None:
    tables = list(labelled_tables(arguments.data, 1000))[: 1 if arguments.quick else None]
    results = []
    for name in DETECTORS:
        rows = 100 if arguments.quick else SHORTER.get(name, arguments.rows)
        note = "" if rows == arguments.rows else f" ({rows:,} rows)"
        time = f"{1000 * fit_seconds(detector_class(name), rows):,.0f}{note}"
        names = f"`{name}`", f"`{DETECTORS[name][1]}`"
        results.append([*names, detector_accuracy(name, tables), time, *GUIDE[name]])
    header = ["`--detector`", "Class", "ROC AUC", f"ms, {arguments.rows:,} × {COLUMNS}", "Growth"]
    print_table([*header, "Pick it when"], results)


def beside_pyod(arguments: argparse.Namespace) -> None:
    results = []
    for name, (module, class_name, settings) in PYOD.items():
        rows = 64 if arguments.quick else SHORTER_BESIDE_PYOD.get(name, arguments.rows)
        peer = partial(getattr(import_module(f"pyod.models.{module}"), class_name), **settings)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            ours, theirs = fit_seconds(detector_class(name), rows), fit_seconds(peer, rows)
        results.append([name, class_name, f"{rows:,}", ours, theirs, f"{theirs / ours:,.1f}×"])
    print_table(["detector", "PyOD's", "rows", "ours, s", "PyOD, s", "ratio"], results)


def defaults(arguments: argparse.Namespace) -> None:
    table = np.random.default_rng(0).normal(size=(2000 if arguments.quick else 1_000_000, COLUMNS))
    AutoDetector().fit(table[:60])
    ours = seconds(lambda: AutoDetector().fit(table))
    forest = seconds(lambda: IsolationForest(n_jobs=-1).fit(table).score_samples(table))
    header = ["table", "AutoDetector, s", "Isolation Forest, s", "ratio"]
    print_table(header, [[f"{len(table):,} × {COLUMNS}", ours, forest, f"{forest / ours:.1f}×"]])
    rows, width = (500, 5) if arguments.quick else (20_000, 50)
    with TemporaryDirectory() as folder:
        path = Path(folder) / "table.csv"
        pl.DataFrame(planted_table("c = a · b", rows, width, 0)[0]).write_csv(path)
        command = [Path(sys.executable).with_name("motewatch"), "rank", path, "--out", folder]
        run = partial(subprocess.run, command, check=True, capture_output=True)
        times = [seconds(run), seconds(run)]
    header = ["table", "`motewatch rank` with its report, first run, s", "again, s"]
    print_table(header, [[f"{rows:,} × {width}", *times]])


def main() -> None:
    parts = {"defaults": defaults, "pyod": beside_pyod, "guide": guide}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder of ADBench .npz tables")
    parser.add_argument("--part", choices=parts, help="run only this part")
    parser.add_argument("--rows", type=int, default=20_000)
    parser.add_argument("--quick", action="store_true", help="tiny sizes, to check that it runs")
    arguments = parser.parse_args()
    for name in [arguments.part] if arguments.part else parts:
        parts[name](arguments)


if __name__ == "__main__":
    main()
