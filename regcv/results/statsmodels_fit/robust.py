"""statsmodels' robust covariances, corrected for absorbed effects.

The effects are not among the model's columns, yet they count as parameters in small-sample
factors and take up leverage. Without that, the errors would be too small.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from regcv.arrays import Floats, Ints
from regcv.errors import RegcvError
from regcv.inference.covariance import count_parameters
from regcv.linalg.effects import Factors


@dataclass(frozen=True, eq=False)
class Absorbed:
    factors: tuple[Ints, ...]  # each row's level, for the factor with the most levels first
    parameters: int  # how many coefficients the effects stand for, beside the constant


def with_covariance(fit: Callable[[], Any], cov_type: str, absorbed: Absorbed | None) -> Any:
    """Return the results of `fit()`, with their covariance corrected for absorbed effects.

    `fit` must return statsmodels results whose covariance is of type `cov_type`.
    """
    if absorbed is None:
        return fit()
    kind = cov_type.lower()
    if kind in ("cluster-jk", "cluster-crv3"):
        raise RegcvError(
            f"{cov_type} errors refit the model without each cluster, which needs the absorbed "
            'effects as columns. Use cov_type="cluster", or write the effects with C().'
        )
    results = fit()
    model, options = results.model, results.cov_kwds
    n, rank = model.exog.shape
    if kind in ("hc2", "hc3") and hasattr(model, "wexog"):
        power = 1 if kind == "hc2" else 2
        results.het_scale = results.wresid**2 / (1 - _leverages(model, absorbed)) ** power
        results.cov_params_default = (model.pinv_wexog * results.het_scale) @ model.pinv_wexog.T
    elif options.get("use_correction") and kind == "cluster":
        columns = np.asarray(options["groups"]).reshape(n, -1).T
        clusters = [pd.factorize(column)[0] for column in columns]
        counted = count_parameters(rank, absorbed.factors, clusters)
        results.cov_params_default *= (n - rank) / (n - counted)
    elif options.get("use_correction"):
        results.cov_params_default *= (n - rank) / model.df_resid
    return results


def _leverages(model: Any, absorbed: Absorbed) -> Floats:
    """Return the rows' (n,) leverages, including the part that is due to the absorbed effects."""
    weights, rows = np.broadcast_to(model.weights, len(model.exog)), np.arange(len(model.exog))
    factors = Factors(absorbed.factors, [int(codes.max()) + 1 for codes in absorbed.factors])
    of_effects = weights * (factors.equations(rows, weights).variances(rows) - 1 / weights.sum())
    leverages = np.einsum("ij,ji->i", model.wexog, model.pinv_wexog) + of_effects
    # A row that its effects fit exactly has no residual, and a leverage of 1 would make that 0 / 0.
    return np.where(leverages < 1 - 1e-9, leverages, 0)
