"""One test set, marked in a column or drawn at random."""

from __future__ import annotations

from dataclasses import KW_ONLY, dataclass
from numbers import Real
from typing import Any

import numpy as np

from regcv.errors import RegcvError
from regcv.splits.cells import Cells, Keyed
from regcv.splits.folds import MAX_REPEATS, repeated
from regcv.splits.rounds import Round, Splits
from regcv.splits.scheme import Observations, whole_number
from regcv.splits.user_made import UserMade


@dataclass(frozen=True)
class Holdout(UserMade):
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
            text = repeated(observations.describe(f"{100 * self.test:.3g}% holdout"), self.repeats)
        rounds = tuple(Round(c, np.array([[1]])) for c in cells)
        return Splits(rounds, "holdout", text, not self.keys(), bool(observations.groups))

    def outer_splits(
        self, observations: Observations, splits: Splits, count: int | None, seed: int
    ) -> Splits | None:
        return super().outer_splits(observations, splits, count, seed) if self.keys() else None

    @staticmethod
    def _sample(observations: Observations, held: int, rng: np.random.Generator) -> Cells:
        if not observations.groups:
            return observations.shuffled(rng, 2, held)
        sizes = observations.group_sizes
        order = rng.permutation(len(sizes))
        last = np.abs(np.cumsum(sizes[order])[:-1] - held).argmin()
        table = np.zeros(len(sizes), np.intp)
        table[order[: last + 1]] = 1
        return Keyed("groups", table, 2)
