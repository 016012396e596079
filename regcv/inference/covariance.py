"""The robust covariance of coefficients, and the table of tests and intervals that follows from it.

Let X be the design, W a root of the inverse information (W Wᵀ inverts it), and u each row's weight
times the derivative of its loss in the linear predictor. A row's score is u · x W. The covariance
is the sandwich W M Wᵀ, where M sums the products of the scores: row by row, by cluster, or by
period with a window of lags. Forming M for the columns X W keeps the digits that the inverse
information itself would lose on a timestamp or a high power.

The small-sample factors are the defaults of R's fixest.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from regcv.arrays import Codes, Floats, Ints, Mask
from regcv.data.dependence import FEWEST, Counts, Dependence, count_rows, lies_within
from regcv.errors import RegcvError
from regcv.linalg.matrix import DenseMatrix, Matrix

_BATCH = 2**22  # the most scores that are held at once, beside their sums
_MOST_SUMS = 2 * 10**8  # clusters times coefficients, which is 1.6 GB


@dataclass(frozen=True, eq=False)
class Covariance:
    """The covariance W M Wᵀ of q coefficients, of which r are free."""

    root: Floats  # W, (q, r)
    inner: Floats  # M, (r, r), with the small-sample factor
    df: float  # the degrees of freedom of t tests; infinite for normal ones
    cov_type: str  # statsmodels' name for the kind: "HC1", "cluster" or "HAC"
    description: str  # such as "clustered by firm (CR1, 545 clusters)"
    label: str  # for a row of a journal table, such as "by firm"

    @property
    def matrix(self) -> Floats:
        return self.root @ self.inner @ self.root.T

    @property
    def se(self) -> Floats:
        """The standard errors, NaN for a column that the fit left out."""
        variances = ((self.root @ self.inner) * self.root).sum(axis=1)
        return np.where(self.root.any(axis=1), np.sqrt(variances.clip(0)), np.nan)

    def table(self, estimates: "pd.Series[float]", level: float = 0.95) -> pd.DataFrame:
        """The estimates with their errors, tests of zero and confidence intervals."""
        from scipy.special import stdtr, stdtrit

        if (
            isinstance(level, bool)
            or not isinstance(level, float | np.floating)
            or not 0 < level < 1
        ):
            raise RegcvError(f"level must be between 0 and 1, such as 0.95, not {level!r}.")
        se, df = self.se, min(self.df, 1e300)
        estimate = np.where(np.isnan(se), np.nan, estimates)
        with np.errstate(divide="ignore", invalid="ignore"):
            statistic = estimate / se
        margin = stdtrit(df, (1 + level) / 2) * se
        columns = {
            "estimate": estimate,
            "se": se,
            "statistic": statistic,
            "pvalue": 2 * stdtr(df, -np.abs(statistic)),
            "low": estimate - margin,
            "high": estimate + margin,
        }
        return pd.DataFrame(columns, estimates.index)


class ScoredRows(NamedTuple):
    """Some of the rows of a fit, of which there are m."""

    matrix: Matrix  # (m, q), with any absorbed effects taken out
    slopes: Floats  # u, (m,)
    codes: Mapping[str, Ints]  # each row's group, period, cluster and absorbed levels, by role


Reduce = Callable[[Callable[[ScoredRows], Any]], Any]  # sums a function over all the rows


def least_squares_covariance(
    x: Floats,
    residuals: Floats,
    weights: Floats | None = None,
    keys: Mapping[str, Codes] = {},
    horizon: int = 1,
    parameters: int | None = None,
) -> Covariance:
    """The robust covariance of a least squares fit on plain arrays.

    `x` is (n, q) of full rank, with any absorbed or partialled-out variables already taken out.
    `keys` and `horizon` decide the type, as in `Dependence.of`. `parameters` is the number of
    coefficients that were fitted, with the constant and without absorbed effects; q by default.
    """
    weights = np.ones(len(x)) if weights is None else weights
    root = np.linalg.inv(np.linalg.qr(x * np.sqrt(weights)[:, None], mode="r"))
    codes = {role: key.values for role, key in keys.items()}
    rows = ScoredRows(DenseMatrix((x @ root).T), weights * residuals, codes)
    dependence = Dependence.of(keys, horizon)
    counts = count_rows(lambda part: part(codes, np.zeros(len(x), bool)), dependence)
    identity = np.eye(len(root))
    covariance = sandwich(lambda part: part(rows), identity, dependence, counts, parameters)
    return replace(covariance, root=root)


def count_parameters(rank: int, factors: Sequence[Ints], clusters: Sequence[Ints]) -> int:
    """`rank` plus the effects of those absorbed `factors` that no clustering contains."""
    return rank + sum(
        len(np.unique(factor)) - 1
        for factor in factors
        if not any(lies_within(factor, cluster) for cluster in clusters)
    )


def sandwich(
    reduce: Reduce,
    root: Floats,
    dependence: Dependence,
    counts: Counts,
    parameters: int | None = None,
    constant: bool = False,
) -> Covariance:
    """The covariance for the rows that `reduce` visits.

    `root` is W, of shape (q, r). With `constant`, the first column of X W is the constant.
    """
    n = counts.rows
    k = (root.shape[1] if parameters is None else parameters) + counts.effects
    if n <= k:
        raise RegcvError(
            f"The {n:,} rows leave no degrees of freedom beside {k:,} parameters, so there are no "
            "standard errors. Use fewer terms or absorb fewer effects."
        )

    def counted(part: Callable[[ScoredRows], Any]) -> Any:
        def call(rows: ScoredRows) -> Any:
            return part(rows._replace(slopes=rows.slopes * counts.includes(rows.codes)))

        return reduce(call)

    if dependence.time is not None:
        periods, name = len(dependence.keys["time"].labels), dependence.time
        lags = min(max(int(4 * (periods / 100) ** (2 / 9)), dependence.horizon - 1), periods - 1)
        _check_size(periods, root, "periods")
        sums = counted(lambda rows: _sums(rows, root, rows.codes["time"], periods))
        inner = sums @ sums.T
        for lag in range(1, lags + 1):
            product = sums[:, lag:] @ sums[:, :-lag].T
            inner += (1 - lag / (lags + 1)) * (product + product.T)
        authors, df = ("Newey-West", n - k) if periods >= n else ("Driscoll-Kraay", periods - 1)
        words = f"HAC ({authors}, {lags} lags of {name})"
        return Covariance(root, inner * n / (n - k), df, "HAC", words, authors)

    if not dependence.clusters:
        inner = counted(lambda rows: score_products(rows, root))
        words = "heteroskedasticity-robust (HC1)"
        return Covariance(root, inner * n / (n - k), n - k, "HC1", words, "robust")

    names = " and ".join(dependence.keys[role].name for role in dependence.clusters)
    fewest = min(counts.clusters)
    if fewest < 2:
        raise RegcvError(
            f"Standard errors clustered by {names} need at least two clusters, and there is one. "
            "Pass another column as cluster=."
        )
    parts = [_clustered(counted, root, dependence, (role,)) for role in dependence.clusters]
    inner, remarks = parts[0], ", so few that the errors may be too small" * (fewest < FEWEST)
    if len(parts) == 2:  # Cameron, Gelbach and Miller: rows that share both are counted once
        inner = inner + parts[1] - _clustered(counted, root, dependence, dependence.clusters)
        inner, changed = _semidefinite(inner, parts, constant)
        remarks += "; negative variances replaced by one-way ones" * changed
    sizes = " and ".join(f"{count:,}" for count in counts.clusters)
    words = f"clustered by {names} (CR1, {sizes} clusters{remarks})"
    inner = inner * fewest / (fewest - 1) * (n - 1) / (n - k)
    return Covariance(root, inner, fewest - 1, "cluster", words, f"by {names}")


def _clustered(
    reduce: Reduce, root: Floats, dependence: Dependence, roles: tuple[str, ...]
) -> Floats:
    """The sum over clusters of s sᵀ, where s is a cluster's total score.

    A cluster is a level of one of the `roles`, or a cell of two. In a panel each cell of unit and
    period is one row, so clusters of one row are not given a total of their own.
    """
    shape = tuple(len(dependence.keys[role].labels) for role in roles)

    def cells(rows: ScoredRows) -> Ints:
        return np.ravel_multi_index([rows.codes[role] for role in roles], shape)

    found = reduce(lambda rows: [np.unique(cells(rows), return_counts=True)])
    distinct, place = np.unique(np.concatenate([c for c, _ in found]), return_inverse=True)
    shared = distinct[np.bincount(place, np.concatenate([size for _, size in found])) > 1]
    _check_size(len(shared), root, "clusters")

    def position(rows: ScoredRows) -> Ints:
        """Each row's place in `shared`, or one past the end for a cluster of one row."""
        place = pd.Index(shared).get_indexer(pd.Index(cells(rows)))
        return np.where(place < 0, len(shared), place)

    inner = np.zeros((root.shape[1],) * 2)
    if len(shared):
        sums = reduce(lambda rows: _sums(rows, root, position(rows), len(shared) + 1))[:, :-1]
        inner += sums @ sums.T
    if len(shared) < len(distinct):
        inner += reduce(lambda rows: score_products(rows, root, position(rows) == len(shared)))
    return inner


