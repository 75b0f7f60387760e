"""Turns the runs of several protocols into the frames of one result."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from motewatch.api.simulate_input import Recording
from motewatch.api.simulate_result import SCHEMAS, SimulationResult
from motewatch.core.arrays import Bools
from motewatch.network.accuracy import precision_recall, roc
from motewatch.network.aggregates import resilient_aggregates
from motewatch.network.protocol import Protocol
from motewatch.network.protocols.central import Central
from motewatch.network.scenario import Scenario
from motewatch.network.setup import Setup
from motewatch.network.simulator import Run, run, with_attacks
from motewatch.readings.notes import counted


@dataclass
class Comparison:
    """Runs protocols under the same conditions, and gathers their results."""

    recording: Recording
    setup: Setup
    scenario: Scenario

    def __post_init__(self) -> None:
        self.frames = {name: [schema.to_frame()] for name, schema in SCHEMAS.items()}
        self.notes = list(self.recording.notes)

    @cached_property
    def central_bytes(self) -> int:
        return run(Central(self.setup), self.recording.values, self.scenario).bytes

    @cached_property
    def faults(self) -> Bools:
        """The planted faults, or those that a scan of every reading finds; and the lies."""
        recording = self.recording
        wrong, source = recording.planted, "the generator planted"
        if wrong is None:
            honest = recording.values[:, :, None].astype(self.setup.number).astype(float)
            wrong, source = recording.judge(honest)[0], "a scan of the whole recording flags"
        lies = np.abs(with_attacks(recording.values, self.scenario)[:, :, 0] - recording.values) > 0
        also = f", and the {lies.sum():,} of compromised sensors" if lies.any() else ""
        advice = "" if wrong.any() or lies.any() else " Add some with --compromised."
        count = counted(int(wrong.sum()), "reading")
        self.notes.append(f"The faults are the {count} that {source}{also}.{advice}")
        return np.logical_or(wrong, lies)

    def add(self, protocol: Protocol) -> None:
        outcome = run(protocol, self.recording.values, self.scenario)
        setup, name = self.setup, protocol.name
        lived = setup.steps * len(outcome.taken) - sum(
            setup.steps - at for at in outcome.died.values()
        )
        row = {
            "protocol": name,
            "family": protocol.family,
            "summary": protocol.summary,
            "messages": outcome.messages,
            "bytes": outcome.bytes,
            "joules": outcome.joules,
            "bytes_vs_central": outcome.bytes / max(self.central_bytes, 1),
            "busiest_joules": outcome.node_joules.max(),
            "idle_joules": setup.radio.idle_watts * setup.step_seconds * lived,
            "leaf_memory": int(outcome.leaf_memory.max()),
            "node_memory": int(outcome.node_memory.max()),
        }
        row |= self._detection(protocol, outcome) | self._copy(outcome)
        self.frames["protocols"].append(pl.DataFrame([row], SCHEMAS["protocols"]))
        died = np.full(len(outcome.taken), np.datetime64("NaT", "us"))
        died[list(outcome.died)] = self.recording.times[list(outcome.died.values())]
        self._keep(
            "nodes",
            name,
            sensor=self.recording.sensors,
            messages=outcome.node_messages,
            bytes=outcome.node_bytes,
            joules=outcome.node_joules,
            leaf_memory=outcome.leaf_memory,
            node_memory=outcome.node_memory,
            died=died,
        )
        self._tables(name, outcome)

    def _keep(self, frame: str, protocol: str, **columns: Any) -> None:
        named = pl.DataFrame(columns).with_columns(protocol=pl.lit(protocol))
        self.frames[frame].append(named.select(*SCHEMAS[frame]).cast(SCHEMAS[frame]))

    def _detection(self, protocol: Protocol, outcome: Run) -> dict[str, Any]:
        flags, scores = outcome.findings.flags, outcome.findings.scores
        if flags is None:
            return {}
        taken = ~np.isnan(outcome.taken[:, :, 0])
        flags, faults = flags[taken], self.faults[taken]
        exact = protocol.exact(outcome.taken)
        row: dict[str, Any] = {"truth": "faults" if exact is None else "exact"}
        row["fault_precision"], row["fault_recall"] = precision_recall(flags, faults)
        if faults.any():
            row["fault_f1"] = 2 * np.sum(flags & faults) / (flags.sum() + faults.sum())
        truth = faults if exact is None else exact[taken]
        row["precision"], row["recall"] = precision_recall(flags, truth)
        if scores is not None and (curve := roc(scores[taken], faults)):
            row["roc_auc"], (false, true) = curve[0], curve[1].T
            self._keep("roc", protocol.name, false_positive_rate=false, true_positive_rate=true)
        return row

    def _copy(self, outcome: Run) -> dict[str, Any]:
        findings, readings = outcome.findings, outcome.taken[:, :, 0]
        taken = ~np.isnan(readings)
        if findings.estimates is None or not taken.any():
            return {}
        errors = np.abs(findings.estimates[taken] - readings[taken])
        updates = findings.figures.get("updates")
        return {
            "max_error": None if np.isnan(errors).all() else np.nanmax(errors),
            "within_tolerance": np.mean(errors <= self.setup.tolerance),
            "share_sent": None if updates is None else updates / len(errors),
        }

    def _tables(self, name: str, outcome: Run) -> None:
        tables, times = outcome.findings.tables, self.recording.times
        for key in sorted({"verdicts", "unconfirmed"} & set(tables)):
            spans = tables[key]
            self._keep(
                "spans",
                name,
                sensor=pl.Series(self.recording.sensors).gather(spans["sensor"]),
                verdict=spans.get_column("verdict", default=pl.Series([key] * spans.height)),
                start=times[spans["start"].to_numpy()],
                end=times[spans["stop"].to_numpy() - 1],
            )
        if "aggregates" in tables:
            readings, low = outcome.taken[:, :, 0], float(self.setup.low[0])
            usual = low, low + float(self.setup.span[0])
            honest = resilient_aggregates(np.where(self.faults, np.nan, readings), *usual)
            columns = [tables["aggregates"], resilient_aggregates(readings, *usual)]
            joined = pl.DataFrame({"time": times}).hstack(
                [one for frame in columns for one in frame]
            )
            self.frames["aggregates"].append(joined.with_columns(honest_mean=honest["plain_mean"]))

    def result(self) -> SimulationResult:
        recording, scenario, setup = self.recording, self.scenario, self.setup
        roles = [
            "died" if one in scenario.deaths else "healthy" for one in range(len(recording.sensors))
        ]
        for attack in scenario.attacks:
            roles[attack.sensor] = "compromised leader" if attack.aggregator else "compromised"
        leaders = sum(attack.aggregator for attack in scenario.attacks)
        troubles = {
            "death": len(scenario.deaths),
            "compromised sensor": len(scenario.attacks) - leaders,
            "compromised leader": leaders,
        }
        conditions = [
            f"{'Generated' if recording.planted is not None else 'Recorded'} {recording.variable}",
            f"{counted(len(roles), 'sensor')} × {setup.steps:,} steps of {setup.step_seconds:g} s",
            f"{counted(len(setup.topology.cells), 'cell')} on {setup.radio.name}",
            f"{100 * scenario.loss:g}% of frames lost",
            *(counted(count, trouble) for trouble, count in troubles.items() if count),
            *(["a leader killed in every tier"] if scenario.kill_leaders_at is not None else []),
        ]
        times = pl.col(pl.Datetime)
        if recording.time_zone:
            times = times.dt.replace_time_zone("UTC").dt.convert_time_zone(recording.time_zone)
        return SimulationResult(
            **{name: pl.concat(parts).with_columns(times) for name, parts in self.frames.items()},
            topology=setup.topology,
            sensors=recording.sensors,
            roles=roles,
            headline=f"{conditions[0]}: {', '.join(conditions[1:])}.",
            tolerance=f"{setup.tolerance:g} {recording.unit}".strip(),
            notes=self.notes,
            paths=recording.paths,
        )
