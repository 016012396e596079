"""A confidence interval for the prediction error.

It starts from the spread of the held-out losses (see `spread`). Where the rows are not many
against the coefficients, nested cross-validation then adds the covariance between folds (see
`overlap`) and takes out the bias of training on fewer rows. A mean loss is skewed, so its interval
is symmetric on the log scale. A rate gets Wilson's interval, which stays between 0 and 1.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NoReturn
from weakref import WeakKeyDictionary

import numpy as np

from regcv import measures
from regcv.arrays import Floats
from regcv.errors import RegcvError
from regcv.inference.overlap import FOLDS, FoldPairs, overlaps
from regcv.inference.spread import Spread, Units, check_level, mean_spread, unit_of
from regcv.validate.run import Run

# With this many units for each coefficient, the overlap is about 1% of the variance.
PLENTY = 200
# Near saturation the learning curve is too steep to extrapolate by more than this, in logs.
STEEPEST = 0.5

_NAMES = {
    "mse": "mean squared error",
    "rmse": "root mean squared error",
    "log_loss": "log loss",
    "error_rate": "error rate",
    "brier": "Brier score",
    "auc": "AUC",
}
_METHODS = {
    "row": "row standard error",
    "group": "standard error clustered by group",
    "period": "HAC standard error over origins",
}


class Interval(tuple[float, float]):
    """``(low, high)``, which also says what it `covers` and by what `method`."""

    level: float
    measure: str
    method: str
    covers: str

    def __new__(
        cls, low: float, high: float, level: float, measure: str, method: str, covers: str
    ) -> Interval:
        self = super().__new__(cls, (float(low), float(high)))
        vars(self).update(level=float(level), measure=measure, method=method, covers=covers)
        return self

    def __reduce__(self) -> tuple[type[Interval], tuple[object, ...]]:
        return Interval, (*self, self.level, self.measure, self.method, self.covers)

    def __setattr__(self, name: str, value: object) -> NoReturn:
        raise AttributeError(f"An interval cannot be changed, so {name!r} cannot be set.")

    @property
    def low(self) -> float:
        return self[0]

    @property
    def high(self) -> float:
        return self[1]

    def __repr__(self) -> str:
        return (
            f"{100 * self.level:g}% interval for {self.measure}: ({self.low:.4g}, {self.high:.4g})"
            f"\nMethod: {self.method}.\n{self.covers}"
        )


@dataclass(frozen=True)
class _Nesting:
    """What the fits without pairs of folds add."""

    inflation: float = 1.0  # of the variance
    shrinkage: float = 1.0  # of the loss, from the splits' training size to all rows


# One set of refits serves every level and measure, for as long as the run lives.
_NESTINGS: WeakKeyDictionary[Run, _Nesting] = WeakKeyDictionary()


def conf_int(
    run: Run, level: float = 0.95, measure: str | None = None, threshold: float = 0.5
) -> Interval:
    """The interval for a run's prediction error. For a tuned model, pass the nested run."""
    check_level(level)
    known = run.path.family.measures
    measure = known[0] if measure is None else measure
    if measure not in known:
        raise RegcvError(f"measure must be {' or '.join(map(repr, known))}, not {measure!r}.")
    (noun, key), (count, spread) = unit_of(run), _loss_spread(run)
    if count < 2:
        raise RegcvError(
            f"An interval needs at least 2 validated {noun}s, but these splits validate 1. "
            + ("Lower initial=." if noun == "period" else "Hold out more, or use k-fold.")
        )
    size = max(run.data.q, int(run.scores.rank.max()))
    plenty = (run.data.n if key is None else len(key.labels)) >= PLENTY * size
    pairs = None if plenty else FoldPairs.of([run])
    method, nesting, covers = _METHODS[noun], _Nesting(), _covers(run, measure, noun)
    if pairs is not None:
        single, double = pairs.runs(run)
        starved = run.scores.train_rows.mean() < 0.75 * run.data.n
        given = run
        if starved and run.nested is None and run.splits.random:
            run, spread = single, _loss_spread(single)[1]  # its fits are closer to the final one
        nesting = _NESTINGS[given] = _NESTINGS.get(given) or _nesting(
            run, spread.variance[0], pairs, single, double
        )
        method = "nested cross-validation" + ", clustered by group" * run.splits.grouped

    if measure in ("error_rate", "auc"):
        rate, spread, trials = _auc(run) if measure == "auc" else _error_rate(run, threshold)
        low, high = _wilson(rate, spread.times(nesting.inflation), trials, level)
        return Interval(low, high, level, measure, f"{method}, in Wilson's form", covers)
    estimate = run.loss
    if measure == "brier":
        estimate = run.mean(brier_losses)
        spread = mean_spread(run, estimate, brier_losses)[1]
    margin = spread.times(nesting.inflation).margin(level)
    centre, factor = estimate * nesting.shrinkage, np.exp(min(margin / (estimate or 1), 700))
    low, high = centre / factor, max(centre * factor, estimate)
    if measure == "rmse":
        low, high = np.sqrt([low, high])
    high = min(high, 1) if measure == "brier" else high
    return Interval(low, high, level, measure, f"{method}, on the log scale", covers)


