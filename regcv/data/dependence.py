"""Which rows may be correlated, and how many rows, clusters and effects a covariance counts."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from regcv.arrays import Codes, Ints, Mask

FEWEST = 20  # periods or clusters; sums over fewer are mostly noise


@dataclass(frozen=True, eq=False)
class Dependence:
    """The dependence between rows that standard errors allow for. At most one kind is set."""

    keys: Mapping[str, Codes]  # the call's key columns, by role
    clusters: tuple[str, ...] = ()  # the roles of one or two clusterings
    time: str | None = None  # the name of the time variable, for HAC errors
    horizon: int = 1

    @classmethod
    def of(cls, keys: Mapping[str, Codes], horizon: int = 1) -> Dependence:
        """Decide which rows the standard errors treat as correlated, from a call's `keys`.

        The first of these that applies is used: ``cluster=``, a time key with enough periods,
        groups, or a first absorbed factor with enough levels. Otherwise the rows are independent.
        `horizon` is the number of periods ahead that the scheme forecasts.
        """
        levels = {role: len(key.labels) for role, key in keys.items()}
        if "cluster" in keys:
            return cls(keys, _roles(keys, "cluster"))
        if levels.get("time", 0) >= FEWEST:
            return cls(keys, time=keys["time"].name, horizon=horizon)
        if levels.get("groups", 0) > 1:
            return cls(keys, ("groups",))
        if levels.get("absorb", 0) >= FEWEST:
            return cls(keys, ("absorb",))
        return cls(keys)

    @property
    def absorbed(self) -> tuple[str, ...]:
        """The roles of the absorbed factors."""
        return _roles(self.keys, "absorb")

    def __bool__(self) -> bool:
        return bool(self.clusters) or self.time is not None


def _roles(keys: Mapping[str, Codes], kind: str) -> tuple[str, ...]:
    """Such as ("cluster", "cluster 1")."""
    return tuple(role for role in keys if role.partition(" ")[0] == kind)


@dataclass(frozen=True, eq=False)
class Counts:
    """The sizes in a small-sample factor.

    An absorbed level is fitted exactly if it has one row, or if no finite effect fits it, as with
    counts that are all zero. Its rows say nothing about the slopes, so they are not counted.
    """

    exact: Mapping[str, Mask]  # for each absorbed factor, the levels that are fitted exactly
    rows: int = 0
    clusters: tuple[int, ...] = ()  # for each clustering
    effects: int = 0  # beside the constant, for the factors that no clustering contains

    def includes(self, codes: Mapping[str, Ints]) -> Any:
        """Whether each row counts, or just True if there are no absorbed factors."""
        included: Any = True
        for role, exact in self.exact.items():
            included = included & ~exact[codes[role]]
        return included


def count_rows(
    reduce: Callable[[Callable[[Mapping[str, Ints], Mask], Any]], Any], dependence: Dependence
) -> Counts:
    """Count the rows that `reduce` visits.

    `reduce` sums a function of some rows' codes, by role, and of whether each row's response is at
    the edge of its family's range.
    """
    sizes = {role: len(dependence.keys[role].labels) for role in dependence.keys}
    counts = Counts({role: np.zeros(sizes[role], bool) for role in dependence.absorbed})

    def tally(role: str) -> Any:
        """For each level, its rows that count, and those of them that are not at the edge."""

        def part(codes: Mapping[str, Ints], edge: Mask) -> Any:
            included = np.broadcast_to(counts.includes(codes), len(edge))
            chosen = (included, included & ~edge)
            return np.array([np.bincount(codes[role], some, sizes[role]) for some in chosen])

        return reduce(part)

    def is_nested(role: str, cluster: str) -> bool:
        def part(codes: Mapping[str, Ints], edge: Mask) -> list[Ints]:
            included = counts.includes(codes)
            return [_distinct_pairs(codes[role][included], codes[cluster][included])]

        return role == cluster or lies_within(*np.hstack(reduce(part)))

    changed = True
    while changed:  # leaving out one factor's rows can leave a level of another with one row
        changed = False
        for role in dependence.absorbed:
            rows, inside = tally(role)
            exact = (rows <= 1) | (inside == 0)
            changed |= bool(rows[exact].any())
            counts = Counts({**counts.exact, role: exact})
    effects = sum(
        max(int((~exact).sum()) - 1, 0)
        for role, exact in counts.exact.items()
        if not any(is_nested(role, cluster) for cluster in dependence.clusters)
    )
    total = reduce(lambda codes, edge: np.broadcast_to(counts.includes(codes), len(edge)).sum())
    clusters = tuple(int(np.count_nonzero(tally(role)[0])) for role in dependence.clusters)
    return replace(counts, rows=int(total), clusters=clusters, effects=effects)


def lies_within(inner: Ints, outer: Ints) -> bool:
    """Whether the rows of each level of `inner` all have one level of `outer`."""
    owner = np.zeros(int(inner.max(initial=0)) + 1, np.intp)
    owner[inner] = outer
    return bool((owner[inner] == outer).all())


def _distinct_pairs(first: Ints, second: Ints) -> Ints:
    width = int(second.max(initial=0)) + 1
    return np.array(np.divmod(np.unique(first.astype(np.int64) * width + second), width))
