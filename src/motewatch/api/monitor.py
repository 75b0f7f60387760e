"""Judge readings as they arrive."""

from dataclasses import asdict
from datetime import UTC, datetime
from typing import Any, Self

import numpy as np
import polars as pl

from motewatch.core.errors import InputError
from motewatch.core.state import Place, load_state, save_state
from motewatch.diagnosis.corroboration import Trace
from motewatch.diagnosis.incidents import Incident, incident_frame
from motewatch.diagnosis.live import saving
from motewatch.diagnosis.live.channel import Channel
from motewatch.diagnosis.live.late import NO_KIND, Rows
from motewatch.diagnosis.live.ledger import Journal
from motewatch.diagnosis.schema import Flag, readings_schema, verdict_columns
from motewatch.diagnosis.settings import Config, load_settings
from motewatch.readings import Readings, ReadOptions, read_positions, read_readings
from motewatch.readings.series import by_variable
from motewatch.readings.stack import sensor_ids

# Sensors times variables. Each costs 10 to 200 kB.
MOST_SERIES = 200_000
_EVERY_ROW = ReadOptions(keep_empty=True)

Answer = tuple[Channel, Rows]


class Monitor:
    """The scan's verdicts on a live network, six steps behind its newest readings.

    Every row given to `update` comes back once, from that call or a later one.

    Parameters
    ----------
    sensors
        Positions, as for `motewatch.scan`.
    config
        Ranges, kinds and sensitivity, as for `motewatch.scan`.

    Examples
    --------
    >>> from motewatch.readings.generate import clean_network
    >>> frame = clean_network(8, 3).frame()
    >>> monitor = Monitor()
    >>> verdicts = pl.concat([monitor.update(frame), monitor.flush()])
    >>> verdicts.height == 2 * frame.height
    True
    """

    def __init__(self, sensors: Any = None, *, config: Config = None) -> None:
        self._settings = load_settings(config)
        self._positions = (
            None if sensors is None else read_positions(sensors).frame["sensor", "x", "y"]
        )
        self._time: pl.Datetime | None = None
        self._journal = Journal()
        self._channels: dict[str, Channel] = {}

    def update(self, frame: Any) -> pl.DataFrame:
        """Take readings, in any shape that `motewatch.scan` does, and return those now decided.

        They may be late, repeated or out of order. A refused batch changes nothing.
        """
        if getattr(frame, "shape", (1,))[0] == 0:
            return self._frame([])
        source = frame if isinstance(frame, Readings) else read_readings(frame, options=_EVERY_ROW)
        rows = source.frame
        if rows.is_empty():
            return self._frame([])
        variables = list(by_variable(rows))
        self._check_room(variables)
        time, names = self._adopt(rows.schema["time"]), sensor_ids(rows)
        if source.positions is not None:
            given = [source.positions.select("sensor", "x", "y"), self._positions]
            placed = pl.concat([each for each in given if each is not None])
            self._positions = placed.unique("sensor", keep="first", maintain_order=True)
        answers: list[Answer] = []
        touched, missing = {}, []
        for variable, part in variables:
            if (empty := np.isnan(part["value"].to_numpy())).any():
                missing.append(part.filter(empty))
                part = part.filter(~empty)
            if part.is_empty():
                continue
            if variable not in self._channels:
                self._channels[variable] = Channel(
                    variable, time, self._settings.of(variable), self._journal
                )
            channel = touched[variable] = self._channels[variable]
            channel.unit = source.units.get(variable, channel.unit)
            answers += [(channel, each) for each in self._feed(channel, part, names)]
        decided = self._frame(answers + self._decide(list(touched.values())))
        return pl.concat([self._missing(pl.concat(missing)), decided]) if missing else decided

    def tick(self, now: datetime) -> pl.DataFrame:
        """Say that it is ``now`` though nothing came: decides what waits, and raises dropouts."""
        seconds = (now if now.tzinfo else now.replace(tzinfo=UTC)).timestamp()
        return self._frame(self._decide(list(self._channels.values()), seconds))

    def flush(self) -> pl.DataFrame:
        """Decide every reading that still waits."""
        return self._frame(self._decide(list(self._channels.values()), np.inf))

    def take_changes(self) -> pl.DataFrame:
        """The incidents that opened, grew or closed since the last call, with a column ``open``."""
        changes, self._journal.changes = list(self._journal.changes.values()), {}
        frame = incident_frame(
            [incident for incident, _ in changes], self._time or pl.Datetime("us")
        )
        return frame.with_columns(
            open=pl.Series([is_open for _, is_open in changes], dtype=pl.Boolean)
        )

    def configure(self, config: Config) -> None:
        """Go by other settings from now on. The model is learnt anew from the history."""
        self._settings = load_settings(config)
        for variable, channel in self._channels.items():
            channel.restate(self._settings.of(variable))

    def save(self, path: Place) -> None:
        """Store everything, the waiting readings too, in a file or a binary stream."""
        headers = {}
        arrays: dict[str, Any] = {}
        for number, (variable, channel) in enumerate(self._channels.items()):
            headers[variable], own = saving.dump(channel)
            arrays |= {f"{number}.{name}": array for name, array in own.items()}
        header = {
            "settings": asdict(self._settings),
            "positions": None if self._positions is None else self._positions.rows(),
            "time": self._time and (self._time.time_unit, self._time.time_zone),
            "issued": self._journal.issued,
            "changes": [
                (asdict(each), is_open) for each, is_open in self._journal.changes.values()
            ],
            "channels": headers,
        }
        save_state(path, "monitor", header, arrays)

    @classmethod
    def load(cls, path: Place) -> Self:
        """Resume a saved monitor. Its verdicts are those of one that never stopped."""
        header, arrays = load_state(path, "monitor")
        try:
            monitor = cls(config=header["settings"])
            monitor._restore(header, arrays)
        except (IndexError, KeyError, TypeError, ValueError) as error:
            raise InputError(f"{path}: the saved monitor is damaged ({error})") from error
        return monitor

    def _restore(self, header: dict[str, Any], arrays: dict[str, Any]) -> None:
        if header["positions"] is not None:
            schema = {"sensor": pl.String, "x": pl.Float64, "y": pl.Float64}
            self._positions = pl.DataFrame(header["positions"], schema, orient="row")
        self._journal.issued = header["issued"]
        self._journal.changes = {
            each["id"]: (Incident(**each), is_open) for each, is_open in header["changes"]
        }
        if header["time"]:
            self._time = time = pl.Datetime(*header["time"])
        for number, (variable, own) in enumerate(header["channels"].items()):
            channel = Channel(variable, time, self._settings.of(variable), self._journal)
            prefix = f"{number}."
            mine = {
                name.removeprefix(prefix): a
                for name, a in arrays.items()
                if name.startswith(prefix)
            }
            saving.restore(channel, own, mine)
            self._channels[variable] = channel

    def _adopt(self, time: Any) -> pl.Datetime:
        """The first batch sets the type of all times."""
        if self._time is None:
            self._time = pl.Datetime("ns" if time.time_unit == "ns" else "us", time.time_zone)
        if (time.time_zone is None) != (self._time.time_zone is None):
            had, has = ("a", "no") if time.time_zone is None else ("no", "a")
            raise InputError(f"earlier times had {had} time zone, but these have {has} time zone")
        return self._time

    def _check_room(self, variables: list[tuple[str, pl.DataFrame]]) -> None:
        held = sum(len(channel.sensors) for channel in self._channels.values())
        if held + sum(part.height for _, part in variables) <= MOST_SERIES:
            return
        for variable, part in variables:
            known = self._channels[variable].numbers if variable in self._channels else {}
            held += sum(name not in known for name in part["sensor"].unique())
        if held > MOST_SERIES:
            raise InputError(
                f"a monitor follows at most {MOST_SERIES:,} series (sensors × variables)"
            )

    def _feed(self, channel: Channel, part: pl.DataFrame, names: list[str]) -> list[Rows]:
        """Queue a variable's rows. A long history goes in slices, each decided before the next."""
        ticks = part["time"].cast(channel.time).to_physical().to_numpy()
        order = np.argsort(ticks, kind="stable")
        codes, values = part["sensor"].to_physical().to_numpy(), part["value"].to_numpy()
        slices = -(-np.bincount(codes).max() // max(channel.depth // 2, 1))
        answers: list[Rows] = []
        for number, span in enumerate(np.array_split(order, slices)):
            if number:
                answers.append(channel.decide(self._traces()))
            numbers = np.zeros(len(names), np.int64)
            present = np.flatnonzero(np.bincount(codes[span]))
            heard = [names[code] for code in present.tolist()]
            known = [channel.numbers.get(name, -1) for name in heard]
            numbers[present] = list(map(channel.number, heard)) if -1 in known else known
            answers += channel.take(
                numbers[codes[span]], ticks[span], values[span], self._positions
            )
        return answers

    def _traces(self) -> dict[str, Trace]:
        traces = {variable: channel.trace() for variable, channel in self._channels.items()}
        return {variable: trace for variable, trace in traces.items() if trace}

    def _decide(self, channels: list[Channel], now: float = -np.inf) -> list[Answer]:
        traces = self._traces()
        return [(channel, channel.decide(traces, now)) for channel in channels]

    def _missing(self, rows: pl.DataFrame) -> pl.DataFrame:
        nothing, none = np.full(rows.height, np.nan), np.zeros(rows.height, np.int32)
        flags = np.full(rows.height, Flag.MISSING, np.int8)
        verdicts = rows.with_columns(
            **verdict_columns(nothing, nothing, flags, none + NO_KIND, none)
        )
        return verdicts.cast(readings_schema(self._time or pl.Datetime("us")))

    def _frame(self, answers: list[Answer]) -> pl.DataFrame:
        schema = readings_schema(self._time or pl.Datetime("us"))
        if not answers:
            return pl.DataFrame(schema=schema)
        channels, parts = zip(*answers, strict=True)
        rows = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
        whose = np.repeat(np.arange(len(parts), dtype=np.uint32), [len(p["ticks"]) for p in parts])
        firsts = np.cumsum([0, *(len(channel.sensors) for channel in channels)])
        names = pl.concat([channel.names for channel in channels], rechunk=True)
        return pl.DataFrame(
            {
                "time": pl.Series(rows["ticks"]).cast(schema["time"]),
                "sensor": names.gather((firsts[whose] + rows["sensor"]).astype(np.uint32)),
                "variable": pl.Series([channel.variable for channel in channels]).gather(whose),
                "value": rows["value"],
                **verdict_columns(
                    rows["expected"], rows["score"], rows["flag"], rows["kind"], rows["incident"]
                ),
            }
        )
