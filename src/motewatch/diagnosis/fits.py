"""Learning is a chain of fits. Kept in order, they lead other readings down the same chain."""

from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

Arguments = ParamSpec("Arguments")
Fitted = TypeVar("Fitted")


class Fits:
    """Makes each fit that it is asked for and keeps the result, unless it has one in store.

    Examples
    --------
    >>> fits = Fits()
    >>> fits(max, [1, 2])
    2
    >>> fits.again()(max, [7, 8])
    2
    """

    def __init__(self) -> None:
        self._made: list[Any] = []
        self._next = 0

    def __call__(
        self, fit: Callable[Arguments, Fitted], *given: Arguments.args, **named: Arguments.kwargs
    ) -> Fitted:
        if self._next == len(self._made):
            self._made.append(fit(*given, **named))
        self._next += 1
        result: Fitted = self._made[self._next - 1]
        return result

    def again(self) -> "Fits":
        """The same fits, to be given out from the first."""
        repeat = Fits()
        repeat._made = self._made
        return repeat
