"""Join the outlines of a variable's pieces into one account of its whole record."""

from collections import Counter

import numpy as np
import polars as pl

from motewatch.api.archive.examining import Outline
from motewatch.api.archive.pieces import Cut
from motewatch.api.archive.traces import DiskTrace
from motewatch.diagnosis.dropouts import find_silences
from motewatch.diagnosis.examination import Account
from motewatch.diagnosis.findings import REACH, Finding
from motewatch.diagnosis.hindsight import gather
from motewatch.readings.series import Series


def join_outlines(cut: Cut, outlines: list[Outline]) -> tuple[Account, dict[Finding, Finding]]:
    """What `conclude` needs of a variable, and where each stretch has ended up."""
    runs = pl.concat(each.runs for each in outlines).sort("sensor", "slab", "start")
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
        cut.sensors.gather(codes).to_list(),
        np.append(0, 3 * np.cumsum(sensors["len"].to_numpy(), dtype=np.int64)),
        seconds,
        np.zeros(len(seconds)),
        sensors["interval"].to_numpy(),
    )
    end = seconds[dated].max() if dated.any() else None
    homes = _join_stretches(outlines, runs)
    for finding in set(homes.values()):
        finding.sensor, finding.source = number[finding.sensor], number.get(finding.source, -1)
        finding.witnesses = [number[witness] for witness in finding.witnesses]
    near = {code: row for each in reversed(outlines) for code, row in each.near.items()}
    twins = {tuple(number[code] for code in feed) for each in outlines for feed in each.twins}
    stored = [each.trace for each in outlines if each.trace]
    kind = Counter(each.quantity.kind for each in outlines).most_common(1)[0][0]
    account = Account(
        variable=cut.variable,
        sensors=ends.sensors,
        counts=sensors["count"].to_numpy(),
        began=seconds[ends.starts[:-1]],
        quantity=next(each.quantity for each in outlines if each.quantity.kind == kind),
        near=np.array([[number[other] for other in near[code]] for code in codes]),
        homes=list(homes.values()),
        trace=DiskTrace(stored, cut.layout) if stored else None,
        heard=sensors["heard"].to_list(),
        silences=find_silences(ends, sensors["wait"].to_numpy(), dated, end),
        twins=sorted(twins),
    )
    return account, homes


def _join_stretches(outlines: list[Outline], runs: pl.DataFrame) -> dict[Finding, Finding]:
    """Mend the stretches that a slab's edge has cut, and gather all as a scan in memory does."""
    earlier = (pl.col("count").cum_sum() - pl.col("count")).over("sensor")
    firsts = runs.select("sensor", "slab", earlier).unique(["sensor", "slab"], keep="first")
    origins = {(sensor, slab): count for sensor, slab, count in firsts.iter_rows()}
    for outline in outlines:
        for each in outline.stretches:
            origin = origins[each.sensor, outline.slab]
            each.first, each.last = each.first + origin, each.last + origin
    parts = [each for outline in outlines for each in outline.stretches]
    mended: dict[Finding, Finding] = {}
    latest: dict[tuple[int, int], Finding] = {}
    for part in sorted(parts, key=lambda each: (each.sensor, each.first)):
        key = part.sensor, part.mark
        if key in latest and part.first - latest[key].last <= REACH:
            latest[key].absorb(part)
        else:
            latest[key] = part
        mended[part] = latest[key]
    stretches = list(dict.fromkeys(mended.values()))
    homes = dict(zip(stretches, gather(stretches), strict=True))
    return {part: homes[stretch] for part, stretch in mended.items()}
