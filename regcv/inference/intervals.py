"""A confidence interval for the prediction error.

It starts from the variance of the held-out losses (see `spread`). Where there are few rows for
each coefficient, refits without pairs of folds add the covariance between folds (see `overlap`)
and remove the bias that comes from training on fewer than all rows.

Losses are skewed: a sample that lacks the rare large ones has a low mean and also a low variance.
So the interval for a mean loss is lognormal, and its upper end allows for large losses that the
sample may have missed. A rate gets Wilson's interval, which stays between 0 and 1.
docs/evidence/uncertainty.md has the formulas and the coverage.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple, NoReturn
from weakref import WeakKeyDictionary

import numpy as np

from regcv import measures
from regcv.arrays import Floats
from regcv.errors import RegcvError
from regcv.inference.overlap import FOLDS, FoldPairs, training_sets_overlap
from regcv.inference.paired import OWN_LOSS, rounding_error
from regcv.inference.spread import (
    UpperTail,
    Values,
    Variance,
    check_level,
    sampling_unit,
    t_quantile,
    upper_tail,
    variance_of_mean,
    variance_of_sum,
)
from regcv.model.response_transforms import RESPONSE_TRANSFORMS
from regcv.validate.run import Run

# With this many units for each coefficient, the covariance between folds is about 1% of the
# variance, and the refits are skipped.
PLENTY_OF_UNITS = 200
# The most by which the log of the error is corrected for the size of the training sets. With
# nearly as many coefficients as rows, the learning curve is too steep to extrapolate further.
LARGEST_CORRECTION = 0.5
# The upper end allows for one more unit whose influence is a multiple of the largest one seen.
# That multiple is (tail index / USUAL_INDEX)⁴, within limits. All three were tuned on real data.
USUAL_INDEX = 0.55
ALLOWANCE_LIMITS = (0.5, 4.0)

_NAMES = {
    "mse": "mean squared error",
    "rmse": "root mean squared error",
    "mae": "mean absolute error",
    "error_rate": "error rate",
    "brier": "Brier score",
    "auc": "AUC",
}
_METHODS = {
    "row": "standard error over rows",
    "group": "standard error clustered by group",
    "period": "HAC standard error over origins",
}


class Interval(tuple[float, float]):
    """A confidence interval ``(low, high)`` for a prediction error.

    Attributes
    ----------
    low, high, level : float
    measure : str
        Such as "mse".
    covers : str
        A sentence that says which error the interval is about.
    method : str
        How it was computed.
    caution : str or None
        A warning in plain words if the losses have a heavy tail, where the true error lies above
        the interval more often than `level` promises.
    """

    level: float
    measure: str
    method: str
    covers: str
    caution: str | None

    def __new__(
        cls,
        low: float,
        high: float,
        level: float,
        measure: str,
        method: str,
        covers: str,
        caution: str | None = None,
    ) -> Interval:
        self = super().__new__(cls, (float(low), float(high)))
        vars(self).update(level=float(level), measure=measure, method=method, covers=covers)
        vars(self).update(caution=caution)
        return self

    def __reduce__(self) -> tuple[type[Interval], tuple[object, ...]]:
        return Interval, (*self, self.level, self.measure, self.method, self.covers, self.caution)

    def __setattr__(self, name: str, value: object) -> NoReturn:
        raise AttributeError(f"An interval cannot be changed, so {name!r} cannot be set.")

    @property
    def low(self) -> float:
        return self[0]

    @property
    def high(self) -> float:
        return self[1]

    def __repr__(self) -> str:
        ends = f"({self.low:.4g}, {self.high:.4g})"
        heading = f"{100 * self.level:g}% interval for {self.measure}: {ends}"
        lines = [heading, f"Method: {self.method}.", self.covers, self.caution]
        return "\n".join(filter(None, lines))


class _Correction(NamedTuple):
    """What the refits without pairs of folds show."""

    inflation: float = 1.0  # the factor by which the covariance between folds raises the variance
    shrinkage: float = 1.0  # the loss of a fit to all rows, over that of the splits' fits


# One set of refits serves every level and measure, for as long as the run lives.
_CORRECTIONS: WeakKeyDictionary[Run, _Correction] = WeakKeyDictionary()


def conf_int(
    run: Run, level: float = 0.95, measure: str | None = None, threshold: float = 0.5
) -> Interval:
    """The interval for a run's prediction error. For a tuned model, pass the nested run."""
    check_level(level)
    known = run.family.measures
    measure = known[0] if measure is None else measure
    if measure not in known:
        raise RegcvError(f"measure must be {' or '.join(map(repr, known))}, not {measure!r}.")
    (noun, key), variance = sampling_unit(run), _variance_of_loss(run)
    if variance.units < 2:
        raise RegcvError(
            f"An interval needs at least 2 validated {noun}s, but these splits validate 1. "
            + ("Lower initial=." if noun == "period" else "Hold out more, or use k-fold.")
        )
    size = max(run.data.q, int(run.scores.rank.max()))
    plenty = (run.data.n if key is None else len(key.labels)) >= PLENTY_OF_UNITS * size
    pairs = None if plenty else FoldPairs.of([run])
    method, correction, covers = _METHODS[noun], _Correction(), _covers(run, measure, noun)
    if pairs is not None:
        given, (single, double) = run, pairs.refits(run)
        small_training_sets = run.scores.train_rows.mean() < 0.75 * run.data.n
        if small_training_sets and run.nested is None and run.splits.random:
            run, variance = single, _variance_of_loss(single)  # its fits are nearer the final one
        if given not in _CORRECTIONS:
            _CORRECTIONS[given] = _correction(run, variance.se**2, pairs, single, double)
        correction = _CORRECTIONS[given]
        method += ", corrected for overlapping training sets"

    if measure in ("error_rate", "auc"):
        rate, variance, trials = _auc(run) if measure == "auc" else _error_rate(run, threshold)
        low, high = _wilson(rate, variance.times(correction.inflation), trials, level)
        return Interval(low, high, level, measure, f"{method}, in Wilson's form", covers)

    mean = _mean_loss(run, "mse" if measure == "rmse" else measure, variance, correction)
    tail = upper_tail(run, mean.losses, mean.estimate, variance.units)
    low, high = _skewed_ends(mean, correction.inflation, tail, level)
    if measure == "rmse":
        low, high = np.sqrt([low, high])
    bounded, exact = measure == "brier", run.loss <= rounding_error(run, 0)
    caution = (
        _caution(noun, measure, run.data.recipe.response)
        if tail.heavy and not (bounded or exact)
        else None
    )
    high = min(high, 1) if bounded else high
    return Interval(low, high, level, measure, f"{method}, allowing for skew", covers, caution)


