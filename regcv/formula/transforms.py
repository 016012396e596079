"""Transforms that learn from data: `center`, `standardize`, `poly` and `bs`.

They follow patsy's protocol for stateful transforms, and add `variation`, which says how their
columns f can change when they are learned on other rows:

    "none"    not at all
    "column"  each column becomes a·f + c
    "span"    the columns become f·A + c, with A invertible
    "any"     in any way
"""

from typing import Any, Literal

import numpy as np
from patsy import stateful_transform
from patsy.mgcv_cubic_splines import TE, CubicRegressionSpline

from regcv.arrays import Floats

Variation = Literal["none", "column", "span", "any"]

MAX_BASIS = 1_000  # a degree, or a df
_CHUNK = 1 << 15  # rows whose temporaries stay in cache


def variation_of(transform: Any, options: dict[str, Any]) -> Variation:
    """Return how a transform's columns change with its training rows, as a `Variation`.

    `options` holds the keyword arguments of its call.
    """
    if isinstance(transform, _Transform):
        return transform.variation
    if options.get("constraints") is not None:
        return "any"
    pinned = all(options.get(key) is not None for key in ("knots", "lower_bound", "upper_bound"))
    if isinstance(transform, TE) or (isinstance(transform, CubicRegressionSpline) and pinned):
        return "none"
    return "any"


class _Transform:
    """A transform in patsy's protocol, which is given all its rows in one `memorize_chunk`."""

    variation: Variation

    def memorize_finish(self) -> None:
        pass


class FromMoments(_Transform):
    """A transform that depends on the data only through its moments up to order 2 * `degree`."""

    degree = 1

    def learn(self, x: Floats, counts: Floats | None = None) -> None:
        """Learn from values that each stand for `counts` rows, or for one row if that is None."""
        raise NotImplementedError


class Center(FromMoments):
    """Subtract the mean."""

    def memorize_chunk(self, x: Any) -> None:
        self.variation = "column"
        self.learn(_floats(x))

    def learn(self, x: Floats, counts: Floats | None = None) -> None:
        self.mean: Floats = np.average(x, axis=0, weights=counts)

    def transform(self, x: Any) -> Floats:
        centred: Floats = _floats(x) - self.mean
        return centred


class Standardize(FromMoments):
    """Subtract the mean, and divide by the standard deviation."""

    def memorize_chunk(
        self, x: Any, center: bool = True, rescale: bool = True, ddof: int = 0
    ) -> None:
        self.variation = "column"
        self._center, self._rescale, self._ddof = center, rescale, ddof
        self.learn(_floats(x))

    def learn(self, x: Floats, counts: Floats | None = None) -> None:
        n = len(x) if counts is None else counts.sum()
        mean = np.average(x, axis=0, weights=counts)
        variance = np.average((x - mean) ** 2, axis=0, weights=counts) * n / (n - self._ddof)
        self.mean = mean if self._center else 0.0
        # A column that is constant on the training rows stays constant, and the fit leaves it out.
        varies = np.ptp(x, axis=0) > 0
        self.deviation = np.where(varies, np.sqrt(variance), 1.0) if self._rescale else 1.0

    def transform(self, x: Any, *args: Any, **options: Any) -> Floats:
        scaled: Floats = (_floats(x) - self.mean) / self.deviation
        return scaled


class OrthogonalPolynomial(FromMoments):
    """R's `poly`: polynomials of degree 1 and up, orthonormal on the rows they were learned on.

    Each is x times the one before, made orthogonal to all the earlier ones (Arnoldi). Keeping those
    projections, and never forming powers, is accurate at any degree.
    """

    def memorize_chunk(self, x: Any, degree: int = 1, raw: bool = False) -> None:
        x = _vector(x, "poly")
        self.degree, self.raw = _count("degree", degree, 1), raw
        self.variation = "none" if raw else "column" if degree == 1 else "span"
        if not raw:
            self.learn(x)

    def learn(self, x: Floats, counts: Floats | None = None) -> None:
        distinct = len(np.unique(x[: 50 * self.degree]))
        if distinct <= self.degree:
            distinct = len(np.unique(x))
        # Degrees that these rows cannot tell apart get a column of zeros.
        self.rank = min(self.degree, distinct - 1)
        self.mean = np.average(x, weights=counts)
        self.level = (len(x) if counts is None else counts.sum()) ** -0.5  # the constant's value
        # Row k - 1 has the projections of x * (polynomial k - 1) on the polynomials 0 to k.
        self.steps = np.zeros((self.rank, self.rank + 1))
        x = x - self.mean
        basis = np.full((self.rank + 1, len(x)), self.level)
        if counts is not None:
            basis[0] *= np.sqrt(counts)
        for k, step in enumerate(self.steps, start=1):
            column = x * basis[k - 1]
            for _ in range(2):  # the second pass removes the rounding error of the first
                overlap = basis[:k] @ column
                column -= overlap @ basis[:k]
                step[:k] += overlap
            step[k] = np.linalg.norm(column)
            basis[k] = column / step[k]

    def transform(self, x: Any, *args: Any, **options: Any) -> Floats:
        x = _vector(x, "poly")
        if self.raw:
            return np.vander(x, self.degree + 1, increasing=True)[:, 1:]
        x = x - self.mean
        basis = np.zeros((self.degree + 1, len(x)))
        basis[0] = self.level
        for k, step in enumerate(self.steps, start=1):
            basis[k] = (x * basis[k - 1] - step[:k] @ basis[:k]) / step[k]
        return basis[1:].T


