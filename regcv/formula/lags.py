"""`lag()` and `lead()`: a variable's value in another period of the same unit.

Rows are matched by their unit and period, never by their position, so their order does not matter.
Whole numbers and Periods count calendar steps, and a period that the unit lacks gives a missing
value. Dates have no step of their own, so a step is to the next date that occurs in the data.
On new rows, the `Spacing` of the fitted dates decides.
"""

from collections.abc import Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from regcv.arrays import Codes, Ints
from regcv.errors import RegcvError
from regcv.formula.expression import Expression
from regcv.formula.keys import as_key, crossed
from regcv.formula.naming import counted
from regcv.formula.program import Program
from regcv.formula.spacing import Spacing, spacing_of
from regcv.formula.table import Derived, Table
from regcv.formula.values import C, plain, python_labels
from regcv.splits.timeline import calendar_numbers

MAX_LAGS = 1_000  # in one range


class Panel:
    """Finds the row of a table that has a given unit and period."""

    def __init__(self, time: Codes, steps: Ints, unit: Codes | None) -> None:
        """`steps` numbers the labels of `time` in increasing order, leaving out any gaps."""
        self.time, self.unit, self._steps = time, unit, steps
        units = np.zeros_like(time.values) if unit is None else unit.values
        self._rows = np.flatnonzero((time.values >= 0) & (units >= 0))
        self._periods = time.values[self._rows]
        self._unit_starts = units[self._rows] * len(steps)
        self._cells = pd.Index(self._unit_starts + self._periods)
        if not self._cells.is_unique:
            self._refuse_shared_period(self._rows[self._cells.duplicated().argmax()])

    def earlier(self, k: int) -> Ints:
        """For each row, the position of its unit's row `k` periods before, or -1 if it has none."""
        period = pd.Index(self._steps).get_indexer(pd.Index(self._steps - k))[self._periods]
        found = self._cells.get_indexer(pd.Index(self._unit_starts + period))
        source = np.full(len(self.time.values), -1)
        source[self._rows] = np.where((period >= 0) & (found >= 0), self._rows[found], -1)
        return source

    def _refuse_shared_period(self, row: int) -> None:
        time, unit = self.time, self.unit
        when = f"{time.name} {python_labels(time.labels)[time.values[row]]!r}"
        if unit is None:
            raise RegcvError(
                f"Several rows have {when}, so it is not clear which one a lag should take. Name "
                "the column of units with by=, as in lag(x, 1, year, by=firm)."
            )
        raise RegcvError(
            f"Several rows have {when} and {unit.name} "
            f"{python_labels(unit.labels)[unit.values[row]]!r}, but a lag needs one row for each "
            "unit and period. Remove the copies, or give by= a list of columns."
        )


@dataclass(frozen=True)
class Argument:
    """An argument of `lag()` that has one value for each row. Two are equal if their code is."""

    code: str
    program: Program = field(compare=False)

    def values(self, table: Table) -> Any:
        """The values on every row, as a Series or C(), missing wherever the code is undefined."""
        expression = Expression(self.code, self.program)
        if self.program.inputs == ("_exact(0)",):
            return table[self.program.variables[0]]
        reading = expression.read(expression.variables(table), table.index)
        undefined = np.any([reading.undefined, *reading.absent.values()], axis=0)
        values = reading.inputs[0]
        if isinstance(values, C) or values.ndim != 1:
            raise RegcvError(
                f"lag() and lead() take one plain column, not {self.code}. Put C() or any "
                "transform with several columns outside, as in C(lag(g, 1))."
            )
        return _take(values, np.where(undefined, -1, np.arange(len(table))))


@dataclass(frozen=True)
class Calendar(Derived):
    """The `time` and `by` of a lag. A table works out its `Panel` once for all lags."""

    time: Argument | None  # None stands for the frame's index of dates
    by: tuple[Argument, ...]

    @property
    def sources(self) -> tuple[Hashable, ...]:
        given = self.by if self.time is None else (self.time, *self.by)
        return tuple(name for argument in given for name in argument.program.variables)

    def compute(self, table: Table, spacing: Spacing | None = None) -> Panel:
        name, times = (
            _date_index(table) if self.time is None else (self.time.code, self.time.values(table))
        )
        time = as_key("time", name, times)
        units = [as_key("by", argument.code, argument.values(table)) for argument in self.by]
        unit = crossed(":".join(key.name for key in units), units) if units else None
        return Panel(time, _steps(time.labels) if spacing is None else spacing.steps(time), unit)


