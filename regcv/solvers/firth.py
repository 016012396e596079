"""Firth's fit, for a training set whose likelihood has no maximum.

It maximises the likelihood times the Jeffreys prior, which is the square root of the determinant
of the expected information Xᵀ W X. The result is finite, and does not depend on units or
contrasts. In a table of groups it adds half a success and half a failure to each group of a
logit, and half a count to each group of a Poisson model.

With leverages h and information weights w(η), the log prior has the derivative
h_i (log w)'(η_i) / 2 in row i's linear predictor. The family says what weight counts as one
observation, so that the strength of the prior does not depend on the units of weights or amounts.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from regcv.arrays import Floats, Mask
from regcv.families.family import Family
from regcv.linalg.matrix import Matrix
from regcv.linalg.passes import Passes
from regcv.linalg.span import Span
from regcv.solvers.likelihood import Likelihood, relative_moves
from regcv.solvers.newton import Step, newton

TOLERANCE = 1e-10  # of every row's linear predictor
# The exact Hessian has a term for every pair of rows. It is summed over this many rows of the
# highest leverage, which hold nearly all of it. The rest affects only the number of steps.
PAIRED_ROWS = 400
PAIRED_COLUMNS = 400  # with more columns than this, those terms cost more than the steps they save


class FirthFit(NamedTuple):
    coefs: Floats  # (k,)
    linear: Floats  # (n,) the regressors times `coefs`
    leverage_per_weight: Floats  # (n,)


def firth(likelihood: Likelihood, start: Floats, unit: float) -> FirthFit | None:
    """Return Firth's bias-reduced fit, or None if it did not converge. No column may be aliased.

    The objective can have more than one local minimum, so `start` must come from the training
    rows alone. A row of weight `unit` counts as one observation.
    """
    stepper = _FirthStepper(likelihood, start, unit)
    # The objective is not convex, so even short steps are checked against it.
    if not newton(stepper, np.ones(1, bool), TOLERANCE, safe_move=1e-3)[0]:
        return None
    return FirthFit(stepper.coefs, stepper.linear, stepper.leverage_per_weight)


def pseudo_observations(family: Family, eta: Floats, leverage_per_weight: Floats) -> Floats:
    """Return the weights of extra observations that make maximum likelihood give Firth's fit.

    The result is (2, n): the fractions of each row's weight to add with a response of 0 and with a
    response of 1. `eta` is the linear predictor of Firth's fit. The extra observations keep a
    penalised fit finite when its unpenalised columns separate the rows, and leave its objective
    convex. For a logit, each weighs half the row's leverage.
    """
    if_zero, if_one = (family.first_derivative(eta, np.full(eta.shape, y)) for y in (0.0, 1.0))
    ones = (if_zero + family.log_information_derivatives(eta)[0] / 2) / (if_zero - if_one)
    return leverage_per_weight * np.array([1 - ones, ones])


class _FirthStepper:
    def __init__(self, likelihood: Likelihood, start: Floats, unit: float) -> None:
        self.likelihood, self.family, self.unit = likelihood, likelihood.family, unit
        self.coefs, self.linear = start, likelihood.linear(start)
        sparse = likelihood.regressors.has_sparse_moments  # dense leverages take k numbers a row
        self._passes = Passes(likelihood.regressors, 0 if sparse else len(start))
        self._close = False
        self._last_information: tuple[Floats, Floats, Span] | None = None

    def _information(self, linear: Floats) -> tuple[Floats, Span]:
        """Return the rows' (n,) Fisher weights W at `linear`, and the factorisation of Xᵀ W X."""
        last = self._last_information
        if last is None or not np.array_equal(last[0], linear):
            weights = self.family.information(self.likelihood.responses.predictor(linear))
            last = linear, weights, self.likelihood.hessian(weights).span
            self._last_information = last
        return last[1:]

    def propose(self, live: Mask, rates: Floats) -> Step:
        likelihood, (information, span) = self.likelihood, self._information(self.linear)
        if not span.kept.all():
            return Step(np.ones(1), np.zeros(1), abandoned=live)
        eta = likelihood.responses.predictor(self.linear)
        first, second = likelihood.responses.derivatives(self.linear)
        slope, bend = self.family.log_information_derivatives(eta)
        per_weight = self.leverage_per_weight = information * self.unit

        def term(part: slice, matrix: Matrix) -> Floats:
            per_weight[part] *= span.leverages(matrix)
            score = first[part] - per_weight[part] * slope[part] / 2
            return matrix.transpose_times((score * likelihood.weights[part])[None])[0]

        gradient = self._passes.total(term)
        # With the leverages held fixed, the curvature is at least the true one, so steps are safe.
        bound = likelihood.hessian(second + per_weight * np.maximum(-bend, 0) / 2).span
        if self._close and len(gradient) <= PAIRED_COLUMNS:
            root = bound.whitener[0]
            pairs = self._from_pairs(span.whitener[0], root, information, slope)
            values, vectors = np.linalg.eigh(pairs)
            root = root @ vectors
            self._step = -root @ (gradient @ root / np.maximum(np.abs(1 - values), 0.01))
        else:
            self._step = -bound.solve(gradient[None])[0]
        self._change = likelihood.linear(self._step)
        size = relative_moves(self._change, self.linear).max(keepdims=True)
        self._close |= bool(size[0] < 0.3)
        return Step(size, size, noise=1e-6)

    def _from_pairs(
        self, whitener: Floats, root: Floats, information: Floats, slope: Floats
    ) -> Floats:
        """Return the (k, k) amount by which the Hessian falls because the leverages change too.

        It is summed over pairs of the rows of highest leverage, and is expressed in the basis whose
        vectors are the columns of `root`.
        """
        regressors, weights = self.likelihood.regressors, self.likelihood.weights
        top = np.sort(np.argsort(self.leverage_per_weight * weights)[-PAIRED_ROWS:])
        matrix = regressors.at(regressors.index[top]).matrix()
        whitened = matrix.times(whitener.T) * np.sqrt(information[top] * weights[top])
        squares = (whitened.T @ whitened) ** 2  # of the entries of the hat matrix
        moves = matrix.times(root.T) * slope[top]
        return (moves * squares.sum(axis=0) - moves @ squares) @ moves.T * (self.unit / 2)

    def objective(self, which: Mask, lengths: Floats) -> Floats:
        linear = self.linear + lengths[0] * self._change
        span = self._information(linear)[1]
        if not span.kept.all():
            return np.full(1, np.inf)
        return self.likelihood.value_at(linear) - self.unit * span.log_determinant / 2

    def move(self, live: Mask, lengths: Floats | None) -> None:
        if live[0]:
            length = 1.0 if lengths is None else lengths[0]
            self.coefs = self.coefs + length * self._step
            self.linear = self.linear + length * self._change
