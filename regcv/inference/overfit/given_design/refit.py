"""Each split's own fit, applied to noise: from its rows, or from sums over cells.

A fit needs the noise e only through the score_sums Xᵀe and eᵀe, which add over cells as moments do.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from regcv.arrays import Floats, Ints, Mask
from regcv.data.absorber import Effects, FixedEffects
from regcv.data.chunk import Chunk
from regcv.data.data import Data
from regcv.data.moments import cell_moments, split_moments
from regcv.inference.overfit.given_design.noise import DECK, Losses, Noise, dummies
from regcv.inference.overfit.simulation import squares
from regcv.inference.overfit.weighting import Weighting
from regcv.linalg.moments import Moments, with_qr_fallback
from regcv.linalg.rows import BATCH_SIZE, runs_of, stable_order
from regcv.linalg.span import span_of
from regcv.runtime import checkpoint
from regcv.solvers.least_squares import on_all_columns
from regcv.solvers.path import Fit, apply_in_form
from regcv.splits import Round
from regcv.splits.cells import Cells
from regcv.validate.run import Run
from regcv.validate.unseen import fill_unseen_levels


def _numbered(run: Run) -> Iterator[tuple[Round, Ints]]:
    starts = run.splits.starts
    return zip(run.splits.rounds, map(np.arange, starts[:-1], starts[1:]), strict=True)


def _root(data: Data, test_tally: Floats, train: Moments) -> Floats:
    """(S, rank, q + 1) W such that the coefficients are Wᵀ W Xᵀe, unseen levels included."""
    columns = data.columns()
    span = span_of(train, columns.used)
    root, left_out = on_all_columns(columns, span, span.whitener)
    fit = Fit(root.mT, span.kept.sum(axis=1), left_out)
    fill_unseen_levels(data, fit, train.tally, test_tally, Effects())
    return fit.coefs


def by_rows(run: Run, noise: Noise, only: Mask | None = None) -> Losses:
    """For absorbed effects, and terms that are learned again on each training set."""
    data, chunk = run.data, run.data.chunk
    errors, root_w = noise.rows(chunk, 0, data.n), np.sqrt(chunk.rows().weights)
    for round_, numbers in _numbered(run):
        members = data.membership(round_.cells)
        for s in range(len(round_)) if only is None else np.flatnonzero(only[numbers]):
            split = round_[s : s + 1]
            train, effects = chunk.trained_on(members.training(split), "span")
            test = train.at(members.validation(split)[0])
            root = apply_in_form(train, "moments", partial(_root, data, test.tally()))[0]
            seen, held = errors[train.index], errors[test.index]
            if isinstance(effects, FixedEffects):
                weights = effects.equations.weights
                levels = dummies(data.absorber.keys[0].values, len(weights), root_w)
                sums = levels[train.index].T @ seen
                means = sums / np.where(weights, weights, 1)[:, None]
                means[weights == 0] = sums.sum(axis=0) / weights.sum()
                seen -= levels[train.index] @ means
                held -= levels[test.index] @ means
            fitted = root @ (train.weighted()[:-1] @ seen)
            held -= test.weighted()[:-1].T @ (root.T @ fitted)
            yield numbers[s : s + 1], (squares(seen) - squares(fitted))[None], squares(held)[None]


def by_moments(run: Run, noise: Noise) -> Losses:
    """One pass over the rows gives the score_sums of every round's cells."""
    rules, start = [round_.cells for round_ in run.splits.rounds], 0
    score_sums = run.data.reduce(partial(_scores, rules, noise))
    for round_, numbers in _numbered(run):
        cells = score_sums[start : (start := start + round_.cells.count)]
        yield from _from_scores(run.data, round_, numbers, cells)


