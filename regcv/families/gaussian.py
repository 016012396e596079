"""Least squares."""

from typing import Any

import numpy as np

from regcv.arrays import Floats
from regcv.families.family import Family


class Gaussian(Family):
    name = "OLS"
    loss_name = "mse"
    loss_label = "MSE"
    measures = ("mse", "rmse", "mae")
    call = "cv_ols"
    least_squares = True
    quasi_likelihood = False
    estimates_dispersion = True

    def mean(self, eta: Floats) -> Floats:
        return eta

    def link(self, mean: Floats) -> Floats:
        return mean

    def loss(self, eta: Floats, y: Floats) -> Floats:
        errors = y - eta
        errors *= errors
        return errors

    def derivatives(self, eta: Floats, y: Floats) -> tuple[Floats, Floats]:
        first = eta - y
        return first, np.ones_like(first)

    def penalized_name(self, penalty: str) -> str:
        return penalty

    def fitted_to(self, y: Floats, offset: Floats | None) -> tuple[Floats, Floats | None]:
        return y if offset is None else y - offset, None

    def origin(self, typical: float) -> float:
        return typical

    def reference_df(self, df: float) -> float:
        return df

    def statsmodels_family(self) -> Any:
        from statsmodels.genmod import families

        return families.Gaussian()


GAUSSIAN = Gaussian()
