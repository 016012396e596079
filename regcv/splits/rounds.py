"""Splits, in the one form that every scheme comes down to.

Rows are put in cells once. A split then names a few cells to validate on, and trains on all the
others or on a window of them. So a split costs a few integers, never a mask over the rows, and
the moments of its training set are a merge of the cells' moments.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from regcv.arrays import Ints, Mask
from regcv.splits.cells import Cells, Restricted

# What the splits are like, which intervals and tests need to know:
# "folds": each row is validated once in a round, and trains all the round's other splits;
# "holdout": some rows are validated, and all the others train;
# "subsets", "pairs": many small validation sets that overlap, of any rows or of one of each class;
# "rolling": training comes before validation in time;
# "custom": anything else, such as splits that leave rows unused.
Kind = Literal["folds", "holdout", "subsets", "pairs", "rolling", "custom"]


def training_runs(held: Ints, window: Ints | None, count: int) -> tuple[Ints, Ints]:
    """Each training set as runs of consecutive cells: the (S, runs) starts and lengths.

    A run may pass the last of the `count` cells and go on from the first, so that "all folds but
    one" is a single run. `held` and `window` are as in Round.
    """
    if window is not None:
        return window[:, :1], np.diff(window)
    following = np.hstack([held[:, 1:], held[:, :1] + count])
    return held + 1, following - held - 1


@dataclass(frozen=True, eq=False)
class Round:
    """S splits that use the same cells, such as the ten splits of one shuffle into ten folds.

    A split trains on all the cells that it does not validate on, unless there is a `window`.
    """

    cells: Cells
    held: Ints  # (S, m) the validation cells, ascending
    window: Ints | None = None  # (S, 2) first and one past the last training cell

    @classmethod
    def each_cell(cls, cells: Cells) -> Round:
        """The splits that validate on each cell in turn."""
        return cls(cells, np.arange(cells.count)[:, None])

    @classmethod
    def whole(cls, cells: Cells) -> Round:
        """One split that trains on every cell."""
        return cls(cells, np.empty((1, 0), np.intp), np.array([[0, cells.count]]))

    def __len__(self) -> int:
        return len(self.held)

    def __getitem__(self, splits: slice | Ints | Mask) -> Round:
        window = None if self.window is None else self.window[splits]
        return Round(self.cells, self.held[splits], window)

    def __iter__(self) -> Iterator[Round]:
        """Each split as a round of its own."""
        return (self[s : s + 1] for s in range(len(self)))

    def batches(self, size: int) -> list[Round]:
        """The splits, at most `size` and at least one at a time."""
        size = max(size, 1)
        return [self[start : start + size] for start in range(0, len(self), size)]

    def roles(self, cells: Ints) -> Mask:
        """For rows in these `cells`: (S, rows) whether each split trains on and validates each."""
        held = np.zeros((len(self), self.cells.count + 1), bool)
        np.put_along_axis(held, self.held, True, axis=1)
        validated = held[:, cells]
        first, stop = (0, self.cells.count) if self.window is None else self.window.T[..., None]
        return np.stack([(first <= cells) & (cells < stop) & ~validated, validated])

    def training(self) -> tuple[Ints, Ints]:
        """The training cells of each split. See `training_runs`."""
        return training_runs(self.held, self.window, self.cells.count)

    def sizes(self, cell_sizes: Any) -> tuple[Any, Any]:
        """The training and the validation total of each split, given each cell's count or sum."""
        validation = np.einsum("sm->s", cell_sizes[self.held])  # quicker than sum over short rows
        if self.window is None:
            return cell_sizes.sum() - validation, validation
        before = np.concatenate([[0], np.cumsum(cell_sizes)])
        return np.diff(before[self.window])[:, 0], validation

    def within(self, outer: Round) -> Round:
        """These splits, keeping only the training rows of `outer`, which has a single split."""
        start, length = outer.training()
        return replace(self, cells=Restricted(self.cells, outer.cells, start[0], length[0]))


@dataclass(frozen=True, eq=False)
class Splits:
    """All the splits of one cross-validation."""

    rounds: tuple[Round, ...]
    kind: Kind
    description: str
    random: bool = False  # the seed matters
    grouped: bool = False  # groups are kept whole
    label: str = "split"  # what a split is called, and each one's name if it has one
    names: NDArray[Any] | None = None
    horizon: int = 1  # periods from an origin to its forecast
    step: int = 1  # periods from one origin to the next
    scheme: Any = None  # the one that draws these splits again, if there is one

    def __len__(self) -> int:
        return sum(map(len, self.rounds))

    @property
    def starts(self) -> Ints:
        """The number of each round's first split, and last the number of splits."""
        return np.cumsum([0, *map(len, self.rounds)])

    @property
    def counts_rows_once(self) -> bool:
        """Whether a row has the same say in the error however many splits validate it.

        Leave-pair-out needs this, since it validates the rows of the rarer class more often.
        """
        return self.kind == "pairs"

    @property
    def complementary(self) -> bool:
        """Whether each split trains on all the rows that it does not validate on."""
        return all(round_.window is None for round_ in self.rounds)


@dataclass(frozen=True, eq=False)
class InnerSplits:
    """The splits by which nested CV chooses a model inside each outer training set."""

    of_split: Callable[[int, Round], list[Round]]  # given an outer split and its number
    # Under Rolling, the forecasts of all origins. Each outer split uses those already checked.
    forecasts: Round | None = None

    @classmethod
    def restricted(cls, rounds: Sequence[Round]) -> InnerSplits:
        """Splits of all rows, from which each outer split takes away what it does not train on."""
        return cls(lambda _, split: [round_.within(split) for round_ in rounds])
