"""The scheme that keeps time in order."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from regcv.errors import RegcvError
from regcv.splits.cells import Cells
from regcv.splits.rounds import InnerSplits, Round, Splits
from regcv.splits.scheme import Observations, Scheme, whole_number


@dataclass(frozen=True)
class Rolling(Scheme):
    """Train on the past and validate on a later period, moving on one period at a time.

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

    Examples
    --------
    >>> Rolling("year", horizon=2, window=10)
    Rolling(time='year', initial=None, horizon=2, window=10)
    """

    time: Hashable
    _: KW_ONLY
    initial: int | None = None
    horizon: int = 1
    window: int | None = None

    def __post_init__(self) -> None:
        if self.time is None:
            raise RegcvError("Rolling needs the name of the column or index level that holds time.")
        whole_number("horizon", self.horizon, 1)
        for name, value in (("initial", self.initial), ("window", self.window)):
            if value is not None:
                whole_number(name, value, 1)

    def keys(self) -> dict[str, Any]:
        return {"time": self.time}

    def draw(self, observations: Observations, rng: np.random.Generator) -> Splits:
        time = observations.keys["time"]
        periods = len(time.labels)
        initial = self.initial or max(periods // 2, 1)
        if initial + self.horizon > periods:
            raise RegcvError(
                f"Rolling with initial={initial} and horizon={self.horizon} needs at least "
                f"{initial + self.horizon} periods, but {time.name!r} has {periods}. "
                "Lower initial= or horizon=."
            )
        observations.keep_groups_whole(
            time.values,
            "Rolling",
            "Rolling predicts later rows of the same groups, so drop groups= "
            "(absorb= gives each its own effect).",
        )
        origins = self.origins(observations.by("time"), initial)
        training = f"window of {self.window}" if self.window else "expanding window"
        text = (
            f"{len(origins):,} rolling origins on {time.name}, {training}, horizon {self.horizon}"
        )
        names = time.labels[initial - 1 : periods - self.horizon]
        return Splits(
            (origins,), "rolling", text, label="origin", names=names, horizon=self.horizon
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
        stop = np.arange(initial, periods.count - self.horizon + 1)
        start = np.maximum(stop - (self.window or periods.count), 0)
        return Round(periods, stop[:, None] + self.horizon - 1, np.column_stack([start, stop]))
