"""How columns, values and rows are written in formulas and in messages."""

import difflib
import json
import keyword
import unicodedata
from collections.abc import Hashable, Iterable, Sequence
from typing import Any

INTERCEPT = "Intercept"
_RESERVED = frozenset([*keyword.kwlist, INTERCEPT])


def spell(column: Hashable) -> str:
    """A column's name as a formula must write it: bare where Python allows, else in Q()."""
    if not isinstance(column, str):
        return f"Q({column!r})"
    return column if is_bare(column) else f"Q({json.dumps(column, ensure_ascii=False)})"


def is_bare(name: str) -> bool:
    """Whether a formula can write this column name without Q()."""
    plain = name.isidentifier() and name not in _RESERVED
    return plain and (name.isascii() or unicodedata.is_normalized("NFKC", name))


def some(values: Sequence[Any], limit: int = 5) -> str:
    """The first few values, quoted, and how many more there are."""
    quoted = [repr(value) for value in values[:limit]]
    shown = ", ".join(text if len(text) <= 60 else text[:57] + "..." for text in quoted)
    return shown if len(values) <= limit else f"{shown} and {len(values) - limit:,} more"


def listed(items: Iterable[object], most: int = 5) -> str:
    """The first few names, unquoted, and how many more there are."""
    names = [str(item) for item in items]
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more


def counted(count: int, noun: str) -> str:
    """A count with its noun, as in "1 row" or "1,200 rows"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def nearest(name: Hashable, known: Iterable[Hashable]) -> Hashable | None:
    """The known name that `name` is most likely a misspelling of, if any is close."""
    folded = {str(other).strip().casefold(): other for other in known}
    matches = difflib.get_close_matches(str(name).strip().casefold(), folded, n=1)
    return folded[matches[0]] if matches else None


def no_such_column(name: Hashable, columns: Iterable[Hashable], *, in_formula: bool = False) -> str:
    """The message for a name that is not among `columns`, with the likeliest remedy."""
    known = list(columns)
    problem = f"The data has no column {name!r}."
    if len(known) == 1 and any(mark in str(known[0]) for mark in ",;\t|"):
        return f"{problem} Its only column is {some(known)}: check sep= and skiprows= in read_csv."
    match = nearest(name, known)
    if match is not None:
        return f"{problem} Did you mean {spell(match) if in_formula else repr(match)}?"
    if not known:
        return f"{problem} It has no columns at all."
    listed = f"{problem} Its columns are {some(known, 8)}."
    if any(str(column).startswith("Unnamed: ") for column in known[1:]):
        return f"{listed} If the header is further down the file, read it with skiprows=."
    return listed
