"""The p-value with the actual regressors held fixed.

Whatever is learned from the training rows, both errors are then quadratic forms in the noise. So
many columns of Gaussian noise are put through the same fits as the response was. Where the fits
come from cross-products, so do these, in one pass over the rows. Otherwise each split is refitted
from its rows.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from regcv.arrays import Floats, Ints
from regcv.data.chunk import Chunk
from regcv.data.data import Data
from regcv.data.effects import Effects
from regcv.data.moments import split_moments
from regcv.inference.overfit.dependence import Dependence
from regcv.inference.overfit.fewer_splits import with_fewer_splits
from regcv.inference.overfit.simulation import SEED, Draws, column_sums
from regcv.inference.overfit.weighting import Weighting
from regcv.linalg.moments import Moments, with_qr_fallback
from regcv.linalg.rows import BATCH_SIZE, as_slice, runs_of, stable_order
from regcv.linalg.span import span_of
from regcv.runtime import cached_property, checkpoint, single_threaded_blas
from regcv.solvers.least_squares import on_all_columns
from regcv.solvers.path import Fit, apply_in_form
from regcv.splits import Round
from regcv.splits.cells import Cells
from regcv.validate.run import Run
from regcv.validate.shortcuts.merged_moments import moments_suffice
from regcv.validate.unseen import fill_unseen_levels

FEWEST_DRAWS, MOST_DRAWS = 99, 1999
WORK = 2_000_000  # about how many simulated errors the fits may read in all
MEMORY = 2**24  # simulated errors held in memory at once
ROWS_PER_SEED = 1024

# For one or more splits, the (splits, draws) training losses and validation losses.
Losses = Iterator[tuple[Floats, Floats]]


@dataclass(frozen=True, eq=False)
class Noise:
    """`draws` simulated error vectors, each multiplied by the square roots of the weights."""

    weights: Weighting
    dependence: Dependence | None
    seed: int
    draws: int

    @cached_property
    def _common(self) -> Floats:
        assert self.dependence is not None
        rng = np.random.default_rng([SEED, self.seed, 1])
        return self.dependence.errors.common(rng, (self.dependence.units.count, self.draws))

    def batches(self, chunk: Chunk) -> Iterator[tuple[Ints, Floats]]:
        """Yield (row positions, (rows, draws) errors) for `chunk`, one batch at a time.

        A row gets the same errors however the data is partitioned.
        """
        dependence = self.dependence
        unit = None if dependence is None else chunk.labels(dependence.units)
        step = max(ROWS_PER_SEED, 4 * BATCH_SIZE // (self.draws + chunk.rows().width))
        for start in range(0, len(chunk), step):
            checkpoint()
            index = np.arange(start, min(start + step, len(chunk)))
            first = chunk.start + start
            skipped = first % ROWS_PER_SEED
            errors = np.empty((skipped + len(index), self.draws))
            for row in range(0, len(errors), ROWS_PER_SEED):
                rng = np.random.default_rng([SEED, self.seed, 0, first - skipped + row])
                rng.standard_normal(out=errors[row : row + ROWS_PER_SEED])
            errors = errors[skipped:]
            if dependence is not None and unit is not None:
                errors = dependence.errors.added(self._common, unit[index], errors)
            errors *= np.sqrt(self.weights.variance(chunk.rows(index).weights))[:, None]
            yield index, errors


def pvalue_given_design(run: Run, weights: Weighting, dependence: Dependence | None) -> float:
    """Return the chance of so low a ratio of training to validation MSE, given the regressors."""
    run = with_fewer_splits(run)
    data, scores = run.data, run.scores
    if moments_suffice(data, run.path):
        route, held = by_moments, len(scores) * (data.q + 2)
        read = data.n * len(run.splits.rounds) + held
    else:
        route, held, read = by_rows, data.n, data.n * len(scores)
    held += 0 if dependence is None else dependence.units.count
    draws = int(np.clip(WORK / read, FEWEST_DRAWS, MOST_DRAWS))
    ratios, step = [], max(MEMORY // held, 1)
    with single_threaded_blas():
        for start in range(0, draws, step):
            noise = Noise(weights, dependence, start, min(step, draws - start))
            training, validation = map(np.vstack, zip(*route(run, noise), strict=True))
            training = np.mean(training / scores.train_weight[:, None], axis=0)
            ratios.append(training / validation.sum(axis=0) * scores.test_weight.sum())
    return Draws(np.concatenate(ratios)).pvalue(float(scores.training.mean() / scores.loss[0]))


def _fit_noise(
    data: Data, effects: Effects, test_tally: Floats, cross: Floats, train: Moments
) -> tuple[Floats, Floats]:
    """Regress columns of noise e on each training set, given Xᵀe as (splits, draws, q + 1) `cross`.

    Returns the coefficients, with a last zero for the response, and the explained sums of squares.
    The rules for aliased columns and for levels unseen in training apply, as they do to y.
    """
    columns = data.columns()
    span, cross = span_of(train, columns.used), cross[..., columns.used]
    solved = span.solve(cross)
    explained = np.vecdot(solved, cross)
    coefs, left_out = on_all_columns(columns, span, solved.mT)
    fit = Fit(coefs.mT, span.kept.sum(axis=1), left_out)
    fill_unseen_levels(data, fit, train.tally, test_tally, effects)
    return np.pad(fit.coefs, ((0, 0), (0, 0), (0, 1))), explained


def by_rows(run: Run, noise: Noise) -> Losses:
    """Yield each split's training and validation losses for the simulated errors.

    Each split is refitted from its rows, and learns its splines and absorbed effects again.
    """
    data, chunk = run.data, run.data.chunk
    # The noise takes the place of the design's columns, after the constant.
    table = np.ones((1 + noise.draws, data.n))
    for index, errors in noise.batches(chunk):
        table[1:, index] = errors.T / np.sqrt(chunk.rows(index).weights)

    def read(columns: Ints, index: Ints) -> Floats:
        return table[as_slice(columns)].take(index, axis=1)

    noise_rows = replace(chunk.rows(), read=read, shift=np.zeros(len(table)))
    for round_ in run.splits.rounds:
        members = data.membership(round_.cells)
        for split in round_:
            train, effects = chunk.trained_on(members.training(split), "span")
            test = train.at(members.validation(split)[0])
            rest = data.absorber.fit(noise_rows.at(train.index)).removed_from(noise_rows)
            seen, held = (rest.at(rows.index).dense()[1:] for rows in (train, test))
            weighted = seen * train.weights
            cross = train.matrix().transpose_times(weighted)[None, :, :-1]
            solve = partial(_fit_noise, data, effects, test.tally(), cross)
            coefs, explained = apply_in_form(train, "moments", solve)
            held -= test.matrix().times(coefs[0])
            yield np.vecdot(weighted, seen) - explained[0], held**2 @ test.weights


def by_moments(run: Run, noise: Noise) -> Losses:
    """Yield the (splits, draws) training and validation losses for the simulated errors e.

    The fits come from XᵀX, Xᵀe and eᵀe, which are found once for each cell and then added up.
    """
    rules, start = [round_.cells for round_ in run.splits.rounds], 0
    sums = run.data.reduce(partial(_cell_sums, rules, noise))
    for round_ in run.splits.rounds:
        cells = sums[start : (start := start + round_.cells.count)]
        step = max(1, run.data.affordable // 2)
        for s in range(0, len(round_), step):
            yield with_qr_fallback(partial(_from_sums, run.data, round_[s : s + step], cells))


def _cell_sums(rules: Sequence[Cells], noise: Noise, chunk: Chunk) -> Floats:
    """Return Xᵀe with eᵀe below it for each cell, as (cells, q + 2, draws).

    Each of `rules` divides the rows into cells. Their cells are stacked in that order.
    """
    starts = np.cumsum([0, *(rule.count for rule in rules)])
    labels = [chunk.labels(rule).astype(np.min_scalar_type(rule.count)) for rule in rules]
    sums = np.zeros((starts[-1], len(chunk.shift), noise.draws))
    for index, errors in noise.batches(chunk):
        weighted = errors * np.sqrt(chunk.rows(index).weights)[:, None]
        for start, rule, label in zip(starts, rules, labels, strict=False):
            order = stable_order(label[index], rule.count)
            for same_cell in runs_of(label[index][order]):
                rows = order[same_cell]
                cell, e = sums[start + label[index[rows[0]]]], errors[rows]
                x = chunk.rows(index[rows]).matrix()
                cell[:-1] += x.transpose_times(weighted[rows].T)[:, :-1].T
                cell[-1] += column_sums(e)
    return sums


def _from_sums(data: Data, splits: Round, cells: Floats, rooted: bool) -> tuple[Floats, Floats]:
    """Return the training and validation losses of some splits from their `_cell_sums`."""
    train, test = split_moments(data, splits, rooted)
    seen, held = np.tensordot(splits.roles(np.arange(len(cells))).astype(float), cells, 1).mT
    coefs, explained = _fit_noise(data, Effects(), test.tally, seen[..., :-1], train)
    validation = held[..., -1] - 2 * np.vecdot(held, coefs) + test.quadratic_forms(coefs)
    return seen[..., -1] - explained, validation