def brier_losses(run: Run) -> Floats:
    """Each held-out prediction's squared error on the scale of the response."""
    return run.errors**2


def _variance_of_loss(run: Run) -> Variance:
    return variance_of_mean(run, OWN_LOSS.losses, run.loss)


def _correction(
    run: Run, variance: float, pairs: FoldPairs, single: Run, double: Run
) -> _Correction:
    """Both factors come from the loss that the model is fitted by, and serve every measure."""
    totals = double.scores.test_loss[:, 0]
    increases = pairs.increases(single.scores.test_loss[:, 0], totals)
    before = totals.sum() - increases.sum()
    if not (variance > 0 and before > 0 and totals.any()):
        return _Correction()
    # The mean of k folds cannot vary more than one fold does.
    inflation = min(1 + pairs.covariance(increases, run, single) / variance, FOLDS)
    # The log of the loss is close to linear in 1 / (training rows).
    two, one, own = (1 / r.scores.train_rows.mean() for r in (double, single, run))
    slope = np.log(totals.sum() / before) / (two - one)
    bias = np.clip(slope * (own - 1 / run.data.n), 0, LARGEST_CORRECTION)
    return _Correction(inflation, np.exp(-bias))


@dataclass(frozen=True, eq=False)
class _MeanLoss:
    """A measure that is the mean of a loss for each held-out prediction."""

    losses: Values
    estimate: float
    variance: Variance  # of the estimate, without the covariance between folds
    shrinkage: float  # as in _Correction
    training: float = 0.0  # the same measure on the training rows, if it is known


def _mean_loss(run: Run, measure: str, variance: Variance, correction: _Correction) -> _MeanLoss:
    """`variance` is that of the run's own loss."""
    if measure == run.family.loss_name:
        training = float(run.scores.training.mean())
        return _MeanLoss(OWN_LOSS.losses, run.loss, variance, correction.shrinkage, training)
    power = 1 if measure == "mae" else 2

    def losses(local: Run) -> Floats:
        return np.abs(local.errors) ** power

    estimate = run.mean(losses)
    variance = variance_of_mean(run, losses, estimate)
    return _MeanLoss(losses, estimate, variance, correction.shrinkage ** (power / 2))


