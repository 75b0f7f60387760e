"""Accuracy, messages and memory of `d3` and `mgdd`, against the exact offline detectors.

    python benchmarks/detection.py [--quick] [--only accuracy|scale]

The data are generated. Only the last table, the 1,000-node run, is a timing.
"""

import argparse
import time

import numpy as np

from motewatch.network.protocols.central import Central
from motewatch.network.protocols.d3 import D3
from motewatch.network.protocols.mgdd import MGDD
from motewatch.network.scenario import Scenario
from motewatch.network.setup import Setup
from motewatch.network.simulator import run


def three_gaussians(rng, shape):
    """Means 0.3, 0.35 and 0.45, deviation 0.03, and 0.5% uniform noise on [0.5, 1]."""
    values = rng.normal(rng.choice([0.3, 0.35, 0.45], shape), 0.03)
    return np.where(rng.random(shape) < 0.005, rng.uniform(0.5, 1, shape), values)


def flat_cluster(rng, shape):
    """Uniform on a stretch of width 0.2, and 0.2% strays up to 0.06 beyond either end."""
    low = rng.uniform(0.3, 0.5)
    strays = low + 0.1 + rng.choice([-1, 1], shape) * rng.uniform(0.1, 0.16, shape)
    return np.where(rng.random(shape) < 0.002, strays, rng.uniform(low, low + 0.2, shape))


def agreement(flags, exact, start):
    """Precision and recall once the first window is full."""
    flags, exact = flags[:, start:], exact[:, start:]
    hits = (flags & exact).sum()
    return hits / max(flags.sum(), 1), hits / max(exact.sum(), 1)


def table(title, header, rows):
    print(f"\n### {title}\n")
    for row in [header, ["---"] * len(header), *rows]:
        print("|", " | ".join(f"{c:.3f}" if isinstance(c, float) else str(c) for c in row), "|")


def compare(title, values, protocols, window):
    setup = Setup.describe(values, bounds=(0, 1))
    central, rows = run(Central(setup), values), []
    for label, (kind, options) in protocols.items():
        protocol = kind(setup, window=window, **options)
        outcome = run(protocol, values)
        exact = protocol.exact(outcome.taken)
        rows.append(
            [
                label,
                exact[:, window:].sum(),
                *agreement(outcome.findings.flags, exact, window),
                f"{outcome.messages:,}",
                f"{central.messages / outcome.messages:.0f}x",
                f"{central.bytes / outcome.bytes:.0f}x",
                f"{outcome.leaf_memory.max():,}",
                f"{outcome.node_memory.max():,}",
            ]
        )
    header = ["protocol", "exact outliers", "precision", "recall", "messages", "fewer messages"]
    header += ["fewer bytes", "leaf memory, B", "with a leader's, B"]
    table(f"{title} (`central` sends {central.messages:,} messages)", header, rows)


def under_loss(values, window, seeds):
    setup, rows = Setup.describe(values, bounds=(0, 1)), []
    for level in (0, 1):
        protocol = D3(setup, window=window, level=level)
        _, whole = agreement(
            run(protocol, values).findings.flags, protocol.exact(values[..., None]), window
        )
        for seed in range(seeds):
            outcome = run(
                protocol, values, Scenario(0.2, kill_leaders_at=values.shape[1] // 2, seed=seed)
            )
            precision, recall = agreement(
                outcome.findings.flags, protocol.exact(outcome.taken), window
            )
            rows.append([level, seed, len(outcome.died), precision, recall, recall / whole])
    header = ["level", "seed", "leaders killed", "precision", "recall", "share of lossless recall"]
    table("`d3` with 20% loss and a leader killed in every tier", header, rows)


def at_scale(rng, sensors, steps):
    warm = three_gaussians(rng, (8, 2000))
    run(D3(Setup.describe(warm, bounds=(0, 1))), warm)
    values = three_gaussians(rng, (sensors, steps))
    started = time.perf_counter()
    outcome = run(D3(Setup.describe(values, bounds=(0, 1))), values)
    seconds = time.perf_counter() - started
    row = [f"{sensors:,}", f"{steps:,}", f"{outcome.messages:,}", f"{seconds:.1f}"]
    table("`d3` at scale", ["nodes", "steps", "messages", "seconds"], [row])


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--quick", action="store_true", help="a small size, to see that it runs")
    parser.add_argument("--only", choices=["accuracy", "scale"])
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    rng = np.random.default_rng(arguments.seed)
    shape, window = ((16, 5000), 2000) if arguments.quick else ((32, 35_000), 10_000)
    if arguments.only != "scale":
        mixture = three_gaussians(rng, shape)
        variants = {
            "d3": (D3, {}),
            "d3, flags batched": (D3, {"prompt": False}),
            "d3, confirmed by tier 1": (D3, {"level": 1}),
            "d3, confirmed by tier 2": (D3, {"level": 2}),
            "d3, Scott's bandwidth": (D3, {"bandwidth": "scott"}),
        }
        compare("Three Gaussians", mixture, variants, window)
        under_loss(mixture, window, 1 if arguments.quick else 3)
        variants = {
            "mgdd": (MGDD, {}),
            "mgdd, no floor on the spread": (MGDD, {"least_spread": 1e-9}),
        }
        for number in range(1, 2 if arguments.quick else 4):
            compare(f"Flat cluster {number}", flat_cluster(rng, shape), variants, window)
    if arguments.only != "accuracy":
        at_scale(rng, *((50, 1000) if arguments.quick else (1000, 10_000)))


if __name__ == "__main__":
    main()
