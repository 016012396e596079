"""What absorbed effects add to the formula for least squares without a set S of rows.

The effects add their own projection P to the hat matrix Q Qᵀ. With one factor (I - P_SS)⁻¹ has a
closed form, and with several it is known only for single rows. In every method the deleted rows
come one split after another, `sizes` of them each.
"""

from typing import NamedTuple

import numpy as np

from regcv.arrays import Codes, Floats, Ints, Mask
from regcv.data.effects import ColumnEffects
from regcv.linalg.rows import Rows

SINGULAR = 1e-5  # an eigenvalue of I - P_SS - Q_S Q_Sᵀ below this costs too many digits


class Deleted(NamedTuple):
    scaled: Floats  # (I - P_SS)⁻¹ times each split's rows of [Q e], where e are the residuals
    unseen: Mask  # the rows whose level is left with no training rows
    levels_lost: Ints | int = 0  # how many such levels each split has
    singular: Mask | bool = False  # the splits for which I - P_SS is nearly singular


class Deletion:
    """For a fit that absorbs nothing, so that P is zero."""

    def scale(self, qe: Floats, rows: Rows, sizes: Ints) -> Deleted:
        """Where the constant is one of the effects, its column of `qe` is set to zero."""
        return Deleted(qe, np.zeros(len(rows), bool))

    def average_effect(
        self, coefs: Floats, errors: Floats, rows: Rows, sizes: Ints, weight: Floats, unseen: Mask
    ) -> list[tuple[Codes, Mask]]:
        """Put each split's average effect in its constant, and in the `errors` of `unseen` rows.

        `weight` is that of each training set. The result is as that of `Effects.unseen`.
        """
        return []


class _WithEffects(Deletion):
    def __init__(self, effects: ColumnEffects) -> None:
        self.effects, self.factor = effects, effects.positions[0][0]

    def average_effect(
        self, coefs: Floats, errors: Floats, rows: Rows, sizes: Ints, weight: Floats, unseen: Mask
    ) -> list[tuple[Codes, Mask]]:
        # The average effect puts the training means on the fit.
        starts, split = np.cumsum(sizes) - sizes, np.repeat(np.arange(len(sizes)), sizes)
        z = rows.dense().T - self.effects.mean
        z[:, 0] = 0
        centre = -np.add.reduceat(z * rows.weights[:, None], starts) / weight[:, None]
        z -= centre[split]
        errors[unseen] = (z[:, -1] - np.vecdot(z[:, :-1], coefs[split]))[unseen]
        centre += self.effects.mean
        coefs[:, 0] = centre[:, -1] - np.vecdot(centre[:, 1:-1], coefs[:, 1:])
        return [(self.factor, unseen)]


class OneFactor(_WithEffects):
    def scale(self, qe: Floats, rows: Rows, sizes: Ints) -> Deleted:
        qe[:, 0] = 0
        levels, split = len(self.factor.labels), np.repeat(np.arange(len(sizes)), sizes)
        keys, pair = np.unique(split * levels + self.factor.values[rows.index], return_inverse=True)
        whole = self.effects.equations.weights[keys % levels]
        staying = whole - np.bincount(pair, rows.weights)
        gone = staying < 1e-12 * whole
        root = np.sqrt(rows.weights)[:, None]
        sums = np.zeros((len(keys), qe.shape[1]))
        np.add.at(sums, pair, root * qe)
        sums /= np.where(gone, np.inf, staying)[:, None]
        lost = np.bincount(keys[gone] // levels, minlength=len(sizes))
        return Deleted(qe + root * sums[pair], gone[pair], lost)


class SeveralFactors(_WithEffects):
    def __init__(self, effects: ColumnEffects, rows: Rows) -> None:
        super().__init__(effects)
        self.slack = 1 - rows.weights * effects.equations.variances(rows.index)

    def scale(self, qe: Floats, rows: Rows, sizes: Ints) -> Deleted:
        qe[:, 0] = 0
        slack = self.slack[rows.index]
        scaled = qe / np.maximum(slack, SINGULAR)[:, None]
        return Deleted(scaled, np.zeros(len(rows), bool), singular=slack < SINGULAR)
