"""The calendar on which the horizon of a forecast is counted."""

from dataclasses import dataclass
from numbers import Number
from typing import Any

import numpy as np
from numpy.typing import NDArray

from regcv.arrays import Codes, Ints


@dataclass(frozen=True, eq=False)
class Times(Codes):
    """A key of times that remembers the periods whose rows are later dropped."""

    passed: NDArray[Any]  # the distinct times of the data as it was passed, in order


def calendar_numbers(times: NDArray[Any]) -> Ints | None:
    """Periods and whole numbers as integers. Other times, such as dates, have no natural step."""
    if _are_periods(times):
        return np.array([period.ordinal for period in times], dtype=np.int64)
    kind = times.dtype.kind
    numeric = kind in "iuf" or (kind == "O" and all(isinstance(time, Number) for time in times))
    if numeric and not np.any(times % 1) and np.all(np.abs(times) < 2**62):
        return np.asarray(times, dtype=np.int64)
    return None


def _are_periods(times: NDArray[Any]) -> bool:
    """Whether the times are pandas Periods."""
    return len(times) > 0 and hasattr(times[0], "ordinal")


class Timeline:
    """Numbers the periods of the data as passed, so that a difference is a number of periods.

    Periods and whole numbers follow the calendar, as in lag(), in the longest step that reaches
    them all: five years for five-yearly data. Other times are numbered consecutively. So are whole
    numbers that fill less than half of their range, since they are codes such as 202401.
    """

    def __init__(self, time: Codes) -> None:
        self.labels = labels = time.passed if isinstance(time, Times) else time.labels
        self.steps: Ints = np.arange(len(labels))  # the number of each of `labels`
        self._step = 1
        numbers = calendar_numbers(labels)
        if numbers is not None and len(numbers) > 1 and (np.diff(numbers) > 0).all():
            step = int(np.gcd.reduce(np.diff(numbers)))
            steps = (numbers - numbers[0]) // step
            if _are_periods(labels) or steps[-1] < 2 * len(steps):
                self.steps, self._step = steps, step
        self.used = self.steps  # the number of each period that has a usable row
        if len(time.labels) < len(labels):
            kept = set(time.labels.tolist())
            self.used = self.steps[[label in kept for label in labels.tolist()]]

    def latest(self, steps: Ints) -> Ints:
        """The position in `labels` of the last period up to each of `steps`, or -1 if none is."""
        return np.searchsorted(self.steps, steps, side="right") - 1

    def names(self, origins: Ints) -> NDArray[Any]:
        """A distinct label for each of some ascending origins.

        An origin that the data lacks, such as a Sunday, takes the label of the last period before
        it, unless an earlier origin already has that label.
        """
        latest = self.latest(origins)
        names = self.labels[latest]
        for j in np.flatnonzero(np.diff(latest) == 0) + 1:
            label, later = names[j], int(origins[j] - self.steps[latest[j]]) * self._step
            if _are_periods(names):
                names[j] = type(label)(ordinal=label.ordinal + later, freq=label.freq)
            else:
                names[j] = label + later
        return names
