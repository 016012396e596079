"""The null distribution from its first three moments, at a cost that does not grow with p.

Give every row a weight, and let RSS be the weighted residual sum of squares at its minimum. A
split's training loss is RSS with weight 1 on its training rows. Its validation loss is the
derivative of that as the validation rows' weight rises from 0. So one covariance gives them all:
with k Gaussian columns, two training sets with the uniform distributions τ and τ′ have

    Cov(RSS, RSS′) = 2 E[RSS] E[RSS′] τ·τ′ / (1 - k τ·τ′)

to leading order, and the derivative moves τ towards the validation rows. This is differentiated
and summed over pairs of splits for D = V / E[V] - T / E[T], where V and T are the validation and
training MSE. The part of D that comes from rows being used unequally is summed row by row, since
for k-fold it cancels almost exactly; the rest has no cancellation and is summed over a sample.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from regcv.arrays import Floats, Ints
from regcv.inference.overfit.expected import expected_ratio, unweighted_errors
from regcv.inference.overfit.sharing import SplitPairs, pairs, row_totals
from regcv.inference.overfit.weighting import Weighting
from regcv.validate.run import Run

QUANTILES = 2000
LEAST_SKEW = 1e-3  # as good as none, and safe to divide by


@dataclass(frozen=True)
class Approximation:
    """V / T as the cube of a normal variable, which is how Wilson and Hilferty treat a χ²."""

    mean: float
    sd: float
    skew: float

    def pvalue(self, ratio: float) -> float:
        if ratio == 0:
            return 0.0
        if self.sd < 1e-11 * self.mean:  # an intercept alone, with each row left out in turn
            return float(ratio * self.mean > 1 - 1e-9)
        step = self.skew / 6
        z = (math.cbrt(1 + 3 * step * (1 / ratio - self.mean) / self.sd) - 1) / step + step
        return math.erfc(z / math.sqrt(2)) / 2

    @property
    def ratios(self) -> Floats:
        """Evenly spaced quantiles of T / V."""
        z = np.array([NormalDist().inv_cdf(1 - (i + 0.5) / QUANTILES) for i in range(QUANTILES)])
        step = self.skew / 6
        inverse = self.mean + self.sd * ((1 + step * (z - step)) ** 3 - 1) / (3 * step)
        return 1 / inverse[inverse > 0]


def approximation(run: Run, constant: bool, weights: Weighting) -> Approximation:
    scores, n = run.scores, run.data.n
    ratio = expected_ratio(scores, scores.rank, constant, weights)
    covariances = _Covariances.of(run, constant, weights)
    unequal, cubes, variance, with_training = covariances.summed(run)

    # Rows differ in leverage by chance, which for leave-one-out is half of the variance.
    p, gap = float(scores.rank.mean()) - constant, covariances.typical_gap
    chance = 8 / (n * float(scores.train_rows.mean()) ** 2 * gap)
    shared = (variance - unequal + (p - 1) * chance) * weights.kurtosis * weights.concentration
    shared += 2 * p * chance * (weights.reach - weights.kurtosis)
    variance = shared + unequal * weights.kurtosis + 2 * weights.tilt[0] / n
    with_training *= weights.kurtosis
    if variance <= 0:
        return Approximation(1 / ratio, 0, LEAST_SKEW)

    # What rows add one by one is a sum of χ² terms. What they add through the coefficients is
    # taken as one scaled χ², whose mean is the optimism of the training error.
    third = 8 * (cubes * weights.kurtosis**2 + weights.tilt[1] / n**2)
    third += shared**2 * (2 / max(1 - ratio, 1 - gap) + 1) + 12 * shared * weights.tilt[2] / n
    third += 4 * p * n * (chance * weights.reach) ** 2
    # The rest is the effect of dividing by T, to first order.
    third -= 6 * variance * with_training
    mean = (1 - with_training) / ratio
    skew = float(np.clip(third / variance**1.5, LEAST_SKEW, 3))
    return Approximation(mean, mean * math.sqrt(variance * (1 - with_training)), skew)


@dataclass(frozen=True, eq=False)
class _Covariances:
    """A split's part of D is `level` times its relative RSS, plus `slope` times the derivative."""

    sizes: Ints  # (2, S) training and validation rows
    crowding: Floats  # (S,) rank over effective training rows
    training: Floats  # (S,) the split's share of T
    level: Floats
    slope: Floats
    typical_gap: float  # 1 - k τ·τ′ for two unrelated training sets

    @classmethod
    def of(cls, run: Run, constant: bool, weights: Weighting) -> _Covariances:
        m, rank, v = run.scores.train_rows, run.scores.rank, run.scores.test_rows
        training, validation = unweighted_errors(m, rank, constant)
        training, validation = training / training.sum(), v * validation / (v @ validation)
        crowding = rank / (rank + (m - rank) * weights.spare)
        gap = 1 - float(np.mean(crowding * m)) / run.data.n
        level, slope = validation - training, validation * (1 - crowding)
        return cls(np.stack([m, v]), crowding, training, level, slope, gap)

    def summed(self, run: Run) -> tuple[float, float, float, float]:
        """The variance and the sum of cubes due to unequal use of rows; Var D; Cov(D, T / E[T])."""
        values = np.stack([self.level - self.slope, self.slope, self.training])
        squares, cubes, products = row_totals(run, values / self.sizes[[0, 1, 0]])
        remainder = np.sum([self._remainder(pair) for pair in pairs(run)], axis=0)
        variance, covariance = 2 * (np.array([squares, products]) / self.typical_gap**2 + remainder)
        return 2 * squares, cubes, variance, covariance

    def _remainder(self, pair: SplitPairs) -> tuple[float, float]:
        """Half of each covariance, less what `row_totals` has counted."""
        s, t, sizes = pair.s, pair.t, self.sizes
        (tt, tv), (vt, vv) = pair.shared / (sizes[:, None, s] * sizes[None, :, t])
        td, dt, dd = tv - tt, vt - tt, vv - tv - vt + tt  # d moves τ to the validation rows
        k = np.sqrt(self.crowding[s] * sizes[0, s] * self.crowding[t] * sizes[0, t])
        gap = 1 - k * tt

        def between(a: Floats, b: Floats, c: Floats, d: Floats) -> float:
            """For level a and slope b in split s, and level c and slope d in split t."""
            linear = a * c * tt + a * d * td + b * c * dt + b * d * dd
            curved = 2 * b * d * td * dt / gap**3 - a * c * tt * tt / gap**2
            return float(pair.count @ (linear * (gap**-2 - self.typical_gap**-2) + k * curved))

        left, right = (self.level[s], self.slope[s]), (self.level[t], self.slope[t])
        flat = np.zeros(len(s))
        mixed = between(*left, self.training[t], flat) + between(self.training[s], flat, *right)
        return between(*left, *right), mixed / 2