class BSpline(_Transform):
    """patsy's `bs`, continued outside the knots by the end polynomials, as in R."""

    def memorize_chunk(
        self,
        x: Any,
        df: int | None = None,
        knots: Any = None,
        degree: int = 3,
        include_intercept: bool = False,
        lower_bound: float | None = None,
        upper_bound: float | None = None,
    ) -> None:
        x = _vector(x, "bs")
        self.degree, self.first = _count("degree", degree, 0), 0 if include_intercept else 1
        least = self.degree + 1 - self.first
        if knots is not None:
            inner = np.sort(np.asarray(knots, dtype=float).ravel())
            if df is not None and df != least + len(inner):
                raise ValueError(f"df={df} needs {df - least} knots, but {len(inner)} were given")
        elif df is None:
            raise ValueError("give df or knots, as in bs(x, df=5)")
        else:
            x = np.sort(x)
            inner = _quantiles(x, np.linspace(0, 1, _count("df", df, least) - least + 2)[1:-1])

        # A training set may stop short of a given knot, so learned bounds reach out to the knots.
        lower = inner.min(initial=x.min()) if lower_bound is None else float(lower_bound)
        upper = inner.max(initial=x.max()) if upper_bound is None else float(upper_bound)
        if lower > upper or np.any((inner < lower) | (inner > upper)):
            raise ValueError(f"the knots {inner} must lie between the bounds {lower} and {upper}")
        order = self.degree + 1
        self.knots = np.concatenate([[lower] * order, inner, [upper] * order])
        if knots is None and len(inner):
            self.variation = "any"
        else:  # the bounds change the basis, but not the piecewise polynomials that it spans
            self.variation = "span" if lower_bound is None or upper_bound is None else "none"

    def transform(self, x: Any, *args: Any, **options: Any) -> Floats:
        x, knots, degree = _vector(x, "bs"), self.knots, self.degree
        basis = np.zeros((len(knots) - degree - 1, len(x)))
        spans = np.flatnonzero(np.diff(knots) > 0).tolist()
        pieces = [_pieces(knots, span, degree) for span in spans]
        edges = [-np.inf, *knots[spans[1:]], np.inf]
        for start in range(0, len(x), _CHUNK):
            chunk, out = x[start : start + _CHUNK], basis[:, start : start + _CHUNK]
            for i, span in enumerate(spans):
                (rows,) = np.nonzero((chunk >= edges[i]) & (chunk < edges[i + 1]))
                position = (chunk.take(rows) - knots[span]) / (knots[span + 1] - knots[span])
                powers = np.empty((degree + 1, len(rows)))
                powers[0] = 1.0
                for k in range(degree):
                    np.multiply(powers[k], position, out=powers[k + 1])
                for j, value in enumerate(pieces[i] @ powers, start=span - degree):
                    out[j][rows] = value
        return basis[self.first :].T


def _pieces(knots: Floats, span: int, degree: int) -> Floats:
    """The polynomial coefficients of the B-splines that are not zero between two adjacent knots.

    Each row is one B-spline, in powers of the position between those knots, from 0 to 1. This
    is the Cox-de Boor recursion, run on coefficients instead of values.
    """
    knots = (knots - knots[span]) / (knots[span + 1] - knots[span])
    pieces = np.ones((1, 1))
    for k in range(1, degree + 1):
        start, end = knots[span - k + 1 : span + 1, None], knots[span + 1 : span + k + 1, None]
        share = pieces / (end - start)
        pieces = np.zeros((k + 1, k + 1))
        pieces[1:, 1:] += share
        pieces[1:, :-1] -= start * share
        pieces[:-1, :-1] += end * share
        pieces[:-1, 1:] -= share
    return pieces


def _quantiles(ordered: Floats, probabilities: Floats) -> Floats:
    """R's default quantiles of values that are already sorted."""
    position = probabilities * (len(ordered) - 1)
    below, above = ordered[np.floor(position).astype(int)], ordered[np.ceil(position).astype(int)]
    quantiles: Floats = below + (position % 1) * (above - below)
    return quantiles


def _count(name: str, value: Any, least: int) -> int:
    if np.ndim(value) or value not in range(least, MAX_BASIS + 1):
        given = "a column" if np.ndim(value) else repr(value)
        raise ValueError(f"{name} must be a whole number from {least} to {MAX_BASIS}, not {given}")
    return int(value)


def _floats(x: Any) -> Floats:
    # numpy would count dates in the dtype's unit, which new data need not share.
    if getattr(getattr(x, "dtype", None), "kind", None) in ("m", "M"):
        raise ValueError("dates and durations must first become numbers, such as days elapsed")
    return np.asarray(x, dtype=float)


def _vector(x: Any, name: str) -> Floats:
    values = _floats(x)
    if values.ndim == 0 or values.size != len(values):
        raise ValueError(f"{name} takes one column of numbers")
    return values.ravel()


center = stateful_transform(Center)
standardize = stateful_transform(Standardize)
poly = stateful_transform(OrthogonalPolynomial)
bs = stateful_transform(BSpline)
