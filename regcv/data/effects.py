"""The absorbed effects that one training set gave.

`Effects` itself stands for a call that absorbs nothing, so other code need not ask whether it does.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from regcv.arrays import Codes, Floats, Ints, Mask
from regcv.data.periods import TimeFactor
from regcv.linalg.effects import Factors, NormalEquations
from regcv.linalg.rows import BATCH_SIZE, Rows


class Effects:
    average_has_error = True  # whether a sandwich is valid for the intercept of `with_intercept`

    @property
    def parameters(self) -> int:
        """The number of coefficients that the effects stand for, besides the intercept."""
        return 0

    def removed_from(self, rows: Rows) -> Rows:
        """Any rows as the solver saw the training rows: for least squares, less their effects."""
        return rows

    def in_predictor(self, index: Ints, coefs: Floats) -> Floats | float:
        """(rows, L) what the effects add to the linear predictor of a fit's (L, q + 1) `coefs`."""
        return 0.0

    def origin(self, shift: Floats) -> Floats:
        """The point about which the columns that `removed_from` gives are measured."""
        return shift

    def means(self, width: int) -> Floats:
        """(width,) the training means that `removed_from` takes out along with the effects."""
        return np.zeros(width)

    def with_intercept(self, coefs: Floats) -> Floats:
        """(L, q + 1) coefficients whose constant is the average effect, as in Stata's areg."""
        return coefs

    def by_level(self, coefs: Floats) -> Floats:
        """Each level's effect less its factor's average, given the first candidate's `coefs`."""
        return np.empty(0)

    def leverage(self, rows: Rows) -> Floats:
        """The leverage that the effects give to training rows, beyond that of an intercept."""
        return np.zeros(len(rows))

    def unseen(self, index: Ints) -> list[tuple[Codes, Mask]]:
        """For each factor, which of rows `index` have a level that the training set lacks."""
        return []


@dataclass(frozen=True, eq=False)
class _ByLevel(Effects):
    positions: Sequence[tuple[Codes, slice]]  # as from Absorber.positions
    equations: NormalEquations  # of the training rows
    table: Floats  # (levels, k) see `identified`
    mean: Floats  # (k,) the weighted average over the training rows of their effects

    @property
    def parameters(self) -> int:
        return self.equations.rank - 1

    def leverage(self, rows: Rows) -> Floats:
        return rows.weights * (self.equations.variances(rows.index) - 1 / self.equations.weight)

    def unseen(self, index: Ints) -> list[tuple[Codes, Mask]]:
        seen = self.equations.seen
        return [(key, ~seen[levels][key.values[index]]) for key, levels in self.positions]

    def _centred(self, combination: Floats) -> Floats:
        effects = self.table @ combination
        effects[self.equations.factors.slices[0]] -= self.mean @ combination
        return effects


def identified(
    table: Floats,
    equations: NormalEquations,
    positions: Sequence[tuple[Codes, slice]],
    periods: Mapping[str, TimeFactor],
) -> Floats:
    """Turn (levels, k) effects into those that predictions use, in place. Returns their means.

    This is `NormalEquations.identify`, except that a factor in `periods` gives an unseen level
    the effect of its group's last training period.
    """
    mean = equations.identify(table)
    for key, levels in positions:
        if key.name in periods:
            periods[key.name].carry_forward(table[levels], equations.seen[levels])
    return mean


@dataclass(frozen=True, eq=False)
class ColumnEffects(_ByLevel):
    """For least squares: the effects on every column of z = (1, x, y), found before the fit.

    By the Frisch-Waugh theorem, the columns less these effects give the slopes of the fit with
    dummies. The constant column is left as it is.
    """

    variance: Floats  # (d,) before absorbing, by which a penalty standardises the columns

    def removed_from(self, rows: Rows) -> Rows:
        removed = less_effects(rows, self.equations.factors, self.table)
        return replace(removed, spread=self.variance, unabsorbed=rows)

    def in_predictor(self, index: Ints, coefs: Floats) -> Floats:
        factors, combination = self.equations.factors, np.vstack([-coefs.T, np.ones(len(coefs))])
        if len(index) * len(combination) < factors.levels * len(coefs):  # the smaller way round
            return factors.at_rows(index, self.table) @ combination
        return factors.at_rows(index, self.table @ combination)

    def origin(self, shift: Floats) -> Floats:
        return np.zeros(len(shift))

    def means(self, width: int) -> Floats:
        return self.mean

    def with_intercept(self, coefs: Floats) -> Floats:
        coefs = coefs.copy()
        coefs[..., 0] += self.mean[-1] - coefs @ self.mean[:-1]
        return coefs

    def by_level(self, coefs: Floats) -> Floats:
        return self._centred(np.append(-coefs, 1))


@dataclass(frozen=True, eq=False)
class FittedEffects(_ByLevel):
    """For a likelihood: the effects on the linear predictor of each candidate, found by the fit."""

    # The average effect varies with each level's own effect, which the scores leave out.
    average_has_error = False

    def in_predictor(self, index: Ints, coefs: Floats) -> Floats:
        return self.equations.factors.at_rows(index, self.table)

    def with_intercept(self, coefs: Floats) -> Floats:
        coefs = coefs.copy()
        coefs[:, 0] += self.mean
        return coefs

    def by_level(self, coefs: Floats) -> Floats:
        return self._centred(np.eye(len(self.mean))[0])


def less_effects(rows: Rows, factors: Factors, table: Floats) -> Rows:
    """The rows, read less their levels' entries in a (levels, d) table."""

    def read(columns: Ints, index: Ints) -> Floats:
        z, step = rows.read(columns, index), 1 + BATCH_SIZE // len(columns)
        effects = table if len(columns) == table.shape[1] else table.take(columns, axis=1)
        for start in range(0, len(index), step):
            some = slice(start, start + step)
            z[:, some] -= factors.at_rows(index[some], effects).T
        return z

    return replace(rows, read=read)
