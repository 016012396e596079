"""The likelihood of some rows, and the passes over them that a Newton step needs.

Throughout, `linear` is the regressors times their coefficients. The linear predictor is that plus
the offset, if there is one.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from regcv.arrays import Floats, Ints, Mask
from regcv.families.family import Family
from regcv.linalg.matrix import Matrix
from regcv.linalg.moments import Moments, with_qr_fallback
from regcv.linalg.passes import Passes
from regcv.linalg.rows import BATCH_SIZE, Rows
from regcv.linalg.span import Span, span_of
from regcv.runtime import cached_property


def weighted_squares(columns: Floats, weights: Floats) -> Floats:
    """(S, k) Σ w z² for (k, n) columns and (S, n) weights, without a copy of the columns."""
    step = 1 + 2**16 // columns.shape[1]
    parts = [columns[j : j + step] ** 2 @ weights.T for j in range(0, len(columns), step)]
    return np.concatenate(parts).T


def relative_moves(change: Floats, linear: Floats) -> Floats:
    """Return each row's absolute `change`, divided by |`linear`| / 40 where that is above 1.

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
        """Return the responses of the rows in `part`, with the pseudo-observations of `sets`."""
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
        """Return the (S,) sums of (n,) `values` over each training set. None counts the rows."""
        return self.member @ np.bincount(self.cells, values, self.member.shape[1]).astype(float)

    def moments(self, rows: Rows, rooted: bool) -> Moments:
        """Return each training set's moments of `rows`: these rows, with any columns or weights."""
        count = self.member.shape[1]
        if self.member.shape == (1, 1):
            return rows.moments(rooted)
        first = np.tile(np.arange(count), (len(self), 1))
        cells = rows.moments(rooted, self.cells, count)
        return cells.total_of_ranges(first, self.member.astype(np.intp))


class Likelihood:
    """The weighted negative log-likelihood of each training set, in the k `used` columns.

    The other columns, of which there may be thousands, are never read. Methods that take `which`
    work on those sets alone, and take one row of `coefs` for each of them. A subclass adds absorbed
    effects, which then follow the k slopes in every vector of coefficients.
    """

    def __init__(
        self, sets: TrainingSets, used: Ints, family: Family, pseudo: Floats | None = None
    ) -> None:
        rows = sets.rows
        self.sets, self.used, self.family, self.weights = sets, used, family, rows.weights
        self.responses = Responses(family, rows.response(), rows.offset(), pseudo)
        self.regressors = rows.only(used)
        self.with_response = rows.only(np.append(used, len(rows.shift) - 1))
        self.positions = used  # of the coefficients, among all q + 1 columns and then the effects
        self._member = sets.member.astype(float)

    @classmethod
    def of(cls, rows: Rows, used: Ints, family: Family) -> Likelihood:
        """The likelihood of one training set."""
        return cls(TrainingSets.whole(rows), used, family)

    def on(self, rows: Rows, used: Ints) -> Likelihood:
        """The same kind of likelihood, for one training set of these rows and columns."""
        return Likelihood.of(rows, used, self.family)

    def __len__(self) -> int:
        return len(self.weights)

    def batched(self, results: int) -> Passes:
        """The regressors in batches, with room in the cache for `results` numbers a row."""
        return Passes(self.regressors, results)

    @cached_property
    def passes(self) -> Passes:
        return self.batched(len(self.sets))

    @cached_property
    def few_rows(self) -> Floats | None:
        """The regressors and response as a dense (k + 1, n) array if that is small, or None."""
        rows = self.with_response
        return rows.dense() if len(rows) * len(rows.shift) ** 2 <= 2**21 else None

    @property
    def one_observation(self) -> float:
        """The weight that counts as one observation in Firth's fit."""
        return self.family.one_observation(self.responses.y, self.weights)

    @cached_property
    def baseline(self) -> float:
        """The linear predictor of the model with only an intercept, fitted to all the rows."""
        mean = self.weights @ self.responses.y / self.weights.sum()
        return float(self.family.baseline_predictor(mean, np.asarray(float(len(self)))))

    @cached_property
    def typical_curvature(self) -> float:
        """A row's Fisher information in the intercept-only model.

        It sets the scale of tolerances.
        """
        return float(self.family.information(np.array([self.baseline]))[0])

    @cached_property
    def reach(self) -> Floats:
        """(k,) each column's largest absolute value.

        No row's linear predictor changes by more than `abs(step) @ reach` in a step.
        """
        return self.passes.total(lambda part, matrix: matrix.largest(), np.maximum)

    def without_slopes(self) -> Floats:
        """Return (k,) starting coefficients: zero slopes, and about the intercept-only fit."""
        coefs, offset = np.zeros(len(self.used)), self.responses.offset
        if 0 in self.used[:1]:
            coefs[0] = self.baseline - (
                0 if offset is None else np.average(offset, 0, self.weights)
            )
        return coefs

    def in_empty_levels(self) -> Mask:
        """Return an (n,) mask of the rows whose absorbed level has no events at all.

        Such a level's effect would be minus infinity. Without absorbed effects there are none.
        """
        return np.zeros(len(self), bool)

    def identify_effects(self, coefs: Floats) -> None:
        """Normalise the absorbed effects in `coefs` in place, as `NormalEquations.identify` does.

        Without absorbed effects this does nothing.
        """

    def fill_empty_levels(self, coefs: Floats) -> None:
        """Give each absorbed level without events a finite effect, changing `coefs` in place.

        Its mean becomes Firth's estimate for that group. Without absorbed effects this does
        nothing.
        """

    def shares(self, which: Ints, part: slice) -> Floats:
        """Return the (sets, rows) weights of the rows in `part`, with 0 for a row outside a set."""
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
        """Return the gradient of each of `which` sets, shaped like `coefs`, from one pass."""

        def term(part: slice, matrix: Matrix) -> Floats:
            first = self.responses.at(part, which).first_derivative(matrix.times(coefs))
            first *= self.shares(which, part)
            return matrix.transpose_times(first)

        return self.passes.total(term)

    def longest_moves(self, steps: Floats, coefs: Floats) -> Floats:
        """Return for each of `steps` the largest change in any row's linear predictor.

        The change is measured as in `relative_moves`.
        """

        def term(part: slice, matrix: Matrix) -> Floats:
            return relative_moves(matrix.times(steps), matrix.times(coefs)).max(axis=1)

        return self.passes.total(term, np.maximum)

    def curvatures(self, which: Ints, coefs: Floats) -> Floats:
        """Return the rows' (n,) second derivatives at (k,) `coefs`, averaged over `which` sets.

        They have a lower limit, which keeps steps finite when a row is predicted very badly.
        """
        curvatures = np.empty(len(self))

        def fill(part: slice, matrix: Matrix) -> Floats:
            responses = self.responses.at(part, which)
            first, second = responses.derivatives(matrix.times(coefs[None]))
            least = 1e-10 * self.typical_curvature + 1e-5 * np.abs(first)
            if responses.pseudo is not None:  # rows that are set aside keep no weight at all
                least *= responses.pseudo.sum(axis=0) > -1
            curvatures[part] = np.maximum(second, least).mean(axis=0)
            return np.zeros(())

        self.passes.total(fill)
        return curvatures

    def after(self, step: Floats, linear: Floats) -> tuple[Floats, Floats, Floats]:
        """Evaluate one training set's likelihood at the end of a (k,) `step`, in one pass.

        Returns the (n,) change in `linear`, the gradient there, and the rows' second derivatives.
        """
        change, second = np.empty(len(self)), np.empty(len(self))

        def term(part: slice, matrix: Matrix) -> Floats:
            change[part] = matrix.times(step[None])[0]
            moved = (linear[part] + change[part])[None]
            first, second[None, part] = self.responses.at(part).derivatives(moved)
            return matrix.transpose_times(first * self.weights[part])[0]

        return change, self.passes.total(term), second

    def total_at(self, linear: Floats, function: Callable[[Floats, Floats], Floats]) -> float:
        """Return Σ w `function(eta, y)` over one training set, at the (n,) values `linear`."""
        eta, y, step = self.responses.predictor(linear), self.responses.y, BATCH_SIZE // 8
        parts = (slice(start, start + step) for start in range(0, len(y), step))
        return sum(float(self.weights[part] @ function(eta[part], y[part])) for part in parts)

    def value_at(self, linear: Floats) -> float:
        return self.total_at(linear, self.family.negative_log_likelihood)

    def hessian(self, second: Floats) -> Hessian:
        """The Hessian that the rows' (n,) `second` derivatives give."""
        return Hessian(self, second * self.weights)


