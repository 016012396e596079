"""Penalised least squares.

The free columns are partialled out of the others (Frisch and Waugh), which leaves a `Quadratic`
in the penalised slopes alone.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from regcv.arrays import Floats, Ints
from regcv.families.family import Family
from regcv.families.gaussian import GAUSSIAN
from regcv.linalg.columns import Columns
from regcv.linalg.moments import MAGNIFICATION, ImpreciseError, Moments
from regcv.linalg.rows import BATCH_SIZE, Rows, as_slice
from regcv.linalg.span import NOISE, span_of
from regcv.linalg.sparse_moments import SparseMoments
from regcv.runtime import checkpoint
from regcv.solvers.least_squares import LeastSquares, settle_aliased
from regcv.solvers.path import Fit, Form
from regcv.solvers.penalized import Penalized, standardize_moments
from regcv.solvers.penalty import Penalty
from regcv.solvers.quadratic import PenaltyFunction, Quadratic

# Wide data is solved on a dense copy of its rows, unless dummies make that more numbers than this.
LARGEST_COPY = 2**25


class Partialled:
    """Least squares with the unpenalised (`free`) columns partialled out, in S training sets.

    `quadratics` has each set's mean squared error, halved, as a function of the penalised slopes.
    Those columns are multiplied by the (S, p) `scale`. With `overwrite`, rooted `moments` are
    modified in place, which spares a copy of wide data.
    """

    def __init__(
        self, moments: Moments, free: Ints, penalized: Ints, scale: Floats, overwrite: bool = False
    ) -> None:
        targets = np.append(penalized, len(moments.shift) - 1)
        self.span = span_of(moments, free)
        # (S, f, p + 1) the regression of each penalised column, and the response, on the free ones
        self.on_free = self.span.regress(targets, free)
        self.quadratics: list[Quadratic]
        if isinstance(moments, SparseMoments):
            from regcv.solvers.sparse_quadratic import sparse_quadratic

            found = [
                sparse_quadratic(moments, s, free, penalized, self.on_free[s], scale[s])
                for s in range(len(moments))
            ]
            self.quadratics, self.scale = [f[0] for f in found], np.array([f[1] for f in found])
            return
        squares = moments.squares
        noise = (NOISE * moments.magnitudes(squares)[:, targets]) ** 2
        rest, left = self._residuals(moments, targets, overwrite)
        raw = squares[:, targets]
        if not moments.rooted and ((raw > noise) & (raw > MAGNIFICATION * left)).any():
            raise ImpreciseError
        # The response keeps its units, and a column that the free ones explain is left out.
        factors = np.column_stack([scale, np.ones(len(scale))]) * (left > noise)
        self.scale = factors[:, :-1].copy()
        factors /= np.sqrt(moments.weight)[:, None]
        rest *= factors[:, :, None]
        if moments.rooted and rest.shape[2] != len(moments.shift):
            self.quadratics = [Quadratic(z[:-1], z[:-1] @ z[-1], z[-1]) for z in rest]
        else:
            grams = rest @ rest.mT if moments.rooted else np.multiply(rest, factors[:, None], rest)
            self.quadratics = [Quadratic(g[:-1, :-1].copy(), g[-1, :-1].copy()) for g in grams]

    def _residuals(self, moments: Moments, targets: Ints, overwrite: bool) -> tuple[Floats, Floats]:
        """Regress the `targets` on the free columns, and return the residuals' cross-products.

        They are in factored form if `moments` is rooted. Also returns the (S, targets) residual
        sums of squares.
        """
        along, rest = self.span.coordinates[:, :, targets], moments.products[:, as_slice(targets)]
        if self.span.rooted_basis is None:
            rest = rest[:, :, as_slice(targets)] - np.array([np.dot(a.T, a) for a in along])
            return rest, rest.diagonal(axis1=1, axis2=2).copy()
        rest, left = rest if overwrite else rest.copy(), np.empty(rest.shape[:2])
        step = 1 + BATCH_SIZE // (4 * rest.shape[2])
        for s, basis in enumerate(self.span.rooted_basis):
            for part in (slice(j, j + step) for j in range(0, len(targets), step)):
                rest[s, part] -= np.dot(along[s].T[part], basis)
                left[s, part] = np.vecdot(rest[s, part], rest[s, part])
        return rest, left


class LeastSquaresProblem:
    def __init__(self, training: Moments | Rows, columns: Columns, penalty: Penalty) -> None:
        self.training, self.columns, moments = training, columns, self._moments(training)
        self.free, self.penalized = penalty.divide(columns)
        standardized = standardize_moments(penalty, moments, self.penalized)
        divided = self.free, self.penalized, standardized.scale
        try:
            self.partialled = Partialled(moments, *divided, overwrite=moments is not training)
        except ImpreciseError:
            if not isinstance(training, Rows):
                raise
            self.partialled = Partialled(training.as_root(), *divided, overwrite=True)
        self.standardized = replace(standardized, scale=self.partialled.scale)

    @staticmethod
    def _moments(training: Moments | Rows) -> Moments:
        if not isinstance(training, Rows):
            return training
        if training.has_sparse_moments and len(training) * len(training.shift) > LARGEST_COPY:
            return training.moments(rooted=False)
        return training.as_root()

    @property
    def sizes(self) -> tuple[Ints, Floats]:
        training = self.training
        if isinstance(training, Rows):
            return np.array([len(training)]), training.weights.sum(keepdims=True)
        return training.count, training.weight

    def losses(self, fit: Fit) -> Floats:
        training = self.training
        if isinstance(training, Rows):
            errors = training.times(fit.coefs[0]) - training.response()
            return (errors**2 @ training.weights)[None]
        return training.residual_squares(fit.coefs)

    def curvature(self, s: int, fit: Fit, candidate: int) -> Quadratic:
        return self.partialled.quadratics[s]

    def derivatives_at_zero(self, s: int = 0) -> tuple[Floats, Floats]:
        quadratic = self.partialled.quadratics[s]
        return -quadratic.cross, quadratic.diagonal

    def solve(self, functions: Sequence[PenaltyFunction], alphas: Floats) -> Fit:
        paths = []
        for function, quadratic in zip(functions, self.partialled.quadratics, strict=True):
            checkpoint()
            paths.append(function.path(quadratic, alphas))
        return self.fit_of(paths)

    def refit(self, fit: Fit) -> Fit:
        pairs = zip(self.partialled.quadratics, fit.coefs, strict=True)
        return self.fit_of([quadratic.refit(path[:, self.penalized]) for quadratic, path in pairs])

    def unpenalized(self) -> Fit:
        training, fit = self.training, LeastSquares(self.columns).fit
        try:
            return fit(self._moments(training))
        except ImpreciseError:
            if not isinstance(training, Rows):
                raise
            return fit(training.as_root())

    def fit_of(self, paths: Sequence[Floats]) -> Fit:
        """Return the `Fit` in original units, from each set's (L, p) standardised slopes.

        The unpenalised coefficients are recovered from those. `paths` is overwritten.
        """
        span, on_free = self.partialled.span, self.partialled.on_free
        coefs = np.zeros((len(paths), len(paths[0]), len(self.training.shift) - 1))
        penalized = as_slice(self.penalized)
        for s, slopes in enumerate(paths):
            slopes *= self.standardized.scale[s]
            coefs[s][:, penalized] = slopes
            coefs[s][:, self.free] = on_free[s, :, -1] - slopes @ on_free[s, :, :-1].T
        left_out = settle_aliased(self.columns.only(self.free), span, coefs.mT)
        left_out[:, penalized] = self.standardized.left_out
        return Fit(coefs, span.kept.sum(axis=1), left_out)


@dataclass(frozen=True, eq=False)
class PenalizedLeastSquares(Penalized):
    family: Family = GAUSSIAN

    def form(self, n: int, q: int) -> Form:
        # The Gram matrices of many columns outweigh the rows before p reaches n.
        return "rows" if q > n or (self.penalty.l1_ratio and q > max(1000, n / 2)) else "moments"

    def problem(self, training: Moments | Rows) -> LeastSquaresProblem:
        return LeastSquaresProblem(training, self.columns, self.penalty)

    def degrees_of_freedom(self, training: Moments | Rows, fit: Fit) -> Floats:
        if self.penalty.l1_ratio:
            return super().degrees_of_freedom(training, fit)
        problem = self.problem(training)
        quadratic, weights = problem.partialled.quadratics[0], self.weights(problem)[0]
        free = problem.partialled.span.kept.sum() - self.columns.constant
        return free + quadratic.ridge_degrees_of_freedom(weights, self.alphas)
