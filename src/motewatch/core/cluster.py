"""Run work on a Dask cluster, behind the standard library's `Executor`."""

import logging
import os
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Executor
from contextlib import ExitStack, contextmanager
from typing import Any, TypeVar

from motewatch.core.errors import InputError, MotewatchError
from motewatch.core.threads import thread_count

Result = TypeVar("Result")

CONNECT_SECONDS = 10
# What one worker needs for a piece of an archive.
WORKER_BYTES = 3 * 2**30
# What a worker reads as it starts. Every piece needs about as much memory as the last, so glibc's
# allocator keeps it. Dask's own setting has it handed back at once, and mapping it anew is slow.
_AT_START = {
    "POLARS_MAX_THREADS": "1",
    "MALLOC_ARENA_MAX": "1",
    "MALLOC_MMAP_MAX_": "0",
    "MALLOC_TRIM_THRESHOLD_": str(2**31 - 1),
}


def _distributed() -> Any:
    try:
        import distributed
    except ImportError as error:
        raise InputError("a cluster needs Dask: pip install 'motewatch[cluster]'") from error
    return distributed


@contextmanager
def local_cluster(workers: int | None = None) -> Iterator[Any]:
    """Single-threaded worker processes, on loopback only: one a core, as far as memory allows."""
    distributed = _distributed()
    import dask

    room = max(1, distributed.system.MEMORY_LIMIT // WORKER_BYTES)
    settings: dict[str, object] = {
        f"distributed.nanny.pre-spawn-environ.{name}": value for name, value in _AT_START.items()
    }
    # With no dashboard to show them, its profiles and frequent checks only cost time.
    settings |= {
        "distributed.worker.profile.enabled": False,
        "distributed.admin.tick.interval": "1s",
    }
    # Dask hands variables on through this process's own environment.
    before = dict(os.environ)
    try:
        with dask.config.set(settings):
            cluster = distributed.LocalCluster(
                n_workers=workers or min(thread_count(), room),
                threads_per_worker=1,
                processes=True,
                host="127.0.0.1",
                dashboard_address=None,
                scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
                memory_limit=0,
                silence_logs=logging.CRITICAL,
                env={"MOTEWATCH_THREADS": "1"},
            )
        with cluster:
            yield cluster
    finally:
        for name in os.environ.keys() - before.keys():
            del os.environ[name]
        os.environ.update(before)


@contextmanager
def open_cluster(cluster: str | Executor | None) -> Iterator[Executor | None]:
    """An executor for ``"local"`` or a Dask scheduler's address. Anything else is passed on."""
    if not isinstance(cluster, str):
        yield cluster
        return
    distributed = _distributed()
    with ExitStack() as stack:
        target = stack.enter_context(local_cluster()) if cluster == "local" else cluster
        try:
            client = distributed.Client(target, timeout=CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError) as error:
            raise InputError(
                f"no Dask scheduler answers at {cluster!r}; give tcp://HOST:PORT, or local"
            ) from error
        stack.callback(client.close)
        try:
            client.wait_for_workers(1, timeout=6 * CONNECT_SECONDS)
        except TimeoutError as error:
            raise InputError(f"the Dask scheduler at {cluster!r} has no workers") from error
        try:
            yield client.get_executor(pure=False)
        except distributed.KilledWorker as error:
            raise MotewatchError(
                "workers died again and again on the same task; they may need more memory"
            ) from error


def run_all(
    executor: Executor | None, function: Callable[..., Result], jobs: Iterable[tuple[Any, ...]]
) -> Generator[Result, None, None]:
    """Yield ``function(*job)`` for each job in order, computed here if there is no executor."""
    if executor is None:
        yield from (function(*job) for job in jobs)
        return
    waiting = [executor.submit(function, *job) for job in jobs][::-1]
    try:
        while waiting:
            yield waiting.pop().result()
    finally:
        for future in waiting:
            future.cancel()
