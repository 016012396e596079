"""Results for a count, a positive amount or a proportion."""

from __future__ import annotations

from regcv.results.numeric import NumericResult
from regcv.results.penalized import Penalized


class GLMResult(NumericResult):
    """The result of ``cv_glm``. Predictions and errors are in the units of the response."""

    def _headline(self) -> dict[str, float]:
        return {"deviance": self.deviance, "r2": self.r2}

    @property
    def deviance(self) -> float:
        """The mean unit deviance of all held-out rows. With trials as weights it is per trial."""
        return self._validation.loss

    @property
    def train_deviance(self) -> float:
        """The mean over splits of the mean deviance on the split's own training rows."""
        return self._validation.train_loss

    @property
    def baseline_deviance(self) -> float:
        """The held-out deviance of the model with only an intercept and any offset."""
        return self._validation.baseline_loss


class PenalizedGLMResult(Penalized[GLMResult], GLMResult):
    """The result of ``cv_glm`` with a penalty."""

    _plain = GLMResult
