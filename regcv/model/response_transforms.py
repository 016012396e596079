"""Transforms of a response that can be undone, so that a model of log y can predict y.

If log y = p + e, then exp(p) is the median of y, and falls short of its mean by the factor
E exp(e). Duan's smearing estimate of that factor is the mean of exp(residual) over the training
rows. It assumes that the errors have one distribution for all rows.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from regcv.arrays import Floats


def smearing_factors(residuals: Floats, weights: Floats) -> Floats:
    """The weighted means of exp(residual) and of exp(-residual)."""
    return np.exp(np.outer([1, -1], residuals)) @ weights / weights.sum()


@dataclass(frozen=True)
class ResponseTransform:
    """A function whose inverse is y = up * exp(t) - down * exp(-t) - shift."""

    name: str  # as a formula writes it
    apply: Callable[[Floats], Floats]
    up: float
    down: float = 0.0
    shift: float = 0.0

    def mean(self, predicted: Floats, factors: Floats) -> Floats:
        """The expected y, given predictions of the transformed y and the `smearing_factors`.

        The last axis of `factors` has the two factors. Factors of 1 give the plain inverse.
        """
        mean = self.up * factors[..., 0] * np.exp(predicted) - self.shift
        return mean - self.down * factors[..., 1] * np.exp(-predicted) if self.down else mean


RESPONSE_TRANSFORMS = (
    ResponseTransform("np.log", np.log, up=1),
    ResponseTransform("np.log1p", np.log1p, up=1, shift=1),
    ResponseTransform("np.arcsinh", np.arcsinh, up=0.5, down=0.5),
)
