"""A recipe as JSON data, and back.

Every later release must read what is written here. So it holds the formula's own text and plain
facts, and nothing about how this release runs them:

    response    the code of the response
    terms       a list of factor codes for each term, in column order; [] is the intercept
    offsets     the codes of the offsets
    categorical the codes of the categorical factors, in the order that level weights follow
    columns     the names of the design's columns
    constant    the combination of those columns that equals 1, or null
    variables   for each column that new rows need: its `name`, and its `type` if that matters
    spacings    how the fitted dates of lags were spaced: a `unit`, `start` and `step`, or `times`
    factors     for each code, an object with those of these entries that apply:
        column      the variable that the factor merely names; or else
        expression  the code to run, which differs from the factor's own in having no contrasts
        values      the value of each other name in it: plain data, or {"function": "np.log"}
        time        the variable that lag() and lead() use unless they name another
        spacings    for each lag from the left, the position of its spacing, or null
        transforms  what center(), bs() and the like learned, in the order of their closing brackets
        statistics  the values of parts such as x.median() beside a transform; `position` counts,
                    from the left, the largest parts that read a variable and hold no transform
        width       the number of columns of a numeric factor, if not 1
        levels      the levels of a categorical factor
        reference   the position of the level that has no dummy; or else
        contrasts   the "full" and "reduced" codings in use, each a `matrix` and its `suffixes`

Labels and values are written as `encoding` describes.
"""

import ast
from collections.abc import Hashable, Mapping
from dataclasses import asdict, replace
from typing import Any

import numpy as np
import patsy
from patsy.mgcv_cubic_splines import CC, CR, TE

from regcv.errors import RegcvError
from regcv.formula.allowed import FUNCTIONS, first_forbidden, listed_name
from regcv.formula.dtypes import ColumnType
from regcv.formula.encoding import decode, decode_labels, encode, encode_labels
from regcv.formula.expression import Expression
from regcv.formula.lags import Argument, lags_in, lags_of
from regcv.formula.layout import Factor, lay_out
from regcv.formula.naming import spell
from regcv.formula.program import Program
from regcv.formula.recipe import Recipe
from regcv.formula.scope import Captured
from regcv.formula.spacing import DATE_UNITS, EvenSpacing, Spacing, UnevenSpacing
from regcv.formula.syntax import translate
from regcv.formula.table import stored
from regcv.formula.transforms import BSpline, Center, OrthogonalPolynomial, Standardize
from regcv.formula.values import C, Levels
from regcv.linalg.coding import Dummies

__all__ = ["decode_labels", "encode_labels", "recipe_from_data", "recipe_to_data"]

# For each transform, its class, and the attribute that holds each saved entry.
_TRANSFORMS: dict[str, tuple[type, dict[str, str]]] = {
    "center": (Center, {"mean": "mean"}),
    "standardize": (Standardize, {"mean": "mean", "deviation": "deviation"}),
    "poly": (
        OrthogonalPolynomial,
        {"degree": "degree", "raw": "raw", "mean": "mean", "first": "level", "recurrence": "steps"},
    ),
    "bs": (BSpline, {"degree": "degree", "knots": "knots", "columns_left_out": "first"}),
    "cr": (CR, {"knots": "_all_knots", "constraints": "_constraints"}),
    "cc": (CC, {"knots": "_all_knots", "constraints": "_constraints"}),
    "te": (TE, {"constraints": "_constraints"}),
}


def recipe_to_data(recipe: Recipe) -> dict[str, Any]:
    """A recipe as data for `json.dumps`. A formula with the user's own functions is refused."""
    layout = recipe.layout
    factors: dict[str, dict[str, Any]] = {
        code: {"column": encode(name)} for code, name in recipe.columns.items()
    }
    expressions = recipe.expressions | recipe.offsets
    times = dict.fromkeys(lag.calendar.time for lag in lags_of(expressions.values()))
    spaced = {time: j for j, time in enumerate(t for t in times if t in recipe.spacings)}
    for code, expression in expressions.items():
        factors[code] = _expression_to_data(expression)
        positions = [spaced.get(lag.calendar.time) for lag in lags_in(expression.program)]
        if any(j is not None for j in positions):
            factors[code]["spacings"] = positions
    for code, width in layout.widths.items():
        factors[code]["width"] = width
    for code, factor in layout.factors.items():
        factors[code] |= _factor_to_data(factor)
    variables = []
    for name in sorted(recipe.variables, key=str):
        variables.append({"name": encode(name)})
        if (kind := recipe.column_types.get(name)) is not None:
            variables[-1]["type"] = asdict(kind) | {"categories": encode_labels(kind.categories)}
    return {
        "response": recipe.response,
        "terms": [list(term) for term in layout.terms],
        "offsets": list(recipe.offsets),
        "categorical": list(layout.factors),
        "columns": list(layout.names),
        "constant": None if recipe.constant is None else recipe.constant.tolist(),
        "variables": variables,
        "factors": factors,
    } | ({"spacings": [_spacing_to_data(recipe.spacings[t]) for t in spaced]} if spaced else {})


