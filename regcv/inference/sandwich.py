"""Robust standard errors, of the type that the validation scheme implies.

With W Wᵀ the inverse information and u the slope of each row's loss, the covariance is W M Wᵀ,
where M sums the products of the scores u · x W. Working in W's basis keeps the digits that the
inverse itself would lose on a timestamp or a high power.
"""

import numpy as np

from regcv.arrays import Codes, Floats
from regcv.data.absorber import matrices
from regcv.data.chunk import Chunk
from regcv.errors import RegcvError
from regcv.validate.final import FinalFit

FEWEST = 20  # periods or clusters; sums over fewer are mostly noise


def standard_errors(final: FinalFit, horizon: int) -> tuple[Floats, str]:
    """Those of an unpenalised fit, NaN for a column that was left out, and their type in words."""
    data, link, params = final.data, final.path.family, final.params[0]
    root, effects = final.covariance_root(data.columns()), final.effects
    keys, n, rank = data.observations.keys, data.n, root.shape[1]
    absorbed, time = keys.get("absorb"), keys.get("time")

    def row_scores(chunk: Chunk) -> Floats:
        x, y = matrices(chunk.design, effects)
        index = x @ params
        slopes = link.derivatives(index, y)[0]
        return (root.T @ x.T) * (slopes * chunk.rows().weights)

    def sums_by(role: str) -> Floats:
        count = len(keys[role].labels)
        return data.reduce(
            lambda chunk: np.array(
                [
                    np.bincount(chunk.design.keys[role].values, row, count)
                    for row in row_scores(chunk)
                ]
            )
        )

    lasting = time is not None and len(time.labels) >= FEWEST
    short_panel = time and not lasting and absorbed and len(absorbed.labels) >= FEWEST
    clusters = keys.get("groups") or (absorbed if short_panel else None)
    if absorbed and not (clusters and _lies_within(absorbed, clusters)):
        rank += len(absorbed.labels) - 1
    if n <= rank:
        raise RegcvError(f"The {n:,} rows leave no degrees of freedom beside {rank:,} parameters.")

    if time and lasting:
        sums, periods = sums_by("time"), len(time.labels)
        lags = max(int(4 * (periods / 100) ** (2 / 9)), horizon - 1)
        meat = sums @ sums.T
        for lag in range(1, lags + 1):
            product = sums[:, lag:] @ sums[:, :-lag].T
            meat += (1 - lag / (lags + 1)) * (product + product.T)
        meat *= n / (n - rank)
        authors = "Newey-West" if periods == n else "Driscoll-Kraay"
        kind = f"HAC ({authors}, {lags} lags of {time.name})"
    elif clusters and len(clusters.labels) > 1:
        sums, count = sums_by("groups" if "groups" in keys else "absorb"), len(clusters.labels)
        meat = sums @ sums.T * count / (count - 1) * (n - 1) / (n - rank)
        caution = ", so few that the errors may be too small" * (count < FEWEST)
        kind = f"clustered by {clusters.name} (CR1, {count:,} clusters{caution})"
    else:
        meat = data.reduce(lambda chunk: (rows := row_scores(chunk)) @ rows.T) * n / (n - rank)
        kind = "heteroskedasticity-robust (HC1)"
    variances = ((root @ meat) * root).sum(axis=1).clip(0)
    return np.where(root.any(axis=1), np.sqrt(variances), np.nan), kind


def _lies_within(inner: Codes, outer: Codes) -> bool:
    """Effects nested in the clusters cost no degrees of freedom."""
    owner = np.zeros(len(inner.labels), np.intp)
    owner[inner.values] = outer.values
    return bool((owner[inner.values] == outer.values).all())
