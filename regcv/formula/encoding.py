"""Labels and other plain values as JSON data, with their types.

Text, booleans, whole numbers, finite floats, None and lists stand for themselves. Any other value
is an object such as {"type": "date", "value": "2020-01-31"}. Saved models depend on these forms,
so a type may be added but never changed.
"""

import datetime
import math
from collections.abc import Callable
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from regcv.errors import RegcvError
from regcv.formula.values import python_labels


def encode_labels(labels: Any) -> list[Any]:
    """The labels of a factor or a key, given as an array or a sequence, as JSON data."""
    labels = python_labels(labels) if isinstance(labels, np.ndarray) else labels
    return [encode(label.item() if isinstance(label, np.number) else label) for label in labels]


def decode_labels(data: list[Any]) -> NDArray[Any]:
    """The labels that `encode_labels` wrote, as an array of Python objects."""
    return np.fromiter(map(decode, data), dtype=object, count=len(data))


def encode(value: Any) -> Any:
    """A value as JSON data. One of a type that has no saved form is refused."""
    if isinstance(value, np.ndarray | np.number | np.bool_) and value.dtype.kind in "fiub":
        return _typed("array", encode(value.tolist()), dtype=value.dtype.name)
    if value is None or isinstance(value, str | int):
        return str(value) if isinstance(value, np.str_) else value
    if isinstance(value, float):
        return value if math.isfinite(value) else _typed("float", str(value))
    if isinstance(value, list):
        return [encode(item) for item in value]
    if isinstance(value, np.ndarray | pd.Index) and value.ndim == 1:
        return encode_labels(np.asarray(value))
    if isinstance(value, tuple | set | frozenset):
        return _typed("tuple" if isinstance(value, tuple) else "set", encode_labels(value))
    if isinstance(value, range):
        return _typed("range", [value.start, value.stop, value.step])
    if type(value) is dict or isinstance(value, pd.Series):
        pairs = [encode_labels(pair) for pair in value.items()]
        return _typed("dict" if isinstance(value, dict) else "series", pairs)
    if isinstance(value, datetime.datetime | np.datetime64):
        moment = pd.Timestamp(value)
        zone = getattr(moment.tz, "key", None) or getattr(moment.tz, "zone", None)  # or pytz's
        return _typed("timestamp", moment.isoformat(), zone=zone)
    if isinstance(value, datetime.date | datetime.time):
        return _typed("date" if isinstance(value, datetime.date) else "time", value.isoformat())
    if isinstance(value, datetime.timedelta | np.timedelta64):
        return _typed("timedelta", pd.Timedelta(value).isoformat())
    if isinstance(value, pd.Period):
        return _typed("period", value.ordinal, frequency=value.freqstr)
    if isinstance(value, pd.Interval):
        return _typed("interval", encode_labels([value.left, value.right]), closed=value.closed)
    if isinstance(value, Decimal):
        return _typed("decimal", str(value))
    if isinstance(value, bytes):
        return _typed("bytes", value.hex())
    raise RegcvError(
        f"A value of type {type(value).__name__} cannot be saved. Use text, numbers or dates in "
        "its place."
    )


def decode(data: Any) -> Any:
    """The value that `encode` wrote. Damaged data raises KeyError, TypeError or ValueError."""
    if isinstance(data, list):
        return [decode(item) for item in data]
    if not isinstance(data, dict):
        return data
    return _DECODERS[data["type"]](decode(data["value"]), data)


def _typed(kind: str, value: Any, **details: Any) -> dict[str, Any]:
    return {"type": kind, "value": value, **details}


def _array(value: Any, data: dict[str, Any]) -> Any:
    if np.dtype(data["dtype"]).kind not in "fiub":
        raise ValueError(f"an array cannot have the type {data['dtype']!r}")
    return np.array(value, dtype=data["dtype"])[()]


def _timestamp(value: str, data: dict[str, Any]) -> pd.Timestamp:
    moment = pd.Timestamp(value)
    return moment if data["zone"] is None else moment.tz_convert(data["zone"])


# For each type, the function from the decoded "value" and the whole object to the value itself.
_DECODERS: dict[str, Callable[[Any, dict[str, Any]], Any]] = {
    "array": _array,
    "float": lambda value, _: float(value),
    "tuple": lambda value, _: tuple(value),
    "set": lambda value, _: set(value),
    "range": lambda value, _: range(*value),
    "dict": lambda value, _: dict(value),
    "series": lambda value, _: pd.Series(dict(value)),
    "timestamp": _timestamp,
    "date": lambda value, _: datetime.date.fromisoformat(value),
    "time": lambda value, _: datetime.time.fromisoformat(value),
    "timedelta": lambda value, _: pd.Timedelta(value),
    "period": lambda value, data: pd.Period(ordinal=value, freq=data["frequency"]),
    "interval": lambda value, data: pd.Interval(value[0], value[1], data["closed"]),
    "decimal": lambda value, _: Decimal(value),
    "bytes": lambda value, _: bytes.fromhex(value),
}
