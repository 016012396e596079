"""From a formula and a frame to a design."""

import re
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from regcv.arrays import Codes, Floats, Ints, Mask
from regcv.errors import RegcvError
from regcv.formula.constant import find_constant
from regcv.formula.dependence import check_leaks, reads_other_rows
from regcv.formula.design import Design
from regcv.formula.evaluation import Complete, Evaluation, Interpreter, evaluate, finite
from regcv.formula.expression import Expression, column_expression
from regcv.formula.formula import Formula
from regcv.formula.frames import Table, aligned
from regcv.formula.keys import read_key, read_weights
from regcv.formula.layout import lay_out
from regcv.formula.levels import level_notes, settle_levels
from regcv.formula.matrix import assemble
from regcv.formula.naming import counted, listed
from regcv.formula.recipe import Recipe
from regcv.formula.response import binary_response, numeric_response
from regcv.formula.syntax import translate
from regcv.formula.values import (
    Levels,
    Value,
    as_levels,
    as_numbers,
    interpret,
    is_missing,
    take,
    without_unused,
)


def build_design(
    formula: Formula,
    frame: pd.DataFrame,
    *,
    weights: Any = None,
    keys: Mapping[str, Any] = {},
    keep: Mask | None = None,
    binary: bool = False,
    positive: Any = None,
) -> Design:
    """Evaluate a formula, drop the rows that lack something, and build the matrix.

    `weights` and each of `keys` is a column's name, an index level's name, or one value a row.
    `keep` restricts the rows further; code is still evaluated on the whole frame.
    """
    sample, weight, labels = _evaluate(formula, frame, weights, keys, binary)
    usable = sample.complete() if keep is None else sample.complete() & keep
    dropped = worst_first({cause: int(gap.sum()) for cause, gap in sample.gaps.items()})
    if not usable.any():
        raise RegcvError(no_rows_left(len(frame), dropped))
    block, rows = sample.block(usable), np.flatnonzero(usable)
    expressions, inputs = _learn(sample, block, rows)

    code = formula.response
    regressors = dict.fromkeys(factor for term in formula.terms for factor in term)
    notes = [*formula.notes, *check_leaks(formula, expressions, sample.table, rows)]
    if not binary:
        response, classes = numeric_response(code, block[code]), None
    elif code in sample.values:
        response, classes = binary_response(code, sample.values[code], rows, sample.gaps, positive)
    else:
        response, classes = binary_response(code, block[code], None, {}, positive)

    levels, widths = {}, {}
    for name in [name for name in regressors if name in block.values]:
        if isinstance(value := block.values[name], Levels):
            levels[name] = block.values[name] = settle_levels(value)
        elif value.shape[1] != 1:
            widths[name] = value.shape[1]
    terms = ((), *formula.terms) if formula.intercept or "absorb" in keys else formula.terms
    layout = lay_out(terms, levels, widths, len(rows))
    if not layout.names:
        raise RegcvError('The formula has no terms. The model with only a mean is "y ~ 1".')
    matrix = assemble(layout, layout.subterms(), block)

    inputs = {name: given for name, given in inputs.items() if name in regressors}
    moving = [term for term in layout.terms if not inputs.keys().isdisjoint(term)] if inputs else []
    fixed = np.ones(len(layout.names), dtype=bool)
    for subterm in layout.subterms(moving):
        fixed[subterm.start : subterm.stop] = False
    recipe = Recipe(
        code,
        layout,
        {name: column for name, column in formula.columns.items() if name != code},
        {name: expression for name, expression in expressions.items() if name != code},
        find_constant(matrix, layout, np.flatnonzero(fixed)),
    )
    partners = {name for term in moving for name in term} - inputs.keys()
    return Design(
        matrix=matrix,
        response=response,
        weights=None if weight is None else weight[rows],
        rows=rows,
        index=frame.index if block.rows is None else frame.index[rows],
        keys={role: without_unused(take(key, block.rows)) for role, key in labels.items()},
        level_codes=tuple(value.values for value in levels.values()),
        dropped=dropped,
        notes=(*notes, *_expression_notes(expressions, code), *level_notes(levels)),
        classes=classes,
        recipe=recipe,
        beyond_row=tuple(
            c for c, e in expressions.items() if e.whole_column or e.constants or e.drift != "none"
        ),
        _variables=formula.variables,
        _block=Complete(
            sample.table,
            block.rows,
            {name: block.plain[name] for name in partners if name in block.plain},
            {name: _portable(block.values[name]) for name in partners if name in block.values},
        ),
        _inputs=inputs,
    )


