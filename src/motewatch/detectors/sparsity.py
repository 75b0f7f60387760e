"""Rows in grid cubes that hold far fewer rows than independent columns would put there."""

from itertools import product
from math import comb, prod

import numpy as np
from scipy.special import ndtri
from sklearn.utils import check_random_state

from motewatch.core.arrays import Floats, Ints
from motewatch.core.errors import InputError
from motewatch.core.threads import spans, thread_map
from motewatch.detectors.base import Detector, check_count, check_number
from motewatch.detectors.cubes import (
    all_subspaces,
    cube_counts,
    lowest_of_cubes,
    range_codes,
    range_edges,
    sparsity_coefficient,
)

Cube = tuple[tuple[int, int], ...]  # (column, range) pairs, by column.

_MOST_CUBES = 30_000_000
_MOST_VISITS = 50_000_000_000
_MUTATION = 0.25
_CONVERGED = 0.85
_ARCHIVED = 1000
_ALONE = 0.01  # An outlier's cube holds at most this share of the rows expected in it.


class Evolution:
    """Aggarwal and Yu's genetic search for sparse cubes. Sets of rows are bits of an integer."""

    def __init__(self, codes: Ints, shares: Floats, size: int, seed: int | None) -> None:
        self.rows, self.shares, self.size = codes.shape[1], shares.tolist(), size
        self.width, self.ranges = shares.shape
        self.members = [
            [int.from_bytes(np.packbits(column == r).tobytes()) for r in range(self.ranges)]
            for column in codes
        ]
        self.random = check_random_state(seed)
        self.seen: dict[Cube, float] = {}

    def fitness(self, genes: dict[int, int]) -> float:
        """The cube's coefficient; infinite if it is empty, since it then holds no outlier."""
        cube = tuple(sorted(genes.items()))
        if cube not in self.seen:
            inside = -1
            for column, code in cube:
                inside &= self.members[column][code]
            share = prod(self.shares[column][code] for column, code in cube)
            found = sparsity_coefficient(inside.bit_count(), share, self.rows)
            self.seen[cube] = float(found) if inside else np.inf
        return self.seen[cube]

    def _cross(self, a: dict[int, int], b: dict[int, int]) -> list[dict[int, int]]:
        both = sorted(a.keys() & b.keys())
        choices = (dict(zip(both, c, strict=True)) for c in product(*((a[j], b[j]) for j in both)))
        first = min(choices, key=self.fitness) if both else {}
        second = {j: a[j] + b[j] - first[j] for j in both}
        rest = {j: code for j, code in (a | b).items() if j not in first}
        while len(first) < self.size:
            best = min(rest, key=lambda j: self.fitness(first | {j: rest[j]}))
            first[best] = rest.pop(best)
        return [first, second | rest]

    def _mutate(self, genes: dict[int, int]) -> None:
        move, redraw, old, new, which, code, other = self.random.uniform(size=7).tolist()
        if move < _MUTATION and (column := int(new * self.width)) not in genes:
            del genes[list(genes)[int(old * self.size)]]
            genes[column] = int(other * self.ranges)
        if redraw < _MUTATION:
            genes[list(genes)[int(which * self.size)]] = int(code * self.ranges)

    def run(self, population_size: int, generations: int) -> dict[Cube, float]:
        """The sparsest occupied cubes met on the way."""
        population = [
            {
                int(j): int(self.random.randint(self.ranges))
                for j in self.random.choice(self.width, self.size, replace=False)
            }
            for _ in range(population_size)
        ]
        odds = np.arange(population_size, 0, -1) / comb(population_size + 1, 2)
        for _ in range(generations):
            population.sort(key=self.fitness)
            if sum(each == population[0] for each in population) >= _CONVERGED * population_size:
                break
            pairs = self.random.choice(population_size, (-(-population_size // 2), 2), p=odds)
            children = [c for a, b in pairs for c in self._cross(population[a], population[b])]
            population = children[:population_size]
            for child in population:
                self._mutate(child)
        whole = (cube for cube, value in self.seen.items() if len(cube) == self.size and value < 0)
        return {
            cube: self.seen[cube] for cube in sorted(whole, key=self.seen.__getitem__)[:_ARCHIVED]
        }


class Sparsity(Detector):
    """The sparsity coefficient (Aggarwal and Yu 2001), negated so that higher is odder.

    Each column is cut into equally populated ranges, and a cube fixes a range in a few columns.
    Its coefficient is how many standard deviations its count lies from what independent columns
    would give. A row scores its sparsest cube. Equal values stay in one range. A new row that
    is outside a fitted column by half its range is in no cube, and scores as an empty one.

    Parameters
    ----------
    n_columns : columns in a cube, lowered on a narrower table.
    n_ranges : ranges in a column.
    search : "brute" counts every cube. "evolutionary" breeds sparse ones, and rows in none of the
        best 1,000 score 0. "auto" is brute force where that is affordable.
    population_size, max_generations, random_state : for the evolutionary search.
    contamination : "auto", or the share of rows to flag.
    """

    def __init__(
        self,
        n_columns: int = 2,
        n_ranges: int = 5,
        *,
        search: str = "auto",
        population_size: int = 50,
        max_generations: int = 1000,
        random_state: int | None = 0,
        contamination: float | str = "auto",
    ) -> None:
        self.n_columns = n_columns
        self.n_ranges = n_ranges
        self.search = search
        self.population_size = population_size
        self.max_generations = max_generations
        self.random_state = random_state
        self.contamination = contamination

    def _fit(self, X: Floats) -> Floats:
        rows, width = X.shape
        size = self.n_columns_ = min(check_count("n_columns", self.n_columns), width)
        check_number("n_ranges", check_count("n_ranges", self.n_ranges, 2), above=1, most=255)
        if self.search not in ("auto", "brute", "evolutionary"):
            raise InputError(
                f"search must be 'auto', 'brute' or 'evolutionary', not {self.search!r}"
            )
        subspaces = comb(width, size)
        self.n_cubes_ = subspaces * self.n_ranges**size
        affordable = self.n_cubes_ <= _MOST_CUBES and subspaces * rows <= _MOST_VISITS
        if self.search == "brute" and not affordable:
            raise InputError(
                f"{self.n_cubes_:,} cubes of {rows:,} rows are too many for brute force; "
                "use search='evolutionary'"
            )
        self.n_rows_, margins = rows, np.ptp(X, axis=0) / 2
        self.bounds_ = X.min(axis=0) - margins, X.max(axis=0) + margins
        self.edges_, shares = range_edges(X, self.n_ranges)
        codes = range_codes(X, self.edges_)
        self.cubes_: dict[Cube, float] | None = None
        if self.search == "evolutionary" or not affordable:
            self.cubes_ = Evolution(codes, shares, size, self.random_state).run(
                check_count("population_size", self.population_size, 2),
                check_count("max_generations", self.max_generations),
            )
        else:
            self._count_all(codes, shares)
        return self._score_codes(codes)

    def _count_all(self, codes: Ints, shares: Floats) -> None:
        self.subspaces_ = all_subspaces(len(codes), self.n_columns_)

        def coefficients(span: tuple[int, int]) -> Floats:
            subspaces = self.subspaces_[slice(*span)]
            expected = np.ones((len(subspaces), 1))
            for columns in subspaces.T:
                expected = (expected[:, :, None] * shares[columns, None]).reshape(len(columns), -1)
            counts = cube_counts(codes, subspaces, self.n_ranges)
            return sparsity_coefficient(counts, expected, codes.shape[1])

        self.coefficients_ = np.concatenate(
            thread_map(coefficients, spans(len(self.subspaces_), 16))
        )

    def _score(self, X: Floats) -> Floats:
        scores = self._score_codes(range_codes(X, self.edges_))
        beyond = ((self.bounds_[0] > X) | (self.bounds_[1] < X)).any(axis=1)
        return np.where(beyond, np.maximum(scores, self._score_of(0)), scores)

    def _score_of(self, count: float) -> float:
        """The score of a cube of even ranges that holds ``count`` rows."""
        share = float(self.n_ranges) ** -self.n_columns_
        return -float(sparsity_coefficient(count, share, self.n_rows_))

    def _score_codes(self, codes: Ints) -> Floats:
        def lowest(span: tuple[int, int]) -> Floats:
            at = slice(*span)
            return lowest_of_cubes(
                codes, self.subspaces_[at], self.n_ranges, self.coefficients_[at]
            )

        if self.cubes_ is None:
            highest: Floats = np.abs(
                np.min(thread_map(lowest, spans(len(self.subspaces_), 16)), axis=0)
            )
            return highest
        scores = np.zeros(codes.shape[1])
        for cube, coefficient in self.cubes_.items():
            inside = np.logical_and.reduce([codes[column] == code for column, code in cube])
            scores[inside] = np.maximum(scores[inside], -coefficient)
        return scores

    def _threshold(self, scores: Floats) -> float:
        """Beyond what chance gives among so many cubes, and in a cube that is nearly empty."""
        expected = self.n_rows_ / self.n_ranges**self.n_columns_
        return max(-float(ndtri(0.01 / self.n_cubes_)), self._score_of(max(2.5, _ALONE * expected)))
