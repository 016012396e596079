"""Weights, and the columns of labels that steer the splits: groups, folds, time and the like."""

import re
from collections.abc import Hashable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype, is_hashable, is_list_like

from regcv.arrays import Codes, Floats, Ints
from regcv.errors import RegcvError
from regcv.formula.frames import Table, aligned, as_frame
from regcv.formula.naming import counted, no_such_column, some
from regcv.formula.values import (
    NUMERIC,
    TEMPORAL,
    as_levels,
    as_numbers,
    match,
    python_labels,
    take,
    without_unused,
)

OUTER = "outer "  # before the role of a key that only nested CV's outer scheme reads
_YEAR_FIRST = re.compile(r"\d{4}(-?Q[1-4]|-?W\d\d|M\d\d)")  # these sort as text


def read_weights(table: Table, given: Any) -> tuple[str, Floats]:
    """The weights' name and values, with NaN where one is missing."""
    name, column = _column(table, "weights", given)
    weights = as_numbers(name, column)[:, 0]
    invalid = (weights < 0) | np.isinf(weights)
    if invalid.any():
        raise RegcvError(
            f"Weights must be finite and not negative, but {name!r} has "
            f"{some(weights[invalid].tolist(), 3)} in {counted(int(invalid.sum()), 'row')} "
            f"(index {some(table.index[invalid].tolist(), 3)})."
        )
    return name, weights


def read_key(table: Table, role: str, given: Any) -> Codes:
    """A key on every row, with a negative code where it is missing."""
    role = role.removeprefix(OUTER)
    name, column = _column(table, role, given)
    ordered = isinstance(column.dtype, pd.CategoricalDtype) and column.dtype.ordered
    if isinstance(column.dtype, pd.CategoricalDtype) and role in ("time", "holdout"):
        column = column if ordered and role == "time" else column.astype(object)
    levels = as_levels(name, column)
    key = Codes(name, levels.values, levels.labels)
    if role == "time" and not ordered:
        return _chronological(key)
    if role == "holdout":
        labels = python_labels(key.labels)
        if not set(labels) <= {0, 1}:
            raise RegcvError(
                f"The holdout column {name!r} must be True for test rows and False for the rest, "
                f"but it holds {some(labels)}. Make one with data[{name!r}] == {labels[-1]!r}."
            )
        return replace(key, labels=key.labels.astype(bool))
    return key


def read_keys(frame: pd.DataFrame, keys: Mapping[str, Any], rows: Ints) -> dict[str, Codes]:
    """More keys for the rows of a design that is already built, none of which may lack them."""
    found = {role: take(read_key(Table(frame), role, given), rows) for role, given in keys.items()}
    for key in found.values():
        if missing := int(np.count_nonzero(key.values < 0)):
            raise RegcvError(
                f"{key.name!r} is missing in {counted(missing, 'row')} that the model used. Fill "
                "those in, or drop the rows before the first call."
            )
    return {role: without_unused(key) for role, key in found.items()}


def key_codes(new: Any, key: Codes) -> Ints:
    """Each new row's position among a key's labels: -1 for a new label, -2 for a missing one."""
    table = Table(as_frame(new))
    names: list[Hashable] = [*table.positions, *table.index.names]
    found = [name for name in names if name is not None and str(name) == key.name]
    if not found:
        raise RegcvError(no_such_column(key.name, table.positions))
    return match(as_levels(*_column(table, key.name, found[0])), key.labels)


def _column(table: Table, role: str, given: Any) -> tuple[str, "pd.Series[Any]"]:
    if is_hashable(given) and given in table.positions:
        return str(given), table[given]
    if is_list_like(given):
        few = isinstance(given, list | tuple) and 0 < len(given) != len(table)
        if few and all(is_hashable(name) and name in table.positions for name in given):
            raise RegcvError(
                f"{role} takes one column, not the list {given!r}. Name one, and put any other in "
                "the formula with C(); or make a column that combines them."
            )
        column = aligned(role, given, table.index)
        if column.ndim != 1:
            raise RegcvError(f"{role} must be one column, but it has shape {column.shape}.")
        own = role == "absorb" and getattr(given, "name", None) is not None  # predict looks for it
        return str(given.name) if own else role, column
    if given in table.index.names:
        level = table.index.get_level_values(table.index.names.index(given))
        return str(given), pd.Series(level, index=table.index)
    levels = [name for name in table.index.names if name is not None]
    raise RegcvError(f"{role}={given!r}: {no_such_column(given, [*table.positions, *levels])}")


def _chronological(key: Codes) -> Codes:
    kind = infer_dtype(key.labels)
    if kind in NUMERIC or kind in TEMPORAL:
        return key
    labels = python_labels(key.labels)
    if kind == "string":
        shapes = {re.sub(r"\d", "0", label) for label in labels}
        if len(shapes) == 1 and all(_YEAR_FIRST.fullmatch(label) for label in labels):
            return key
        dates = pd.to_datetime(labels, format="ISO8601", utc=True, errors="coerce")
        if not dates.hasnans:
            codes, distinct = dates.tz_localize(None).factorize(sort=True)
            return Codes(key.name, np.append(codes, [-1, -1])[key.values], np.asarray(distinct))
        labels = [label for label, bad in zip(labels, dates.isna(), strict=True) if bad]
    raise RegcvError(
        f"The order in time of {key.name!r} is not clear from {some(labels, 3)}. Convert it with "
        f'pd.to_datetime(data[{key.name!r}], format="%d/%m/%Y") or whichever format it has, with '
        "pd.to_numeric, or to an ordered Categorical."
    )
