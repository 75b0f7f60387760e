"""Small files for the reader's tests."""

from datetime import datetime, timedelta

from motewatch.readings import ReadOptions, read_readings

START = datetime(2024, 3, 13, 22)


def minutes(count, step=10):
    return [START + timedelta(minutes=step * i) for i in range(count)]


def read(text, sensors=None, **options):
    data = text.encode() if isinstance(text, str) else text
    return read_readings(data, sensors, ReadOptions(**options))


def table(header, *rows, count=4):
    """Repeat each row after each of ``count`` times."""
    return "".join([f"{header}\n", *(f"{time},{row}\n" for time in minutes(count) for row in rows)])


def series(readings):
    """Return the values by sensor and variable."""
    found = {}
    for _, sensor, variable, value in readings.frame.iter_rows():
        found.setdefault((sensor, variable), []).append(value)
    return found


def firsts(readings):
    return {key: values[0] for key, values in series(readings).items()}


def times(readings):
    return readings.frame["time"].unique(maintain_order=True).to_list()


def said(readings):
    return " ".join(readings.notes)


def write(folder, files):
    for name, content in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
    return folder
