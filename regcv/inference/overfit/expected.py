"""The errors that a correct linear model is expected to make, in units of the error variance."""

from __future__ import annotations

import math
from numbers import Real

import numpy as np

from regcv.arrays import Floats, Ints
from regcv.errors import RegcvError
from regcv.inference.overfit.weighting import Corrections
from regcv.validate.scores import Scores


def is_size(value: float) -> bool:
    """Say whether `value` is a finite number that is not negative."""
    return isinstance(value, Real) and not isinstance(value, bool) and 0 <= value < math.inf


def theoretical_ratio(n: float, p: float) -> float:
    """The textbook ratio of expected training MSE to expected validation MSE.

    It is ``(n - p - 1) / (n + p + 1)``, for a correct linear model whose validation rows repeat
    the training regressors. Held-out rows bring new ones, so cross-validation should be judged
    by ``overfit_test().expected_ratio``.

    Parameters
    ----------
    n : number
        Rows in the training set.
    p : number
        Slopes: the rank of the design less one.

    Examples
    --------
    >>> round(theoretical_ratio(50, 25), 3)
    0.316
    """
    for name, value in (("n", n), ("p", p)):
        if not is_size(value):
            raise RegcvError(f"{name} must be a count, zero or more, not {value!r}.")
    n, p = float(n), float(p)
    if n < p + 1:
        raise RegcvError(
            f"n={n:g} rows cannot fit an intercept and p={p:g} slopes. "
            "Give the training rows first and the slopes second, with n > p."
        )
    return (n - p - 1) / (n + p + 1)


def gaussian_errors(rows: Ints, rank: Ints | int, constant: bool) -> tuple[Floats, Floats]:
    """Return each split's expected training and validation MSE, from its training rows and rank.

    These are exact for independent, equally weighted rows with Gaussian regressors. They follow
    from the mean of an inverse Wishart matrix.
    """
    m = rows.astype(float)
    scale = (m + 1) * (m - 2) / m if constant else m - 1
    return 1 - rank / m, scale / (m - rank - 1)


def expected_ratio(scores: Scores, constant: bool, theta: float, corrections: Corrections) -> float:
    """Return expected training MSE over expected validation MSE for a correct model.

    Both are averaged over the splits as the observed errors are. `theta` is the share of the error
    variance that is proportional to 1 / weight.
    """
    m, rank, held = scores.train_rows, scores.rank, scores.test_weight
    training, validation = gaussian_errors(m, rank, constant)
    # An inefficient fit behaves as one on fewer rows, whose training error is lower by this factor.
    lower = (1 - rank / (rank + (m - rank) * corrections.efficiency)) / training
    # The error variance of a set of rows, averaged with their weights, is θ rows / weight + 1 - θ.
    trained = theta * m / scores.train_weight + 1 - theta
    validated = theta * scores.test_rows / held + 1 - theta
    training = training * lower ** (1 - theta) * trained
    validation = validated + (validation / lower ** (1 + theta) - 1) * trained
    return float(training.mean() / np.average(validation, weights=held))
