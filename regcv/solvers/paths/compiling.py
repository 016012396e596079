"""How the kernels are compiled: without the GIL, without allocation, and once per install."""

import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

import numba
from numba.core import event

Function = TypeVar("Function", bound=Callable[..., Any])

_OPTIONS = {
    "nogil": True,
    "error_model": "numpy",
    "fastmath": {"reassoc", "contract", "nsz"},  # lets sums use vector registers; NaN stays NaN
    "no_cfunc_wrapper": True,
    "_nrt": False,  # kernels allocate nothing, so their slices need no reference counts
}


def inner(function: Function) -> Function:
    """Compile a function that only kernels call."""
    return cast(Function, numba.njit(no_cpython_wrapper=True, **_OPTIONS)(function))


def inlined(function: Function) -> Function:
    """Compile a function as part of its one caller, which saves optimising its callees again."""
    return cast(Function, numba.njit(inline="always", **_OPTIONS)(function))


def kernel(function: Function) -> Function:
    """Compile a function that Python calls, and keep it on disk if anywhere is writable."""
    compiled = numba.njit(**_OPTIONS)(function)
    with suppress(RuntimeError):
        compiled.enable_caching()
    return cast(Function, compiled)


class _Notice(event.Listener):  # type: ignore[misc]
    """Tells a user at a terminal, once, that the wait is for the compiler."""

    given = False

    def on_start(self, started: Any) -> None:
        if not self.given and started.data["dispatcher"].__module__.startswith(__package__):
            self.given = True
            if sys.stderr is not None and sys.stderr.isatty():
                print("regcv: compiling the path solver (a few seconds, once)", file=sys.stderr)

    def on_end(self, ended: Any) -> None:
        pass


event.register("numba:compile", _Notice())
