"""The probit. Like the logit, it works from the margin to keep every digit in the tails."""

from typing import Any

import numpy as np

from regcv.arrays import Floats
from regcv.families.binary import Binary


class Probit(Binary):
    name = "probit"

    def mean(self, eta: Floats) -> Floats:
        from scipy.special import ndtr

        return ndtr(eta)

    def link(self, mean: Floats) -> Floats:
        from scipy.special import ndtri

        return ndtri(mean)

    def loss(self, eta: Floats, y: Floats) -> Floats:
        from scipy.special import log_ndtr

        return -log_ndtr((2.0 * y - 1.0) * eta)

    def derivatives(self, eta: Floats, y: Floats) -> tuple[Floats, Floats]:
        from scipy.special import erfcx

        sign = 2.0 * y - 1.0
        margin = sign * eta
        mills = np.sqrt(2.0 / np.pi) / erfcx(-margin / np.sqrt(2.0))  # density over distribution
        # Far on the wrong side mills + margin cancels; there the curvature is 1 to eight digits.
        return -sign * mills, np.where(margin < -1e4, 1.0, mills * (mills + margin))

    def statsmodels_family(self) -> Any:
        from statsmodels.genmod import families

        return families.Binomial(families.links.Probit())