def recipe_from_data(data: Any) -> Recipe:
    """The recipe that `recipe_to_data` wrote. Its code is checked before any of it is run."""
    try:
        return _recipe(data)
    except (ArithmeticError, AttributeError, LookupError, RecursionError, TypeError) as error:
        raise _damaged(f"{type(error).__name__}: {error}") from error
    except (SyntaxError, ValueError, patsy.PatsyError) as error:
        raise _damaged(str(error)) from error


def _damaged(cause: str) -> RegcvError:
    return RegcvError(f"its formula is damaged or not from regcv ({cause})")


def _recipe(data: Any) -> Recipe:
    variables = {decode(variable["name"]): variable.get("type") for variable in data["variables"]}
    types = {
        name: ColumnType(**kind | {"categories": tuple(decode(kind["categories"]))})
        for name, kind in variables.items()
        if kind is not None
    }
    terms = [tuple(term) for term in data["terms"]]
    codes = dict.fromkeys(code for term in terms for code in term)
    if codes.keys() | data["offsets"] != data["factors"].keys():
        raise ValueError("its terms and its factors differ")
    columns, expressions, levels, widths = {}, {}, {}, {}
    saved_spacings = [_spacing(entry) for entry in data.get("spacings", [])]
    spacings: dict[Argument | None, Spacing] = {}
    for code, factor in data["factors"].items():
        if "column" in factor:
            columns[code] = decode(factor["column"])
        else:
            expressions[code] = _expression(code, factor, variables)
        if "spacings" in factor:
            pairs = zip(lags_in(expressions[code].program), factor["spacings"], strict=True)
            spacings |= {lag.calendar.time: saved_spacings[j] for lag, j in pairs if j is not None}
        if "width" in factor:
            widths[code] = int(factor["width"])
        if "levels" in factor:
            labels = decode_labels(factor["levels"])
            if "contrasts" in factor:
                contrast = _SavedContrast(factor["contrasts"])
            else:
                contrast = patsy.Treatment(labels[factor["reference"]])
            levels[code] = Levels(code, np.empty(0, np.intp), labels, contrast)
    offsets = {code: expressions.pop(code) for code in data["offsets"]}
    if sorted(data["categorical"]) != sorted(levels):
        raise ValueError("its list of categorical factors is wrong")
    layout = lay_out(terms, {code: levels[code] for code in data["categorical"]}, widths, 1)
    constant = None if data["constant"] is None else np.array(data["constant"], float)
    q = len(layout.names)
    if len(data["columns"]) != q or (constant is not None and constant.shape != (q,)):
        raise ValueError(f"its terms make {q} columns, but it lists another number")
    layout = replace(layout, names=tuple(map(str, data["columns"])))
    response = str(data["response"])
    return Recipe(response, layout, columns, expressions, constant, offsets, types, (), spacings)


def _spacing_to_data(spacing: Spacing) -> dict[str, Any]:
    if isinstance(spacing, EvenSpacing):
        return asdict(spacing)
    return {"times": encode_labels(spacing.times)}


def _spacing(data: Any) -> Spacing:
    if "times" in data:
        return UnevenSpacing(decode_labels(data["times"]))
    if data["unit"] not in (*DATE_UNITS, "number") or not data["step"] > 0:
        raise ValueError("the spacing of its dates is wrong")
    return EvenSpacing(data["unit"], float(data["start"]), float(data["step"]))


def _factor_to_data(factor: Factor) -> dict[str, Any]:
    """The levels of a categorical factor, and how they are coded."""
    data: dict[str, Any] = {"levels": encode_labels(factor.levels)}
    if all(isinstance(coding, Dummies) for coding in factor.codings.values()):
        return data | {"reference": getattr(factor.codings.get(False), "reference", 0)}
    data["contrasts"] = {
        "full" if full else "reduced": {"matrix": c.matrix.tolist(), "suffixes": c.suffixes}
        for full, c in factor.codings.items()
    }
    return data


