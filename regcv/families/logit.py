"""The logit.

The logistic distribution is symmetric, so a row's likelihood is F(m), where the margin m is the
linear predictor for y = 1 and its negative for y = 0. Working from m keeps every digit in the
tails.
"""

from typing import Any

import numpy as np

from regcv.arrays import Floats
from regcv.families.binary import Binary


def odds_against(margin: Floats) -> Floats:
    """exp(-margin), held inside the range of floats."""
    return np.exp(np.minimum(-margin, 708.0))


def logit_derivatives(eta: Floats, y: Floats) -> tuple[Floats, Floats]:
    sign = 2.0 * y - 1.0
    odds = odds_against(sign * eta)
    hit = 1.0 / (1.0 + odds)
    miss = odds * hit
    return -sign * miss, hit * miss


class Logit(Binary):
    name = "logit"

    def mean(self, eta: Floats) -> Floats:
        return 1.0 / (1.0 + odds_against(eta))

    def link(self, mean: Floats) -> Floats:
        return np.log(mean) - np.log1p(-mean)

    def loss(self, eta: Floats, y: Floats) -> Floats:
        return np.log1p(np.exp(-np.abs(eta))) + np.maximum((1.0 - 2.0 * y) * eta, 0.0)

    def derivatives(self, eta: Floats, y: Floats) -> tuple[Floats, Floats]:
        return logit_derivatives(eta, y)

    def first_derivative(self, eta: Floats, y: Floats) -> Floats:
        sign = 2.0 * y - 1.0
        work = np.asarray(sign * eta)  # the margin, and then each later stage in place
        np.exp(np.minimum(work, 708.0, out=work), out=work)
        work += 1.0
        return np.divide(-sign, work, out=work)

    def statsmodels_family(self) -> Any:
        from statsmodels.genmod import families

        return families.Binomial(families.links.Logit())
