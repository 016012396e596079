"""What a validation scheme is, and what it is told about the rows."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from regcv.arrays import Codes, Ints
from regcv.errors import RegcvError
from regcv.splits.cells import Cells, Consecutive, Keyed, Shuffled
from regcv.splits.rounds import InnerSplits, Splits


@dataclass(frozen=True)
class Observations:
    """What a scheme needs to know about the rows."""

    n: int
    keys: Mapping[str, Codes]  # by role
    positions: Ints | None  # where the n rows are in the data as passed, if they are in memory
    passed: int  # how many rows were passed
    classes: Ints | None = None  # a binary response
    key_rows: Ints | None = None  # for Dask, whose keys list distinct values: the rows with each

    @property
    def group_sizes(self) -> Ints:
        return np.bincount(self.keys["groups"].values, self.key_rows).astype(np.intp)

    def in_memory(self, scheme: str) -> Ints:
        """The rows' positions. It refuses a Dask frame, for a scheme that works row by row."""
        if self.positions is None:
            raise RegcvError(
                f"{scheme} needs all rows in memory, and a Dask frame is never gathered. Use a "
                "number of folds, a column of fold labels, Holdout or Rolling."
            )
        return self.positions

    @property
    def groups(self) -> Codes | None:
        return self.keys.get("groups")

    def units(self) -> Cells:
        """A cell for each thing that may be held out: each group, or else each row."""
        return self.by("groups") if self.groups else Consecutive(self.n, self.n)

    def by(self, role: str) -> Keyed:
        """A cell for each label of the key that has this role, such as "time"."""
        count = len(self.keys[role].labels)
        return Keyed(role, np.arange(count), count)

    def require(self, units: int, request: str, remedy: str) -> None:
        """Refuse a request for more rows or groups than there are. `remedy` may use {have}."""
        have = self.units().count
        if have < units:
            unit, owner = (
                ("groups", repr(self.groups.name)) if self.groups else ("rows", "the data")
            )
            raise RegcvError(
                f"{request} needs at least {units:,} {unit}, but {owner} has {have:,}. "
                + remedy.format(have=have)
            )

    def keep_groups_whole(self, cells: Ints, scheme: str, remedy: str) -> None:
        """Refuse a scheme that would put rows of one group in different `cells`."""
        if not self.groups:
            return
        cell_of = np.zeros(len(self.groups.labels), cells.dtype)
        cell_of[self.groups.values] = cells
        split = np.unique(self.groups.values[cell_of[self.groups.values] != cells])
        if len(split):
            raise RegcvError(
                f"A group is never split, but {scheme} would split {len(split):,} groups of "
                f"{self.groups.name!r}, such as '{self.groups.labels[split[0]]}'. {remedy}"
            )

    def describe(self, text: str) -> str:
        """A scheme's description, with the groups that it keeps whole."""
        return f"{text}, whole groups of {self.groups.name}" if self.groups else text

    def shuffled(self, rng: np.random.Generator, count: int, held: int | None = None) -> Cells:
        """Random cells as in `Shuffled`, stratified if there are strata or classes."""
        cells = Shuffled(self.n, count, int(rng.integers(2**63)), held)
        strata = self.keys["stratify"].values if "stratify" in self.keys else self.classes
        if strata is None:
            return cells
        self.in_memory("Stratifying")
        return cells.stratified(strata)


class Forecast(NamedTuple):
    """What a scheme that validates on the future knows about time."""

    time: Any  # a column's name, or one value a row
    horizon: int


class Scheme(ABC):
    """A way to split the rows. A new scheme needs only `draw`."""

    def keys(self) -> dict[str, Any]:
        """The columns, or values row by row, that the scheme reads, by role."""
        return {}

    def forecast(self) -> Forecast | None:
        """The time and horizon, if this scheme trains on the past and validates on the future."""
        return None

    @abstractmethod
    def draw(self, observations: Observations, rng: np.random.Generator) -> Splits:
        """The splits of these rows."""

    def splits(self, observations: Observations, seed: int | list[int]) -> Splits:
        return replace(self.draw(observations, np.random.default_rng(seed)), scheme=self)

    def outer_splits(
        self, observations: Observations, splits: Splits, count: int | None, seed: int
    ) -> Splits | None:
        """The outer splits of nested CV that keep together, or in order, what `splits` do.

        `splits` are this scheme's own, and `count` is the number of outer folds that the user
        asked for, if any. A result of None means that plain shuffled folds will do.
        """
        return None

    def inner_splits(self, observations: Observations, outer: Splits, seed: int) -> InnerSplits:
        """This scheme's splits inside each of the `outer` training sets."""
        # A random stream of their own keeps the inner folds from coinciding with the outer ones.
        return InnerSplits.restricted(self.splits(observations, [seed, 1]).rounds)


def whole_number(name: str, value: object, least: int, most: float = math.inf) -> None:
    """Refuse an argument that is not a whole number from `least` to `most`."""
    if (
        isinstance(value, bool)
        or not isinstance(value, Integral)
        or not least <= int(value) <= most
    ):
        limits = f"of at least {least}" if most == math.inf else f"from {least} to {most:,}"
        raise RegcvError(f"{name} must be a whole number {limits}, not {value!r}.")
