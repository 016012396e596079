"""How the variance of the errors depends on the weights, and what that does to the test.

Precision weights say that a row's error variance is 1 / w. Survey weights leave the variances
equal. Group means weighted by their size usually lie between the two. The weighted fit is efficient
only in the first case, so the same weights call for different null distributions. With the weights
scaled to a mean of 1, the variance is modelled by one number θ, which the residuals choose:

    θ / w + 1 - θ    for θ from 0 (survey) to 1 (precision)
    w ** -θ          for θ below 0

A negative θ gives the heavy rows the larger errors, as when the chance of being sampled depends on
the outcome.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from regcv.arrays import Floats
from regcv.data.chunk import Chunk
from regcv.inference.overfit.fitted import FullFit, in_sample
from regcv.validate.run import Run

WeightKind = Literal["survey", "precision", "mixed"]

SAMPLED_ROWS = 2000  # whose residuals choose θ
THETAS = np.arange(-30, 21) / 20
PLAUSIBLE = 2.0  # a θ is plausible if its log-likelihood is within this of the greatest
# Standard errors by which the heavy rows' residuals must exceed their prediction to lower θ.
AGAINST_PRECISION, AGAINST_OTHERS = 1.5, 0.5
BINS, BINS_PER_LOG_UNIT = 4096, 64  # of the histogram of log weights


@dataclass(frozen=True)
class Corrections:
    """Adjustments to the null distribution's moments, for unequal weights and dependent rows.

    The defaults change nothing. Below, l is a row's expected held-out loss over the average row's,
    t is the part of l that its training loss does not predict, s is its h (1 - h) over the average
    for leverage h, and E is the mean over rows.
    """

    efficiency: float = 1.0  # effective training rows beyond the rank, over actual ones
    loss_variance: float = 1.0  # E l², which multiplies the variance of a mean loss
    fit_variance: float = 1.0  # multiplies again the variance that comes from the coefficients
    leverage_variance: float = 1.0  # E (l s)²
    unpredicted: tuple[float, float, float] = (0, 0, 0)  # E t², E t³ and E t s


@dataclass(frozen=True)
class Weighting:
    """The model for the errors' variance given the weights, and the corrections that follow.

    `theta` is 1 for precision weights, 0 or less for survey weights, and None for equal weights.
    """

    theta: float | None = None
    corrections: Corrections = Corrections()

    @property
    def kind(self) -> WeightKind | None:
        if self.theta is None:
            return None
        return "survey" if self.theta <= 0 else "precision" if self.theta == 1 else "mixed"

    @property
    def precision(self) -> float:
        """The share of error variance that is proportional to 1 / w. It is 1 for equal weights."""
        return 1 if self.theta is None else max(self.theta, 0)

    def variance(self, w: Floats) -> Floats:
        """Return the variance of √w times the error, up to a constant, for rows of weight w."""
        if self.theta is not None and self.theta < 0:
            return w ** (1 - self.theta)
        return self.precision + (1 - self.precision) * w


def weighting_of(run: Run) -> Weighting:
    """Estimate how the errors' variance depends on the weights, and return the `Weighting`.

    Its corrections are for a training set of the average size. With Gaussian regressors the
    leverage of a training row tends to h = w / (λ + w), where λ makes the leverages sum to the
    rank. That gives the expected training and held-out loss of each row.
    """
    if not run.data.weighted:
        return Weighting()
    counts, sums = run.data.reduce(_histogram)
    share, w = counts[counts > 0] / counts.sum(), sums[counts > 0] / counts[counts > 0]
    if len(w) == 1 or w.max() < 1.02 * w.min():
        return Weighting()
    estimate = Weighting(_estimate_theta(run))
    mean_leverage = float(run.scores.rank.mean() / run.scores.train_rows.mean())
    h = _leverages(w, share, mean_leverage)
    variance = estimate.variance(w) / w
    from_coefficients = share @ (h * h * variance) / (mean_leverage - share @ h**2)
    held_out = w * (variance + from_coefficients)
    held_out /= share @ held_out
    trained = held_out * (1 - h) ** 2
    ratio = share @ trained
    # For m rows of equal weight and rank k the ratio is (1 - k / m)². Solve that for m.
    efficiency = (mean_leverage / (1 - np.sqrt(ratio)) - mean_leverage) / (1 - mean_leverage)
    t, s = held_out - trained / ratio, h * (1 - h) / (share @ (h * (1 - h)))
    moments = np.stack([held_out**2, (held_out * s) ** 2, t * t, t**3, t * s]) @ share
    loss, leverage, squares, cubes, mixed = moments.tolist()
    fit = float(ratio / (1 - share @ h**2 / mean_leverage) ** 2) ** estimate.precision
    corrections = Corrections(float(efficiency), loss, fit, leverage, (squares, cubes, mixed))
    return replace(estimate, corrections=corrections)


def _histogram(chunk: Chunk) -> Floats:
    """Return the (2, BINS) number and sum of the weights in narrow bins of their logarithm."""
    w = chunk.rows().weights
    bins = np.clip(np.log(w) * BINS_PER_LOG_UNIT + BINS / 2 + 0.5, 0, BINS - 1).astype(np.intp)
    return np.stack([np.bincount(bins, minlength=BINS), np.bincount(bins, w, BINS)])


def _leverages(w: Floats, share: Floats, mean: float) -> Floats:
    """Return the approximate leverages w / (λ + w) of rows with weights w.

    λ is found by Newton's method so that their average, weighted by `share`, equals `mean`.
    """
    inverse = 0.0
    for _ in range(200):
        complement = 1 / (1 + w * inverse)
        step = float((mean - share @ (1 - complement)) / (share @ (w * complement**2)))
        inverse += step
        if step < 1e-9 * inverse:
            break
    return w * inverse / (1 + w * inverse)


def _estimate_theta(run: Run) -> float:
    """Estimate θ from the residuals of a sample of rows.

    Too high a θ raises false alarms, while too low a one only costs power. So the lowest plausible
    θ from 0 to 1 is taken, or 1 if precision weights are plausible and survey weights are not.

    The likelihood follows the many light rows, but the gap between the two errors comes from the
    heavy ones. If their residuals are larger than that θ predicts, θ is lowered until it
    predicts them with a standard error to spare.
    """
    fit = FullFit(run)

    def sample(chunk: Chunk) -> list[Floats]:
        index = in_sample(chunk, SAMPLED_ROWS / run.data.n)
        return [np.stack([chunk.rows(index).weights, fit.residuals(chunk, index) ** 2])]

    table = np.hstack(run.data.reduce(sample))
    # A row that has a coefficient to itself is fitted exactly, and says nothing of its variance.
    w, squares = table[:, table[1] > 1e-20 * table[1].mean()]
    if len(w) < 2:
        return 0
    h = _leverages(w, np.full(len(w), 1 / len(w)), float(run.scores.rank.max()) / run.data.n)
    # A residual is 1 - h times the row's own error, plus what the other rows' errors add.
    own = np.stack([Weighting(theta).variance(w) for theta in THETAS])
    variances = own * (1 - h) ** 2 + np.outer(own @ (h * (1 - h)) / (h @ (1 - h)), h * (1 - h))
    likelihood = -(np.log(variances).sum(axis=1) + len(w) * np.log((1 / variances) @ squares)) / 2
    likelihood[THETAS < 0] = -np.inf
    (plausible,) = np.nonzero(likelihood >= likelihood.max() - PLAUSIBLE)
    precise = THETAS[plausible[0]] > 0 and THETAS[plausible[-1]] == 1
    chosen = plausible[-1] if precise else plausible[0]

    # Compare the mean weight of the rows, averaged by squared residual, with its prediction.
    shares = variances / variances.sum(axis=1, keepdims=True)
    observed, predicted = w @ squares / squares.sum(), shares @ w
    se = np.sqrt(2) * np.linalg.norm(shares[chosen] * (w - predicted[chosen]))
    if observed > predicted[chosen] + se * (AGAINST_PRECISION if precise else AGAINST_OTHERS):
        chosen = np.flatnonzero(predicted[:chosen] >= observed + se).max(initial=0)
    return float(THETAS[chosen])
