"""The rows being cross-validated, and the passes over them."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from regcv.arrays import Floats, Ints
from regcv.data.chunk import Chunk, Membership
from regcv.errors import RegcvError
from regcv.formula import Design, read_keys
from regcv.linalg.columns import Columns
from regcv.linalg.moments import Moments
from regcv.linalg.rows import as_slice
from regcv.splits import Observations, Round
from regcv.splits.cells import Cells, Crossed, Restricted
from regcv.splits.rounds import training_runs

R = TypeVar("R")

REMEMBERED_PASSES = 8
LARGEST = 1e35  # size of a response, whose eighth power an interval needs


def on_index(frame: pd.DataFrame, found: tuple[Ints, Floats] | None, name: str) -> pd.Series[float]:
    """Some rows' values on the frame's whole index."""
    values = np.full(len(frame), np.nan)
    if found is not None:
        values[found[0]] = found[1]
    return pd.Series(values, frame.index, name=name)


def shift_for(design: Design) -> Floats:
    """A middling value of each column that occurs in it, so a rare dummy's is exactly 0."""
    rows = np.linspace(0, len(design.response) - 1, 33).astype(int)
    some = np.sort(np.column_stack([design.matrix[rows], design.response[rows]]), axis=0)
    size = np.maximum(-some[0], some[-1])
    limit = np.append(np.full(len(size) - 1, LARGEST**3), LARGEST)
    for j in np.flatnonzero((size > limit) | ((size > 0) & (size < 1 / limit)))[:1]:
        name = [*design.recipe.names, design.recipe.response][j]
        raise RegcvError(
            f"{name} has values of size {size[j]:.0e}, whose squares and variances would not fit "
            f"in floating point. Change its units to bring them within {limit[j]:.0e} of 1."
        )
    shift = np.append(0, some[len(some) // 2]) * (design.recipe.constant is not None)
    shift[-1] *= design.classes is None
    return shift


class Data:
    """A design in memory: the case of one block. Recent passes over it are remembered."""

    def __init__(self, chunk: Chunk, passed: int, progress: bool = True) -> None:
        design, self._chunk = chunk.design, chunk
        classes = None if design.classes is None else design.response.astype(np.int8)
        observations = Observations(len(chunk), design.keys, design.rows, passed, classes)
        self._begin(design, chunk.shift, observations, progress)
        self.weighted = chunk.weights is not None

    def _begin(
        self, design: Design, shift: Floats, observations: Observations, progress: bool
    ) -> None:
        self.design, self.recipe, self.progress = design, design.recipe, progress
        self.shift, self.observations = shift, observations
        self.n: int = observations.n
        self.q: int = len(shift) - 2
        self._passes: dict[object, Any] = {}

    @classmethod
    def of(cls, design: Design, passed: int, progress: bool) -> Data:
        weights = None if design.weights is None else design.weights / design.weights.mean()
        return Data(Chunk(design, shift_for(design), weights), passed, progress)

    @property
    def in_memory(self) -> bool:
        return self.observations.positions is not None

    @property
    def absorbed(self) -> int:
        """The number of coefficients that absorbed effects stand for."""
        key = self.observations.keys.get("absorb")
        return len(key.labels) - 1 if key else 0

    @property
    def chunk(self) -> Chunk:
        """All the rows."""
        return self._chunk

    def local(self, chunk: Chunk) -> Data:
        """One of the blocks that `total` visits, as a sample."""
        return self if self.in_memory else Data(chunk, len(chunk), progress=False)

    def with_keys(self, frame: Any, keys: Mapping[str, Any]) -> Data:
        """The same rows of `frame`, with more key columns."""
        more = read_keys(frame, keys, self.design.rows)
        design = replace(self.design, keys=self.design.keys | more)
        return Data(replace(self.chunk, design=design), self.observations.passed, self.progress)

    def labelled(self, values: Callable[[Chunk], Floats], frame: Any) -> Any:
        """A value for each row as a Series on the index of `frame`, NaN on the dropped rows."""
        return on_index(frame, (self.design.rows, values(self.chunk)), self.recipe.response)

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_passes": {}}

    def _remembered(self, key: object, compute: Callable[[], R]) -> R:
        value: R | None = self._passes.get(key)
        value = compute() if value is None else value
        # Replacing the dict, and never changing it, is safe among threads.
        others = [item for item in self._passes.items() if item[0] != key]
        passes = dict([*others[1 - REMEMBERED_PASSES :], (key, value)])
        large = [
            k for k, v in passes.items() if isinstance(v, Moments) and len(v) > self.affordable
        ]
        self._passes = {k: v for k, v in passes.items() if k not in large[:-2]}
        return value

    def reduce(self, part: Callable[[Chunk], R]) -> R:
        """The sum of `part` over the blocks: one pass over the rows."""
        return part(self.chunk)

    def columns(self, penalized: bool = False) -> Columns:
        """The constant takes the place of the intercept, or of one column that stands in for it.

        A penalty must treat all of a full set of dummies alike, so it keeps them all.
        """
        used = np.arange(self.q + 1)
        if self.recipe.constant is None:
            return Columns(used[1:], self.recipe.alias_blocks)
        (stand_ins,) = np.nonzero(self.recipe.constant)
        if len(stand_ins) == 1 or not penalized:
            used = np.delete(used, 1 + stand_ins[0])
        return Columns(used, self.recipe.alias_blocks)

    def params(self, coefs: Floats, origin: bool = True) -> Floats:
        """(..., q) coefficients of the design's own columns. A direction has no `origin`."""
        if self.recipe.constant is None:
            return coefs[..., 1:]
        intercept = coefs[..., 0] - coefs @ self.shift[:-1] + origin * self.shift[-1]
        return coefs[..., 1:] + intercept[..., None] * self.recipe.constant

    def membership(self, cells: Cells) -> Membership:
        return self._remembered(cells, lambda: Membership(self.chunk.labels(cells), cells.count))

    def adopt(self, other: Data, cells: Cells) -> None:
        """Take over the membership of `cells` from another sample of the same rows."""
        self._remembered(cells, lambda: other.membership(cells))

    def sizes(self, cells: Cells) -> Ints:
        return self.membership(cells).sizes

    @cached_property
    def affordable(self) -> int:
        """How many cells' moments may be held at once: 64 MB, or a twentieth of the design."""
        levels = sum(len(factor.levels) for factor in self.recipe.factors)
        return max(2**23, self.n * self.q // 20) // ((self.q + 2) ** 2 + 2 * levels + 2)

    def shares(self, cells: Cells) -> bool:
        """Whether to hold all these cells' moments. A few may weigh as much as the design does,
        since the other way is a pass over the rows for each.
        """
        few = self.in_memory and cells.count <= min(128, self.n // (self.q + 2))
        return few or cells.count <= self.affordable

    def cell_moments(self, cells: Cells, rooted: bool, edges: Ints | None = None) -> Moments:
        """The moments of each cell, or of each run of cells between `edges`."""
        if isinstance(cells, Restricted) and edges is None:
            # One pass over pairs of cells serves every outer training set of nested CV.
            crossed = Crossed(cells.outer, cells.inner)
            if self.shares(crossed):
                pairs = self.cell_moments(crossed, rooted).reshape(cells.outer.count, cells.count)
                runs = cells.start[None], cells.length[None]
                return self._remembered((cells, rooted), lambda: pairs.total_of_ranges(*runs)[0])

        def part(chunk: Chunk) -> Moments:
            labels = chunk.labels(cells)
            if edges is None:
                return chunk.rows().moments(rooted, labels, cells.count)
            runs = np.searchsorted(edges, labels, side="right") - 1
            return chunk.rows().moments(rooted, runs, len(edges) - 1)

        if edges is not None and len(edges) > 2 + self.affordable // REMEMBERED_PASSES:
            return self.reduce(part)
        key = (cells, rooted, None if edges is None else edges.tobytes())
        return self._remembered(key, lambda: self.reduce(part))

    def split_moments(self, round_: Round, rooted: bool) -> tuple[Moments, Moments]:
        """The moments of each split's training rows, and of its validation rows."""
        count, held, window = round_.cells.count, round_.held, round_.window
        if self.shares(round_.cells) and count <= 1000 + 4 * held.size:
            cells = self.cell_moments(round_.cells, rooted)
        else:  # cells that these splits never tell apart are merged as they are read
            marks = [np.array([0, count]), held.ravel(), held.ravel() + 1]
            edges = np.unique(np.concatenate(marks if window is None else [*marks, window.ravel()]))
            cells = self.cell_moments(round_.cells, rooted, edges)
            held = np.searchsorted(edges, held)
            window = None if window is None else np.searchsorted(edges, window)
        training = cells.total_of_ranges(*training_runs(held, window, len(cells)))
        if held.shape[1] <= 1:
            return training, cells[as_slice(held.ravel())]
        return training, cells.total_of_ranges(held, np.ones_like(held))
