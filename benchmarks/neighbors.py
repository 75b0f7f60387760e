"""Time exact search and LOF beside their peers, and measure PartitionLOF.

    python benchmarks/neighbors.py TABLES [--quick] [--part search] [--only smtp] [--set NAME=VALUE]

TABLES is a folder of ``.npz`` files, each with an ``X``. Every library gets every core. A peer
builds its index on all rows; if querying them all would pass its time budget, it queries a random
sample and the time is scaled up, which the tables mark with ``*``.
"""

import argparse
import os
import time
from functools import partial
from pathlib import Path
from statistics import geometric_mean

import numpy as np
from scipy.spatial import cKDTree
from scipy.spatial.distance import cdist
from sklearn.neighbors import LocalOutlierFactor, NearestNeighbors

from motewatch.detectors import LOF, PartitionLOF
from motewatch.neighbors import NeighborIndex, kneighbors
from motewatch.neighbors.search import Search
from motewatch.neighbors.tuning import TUNING

K = 20
REAL = ["http", "smtp", "shuttle", "ALOI", "celeba"]


def noise(rows, columns, seed=0):
    return np.random.default_rng(seed).normal(size=(rows, columns))


def clusters(rows, columns, count=50):
    return 4 * noise(count, columns, 1)[np.arange(rows) % count] + noise(rows, columns)


def low_rank(rows, columns, rank=10):
    table = noise(rows, columns)
    table *= 0.1
    table += noise(rows, rank, 1) @ noise(rank, columns, 2)
    return table


GENERATED = {
    "uniform": (lambda *shape: np.random.default_rng(0).random(shape), 500_000, 2),
    "clusters": (clusters, 100_000, 32),
    "low rank": (low_rank, 50_000, 100),
    "noise": (noise, 50_000, 64),
    "wide noise": (noise, 20_000, 500),
}


def tables(options):
    for name in [*REAL, *GENERATED]:
        if options.only and name not in options.only:
            continue
        if name in GENERATED:
            make, rows, columns = GENERATED[name]
            yield name, make(min(rows, options.most_rows), columns)
        else:
            rows = np.load(options.tables / f"{name}.npz")["X"][: options.most_rows]
            yield name, np.ascontiguousarray(rows, np.float64)


def timed(call):
    start = time.perf_counter()
    result = call()
    return time.perf_counter() - start, result


def best(call, budget):
    """The least time of as many calls as fit the budget."""
    time.sleep(0.05)  # Let the last library's idle threads stop spinning.
    times = [timed(call)[0]]
    while sum(times) + times[-1] < budget:
        times.append(timed(call)[0])
    return min(times)


def with_pykdtree(X):
    from pykdtree.kdtree import KDTree

    return partial(KDTree(X).query, k=K + 1)


def with_ckdtree(X):
    return partial(cKDTree(X).query, k=K + 1, workers=-1)


def with_faiss(X):
    import faiss

    index = faiss.IndexFlatL2(X.shape[1])
    index.add(X.astype(np.float32))
    return lambda queries: index.search(queries.astype(np.float32), K + 1)


def with_scikit_learn(X):
    return NearestNeighbors(n_neighbors=K + 1, n_jobs=-1).fit(X).kneighbors


PEERS = {
    "pykdtree": with_pykdtree,
    "cKDTree": with_ckdtree,
    "FAISS flat": with_faiss,
    "scikit-learn": with_scikit_learn,
}


def peer_seconds(build, X, budget):
    """Seconds to build and to query every row, and whether a sample stood in for the rows."""
    try:
        building, query = timed(lambda: build(X))
    except ValueError:  # pykdtree may refuse wide tables.
        return np.inf, False
    order = np.random.default_rng(0).permutation(len(X))
    count = 128
    while True:
        querying = timed(partial(query, X if count >= len(X) else X[order[:count]]))[0]
        if count >= len(X):
            return building + querying, False
        whole = querying * len(X) / count
        if querying > budget / 5 and whole > 2 * budget:
            return building + whole, True
        count = len(X) if whole < 2 * budget else 4 * count


