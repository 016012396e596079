"""What the families of ``cv_glm`` have in common."""

from abc import abstractmethod

import numpy as np

from regcv.arrays import Floats, Mask
from regcv.errors import RegcvError
from regcv.families.family import Family

# The cap on an exponential's argument. It is above the log of any response that is accepted, and
# leaves the variance of squared errors finite.
LARGEST_EXPONENT = 85.0


class Deviance(Family):
    """A family for a numeric response, whose loss is the unit deviance."""

    loss_name = "deviance"
    loss_label = "deviance"
    measures: tuple[str, ...] = ("deviance", "mse", "rmse", "mae")
    allowed: str  # completes "The response must be ..."

    @abstractmethod
    def outside(self, y: Floats) -> Mask:
        """Which responses this family cannot take."""

    @abstractmethod
    def remedy(self, y: Floats) -> str:
        """What to do with a response that has such values."""

    def check_response(self, name: str, y: Floats) -> None:
        wrong = y[self.outside(y)]
        if len(wrong):
            low, high = _shown(wrong.min()), _shown(wrong.max())
            values = low if low == high else f"from {low} to {high}"
            raise RegcvError(
                f"A {self.name} model needs a response that is {self.allowed}, but {name} is "
                f"{values} in {len(wrong):,} of the {len(y):,} rows used. {self.remedy(y)}"
            )


def _shown(value: float) -> str:
    """A proportion that rounding error has put just above 1 must not be shown as 1."""
    return str(float(value)) if 1 < value < 1.00001 else f"{value:.6g}"


def smallest_count(counts: Floats, weights: Floats) -> float:
    """The least of some weighted counts that is above zero, or else the mean weight.

    It is 1 in nearly all count data. Unlike 1, it follows the units of an amount or a rate.
    """
    positive = counts[counts > 0]
    return float(positive.min() if len(positive) else weights.mean())


class LogLink(Deviance):
    """A family whose mean is the exponential of the linear predictor."""

    mean_range = (0.0, np.inf)

    def mean(self, eta: Floats) -> Floats:
        return np.exp(np.minimum(eta, LARGEST_EXPONENT))

    def link(self, mean: Floats) -> Floats:
        return np.log(mean)