def _semidefinite(inner: Floats, one_way: list[Floats], constant: bool) -> tuple[Floats, bool]:
    """A two-way sum without negative variances, and whether that changed the slopes' covariance.

    A direction of negative variance gets the larger of its `one_way` variances, since zero would
    make it look exactly known. The constant is mended last, so that it never changes the slopes'.
    """
    inner, slopes = inner.copy(), slice(int(constant), None)
    values, vectors = np.linalg.eigh(inner[slopes, slopes])
    tiny = 1e-10 * np.abs(values).max(initial=0)
    negative = values < -tiny
    larger = np.max(
        [(vectors * (v[slopes, slopes] @ vectors)).sum(axis=0) for v in one_way], axis=0
    )
    values = np.where(negative, larger, values)
    inner[slopes, slopes] = (vectors * values) @ vectors.T
    if constant:
        positive = values > tiny
        shared = inner[0, slopes] @ vectors[:, positive]
        inner[0, slopes] = inner[slopes, 0] = vectors[:, positive] @ shared
        explained = shared @ (shared / values[positive])
        if inner[0, 0] < explained:
            inner[0, 0] = max(explained, *(part[0, 0] for part in one_way))
    return inner, bool(negative.any())


def _scores(rows: ScoredRows, root: Floats) -> Iterator[Floats]:
    """The (r, m) scores, a few of the r at a time, so that no array is as large as the design."""
    step = max(1, _BATCH // max(len(rows.slopes), 1))
    for start in range(0, root.shape[1], step):
        scores = rows.matrix.times(np.ascontiguousarray(root.T[start : start + step]))
        scores *= rows.slopes
        yield scores


def _sums(rows: ScoredRows, root: Floats, labels: Ints, count: int) -> Floats:
    """The (r, count) totals of the scores of the rows with each label."""
    sums = np.empty((root.shape[1], count))
    for j, score in enumerate(chain.from_iterable(_scores(rows, root))):
        sums[j] = np.bincount(labels, score, count)
    return sums


def score_products(rows: ScoredRows, root: Floats, chosen: Mask | bool = True) -> Floats:
    """The (r, r) sum of s sᵀ over the scores s of the `chosen` rows."""
    slopes = rows.slopes * chosen
    parts = [rows.matrix.transpose_times(scores * slopes) for scores in _scores(rows, root)]
    products = np.vstack([np.empty((0, len(root))), *parts]) @ root
    return (products + products.T) / 2


def _check_size(count: int, root: Floats, what: str) -> None:
    if count * root.shape[1] > _MOST_SUMS:
        raise RegcvError(
            f"Standard errors for {root.shape[1]:,} coefficients with {count:,} {what} need more "
            f"than {_MOST_SUMS:,} sums. Move large factors from the formula to absorb=."
        )
