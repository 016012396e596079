"""What a model needs to put an interval around a prediction. None of it is a row of the data.

A row's error is taken to be its *spread* times a draw from one distribution, where

    spread² = v(mean) ** mean_power * (relative weight ** -weight_power + leverage)

and v is `variance_function`. The held-out errors, each divided by its own spread, show that
distribution, whatever its skew or tails. `inference.prediction_errors` does the estimating.
"""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from regcv.arrays import Floats, Ints
from regcv.errors import RegcvError, warn
from regcv.families.family import Family
from regcv.linalg.blocks import DesignMatrix

_ROWS_AT_A_TIME = 2**16


def check_coverage(interval: Any) -> None:
    """Refuse an `interval` that is not a share of new rows."""
    if isinstance(interval, bool) or not isinstance(interval, Real) or not 0 < float(interval) < 1:
        raise RegcvError(
            f"interval is the share of new rows to cover, such as 0.9, and not {interval!r}."
        )


def variance_function(family: Family, mean: Floats) -> Floats:
    """1 for least squares, the mean for counts and amounts, and p (1 - p) for a proportion p."""
    variance = np.ones(len(mean))
    for limit in filter(np.isfinite, family.mean_range):
        variance *= np.maximum(np.abs(mean - limit), 1e-100)
    return variance


@dataclass(frozen=True, eq=False)
class LevelVariances:
    """What each level of one factor adds to the `Leverage` of a row."""

    known: Floats  # (levels,) for having estimated the level's effect
    unseen: float  # for a new level, whose effect could be like any of the known ones


@dataclass(frozen=True, eq=False)
class Leverage:
    """The variance of a row's fitted linear predictor, in units of the noise variance.

    For least squares this is xᵀ (XᵀWX)⁻¹ x. It is exact in k chosen columns. A factor whose
    columns are not among them counts by the weight at the row's level.
    """

    columns: Ints  # (k,) of the design
    root: Floats  # (1 + k, rank) R such that R Rᵀ inverts XᵀWX, for a constant and those columns
    levels: tuple[LevelVariances, ...]  # of the formula's factors, and then of the absorbed ones

    def of_columns(self, values: Floats) -> Floats:
        """The part that is due to (m, k) `values` of `columns`, measured from the origin."""
        whitened = values @ self.root[1:] + self.root[0]
        return np.asarray(np.vecdot(whitened, whitened))

    def of_new_rows(self, matrix: DesignMatrix, codes: Sequence[Ints]) -> Floats:
        """For a design measured from the origin, and each factor's levels, with -1 if unseen."""
        total = np.empty(len(matrix))
        for start in range(0, len(total), _ROWS_AT_A_TIME):
            some = slice(start, start + _ROWS_AT_A_TIME)
            total[some] = self.of_columns(matrix[some, self.columns])
        for factor, levels in zip(self.levels, codes, strict=True):
            total += np.append(factor.known, [np.nan, factor.unseen])[levels]
        return total


@dataclass(frozen=True, eq=False)
class ErrorQuantiles:
    """For each of some coverages, the range that holds that share of the scaled errors."""

    coverage: Floats  # ascending, from 0 to the highest that the errors can show
    low: Floats
    high: Floats
    count: float  # how many independent errors the held-out ones are worth

    def at(self, coverage: float) -> tuple[float, float]:
        """The range at any coverage. Past the highest, it grows as Student's t does."""
        low, high = (float(np.interp(coverage, self.coverage, e)) for e in (self.low, self.high))
        if coverage <= (highest := self.coverage[-1]):
            return low, high
        from scipy.special import stdtrit

        warn(
            [
                f"The held-out errors are worth {self.count:,.0f} independent ones, which show "
                f"intervals up to {100 * highest:g}%. The {100 * coverage:g}% interval is widened "
                "from that one as if the errors were normal."
            ]
        )
        wanted, known = stdtrit(self.count - 1, (1 + np.array([coverage, highest])) / 2)
        extra = float(wanted / known - 1) * (high - low) / 2
        return low - extra, high + extra


@dataclass(frozen=True, eq=False)
class Weighting:
    """How errors shrink as a row's weight grows, in a model where they do."""

    column: Hashable
    mean: float  # of the weights that were fitted
    power: float
    quantiles: ErrorQuantiles  # of the errors whose spread allows for their weight


@dataclass(frozen=True, eq=False)
class PredictionIntervals:
    leverage: Leverage
    mean_power: float
    quantiles: ErrorQuantiles  # for a row whose weight is unknown or does not matter
    weighting: Weighting | None

    def around(
        self, family: Family, eta: Floats, leverage: Floats, weights: Floats, coverage: float
    ) -> Floats:
        """(2, m) the limits for rows with the linear predictor `eta`. A weight may be NaN."""
        mean, noise, ends = family.mean(eta), np.ones(len(eta)), np.empty((2, len(eta)))
        weighted = weights > 0
        if not weighted.all():
            ends.T[:] = self.quantiles.at(coverage)
        if self.weighting is not None and weighted.any():
            ends.T[weighted] = self.weighting.quantiles.at(coverage)
            noise[weighted] = (weights[weighted] / self.weighting.mean) ** -self.weighting.power
        variance = variance_function(family, mean) ** self.mean_power
        spread = np.sqrt(variance * (noise + family.information(eta) * leverage))
        return np.clip(mean + ends * spread, *family.mean_range)
