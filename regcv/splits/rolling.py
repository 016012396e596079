"""The scheme that keeps time in order."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
import pandas as pd

from regcv.arrays import Ints
from regcv.errors import RegcvError
from regcv.splits.cells import Cells, Keyed
from regcv.splits.rounds import InnerSplits, Round, Splits
from regcv.splits.scheme import Forecast, Observations, Scheme, whole_number
from regcv.splits.timeline import Timeline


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
        Validate on the period this many after the origin. Periods count even if their rows are
        dropped, and an origin whose target period has no usable row gives no split.
    window : int, optional
        Train on only this many latest periods that have usable rows.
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
        timeline = Timeline(time)
        used = timeline.used
        initial = self.initial or max(len(used) // 2, 1)
        if self.first is None:
            first = int(used[min(initial, len(used)) - 1]) + max(initial - len(used), 0)
        else:
            first = _named_period(self.first, time.name, timeline)
        start = f"initial={initial}" if self.first is None else f"first={self.first!r}"
        if first + self.horizon > used[-1]:
            raise RegcvError(
                f"Rolling with {start} and horizon={self.horizon} needs at least "
                f"{first + self.horizon - used[0] + 1} periods, but {time.name!r} has "
                f"{used[-1] - used[0] + 1}. Lower {start.split('=')[0]}= or horizon=."
            )
        observations.keep_groups_whole(
            time.values,
            "Rolling",
            "Rolling predicts later rows of the same groups, so drop groups= "
            "(absorb= gives each its own effect).",
        )
        origins = self.origins(observations.by("time"), used, first)
        if not len(origins):
            raise RegcvError(
                f"Rolling with {start}, horizon={self.horizon} and step={self.step} forecasts only "
                f"periods of {time.name!r} that have no usable row. Change one of the three."
            )
        training = f"window of {self.window}" if self.window else "expanding window"
        count = f"{len(origins):,} rolling origin{'s' * (len(origins) > 1)}"
        text = f"{count} on {time.name}, {training}, horizon {self.horizon}"
        text += f", every {self.step} periods" * (self.step > 1)
        names = timeline.names(used[origins.held[:, 0]] - self.horizon)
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
        assert isinstance(cells, Keyed)
        used = Timeline(observations.keys[cells.role]).used
        # The periods from which a forecast can be checked within the first outer training set.
        early = int(np.searchsorted(used, used[window[0, 1] - 1] - self.horizon, side="right"))
        forecasts = self.origins(cells, used, int(used[max((early + 1) // 2, 1) - 1]))

        def up_to_origin(number: int, split: Round) -> list[Round]:
            past = Round(cells, split.held, np.array([[0, window[number, 1]]]))
            return [forecasts.within(past)]

        return InnerSplits(up_to_origin, forecasts)

    def origins(self, periods: Cells, used: Ints, first: int) -> Round:
        """A split for each origin from `first` on whose target period has usable rows.

        `first` and `used`, which has an entry for each cell, are numbers on the `Timeline`.
        """
        origin = used - self.horizon
        held = np.flatnonzero((origin >= first) & ((origin - first) % self.step == 0))
        stop = np.searchsorted(used, origin[held], side="right")
        start = np.maximum(stop - (self.window or periods.count), 0)
        return Round(periods, held[:, None], np.column_stack([start, stop]))


def _named_period(label: Any, name: str, timeline: Timeline) -> int:
    """The number of the period that a label names. For dates it may be a year, quarter or month."""
    since, until = timeline.latest(timeline.used[[0, -1]])
    periods = pd.Index(list(timeline.labels[since : until + 1]))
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
            f"first={label!r} names {len(found) or 'none'} of the periods of {name!r}, which "
            f"in the usable rows run from {periods[0]} to {periods[-1]}. Name exactly one."
        )
    return int(timeline.steps[since + found[0]])
