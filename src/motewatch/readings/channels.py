"""Decide whether the columns of a table without sensor ids are sensors or variables."""

import re
from collections import Counter
from collections.abc import Callable, Collection
from dataclasses import dataclass

import numpy as np
import polars as pl

from motewatch.readings import names
from motewatch.readings.times import spread

UNNAMED_VARIABLE = "value"
_ENOUGH_VALUES = 20
_SAMPLE = 500
_COMPARED_COLUMNS = 100
_UNLIKE_RATIO = 4


@dataclass(frozen=True, slots=True)
class Channel:
    """A column of values. ``sensor`` is None where another column, or the file, says whose."""

    column: str
    variable: str
    unit: str | None = None
    sensor: str | None = None


def as_variables(units: dict[str, str | None]) -> list[Channel]:
    """Make each column a variable, named without its unit unless that would make two alike."""
    headings = {column: names.heading(column) for column in units}
    counts = Counter(heading.name for heading in headings.values())
    channels = []
    for column, heading in headings.items():
        name = heading.name
        if counts[name] > 1:
            name = f"{name} {heading.channel}" if heading.channel else column
        channels.append(Channel(column, name, units[column]))
    return channels


def _shared_name(name: str) -> str:
    return " ".join(names.quantity_words(name))


def as_sensors(channels: list[Channel]) -> list[Channel]:
    """Make each column a sensor of one variable."""
    quantities = {names.quantity(channel.variable) for channel in channels}
    variable = _shared_name(channels[0].variable) if len(quantities) == 1 else ""
    return [Channel(c.column, variable or UNNAMED_VARIABLE, c.unit, c.variable) for c in channels]


def _by_first_word(name: str) -> tuple[str, str] | None:
    parts = re.fullmatch(r"([^\W_]+(?:[ _-]\d+)?)[ _.:/-]+(.+)", name[:200])
    if not parts or names.quantity(parts[1]) or names.is_qualifier(parts[2]):
        return None
    # In "living room temp", the first word is only part of the sensor's name.
    whole = names.is_sensor_name(parts[1]) or len(names.words_of(parts[2])) == 1
    return (parts[1], parts[2]) if whole and not parts[2].isdigit() else None


def _by_quantity(name: str) -> tuple[str, str] | None:
    return (names.without_quantity(name), _shared_name(name)) if names.quantity(name) else None


def as_pairs(channels: list[Channel], known: Collection[str]) -> list[Channel] | None:
    """Split names like s1_temp, s1_hum, s2_temp and s2_hum into a sensor and a variable."""
    for split in (_by_first_word, _by_quantity):
        splits = [split(channel.variable) for channel in channels]
        pairs = [pair for pair in splits if pair]
        sensors, variables = (Counter(pair[side] for pair in pairs) for side in (0, 1))
        if len(set(pairs)) < len(channels) or len(sensors) < 2:
            continue
        if any(map(names.is_qualifier, sensors)) and not set(sensors) <= set(known):
            continue
        regular = len(variables) > 1 and 2 * len(pairs) > len(sensors) * len(variables)
        # "North A" and "South B" are just names, unless one side is known for what it is.
        told = all(map(names.is_sensor_name, sensors)) or any(map(names.quantity, variables))
        if (regular and told and max(sensors.values()) > 1) or set(sensors) <= set(known):
            return [
                Channel(channel.column, variable, channel.unit, sensor)
                for channel, (sensor, variable) in zip(channels, pairs, strict=True)
            ]
    return None


def _wide_by_names(channels: list[Channel], known: Collection[str]) -> bool | None:
    titles = [channel.variable for channel in channels]
    if 2 * sum(title in known for title in titles) > len(titles):
        return True
    if len(titles) == 1:
        return names.is_sensor_name(titles[0])
    if len({channel.unit for channel in channels if channel.unit}) > 1:
        return False
    quantities = [found for title in titles if (found := names.quantity(title))]
    if len(quantities) == len(titles) and len(set(quantities)) == 1:
        rests = [names.without_quantity(title) for title in titles]
        return 2 * sum(names.is_qualifier(rest) for rest in rests) <= len(rests) - 1
    if 2 * sum(map(names.is_sensor_name, titles)) > len(titles):
        return True
    numbered = all(re.fullmatch(r"field\d", title, re.IGNORECASE) for title in titles)
    return False if numbered or 3 * len(quantities) >= len(titles) else None


def _alike(columns: list[pl.Series]) -> bool:
    """Tell whether most columns have the level, or else the size and spread, of the middle one."""
    samples = [spread(column, _SAMPLE).to_numpy() for column in columns]
    finite = [sample[np.abs(sample) < 1e150] for sample in samples]
    enough = [sample for sample in finite if len(sample) >= _ENOUGH_VALUES]
    if len(enough) < 2:
        return True
    low, middle, high = np.array([np.quantile(sample, [0.1, 0.5, 0.9]) for sample in enough]).T
    usual = np.argsort(middle)[(len(middle) - 1) // 2]
    width, size = high - low, np.maximum(np.abs(low), np.abs(high))

    same_size, same_width = (
        np.maximum(each, each[usual]) <= _UNLIKE_RATIO * np.minimum(each, each[usual])
        for each in (size, width)
    )
    overlapping = (low <= high[usual]) & (high >= low[usual])
    near = np.abs(middle - middle[usual]) <= 0.5 * np.minimum(size, size[usual])
    alike = near | (overlapping & (width == 0)) | (same_size & (overlapping | same_width))
    return bool(alike.mean() > 0.6)


def choose_channels(
    channels: list[Channel],
    layout: str | None,
    known: Collection[str],
    values: Callable[[str], pl.Series],
) -> list[Channel]:
    """Read the columns as sensors, as variables or as both, by names, then units, then values.

    ``known`` are the sensors that have positions, and ``values`` gives a column's numbers.
    """
    if layout == "long":
        return channels
    titled = 2 * sum(channel.variable in known for channel in channels) > len(channels)
    if not titled and (pairs := as_pairs(channels, known)):
        return pairs
    wide = layout == "wide" or _wide_by_names(channels, known)
    if wide is None:
        wide = _alike([values(channel.column) for channel in channels[:_COMPARED_COLUMNS]])
    return as_sensors(channels) if wide else channels
