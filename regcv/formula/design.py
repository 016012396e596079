"""The numbers that a model is fitted to, and the terms that each training set learns again."""

from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from regcv.arrays import Codes, Floats, Ints, Invariance
from regcv.formula.evaluation import Complete, finite
from regcv.formula.invariance import terms_to_relearn
from regcv.formula.layout import term_name
from regcv.formula.matrix import assemble
from regcv.formula.recipe import Recipe
from regcv.formula.terms import Term
from regcv.formula.values import (
    Levels,
    plain,
    take,
)
from regcv.linalg.blocks import DesignMatrix


@dataclass(frozen=True, eq=False, repr=False)
class Design:
    """A formula evaluated on the n observations that have everything it needs, in q columns."""

    matrix: DesignMatrix  # (n, q); an array in Fortran order unless some factor term is wide
    response: Floats  # (n,)
    offset: Floats | None  # (n,) the sum of the formula's offset() terms
    weights: Floats | None  # (n,), all positive
    rows: Ints  # (n,) positions in the frame as passed; `counts=` makes them repeat
    index: "pd.Index[Any]"  # the frame's labels for those rows
    keys: dict[str, Codes]  # by role, such as "groups" or "time"
    level_codes: tuple[Ints, ...]  # for each of `recipe.factors`, the (n,) numbers of its levels
    dropped: dict[str, int]  # rows of the frame by what they lack; one row may lack several things
    rows_dropped: int  # rows of the frame that are not used
    notes: tuple[str, ...]
    classes: tuple[Any, Any] | None  # what 0 and 1 stand for in a binary response
    recipe: Recipe
    beyond_row: tuple[str, ...]  # the factors whose value in a row depends on other rows
    _variables: tuple[Hashable, ...]  # the columns and index levels that the formula reads
    _block: Complete  # the values of the factors that share a term with a learned transform
    _inputs: dict[str, dict[int, Any]]  # what each learned transform is applied to
    _relearned: dict[Invariance, list[Term]] = field(default_factory=dict)

    def relearned(self, invariance: Invariance) -> tuple[str, ...]:
        """The names of the terms that must be learned again on each training set.

        `invariance` says what the fit's predictions depend on: only the "span" of the columns,
        each column up to its location and "scale", or the columns exactly as they are ("none").
        """
        return tuple(term_name(term) for term in self._terms(invariance))

    def relearn(self, train: Ints, invariance: Invariance) -> tuple[Ints, DesignMatrix]:
        """Learn the terms that `relearned` names on the observations `train`.

        Returns the numbers of those terms' columns, and their new values on all n observations.
        """
        recipe, terms = self.recipe, self._terms(invariance)
        values, shares = dict(self._block.values), {}
        for code in {code for term in terms for code in term} & self._inputs.keys():
            _, result = recipe.expressions[code].learn(self._inputs[code], train)
            value = values[code] = finite(code, recipe.interpret(code, result))
            if isinstance(value, Levels):
                values[code] = value = recipe.match_levels(value)
                counts = np.bincount(value.values[train] + 1, minlength=len(value.labels) + 1)[1:]
                shares[code] = counts / max(counts.sum(), 1)
        subterms = recipe.layout.subterms(terms)
        columns = np.array([j for sub in subterms for j in range(sub.start, sub.stop)], dtype=int)
        block = replace(self._block, values=values)
        return columns, assemble(recipe.layout, subterms, block, shares)

    def rows_used(self) -> pd.DataFrame:
        """The formula's variables on the rows used, for a formula-aware statsmodels model."""
        table = self._block.table
        frame = table.only(self._variables).frame
        for name in self._variables:
            if name in table and name not in table.positions:  # an index level
                frame[name] = table[name].array
        for j, dtype in enumerate(frame.dtypes):
            if not isinstance(dtype, np.dtype) or dtype.kind == "O":
                frame.isetitem(j, plain(frame.iloc[:, j], exact=True).array)
        for name, vector in table.vectors.items():
            if vector.ndim == 1:
                frame[name] = vector.array
        return take(frame, self._block.rows)

    def __getstate__(self) -> dict[str, Any]:
        """The state without the columns of the frame that the formula does not read."""
        table = self._block.table.only(self._variables)
        plain = {code: table.position(self.recipe.columns[code]) for code in self._block.plain}
        return {**vars(self), "_block": replace(self._block, table=table, plain=plain)}

    def _terms(self, invariance: Invariance) -> list[Term]:
        """The terms that must be learned again, worked out once for each invariance."""
        if invariance not in self._relearned:
            recipe = self.recipe
            variations = {code: recipe.expressions[code].variation for code in self._inputs}
            self._relearned[invariance] = terms_to_relearn(
                recipe.layout, variations, invariance, recipe.constant is not None
            )
        return self._relearned[invariance]
