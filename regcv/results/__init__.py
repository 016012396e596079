"""Immutable results, which put labels on the numbers of a Validation."""

from regcv.results.binary import BinaryResult
from regcv.results.penalized import PenalizedBinaryResult, PenalizedResult
from regcv.results.regression import RegressionResult
from regcv.results.result import Result, validation_of
from regcv.validate.validation import Validation

__all__ = [
    "BinaryResult",
    "PenalizedBinaryResult",
    "PenalizedResult",
    "RegressionResult",
    "Result",
    "result_of",
    "validation_of",
]

# By the family's loss: the class for a model as given, and the class for one that was chosen.
_CLASSES: dict[str, tuple[type[Result], type[Result]]] = {
    "mse": (RegressionResult, PenalizedResult),
    "log_loss": (BinaryResult, PenalizedBinaryResult),
}


def result_of(validation: Validation) -> Result:
    """The result of the class that has this validation's measures."""
    plain, chosen = _CLASSES[validation.data.family.loss_name]
    return (chosen if validation.selection.optimistic else plain)(validation)
