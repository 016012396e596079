"""Keys: the columns of labels that a call uses besides its formula.

Each key has a *role*, which is the argument that gave it: "groups", "time", "holdout", "absorb",
"cluster" and so on. A number after the role, as in "absorb 1", tells several of one kind apart.
"""

import re
from collections.abc import Collection, Hashable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype, is_hashable, is_list_like, is_numeric_dtype

from regcv.arrays import Codes, Ints
from regcv.errors import RegcvError
from regcv.formula.frames import (
    aligned,
    as_frame,
    as_rows,
    column_labels,
    index_labels,
    is_partitioned,
)
from regcv.formula.levels import refuse_respelled, refuse_two_spellings
from regcv.formula.naming import counted, no_such_column, some
from regcv.formula.table import Table
from regcv.formula.values import (
    MISSING,
    NUMERIC,
    TEMPORAL,
    Levels,
    as_levels,
    match,
    python_labels,
    take,
    without_unused,
)
from regcv.splits.timeline import Times

OUTER = "outer "  # goes before the role of a key that only the outer scheme of nested CV reads
_CROSSABLE = ("absorb", "cluster")  # the roles that may be given as "a:b"
_YEAR_FIRST = re.compile(r"\d{4}(-?Q[1-4]|-?W\d\d|M\d\d)")  # 2020Q1 and the like sort as text


def reserved_columns(data: Any, *given: Any) -> list[Hashable]:
    """The columns that the weights and keys of a call stand for, which `y ~ .` must leave out.

    Each of `given` is None, a name, "a:b", or one value for each row. Values stand for the columns
    that they equal. A name that the data lacks is refused here, where all its names are known.
    """
    columns = dict.fromkeys(column_labels(data))
    known = {**columns, **dict.fromkeys(index_labels(data))}
    found: list[Hashable] = []
    for argument in given:
        if is_hashable(argument) and (argument in known or not is_list_like(argument)):
            found += [] if argument is None else _named_columns(argument, known)
        elif isinstance(argument, list | tuple) and len(argument) <= len(known):
            found += [name for name in argument if is_hashable(name) and name in known]
        if is_list_like(argument) and not is_partitioned(data):
            found += _equal_columns(data, argument)
    return [name for name in dict.fromkeys(found) if name in columns]


def read_column(table: Table, role: str, given: Any) -> tuple[str, "pd.Series[Any]"]:
    """What messages should call an argument, and its values. It is a name or one value a row."""
    if is_hashable(given) and given in table:
        return str(given), table[given]
    if not is_list_like(given):
        raise RegcvError(f"{role}={given!r}: {no_such_column(given, table.names)}")
    few = isinstance(given, list | tuple) and 0 < len(given) != len(table)
    if few and all(is_hashable(name) and name in table for name in given):
        raise RegcvError(
            f"{role} takes one column, not the list {given!r}. Name one, and put any other in "
            "the formula with C(); or make a column that combines them."
        )
    column = aligned(role, given, table.index)
    if column.ndim != 1:
        raise RegcvError(f"{role} must be one column, but it has shape {column.shape}.")
    # predict looks for an absorbed factor under its Series' name.
    named = role.startswith(_CROSSABLE) and getattr(given, "name", None) not in (None, "")
    return str(given.name) if named else role, column


def read_key(table: Table, role: str, given: Any) -> Codes:
    """A key's labels on every row of the table. The code is negative where it is missing."""
    role = role.removeprefix(OUTER)
    key = _read_labels(table, role, given)
    return Times(key.name, key.values, key.labels, key.labels) if role == "time" else key


def _read_labels(table: Table, role: str, given: Any) -> Codes:
    if isinstance(given, str) and given not in table:
        parts = [_declared_name(part) for part in given.split(":")]
        if all(name in table for name, _ in parts):
            if len(parts) > 1 and not role.startswith(_CROSSABLE):
                raise RegcvError(
                    f"{role} takes one column, not {given!r}. Make a column that combines them."
                )
            keys = [as_key(role, name, table[name], declared) for name, declared in parts]
            return crossed(given, keys)
    return as_key(role, *read_column(table, role, given))


def read_keys(frame: pd.DataFrame, keys: Mapping[str, Any], rows: Ints) -> dict[str, Codes]:
    """Further keys for the `rows` of a design that is already built. No row may lack them."""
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
    new = as_rows(new)
    known = {str(name): name for name in [*index_labels(new), *column_labels(new)]}
    names = [known[str(name)] for name in _named_columns(key.name, known)]
    table = Table(as_frame(new, names))
    found = [_without_blanks(as_levels(str(name), table[name])) for name in names]
    codes = match(crossed(key.name, found), key.labels)
    if (codes == -1).any():
        for j, part in enumerate(found):
            seen = python_labels(key.labels)
            refuse_respelled(part, [cell[j] for cell in seen] if len(found) > 1 else seen)
    return codes


