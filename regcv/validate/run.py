"""One model on one set of splits, with its held-out rows."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np

from regcv.arrays import Floats, Ints
from regcv.data.chunk import Chunk
from regcv.data.data import Data
from regcv.families.family import Family
from regcv.linalg.effects import Factors
from regcv.runtime import cached_property
from regcv.solvers import unpenalized_path
from regcv.solvers.path import Path
from regcv.splits import Splits
from regcv.validate.driver import cross_validate
from regcv.validate.scores import Scores
from regcv.validate.scoring import validation_rows, with_predictor

R = TypeVar("R")


@dataclass(frozen=True, eq=False)
class Run:
    """A path with a single candidate, cross-validated. Everything is computed on first use.

    The arrays from `rows` on have an entry for each held-out prediction, one split after another.
    They need the rows in memory, so code that also serves Dask reads them inside `reduce`.
    """

    data: Data
    splits: Splits
    path: Path
    # Under nested CV each split chose its own model, and `path` is the choice made on all rows.
    nested: Scores | None = None

    @property
    def family(self) -> Family:
        return self.data.family

    @cached_property
    def scores(self) -> Scores:
        if self.nested is not None:
            return self.nested
        return cross_validate(self.data, self.splits.rounds, self.path)

    @property
    def coefs(self) -> Floats:
        """(S, q + 1) each split's coefficients."""
        coefs = self.scores.coefs
        if coefs is None:
            coefs = cross_validate(self.data, self.splits.rounds, self.path, coefs=True).coefs
        assert coefs is not None
        return coefs

    @cached_property
    def without_regressors(self) -> Run:
        """The model with only an intercept, absorbed effects and offsets, on the same splits."""
        columns = self.data.columns().only(np.zeros(1, np.intp))
        return Run(self.data, self.splits, unpenalized_path(columns, self.family))

    @cached_property
    def with_intercept_only(self) -> Run:
        """The same without the absorbed effects, for a likelihood."""
        columns = replace(self.data.columns(), used=np.zeros(1, np.intp), absorbed=Factors())
        return Run(self.data, self.splits, unpenalized_path(columns, self.family))

    @cached_property
    def training_means(self) -> Floats:
        """(S,) the mean response of each training set, with no offset taken off."""
        if not self.data.has_offset:
            return self.scores.train_mean

        def sums(chunk: Chunk) -> Floats:
            weighted, totals = chunk.rows().weights * chunk.design.response, []
            for round_ in self.splits.rounds:
                count = round_.cells.count
                by_cell = np.bincount(chunk.labels(round_.cells), weighted, count + 1)[:count]
                totals.append(round_.sizes(by_cell)[0])
            return np.concatenate(totals)

        return self.data.reduce(sums) / self.scores.train_weight

    def local(self, chunk: Chunk) -> Run:
        """This run as seen from one chunk: its row-level arrays cover that chunk's rows."""
        data = self.data.local(chunk)
        if data is self.data:
            return self
        rows = [r.sizes(data.sizes(r.cells))[1] for r in self.splits.rounds]
        run = replace(self, data=data)
        vars(run)["scores"] = replace(self.scores, test_rows=np.concatenate(rows))
        vars(run)["training_means"] = self.training_means
        return run

    def reduce(self, part: Callable[[Run], R]) -> R:
        """The sum over the chunks of `part`, which is given the `local` run of each."""
        return self.data.reduce(self.on_chunks(part))

    def on_chunks(self, part: Callable[[Run], R]) -> Callable[[Chunk], R]:
        self.training_means  # noqa: B018  (with the scores: computed here, once, and not by each chunk)
        return lambda chunk: part(self.local(chunk))

    def mean(self, values: Callable[[Run], Floats]) -> float:
        """The weighted mean over all held-out predictions of a row-level array."""
        return float(self.reduce(lambda run: run.weights @ values(run)) / self.total_weight)

    @property
    def total_weight(self) -> float:
        """The sum of `weights` over all chunks."""
        weights = self.weights if self.splits.counts_rows_once else self.scores.test_weight
        return float(weights.sum())

    @property
    def loss(self) -> float:
        """The mean of `losses`: the cross-validated error."""
        if self.splits.counts_rows_once:
            return self.mean(lambda run: run.losses)
        return float(self.scores.loss[0])

    @cached_property
    def rows(self) -> Ints:
        """Which row each prediction is of."""
        return validation_rows(self.data, self.splits.rounds)

    @property
    def split(self) -> Ints:
        """Which split each prediction is from."""
        return np.repeat(np.arange(len(self.scores)), self.scores.test_rows)

    @cached_property
    def predictor(self) -> Floats:
        """The linear predictor, on the scale of `target`."""
        predictor = with_predictor(self.data, self.splits.rounds, self.scores).predictor
        assert predictor is not None
        return predictor

    @property
    def observed(self) -> Floats:
        return self.data.design.response[self.rows]

    @cached_property
    def target(self) -> Floats:
        """The response as it is fitted: for least squares, less a typical value and any offset."""
        return self.data.chunk.rows(self.rows).response()

    @property
    def predicted(self) -> Floats:
        """The expected response."""
        return self.family.mean(self.predictor) + (self.observed - self.target)

    @property
    def errors(self) -> Floats:
        """The response less its prediction."""
        return self.target - self.family.mean(self.predictor)

    @property
    def losses(self) -> Floats:
        return self.family.loss(self.predictor, self.target)

    @property
    def weights(self) -> Floats:
        """The weight of each held-out prediction, which is normally its row's weight.

        If the scheme counts each row once, as leave-pair-out does, that weight is divided by the
        number of splits that validate the row.
        """
        weights = self.data.chunk.rows(self.rows).weights
        if self.splits.counts_rows_once:
            return weights / np.bincount(self.rows)[self.rows]
        return weights

    def by_row(self, values: Floats) -> Floats:
        """(n,) the mean of each row's held-out `values`; NaN for a row never validated."""
        times = np.bincount(self.rows, minlength=self.data.n)
        return np.bincount(self.rows, values, self.data.n) / np.where(times, times, np.nan)
