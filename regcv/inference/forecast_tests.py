"""The textbook tests of equal forecast accuracy, which a referee may ask for by name.

Both assume that losses are uncorrelated beyond the forecast horizon. Where they persist for
longer, these tests reject too often, and the one in `paired` does not.
"""

import numpy as np

from regcv.arrays import Floats
from regcv.inference.spread import diebold_mariano_variance


def _t_statistic(series: Floats, horizon: int) -> float:
    """For a mean of zero. As in R, a negative variance is replaced by that at horizon 1."""
    if len(series) <= horizon:
        return np.nan
    centred = series - series.mean()
    variance = diebold_mariano_variance(centred, horizon)
    if variance <= 0:
        variance = diebold_mariano_variance(centred, 1)
    return float(series.sum() / np.sqrt(variance)) if variance > 0 else np.nan


def diebold_mariano(differences: Floats, horizon: int) -> float:
    """The two-sided p-value from each period's difference in loss, as R's forecast::dm.test."""
    from scipy.special import stdtr

    return float(2 * stdtr(len(differences) - 1, -abs(_t_statistic(differences, horizon))))


def clark_west_terms(smaller: Floats, larger: Floats) -> Floats:
    """From the forecast errors of two models, of which the larger contains the smaller.

    Each term is the difference in squared error plus the squared difference between the forecasts,
    which is what estimating useless coefficients costs the larger model.
    """
    return 2 * smaller * (smaller - larger)


def clark_west(terms: Floats, horizon: int) -> float:
    """The one-sided p-value from each period's mean of `clark_west_terms`.

    The null hypothesis is that the larger model's further coefficients are all zero.
    """
    from scipy.special import stdtr

    return float(stdtr(len(terms) - 1, -_t_statistic(terms, horizon)))
