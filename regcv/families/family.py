"""What the rest of regcv needs to know about a family.

A new family or link defines the five abstract methods. The solvers derive everything else from
them, including the check for separation and Firth's fit.
"""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from regcv.arrays import Floats

# The step of the five-point differences below. Their rounding and truncation errors both stay
# near 1e-12.
DIFFERENCE = 1e-3


class Family(ABC):
    """A kind of response, with the link and the loss by which it is fitted and scored.

    The functions work row by row on arrays that broadcast, and return new arrays. `eta` is the
    linear predictor and `y` is the response. They must stay finite for any finite `eta`, so an
    exponential needs a cap on its argument.
    """

    name: str  # as printed, such as "logit"; saved models hold it, so it must never change
    call = "cv_glm"  # the public function that fits this family
    loss_name: str  # what results and their tables call the mean loss, such as "log_loss"
    loss_label: str  # the same in a sentence, such as "log loss"
    measures: tuple[str, ...]  # the measures that have a confidence interval, the default first
    least_squares = False  # whether the loss is squared error, so that cross-products suffice
    has_classes = False  # whether the response is two labels, which are read as 0 and 1
    quasi_likelihood = True  # whether only the mean is believed, so standard errors are robust
    # The next three serve the information criteria. With a dispersion to estimate, as in least
    # squares, those use n log(mean loss) in place of the deviance.
    estimates_dispersion = False
    deviance_per_loss = 1.0  # 2 where the loss is the negative log-likelihood
    weights_are_trials = False  # whether weights count observations, so that their scale matters
    # The limits of the mean. Only rows whose response equals a limit can be separated.
    mean_range = (-np.inf, np.inf)
    # Under separation, whether Firth's method estimates every coefficient. Otherwise it estimates
    # only the combinations that would be infinite, and the others keep their maximum likelihood.
    firth_for_all_coefficients = False

    @abstractmethod
    def mean(self, eta: Floats) -> Floats:
        """The expected response, which is the inverse of the link. It rises with `eta`."""

    @abstractmethod
    def link(self, mean: Floats) -> Floats:
        """The linear predictor at which the expected response is `mean`."""

    @abstractmethod
    def loss(self, eta: Floats, y: Floats) -> Floats:
        """Each row's loss, which is zero for a perfect prediction."""

    @abstractmethod
    def derivatives(self, eta: Floats, y: Floats) -> tuple[Floats, Floats]:
        """The first and second derivatives in `eta` of the negative log-likelihood.

        The second must not be negative.
        """

    @abstractmethod
    def statsmodels_family(self) -> Any:
        """The same family and link as an object for statsmodels' GLM."""

    def negative_log_likelihood(self, eta: Floats, y: Floats) -> Floats:
        """Half the deviance, which is the function that `derivatives` differentiates."""
        return self.loss(eta, y) * (self.deviance_per_loss / 2)

    def first_derivative(self, eta: Floats, y: Floats) -> Floats:
        """The first of `derivatives`. Large fits spend most of their time here."""
        return self.derivatives(eta, y)[0]

    def information(self, eta: Floats) -> Floats:
        """The expected second derivative. That derivative is linear in `y` in every family."""
        return self.derivatives(eta, self.mean(eta))[1]

    def log_information_derivatives(self, eta: Floats) -> tuple[Floats, Floats]:
        """The first and second derivatives in `eta` of log `information`, for Firth's fit."""
        steps = DIFFERENCE * np.arange(-2.0, 3.0)
        a, b, c, d, e = np.log(np.maximum(self.information(np.add.outer(steps, eta)), 1e-300))
        return (8 * (d - b) - (e - a)) / (12 * DIFFERENCE), (b - 2 * c + d) / DIFFERENCE**2

    def open_side(self, y: Floats) -> Floats:
        """The direction in which `eta` can go to infinity while a row's likelihood keeps rising.

        It is 1 for a response at the top of `mean_range`, -1 at the bottom, and otherwise 0.
        """
        low, high = self.mean_range
        return np.subtract(y >= high * (1 - 1e-14), y <= low, dtype=float)  # `y` may be a mean

    def one_observation(self, y: Floats, weights: Floats) -> float:
        """The weight that counts as one observation in Firth's fit to these training rows."""
        return float(weights.mean())

    def baseline_predictor(self, mean: Floats, rows: Floats) -> Floats:
        """The linear predictor of a model with only an intercept.

        Its training set has that many `rows`, and their response has that `mean`. Where the mean
        is at a limit of its range the likelihood has no maximum, and the result is Firth's fit.
        """
        side = self.open_side(mean)
        if not side.any():
            return self.link(mean)
        side, mean, rows = np.broadcast_arrays(side, mean, rows)
        at_limit, eta = side != 0, np.empty(side.shape)
        eta[~at_limit] = self.link(mean[~at_limit])
        side, rows = side[at_limit], rows[at_limit]
        y = np.where(side > 0, self.mean_range[1], self.mean_range[0])
        # Firth's score is bisected between a mean very near the limit and one far from it.
        near, far = self.link(y - side * 1e-3 / rows), self.link(y - side * 0.9)
        for _ in range(52):
            middle = (near + far) / 2
            prior = self.log_information_derivatives(middle)[0] / 2
            too_near = side * (rows * self.first_derivative(middle, y) - prior) > 0
            near, far = np.where(too_near, middle, near), np.where(too_near, far, middle)
        eta[at_limit] = near
        return eta

    def penalized_name(self, penalty: str) -> str:
        """What a model with this penalty is called in print, such as "lasso logit"."""
        return f"{penalty} {self.name}"

    def fitted_to(self, y: Floats, offset: Floats | None) -> tuple[Floats, Floats | None]:
        """The response that the solvers see, and the offset that they add to the predictor."""
        return y, offset

    def origin(self, typical: float) -> float:
        """The point from which the solvers measure a response that has this `typical` value."""
        return 0.0

    def reference_df(self, df: float) -> float:
        """The degrees of freedom for a coefficient's test, given the residual `df`.

        Infinity stands for the normal distribution.
        """
        return np.inf

    def check_response(self, name: str, y: Floats) -> None:  # noqa: B027  (most accept any value)
        """Raise RegcvError if the response has values that this family cannot take."""

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self)

    def __hash__(self) -> int:
        return hash(type(self))
