"""A likelihood with absorbed fixed effects.

The effects are further coefficients, one for each level, which follow the k slopes and take the
place of the constant. With D for their dummies and W for the rows' curvatures, the Hessian is

    [ XᵀW X   XᵀW D ]
    [ DᵀW X   DᵀW D ]

A Newton step eliminates the effects. What is left for the slopes is the cross-products of X after
its weighted regression on D, which is the within transformation with the working weights.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from regcv.arrays import Floats, Ints, Mask
from regcv.families.family import Family
from regcv.linalg.effects import Factors
from regcv.linalg.matrix import Matrix
from regcv.linalg.moments import Moments
from regcv.linalg.passes import Passes
from regcv.linalg.rows import BATCH_SIZE, Rows, as_slice
from regcv.runtime import cached_property, checkpoint
from regcv.solvers.likelihood import Hessian, Likelihood, TrainingSets

# A column is aliased if the effects and the earlier columns explain all but this share of it.
ALIASED = 1e-10
# A row's working weight is raised to at least this share of the total at its levels. If a row with
# less were the only link between two sets of levels, the effects could not be solved for.
LEAST_SHARE = 1e-10
# The error of a regression on the effects enters the slopes' Hessian as its square.
HESSIAN_TOLERANCE = 1e-7
# The next Newton step corrects the error of this one, so it needs only a few digits.
STEP_TOLERANCE = 1e-4


def likelihood_of(
    sets: TrainingSets, used: Ints, family: Family, factors: Factors, pseudo: Floats | None = None
) -> Likelihood:
    """Return the `Likelihood` of some training sets. With absorbed `factors`, pass only one set."""
    if len(factors):
        return AbsorbedLikelihood(sets, used, family, pseudo, factors)
    return Likelihood(sets, used, family, pseudo)


class AbsorbedLikelihood(Likelihood):
    def __init__(
        self,
        sets: TrainingSets,
        used: Ints,
        family: Family,
        pseudo: Floats | None,
        factors: Factors,
    ) -> None:
        super().__init__(sets, used, family, pseudo)
        self.factors, self.index = factors, as_slice(sets.rows.index)
        self.positions = np.append(used, len(sets.rows.shift) - 1 + np.arange(factors.levels))

    def on(self, rows: Rows, used: Ints) -> Likelihood:
        return AbsorbedLikelihood(TrainingSets.whole(rows), used, self.family, None, self.factors)

    @cached_property
    def own_factors(self) -> Factors:
        """The absorbed factors' level numbers on just these rows, looked up once for all passes."""
        codes = [codes[self.index].astype(np.intp) for codes in self.factors.codes]
        return Factors(codes, self.factors.sizes)

    def batched(self, results: int) -> Passes:
        return _OneBatch(self.regressors, self.own_factors)

    def without_slopes(self) -> Floats:
        """Return starting coefficients: zero slopes, and effects from proportional fitting.

        Each factor in turn has its effects moved so that its levels' fitted means approach the
        observed ones, for two rounds.
        """
        factors, family, y = self.own_factors, self.family, self.responses.y
        coefs = np.zeros(len(self.positions))
        effects, eta = coefs[len(self.used) :], self.responses.predictor(np.zeros(len(y)))
        for f in 2 * list(range(len(factors))):
            codes, size = factors.codes[f], factors.sizes[f]
            sums = [np.bincount(codes, self.weights * v, size) for v in (1, y, family.mean(eta))]
            known, change = np.minimum(sums[1], sums[2]) > 0, np.zeros(size)
            weight, observed, fitted = (values[known] for values in sums)
            change[known] = family.link(observed / weight) - family.link(fitted / weight)
            effects[factors.slices[f]] += change
            eta = eta + change[codes]
        return coefs

    def hessian(self, second: Floats) -> Hessian:
        weights, factors = second * self.weights, self.own_factors
        if len(factors) > 1 and weights.min() < LEAST_SHARE * weights.sum():
            totals = factors.at_rows(slice(None), factors.sums(slice(None), weights[None]))[:, 0]
            weights = np.maximum(weights, LEAST_SHARE * totals * (weights > 0))
        return _Hessian(self, weights)

    def in_empty_levels(self) -> Mask:
        factors, side = self.own_factors, self.family.open_side(self.responses.y)
        if not (side < 0).any():
            return super().in_empty_levels()
        empty = factors.sums(slice(None), (side >= 0)[None].astype(float)) == 0
        return factors.at_rows(slice(None), empty * 1.0)[:, 0] > 0

    def identify_effects(self, coefs: Floats) -> None:
        effects = coefs[len(self.used) :]
        if len(self):
            self.factors.equations(self.index, self.weights).identify(effects[:, None])

    def fill_empty_levels(self, coefs: Floats) -> None:
        factors, family = self.own_factors, self.family
        mean = family.mean(self.responses.predictor(self.linear(coefs)))
        values = np.array([np.ones(len(self)), self.responses.y, mean]) * self.weights
        weight, observed, fitted = factors.sums(slice(None), values).T
        (empty,) = np.nonzero((weight > 0) & (observed == 0))
        wanted = family.baseline_predictor(observed[empty], weight[empty] / self.one_observation)
        coefs[len(self.used) + empty] += wanted - family.link(fitted[empty] / weight[empty])


