"""Results for a numeric response."""

from __future__ import annotations

import numpy as np

from regcv.inference.overfit import OverfitTest, overfit_test
from regcv.results.numeric import NumericResult


class RegressionResult(NumericResult):
    """The result of ``cv_ols``, and of ``nested()`` for a penalised regression."""

    def _headline(self) -> dict[str, float]:
        return {"rmse": self.rmse, "r2": self.r2}

    @property
    def mse(self) -> float:
        """The mean of all held-out squared errors."""
        return self._validation.loss

    @property
    def train_mse(self) -> float:
        """The mean over splits of the error on the split's own training rows."""
        return self._validation.train_loss

    @property
    def baseline_mse(self) -> float:
        """The held-out error of predicting each split's training mean."""
        return self._validation.baseline_loss

    @property
    def mse_adjusted(self) -> float:
        """``mse`` less the bias of training on fewer rows, as in R's ``boot::cv.glm``.

        NaN where a training set is not all the other rows, as under ``Rolling``.
        """
        scores = self._validation.run.scores
        assert scores.train_loss is not None
        if not self._validation.run.splits.complementary:
            return float("nan")
        on_all_rows = (scores.train_loss + scores.test_loss)[:, 0] / self.nobs
        fewer_rows = float(np.average(on_all_rows, weights=scores.test_weight))
        return self.mse + self._validation.final.loss - fewer_rows

    def overfit_test(self, level: float = 0.05, tolerance: float = 0.1) -> OverfitTest:
        """Test whether validation error is further above training error than theory allows.

        Print the answer for the verdict in words.

        Parameters
        ----------
        level : float
            The false-alarm rate allowed.
        tolerance : float
            The share by which validation error may exceed its prediction and not count.

        Examples
        --------
        >>> from statsmodels.datasets import statecrime
        >>> formula = "murder ~ (hs_grad + poverty + single + white + urban) ** 2"
        >>> cv_ols(formula, statecrime.load_pandas().data).overfit_test().overfit
        True
        """
        tuned = self._validation.selection.optimistic
        instead = "nested() gives the error" if tuned else "mse is already the error"
        self._require_plain("overfit_test()", f"{instead} on rows that the choice never saw")
        return overfit_test(self._validation.run, level, tolerance)
