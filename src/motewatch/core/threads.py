"""Spread GIL-free work over the cores."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import pairwise
from typing import TypeVar

import numpy as np

from motewatch.core.arrays import Array
from motewatch.core.errors import InputError

Item = TypeVar("Item")
Result = TypeVar("Result")

WORTH_A_THREAD = 100_000
CACHED = 131_072

_limit: ContextVar[int | None] = ContextVar("thread_limit", default=None)


def thread_count() -> int:
    """How many threads to use: `limit_threads`, else ``MOTEWATCH_THREADS``, else every core."""
    if limit := _limit.get():
        return limit
    if text := os.environ.get("MOTEWATCH_THREADS"):
        if not text.isdecimal() or int(text) < 1:
            raise InputError(f"MOTEWATCH_THREADS must be a whole number above 0, not {text!r}")
        return int(text)
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


@contextmanager
def limit_threads(count: int | None) -> Iterator[None]:
    """Use at most ``count`` threads inside the ``with`` block; None changes nothing."""
    if count is not None and count < 1:
        raise InputError(f"the number of threads must be at least 1, not {count}")
    token = _limit.set(count or _limit.get())
    try:
        yield
    finally:
        _limit.reset(token)


def thread_map(function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """Apply ``function`` to each item, in order. Calls nested inside it stay on their thread."""
    work = list(items)
    threads = min(thread_count(), len(work))
    if threads <= 1:
        return [function(item) for item in work]
    with ThreadPoolExecutor(threads, initializer=_limit.set, initargs=(1,)) as pool:
        return list(pool.map(function, work))


def balanced_map(
    function: Callable[[Item], Result], sizes: Mapping[Item, int]
) -> dict[Item, Result]:
    """Apply ``function``, which can use threads itself, to items of these sizes.

    Items run side by side, so that their serial parts overlap too. The largest run one at a
    time, as far as cores would otherwise idle.
    """
    threads, waiting, results = thread_count(), sorted(sizes, key=lambda item: -sizes[item]), {}
    while waiting:
        shares = [0] * threads
        for item in waiting:
            shares[shares.index(min(shares))] += sizes[item]
        if sum(shares) >= WORTH_A_THREAD and max(shares) <= 1.15 * sum(shares) / threads:
            break
        results[waiting[0]] = function(waiting[0])
        del waiting[0]
    results.update(zip(waiting, thread_map(function, waiting), strict=True))
    return {item: results[item] for item in sizes}


def spans(total: int, least: int = 1) -> list[tuple[int, int]]:
    """Cut ``range(total)`` into a few spans per thread, none shorter than ``least`` if it can."""
    pieces = max(1, min(4 * thread_count(), total // max(least, 1)))
    return list(pairwise(total * piece // pieces for piece in range(pieces + 1)))


def by_rows(function: Callable[..., Array], *arrays: Array, cost: float = 0) -> Array:
    """Apply a function that treats each row of the arrays by itself, a cacheful at a time.

    ``cost`` is how many numbers it makes of a row, if that is more than the first array's.
    """
    rows = len(arrays[0])
    size = max(int(CACHED / max(cost, arrays[0][:1].size, 1)), 1)
    if rows <= 2 * size:
        return function(*arrays)
    blocks = ([array[at : at + size] for array in arrays] for at in range(0, rows, size))
    return np.concatenate(thread_map(lambda block: function(*block), blocks))


def over_spans(work: Callable[[int, int], Result], count: int, cost: float) -> list[Result]:
    """Call ``work(first, stop)`` on spans of ``count`` items that hold ``cost`` numbers each.

    Jobs too small to repay starting threads run in one call.
    """
    if count * cost < 2 * WORTH_A_THREAD:
        return [work(0, count)]
    least = int(WORTH_A_THREAD / max(cost, 1)) + 1
    return thread_map(lambda span: work(*span), spans(count, least))
