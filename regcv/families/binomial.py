"""The logit for a proportion, such as successes over trials. The trials are the weights."""

from typing import Any

import numpy as np

from regcv.arrays import Floats, Mask
from regcv.families.deviance import Deviance, smallest_count
from regcv.families.logit import Logit, odds_against


def _x_log_x(x: Floats) -> Floats:
    return x * np.log(np.where(x > 0, x, 1.0))


class Binomial(Deviance):
    name = "binomial"
    allowed = "a proportion from 0 to 1"
    mean_range = (0.0, 1.0)
    firth_for_all_coefficients = True
    weights_are_trials = True

    def mean(self, eta: Floats) -> Floats:
        return Logit().mean(eta)

    def link(self, mean: Floats) -> Floats:
        return Logit().link(mean)

    def loss(self, eta: Floats, y: Floats) -> Floats:
        log_loss = np.log1p(np.exp(-np.abs(eta))) + np.maximum((1.0 - y) * eta, -y * eta)
        return 2.0 * np.maximum(log_loss + (_x_log_x(y) + _x_log_x(1.0 - y)), 0.0)

    def derivatives(self, eta: Floats, y: Floats) -> tuple[Floats, Floats]:
        odds = odds_against(np.broadcast_arrays(eta, y)[0])
        success = 1.0 / (1.0 + odds)
        failure = odds * success
        return (1.0 - y) * success - y * failure, success * failure  # exact in both tails

    def one_observation(self, y: Floats, weights: Floats) -> float:
        outcomes = weights * np.array([y, 1.0 - y])
        if not outcomes.any(axis=1).all():  # as in `baseline_predictor`, a row then counts as one
            return super().one_observation(y, weights)
        return smallest_count(outcomes, weights)

    def outside(self, y: Floats) -> Mask:
        return (y < 0) | (y > 1)

    def remedy(self, y: Floats) -> str:
        if y.min() < 0:
            return "If the negative values are codes for missing ones, set them to NaN."
        return (
            'For successes out of trials, write I(successes / trials) and pass weights="trials". '
            "For a percentage, divide by 100."
        )

    def statsmodels_family(self) -> Any:
        return Logit().statsmodels_family()
