"""From a formula and a frame to a design: the numbers that a model is fitted to."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from regcv.arrays import Ints, Mask
from regcv.errors import RegcvError
from regcv.formula.constant import find_constant
from regcv.formula.dependence import check_leaks, reads_other_rows
from regcv.formula.design import Design
from regcv.formula.dtypes import ColumnType
from regcv.formula.evaluation import Complete, Evaluation, finite
from regcv.formula.expression import Expression
from regcv.formula.formula import Formula
from regcv.formula.keys import key_notes
from regcv.formula.lags import lags_of, learn_spacings
from regcv.formula.layout import lay_out
from regcv.formula.levels import level_notes, settle_levels
from regcv.formula.matrix import assemble
from regcv.formula.naming import listed
from regcv.formula.recipe import Recipe, total_offset
from regcv.formula.response import binary_response, numeric_response
from regcv.formula.rows import no_rows_left, read_rows
from regcv.formula.sizes import LARGEST_REGRESSOR, check_size, check_sizes
from regcv.formula.table import Table, stored
from regcv.formula.values import Levels, Value, interpret, take, without_unused


def build_design(
    formula: Formula,
    frame: pd.DataFrame,
    *,
    weights: Any = None,
    counts: Any = None,
    keys: Mapping[str, Any] = {},
    keep: Mask | None = None,
    binary: bool = False,
    positive: Any = None,
) -> Design:
    """Evaluate a formula, drop the rows that lack something, and build the design matrix.

    `weights`, `counts` and each of `keys` is the name of a column or index level, or has one value
    for each row. With `counts` the design is that of the frame with each row repeated so many
    times. `keep` marks the rows of the frame that may be used; code such as a lag still sees the
    others. With `binary` the response must have two classes, of which `positive` is coded 1.
    """
    read = read_rows(formula, frame, weights, counts, keys, binary=binary)
    read.check_weights(formula)
    evaluation, code = read.evaluation, formula.response
    usable = evaluation.complete()
    if keep is not None:
        usable &= keep if read.repeats is None else keep[read.repeats.rows]
    if not usable.any():
        raise RegcvError(no_rows_left(len(frame), read.dropped()))
    block, rows = evaluation.block(usable), np.flatnonzero(usable)
    expressions, inputs = _learn_transforms(evaluation, block, rows)
    check_sizes(block, evaluation.squares, formula.terms, [code, *formula.offsets])

    notes = [*formula.notes, *check_leaks(formula, expressions, evaluation.table, rows)]
    if not binary:
        response, classes = numeric_response(code, block[code]), None
    elif code in evaluation.values:
        on_all_rows = evaluation.values[code]
        response, classes = binary_response(code, on_all_rows, rows, evaluation.gaps, positive)
    else:
        response, classes = binary_response(code, block[code], None, {}, positive)

    regressors = dict.fromkeys(factor for term in formula.terms for factor in term)
    levels, widths = {}, {}
    for name in [name for name in regressors if name in block.values]:
        if isinstance(value := block.values[name], Levels):
            levels[name] = block.values[name] = settle_levels(value)
        elif value.shape[1] != 1:
            widths[name] = value.shape[1]
    absorbs = any(role.startswith("absorb") for role in keys)
    terms = ((), *formula.terms) if formula.intercept or absorbs else formula.terms
    layout = lay_out(terms, levels, widths, len(rows))
    if not layout.names and not formula.offsets:
        raise RegcvError('The formula has no terms. The model with only a mean is "y ~ 1".')
    matrix = assemble(layout, layout.subterms(), block)

    # The terms with a transform whose columns depend on the rows that it is learned on.
    inputs = {name: given for name, given in inputs.items() if name in regressors}
    varying = [t for t in layout.terms if not inputs.keys().isdisjoint(t)] if inputs else []
    fixed = np.ones(len(layout.names), dtype=bool)
    for subterm in layout.subterms(varying):
        fixed[subterm.start : subterm.stop] = False
    recipe = Recipe(
        code,
        layout,
        {name: column for name, column in formula.columns.items() if name != code},
        {name: expression for name, expression in expressions.items() if name in regressors},
        find_constant(matrix, layout, np.flatnonzero(fixed)) if layout.names else None,
        {name: expressions[name] for name in formula.offsets},
        _column_types(formula, evaluation, levels),
        tuple(evaluation.table.vectors),
        learn_spacings(lags_of(expressions.values()), evaluation.table),
    )
    partners = {name for term in varying for name in term} - inputs.keys()
    positions = read.positions(rows)
    return Design(
        matrix=matrix,
        response=response,
        offset=total_offset(block, formula.offsets),
        weights=None if read.weights is None else read.weights[rows],
        rows=positions,
        index=take(evaluation.table.index, block.rows),
        keys={role: without_unused(take(key, block.rows)) for role, key in read.keys.items()},
        level_codes=tuple(value.values for value in levels.values()),
        dropped=read.dropped(),
        rows_dropped=len(frame) - 1 - int(np.count_nonzero(np.diff(positions))),
        notes=(
            *notes,
            *key_notes(read.keys.values()),
            *_expression_notes(expressions, code),
            *level_notes(levels),
        ),
        classes=classes,
        recipe=recipe,
        beyond_row=tuple(
            name
            for name, e in expressions.items()
            if e.whole_column or e.constants or e.variation != "none"
        ),
        _variables=formula.variables,
        _block=Complete(
            Table(evaluation.table.frame, evaluation.table.vectors),  # without what it has cached
            block.rows,
            {name: block.plain[name] for name in partners if name in block.plain},
            {name: _picklable(block.values[name]) for name in partners if name in block.values},
        ),
        _inputs=inputs,
    )


def _learn_transforms(
    evaluation: Evaluation, block: Complete, rows: Ints
) -> tuple[dict[str, Expression], dict[str, dict[int, Any]]]:
    """Learn transforms such as `center` on the rows used, and add their values to `block`.

    Returns every expression with what was learned about it, and the inputs of the transforms that
    a training set might have to learn again.
    """
    expressions, inputs = {}, {}
    for code, expression in evaluation.expressions.items():
        reading = evaluation.readings[code]
        if expression.stateful:
            given = evaluation.inputs(code, block.rows)
            for values in map(np.asarray, given.values()):
                if values.dtype == float:
                    check_size(code, values, LARGEST_REGRESSOR)
            expression, result = replace(expression, constants=reading.constants).learn(given, None)
            block.values[code] = finite(code, interpret(code, result))
            if isinstance(block.values[code], Levels) and expression.variation != "none":
                expression = replace(expression, variation="any")
            if expression.variation != "none":
                inputs[code] = given
        whole = reads_other_rows(expression, evaluation.table, reading, rows)
        expressions[code] = replace(expression, whole_column=True) if whole else expression
    return expressions, inputs


def _column_types(
    formula: Formula, evaluation: Evaluation, levels: Mapping[str, Levels]
) -> dict[Any, ColumnType]:
    """The type of each variable that is a factor or is read by code, apart from the response."""
    names = [formula.columns[code] for code in levels if code in formula.columns]
    for code, expression in evaluation.expressions.items():
        if code != formula.response:
            names += stored(expression.program.variables)
    columns = {name: evaluation.table[name] for name in dict.fromkeys(names)}
    return {name: ColumnType.of(column) for name, column in columns.items() if column.ndim == 1}


def _picklable(value: Value) -> Value:
    """A value without its contrast object, which patsy does not let be pickled."""
    return replace(value, contrast=None) if isinstance(value, Levels) else value


def _expression_notes(expressions: Mapping[str, Expression], response: str) -> Iterator[str]:
    """Notes on the code that was evaluated with the validation rows in view."""
    if whole := [code for code, e in expressions.items() if e.whole_column or e.constants]:
        yield (
            f"{listed(whole)}: this looks beyond its own row. That part was computed once on the "
            "data as passed, in its order and with the validation rows, not on each training set."
        )
    learned = response in expressions and expressions[response].variation != "none"
    if learned and response not in whole:
        yield f"The response {response} was learned once on all rows, so that splits share a scale."
