"""Fit each split and score it: from merged moments where they suffice, otherwise from rows."""

from __future__ import annotations

from collections import Counter
from dataclasses import replace
from typing import Any

import numpy as np

from regcv.arrays import Floats, Ints, Mask
from regcv.data.chunk import Chunk
from regcv.data.data import Data
from regcv.linalg.moments import Moments, with_qr_fallback
from regcv.runtime import parallel
from regcv.solvers.path import Fit, Path, apply_in_form
from regcv.splits import Round
from regcv.validate.scores import Scores, Status
from regcv.validate.scoring import (
    errors_of,
    held_out_errors,
    own_loss,
    split_sums,
    validation_totals,
)

Events = Counter[tuple[Status, str, Any]]


def fill_unseen_levels(data: Data, fit: Fit, train: Floats, test: Floats) -> tuple[Ints, Events]:
    """Give unseen levels their coefficients, in place, and record what each split lacked.

    `train` and `test` are the splits' tallies (see Moments).
    """
    recipe, events = data.recipe, Events()
    status = np.full(len(train), Status.SEPARATED * fit.separated, np.uint8)
    unseen, left_out = train[:, 0, 1:] == 0, fit.left_out[:, 1:]
    (lacking,) = np.nonzero(unseen.any(axis=1))
    if len(lacking):
        for s in lacking:
            slopes = fit.coefs[s, :, 1:]
            change = recipe.average_unseen(slopes, train[s, 1, 1:]) - slopes
            fit.coefs[s, :, 0] += change @ data.shift[1:-1]
            slopes += change
        affected = unseen * test[:, 0, 1:]
        status[affected.any(axis=1)] |= np.uint8(Status.UNSEEN_LEVEL)
        levels = [(factor.name, level) for factor in recipe.factors for level in factor.levels]
        for j in np.flatnonzero(affected.any(axis=0)):
            events[Status.UNSEEN_LEVEL, *levels[j]] = int(affected[:, j].sum())
        left_out = left_out.copy()
        for chunk, _ in recipe.alias_blocks():  # an unseen level explains a factor's aliasing
            left_out[lacking, chunk] = False
    if left_out.any():
        status[left_out.any(axis=1)] |= np.uint8(Status.ALIASED)
        rows = test[:, 0, 0] @ left_out
        for j in np.flatnonzero(left_out.any(axis=0)):
            events[Status.ALIASED, recipe.names[j], None] = int(rows[j])
    return status, events


def by_moments(data: Data, round_: Round, path: Path, read: bool, bar: bool) -> Scores:
    """Some splits from one pass. If `read`, the validation rows are also scored one by one."""

    def attempt(rooted: bool) -> Scores:
        train, test = data.split_moments(round_, rooted)
        step = max(1, 2**21 // ((data.q + 2) ** 2 * max(path_length(path), 16)))

        def solve(part: slice) -> Scores:
            fit = path.fit(train[part])
            scores = _from_moments(data, fit, train[part], test[part])
            return _rescored(data, round_[part], fit.coefs, scores) if read else scores

        parts = [slice(s, s + step) for s in range(0, len(round_), step)]
        progress = "Fitting" if bar and data.progress else None
        return Scores.joined(parallel(solve, parts, progress=progress))

    return with_qr_fallback(attempt)


def path_length(path: Path) -> int:
    alphas = getattr(path, "alphas", None)
    return 1 if alphas is None else len(alphas)


def _from_moments(data: Data, fit: Fit, train: Moments, test: Moments) -> Scores:
    status, events = fill_unseen_levels(data, fit, train.tally, test.tally)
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
        routes=frozenset(["QR" if train.rooted else "moments"]),
    )


def _rescored(data: Data, round_: Round, coefs: Floats, scores: Scores) -> Scores:
    """For a few rows, the rows give more digits than their moments, and the spread of losses."""

    def sums(chunk: Chunk) -> Floats:
        index, sizes = data.local(chunk).membership(round_.cells).validation(round_)
        rows = chunk.rows(index)
        loss = held_out_errors(rows, sizes, coefs) ** 2
        weighted = rows.weights[:, None] * loss
        return np.array([split_sums(weighted, sizes), split_sums(weighted * loss, sizes)])

    test_loss, test_squares = data.reduce(sums)
    return replace(scores, test_loss=test_loss, test_squares=test_squares)


def by_rows(data: Data, split: Round, path: Path) -> Scores:
    """One split, with whatever must be learned from its training rows learned from them."""
    members, y, link = data.membership(split.cells), data.design.response, path.family
    train, effects = data.chunk.trained_on(members.training(split), path.invariance)
    test = train.at(members.validation(split)[0])

    def solve(training: Any) -> tuple[Fit, Floats | None]:
        fit = path.fit(training)
        return fit, own_loss(data, training, fit, link)[None] if fit.coefs.shape[1] == 1 else None

    fit, train_loss = apply_in_form(train, path.form(len(train), data.q), solve)
    status, events = fill_unseen_levels(data, fit, train.tally(), test.tally())
    single, rank = fit.coefs.shape[1] == 1, fit.rank
    coefs = fit.coefs[:, 0]
    if effects is not None:
        coefs, rank = effects.restored(coefs), rank + np.count_nonzero(effects.weights) - 1
        unseen = effects.weights[effects.codes[test.index]] == 0
        status |= absorbed_events(data, test.index, unseen, events)

    errors, sizes = errors_of(test, fit.coefs[0]), np.array([len(test)])
    mean = np.array([np.average(y[train.index], weights=train.weights)])
    relearned = data.design.relearned(path.invariance)
    return Scores(
        **validation_totals(data, test.index, sizes, errors, mean, link),
        train_rows=np.array([len(train)]),
        train_weight=np.array([train.weights.sum()]),
        rank=rank,
        status=status,
        train_loss=train_loss,
        coefs=coefs if single else None,
        events=events,
        routes=frozenset(["rebuild per split" if relearned else "rows"]),
    )


def absorbed_events(data: Data, rows: Ints, unseen: Mask, events: Events) -> np.uint8:
    """Count the validation rows whose absorbed level had no training rows."""
    absorbed = data.design.keys["absorb"]
    levels, counts = np.unique(absorbed.values[rows[unseen]], return_counts=True)
    for level, count in zip(absorbed.labels[levels], counts.tolist(), strict=True):
        events[Status.UNSEEN_LEVEL, absorbed.name, level] += count
    return np.uint8(Status.UNSEEN_LEVEL * bool(len(levels)))