@dataclass(frozen=True)
class Lag(Derived):
    """One call of `lag()` or `lead()`. It is a variable to the code around it."""

    code: str = field(compare=False)
    of: Argument
    periods: int | tuple[int, ...]  # back in time, so negative for a lead; several give a frame
    calendar: Calendar

    def __str__(self) -> str:
        return self.code

    @property
    def sources(self) -> tuple[Hashable, ...]:
        return (*self.of.program.variables, self.calendar)

    def compute(self, table: Table) -> Any:
        values, panel = self.of.values(table), table[self.calendar]
        if isinstance(self.periods, int):
            return _take(values, panel.earlier(self.periods))
        columns = {j: _take(values, panel.earlier(k)).array for j, k in enumerate(self.periods)}
        return pd.DataFrame(columns, index=table.index)


def lags_in(program: Program) -> Iterator[Lag]:
    """Every lag that a program reads, those inside other lags included."""
    for variable in program.variables:
        if isinstance(variable, Lag):
            yield variable
            yield from lags_in(variable.of.program)


Spacings = Mapping[Argument | None, Spacing]  # by the `time` of a `Calendar`


def lags_of(expressions: Iterable[Expression]) -> list[Lag]:
    """Every lag that some factors read."""
    return [lag for expression in expressions for lag in lags_in(expression.program)]


def learn_spacings(lags: Iterable[Lag], table: Table) -> Spacings:
    """The spacing of each time variable of some lags that has no natural step."""
    times = {lag.calendar.time: table[lag.calendar].time.labels for lag in lags}
    found = {time: spacing_of(t) for time, t in times.items() if calendar_numbers(t) is None}
    return {time: spacing for time, spacing in found.items() if spacing is not None}


def with_spacings(table: Table, lags: Iterable[Lag], spacings: Spacings) -> Table:
    """A table of new rows, in which `lags` count periods as they did in the fitted data."""
    for calendar in dict.fromkeys(lag.calendar for lag in lags):
        if calendar.time in spacings:
            panel = calendar.compute(table, spacings[calendar.time])
            table = Table(table.frame, {**table.vectors, calendar: panel})
    return table


def history_notes(lags: Iterable[Lag], table: Table) -> Iterator[str]:
    """A note on what to pass, if none of some new rows has the other rows that its lags read."""
    reach = {(lag.calendar, k): lag for lag in lags for k in np.atleast_1d(lag.periods).tolist()}
    lacking = {(calendar, k): table[calendar].earlier(k) < 0 for calendar, k in reach}
    if len(table) and np.any(list(lacking.values()), axis=0).all():
        calendar, k = max((key for key in reach if lacking[key].any()), key=lambda key: abs(key[1]))
        unit = table[calendar].unit
        yield (
            f"Every prediction is missing, because {reach[calendar, k]} is taken from the rows "
            f"that are passed, and they lack the row {counted(abs(k), 'period')} "
            f"{'later' if k < 0 else 'earlier'}{f' for the same {unit.name}' if unit else ''}. "
            "Pass the history together with the rows to forecast, as in "
            "predict(pd.concat([data, new])).tail(len(new))."
        )


def dated(program: Program) -> set[tuple[Hashable, int]]:
    """Each column that a program's result is made of, with how many periods back it is taken."""
    found: set[tuple[Hashable, int]] = set()
    for variable in program.measured:
        if isinstance(variable, Lag):
            periods = np.atleast_1d(variable.periods).tolist()
            found |= {(name, j + k) for name, j in dated(variable.of.program) for k in periods}
        else:
            found.add((variable, 0))
    return found


def _take(column: "pd.Series[Any]", source: Ints) -> "pd.Series[Any]":
    """The values at positions `source`, and missing at -1. Integers and booleans stay such."""
    column = plain(column, exact=True)
    nullable: Any = {"i": "Int64", "u": "UInt64", "b": "boolean"}.get(column.dtype.kind)
    values = (column if nullable is None else column.astype(nullable)).array
    return pd.Series(values.take(source, allow_fill=True), index=column.index, copy=False)


def _steps(labels: Any) -> Ints:
    """Each time's number in its calendar, or its rank where the times have no natural step."""
    numbers = calendar_numbers(labels)
    return np.arange(len(labels)) if numbers is None else numbers


def _date_index(table: Table) -> tuple[str, "pd.Series[Any]"]:
    """The one level of the index that holds dates or Periods, and its name."""
    levels = [table.index.get_level_values(j) for j in range(table.index.nlevels)]
    dates = [level for level in levels if isinstance(level, pd.DatetimeIndex | pd.PeriodIndex)]
    if len(dates) != 1:
        raise RegcvError(
            "lag() and lead() need to know the time, and the data has no single index of dates. "
            "Name the column, as in lag(x, 1, year), or validate with Rolling."
        )
    return str(dates[0].name or "the date"), pd.Series(dates[0], index=table.index)
