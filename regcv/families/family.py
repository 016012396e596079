"""What the rest of regcv needs to know about a family."""

from abc import ABC, abstractmethod
from typing import Any

from regcv.arrays import Floats


class Family(ABC):
    """A kind of response, with the link and the loss by which it is fitted and scored.

    The functions work row by row on arrays that broadcast. `eta` is the linear predictor and `y`
    is the response.
    """

    name: str  # what a model of this family is called in print, such as "logit"
    loss_name: str  # what results and their tables call the mean loss, such as "log_loss"
    loss_label: str  # the same in a sentence, such as "log loss"
    measures: tuple[str, ...]  # the measures that have a confidence interval, the default first
    least_squares = False  # whether the loss is squared error, so that cross-products suffice
    has_classes = False  # whether the response is two labels, which are read as 0 and 1

    @abstractmethod
    def mean(self, eta: Floats) -> Floats:
        """The expected response, which is the inverse of the link."""

    @abstractmethod
    def link(self, mean: Floats) -> Floats:
        """The linear predictor at which the expected response is `mean`."""

    @abstractmethod
    def loss(self, eta: Floats, y: Floats) -> Floats:
        """Each row's loss, which is zero for a perfect prediction."""

    @abstractmethod
    def derivatives(self, eta: Floats, y: Floats) -> tuple[Floats, Floats]:
        """The first and second derivatives in `eta` of the negative log-likelihood."""

    @abstractmethod
    def statsmodels_family(self) -> Any:
        """The same family and link as an object for statsmodels' GLM."""

    def information(self, eta: Floats) -> Floats:
        """The expected second derivative. That derivative is linear in `y` in every family."""
        return self.derivatives(eta, self.mean(eta))[1]

    def baseline_predictor(self, mean: Floats, rows: Floats) -> Floats:
        """The linear predictor of a model with only an intercept.

        Its training set has that many `rows`, and their response has that `mean`.
        """
        return self.link(mean)

    def check_response(self, name: str, y: Floats) -> None:  # noqa: B027  (most accept any value)
        """Raise RegcvError if the response has values that this family cannot take."""

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self)

    def __hash__(self) -> int:
        return hash(type(self))
