"""Evaluating a model's factors on a table, and finding the rows that have them all.

Code sees the frame as it was passed, so a lag means the row before even if that row is dropped.
Rows are then dropped once, by position. Plain numeric columns are only scanned here: they are
copied a single time, straight into the matrix.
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

_THREADED = 1 << 21  # cells from which a second core repays its start


@dataclass(frozen=True, eq=False)
class Complete:
    """Every factor's value on some complete rows of a table."""

    table: Table
    rows: Ints | None  # None for all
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
    """Every factor's value on all rows of a table, short of the stateful transforms."""

    table: Table
    plain: dict[str, int]
    expressions: dict[str, Expression]
    readings: dict[str, Reading] = field(default_factory=dict)
    values: dict[str, Value] = field(default_factory=dict)
    gaps: dict[str, Mask] = field(default_factory=dict)  # by cause, the rows that cannot be used
    infinite: dict[str, Mask] = field(default_factory=dict)  # by factor, where it is infinite
    squares: dict[str, float] = field(default_factory=dict)  # each plain column's sum of squares

    def exclude(self, cause: Hashable, rows: Mask) -> None:
        if rows.any():
            self.gaps[str(cause)] = rows | self.gaps.get(str(cause), False)

    def complete(self) -> Mask:
        lacking = np.zeros(len(self.table), dtype=bool)
        for rows in self.gaps.values():
            lacking |= rows
        return ~lacking

    def block(self, usable: Mask) -> Complete:
        """The values on the usable rows, none of which may be infinite."""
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
        """What a stateful factor's transforms are given."""
        return {j: take(value, rows) for j, value in self.readings[code].inputs.items()}


def evaluate(
    table: Table,
    columns: Mapping[str, Hashable],
    expressions: Mapping[str, Expression],
    interpret: Interpreter,
) -> Evaluation:
    """Evaluate each factor once. `interpret` turns a factor's result into numbers or levels."""
    sample = Evaluation(table, table.numeric(columns), dict(expressions))
    _scan(sample, columns)
    for code, name in columns.items():
        if code not in sample.plain:
            value = sample.values[code] = interpret(code, table[name])
            sample.exclude(name, is_missing(value))
            _note_infinite(sample, code, value)
    for code, expression in expressions.items():
        reading = sample.readings[code] = expression.read(expression.variables(table), table.index)
        undefined = reading.undefined
        if expression.stateful:
            for given in reading.inputs.values():
                _note_infinite(sample, code, np.asarray(given))
        else:
            value = sample.values[code] = interpret(code, reading.inputs[0])
            undefined = undefined | is_missing(value)
            _note_infinite(sample, code, value)
        for name, absent in reading.absent.items():
            sample.exclude(name, absent)
            undefined = undefined & ~absent
        sample.exclude(code, undefined)
    return sample


def finite(code: str, value: Value) -> Value:
    """A stateful factor's value. Rows cannot be dropped for it, as it changes with the split."""
    bad = is_missing(value) if isinstance(value, Levels) else ~np.isfinite(value)
    if bad.any():
        rows = counted(bad.reshape(len(bad), -1).any(axis=1).sum(), "row")
        raise RegcvError(
            f"{code} is missing or infinite in {rows} where its inputs are not. Apply the "
            "transform last, as in center(np.log(x))."
        )
    return value


def spread(work: Callable[[Any], Any], items: list[Any], cells: int) -> list[Any]:
    """Map over items, on threads if they cover enough cells."""
    return parallel(work, items) if cells >= _THREADED else [work(item) for item in items]


def _scan(sample: Evaluation, columns: Mapping[str, Hashable]) -> None:
    """Find the missing and infinite values of the plain numeric columns, in one pass over them."""
    table, codes, positions = sample.table, list(sample.plain), list(sample.plain.values())

    def sums_of_squares(tile: slice) -> list[float]:
        return [float(np.vdot(x, x)) for x in map(table.numbers, positions[tile])]

    with single_threaded_blas():
        found = spread(sums_of_squares, list(table.tiles(len(codes))), len(table) * len(codes))
    sample.squares.update(zip(codes, chain.from_iterable(found), strict=True))
    # A column with a finite sum of squares holds no NaN and no infinity.
    for code in [code for code, square in sample.squares.items() if not isfinite(square)]:
        numbers = table.numbers(sample.plain[code])
        missing = np.isnan(numbers)
        sample.exclude(columns[code], missing)
        _note_infinite(sample, code, numbers)
        sample.squares[code] = float(np.vdot(present := numbers[~missing], present))


def _note_infinite(sample: Evaluation, code: str, value: Any) -> None:
    if isinstance(value, np.ndarray) and value.dtype.kind == "f" and np.isinf(value).any():
        rows = np.asarray(np.isinf(value).reshape(len(value), -1).any(axis=1))
        sample.infinite[code] = rows | sample.infinite.get(code, False)
