"""The rows being cross-validated, as the rest of regcv sees them.

Code that reads rows passes a function of one chunk to `Data.reduce`, which adds up its results. A
pandas frame is a single chunk. A Dask frame has one for each partition.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from regcv.arrays import Codes, Floats, Ints, Invariance
from regcv.data.absorber import Absorber, absorber_for
from regcv.data.cache import Cache
from regcv.data.chunk import Chunk, typical_row
from regcv.data.membership import Membership
from regcv.families.family import Family
from regcv.formula import Design, read_keys
from regcv.formula.frames import needs_all_rows
from regcv.linalg.columns import Columns
from regcv.linalg.rows import Footprint
from regcv.runtime import cached_property
from regcv.splits import Observations
from regcv.splits.cells import Cells

R = TypeVar("R")


def numbered(keys: Mapping[str, Codes], role: str) -> list[Codes]:
    """The columns that were given for one argument, such as `absorb=`, in the order given.

    In `keys` the first is under the name of the argument, and the others under "absorb 1",
    "absorb 2" and so on.
    """
    return [key for name, key in keys.items() if name.split()[0] == role]


class Data(ABC):
    """n usable rows and q design columns, with the family whose response they hold."""

    in_memory: bool
    absorber: Absorber
    weighted: bool
    dropped: dict[str, int]  # rows lost to each cause
    rows_dropped: int
    footprint: Footprint

    def __init__(
        self,
        design: Design,
        family: Family,
        shift: Floats,
        observations: Observations,
        progress: bool,
    ) -> None:
        """Only the description of `design` is used here, and not its rows."""
        self.recipe, self.notes, self.classes = design.recipe, design.notes, design.classes
        self.has_offset = design.offset is not None
        self.family, self.shift, self.observations = family, shift, observations
        self.keys, self.progress = observations.keys, progress
        self.n: int = observations.n
        self.q: int = len(shift) - 2
        self.cache = Cache()
        self._description = design

    @abstractmethod
    def reduce(self, part: Callable[[Chunk], R]) -> R:
        """The sum of `part` over the chunks, which takes one pass over the rows."""

    @property
    @abstractmethod
    def chunk(self) -> Chunk:
        """All the rows at once, which a Dask frame refuses."""

    @abstractmethod
    def local(self, chunk: Chunk) -> Data:
        """One of the chunks that `reduce` visits, as data in memory."""

    @abstractmethod
    def sizes(self, cells: Cells) -> Ints:
        """The number of rows in each cell."""

    @abstractmethod
    def with_keys(self, frame: Any, keys: Mapping[str, Any]) -> Data:
        """The same rows of `frame`, with more columns of labels, by role."""

    @abstractmethod
    def labelled(self, values: Callable[[Chunk], Floats], frame: Any) -> Any:
        """A value for each row as a Series on the index of `frame`, NaN on the dropped rows."""

    @property
    def design(self) -> Design:
        return self.chunk.design

    def require_memory(self, what: str) -> None:
        """Refuse `what` for a Dask frame."""
        if not self.in_memory:
            needs_all_rows(what)

    def relearned(self, invariance: Invariance) -> tuple[str, ...]:
        """The terms that each training set must learn again. See `Design.relearned`."""
        return self._description.relearned(invariance)

    def membership(self, cells: Cells) -> Membership:
        return self.cache.get(cells, lambda: Membership(self.chunk.labels(cells), cells.count))

    def share_membership(self, other: Data, cells: Cells) -> None:
        """Take over the membership of `cells` from other data that has the same rows."""
        self.cache.get(cells, lambda: other.membership(cells))

    def columns(self, penalized: bool = False) -> Columns:
        """The columns of z = (1, x, y) to fit on.

        The constant takes the place of the intercept, or of one column that stands in for it. A
        penalty must treat all of a full set of dummies alike, so it keeps them all.
        """
        used = np.arange(self.q + 1)
        if self.recipe.constant is None:
            return Columns(used[1:], self.recipe.alias_blocks, self.absorber.factors)
        (stand_ins,) = np.nonzero(self.recipe.constant)
        if len(stand_ins) == 1 or not penalized:
            used = np.delete(used, 1 + stand_ins[0])
        return Columns(used, self.recipe.alias_blocks, self.absorber.factors)

    def params(self, coefs: Floats, origin: bool = True) -> Floats:
        """From (..., q + 1) coefficients of the shifted columns to the design's own (..., q).

        Pass `origin=False` for a change in coefficients, which must not get the response's shift.
        """
        if self.recipe.constant is None:
            return coefs[..., 1:]
        intercept = coefs[..., 0] - coefs @ self.shift[:-1] + origin * self.shift[-1]
        return coefs[..., 1:] + intercept[..., None] * self.recipe.constant

    @cached_property
    def affordable(self) -> int:
        """How many cells' moments may be held at once: 64 MB, or a twentieth of the design."""
        return max(2**23, self.n * self.footprint.row // 20) // self.footprint.moments


class InMemory(Data):
    in_memory = True

    def __init__(self, chunk: Chunk, passed: int, progress: bool = True) -> None:
        """`passed` is the number of rows in the user's frame."""
        design, self._chunk = chunk.design, chunk
        classes = None if design.classes is None else design.response.astype(np.int8)
        observations = Observations(len(chunk), design.keys, design.rows, passed, classes)
        super().__init__(design, chunk.family, chunk.shift, observations, progress)
        self.absorber, self.weighted = chunk.absorber, chunk.weights is not None
        self.dropped, self.rows_dropped = design.dropped, design.rows_dropped
        self.footprint = chunk.rows(np.empty(0, np.intp)).footprint(self.n)

    @classmethod
    def of(
        cls, design: Design, family: Family, passed: int, within: bool, progress: bool
    ) -> InMemory:
        weights = None if design.weights is None else design.weights / design.weights.mean()
        absorber = absorber_for(
            numbered(design.keys, "absorb"), family, within, design.keys.get("time")
        )
        chunk = Chunk(design, family, typical_row(design, family), weights, absorber)
        return cls(chunk, passed, progress)

    @property
    def chunk(self) -> Chunk:
        return self._chunk

    def reduce(self, part: Callable[[Chunk], R]) -> R:
        return part(self.chunk)

    def local(self, chunk: Chunk) -> Data:
        return self

    def sizes(self, cells: Cells) -> Ints:
        return self.membership(cells).sizes

    def with_keys(self, frame: Any, keys: Mapping[str, Any]) -> Data:
        more = read_keys(frame, keys, self.design.rows)
        design = replace(self.design, keys=self.design.keys | more)
        return InMemory(replace(self.chunk, design=design), self.observations.passed, self.progress)

    def labelled(self, values: Callable[[Chunk], Floats], frame: Any) -> Any:
        return on_index(frame, (self.design.rows, values(self.chunk)), self.recipe.response)


def on_index(frame: pd.DataFrame, found: tuple[Ints, Floats] | None, name: str) -> pd.Series[float]:
    """Values at some positions as a Series on the frame's whole index.

    Under ``counts=`` a position comes several times, and gets the mean of its values.
    """
    positions, values = (np.empty(0, np.intp), np.empty(0)) if found is None else found
    known = ~np.isnan(values)
    times = np.bincount(positions[known], minlength=len(frame))
    total = np.bincount(positions[known], values[known], len(frame))
    return pd.Series(total / np.where(times, times, np.nan), frame.index, name=name)
