"""The rows of a comparison: a model, a model of the logged response, and the baseline."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property

import numpy as np

from regcv.arrays import Floats, Mask
from regcv.inference.paired import Pairing, Scored, total_loss
from regcv.inference.retransform import smeared
from regcv.results import Result, result_of, validation_of
from regcv.results.binary import BinaryResult
from regcv.validate.run import Run
from regcv.validate.scores import Scores


class Entry:
    """A model as a comparison judges it: by its nested error, if it was tuned."""

    def __init__(self, result: Result) -> None:
        self.result, self.validation = result, validation_of(result).honest
        tuned = validation_of(result).selection.optimistic
        self.judged, self.run = result_of(self.validation) if tuned else result, self.validation.run

    @property
    def losses(self) -> Floats:
        return self.run.losses

    @property
    def scores(self) -> Scores:
        return self.run.scores

    def totals(self, refit: Run) -> Floats:
        """The loss in each split, when the same model is run on other splits."""
        return total_loss(refit)

    @property
    def training(self) -> float:
        return self.validation.train_loss

    @property
    def parameters(self) -> float:
        return self.validation.parameters

    @cached_property
    def error(self) -> float:
        if self.run.splits.kind == "pairs":
            return self.run.mean(lambda _: self.losses)
        return float(self.scores.loss[0])

    @property
    def se(self) -> float:
        return float(self.scores.se(self.run.data.n)[0])

    def scored(self, pairing: Pairing) -> Scored:
        return pairing.scored(self.run, self.losses, self.totals)

    def _calls(self, result: BinaryResult) -> tuple[Mask, float]:
        """Which held-out rows are called positive, and the AUC."""
        return result._called, result.auc

    def classification(self) -> dict[str, float]:
        if not isinstance(self.judged, BinaryResult):
            return {}
        (called, auc), y, weights = self._calls(self.judged), self.run.observed, self.run.weights
        wrong = weights * (called != y)
        by_split = np.bincount(self.run.split, wrong) / np.bincount(self.run.split, weights)
        return {
            "error_rate": wrong.sum() / weights.sum(),
            "auc": auc,
            "accuracy_sd": by_split.std(ddof=1) if len(by_split) > 1 else np.nan,
            "false_negative_rate": wrong @ y / (weights @ y) if y.any() else np.nan,
        }


class Smeared(Entry):
    """A model of log y, judged in the units of y."""

    @cached_property
    def _smeared(self) -> tuple[Floats, float]:
        return smeared(self.run)

    @property
    def losses(self) -> Floats:
        return self._smeared[0]

    @cached_property
    def scores(self) -> Scores:
        return _resummed(self.run, self.losses)

    def totals(self, refit: Run) -> Floats:
        scores = self.scores if refit is self.run else _resummed(refit, smeared(refit)[0])
        return scores.test_loss[:, 0]

    @property
    def training(self) -> float:
        return self._smeared[1]


class Baseline(Entry):
    """The training mean of a result's response, which as a classifier calls the majority class."""

    @property
    def losses(self) -> Floats:
        return self.validation.baselines[0].losses(self.run)

    @cached_property
    def scores(self) -> Scores:
        return _resummed(self.run, self.losses)

    def totals(self, refit: Run) -> Floats:
        return refit.scores.baseline_loss

    @property
    def training(self) -> float:
        """On all rows, from which no training set's differs by much."""
        y, weights = self.run.data.design.response, self.run.data.chunk.weights
        family, mean = self.run.family, np.average(y, weights=weights)
        losses = family.loss(family.link(np.full(len(y), mean)), y)
        return float(np.average(losses, weights=weights))

    @property
    def parameters(self) -> float:
        return 1

    def _calls(self, result: BinaryResult) -> tuple[Mask, float]:
        return self.run.scores.train_mean[self.run.split] > 0.5, np.nan if np.isnan(
            result.auc
        ) else 0.5


def _resummed(run: Run, losses: Floats) -> Scores:
    """The run's outcome under other losses."""
    scores, weighted = run.scores, run.data.chunk.rows(run.rows).weights * losses
    starts = np.cumsum(scores.test_rows) - scores.test_rows
    total, squares = (np.add.reduceat(v, starts)[:, None] for v in (weighted, weighted * losses))
    return replace(scores, test_loss=total, test_squares=squares)
