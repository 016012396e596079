"""The sampling variance of a mean of held-out losses, and the weight of their upper tail.

Losses are first summed by sampling unit, which is a row, a group under ``groups=``, or a period
under Rolling. Rows and groups are independent, so the variance is a sum of squares. Periods are
not, so theirs is a long-run (HAC) variance. Everything here reads the rows through `Run.reduce`,
and so also serves Dask.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import reduce
from math import isqrt
from numbers import Real

import numpy as np

from regcv.arrays import Codes, Floats
from regcv.errors import RegcvError
from regcv.formula.keys import OUTER
from regcv.validate.run import Run

# A function that gives one number for each held-out prediction of a run, such as its loss.
Values = Callable[[Run], Floats]


def check_level(level: float, usual: float = 0.95) -> None:
    if not (isinstance(level, Real) and 0 < level < 1):
        raise RegcvError(f"level must be between 0 and 1, such as {usual}, not {level!r}.")


def sampling_unit(run: Run) -> tuple[str, Codes | None]:
    """What is sampled ("row", "group" or "period"), and each row's label unless it is rows."""
    keys = run.data.keys
    if run.splits.grouped:
        return "group", keys["groups"]
    if run.splits.kind == "rolling":
        return "period", keys.get(OUTER + "time") or keys["time"]
    return "row", None


