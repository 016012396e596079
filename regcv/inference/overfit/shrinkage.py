"""How much ridge regression would lower the cross-validated error of a least-squares fit."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from regcv.errors import RegcvError
from regcv.inference.overfit.fewer_splits import with_fewer_splits
from regcv.solvers import penalized_path
from regcv.solvers.penalty import Penalty
from regcv.validate.driver import cross_validate
from regcv.validate.run import Run

PENALTIES = np.geomspace(100, 1e-4, 19)  # on standardised columns
# On a small sample the gain depends much on how the rows fell into folds, so they are redrawn.
SMALL_SAMPLE, STEADY_SPLITS = 500, 50
# Each split costs an eigendecomposition. The splits used, times the columns cubed, stay under WORK.
WORK, MOST_COLUMNS = 1_500_000_000, 2000


def shrinkage_gain(run: Run) -> float:
    """Return the share of the validation error that ridge removes at its best penalty.

    It is NaN if the design has too many columns, or if `cv_ridge` would refuse the model.
    """
    data = run.data
    columns = data.columns(penalized=True)
    if not columns.used.any():
        return 0.0
    if data.q > MOST_COLUMNS:
        return math.nan
    run = with_fewer_splits(_repeated(run))
    first, affordable = run.splits.rounds[0], max(WORK // data.q**3, 1)
    if len(run.splits) > affordable:
        rounds = (first[:: -(-len(first) // affordable)],)
        run = replace(run, splits=replace(run.splits, rounds=rounds))
    penalty = Penalty(np.append(0.0, np.ones(data.q)), l1_ratio=0)
    path = penalized_path(columns, run.family, penalty, PENALTIES)
    try:
        ridge = cross_validate(data, run.splits.rounds, path)
    except RegcvError:
        return math.nan
    return max(1 - float(ridge.loss.min() / run.scores.loss[0]), 0)


def may_gain(run: Run, share: float) -> bool:
    """Whether ridge regression could lower the validation error by more than `share`.

    False spares a ridge fit. It rests on a bound for large samples in which every row is validated:
    ridge's validation error is no lower than the training error of least squares.
    """
    if run.splits.kind != "folds" or run.data.n <= SMALL_SAMPLE:
        return True
    return bool(run.scores.training.mean() < (1 - share) * run.scores.loss[0])


def _repeated(run: Run) -> Run:
    """Return `run` with more random splits from the same scheme, if the sample is small."""
    splits, data = run.splits, run.data
    repeats = min(STEADY_SPLITS // len(splits), 10)
    if data.n > SMALL_SAMPLE or not splits.random or splits.scheme is None or repeats < 2:
        return run
    more = [splits.scheme.splits(data.observations, [i, 2]) for i in range(1, repeats)]
    rounds = tuple(round_ for drawn in (splits, *more) for round_ in drawn.rounds)
    return replace(run, splits=replace(splits, rounds=rounds))