def _loss_spread(run: Run) -> tuple[int, Spread]:
    return mean_spread(run, run.loss, lambda local: local.losses)


def brier_losses(run: Run) -> Floats:
    return (run.observed - run.predicted) ** 2


def _nesting(run: Run, variance: float, pairs: FoldPairs, single: Run, double: Run) -> _Nesting:
    """Both corrections come from the loss that the model is fitted by, and serve every measure."""
    scores = double.scores
    rises = pairs.rises(single.scores.test_loss[:, 0], scores.test_loss[:, 0])
    before = scores.test_loss.sum() - rises.sum()
    if not (variance > 0 and before > 0 and scores.test_loss.any()):
        return _Nesting()
    # The mean of k folds cannot vary more than one fold does.
    inflation = min(1 + pairs.covariance(rises, run, single) / variance, FOLDS)
    # The log of the loss is close to linear in 1 / (training rows).
    two, one, own = (1 / r.scores.train_rows.mean() for r in (double, single, run))
    slope = np.log(scores.test_loss.sum() / before) / (two - one)
    return _Nesting(inflation, np.exp(-np.clip(slope * (own - 1 / run.data.n), 0, STEEPEST)))


def _error_rate(run: Run, threshold: float) -> tuple[float, Spread, int]:
    units = Units(run)
    wrong = (measures.called(run.predicted, threshold) != run.observed).astype(float)
    return units.mean(wrong), units.spread(wrong), units.count


def _auc(run: Run) -> tuple[float, Spread, int]:
    """A row's influence is the pairs that it wins, less its due share of those that it is in."""
    y, weights = run.observed, run.data.chunk.rows(run.rows).weights
    won, met = measures.pairs_within(y, run.predictor, weights, run.split)
    if not met.any():
        raise RegcvError(
            "AUC compares a positive with a negative row of the same split, and no split here "
            "has both. Use k-fold, or cv=LeavePairOut()."
        )
    auc, units = float(won.sum() / met.sum()), Units(run)
    fewest = min(len(np.unique(units.codes[(y == side) & (met > 0)])) for side in (0, 1))
    return auc, units.spread_of_total(2 * (won - auc * met) / met.sum()), fewest


def _wilson(rate: float, spread: Spread, trials: int, level: float) -> tuple[float, float]:
    """The rates that lie within their own margin of the estimate.

    A rate of 0 or 1 has no spread, and is taken as that many independent `trials`.
    """
    variance = rate * (1 - rate)
    if variance > 1e-12 and spread.variance.any():
        k = spread.margin(level) ** 2 / variance
    else:
        k = Spread(np.array([1 / trials]), np.array([np.inf])).margin(level) ** 2
    return measures.wilson(rate, k)


def _covers(run: Run, measure: str, noun: str) -> str:
    splits, model = run.splits, "the model" if run.nested is None else "the model tuned and"
    if overlaps(splits):
        subject = f"{model} fitted on all {run.data.n:,} rows, on new {noun}s like them"
    elif splits.kind == "rolling":
        subject = f"{model} refitted at each origin, averaged over the origins validated"
    else:
        rows = "the training rows" if len(splits) == 1 else "each split's training rows"
        subject = f"{model} fitted on {rows}, on new {noun}s like those held out"
    return f"It covers the expected {_NAMES[measure]} of {subject}."
