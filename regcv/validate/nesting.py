"""Nested cross-validation: make the choice again in each outer training set, and score that."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import chain

import numpy as np

from regcv.data.data import Data
from regcv.errors import RegcvError
from regcv.model.method import Method
from regcv.runtime import parallel
from regcv.splits import InnerSplits, Round, Splits
from regcv.validate.driver import cross_validate
from regcv.validate.scores import Scores
from regcv.validate.selection import Selection, select


def nested_scores(
    data: Data, outer: Splits, inner: InnerSplits, method: Method
) -> tuple[Scores, list[dict[str, float]]]:
    """The scores of the outer splits, and what each of them chose."""
    splits, progress = list(chain(*outer.rounds)), "Outer splits" if data.progress else None

    def scored(number: int, selection: Selection) -> tuple[Scores, dict[str, float]]:
        return cross_validate(data, [splits[number]], selection.path), selection.choice()

    def select_in(number: int) -> Selection:
        return select(data, usable_rounds(data, inner.of_split(number, splits[number])), method)

    if inner.forecasts is None:
        # The first goes alone, and leaves the moments that the others share.
        first = scored(0, select_in(0))
        others = range(1, len(splits))
        found = [first, *parallel(lambda s: scored(s, select_in(s)), others, progress=progress)]
    else:
        # A forecast's error is the same for every later origin, so each is computed once. The
        # candidates come from the first training set, which is in the past of all the origins.
        everything = select_in(0).on_splits(inner.forecasts)
        window = outer.rounds[0].window
        assert window is not None
        checked = np.searchsorted(inner.forecasts.held[:, 0], window[:, 1])
        found = parallel(
            lambda s: scored(s, everything.on_first(int(checked[s]))),
            range(len(splits)),
            light=True,
            progress=progress,
        )
    return Scores.joined([scores for scores, _ in found]), [choice for _, choice in found]


def usable_rounds(data: Data, inner: Sequence[Round]) -> list[Round]:
    """The inner splits that have both training and validation rows."""
    rounds = []
    for round_ in inner:
        sizes = data.sizes(round_.cells)
        usable = (round_.sizes(sizes)[0] > 0) & (sizes[round_.held] > 0).all(axis=1)
        if usable.any():
            rounds.append(round_[usable])
    if not rounds:
        raise RegcvError(
            "An outer training set holds no complete inner split, so no model can be chosen on "
            "it. Use different splits for cv= and for nested(), or larger training sets."
        )
    return rounds
