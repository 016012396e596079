"""A model's numbers, and the terms in them that each training set learns again."""

from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from regcv.arrays import Codes, Floats, Ints, Invariance
from regcv.formula.bridge import design_info
from regcv.formula.evaluation import Complete, finite
from regcv.formula.frames import Table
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


@dataclass(frozen=True, eq=False, repr=False)
class Design:
    """A model's numbers on the n rows that it can use."""

    matrix: Floats  # (n, q), Fortran order
    response: Floats  # (n,)
    weights: Floats | None  # (n,), positive
    rows: Ints  # (n,) positions in the frame as passed
    index: "pd.Index[Any]"
    keys: dict[str, Codes]  # by role
    level_codes: tuple[Ints, ...]  # (n,) for each of `recipe.factors`
    dropped: dict[str, int]  # by variable; a row counts under each that it lacks
    notes: tuple[str, ...]
    classes: tuple[Any, Any] | None  # negative, positive
    recipe: Recipe
    beyond_row: tuple[str, ...]  # the factors whose value in a row depends on other rows
    _variables: tuple[Hashable, ...]
    _block: Complete  # has the values of the factors that share a term with a stateful one
    _inputs: dict[str, dict[int, Any]]  # of the stateful factors
    _relearned: dict[Invariance, list[Term]] = field(default_factory=dict)

    def relearned(self, invariance: Invariance) -> tuple[str, ...]:
        """The terms that must be learned again on each training set.

        `invariance` says what the fit depends on: only the columns' "span", only each column up to
        shift and "scale", or the columns as they are ("none").
        """
        return tuple(term_name(term) for term in self._terms(invariance))

    def relearn(self, train: Ints, invariance: Invariance) -> tuple[Ints, Floats]:
        """Those terms' column numbers, and their values on all rows when learned on `train`."""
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

    def model_inputs(self) -> tuple[Any, pd.DataFrame]:
        """A patsy `DesignInfo` and the rows used, for a formula-aware statsmodels model."""
        table = self._block.table
        frame = table.frame.take([table.position(name) for name in self._variables], axis=1)
        for j, dtype in enumerate(frame.dtypes):
            if not isinstance(dtype, np.dtype) or dtype.kind == "O":
                frame.isetitem(j, plain(frame.iloc[:, j], exact=True).array)
        for name, vector in table.vectors.items():
            if vector.ndim == 1:
                frame[name] = vector.array
        return design_info(self.recipe), take(frame, self._block.rows)

    def __getstate__(self) -> dict[str, Any]:
        """The state without the columns of the frame that the formula does not read."""
        old = self._block.table
        table = Table(
            old.frame.take([old.position(v) for v in self._variables], axis=1), old.vectors
        )
        plain = {code: table.position(self.recipe.columns[code]) for code in self._block.plain}
        return {**vars(self), "_block": replace(self._block, table=table, plain=plain)}

    def _terms(self, invariance: Invariance) -> list[Term]:
        if invariance not in self._relearned:
            recipe = self.recipe
            drifts = {code: recipe.expressions[code].drift for code in self._inputs}
            self._relearned[invariance] = terms_to_relearn(
                recipe.layout, drifts, invariance, recipe.constant is not None
            )
        return self._relearned[invariance]
