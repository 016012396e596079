"""Nested cross-validation: make the choice again in each outer training set, and score that."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import chain, pairwise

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

    def select_in(number: int) -> Selection:
        return select(data, usable_rounds(data, inner.of_split(number, splits[number])), method)

    def scored(number: int) -> tuple[Scores, dict[str, float]]:
        selection = select_in(number)
        return cross_validate(data, [splits[number]], selection.path), selection.choice()

    if inner.forecasts is not None:
        return _forecast_scores(data, outer.rounds[0], inner.forecasts, select_in(0))
    # The first goes alone, and leaves the moments that the others share.
    found = [scored(0), *parallel(scored, range(1, len(splits)), progress=progress)]
    return Scores.joined([scores for scores, _ in found]), [choice for _, choice in found]


def _forecast_scores(
    data: Data, origins: Round, forecasts: Round, first: Selection
) -> tuple[Scores, list[dict[str, float]]]:
    """The same for rolling `origins`, each of which chooses by the `forecasts` before it.

    A forecast's error is the same for every later origin, so each is computed once. The candidates
    are those of the `first` origin, whose training set is in the past of all the others.
    """
    everything = first.on_splits(forecasts)
    assert origins.window is not None
    known = np.searchsorted(forecasts.held[:, 0], origins.window[:, 1]).tolist()
    choices = [everything.on_first(count).choice() for count in known]
    # Neighbouring origins mostly make the same choice, and are then fitted together.
    starts = [s for s in range(len(known)) if not s or choices[s] != choices[s - 1]]

    def scored(run: tuple[int, int]) -> Scores:
        path = everything.on_first(known[run[0]]).path
        return cross_validate(data, [origins[slice(*run)]], path)

    progress = "Outer splits" if data.progress else None
    runs = pairwise([*starts, len(known)])
    return Scores.joined(parallel(scored, runs, light=True, progress=progress)), choices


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
