"""The first step towards a design: everything that a call reads from each row of a frame."""

import ast
import re
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from regcv.arrays import Codes, Floats, Ints
from regcv.errors import RegcvError
from regcv.formula.evaluation import Evaluation, Interpreter, evaluate
from regcv.formula.expression import Expression, column_expression
from regcv.formula.formula import Formula
from regcv.formula.frames import aligned
from regcv.formula.keys import read_key
from regcv.formula.lags import Spacings, lags_of, with_spacings
from regcv.formula.naming import counted
from regcv.formula.sizes import LARGEST_REGRESSOR, check_size
from regcv.formula.table import Table, stored
from regcv.formula.values import Levels, Value, as_levels, as_numbers, interpret, is_missing, take
from regcv.formula.weights import Repeats, read_counts, read_weights, refuse_table_of_cells


@dataclass(frozen=True, eq=False)
class Rows:
    """A formula's factors, the weights and the keys on every observation, before any is dropped.

    An observation is a row of the frame, unless `counts=` repeats the rows.
    """

    evaluation: Evaluation
    weights: Floats | None
    weights_name: str
    keys: dict[str, Codes]  # by role
    repeats: Repeats | None

    def positions(self, observations: Ints) -> Ints:
        """The positions in the frame of the rows that some observations come from."""
        return observations if self.repeats is None else self.repeats.rows[observations]

    def dropped(self) -> dict[str, int]:
        """How many rows of the frame each cause makes unusable, the commonest cause first."""
        gaps = self.evaluation.gaps
        if self.repeats is None:
            return worst_first({cause: int(gap.sum()) for cause, gap in gaps.items()})
        lost = {cause: len(np.unique(self.repeats.rows[gap])) for cause, gap in gaps.items()}
        return worst_first(lost | self.repeats.unused)

    def check_weights(self, formula: Formula) -> None:
        """The checks on weights that need all the rows, and not just one Dask partition."""
        if self.weights is None:
            return
        positive = self.weights[self.weights > 0]
        if not len(positive):
            raise RegcvError("No weight is above zero, so no row is left. Check weights=.")
        check_size(self.weights_name, positive, LARGEST_REGRESSOR)
        evaluation, code = self.evaluation, formula.response
        if code in evaluation.plain:
            response: Any = evaluation.table.numbers(evaluation.plain[code])
        elif (value := evaluation.values.get(code)) is not None:
            response = value.values if isinstance(value, Levels) else value[:, 0]
        else:  # a learned transform of the response, which is then no set of outcomes
            return
        regressors = [name for other, name in formula.columns.items() if other != code]
        for other, expression in evaluation.expressions.items():
            regressors += expression.program.variables if other != code else ()
        if self.repeats is None:
            table = evaluation.table
            refuse_table_of_cells(self.weights_name, self.weights, response, table, regressors)


def read_rows(
    formula: Formula,
    frame: pd.DataFrame,
    weights: Any = None,
    counts: Any = None,
    keys: Mapping[str, Any] = {},
    *,
    binary: bool = False,
    interpreter: Interpreter | None = None,
    spacings: Spacings | None = None,
) -> Rows:
    """Evaluate the formula's factors on the frame, and read the weights and keys beside them.

    `interpreter` replaces the usual choice between numbers and levels for each factor's result.
    `spacings` are those of a fitted model, if the frame holds new rows for it.
    """

    def usual(code: str, result: Any) -> Value:
        if code in formula.offsets:
            return as_numbers(code, result)
        if code != formula.response:
            return interpret(code, result)
        if binary:
            return as_levels(code, result)
        return as_numbers(code, result, "For a response with two classes use cv_logit.")

    if not len(frame):
        raise RegcvError("The data has no rows.")
    expressions, vectors = with_vectors(formula, frame.index)
    columns = dict(formula.columns)
    if binary and formula.response in columns:  # classes are labels even if they are numbers
        name = columns.pop(formula.response)
        expressions[formula.response] = column_expression(formula.response, name)

    table = Table(frame)
    name, weight = ("", None) if weights is None else read_weights(table, weights)
    labels = {role: read_key(table, role, given) for role, given in keys.items()}
    repeats = None if counts is None else read_counts(table, counts, len(formula.variables))
    table.vectors.update(vectors)
    if repeats is not None:
        if not len(repeats.rows):
            raise RegcvError("No count is above zero, so no row is left. Check counts=.")
        table = table.only(formula.variables).take(repeats.rows)
        weight = None if weight is None else weight[repeats.rows]
        labels = {role: take(key, repeats.rows) for role, key in labels.items()}

    table = with_spacings(table, lags_of(expressions.values()), spacings or {})
    evaluation = evaluate(table, columns, expressions, interpreter or usual)
    if weight is not None:
        evaluation.exclude(name, np.isnan(weight))
        evaluation.exclude("zero weight", weight == 0)
    for key in labels.values():
        evaluation.exclude(key.name, is_missing(key))
    return Rows(evaluation, weight, name, labels, repeats)


def worst_first(dropped: Mapping[str, int]) -> dict[str, int]:
    """Counts of dropped rows by cause, in decreasing order."""
    return dict(sorted(dropped.items(), key=lambda item: (-item[1], item[0])))


def no_rows_left(n: int, dropped: Mapping[str, int]) -> str:
    """The message for a frame of `n` rows of which none can be used."""
    causes = ", ".join(f"{cause} ({dropped[cause]:,})" for cause in list(dropped)[:5])
    if not n:
        return "The data has no rows."
    if not causes:
        return f"None of the {counted(n, 'row')} is usable by every model."
    everywhere = [cause for cause, count in dropped.items() if count == n]
    if everywhere and all(cause.startswith(("lag(", "lead(")) for cause in everywhere):
        return (
            f"{everywhere[0]} is missing in all {counted(n, 'row')}. Whole numbers and Periods "
            "count calendar steps, so with data every 5 years the period before is a lag of 5. "
            "Check the number of periods, the time and by=."
        )
    return (
        f"None of the {counted(n, 'row')} is left after dropping missing values in {causes}. "
        "Fill them in, or leave those variables out."
    )


def with_vectors(
    formula: Formula, index: "pd.Index[Any]"
) -> tuple[dict[str, Expression], dict[Hashable, Any]]:
    """The formula's expressions, in which vectors from the caller's scope count as columns.

    Also returns those vectors by name, in the order of `index`.
    """
    expressions: dict[str, Expression] = {}
    vectors: dict[Hashable, Any] = {}
    for code, program in formula.programs.items():
        own = {
            name: aligned(name, value, index)
            for name, value in program.scope.items()
            if _is_vector(name, value, code, len(index))
        }
        if own:
            vectors |= own
            program = formula.translate(code, [*stored(program.variables), *own], program.scope)
        expressions[code] = Expression(code, program)
    return expressions, vectors


def _is_vector(name: str, value: Any, code: str, n: int) -> bool:
    """Whether something from the caller's scope has one value a row, and is no look-up table."""
    if not isinstance(value, list | tuple | range) and not hasattr(value, "__array__"):
        return False
    if isinstance(value, type) or not getattr(value, "ndim", 1) or len(value) != n:
        return False
    look_up = rf"(\.(map|isin|replace)\(|\b(knots|levels|bins)=){re.escape(name)}(?!\w)"
    return not re.search(look_up, ast.unparse(ast.parse(code)))
