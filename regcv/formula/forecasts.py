"""What a formula knows at the origin of a forecast, for validation with `Rolling`.

A row of period t is forecast by a model trained up to period t - h, where h is the horizon. If the
response is a lead of L periods, the last training response is dated t - h + L. Nothing later may be
used, so a value taken k periods before the row is known at the origin if k >= h - L.
"""

import ast
from collections.abc import Hashable, Iterator
from dataclasses import replace
from math import ceil
from typing import Any, NoReturn

import numpy as np
import pandas as pd

from regcv.arrays import Codes, Floats, Ints
from regcv.errors import RegcvError
from regcv.formula.expression import Expression
from regcv.formula.formula import GIVEN_TIME, Formula
from regcv.formula.keys import read_key
from regcv.formula.lags import Lag, lags_in
from regcv.formula.naming import counted, spell
from regcv.formula.program import Program
from regcv.formula.resolver import called_name
from regcv.formula.rows import read_rows, with_vectors
from regcv.formula.table import Table, stored
from regcv.formula.values import Levels, is_missing
from regcv.runtime import cached_property
from regcv.splits.timeline import Timeline

Dated = set[tuple[Hashable, int]]  # columns, each with how many periods before the row it is taken

_BY_POSITION = ("shift", "diff", "pct_change")  # methods that take the row before as the period's
_PERIOD = "_period"  # the variable that stands for each row's period when a shift is tried out


def check_forecast(formula: Formula, frame: Any, time: Any, horizon: int) -> tuple[str, ...]:
    """Refuse a formula that sees the response after the origin of its forecast.

    Returns the codes of the other regressors that are dated after the origin. They are allowed, and
    make the forecast conditional on their values. `time` and `horizon` are those of `Rolling`.
    """
    timing = _Timing(formula, frame, time)
    response = timing.of(formula.response)
    lead = -min((k for _, k in response), default=0)
    if lead > horizon:
        raise RegcvError(
            f"The response {formula.response} is known only {counted(lead, 'period')} after its "
            f"row, so at horizon={horizon} the last training rows would hold outcomes from after "
            f"the origin. Use Rolling(..., horizon={lead})."
        )
    least = horizon - lead  # how many periods before its row a regressor must be dated
    codes = dict.fromkeys([*(code for term in formula.terms for code in term), *formula.offsets])
    late = {code: {(v, k) for v, k in timing.of(code) if k < least} for code in codes}
    outcomes = {name for name, k in response if k == -lead}
    if outcomes and outcomes <= {name for found in late.values() for name, _ in found}:
        code, name, k = next((c, v, k) for c in late for v, k in late[c] if v in outcomes)
        when = "its own" if k == 0 else f"{counted(abs(k), 'period')} "
        when += " period" if k == 0 else "before its row" if k > 0 else "after its row"
        raise RegcvError(
            f"{code} takes {name} from {when}, which is not known at the origin of a forecast with "
            f"horizon={horizon}. The latest value that is known then is "
            f"{timing.lag_to_write(code, name, least)}."
        )
    return tuple(code for code in codes if {name for name, _ in late[code]} - timing.known_ahead)


def no_change(
    formula: Formula, frame: pd.DataFrame, time: Any, horizon: int, rows: Ints, unit: Any = None
) -> Floats | None:
    """For each of `rows`, the last value of its unit's response that is known at the origin.

    The unit is the `by` of the formula's lags, or else the key `unit`, or else the whole frame.
    Where a unit has several rows in that period, the value is their mean, and where it has no
    earlier row, NaN. Returns None if the response is a learned transform.
    """
    code = formula.response
    only = replace(
        formula,
        columns={c: name for c, name in formula.columns.items() if c == code},
        programs={c: program for c, program in formula.programs.items() if c == code},
    )
    evaluation = read_rows(only, frame).evaluation
    if code in evaluation.plain:
        response = evaluation.table.numbers(evaluation.plain[code])
    elif (value := evaluation.values.get(code)) is None or isinstance(value, Levels):
        return None
    else:
        response = value[:, 0]
    timing = _Timing(formula, frame, time)
    periods, units = timing.periods.values, timing.units(unit)
    known = evaluation.complete() & np.isfinite(response) & (periods >= 0) & (units >= 0)
    count = len(timing.periods.labels)
    cells, cell = np.unique((units * count + periods)[known], return_inverse=True)
    means = np.bincount(cell, response[known]) / np.bincount(cell)
    start = units[rows] * count
    origins = timing.timeline.latest(timing.timeline.steps - horizon)[periods[rows]]
    last = np.searchsorted(cells, start + origins, side="right") - 1
    return np.where((last >= 0) & (cells[last] >= start), means[last], np.nan)


