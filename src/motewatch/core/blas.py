"""Keep BLAS on one thread while ours are at work.

Its own threads would fight ours for the cores, and it rounds differently on more of them.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from threading import Lock

from threadpoolctl import ThreadpoolController

_controller = cache(ThreadpoolController)
_lock, _limit = Lock(), ExitStack()
_holders: list[None] = []


@contextmanager
def serial_blas() -> Iterator[None]:
    """The limit holds for the whole process, so the last block to end is the one that lifts it."""
    with _lock:
        if not _holders:
            _limit.enter_context(_controller().limit(limits=1, user_api="blas"))
        _holders.append(None)
    try:
        yield
    finally:
        with _lock:
            _holders.pop()
            if not _holders:
                _limit.close()
