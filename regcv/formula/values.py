"""What a column means: numbers, levels, or something that must be refused.

NumPy, nullable, Arrow and object dtypes all mean the same. Text that looks like numbers or dates is
ambiguous, and a dummy for each value is nearly always wrong, so it is refused unless `C()` says
that levels are meant.
"""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, TypeVar

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype
from patsy.util import SortAnythingKey

from regcv.arrays import Codes, Floats, Ints, Mask
from regcv.errors import RegcvError
from regcv.formula.naming import some

MISSING, NEW = -2, -1  # the codes of a missing value, and of a label that is not among the levels

NUMERIC = frozenset(["floating", "integer", "mixed-integer-float", "decimal", "empty"])
TEMPORAL = frozenset(["datetime64", "datetime", "date", "timedelta64", "timedelta", "period"])

_NUMBER_LIKE = re.compile(
    r"""[\s'"=(<>+\-−–$€£¥]*[.,]?\d[\d\s.,'’_]*([eE][+-]?\d+)?[\s%$€£¥)"\-]*"""
)
_DATE_LIKE = re.compile(r"\s*(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{2,4})([T ].*)?")
_WITH_UNIT = re.compile(r"\s*[+\-−]?\d[\d.,]*\s*(\D+)")
_FEW = 20  # up to so many values such as "4 cyl" are more likely levels than measurements
_SAMPLE = 2_000  # distinct values that are enough to tell what a text column holds

_C = TypeVar("_C", bound=Codes)


@dataclass(frozen=True, eq=False)
class C:
    """The formula's `C()`, which marks values as categorical and may set a contrast and order."""

    data: Any
    contrast: Any = None
    levels: Sequence[Any] | None = None


@dataclass(frozen=True, eq=False)
class Levels(Codes):
    """A categorical variable: each row's level number, or a negative number if it is missing."""

    contrast: Any = None
    declared: bool = False  # by C() or a Categorical, not guessed from text


Value = Floats | Levels  # numbers are (n, columns)


def plain(column: "pd.Series[Any]", *, exact: bool = False) -> "pd.Series[Any]":
    """A column with its numbers as float64, in which arithmetic cannot wrap around.

    With `exact`, integers stay integers and float32 stays float32, as labels must.
    """
    if column.dtype == np.float64 or isinstance(column.dtype, pd.CategoricalDtype | pd.StringDtype):
        return column
    kind = infer_dtype(column)
    if kind == "integer" and exact:
        if column.dtype.kind in "uO" and np.any(column.dropna().abs() >= 2**63):
            return column
        return column.astype("Int64" if column.hasnans else np.int64)
    if kind in NUMERIC or (kind != "string" and column.dtype == object and column.isna().all()):
        dtype = np.float32 if exact and is_float32(column) else np.float64
        numbers = column.to_numpy(dtype=dtype, na_value=np.nan)
        return pd.Series(numbers, index=column.index, name=column.name, copy=False)
    if kind == "boolean":
        return column.astype("boolean" if column.hasnans else bool)
    if isinstance(column.dtype, pd.ArrowDtype):
        converted: pd.Series[Any] = column.array.__arrow_array__().to_pandas()
        return converted.set_axis(column.index)
    return column


def is_float32(column: "pd.Series[Any]") -> bool:
    """Whether a column holds single-precision numbers, in any family of dtypes."""
    return bool(getattr(column.dtype, "numpy_dtype", column.dtype) == np.float32)


def interpret(name: str, result: Any) -> Value:
    """Return a variable's values as (n, columns) numbers, or as `Levels` if it is categorical.

    Raises RegcvError for dates, and for text that looks like numbers.
    """
    if isinstance(result, C):
        return as_levels(name, result)
    if result.ndim == 2:
        return as_numbers(name, result)
    column = plain(result)
    if column.dtype == np.float64:
        return as_numbers(name, column)
    _refuse_times(name, column)
    levels = as_levels(name, column)
    if levels.declared:
        _refuse_partly_labelled(levels)
    else:
        refuse_disguised(levels, or_levels=True)
    return levels


