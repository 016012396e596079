"""Schemes that deal rows at random: k-fold and holdout."""

from __future__ import annotations

import heapq
from dataclasses import KW_ONLY, dataclass
from numbers import Real
from typing import Any

import numpy as np

from regcv.arrays import Ints
from regcv.errors import RegcvError
from regcv.splits.cells import Cells, Consecutive, Keyed
from regcv.splits.rounds import Round, Splits
from regcv.splits.scheme import Observations, Scheme, whole_number

MAX_REPEATS = 10_000


def _repeated(text: str, repeats: int) -> str:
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
            cells = [observations.dealt(rng, self.k) for _ in range(self.repeats)]
            if self.stratify is not None or observations.classes is not None:
                text = f"stratified {text}"
        else:
            cells, text = [Consecutive(observations.n, self.k)], f"{text}, not shuffled"
        text = _repeated(observations.describe(text), self.repeats)
        rounds = tuple(map(Round.each_cell, cells))
        return Splits(rounds, "folds", text, self.shuffle, bool(observations.groups))

    def _balance(self, sizes: Ints, rng: np.random.Generator) -> Keyed:
        """Each group joins the smallest fold so far, large groups (give or take) first."""
        priority = sizes * rng.uniform(0.5, 1, len(sizes)) if self.shuffle else sizes
        folds = [(0, fold) for fold in range(self.k)]
        table = np.empty(len(sizes), np.intp)
        order = np.argsort(-priority, kind="stable")
        for group, size in zip(order.tolist(), sizes[order].tolist(), strict=True):
            rows, table[group] = folds[0]
            heapq.heapreplace(folds, (rows + size, folds[0][1]))
        return Keyed("groups", table, self.k)


@dataclass(frozen=True)
class Holdout(Scheme):
    """One training set and one test set, or several random ones (Monte Carlo CV).

    Parameters
    ----------
    test : float or column name
        The share of rows to hold out, or a boolean column that is True on the test rows.
    repeats : int
        Number of random splits.

    Examples
    --------
    >>> Holdout(0.25, repeats=50)
    Holdout(test=0.25, repeats=50)
    """

    test: float | str = 0.2
    _: KW_ONLY
    repeats: int = 1

    def __post_init__(self) -> None:
        whole_number("repeats", self.repeats, 1, MAX_REPEATS)
        if isinstance(self.test, str):
            if self.repeats > 1:
                raise RegcvError(
                    f"The column {self.test!r} fixes one split, so repeats={self.repeats} would "
                    "only copy it. Drop repeats=, or give a fraction."
                )
        elif not (isinstance(self.test, Real) and 0 < float(self.test) < 1):
            raise RegcvError(
                "Holdout takes a fraction between 0 and 1, such as 0.2, or the name of a "
                f"boolean column, not {self.test!r}."
            )

    def keys(self) -> dict[str, Any]:
        return {"holdout": self.test} if isinstance(self.test, str) else {}

    def draw(self, observations: Observations, rng: np.random.Generator) -> Splits:
        observations.require(2, "A holdout", "Pass more data.")
        if isinstance(self.test, str):
            key = observations.keys["holdout"]
            if len(key.labels) < 2:
                raise RegcvError(
                    f"The holdout column {self.test!r} is {key.labels[0]} on all "
                    f"{observations.n:,} usable rows. Set it True on the test rows and False on "
                    "the training rows."
                )
            observations.keep_groups_whole(
                key.values, repr(self), "Mark whole groups, or drop groups=."
            )
            cells: list[Cells] = [observations.by("holdout")]
            text = f"holdout marked by {self.test}"
        else:
            held = min(max(round(self.test * observations.n), 1), observations.n - 1)
            cells = [self._sample(observations, held, rng) for _ in range(self.repeats)]
            text = _repeated(observations.describe(f"{100 * self.test:.3g}% holdout"), self.repeats)
        rounds = tuple(Round(c, np.array([[1]])) for c in cells)
        return Splits(rounds, "holdout", text, not self.keys(), bool(observations.groups))

    @staticmethod
    def _sample(observations: Observations, held: int, rng: np.random.Generator) -> Cells:
        if not observations.groups:
            return observations.dealt(rng, 2, held)
        sizes = observations.group_sizes
        order = rng.permutation(len(sizes))
        last = np.abs(np.cumsum(sizes[order])[:-1] - held).argmin()
        table = np.zeros(len(sizes), np.intp)
        table[order[: last + 1]] = 1
        return Keyed("groups", table, 2)
