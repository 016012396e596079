"""Held-out errors as (I - H_SS)⁻¹ e_S, from the residuals e of the fit to all rows.

Where rows S alone identify something, such as a rare level, I - H_SS is singular. Solving
(I - H_SS + ε) u = e_S + ε noise_S then leaves them their own noise, as if the level's effect were
known. That omits only the small variance of the average effect that an unseen level gets.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from regcv.arrays import Floats, Ints, Mask
from regcv.data.absorber import FixedEffects
from regcv.data.membership import concatenated_ranges
from regcv.inference.overfit.fitted import WholeFit
from regcv.inference.overfit.given_design.noise import Losses, Noise, dummies
from regcv.inference.overfit.given_design.refit import by_rows
from regcv.inference.overfit.simulation import deleted, squares
from regcv.linalg.moments import triangle
from regcv.linalg.rows import BATCH_SIZE, runs_of
from regcv.validate.run import Run

SINGULAR, REGULAR = 1e-7, 1e-14  # ε, for a split that loses rank and for one that does not
REFITTED = 30  # splits, at most
SINGLED_OUT = 300  # rows whose errors leave-one-out draws one by one


def _extreme(run: Run) -> Mask:
    """The worst splits, if their errors are so large that I - H_SS may have lost all its digits."""
    scores = run.scores
    assert scores.train_loss is not None
    loss = scores.test_loss[:, 0]
    found: Mask = loss > 1e8 * scores.train_loss[:, 0] / scores.train_weight
    (which,) = np.nonzero(found)
    found[which[np.argsort(-loss[which])[REFITTED:]]] = False
    return found


class _Levels(NamedTuple):
    codes: Ints
    weights: Floats


class Deletion:
    def __init__(self, run: Run) -> None:
        fit, chunk = WholeFit(run), run.data.chunk
        self.run, self.effects = run, None
        if isinstance(fit.effects, FixedEffects):
            self.effects = _Levels(run.data.absorber.keys[0].values, fit.effects.equations.weights)
        self.root_w = np.sqrt(chunk.rows().weights)
        self.basis = np.empty((len(chunk), fit.root.shape[1] - bool(chunk.absorber)))
        for rows in chunk.rows().batches():
            self.basis[rows.index[0] : rows.index[-1] + 1] = fit.coordinates(chunk, rows.index)[0]
        rank = self.basis.shape[1] + (0 if self.effects is None else len(self.effects.weights))
        self.loses_rank, self.extreme = run.scores.rank < rank, _extreme(run)

    def __call__(self, noise: Noise) -> Losses:
        if self.extreme.any():
            yield from by_rows(self.run, noise, self.extreme)
        basis, effects = self.basis, self.effects
        errors = noise.rows(self.run.data.chunk, 0, len(basis))
        score_sums = basis.T @ errors
        whole = squares(errors) - squares(score_sums)
        if effects is not None:
            levels = dummies(effects.codes, len(effects.weights), self.root_w)
            sums = levels.T @ errors
            means = sums / effects.weights[:, None]
            whole -= squares(sums, means)
        for splits, rows in self._batches(len(score_sums) + noise.draws):
            ridge = np.where(self.loses_rank[splits], SINGULAR, REGULAR)[:, None, None]
            q, target = basis.take(rows, axis=0), errors.take(rows, axis=0)
            fitted = q.reshape(rows.size, -1) @ score_sums
            if effects is not None:
                fitted += levels[rows.ravel()] @ means
            e = target - fitted.reshape(target.shape)
            target *= ridge
            target += e
            held = deleted(q, *self._lifted(rows, ridge, q.copy(), target))
            yield splits, whole - squares(held, e), squares(held)

    def _batches(self, width: int) -> Iterator[tuple[Ints, Ints]]:
        """Some splits of one size, and their (splits, size) validation rows."""
        sizes = self.run.scores.test_rows
        starts, order = np.cumsum(sizes) - sizes, np.argsort(sizes, kind="stable")
        order = order[~self.extreme[order]]
        for run in runs_of(sizes[order]):
            step = max(1, BATCH_SIZE // (int(sizes[order[run.start]]) * width))
            for first in range(run.start, run.stop, step):
                splits = order[first : min(first + step, run.stop)]
                rows = self.run.rows[concatenated_ranges(starts[splits], sizes[splits])]
                yield splits, rows.reshape(len(splits), -1)

    def _lifted(self, rows: Ints, ridge: Floats, *stacks: Floats) -> tuple[Floats, ...]:
        """(I + ε - P_SS)⁻¹ times each stack, in place, where P projects on the absorbed effects."""
        if self.effects is not None:
            levels, root_w = len(self.effects.weights), self.root_w[rows.ravel()]
            keys = np.arange(len(rows))[:, None] * levels + self.effects.codes[rows]
            keys, pair = np.unique(keys.ravel(), return_inverse=True)
            whole = self.effects.weights[keys % levels] * (1 + ridge.ravel()[keys // levels])
            left = whole - np.bincount(pair, root_w**2)
            add, spread = (dummies(pair, len(keys), v) for v in (root_w, root_w / left[pair]))
            for values in stacks:
                values += (spread @ (add.T @ values.reshape(len(pair), -1))).reshape(values.shape)
        for values in stacks:
            values /= 1 + ridge
        return stacks

    def row_by_row(self, noise: Noise) -> Losses:
        """Leave-one-out where rows far outnumber columns, so residuals are nearly independent.

        Each loss is then a sum of scaled χ² terms, one a row. The rows that matter most to the
        ratio are drawn singly, and the others' sums are normal.
        """
        order, basis = self.run.rows, self.basis
        variance = noise.weights.variance(self.root_w**2)
        leverage = np.vecdot(basis, basis)
        slack = np.maximum(1 - leverage, REGULAR)
        residual = variance * slack
        if noise.weights.theta < 1:  # the diagonal of (I - H) diag(variance) (I - H)
            parts = np.array_split(np.arange(len(basis)), 1 + basis.size // BATCH_SIZE)
            middle = sum(basis[i].T * variance[i] @ basis[i] for i in parts)
            shared = np.concatenate([np.vecdot(basis[i] @ middle, basis[i]) for i in parts])
            residual = np.maximum(variance * (1 - 2 * leverage) + shared, residual * slack)
        residual, slack = residual[order], slack[order]
        share = 1 / self.run.scores.train_weight
        training = np.where(self.loses_rank, 0, residual * (share.sum() - share / slack))
        validation = np.where(self.loses_rank, variance[order], residual / slack**2)
        terms = np.stack([training / share[0], validation])
        tilt = np.abs(training / training.sum() - validation / validation.sum())
        single, rest = np.split(np.argpartition(-tilt, SINGLED_OUT), [SINGLED_OUT])
        rng, others = noise.generator(0), terms[:, rest]
        totals = terms[:, single] @ rng.chisquare(1, (SINGLED_OUT, noise.draws))
        root = np.sqrt(2) * triangle(others)
        totals += others.sum(axis=1, keepdims=True) + root @ rng.standard_normal(totals.shape)
        yield np.zeros(1, np.intp), totals[:1], totals[1:]  # all on the first split's account
