"""How to build a model's columns from any rows, and what those columns mean."""

import re
from collections.abc import Collection, Hashable
from dataclasses import dataclass, fields, replace
from functools import cached_property
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from regcv.arrays import Floats, Ints, Mask
from regcv.errors import RegcvError
from regcv.formula import unseen
from regcv.formula.evaluation import Complete, evaluate, finite
from regcv.formula.expression import Expression, column_expression
from regcv.formula.frames import Table, as_frame
from regcv.formula.layout import Factor, Layout, term_name
from regcv.formula.matrix import assemble
from regcv.formula.naming import counted, nearest, some
from regcv.formula.terms import QUOTED, Term, tokenize
from regcv.formula.values import NEW, C, Levels, Value, as_levels, as_numbers, match, new_labels


@dataclass(frozen=True, eq=False, repr=False)
class Recipe:
    """Levels, contrasts and learned transforms. It holds no rows."""

    response: str
    layout: Layout
    columns: dict[str, Hashable]  # the factors that are just a column
    expressions: dict[str, Expression]  # the others; see their `stateful` and `whole_column`
    constant: Floats | None  # c with matrix @ c == 1

    @property
    def names(self) -> tuple[str, ...]:
        return self.layout.names

    @property
    def factors(self) -> tuple[Factor, ...]:
        return tuple(self.layout.factors.values())

    @cached_property
    def terms(self) -> dict[str, slice]:
        slices, start = {}, 0
        for term, subterms in self.layout.terms.items():
            stop = subterms[-1].stop if subterms else start
            slices[term_name(term)] = slice(start, stop)
            start = stop
        return slices

    def columns_of(self, name: str) -> Ints:
        """The columns of a term, or one column, however the user spells it."""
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

    def build(
        self, new: Any, level_weights: Floats
    ) -> tuple[Floats, "pd.Index[Any]", tuple[str, ...]]:
        """The matrix for new rows, their index, and notes. A row that lacks a value is all NaN."""
        table = Table(as_frame(new))
        block, usable = self.read(table, {*self.columns, *self.expressions})
        weights, shares, notes = self._by_factor(level_weights), {}, []
        for code in self.layout.factors if usable.any() else ():
            found = block.values[code]
            assert isinstance(found, Levels)
            matched = block.values[code] = self.match_levels(found)
            if labels := new_labels(found, matched.values):
                shares[code] = weights[code] / weights[code].sum()
                notes.append(
                    f"{code} has levels that the fit never saw ({some(labels)}) in "
                    f"{counted((matched.values == NEW).sum(), 'row')}. They get the average "
                    "prediction over the known levels."
                )
        if usable.all() and usable.any():
            matrix = assemble(self.layout, self.layout.subterms(), block, shares)
        else:
            matrix = np.full((len(table), len(self.names)), np.nan, order="F")
            if usable.any():
                matrix[usable] = assemble(self.layout, self.layout.subterms(), block, shares)
        return matrix, table.index, tuple(notes)

    def read(self, table: Table, codes: Collection[str]) -> tuple[Complete, Mask]:
        """Some factors on the rows of a table that have them all, and which rows those are."""
        columns = {code: self.columns[code] for code in codes if code in self.columns}
        expressions = {code: self.expressions[code] for code in codes if code not in columns}
        for code, expression in expressions.items():
            if expression.whole_column:
                raise RegcvError(
                    f"{code} was computed from the whole column, so it cannot be reproduced on new "
                    "rows. Store it as a column of both frames, or use center(), standardize() or "
                    "fixed numbers in its place."
                )
        for code in columns.keys() & self.layout.factors.keys():
            expressions[code] = column_expression(code, columns.pop(code))
        sample = evaluate(table, columns, expressions, self.interpret)
        usable = sample.complete()
        block = sample.block(usable)
        for code, expression in expressions.items():
            if expression.stateful and usable.any():
                result = expression.apply(sample.inputs(code, block.rows))
                block.values[code] = finite(code, self.interpret(code, result))
        return block, usable

    def interpret(self, code: str, result: Any) -> Value:
        """A factor's result as the kind of value that it was when the model was built."""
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
        """Levels renumbered as the model's, with -1 for a new one."""
        levels = self.layout.factors[found.name].levels
        labels = np.fromiter(levels, dtype=object, count=len(levels))
        return replace(found, values=match(found, labels), labels=labels)

    def average_unseen(self, coefs: Floats, level_weights: Floats) -> Floats:
        """Coefficients (..., q) that give a level of weight 0 the seen levels' mean prediction."""
        if level_weights.all():
            return coefs
        weights = self._by_factor(level_weights)
        return self._pieces.average(coefs, {c: w for c, w in weights.items() if not w.all()})

    def alias_blocks(self) -> list[tuple[slice, Floats]]:
        """For each subterm with a categorical factor, its columns and the norm of its effects."""
        return list(self._alias_blocks)

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def _by_factor(self, level_weights: Floats) -> dict[str, Floats]:
        weights, start = {}, 0
        for code, factor in self.layout.factors.items():
            weights[code] = level_weights[start : start + len(factor.levels)]
            start += len(factor.levels)
        return weights

    @cached_property
    def _pieces(self) -> unseen.Pieces:
        return unseen.Pieces(self.layout)

    @cached_property
    def _alias_blocks(self) -> list[tuple[slice, Floats]]:
        blocks = unseen.alias_blocks(self.layout)
        for i, (block, root) in enumerate(blocks):
            # Where a term stands in for the intercept, its common level is no part of its effects.
            if self.constant is not None and (level := root @ self.constant[block]).any():
                blocks[i] = block, root - np.outer(level, level @ root) / (level @ level)
        return blocks

    @cached_property
    def _spellings(self) -> dict[bool, dict[frozenset[str], list[str]]]:
        """Terms by their factors without spacing and Q(), and then without C() too."""
        spellings: dict[bool, dict[frozenset[str], list[str]]] = {False: {}, True: {}}
        for loose, known in spellings.items():
            for term in self.layout.terms:
                key = frozenset(_plain(code, loose) for code in term)
                known.setdefault(key, []).append(term_name(term))
        return spellings


def _split(name: str) -> Term:
    try:
        return tuple("".join("\0" if t == ":" else t for t in tokenize(name)).split("\0"))
    except RegcvError:
        return (name,)


def _plain(code: str, loose: bool) -> str:
    code = code.strip()
    if loose and (boxed := re.fullmatch(rf"C\(\s*(Q\((?:{QUOTED})\)|\w+)\s*(,.*)?\)", code)):
        code = boxed[1]
    if quoted := re.fullmatch(rf"Q\(\s*({QUOTED}|\d+)\s*\)", code):
        return quoted[1] if quoted[1].isdecimal() else quoted[1][1:-1]
    return "".join(code.split()).replace("'", '"') if "(" in code else code
