"""A chunk: consecutive rows of the design that are in memory together."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from regcv.arrays import Floats, Ints, Invariance
from regcv.data.absorber import Absorber
from regcv.data.effects import Effects
from regcv.families.family import Family
from regcv.formula import Design
from regcv.linalg.reading import Read, reader, typical_values, with_columns
from regcv.linalg.recoding import Recoding
from regcv.linalg.rows import Rows
from regcv.runtime import cached_property
from regcv.splits.cells import Cells, RowRange


def typical_row(design: Design, family: Family) -> Floats:
    """The shift of z = (1, x, y): a middling value of each column, which occurs in that column.

    Measuring from it keeps a column far from zero, such as a timestamp, from costing digits, and a
    rare dummy stays exactly 0. Only a model with a constant can be shifted.
    """
    rows = np.linspace(0, len(design.response) - 1, 33).astype(int)
    response, _ = family.fitted_to(design.response, design.offset)
    middle = family.origin(np.sort(response[rows])[len(rows) // 2])
    shift = np.concatenate([[0], typical_values(design.matrix, rows), [middle]])
    layout = design.recipe.layout
    for subterm in filter(layout.is_wide, layout.subterms()) if layout.factors else ():
        shift[1 + subterm.start : 1 + subterm.stop] = 0  # other rows may hold it as a block
    shift *= design.recipe.constant is not None
    return shift


@dataclass(frozen=True, eq=False)
class Chunk:
    design: Design
    family: Family
    shift: Floats  # (q + 2,) see `typical_row`
    weights: Floats | None  # scaled to a mean of 1 over all chunks
    absorber: Absorber
    start: int = 0  # how many rows of the data come before this chunk
    reordered: bool = False  # whether its rows came in another order on an earlier pass
    stays_in_memory: bool = True  # False for a partition of a Dask frame

    def __len__(self) -> int:
        return len(self.design.response)

    def __getstate__(self) -> dict[str, Any]:
        """The state without the reader, whose views of the design would be pickled as copies."""
        return {name: value for name, value in vars(self).items() if name != "_read"}

    def labels(self, cells: Cells) -> Ints:
        """The cell of each row."""
        keys = {role: codes.values for role, codes in self.design.keys.items()}
        return cells(RowRange(self.start, self.start + len(self), keys, self.reordered))

    def rows(self, index: Ints | None = None) -> Rows:
        """Some rows, or all, with the columns as they were built from all rows."""
        index = np.arange(len(self)) if index is None else index
        _, offsets = self._fitted_to
        layout = self.weights, *self._places, self.shift
        return Rows(self._read, index, *layout, None, offsets, self.stays_in_memory)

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
            rows = replace(rows, read=with_columns(rows.read, 1 + columns, values, self.shift))
        if change is not None:
            rows = rows.transformed(change)
        effects = self.absorber.before_fit(rows)
        return effects.removed_from(rows), effects

    @cached_property
    def _read(self) -> Read:
        return reader(self.design.matrix, self._fitted_to[0], self.shift)

    @cached_property
    def _fitted_to(self) -> tuple[Floats, Floats | None]:
        return self.family.fitted_to(self.design.response, self.design.offset)

    @cached_property
    def _places(self) -> tuple[Ints, int]:
        """Where each row's level of each factor is in a tally, and the number of levels."""
        ends = np.cumsum([1, *(len(factor.levels) for factor in self.design.recipe.factors)])
        places = np.empty((len(ends) - 1, len(self)), np.min_scalar_type(ends[-1]))
        for place, codes, first in zip(places, self.design.level_codes, ends, strict=False):
            place[:] = codes + first
        return places, int(ends[-1] - 1)
