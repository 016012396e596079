"""The covariance between folds, which the usual standard error of cross-validation leaves out.

Each fold helps to train the fits that are scored on the other folds, so the folds' losses are
correlated. Refits that leave out two folds at once measure by how much. Let D[j, k] be the
increase in fold j's total loss when its fit also goes without fold k, less the average increase.
Then

    cov(loss of fold j, loss of fold k) = E D[j, k] D[k, j],

where a fold's loss is taken about the true error of its fit. The product is at most the square of
the mean of its two factors, and for least squares and likelihoods the two agree to first order.
That mean needs only the total loss, on both folds, of the fit without both.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from regcv.arrays import Floats
from regcv.solvers import unpenalized_path
from regcv.splits import KFold, Round, Splits
from regcv.validate.run import Run
from regcv.validate.shortcuts.merged_moments import moments_suffice

FOLDS = 10
# If a fit takes more multiplications than this, each fold is paired only with the next one.
COSTLY_FIT = 10**7


def training_sets_overlap(splits: Splits) -> bool:
    """Whether the rows that one split validates on train another, and the other way round."""
    return len(splits) > 1 and splits.kind not in ("rolling", "custom")


def _cost_of_fit(run: Run) -> int:
    """Roughly, in multiplications. Reading a number from memory counts as fifty."""
    data, passes = run.data, 5
    if moments_suffice(data, unpenalized_path(data.columns(), data.family)):
        return data.q**3
    return passes * data.n * data.q * (data.q + 50)


@dataclass(frozen=True, eq=False)
class FoldPairs:
    """A division of the rows into folds, and the pairs of those folds to leave out together."""

    folds: Splits  # the run's own if it has about ten; only their first round is used
    pairs: Splits

    @classmethod
    def of(cls, runs: Sequence[Run]) -> FoldPairs | None:
        """For runs on the same splits. None if training sets do not overlap or are too small."""
        folds, observations = runs[0].splits, runs[0].data.observations
        count = min(FOLDS, observations.units().count)
        if not training_sets_overlap(folds) or count < 3:
            return None
        if folds.kind == "folds" and count <= len(folds.rounds[0]) <= FOLDS + 2:
            count = len(folds.rounds[0])
        else:
            folds = KFold(count).splits(observations, 0)
        held = np.column_stack(np.triu_indices(count, 1))
        if max(map(_cost_of_fit, runs)) > COSTLY_FIT:
            held = held[np.isin(held[:, 1] - held[:, 0], (1, count - 1))]
        return cls(folds, replace(folds, rounds=(Round(folds.rounds[0].cells, held),)))

    def refits(self, run: Run) -> tuple[Run, Run]:
        """The run's model without each fold, and without each pair. A tuned penalty stays fixed."""
        single = run
        if self.folds is not run.splits or run.nested is not None:
            first = replace(self.folds, rounds=self.folds.rounds[:1])
            single = Run(run.data, first, run.path)
        return single, Run(run.data, self.pairs, run.path)

    def increases(self, single: Floats, double: Floats) -> Floats:
        """For each pair, how much its total loss increases when both folds are left out at once.

        This is D[j, k] + D[k, j] before centring. The arguments are the total losses in each split
        of the two `refits`.
        """
        return double - single[self.pairs.rounds[0].held].sum(axis=1)

    def covariance(self, increases: Floats, run: Run, single: Run) -> float:
        """What the covariance between folds adds to the variance of the mean loss of `run`.

        `increases` may be a difference between two models'. `single` is the first of the `refits`,
        of which only the sizes of the splits are used.
        """
        round_ = self.pairs.rounds[0]
        count, scores = round_.cells.count, single.scores
        weights = scores.test_weight[round_.held].sum(axis=1)
        centred = increases - weights * increases.sum() / weights.sum()
        product = centred @ centred / (len(increases) - 1) / 4
        # A row moves the fit more if the run's training sets are smaller than these.
        scale = scores.train_rows[:count].mean() / run.scores.train_rows.mean()
        return float(scale * count * (count - 1) * product / scores.test_weight[:count].sum() ** 2)
