"""What the acquisition protocols save, and what secure aggregation catches.

    python benchmarks/protocols.py DATA_FOLDER [--quick]

DATA_FOLDER holds intel_30s.parquet and intel_30s.sensors.csv. Nothing here is timed.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from motewatch.network.protocols.kalman import Kalman
from motewatch.network.protocols.trend import Glide
from motewatch.network.registry import find_protocol
from motewatch.network.scenario import Attack, Scenario
from motewatch.network.setup import Setup
from motewatch.network.simulator import run
from motewatch.network.topology import Topology
from motewatch.readings import read_readings
from motewatch.readings.generate import clean_network
from motewatch.readings.grid import to_grid

ACQUISITION = ("hold", "dbp", "paq", "ken", "amnesic", "bbq", "trend", "glide")
TRIAL_STEPS = 200
SUSTAINED_STEPS = 60


def show(title, rows):
    print(f"\n### {title}\n\n| {' | '.join(rows[0])} |\n|{'---|' * len(rows[0])}")
    for row in rows:
        print(f"| {' | '.join(map(str, row.values()))} |")


def intel(folder, steps):
    readings = read_readings(folder / "intel_30s.parquet", folder / "intel_30s.sensors.csv")
    grid = to_grid(readings, "temperature")
    places = pl.DataFrame({"sensor": grid.sensors}).join(
        readings.positions, "sensor", "left", maintain_order="left"
    )
    return grid.values[:, :steps], Topology.from_positions(places.select("x", "y").to_numpy())


def acquisition(values, topology, tolerance):
    setup = Setup.describe(values, topology, tolerance=tolerance)
    central = run(find_protocol("central")(setup), values)
    protocols = {name: find_protocol(name)(setup) for name in ACQUISITION}
    protocols["glide, delay 16"] = Glide(setup, delay=16)
    rows, held = [], None
    for name, protocol in protocols.items():
        outcome = run(protocol, values)
        errors = np.abs(outcome.findings.estimates - values)
        updates = outcome.findings.figures["updates"]
        held = held or updates
        rows.append(
            {
                "protocol": name,
                "readings sent": f"{updates / values.size:.2%}",
                "of hold's": f"{updates / held:.2f}",
                "bytes, of central's": f"{outcome.bytes / central.bytes:.1%}",
                "largest error": f"{errors.max():.4f}",
                "within tolerance": f"{np.mean(errors <= tolerance):.2%}",
            }
        )
    return rows


def shared_signal(steps, rng):
    """32 sensors with their own offsets and white noise, on a signal that drifts and cycles."""
    now = np.arange(steps)
    signal = 20 + 3 * np.sin(2 * np.pi * now / 1440) + np.cumsum(rng.normal(0, 0.01, steps))
    return signal + rng.normal(0, 0.5, (32, 1)) + rng.normal(0, 0.1, (32, steps)), Topology.grid(32)


def sigmas(values, topology):
    """Each sensor's standard deviation about its cellmates' mean, within a trial's length."""
    found = []
    for sensor, series in enumerate(values):
        apart = series - values[list(topology.siblings(sensor))].mean(axis=0)
        trials = apart[: len(apart) // TRIAL_STEPS * TRIAL_STEPS].reshape(-1, TRIAL_STEPS)
        found.append(trials.std(axis=1))
    return np.array(found)


def security(name, values, topology, loss, rng):
    """One trial every 200 steps: a lying leaf, a lying aggregator, or a real event."""
    setup = Setup.describe(values, topology)
    sigma, count = sigmas(values, topology), len(values)
    trials = np.arange(1, sigma.shape[1])
    starts = trials * TRIAL_STEPS + rng.integers(0, 100, len(trials))
    signs = rng.choice([-1, 1], len(trials))
    scenario = Scenario(loss=loss, epoch_steps=setup.steps)

    def caught(suspects, aggregator):
        attacks = tuple(
            Attack(
                int(one), start, start + SUSTAINED_STEPS, 3 * sign * sigma[one, trial], aggregator
            )
            for one, trial, start, sign in zip(suspects, trials, starts, signs, strict=True)
        )
        outcome = run(Kalman(setup), values, replace(scenario, attacks=attacks))
        verdicts = outcome.findings.tables["verdicts"]
        blamed = verdicts.filter(verdict="forged" if aggregator else "suspect")
        flags = outcome.findings.flags
        covered = np.mean([flags[one.sensor, one.start : one.stop].mean() for one in attacks])
        return covered, np.mean(
            [
                len(
                    blamed.filter(
                        pl.col("start").is_between(attack.start - 20, attack.stop - 1),
                        pl.col("stop") > attack.start,
                        sensor=attack.sensor,
                    )
                )
                > 0
                for attack in attacks
            ]
        )

    clean = run(Kalman(setup), values, scenario)
    leaders = [sensor for _, _, sensor in clean.leaders]

    # Events are 3 to 10 sigma at their centre. Half fade with distance; half have a sharp edge.
    disturbed, touched = values.copy(), []
    for trial, start, sign in zip(trials, starts, signs, strict=True):
        centre = rng.integers(count)
        metres = np.linalg.norm(topology.positions - topology.positions[centre], axis=1)
        reach = np.sort(metres)[rng.integers(8, 17)]
        shape = np.exp(-0.5 * (metres / reach) ** 2) if trial % 2 else 1.0 * (metres <= reach)
        size = sign * rng.uniform(3, 10) * np.median(sigma[:, trial])
        disturbed[:, start : start + SUSTAINED_STEPS] += size * shape[:, None]
        touched.append(slice(start, start + SUSTAINED_STEPS + 20))
    flags = run(Kalman(setup), disturbed, scenario).findings.flags
    fresh = [
        np.any(flags[:, span].any(1) & ~clean.findings.flags[:, span].any(1)) for span in touched
    ]
    natural = [clean.findings.flags[:, span].any() for span in touched]
    covered, leaves = caught(rng.integers(count, size=len(trials)), False)
    return {
        "data": name,
        "loss": f"{loss:.0%}",
        "trials": len(trials),
        "lying leaves caught": f"{leaves:.1%}",
        "their lies blamed": f"{covered:.1%}",
        "lying aggregators caught": f"{caught(rng.choice(leaders, len(trials)), True)[1]:.1%}",
        "events with a node blamed": f"{np.mean(fresh):.1%}",
        "such spans with blame, untouched": f"{np.mean(natural):.1%}",
        "untouched readings blamed": f"{clean.findings.flags.mean():.2%}",
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--quick", action="store_true")
    parser.add_argument("--only", choices=["acquisition", "security"])
    arguments = parser.parse_args()
    steps = 2000 if arguments.quick else 14_400
    values, topology = intel(arguments.data, steps)
    if arguments.only != "security":
        for tolerance in (0.1, 0.5):
            show(f"intel_30s at {tolerance} °C", acquisition(values, topology, tolerance))
    if arguments.only != "acquisition":
        rng = np.random.default_rng(1)
        weather = clean_network(32, 1.4 * steps / 144, lost=0, seed=1)
        outdoors = weather.values["temperature"], Topology.from_positions(weather.xy)
        shared = shared_signal(round(1.4 * steps), rng)
        rows = [
            security("shared signal", *shared, 0.0, rng),
            security("shared signal", *shared, 0.2, rng),
            security("generated weather", *outdoors, 0.0, rng),
            security("intel_30s", values, topology, 0.0, rng),
        ]
        show("kalman against 3-sigma injections of 60 steps", rows)


if __name__ == "__main__":
    main()
