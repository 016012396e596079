"""What the driver asks of a shortcut."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Protocol, TypeVar

import numpy as np

from regcv.arrays import Mask
from regcv.data.data import Data
from regcv.runtime import cached_property, parallel
from regcv.solvers.path import Path
from regcv.splits import Round
from regcv.validate.scores import Scores, scored_by_row

T = TypeVar("T")
R = TypeVar("R")

# With fewer numbers than this in the design, a split is mostly interpreter work.
LIGHT = 30_000

# The scores of the splits that a shortcut did, in parts and in order, and which splits those are.
Attempt = tuple[list[Scores], Mask]


@dataclass(frozen=True, eq=False)
class Task:
    """One cross-validation: a path, the data and all the splits."""

    data: Data
    path: Path
    rounds: Sequence[Round]
    keeps_coefs: bool

    @property
    def same_columns(self) -> bool:
        """Whether every split has the same columns, with no term to learn again."""
        return not self.data.relearned(self.path.invariance)

    @cached_property
    def tiny_splits(self) -> bool:
        """Whether validation rows must be scored one by one, and not from their moments.

        That gives more digits for a few rows, and the spread of losses that `Scores.se` needs.
        """
        rows = np.concatenate([r.sizes(self.data.sizes(r.cells))[1] for r in self.rounds])
        return scored_by_row(rows) or bool(rows.mean() < 3)

    def each(self, work: Callable[[T], R], items: Iterable[T], heavy: bool = False) -> list[R]:
        """Map over splits or batches of them, on threads if they are `heavy` or the data large."""
        size = self.data.n * self.data.q * min(self.path.candidates, 4)
        progress = "Splits" if self.data.progress else None
        return parallel(work, items, light=size < LIGHT and not heavy, progress=progress)


class Shortcut(Protocol):
    def applies(self, task: Task, round_: Round) -> bool:
        """Whether it is right for these splits, and quicker than what comes after it."""

    def validate(self, task: Task, round_: Round) -> Attempt: ...


def in_batches(
    task: Task, attempt: Callable[[Round], tuple[Scores, Mask]], batches: Sequence[Round]
) -> Attempt:
    """Apply to each batch a function that returns its scores, and which of them are right."""

    def one(batch: Round) -> tuple[Scores, Mask]:
        scores, done = attempt(batch)
        return scores if done.all() else scores.take(np.flatnonzero(done)), done

    found = task.each(one, batches, heavy=True)
    return [scores for scores, _ in found], np.concatenate([done for _, done in found])
