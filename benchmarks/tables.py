"""Accuracy on tables: the default detector beside Isolation Forest, and the subspace search."""

import argparse
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from sklearn.ensemble import IsolationForest
from sklearn.metrics import average_precision_score, roc_auc_score

import motewatch
from motewatch.detectors import DETECTORS, AutoDetector, detector_class
from motewatch.detectors.scaling import ColumnScale

RELATIONS = {
    "b = a": (1, lambda a: a),
    "b = a²": (1, lambda a: a**2),
    "b = sin 3a": (1, lambda a: np.sin(3 * a)),
    "c = a + b": (2, lambda a, b: a + b),
    "c = a · b": (2, lambda a, b: a * b),
    "c = sin a + b²": (2, lambda a, b: np.sin(a) + b**2),
}
PLANTED = 10


def labelled_tables(folder: Path, most_rows: int) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    """Each ``.npz`` of ``X`` and ``y``, cut to a random ``most_rows``."""
    for path in sorted(folder.glob("*.npz")):
        with np.load(path) as table:
            rows, labels = table["X"].astype(float), table["y"]
        if len(rows) > most_rows:
            keep = np.random.default_rng(0).choice(len(rows), most_rows, replace=False)
            rows, labels = rows[keep], labels[keep]
        if labels.any():
            yield path.stem, rows, labels


def planted_table(relation: str, rows: int, width: int, seed: int) -> tuple[np.ndarray, set[str]]:
    """Gaussian columns, of which one follows others with noise 0.1, but for the first ten rows.

    Their inputs are within 1.5 deviations, and their output is another row's, from the middle 90%
    and at least 1 off the relation.
    """
    random = np.random.default_rng(seed)
    table = random.normal(size=(rows, width))
    arity, function = RELATIONS[relation]
    *inputs, output = columns = random.choice(width, arity + 1, replace=False).tolist()
    table[:PLANTED, inputs] = random.uniform(-1.5, 1.5, (PLANTED, arity))
    truth = function(*table[:, inputs].T)
    table[:, output] = truth + 0.1 * random.normal(size=rows)
    ordinary = np.quantile(truth, np.linspace(0.05, 0.95, 91))
    for row in range(PLANTED):
        gaps = np.abs(ordinary - truth[row])
        table[row, output] = random.choice(ordinary[gaps >= min(1, gaps.max())])
    return table, {f"x{j}" for j in columns}


def planted_found(ranking, columns: set[str]) -> list[int]:
    """Planted rows in the top 20: named by all the relation's columns, and by only some."""
    top = ranking.rows.head(20).select("row", "columns").iter_rows()
    named = [set(names) for row, names in top if row < PLANTED]
    return [named.count(columns), sum(set() < names < columns for names in named)]


def print_table(header: list[str], rows: list[list[object]]) -> None:
    for row in [header, ["---"] * len(header), *rows]:
        cells = (f"{cell:.3f}" if isinstance(cell, float) else str(cell) for cell in row)
        print(f"| {' | '.join(cells)} |")
    print()


def detector_accuracy(name: str, tables: list[tuple[str, np.ndarray, np.ndarray]]) -> str:
    """Mean ROC AUC on columns scaled as ``rank`` scales them, noting tables that were refused."""
    found = []
    for _, rows, labels in tables:
        try:
            fitted = detector_class(name)().fit(ColumnScale.of(rows).apply(rows))
        except motewatch.InputError:
            continue
        found.append(roc_auc_score(labels, np.nan_to_num(fitted.outlier_scores_, posinf=1e300)))
    return f"{np.mean(found):.3f}" + (
        "" if len(found) == len(tables) else f" ({len(found)} tables)"
    )


def default_scores(arguments: argparse.Namespace) -> None:
    results = []
    for name, rows, labels in labelled_tables(arguments.data, 300 if arguments.quick else 10_000):
        auto = AutoDetector().fit(rows).outlier_scores_
        forest = -IsolationForest(random_state=0).fit(rows).score_samples(rows)
        measures = (roc_auc_score, average_precision_score)
        results.append([name, *(float(f(labels, s)) for f in measures for s in (auto, forest))])
    results.append(["mean", *np.mean([row[1:] for row in results], axis=0).tolist()])
    header = ["AutoDetector AUC", "Isolation Forest AUC", "AutoDetector AP", "Isolation Forest AP"]
    print_table(["table", *header], results)


def subspaces(arguments: argparse.Namespace) -> None:
    rows, width, seeds = (2000, 8, 1) if arguments.quick else (20_000, 50, 3)
    results = []
    for relation in RELATIONS:
        found, forest = [], 0
        for seed in range(seeds):
            table, columns = planted_table(relation, rows, width, seed)
            found.append(planted_found(motewatch.rank(table), columns))
            scores = IsolationForest(random_state=0).fit(table).score_samples(table)
            forest += np.count_nonzero(np.argsort(scores)[:20] < PLANTED)
        results.append(
            [relation, *(", ".join(map(str, each)) for each in zip(*found, strict=True)), forest]
        )
    print_table(
        ["relation", "named exactly", "named by a subset", "Isolation Forest, in all"], results
    )


def every_detector(arguments: argparse.Namespace) -> None:
    tables = list(labelled_tables(arguments.data, 100 if arguments.quick else 1000))
    names = arguments.detectors or DETECTORS
    print_table(["detector", "AUC"], [[name, detector_accuracy(name, tables)] for name in names])


def main() -> None:
    parts = {"default": default_scores, "subspaces": subspaces, "detectors": every_detector}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder of ADBench .npz tables")
    parser.add_argument("--part", choices=parts, help="run only this part")
    parser.add_argument("--detectors", nargs="+", choices=DETECTORS, metavar="NAME")
    parser.add_argument("--quick", action="store_true", help="tiny sizes, to check that it runs")
    arguments = parser.parse_args()
    for name in [arguments.part] if arguments.part else parts:
        parts[name](arguments)


if __name__ == "__main__":
    main()
