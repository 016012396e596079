"""Poisson regression, for counts and for any other response of zero or more."""

from typing import Any

import numpy as np

from regcv.arrays import Floats, Mask
from regcv.families.deviance import LARGEST_EXPONENT, LogLink, smallest_count


class Poisson(LogLink):
    name = "Poisson"
    allowed = "zero or more"

    def loss(self, eta: Floats, y: Floats) -> Floats:
        # With d = log(mean / y) this is 2 y (exp(d) - 1 - d), which keeps its digits for counts
        # in the billions. Where y is 0, any positive reference cancels and leaves twice the mean.
        reference = np.maximum(y, 1e-50)
        d = np.minimum(eta, LARGEST_EXPONENT) - np.log(reference)
        loss = np.expm1(d)
        loss *= 2.0 * reference
        d *= 2.0 * y
        loss -= d
        loss += 2.0 * (reference - y)
        return loss

    def derivatives(self, eta: Floats, y: Floats) -> tuple[Floats, Floats]:
        mean = self.mean(np.broadcast_arrays(eta, y)[0])
        return mean - y, mean

    def first_derivative(self, eta: Floats, y: Floats) -> Floats:
        return self.mean(eta) - y

    def information(self, eta: Floats) -> Floats:
        return self.mean(eta)

    def log_information_derivatives(self, eta: Floats) -> tuple[Floats, Floats]:
        return np.ones_like(eta), np.zeros_like(eta)

    def one_observation(self, y: Floats, weights: Floats) -> float:
        return smallest_count(weights * y, weights)

    def baseline_predictor(self, mean: Floats, rows: Floats) -> Floats:
        return np.log(np.where(mean > 0, mean, 0.5 / rows))

    def outside(self, y: Floats) -> Mask:
        return y < 0

    def remedy(self, y: Floats) -> str:
        return "If those are codes for missing values, set them to NaN. Otherwise use cv_ols."

    def statsmodels_family(self) -> Any:
        from statsmodels.genmod import families

        return families.Poisson()
