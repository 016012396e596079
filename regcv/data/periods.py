"""Factors that are the time variable itself, or its cells with some groups.

A forecast is always for a period that training has not seen. The average past period is a poor
guess at its effect, so the effect of the last training period is carried forward.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from regcv.arrays import Codes, Floats, Ints, Mask


def time_sums(codes: Ints, levels: int, time: Ints) -> Floats:
    """(3, levels) for each level, the count of its rows and the sums of t and t² over them."""
    t = time.astype(float)
    return np.array([np.bincount(codes, values, levels) for values in (None, t, t * t)], float)


def period_of_each_level(sums: Floats) -> Ints | None:
    """From `time_sums`, if the rows of every level are in one period. Otherwise None."""
    count, total, squares = sums
    period = np.round(total / count)
    one_each = np.array_equal(total, period * count) and np.allclose(squares, period * total, 1e-14)
    return period.astype(np.intp) if one_each else None


def latest(period: Ints, weights: Floats) -> int:
    """The level of the last period that has any weight."""
    return int(np.argmax(np.where(weights > 0, period, -1)))


@dataclass(frozen=True, eq=False)
class TimeFactor:
    """An absorbed factor such as "year" or "region:year", each of whose levels is in one period."""

    period: Ints  # of each level
    groups: Codes | None  # of each level, if the factor crosses time with other columns

    @classmethod
    def of(cls, key: Codes, time: Codes) -> TimeFactor | None:
        """None unless the factor is the time variable, or has it as one of its columns."""
        names, periods = key.name.split(":"), len(time.labels)
        first = key.labels[0]
        crossed = isinstance(first, tuple) and len(first) == len(names) > 1
        if not crossed and len(key.labels) != periods:
            return None
        period = period_of_each_level(time_sums(key.values, len(key.labels), time.values))
        if period is None:
            return None
        if not crossed:
            return cls(period, None)
        for j, column in enumerate(zip(*key.labels, strict=True)):
            if len(set(column)) == len(set(zip(column, period, strict=True))) == periods:
                others = [cell[:j] + cell[j + 1 :] for cell in key.labels]
                numbers = {group: i for i, group in enumerate(dict.fromkeys(others))}
                labels = np.fromiter((g if g[1:] else g[0] for g in numbers), object, len(numbers))
                name = ":".join(names[:j] + names[j + 1 :])
                return cls(period, Codes(name, np.array([numbers[g] for g in others]), labels))
        return None

    @property
    def _group(self) -> Ints:
        return np.zeros_like(self.period) if self.groups is None else self.groups.values

    def latest(self, seen: Mask) -> Ints:
        """For each group, its last level among those `seen`, or -1 if it has none."""
        group, (levels,) = self._group, np.nonzero(seen)
        last = np.full(group.max() + 1, -1)
        np.maximum.at(last, group[levels], self.period[levels])
        levels = levels[self.period[levels] == last[group[levels]]]
        last[group[levels]] = levels
        return last

    def carry_forward(self, effects: Floats, seen: Mask) -> None:
        """Give each level that is not `seen` the last of its group's effects, in place."""
        source = self.latest(seen)[self._group]
        carried = ~seen & (source >= 0)
        effects[carried] = effects[source[carried]]