class _WithDummies:
    """The regressors X beside the absorbed factors' dummies D, as a `Matrix`. D is never built."""

    def __init__(self, regressors: Rows, factors: Factors) -> None:
        self.regressors, self.factors = regressors, factors
        self.slopes, self.columns = Passes(regressors), len(regressors.shift)

    def at(self, rows: slice) -> Matrix:
        factors = Factors([codes[rows] for codes in self.factors.codes], self.factors.sizes)
        return _WithDummies(self.regressors.at(self.regressors.index[rows]), factors)

    def times(self, coefs: Floats) -> Floats:
        slopes = coefs[:, : self.columns]
        product = self.factors.at_rows(slice(None), coefs[:, self.columns :].T).T

        def add(part: slice, matrix: Matrix) -> Floats:
            product[:, part] += matrix.times(slopes)
            return np.zeros(())

        self.slopes.total(add)
        return product

    def transpose_times(self, values: Floats) -> Floats:
        slopes = self.slopes.total(lambda part, matrix: matrix.transpose_times(values[:, part]))
        return np.hstack([slopes, self.factors.sums(slice(None), values).T])

    def largest(self) -> Floats:
        slopes = self.slopes.total(lambda part, matrix: matrix.largest(), np.maximum)
        return np.append(slopes, np.ones(self.factors.levels))


class _OneBatch(Passes):
    """`Passes` with all rows in one batch, since each batch would need a total for every level."""

    def __init__(self, regressors: Rows, factors: Factors) -> None:
        self.parts = [slice(None)]
        self._matrix = _WithDummies(regressors, factors)

    def total(
        self,
        term: Callable[[slice, Matrix], Floats],
        add: Callable[[Floats, Floats], Floats] = operator.add,
    ) -> Floats:
        return term(slice(None), self._matrix)


class _Hessian(Hessian):
    def __init__(self, likelihood: AbsorbedLikelihood, weights: Floats) -> None:
        super().__init__(likelihood, weights)
        self._equations = likelihood.factors.equations(likelihood.index, weights)
        self._columns, self._floor = len(likelihood.used), 1e-26 * weights.sum()
        self._sums = np.empty((likelihood.factors.levels, self._columns))  # DᵀW X
        squares: Any = np.empty(self._columns)
        step = max(4 * BATCH_SIZE // len(weights), 1)
        for first in range(0, self._columns, step):
            some = np.arange(first, min(first + step, self._columns))
            columns = likelihood.regressors.only(some).dense()
            weighted = columns * weights
            squares[some] = np.vecdot(weighted, columns)
            self._sums[:, some] = likelihood.own_factors.sums(slice(None), weighted)
        self._on_effects = self._equations.solve(self._sums, HESSIAN_TOLERANCE, 1e-20 * squares)
        self._squares, self._factors = squares, likelihood.own_factors

    def moments(self, rooted: bool) -> Moments:
        """Return the slopes' Hessian with the effects partialled out, as a Cholesky factor.

        It is held in rooted `Moments`. A column's pivot is exactly 0 if the effects and the earlier
        columns explain it.
        """
        count, regressors = self._columns, self.likelihood.regressors
        within, root = np.zeros((count, count)), np.zeros((count + 1, count + 1))
        step = max(BATCH_SIZE // (2 + 2 * count), 256)
        for part in (slice(i, i + step) for i in range(0, len(regressors), step)):
            checkpoint()
            z = regressors.at(regressors.index[part]).dense()
            z -= self._factors.at_rows(part, self._on_effects).T
            z *= np.sqrt(self.weights[part])
            within += z @ z.T
        for j in range(count):  # Cholesky's method, which passes over the aliased columns
            column = within[j:, j] - root[j:count, :j] @ root[j, :j]
            if within[j, j] <= ALIASED * self._squares[j]:
                root[j] = 0
            elif column[0] > ALIASED * self._squares[j]:
                root[j:count, j] = column / np.sqrt(column[0])
        tally = np.array([[[len(regressors)], [self.weights.sum()]]])
        return Moments(root[None], True, tally, np.zeros(count + 1))

    def for_slopes(self, gradient: Floats) -> Floats:
        return gradient[: self._columns] - gradient[self._columns :] @ self._on_effects

    def whole_step(self, slopes: Floats, gradient: Floats) -> Floats:
        alone = self._equations.solve(gradient[self._columns :, None], STEP_TOLERANCE, self._floor)
        return np.append(slopes, -alone[:, 0] - self._on_effects @ slopes)

    def null_directions(self) -> Floats:
        slopes = super().null_directions()
        # Rounding error in these sums, which may nearly cancel, must not be solved for.
        bound = np.abs(self._sums) @ np.abs(slopes)
        floor = 1e-26 * np.sum(bound**2 / np.maximum(self._equations.weights, 1e-300)[:, None])
        return np.vstack([slopes, -self._equations.solve(self._sums @ slopes, floor=floor)])
