"""What weights do to the test.

Precision weights say that a row's error variance is 1 / w; survey weights leave the variances
equal; and group means weighted by their size usually lie in between. The weighted fit is efficient
only in the first case, so the same weights call for different nulls. With weights of mean 1 the
variance is taken as θ / w + 1 - θ, and the residuals choose θ.

With Gaussian regressors a training row's leverage settles at h = w / (λ + w), where λ makes the
leverages sum to the rank. That gives both expected errors, and so the number of unweighted rows
that would have the same ratio.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

import numpy as np

from regcv.arrays import Floats
from regcv.data.chunk import Chunk
from regcv.inference.overfit.fitted import WholeFit
from regcv.validate.run import Run

WeightKind = Literal["survey", "precision", "mixed"]

WITNESSES = 2000  # rows whose residuals choose θ
EVIDENCE = 2.0  # a θ is plausible if its log-likelihood is within this of the greatest
CANDIDATES = np.linspace(0, 1, 21)
BINS, BINS_PER_E = 4096, 64  # of the histogram of log weights


@dataclass(frozen=True)
class Weighting:
    """How the weights are read, and their effect on a training set of the average size."""

    precision: float | None = None  # θ; None if the weights are equal
    spare: float = 1.0  # effective rows beyond the rank, for each actual one
    # The rest shape the null. With l a row's expected held-out loss over the average row's, t
    # the part of l that its training loss does not predict, and s its h (1 - h) over the average:
    kurtosis: float = 1.0  # E l²
    reach: float = 1.0  # E (l s)²
    tilt: tuple[float, float, float] = (0, 0, 0)  # E t², E t³ and E t s
    concentration: float = 1.0  # of the variance between folds, as heavy rows take the leverage

    @property
    def kind(self) -> WeightKind | None:
        if self.precision is None:
            return None
        return "survey" if self.precision == 0 else "precision" if self.precision == 1 else "mixed"

    @property
    def theta(self) -> float:
        """Equal weights are precision weights too."""
        return 1 if self.precision is None else self.precision

    def variance(self, w: Floats) -> Floats:
        """The variance of a row's error times its root weight."""
        return self.theta + (1 - self.theta) * w


def weighting_of(run: Run) -> Weighting:
    if not run.data.weighted:
        return Weighting()
    counts, sums = run.data.reduce(_histogram)
    share, w = counts[counts > 0] / counts.sum(), sums[counts > 0] / counts[counts > 0]
    if len(w) == 1 or w.max() < 1.02 * w.min():
        return Weighting()
    theta = _precision(run, float(share @ w**2))
    crowding = float(run.scores.rank.mean() / run.scores.train_rows.mean())
    h = _leverages(w, share, crowding)
    variance = Weighting(theta).variance(w) / w
    estimation = share @ (h * h * variance) / (crowding - share @ h**2)
    held_out = w * (variance + estimation)
    held_out /= share @ held_out
    trained = held_out * (1 - h) ** 2
    ratio = share @ trained
    # Without weights this ratio is (1 - k / m)², which says what m the weights are worth.
    spare = (crowding / (1 - np.sqrt(ratio)) - crowding) / (1 - crowding)
    t, s = held_out - trained / ratio, h * (1 - h) / (share @ (h * (1 - h)))
    moments = np.stack([held_out**2, (held_out * s) ** 2, t * t, t**3, t * s]) @ share
    kurtosis, reach, squares, cubes, mixed = moments.tolist()
    concentration = float(ratio / (1 - share @ h**2 / crowding) ** 2) ** theta
    return Weighting(theta, float(spare), kurtosis, reach, (squares, cubes, mixed), concentration)


def _histogram(chunk: Chunk) -> Floats:
    """The count and the sum of the weights in each of some narrow bins."""
    w = chunk.rows().weights
    bins = np.clip(np.log(w) * BINS_PER_E + BINS / 2 + 0.5, 0, BINS - 1).astype(np.intp)
    return np.stack([np.bincount(bins, minlength=BINS), np.bincount(bins, w, BINS)])


def _leverages(w: Floats, share: Floats, mean: float) -> Floats:
    """w / (λ + w) with the given mean. Newton's steps on 1 / λ rise to the root."""
    inverse = 0.0
    for _ in range(200):
        slack = 1 / (1 + w * inverse)
        step = float((mean - share @ (1 - slack)) / (share @ (w * slack**2)))
        inverse += step
        if step < 1e-9 * inverse:
            break
    return w * inverse / (1 + w * inverse)


def _precision(run: Run, design_effect: float) -> float:
    """θ, from the likelihood of some rows' residuals.

    Too high a θ raises false alarms, while too low a one only costs power. So the lowest plausible
    one is taken, unless pure precision weights are plausible and pure survey weights are not.
    """
    fit, stride = WholeFit(run), -(-run.data.n // WITNESSES)

    def witnesses(chunk: Chunk) -> list[Floats]:
        index = np.arange(-chunk.start % stride, len(chunk), stride)
        basis, residuals = fit.coordinates(chunk, index)
        return [
            np.vstack([chunk.rows(index).weights, fit.leverage(chunk, index), residuals, basis.T])
        ]

    table = np.hstack(run.data.reduce(witnesses))
    (w, h, residuals), basis = table[:3], table[3:].T
    # With equal variances a weighted residual has variance w (1 - h)² + Σ w′ H² over other rows.
    own = np.vecdot(basis, basis)
    others = stride * (np.vecdot(basis @ (basis.T * w @ basis), basis) - w * own**2)
    others = np.maximum(others, 0) + design_effect * np.maximum(h - own, 0) * (1 - h)  # absorbed
    survey, free = w * (1 - h) ** 2 + others, h < 1 - 1e-6
    variances = (survey + CANDIDATES[:, None] * (1 - h - survey))[:, free]
    scaled = np.sum(residuals[free] ** 2 / variances, axis=1)
    if not scaled.all():
        return 0
    likelihood = -(np.log(variances).sum(axis=1) + free.sum() * np.log(scaled)) / 2
    plausible = CANDIDATES[likelihood >= likelihood.max() - EVIDENCE]
    return 1 if plausible[0] > 0 and plausible[-1] == 1 else float(plausible[0])
