"""Nested CV for splits that the user made.

They may have been made around clusters or time that regcv knows nothing of. So the outer splits
keep apart whatever the user's own splits keep apart.
"""

from dataclasses import replace
from itertools import chain

import numpy as np

from regcv.splits.cells import Cells, Crossed, Merged
from regcv.splits.folds import KFold, outer_folds
from regcv.splits.rounds import InnerSplits, Round, Splits
from regcv.splits.scheme import Observations, Scheme

MAX_OUTER_FOLDS = 30  # of the user's own folds; more are merged into ten


class UserMade(Scheme):
    def outer_splits(
        self, observations: Observations, splits: Splits, count: int | None, seed: int
    ) -> Splits | None:
        if splits.kind == "custom" and len(splits) > 2:
            later = splits.rounds[len(splits.rounds) // 2 :]
            text = f"the last {sum(map(len, later))} of {splits.description}"
            return replace(splits, rounds=later, description=text, scheme=None)
        two_sided = all(r.cells.count == 2 or r.window is not None for r in splits.rounds)
        if len(splits) <= 2 and two_sided and count is None:
            return _in_halves(splits, KFold(2).splits(observations, seed).rounds[0].cells)
        wanted, first = outer_folds(observations, count), splits.rounds[0]
        if splits.kind != "folds" or wanted.k > len(first):
            return splits if count is None else None
        if count is None and len(first) <= MAX_OUTER_FOLDS:
            return splits
        text = f"{wanted.k}-fold, merged from {splits.description}"
        merged = (Round.each_cell(Merged(first.cells, wanted.k)),)
        return Splits(merged, "folds", text, grouped=splits.grouped, scheme=wanted)

    def inner_splits(self, observations: Observations, outer: Splits, seed: int) -> InnerSplits:
        if not isinstance(outer.rounds[0].cells, Crossed):
            return super().inner_splits(observations, outer, seed)

        def other_half(number: int, split: Round) -> list[Round]:
            other = 1 - number % 2
            without_own_half = Round(split.cells, split.held)
            return [outer.rounds[number // 2][other : other + 1].within(without_own_half)]

        return InnerSplits(other_half)


def _in_halves(splits: Splits, halves: Cells) -> Splits:
    """Each split twice, validating on one half of its test rows and then on the other."""
    rounds = []
    for split in chain(*splits.rounds):
        start, length = split.training()
        first = start[0, 0] % split.cells.count
        window = np.tile([2 * first, 2 * (first + length[0, 0])], (2, 1))
        held = 2 * split.held + np.array([[0], [1]])
        rounds.append(Round(Crossed(split.cells, halves), held, window))
    text = f"{splits.description}, each half of the test rows tuned on the other"
    return Splits(tuple(rounds), "custom", text, random=True, grouped=splits.grouped)