def _evaluate(
    formula: Formula,
    frame: pd.DataFrame,
    weights: Any,
    keys: Mapping[str, Any],
    binary: bool,
) -> tuple[Evaluation, Floats | None, dict[str, Codes]]:
    def read(code: str, result: Any) -> Value:
        if code != formula.response:
            return interpret(code, result)
        if not binary:
            return as_numbers(code, result, "For a response with two classes use cv_logit.")
        return as_levels(code, result)

    sample, weight, labels = evaluated(formula, frame, weights, keys, read, binary)
    if weight is not None and not (weight > 0).any():
        raise RegcvError("No weight is above zero, so no row is left. Check weights=.")
    return sample, weight, labels


def evaluated(
    formula: Formula,
    frame: pd.DataFrame,
    weights: Any,
    keys: Mapping[str, Any],
    read: Interpreter,
    binary: bool = False,
) -> tuple[Evaluation, Floats | None, dict[str, Codes]]:
    """The factors, weights and keys on every row."""
    if not len(frame):
        raise RegcvError("The data has no rows.")
    vectors: dict[Hashable, Any] = {}
    expressions = {}
    for code, program in formula.programs.items():
        own = [
            name
            for name, value in program.scope.items()
            if _is_vector(name, value, code, len(frame))
        ]
        if own:
            vectors |= {name: aligned(name, program.scope[name], frame.index) for name in own}
            program = translate(code, [*program.variables, *own], program.scope)
        expressions[code] = Expression(code, program)
    columns = dict(formula.columns)
    if binary and formula.response in columns:
        name = columns.pop(formula.response)
        expressions[formula.response] = column_expression(formula.response, name)
    sample = evaluate(Table(frame, vectors), columns, expressions, read)
    weight = None
    if weights is not None:
        name, weight = read_weights(sample.table, weights)
        sample.exclude(name, np.isnan(weight))
        sample.exclude("zero weight", weight == 0)
    labels = {role: read_key(sample.table, role, given) for role, given in keys.items()}
    for key in labels.values():
        sample.exclude(key.name, is_missing(key))
    return sample, weight, labels


def _is_vector(name: str, value: Any, code: str, n: int) -> bool:
    """Whether something from the caller's scope has one value a row, and is no look-up table."""
    if not isinstance(value, list | tuple | range) and not hasattr(value, "__array__"):
        return False
    if isinstance(value, type) or not getattr(value, "ndim", 1) or len(value) != n:
        return False
    return not re.search(rf"(\.(map|isin|replace)\(|\b(knots|levels|bins)=){name}\b", code)


def _learn(
    sample: Evaluation, block: Complete, rows: Ints
) -> tuple[dict[str, Expression], dict[str, dict[int, Any]]]:
    """Add the stateful factors to `block`. Returns all expressions, and the inputs that drift."""
    expressions, inputs = {}, {}
    for code, expression in sample.expressions.items():
        reading = sample.readings[code]
        if expression.stateful:
            given = sample.inputs(code, block.rows)
            expression, result = replace(expression, constants=reading.constants).learn(given, None)
            block.values[code] = finite(code, interpret(code, result))
            if isinstance(block.values[code], Levels) and expression.drift != "none":
                expression = replace(expression, drift="any")
            if expression.drift != "none":
                inputs[code] = given
        whole = reads_other_rows(expression, sample.table, reading, rows)
        expressions[code] = replace(expression, whole_column=True) if whole else expression
    return expressions, inputs


def _portable(value: Value) -> Value:
    """A value without its contrast object, which may not pickle."""
    return replace(value, contrast=None) if isinstance(value, Levels) else value


def worst_first(dropped: Mapping[str, int]) -> dict[str, int]:
    return dict(sorted(dropped.items(), key=lambda item: (-item[1], item[0])))


def no_rows_left(n: int, dropped: Mapping[str, int]) -> str:
    causes = ", ".join(f"{cause} ({dropped[cause]:,})" for cause in list(dropped)[:5])
    if not n:
        return "The data has no rows."
    if not causes:
        return f"None of the {counted(n, 'row')} is usable by every model."
    return (
        f"None of the {counted(n, 'row')} is left after dropping missing values in {causes}. "
        "Fill them in, or leave those variables out."
    )


def _expression_notes(expressions: Mapping[str, Expression], response: str) -> Iterator[str]:
    if whole := [c for c, e in expressions.items() if e.whole_column or e.constants]:
        yield (
            f"{listed(whole)}: this looks beyond its own row. That part was computed once on the "
            "data as passed, in its order and with the validation rows, not on each training set."
        )
    if response in expressions and response not in whole and expressions[response].drift != "none":
        yield f"The response {response} was learned once on all rows, so that splits share a scale."
