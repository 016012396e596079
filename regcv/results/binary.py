"""Results for a yes/no response."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from regcv import measures
from regcv.arrays import Floats, Mask
from regcv.inference.intervals import brier_losses
from regcv.results.result import Result
from regcv.runtime import cached_property
from regcv.validate.run import Run
from regcv.validate.scores import Scores


def _share(part: float, whole: float) -> float:
    return float(part / whole) if whole else float("nan")


def why_no_auc(run: Run, scores: Scores) -> str | None:
    """The reason that these splits give no AUC, if they give none."""
    data, both = run.data, False
    for round_ in run.splits.rounds:
        members = data.membership(round_.cells)
        positives = np.bincount(members.labels, data.design.response, members.count + 1)
        held = positives[round_.held].sum(axis=1)
        both |= bool(np.any((held > 0) & (held < round_.sizes(members.sizes)[1])))
    if both:
        return None
    cause, remedy = "each split here has one row", "Use cv=LeavePairOut() for AUC."
    if scores.test_rows.max() > 1:
        cause = "no split here validates rows of both classes"
        remedy = "Use fewer, larger folds, such as cv=5, for AUC."
    return (
        "AUC is not available: it compares a positive with a negative row of the same split, and "
        f"{cause}. {remedy}"
    )


class BinaryResult(Result):
    """The result of ``cv_logit``. Predictions are probabilities of the ``positive`` class."""

    def _own_notes(self) -> list[str]:
        reason = why_no_auc(self._validation.run, self._validation.scores)
        return [] if reason is None else [reason]

    @property
    def positive(self) -> Any:
        """The value of the response that counts as a yes."""
        return self._classes[1]

    @property
    def _classes(self) -> tuple[Any, Any]:
        assert self._validation.run.data.classes is not None
        return self._validation.run.data.classes

    @property
    def threshold(self) -> float:
        """A row is called positive when its probability is above this."""
        return self._validation.job.method.threshold

    @property
    def log_loss(self) -> float:
        """The mean held-out negative log-likelihood."""
        return self._validation.loss

    @property
    def train_log_loss(self) -> float:
        """The mean over splits of the log loss on the split's own training rows."""
        return self._validation.train_loss

    @property
    def baseline_log_loss(self) -> float:
        """The held-out log loss of predicting each split's training share of positives."""
        return self._validation.baseline_loss

    @property
    def baseline_error_rate(self) -> float:
        """The held-out error rate of predicting each split's majority class."""
        run, majority = self._validation.run, self._validation.run.scores.train_mean > 0.5
        return float(np.average(majority[run.split] != run.observed, weights=run.weights))

    @property
    def brier(self) -> float:
        """The mean squared difference between outcome and held-out probability."""
        return self._validation.run.mean(brier_losses)

    @cached_property
    def auc(self) -> float:
        """The chance that a positive row outscores a negative row held out with it.

        NaN if no split holds both, as under leave-one-out.
        """
        run = self._validation.run
        weights = run.data.chunk.rows(run.rows).weights
        return measures.auc_within(run.observed, run.predictor, weights, run.split)

    @property
    def _called(self) -> Mask:
        return measures.called(self._validation.run.predicted, self.threshold)

    @cached_property
    def _counts(self) -> Floats:
        run = self._validation.run
        counts = measures.confusion(run.observed, self._called, run.weights)
        return counts * np.count_nonzero(np.bincount(run.rows)) / counts.sum()

    @property
    def confusion(self) -> pd.DataFrame:
        """Rows by observed and predicted class, negative first.

        The total is the number of rows validated, so weights and repeats give fractions.
        """
        whole = np.round(self._counts).astype(int)
        return pd.DataFrame(
            whole if np.allclose(whole, self._counts, rtol=1e-12) else self._counts,
            pd.Index(self._classes, name="observed"),
            pd.Index(self._classes, name="predicted"),
            copy=True,
        )

    @property
    def error_rate(self) -> float:
        """The share of held-out rows put in the wrong class."""
        return _share(self._counts[0, 1] + self._counts[1, 0], self._counts.sum())

    @property
    def sensitivity(self) -> float:
        """The share of positive rows called positive."""
        return _share(self._counts[1, 1], self._counts[1].sum())

    @property
    def specificity(self) -> float:
        """The share of negative rows called negative."""
        return _share(self._counts[0, 0], self._counts[0].sum())

    @property
    def precision(self) -> float:
        """The share of rows called positive that are positive."""
        return _share(self._counts[1, 1], self._counts[:, 1].sum())

    @property
    def f1(self) -> float:
        """The harmonic mean of precision and sensitivity."""
        return _share(2 * self._counts[1, 1], self._counts[1].sum() + self._counts[:, 1].sum())
