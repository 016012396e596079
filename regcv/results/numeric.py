"""The measures of error that every numeric response has, whatever loss it was fitted by."""

from __future__ import annotations

import numpy as np

from regcv.measures import weighted_median
from regcv.results.result import Result
from regcv.runtime import cached_property


class NumericResult(Result):
    """A result whose errors are differences between a number and its prediction."""

    @property
    def mse(self) -> float:
        """The mean of all held-out squared errors."""
        return self._validation.run.mean(lambda run: run.errors**2)

    @property
    def rmse(self) -> float:
        """The square root of ``mse``."""
        return float(np.sqrt(self.mse))

    @cached_property
    def mae(self) -> float:
        """The mean of all held-out absolute errors."""
        return self._validation.run.mean(lambda run: np.abs(run.errors))

    @cached_property
    def median_ae(self) -> float:
        """The median of all held-out absolute errors."""
        total = self._validation.run.reduce
        return weighted_median(lambda part: total(lambda run: part(abs(run.errors), run.weights)))

    @property
    def r2(self) -> float:
        """Out-of-sample R²: ``1 - mse / baseline_mse``.

        For ``cv_glm`` it is the share of deviance explained, ``1 - deviance / baseline_deviance``.
        """
        baseline = self._validation.baseline_loss
        return 1 - self._validation.loss / baseline if baseline else float("nan")