def show(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def header(*cells):
    print()
    show(*cells)
    show(*["---"] * len(cells))


def check(X):
    distances, indices = kneighbors(X, K)
    for row in np.linspace(0, len(X) - 1, 5, dtype=int):
        line = cdist(X[row : row + 1], X)[0]
        line[row] = np.inf
        expected = np.argsort(line, kind="stable")[:K]
        np.testing.assert_array_equal(indices[row], expected)
        np.testing.assert_allclose(distances[row], line[expected], rtol=1e-12)


def search(options):
    """scikit-learn's LOF is charged only for its search, which understates our lead."""
    header("table", "shape", "kneighbors s", *PEERS, "vs fastest", "LOF.fit s", "vs scikit-learn")
    ratios = []
    for name, X in tables(options):
        check(X)
        ours = best(partial(kneighbors, X, K), options.budget)
        lof = best(partial(LOF(K).fit, X), options.budget)
        peers = [peer_seconds(build, X, options.budget) for build in PEERS.values()]
        ratios.append((min(peers)[0] / ours, peers[-1][0] / lof))
        times = [f"{seconds:.2f}{'*' * sampled}" for seconds, sampled in peers]
        row = [
            f"{ours:.3f}",
            *times,
            f"{ratios[-1][0]:.1f}x",
            f"{lof:.3f}",
            f"{ratios[-1][1]:.1f}x",
        ]
        show(name, f"{len(X):,} × {X.shape[1]}", *row)
    means = [f"{geometric_mean(column):.1f}x" for column in zip(*ratios, strict=True)]
    show("geometric mean", *[""] * (2 + len(PEERS)), means[0], "", means[1])


def alone(options):
    """Our times without the peers', for tuning."""
    header("table", "shape", "kneighbors s", "routes")
    for name, X in tables(options):
        routes = Search(NeighborIndex(X).table, K, None).routes
        seconds = best(partial(kneighbors, X, K), options.budget)
        show(name, f"{len(X):,} × {X.shape[1]}", f"{seconds:.3f}", routes)


def small(options):
    header("job", "shape", "motewatch ms", "scikit-learn ms", "ratio")
    for rows, columns in [(1000, 3), (1000, 30), (1000, 300), (20_000, 3), (20_000, 100)]:
        X, row = noise(min(rows, options.most_rows), columns), noise(1, columns, 1)
        ours, theirs = LOF(K).fit(X), LocalOutlierFactor(K, novelty=True).fit(X)
        jobs = {
            "kneighbors, one new row": (
                partial(ours.index_.kneighbors, K, row),
                partial(theirs.kneighbors, row),
            ),
            "LOF, one new row": (partial(ours.predict, row), partial(theirs.predict, row)),
        }
        if rows == 1000:
            jobs["kneighbors"] = (
                partial(kneighbors, X, K),
                lambda X=X: NearestNeighbors(n_neighbors=K).fit(X).kneighbors(),
            )
            jobs["LOF.fit"] = (partial(LOF(K).fit, X), partial(LocalOutlierFactor(K).fit, X))
        for job, calls in jobs.items():
            a, b = (1000 * best(call, options.budget / 10) for call in calls)
            show(job, f"{len(X):,} × {columns}", f"{a:.2f}", f"{b:.2f}", f"{b / a:.1f}x")


def recall(options):
    header("table", "shape", "of exact LOF's top 100, PartitionLOF recovers")
    for name, make in {"clusters": clusters, "low rank": low_rank}.items():
        X = make(min(200_000, options.most_rows), 100)
        tops = [np.argsort(kind(K).fit(X).outlier_scores_)[-100:] for kind in (LOF, PartitionLOF)]
        show(name, f"{len(X):,} × 100", len(np.intersect1d(*tops)))


def partition(options):
    PartitionLOF(K, part_size=500).fit(low_rank(2000, 100))  # Compile first.
    X = low_rank(3000 if options.quick else 1_000_000, 100)
    header("table", "shape", "PartitionLOF.fit s")
    show("low rank", f"{len(X):,} × 100", f"{timed(partial(PartitionLOF(K).fit, X))[0]:.1f}")


def gpu(options):
    import torch

    X = noise(3000 if options.quick else 1_000_000, 128)

    def with_torch():
        rows = torch.from_numpy(X).float().to(options.device.removeprefix("torch:"))
        found = (torch.cdist(part, rows).topk(K + 1, largest=False) for part in rows.split(2048))
        return [(values.cpu(), indices.cpu()) for values, indices in found]

    kneighbors(X[:3000], K, device=options.device)
    ours = timed(partial(kneighbors, X, K, device=options.device))[0]
    theirs = timed(with_torch)[0]
    header("shape", "kneighbors s", "torch.cdist and topk s", "ratio")
    show(f"{len(X):,} × 128", f"{ours:.2f}", f"{theirs:.2f}", f"{theirs / ours:.1f}x")


def main():
    parts = {part.__name__: part for part in (search, small, recall, partition, alone, gpu)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", type=Path)
    parser.add_argument("--quick", action="store_true", help="tiny tables, to see that it runs")
    parser.add_argument(
        "--part", nargs="+", choices=parts, default=["search", "small", "partition"]
    )
    parser.add_argument("--only", nargs="+", choices=[*REAL, *GENERATED])
    parser.add_argument("--set", nargs="+", default=[], metavar="NAME=VALUE", help=str(TUNING))
    parser.add_argument("--budget", type=float, default=1.0, help="seconds for each measurement")
    parser.add_argument("--device", default="cuda", help="for the gpu part")
    options = parser.parse_args()
    options.most_rows = 1200 if options.quick else 500_000
    options.budget *= 0.02 if options.quick else 1
    for name, _, value in (setting.partition("=") for setting in options.set):
        setattr(TUNING, name, type(getattr(TUNING, name))(value))
    LOF(K).fit(noise(600, 40).round()[np.arange(900) % 600])  # Compile first.
    print(f"{os.cpu_count()} cores, k = {K}, {TUNING}")
    for part in options.part:
        parts[part](options)


if __name__ == "__main__":
    main()