class _Timing:
    """Dates the values that a formula's factors read. The rows are read only if it has lags."""

    def __init__(self, formula: Formula, frame: Any, time: Any) -> None:
        self._formula, self._frame, self._time = formula, frame, time

    @cached_property
    def _read(self) -> tuple[dict[str, Expression], Table]:
        expressions, vectors = with_vectors(self._formula, self._frame.index)
        return expressions, Table(self._frame, vectors)

    @cached_property
    def periods(self) -> Codes:
        """The period of every row of the frame, as `Rolling` reads it."""
        return read_key(Table(self._frame), "time", self._time)

    @cached_property
    def timeline(self) -> Timeline:
        """The calendar on which `Rolling` counts the horizon."""
        return Timeline(self.periods)

    @property
    def known_ahead(self) -> set[Hashable]:
        """The variables that say which period and unit a row is, and so need no forecast."""
        lags = [lag for program in self._formula.programs.values() for lag in lags_in(program)]
        time = [self._time] if isinstance(self._time, str | int) else []
        return {*time, *stored(lag.calendar for lag in lags)}

    def units(self, key: Any) -> Ints:
        """The number of each row's unit: by the first lag that has a `by`, or else by `key`."""
        expressions, table = self._read
        for lag in (lag for e in expressions.values() for lag in lags_in(e.program)):
            if lag.calendar.by:
                return np.asarray(table[lag.calendar].unit.values)
        if key is None:
            return np.zeros(len(table), np.intp)
        return read_key(Table(self._frame), "absorb", key).values

    def of(self, code: str) -> Dated:
        """What a factor reads. A shift by position is refused unless it is a shift in time."""
        if code in self._formula.columns:
            return {(self._formula.columns[code], 0)}
        program = self._formula.programs[code]
        moves = any(lags_in(program)) or any(name in code for name in _BY_POSITION)
        if moves or not program.variables:
            program = self._read[0][code].program  # with vectors from the scope as variables
        return self._dated(_tree(code), program)

    def lag_to_write(self, code: str, name: Hashable, periods: int) -> str:
        """A call of lag() that takes the column `name` from so many of the data's periods back."""
        lags = list(lags_in(self._read[0][code].program)) if code in self._formula.programs else []
        by = [argument.code for lag in lags[:1] for argument in lag.calendar.by]
        for lag in lags[:1]:  # times five years apart need five steps for each period
            k = int(np.max(lag.periods))
            periods = ceil(periods * k / gap) if k > 0 < (gap := self._gap(lag, k)) else periods
        for call in _calls_named(_tree(code), "groupby"):
            by = by or [ast.unparse(argument) for argument in call.args]
        return _lag_call(spell(name), periods, self._formula.time, by)

    def _dated(self, node: ast.AST, program: Program) -> Dated:
        """What one part of a factor's code reads."""
        text = ast.unparse(node)
        for variable in program.variables:
            if isinstance(variable, Lag) and variable.code == text:
                inner = self._dated(_tree(variable.of.code), variable.of.program)
                gaps = {self._gap(variable, k) for k in np.atleast_1d(variable.periods).tolist()}
                return {(name, k + gap) for name, k in inner for gap in gaps}
        if text in program.variables:
            return {(text, 0)} if text.isidentifier() else self._dated_outside(node, program)
        if isinstance(node, ast.Call) and called_name(node) == "Q":
            return {(_number_or_name(node.args[0], program), 0)}
        if not (isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute)):
            function = getattr(node, "func", None)
            parts = [part for part in ast.iter_child_nodes(node) if part is not function]
            return {found for part in parts for found in self._dated(part, program)}
        method, read = node.func.attr, self._dated(node.func.value, program)
        options = {keyword.arg: keyword.value for keyword in node.keywords}
        if method == "groupby":
            return read
        if method in _BY_POSITION and read and (k := _periods_of(node, program)) is not None:
            self._require_time_order(node.func.value, method, k, program)
            shifted = {(name, j + self._rows_back(k)) for name, j in read}
            return shifted if method == "shift" else shifted | read
        centred = method == "rolling" and _number_or_name(options.get("center"), program)
        if centred or method in ("bfill", "interpolate"):  # these reach at least one row forward
            return read | {(name, j - 1) for name, j in read}
        others = [*node.args, *options.values()]
        return read | {found for part in others for found in self._dated(part, program)}

    def _dated_outside(self, node: ast.AST, program: Program) -> Dated:
        """What code such as `frame.y.shift(1)` reads. It is taken to be the column of that name."""
        text, back = ast.unparse(node), 0
        for call in _calls_named(node, "shift"):
            k = _periods_of(call, program)
            back += self._rows_back(k or 0)
            if k and not any(_calls_named(node, "groupby")):
                self._require_time_order(getattr(call.func, "value", call), "shift", k, program)
        name = getattr(self._read[1][text], "name", None)
        return {(text if name is None else name, back)}

    def _gap(self, lag: Lag, k: int) -> int:
        """The fewest of `Rolling`'s periods that a lag of `k` steps goes back in any row."""
        source, periods = self._read[1][lag.calendar].earlier(k), self.periods.values
        rows = np.flatnonzero((source >= 0) & (periods >= 0) & (periods[source] >= 0))
        gaps = self.timeline.steps[periods[rows]] - self.timeline.steps[periods[source[rows]]]
        return int(gaps.min()) if len(gaps) else k

    def _rows_back(self, k: int) -> int:
        """How many periods back a shift by `k` rows counts as.

        A shift forward reaches further where the data lacks periods. Its last step counts as one
        period however long it is, because no row is forecast within that step.
        """
        if k >= -1 or len(steps := self.timeline.steps) < -k:
            return k
        return -1 - int((steps[-k - 1 :] - steps[: k + 1]).max())

    def _require_time_order(self, shifted: ast.expr, method: str, k: int, program: Program) -> None:
        """Refuse a shift by position unless the row before is always from an earlier period.

        The periods themselves are shifted, within the same groups, to find out.
        """
        grouped = next(_calls_named(shifted, "groupby"), None)
        arguments = [] if grouped is None else [*grouped.args, *grouped.keywords]
        by = [ast.unparse(argument) for argument in arguments]
        trial = f"{_PERIOD}.groupby({', '.join(by)}).shift()" if by else f"{_PERIOD}.shift()"
        table = self._read[1]
        periods = np.where(is_missing(self.periods), np.nan, self.periods.values)
        table = Table(table.frame, {**table.vectors, _PERIOD: pd.Series(periods, table.index)})
        known = [*stored(program.variables), _PERIOD]
        expression = Expression(trial, self._formula.translate(trial, known, program.scope))
        before = expression.read(expression.variables(table), table.index).inputs[0].to_numpy()
        if (before >= periods).any():
            shared = not by and len(self.periods.labels) < np.count_nonzero(periods >= 0)
            source = getattr(grouped.func, "value", shifted) if grouped else shifted
            self._refuse_shift(shifted, source, method, k, ["unit"] if shared else by[:1])

    def _refuse_shift(
        self, shifted: ast.expr, source: ast.expr, method: str, k: int, by: list[str]
    ) -> NoReturn:
        column = ast.unparse(source)
        lag = _lag_call(column, k, self._formula.time, by)
        remedy = {"diff": f"I({column} - {lag})", "pct_change": f"I({column} / {lag} - 1)"}
        raise RegcvError(
            f"{ast.unparse(shifted)}.{method}({k}) goes by the order of the rows, but they share a "
            f"period or are not in the order of {self.periods.name}, so it would take values from "
            f"other units or from the future. Write {remedy.get(method, lag)}, which goes by time."
        )