def as_numbers(name: str, result: Any, remedy: str = "") -> Floats:
    """Return a variable's values as (n, columns) floats.

    Raises RegcvError if they are not numbers.
    """
    if isinstance(result, C):
        raise RegcvError(f"{name} must be numbers here. Remove the C().")
    if result.ndim == 2:
        if isinstance(result, np.ndarray) and result.dtype.kind in "fiub":
            return result.astype(float, copy=False)
        return np.hstack([as_numbers(name, part) for _, part in pd.DataFrame(result).items()])
    if isinstance(result.dtype, pd.CategoricalDtype):
        result = result.astype(object)
    column = plain(result)
    if column.dtype.kind in "fb":
        return column.to_numpy(dtype=float, na_value=np.nan)[:, None]
    _refuse_times(name, column)
    levels = as_levels(name, column)
    refuse_disguised(levels, or_levels=False)
    held = some(levels.labels.tolist())
    raise RegcvError(f"{name} must be numbers, but it holds {held}. {remedy}".rstrip())


def as_levels(name: str, result: Any) -> Levels:
    """Return a variable as `Levels`, sorted unless a Categorical or C() gives the order."""
    if isinstance(result, C):
        found = as_levels(name, result.data)
        contrast = found.contrast if result.contrast is None else result.contrast
        if result.levels is None:
            return replace(found, contrast=contrast, declared=True)
        order = pd.Index(list(result.levels), dtype=object, tupleize_cols=False).to_numpy()
        codes = match(found, order)
        if len(left_out := new_labels(found, codes)):
            raise RegcvError(f"{name} also takes {some(left_out)}. Add them to levels=.")
        return Levels(name, codes, order, contrast, declared=True)
    if result.ndim != 1:
        raise RegcvError(f"{name} has {result.shape[1]} columns, but levels need just one.")
    column = plain(result, exact=True)
    if isinstance(column.dtype, pd.CategoricalDtype):
        labels = column.cat.categories.to_numpy()
        return Levels(name, column.cat.codes.to_numpy(np.intp), labels, declared=True)
    if column.dtype == np.int64 and len(column):
        numbers = column.to_numpy()
        least = int(numbers.min())
        if int(numbers.max()) - least < 4 * len(numbers):  # counting is quicker than hashing
            occurs = np.bincount(numbers := numbers - least) > 0
            return Levels(name, (np.cumsum(occurs) - 1)[numbers], np.flatnonzero(occurs) + least)
    try:
        codes, distinct = column.array.factorize()
    except TypeError as error:
        if any(type(value).__name__ == "StataMissingValue" for value in column):
            raise RegcvError(
                f"{name} holds Stata's codes for missing values (such as .a) as objects. Read the "
                "file without convert_missing=True, which makes them NaN."
            ) from error
        raise RegcvError(f"{name} must hold one value a row, not lists or dicts.") from error
    try:
        order = distinct.argsort()
    except TypeError:
        order = np.array(sorted(range(len(distinct)), key=lambda i: SortAnythingKey(distinct[i])))
    return Levels(name, np.append(np.argsort(order), MISSING)[codes], np.asarray(distinct)[order])


def python_labels(labels: Any) -> list[Any]:
    """Labels as Python scalars and Timestamps, which compare and print as users expect."""
    return list(pd.Index(labels, dtype=labels.dtype, tupleize_cols=False).tolist())


def match(found: Codes, labels: Any) -> Ints:
    """The position in `labels` of each row's label, or NEW if it is not there, or MISSING."""
    position = {label: i for i, label in enumerate(python_labels(labels))}
    mapping = [position.get(label, NEW) for label in python_labels(found.labels)]
    return np.array([*mapping, MISSING, MISSING])[found.values]


def new_labels(found: Codes, matched: Ints) -> list[Any]:
    """Return the distinct labels of `found` that `match` marked as NEW in `matched`."""
    return python_labels(found.labels[np.unique(found.values[matched == NEW])])


def without_unused(codes: _C) -> _C:
    """Leave out the labels that no row has, and renumber the rest. No code may be missing."""
    used = np.bincount(codes.values, minlength=len(codes.labels)) > 0
    if used.all():
        return codes
    return replace(codes, values=(np.cumsum(used) - 1)[codes.values], labels=codes.labels[used])


def is_missing(value: Any) -> Mask:
    """A mask of the rows that have a missing value, in levels, an array, a Series or a frame."""
    missing: Any = value.values < 0 if isinstance(value, Codes) else np.asarray(pd.isna(value))
    return np.asarray(missing if missing.ndim == 1 else missing.any(axis=1))


