"""Evaluating a model's factors on a table, and finding the rows that have them all.

Code sees the frame as it was passed, so a lag can come from a row that is later dropped. Rows are
then dropped once, by position. A *plain* factor, which merely names a numeric column, is only
scanned here: it is copied a single time, straight into the design matrix.
"""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field
from itertools import chain
from math import isfinite
from typing import Any

import numpy as np

from regcv.arrays import Floats, Ints, Mask
from regcv.errors import RegcvError
from regcv.formula.expression import Expression, Reading
from regcv.formula.naming import counted, some
from regcv.formula.table import Table
from regcv.formula.values import Levels, Value, is_missing, take
from regcv.runtime import parallel, single_threaded_blas

Interpreter = Callable[[str, Any], Value]

_THREADED = 1 << 21  # the number of values from which starting threads saves time


@dataclass(frozen=True, eq=False)
class Complete:
    """The value of every factor on some rows of a table, in which nothing is missing."""

    table: Table
    rows: Ints | None  # their positions in the table, or None for all of its rows
    plain: dict[str, int]  # the factors that are numeric columns, and their positions
    values: dict[str, Value]  # the other factors

    def __len__(self) -> int:
        return len(self.table if self.rows is None else self.rows)

    def __getitem__(self, code: str) -> Value:
        if code in self.plain:
            numbers: Floats = take(self.table.numbers(self.plain[code]), self.rows)
            return numbers[:, None]
        return self.values[code]


@dataclass(eq=False)
class Evaluation:
    """The value of every factor on all rows of a table.

    A factor that learns from the data has only its inputs here, in `readings`, since it must learn
    from the rows that are left once the incomplete ones are dropped.
    """

    table: Table
    plain: dict[str, int]
    expressions: dict[str, Expression]
    readings: dict[str, Reading] = field(default_factory=dict)
    values: dict[str, Value] = field(default_factory=dict)
    gaps: dict[str, Mask] = field(default_factory=dict)  # by cause, the rows that cannot be used
    infinite: dict[str, Mask] = field(default_factory=dict)  # by factor, where it is infinite
    squares: dict[str, float] = field(default_factory=dict)  # each plain column's sum of squares

    def exclude(self, cause: Hashable, rows: Mask) -> None:
        """Record that some rows cannot be used, and why."""
        if rows.any():
            self.gaps[str(cause)] = rows | self.gaps.get(str(cause), False)

    def complete(self) -> Mask:
        """A mask of the rows that nothing excludes."""
        lacking = np.zeros(len(self.table), dtype=bool)
        for rows in self.gaps.values():
            lacking |= rows
        return ~lacking

    def block(self, usable: Mask) -> Complete:
        """The values on the `usable` rows. An infinite value among them is refused."""
        for code, infinite in self.infinite.items():
            if (found := infinite & usable).any():
                hint = "The log of 0 is one cause. " if "log" in code else ""
                raise RegcvError(
                    f"{code} is infinite in {counted(found.sum(), 'row')} (index "
                    f"{some(self.table.index[found].tolist())}). {hint}Change the term, or set "
                    "those values to NaN to leave the rows out."
                )
        rows = None if usable.all() else np.flatnonzero(usable)
        values = {code: take(value, rows) for code, value in self.values.items()}
        return Complete(self.table, rows, self.plain, values)

    def inputs(self, code: str, rows: Ints | None) -> dict[int, Any]:
        """The inputs of a factor that learns from the data, on some rows or on all."""
        return {j: take(value, rows) for j, value in self.readings[code].inputs.items()}


def evaluate(
    table: Table,
    columns: Mapping[str, Hashable],
    expressions: Mapping[str, Expression],
    interpret: Interpreter,
) -> Evaluation:
    """Evaluate each factor once. `interpret` turns a factor's result into numbers or levels."""
    evaluation = Evaluation(table, table.numeric(columns), dict(expressions))
    _scan(evaluation, columns)
    for code, name in columns.items():
        if code not in evaluation.plain:
            value = evaluation.values[code] = interpret(code, table[name])
            evaluation.exclude(name, is_missing(value))
            _note_infinite(evaluation, code, value)
    for code, expression in expressions.items():
        reading = evaluation.readings[code] = expression.read(
            expression.variables(table), table.index
        )
        undefined = reading.undefined
        if expression.stateful:
            for given in reading.inputs.values():
                _note_infinite(evaluation, code, np.asarray(given))
        else:
            value = evaluation.values[code] = interpret(code, reading.inputs[0])
            undefined = undefined | is_missing(value)
            _note_infinite(evaluation, code, value)
        for name, absent in reading.absent.items():
            evaluation.exclude(name, absent)
            undefined = undefined & ~absent
        evaluation.exclude(code, undefined)
    return evaluation


def finite(code: str, value: Value) -> Value:
    """Return a learned transform's value, refusing it if it is missing or infinite anywhere.

    Such rows cannot be dropped, because they might be different ones in each split.
    """
    bad = is_missing(value) if isinstance(value, Levels) else ~np.isfinite(value)
    if bad.any():
        rows = counted(bad.reshape(len(bad), -1).any(axis=1).sum(), "row")
        raise RegcvError(
            f"{code} is missing or infinite in {rows} where its inputs are not. Apply the "
            "transform last, as in center(np.log(x))."
        )
    return value


def spread(work: Callable[[Any], Any], items: list[Any], cells: int) -> list[Any]:
    """Apply `work` to each item, on several threads if they cover enough `cells` of data."""
    return parallel(work, items) if cells >= _THREADED else [work(item) for item in items]


def _scan(evaluation: Evaluation, columns: Mapping[str, Hashable]) -> None:
    """Find the missing and infinite values of the plain numeric columns, in one pass over them."""
    table, codes, positions = (
        evaluation.table,
        list(evaluation.plain),
        list(evaluation.plain.values()),
    )

    def sums_of_squares(tile: slice) -> list[float]:
        return [float(np.vdot(x, x)) for x in map(table.numbers, positions[tile])]

    with single_threaded_blas():
        found = spread(sums_of_squares, list(table.tiles(len(codes))), len(table) * len(codes))
    evaluation.squares.update(zip(codes, chain.from_iterable(found), strict=True))
    # A column with a finite sum of squares holds no NaN and no infinity.
    for code in [code for code, square in evaluation.squares.items() if not isfinite(square)]:
        numbers = table.numbers(evaluation.plain[code])
        missing = np.isnan(numbers)
        evaluation.exclude(columns[code], missing)
        _note_infinite(evaluation, code, numbers)
        evaluation.squares[code] = float(np.vdot(present := numbers[~missing], present))


def _note_infinite(evaluation: Evaluation, code: str, value: Any) -> None:
    if isinstance(value, np.ndarray) and value.dtype.kind == "f" and np.isinf(value).any():
        rows = np.asarray(np.isinf(value).reshape(len(value), -1).any(axis=1))
        evaluation.infinite[code] = rows | evaluation.infinite.get(code, False)
