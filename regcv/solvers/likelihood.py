"""The likelihood of some rows, and the passes over them that a Newton step needs.

Throughout, `linear` is the regressors times their coefficients. The linear predictor is that plus
the offset, if there is one.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from regcv.arrays import Floats, Ints, Mask
from regcv.families.family import Family
from regcv.linalg.matrix import Matrix
from regcv.linalg.moments import Moments, with_qr_fallback
from regcv.linalg.passes import Passes
from regcv.linalg.rows import Rows
from regcv.linalg.span import Span, span_of


def weighted_squares(columns: Floats, weights: Floats) -> Floats:
    """(S, k) Σ w z² for (k, n) columns and (S, n) weights, without a copy of the columns."""
    step = 1 + 2**16 // columns.shape[1]
    parts = [columns[j : j + step] ** 2 @ weights.T for j in range(0, len(columns), step)]
    return np.concatenate(parts).T


def relative_moves(change: Floats, linear: Floats) -> Floats:
    """The size of each row's `change`. Far out in a tail, it counts relative to `linear`.

    A value like 9999999 in a regressor would otherwise keep a fit from ever seeming to converge.
    """
    return np.abs(change) / np.maximum(np.abs(linear) / 40, 1)


@dataclass(frozen=True, eq=False)
class Responses:
    """Each row's negative log-likelihood, per unit of weight, as a function of `linear`.

    `y` and `offset` have shape (n,), or (S, n) if each of S training sets has rows of its own.
    """

    family: Family
    y: Floats
    offset: Floats | None = None
    # (2, S, n) each row counts again with these shares of its weight, as a response of 0 and as a
    # response of 1. See `firth.pseudo_observations`.
    pseudo: Floats | None = None

    def at(self, part: slice, sets: Ints | slice = slice(None)) -> Responses:
        """Some of the rows that all training sets share, for some of those sets."""
        offset = None if self.offset is None else self.offset[part]
        pseudo = None if self.pseudo is None else self.pseudo[:, sets, part]
        return Responses(self.family, self.y[part], offset, pseudo)

    def predictor(self, linear: Floats) -> Floats:
        return linear if self.offset is None else linear + self.offset

    def value(self, linear: Floats) -> Floats:
        return self._evaluate(self.family.negative_log_likelihood, linear)

    def first_derivative(self, linear: Floats) -> Floats:
        return self._evaluate(self.family.first_derivative, linear)

    def derivatives(self, linear: Floats) -> tuple[Floats, Floats]:
        if self.pseudo is None:
            return self.family.derivatives(self.predictor(linear), self.y)
        both = self._evaluate(lambda eta, y: np.array(self.family.derivatives(eta, y)), linear)
        return both[0], both[1]

    def _evaluate(self, function: Callable[[Floats, Floats], Floats], linear: Floats) -> Floats:
        eta = self.predictor(linear)
        values = function(eta, self.y)
        for y, shares in enumerate(() if self.pseudo is None else self.pseudo):
            values = values + shares * function(eta, np.full(eta.shape, float(y)))
        return values


@dataclass(frozen=True, eq=False)
class TrainingSets:
    """S training sets drawn from the same rows. The rows of a cell are in the same sets."""

    rows: Rows
    cells: Ints  # (n,) the cell that each row is in
    member: Mask  # (S, C) whether each set holds each cell

    @classmethod
    def whole(cls, rows: Rows) -> TrainingSets:
        """One training set of all the rows."""
        return cls(rows, np.zeros(len(rows), np.uint8), np.ones((1, 1), bool))

    def __len__(self) -> int:
        return len(self.member)

    def __getitem__(self, s: int) -> Rows:
        """The rows of set s."""
        if self.member[s].all():
            return self.rows
        return self.rows.at(self.rows.index[self.member[s][self.cells]])

    def only(self, which: Ints) -> TrainingSets:
        return replace(self, member=self.member[which])

    def totals(self, values: Floats | None) -> Floats:
        """(S,) the sum over each set of a value for each row, or with None the number of rows."""
        return self.member @ np.bincount(self.cells, values, self.member.shape[1]).astype(float)

    def moments(self, rows: Rows, rooted: bool) -> Moments:
        """Each set's moments of `rows`, which are these rows with other columns or weights."""
        count = self.member.shape[1]
        if self.member.shape == (1, 1):
            return rows.moments(rooted)
        first = np.tile(np.arange(count), (len(self), 1))
        cells = rows.moments(rooted, self.cells, count)
        return cells.total_of_ranges(first, self.member.astype(np.intp))


