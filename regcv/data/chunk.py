"""A chunk: consecutive rows of the design that are in memory together."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from regcv.arrays import Floats, Ints, Invariance
from regcv.data.absorber import Absorber, Effects
from regcv.families.family import Family
from regcv.formula import Design, Recipe
from regcv.linalg.recoding import Recoding
from regcv.linalg.rows import Rows, as_slice
from regcv.splits.cells import Cells, RowRange


def _target(design: Design, family: Family) -> Floats:
    """What the columns are fitted to. Least squares takes an offset off the response."""
    offset = design.offset
    return (
        design.response - offset if offset is not None and family.least_squares else design.response
    )


def typical_row(design: Design, family: Family) -> Floats:
    """The shift of z = (1, x, y): a middling value of each column, which occurs in that column.

    Measuring from it keeps a column far from zero, such as a timestamp, from costing digits, and a
    rare dummy stays exactly 0. Only a model with a constant can be shifted.
    """
    rows = np.linspace(0, len(design.response) - 1, 33).astype(int)
    some = np.sort(np.column_stack([design.matrix[rows], _target(design, family)[rows]]), axis=0)
    shift = np.append(0, some[len(some) // 2]) * (design.recipe.constant is not None)
    shift[-1] *= family.least_squares
    return shift


def moments_size(recipe: Recipe) -> int:
    """How many numbers the moments of one cell hold."""
    return (len(recipe.names) + 2) ** 2 + 2 * sum(len(f.levels) for f in recipe.factors) + 2


@dataclass(frozen=True, eq=False)
class Chunk:
    design: Design
    family: Family
    shift: Floats  # (q + 2,) see `typical_row`
    weights: Floats | None  # scaled to a mean of 1 over all chunks
    absorber: Absorber
    start: int = 0  # how many rows of the data come before this chunk
    reordered: bool = False  # whether its rows came in another order on an earlier pass

    def __len__(self) -> int:
        return len(self.design.response)

    def labels(self, cells: Cells) -> Ints:
        """The cell of each row."""
        keys = {role: codes.values for role, codes in self.design.keys.items()}
        return cells(RowRange(self.start, self.start + len(self), keys, self.reordered))

    def rows(self, index: Ints | None = None) -> Rows:
        """Some rows, or all, with the columns as they were built from all rows."""
        index = np.arange(len(self)) if index is None else index
        offsets = None if self.family.least_squares else self.design.offset
        return Rows(self._read, index, self.weights, *self._places, self.shift, None, offsets)

    def trained_on(
        self, train: Ints, invariance: Invariance, change: Recoding | None = None
    ) -> tuple[Rows, Effects]:
        """Rows `train` as a solver is to see them, and the absorbed effects learned from them.

        Terms such as splines are learned again on these rows, factors get any `change` of
        contrasts, and the effects are removed. ``rows.at(index)`` reads validation rows through
        the same steps.
        """
        rows = self.rows(train)
        if len(train) < len(self) and self.design.relearned(invariance):
            columns, values = self.design.relearn(train, invariance)
            shifted = np.subtract(values.T, self.shift[1 + columns, None], order="C")

            def read(some: Ints, index: Ints) -> Floats:
                z = self._read(some, index)
                _, here, there = np.intersect1d(some, 1 + columns, True, return_indices=True)
                z[here] = shifted[as_slice(there)].take(index, axis=1)
                return z

            rows = replace(rows, read=read)
        if change is not None:
            rows = rows.transformed(change)
        effects = self.absorber.fit(rows)
        return effects.removed_from(rows), effects

    @cached_property
    def _target(self) -> Floats:
        return _target(self.design, self.family)

    def _read(self, columns: Ints, index: Ints) -> Floats:
        z, x = np.empty((len(columns), len(index))), self.design.matrix.T
        first, last = columns.searchsorted((1, len(x) + 1))
        wanted, rows = as_slice(columns[first:last] - 1), as_slice(index)
        shift, middle = self.shift[columns, None], slice(first, last)
        z[:first] = 1 - shift[:first]
        if last < len(columns):
            z[last] = self._target[rows] - shift[last]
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
        """Where each row's level of each factor is in a tally, and the number of levels."""
        ends = np.cumsum([1, *(len(factor.levels) for factor in self.design.recipe.factors)])
        places = np.empty((len(ends) - 1, len(self)), np.min_scalar_type(ends[-1]))
        for place, codes, first in zip(places, self.design.level_codes, ends, strict=False):
            place[:] = codes + first
        return places, int(ends[-1] - 1)
