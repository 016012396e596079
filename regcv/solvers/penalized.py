"""Ridge, lasso and elastic-net paths for least squares.

The constant and the other unpenalised columns are partialled out of the rest (Frisch and Waugh),
which leaves a problem with nothing but penalised columns. For tall data that problem is a Gram
matrix. For wide data it is the rows themselves, and no p × p matrix is formed.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from regcv.arrays import Floats, Invariance, Mask
from regcv.families.family import Family
from regcv.families.gaussian import GAUSSIAN
from regcv.linalg.columns import Columns
from regcv.linalg.moments import MAGNIFICATION, ImpreciseError, Moments
from regcv.linalg.rows import BATCH_SIZE, Rows, as_slice
from regcv.linalg.span import NOISE, span_of
from regcv.runtime import checkpoint
from regcv.solvers.least_squares import LeastSquares, settle_aliased
from regcv.solvers.path import Fit, Form
from regcv.solvers.penalty import Grid, Penalty, adapted


@dataclass(frozen=True, eq=False)
class _Problem:
    """Minimise bᵀGb / 2 - cᵀb + penalty. With `response`, `matrix` is Z: G = Z Zᵀ, c = Z r."""

    matrix: Floats
    cross: Floats
    weights: Floats
    response: Floats | None

    def only(self, chosen: Mask) -> _Problem:
        if chosen.all():
            return self
        matrix = (
            self.matrix[chosen] if self.response is not None else self.matrix[chosen][:, chosen]
        )
        return _Problem(matrix, self.cross[chosen], self.weights[chosen], self.response)

    @property
    def diagonal(self) -> Floats:
        if self.response is None:
            return self.matrix.diagonal()
        return np.vecdot(self.matrix, self.matrix)

    def solve(self, alphas: Floats, l1_ratio: float, refit: bool) -> Floats:
        if not l1_ratio:
            return self._ridge(alphas)
        from regcv.solvers.paths import gram_path, rows_path

        if self.response is None:
            return gram_path(self.matrix, self.cross, self.weights, alphas, l1_ratio, refit)
        return rows_path(self.matrix.T, self.response, self.weights, alphas, l1_ratio, refit)

    def ridge_matrix(self) -> tuple[Floats, Floats]:
        """G with the weights scaled out of the penalty, or for wide data its kernel; the scale."""
        scale = self.weights**-0.5
        z = self.matrix if (scale == 1).all() else self.matrix * scale[:, None]
        return z * scale if self.response is None else z.T @ z, scale

    def _ridge(self, alphas: Floats) -> Floats:
        """One eigendecomposition gives the whole path."""
        matrix, scale = self.ridge_matrix()
        values, vectors = np.linalg.eigh(matrix)
        target = self.cross * scale if self.response is None else self.response
        path: Floats = (target @ vectors / (np.maximum(values, 0) + alphas[:, None])) @ vectors.T
        return path * scale if self.response is None else path @ self.matrix.T / self.weights


def _moments(training: Moments | Rows) -> Moments:
    return training.as_root() if isinstance(training, Rows) else training


class _Partialled:
    """The penalised problems of a stack of training sets."""

    def __init__(self, training: Moments | Rows, columns: Columns, penalty: Penalty) -> None:
        moments = _moments(training)
        # Rows that were read just now become the problem where they lie, so `problem` runs once.
        self.overwrites = moments is not training and not penalty.adaptive
        free, self.penalized = penalty.divide(columns)
        self.moments, self.columns, self.penalty = moments, columns, penalty
        self.free = columns.only(free)
        self.span = span_of(moments, free)
        self.targets = np.append(self.penalized, len(moments.shift) - 1)

        squares, weight = moments.squares, moments.weight[:, None]
        magnitudes = moments.magnitudes(squares)[:, self.targets]
        self.raw, self.noise = squares[:, self.targets], (NOISE * magnitudes) ** 2
        variance = self.raw / weight - moments.means[:, self.targets] ** 2
        if moments.spread is not None:
            variance = moments.spread[None, self.targets]
        # Subtracting the squared mean leaves the rounding error of the squares.
        self.constant = variance * weight <= np.maximum(self.noise, 1e-14 * self.raw)
        self.sd = np.sqrt(np.where(self.constant, 1, variance))

    def problem(self, s: int) -> tuple[_Problem, Floats, Mask, Mask]:
        """Set s's problem, its columns' scale, those in it, and those that the data left out."""
        moments, along = self.moments, self.span.coordinates[s][:, self.targets]
        targets = as_slice(self.targets)
        rest = moments.products[s][targets]
        if self.span.rooted_basis is None:
            rest = rest[:, targets] - np.dot(along.T, along)
            left = rest.diagonal()
            cancelled = (self.raw[s] > self.noise[s]) & (self.raw[s] > MAGNIFICATION * left)
            if cancelled.any():
                raise ImpreciseError
        else:
            rest, left = rest if self.overwrites else rest.copy(), np.empty(len(rest))
            step = 1 + BATCH_SIZE // (4 * rest.shape[1])
            for part in (slice(j, j + step) for j in range(0, len(rest), step)):
                rest[part] -= np.dot(along.T[part], self.span.rooted_basis[s])
                left[part] = np.vecdot(rest[part], rest[part])
        dead = self.constant[s] | (left <= self.noise[s])
        scale = np.where(dead, 0, 1 / self.sd[s] if self.penalty.standardize else 1)
        scale[-1] = left[-1] > self.noise[s, -1]  # the response keeps its units
        rest *= (scale / np.sqrt(moments.weight[s]))[:, None]
        weights = self.penalty.weights[self.penalized]
        if moments.rooted and rest.shape[1] != len(moments.shift):
            problem = _Problem(rest[:-1], rest[:-1] @ rest[-1], weights, rest[-1])
        else:
            gram = rest @ rest.T if moments.rooted else rest * (scale / np.sqrt(moments.weight[s]))
            problem = _Problem(gram[:-1, :-1].copy(), gram[-1, :-1], weights, None)
        scale, dead = scale[:-1], dead[:-1]
        if self.penalty.adaptive:
            problem = replace(
                problem, weights=adapted(weights, self._first_stage(s, problem, scale))
            )
        present = np.isfinite(problem.weights)
        return problem.only(present), scale[present], present, dead

    def _first_stage(self, s: int, problem: _Problem, scale: Floats) -> Floats:
        if not self.penalty.wide:
            ols = LeastSquares(self.columns).fit(self.moments[s : s + 1])
            if not (ols.left_out[0, self.penalized] & (scale > 0)).any():
                coefs = ols.coefs[0, 0, self.penalized]
                return np.divide(coefs, scale, out=np.zeros(len(scale)), where=scale > 0)
        variance = (self.sd[s, :-1] * scale) ** 2  # ridge on standardised columns, always
        ridge = replace(problem, weights=np.where(scale > 0, variance, 1))
        return ridge.solve(np.array([self.penalty.first_stage_ridge]), 0, False)[0]


@dataclass(frozen=True, eq=False)
class PenalizedLeastSquares:
    columns: Columns
    penalty: Penalty
    alphas: Floats  # descending; only the last may be 0
    family: Family = GAUSSIAN

    @property
    def candidates(self) -> int:
        return len(self.alphas)

    @property
    def invariance(self) -> Invariance:
        return self.penalty.invariance

    def form(self, n: int, q: int) -> Form:
        # The Gram matrices of many columns outweigh the rows before p reaches n.
        return "rows" if q > n or (self.penalty.l1_ratio and q > max(1000, n / 2)) else "moments"

    def grid(self, training: Moments | Rows, size: int) -> Grid:
        problem = _Partialled(training, self.columns, self.penalty).problem(0)[0]
        return self.penalty.grid(problem.cross, problem.diagonal, problem.weights, size)

    def degrees_of_freedom(self, training: Moments | Rows, fit: Fit) -> Floats:
        if self.penalty.l1_ratio:
            return np.count_nonzero(fit.coefs[0, :, 1:], axis=1).astype(float)
        return self.ridge_df(training)

    def ridge_df(self, training: Moments | Rows) -> Floats:
        """(L,) the trace of ridge's hat matrix, less the constant."""
        partialled = _Partialled(training, self.columns, self.penalty)
        values = np.linalg.eigvalsh(partialled.problem(0)[0].ridge_matrix()[0])
        values = values[values > NOISE * values.max()]
        free = partialled.span.kept.sum() - self.columns.constant
        return free + (values / (values + self.alphas[:, None])).sum(axis=1)

    def fit(self, training: Moments | Rows) -> Fit:
        partialled = _Partialled(training, self.columns, self.penalty)
        free, span, penalized = partialled.free, partialled.span, partialled.penalized
        on_free, alphas = span.regress(partialled.targets, free.used), self.alphas[self.alphas > 0]
        left_out, paths = np.zeros((len(on_free), len(training.shift) - 1), bool), []
        for s in range(len(on_free)) if len(alphas) else ():
            checkpoint()
            problem, scale, present, left_out[s, penalized] = partialled.problem(s)
            slopes = problem.solve(alphas, self.penalty.l1_ratio, self.penalty.post)
            paths.append((np.multiply(slopes, scale, out=slopes), present))
            del problem
        del partialled  # wide rows make room for the coefficients
        coefs = np.zeros((len(on_free), len(self.alphas), len(training.shift) - 1))
        for s, (slopes, present) in enumerate(paths):
            path = coefs[s, : len(alphas)]
            path[:, as_slice(penalized[present])] = slopes
            path[:, free.used] = on_free[s, :, -1] - slopes @ on_free[s][:, :-1][:, present].T
        left_out |= settle_aliased(free, span, coefs.mT)
        if len(alphas) < len(self.alphas):
            coefs[:, -1:] = LeastSquares(self.columns).fit(_moments(training)).coefs
        return Fit(coefs, span.kept.sum(axis=1), left_out)
