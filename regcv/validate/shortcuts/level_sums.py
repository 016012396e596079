"""Least squares with absorbed effects, without reading each split's training rows.

The effects need only each level's weight and its sums of the columns. A training set's are those
of all rows less those of its validation rows or, when a window moves through time, those of the
window before with a few periods added and removed. With S the sums and E the effects, the moments
after absorbing are A - SᵀE, where A is the usual sum of the cells' moments.

Both steps subtract. Where that would cost digits, the split is handed back to be refitted.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from regcv.arrays import Floats, Ints, Mask
from regcv.data.absorber import NEARLY_ABSORBED
from regcv.data.data import Data
from regcv.data.moments import batches, can_hold, split_moments
from regcv.linalg.effects import NormalEquations
from regcv.linalg.moments import ImpreciseError, Moments
from regcv.linalg.rows import as_slice
from regcv.linalg.span import NOISE
from regcv.splits import Round
from regcv.validate.refit import Training, score_split
from regcv.validate.scores import Scores
from regcv.validate.shortcuts.shortcut import Attempt, Task
from regcv.validate.unseen import recodings

# Subtraction may leave as little as this share of a sum of weights, or of a sum of squares.
LEAST_REMAINDER = 1e-6


@dataclass(frozen=True, eq=False)
class _Totals:
    """Of some rows. `counts` and `weights` are as `Factors.tabulate` returns them."""

    counts: Floats
    weights: Floats
    sums: Floats  # (levels, d)
    squares: Floats  # (d,)

    @classmethod
    def of(cls, data: Data, index: Ints) -> _Totals:
        rows, factors = data.chunk.rows(index), data.absorber.factors
        counts = factors.tabulate(as_slice(index), None)
        weights = factors.tabulate(as_slice(index), rows.weights) if data.weighted else counts
        return cls(counts, weights, *data.absorber.sums(rows))

    def changed(self, data: Data, added: Ints, removed: Ints) -> _Totals:
        """With some rows added and some removed. `squares` keeps all that was ever added."""
        totals = self
        for index, apply in ((added, np.add), (removed, np.subtract)):
            if len(index):
                change = _Totals.of(data, index)
                counts = apply(totals.counts, change.counts)
                totals = _Totals(
                    counts,
                    apply(totals.weights, change.weights) if data.weighted else counts,
                    apply(totals.sums, change.sums, out=change.sums),
                    totals.squares + change.squares * (apply is np.add),
                )
        return totals


class LevelSums:
    def applies(self, task: Task, round_: Round) -> bool:
        data = task.data
        by_moments = task.path.form(data.n, data.q) == "moments"
        room = can_hold(data, round_.cells) or len(batches(data, round_[:2])) == 1
        # Without absorbed effects, MergedMoments has already taken these rounds.
        return by_moments and task.same_columns and room and len(round_) > 1

    def validate(self, task: Task, round_: Round) -> Attempt:
        data, found = task.data, []
        members, nothing = data.membership(round_.cells), np.empty(0, np.intp)
        whole = _Totals.of(data, members.training(Round.whole(round_.cells)))

        def without_validation(item: tuple[Round, Moments]) -> Scores | None:
            totals = whole.changed(data, nothing, members.validation(item[0])[0])
            return _score(task, *item, totals, whole)

        windows = _windows(data, round_)
        for batch in batches(data, round_):
            train = split_moments(data, batch, False)[0]
            items = [(split, train[s : s + 1]) for s, split in enumerate(batch)]
            if round_.window is None:
                found += task.each(without_validation, items)
            else:
                found += [_score(task, *item, next(windows), whole) for item in items]
        done = np.array([scores is not None for scores in found])
        return [scores for scores in found if scores is not None], done


def _windows(data: Data, round_: Round) -> Iterator[_Totals]:
    """The totals of each training window in turn, each from the one before."""
    assert round_.window is not None
    members, cells = data.membership(round_.cells), np.arange(round_.cells.count)
    totals, before = _Totals.of(data, np.empty(0, np.intp)), np.zeros(len(cells), bool)
    for first, stop in round_.window:
        now = (first <= cells) & (cells < stop)
        added, removed = (members.rows_in(cells[some]) for some in (now & ~before, before & ~now))
        totals, before = totals.changed(data, added, removed), now
        yield totals


def _score(
    task: Task, split: Round, train: Moments, totals: _Totals, whole: _Totals
) -> Scores | None:
    """One split's scores, or None if they would not be precise."""
    data, absorber, weights, train = task.data, task.data.absorber, totals.weights, train.dense()
    if recodings(data, task.path, train.tally):
        return None
    if data.weighted:
        weights = np.where(totals.counts > 0, weights, 0)
        if np.any(weights < LEAST_REMAINDER * whole.weights * (totals.counts > 0)):
            return None
    equations, squares = NormalEquations(absorber.factors, weights), train.squares[0]
    if np.any((squares > 0) & (squares < LEAST_REMAINDER * totals.squares)):
        return None
    sums = totals.sums
    if not squares.all():  # such as the dummy of a level that these rows lack
        sums = sums * (squares > 0)
    table = equations.solve(sums)
    explained = sums.T @ table
    within = train.products[0] - (explained + explained.T) / 2
    vanishes = within.diagonal() < NEARLY_ABSORBED * squares
    vanishes[0] = False
    if vanishes.any() and np.any(vanishes & ~_explained_columns(data)):
        return None
    vanishes[0] = True
    within[vanishes] = within[:, vanishes] = 0
    within[0, 0] = train.weight[0]

    effects = absorber.column_effects(equations, table, squares)
    moments = replace(train, products=within[None], spread=effects.variance)
    try:
        fit = task.path.fit(moments)
        loss = moments.residual_squares(fit.coefs)[0] if task.path.candidates == 1 else None
    except ImpreciseError:
        return None
    test = data.chunk.rows(data.membership(split.cells).validation(split)[0])
    training = Training(train.tally, float(train.means[0, -1]), loss, effects)
    return score_split(data, fit, training, test, "moments")


def _explained_columns(data: Data) -> Mask:
    """The columns that the absorbed factors explain exactly on all rows, and so on any of them."""

    def find() -> Mask:
        rows = data.chunk.trained_on(np.arange(data.n), "span")[0]
        squares = sum(np.square(batch.weighted()).sum(axis=1) for batch in rows.batches())
        assert rows.spread is not None
        return squares <= NOISE**2 * data.n * (data.shift**2 + rows.spread)

    return data.cache.get("explained by the absorbed factors", find)