def overlapping_forecasts(run: Run) -> int:
    """The horizon of a Rolling scheme, counted in origins and not in periods."""
    return -(-run.splits.horizon // run.splits.step)


@dataclass(frozen=True, eq=False)
class Variance:
    """One or more estimates of the variance of a statistic. The most cautious one is used.

    The estimates are NaN if fewer than two units were validated.
    """

    units: int  # how many were validated
    estimates: Floats
    df: Floats  # each estimate's degrees of freedom if the units' sums were Gaussian
    # The same after an allowance for what makes a variance noisier: a few large sums, by
    # Satterthwaite's formula, or a very persistent series.
    effective_df: Floats

    @property
    def se(self) -> float:
        return float(np.sqrt(self.estimates.max()))

    def times(self, factor: float) -> Variance:
        return replace(self, estimates=self.estimates * factor)

    def at_least(self, floor: float) -> Variance:
        return replace(self, estimates=np.maximum(self.estimates, floor))

    def margin(self, level: float) -> float:
        """Half the width of Student's symmetric interval."""
        return float(np.max(t_quantile(self.effective_df, level) * np.sqrt(self.estimates)))

    def pvalue(self, statistic: float) -> float:
        """Two-sided, against an expected value of zero. It agrees with `margin`."""
        from scipy.special import stdtr

        if not statistic:
            return 1.0
        with np.errstate(divide="ignore"):
            t = abs(statistic) / np.sqrt(self.estimates)
        return float(np.max(2 * stdtr(self.effective_df, -t)))


def t_quantile(df: Floats, level: float) -> Floats:
    """The multiple of a standard error that gives a two-sided interval at this level."""
    from scipy.special import stdtrit

    return np.asarray(-stdtrit(df, (1 - level) / 2), float)


def variance_of_mean(run: Run, values: Values, mean: float) -> Variance:
    """The variance of `mean`, which is the weighted mean of `values` over held-out predictions."""
    total = run.total_weight
    return variance_of_sum(run, lambda local: local.weights / total * (values(local) - mean))


def variance_of_sum(run: Run, influence: Values) -> Variance:
    """The variance of a statistic whose error is the sum of `influence`, which has mean zero."""
    noun, total = sampling_unit(run)[0], run.total_weight

    def part(local: Run) -> Floats:
        shares, sums = _unit_sums(local, local.weights / total), _unit_sums(local, influence(local))
        # A row lies in one chunk, so it is squared there. A group or a period may span several.
        return _sums_of_squares(shares, sums) if noun == "row" else np.array([[*shares], [*sums]])

    found = run.reduce(part)
    if noun == "period" and np.count_nonzero(validated := found[0, 0] > 0) > 1:
        return long_run_variance(found[1, 0, validated], overlapping_forecasts(run))
    count, squares, fourth_powers = found if noun == "row" else _sums_of_squares(*found)
    if count < 2:
        return Variance(int(count), *np.full((3, 1), np.nan))
    unevenness = fourth_powers / (squares or 1) ** 2 - 1 / count
    satterthwaite = 2 / max(unevenness, 2 / (count - 1))
    estimate = squares * (1 - 1 / count)
    return Variance(int(count), *np.array([[estimate], [count - 1], [satterthwaite]]))


def _unit_sums(run: Run, values: Floats) -> Iterator[Floats]:
    """For each round of splits, such as one repeat of k-fold, the sum of `values` in each unit."""
    key = sampling_unit(run)[1]
    if key is None and run.splits.kind == "folds" and len(run.splits.rounds) == 1:
        yield values  # each row is validated once, and the units' order does not matter
        return
    codes = run.rows if key is None else key.values[run.rows].astype(np.intp)
    units = run.data.n if key is None else len(key.labels)
    stops = np.cumsum(run.scores.test_rows)[run.splits.starts[1:] - 1].tolist()
    for start, stop in zip([0, *stops], stops, strict=False):
        yield np.asarray(np.bincount(codes[start:stop], values[start:stop], units), float)


def _sums_of_squares(shares: Iterable[Floats], sums: Iterable[Floats]) -> Floats:
    """The number of units validated, and the totals of their squared and fourth-power influence.

    Both arguments have an array for each round: the units' shares of all weight, and their sums of
    influence. Rounds that validate a unit again bring no new data, so they count as perfectly
    correlated. And a unit pulls the mean towards itself by its share, which the jackknife undoes.
    """
    share = rounds = np.zeros(1)
    for one in shares:
        share, rounds = share + one, rounds + (one > 0)
    squares = rounds / np.maximum(1 - share, 1e-12) ** 2 * reduce(np.add, (s * s for s in sums))
    return np.array([np.count_nonzero(rounds), squares.sum(), squares @ squares])


def diebold_mariano_variance(series: Floats, horizon: int) -> float:
    """The variance of the sum of a centred series of forecast losses. It can be negative.

    It counts the autocovariances up to lag `horizon` - 1, at which forecasts overlap, and has the
    small-sample correction of Harvey, Leybourne and Newbold. `horizon` is less than the length.
    """
    periods = len(series)
    overlap = sum(series[lag:] @ series[:-lag] for lag in range(1, horizon))
    correction = (periods + 1 - 2 * horizon + horizon * (horizon - 1) / periods) / periods
    return float((series @ series + 2 * overlap) / correction)


def long_run_variance(series: Floats, horizon: int) -> Variance:
    """The variance of the sum of a centred time series, estimated in two ways.

    The first is Diebold and Mariano's, which allows for the overlap of forecasts and for nothing
    else. The second is the equal-weighted cosine estimator: the mean square of the series'
    projections on the slowest cosine waves. It allows for any short-lived dependence, and has one
    degree of freedom for each wave.
    """
    from scipy.fft import dct

    periods = len(series)
    textbook = max(diebold_mariano_variance(series, min(horizon, periods - 1)), 0)
    # The more persistent the series, the fewer waves are slow enough, and the more even those
    # understate its variance. An AR(1), with its bias corrected, says by how much.
    rho = series[1:] @ series[:-1] / (series @ series or 1)
    rho = np.clip(rho + (1 + 3 * rho) / periods, 0, 0.97)
    slow = min(0.4 * periods ** (2 / 3), 0.1 * periods * (1 - rho) / (1 + rho))
    waves = np.arange(1, min(max(int(slow), 3), periods - 1) + 1)
    understatement = 1 + 4 * rho * (np.sin(np.pi * waves / periods / 2) / (1 - rho)) ** 2
    cosine = periods * np.mean(understatement * np.square(dct(series, norm="ortho")[waves]))
    df = np.array([periods - 1.0, len(waves)])
    # Where fewer waves are slow enough than the three that are used, those are worth less.
    effective_df = np.minimum(df, [np.inf, max(float(slow), 2.5)])
    return Variance(periods, np.array([textbook, cosine]), df, effective_df)


@dataclass(frozen=True)
class UpperTail:
    """How much a mean loss depends on its few largest units."""

    largest_influence: float  # how far the mean would fall without its most influential unit
    # Hill's estimate of the tail index ξ, where P(loss > x) falls like x^(-1/ξ). Above 1/2 the
    # losses have no variance, and above 1 no mean.
    index: float
    used: int  # the number of largest losses behind that estimate

    @property
    def heavy(self) -> bool:
        """Whether the index is above 1/2 by a one-sided test at the 5% level."""
        return bool(self.index > 0.5 * (1 + 1.645 / np.sqrt(self.used)))


def upper_tail(run: Run, losses: Values, mean: float, units: int) -> UpperTail:
    """From the √units largest sums of `losses` by unit. At least two units were validated."""
    by_row, total, used = sampling_unit(run)[0] == "row", run.total_weight, isqrt(units)

    def extremes(shares: Floats, sums: Floats) -> list[tuple[float, Floats]]:
        influence = (sums - shares * mean) / np.maximum(1 - shares, 1e-12)
        kept = min(used + 1, len(sums))
        return [(influence.max(), np.partition(sums, -kept)[-kept:].copy())] if kept else []

    def part(local: Run) -> Floats | list[tuple[float, Floats]]:
        weights = local.weights / total
        shares, sums = (
            reduce(np.add, _unit_sums(local, v)) for v in (weights, weights * losses(local))
        )
        return extremes(shares, sums) if by_row else np.stack([shares, sums])

    found = run.reduce(part)
    influences, largest = zip(
        *(found if isinstance(found, list) else extremes(*found)), strict=True
    )
    top = np.sort(np.concatenate(largest))[-used - 1 :]
    index = np.log(top[1:] / top[0]).mean() if top[0] > 0 else np.inf
    return UpperTail(max(*influences, 0.0), float(index), used)
