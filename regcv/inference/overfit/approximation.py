"""The null distribution from its first three moments, at a cost that does not grow with the rank.

Write T and V for the training and validation MSE, and D = V / E[V] - T / E[T]. The variance of D is
a sum over pairs of splits, and one formula gives every term of it.

Give each row a weight, and let RSS be the least weighted residual sum of squares. A split's
training loss is RSS with weight 1 on its training rows and 0 on the others. Its validation loss is
the derivative of that RSS as the weight of the validation rows rises from 0. Now describe a
training set of m rows by the vector τ that is 1 / m on those rows. With k Gaussian columns,

    Cov(RSS, RSS′) = 2 E[RSS] E[RSS′] τ·τ′ / (1 - k τ·τ′)

to leading order. Differentiating this, by moving τ or τ′ towards the validation rows, gives the
covariances that involve a validation loss.

One part of the sum arises because some rows are trained on, or validated, more than others. For
k-fold its terms cancel almost exactly, so it is summed over all rows. The rest has no such
cancellation, and is summed over a sample of the pairs of splits.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from regcv.arrays import Floats, Ints
from regcv.inference.overfit.expected import gaussian_errors
from regcv.inference.overfit.shared_rows import SplitPairs, pairs, row_totals
from regcv.inference.overfit.weighting import Corrections
from regcv.validate.run import Run

QUANTILES = 2000
LEAST_SKEW = 1e-3  # the formulas divide by the skewness, so it is kept above zero


@dataclass(frozen=True)
class Approximation:
    """An approximate null distribution of V / T, the validation MSE over the training MSE.

    It is a shifted χ² with this mean, standard deviation and skewness, evaluated by Wilson and
    Hilferty's cube-root formula.
    """

    mean: float
    sd: float
    skew: float

    def pvalue(self, ratio: float) -> float:
        """Return the null probability that training MSE / validation MSE is at most `ratio`."""
        if ratio == 0:
            return 0.0
        if self.sd < 1e-11 * self.mean:  # an intercept alone, with each row left out in turn
            return float(ratio * self.mean > 1 - 1e-9)
        step = self.skew / 6
        z = (math.cbrt(1 + 3 * step * (1 / ratio - self.mean) / self.sd) - 1) / step + step
        return math.erfc(z / math.sqrt(2)) / 2

    @property
    def ratios(self) -> Floats:
        """Quantiles of training MSE / validation MSE, at evenly spaced probabilities."""
        z = np.array([NormalDist().inv_cdf(1 - (i + 0.5) / QUANTILES) for i in range(QUANTILES)])
        step = self.skew / 6
        inverse = self.mean + self.sd * ((1 + step * (z - step)) ** 3 - 1) / (3 * step)
        return 1 / inverse[inverse > 0]


def approximation(
    run: Run, constant: bool, ratio: float, corrections: Corrections
) -> Approximation:
    """Return the approximate null distribution of the ratio of errors on the splits of `run`.

    `ratio` is expected training MSE over expected validation MSE. `constant` says whether the model
    has an intercept, and `corrections` allows for weights and for dependent rows.
    """
    scores, n = run.scores, run.data.n
    loss, leverage = corrections.loss_variance, corrections.leverage_variance
    t_squared, t_cubed, t_times_s = corrections.unpredicted
    covariances = _Covariances.of(run, constant, corrections.efficiency)
    unequal, cubes, variance, with_training = covariances.summed(run)

    # Rows differ in leverage by chance, which for leave-one-out is half of the variance.
    p, denominator = float(scores.rank.mean()) - constant, covariances.typical_denominator
    chance = 8 / (n * float(scores.train_rows.mean()) ** 2 * denominator)
    shared = (variance - unequal + (p - 1) * chance) * loss * corrections.fit_variance
    shared += 2 * p * chance * (leverage - loss)
    variance = shared + unequal * loss + 2 * t_squared / n
    with_training *= loss
    if variance <= 0:
        return Approximation(1 / ratio, 0, LEAST_SKEW)

    # For the third moment, the rows' own errors give a sum of χ² terms. Their effect through the
    # coefficients is taken as one scaled χ², whose mean is the optimism of the training error.
    third = 8 * (cubes * loss**2 + t_cubed / n**2)
    third += shared**2 * (2 / max(1 - ratio, 1 - denominator) + 1) + 12 * shared * t_times_s / n
    third += 4 * p * n * (chance * leverage) ** 2
    # The rest is the effect of dividing by T, to first order.
    third -= 6 * variance * with_training
    mean = (1 - with_training) / ratio
    skew = float(np.clip(third / variance**1.5, LEAST_SKEW, 3))
    return Approximation(mean, mean * math.sqrt(variance * (1 - with_training)), skew)


@dataclass(frozen=True, eq=False)
class _Covariances:
    """The coefficients that write D = V / E[V] - T / E[T] as a sum over S splits.

    V and T are the validation and training MSE. Each split adds `level` times its residual sum of
    squares, relative to the expected one, and `slope` times the derivative of that as weight is
    moved to its validation rows. The module's docstring derives their covariances.
    """

    sizes: Ints  # (2, S) training and validation rows
    mean_leverage: Floats  # (S,) rank over effective training rows
    training: Floats  # (S,) the split's share of T
    level: Floats  # (S,)
    slope: Floats  # (S,)
    typical_denominator: float  # 1 - k τ·τ′ for two unrelated training sets

    @classmethod
    def of(cls, run: Run, constant: bool, efficiency: float) -> _Covariances:
        m, rank, v = run.scores.train_rows, run.scores.rank, run.scores.test_rows
        training, validation = gaussian_errors(m, rank, constant)
        training, validation = training / training.sum(), v * validation / (v @ validation)
        mean_leverage = rank / (rank + (m - rank) * efficiency)
        denominator = 1 - float(np.mean(mean_leverage * m)) / run.data.n
        level, slope = validation - training, validation * (1 - mean_leverage)
        return cls(np.stack([m, v]), mean_leverage, training, level, slope, denominator)

    def summed(self, run: Run) -> tuple[float, float, float, float]:
        """Return four sums over the splits.

        They are the part of Var D that is due to unequal use of the rows, the matching sum of
        cubes for the third moment, Var D itself, and Cov(D, T / E[T]).
        """
        values = np.stack([self.level - self.slope, self.slope, self.training])
        squares, cubes, products = row_totals(run, values / self.sizes[[0, 1, 0]])
        remainder = np.sum([self._remainder(pair) for pair in pairs(run)], axis=0)
        variance, covariance = 2 * (
            np.array([squares, products]) / self.typical_denominator**2 + remainder
        )
        return 2 * squares, cubes, variance, covariance

    def _remainder(self, pair: SplitPairs) -> tuple[float, float]:
        """Return these pairs' part of Var D / 2 and Cov(D, T / E[T]) / 2, beyond `row_totals`."""
        s, t, sizes = pair.s, pair.t, self.sizes
        (tt, tv), (vt, vv) = pair.shared / (sizes[:, None, s] * sizes[None, :, t])
        td, dt, dd = tv - tt, vt - tt, vv - tv - vt + tt  # d moves τ to the validation rows
        k = np.sqrt(self.mean_leverage[s] * sizes[0, s] * self.mean_leverage[t] * sizes[0, t])
        denominator = 1 - k * tt

        def between(a: Floats, b: Floats, c: Floats, d: Floats) -> float:
            """Sum the covariance of split s's term with split t's, over the sampled pairs.

            The term of s has level a and slope b, and that of t has level c and slope d.
            """
            linear = a * c * tt + a * d * td + b * c * dt + b * d * dd
            curved = 2 * b * d * td * dt / denominator**3 - a * c * tt * tt / denominator**2
            return float(
                pair.count
                @ (linear * (denominator**-2 - self.typical_denominator**-2) + k * curved)
            )

        left, right = (self.level[s], self.slope[s]), (self.level[t], self.slope[t])
        flat = np.zeros(len(s))
        mixed = between(*left, self.training[t], flat) + between(self.training[s], flat, *right)
        return between(*left, *right), mixed / 2
