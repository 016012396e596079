"""Reading the user's data as a pandas frame, without changing it and without copying it.

Of a Polars frame or an Arrow table, only the columns that a call uses are converted.
"""

from collections.abc import Hashable, Iterable, Mapping
from typing import Any, NoReturn, TypeVar

import numpy as np
import pandas as pd
from pandas.api.types import is_list_like

from regcv.errors import RegcvError

_Pandas = TypeVar("_Pandas", bound="pd.Series[Any] | pd.DataFrame")


def detached(values: _Pandas) -> _Pandas:
    """Return a copy of a Series or frame, so that changing either leaves the other alone.

    From pandas 3 on this copies no data, since pandas then copies whatever is about to be changed.
    """
    return values.copy(deep=int(pd.__version__.split(".")[0]) < 3)  # type: ignore[return-value]


def is_partitioned(data: Any) -> bool:
    """Whether this is a Dask DataFrame."""
    return hasattr(type(data), "npartitions") and getattr(data, "ndim", None) == 2


def needs_all_rows(what: str) -> NoReturn:
    """Raise RegcvError to say that `what` cannot be done one Dask partition at a time."""
    raise RegcvError(
        f"{what} needs all rows in memory, and a Dask frame is never gathered. If it fits, pass "
        "data.compute(); otherwise pass a sample, such as data.sample(frac=0.01).compute()."
    )


def column_labels(data: Any) -> list[Hashable]:
    """The names of the data's columns, found without reading any of them."""
    if isinstance(data, pd.DataFrame) or is_partitioned(data):
        return list(data.columns.tolist())
    if isinstance(data, Mapping):
        return list(data)
    if _is_polars(data):
        return list(data.columns)
    if _is_arrow(data):
        index = _arrow_index(data)
        return [name for name in data.column_names if name not in index]
    hint = " Call its collect() first." if hasattr(data, "collect") else ""
    if isinstance(data, str) or hasattr(data, "__fspath__"):
        hint = " Read the file first, for instance with pd.read_csv."
    raise RegcvError(
        "data must be a pandas or Polars DataFrame, an Arrow table or a dict of columns, "
        f"not {type(data).__name__}.{hint}"
    )


def index_labels(data: Any) -> list[Hashable]:
    """The names of the data's index levels. A named level may be used wherever a column may."""
    if is_partitioned(data):
        names = [data.index.name]
    elif isinstance(data, pd.DataFrame):
        names = list(data.index.names)
    else:
        names = list(as_frame(data, ()).index.names) if _is_arrow(data) else []
    return [name for name in names if name is not None]


def as_frame(data: Any, columns: Iterable[Hashable] | None = None) -> pd.DataFrame:
    """Return the data as a pandas frame that is unaffected by later changes to the original.

    With `columns`, only those of them that the data has are read, in the data's order.
    """
    if is_partitioned(data):
        needs_all_rows("This call")
    if isinstance(data, Mapping):
        try:
            data = pd.DataFrame(dict(data))
        except (TypeError, ValueError) as error:
            raise RegcvError(f"A dict as data needs columns of one length: {error}.") from error
    names = column_labels(data)
    wanted = set(names if columns is None else columns)
    if isinstance(data, pd.DataFrame):
        if wanted.issuperset(names):
            return detached(data)
        return data.take([j for j, name in enumerate(names) if name in wanted], axis=1)
    if _is_polars(data):
        read = {name: _from_polars(data.get_column(name)) for name in names if name in wanted}
        return pd.DataFrame(read, index=pd.RangeIndex(len(data)), copy=False)
    wanted.update(_arrow_index(data))
    table = data.select([j for j, name in enumerate(data.column_names) if name in wanted])
    frame: pd.DataFrame = table.to_pandas(integer_object_nulls=True)
    return frame


def as_rows(new: Any) -> Any:
    """New data as a table: a Series, or a dict of single values, becomes a frame of one row."""
    if isinstance(new, pd.Series):
        return pd.DataFrame([new.to_dict()], index=None if new.name is None else [new.name])
    if isinstance(new, Mapping) and not any(map(is_list_like, new.values())):
        return pd.DataFrame([dict(new)])
    return new


