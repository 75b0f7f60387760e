"""The same file scanned in memory and in pieces."""

from polars.testing import assert_frame_equal

import motewatch

KEYS = ["variable", "sensor", "time", "value"]


def both(folder, frame, piece, sensors=None, name="in.parquet", **how):
    path = folder / name
    frame.write_csv(path) if name.endswith("csv") else frame.write_parquet(path)
    cut = motewatch.scan_archive(path, folder / "out", sensors, piece_readings=piece, **how)
    return motewatch.scan(path, sensors, **how), cut


def agreement(whole, cut):
    one, other = whole.readings.sort(KEYS), cut.readings.collect().sort(KEYS)
    assert_frame_equal(one.select(KEYS), other.select(KEYS))
    assert one.schema == other.schema
    return (one["flag"] == other["flag"]).mean()
