"""How to build a model's columns from any rows, and what those columns mean."""

import re
from collections.abc import Collection, Hashable
from dataclasses import dataclass, field, fields, replace
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from regcv.arrays import Floats, Ints, Mask
from regcv.errors import RegcvError
from regcv.formula import unseen
from regcv.formula.dtypes import ColumnType
from regcv.formula.evaluation import Complete, evaluate, finite
from regcv.formula.expression import Expression, column_expression
from regcv.formula.frames import as_frame, as_rows, column_labels, index_labels
from regcv.formula.lags import Spacings, history_notes, lags_of, with_spacings
from regcv.formula.layout import Factor, Layout, term_name
from regcv.formula.levels import refuse_respelled
from regcv.formula.matrix import assemble, with_missing_rows
from regcv.formula.naming import counted, nearest, no_such_column, some
from regcv.formula.table import Table, stored
from regcv.formula.terms import QUOTED, Term, tokenize
from regcv.formula.values import (
    MISSING,
    NEW,
    C,
    Levels,
    Value,
    as_levels,
    as_numbers,
    match,
    new_labels,
)
from regcv.linalg.blocks import DesignMatrix
from regcv.linalg.columns import TermEffects
from regcv.runtime import cached_property


class NewRows(NamedTuple):
    """A model's q columns on m new rows. A row that lacks a value is NaN throughout."""

    matrix: DesignMatrix  # (m, q)
    offset: Floats | None  # (m,) the sum of the formula's offset() terms
    index: "pd.Index[Any]"  # type: ignore[assignment]
    notes: tuple[str, ...]
    level_codes: Ints  # (factors, m) each row's level of `Recipe.factors`, or NEW or MISSING


