"""Kernels for the models that look at a series' shape: wavelets, warping and forecasts.

They share `_judge`, which turns a residual into robust deviations. Its state is a block of
recent residuals and the counters of `RESIDUAL_COUNTERS`.
"""

import numpy as np

from motewatch.core.arrays import Array, Floats
from motewatch.core.kernel import kernel

MAD_TO_DEVIATION, MEAN_TO_DEVIATION = 1.4826, 1.2533
PATIENCE = 5  # This many flags in a row are a new level.
MEDOIDS = 3

RESIDUAL_COUNTERS: dict[str, float] = {
    "seen": 0,
    "judged": 0,
    "run": 0,
    "lately": 0.0,
    "scale": np.nan,
    "resolution": np.inf,
    "last": np.nan,
}


@kernel
def _ranked(values: Floats, rank: int) -> float:
    """The value with ``rank`` others below it. Reorders ``values``."""
    low, high = 0, len(values)
    while True:
        pivot, below = values[(low + high) // 2], low
        for i in range(low, high):  # Swapping every time spares the branch that would mispredict.
            value = values[i]
            values[i], values[below] = values[below], value
            below += value < pivot
        if rank < below:
            high = below
            continue
        low = below
        for i in range(below, high):
            value = values[i]
            values[i], values[low] = values[low], value
            low += not value > pivot
        if rank < low:
            return float(pivot)


@kernel
def _robust_deviation(residuals: Floats) -> float:
    """The deviation about zero, by the median size. Overwrites ``residuals``."""
    for i in range(len(residuals)):
        residuals[i] = abs(residuals[i])
    return MAD_TO_DEVIATION * _ranked(residuals, len(residuals) // 2)


@kernel
def _scale(now: Array, value: float) -> float:
    """The deviation to judge a residual by; NaN until a block of them has been seen.

    It is that of the last block or of the last few residuals, whichever is more, because real
    signals have calm and restless hours. It is never less than the resolution.
    """
    if np.isnan(now["scale"]):
        return np.nan
    floor = now["resolution"] if now["resolution"] < np.inf else max(1e-9 * abs(value), 1e-90)
    return float(max(now["scale"], now["lately"], floor))


@kernel
def _judge(now: Array, residual: float, value: float) -> float:
    """A residual's size in deviations, which widen for each reading just replaced."""
    return float(abs(residual) / (_scale(now, value) * np.sqrt(1 + now["run"])))


@kernel
def _note(now: Array, residuals: Floats, residual: float, value: float) -> None:
    """Remember a residual and the reading's step; a full block renews the scale."""
    if not np.isnan(residual):
        if not np.isnan(now["scale"]):
            size = MEAN_TO_DEVIATION * min(abs(residual), 4 * _scale(now, value))
            now["lately"] += (size - now["lately"]) / 4
        residuals[now["judged"]] = residual
        now["judged"] += 1
        if now["judged"] == len(residuals):
            now["scale"], now["judged"] = _robust_deviation(residuals), 0
    step = abs(value - now["last"])
    if step > 1e-9 * abs(value):
        now["resolution"] = min(now["resolution"], step)
    now["last"] = value


@kernel
def haar_clean(
    values: Floats, block: int, limit: float, resolution: float
) -> tuple[Floats, Floats]:
    """Replace short outliers by the mean of the rest of their block. Return values and scores.

    Zeroing a Haar transform's finest levels leaves each block's mean, so that is the low pass.
    """
    cleaned, scores, residuals = values.copy(), np.full(len(values), np.nan), values.copy()
    means = np.empty(-(-len(values) // block))
    counts, replaced = np.empty(len(means)), np.zeros(len(values), np.bool_)
    for _ in range(max(block // 2, 1)):
        means.fill(0.0)
        counts.fill(0.0)
        for i in range(len(values)):
            if not np.isnan(cleaned[i]):
                counts[i // block] += 1
                means[i // block] += (cleaned[i] - means[i // block]) / counts[i // block]
        known, size = 0, 0.0
        for i in range(len(values)):
            if counts[i // block] > 2 and not np.isnan(cleaned[i]):
                residuals[known], known = cleaned[i] - means[i // block], known + 1
                size += abs(cleaned[i])
        if known == 0:
            break
        scale = max(_robust_deviation(residuals[:known]), resolution, 1e-9 * size / known, 1e-90)
        changed = False
        for b in range(len(means)):
            worst, most = -1, limit
            for i in range(b * block, min((b + 1) * block, len(values))):
                if counts[b] > 2 and not replaced[i]:
                    scores[i] = abs(cleaned[i] - means[b]) / scale
                    worst, most = (i, scores[i]) if scores[i] > most else (worst, most)
            if worst >= 0:
                cleaned[worst] = (means[b] * counts[b] - cleaned[worst]) / (counts[b] - 1)
                replaced[worst] = changed = True
        if not changed:
            break
    return cleaned, scores


@kernel
def run_wavelet(
    rows: Floats,
    scores: Floats,
    learn: bool,
    limit: float,
    recent: Floats,
    residuals: Floats,
    state: Array,
) -> None:
    """Score each reading by its residual in the Haar block that ends with it."""
    now, others = state[0], len(recent)
    for row in range(len(rows)):
        value, scores[row] = rows[row, 0], np.nan
        if np.isnan(value):
            continue
        mean = 0.0
        for i in range(others):
            mean += recent[i]
        mean /= others
        residual = (value - mean) * others / (others + 1) if now["seen"] >= others else np.nan
        score = scores[row] = _judge(now, residual, value)
        if not learn:
            continue
        now["run"] = now["run"] + 1 if score > limit else 0
        if now["run"] >= PATIENCE:
            recent.fill(value)
            now["run"] = 0
        recent[now["seen"] % others] = mean if now["run"] else value
        now["seen"] += 1
        _note(now, residuals, residual, value)


@kernel
def dtw(first: Floats, second: Floats, band: int, work: Floats) -> float:
    """The root mean squared gap along the best warping within ``band``; ``work`` is [n + 1]."""
    n = len(first)
    work.fill(np.inf)
    work[0] = 0.0
    for i in range(n):
        start, value = max(i - band, 0), first[i]
        diagonal, left = work[start], np.inf
        work[start] = np.inf
        for j in range(start, min(i + band + 1, n)):
            above = work[j + 1]
            left = (value - second[j]) ** 2 + min(min(above, diagonal), left)
            diagonal, work[j + 1] = above, left
    return float(np.sqrt(work[n] / n))


@kernel
def far_fence(distances: Floats) -> float:
    """Three quartile ranges above the upper quartile, and at least twice the median."""
    work, n = distances.copy(), len(distances)
    lower, middle, upper = _ranked(work, n // 4), _ranked(work, n // 2), _ranked(work, 3 * n // 4)
    return max(upper + 3 * (upper - lower), 2 * middle)


@kernel
def least_distance(windows: Floats, band: int, least_heard: int) -> float:
    """The warping distance from row 0 to the likest other row; NaN if too few can be compared.

    A row with up to a quarter missing is bridged, in place.
    """
    length, heard, least = windows.shape[1], 0, np.inf
    work = np.empty(length + 1)
    for column in range(len(windows)):
        known, held = 0, np.nan
        for i in range(length - 1, -1, -1):
            if not np.isnan(windows[column, i]):
                known, held = known + 1, windows[column, i]
        if 4 * known < 3 * length:
            if column == 0:
                return np.nan
            continue
        for i in range(length):
            held = held if np.isnan(windows[column, i]) else windows[column, i]
            windows[column, i] = held
        if column:
            heard, least = heard + 1, min(least, dtw(windows[0], windows[column], band, work))
    return least if heard >= least_heard else np.nan


@kernel
def run_warping(
    rows: Floats,
    scores: Floats,
    learn: bool,
    settings: Array,
    recent: Floats,
    distances: Floats,
    state: Array,
) -> None:
    """Compare the last readings with the neighbours' every ``hop`` steps, and hold the score."""
    now, given = state[0], settings[0]
    width, length = recent.shape
    windows = np.empty((width, length))
    for row in range(len(rows)):
        score, distance, place = now["score"], np.nan, now["place"]
        if now["wait"] == 1:
            for column in range(width):
                for i in range(1, length):
                    at = place + i
                    windows[column, i - 1] = recent[column, at if at < length else at - length]
                windows[column, length - 1] = rows[row, column]
            distance = least_distance(windows, given["band"], min(width - 1, 2))
            score = distance / now["limit"]
        scores[row] = np.nan if np.isnan(rows[row, 0]) else score
        if not learn:
            continue
        for column in range(width):
            recent[column, place] = rows[row, column]
        now["place"] = place + 1 if place + 1 < length else 0
        now["wait"] = given["hop"] if now["wait"] == 1 else now["wait"] - 1
        now["score"] = score
        if len(distances) and not np.isnan(distance):
            distances[now["kept"] % len(distances)] = distance
            now["kept"] += 1
            if now["kept"] % 16 == 8:
                floor = max(1e-9 * abs(windows[0, 0]), 1e-90)
                now["limit"] = max(far_fence(distances[: now["kept"]]), floor)


@kernel
def _refit(now: Array) -> None:
    """Solve for the drift and two coefficients from sums over steps, then halve the sums."""
    n = now["n"]
    a, b, y = now["a"] / n, now["b"] / n, now["y"] / n
    aa, bb, ab = now["aa"] / n - a * a, now["bb"] / n - b * b, now["ab"] / n - a * b
    ay, by = now["ay"] / n - a * y, now["by"] / n - b * y
    ridge = 1e-6 * (now["aa"] + now["bb"]) / n + 1e-200  # A steady ramp has no variance to fit.
    unit = aa + bb + 2 * ridge
    aa, bb, ab, ay, by = (aa + ridge) / unit, (bb + ridge) / unit, ab / unit, ay / unit, by / unit
    first = (ay * bb - by * ab) / (aa * bb - ab * ab)
    second = (by * aa - ay * ab) / (aa * bb - ab * ab)
    if not (abs(second) < 1 and abs(first) < 1 - second):  # Such a forecast would run away.
        first = second = 0.0
    now["first"], now["second"], now["drift"] = first, second, y - first * a - second * b
    now["n"], now["a"], now["b"], now["y"] = n / 2, now["a"] / 2, now["b"] / 2, now["y"] / 2
    now["aa"], now["bb"], now["ab"] = now["aa"] / 2, now["bb"] / 2, now["ab"] / 2
    now["ay"], now["by"] = now["ay"] / 2, now["by"] / 2


@kernel
def _forecast(now: Array, residuals: Floats, value: float, limit: float, learn: bool) -> float:
    """Score a reading against ARIMA(2,1,0), which then takes it, or its forecast if flagged."""
    a, b = now["step"], now["step_before"]
    forecast = now["level"] + now["drift"] + now["first"] * a + now["second"] * b
    residual = value - forecast if now["seen"] >= 3 else np.nan
    score = _judge(now, residual, value)
    if not learn:
        return score
    now["run"] = now["run"] + 1 if score > limit else 0
    y = (forecast if now["run"] else value) - now["level"] if now["seen"] else 0.0
    if now["run"] >= PATIENCE:
        now["level"], now["step"], now["step_before"] = value, now["drift"], now["drift"]
        now["run"] = 0
    else:
        now["level"], now["step"], now["step_before"] = forecast if now["run"] else value, y, a
        if now["seen"] >= 3 and not now["run"]:
            now["n"], now["a"], now["b"] = now["n"] + 1, now["a"] + a, now["b"] + b
            now["aa"], now["bb"], now["ab"] = (
                now["aa"] + a * a,
                now["bb"] + b * b,
                now["ab"] + a * b,
            )
            now["y"], now["ay"], now["by"] = now["y"] + y, now["ay"] + a * y, now["by"] + b * y
    now["seen"] += 1
    if now["seen"] % len(residuals) == len(residuals) // 4 and now["n"] > 4:
        _refit(now)
    _note(now, residuals, residual, value)
    return score


@kernel
def _from_profile(days: Floats, medoids: Array, day: Floats, band: int) -> float:
    """The warping distance from ``day`` to the likest medoid."""
    least, work = np.inf, np.empty(len(day) + 1)
    for medoid in medoids:
        if medoid >= 0:
            least = min(least, dtw(day, days[medoid], band, work))
    return least


@kernel
def _choose_medoids(apart: Floats, count: int, medoids: Array) -> None:
    """Greedily pick the days that leave the others nearest; each must speak for three days."""
    nearest = np.full(count, np.inf)
    medoids.fill(-1)
    for place in range(MEDOIDS):
        least = np.inf
        for day in range(count):
            total, won = 0.0, 0
            for other in range(count):
                total += min(nearest[other], apart[day, other])
                won += apart[day, other] < nearest[other]
            if total < least and (won >= 3 or place == 0):
                medoids[place], least = day, total
        if medoids[place] < 0:
            return
        for other in range(count):
            nearest[other] = min(nearest[other], apart[medoids[place], other])


@kernel
def _close_day(
    now: Array,
    today: Floats,
    days: Floats,
    apart: Floats,
    medoids: Array,
    history: Floats,
    learn: bool,
) -> float:
    """Score the day whose block sums and counts are ``today``, then add it to the profile."""
    blocks, band = days.shape[1], max(days.shape[1] // 10, 1)
    day, known, held = np.empty(blocks), 0, np.nan
    for block in range(blocks - 1, -1, -1):
        if today[1, block]:
            known, held = known + 1, today[0, block] / today[1, block]
    if 4 * known < 3 * blocks:
        return np.nan
    for block in range(blocks):
        day[block] = held = today[0, block] / today[1, block] if today[1, block] else held
    distance = _from_profile(days, medoids, day, band)
    score = distance / now["day_limit"]
    if not learn:
        return float(score)
    if now["days"]:
        history[(now["days"] - 1) % len(history)] = distance
        if now["days"] >= 5:
            floor = max(1e-9 * abs(day[0]), 1e-90)
            now["day_limit"] = max(far_fence(history[: now["days"]]), floor)
    slot, work = now["days"] % len(days), np.empty(blocks + 1)
    now["days"] += 1
    for block in range(blocks):
        days[slot, block] = day[block]
    count = min(int(now["days"]), len(days))
    for other in range(count):
        apart[slot, other] = apart[other, slot] = dtw(day, days[other], band, work)
    _choose_medoids(apart, count, medoids)
    return float(score)


@kernel
def run_two_channel(
    rows: Floats,
    scores: Floats,
    channels: Floats,
    learn: bool,
    period: int,
    limit: float,
    residuals: Floats,
    today: Floats,
    days: Floats,
    apart: Floats,
    medoids: Array,
    history: Floats,
    state: Array,
) -> None:
    """Score each reading by its forecast, and each day's last step by the profile too."""
    now, blocks = state[0], today.shape[1]
    for row in range(len(rows)):
        value, fast, slow = rows[row, 0], np.nan, np.nan
        block, ends = now["clock"] * blocks // period, now["clock"] == period - 1
        sum_before, count_before = today[0, block], today[1, block]
        if not np.isnan(value):
            fast = _forecast(now, residuals, value, limit, learn) / limit
            today[0, block], today[1, block] = sum_before + value, count_before + 1
        if ends:
            slow = _close_day(now, today, days, apart, medoids, history, learn)
        scores[row] = slow if slow > fast else fast
        if len(channels):
            channels[row, 0], channels[row, 1] = fast, slow
        if not learn:
            today[0, block], today[1, block] = sum_before, count_before
        elif ends:
            today.fill(0.0)
            now["clock"] = 0
        else:
            now["clock"] += 1
