"""The scheme that keeps time in order."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
import pandas as pd

from regcv.arrays import Codes
from regcv.errors import RegcvError
from regcv.splits.cells import Cells
from regcv.splits.rounds import InnerSplits, Round, Splits
from regcv.splits.scheme import Forecast, Observations, Scheme, whole_number


@dataclass(frozen=True)
class Rolling(Scheme):
    """Train on the past and validate on a later period, moving the origin forward.

    Parameters
    ----------
    time : column, index level or one value a row
        Dates, Periods or numbers. Rows may come in any order, and many may share a period.
    initial : int, optional
        Periods in the first training set. The default is half of them.
    horizon : int
        Validate on the period this many after the last training period.
    window : int, optional
        Train on only this many latest periods.
    step : int
        Periods from one origin to the next.
    first : label of a period, optional
        The first origin, such as ``"1985Q1"`` or ``1990``, in place of `initial`.

    Examples
    --------
    >>> Rolling("year", horizon=2, window=10)
    Rolling(time='year', initial=None, horizon=2, window=10, step=1, first=None)
    """

    time: Hashable
    _: KW_ONLY
    initial: int | None = None
    horizon: int = 1
    window: int | None = None
    step: int = 1
    first: Any = None

    def __post_init__(self) -> None:
        if self.time is None:
            raise RegcvError("Rolling needs the name of the column or index level that holds time.")
        whole_number("horizon", self.horizon, 1)
        whole_number("step", self.step, 1)
        if self.initial is not None and self.first is not None:
            raise RegcvError("initial= and first= both set the first origin. Give one of them.")
        for name, value in (("initial", self.initial), ("window", self.window)):
            if value is not None:
                whole_number(name, value, 1)

    def keys(self) -> dict[str, Any]:
        return {"time": self.time}

    def forecast(self) -> Forecast:
        return Forecast(self.time, self.horizon)

    def draw(self, observations: Observations, rng: np.random.Generator) -> Splits:
        time = observations.keys["time"]
        periods = len(time.labels)
        initial = self.initial or max(periods // 2, 1)
        if self.first is not None:
            initial = _position(self.first, time) + 1
        if initial + self.horizon > periods:
            start = f"initial={initial}" if self.first is None else f"first={self.first!r}"
            raise RegcvError(
                f"Rolling with {start} and horizon={self.horizon} needs at least "
                f"{initial + self.horizon} periods, but {time.name!r} has {periods}. "
                f"Lower {start.split('=')[0]}= or horizon=."
            )
        observations.keep_groups_whole(
            time.values,
            "Rolling",
            "Rolling predicts later rows of the same groups, so drop groups= "
            "(absorb= gives each its own effect).",
        )
        origins = self.origins(observations.by("time"), initial)
        training = f"window of {self.window}" if self.window else "expanding window"
        count = f"{len(origins):,} rolling origin{'s' * (len(origins) > 1)}"
        text = f"{count} on {time.name}, {training}, horizon {self.horizon}"
        text += f", every {self.step} periods" * (self.step > 1)
        names = time.labels[initial - 1 : periods - self.horizon : self.step]
        return Splits(
            (origins,),
            "rolling",
            text,
            label="origin",
            names=names,
            horizon=self.horizon,
            step=self.step,
        )

    def outer_splits(
        self, observations: Observations, splits: Splits, count: int | None, seed: int
    ) -> Splits:
        return splits

    def inner_splits(self, observations: Observations, outer: Splits, seed: int) -> InnerSplits:
        """Earlier origins, from half way to the first outer one."""
        if outer.kind != "rolling":
            return super().inner_splits(observations, outer, seed)
        cells, window = outer.rounds[0].cells, outer.rounds[0].window
        assert window is not None
        forecasts = self.origins(cells, max((int(window[0, 1]) - self.horizon + 1) // 2, 1))

        def up_to_origin(number: int, split: Round) -> list[Round]:
            past = Round(cells, split.held, np.array([[0, window[number, 1]]]))
            return [forecasts.within(past)]

        return InnerSplits(up_to_origin, forecasts)

    def origins(self, periods: Cells, initial: int) -> Round:
        """A split for each origin, the first of which trains on `initial` periods."""
        stop = np.arange(initial, periods.count - self.horizon + 1, self.step)
        start = np.maximum(stop - (self.window or periods.count), 0)
        return Round(periods, stop[:, None] + self.horizon - 1, np.column_stack([start, stop]))


def _position(label: Any, time: Codes) -> int:
    """Which of the periods a label names. For dates it may be a year, a quarter or a month."""
    periods = pd.Index(list(time.labels))
    try:
        if isinstance(periods, pd.DatetimeIndex) and isinstance(label, str):
            span, dates = pd.Period(label), periods.tz_localize(None)
            found = np.flatnonzero((span.start_time <= dates) & (dates <= span.end_time))
        else:
            found = np.atleast_1d(np.arange(len(periods))[periods.get_loc(label)])
    except (KeyError, TypeError, ValueError, pd.errors.InvalidIndexError):
        found = np.empty(0, np.intp)
    if len(found) != 1:
        raise RegcvError(
            f"first={label!r} names {len(found) or 'none'} of the periods of {time.name!r}, which "
            f"in the usable rows run from {periods[0]} to {periods[-1]}. Name exactly one."
        )
    return int(found[0])
