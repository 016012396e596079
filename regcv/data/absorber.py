"""The effects of an absorbed factor, learned from training rows."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from regcv.arrays import Floats, Ints
from regcv.formula import Design
from regcv.linalg.rows import BATCH_SIZE, Rows, as_slice


def _update(means: Floats, weights: Floats, z: Floats, w: Floats, codes: Ints) -> None:
    """Add (rows, d) z, which is overwritten, to each level's running mean and weight.

    A mean starts at one of the level's rows and moves by the deviations from it. So a column that
    is constant within levels vanishes exactly, and no second table of sums is needed.
    """
    levels, first, local = np.unique(codes, return_index=True, return_inverse=True)
    mean, new, d = means.take(levels, axis=0), weights[levels] == 0, z.shape[1]
    mean[new] = z[first[new]]
    weights[levels] += np.bincount(local, w)
    z -= mean.take(local, axis=0)
    z *= (w / weights[codes])[:, None]
    mean += np.bincount((d * local[:, None] + np.arange(d)).ravel(), z.ravel()).reshape(-1, d)
    means[levels] = mean


@dataclass(frozen=True, eq=False)
class Effects:
    """Training means of z at each level of an absorbed factor.

    Fitting the deviations from them gives the slopes of the fit with dummies (Frisch and Waugh).
    A level without training rows gets the overall mean, which is the weighted average of the
    others: the rule for unseen levels.
    """

    codes: Ints
    weights: Floats  # (levels,) in training
    means: Floats  # (d, levels), a level's side by side
    overall: Floats  # (d,)
    variance: Floats  # (d,) before absorbing, which a penalty standardises by

    @classmethod
    def of(cls, rows: Rows, codes: Ints, levels: int) -> Effects:
        weights, table = np.zeros(levels), np.zeros((levels, len(rows.shift)))
        squares = np.zeros(len(rows.shift))
        for chunk in rows.batches():
            z, w = chunk.dense().T.copy(), chunk.weights
            squares += w @ (z * z)
            _update(table, weights, z, w, codes[chunk.index])
        means = table.T
        overall = means @ weights / weights.sum()
        means[:, weights == 0] = overall[:, None]
        means[0] = overall[0] = 0  # the constant stays
        variance = np.maximum(squares / weights.sum() - overall**2, 0)
        return cls(codes, weights, means, overall, variance)

    def removed_from(self, rows: Rows) -> Rows:
        def read(columns: Ints, index: Ints) -> Floats:
            z, wanted = rows.read(columns, index), as_slice(columns)
            step = 1 + BATCH_SIZE // len(self.means)
            for start in range(0, len(index), step):
                some = slice(start, start + step)
                z[:, some] -= self.means.T.take(self.codes[index[some]], axis=0).T[wanted]
            return z

        return replace(rows, read=read, spread=self.variance)

    def restored(self, coefs: Floats) -> Floats:
        """Coefficients whose constant is the average effect, as in Stata's areg."""
        coefs = coefs.copy()
        coefs[..., 0] += self.overall[-1] - coefs @ self.overall[:-1]
        return coefs

    def by_level(self, coefs: Floats) -> Floats:
        """Each level's effect less the average."""
        return np.append(-coefs, 1) @ (self.means - self.overall[:, None])


def matrices(design: Design, effects: Effects | None) -> tuple[Floats, Floats]:
    """The design and response. Absorbed effects are taken out and their average is put back."""
    if effects is None:
        matrix = design.matrix.view()
        matrix.flags.writeable = False
        return matrix, design.response
    deviations = (effects.means - effects.overall[:, None])[:, effects.codes]
    return design.matrix - deviations[1:-1].T, design.response - deviations[-1]
