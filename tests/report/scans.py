"""Scan results with known content, made from a generated network's truth."""

from dataclasses import replace

import polars as pl

from motewatch.api.result import ScanResult
from motewatch.diagnosis import schema
from motewatch.readings.generate import generate_network

TIME = pl.Datetime("us")
STATUS = {"impossible": "failed", "dropout": "silent", "spike": "watch", "event": "healthy"}
STATUS |= dict.fromkeys(["liars", "replay", "clone"], "lying")


def empty_scan():
    return ScanResult(
        schema.readings_schema(TIME).to_frame(),
        schema.incidents_schema(TIME).to_frame(),
        schema.sensors_schema().to_frame(),
        schema.aggregates_schema(TIME).to_frame(),
    )


def perfect_incidents(network):
    rows = []
    for trouble in network.planted.iter_rows(named=True):
        lying, members = trouble["kind"] == "liars", trouble["sensors"]
        for sensors in [[name] for name in members] if lying else [members]:
            rows.append(
                trouble
                | {
                    "id": len(rows) + 1,
                    "sensors": sensors,
                    "kind": "offset" if lying else trouble["kind"],
                    "confidence": 0.9,
                    "summary": f"{', '.join(sensors)}: {trouble['description']}",
                    "witnesses": [name for name in network.sensors[:9] if name not in members][:3],
                    "readings": 1,
                    "group": 1 if lying else None,
                }
            )
    return pl.DataFrame(rows, schema.incidents_schema(TIME))


def perfect_scan(network=None, names=None):
    """What a flawless scan would say. ``names`` renames sensors."""
    network = network or generate_network(12, 6, step_minutes=20)
    if names:
        network = replace(
            network,
            sensors=[names.get(name, name) for name in network.sensors],
            planted=network.planted.with_columns(
                pl.col("sensors").list.eval(pl.element().replace(names))
            ),
        )
    readings = network.labelled().select(
        "time",
        "sensor",
        "variable",
        "value",
        expected="truth",
        score=pl.col("wrong").cast(pl.Float64),
        flag=pl.when("wrong").then(4).otherwise(1).cast(pl.Int8),
        kind=pl.lit(None, pl.String),
        incident=pl.lit(None, pl.Int32),
    )
    troubles = network.planted.explode("sensors").select("sensors", "kind").rows()
    status = {name: STATUS.get(kind, "faulty") for name, kind in reversed(troubles)}
    sensors = (
        readings.group_by("sensor")
        .agg(flagged=pl.col("score").mean())
        .with_columns(
            trust=1 - pl.col("flagged"),
            status=pl.col("sensor").replace_strict(status, default="healthy"),
            advice="Have a look at " + pl.col("sensor"),
            missing=0.015,
        )
        .select(schema.sensors_schema().names())
        .sort("trust", "sensor")
    )
    value = pl.col("value")
    aggregates = (
        readings.filter(flag=1)
        .group_by("time", "variable", maintain_order=True)
        .agg(mean=value.mean(), sum=value.sum(), min=value.min(), max=value.max(), trusted=pl.len())
        .cast(schema.aggregates_schema(TIME))
    )
    units = {"temperature": "°C", "humidity": "%"}
    incidents = perfect_incidents(network)
    return ScanResult(
        readings, incidents, sensors, aggregates, network.positions, units, ["A note."]
    )
