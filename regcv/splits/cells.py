"""Rules that put each row in a cell: a fold, a group, a period, or a cell of its own.

A cell is a set of rows that no split ever divides. A rule gives the same cells whether it sees all
rows at once or a chunk at a time. Cells are numbered from 0, and a row that takes no part gets
`count`, one past the last cell.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from regcv.arrays import Ints, Mask
from regcv.errors import RegcvError

SHUFFLED_TOGETHER = 2**16  # rows; a chunk can shuffle its own rows without seeing all the others


@dataclass(frozen=True)
class RowRange:
    """The usable rows from `start` to `stop`, with their codes for groups, time and so on."""

    start: int
    stop: int
    keys: Mapping[str, Ints]
    reordered: bool = False

    def require_order(self) -> None:
        """Refuse rows whose order changes between passes, for a rule that goes by position."""
        if self.reordered:
            raise RegcvError(
                "A partition's rows come in another order on each pass, as they do after merge(), "
                "shuffle() or set_index(), so they cannot be dealt into folds by position. Write "
                "the frame to Parquet, persist() it, or pass a column of fold labels as cv."
            )


class Cells(Protocol):
    """A rule. Calling it gives the cell of each of some rows."""

    @property
    def count(self) -> int: ...

    def __call__(self, rows: RowRange) -> Ints: ...


@dataclass(frozen=True, eq=False)
class Listed:
    """Cells given row by row."""

    labels: Ints
    count: int

    def __call__(self, rows: RowRange) -> Ints:
        return self.labels[rows.start : rows.stop]


@dataclass(frozen=True, eq=False)
class Keyed:
    """Cells that follow a key column: `table` gives the cell of each of its labels."""

    role: str
    table: Ints
    count: int

    def __call__(self, rows: RowRange) -> Ints:
        return self.table[rows.keys[self.role]]


@dataclass(frozen=True)
class Consecutive:
    """`count` runs of rows. The first runs take a row more where n does not divide evenly."""

    n: int
    count: int

    def __call__(self, rows: RowRange) -> Ints:
        rows.require_order()
        size, extra = divmod(self.n, self.count)
        position = np.arange(rows.start, rows.stop)
        return np.maximum(position // (size + 1), (position - extra) // size)


@dataclass(frozen=True)
class Shuffled:
    """Random cells: `count` equal ones, or `held` rows in cell 1 and the rest in cell 0."""

    n: int
    count: int
    seed: int
    held: int | None = None

    def deal(self, start: int, stop: int) -> Ints:
        """The cells of these positions before shuffling, which take turns as cards are dealt."""
        position = np.arange(start, stop)
        if self.held is None:
            return position % self.count
        return (position + 1) * self.held // self.n - position * self.held // self.n

    def __call__(self, rows: RowRange) -> Ints:
        rows.require_order()
        first = rows.start - rows.start % SHUFFLED_TOGETHER
        parts = [np.empty(0, np.intp)] + [
            np.random.default_rng([self.seed, start]).permutation(
                self.deal(start, min(start + SHUFFLED_TOGETHER, self.n))
            )
            for start in range(first, rows.stop, SHUFFLED_TOGETHER)
        ]
        return np.concatenate(parts)[rows.start - first : rows.stop - first]

    def stratified(self, strata: Ints) -> Listed:
        """The cells dealt in turn along the rows sorted by stratum, and shuffled within strata."""
        rng, sizes = np.random.default_rng(self.seed), np.bincount(strata)
        order = rng.permutation(self.n)
        # Strata of a row or two, as a continuous column has, would leave nothing to chance. So
        # those that begin within the same turn of the deal change places at random.
        turn = self.count if self.held is None else self.n // min(self.held, self.n - self.held)
        place = np.argsort(np.lexsort((rng.random(len(sizes)), (np.cumsum(sizes) - sizes) // turn)))
        labels = np.empty(self.n, np.intp)
        labels[order[np.argsort(place[strata[order]], kind="stable")]] = self.deal(0, self.n)
        return Listed(labels, self.count)


@dataclass(frozen=True)
class Merged:
    """The cells of another rule, merged in turn into `count` larger ones."""

    cells: Cells
    count: int

    def __call__(self, rows: RowRange) -> Ints:
        return self.cells(rows) % self.count


@dataclass(frozen=True)
class Crossed:
    """A cell for every pair of an outer and an inner cell."""

    outer: Cells
    inner: Cells

    @property
    def count(self) -> int:
        return self.outer.count * self.inner.count

    def __call__(self, rows: RowRange) -> Ints:
        return self.outer(rows).astype(np.intp) * self.inner.count + self.inner(rows)


@dataclass(frozen=True, eq=False)
class Restricted:
    """For nested CV: the inner cells, keeping only the rows of one outer training set."""

    inner: Cells
    outer: Cells
    start: Ints  # that training set, as runs of outer cells (see Round.training)
    length: Ints

    @property
    def count(self) -> int:
        return self.inner.count

    def __call__(self, rows: RowRange) -> Ints:
        inside = covered(self.start, self.length, self.outer.count)[self.outer(rows)]
        return np.where(inside, self.inner(rows).astype(np.intp), self.count)


def covered(start: Ints, length: Ints, count: int) -> Mask:
    """Which of `count` cells lie in some runs of cells, each given by its `start` and `length`.

    A run may pass the last cell and go on from the first. The result has one more entry, always
    False, for the rows that take no part.
    """
    inside = np.zeros(count + 1, bool)
    for first, size in zip(start % count, length, strict=True):
        inside[first : min(first + size, count)] = True
        inside[: max(first + size - count, 0)] = True
    return inside
