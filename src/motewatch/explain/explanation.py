"""What is said about an odd row, and about the subspaces that explain several."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from motewatch.core.text import joined
from motewatch.explain.screen import Columns


@dataclass(frozen=True, slots=True)
class Explanation:
    """Why one row is odd.

    Attributes
    ----------
    row : its position, from 0.
    columns : the smallest subspace in which it stands out; empty if no few columns explain it.
    values : its values in those columns.
    lof, parzen : its local outlier factor and Parzen density ratio there; about 1 if ordinary.
    sparsity : the sparsity coefficient of its cube there; below -3 is a nearly empty cube.
    extreme : for each of the columns, 1 or -1 if it is in the top or bottom 0.1%, otherwise 0.
    copies : where the values are rare codes and not distant ones, how many rows have them.
    deviations : where it is far out in one column but not alone there, how many standard
        deviations above the median it lies; negative if below.
    others : further subspaces, of other columns, in which it stands out nearly as much.
    odd_elsewhere : whether it would be an outlier even with ordinary values in all of those.
    """

    row: int
    columns: Columns = ()
    values: tuple[float, ...] = ()
    lof: float | None = None
    parzen: float | None = None
    sparsity: float | None = None
    extreme: tuple[int, ...] = ()
    copies: int | None = None
    deviations: float | None = None
    others: tuple[Columns, ...] = ()
    odd_elsewhere: bool = False

    def sentence(
        self, names: Sequence[str] | None = None, noun: str = "row", columns: str = "columns"
    ) -> str:
        """Say it in words, calling the columns by ``names`` and using the given nouns."""
        if self.lof is None:
            return f"No few {columns} explain it."

        def name(column: int) -> str:
            return f"column {column}" if names is None else names[column]

        pairs = zip(self.columns, self.values, strict=True)
        cells = joined([f"{name(column)} = {value:.6g}" for column, value in pairs])
        if self.deviations is not None:
            side = "above" if self.deviations > 0 else "below"
            claim = (
                f"{cells} is {abs(self.deviations):,.0f} standard deviations {side} the median, "
                f"with other {noun}s like it."
            )
        elif self.copies is not None:
            holders = "No other" if self.copies == 1 else f"Only {self.copies - 1} other"
            claim = f"{holders} {noun}{'s have' if self.copies > 2 else ' has'} {cells}."
        else:
            if len(self.columns) == 1:
                side = {1: "above", -1: "below", 0: "from"}[self.extreme[0]]
                verb = f"is far {side} the other values"
            else:
                ordinary = "" if any(self.extreme) else "are each in the usual range, but "
                verb = f"{ordinary}do not go together"
            times = f"{self.lof:,.0f}" if self.lof >= 10 else f"{self.lof:.1f}"
            claim = f"{cells} {verb}: the {noun} is {times} times as isolated as its neighbours."
        places = [" with ".join(map(name, other)) for other in self.others]
        places += [f"many other {columns}"] * self.odd_elsewhere
        return f"{claim} It is also odd in {joined(places)}." if places else claim


@dataclass(frozen=True, slots=True)
class Subspace:
    """A set of columns, the top rows that it explains, and the highest of their LOFs there."""

    columns: Columns
    rows: tuple[int, ...]
    lof: float


def rank_subspaces(explanations: Iterable[Explanation]) -> list[Subspace]:
    """Gather explanations by subspace: most rows first, and otherwise in the order given."""
    groups = defaultdict(list)
    for each in explanations:
        if each.lof is not None:
            groups[each.columns].append((each.row, each.lof))
    subspaces = (
        Subspace(columns, tuple(row for row, _ in found), max(lof for _, lof in found))
        for columns, found in groups.items()
    )
    return sorted(subspaces, key=lambda each: -len(each.rows))
