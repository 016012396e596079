"""What every penalised fit does, whether by least squares or by maximum likelihood.

1. The penalised columns are standardised in each training set (`standardize`).
2. Each set gets its penalty function, with adaptive weights if asked (`Penalized.functions`).
3. The family's `Problem` minimises its loss plus that function at every alpha.
4. With `post`, it then refits the selected columns without a penalty.

Below, p is the number of penalised columns, and the *free* columns are the unpenalised ones, the
constant included.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from regcv.arrays import Floats, Ints, Invariance, Mask
from regcv.families.family import Family
from regcv.linalg.columns import Columns
from regcv.linalg.moments import Moments
from regcv.linalg.span import NOISE
from regcv.solvers.path import Fit, Form
from regcv.solvers.penalty import Grid, Penalty, adapted
from regcv.solvers.quadratic import ElasticNet, PenaltyFunction


@dataclass(frozen=True, eq=False)
class Standardized:
    """How the penalised columns are scaled in each of S training sets. The arrays are (S, p)."""

    sd: Floats  # the standard deviations, or 1 for a constant column
    # What a column is multiplied by: 1 / sd, or 1 if the penalty does not standardise. It is 0 for
    # a column that is left out, such as a constant one.
    scale: Floats

    @property
    def left_out(self) -> Mask:
        return self.scale == 0

    def slopes(self, coefs: Floats) -> Floats:
        """The standardised slopes that match (S, p) coefficients of the unscaled columns."""
        return np.divide(coefs, self.scale, out=np.zeros(coefs.shape), where=self.scale > 0)


def standardize(
    penalty: Penalty, means: Floats, squares: Floats, shift: Floats, spread: Floats | None = None
) -> Standardized:
    """From the (S, p) means and mean squares of columns from which (p,) `shift` was subtracted.

    If effects were absorbed, `spread` has the columns' variances before that.
    """
    variance = squares - means**2 if spread is None else np.broadcast_to(spread, means.shape)
    magnitude = squares + shift**2 + (0 if spread is None else spread)
    # Subtracting the squared mean leaves the rounding error of the squares.
    constant = variance <= np.maximum(NOISE**2 * magnitude, 1e-14 * squares)
    sd = np.sqrt(np.where(constant, 1, variance))
    return Standardized(sd, np.where(constant, 0.0, 1 / sd if penalty.standardize else 1.0))


def standardize_moments(penalty: Penalty, moments: Moments, penalized: Ints) -> Standardized:
    squares = moments.squares[:, penalized] / moments.weight[:, None]
    spread = None if moments.spread is None else moments.spread[..., penalized]
    means, shift = moments.means[:, penalized], moments.shift[penalized]
    return standardize(penalty, means, squares, shift, spread)


class Problem(Protocol):
    """The loss of a stack of S training sets, ready to be penalised."""

    @property
    def standardized(self) -> Standardized: ...

    def derivatives_at_zero(self) -> tuple[Floats, Floats]:
        """The first set's (p,) gradient and curvatures in the standardised slopes, at zero."""

    def solve(self, functions: Sequence[PenaltyFunction], alphas: Floats) -> Fit:
        """The fits at each of the positive `alphas`, given each set's penalty function."""

    def refit(self, fit: Fit) -> Fit:
        """Each of those fits again, on the columns that it selected and without a penalty."""

    def unpenalized(self) -> Fit:
        """The fit to all the columns without a penalty."""


@dataclass(frozen=True, eq=False)
class Penalized(ABC):
    """The path of fits at `alphas`."""

    columns: Columns
    penalty: Penalty
    alphas: Floats  # descending; only the last may be 0
    family: Family

    @property
    def candidates(self) -> int:
        return len(self.alphas)

    @property
    def invariance(self) -> Invariance:
        return self.penalty.invariance

    @abstractmethod
    def form(self, n: int, q: int) -> Form: ...

    @abstractmethod
    def problem(self, training: Any) -> Problem: ...

    def grid(self, training: Any, size: int) -> Grid:
        problem = self.problem(training)
        weights = self.weights(problem)[0]
        gradient, curvatures = problem.derivatives_at_zero()
        present = np.isfinite(weights)
        return self.penalty.grid(gradient[present], curvatures[present], weights[present], size)

    def fit(self, training: Any) -> Fit:
        return self.solve(self.problem(training))

    def solve(self, problem: Problem) -> Fit:
        positive = self.alphas[self.alphas > 0]
        fit = problem.solve(self.functions(problem), positive)
        if self.penalty.post:
            fit = problem.refit(fit)
        if len(positive) < len(self.alphas):
            fit = fit.continued(problem.unpenalized())
        return fit

    def degrees_of_freedom(self, training: Any, fit: Fit) -> Floats:
        return np.count_nonzero(fit.coefs[0, :, 1:], axis=1).astype(float)

    def functions(self, problem: Problem) -> list[PenaltyFunction]:
        """The penalty function of each training set."""
        return [ElasticNet(weights, self.penalty.l1_ratio) for weights in self.weights(problem)]

    def weights(self, problem: Problem) -> Floats:
        """(S, p) the multipliers of the penalty on the standardised slopes."""
        weights = self.penalty.weights[self.penalty.divide(self.columns)[1]]
        if not self.penalty.adaptive:
            return np.broadcast_to(weights, problem.standardized.scale.shape)
        return np.array([adapted(weights, slopes) for slopes in self._first_stage(problem)])

    def _first_stage(self, problem: Problem) -> Floats:
        """(S, p) the slopes of the unpenalised fit, or of a ridge fit where that is not unique."""
        standardized, penalized = problem.standardized, self.penalty.divide(self.columns)[1]
        coefs, unique = np.zeros(standardized.scale.shape), np.zeros(len(standardized.scale), bool)
        if not self.penalty.wide:
            fit = problem.unpenalized()
            coefs = fit.coefs[:, 0, penalized]
            unique[:] = ~(fit.left_out[:, penalized] & ~standardized.left_out).any(axis=1)
        if not unique.all():
            # This ridge is on columns of unit variance, even if the penalty does not standardise.
            variances = (
                np.where(standardized.left_out, 1, standardized.sd * standardized.scale) ** 2
            )
            alpha = np.array([self.penalty.first_stage_ridge])
            ridge = problem.solve([ElasticNet(weights, 0) for weights in variances], alpha)
            coefs[~unique] = ridge.coefs[:, 0, penalized][~unique]
        return standardized.slopes(coefs)
