"""Threads, interruption and the progress bar.

Independent splits scale better on threads than BLAS does inside one split. So a parallel map
takes the thread count that BLAS was given, holds BLAS to one thread, and gives the count back.
That limit belongs to the process, so calls that overlap share it.
"""

import functools
import os
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from functools import lru_cache
from typing import TYPE_CHECKING, Any, TypeVar

from threadpoolctl import OpenBLASController, ThreadpoolController

T = TypeVar("T")
R = TypeVar("R")

QUIET_SECONDS = 1.0  # shorter calls show no progress bar


@lru_cache(maxsize=1)
def _blas(modules_loaded: int) -> Any:
    """The BLAS libraries in the process, looked up again whenever more modules have been loaded."""
    return ThreadpoolController().select(user_api="blas").lib_controllers


if TYPE_CHECKING:
    from functools import cached_property as cached_property
else:

    class cached_property(functools.cached_property):
        """The standard `cached_property`, without the lock that it has before Python 3.12.

        All instances of a class share that lock, so threads that work on different splits would
        take turns.
        """

        def __init__(self, func):
            super().__init__(func)
            self.lock = nullcontext()


def _set_threads(counts: Iterable[tuple[Any, int]]) -> None:
    # From version 3.8 threadpoolctl ignores all but the first thread to set a count, and the last
    # call to finish need not be the first to have started.
    release = getattr(OpenBLASController, "clear_controlling_thread", lambda force: None)
    release(force=True)
    for library, count in counts:
        library.set_num_threads(count)
    release(force=True)


def _default_threads() -> int:
    """For a BLAS that cannot be asked, such as Apple's: OMP_NUM_THREADS, or else every core."""
    limit = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return int(limit) if limit.isdecimal() and int(limit) else os.cpu_count() or 1


class _BlasLimit:
    """Limits BLAS to one thread for as long as any call is inside it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._holders = 0
        self._found: list[tuple[Any, int]] = []

    @contextmanager
    def __call__(self) -> Iterator[int]:
        """Yields the number of threads that BLAS was allowed before."""
        with self._lock:
            if not self._holders:
                self._found = [(lib, lib.num_threads) for lib in _blas(len(sys.modules))]
                _set_threads((library, 1) for library, _ in self._found)
            self._holders += 1
        try:
            yield min((count for _, count in self._found), default=_default_threads())
        finally:
            with self._lock:
                self._holders -= 1
                if not self._holders:
                    _set_threads(self._found)


class _Worker(threading.local):
    interrupted: threading.Event | None = None  # set only on the threads of a parallel map


single_threaded_blas = _BlasLimit()
_worker = _Worker()


def checkpoint() -> None:
    """Stop here if the user has interrupted the call. Long loops on threads call this often."""
    if _worker.interrupted is not None and _worker.interrupted.is_set():
        raise CancelledError


def parallel(
    fn: Callable[[T], R], items: Iterable[T], *, light: bool = False, progress: str | None = None
) -> list[R]:
    """``[fn(item) for item in items]`` on threads. Inside another such map it starts no more.

    `light` says that the items are mostly interpreter work, which threads would slow down.
    `progress` labels a progress bar.
    """
    todo = list(items)
    if len(todo) <= 1 or _worker.interrupted is not None:
        return [_checked(fn, item) for item in todo]
    with single_threaded_blas() as threads:
        if light or threads == 1:
            return _collect(map(fn, todo), len(todo), progress)
        interrupted = threading.Event()
        setting = (_worker, "interrupted", interrupted)
        with ThreadPoolExecutor(threads, initializer=setattr, initargs=setting) as pool:
            try:
                return _collect(pool.map(lambda x: _checked(fn, x), todo), len(todo), progress)
            finally:
                interrupted.set()


def serially(fn: Callable[..., R], *args: Any) -> R:
    """``fn(*args)`` on this thread alone, for tasks that another scheduler runs side by side."""
    outer, _worker.interrupted = _worker.interrupted, threading.Event()
    try:
        with single_threaded_blas():
            return fn(*args)
    finally:
        _worker.interrupted = outer


def _checked(fn: Callable[[T], R], item: T) -> R:
    checkpoint()
    return fn(item)


def _collect(results: Iterator[R], total: int, label: str | None) -> list[R]:
    done: list[R] = []
    started = time.monotonic()
    for result in results:
        done.append(result)
        if label and len(done) < total and time.monotonic() - started > QUIET_SECONDS:
            from tqdm.auto import tqdm

            # With disable=None, tqdm stays silent where there is no terminal.
            disable = False if "ipykernel" in sys.modules else None
            done += tqdm(results, label, total, initial=len(done), leave=False, disable=disable)
    return done
