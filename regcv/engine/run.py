"""One cross-validation, from which results and inference read."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeVar

import numpy as np

from regcv.arrays import Floats, Ints
from regcv.engine.block import Block
from regcv.engine.loop import cross_validate, validation_errors, validation_rows
from regcv.engine.outcome import Outcome
from regcv.engine.sample import Sample
from regcv.engine.scoring import losses
from regcv.solvers.learner import Learner
from regcv.solvers.links import LINKS
from regcv.splits import Splits

R = TypeVar("R")


@dataclass(frozen=True, eq=False)
class Run:
    """A learner on some splits. Everything is computed on first use.

    The row-level arrays have an entry for each held-out prediction, one split after another.
    """

    sample: Sample
    splits: Splits
    learner: Learner  # for nested CV, the one that tuning on all rows chose
    nested: tuple[Outcome, Floats] | None = None  # see tuning.nested

    @cached_property
    def outcome(self) -> Outcome:
        if self.nested is not None:
            return self.nested[0]
        return cross_validate(self.sample, self.splits.rounds, self.learner)

    def local(self, block: Block) -> Run:
        """This run on one block of the sample: its row-level arrays cover that block's rows."""
        if self.sample.in_memory:
            return self
        sample = self.sample.local(block)
        rows = [r.sizes(sample.sizes(r.cells))[1] for r in self.splits.rounds]
        run = replace(self, sample=sample)
        vars(run)["outcome"] = replace(self.outcome, test_rows=np.concatenate(rows))
        return run

    def total(self, part: Callable[[Run], R]) -> R:
        """The sum of `part` over the blocks, each seen as a run."""
        return self.sample.total(self.on_blocks(part))

    def on_blocks(self, part: Callable[[Run], R]) -> Callable[[Block], R]:
        self.outcome  # noqa: B018  (computed here, once, and not by each block)
        return lambda block: part(self.local(block))

    @property
    def coefs(self) -> Floats:
        """(S, q + 1) each split's coefficients."""
        coefs = self.outcome.coefs
        if coefs is None:
            coefs = cross_validate(self.sample, self.splits.rounds, self.learner, coefs=True).coefs
        assert coefs is not None
        return coefs

    @cached_property
    def rows(self) -> Ints:
        return validation_rows(self.sample, self.splits.rounds)

    @cached_property
    def errors(self) -> Floats:
        """y less the prediction, which for a binary response is on the link scale."""
        return validation_errors(self.sample, self.splits.rounds, self.outcome)

    @property
    def split(self) -> Ints:
        return np.repeat(np.arange(len(self.outcome)), self.outcome.test_rows)

    @property
    def observed(self) -> Floats:
        return self.sample.design.response[self.rows]

    def response(self, index: Floats) -> Floats:
        """From the link scale to the response's."""
        return index if self.learner.link is None else LINKS[self.learner.link].probability(index)

    @property
    def predicted(self) -> Floats:
        return self.response(self.observed - self.errors)

    @property
    def losses(self) -> Floats:
        return losses(self.errors, self.observed, self.learner.link)

    @property
    def weights(self) -> Floats:
        """The rows' weights, less leave-pair-out's bias towards the rarer class."""
        weights = self.sample.block.rows(self.rows).weights
        if self.splits.kind == "pairs":
            return weights / np.bincount(self.rows)[self.rows]
        return weights

    @property
    def total_weight(self) -> float:
        """The sum of `weights` over all blocks."""
        weights = self.weights if self.splits.kind == "pairs" else self.outcome.test_weight
        return float(weights.sum())

    def mean(self, values: Callable[[Run], Floats]) -> float:
        """The weighted mean over all held-out predictions of a row-level array."""
        return float(self.total(lambda run: run.weights @ values(run)) / self.total_weight)

    @property
    def loss(self) -> float:
        """The mean of `losses`."""
        if self.splits.kind == "pairs":
            return self.mean(lambda run: run.losses)
        return float(self.outcome.loss[0])

    def by_row(self, values: Floats) -> Floats:
        """(n,) the mean of each row's held-out `values`; NaN for a row never validated."""
        times = np.bincount(self.rows, minlength=self.sample.n)
        return np.bincount(self.rows, values, self.sample.n) / np.where(times, times, np.nan)