def _skewed_ends(
    mean: _MeanLoss, inflation: float, tail: UpperTail, level: float
) -> tuple[float, float]:
    """The ends of the interval for a mean loss. They always enclose the estimate."""
    if not mean.estimate > 0:
        return mean.estimate, mean.estimate
    t, variances = t_quantile(mean.variance.df, level), mean.variance.estimates

    def factor(value: float, variances: Floats) -> float:
        """Quantile over median, for the lognormal with this mean and the most cautious variance."""
        return float(np.exp(np.minimum(t * np.sqrt(np.log1p(variances / value**2)), 700).max()))

    centre = mean.estimate * mean.shrinkage
    # A model is expected to do worse on new rows than on its own. That gives a second lower bound,
    # which is the better one where the fits are unstable.
    low = max(
        centre / factor(mean.estimate, inflation * variances),
        min(mean.training, centre) / factor(mean.estimate, variances),
    )
    allowance = tail.largest_influence * np.clip((tail.index / USUAL_INDEX) ** 4, *ALLOWANCE_LIMITS)
    raised = mean.estimate + allowance
    high = mean.shrinkage * raised * factor(raised, inflation * variances + allowance**2)
    return low, max(high, mean.estimate)


def _caution(noun: str, measure: str, response: str) -> str:
    finding = (
        f"The losses have a heavy tail: a few {noun}s carry much of the error, and the true error "
        "may lie above the interval."
    )
    if measure not in ("mse", "rmse"):
        return finding
    if response.startswith(tuple(transform.name for transform in RESPONSE_TRANSFORMS)):
        return f"{finding} The MAE may be steadier."
    return f"{finding} The MAE may be steadier, as may logs if the response is a skewed amount."


def _error_rate(run: Run, threshold: float) -> tuple[float, Variance, int]:
    """The error rate, its variance, and the number of units behind it."""

    def wrong(local: Run) -> Floats:
        return (measures.called(local.predicted, threshold) != local.observed).astype(float)

    rate = run.mean(wrong)
    variance = variance_of_mean(run, wrong, rate)
    return rate, variance, variance.units


def _auc(run: Run) -> tuple[float, Variance, int]:
    """The AUC, DeLong's variance of it, and the number of units in the rarer class.

    A row's influence is the weight of its pairs that are ranked rightly, less the AUC times the
    weight of all its pairs.
    """
    run.data.require_memory("An interval for the AUC")
    y, weights = run.observed, run.data.chunk.rows(run.rows).weights
    right, pairs = measures.pairs_within(y, run.predictor, weights, run.split)
    if not pairs.any():
        raise RegcvError(
            "AUC compares a positive with a negative row of the same split, and no split here "
            "has both. Use k-fold, or cv=LeavePairOut()."
        )
    auc, key = float(right.sum() / pairs.sum()), sampling_unit(run)[1]
    units = run.rows if key is None else key.values[run.rows]
    fewest = min(len(np.unique(units[(y == side) & (pairs > 0)])) for side in (0, 1))
    return auc, variance_of_sum(run, lambda _: 2 * (right - auc * pairs) / pairs.sum()), fewest


def _wilson(rate: float, variance: Variance, trials: int, level: float) -> tuple[float, float]:
    """Wilson's interval, at the sample size for which a binomial rate would have this variance.

    A rate of 0 or 1 has no variance, and is taken to come from that many independent `trials`.
    """
    binomial = rate * (1 - rate)
    if binomial > 1e-12 and variance.se > 0:
        return measures.wilson(rate, variance.margin(level) ** 2 / binomial)
    return measures.wilson(rate, t_quantile(np.array([np.inf]), level).item() ** 2 / trials)


def _covers(run: Run, measure: str, noun: str) -> str:
    """A sentence that says which error the interval is about."""
    splits, model = run.splits, "the model" if run.nested is None else "the model tuned and"
    if training_sets_overlap(splits):
        subject = f"{model} fitted on all {run.data.n:,} rows, on new {noun}s like them"
    elif splits.kind == "rolling":
        subject = f"{model} refitted at each origin, averaged over the origins validated"
    else:
        rows = "the training rows" if len(splits) == 1 else "each split's training rows"
        subject = f"{model} fitted on {rows}, on new {noun}s like those held out"
    return f"It covers the expected {_NAMES.get(measure, run.family.loss_label)} of {subject}."
