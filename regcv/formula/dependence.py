"""Finding which rows a factor looks at: only its own, others too, or its own row's response.

The syntax cannot tell this for a call such as `f(x)`, so the code is run again on changed data.
"""

from collections.abc import Callable, Hashable, Mapping
from functools import partial
from typing import Any, NoReturn

import numpy as np
import pandas as pd

from regcv.arrays import Ints
from regcv.errors import RegcvError
from regcv.formula.expression import Expression, Reading, Variables, column_expression, relabel
from regcv.formula.formula import Formula
from regcv.formula.lags import Lag, dated
from regcv.formula.table import Table, stored
from regcv.formula.values import C, take

_ROWS_CHANGED = 6  # at how many rows a variable is changed, to see whether a factor follows it
_ROWS_SCREENED = 40  # on how many rows two columns are compared before all rows are


def reads_other_rows(expression: Expression, table: Table, reading: Reading, rows: Ints) -> bool:
    """Whether an expression's value in one row depends on other rows, as `x - x.mean()` does.

    It is evaluated again on a few of the `rows` alone, and compared with its values in `reading`.
    """
    for lag in expression.program.variables:
        if isinstance(lag, Lag) and not lag.of.program.elementwise:
            lagged = Expression(lag.of.code, lag.of.program)
            values = lagged.read(lagged.variables(table), table.index)
            if reads_other_rows(lagged, table, values, rows):
                return True
    if expression.program.elementwise:
        return False
    variables = expression.variables(table)

    def results(inputs: dict[int, Any]) -> Any:
        return expression.apply(inputs) if expression.stateful else inputs[0]

    def alone(part: Ints) -> Any:
        # Fresh labels expose values that come from elsewhere and are matched by the index.
        index = pd.RangeIndex(len(part))
        few = {name: relabel(take(value, rows[part]), index) for name, value in variables.items()}
        return results(expression.read(few, index).inputs)

    if expression.stateful:
        whole = _array(results({j: take(value, rows) for j, value in reading.inputs.items()}))
    else:
        whole = _array(reading.inputs[0])[rows]
    # A statistic of the column is furthest from a single row's at the extremes.
    sizes = _sizes(whole)
    singles = {0, len(rows) - 1, int(sizes.argmin()), int(sizes.argmax())}
    spread = np.arange(len(rows))[:: -(len(rows) // 100 + 2)]
    return any(
        _differs(whole[part], partial(alone, part))
        for part in [*(np.array([i]) for i in singles), spread]
    )


def check_leaks(
    formula: Formula, expressions: Mapping[str, Expression], table: Table, rows: Ints
) -> list[str]:
    """Raise RegcvError if the regressors use every variable of their own row's response.

    So `y ~ y.shift(1)` passes and `y ~ np.log(y)` does not. Using only some of the variables, as in
    `I(y / pop) ~ pop`, is legitimate if they are known before the response is. Returns a list with
    a note that says so, or else an empty list.
    """
    code = formula.response
    response = expressions.get(code) or column_expression(code, formula.columns[code])
    names = response.program.measured
    in_use = {c for term in formula.terms for c in term} | {*formula.offsets}
    if all(name in table.vectors for name in stored(names)):
        _refuse_copies(formula, response, table, rows)
    parts = dated(response.program)
    sharing = {c: column_expression(c, v) for c, v in formula.columns.items() if v in names}
    sharing |= {c: e for c, e in expressions.items() if set(names) & set(e.program.measured)}
    sharing = {c: e for c, e in sharing.items() if c in in_use}
    for c, e in expressions.items():
        if c in in_use and c not in sharing and parts and parts <= dated(e.program):
            _refuse_own_response(code, c)
    if not sharing:
        return []
    # A label, such as the g in np.where(g == 'a', y, 0), tells little of the response's value.
    numeric = [name for name in names if _array(take(table[name], rows[:1])).dtype == float]
    readers = {
        name: [c for c, e in sharing.items() if _reads_own(e, name, table, rows)]
        for name in numeric or names
        if not isinstance(table[name], pd.DataFrame) and _reads_own(response, name, table, rows)
    }
    if code in sharing or (readers and all(readers.values())):
        seen_by = dict.fromkeys(c for found in readers.values() for c in found)
        _refuse_own_response(code, ", ".join(seen_by) or code)
    # Warn only of the response's latest variables. An earlier one, such as the lag in I(y - lag(y,
    # 1)), is certainly known before the response.
    latest = min((k for _, k in parts), default=0)
    culprits = dict.fromkeys(
        c
        for name, found in readers.items()
        for c in found
        if any(k == latest for _, k in dated(column_expression(c, name).program))
    )
    if not culprits:
        return []
    return [
        f"The response {code} is partly made of {', '.join(culprits)}, among the regressors. The "
        "error is honest only if that is known before the response is."
    ]


def _refuse_own_response(response: str, through: str) -> NoReturn:
    raise RegcvError(
        f"The response {response} is also among the regressors, through {through}, so each "
        "held-out row would be predicted from its own answer. Remove it; values of other rows, "
        "such as lag(y, 1), are allowed."
    )


def _refuse_copies(formula: Formula, response: Expression, table: Table, rows: Ints) -> None:
    """Raise RegcvError if the response, given as an outside array, equals a regressor column.

    A `.` adds columns that the user did not name. So with a `.`, a column is also refused if the
    response is a monotonic function of it, such as its log.
    """
    few = rows[:: len(rows) // _ROWS_SCREENED + 1]
    any_function = formula.has_dot and len(rows) >= _ROWS_SCREENED // 2

    def is_copy(source: Any, column: Any, at: Ints) -> bool:
        a, b = _sizes(source[at]), _sizes(column[at])
        if not any_function:
            return np.array_equal(a, b) and bool(np.ptp(a))
        order = np.argsort(b)
        steps, tied = np.diff(a[order]), np.diff(b[order]) == 0
        return not steps[tied].any() and ((steps >= 0).all() or (steps <= 0).all())

    for name in response.program.measured:
        source = _array(table[name])
        for code, column in formula.columns.items() if np.ptp(_sizes(source[rows])) else ():
            values = _array(table[column])
            if is_copy(source, values, few) and is_copy(source, values, rows):
                _refuse_own_response(formula.response, f"the column {code}")


def _reads_own(expression: Expression, name: Hashable, table: Table, rows: Ints) -> bool:
    """Whether changing a variable in one row changes the factor in that row."""
    if name not in expression.program.variables:
        return False
    column = table[name]
    if not expression.whole_column or not isinstance(column, pd.Series):
        return True
    variables = expression.variables(table)

    def results(changed: Variables, at: Ints) -> Any:
        inputs = expression.read(changed, table.index).inputs.values()
        return np.hstack([_array(value)[at] for value in inputs])

    tried = rows[np.linspace(0, len(rows) - 1, _ROWS_CHANGED).astype(int)]
    before = results(variables, tried)
    sizes = _sizes(_array(column.iloc[rows]))
    for i, row in enumerate(tried):
        for extreme in rows[[sizes.argmin(), sizes.argmax()]]:
            source = np.arange(len(table))
            source[row] = extreme
            changed = {**variables, name: relabel(column.iloc[source], table.index)}
            if _differs(before[[i]], partial(results, changed, tried[[i]])):
                return True
    return False


def _differs(expected: Any, evaluate: Callable[[], Any]) -> bool:
    """Whether running some code gives another result than `expected`, or fails."""
    try:
        found = _array(evaluate())
    except RegcvError:
        return True
    if found.shape != expected.shape:
        return True
    if found.dtype == expected.dtype == float:
        return not np.allclose(found, expected, rtol=1e-10, atol=0, equal_nan=True)
    return not pd.DataFrame(found, dtype=object).equals(pd.DataFrame(expected, dtype=object))


def _sizes(values: Any) -> Any:
    """Return the first column of a 2-D array as numbers, with labels replaced by integer codes."""
    first = values[:, 0]
    return np.nan_to_num(first) if first.dtype == float else pd.factorize(first)[0]


def _array(result: Any) -> Any:
    """Convert what some code returned to an (n, columns) array of floats or objects."""
    while isinstance(result, C):
        result = result.data
    values = np.asarray(result)
    return values.astype(float if values.dtype.kind in "fiub" else object).reshape(len(values), -1)
