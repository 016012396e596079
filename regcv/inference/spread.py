"""How far a mean of held-out losses would move on new data.

Losses are summed by unit, the thing that is sampled: a row, a group, or under Rolling a period.
Rows and groups are independent, so the variance is a sum of squares. Periods are not, so theirs is
a long-run variance. Losses are skewed, which makes the variance itself uncertain, and so it comes
with degrees of freedom for Student's t.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from numbers import Real

import numpy as np

from regcv.arrays import Codes, Floats
from regcv.errors import RegcvError
from regcv.formula.keys import OUTER
from regcv.validate.run import Run


def check_level(level: float, usual: float = 0.95) -> None:
    if not (isinstance(level, Real) and 0 < level < 1):
        raise RegcvError(f"level must be between 0 and 1, such as {usual}, not {level!r}.")


@dataclass(frozen=True, eq=False)
class Spread:
    """Estimates of one variance, each with its degrees of freedom. The most cautious one counts."""

    variance: Floats
    df: Floats

    def times(self, factor: float) -> Spread:
        return replace(self, variance=self.variance * factor)

    def at_least(self, variance: float) -> Spread:
        return replace(self, variance=np.maximum(self.variance, variance))

    def margin(self, level: float) -> float:
        from scipy.special import stdtrit

        return float(np.max(-stdtrit(self.df, (1 - level) / 2) * np.sqrt(self.variance)))

    def pvalue(self, estimate: float) -> float:
        """Two-sided, against a mean of zero."""
        from scipy.special import stdtr

        if not estimate:
            return 1.0
        with np.errstate(divide="ignore"):
            return float(np.max(2 * stdtr(self.df, -abs(estimate) / np.sqrt(self.variance))))


def unit_of(run: Run) -> tuple[str, Codes | None]:
    """What is sampled, and the key that labels it; rows have none."""
    keys = run.data.observations.keys
    if run.splits.grouped:
        return "group", keys["groups"]
    if run.splits.kind == "rolling":
        return "period", keys.get(OUTER + "time") or keys["time"]
    return "row", None


class Units:
    """The units behind the held-out predictions of a run, and of any run on the same splits."""

    def __init__(self, run: Run) -> None:
        self.weights, self.horizon = run.weights / run.total_weight, run.splits.horizon
        self.noun, key = unit_of(run)
        self.codes = run.rows if key is None else key.values[run.rows].astype(np.intp)
        self.size = run.data.n if key is None else len(key.labels)
        self._stops = np.cumsum(run.scores.test_rows)[run.splits.starts[1:] - 1].tolist()

    @cached_property
    def _say(self) -> Floats:
        return _say(self.sums(self.weights))

    @property
    def count(self) -> int:
        return int(np.count_nonzero(self._say))

    def sums(self, values: Floats) -> Iterator[Floats]:
        """For each round of splits, the total of `values` in each unit."""
        for start, stop in zip([0, *self._stops], self._stops, strict=False):
            yield np.asarray(
                np.bincount(self.codes[start:stop], values[start:stop], self.size), float
            )

    def mean(self, values: Floats) -> float:
        return float(self.weights @ values)

    def spread(self, values: Floats) -> Spread:
        """The spread of `mean(values)`."""
        return self.spread_of_total(self.weights * (values - self.mean(values)))

    def spread_of_total(self, influence: Floats) -> Spread:
        """The spread of an estimate whose error is the sum of `influence`, which is centred."""
        return _spread(self.noun, self._say, self.sums(influence), self.horizon)


def mean_spread(run: Run, mean: float, values: Callable[[Run], Floats]) -> tuple[int, Spread]:
    """The number of units validated and the spread of a `mean` of `values`, in one pass.

    A row lies in one block, so its square is taken there. Other units are first summed over blocks.
    """
    noun = unit_of(run)[0]

    def part(local: Run) -> Floats:
        units = Units(local)
        shares = units.sums(units.weights)
        sums = units.sums(units.weights * (values(local) - mean))
        return _squares(_say(shares), sums) if noun == "row" else np.array([[*shares], [*sums]])

    found = run.reduce(part)
    if noun == "row":
        return int(found[0]), _independent(found)
    say = _say(found[0])
    return int(np.count_nonzero(say)), _spread(noun, say, found[1], run.splits.horizon)


def _say(shares: Iterable[Floats]) -> Floats:
    """The multiplier of each unit's squared sums, from its share of the weight in each round.

    Repeats validate the same unit again, so its sums count as perfectly correlated. And a unit
    pulls the mean towards itself by its share, which the jackknife undoes.
    """
    total, times = reduce(np.add, (np.stack([share, share > 0]) for share in shares))
    return times / np.maximum(1 - total, 1e-12) ** 2


def _squares(say: Floats, sums: Iterable[Floats]) -> Floats:
    """The number of units, and the totals of their squares and of the squares of those."""
    squares = say * reduce(np.add, (total * total for total in sums))
    return np.array([np.count_nonzero(say), squares.sum(), squares @ squares])


def _spread(noun: str, say: Floats, sums: Iterable[Floats], horizon: int) -> Spread:
    if noun != "period" or np.count_nonzero(say) < 2:
        return _independent(_squares(say, sums))
    (series,) = sums
    return long_run(series[say > 0], horizon)


def _independent(squares: Floats) -> Spread:
    """The degrees of freedom are Satterthwaite's."""
    count, total, again = squares
    if count < 2:
        return Spread(np.array([np.nan]), np.array([np.nan]))
    unevenness = again / (total or 1) ** 2 - 1 / count
    df = 2 / max(unevenness, 2 / (count - 1))
    return Spread(np.array([total * (1 - 1 / count)]), np.array([df]))


def long_run(series: Floats, horizon: int) -> Spread:
    """From each period's sum, in two ways.

    Diebold and Mariano's variance, with the correction of Harvey, Leybourne and Newbold, allows
    for the overlap of forecasts and nothing else. The mean square of the slowest cosine waves
    allows for any short-lived dependence, and has a degree of freedom for each wave.
    """
    from scipy.fft import dct

    periods = len(series)
    h = min(horizon, periods - 1)
    overlap = sum(series[lag:] @ series[:-lag] for lag in range(1, h))
    correction = (periods + 1 - 2 * h + h * (h - 1) / periods) / periods
    textbook = np.maximum(series @ series + 2 * overlap, 0) / correction
    # The more persistent the series, the fewer waves are slow enough, and the more even those
    # understate its variance. An AR(1) says by how much.
    rho = series[1:] @ series[:-1] / (series @ series or 1)
    rho = np.clip(rho + (1 + 3 * rho) / periods, 0, 0.97)
    slow = min(0.4 * periods ** (2 / 3), 0.1 * periods * (1 - rho) / (1 + rho))
    waves = np.arange(1, min(max(int(slow), 3), periods - 1) + 1)
    damping = 1 + 4 * rho * (np.sin(np.pi * waves / periods / 2) / (1 - rho)) ** 2
    cosine = periods * np.mean(damping * np.square(dct(series, norm="ortho")[waves]))
    return Spread(np.array([textbook, cosine]), np.array([periods - 1.0, len(waves)]))
