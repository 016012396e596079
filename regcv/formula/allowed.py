"""The fixed list of functions and methods that the formula of a saved model may use.

A file may come from anyone, so its code is checked against this list before any of it is run.
Nothing here reads or writes files, imports a module, or calls a function that is named in a string
(which is why `apply`, `agg`, `transform`, `pipe`, `eval` and `format` are absent). Saved models
depend on these names, so one may be added but never removed.
"""

import ast
from collections.abc import Collection, Hashable, Mapping
from types import ModuleType
from typing import Any

import numpy as np
import pandas as pd

from regcv.formula.scope import BUILT_IN

_FORMULA = "C I offset bs cr cc te poly center standardize abs round min max range list"
_TYPES = "bool float int str"
_NUMPY = """where select clip round around digitize interp isin isclose nan_to_num sinc array
    asarray arange linspace column_stack pi e inf nan int8 int16 int32 int64 float32 float64
    mean median std var min max sum quantile percentile nanmean nanmedian nanstd nanmin nanmax
    nanquantile nanpercentile"""
_PANDAS = """cut isna isnull notna notnull to_datetime to_numeric to_timedelta Categorical Period
    Timedelta Timestamp"""
_METHODS = """abs add sub mul div truediv floordiv mod pow eq ne lt le gt ge between clip round
    astype isin map replace where mask fillna isna isnull notna notnull combine_first values
    to_numpy any all mean median std var min max sum quantile cat codes
    str lower upper title casefold strip lstrip rstrip startswith endswith contains match fullmatch
    len slice split get zfill normalize join
    dt year quarter month day hour minute second weekday dayofweek day_of_week dayofyear
    day_of_year days_in_month day_name month_name isocalendar week date days seconds total_seconds
    is_month_start is_month_end is_quarter_start is_quarter_end is_year_start is_year_end
    floor ceil to_period tz_convert tz_localize"""

METHODS = frozenset(_METHODS.split())
FUNCTIONS: dict[str, Any] = {
    "np": np,
    "pd": pd,
    **{name: BUILT_IN[name] for name in f"{_FORMULA} {_TYPES}".split()},
    **{f"np.{name}": value for name, value in vars(np).items() if isinstance(value, np.ufunc)},
    **{f"np.{name}": getattr(np, name) for name in _NUMPY.split()},
    **{f"pd.{name}": getattr(pd, name) for name in _PANDAS.split()},
}
_NAMES = {id(value): name for name, value in reversed(FUNCTIONS.items())}
_PLAIN_SYNTAX = (
    *(ast.BinOp, ast.UnaryOp, ast.Compare, ast.operator, ast.unaryop, ast.cmpop, ast.keyword),
    *(ast.Constant, ast.List, ast.Tuple, ast.Set, ast.Dict, ast.Subscript, ast.Slice, ast.Load),
)


def listed_name(value: Any) -> str | None:
    """Return the name under which `FUNCTIONS` lists this function or module, or None."""
    return _NAMES.get(id(value))


def first_forbidden(
    node: ast.AST, variables: Collection[Hashable], values: Mapping[str, Any]
) -> str | None:
    """Return the text of the first part of some code that is not allowed, or None if all is.

    A name must be one of the data's `variables`, or have one of `values`, which are plain data or
    members of `FUNCTIONS`.
    """
    parts = list(ast.iter_child_nodes(node))
    if isinstance(node, ast.Name):
        has_value = node.id in values and not isinstance(values[node.id], ModuleType)
        return None if node.id in variables or has_value else node.id
    if isinstance(node, ast.Attribute):
        owner = values.get(node.value.id) if isinstance(node.value, ast.Name) else None
        if isinstance(owner, ModuleType):
            return None if f"{listed_name(owner)}.{node.attr}" in FUNCTIONS else ast.unparse(node)
        if node.attr not in METHODS:
            return f".{node.attr}"
    elif isinstance(node, ast.Call):
        if isinstance(node.func, ast.Name):
            if node.func.id not in ("Q", "lag", "lead") and not callable(values.get(node.func.id)):
                return f"{node.func.id}()"
            parts.remove(node.func)
        elif not isinstance(node.func, ast.Attribute):
            return ast.unparse(node.func)
    elif not isinstance(node, _PLAIN_SYNTAX):
        return ast.unparse(node)
    return next(filter(None, (first_forbidden(part, variables, values) for part in parts)), None)
