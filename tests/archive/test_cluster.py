import os
import shutil
import signal
import socket
import sys
from concurrent.futures import Executor, ThreadPoolExecutor

import numpy as np
import polars as pl
import psutil
import pytest
from polars.testing import assert_frame_equal

from motewatch import InputError, rank
from motewatch.api.archive import scan_archive
from motewatch.core import cluster as clusters
from motewatch.core.cluster import local_cluster, open_cluster
from motewatch.core.threads import thread_count
from motewatch.detectors import PartitionLOF
from motewatch.readings.generate import generate_network


@pytest.fixture(scope="module")
def cluster():
    with local_cluster(2) as running:
        yield running


@pytest.fixture(scope="module")
def alone(tmp_path_factory):
    folder = tmp_path_factory.mktemp("alone")
    (folder / "in").mkdir()
    for number, part in enumerate(generate_network(12, 30).frame().iter_slices(8_000)):
        part.write_csv(folder / "in" / f"{number}.csv")
    return scan_archive(folder / "in", folder / "out", piece_readings=15_000).folder


def assert_same_output(alone, out, cluster):
    scan_archive(alone.parent / "in", out, piece_readings=15_000, cluster=cluster)
    assert {path.name for path in out.iterdir()} == {path.name for path in alone.iterdir()}
    for path in alone.iterdir():
        if path.suffix == ".parquet":
            frames = pl.read_parquet(path), pl.read_parquet(out / path.name)
            assert_frame_equal(*frames, check_exact=True)
        else:
            assert path.read_bytes() == (out / path.name).read_bytes(), path.name


def test_a_cluster_gives_the_output_of_one_machine(cluster, alone, tmp_path):
    assert_same_output(alone, tmp_path, cluster.scheduler_address)


def die_once_after(marker, function, *arguments):
    result = function(*arguments)
    if not marker.exists():
        marker.touch()
        os.kill(os.getpid(), getattr(signal, "SIGKILL", signal.SIGTERM))
    return result


def test_a_worker_killed_in_each_stage_changes_nothing(cluster, alone, tmp_path):
    class Deadly(Executor):
        def submit(self, function, *arguments):
            marker = tmp_path / function.__name__
            if marker in doomed:
                return executor.submit(function, *arguments)
            doomed.add(marker)
            return executor.submit(die_once_after, marker, function, *arguments)

    doomed = set()
    with open_cluster(cluster.scheduler_address) as executor:
        assert_same_output(alone, tmp_path / "out", Deadly())
    assert {path.name for path in tmp_path.iterdir()} == {
        "out",
        "_stream",
        "count_portion",
        "spill",
        "study_sample",
        "examine_piece",
        "finish_piece",
    }


def test_workers_read_an_archive_that_is_named_from_another_folder(cluster, alone, monkeypatch):
    monkeypatch.chdir(alone.parent)
    there = scan_archive("in", "there", piece_readings=15_000, cluster=cluster.scheduler_address)
    assert_frame_equal(there.readings.collect(), pl.read_parquet(alone / "readings.parquet"))


def test_a_file_that_a_worker_cannot_see_is_named(alone, tmp_path):
    class Elsewhere(ThreadPoolExecutor):
        def submit(self, function, *arguments):
            (tmp_path / "in" / "0.csv").unlink(missing_ok=True)
            return super().submit(function, *arguments)

    shutil.copytree(alone.parent / "in", tmp_path / "in")
    with Elsewhere() as executor, pytest.raises(InputError, match=r"0\.csv: .* same path on every"):
        scan_archive(tmp_path / "in", tmp_path / "out", cluster=executor)


def threads():
    return pl.thread_pool_size(), thread_count()


def test_local_workers_have_one_thread_and_leave_the_environment_as_it_was():
    before = dict(os.environ)
    with local_cluster(1) as own, open_cluster(own.scheduler_address) as executor:
        assert executor.submit(threads).result() == (1, 1)
    assert dict(os.environ) == before


def test_a_local_cluster_listens_on_loopback_only(cluster):
    own = psutil.Process()
    hosts = {
        connection.laddr.ip
        for process in (own, *own.children(recursive=True))
        if process.status() != psutil.STATUS_ZOMBIE
        for connection in process.net_connections()
        if connection.status == psutil.CONN_LISTEN
    }
    assert hosts == {"127.0.0.1"}


def test_an_address_that_does_not_answer_is_named(monkeypatch):
    monkeypatch.setattr(clusters, "CONNECT_SECONDS", 0.3)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{deaf.getsockname()[1]}"
        with pytest.raises(InputError, match=f"answers at '{address}'"), open_cluster(address):
            pass


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(InputError, match=r"motewatch\[cluster\]"), open_cluster("local"):
        pass


def test_partition_lof_ranks_the_same_on_a_cluster(cluster):
    table = np.random.default_rng(0).normal(size=(600, 3))
    how = {"top": 0, "detector": PartitionLOF(5, part_size=200, n_rounds=2)}
    tasks = cluster.scheduler.n_tasks
    there = rank(table, cluster=cluster.scheduler_address, **how)
    assert cluster.scheduler.n_tasks > tasks
    assert_frame_equal(there.rows, rank(table, **how).rows, check_exact=True)
    with pytest.raises(InputError, match="add --detector partition-lof"):
        rank(table, cluster="local")
