"""A job carried out: its splits, the model that was chosen, its errors and its final fit."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import chain, islice
from typing import Any

import numpy as np

from regcv.arrays import Codes
from regcv.data.data import Data
from regcv.errors import RegcvError
from regcv.model.model import Model
from regcv.runtime import cached_property
from regcv.splits import Splits
from regcv.validate.baselines import Baseline, baselines_for
from regcv.validate.dependent_rows import dependence_notes
from regcv.validate.final import FinalFit
from regcv.validate.job import Job
from regcv.validate.nesting import nested_scores
from regcv.validate.notes import split_notes
from regcv.validate.run import Run
from regcv.validate.scores import Scores
from regcv.validate.selection import ChosenInEachSplit, Selection, select


def validate(job: Job, data: Data, splits: Splits, outer: Splits | None = None) -> Validation:
    """Cross-validate a job on these splits. `outer` replaces the default splits of nested CV."""
    if job.method.engine != "fast":
        data.require_memory(f'engine="{job.method.engine}"')
    centred_factors(data, splits)
    if job.method.tuning is None:
        _require_training_rows(data, splits, None)
    selection = select(data, splits.rounds, job.method)
    run = Run(data, splits, selection.path)
    if job.method.tuning is None:
        _require_training_rows(data, splits, run.scores)
    return Validation(job, run, selection, outer)


@dataclass(frozen=True, eq=False)
class Validation:
    """All that a result knows, without its labels. What is costly is computed on first use."""

    job: Job
    run: Run  # of the chosen model
    selection: Selection
    outer: Splits | None = None

    @property
    def data(self) -> Data:
        return self.run.data

    @property
    def scores(self) -> Scores:
        """Those that the call computed. They may cover a whole path; see `loss`."""
        return self.selection.scores(self.run)[0]

    @property
    def loss(self) -> float:
        """The cross-validated error of the chosen model."""
        if self.run.splits.counts_rows_once:
            return self.run.loss
        scores, chosen = self.selection.scores(self.run)
        return float(scores.loss[chosen])

    @property
    def se(self) -> float:
        scores, chosen = self.selection.scores(self.run)
        return float(scores.se(self.data.n)[chosen])

    @property
    def train_loss(self) -> float:
        """The mean over splits of the error on the split's own training rows."""
        return float(self.run.scores.training.mean())

    @cached_property
    def baselines(self) -> list[Baseline]:
        """The naive rivals that apply. The first predicts the training mean."""
        return baselines_for(self.job, self.run)

    @property
    def baseline_loss(self) -> float:
        """The error of the first of the `baselines`."""
        if self.data.has_offset or self.run.splits.counts_rows_once:
            return self.baselines[0].loss(self.run)
        return self.scores.baseline

    @property
    def toughest_baseline(self) -> Baseline:
        return min(self.baselines, key=lambda baseline: baseline.loss(self.run))

    @property
    def parameters(self) -> float:
        """The number of coefficients estimated. Under a penalty it is counted as in ``path``."""
        return self.selection.parameters(self.run)

    @cached_property
    def notes(self) -> tuple[str, ...]:
        return (
            *self.data.notes,
            *split_notes(self.data, self.scores),
            *dependence_notes(self.job, self.run, self.final),
            *self.selection.notes(),
        )

    @cached_property
    def conditional(self) -> tuple[str, ...]:
        """Under Rolling, the regressors that are not yet known at the origin."""
        return self.job.conditional_regressors(self.run.splits.scheme)

    @cached_property
    def final(self) -> FinalFit:
        return self.selection.final(self.run)

    @cached_property
    def model(self) -> Model:
        return self.final.model(self.job.formula.text)

    @property
    def honest(self) -> Validation:
        """The validation whose error estimates that on new data: nested, if this one was tuned."""
        return self._nested if self.selection.optimistic else self

    @property
    def honest_is_computed(self) -> bool:
        """Whether `honest` costs nothing more."""
        return not self.selection.optimistic or "_nested" in vars(self)

    @cached_property
    def _nested(self) -> Validation:
        return self.nested(None)

    def nested(self, outer: Any) -> Validation:
        """Make the choice again inside each `outer` split, given as ``cv`` is or as None."""
        job = self.job
        if outer is None and self.outer is not None:
            data, splits = self.data, self.outer
        else:
            data, splits = job.outer_splits(self.data, self.run.splits, outer)
        centred_factors(data, splits)
        inner = job.scheme.inner_splits(data.observations, splits, job.seed)
        scores, choices = nested_scores(data, splits, inner, job.method)
        run = Run(data, splits, self.run.path, scores)
        return Validation(job, run, ChosenInEachSplit(self.selection, choices))


def _require_training_rows(data: Data, splits: Splits, scores: Scores | None) -> None:
    """An unpenalised fit needs at least as many rows as coefficients.

    A training set may lack some levels of a factor. Then only the fits' `scores` can tell.
    """
    rows = np.concatenate([r.sizes(data.sizes(r.cells))[0] for r in splits.rounds])
    count = data.q + data.absorber.fewest_parameters
    if scores is not None:
        count = max(count, int(scores.rank.max()) + 1 if len(data.absorber.keys) > 1 else 0)
        rows = rows[scores.rank >= rows]
    elif count < data.n and (data.recipe.factors or data.absorber):
        return
    if (rows < count).any():
        penalized = "cv_ridge or cv_lasso" if data.family.least_squares else 'penalty="ridge"'
        larger = "a larger initial= or window=" if splits.kind == "rolling" else "more folds"
        raise RegcvError(
            f"The model has {count:,} coefficients, but a training set has only {rows.min():,} "
            f"of the {data.n:,} rows. Use fewer terms, {larger}, or {penalized}."
        )


def centred_factors(data: Data, splits: Splits) -> list[Codes]:
    """The factors within whose levels errors are scored. It refuses splits that divide them all.

    Only the first splits are read here. Any other is checked when it is scored.
    """
    first = islice(chain.from_iterable(splits.rounds), 100)
    return data.absorber.centred_factors(data.membership(s.cells).validation(s)[0] for s in first)
