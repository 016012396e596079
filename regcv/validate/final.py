"""The fit to all rows."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple, TypeVar

import numpy as np

from regcv.arrays import Codes, Floats
from regcv.data.data import Data
from regcv.data.effects import Effects
from regcv.data.moments import split_moments
from regcv.data.periods import TimeFactor
from regcv.linalg.moments import Moments, with_qr_fallback
from regcv.linalg.rows import Rows
from regcv.model.model import FactorEffects, Model
from regcv.runtime import cached_property, single_threaded_blas
from regcv.solvers import LeastSquares
from regcv.solvers.least_squares import refined
from regcv.solvers.path import Fit, Path, apply_in_form
from regcv.splits import Round
from regcv.splits.cells import Cells
from regcv.validate.scoring import predictor_of, training_loss
from regcv.validate.shortcuts.merged_moments import moments_suffice
from regcv.validate.unseen import weights_for_unseen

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
    loss: float


@dataclass(frozen=True, eq=False)
class FinalFit:
    """The L candidates of a path, fitted to all the rows of `cells`, on first use."""

    data: Data
    cells: Cells
    path: Path

    @cached_property
    def _solved(self) -> tuple[_Solution, Effects]:
        def solve(training: Any) -> _Solution:
            fit_once = partial(self.path.fit, training)
            # A likelihood's splits start from the fit to all rows, so it may be at hand.
            whole = isinstance(training, Rows) and len(training) == self.data.n
            fit = self.data.cache.get(self.path, fit_once) if whole else fit_once()
            tally = training.tally[0] if isinstance(training, Moments) else training.tally()[0]
            single = self.path.candidates == 1
            loss = training_loss(self.data.family, training, fit)[0] if single else np.nan
            return _Solution(fit, tally[1, 1:], float(loss / tally[1, 0]))

        solution, effects = on_all_rows(self.data, self.cells, self.path, solve)
        if (fitted := solution.fit.effects) is not None:
            index = self.data.membership(self.cells).training(Round.whole(self.cells))
            effects = self.data.absorber.after_fit(effects, fitted, self.data.chunk.rows(index))
        return solution, effects

    @property
    def fit(self) -> Fit:
        return self._solved[0].fit

    @property
    def level_weights(self) -> Floats:
        """The total weight at each level of the formula's factors."""
        return self._solved[0].level_weights

    @property
    def loss(self) -> float:
        """The mean loss on these rows, if the path has one candidate."""
        return self._solved[0].loss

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
            ols, design = self.path, data.design
            assert isinstance(ols, LeastSquares)
            root = on_all_rows(data, self.cells, ols, lambda m: ols.covariance_root(m, coefs[0]))[0]
            exact = refined(coefs[0], root, design.matrix, design.response, data.chunk.rows())
            coefs = exact[None]
        return data.params(coefs).astype(float, copy=False)

    def model(self, formula: str) -> Model:
        """The first candidate, as a model that no longer needs the data."""
        data, coefs = self.data, self.coefs[0]
        by_level, periods = self.effects.by_level(coefs), data.absorber.periods
        effects = [
            _factor_effects(key, by_level[levels], periods.get(key.name))
            for key, levels in data.absorber.positions()
        ]
        origin, level = data.shift[1:-1], float(coefs[0] + data.shift[-1])
        weights = weights_for_unseen(data, self.level_weights)
        fitted = origin, coefs[1:], level, weights, tuple(effects)
        return Model(formula, data.recipe, data.family, *fitted, data.classes)

    def predictor(self, rows: Rows) -> Floats:
        """The first candidate's linear predictor, on the scale of ``rows.response()``."""
        coefs = self.fit.coefs[0]
        return (predictor_of(rows, coefs) + self.effects.in_predictor(rows.index, coefs))[:, 0]


def _factor_effects(key: Codes, values: Floats, time: TimeFactor | None) -> FactorEffects:
    """One factor's effects without its rows, and those that a new period is to get."""
    effects = FactorEffects(replace(key, values=np.empty(0, np.intp)), values)
    if time is None:
        return effects
    latest = time.latest(np.ones(len(values), bool))
    if time.groups is None:
        return replace(effects, latest=int(latest[0]))
    return replace(effects, latest_by_group=_factor_effects(time.groups, values[latest], None))
