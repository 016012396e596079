"""A recipe as patsy's `DesignInfo`, from which statsmodels learns the terms of a model."""

import re
from collections import OrderedDict
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd
import patsy

from regcv.arrays import Floats, Ints, Mask
from regcv.errors import RegcvError
from regcv.formula.frames import as_frame
from regcv.formula.layout import Layout, term_name
from regcv.formula.naming import some
from regcv.formula.recipe import Recipe
from regcv.formula.table import Table
from regcv.formula.terms import tokenize
from regcv.formula.values import MISSING, Levels, new_labels


def design_info(
    recipe: Recipe, columns: Ints | None = None, refusal: str | None = None
) -> "_DesignInfo":
    """Describe the terms of a recipe to statsmodels, as a patsy `DesignInfo`.

    With `columns`, which are ascending, only those design columns are described. A term that keeps
    only some of its columns becomes one numeric variable with the term's name. With a `refusal`,
    the terms can be listed and tested, but evaluating them raises RegcvError with that message.
    """
    layout = recipe.layout
    kept = np.zeros(len(layout.names), bool)
    kept[slice(None) if columns is None else columns] = True
    factors = {
        code: _Factor(code, recipe, refusal) for code in [*recipe.columns, *recipe.expressions]
    }
    infos: dict[_Factor, Any] = {}
    codings = OrderedDict()
    for term, subterms in layout.terms.items():
        name = term_name(term)
        own = kept[recipe.terms[name]]
        if own.all():
            infos |= {factors[code]: _factor_info(factors[code], layout) for code in term}
            codings[_Term([factors[code] for code in term])] = [
                patsy.SubtermInfo(
                    [factors[code] for code in subterm.factors],
                    {
                        factors[code]: _contrast(layout.factors[code].codings[full])
                        for code, full in subterm.full.items()
                    },
                    subterm.stop - subterm.start,
                )
                for subterm in subterms
            ]
        elif own.any():
            part, width = _PartOfTerm(name, recipe, refusal, own), int(own.sum())
            infos[part] = patsy.FactorInfo(part, "numerical", {}, num_columns=width)
            codings[_Term([part])] = [patsy.SubtermInfo([part], {}, width)]
    return _DesignInfo(list(compress(layout.names, kept)), infos, codings)


def linear_restrictions(given: Any, names: list[str]) -> tuple[Floats, Floats]:
    """Return the matrix R and the vector q of linear restrictions R b = q on the coefficients.

    `given` is text such as "x1 = x2", a matrix or a pair of arrays. `names` names the coefficients.
    """
    found = patsy.DesignInfo(names).linear_constraint(given)
    return found.coefs, found.constants[:, 0]


def has_all_terms(spec: Any, formula: str) -> bool:
    """Whether the terms of a statsmodels model are all those that its `formula` names."""
    if isinstance(spec, patsy.DesignInfo):
        return len(spec.terms) == len(patsy.ModelDesc.from_formula(formula).rhs_termlist)
    # formulaic's spec holds its terms as a formula, whose class parses text.
    parse = type(spec.formula).from_spec
    return "." in tokenize(formula) or len(spec.terms) == len(parse(formula).rhs)


def captured_variables(spec: Any) -> dict[str, Any]:
    """Return, by name, the user's variables that a statsmodels model's formula refers to.

    Only patsy keeps them, so the dict is empty for a model that formulaic built.
    """
    infos = spec.factor_infos.values() if isinstance(spec, patsy.DesignInfo) else ()
    return {
        name: namespace[name]
        for info in infos
        for name in re.findall(r"\w+", info.factor.code)
        if name in (namespace := info.state["eval_env"].namespace)
    }


def _contrast(coding: Any) -> Any:
    return patsy.ContrastMatrix(coding.matrix, coding.suffixes)


def _factor_info(factor: "_Factor", layout: Layout) -> Any:
    if factor.code in layout.factors:
        levels = layout.factors[factor.code].levels
        return patsy.FactorInfo(factor, "categorical", {}, categories=levels)
    return patsy.FactorInfo(factor, "numerical", {}, num_columns=layout.widths.get(factor.code, 1))


class _DesignInfo(patsy.DesignInfo):  # type: ignore[misc]
    """patsy's `DesignInfo`, with two attributes that statsmodels expects under formulaic."""

    get_slice = patsy.DesignInfo.slice

    @property
    def model_spec(self) -> "_DesignInfo":
        return self


class _Term(patsy.Term):  # type: ignore[misc]
    """A term that prints as its name, and whose intercept equals formulaic's "1"."""

    def __str__(self) -> str:
        return self.name()

    def __eq__(self, other: object) -> bool:
        if isinstance(other, patsy.Term):
            return super().__eq__(other)
        return not self.factors and str(other) == "1"

    __hash__ = patsy.Term.__hash__


class _Factor(patsy.EvalFactor):  # type: ignore[misc]
    """A variable of the formula. The recipe evaluates it, so patsy gets regcv's numbers."""

    def __init__(self, code: str, recipe: Recipe, refusal: str | None) -> None:
        self.code, self.origin, self._recipe, self._refusal = code, None, recipe, refusal

    def eval(self, state: Any, data: Any) -> Any:
        if self._refusal is not None:
            raise RegcvError(self._refusal)
        return self._values(data)

    def _values(self, data: Any) -> Any:
        recipe, code = self._recipe, self.code
        frame = data if isinstance(data, pd.DataFrame) else as_frame(data)
        if code in recipe.columns and recipe.columns[code] in frame:
            column = frame[recipe.columns[code]]
            if getattr(column, "dtype", None) == np.float64 and code not in recipe.layout.factors:
                return column.to_numpy()
            frame = pd.DataFrame(column)  # so that the time does not grow with the other columns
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


class _PartOfTerm(_Factor):
    """Stands for a term of which only the columns marked in `kept` are in the model."""

    def __init__(self, name: str, recipe: Recipe, refusal: str | None, kept: Mask) -> None:
        super().__init__(name, recipe, refusal)
        self._kept = kept

    # patsy compares factors by name, and an interaction may use the whole factor of this name.
    def __eq__(self, other: object) -> bool:
        return self is other

    __hash__ = object.__hash__

    def _values(self, data: Any) -> Floats:
        columns = self._recipe.terms[self.code]
        whole = design_info(self._recipe, np.arange(columns.start, columns.stop))
        frame = as_frame(data).reset_index(drop=True)
        matrix = patsy.dmatrix(whole, frame, return_type="dataframe").reindex(frame.index)
        return matrix.to_numpy()[:, self._kept]
