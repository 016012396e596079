"""Firth's fit, for a training set whose likelihood has no maximum.

It maximises the likelihood times the Jeffreys prior, which is the square root of the determinant
of the expected information Xᵀ W X. The result is finite, and does not depend on units or
contrasts. In a table of groups it adds half a success and half a failure to each group of a
logit, and half a count to each group of a Poisson model.

With leverages h and information weights w(η), the log prior has the derivative
h_i (log w)'(η_i) / 2 in row i's linear predictor. The rows' weights are scaled to a mean of 1 in
the training set, so the strength of the prior does not depend on their units.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from regcv.arrays import Floats, Mask
from regcv.families.family import Family
from regcv.linalg.matrix import Matrix
from regcv.linalg.passes import Passes
from regcv.solvers.likelihood import Likelihood, relative_moves
from regcv.solvers.newton import Step, newton

TOLERANCE = 1e-10  # of every row's linear predictor
# The exact Hessian has a term for every pair of rows. It is summed over this many rows of the
# highest leverage, which hold nearly all of it. The rest affects only the number of steps.
PAIRED_ROWS = 400


class FirthFit(NamedTuple):
    coefs: Floats  # (k,)
    linear: Floats  # (n,) the regressors times `coefs`
    leverage_per_weight: Floats  # (n,)


def firth(likelihood: Likelihood, start: Floats, mean_weight: float) -> FirthFit | None:
    """Firth's fit to columns that are not aliased, or None if it did not converge.

    The objective can have more than one local minimum, so `start` must come from the training
    rows alone. A row of weight `mean_weight` counts as one observation.
    """
    stepper = _FirthStepper(likelihood, start, mean_weight)
    # The objective is not convex, so even short steps are checked against it.
    if not newton(stepper, np.ones(1, bool), TOLERANCE, safe_move=1e-3)[0]:
        return None
    return FirthFit(stepper.coefs, stepper.linear, stepper.leverage_per_weight)


def pseudo_observations(family: Family, eta: Floats, leverage_per_weight: Floats) -> Floats:
    """(2, n) shares of each row's weight to count again, as a response of 0 and of 1.

    Maximum likelihood with these added gives the Firth fit whose linear predictor is `eta`. They
    keep a penalised fit finite when its unpenalised columns separate the rows, and leave its
    objective convex. For a logit, each is half the row's leverage.
    """
    if_zero, if_one = (family.first_derivative(eta, np.full(eta.shape, y)) for y in (0.0, 1.0))
    ones = (if_zero + family.log_information_derivatives(eta)[0] / 2) / (if_zero - if_one)
    return leverage_per_weight * np.array([1 - ones, ones])


class _FirthStepper:
    def __init__(self, likelihood: Likelihood, start: Floats, mean_weight: float) -> None:
        self.likelihood, self.family, self.mean_weight = likelihood, likelihood.family, mean_weight
        self.coefs, self.linear = start, likelihood.linear(start)
        self._passes = Passes(likelihood.regressors, len(start))
        self._close = False
        self._last_information: tuple[Floats, Floats, Floats | None] | None = None

    def _information(self, linear: Floats) -> tuple[Floats, Floats | None]:
        """The rows' information weights, and the whitener of Xᵀ W X unless that is singular."""
        last = self._last_information
        if last is None or not np.array_equal(last[0], linear):
            weights = self.family.information(self.likelihood.responses.predictor(linear))
            span = self.likelihood.hessian(weights).span
            last = linear, weights, span.whitener[0] if span.kept.all() else None
            self._last_information = last
        return last[1:]

    def propose(self, live: Mask, rates: Floats) -> Step:
        likelihood, (information, whitener) = self.likelihood, self._information(self.linear)
        if whitener is None:
            return Step(np.ones(1), np.zeros(1), abandoned=live)
        eta = likelihood.responses.predictor(self.linear)
        first, second = likelihood.responses.derivatives(self.linear)
        slope, bend = self.family.log_information_derivatives(eta)
        per_weight = self.leverage_per_weight = information * self.mean_weight

        def term(part: slice, matrix: Matrix) -> Floats:
            whitened = matrix.times(whitener.T)
            per_weight[part] *= np.einsum("ji,ji->i", whitened, whitened)
            score = first[part] - per_weight[part] * slope[part] / 2
            return matrix.transpose_times((score * likelihood.weights[part])[None])[0]

        gradient = self._passes.total(term)
        # With the leverages held fixed, the curvature is at least the true one, so steps are safe.
        root = likelihood.hessian(second + per_weight * np.maximum(-bend, 0) / 2).span.whitener[0]
        direction = gradient @ root
        if self._close:
            values, vectors = np.linalg.eigh(self._from_pairs(whitener, root, information, slope))
            direction = vectors @ (direction @ vectors / np.maximum(np.abs(1 - values), 0.01))
        self._step = -root @ direction
        self._change = likelihood.linear(self._step)
        size = relative_moves(self._change, self.linear).max(keepdims=True)
        self._close |= bool(size[0] < 0.3)
        return Step(size, size, noise=1e-6)

    def _from_pairs(
        self, whitener: Floats, root: Floats, information: Floats, slope: Floats
    ) -> Floats:
        """By how much the Hessian is lower because leverages change, in the basis `root`."""
        regressors, weights = self.likelihood.regressors, self.likelihood.weights
        top = np.sort(np.argsort(self.leverage_per_weight * weights)[-PAIRED_ROWS:])
        matrix = regressors.at(regressors.index[top]).matrix()
        whitened = matrix.times(whitener.T) * np.sqrt(information[top] * weights[top])
        squares = (whitened.T @ whitened) ** 2  # of the entries of the hat matrix
        moves = matrix.times(root.T) * slope[top]
        return (moves * squares.sum(axis=0) - moves @ squares) @ moves.T * (self.mean_weight / 2)

    def objective(self, which: Mask, lengths: Floats) -> Floats:
        linear = self.linear + lengths[0] * self._change
        whitener = self._information(linear)[1]
        if whitener is None:
            return np.full(1, np.inf)
        prior = self.mean_weight * np.linalg.slogdet(whitener)[1]
        return np.full(1, self.likelihood.value_at(linear) + prior)

    def move(self, live: Mask, lengths: Floats | None) -> None:
        if live[0]:
            length = 1.0 if lengths is None else lengths[0]
            self.coefs = self.coefs + length * self._step
            self.linear = self.linear + length * self._change
