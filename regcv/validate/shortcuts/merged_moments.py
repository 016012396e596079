"""Least squares on every split from one pass over the rows.

The pass gives the moments of each cell. A training set's moments are the sum of its cells', and
the validation error of any coefficients is a quadratic form in the validation set's moments.
"""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import numpy as np

from regcv.arrays import Floats
from regcv.data.chunk import Chunk
from regcv.data.data import Data
from regcv.data.effects import Effects
from regcv.data.moments import batches, can_hold, cell_moments, split_moments
from regcv.linalg.moments import Moments, with_qr_fallback
from regcv.solvers.path import Fit, Path
from regcv.splits import Round
from regcv.validate.scores import Scores
from regcv.validate.scoring import held_out_predictor, split_sums
from regcv.validate.shortcuts.shortcut import Attempt, Task
from regcv.validate.unseen import fill_unseen_levels, recodings

NUMBERS_AT_ONCE = 2**21  # cross-products times candidates that one thread solves together


def moments_suffice(data: Data, path: Path) -> bool:
    """Whether the moments of cells, which all splits share, are all that the fits need."""
    by_moments = path.form(data.n, data.q) == "moments"
    return by_moments and not data.absorber and not data.relearned(path.invariance)


class MergedMoments:
    def applies(self, task: Task, round_: Round) -> bool:
        data = task.data
        # With no room for the moments, a pass over the rows for each split gains nothing.
        room = can_hold(data, round_.cells) or len(batches(data, round_[:2])) == 1
        return moments_suffice(data, task.path) and (room or not data.in_memory)

    def validate(self, task: Task, round_: Round) -> Attempt:
        parts = batches(task.data, round_)
        if len(parts) > 1 and can_hold(task.data, round_.cells):
            cell_moments(task.data, round_.cells, False)  # once, and not by each thread
        scores = task.each(lambda part: with_qr_fallback(partial(_batch, task, part)), parts)
        return scores, np.ones(len(round_), bool)


def _batch(task: Task, round_: Round, rooted: bool) -> Scores:
    data, path = task.data, task.path
    train, test = split_moments(data, round_, rooted)

    def solve(part: slice) -> Scores:
        fit = path.fit(train[part])
        for s, change in recodings(data, path, train[part].tally).items():
            recoded = train[part][s : s + 1].transformed(change)
            fit.coefs[s] = change.coefficients(path.fit(recoded).coefs[0])
        scores = scores_from_moments(data, fit, train[part], test[part])
        return _row_by_row(data, round_[part], fit.coefs, scores) if task.tiny_splits else scores

    step = max(1, NUMBERS_AT_ONCE // (data.footprint.moments * max(path.candidates, 16)))
    parts = [slice(s, s + step) for s in range(0, len(round_), step)]
    return Scores.joined(task.each(solve, parts, heavy=True))


def scores_from_moments(data: Data, fit: Fit, train: Moments, test: Moments) -> Scores:
    """The scores of S splits' fits, from their training and validation moments."""
    status, events = fill_unseen_levels(data, fit, train.tally, test.tally, Effects())
    single, mean = fit.coefs.shape[1] == 1, train.means[:, -1]
    return Scores(
        train_rows=train.count,
        test_rows=test.count,
        train_weight=train.weight,
        test_weight=test.weight,
        train_mean=mean + data.shift[-1],
        baseline_loss=test.squares[:, -1] + test.weight * mean * (mean - 2 * test.means[:, -1]),
        rank=fit.rank,
        status=status,
        test_loss=test.residual_squares(fit.coefs),
        train_loss=train.residual_squares(fit.coefs) if single else None,
        coefs=fit.coefs[:, 0] if single else None,
        events=events,
        choice=fit.choice,
        routes=frozenset(["QR" if train.rooted else "moments"]),
    )


def _row_by_row(data: Data, round_: Round, coefs: Floats, scores: Scores) -> Scores:
    """The same scores, with the validation losses taken from the rows themselves."""

    def sums(chunk: Chunk) -> Floats:
        index, sizes = data.local(chunk).membership(round_.cells).validation(round_)
        rows = chunk.rows(index)
        loss = data.family.loss(held_out_predictor(rows, sizes, coefs), rows.response()[:, None])
        weighted = rows.weights[:, None] * loss
        return np.array([split_sums(weighted, sizes), split_sums(weighted * loss, sizes)])

    test_loss, test_squares = data.reduce(sums)
    return replace(scores, test_loss=test_loss, test_squares=test_squares)
