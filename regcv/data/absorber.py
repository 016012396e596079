"""Absorbed fixed effects: the factors of a call, and their effects in one training set.

By the Frisch-Waugh theorem, least squares with a factor's dummies has the same slopes as least
squares on columns from which that factor's effects were first removed. `Absorber` and `Effects`
describe a call that absorbs nothing, so other code need not ask whether it does.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from regcv.arrays import Codes, Floats, Ints, Mask
from regcv.formula import Design
from regcv.linalg.effects import Factors, NormalEquations
from regcv.linalg.rows import BATCH_SIZE, Rows, as_slice
from regcv.runtime import parallel

# Where effects explain all but this share of a column's squares, removing them loses digits.
NEARLY_ABSORBED = 1e-4


class Effects:
    """What absorbing learned from one training set, for every column of z = (1, x, y)."""

    @property
    def parameters(self) -> int:
        """The number of coefficients that the effects stand for, besides the intercept."""
        return 0

    def removed_from(self, rows: Rows) -> Rows:
        """Any rows, less their levels' effects. The constant column stays."""
        return rows

    def origin(self, shift: Floats) -> Floats:
        """The point about which the columns that `removed_from` gives are measured."""
        return shift

    def means(self, width: int) -> Floats:
        """(width,) the training means that `removed_from` takes out along with the effects."""
        return np.zeros(width)

    def with_intercept(self, coefs: Floats) -> Floats:
        """(..., q + 1) coefficients whose constant is the average effect, as in Stata's areg."""
        return coefs

    def by_level(self, coefs: Floats) -> Floats:
        """Each level's effect under (q + 1,) `coefs`, less its factor's average."""
        return np.empty(0)

    def leverage(self, rows: Rows) -> Floats:
        """The leverage that the effects give to training rows, beyond that of an intercept."""
        return np.zeros(len(rows))

    def unseen(self, index: Ints) -> list[tuple[Codes, Mask]]:
        """For each factor, which of rows `index` have a level that the training set lacks."""
        return []


@dataclass(frozen=True, eq=False)
class FixedEffects(Effects):
    absorber: Absorber
    equations: NormalEquations
    table: Floats  # (levels, d) each level's effect on each column. See NormalEquations.identify.
    mean: Floats  # (d,) of the training rows; 0 for the constant
    variance: Floats  # (d,) before absorbing, by which a penalty standardises the columns

    @classmethod
    def solve(
        cls, absorber: Absorber, equations: NormalEquations, table: Floats, squares: Floats
    ) -> FixedEffects:
        """From any least-squares effects in `table`, and the columns' weighted sums of squares."""
        mean = equations.identify(table)
        table[:, 0] = mean[0] = 0
        weight = equations.weights[equations.factors.slices[0]].sum()
        return cls(absorber, equations, table, mean, np.maximum(squares / weight - mean**2, 0))

    @property
    def parameters(self) -> int:
        return self.equations.rank - 1

    def removed_from(self, rows: Rows) -> Rows:
        return replace(_less_effects(rows, self.absorber.factors, self.table), spread=self.variance)

    def origin(self, shift: Floats) -> Floats:
        return np.zeros(len(shift))

    def means(self, width: int) -> Floats:
        return self.mean

    def with_intercept(self, coefs: Floats) -> Floats:
        coefs = coefs.copy()
        coefs[..., 0] += self.mean[-1] - coefs @ self.mean[:-1]
        return coefs

    def by_level(self, coefs: Floats) -> Floats:
        combination = np.append(-coefs, 1)
        effects = self.table @ combination
        effects[self.absorber.factors.slices[0]] -= self.mean @ combination
        return effects

    def leverage(self, rows: Rows) -> Floats:
        weight = self.equations.weights[self.absorber.factors.slices[0]].sum()
        return rows.weights * (self.equations.variances(rows.index) - 1 / weight)

    def unseen(self, index: Ints) -> list[tuple[Codes, Mask]]:
        seen = self.equations.seen
        return [(key, ~seen[at][key.values[index]]) for key, at in self.absorber.positions()]


