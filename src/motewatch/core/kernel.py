"""How hot loops are compiled.

Kernels are serial and release the GIL; `motewatch.core.threads` spreads them over cores.
Numba's cache does not notice an edited callee in another file. Kernels that call each other
share a module where they can; after editing one that does not, delete the ``.nbi`` files.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar, cast

import numba
from numba.core import event

COMPILING = "Compiling, which happens once after installing"

Function = TypeVar("Function", bound=Callable[..., Any])


def _compile(function: Function, fastmath: bool | set[str], **more: bool) -> Function:
    options = {"nogil": True, "error_model": "numpy", "fastmath": fastmath, **more}
    try:
        return cast(Function, numba.njit(cache=True, **options)(function))
    except RuntimeError:  # No cache folder can be written.
        return cast(Function, numba.njit(**options)(function))


def kernel(function: Function) -> Function:
    """Compile a function over arrays, with IEEE arithmetic."""
    return _compile(function, fastmath=False)


def borrowing_kernel(function: Function) -> Function:
    """As `kernel`, for a function that neither makes nor returns an array.

    It counts no references, which otherwise costs two atomic operations for every slice.
    """
    return _compile(function, fastmath=False, _nrt=False)


def summing_kernel(function: Function) -> Function:
    """Compile a function whose sums may be reordered, so that they vectorise. NaN is safe.

    It must call no other such kernel: fresh and cached code would then round differently.
    """
    return _compile(function, fastmath={"reassoc", "contract", "nsz", "arcp"})


def finite_kernel(function: Function) -> Function:
    """Compile a function that never meets NaN or infinity, with every fast-math liberty."""
    return _compile(function, fastmath=True)


@contextmanager
def announcing(announce: Callable[[], None]) -> Iterator[None]:
    """Call ``announce`` whenever a kernel starts to compile inside the ``with`` block."""

    class Announcer(event.Listener):  # type: ignore[misc]
        def on_start(self, _event: object) -> None:
            announce()

        def on_end(self, _event: object) -> None:
            """Nothing is said at the end."""

    with event.install_listener("numba:compile", Announcer()):
        yield
