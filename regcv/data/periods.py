"""Factors that are the time variable itself.

A forecast is always for a period that training has not seen. The average past period is a poor
guess at its effect, so the effect of the last training period is carried forward.
"""

import numpy as np

from regcv.arrays import Floats, Ints


def time_sums(codes: Ints, levels: int, time: Ints) -> Floats:
    """(3, levels) for each level, the count of its rows and the sums of t and t² over them."""
    t = time.astype(float)
    return np.array([np.bincount(codes, values, levels) for values in (None, t, t * t)], float)


def period_of_each_level(sums: Floats) -> Ints | None:
    """From `time_sums`, if every level is one period and no two are the same. Otherwise None."""
    count, total, squares = sums
    period = np.round(total / count)
    one_each = np.array_equal(total, period * count) and np.allclose(squares, period * total, 1e-14)
    return period.astype(np.intp) if one_each and len(np.unique(period)) == len(period) else None


def latest(period: Ints, weights: Floats) -> int:
    """The level of the last period that has any weight."""
    return int(np.argmax(np.where(weights > 0, period, -1)))