class Hessian:
    """XᵀW X, where W holds the rows' `weights` times their second derivatives."""

    def __init__(self, likelihood: Likelihood, weights: Floats) -> None:
        self.likelihood, self.weights = likelihood, weights

    @cached_property
    def rows(self) -> Rows:
        """The regressors and response as `Rows` with the Hessian's weights and no level counts."""
        rows = self.likelihood.with_response
        return replace(rows, places=rows.places[:0], levels=0).reweighted(self.weights)

    def moments(self, rooted: bool) -> Moments:
        """Return XᵀW X as `Moments`. Their last column, for the response, is to be ignored."""
        z, weights = self.likelihood.few_rows, self.weights
        if z is None or rooted:
            return self.rows.moments(rooted)
        tally = np.array([[[len(weights)], [weights.sum()]]])
        return Moments((z * weights @ z.T)[None], False, tally, self.likelihood.with_response.shift)

    @cached_property
    def span(self) -> Span:
        every = np.arange(len(self.likelihood.used))
        return with_qr_fallback(lambda rooted: span_of(self.moments(rooted), every))

    def for_slopes(self, gradient: Floats) -> Floats:
        """Return the slopes' gradient with any absorbed effects partialled out."""
        return gradient

    def whole_step(self, slopes: Floats, gradient: Floats) -> Floats:
        """Return the step in the `slopes`, with the matching step in any effects appended."""
        return slopes

    def newton_step(self, gradient: Floats) -> Floats:
        return self.whole_step(-self.span.solve(self.for_slopes(gradient)[None])[0], gradient)

    def null_directions(self) -> Floats:
        """Return the (coefficients, aliased columns) changes that alter no linear predictor.

        Each adds 1 to an aliased column's slope. It offsets that with earlier columns that are not
        aliased, and with any absorbed effects.
        """
        every = np.arange(len(self.likelihood.used))
        aliased = every[~self.span.kept[0]]
        directions = -self.span.regress(aliased, every)[0] * (every[:, None] < aliased)
        directions[aliased, np.arange(len(aliased))] = 1
        return directions
