"""One cross-validation, from which results and inference read."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeVar

import numpy as np

from regcv.arrays import Floats, Ints
from regcv.data.chunk import Chunk
from regcv.data.data import Data
from regcv.solvers.path import Path
from regcv.splits import Splits
from regcv.validate.driver import cross_validate, validation_errors, validation_rows
from regcv.validate.scores import Scores
from regcv.validate.scoring import losses

R = TypeVar("R")


@dataclass(frozen=True, eq=False)
class Run:
    """A learner on some splits. Everything is computed on first use.

    The row-level arrays have an entry for each held-out prediction, one split after another.
    """

    data: Data
    splits: Splits
    path: Path  # for nested CV, the one that tuning on all rows chose
    nested: tuple[Scores, Floats] | None = None  # see tuning.nested

    @cached_property
    def scores(self) -> Scores:
        if self.nested is not None:
            return self.nested[0]
        return cross_validate(self.data, self.splits.rounds, self.path)

    def local(self, chunk: Chunk) -> Run:
        """This run on one block of the sample: its row-level arrays cover that block's rows."""
        if self.data.in_memory:
            return self
        data = self.data.local(chunk)
        rows = [r.sizes(data.sizes(r.cells))[1] for r in self.splits.rounds]
        run = replace(self, data=data)
        vars(run)["scores"] = replace(self.scores, test_rows=np.concatenate(rows))
        return run

    def reduce(self, part: Callable[[Run], R]) -> R:
        """The sum of `part` over the blocks, each seen as a run."""
        return self.data.reduce(self.on_chunks(part))

    def on_chunks(self, part: Callable[[Run], R]) -> Callable[[Chunk], R]:
        self.scores  # noqa: B018  (computed here, once, and not by each block)
        return lambda chunk: part(self.local(chunk))

    @property
    def coefs(self) -> Floats:
        """(S, q + 1) each split's coefficients."""
        coefs = self.scores.coefs
        if coefs is None:
            coefs = cross_validate(self.data, self.splits.rounds, self.path, coefs=True).coefs
        assert coefs is not None
        return coefs

    @cached_property
    def rows(self) -> Ints:
        return validation_rows(self.data, self.splits.rounds)

    @cached_property
    def errors(self) -> Floats:
        """y less the prediction, which for a binary response is on the link scale."""
        return validation_errors(self.data, self.splits.rounds, self.scores)

    @property
    def split(self) -> Ints:
        return np.repeat(np.arange(len(self.scores)), self.scores.test_rows)

    @property
    def observed(self) -> Floats:
        return self.data.design.response[self.rows]

    def response(self, index: Floats) -> Floats:
        """From the link scale to the response's."""
        return self.path.family.mean(index)

    @property
    def predicted(self) -> Floats:
        return self.response(self.observed - self.errors)

    @property
    def losses(self) -> Floats:
        return losses(self.errors, self.observed, self.path.family)

    @property
    def weights(self) -> Floats:
        """The rows' weights, less leave-pair-out's bias towards the rarer class."""
        weights = self.data.chunk.rows(self.rows).weights
        if self.splits.kind == "pairs":
            return weights / np.bincount(self.rows)[self.rows]
        return weights

    @property
    def total_weight(self) -> float:
        """The sum of `weights` over all blocks."""
        weights = self.weights if self.splits.kind == "pairs" else self.scores.test_weight
        return float(weights.sum())

    def mean(self, values: Callable[[Run], Floats]) -> float:
        """The weighted mean over all held-out predictions of a row-level array."""
        return float(self.reduce(lambda run: run.weights @ values(run)) / self.total_weight)

    @property
    def loss(self) -> float:
        """The mean of `losses`."""
        if self.splits.kind == "pairs":
            return self.mean(lambda run: run.losses)
        return float(self.scores.loss[0])

    def by_row(self, values: Floats) -> Floats:
        """(n,) the mean of each row's held-out `values`; NaN for a row never validated."""
        times = np.bincount(self.rows, minlength=self.data.n)
        return np.bincount(self.rows, values, self.data.n) / np.where(times, times, np.nan)
