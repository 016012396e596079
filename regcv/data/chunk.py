"""Rows of a design that are in memory, and the part that each split makes of them."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from regcv.arrays import Floats, Ints, Invariance
from regcv.data.absorber import Effects
from regcv.formula import Design
from regcv.linalg.rows import Rows, as_slice, stable_order
from regcv.splits import Round
from regcv.splits.cells import Cells, RowRange, covered


def concatenated_ranges(starts: Ints, sizes: Ints) -> Ints:
    return np.repeat(starts - (np.cumsum(sizes) - sizes), sizes) + np.arange(sizes.sum())


@dataclass(frozen=True, eq=False)
class Membership:
    """The rows in each cell."""

    labels: Ints
    count: int

    @cached_property
    def sizes(self) -> Ints:
        return np.bincount(self.labels, minlength=self.count + 1)[: self.count]

    @cached_property
    def _by_cell(self) -> tuple[Ints, Ints]:
        return stable_order(self.labels, self.count), np.cumsum(self.sizes) - self.sizes

    def validation(self, round_: Round) -> tuple[Ints, Ints]:
        """The validation rows of all splits, one split after another, and how many each has."""
        (order, starts), sizes = self._by_cell, self.sizes[round_.held]
        rows = order[concatenated_ranges(starts[round_.held].ravel(), sizes.ravel())]
        return rows, np.einsum("sm->s", sizes)

    def training(self, split: Round) -> Ints:
        start, length = split.training()
        return np.flatnonzero(covered(start[0], length[0], self.count)[self.labels])


@dataclass(frozen=True, eq=False)
class Chunk:
    design: Design
    shift: Floats  # (q + 2,) as in Moments
    weights: Floats | None  # scaled to a mean of 1 over the whole sample
    start: int = 0  # how many rows of the sample come before this block
    reordered: bool = False  # its rows are not in the order of an earlier pass

    def __len__(self) -> int:
        return len(self.design.response)

    def labels(self, cells: Cells) -> Ints:
        keys = {role: codes.values for role, codes in self.design.keys.items()}
        return cells(RowRange(self.start, self.start + len(self), keys, self.reordered))

    def _read(self, columns: Ints, index: Ints) -> Floats:
        z, x = np.empty((len(columns), len(index))), self.design.matrix.T
        first, last = columns.searchsorted((1, len(x) + 1))
        wanted, rows = as_slice(columns[first:last] - 1), as_slice(index)
        shift, middle = self.shift[columns, None], slice(first, last)
        z[:first], z[last:] = 1 - shift[:first], self.design.response[rows] - shift[last:]
        if isinstance(rows, slice):
            values = x[wanted, rows]
        elif isinstance(wanted, slice):  # "clip" only spares numpy a buffer
            values = x[wanted].take(index, axis=1, out=z[middle], mode="clip")
        else:
            values = x[wanted[:, None], index]
        np.subtract(values, shift[middle], out=z[middle])
        return z

    @cached_property
    def _places(self) -> tuple[Ints, int]:
        ends = np.cumsum([1, *(len(factor.levels) for factor in self.design.recipe.factors)])
        places = np.empty((len(ends) - 1, len(self)), np.min_scalar_type(ends[-1]))
        for place, codes, first in zip(places, self.design.level_codes, ends, strict=False):
            place[:] = codes + first
        return places, int(ends[-1] - 1)

    def rows(self, index: Ints | None = None) -> Rows:
        index = np.arange(len(self)) if index is None else index
        return Rows(self._read, index, self.weights, *self._places, self.shift)

    def trained_on(self, train: Ints, invariance: Invariance) -> tuple[Rows, Effects | None]:
        """Rows `train`, read through everything that is learned from them before the fit."""
        rows = self.rows(train)
        if self.design.relearned(invariance):
            columns, values = self.design.relearn(train, invariance)
            shifted = np.subtract(values.T, self.shift[1 + columns, None], order="C")

            def read(some: Ints, index: Ints) -> Floats:
                z = self._read(some, index)
                _, here, there = np.intersect1d(some, 1 + columns, True, return_indices=True)
                z[here] = shifted[as_slice(there)].take(index, axis=1)
                return z

            rows = replace(rows, read=read)
        return self.absorbing(rows)

    def absorbing(self, rows: Rows) -> tuple[Rows, Effects | None]:
        if "absorb" not in self.design.keys:
            return rows, None
        absorbed = self.design.keys["absorb"]
        effects = Effects.of(rows, absorbed.values, len(absorbed.labels))
        return effects.removed_from(rows), effects
