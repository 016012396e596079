"""The naive rivals that a model must beat."""

from __future__ import annotations

from abc import ABC, abstractmethod

from regcv.arrays import Floats
from regcv.data.data import Data
from regcv.validate.run import Run
from regcv.validate.scoring import split_sums


class Baseline(ABC):
    """A way to predict without the regressors, which is scored on a model's own held-out rows."""

    name: str  # as in result.baselines
    description: str  # completes "the error of ..."

    @abstractmethod
    def predictor(self, run: Run) -> Floats:
        """For each held-out prediction of `run`, on the scale of ``run.predictor``."""

    def losses(self, run: Run) -> Floats:
        return run.family.loss(self.predictor(run), run.target)

    def split_totals(self, run: Run) -> Floats:
        """The weighted sum of its losses in each split of `run`."""

        def part(local: Run) -> Floats:
            weights = local.data.chunk.rows(local.rows).weights
            return split_sums(weights * self.losses(local), local.scores.test_rows)

        return run.reduce(part)

    def loss(self, run: Run) -> float:
        """Its cross-validated error on the splits of `run`."""
        if run.splits.counts_rows_once:
            return run.mean(self.losses)
        return float(self.split_totals(run).sum() / run.total_weight)


class TrainingMean(Baseline):
    name = "mean"
    description = "the training mean"

    def predictor(self, run: Run) -> Floats:
        data, scores = run.data, run.scores
        mean = scores.train_mean - data.shift[-1]
        predictor = run.family.baseline_predictor(mean, scores.train_rows.astype(float))[run.split]
        rows = data.chunk.rows(run.rows)
        return data.absorber.scored(predictor[:, None], rows, scores.test_rows)[:, 0]

    def split_totals(self, run: Run) -> Floats:
        return run.scores.baseline_loss


class EffectsAlone(Baseline):
    name = "effects"
    description = "the absorbed effects alone"

    def predictor(self, run: Run) -> Floats:
        return run.without_regressors.predictor

    def split_totals(self, run: Run) -> Floats:
        return run.without_regressors.scores.test_loss[:, 0]


def baselines_for(data: Data) -> list[Baseline]:
    """Those that apply to some data. The training mean comes first."""
    found: list[Baseline] = [TrainingMean()]
    if data.absorber:
        found.append(EffectsAlone())
    return found
