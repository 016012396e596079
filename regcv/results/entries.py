"""The rows of a comparison: each model and each baseline, scored by one measure on one response."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Hashable
from dataclasses import dataclass, replace

import numpy as np

from regcv import measures
from regcv.arrays import Floats
from regcv.inference.paired import OWN_LOSS, Pairing, Scored, Scorer
from regcv.inference.retransform import smeared
from regcv.model.response_transforms import ResponseTransform
from regcv.runtime import cached_property
from regcv.splits import Round, Splits
from regcv.splits.cells import Consecutive
from regcv.validate.baselines import Baseline
from regcv.validate.refit import refit
from regcv.validate.run import Run
from regcv.validate.scores import Scores
from regcv.validate.scoring import split_sums
from regcv.validate.validation import Validation

# The measures by which models of different families can be compared: each one's name in a
# sentence, and the power of the absolute error that it averages.
SHARED_MEASURES = {"mse": ("MSE", 2), "mae": ("MAE", 1), "brier": ("Brier score", 2)}
CHECKED_ROWS = 1000  # on which a regressor must equal a baseline's forecast to count as it
INTERCEPT = frozenset[Hashable]()  # the term with no factors


@dataclass(frozen=True, eq=False)
class Criterion:
    """What all the rows of a comparison are scored by."""

    measure: str  # one of SHARED_MEASURES, or the loss of the models' common family
    label: str  # its name in a sentence
    response: str
    observed: Floats  # that response on the common rows


@dataclass(frozen=True)
class Terms:
    """An unpenalised least-squares model, as the set of what it has on its right-hand side."""

    estimated: frozenset[frozenset[Hashable]]  # terms, absorbed factors and the intercept
    offsets: frozenset[frozenset[Hashable]]

    def contains(self, other: Terms) -> bool:
        """Whether fixing some of this model's coefficients gives the other one."""
        needed = other.estimated | (other.offsets ^ self.offsets)
        return needed <= self.estimated and other.estimated != self.estimated


class Entry(ABC):
    """One row of a comparison. It is a `Scorer`, so it can also score refits on other splits."""

    threshold = 0.5  # the predicted probability above which a row is called positive

    def __init__(self, run: Run, criterion: Criterion, own: Scorer | None) -> None:
        """`own` scores the run by its family's loss. It is None if that is not the criterion."""
        self.run, self.criterion = run, criterion
        self._own = own if criterion.measure == run.family.loss_name else None

    @abstractmethod
    def predictor(self, run: Run) -> Floats:
        """The linear predictor of each held-out row, on the scale of ``run.predictor``."""

    @property
    @abstractmethod
    def training(self) -> float:
        """The error on the training rows."""

    @property
    @abstractmethod
    def parameters(self) -> float:
        """The number of coefficients estimated."""

    @property
    @abstractmethod
    def terms(self) -> Terms | None:
        """None unless this is plain least squares, judged by its own squared errors."""

    def is_contained_in(self, other: Entry) -> bool:
        """Whether fixing some of the other's least-squares coefficients gives this entry."""
        own, larger = self.terms, other.terms
        return own is not None and larger is not None and larger.contains(own)

    def predicted(self, run: Run) -> Floats:
        """The expected response of each held-out row, in the units of the criterion."""
        return run.family.mean(self.predictor(run)) + (run.observed - run.target)

    def errors(self, run: Run) -> Floats:
        return self.criterion.observed[run.rows] - self.predicted(run)

    def losses(self, run: Run) -> Floats:
        if self._own is not None:
            return self._own.losses(run)
        return self._rescored if run is self.run else self._rescore(run)

    def _rescore(self, run: Run) -> Floats:
        return np.abs(self.errors(run)) ** SHARED_MEASURES[self.criterion.measure][1]

    @cached_property
    def _rescored(self) -> Floats:
        return self._rescore(self.run)

    def split_totals(self, run: Run) -> Floats:
        if self._own is not None:
            return self._own.split_totals(run)
        return scores_under(run, self.losses(run)).test_loss[:, 0]

    @cached_property
    def scores(self) -> Scores:
        if self._own is OWN_LOSS:
            return self.run.scores
        return scores_under(self.run, self.losses(self.run))

    @cached_property
    def error(self) -> float:
        if self.run.splits.counts_rows_once:
            return self.run.mean(self.losses)
        return float(self.scores.loss[0])

    @property
    def se(self) -> float:
        return float(self.scores.se(self.run.data.n)[0])

    def scored(self, pairing: Pairing) -> Scored:
        losses = self.losses(self.run)
        return pairing.scored(self.run, self, self.error, lambda _: losses)

    def classification(self) -> dict[str, float]:
        """The columns that a comparison of classifiers adds to its table."""
        run = self.run
        y, weights = run.observed, run.weights
        wrong = weights * (measures.called(self.predicted(run), self.threshold) != y)
        by_split = np.bincount(run.split, wrong) / np.bincount(run.split, weights)
        # Rows are ranked by the linear predictor, since probabilities can round to 0 or 1.
        ranked = self.predictor(run) + (y - run.target)
        return {
            "error_rate": wrong.sum() / weights.sum(),
            "auc": measures.auc_within(y, ranked, run.data.chunk.rows(run.rows).weights, run.split),
            "accuracy_sd": by_split.std(ddof=1) if len(by_split) > 1 else np.nan,
            "false_negative_rate": wrong @ y / (weights @ y) if y.any() else np.nan,
        }

    def _in_sample(self) -> Run:
        """The fit to all rows, as a run whose one split also validates on all rows."""
        data, path = self.run.data, self.run.path
        split = Round(Consecutive(data.n, 1), np.array([[0]]), np.array([[0, 1]]))
        return Run(data, Splits((split,), "custom", "all rows"), path, refit(data, path, split))