def take(value: Any, rows: Ints | None) -> Any:
    """The `rows` of levels, an array, a Series or a frame, by position. None stands for all."""
    if rows is None:
        return value
    if isinstance(value, Codes):
        return replace(value, values=value.values[rows])
    return value.iloc[rows] if isinstance(value, pd.Series | pd.DataFrame) else value[rows]


def refuse_disguised(levels: Levels, *, or_levels: bool) -> None:
    """Refuse text that is mostly numbers or dates. `or_levels` offers C() as another remedy."""
    if infer_dtype(levels.labels) not in ("string", "mixed", "mixed-integer"):
        return
    name, step = levels.name, len(levels.labels) // _SAMPLE + 1
    texts = [str(label) for label in levels.labels[::step]]
    otherwise = f", or write C({name}) if each value is a level." if or_levels else "."
    if 2 * sum(bool(_DATE_LIKE.fullmatch(text)) for text in texts) > len(texts):
        raise RegcvError(
            f"{name} is text that looks like dates ({some(texts, 3)}). Convert it with "
            f"pd.to_datetime and then to a number such as days elapsed{otherwise}"
        )
    numeric = np.array([bool(_NUMBER_LIKE.fullmatch(text)) for text in texts])
    if len(texts) > _FEW:
        units = [found[1] if (found := _WITH_UNIT.fullmatch(text)) else "" for text in texts]
        if unit := Counter(units).most_common(1)[0][0]:
            numeric |= np.array(units) == unit
    if not numeric.any():
        return
    counts = np.bincount(levels.values[levels.values >= 0], minlength=len(levels.labels))[::step]
    if numeric.mean() <= 0.5 and 2 * counts[numeric].sum() <= counts.sum():
        return
    unread = pd.to_numeric(pd.Series(levels.labels, dtype=object), errors="coerce").isna()
    odd = sorted(map(str, levels.labels[unread]), key=lambda t: bool(_NUMBER_LIKE.fullmatch(t)))
    if not odd:
        raise RegcvError(
            f"{name} holds numbers as text ({some(texts, 3)}). Convert it with "
            f"pd.to_numeric{otherwise}"
        )
    raise RegcvError(
        f"{name} is mostly numbers, but was read as text because of {some(odd)}. Clean it (see "
        f"na_values=, decimal= and thousands= in pd.read_csv, or pd.to_numeric){otherwise}"
    )


def _refuse_partly_labelled(levels: Levels) -> None:
    """Refuse a Categorical of numbers of which some are replaced by text.

    pandas reads a Stata or SPSS variable in this way if only some of its values have a label.
    """
    if levels.labels.dtype != object:
        return
    labels, name = levels.labels.tolist(), levels.name
    words = [x for x in labels if isinstance(x, str) and not _NUMBER_LIKE.fullmatch(x)]
    mixed = any(isinstance(x, Real) and not isinstance(x, bool) for x in labels)
    all_text = all(isinstance(x, str) for x in labels)  # as Parquet and Polars store the same
    if words and (mixed or (all_text and len(labels) > max(_FEW, 4 * len(words)))):
        raise RegcvError(
            f"{name} is a Categorical of numbers mixed with the value labels {some(words, 3)}, so "
            "each number would get a dummy. Read the file with convert_categoricals=False to get "
            f"the numbers, or write C({name}) if each value is a level."
        )


def _refuse_times(name: str, column: "pd.Series[Any]") -> None:
    """Refuse dates, durations and complex numbers as a regressor, and say how to convert them."""
    kind = "" if isinstance(column.dtype, pd.StringDtype) else infer_dtype(column)
    if kind == "complex":
        raise RegcvError(f"{name} holds complex numbers. Use np.real, np.imag or np.abs of it.")
    if kind == "time":
        raise RegcvError(f"{name} holds times of day. Convert them to hours or minutes.")
    if kind not in TEMPORAL:
        return
    if kind.startswith("timedelta"):
        what, number = "durations", f"I({name} / pd.Timedelta(days=1))"
    elif kind == "period":
        what, number = "periods", f'I({name}.astype("int64"))'
    else:
        dates = name if kind == "datetime64" else f"pd.to_datetime({name})"
        if getattr(column.dtype, "tz", None) is not None:
            dates += ".dt.tz_convert(None)"
        what, number = "dates", f'I(({dates} - pd.Timestamp("2000")) / pd.Timedelta(days=1))'
    raise RegcvError(
        f"{name} holds {what}, which have no unit. Write {number} for a number, or C({name}) for "
        "a level each."
    )
