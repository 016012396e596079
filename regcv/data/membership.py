"""Which rows are in each cell, and so which rows a split trains and validates on."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from regcv.arrays import Ints
from regcv.linalg.rows import stable_order
from regcv.runtime import cached_property
from regcv.splits import Round
from regcv.splits.cells import covered


def concatenated_ranges(starts: Ints, sizes: Ints) -> Ints:
    """The integers from each of `starts` on, `sizes` of them each, in one array."""
    return np.repeat(starts - (np.cumsum(sizes) - sizes), sizes) + np.arange(sizes.sum())


@dataclass(frozen=True, eq=False)
class Membership:
    labels: Ints  # (n,) each row's cell; `count` for a row that takes no part
    count: int

    @cached_property
    def sizes(self) -> Ints:
        """The number of rows in each cell."""
        return np.bincount(self.labels, minlength=self.count + 1)[: self.count]

    @cached_property
    def _by_cell(self) -> tuple[Ints, Ints]:
        """The rows sorted by cell, and where each cell begins among them."""
        return stable_order(self.labels, self.count), np.cumsum(self.sizes) - self.sizes

    def rows_in(self, cells: Ints) -> Ints:
        """The rows of some cells, one cell after another."""
        order, starts = self._by_cell
        return order[concatenated_ranges(starts[cells], self.sizes[cells])]

    def validation(self, round_: Round) -> tuple[Ints, Ints]:
        """The validation rows of all splits, one split after another, and how many each has."""
        return self.rows_in(round_.held.ravel()), np.einsum("sm->s", self.sizes[round_.held])

    def training(self, split: Round) -> Ints:
        """The training rows of a round that has one split."""
        start, length = split.training()
        return np.flatnonzero(covered(start[0], length[0], self.count)[self.labels])
