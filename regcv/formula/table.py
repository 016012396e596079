"""Looking up a formula's variables in a frame."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from regcv.arrays import Floats, Ints
from regcv.errors import RegcvError
from regcv.formula.naming import no_such_column
from regcv.runtime import cached_property

_CELLS_PER_TASK = 1 << 20  # enough work to be worth handing to a thread
_COPIED_CELLS = 1 << 21  # 16 MB; a frame this small is quicker to copy than to read by columns


class Derived(ABC):
    """A variable that is computed from the data's columns, such as a lag."""

    @property
    @abstractmethod
    def sources(self) -> tuple[Hashable, ...]:
        """The variables that it is computed from."""

    @abstractmethod
    def compute(self, table: "Table") -> Any:
        """Its values on every row of the table."""


def stored(variables: Iterable[Hashable]) -> tuple[Hashable, ...]:
    """Return the names of the columns and index levels that `variables` need, each once."""
    found: list[Hashable] = []
    for variable in variables:
        found += stored(variable.sources) if isinstance(variable, Derived) else [variable]
    return tuple(dict.fromkeys(found))


class Table:
    """The variables that a formula may name, each with one value for each row of a frame.

    A variable is a column, a named index level, a `Derived` variable, or one of `vectors`: the
    arrays and Series from the caller's scope, already put in the frame's order.
    """

    def __init__(self, frame: pd.DataFrame, vectors: Mapping[Hashable, Any] = {}) -> None:
        self.frame, self.index, self.vectors = frame, frame.index, dict(vectors)
        names = frame.columns.tolist()
        self.positions: dict[Hashable, int] = dict(zip(names, range(len(names)), strict=True))
        self._derived: dict[Hashable, Any] = {}
        self._duplicated: set[Hashable] = set()
        if len(self.positions) < len(names):
            self._duplicated.update(frame.columns[frame.columns.duplicated()])

    def __len__(self) -> int:
        return len(self.index)

    def __contains__(self, name: Hashable) -> bool:
        return name in self.positions or name in self.vectors or name in self._levels()

    def __getitem__(self, name: Hashable) -> Any:
        if name in self.vectors:
            return self.vectors[name]
        if isinstance(name, Derived):
            if name not in self._derived:
                self._derived[name] = name.compute(self)
            return self._derived[name]
        if name not in self.positions and name in self._levels():
            level = self.index.get_level_values(list(self.index.names).index(name))
            return pd.Series(level, index=self.index, name=name)
        # iloc[:, j] would first copy the header of every column, as part of taking all rows.
        indexer: Any = self.frame.iloc
        return indexer(axis=1)[self.position(name)]

    @property
    def names(self) -> list[Hashable]:
        """The names of the columns, and then of the index levels."""
        return [*self.positions, *self._levels()]

    def position(self, name: Hashable) -> int:
        """The number of the one column that has this name."""
        if name in self._duplicated:
            raise RegcvError(f"The data has several columns named {name!r}. Rename or drop one.")
        if name not in self.positions:
            raise RegcvError(no_such_column(name, self.names))
        return self.positions[name]

    def only(self, variables: Iterable[Hashable]) -> "Table":
        """The table without the columns that `variables` do not need."""
        kept = [self.position(name) for name in stored(variables) if name in self.positions]
        return Table(self.frame.take(kept, axis=1), self.vectors)

    def take(self, rows: Ints) -> "Table":
        """The table of some rows, given by position. A row may be taken several times."""
        vectors = {name: values.take(rows, axis=0) for name, values in self.vectors.items()}
        return Table(self.frame.take(rows), vectors)

    def numeric(self, columns: Mapping[str, Hashable]) -> dict[str, int]:
        """Return {text in the formula: position in the frame} for the numeric `columns`."""
        kinds = [dtype.kind for dtype in self.frame.dtypes.tolist()]
        position, skipped = self.position, {*self._levels()} - {*self.positions} | {*self.vectors}
        return {
            code: j
            for code, name in columns.items()
            if name not in skipped and kinds[j := position(name)] in "fiu"
        }

    def tiles(self, count: int) -> Iterator[slice]:
        """Divide `count` columns into runs of consecutive ones, each a task for one thread."""
        width = max(1, _CELLS_PER_TASK // max(len(self), 1))
        return (slice(start, start + width) for start in range(0, count, width))

    def numbers(self, position: int) -> Floats:
        """A numeric column as float64, which may share the frame's memory."""
        return np.asarray(self._arrays[position], float)

    def __getstate__(self) -> dict[str, Any]:
        return vars(Table(self.frame, self.vectors))

    @cached_property
    def _arrays(self) -> Any:
        """The values of every column. pandas takes about 8 µs to hand over each one."""
        frame = self.frame
        numeric = all(isinstance(d, np.dtype) and d.kind in "fiub" for d in frame.dtypes.tolist())
        if numeric and frame.size <= _COPIED_CELLS:
            return np.ascontiguousarray(frame.to_numpy(float).T)
        return [column.array for _, column in frame.items()]

    def _levels(self) -> list[Hashable]:
        return [name for name in self.index.names if name is not None]
