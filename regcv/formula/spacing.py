"""What a model remembers of its dates, so that a lag means the same on new rows.

Dates have no step of their own, and a few new rows do not show which step the fitted data had. The
same holds for times that are fractions or text.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from regcv.arrays import Codes, Floats, Ints
from regcv.errors import RegcvError
from regcv.formula.values import NUMERIC, python_labels

DATE_UNITS = ("month", "day", "weekday", "microsecond")  # tried in this order
_ROUNDING = 1e-6  # of a step


@dataclass(frozen=True)
class EvenSpacing:
    """Times that are `step` units apart. They go on in the same way before and after the fit."""

    unit: str  # one of DATE_UNITS, or "number"
    start: float  # the first fitted time, as `_in_units` counts it
    step: float

    def steps(self, time: Codes) -> Ints:
        """The number of the period of each of the labels of `time`."""
        exact = (_in_units(_as_index(time.labels), self.unit) - self.start) / self.step
        steps = np.round(exact)
        between = ~(np.abs(exact - steps) < _ROUNDING) | (np.diff(steps, prepend=np.nan) == 0)
        if between.any():
            apart = f"{self.step:g}" + f" {self.unit}{'s' * (self.step != 1)}" * (
                self.unit != "number"
            )
            raise RegcvError(
                f"The fitted values of {time.name} are {apart} apart, and lag() and lead() count "
                f"in those steps, but {python_labels(time.labels)[between.argmax()]} in the new "
                "rows is not on one of them. Pass rows that are spaced as the fitted ones were."
            )
        return steps.astype(np.int64)


@dataclass(frozen=True, eq=False)
class UnevenSpacing:
    """Times with no common step. Each fitted one counts as a period between the new ones."""

    times: Any  # an array of the distinct fitted times

    def steps(self, time: Codes) -> Ints:
        """The number of the period of each of the labels of `time`."""
        fitted, new = _as_index(self.times), _as_index(time.labels)
        try:
            return np.asarray(fitted.append(new).unique().sort_values().get_indexer(new))
        except TypeError as error:
            raise RegcvError(
                f"{time.name} has values such as {new[0]!r} in the new rows, which cannot be put "
                f"in order with the fitted ones, such as {fitted[0]!r}. Convert it first."
            ) from error


Spacing = EvenSpacing | UnevenSpacing


def spacing_of(times: Any) -> Spacing | None:
    """The spacing of some distinct times. It is None for categories that have their own order."""
    index = _as_index(times)
    if not index.is_monotonic_increasing:
        return None
    if len(index) > 2:
        for unit in DATE_UNITS if isinstance(index, pd.DatetimeIndex) else ["number"]:
            numbers = _in_units(index, unit)
            step = (numbers[-1] - numbers[0]) / (len(numbers) - 1)
            even = np.linspace(numbers[0], numbers[-1], len(numbers))
            if np.all(np.abs(numbers - even) < _ROUNDING * step):
                return EvenSpacing(unit, float(numbers[0]), float(step))
    return UnevenSpacing(times)


def _as_index(times: Any) -> "pd.Index[Any]":
    is_date = infer_dtype(times) in ("date", "datetime")
    index = pd.Index(times).infer_objects()
    if is_date and not isinstance(index, pd.DatetimeIndex):  # plain dates, or several time zones
        return pd.to_datetime(index, utc=getattr(times[0], "tzinfo", None) is not None)
    return index


def _in_units(times: "pd.Index[Any]", unit: str) -> Floats:
    """Each time as a count of units since 1970, or NaN if it cannot be counted in that unit."""
    if unit == "number" and infer_dtype(times) in NUMERIC:
        return times.to_numpy(float)
    if unit == "number" or not isinstance(times, pd.DatetimeIndex):
        return np.full(len(times), np.nan)
    if unit == "microsecond":  # in UTC, which has no daylight saving
        return times.to_numpy("datetime64[us]").astype(float)
    days = times.tz_localize(None).to_numpy().astype("datetime64[D]")
    if unit == "weekday":
        return np.where(np.is_busday(days), np.busday_count("1970-01-01", days), np.nan)
    return days.astype({"month": "datetime64[M]", "day": "datetime64[D]"}[unit]).astype(float)
