"""The interface that every stream model shares."""

from abc import ABC, abstractmethod
from dataclasses import asdict, dataclass, fields
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from motewatch.core.arrays import Array, Floats
from motewatch.core.errors import InputError
from motewatch.core.state import Place, load_state, save_state

LARGEST_READING = 1e100  # Squares and cubes of anything smaller stay finite.

Indices = list[tuple[Array, float, float]]


@dataclass(eq=False, kw_only=True)
class StreamModel(ABC):
    """A one-pass model that scores each reading and only then learns from it.

    A reading is `width` numbers. Scores rise with oddness, and one above `threshold` marks an
    outlier. A missing reading (NaN), or one the model cannot judge yet, scores NaN. The scores
    do not depend on how the stream is cut into calls, nor on saving and loading in between.

    A subclass is a ``@dataclass(eq=False, kw_only=True)`` whose fields are its parameters. It
    keeps all that it learns in the arrays of `_allocate`, and does its work in `_run`.
    """

    threshold: float = 1.0

    def __post_init__(self) -> None:
        for field in fields(self):
            setattr(self, field.name, self._plain(field.name, field.type))
        self._check()
        self._state = self._allocate()
        self._row = np.empty((1, self.width))
        self._score = np.empty(1)

    @property
    def width(self) -> int:
        """How many numbers one reading holds."""
        return 1

    @property
    def nbytes(self) -> int:
        """The size of all that the model remembers."""
        return sum(array.nbytes for array in self._state.values())

    def update(self, readings: ArrayLike) -> Floats:
        """Score each of ``readings``, shaped [n] or [n, width], then learn from it."""
        rows = self._rows(readings)
        scores = np.empty(len(rows))
        self._run(rows, scores, True)
        return scores

    def update_one(self, reading: ArrayLike) -> float:
        """Score one reading, a number or `width` numbers, then learn from it."""
        return self._one(reading, True)

    def score(self, readings: ArrayLike) -> Floats:
        """Score each of ``readings`` as if it came next, and learn nothing."""
        rows = self._rows(readings)
        scores = np.empty(len(rows))
        self._run(rows, scores, False)
        return scores

    def score_one(self, reading: ArrayLike) -> float:
        """Score one reading as if it came next, and learn nothing."""
        return self._one(reading, False)

    def save(self, place: Place) -> None:
        """Store the model at a path or in a binary file."""
        save_state(place, type(self).__name__, asdict(self), self._state)

    @classmethod
    def load(cls, place: Place) -> Self:
        """Resume a model of this class exactly where `save` left it."""
        parameters, arrays = load_state(place, cls.__name__)
        damaged = InputError(f"the saved {cls.__name__} is damaged: its parts do not fit together")
        if not isinstance(parameters, dict) or set(parameters) != {f.name for f in fields(cls)}:
            raise damaged
        model = cls(**parameters)
        if set(arrays) != set(model._state) or not model._fits(arrays):
            raise damaged
        model._state = {name: np.ascontiguousarray(arrays[name]) for name in model._state}
        if not all(((least <= v) & (v <= most)).all() for v, least, most in model._indices()):
            raise damaged
        return model

    @abstractmethod
    def _check(self) -> None:
        """Refuse bad parameters, with `_require`."""

    @abstractmethod
    def _allocate(self) -> dict[str, Array]:
        """The state of a model that has seen nothing. It keeps this order as ``self._state``."""

    @abstractmethod
    def _run(self, rows: Floats, scores: Floats, learn: bool) -> None:
        """Fill ``scores`` for float64 ``rows`` [n, width]; change the state only if ``learn``."""

    def _fits(self, arrays: dict[str, Array]) -> bool:
        """Whether saved arrays can stand in for the fresh state."""
        return all(
            arrays[name].shape == fresh.shape and arrays[name].dtype == fresh.dtype
            for name, fresh in self._state.items()
        )

    def _indices(self) -> Indices:
        """The state that kernels index or loop by, unchecked, each with its least and most."""
        return []

    def _require(self, name: str, least: float, most: float = LARGEST_READING) -> None:
        """Refuse a parameter outside ``least`` to ``most``, both included. None passes."""
        value = getattr(self, name)
        if value is not None and not least <= value <= most:
            allowed = f"at least {least:g}" if most >= LARGEST_READING else f"{least:g} to {most:g}"
            raise InputError(f"{type(self).__name__}: {name} must be {allowed}, not {value!r}")

    def _plain(self, name: str, declared: Any) -> Any:
        """A parameter as the Python type it is declared with, for JSON and for one compilation."""
        value = getattr(self, name)
        if declared in (int, float) or (
            declared in (int | None, float | None) and value is not None
        ):
            whole = declared in (int, int | None)
            if not isinstance(value, Integral if whole else Real) or value != value:
                wanted = "a whole number" if whole else "a number"
                raise InputError(f"{type(self).__name__}: {name} must be {wanted}, not {value!r}")
            return (int if whole else float)(getattr(self, name))
        return value

    def _one(self, reading: Any, learn: bool) -> float:
        row: Floats = self._row
        if isinstance(reading, float) and row.size == 1 and abs(reading) <= LARGEST_READING:
            row[0, 0] = reading
        elif _is_plain_row(reading, row.size):
            row[0] = reading
        else:
            row = self._rows([reading])
        self._run(row, self._score, learn)
        return self._score.item()

    def _rows(self, readings: Any) -> Floats:
        name = type(self).__name__
        try:
            rows = np.require(readings, np.float64, ["C", "W", "E"])
        except (TypeError, ValueError) as error:
            raise InputError(f"{name}: readings must be numbers ({error})") from error
        if np.ma.isMaskedArray(readings):
            rows = np.where(np.ma.getmaskarray(readings), np.nan, rows)
        if rows.ndim == 1 and (self.width == 1 or not len(rows)):
            rows = rows.reshape(-1, self.width)
        if rows.ndim != 2 or rows.shape[1] != self.width:
            raise InputError(
                f"{name}: expected n readings shaped [n, {self.width}], not {list(rows.shape)}"
            )
        if (too_large := np.abs(rows) > LARGEST_READING).any():
            raise InputError(
                f"{name}: reading {too_large.any(axis=1).argmax()} is infinite or beyond "
                f"{LARGEST_READING:g}; give NaN for a missing reading"
            )
        return rows


def record(**start: float) -> Array:
    """A model's named counters, as a one-element structured array that kernels can change."""
    kinds = [
        (name, np.int64 if type(value) is int else np.float64) for name, value in start.items()
    ]
    return np.array([tuple(start.values())], kinds)


def _is_plain_row(reading: Any, width: int) -> bool:
    """Whether this is ``width`` floats in range, checked faster than NumPy could."""
    numbers = reading.tolist() if type(reading) is np.ndarray else reading
    if not isinstance(numbers, list | tuple) or len(numbers) != width:
        return False
    for number in numbers:
        if not isinstance(number, float) or abs(number) > LARGEST_READING:
            return False
    return True
