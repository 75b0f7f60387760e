"""Replay readings through in-network protocols, and compare what they save and miss."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from motewatch.api.simulate_comparison import Comparison
from motewatch.api.simulate_input import Recording, generated, recorded
from motewatch.api.simulate_result import SimulationResult
from motewatch.core.errors import InputError
from motewatch.core.kernel import COMPILING, announcing
from motewatch.network.radio import RADIOS, Radio
from motewatch.network.registry import all_protocols, find_protocol
from motewatch.network.scenario import Attack, Scenario
from motewatch.network.setup import Setup
from motewatch.network.simulator import first_leaders
from motewatch.network.topology import Topology
from motewatch.readings import ReadOptions

DEFAULT_NODES, DEFAULT_STEPS = 32, 4032
MESH_METRES = 200.0  # Sensors further than this from the centre are given LoRaWAN.


def simulate(
    data: Any = None,
    sensors: Any = None,
    *,
    options: ReadOptions | None = None,
    variable: str | None = None,
    protocol: str | Iterable[str] = "all",
    tolerance: float | None = None,
    confidence: float = 0.95,
    radio: str | None = None,
    cells: Any = None,
    cell_size: int = 4,
    loss: float = 0.0,
    deaths: int = 0,
    kill_leaders: bool = False,
    compromised: int = 0,
    compromised_leaders: int = 0,
    attack_size: float | None = None,
    nodes: int | None = None,
    steps: int | None = None,
    seed: int = 0,
    progress: Callable[[str, float], None] | None = None,
) -> SimulationResult:
    """Compare protocols on a recording or, without ``data``, on a generated network.

    Parameters
    ----------
    data, sensors, options
        The readings and positions, as for `motewatch.scan`.
    variable
        The one to replay; by default the first.
    protocol
        ``"all"``, or names: as a list, or joined by commas.
    tolerance, confidence
        The error allowed in the sink's copy of a reading, and how surely ``bbq`` must keep to it.
    radio
        ``"802.15.4"`` or ``"lorawan"``; by default, whichever suits the distances.
    cells, cell_size
        A file or frame of ``sensor`` and its cells, largest first. Otherwise nearby sensors form
        cells of about ``cell_size``.
    loss, deaths, kill_leaders
        The share of frames lost, how many sensors die, and whether a leader in every tier dies.
    compromised, compromised_leaders, attack_size
        How many sensors falsify their readings, how many leaders falsify their aggregates, and
        by how much; by default a tenth of the usual range.
    nodes, steps
        The size of a generated network.
    seed
        The same seed repeats a run exactly.

    Examples
    --------
    >>> result = simulate(protocol="hold", nodes=12, steps=600, tolerance=0.5)
    >>> result.protocols["max_error"].item() <= 0.5
    True
    """
    report = progress or (lambda _stage, _share: None)
    names = protocol.split(",") if isinstance(protocol, str) else list(protocol)
    everything = "all" in [name.strip().lower() for name in names]
    chosen = all_protocols().values() if everything else dict.fromkeys(map(find_protocol, names))
    scenario = Scenario(loss=loss, seed=seed)
    if not 0 < confidence < 1:
        raise InputError(f"the confidence must be between 0 and 1, such as 0.95, not {confidence}")
    if attack_size is not None and not 0 < abs(attack_size) < 1e30:
        raise InputError(f"the attack size must be a finite number other than 0, not {attack_size}")

    report("Reading", 0.0)
    recording = _load(data, sensors, options, variable, nodes, steps, seed)
    topology = recording.topology(cells, cell_size)
    setup = replace(
        Setup.describe(recording.values, topology, tolerance=tolerance),
        confidence=confidence,
        step_seconds=recording.step_seconds,
        radio=_radio(radio, topology, recording.notes),
    )
    size = attack_size or 0.1 * float(setup.span[0])
    scenario = _troubled(scenario, setup, deaths, compromised, compromised_leaders, size)
    scenario = replace(scenario, kill_leaders_at=setup.steps // 2 if kill_leaders else None)
    setup = replace(setup, largest=setup.largest + abs(size) * bool(scenario.attacks))

    comparison = Comparison(recording, setup, scenario)
    share = 0.0
    with announcing(lambda: report(COMPILING, share)):
        for done, build in enumerate(chosen):
            share = (done + 1) / (len(chosen) + 1)
            report(f"Simulating {build.name}", share)
            comparison.add(build(replace(setup, judge=recording.judge)))
    report("Done", 1.0)
    return comparison.result()


def _load(
    data: Any,
    sensors: Any,
    options: ReadOptions | None,
    variable: str | None,
    nodes: int | None,
    steps: int | None,
    seed: int,
) -> Recording:
    if data is None:
        if sensors is not None:
            raise InputError("positions were given, but no readings to go with them")
        nodes = DEFAULT_NODES if nodes is None else nodes
        return generated(nodes, DEFAULT_STEPS if steps is None else steps, variable, seed)
    if nodes is not None or steps is not None:
        raise InputError("--nodes and --steps size a generated network, not a recording")
    return recorded(data, sensors, options, variable)


def _radio(name: str | None, topology: Topology, notes: list[str]) -> Radio:
    metres = np.linalg.norm(topology.positions - topology.centres[-1], axis=1).max()
    suited = RADIOS["lorawan" if metres > MESH_METRES else "802.15.4"]
    radio = suited if name is None else RADIOS.get(name.strip().lower())
    if radio is None:
        raise InputError(f"no radio is named {name!r}; choose from {', '.join(RADIOS)}")
    if suited.star and radio.star:
        notes.append(
            f"Sensors lie up to {metres:,.0f} m from the sink. On LoRaWAN, whatever they tell "
            "each other goes through its gateway."
        )
    elif suited.star:
        notes.append(f"Sensors lie up to {metres:,.0f} m from the sink: too far for 802.15.4.")
    return radio


def _troubled(
    scenario: Scenario, setup: Setup, deaths: int, leaves: int, aggregators: int, size: float
) -> Scenario:
    """Draw who dies and who lies, and when."""
    rng, steps = np.random.default_rng([scenario.seed, 3]), setup.steps

    def draw(count: int, pool: Iterable[int], what: str) -> list[int]:
        able = sorted(set(pool))
        if not 0 <= count <= len(able):
            raise InputError(f"the number of {what} must be 0 to {len(able):,}, not {count}")
        return [int(sensor) for sensor in rng.permutation(able)[:count]]

    everyone = range(setup.topology.sensor_count)
    dead = {one: int(rng.uniform(0.25, 0.75) * steps) for one in draw(deaths, everyone, "deaths")}
    attacks = [
        Attack(sensor, start := int(rng.uniform(0.3, 0.7) * steps), start + 1 + steps // 10, size)
        for sensor in draw(leaves, everyone, "compromised sensors")
    ]
    attacks += [
        Attack(sensor, steps // 10, steps, size, aggregator=True)
        for sensor in draw(aggregators, first_leaders(setup), "compromised leaders")
    ]
    return replace(scenario, deaths=dead, attacks=tuple(attacks))
