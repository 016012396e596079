"""Held-out predictions of y from a model of a transform of y, such as its log.

The smearing factors (see `model.response_transforms`) are part of the fit, so each split learns
them from its own training rows.
"""

from itertools import chain

import numpy as np

from regcv.arrays import Floats
from regcv.errors import RegcvError
from regcv.model.response_transforms import ResponseTransform, smearing_factors
from regcv.validate.run import Run
from regcv.validate.scoring import errors_of

# Every split reads its training rows again. This many in all take about ten seconds.
MAX_ROWS_READ = 2 * 10**8
_SPLIT_COST = 2_000  # Python's own work on a split, counted in rows


def check_affordable(splits: int, n: int) -> None:
    if splits * (n + _SPLIT_COST) > MAX_ROWS_READ:
        raise RegcvError(
            f"Comparing a transformed response with a plain one learns a smearing factor in each "
            f"split, and on {n:,} rows the limit is {MAX_ROWS_READ // (n + _SPLIT_COST):,} splits, "
            f"not {splits:,}. Use fewer splits, such as cv=10."
        )


def smeared(run: Run, transform: ResponseTransform) -> Floats:
    """The expected y for each held-out prediction of a least-squares run on `transform` of y."""
    data, factors = run.data, []
    for split, coefs in zip(chain(*run.splits.rounds), run.coefs, strict=True):
        index = data.membership(split.cells).training(split)
        rows, effects = data.chunk.trained_on(index, run.path.invariance)
        # The intercept holds the average absorbed effect, which these rows have already lost.
        average_effect = effects.with_intercept(coefs)[0] - coefs[0]
        residuals = errors_of(rows, coefs[None])[:, 0] + average_effect
        factors.append(smearing_factors(residuals, rows.weights))
    return transform.mean(run.predicted, np.array(factors)[run.split])
