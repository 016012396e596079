"""A recipe as patsy's own `DesignInfo`, which statsmodels needs to predict and to test terms."""

from collections import OrderedDict
from typing import Any

import numpy as np
import pandas as pd
import patsy

from regcv.arrays import Floats, Ints
from regcv.errors import RegcvError
from regcv.formula.frames import Table, as_frame
from regcv.formula.naming import some
from regcv.formula.recipe import Recipe
from regcv.formula.values import MISSING, Levels, new_labels


def design_info(recipe: Recipe) -> Any:
    layout = recipe.layout
    factors = {code: _Factor(code, recipe) for code in [*recipe.columns, *recipe.expressions]}
    infos = {
        factor: patsy.FactorInfo(factor, "categorical", {}, categories=layout.factors[code].levels)
        if code in layout.factors
        else patsy.FactorInfo(factor, "numerical", {}, num_columns=layout.widths.get(code, 1))
        for code, factor in factors.items()
    }
    codings = OrderedDict(
        (
            patsy.Term([factors[code] for code in term]),
            [
                patsy.SubtermInfo(
                    [factors[code] for code in subterm.factors],
                    {
                        factors[code]: patsy.ContrastMatrix(*layout.factors[code].codings[full])
                        for code, full in subterm.full.items()
                    },
                    subterm.stop - subterm.start,
                )
                for subterm in subterms
            ],
        )
        for term, subterms in layout.terms.items()
    )
    return patsy.DesignInfo(list(layout.names), infos, codings)


def design_info_of(recipe: Recipe, columns: Ints, level_weights: Floats) -> Any:
    """For only some columns, which need not make whole terms, and so count as one factor."""
    factor = _Columns(recipe, columns, level_weights)
    info = patsy.FactorInfo(factor, "numerical", {}, num_columns=len(columns))
    coding = OrderedDict({patsy.Term([factor]): [patsy.SubtermInfo([factor], {}, len(columns))]})
    return patsy.DesignInfo([recipe.names[j] for j in columns], {factor: info}, coding)


class _Columns(patsy.EvalFactor):  # type: ignore[misc]
    def __init__(self, recipe: Recipe, columns: Ints, level_weights: Floats) -> None:
        self.code, self.origin = "selected columns", None
        self._recipe, self._columns, self._level_weights = recipe, columns, level_weights

    def eval(self, state: Any, data: Any) -> Any:
        return self._recipe.build(data, self._level_weights)[0][:, self._columns]


class _Factor(patsy.EvalFactor):  # type: ignore[misc]
    """A factor that patsy has the recipe evaluate, so that both give the same numbers."""

    def __init__(self, code: str, recipe: Recipe) -> None:
        self.code, self.origin, self._recipe = code, None, recipe

    def eval(self, state: Any, data: Any) -> Any:
        recipe, code = self._recipe, self.code
        frame = data if isinstance(data, pd.DataFrame) else as_frame(data)
        if code in recipe.columns and recipe.columns[code] in frame:
            column = frame[recipe.columns[code]]
            if getattr(column, "dtype", None) == np.float64 and code not in recipe.layout.factors:
                return column.to_numpy()
            frame = pd.DataFrame(column)  # a table of every column for each factor is quadratic
        block, usable = recipe.read(Table(frame), [code])
        if code not in recipe.layout.factors:
            numbers = np.full((len(frame), recipe.layout.widths.get(code, 1)), np.nan)
            if usable.any():
                numbers[usable] = block[code]
            return numbers
        codes = np.full(len(frame), MISSING)
        if usable.any():
            found = block[code]
            assert isinstance(found, Levels)
            codes[usable] = matched = recipe.match_levels(found).values
            if labels := new_labels(found, matched):
                raise RegcvError(
                    f"{code} has levels that the fit never saw ({some(labels)}). The result's own "
                    "predict() gives them the average over the known levels."
                )
        levels = pd.Index(recipe.layout.factors[code].levels, dtype=object, tupleize_cols=False)
        return pd.Categorical.from_codes(np.maximum(codes, -1), levels)
