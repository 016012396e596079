"""The standardised problem that every penalised fit comes down to, and the elastic net for it.

Least squares gives one such problem for each training set, and a likelihood gives one at each
Newton step. A `Quadratic` knows how its matrix is stored, and a `PenaltyFunction` knows how to
minimise the quadratic plus itself.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from regcv.arrays import Floats
from regcv.linalg.span import NOISE

# Takes a (p,) linear term c, a penalty alpha and (p,) slopes near the answer. Returns the slopes.
Minimizer = Callable[[Floats, float, Floats], Floats]


@dataclass(frozen=True, eq=False)
class Quadratic:
    """The function bᵀG b / 2 - cᵀb of p standardised slopes b.

    For tall data `matrix` is G. For wide data it is the (p, n) matrix Z with G = Z Zᵀ and
    c = Z r, where r is `response`, and no p × p matrix is formed. A column that must stay out of
    the model is all zeros, or has an infinite weight in the methods below.
    """

    matrix: Floats
    cross: Floats  # (p,) c
    response: Floats | None = None

    @property
    def diagonal(self) -> Floats:
        if self.response is None:
            return self.matrix.diagonal()
        return np.vecdot(self.matrix, self.matrix)

    def times(self, slopes: Floats) -> Floats:
        """Return the Gram matrix G times the (p,) `slopes`."""
        product = slopes @ self.matrix
        return product if self.response is None else self.matrix @ product

    def lasso(self, weights: Floats, alphas: Floats, l1_ratio: float) -> Floats:
        """(L, p) the elastic-net path, for a positive `l1_ratio`."""
        from regcv.solvers.paths import gram_path, rows_path

        if self.response is None:
            return gram_path(self.matrix, self.cross, weights, alphas, l1_ratio)
        return rows_path(self.matrix.T, self.response, weights, alphas, l1_ratio)

    def ridge(self, weights: Floats, alphas: Floats) -> Floats:
        """(L, p) the ridge path, all from one eigendecomposition."""
        matrix, scale = self._ridge_matrix(weights)
        values, vectors = np.linalg.eigh(matrix)
        target = self.cross * scale if self.response is None else self.response
        path: Floats = (target @ vectors / (np.maximum(values, 0) + alphas[:, None])) @ vectors.T
        return path * scale if self.response is None else path @ self.matrix.T / weights

    def ridge_degrees_of_freedom(self, weights: Floats, alphas: Floats) -> Floats:
        """(L,) the trace of ridge's hat matrix."""
        values = np.linalg.eigvalsh(self._ridge_matrix(weights)[0])
        values = values[values > NOISE * values.max(initial=0)]
        return (values / (values + alphas[:, None])).sum(axis=1)

    def _ridge_matrix(self, weights: Floats) -> tuple[Floats, Floats]:
        """Rescale the columns to unit penalty weights. Returns their Gram matrix and the scale.

        For wide data the matrix is the (n, n) ZᵀZ, which has the same nonzero eigenvalues.
        """
        scale = weights**-0.5
        z = self.matrix if (scale == 1).all() else self.matrix * scale[:, None]
        return z * scale if self.response is None else z.T @ z, scale

    def minimizer(self, weights: Floats, l1_ratio: float) -> Minimizer:
        """Return a `Minimizer` that solves the elastic net with this G, for any c and alpha.

        `matrix` must be G itself, and not the rows of wide data.
        """
        if l1_ratio:
            from regcv.solvers.paths import gram_minimizer

            return gram_minimizer(self.matrix, weights, l1_ratio)
        matrix, scale = self._ridge_matrix(weights)
        values, vectors = np.linalg.eigh(matrix)
        values, vectors = np.maximum(values, 0), vectors * scale[:, None]
        return lambda cross, alpha, near: vectors @ (cross @ vectors / (values + alpha))

    def refit(self, path: Floats) -> Floats:
        """Replace each row of (L, p) `path` by the unpenalised minimum on its non-zero columns.

        A column that is aliased with earlier ones among those gets 0.
        """
        from regcv.solvers.paths import refit_path

        return refit_path(self.matrix, self.cross, self.response is not None, path)


class PenaltyFunction(Protocol):
    """One training set's penalty on its p standardised slopes, which alpha multiplies."""

    def value(self, slopes: Floats) -> float: ...

    def path(self, quadratic: Quadratic, alphas: Floats) -> Floats:
        """(L, p) the slopes that minimise the quadratic plus each of `alphas` times the penalty."""

    def minimizer(self, quadratic: Quadratic) -> Minimizer:
        """Return a function that minimises the penalised quadratic for any linear term and alpha.

        The Newton steps of a likelihood call it repeatedly with the same matrix.
        """


@dataclass(frozen=True, eq=False)
class ElasticNet:
    """Σ v_j (l1_ratio |b_j| + (1 - l1_ratio) b_j² / 2), which includes the lasso and ridge."""

    weights: Floats  # (p,) v, positive; infinite for a column that must stay out
    l1_ratio: float

    def value(self, slopes: Floats) -> float:
        present = slopes != 0
        sizes = np.abs(slopes[present])
        return float(
            self.weights[present] @ (self.l1_ratio * sizes + (1 - self.l1_ratio) * sizes**2 / 2)
        )

    def path(self, quadratic: Quadratic, alphas: Floats) -> Floats:
        if self.l1_ratio:
            return quadratic.lasso(self.weights, alphas, self.l1_ratio)
        return quadratic.ridge(self.weights, alphas)

    def minimizer(self, quadratic: Quadratic) -> Minimizer:
        return quadratic.minimizer(self.weights, self.l1_ratio)
