"""What a simulation replays: a recording or a generated network, and where its sensors stand."""

from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from motewatch.api.scan import scan
from motewatch.core.arrays import Array, Bools, Floats
from motewatch.core.errors import InputError
from motewatch.diagnosis.schema import FLAGGED
from motewatch.network.simulator import MOST_SENSORS
from motewatch.network.topology import GRID_METRES, Topology
from motewatch.readings import Readings, ReadOptions, read_readings, read_table
from motewatch.readings.generate import PLANTED_KINDS, clean_network, plant
from motewatch.readings.generate_model import UNITS
from motewatch.readings.grid import to_grid
from motewatch.readings.notes import counted

MOST_READINGS = 50_000_000
GENERATED_STEP_MINUTES = 10
GENERATED_SCALE = 1 / 8  # Brings generated sensors within an 802.15.4 radio's reach.
LARGEST_READING = 1e30


@dataclass(eq=False)
class Recording:
    """One variable on a common clock. ``planted`` marks the known faults, if it was generated."""

    variable: str
    unit: str
    times: Array
    sensors: list[str]
    values: Floats
    positions: Floats | None
    planted: Bools | None = None
    notes: list[str] = field(default_factory=list)
    paths: tuple[Path, ...] = ()
    time_zone: str | None = None
    _scanned: list[tuple[Floats, Bools, Floats]] = field(default_factory=list)

    @property
    def step_seconds(self) -> float:
        return float(np.median(np.diff(self.times) / np.timedelta64(1, "s")))

    def judge(self, values: Floats) -> tuple[Bools, Floats]:
        """The flags and scores that a scan gives these readings, [sensors, steps, 1]."""
        for earlier, flags, scores in self._scanned:
            if np.array_equal(earlier, values, equal_nan=True):
                return flags, scores
        flags, scores = np.zeros(values.shape[:2], bool), np.full(values.shape[:2], np.nan)
        sensors, steps = np.nonzero(~np.isnan(values[:, :, 0]))
        if len(steps):
            columns = {
                "time": self.times[steps],
                "sensor": pl.Series(self.sensors, dtype=pl.Enum(self.sensors)).gather(sensors),
                "variable": pl.repeat(
                    self.variable, len(steps), dtype=pl.Enum([self.variable]), eager=True
                ),
                "value": values[sensors, steps, 0],
            }
            units = {self.variable: self.unit} if self.unit else {}
            verdicts = scan(Readings(pl.DataFrame(columns), self._places(), units)).readings
            flags[sensors, steps] = verdicts["flag"].is_in(FLAGGED).to_numpy()
            scores[sensors, steps] = verdicts["score"].to_numpy()
        self._scanned.append((values, flags, scores))
        return flags, scores

    def topology(self, cells: Any, cell_size: int) -> Topology:
        """Group the sensors into cells: as the table ``cells`` says, or else by position."""
        if self.positions is None:
            self.notes.append(
                f"No positions were given, so the sensors stand {GRID_METRES:g} m apart on a grid, "
                "in the order of their names."
            )
            topology = Topology.grid(len(self.sensors), cell_size)
        else:
            topology = Topology.from_positions(self.positions, cell_size)
        if cells is None:
            return topology
        return Topology.from_cells(topology.positions, self._cells(cells))

    def _cells(self, cells: Any) -> list[tuple[str, ...]]:
        table = read_table(cells)
        self.paths += tuple(table.paths)
        frame = table.frame.cast(pl.String)
        if frame.width < 2:
            raise InputError("the cells need a column of sensors, then one for each tier")
        key = next((name for name in frame.columns if name.lower() == "sensor"), frame.columns[0])
        listed: dict[str, tuple[str, ...]] = {}
        for sensor, *path in frame.select(key, pl.exclude(key)).iter_rows():
            if listed.setdefault(sensor, tuple(path)) != tuple(path):
                raise InputError(f"the cells list sensor {sensor!r} in two places")
        for sensor in self.sensors:
            if sensor not in listed or None in listed[sensor]:
                raise InputError(f"the cells do not place sensor {sensor!r} in every tier")
        return [listed[sensor] for sensor in self.sensors]

    def _places(self) -> pl.DataFrame | None:
        if self.positions is None:
            return None
        x, y = self.positions.T
        return pl.DataFrame({"sensor": self.sensors, "x": x, "y": y})


