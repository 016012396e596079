"""The effects of an absorbed factor, learned from training rows."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from regcv.arrays import Floats, Ints
from regcv.linalg.rows import Rows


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
        weights = np.bincount(codes[rows.index], rows.weights, levels).astype(float)
        (seen,) = np.nonzero(weights)
        # Averaging deviations from one row of each level makes a column that is constant within
        # levels vanish exactly.
        anchor = np.zeros(levels, np.intp)
        anchor[codes[rows.index]] = rows.index
        means = np.zeros((len(rows.shift), levels))
        means[:, seen] = rows.read(anchor[seen])
        sums, squares = np.zeros(means.shape), np.zeros(len(means))
        for chunk in rows.chunks(least=levels):
            z, level, w = chunk.dense(), codes[chunk.index].astype(np.intp), chunk.weights
            squares += np.einsum("ji,ji,i->j", z, z, w)
            for total, anchors, column in zip(sums, means, z, strict=True):
                total += np.bincount(level, w * (column - anchors[level]), levels)
        sums /= np.where(weights, weights, 1)
        means += sums
        overall = means @ weights / weights.sum()
        means[:, weights == 0] = overall[:, None]
        means[0] = overall[0] = 0  # the constant stays
        variance = np.maximum(squares / weights.sum() - overall**2, 0)
        return cls(codes, weights, np.asfortranarray(means), overall, variance)

    def removed_from(self, rows: Rows) -> Rows:
        def read(index: Ints) -> Floats:
            z = rows.read(index)
            for start in range(0, len(index), 1024):  # small enough to transpose in the cache
                some = slice(start, start + 1024)
                z[:, some] -= self.means.T.take(self.codes[index[some]], axis=0).T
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
