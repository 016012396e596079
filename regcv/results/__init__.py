"""Immutable results, which put labels on the numbers of a Validation."""

from regcv.results.binary import BinaryResult
from regcv.results.glm import GLMResult, PenalizedGLMResult
from regcv.results.penalized import PenalizedBinaryResult, PenalizedResult, SubsetResult
from regcv.results.regression import RegressionResult
from regcv.results.result import Result, validation_of
from regcv.validate.validation import Validation

__all__ = [
    "BinaryResult",
    "GLMResult",
    "PenalizedBinaryResult",
    "PenalizedGLMResult",
    "PenalizedResult",
    "RegressionResult",
    "Result",
    "SubsetResult",
    "result_of",
    "validation_of",
]

# By the family's loss, and then by what was chosen: nothing, a penalty or a number of terms.
_CLASSES: dict[str, dict[str | None, type[Result]]] = {
    "mse": {None: RegressionResult, "alpha": PenalizedResult, "size": SubsetResult},
    "log_loss": {None: BinaryResult, "alpha": PenalizedBinaryResult},
    "deviance": {None: GLMResult, "alpha": PenalizedGLMResult},
}


def result_of(validation: Validation) -> Result:
    """The result of the class that has this validation's measures."""
    return _CLASSES[validation.data.family.loss_name][validation.selection.axis](validation)
