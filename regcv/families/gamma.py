"""Gamma regression with the log link, for positive amounts."""

from typing import Any

import numpy as np

from regcv.arrays import Floats, Mask
from regcv.families.deviance import LARGEST_EXPONENT, LogLink


class Gamma(LogLink):
    """The likelihood is taken at a dispersion of 1. The estimates do not depend on it."""

    name = "gamma"
    allowed = "above zero"
    estimates_dispersion = True

    def loss(self, eta: Floats, y: Floats) -> Floats:
        d = np.minimum(np.log(y) - eta, LARGEST_EXPONENT)
        return 2.0 * (np.expm1(d) - d)

    def derivatives(self, eta: Floats, y: Floats) -> tuple[Floats, Floats]:
        ratio = y * self.mean(-eta)
        return 1.0 - ratio, ratio

    def information(self, eta: Floats) -> Floats:
        return np.ones_like(eta)

    def outside(self, y: Floats) -> Mask:
        return y <= 0

    def remedy(self, y: Floats) -> str:
        if y.min() == 0:
            return 'Use family="poisson", which has the same log link and allows zeros.'
        return "If those are codes for missing values, set them to NaN. Otherwise use cv_ols."

    def statsmodels_family(self) -> Any:
        from statsmodels.genmod import families

        return families.Gamma(families.links.Log())
