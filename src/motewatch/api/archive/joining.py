"""Join the outlines of a variable's pieces into one account of its whole record."""

from collections import Counter

import numpy as np
import polars as pl

from motewatch.api.archive.examining import Outline
from motewatch.api.archive.spill import Piece
from motewatch.api.archive.traces import DiskTrace
from motewatch.diagnosis.dropouts import find_silences
from motewatch.diagnosis.examination import Account
from motewatch.diagnosis.findings import Finding, join
from motewatch.readings.series import Series


def join_outlines(piece: Piece, outlines: list[Outline]) -> tuple[Account, dict[Finding, Finding]]:
    """What `conclude` needs of the variable of ``piece``, and where each finding has ended up."""
    runs = pl.concat(each.runs for each in outlines).sort("sensor", "block", "start")
    sensors = runs.group_by("sensor", maintain_order=True).agg(
        pl.len(),
        pl.col("count").sum(),
        pl.col("heard").max(),
        pl.col("wait", "interval").median(),
    )
    codes = sensors["sensor"].to_list()
    number = {code: place for place, code in enumerate(codes)}
    # Each run is its start, an undated entry that hides the time within it, and its end.
    seconds = runs.select("start", pl.col("start").alias("within"), "end").to_numpy().ravel()
    dated = (runs["dated"].to_numpy()[:, None] & np.array([True, False, True])).ravel()
    ends = Series(
        piece.sensors.gather(codes).to_list(),
        np.append(0, 3 * np.cumsum(sensors["len"].to_numpy(), dtype=np.int64)),
        seconds,
        np.zeros(len(seconds)),
        sensors["interval"].to_numpy(),
    )
    end = seconds[dated].max() if dated.any() else None
    homes = _join_findings([pair for each in outlines for pair in each.findings], runs)
    for finding in set(homes.values()):
        finding.sensor, finding.source = number[finding.sensor], number.get(finding.source, -1)
        finding.witnesses = [number[witness] for witness in finding.witnesses]
    near = {code: row for each in reversed(outlines) for code, row in each.near.items()}
    twins = {tuple(number[code] for code in feed) for each in outlines for feed in each.twins}
    stored = [each.trace for each in outlines if each.trace]
    kind = Counter(each.quantity.kind for each in outlines).most_common(1)[0][0]
    account = Account(
        variable=piece.variable,
        sensors=ends.sensors,
        counts=sensors["count"].to_numpy(),
        began=seconds[ends.starts[:-1]],
        quantity=next(each.quantity for each in outlines if each.quantity.kind == kind),
        near=np.array([[number[other] for other in near[code]] for code in codes]),
        homes=list(homes.values()),
        trace=DiskTrace(stored, piece.layout, piece.time.time_unit) if stored else None,
        heard=sensors["heard"].to_list(),
        silences=find_silences(ends, sensors["wait"].to_numpy(), dated, end),
        twins=sorted(twins),
    )
    return account, homes


def _join_findings(found: list[tuple[int, Finding]], runs: pl.DataFrame) -> dict[Finding, Finding]:
    """Fold a block's first finding into the one before it, where it is more of the same."""
    earlier = (pl.col("count").cum_sum() - pl.col("count")).over("sensor")
    firsts = runs.select("sensor", "block", earlier).unique(["sensor", "block"], keep="first")
    origins = {(sensor, block): count for sensor, block, count in firsts.iter_rows()}
    for block, finding in found:
        finding.first += origins[finding.sensor, block]
        finding.last += origins[finding.sensor, block]
    homes: dict[Finding, Finding] = {}
    latest: dict[tuple[int, int], Finding] = {}
    reached: dict[tuple[int, int], int] = {}
    for block, finding in sorted(found, key=lambda pair: (pair[1].sensor, pair[1].first)):
        key = finding.sensor, finding.mark
        if reached.get(key) == block:
            del latest[key]  # Its own piece has already kept the two apart.
        reached[key], homes[finding] = block, join([finding], latest)[0]
    return homes
