import numpy as np
import polars as pl
import pyarrow.parquet as pq
import pytest
from polars.testing import assert_frame_equal

from motewatch.core.parquet import join_parquet

WRITERS = {
    "polars": lambda frame, path: frame.write_parquet(path, row_group_size=40),
    "arrow": lambda frame, path: pq.write_table(frame.to_arrow(), path, 40, write_page_index=True),
}


@pytest.mark.parametrize("writer", WRITERS)
@pytest.mark.parametrize("cuts", [[], [1], [300, 300, 301, 900]])
def test_joined_parts_are_one_file_to_other_readers(tmp_path, writer, cuts):
    rng = np.random.default_rng(0)
    frame = pl.DataFrame(
        {
            "time": pl.Series(np.arange(1_000)).cast(pl.Datetime("us", "Asia/Tokyo")),
            "sensor": rng.choice(["a", "é", "c" * 200], 1_000),
            "value": pl.Series(rng.normal(size=1_000)).scatter([3, 500], None),
            "flag": rng.integers(-9, 9, 1_000, np.int8),
        }
    )
    parts, joined = [], tmp_path / "joined.parquet"
    for first, stop in zip([0, *cuts], [*cuts, 1_000], strict=True):
        parts.append(tmp_path / f"{len(parts)}.parquet")
        WRITERS[writer](frame[first:stop], parts[-1])
    join_parquet(parts, joined)
    assert list(tmp_path.iterdir()) == [joined]
    assert_frame_equal(pl.read_parquet(joined), frame)
    assert_frame_equal(pl.from_arrow(pq.read_table(joined)), frame)
    late = pl.col("time") > frame["time"][950]
    assert_frame_equal(pl.scan_parquet(joined).filter(late).collect(), frame.filter(late))
