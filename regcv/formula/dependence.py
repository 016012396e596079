"""Which rows a factor looks at: only its own, others too, or its own row's response.

Syntax cannot tell for a call such as `f(x)`, so the code is run again on changed data.
"""

from collections.abc import Callable, Hashable, Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from regcv.arrays import Ints
from regcv.errors import RegcvError
from regcv.formula.expression import Expression, Reading, Variables, column_expression, relabel
from regcv.formula.formula import Formula
from regcv.formula.table import Table
from regcv.formula.values import C, take

_PROBES = 6  # rows at which a variable is changed


def reads_other_rows(expression: Expression, table: Table, reading: Reading, rows: Ints) -> bool:
    """Whether some of the `rows` get another value when they are evaluated without the rest."""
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
    """Refuse regressors that between them see all that makes up their own row's response.

    So `y ~ y.shift(1)` passes and `y ~ np.log(y)` does not. Seeing a part, as in
    `I(y / pop) ~ pop`, is right or wrong by what is known in advance, so it gets a note.
    """
    code = formula.response
    response = expressions.get(code) or column_expression(code, formula.columns[code])
    names = response.program.variables
    sharing = {c: column_expression(c, v) for c, v in formula.columns.items() if v in names}
    sharing |= {c: e for c, e in expressions.items() if set(names) & set(e.program.variables)}
    sharing = {c: e for c, e in sharing.items() if any(c in term for term in formula.terms)}
    if not sharing:
        return []
    # Labels, such as the groups in y.groupby(g).diff(), tell nothing of the response's value.
    numeric = [name for name in names if _array(take(table[name], rows[:1])).dtype == float]
    readers = [
        [c for c, e in sharing.items() if _reads_own(e, name, table, rows)]
        for name in numeric or names
        if not isinstance(table[name], pd.DataFrame) and _reads_own(response, name, table, rows)
    ]
    culprits = ", ".join(dict.fromkeys(c for found in readers for c in found))
    if code in sharing or (readers and all(readers)):
        raise RegcvError(
            f"The response {code} is also among the regressors, through {culprits or code}, so "
            "each held-out row would be predicted from its own answer. Remove it; values of other "
            "rows, such as y.shift(1), are allowed."
        )
    if not culprits:
        return []
    return [
        f"The response {code} is partly made of {culprits}, among the regressors. The error is "
        "honest only if that is known before the response is."
    ]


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

    probes = rows[np.linspace(0, len(rows) - 1, _PROBES).astype(int)]
    before = results(variables, probes)
    sizes = _sizes(_array(column.iloc[rows]))
    for i, row in enumerate(probes):
        for extreme in rows[[sizes.argmin(), sizes.argmax()]]:
            source = np.arange(len(table))
            source[row] = extreme
            changed = {**variables, name: relabel(column.iloc[source], table.index)}
            if _differs(before[[i]], partial(results, changed, probes[[i]])):
                return True
    return False


def _differs(expected: Any, evaluate: Callable[[], Any]) -> bool:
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
    """Numbers whose least and greatest mark two rows that differ."""
    first = values[:, 0]
    return np.nan_to_num(first) if first.dtype == float else pd.factorize(first)[0]


def _array(result: Any) -> Any:
    """A result as (n, columns) of floats or objects."""
    while isinstance(result, C):
        result = result.data
    values = np.asarray(result)
    return values.astype(float if values.dtype.kind in "fiub" else object).reshape(len(values), -1)
