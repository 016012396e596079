"""The fit to all rows."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

import numpy as np

from regcv.arrays import Floats
from regcv.data.absorber import Effects
from regcv.data.data import Data
from regcv.data.moments import split_moments
from regcv.linalg.columns import Columns
from regcv.linalg.moments import Moments, with_qr_fallback
from regcv.model.model import FactorEffects, Model
from regcv.runtime import single_threaded_blas
from regcv.solvers import LeastSquares, unpenalized_path
from regcv.solvers.least_squares import refined
from regcv.solvers.path import Fit, Path, apply_in_form
from regcv.splits import Round
from regcv.splits.cells import Cells
from regcv.validate.scoring import training_loss
from regcv.validate.shortcuts.merged_moments import moments_suffice

R = TypeVar("R")

# Extended precision has no BLAS, so only designs of up to this many numbers are refined.
REFINABLE = 500_000


def on_all_rows(
    data: Data, cells: Cells, path: Path, compute: Callable[[Any], R]
) -> tuple[R, Effects]:
    """Apply `compute` to all the rows of some cells, in the form that `path.fit` takes.

    Passing the splits' cells reuses their moments. Also returns the effects that were removed.
    """
    whole = Round.whole(cells)
    with single_threaded_blas():
        if moments_suffice(data, path):
            found = with_qr_fallback(lambda rooted: compute(split_moments(data, whole, rooted)[0]))
            return found, Effects()
        index = data.membership(cells).training(whole)
        rows, effects = data.chunk.trained_on(index, path.invariance)
        return apply_in_form(rows, path.form(len(rows), data.q), compute), effects


class _Solution(NamedTuple):
    fit: Fit
    level_weights: Floats
    loss: Floats


@dataclass(frozen=True, eq=False)
class FinalFit:
    """The L candidates of a path, fitted to all the rows of `cells`, on first use."""

    data: Data
    cells: Cells
    path: Path

    @cached_property
    def _solved(self) -> tuple[_Solution, Effects]:
        def solve(training: Any) -> _Solution:
            fit = self.path.fit(training)
            tally = training.tally[0] if isinstance(training, Moments) else training.tally()[0]
            loss = training_loss(self.data.family, training, fit)
            return _Solution(fit, tally[1, 1:], loss / tally[1, 0])

        return on_all_rows(self.data, self.cells, self.path, solve)

    @property
    def fit(self) -> Fit:
        return self._solved[0].fit

    @property
    def level_weights(self) -> Floats:
        """The total weight at each level of the formula's factors."""
        return self._solved[0].level_weights

    @property
    def loss(self) -> float:
        """The first candidate's mean loss on these rows."""
        return float(self._solved[0].loss[0])

    @property
    def effects(self) -> Effects:
        return self._solved[1]

    @property
    def coefs(self) -> Floats:
        """(L, q + 1) coefficients of the shifted columns."""
        return self.effects.with_intercept(self.fit.coefs[0])

    @cached_property
    def params(self) -> Floats:
        """(L, q) coefficients of the design's own columns."""
        data, coefs = self.data, self.coefs
        plain = isinstance(self.path, LeastSquares) and not (data.absorber or data.has_offset)
        if plain and data.in_memory and data.n * data.q <= REFINABLE:
            root, design = self._shifted_root(data.columns()), data.design
            exact = refined(coefs[0], root, design.matrix, design.response, data.chunk.rows())
            coefs = exact[None]
        return data.params(coefs).astype(float, copy=False)

    def model(self, formula: str) -> Model:
        """The first candidate, as a model that no longer needs the data."""
        data, coefs = self.data, self.coefs[0]
        by_level = self.effects.by_level(coefs)
        effects = tuple(
            FactorEffects(replace(key, values=np.empty(0, np.intp)), by_level[levels])
            for key, levels in data.absorber.positions()
        )
        origin, level = data.shift[1:-1], float(coefs[0] + data.shift[-1])
        return Model(
            formula, data.recipe, data.family, origin, coefs[1:], level, self.level_weights, effects
        )

    def covariance_root(self, columns: Columns) -> Floats:
        """A (q, rank) matrix W such that W Wᵀ inverts the information about `params`.

        It is that of the unpenalised fit on `columns`, with weights scaled to a mean of 1.
        """
        root = self._shifted_root(columns)
        root[0] -= self.effects.means(self.data.q + 2)[:-1] @ root
        return self.data.params(root.T, origin=False).T

    def _shifted_root(self, columns: Columns) -> Floats:
        path = unpenalized_path(columns, self.data.family)
        return on_all_rows(
            self.data, self.cells, path, lambda rows: path.covariance_root(rows, self.coefs[0])
        )[0]
