"""The difference in error between two models that were validated on the same splits.

Their losses are paired, prediction by prediction, so the noise that they share cancels. For the
difference in expected error, the variance from the rows is large enough on average. But it can
collapse. Let one model have k more regressors, whose squared t statistics sum to T. In units of
σ² / n the difference is about 2k - T and the rows give it a variance of 4T, so a small T makes
any two such models look clearly different. The covariance between folds (see `overlap`) is 4k
whatever T is, so it serves as a floor.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from regcv.arrays import Floats
from regcv.inference.overlap import FoldPairs
from regcv.inference.spread import Units
from regcv.validate.run import Run

# This share of the covariance holds a 5% test to about 5% at the worst k.
FLOOR = 0.75


@dataclass(frozen=True, eq=False)
class Scored:
    """What pairing needs of one model."""

    losses: Floats  # one for each held-out prediction
    rises: Floats | None  # see FoldPairs.rises


def rounding(run: Run, error: float) -> float:
    """How far rounding can move an `error` of this run's response, also that of a perfect fit."""
    baseline = run.scores.baseline
    return 1e-10 * error + 1e-26 * float(np.mean(run.scores.train_mean**2) + baseline)


def total_loss(run: Run) -> Floats:
    return run.scores.test_loss[:, 0]


class Pairing:
    """Differences on the splits of some runs, which share their rows too."""

    def __init__(self, runs: Sequence[Run]) -> None:
        self.run, self.units, self.pairs = runs[0], Units(runs[0]), FoldPairs.of(runs)
        self._refits = None if self.pairs is None else self.pairs.runs(self.run)

    @property
    def method(self) -> str:
        if self.units.noun == "period":
            return "Diebold-Mariano test with small-sample corrections"
        test = f"t test paired by {self.units.noun}"
        return test if self.pairs is None else f"{test}, corrected for overlapping training sets"

    def scored(self, run: Run, losses: Floats, totals: Callable[[Run], Floats]) -> Scored:
        """`totals` gives the same loss, summed in each split, for the same model on any splits."""
        if self.pairs is None or self._refits is None:
            return Scored(losses, None)
        refits = self._refits if run is self.run else self.pairs.runs(run)
        return Scored(losses, self.pairs.rises(*map(totals, refits)))

    def difference(self, a: Scored, b: Scored, level: float) -> tuple[float, float, float, float]:
        """The error of `a` less that of `b`, its interval, and the two-sided p-value."""
        losses = a.losses - b.losses
        if self.units.mean(np.abs(losses)) <= rounding(self.run, self.units.mean(b.losses)):
            return 0.0, 0.0, 0.0, 1.0
        estimate, spread = self.units.mean(losses), self.units.spread(losses)
        if self.pairs and self._refits and a.rises is not None and b.rises is not None:
            overlap = self.pairs.covariance(a.rises - b.rises, self.run, self._refits[0])
            spread = spread.at_least(FLOOR * overlap)
        margin = spread.margin(level)
        return estimate, estimate - margin, estimate + margin, spread.pvalue(estimate)
