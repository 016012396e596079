"""The values that a formula takes from its caller, kept in a form that can be pickled."""

import builtins
import copy
import io
import pickle
from collections.abc import Mapping
from typing import Any

import cloudpickle
import numpy as np
import pandas as pd
import patsy.builtins
from patsy.util import no_pickling

from regcv.formula.frames import detached
from regcv.formula.transforms import bs, center, poly, standardize
from regcv.formula.values import C

_OURS = {"C": C, "bs": bs, "center": center, "standardize": standardize, "scale": standardize}
# The names that every formula knows, unless the caller's scope has them too.
BUILT_IN: dict[str, Any] = {
    **vars(builtins),
    **{name: getattr(patsy.builtins, name) for name in patsy.builtins.__all__},
    **_OURS,
    "poly": poly,
    "offset": patsy.builtins.I,
    "np": np,
    "pd": pd,
}
_REPLACED = {id(getattr(patsy.builtins, name)): ours for name, ours in _OURS.items()}


def own_version(value: Any) -> Any:
    """regcv's version of a function that the user imported from patsy; else the value itself."""
    return _REPLACED.get(id(value), value)


def look_up(name: str, scope: Mapping[str, Any], *, called: bool) -> Any:
    """Return a name's value in `scope` or `BUILT_IN`, copied if it is mutable, or raise KeyError.

    For a name that is `called`, a variable such as `scale = 2` does not hide the function.
    """
    if name not in scope or (called and name in BUILT_IN and not callable(scope[name])):
        return BUILT_IN[name]
    value = scope[name]
    if isinstance(value, pd.Series | pd.DataFrame):
        return detached(value)
    if isinstance(value, np.ndarray | list | dict | set):
        return copy.copy(value)
    return own_version(value)


class Captured(dict[Any, Any]):
    """A dict that can be pickled even if it holds modules, lambdas or patsy's objects."""

    def __reduce__(self) -> tuple[Any, ...]:
        buffer = io.BytesIO()
        _Pickler(buffer).dump(dict(self))
        return _load, (buffer.getvalue(),)


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def reducer_override(self, value: Any) -> Any:
        # patsy forbids pickling only because it makes no promise across its versions.
        if getattr(type(value), "__getstate__", None) is no_pickling:
            return object.__new__, (type(value),), vars(value)
        return super().reducer_override(value)


def _load(payload: bytes) -> Captured:
    return Captured(pickle.loads(payload))