class Likelihood:
    """The weighted negative log-likelihood of each training set, in the k `used` columns.

    The other columns, of which there may be thousands, are never read. Methods that take `which`
    work on those sets alone, and take one row of `coefs` for each of them.
    """

    def __init__(
        self, sets: TrainingSets, used: Ints, family: Family, pseudo: Floats | None = None
    ) -> None:
        rows = sets.rows
        self.sets, self.used, self.family, self.weights = sets, used, family, rows.weights
        self.responses = Responses(family, rows.response(), rows.offset(), pseudo)
        self.regressors = rows.only(used)
        self.with_response = rows.only(np.append(used, len(rows.shift) - 1))
        self._member = sets.member.astype(float)

    @classmethod
    def of(cls, rows: Rows, used: Ints, family: Family) -> Likelihood:
        """The likelihood of one training set."""
        return cls(TrainingSets.whole(rows), used, family)

    def __len__(self) -> int:
        return len(self.weights)

    @cached_property
    def passes(self) -> Passes:
        return Passes(self.regressors, len(self.sets))

    @cached_property
    def baseline(self) -> float:
        """The linear predictor of the model with only an intercept, fitted to all the rows."""
        mean = self.weights @ self.responses.y / self.weights.sum()
        return float(self.family.baseline_predictor(mean, np.asarray(float(len(self)))))

    @cached_property
    def typical_curvature(self) -> float:
        """A row's curvature at the baseline, which carries the units of the response."""
        return float(self.family.information(np.array([self.baseline]))[0])

    @cached_property
    def reach(self) -> Floats:
        """(k,) each column's largest size. `abs(step) @ reach` bounds the move of any row."""
        return self.passes.total(lambda part, matrix: matrix.largest(), np.maximum)

    def shares(self, which: Ints, part: slice) -> Floats:
        """The weights of some rows in each set, which are 0 for rows outside it."""
        if self._member.shape == (1, 1):
            return self.weights[None, part]
        shares = self._member[which].take(self.sets.cells[part], axis=1)
        if self.sets.rows.all_weights is not None:
            shares *= self.weights[part]
        return shares

    def linear(self, coefs: Floats) -> Floats:
        """(n,) the regressors times (k,) `coefs`."""
        linear = np.empty(len(self))

        def fill(part: slice, matrix: Matrix) -> Floats:
            linear[part] = matrix.times(coefs[None])[0]
            return np.zeros(())

        self.passes.total(fill)
        return linear

    def values(self, which: Ints, coefs: Floats) -> Floats:
        def term(part: slice, matrix: Matrix) -> Floats:
            values = self.responses.at(part, which).value(matrix.times(coefs))
            return np.vecdot(self.shares(which, part), values)

        return self.passes.total(term)

    def gradients(self, which: Ints, coefs: Floats) -> Floats:
        """The gradients of all those sets, from one pass over the rows."""

        def term(part: slice, matrix: Matrix) -> Floats:
            first = self.responses.at(part, which).first_derivative(matrix.times(coefs))
            first *= self.shares(which, part)
            return matrix.transpose_times(first)

        return self.passes.total(term)

    def longest_moves(self, steps: Floats, coefs: Floats) -> Floats:
        """The `relative_moves` of the row that each of some steps moves most."""

        def term(part: slice, matrix: Matrix) -> Floats:
            return relative_moves(matrix.times(steps), matrix.times(coefs)).max(axis=1)

        return self.passes.total(term, np.maximum)

    def curvatures(self, which: Ints, coefs: Floats) -> Floats:
        """(n,) the rows' weights in a Hessian at (k,) `coefs` that some sets are to share."""
        curvatures = np.empty(len(self))

        def fill(part: slice, matrix: Matrix) -> Floats:
            first, second = self.responses.at(part, which).derivatives(matrix.times(coefs[None]))
            least = 1e-10 * self.typical_curvature + 1e-5 * np.abs(first)
            curvatures[part] = np.maximum(second, least).mean(axis=0) * self.weights[part]
            return np.zeros(())

        self.passes.total(fill)
        return curvatures

    def after(self, step: Floats, linear: Floats) -> tuple[Floats, Floats, Floats]:
        """For one training set, everything about the end of a (k,) `step`, from one pass.

        Returns the (n,) change in `linear`, the gradient there, and the rows' second derivatives.
        """
        change, second = np.empty(len(self)), np.empty(len(self))

        def term(part: slice, matrix: Matrix) -> Floats:
            change[part] = matrix.times(step[None])[0]
            moved = (linear[part] + change[part])[None]
            first, second[None, part] = self.responses.at(part).derivatives(moved)
            return matrix.transpose_times(first * self.weights[part])[0]

        return change, self.passes.total(term), second

    def value_at(self, linear: Floats) -> float:
        """For one training set, the negative log-likelihood at an (n,) `linear`."""
        return sum(
            float(self.weights[part] @ self.responses.at(part).value(linear[part]))
            for part in self.passes.parts
        )

    def hessian(self, second: Floats) -> Span:
        """For one training set, the Hessian that the rows' `second` derivatives give, factored."""
        # Nothing here reads the counts of the factors' levels, so they are not made.
        rows = replace(self.with_response, places=self.regressors.places[:0], levels=0)
        rows, every = rows.reweighted(second * self.weights), np.arange(len(self.used))
        return with_qr_fallback(lambda rooted: span_of(rows.moments(rooted), every))
