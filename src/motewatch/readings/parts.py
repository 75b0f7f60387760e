"""Interpret many files together, where one can settle what another leaves open."""

from collections.abc import Collection
from dataclasses import replace

from motewatch.readings import file_names, names
from motewatch.readings.channels import UNNAMED_VARIABLE
from motewatch.readings.load import naming, sheets_of, unpacked
from motewatch.readings.notes import counted, listed
from motewatch.readings.options import ReadOptions
from motewatch.readings.sheet import EmptyError, NoReadingsError, Sheet
from motewatch.readings.sources import Source
from motewatch.readings.tidy import Part, tidy
from motewatch.readings.time_forms import AmbiguousDatesError, date_order, order_in_words

_LISTED_SKIPS = 5


def _tidy(sheet: Sheet, options: ReadOptions, known: Collection[str]) -> Part:
    with naming(sheet.label):
        return tidy(sheet, options, known)


def _settled_order(parts: list[Part], errors: list[AmbiguousDatesError]) -> str:
    orders = {order for part in parts if (order := part.layout.time.times.order)}
    try:
        order = orders.pop() if len(orders) == 1 else None
        if order := order or date_order(text for error in errors for text in error.texts):
            return order
    except AmbiguousDatesError:
        pass
    raise errors[0]


def read_parts(
    sources: list[Source], options: ReadOptions, known: Collection[str]
) -> tuple[list[Part], list[str]]:
    """Interpret every sheet of the sources; return the parts, and notes on what was skipped."""
    outcomes: list[Part | tuple[Sheet, AmbiguousDatesError]] = []
    skipped: list[NoReadingsError] = []
    for source in (plain for each in sources for plain in unpacked(each)):
        try:
            sheets = sheets_of(source, options)
        except NoReadingsError as error:
            skipped.append(error)
            continue
        for sheet in sheets:
            try:
                outcomes.append(_tidy(sheet, options, known))
            except AmbiguousDatesError as error:
                outcomes.append((sheet, error))
            except NoReadingsError as error:
                if not (source.found or len(sheets) > 1 or isinstance(error, EmptyError)):
                    raise
                skipped.append(error)
    if not outcomes:
        raise skipped[0]
    parts = [each for each in outcomes if isinstance(each, Part)]
    if errors := [each[1] for each in outcomes if not isinstance(each, Part)]:
        order = _settled_order(parts, errors)
        options = replace(options, date_order=order)
        parts = [o if isinstance(o, Part) else _tidy(o[0], options, known) for o in outcomes]
        for part in parts:
            if part.layout.time.times.order and not part.layout.time.times.assumed:
                time = listed(part.layout.time.columns)
                part.notes.insert(0, f"dates were read {order_in_words(order)} (column {time})")
    if not options.layout and _are_stations(parts):
        options = replace(options, layout="long")
        parts = [_tidy(part.sheet, options, known) for part in parts]
    notes = [f"skipped {error}" for error in skipped[:_LISTED_SKIPS]]
    if len(skipped) > _LISTED_SKIPS:
        notes.append(f"skipped {counted(len(skipped) - _LISTED_SKIPS, 'more file')} likewise")
    return parts, notes


def _are_stations(parts: list[Part]) -> bool:
    """Tell whether files that look wide have the same columns at the same times."""
    if len(parts) < 2 or not all(part.layout.wide for part in parts):
        return False
    sheets = [part.sheet for part in parts]
    sensors = file_names.sensors_of(sheets, (), by_variable=False)
    seen: dict[tuple[str, ...], tuple[str, int, int]] = {}
    for part, sensor, variable in zip(parts, sensors, file_names.variables_of(sheets), strict=True):
        ticks = part.times.dt.epoch("ms").drop_nulls()
        start, end = sorted((ticks[0], ticks[-1]))
        key = (variable, *(channel.column for channel in part.layout.channels))
        other, other_start, other_end = seen.setdefault(key, (sensor, start, end))
        if other != sensor and 2 * (min(end, other_end) - max(start, other_start)) > end - start:
            return True
    return False


def name_from_files(parts: list[Part], known: Collection[str]) -> list[str]:
    """Give the pieces whatever sensor or variable only the file states; return notes on that."""
    sheets = [part.sheet for part in parts]
    nameless = [part for part in parts if not part.sensors and not part.layout.wide]
    if not nameless and not any(sheet.source for sheet in sheets):
        return []
    mentioned = file_names.variables_of(sheets)
    by_variable = len(set(mentioned) - {""}) > 1
    for part, variable in zip(parts, mentioned, strict=True):
        for piece in part.pieces:
            generic = names.key_of(piece.variable) in names.VALUE and not part.layout.variable
            unnamed = part.layout.wide and piece.variable == UNNAMED_VARIABLE
            if variable and (unnamed or (generic and by_variable)):
                piece.variable = variable
    sensors = file_names.sensors_of([p.sheet for p in nameless], known, by_variable=by_variable)
    for part, sensor in zip(nameless, sensors, strict=True):
        for piece in part.pieces:
            piece.sensors = [sensor]
    if not any(part.sheet.source and part.sheet.source.name for part in nameless):
        return []
    found = listed(dict.fromkeys(sensors))
    return [f"no column names the sensor, so the header or the file's name does: {found}"]
