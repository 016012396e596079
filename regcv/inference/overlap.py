"""The variance that the usual standard error of cross-validation leaves out.

Each fold helps to train the fit that is scored on every other, so the folds' losses are
correlated. Nested cross-validation measures by how much. Let D[j, k] be the rise in fold j's
total loss when its fit also goes without fold k, less the average rise. Then

    cov(loss of fold j, loss of fold k) = E D[j, k] D[k, j],

where a fold's loss is taken about the true error of its fit. The product is at most the square of
the mean of its two factors, and for least squares and likelihoods the two agree to first order.
That mean needs only the total loss of the fit without both folds, which moments give for free.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from regcv.arrays import Floats
from regcv.splits import KFold, Round, Splits
from regcv.validate.run import Run

FOLDS = 10
# Past this many operations a fit, each fold is paired only with the next.
CHEAP = 10**7


def overlaps(splits: Splits) -> bool:
    """Whether the rows that one split validates on train another, and the other way round."""
    return len(splits) > 1 and splits.kind not in ("rolling", "custom")


def _operations(run: Run) -> int:
    """Of one fit, roughly. Reading a number again costs as much as fifty multiplications."""
    data = run.data
    reading = data.n * data.q * (data.q + 50)
    if not run.path.family.least_squares:
        return 5 * reading
    rereads = data.absorber or data.relearned("span")
    return reading if rereads else data.q**3


@dataclass(frozen=True, eq=False)
class FoldPairs:
    """Some folds, and pairs of them to leave out together."""

    folds: Splits  # the runs' own where they will do; only the first round is paired
    pairs: Splits

    @classmethod
    def of(cls, runs: Sequence[Run]) -> FoldPairs | None:
        """For runs on the same splits. None where there is no overlap, or no third fold."""
        folds, observations = runs[0].splits, runs[0].data.observations
        count = min(FOLDS, observations.units().count)
        if not overlaps(folds) or count < 3:
            return None
        if folds.kind == "folds" and count <= len(folds.rounds[0]) <= FOLDS + 2:
            count = len(folds.rounds[0])
        else:
            folds = KFold(count).splits(observations, 0)
        held = np.column_stack(np.triu_indices(count, 1))
        if max(map(_operations, runs)) > CHEAP:
            held = held[np.isin(held[:, 1] - held[:, 0], (1, count - 1))]
        return cls(folds, replace(folds, rounds=(Round(folds.rounds[0].cells, held),)))

    def runs(self, run: Run) -> tuple[Run, Run]:
        """The run's learner without each fold, and without each pair. A penalty is held fixed."""
        single = run
        if self.folds is not run.splits or run.nested is not None:
            first = replace(self.folds, rounds=self.folds.rounds[:1])
            single = Run(run.data, first, run.path)
        return single, Run(run.data, self.pairs, run.path)

    def rises(self, single: Floats, double: Floats) -> Floats:
        """D[j, k] + D[k, j] before centring, from the total loss in each split of `runs`."""
        return double - single[self.pairs.rounds[0].held].sum(axis=1)

    def covariance(self, rises: Floats, run: Run, single: Run) -> float:
        """What the overlap adds to the variance of the mean loss of `run`.

        `rises` may be a difference between two models'. Any of the `single` runs will do.
        """
        round_ = self.pairs.rounds[0]
        count, scores = round_.cells.count, single.scores
        weights = scores.test_weight[round_.held].sum(axis=1)
        centred = rises - weights * rises.sum() / weights.sum()
        product = centred @ centred / (len(rises) - 1) / 4
        # A row has more say in a smaller training set.
        say = scores.train_rows[:count].mean() / run.scores.train_rows.mean()
        return float(say * count * (count - 1) * product / scores.test_weight[:count].sum() ** 2)
