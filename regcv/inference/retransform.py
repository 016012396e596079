"""A model of log y, scored in the units of y.

exp(prediction) estimates the median of y, and falls short of the mean by the factor E exp(error).
Duan's smearing estimate of that factor is the mean of exp(residual). It is part of the fit, so each
split learns it from its own training rows.
"""

import numpy as np

from regcv.arrays import Floats
from regcv.errors import RegcvError
from regcv.validate.run import Run
from regcv.validate.scoring import errors_of

# Every split reads its training rows again. This many in all take some ten seconds.
MAX_ROWS_READ = 2 * 10**8
_SPLIT_COST = 2_000  # the interpreter's work on a split, in rows


def check_affordable(splits: int, n: int) -> None:
    if splits * (n + _SPLIT_COST) > MAX_ROWS_READ:
        raise RegcvError(
            f"Comparing a logged response with an unlogged one learns a smearing factor in each "
            f"split, and on {n:,} rows the limit is {MAX_ROWS_READ // (n + _SPLIT_COST):,} splits, "
            f"not {splits:,}. Use fewer splits, such as cv=10."
        )


def smeared(run: Run) -> tuple[Floats, float]:
    """The held-out squared errors in the units of y, and the mean training error in those units."""
    data, y = run.data, np.exp(run.data.design.response)
    splits = (split for round_ in run.splits.rounds for split in round_)
    factors, training = [], []
    for split, coefs in zip(splits, run.coefs, strict=True):
        index = data.membership(split.cells).training(split)
        rows = data.chunk.trained_on(index, run.path.invariance)[0]
        residuals = errors_of(rows, coefs[None])[:, 0]
        shares = rows.weights / rows.weights.sum()
        if data.absorber:  # the constant holds the average effect, which the rows have lost
            residuals -= shares @ residuals
        factors.append(shares @ np.exp(residuals))
        training.append(shares @ (y[index] * (1 - factors[-1] * np.exp(-residuals))) ** 2)
    errors = y[run.rows] * (1 - np.array(factors)[run.split] * np.exp(-run.errors))
    return errors * errors, float(np.mean(training))
