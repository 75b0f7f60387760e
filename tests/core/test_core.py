import json
import threading

import numpy as np
import polars as pl
import pytest

from motewatch import InputError, limit_threads
from motewatch.core import state, threads
from motewatch.core.output import staged, write_csv
from motewatch.core.threads import over_spans, thread_count, thread_map


def test_a_failed_write_leaves_earlier_output_whole(tmp_path):
    (tmp_path / "a").write_text("old")
    with pytest.raises(ZeroDivisionError), staged(tmp_path) as scratch:
        (scratch / "a").write_text("new")
        raise ZeroDivisionError
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("a", "old")]


def test_output_never_replaces_an_input(tmp_path):
    (given := tmp_path / "sensors.csv").write_text("mine")
    with (
        pytest.raises(InputError, match="replace this input"),
        staged(tmp_path, (given,)) as scratch,
    ):
        (scratch / "sensors.csv").write_text("ours")
    assert given.read_text() == "mine"


def test_csv_holds_no_formula_and_lists_as_json(tmp_path):
    frame = pl.DataFrame(
        {"=a": ["=1+1", "@x", "plain"], "n": [-1, 2, 3], "all": [["=1"], [], ["é"]]}
    )
    write_csv(frame, tmp_path / "out.csv")
    read = pl.read_csv(tmp_path / "out.csv")
    assert read["'=a"].to_list() == ["'=1+1", "'@x", "plain"]
    assert read["n"].to_list() == [-1, 2, 3]
    assert [json.loads(cell) for cell in read["all"]] == frame["all"].to_list()


def test_state_comes_back_and_is_refused_when_damaged_foreign_or_newer(tmp_path, monkeypatch):
    path = tmp_path / "model"
    state.save_state(path, "toy", {"n": 1}, {"a": np.arange(500)})
    header, arrays = state.load_state(path, "toy")
    assert (header, arrays["a"].tolist()) == ({"n": 1}, list(range(500)))
    with pytest.raises(InputError, match="holds a toy"):
        state.load_state(path, "monitor")
    data = bytearray(path.read_bytes())
    data[2000] ^= 1
    (tmp_path / "flipped").write_bytes(data)
    with pytest.raises(InputError, match="damaged"):
        state.load_state(tmp_path / "flipped", "toy")
    monkeypatch.setattr(state, "FORMAT_VERSION", 0)
    with pytest.raises(InputError, match="newer"):
        state.load_state(path, "toy")


def test_threads_can_be_limited(monkeypatch):
    with limit_threads(1):
        assert set(thread_map(lambda _: threading.get_ident(), range(9))) == {threading.get_ident()}
    monkeypatch.setenv("MOTEWATCH_THREADS", "3")
    assert thread_count() == 3
    assert [n for span in over_spans(range, 1000, 10**4) for n in span] == list(range(1000))


@pytest.mark.parametrize("rows", [0, 3, 50])
def test_rows_taken_in_blocks_give_the_result_of_all_at_once(monkeypatch, rows):
    monkeypatch.setattr(threads, "CACHED", 12)
    one, other = np.random.default_rng(0).normal(size=(2, rows, 4))
    assert threads.by_rows(np.vecdot, one, other).tolist() == np.vecdot(one, other).tolist()