def by_summaries(run: Run, noise: Noise) -> Losses:
    """Large cells' score_sums are drawn from their moments, which is exact for one round.

    Random rounds get separate draws, since what one adds to the gap between the two errors is
    nearly independent of what another does.
    """
    data, rooted = run.data, "QR" in run.scores.routes
    for round_, numbers in _numbered(run):
        rule, rng = round_.cells, noise.generator(numbers[0])
        cells = spread = cell_moments(data, rule, rooted)
        rows, scale = cells.count.astype(float), np.ones(len(cells))
        if noise.weights.theta < 1:  # eᵀe is then close to a multiple of a χ²
            spread = data.reduce(partial(_score_covariances, rule, rooted, noise.weights))
            mean, half_variance = data.reduce(partial(_variance_sums, rule, noise.weights))
            scale, rows = half_variance / mean, mean**2 / half_variance
        root, d = spread.products, data.q + 2
        if not rooted:  # a cell may lack a level, which leaves its moments singular
            jitter = 1e-11 * spread.squares + np.finfo(float).tiny
            root = np.linalg.cholesky(root + jitter[..., None] * np.eye(d)).astype(float)
        # The root acts as d of the cell's rows, and the others only add to eᵀe.
        errors = rng.standard_normal((len(cells), d, noise.draws))
        score_sums, own = root @ errors, np.minimum(d, rows - 0.5).astype(int)
        total = squares(errors * (np.arange(d) < own[:, None])[..., None])
        total += rng.chisquare((rows - own)[:, None], total.shape)
        score_sums[:, -1] = scale[:, None] * total
        yield from _from_scores(data, round_, numbers, score_sums)


def _score_covariances(rule: Cells, rooted: bool, weights: Weighting, chunk: Chunk) -> Moments:
    rows = chunk.rows()
    rows = replace(rows, all_weights=rows.weights * weights.variance(rows.weights))
    return rows.moments(rooted, chunk.labels(rule), rule.count)


def _variance_sums(rule: Cells, weights: Weighting, chunk: Chunk) -> Floats:
    """(2, cells) sums of the variances of the noise, and of their squares."""
    variance = weights.variance(chunk.rows().weights)
    labels, count = chunk.labels(rule), rule.count
    return np.array([np.bincount(labels, v, count)[:count] for v in (variance, variance**2)], float)


def _scores(rules: Sequence[Cells], noise: Noise, chunk: Chunk) -> Floats:
    """(cells, q + 2, draws) Xᵀe and then eᵀe, for the cells of one rule after another."""
    starts = np.cumsum([0, *(rule.count for rule in rules)])
    labels = [chunk.labels(rule).astype(np.min_scalar_type(rule.count)) for rule in rules]
    score_sums = np.zeros((starts[-1], len(chunk.shift), noise.draws))
    step = DECK * max(1, 4 * BATCH_SIZE // (DECK * (noise.draws + len(chunk.shift))))
    for first in range(0, len(chunk), step):
        checkpoint()
        stop = min(first + step, len(chunk))
        x = chunk.rows(np.arange(first, stop)).weighted()[:-1].T.copy()
        errors = noise.rows(chunk, first, stop)
        for start, rule, label in zip(starts, rules, labels, strict=False):
            order = stable_order(label[first:stop], rule.count)
            for run in runs_of(label[first:stop][order]):
                rows = order[run]
                cell, e = score_sums[start + label[first + rows[0]]], errors[rows]
                cell[:-1] += x[rows].T @ e
                cell[-1] += squares(e)
    return score_sums


def _from_scores(data: Data, round_: Round, numbers: Ints, cells: Floats) -> Losses:
    def losses(splits: Round, rooted: bool) -> tuple[Floats, Floats]:
        train, test = split_moments(data, splits, rooted)
        root, held = _root(data, test.tally, train), cells[splits.held].sum(axis=1)
        if splits.window is None:
            stack = replace(train, products=cells, rooted=False, tally=np.zeros((len(cells), 0, 0)))
            seen = stack.total_of_ranges(*splits.training()).products
        else:
            seen = before[splits.window[:, 1]] - before[splits.window[:, 0]]
        fitted = root @ seen[:, :-1]
        coefs = root.mT @ fitted
        if rooted:
            predicted = squares(test.products[:, :-1].mT @ coefs)
        else:
            predicted = squares(test.products[:, :-1, :-1] @ coefs, coefs)
        validation = held[:, -1] - 2 * squares(held[:, :-1], coefs) + predicted
        return seen[:, -1] - squares(fitted), validation

    if round_.window is not None:
        before = np.cumsum(np.concatenate([np.zeros_like(cells[:1]), cells]), axis=0)
    step = max(1, min(data.affordable // 2, 2**22 // cells[0].size))
    for s in range(0, len(round_), step):
        yield numbers[s : s + step], *with_qr_fallback(partial(losses, round_[s : s + step]))