class Absorber:
    """The factors whose effects a call absorbs, in the order given. There may be none.

    With `within`, a validation row is scored by its deviation from the errors of the other rows
    that share its levels in that validation set.
    """

    def __init__(self, keys: Sequence[Codes] = (), within: bool = False) -> None:
        self.keys, self.within = tuple(keys), within
        self._largest_first = sorted(keys, key=lambda key: -len(key.labels))
        self.factors = Factors(
            [key.values for key in self._largest_first],
            [len(key.labels) for key in self._largest_first],
        )

    def __bool__(self) -> bool:
        return bool(self.keys)

    @property
    def fewest_parameters(self) -> int:
        """How many coefficients the effects stand for at least, besides the intercept."""
        return max(self.factors.sizes, default=1) - 1

    def positions(self) -> list[tuple[Codes, slice]]:
        """Each factor, and where its levels are in an array with one entry for each level."""
        return [(key, self.factors.slices[self._largest_first.index(key)]) for key in self.keys]

    def fit(self, rows: Rows) -> Effects:
        """The effects of every column on some training rows."""
        if not self:
            return Effects()
        equations = self.factors.equations(as_slice(rows.index), rows.weights)
        sums, squares = self.sums(rows)
        table = equations.solve(sums)
        left = squares - np.einsum("ld,ld->d", sums, table)
        (delicate,) = np.nonzero(left[1:] < NEARLY_ABSORBED * squares[1:])
        if len(delicate):  # a second round makes a column that the factors explain vanish
            rest = _less_effects(rows, self.factors, table).only(1 + delicate)
            table[:, 1 + delicate] += equations.solve(self.sums(rest)[0])
        return FixedEffects.solve(self, equations, table, squares)

    def sums(self, rows: Rows) -> tuple[Floats, Floats]:
        """The columns' (levels, d) weighted sums by level, and their weighted sums of squares."""
        index, width = as_slice(rows.index), len(rows.shift)
        weights = None if rows.all_weights is None else rows.weights
        sums, squares = np.empty((width, self.factors.levels)), np.empty(width)

        def add_up(columns: Ints) -> None:
            z = rows.only(columns).dense()
            weighted = z if weights is None else z * weights
            sums[columns], squares[columns] = (
                self.factors.sums(index, weighted).T,
                np.vecdot(z, weighted),
            )

        parts = min(width, 1 + len(rows) * width // (4 * BATCH_SIZE))
        parallel(add_up, np.array_split(np.arange(width), parts))
        return sums.T, squares

    def scored(self, predictor: Floats, rows: Rows, sizes: Ints) -> Floats:
        """The (rows, L) predictions by which validation rows are scored.

        The rows come one split after another, `sizes` of them each. With `within`, a prediction
        gains the effects that its split's errors have on its levels.
        """
        if not self.within:
            return predictor
        index, weights = rows.index, rows.weights
        errors, scored = (rows.response() - predictor.T) * weights, predictor.copy()
        for stop, size in zip(np.cumsum(sizes), sizes, strict=True):
            split = slice(stop - size, stop)
            equations = self.factors.equations(index[split], weights[split])
            effects = equations.solve(self.factors.sums(index[split], errors[:, split]))
            scored[split] += self.factors.at_rows(index[split], effects)
        return scored


def _less_effects(rows: Rows, factors: Factors, table: Floats) -> Rows:
    def read(columns: Ints, index: Ints) -> Floats:
        z, step = rows.read(columns, index), 1 + BATCH_SIZE // len(columns)
        effects = table if len(columns) == table.shape[1] else table.take(columns, axis=1)
        for start in range(0, len(index), step):
            some = slice(start, start + step)
            z[:, some] -= factors.at_rows(index[some], effects).T
        return z

    return replace(rows, read=read)


def matrices(design: Design, effects: Effects) -> tuple[Floats, Floats]:
    """The design and response. Absorbed effects are taken out and their average is put back."""
    if not isinstance(effects, FixedEffects):
        matrix = design.matrix.view()
        matrix.flags.writeable = False
        return matrix, design.response
    deviations = effects.absorber.factors.at_rows(slice(None), effects.table) - effects.mean
    return design.matrix - deviations[:, 1:-1], design.response - deviations[:, -1]
