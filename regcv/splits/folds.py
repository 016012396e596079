"""k-fold cross-validation."""

from __future__ import annotations

import heapq
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from regcv.arrays import Ints
from regcv.errors import RegcvError
from regcv.splits.cells import Cells, Consecutive, Keyed
from regcv.splits.rounds import Round, Splits
from regcv.splits.scheme import Observations, Scheme, whole_number

MAX_REPEATS = 10_000


def repeated(text: str, repeats: int) -> str:
    return text if repeats == 1 else f"{text}, repeated {repeats:,} times"


@dataclass(frozen=True)
class KFold(Scheme):
    """k parts whose sizes differ by one at most, each validated once.

    With ``groups=``, the parts are made of whole groups and balanced by rows.

    Parameters
    ----------
    k : int
        Number of folds.
    repeats : int
        Number of independent shuffles.
    shuffle : bool
        If False, the folds are consecutive runs of rows.
    stratify : column name or one value a row, optional
        Spread each of its values evenly over the folds. A binary response is the default.

    Examples
    --------
    >>> KFold(5, repeats=20)
    KFold(k=5, repeats=20, shuffle=True, stratify=None)
    """

    k: int = 10
    _: KW_ONLY
    repeats: int = 1
    shuffle: bool = True
    stratify: Any = None

    def __post_init__(self) -> None:
        whole_number("The number of folds", self.k, 2)
        whole_number("repeats", self.repeats, 1, MAX_REPEATS)
        if not isinstance(self.shuffle, bool | np.bool_):
            raise RegcvError(f"shuffle must be True or False, not {self.shuffle!r}.")
        if not self.shuffle and (self.repeats > 1 or self.stratify is not None):
            raise RegcvError(
                "With shuffle=False the folds are fixed runs of rows, which cannot be repeated "
                "or stratified. Use shuffle=True."
            )

    def keys(self) -> dict[str, Any]:
        return {} if self.stratify is None else {"stratify": self.stratify}

    def draw(self, observations: Observations, rng: np.random.Generator) -> Splits:
        observations.require(self.k, f"cv={self.k}", 'Use cv={have} or fewer, or cv="loo".')
        text = f"{self.k}-fold"
        if observations.groups:
            if self.stratify is not None:
                raise RegcvError(
                    "Folds of whole groups cannot also be stratified. Drop stratify= or groups=."
                )
            sizes = observations.group_sizes
            cells: list[Cells] = [self._balance(sizes, rng) for _ in range(self.repeats)]
        elif self.shuffle:
            cells = [observations.shuffled(rng, self.k) for _ in range(self.repeats)]
            if self.stratify is not None or observations.classes is not None:
                text = f"stratified {text}"
        else:
            cells, text = [Consecutive(observations.n, self.k)], f"{text}, not shuffled"
        text = repeated(observations.describe(text), self.repeats)
        rounds = tuple(map(Round.each_cell, cells))
        return Splits(rounds, "folds", text, self.shuffle, bool(observations.groups))

    def outer_splits(
        self, observations: Observations, splits: Splits, count: int | None, seed: int
    ) -> Splits:
        return outer_folds(observations, count, self.shuffle).splits(observations, seed)

    def _balance(self, sizes: Ints, rng: np.random.Generator) -> Keyed:
        """Folds of whole groups with about equal numbers of rows.

        Each group in turn joins the smallest fold so far. Large groups go first, and with
        shuffling their order is partly random.
        """
        priority = sizes * rng.uniform(0.5, 1, len(sizes)) if self.shuffle else sizes
        folds = [(0, fold) for fold in range(self.k)]
        table = np.empty(len(sizes), np.intp)
        order = np.argsort(-priority, kind="stable")
        for group, size in zip(order.tolist(), sizes[order].tolist(), strict=True):
            rows, table[group] = folds[0]
            heapq.heapreplace(folds, (rows + size, folds[0][1]))
        return Keyed("groups", table, self.k)


def outer_folds(observations: Observations, count: int | None, shuffle: bool = True) -> KFold:
    """`count` folds for nested CV: by default ten, or as many as there are rows or groups."""
    return KFold(min(10, observations.units().count) if count is None else count, shuffle=shuffle)