def aligned(name: str, values: Any, index: "pd.Index[Any]") -> Any:
    """Values given one for each row, put in the order of `index`.

    A pandas object is matched by its labels, and anything else by position. The result is a Series
    on `index`, or an array or frame if there are several columns. `name` is used in messages.
    """
    if isinstance(values, pd.Series | pd.DataFrame):
        if values.index.equals(index):
            return values
        comparable = values.index.is_unique and values.index.nlevels == index.nlevels
        if comparable and index.is_unique and index.isin(values.index).all():
            return values.reindex(index)
        raise RegcvError(
            f"{name} has an index ({len(values):,} labels) that does not match the data's "
            f"({len(index):,}) one to one. Make it a column of the data, or pass its .to_numpy() "
            "if it is in the data's order."
        )
    if isinstance(values, Mapping | set) or not is_list_like(values):
        raise RegcvError(f"{name} must have one value a row, but it is {type(values).__name__}.")
    if isinstance(values, list | tuple | range):
        values = _from_list(values)
    elif _is_polars(values, "Series"):
        values = _from_polars(values).array
    elif hasattr(values, "null_count") and hasattr(values, "type"):  # an Arrow array
        values = values.to_pandas(integer_object_nulls=True).array
    elif not isinstance(values, np.ndarray | pd.Index | pd.api.extensions.ExtensionArray):
        values = np.asarray(values)
    if values.ndim not in (1, 2) or len(values) != len(index):
        size = f"{len(values):,} values" if values.ndim == 1 else f"shape {values.shape}"
        raise RegcvError(f"{name} has {size}, but the data has {len(index):,} rows.")
    return values if values.ndim == 2 else pd.Series(values, index=index)


def _is_polars(data: Any, kind: str = "DataFrame") -> bool:
    return type(data).__module__.startswith("polars.") and type(data).__name__ == kind


def _is_arrow(data: Any) -> bool:
    return type(data).__module__.startswith("pyarrow.") and hasattr(data, "column_names")


def _arrow_index(table: Any) -> list[str]:
    """The columns in which a table that was made from a pandas frame keeps that frame's index."""
    stored = (table.schema.pandas_metadata or {}).get("index_columns", ())
    return [name for name in stored if isinstance(name, str)]


def _from_list(values: Any) -> Any:
    """A list as a pandas array. Beside a None, pandas would round large integers to floats."""
    column = pd.Series(values)
    rounded = column.dtype == float and (column.abs() > 2**53).any()
    return (pd.Series(values, dtype=object) if rounded else column).array


def _from_polars(column: Any) -> "pd.Series[Any]":
    """One Polars column. Its own `to_pandas` needs pyarrow, and rounds integers beside a null."""
    dtype, kind = column.dtype, str(column.dtype.base_type())
    if kind == "Enum":
        codes = column.to_physical().cast(int).fill_null(-1).to_numpy()
        return pd.Series(pd.Categorical.from_codes(codes, dtype.categories.to_list(), ordered=True))
    if kind == "Categorical":
        return pd.Series(column.cast(str).to_numpy(), dtype="category")
    if kind.endswith("128"):  # numpy has no integers so wide
        return pd.Series(column.to_list(), dtype=object)
    if dtype.is_integer() and column.null_count():
        filled, missing = column.fill_null(0).to_numpy(), column.is_null().to_numpy()
        return pd.Series(pd.arrays.IntegerArray(filled, missing))
    values = column.to_numpy()
    if values.ndim > 1:  # a struct or an array in each row, which is refused when it is read
        return pd.Series(column.to_list(), dtype=object)
    series = pd.Series(values, dtype=object if values.dtype == object else None, copy=False)
    zone = getattr(dtype, "time_zone", None)
    return series.dt.tz_localize("UTC").dt.tz_convert(zone) if zone else series
