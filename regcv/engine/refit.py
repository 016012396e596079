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
from regcv.linalg.moments import Moments, precisely
from regcv.linalg.rows import CHUNK, Rows, stable_order
from regcv.runtime import parallel
from regcv.solvers.learner import Fit, Learner, feed
from regcv.solvers.links import LINKS
from regcv.splits import Round

Events = Counter[tuple[Status, str, Any]]


def losses(errors: Floats, y: Floats, link: str | None) -> Floats:
    """Squared error or log loss, from y less the prediction on the link scale."""
    return errors * errors if link is None else LINKS[link].loss(y - errors, y)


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
        train.count,
        test.count,
        train.weight,
        test.weight,
        mean + sample.shift[-1],
        test.squares[:, -1] + test.weight * mean * (mean - 2 * test.means[:, -1]),
        fit.rank,
        status,
        test.residual_squares(fit.coefs),
        train_loss=train.residual_squares(fit.coefs) if single else None,
        coefs=fit.coefs[:, 0] if single else None,
        events=events,
        routes=frozenset(["QR" if train.rooted else "moments"]),
    )


def held_out_errors(rows: Rows, sizes: Ints, coefs: Floats) -> Floats:
    """(rows, L) errors, where successive runs of `sizes` rows use successive (L, q + 1) `coefs`."""
    owner = np.repeat(np.arange(len(sizes)), sizes)
    errors, start = np.empty((len(rows), coefs.shape[1])), 0
    for chunk in rows.chunks():
        z, here = chunk.dense(), slice(start, start := start + len(chunk))
        first, last = owner[here][[0, -1]]
        if (last - first) * 16 > len(chunk) * coefs.shape[1]:  # too many splits to loop over
            errors[here] = z[-1, :, None] - np.einsum("ilj,ji->il", coefs[owner[here]], z[:-1])
            continue
        edges = np.searchsorted(owner[here], np.arange(first, last + 2))
        for path, a, b in zip(coefs[first : last + 1], edges, edges[1:], strict=False):
            errors[here][a:b] = z[-1, a:b, None] - z[:-1, a:b].T @ path.T
    return errors


def errors_in_one_pass(sample: Sample, index: Ints, sizes: Ints, coefs: Floats) -> Floats:
    """The errors of rows `index`, where successive runs of `sizes` rows use successive `coefs`."""
    owner, errors = np.repeat(np.arange(len(sizes)), sizes), np.empty(len(index))

    def fill(part: Ints) -> None:
        rows = sample.block.rows(index[part])
        errors[part] = held_out_errors(rows, np.bincount(owner[part]), coefs[:, None])[:, 0]

    if not len(index):
        return errors
    # Going through the design once, a stretch at a time, keeps what is read in the cache.
    stretch = index // max(256, CHUNK // (sample.q + 2))
    order = stable_order(stretch, int(stretch.max()))
    parallel(fill, np.split(order, np.flatnonzero(np.diff(stretch[order])) + 1))
    return errors


def split_sums(values: Floats, sizes: Ints) -> Floats:
    """The sums over successive runs of `sizes` rows."""
    sums = np.zeros((len(sizes), *values.shape[1:]))
    sums[sizes > 0] = np.add.reduceat(values, (np.cumsum(sizes) - sizes)[sizes > 0])
    return sums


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


def baseline_losses(y: Floats, mean: Floats | float, link: str | None) -> Floats:
    """Squared error of the training mean, or log loss of the training share."""
    if link is None:
        return (y - mean) ** 2
    return -np.log(np.maximum(np.where(y > 0, mean, 1 - mean), np.finfo(float).eps))


def own_loss(sample: Sample, training: Moments | Rows, fit: Fit, link: str | None) -> Floats:
    """(L,) the total loss of one fit on its training rows."""
    if fit.loss is not None:
        return np.array([fit.loss])
    if isinstance(training, Moments):
        return training.residual_squares(fit.coefs)[0]
    errors = held_out_errors(training, np.array([len(training)]), fit.coefs)
    return training.weights @ losses(errors, sample.design.response[training.index, None], link)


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

    errors = held_out_errors(test, np.array([len(test)]), fit.coefs)
    loss, weights = losses(errors, y[test.index, None], link), test.weights
    mean = np.average(y[train.index], weights=train.weights)
    relearned = sample.design.relearned(learner.invariance)
    return Outcome(
        np.array([len(train)]),
        np.array([len(test)]),
        np.array([train.weights.sum()]),
        np.array([weights.sum()]),
        np.array([mean]),
        np.array([weights @ baseline_losses(y[test.index], mean, link)]),
        rank,
        status,
        (weights @ loss)[None],
        (weights @ loss**2)[None],
        train_loss,
        coefs if single else None,
        errors[:, 0] if single else None,
        events,
        frozenset(["rebuild per split" if relearned else "rows"]),
    )


def absorbed_events(sample: Sample, rows: Ints, unseen: Mask, events: Events) -> np.uint8:
    """Count the validation rows whose absorbed level had no training rows."""
    absorbed = sample.design.keys["absorb"]
    levels, counts = np.unique(absorbed.values[rows[unseen]], return_counts=True)
    for level, count in zip(absorbed.labels[levels], counts.tolist(), strict=True):
        events[Status.UNSEEN_LEVEL, absorbed.name, level] += count
    return np.uint8(Status.UNSEEN_LEVEL * bool(len(levels)))