def generated(nodes: int, steps: int, variable: str | None, seed: int) -> Recording:
    """Weather with planted faults, liars and an event."""
    _check_size(nodes, steps)
    variable = _choose(variable, list(UNITS))
    days = steps * GENERATED_STEP_MINUTES / (24 * 60)
    network = clean_network(nodes, days, step_minutes=GENERATED_STEP_MINUTES, seed=seed)
    for kinds in (PLANTED_KINDS, ["offset", "noise", "spike"], ["spike"]):
        with suppress(InputError):  # A small network has no room for every kind of trouble.
            network = plant(network, kinds, seed=seed)
            break
    return Recording(
        variable,
        UNITS[variable],
        network.times,
        network.sensors,
        network.values[variable],
        network.xy * GENERATED_SCALE,
        network.wrong[variable],
    )


def recorded(
    data: Any, sensors: Any, options: ReadOptions | None, variable: str | None
) -> Recording:
    """Read one variable, by default the first, and put each reading at its nearest step."""
    readings = read_readings(data, sensors, options)
    usable = readings.frame.filter(pl.col("value").is_finite())
    variables = usable["variable"].unique(maintain_order=True).cast(pl.String).to_list()
    chosen, notes = _choose(variable, variables), list(readings.notes)
    if variable is None and len(variables) > 1:
        others = ", ".join(variables[1:9]) + (", ..." if len(variables) > 9 else "")
        notes.append(f"Only {chosen} was simulated; --variable picks another ({others}).")
    grid = to_grid(readings, chosen)
    _check_size(*grid.values.shape)
    values = np.where(np.abs(grid.values) <= LARGEST_READING, grid.values, np.nan)
    placed = int(np.isfinite(grid.values).sum())
    if crowded := usable.filter(pl.col("variable") == chosen).height - placed:
        notes.append(f"Left out {counted(crowded, 'reading')} sharing a step with a later one.")
    if huge := placed - int(np.isfinite(values).sum()):
        notes.append(f"Left out {counted(huge, 'reading')} beyond {LARGEST_READING:g}.")
    positions = None
    if readings.positions is not None:
        names = pl.DataFrame({"sensor": grid.sensors})
        places = names.join(readings.positions, "sensor", "left", maintain_order="left")
        positions = places.select("x", "y").to_numpy(writable=True).astype(float)
        unplaced = ~np.isfinite(positions).all(axis=1)
        if unplaced.all():
            positions = None
        elif unplaced.any():
            positions[unplaced] = positions[~unplaced].mean(axis=0)
            notes.append("Sensors without a position stand at the centre of the others.")
    unit, paths = readings.units.get(chosen, ""), tuple(readings.paths)
    zone = getattr(readings.frame.schema["time"], "time_zone", None)
    return Recording(
        chosen, unit, grid.times, grid.sensors, values, positions, None, notes, paths, zone
    )


def _choose(variable: str | None, variables: list[str]) -> str:
    if not variables:
        raise InputError("there are no readings to simulate")
    if variable is None or variable in variables:
        return variable or variables[0]
    for known in variables:
        if known.casefold() == variable.strip().casefold():
            return known
    raise InputError(f"there are no readings of {variable!r}; choose from {', '.join(variables)}")


def _check_size(sensors: int, steps: int) -> None:
    if sensors < 1 or steps < 2:
        raise InputError("a simulation needs at least one sensor and two time steps")
    if sensors > MOST_SENSORS or sensors * steps > MOST_READINGS:
        raise InputError(
            f"{sensors:,} sensors × {steps:,} steps is too large to simulate; the limits are "
            f"{MOST_SENSORS:,} sensors and {MOST_READINGS:,} readings"
        )