def crossed(name: str, keys: Collection[Codes]) -> Codes:
    """The cells of several keys, labelled by tuples. A single key is only renamed."""
    first, *others = keys
    if not others:
        return Codes(name, first.values, first.labels)
    rows = np.flatnonzero(np.all([key.values >= 0 for key in keys], axis=0))
    cells = first.values[rows]
    for key in others:
        cells = as_levels(name, pd.Series(cells * len(key.labels) + key.values[rows])).values
    example = np.empty(cells.max(initial=-1) + 1, np.intp)  # one row of each cell
    example[cells] = rows
    parts = [python_labels(key.labels[key.values[example]]) for key in keys]
    values = np.full(len(first.values), MISSING)
    values[rows] = cells
    return Codes(name, values, np.fromiter(zip(*parts, strict=True), object, len(example)))


def key_notes(keys: Collection[Codes]) -> Iterator[str]:
    """A note for each key, given on all rows of the data, that is missing in most of them."""
    for key in {key.name: key for key in keys}.values():
        filled, n = key.values[key.values >= 0], len(key.values)
        if 2 * len(filled) > n:
            continue
        note = f"{key.name} is missing in {n - len(filled):,} of the {n:,} rows, which are dropped."
        if key.values[0] >= 0 and 2 * len(np.unique(filled)) > len(filled):
            note += (
                " It seems to be filled in only on the first row of each group, as in a "
                "spreadsheet. If so, carry it down with ffill(), after setting blanks to NaN."
            )
        yield note


def chronological(key: Codes) -> Codes:
    """A key of times with its labels in order of time. Text whose order is a guess is refused."""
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


def as_key(role: str, name: str, column: "pd.Series[Any]", declared: bool = False) -> Codes:
    """One column as the key of a role. `declared` says that labels which look alike differ."""
    categorical = isinstance(column.dtype, pd.CategoricalDtype)
    ordered = categorical and column.cat.ordered
    if categorical and (role == "holdout" or (role == "time" and not ordered)):
        column = column.astype(object)
    levels = _without_blanks(as_levels(name, column))
    if not (declared or categorical):
        refuse_two_spellings(levels, "make the column a Categorical")
    key = Codes(name, levels.values, levels.labels)
    if role == "time" and not ordered:
        return chronological(key)
    if role == "holdout":
        labels = python_labels(key.labels)
        if not set(labels) <= {0, 1}:
            raise RegcvError(
                f"The holdout column {name!r} must be True for test rows and False for the rest, "
                f"but it holds {some(labels)}. Make one with data[{name!r}] == {labels[-1]!r}."
            )
        return replace(key, labels=key.labels.astype(bool))
    return key


def _without_blanks(levels: Levels) -> Levels:
    """Treat empty text as missing, which is how Stata and spreadsheets store a missing label."""
    if levels.labels.dtype != object or levels.declared:
        return levels
    blank = np.array([isinstance(x, str) and not x.strip() for x in levels.labels], dtype=bool)
    if not blank.any():
        return levels
    renumbered = np.append(np.where(blank, MISSING, np.cumsum(~blank) - 1), [MISSING, MISSING])
    return replace(levels, values=renumbered[levels.values], labels=levels.labels[~blank])


def _declared_name(text: str) -> tuple[str, bool]:
    """The column that "g" or "C(g)" names, and whether it has the C()."""
    inner = re.fullmatch(r"\s*C\((.+)\)\s*", text)
    return (inner[1] if inner else text).strip(), inner is not None


def _named_columns(given: Hashable, known: Collection[Hashable]) -> list[Hashable]:
    """The columns in an argument such as "g", "C(g)" or "a:b"."""
    names: list[Hashable] = [given]
    if isinstance(given, str) and given not in known:
        names = [_declared_name(part)[0] for part in given.split(":")]
    for name in names:
        if name not in known:
            raise RegcvError(no_such_column(name, known))
    return names


def _equal_columns(data: Any, given: Any) -> list[Hashable]:
    """The columns of which some values, one for each row, are a copy.

    A Series also counts as a copy of the column whose name it has if it was only rescaled,
    masked or turned into labels. Other arithmetic keeps the name too, so `1 / data.x` is no copy.
    """
    data = as_frame(data) if isinstance(data, Mapping) else data
    index = as_frame(data, ()).index
    try:
        values = aligned("", given, index)
    except RegcvError:  # reading it for its role will say what is wrong
        return []
    if values.ndim != 1 or not len(values):
        return []
    first, own_name = values.iloc[0], getattr(given, "name", None)
    top = as_frame(data[:1]).astype(object)
    candidates = [
        name
        for name, value in zip(top.columns, top.to_numpy()[0], strict=True)
        if name == own_name or (is_hashable(value) and (pd.isna(first) or value in {first}))
    ]
    found = []
    for name, column in as_frame(data, candidates).items():
        if is_numeric_dtype(values) and is_numeric_dtype(column):
            a, b = (v.to_numpy(float, na_value=np.nan) for v in (values, column))
            if name == own_name:
                a, b = a[present := ~np.isnan(a)], b[present]
                a, b = a * np.nansum(b), b * np.nansum(a)
            same = np.allclose(a, b, rtol=1e-12, atol=0, equal_nan=True) and bool(a.any())
        else:
            same = name == own_name or column.astype(object).equals(values.astype(object))
        if same:
            found.append(name)
    return found