class _SavedContrast:
    """Saved contrast matrices, with the methods that patsy asks of a contrast."""

    def __init__(self, codings: Mapping[str, Any]) -> None:
        self._codings = codings

    def code_with_intercept(self, levels: Any) -> Any:
        return self._matrix(**self._codings["full"])

    def code_without_intercept(self, levels: Any) -> Any:
        return self._matrix(**self._codings["reduced"])

    @staticmethod
    def _matrix(matrix: list[list[float]], suffixes: list[str]) -> Any:
        return patsy.ContrastMatrix(np.array(matrix, float), suffixes)


def _expression_to_data(expression: Expression) -> dict[str, Any]:
    code, program = expression.code, expression.program
    if expression.whole_column:
        raise RegcvError(
            f"{code} was computed from the whole column, so a saved model could not reproduce it "
            "on new rows. Make it a column of the data, or use center(), standardize(), lag() or "
            "fixed numbers in its place."
        )
    simplifier = _Simplifier(program)
    tree = simplifier.visit(ast.parse(program.code, mode="eval").body)
    names = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}
    values = {name: value for name, value in simplifier.values.items() if name in names}
    own = [name for name, value in values.items() if callable(value) and not listed_name(value)]
    if forbidden := next(iter(own), None) or first_forbidden(tree, simplifier.variables, values):
        raise RegcvError(
            f"{code} uses {forbidden}, which is not among the functions that a saved model may "
            "run. Compute it as a column of the data, both before fitting and before predicting; "
            "or keep the result with pickle, if only you will load it."
        )
    data = {
        "expression": ast.unparse(tree),
        "values": {name: _value_to_data(value) for name, value in values.items()},
        "time": encode(program.time),
        "transforms": [_transform_to_data(t) for _, t in sorted(expression.transforms.items())],
        "statistics": [
            {"position": j, "value": encode(v)} for j, v in expression.constants.items()
        ],
    }
    return {entry: value for entry, value in data.items() if value not in (None, [], {})}


def _expression(code: str, data: Any, variables: Mapping[Hashable, Any]) -> Expression:
    values = {name: _value(value) for name, value in data.get("values", {}).items()}
    if not all(name.isidentifier() and not name.startswith("__") for name in values):
        raise ValueError(f"{code} has a value without a proper name")
    tree = ast.parse(data["expression"], mode="eval").body
    if forbidden := first_forbidden(tree, variables, values):
        raise ValueError(f"{code} uses {forbidden}, which a saved model may not run")
    program = translate(data["expression"], variables, values, decode(data.get("time")))
    for name, value in program.scope.items():  # a name in quotes may have found a built-in
        if name not in values or (callable(value) and not listed_name(value)):
            raise ValueError(f"{code} uses {name}, which a saved model may not run")
    return Expression(
        code,
        program,
        constants=Captured({s["position"]: decode(s["value"]) for s in data.get("statistics", [])}),
        transforms=Captured(enumerate(map(_transform, data.get("transforms", [])))),
    )


class _Simplifier(ast.NodeTransformer):
    """Rewrites a factor's code so that every name in it is a variable or has a plain value."""

    def __init__(self, program: Program) -> None:
        self.variables, self.values = stored(program.variables), dict(program.scope)

    def visit(self, node: ast.AST) -> Any:
        if isinstance(node, ast.Attribute | ast.Subscript | ast.Call):
            text = ast.unparse(node)  # such as settings.cutoff, which was captured by its value
            if text in self.variables:
                return ast.parse(spell(text), mode="eval").body
            if text in self.values:
                name = f"saved_value_{len(self.values)}"
                self.values[name] = self.values[text]
                return ast.Name(name, ast.Load())
        # A contrast is saved as its matrix, so the code that made it is not needed.
        if isinstance(node, ast.Call) and self.values.get(getattr(node.func, "id", "")) is C:
            node.args[1:2] = [ast.Constant(None)] if len(node.args) > 2 else []
            node.keywords = [keyword for keyword in node.keywords if keyword.arg != "contrast"]
        return self.generic_visit(node)


def _value_to_data(value: Any) -> Any:
    name = None if isinstance(value, float) else listed_name(value)
    return encode(value) if name is None else {"function": name}


def _value(data: Any) -> Any:
    is_function = isinstance(data, dict) and "function" in data
    return FUNCTIONS[data["function"]] if is_function else decode(data)


def _transform_to_data(transform: Any) -> dict[str, Any]:
    kind = next(kind for kind, (cls, _) in _TRANSFORMS.items() if type(transform) is cls)
    entries = _TRANSFORMS[kind][1].items()
    learned = {entry: encode(getattr(transform, name, None)) for entry, name in entries}
    return {"transform": kind, **learned}


def _transform(data: Any) -> Any:
    cls, entries = _TRANSFORMS[data["transform"]]
    transform = cls()
    for entry, name in entries.items():
        setattr(transform, name, decode(data[entry]))
    return transform
