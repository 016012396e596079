"""Reading the columns of new rows as the columns of the fitted data were read.

The meaning of code can depend on a dtype. `size >= "medium"` follows the order of a Categorical but
the alphabet for text, and 0.3 in float32 is above 0.3 in float64. So a model remembers the type of
each variable, and converts new columns to it before any code runs.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from regcv.errors import RegcvError
from regcv.formula.levels import refuse_respelled
from regcv.formula.naming import some
from regcv.formula.values import NUMERIC, as_levels, plain


@dataclass(frozen=True)
class ColumnType:
    """What kind of values a column of the fitted data held."""

    # "integer", "float32", "float", "boolean", "category", "datetime", "timedelta", "period", or
    # "other" for text and anything else.
    kind: str
    categories: tuple[Any, ...] = ()
    ordered: bool = False
    unit: str | None = None  # the resolution of a datetime or timedelta, or a period's frequency
    zone: str | None = None  # a datetime's time zone

    @classmethod
    def of(cls, column: "pd.Series[Any]") -> "ColumnType":
        """The type of a column, whichever family of dtypes (NumPy, nullable, Arrow) it uses."""
        column = plain(column, exact=True)
        dtype = column.dtype
        if isinstance(dtype, pd.CategoricalDtype):
            return cls("category", tuple(dtype.categories.tolist()), bool(dtype.ordered))
        if isinstance(dtype, pd.PeriodDtype):
            return cls("period", unit=pd.PeriodIndex(column[:0]).freqstr)
        if dtype.kind == "M":
            zone = None if column.dt.tz is None else str(column.dt.tz)
            return cls("datetime", unit=column.dt.unit, zone=zone)
        if dtype.kind == "m":
            return cls("timedelta", unit=column.dt.unit)
        if dtype == np.float32:
            return cls("float32")
        kinds = {"i": "integer", "u": "integer", "f": "float", "b": "boolean"}
        return cls(kinds.get(dtype.kind, "other"))

    def convert(self, name: str, column: "pd.Series[Any]", *, computed: bool) -> "pd.Series[Any]":
        """Return a column of new data converted to this type, as far as its values allow.

        Pass `computed=True` if the column is used inside an expression, and not just as a term.
        """
        if self.kind == "category":
            return self._categorical(name, column, computed)
        if isinstance(column.dtype, pd.CategoricalDtype):
            if self.kind == "other" and not computed:
                return column
            column = column.astype(object)
        if self.unit is not None:
            return self._time(name, column)
        column = plain(column, exact=True)
        if self.kind == "other" or infer_dtype(column) not in NUMERIC | {"boolean"}:
            return column
        if self.kind == "integer" and infer_dtype(column) == "integer":
            return column
        numbers = pd.Series(column.to_numpy(float, na_value=np.nan), column.index, name=column.name)
        present = numbers.dropna()
        if self.kind == "boolean" and present.isin([0, 1]).all():
            return numbers.astype("boolean")
        if self.kind == "integer" and ((present % 1 == 0) & (present.abs() < 2**63)).all():
            return numbers.astype("Int64")
        if self.kind == "float32":
            return numbers.astype(np.float32)
        return column if column.dtype == np.float32 else numbers

    def _categorical(self, name: str, column: "pd.Series[Any]", computed: bool) -> "pd.Series[Any]":
        found = as_levels(name, column)
        refuse_respelled(found, self.categories)
        position = {label: j for j, label in enumerate(self.categories)}
        labels = pd.Index(found.labels).tolist()
        occurring = np.unique(found.values[found.values >= 0])
        new = [labels[j] for j in occurring if labels[j] not in position]
        if new and self.ordered and computed:
            raise RegcvError(
                f"{name} has {some(new)} in the new rows, which has no place in the order of its "
                f"categories ({some(self.categories)}). Use those, or set such values to NaN."
            )
        position |= {label: len(self.categories) + j for j, label in enumerate(new)}
        codes = np.array([*(position.get(label, -1) for label in labels), -1, -1])[found.values]
        categories = pd.Index(list(position), tupleize_cols=False)
        values = pd.Categorical.from_codes(codes, categories, ordered=self.ordered)
        return pd.Series(values, column.index, name=column.name)

    def _time(self, name: str, column: "pd.Series[Any]") -> "pd.Series[Any]":
        unit: Any = self.unit
        try:
            if column.dtype.kind in "fiu" and column.notna().any():
                raise ValueError("it holds numbers")
            if self.kind == "period":
                return pd.Series(pd.PeriodIndex(column, freq=unit), column.index, name=column.name)
            if self.kind == "timedelta":
                return pd.to_timedelta(plain(column)).dt.as_unit(unit)
            dates = pd.to_datetime(plain(column), format="ISO8601").dt.as_unit(unit)
            if dates.dt.tz is None:
                return dates.dt.tz_localize(self.zone)
            if self.zone is None:
                raise ValueError("it has a time zone")
            return dates if str(dates.dt.tz) == self.zone else dates.dt.tz_convert(self.zone)
        except (KeyError, TypeError, ValueError) as error:
            raise RegcvError(
                f"{name} was of type {self.kind} in the fitted data, and cannot be read as that "
                f"in the new rows: {str(error).splitlines()[0]}. Convert it first."
            ) from error
