"""The results of the latest passes over the rows."""

from collections.abc import Callable
from typing import Any, TypeVar

R = TypeVar("R")

CAPACITY = 8  # results


class Cache:
    """Keeps the few results used last, of which at most two may be large. It pickles empty."""

    def __init__(self) -> None:
        self._entries: dict[object, tuple[Any, bool]] = {}

    def __getstate__(self) -> dict[str, Any]:
        return {"_entries": {}}

    def get(self, key: object, compute: Callable[[], R], large: bool = False) -> R:
        found = self._entries.get(key)
        value: R = compute() if found is None else found[0]
        # Replacing the dict, and never changing it, is safe among threads.
        others = [item for item in self._entries.items() if item[0] != key]
        entries = dict([*others[1 - CAPACITY :], (key, (value, large))])
        evicted = [key for key, (_, large) in entries.items() if large][:-2]
        self._entries = {key: entry for key, entry in entries.items() if key not in evicted}
        return value