@dataclass(frozen=True, eq=False, repr=False)
class Recipe:
    """All that is needed to build a model's columns: levels, contrasts and learned transforms.

    It holds no rows of the data. Several methods take `level_weights`: the total training weight
    of each level of each of `factors`, joined into one array in that order.
    """

    response: str
    layout: Layout
    columns: dict[str, Hashable]  # the factors that merely name a column, with that column
    expressions: dict[str, Expression]  # the factors that are code
    constant: Floats | None  # c such that matrix @ c == 1, if the columns span the constant
    offsets: dict[str, Expression] = field(default_factory=dict)
    column_types: dict[Hashable, ColumnType] = field(default_factory=dict)  # in the fitted data
    from_scope: tuple[Hashable, ...] = ()  # the variables that were no columns of the fitted data
    spacings: Spacings = field(default_factory=dict)  # of the fitted dates that lags count in

    @property
    def names(self) -> tuple[str, ...]:
        """The names of the matrix's columns."""
        return self.layout.names

    @property
    def factors(self) -> tuple[Factor, ...]:
        """The categorical factors."""
        return tuple(self.layout.factors.values())

    @property
    def variables(self) -> tuple[Hashable, ...]:
        """The columns or index levels that new rows must have."""
        expressions = [*self.expressions.values(), *self.offsets.values()]
        read = [name for expression in expressions for name in expression.program.variables]
        return stored([*self.columns.values(), *read])

    @cached_property
    def terms(self) -> dict[str, slice]:
        """The columns of each term, by the term's name."""
        slices, start = {}, 0
        for term, subterms in self.layout.terms.items():
            stop = subterms[-1].stop if subterms else start
            slices[term_name(term)] = slice(start, stop)
            start = stop
        return slices

    def columns_of(self, name: str) -> Ints:
        """The numbers of the columns that a term's or a column's name stands for.

        Spacing, the order within an interaction, Q() and C() need not be as in the formula.
        """
        if name in self.terms:
            return np.arange(self.terms[name].start, self.terms[name].stop)
        if name in self.names:
            return np.array([self.names.index(name)])
        for loose, known in self._spellings.items():
            for parts in ([str(name)], _split(str(name))):
                if found := known.get(frozenset(_plain(part, loose) for part in parts)):
                    return np.concatenate([self.columns_of(term) for term in found])
        close = nearest(name, [*self.terms, *self.names])
        hint = f"Did you mean {close!r}?" if close else f"Its terms are {some([*self.terms], 8)}."
        raise RegcvError(f"The model has no term {name!r}. {hint}")

    def droppable(self) -> list[str]:
        """The terms that no higher-order term contains, without the intercept."""
        margins = {
            frozenset(part)
            for term in self.layout.terms
            for size in range(1, len(term))
            for part in combinations(term, size)
        }
        return [term_name(t) for t in self.layout.terms if t and frozenset(t) not in margins]

    def new_rows(self, new: Any, level_weights: Floats) -> NewRows:
        """Build the model's columns on `new`, which is any kind of frame or a single row.

        A level that the fit never saw gets the weighted average of the known levels' columns.
        """
        new = as_rows(new)
        known, variables = dict.fromkeys([*column_labels(new), *index_labels(new)]), self.variables
        for name in variables:
            if name not in known and name in self.from_scope:
                raise RegcvError(
                    f"The data has no column {name!r}. The model took that from a variable outside "
                    "the data, so it cannot be reproduced on new rows that lack such a column."
                )
            if name not in known:
                raise RegcvError(no_such_column(name, known))
        table = Table(as_frame(new, variables))
        block, usable = self.read(table, [*self.columns, *self.expressions, *self.offsets])
        weights, shares, notes = self.layout.by_factor(level_weights), {}, []
        codes = np.full((len(self.factors), len(table)), MISSING)
        for own, code in zip(codes, self.layout.factors if usable.any() else (), strict=False):
            found = block.values[code]
            assert isinstance(found, Levels)
            matched = block.values[code] = self.match_levels(found)
            own[usable] = matched.values
            if labels := new_labels(found, matched.values):
                refuse_respelled(found, self.layout.factors[code].levels)
                shares[code] = weights[code] / weights[code].sum()
                rule = "the average prediction over the known levels"
                if len(shares[code]) > 1 and shares[code].max() == 1:  # the factor is the time
                    latest = self.layout.factors[code].levels[int(shares[code].argmax())]
                    rule = f"the prediction for the latest period, {latest}"
                notes.append(
                    f"{code} has levels that the fit never saw ({some(labels)}) in "
                    f"{counted((matched.values == NEW).sum(), 'row')}. They get {rule}."
                )
        matrix: DesignMatrix
        if usable.any():
            matrix = assemble(self.layout, self.layout.subterms(), block, shares)
            matrix = matrix if usable.all() else with_missing_rows(matrix, usable)
        else:
            matrix = np.full((len(table), len(self.names)), np.nan, order="F")
            notes += history_notes(lags_of((self.expressions | self.offsets).values()), block.table)
        offset = np.full(len(table), np.nan) if self.offsets else None
        if offset is not None:
            offset[usable] = total_offset(block, self.offsets)
        return NewRows(matrix, offset, table.index, tuple(notes), codes)

    def read(self, table: Table, codes: Collection[str]) -> tuple[Complete, Mask]:
        """Evaluate some factors on new rows.

        Returns their values on the rows that have them all, and a mask of those rows.
        """
        columns = {code: self.columns[code] for code in codes if code in self.columns}
        every = self.expressions | self.offsets
        expressions = {code: every[code] for code in codes if code not in columns}
        for code, expression in expressions.items():
            if expression.whole_column:
                raise RegcvError(
                    f"{code} was computed from the whole column, so it cannot be reproduced on new "
                    "rows. Store it as a column of both frames, or use center(), standardize() or "
                    "fixed numbers in its place."
                )
        for code in columns.keys() & self.layout.factors.keys():
            expressions[code] = column_expression(code, columns.pop(code))
        table = self._in_fitted_types(table, expressions.values())
        table = with_spacings(table, lags_of(expressions.values()), self.spacings)
        evaluation = evaluate(table, columns, expressions, self.interpret)
        usable = evaluation.complete()
        block = evaluation.block(usable)
        for code, expression in expressions.items():
            if expression.stateful and usable.any():
                result = expression.apply(evaluation.inputs(code, block.rows))
                block.values[code] = finite(code, self.interpret(code, result))
        return block, usable

    def interpret(self, code: str, result: Any) -> Value:
        """A factor's result as levels or as numbers, whichever it was in the fitted data."""
        if code in self.layout.factors:
            return as_levels(code, result.data if isinstance(result, C) else result)
        numbers, width = as_numbers(code, result), self.layout.widths.get(code, 1)
        if numbers.shape[1] != width:
            raise RegcvError(
                f"{code} gives {numbers.shape[1]} columns on these rows but {width} on the whole "
                "data. It must always give the same columns."
            )
        return numbers

    def match_levels(self, found: Levels) -> Levels:
        """Renumber a factor's levels as the model numbers them, with -1 for a new level."""
        levels = self.layout.factors[found.name].levels
        labels = np.fromiter(levels, dtype=object, count=len(levels))
        return replace(found, values=match(found, labels), labels=labels)

    def average_unseen(self, coefs: Floats, level_weights: Floats) -> Floats:
        """Adjust coefficients (..., q) for the levels that a training set lacks.

        Such a level has weight 0. It is given the weighted average of the predictions under the
        other levels, whose own predictions do not change.
        """
        if level_weights.all():
            return coefs
        weights = self.layout.by_factor(level_weights)
        return self._pieces.average(coefs, {c: w for c, w in weights.items() if not w.all()})

    def alias_blocks(self) -> list[tuple[slice, TermEffects]]:
        """For each subterm with a categorical factor, its columns and a linear map L.

        For coefficients b of those columns, the norm of L b is the size of the level effects
        under any contrast. Where the data leave b undetermined, a fit takes the least such norm.
        """
        return list(self._alias_blocks)

    def __getstate__(self) -> dict[str, Any]:
        return {item.name: getattr(self, item.name) for item in fields(self)}

    def _in_fitted_types(self, table: Table, expressions: Collection[Expression]) -> Table:
        """The table with the variables that `expressions` read converted to their fitted types."""
        computed = stored(
            name for e in expressions if not e.program.is_column for name in e.program.variables
        )
        converted = {
            name: self.column_types[name].convert(str(name), table[name], computed=name in computed)
            for name in stored(name for e in expressions for name in e.program.variables)
            if name in self.column_types
        }
        return Table(table.frame, table.vectors | converted) if converted else table

    @cached_property
    def _pieces(self) -> unseen.Pieces:
        return unseen.Pieces(self.layout)

    @cached_property
    def _alias_blocks(self) -> list[tuple[slice, TermEffects]]:
        return unseen.term_effects(self.layout, self.constant)

    @cached_property
    def _spellings(self) -> dict[bool, dict[frozenset[str], list[str]]]:
        """The terms' names, looked up by the set of their factors as `_plain` spells them."""
        spellings: dict[bool, dict[frozenset[str], list[str]]] = {False: {}, True: {}}
        for loose, known in spellings.items():
            for term in self.layout.terms:
                key = frozenset(_plain(code, loose) for code in term)
                known.setdefault(key, []).append(term_name(term))
        return spellings


def total_offset(block: Complete, codes: Collection[str]) -> Floats | None:
    """The sum of the offsets `codes` on the rows of `block`, or None if there are none."""
    total = np.zeros(len(block)) if codes else None
    for code in codes:
        values = np.asarray(block[code])
        if values.shape[1] != 1:
            raise RegcvError(f"{code} has {values.shape[1]} columns, but an offset must have one.")
        total += values[:, 0]
    return total


def _split(name: str) -> Term:
    """The factors in a term's name, which are separated by the colons outside any brackets."""
    try:
        return tuple("".join("\0" if t == ":" else t for t in tokenize(name)).split("\0"))
    except RegcvError:
        return (name,)


def _plain(code: str, loose: bool) -> str:
    """A factor's code without spaces and Q(), and if `loose`, without C() either."""
    code = code.strip()
    if loose and (boxed := re.fullmatch(rf"C\(\s*(Q\((?:{QUOTED})\)|\w+)\s*(,.*)?\)", code)):
        code = boxed[1]
    if quoted := re.fullmatch(rf"Q\(\s*({QUOTED}|\d+)\s*\)", code):
        return quoted[1] if quoted[1].isdecimal() else quoted[1][1:-1]
    return "".join(code.split()).replace("'", '"') if "(" in code else code
