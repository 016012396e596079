"""Fit each split and score it: from merged moments where they suffice, otherwise from rows."""

from __future__ import annotations

from collections import Counter
from dataclasses import replace
from typing import Any

import numpy as np

from regcv.arrays import Floats, Ints, Mask
from regcv.engine.block import Block
from regcv.engine.outcome import Outcome, Status
from regcv.engine.sample import Sample
from regcv.engine.scoring import errors_of, held_out_errors, own_loss, split_sums, validation_totals
from regcv.linalg.moments import Moments, precisely
from regcv.runtime import parallel
from regcv.solvers.learner import Fit, Learner, feed
from regcv.splits import Round

Events = Counter[tuple[Status, str, Any]]


def completed(sample: Sample, fit: Fit, train: Floats, test: Floats) -> tuple[Ints, Events]:
    """Give unseen levels their coefficients, in place, and record what each split lacked.

    `train` and `test` are the splits' tallies (see Moments).
    """
    recipe, events = sample.recipe, Events()
    status = np.full(len(train), Status.SEPARATED * fit.separated, np.uint8)
    unseen, left_out = train[:, 0, 1:] == 0, fit.left_out[:, 1:]
    (lacking,) = np.nonzero(unseen.any(axis=1))
    if len(lacking):
        for s in lacking:
            slopes = fit.coefs[s, :, 1:]
            change = recipe.average_unseen(slopes, train[s, 1, 1:]) - slopes
            fit.coefs[s, :, 0] += change @ sample.shift[1:-1]
            slopes += change
        affected = unseen * test[:, 0, 1:]
        status[affected.any(axis=1)] |= np.uint8(Status.UNSEEN_LEVEL)
        levels = [(factor.name, level) for factor in recipe.factors for level in factor.levels]
        for j in np.flatnonzero(affected.any(axis=0)):
            events[Status.UNSEEN_LEVEL, *levels[j]] = int(affected[:, j].sum())
        left_out = left_out.copy()
        for block, _ in recipe.alias_blocks():  # an unseen level explains a factor's aliasing
            left_out[lacking, block] = False
    if left_out.any():
        status[left_out.any(axis=1)] |= np.uint8(Status.ALIASED)
        rows = test[:, 0, 0] @ left_out
        for j in np.flatnonzero(left_out.any(axis=0)):
            events[Status.ALIASED, recipe.names[j], None] = int(rows[j])
    return status, events


def by_moments(sample: Sample, round_: Round, learner: Learner, read: bool, bar: bool) -> Outcome:
    """Some splits from one pass. If `read`, the validation rows are also scored one by one."""

    def attempt(rooted: bool) -> Outcome:
        train, test = sample.split_moments(round_, rooted)
        step = max(1, 2**21 // ((sample.q + 2) ** 2 * max(path_length(learner), 16)))

        def solve(part: slice) -> Outcome:
            fit = learner.fit(train[part])
            outcome = _from_moments(sample, fit, train[part], test[part])
            return _rescored(sample, round_[part], fit.coefs, outcome) if read else outcome

        parts = [slice(s, s + step) for s in range(0, len(round_), step)]
        progress = "Fitting" if bar and sample.progress else None
        return Outcome.joined(parallel(solve, parts, progress=progress))

    return precisely(attempt)


def path_length(learner: Learner) -> int:
    alphas = getattr(learner, "alphas", None)
    return 1 if alphas is None else len(alphas)


def _from_moments(sample: Sample, fit: Fit, train: Moments, test: Moments) -> Outcome:
    status, events = completed(sample, fit, train.tally, test.tally)
    single, mean = fit.coefs.shape[1] == 1, train.means[:, -1]
    return Outcome(
        train_rows=train.count,
        test_rows=test.count,
        train_weight=train.weight,
        test_weight=test.weight,
        train_mean=mean + sample.shift[-1],
        baseline_loss=test.squares[:, -1] + test.weight * mean * (mean - 2 * test.means[:, -1]),
        rank=fit.rank,
        status=status,
        test_loss=test.residual_squares(fit.coefs),
        train_loss=train.residual_squares(fit.coefs) if single else None,
        coefs=fit.coefs[:, 0] if single else None,
        events=events,
        routes=frozenset(["QR" if train.rooted else "moments"]),
    )


def _rescored(sample: Sample, round_: Round, coefs: Floats, outcome: Outcome) -> Outcome:
    """For a few rows, the rows give more digits than their moments, and the spread of losses."""

    def sums(block: Block) -> Floats:
        index, sizes = sample.local(block).membership(round_.cells).validation(round_)
        rows = block.rows(index)
        loss = held_out_errors(rows, sizes, coefs) ** 2
        weighted = rows.weights[:, None] * loss
        return np.array([split_sums(weighted, sizes), split_sums(weighted * loss, sizes)])

    test_loss, test_squares = sample.total(sums)
    return replace(outcome, test_loss=test_loss, test_squares=test_squares)


def by_rows(sample: Sample, split: Round, learner: Learner) -> Outcome:
    """One split, with whatever must be learned from its training rows learned from them."""
    members, y, link = sample.membership(split.cells), sample.design.response, learner.link
    train, effects = sample.block.trained_on(members.training(split), learner.invariance)
    test = train.at(members.validation(split)[0])

    def solve(training: Any) -> tuple[Fit, Floats | None]:
        fit = learner.fit(training)
        return fit, own_loss(sample, training, fit, link)[None] if fit.coefs.shape[1] == 1 else None

    fit, train_loss = feed(train, learner.form(len(train), sample.q), solve)
    status, events = completed(sample, fit, train.tally(), test.tally())
    single, rank = fit.coefs.shape[1] == 1, fit.rank
    coefs = fit.coefs[:, 0]
    if effects is not None:
        coefs, rank = effects.restored(coefs), rank + np.count_nonzero(effects.weights) - 1
        unseen = effects.weights[effects.codes[test.index]] == 0
        status |= absorbed_events(sample, test.index, unseen, events)

    errors, sizes = errors_of(test, fit.coefs[0]), np.array([len(test)])
    mean = np.array([np.average(y[train.index], weights=train.weights)])
    relearned = sample.design.relearned(learner.invariance)
    return Outcome(
        **validation_totals(sample, test.index, sizes, errors, mean, link),
        train_rows=np.array([len(train)]),
        train_weight=np.array([train.weights.sum()]),
        rank=rank,
        status=status,
        train_loss=train_loss,
        coefs=coefs if single else None,
        events=events,
        routes=frozenset(["rebuild per split" if relearned else "rows"]),
    )


def absorbed_events(sample: Sample, rows: Ints, unseen: Mask, events: Events) -> np.uint8:
    """Count the validation rows whose absorbed level had no training rows."""
    absorbed = sample.design.keys["absorb"]
    levels, counts = np.unique(absorbed.values[rows[unseen]], return_counts=True)
    for level, count in zip(absorbed.labels[levels], counts.tolist(), strict=True):
        events[Status.UNSEEN_LEVEL, absorbed.name, level] += count
    return np.uint8(Status.UNSEEN_LEVEL * bool(len(levels)))