class ModelEntry(Entry):
    """A model. If it was tuned, it is judged by its nested error."""

    def __init__(
        self, validation: Validation, criterion: Criterion, transform: ResponseTransform | None
    ) -> None:
        """`transform` turns the criterion's response into the model's, if the two differ."""
        super().__init__(validation.honest.run, criterion, None if transform else OWN_LOSS)
        self.validation, self.transform = validation, transform
        self.threshold = validation.job.method.threshold

    def predictor(self, run: Run) -> Floats:
        return run.predictor

    def predicted(self, run: Run) -> Floats:
        return run.predicted if self.transform is None else smeared(run, self.transform)

    @property
    def training(self) -> float:
        if self._own is not None:
            return self.validation.honest.train_loss
        return self._in_sample().mean(self.losses)

    @property
    def parameters(self) -> float:
        return self.validation.honest.parameters

    @property
    def terms(self) -> Terms | None:
        if self._own is None or self.validation.selection.no_inference is not None:
            return None
        formula = self.validation.job.formula
        estimated = {*map(frozenset, formula.terms), *_absorbed_terms(self.run)}
        if self.run.data.columns().constant:
            estimated.add(INTERCEPT)
        return Terms(frozenset(estimated), _each_alone(formula.offsets))


class BaselineEntry(Entry):
    """A baseline, on the held-out rows of a model to which it applies."""

    def __init__(self, baseline: Baseline, model: ModelEntry) -> None:
        super().__init__(model.run, model.criterion, baseline)
        self.baseline, self._offsets = baseline, model.validation.job.formula.offsets

    def predictor(self, run: Run) -> Floats:
        return self.baseline.predictor(run)

    @property
    def training(self) -> float:
        """That of the mean of all rows. It is not reported for the other baselines."""
        data = self.run.data
        if self.baseline.name != "mean" or data.has_offset or data.absorber.within:
            return np.nan
        y, weights, family = self.criterion.observed, data.chunk.weights, data.family
        mean = np.full(len(y), np.average(y, weights=weights))
        if self._own is not None:
            return float(np.average(family.loss(family.link(mean), y), weights=weights))
        power = SHARED_MEASURES[self.criterion.measure][1]
        return float(np.average(np.abs(y - mean) ** power, weights=weights))

    @property
    def parameters(self) -> float:
        if self.baseline.name == "effects":
            return int(self.run.without_regressors.scores.rank.max())
        return int(self.baseline.name == "mean")

    @property
    def terms(self) -> Terms | None:
        if self._own is None or self.baseline.name not in ("mean", "effects"):
            return None
        if self.baseline.name == "mean":
            return Terms(frozenset([INTERCEPT]), frozenset())
        return Terms(_absorbed_terms(self.run) | {INTERCEPT}, _each_alone(self._offsets))

    def is_contained_in(self, other: Entry) -> bool:
        """A forecast of no change is contained in a model that has it as a regressor."""
        if self.terms is not None or other.terms is None or other.terms.offsets:
            return super().is_contained_in(other)
        data, some = other.run.data, slice(-CHECKED_ROWS, None)
        regressors = data.chunk.rows(self.run.rows[some]).dense()[1:-1] + data.shift[1:-1, None]
        forecast = self.predicted(self.run)[some]
        return bool((np.abs(regressors - forecast) <= 1e-9 * np.ptp(forecast)).all(axis=1).any())


def _each_alone(factors: tuple[Hashable, ...]) -> frozenset[frozenset[Hashable]]:
    """A term for each factor."""
    return frozenset(frozenset([factor]) for factor in factors)


def _absorbed_terms(run: Run) -> frozenset[frozenset[Hashable]]:
    """The absorbed factors, each known by its name and its number of levels."""
    return _each_alone(tuple((key.name, len(key.labels)) for key in run.data.absorber.keys))


def scores_under(run: Run, losses: Floats) -> Scores:
    """The run's scores, had its held-out predictions had these losses."""
    weighted = run.data.chunk.rows(run.rows).weights * losses
    total, squares = (split_sums(v, run.scores.test_rows) for v in (weighted, weighted * losses))
    return replace(run.scores, test_loss=total[:, None], test_squares=squares[:, None])