def _lag_call(column: str, k: int, time: Hashable | None, by: list[str]) -> str:
    """The code that takes `column` from `k` periods back, for use in a message."""
    when = "" if time in (None, GIVEN_TIME) else f", {spell(time)}"
    unit = "" if not by else f", by={by[0]}" if len(by) == 1 else f", by=[{', '.join(by)}]"
    return f"{'lag' if k > 0 else 'lead'}({column}, {abs(k)}{when}{unit})" if k else column


def _tree(code: str) -> ast.expr:
    return ast.parse(code, mode="eval").body


def _calls_named(tree: ast.AST, name: str) -> Iterator[ast.Call]:
    return (n for n in ast.walk(tree) if isinstance(n, ast.Call) and called_name(n) == name)


def _periods_of(call: ast.Call, program: Program) -> int | None:
    """By how many rows a call such as `.shift(2)` moves, or None if the code does not show it."""
    given = [*call.args, *(keyword.value for keyword in call.keywords if keyword.arg == "periods")]
    k = _number_or_name(given[0], program) if given else 1
    return int(k) if isinstance(k, int | np.integer) else None


def _number_or_name(node: ast.expr | None, program: Program) -> Any:
    """The value of an argument that reads no column, such as `h + 1`; None for any other."""
    try:
        return None if node is None else eval(ast.unparse(node), dict(program.scope))
    except NameError:
        return None
