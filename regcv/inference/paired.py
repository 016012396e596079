"""A test of equal prediction error for two models that were validated on the same splits.

The statistic is log(A / B), where A and B are the two mean losses. A prediction whose losses are a
and b moves it by a / A - b / B, so the noise that the models share cancels. A test on A - B has the
same null hypothesis, but there a large gap inflates its own standard error.

The variance from the rows is large enough on average, but it can collapse. Let one model have k
more regressors, whose squared t statistics sum to T. On n rows, n log(A / B) is about 2k - T and
the rows give it a variance of 4T, so a small T makes any two such models look clearly different.
The covariance between folds (see `overlap`) is 4k whatever T is, so it serves as a floor.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from regcv.arrays import Floats
from regcv.errors import RegcvError
from regcv.inference.forecast_tests import diebold_mariano
from regcv.inference.overlap import FoldPairs
from regcv.inference.spread import Values, overlapping_forecasts, sampling_unit, variance_of_mean
from regcv.runtime import cached_property
from regcv.validate.baselines import Baseline
from regcv.validate.run import Run

# The floor is this share of the covariance, which holds a 5% test to about 5% at the worst k.
FLOOR = 0.75


class Scorer(Protocol):
    """How to get one model's losses from a run on any splits. Every `Baseline` is one."""

    def losses(self, run: Run) -> Floats:
        """The loss of each held-out prediction."""

    def split_totals(self, run: Run) -> Floats:
        """The weighted sum of those losses in each split."""


class OwnLoss:
    """Scores a run's own predictions by the loss of its family."""

    def losses(self, run: Run) -> Floats:
        return run.losses

    def split_totals(self, run: Run) -> Floats:
        return run.scores.test_loss[:, 0]


OWN_LOSS = OwnLoss()


@dataclass(frozen=True, eq=False)
class Scored:
    """What the test needs to know about one model."""

    error: float  # the weighted mean of `losses`
    losses: Values
    # Gives FoldPairs.increases for this model, which takes refits. None if there is no floor.
    find_increases: Callable[[], Floats] | None = None

    @cached_property
    def increases(self) -> Floats | None:
        return None if self.find_increases is None else self.find_increases()


class PairedTest(NamedTuple):
    """One model's error A against another's B. The two intervals and the p-value agree."""

    difference: float  # A - B
    low: float  # B (ratio_low - 1)
    high: float
    pvalue: float  # two-sided
    ratio: float  # A / B
    ratio_low: float
    ratio_high: float
    se: float  # of log(ratio)


def rounding_error(run: Run, error: float) -> float:
    """How far rounding can move a mean loss on this run's response, even that of a perfect fit."""
    baseline = run.scores.baseline
    return 1e-10 * error + 1e-26 * float(np.mean(run.scores.train_mean**2) + baseline)


class Pairing:
    """Tests between models whose runs have the same rows and the same splits."""

    def __init__(self, runs: Sequence[Run]) -> None:
        self.run, self.pairs = runs[0], FoldPairs.of(runs)
        self._refits = None if self.pairs is None else self.pairs.refits(self.run)

    @property
    def method(self) -> str:
        """The test, in words."""
        noun = sampling_unit(self.run)[0]
        test = f"t test on the log ratio of the errors, paired by {noun}"
        if noun == "period":
            return f"{test}, with a HAC standard error"
        return test if self.pairs is None else f"{test}, corrected for overlapping training sets"

    def scored(self, run: Run, scorer: Scorer, error: float, losses: Values) -> Scored:
        """A model, given its `losses` on the common splits. `scorer` is applied to its refits."""
        pairs, first = self.pairs, self._refits
        if pairs is None or first is None:
            return Scored(error, losses)

        def increases() -> Floats:
            refits = first if run is self.run else pairs.refits(run)
            return pairs.increases(*map(scorer.split_totals, refits))

        return Scored(error, losses, increases)

    def test(self, a: Scored, b: Scored, level: float, floor_below: float = np.inf) -> PairedTest:
        """The error of `a` against that of `b`, with intervals at `level`.

        The refits for the floor are skipped if the variance is at least `floor_below`.
        """
        run, tiny = self.run, np.finfo(float).tiny
        rounding = rounding_error(run, b.error)
        if abs(a.error - b.error) <= rounding and rounding >= run.mean(
            lambda local: np.abs(a.losses(local) - b.losses(local))
        ):
            return PairedTest(0.0, 0.0, 0.0, 1.0, 1.0, 1.0, 1.0, 0.0)
        first, second = max(a.error, tiny), max(b.error, tiny)
        variance = variance_of_mean(
            run,
            lambda local: a.losses(local) / first - b.losses(local) / second,
            a.error / first - b.error / second,  # zero, unless one model has no error at all
        )
        if self.pairs and self._refits and variance.se**2 < floor_below:
            assert a.increases is not None
            assert b.increases is not None
            increases = a.increases / first - b.increases / second
            floor = FLOOR * self.pairs.covariance(increases, run, self._refits[0])
            variance = variance.at_least(floor)
        with np.errstate(over="ignore"):
            ends = a.error * np.exp(np.array([-1, 1]) * variance.margin(level))
            (low, high), ratios = (ends - b.error).tolist(), np.append(a.error, ends) / second
        pvalue = variance.pvalue(np.log(first) - np.log(second))
        ratio, ratio_low, ratio_high = ratios.tolist()
        return PairedTest(
            a.error - b.error, low, high, pvalue, ratio, ratio_low, ratio_high, variance.se
        )


@dataclass(frozen=True, eq=False)
class BaselineTest:
    """Whether a model's error differs from a baseline's."""

    baseline: Baseline
    ratio: float  # the model's error over the baseline's, so it is below 1 if the model is better
    ratio_low: float
    ratio_high: float
    pvalue: float  # two-sided
    method: str
    dm_pvalue: float | None  # the Diebold-Mariano test, under Rolling only


def against_baseline(run: Run, baseline: Baseline, level: float = 0.95) -> BaselineTest:
    """Test a run against a baseline, as ``compare`` would. For a tuned model, pass the nested run.

    It reads the rows once, also on Dask, and refits only where the floor could matter.
    """
    pairing, error = Pairing([run]), run.loss
    model = pairing.scored(run, OWN_LOSS, error, OWN_LOSS.losses)
    rival = pairing.scored(run, baseline, baseline.loss(run), baseline.losses)
    # The floor is about 3k / n², and k regressors put the training error about 2k / n below the
    # validation error. So ten times the square of that gap is safely above the floor. The share
    # of the gap that is due to absorbed effects is left out.
    gap = 1 - run.scores.training.mean() / error if error else 0.0
    gap *= min(1, (run.data.q + 1) / max(run.scores.rank.max(), 1))
    found = pairing.test(model, rival, level, floor_below=10 * gap**2)
    if np.isnan(found.pvalue):
        noun = sampling_unit(run)[0]
        raise RegcvError(f"A test against the baseline needs at least 2 validated {noun}s.")
    textbook = None
    if run.splits.kind == "rolling":
        totals = OWN_LOSS.split_totals(run) - baseline.split_totals(run)
        textbook = diebold_mariano(totals / run.scores.test_weight, overlapping_forecasts(run))
    ratios = found.ratio, found.ratio_low, found.ratio_high
    return BaselineTest(baseline, *ratios, found.pvalue, pairing.method, textbook)
