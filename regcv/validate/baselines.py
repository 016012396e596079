"""The naive rivals that a model must beat."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from regcv.arrays import Floats
from regcv.formula import index_labels, no_change
from regcv.formula.keys import OUTER
from regcv.validate.job import Job, column_names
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


def _as_scored(run: Run, eta: Floats) -> Floats:
    """A linear predictor for the held-out rows, on the scale of ``run.predictor``."""
    rows, predictor = run.data.chunk.rows(run.rows), eta - (run.observed - run.target)
    return run.data.absorber.scored(predictor[:, None], rows, run.scores.test_rows)[:, 0]


class TrainingMean(Baseline):
    name = "mean"
    description = "the training mean"

    def predictor(self, run: Run) -> Floats:
        rows = run.scores.train_rows.astype(float)
        return _as_scored(run, run.family.baseline_predictor(run.training_means, rows)[run.split])

    def split_totals(self, run: Run) -> Floats:
        return super().split_totals(run) if run.data.has_offset else run.scores.baseline_loss


class LevelMean(TrainingMean):
    """With within=True any constant is centred away, which leaves the mean of each level."""

    description = "the mean of each level"


class CommonRate(Baseline):
    """For a likelihood with an offset, such as an exposure, the null model keeps the offset."""

    name = "mean"
    description = "an intercept and the offset"

    def predictor(self, run: Run) -> Floats:
        return run.with_intercept_only.predictor

    def split_totals(self, run: Run) -> Floats:
        return run.with_intercept_only.scores.test_loss[:, 0]


class EffectsAlone(Baseline):
    name = "effects"
    description = "the absorbed effects alone"

    def predictor(self, run: Run) -> Floats:
        return run.without_regressors.predictor

    def split_totals(self, run: Run) -> Floats:
        return run.without_regressors.scores.test_loss[:, 0]


@dataclass(frozen=True, eq=False)
class NoChange(Baseline):
    """The random walk. A unit that has no past at the origin gets the training mean."""

    last_known: Floats  # (n,) the response of each row's unit at the row's origin, or NaN

    name = "no change"
    description = "a forecast of no change"

    def predictor(self, run: Run) -> Floats:
        known = self.last_known[run.rows]
        known = np.where(np.isnan(known), run.training_means[run.split], known)
        return _as_scored(run, run.family.link(known))


def baselines_for(job: Job, run: Run) -> list[Baseline]:
    """Those that apply to a run. The one that is called "mean" comes first."""
    data = run.data
    with_rate = data.has_offset and not run.family.least_squares
    mean = LevelMean() if data.absorber.within else TrainingMean()
    found: list[Baseline] = [CommonRate() if with_rate else mean]
    if len(data.absorber.keys) > data.absorber.within:  # within one factor, it is the same baseline
        found.append(EffectsAlone())
    if (last_known := _last_known(job, run)) is not None:
        found.append(NoChange(last_known))
    return found


def _last_known(job: Job, run: Run) -> Floats | None:
    """The forecast of no change for every row, where it has a meaning and a finite loss."""
    data, forecast = run.data, run.splits.scheme and run.splits.scheme.forecast()
    if not forecast or not data.in_memory:
        return None
    # A formula's by= names the unit. Failing that, the first key that is not time does.
    units = [
        given
        for given in (*job.absorb, *job.cluster, *index_labels(job.table))
        if column_names(given) != column_names(forecast.time) or not column_names(given)
    ]
    frame, unit = job.frame_with(forecast.time), next(iter(units), None)
    known = no_change(job.formula, frame, forecast.time, forecast.horizon, data.design.rows, unit)
    if known is None or np.isnan(known).all():
        return None
    periods = (data.keys.get(OUTER + "time") or data.keys["time"]).labels
    if unit is None and len(np.unique(known)) <= len(periods) < len(np.unique(data.design.rows)):
        return None  # the rows of a period are different units, and nothing says which
    with np.errstate(divide="ignore"):  # a count of 0 would call every other count impossible
        return None if np.isinf(run.family.link(known)).any() else known
