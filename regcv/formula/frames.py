"""Reading the user's data: by position, without changing it, and plain numbers without a copy."""

from collections.abc import Hashable, Iterator, Mapping
from typing import Any, NoReturn

import numpy as np
import pandas as pd

from regcv.arrays import Floats
from regcv.errors import RegcvError
from regcv.formula.naming import no_such_column

_TILE = 1 << 20  # cells that one task reads


def is_partitioned(data: Any) -> bool:
    """Whether this is a Dask DataFrame."""
    return hasattr(type(data), "npartitions") and getattr(data, "ndim", None) == 2


def needs_all_rows(what: str) -> NoReturn:
    raise RegcvError(
        f"{what} needs all rows in memory, and a Dask frame is never gathered. If it fits, pass "
        "data.compute(); otherwise pass a sample, such as data.sample(frac=0.01).compute()."
    )


def as_frame(data: Any) -> pd.DataFrame:
    """The data as a pandas frame that later changes to the original do not reach."""
    if isinstance(data, pd.DataFrame):
        return data.copy(deep=False)
    if is_partitioned(data):
        needs_all_rows("This call")
    if isinstance(data, Mapping):
        try:
            return pd.DataFrame(dict(data))
        except (TypeError, ValueError) as error:
            raise RegcvError(f"A dict as data needs columns of one length: {error}.") from error
    if hasattr(data, "to_pandas") and isinstance(frame := data.to_pandas(), pd.DataFrame):
        return frame
    hint = " Call its collect() first." if hasattr(data, "collect") else ""
    if isinstance(data, str) or hasattr(data, "__fspath__"):
        hint = " Read the file first, for instance with pd.read_csv."
    raise RegcvError(
        "data must be a pandas or Polars DataFrame, an Arrow table or a dict of columns, "
        f"not {type(data).__name__}.{hint}"
    )


def aligned(name: str, values: Any, index: "pd.Index[Any]") -> Any:
    """One value a row, in the rows' order: a Series on `index`, or a 2-D array or frame."""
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
    if isinstance(values, Mapping | set) or not pd.api.types.is_list_like(values):
        raise RegcvError(f"{name} must have one value a row, but it is {type(values).__name__}.")
    if isinstance(values, list | tuple | range):
        values = pd.Series(values).array
    elif not isinstance(values, np.ndarray | pd.Index | pd.api.extensions.ExtensionArray):
        values = np.asarray(values)
    if values.ndim not in (1, 2) or len(values) != len(index):
        size = f"{len(values):,} values" if values.ndim == 1 else f"shape {values.shape}"
        raise RegcvError(f"{name} has {size}, but the data has {len(index):,} rows.")
    return values if values.ndim == 2 else pd.Series(values, index=index)


class Table:
    """A frame, and the vectors from the caller's scope that count as further columns."""

    def __init__(self, frame: pd.DataFrame, vectors: Mapping[Hashable, Any] = {}) -> None:
        self.frame, self.index, self.vectors = frame, frame.index, dict(vectors)
        names = frame.columns.tolist()
        self.positions: dict[Hashable, int] = dict(zip(names, range(len(names)), strict=True))
        self._repeated: set[Hashable] = set()
        if len(self.positions) < len(names):
            self._repeated.update(frame.columns[frame.columns.duplicated()])

    def __len__(self) -> int:
        return len(self.index)

    def __getitem__(self, name: Hashable) -> Any:
        if name in self.vectors:
            return self.vectors[name]
        # iloc[:, j] would first copy the header of every column, as part of taking all rows.
        indexer: Any = self.frame.iloc
        return indexer(axis=1)[self.position(name)]

    def position(self, name: Hashable) -> int:
        if name in self._repeated:
            raise RegcvError(f"The data has several columns named {name!r}. Rename or drop one.")
        if name not in self.positions:
            raise RegcvError(no_such_column(name, self.positions))
        return self.positions[name]

    def numeric(self, columns: Mapping[str, Hashable]) -> dict[str, int]:
        """The positions of those columns whose dtype is a number, by their code."""
        kinds = [dtype.kind for dtype in self.frame.dtypes.tolist()]
        position = self.position
        return {code: i for code, name in columns.items() if kinds[i := position(name)] in "fiu"}

    def tiles(self, count: int) -> Iterator[slice]:
        """Cut `count` columns into stretches, each worth a task."""
        width = max(1, _TILE // max(len(self), 1))
        return (slice(start, start + width) for start in range(0, count, width))

    def numbers(self, position: int) -> Floats:
        """A numeric column: a view, if it holds float64."""
        # Every public way costs 10 to 20 µs a column in a frame from read_csv. This costs 1.
        frame: Any = self.frame
        return np.asarray(frame._get_column_array(position), float)
