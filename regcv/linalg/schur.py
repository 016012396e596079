"""Two ways to solve what is left of the normal equations after a factor is eliminated.

That is the Schur complement S = R - C Cᵀ of r columns. R, called `own`, has their (r, r)
cross-products. C, called `coupling`, has their cross-products with the factor's orthonormalised
columns. Both are scipy arrays. `sizes` has the magnitude of the numbers from which each diagonal
entry of S was computed. Dividing by its square roots brings S's rounding errors near 1e-16.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import linalg

from regcv.arrays import Floats, Ints
from regcv.linalg.moments import ImpreciseError
from regcv.runtime import checkpoint

# A pivot below this may be nothing but rounding error.
LEAST_PIVOT = 1e-12
# A product of dense matrices does about this many multiplications in the time of one sparse one.
DENSE_ADVANTAGE = 100
_TOLERANCE = 1e-14  # of the residual of conjugate gradients, relative to the right side
_MOST_PROBES = 20  # each costs one solution, and finds at most one aliased column


class CholeskySchur:
    """A pivoted Cholesky factorisation of the Schur complement S, held as a dense matrix.

    `dropped` lists the columns whose pivots vanish, which are combinations of the others.
    """

    def __init__(self, own: Any, coupling: Any, sizes: Floats) -> None:
        schur, (count, levels) = own.toarray(), coupling.shape
        per_level = np.bincount(coupling.indices).astype(float)
        if count**2 * levels < DENSE_ADVANTAGE * (per_level @ per_level):
            step = max(2**21 // count, 2048)
            for start in range(0, levels, step):
                checkpoint()
                part = (coupling if step >= levels else coupling[:, start : start + step]).toarray()
                schur -= part @ part.T
        else:
            schur -= (coupling @ coupling.T).toarray()
        scale = sizes**-0.5
        schur *= scale
        schur *= scale[:, None]
        checkpoint()
        order: Ints = np.arange(count)
        rank = 0
        if schur.diagonal().max(initial=0) > LEAST_PIVOT:  # LAPACK accepts any first pivot above 0
            schur, pivots, rank, _ = linalg.lapack.dpstrf(schur.T, LEAST_PIVOT, overwrite_a=True)
            order = pivots - 1
        self._kept, self.dropped = order[:rank], order[rank:]
        self._upper, self._scale = np.asfortranarray(schur[:rank, :rank]), scale[self._kept, None]

    def solve(self, sides: Floats) -> Floats:
        """Solve S x = g for each column g of the (r, t) `sides`. Returns (r, t), 0 if `dropped`."""
        scaled, solutions = sides[self._kept] * self._scale, np.zeros(sides.shape)
        scaled = linalg.cho_solve((self._upper, False), scaled, check_finite=False)
        solutions[self._kept] = scaled * self._scale
        return solutions

    @property
    def log_determinant(self) -> float:
        return 2 * float(np.log(self._upper.diagonal() / self._scale[:, 0]).sum())

    def whiten(self, sides: Floats) -> Floats:
        """For each column g of the (r, t) `sides`, return a column of squared length gᵀS⁻¹g."""
        scaled = sides[self._kept] * self._scale
        return linalg.solve_triangular(self._upper, scaled, trans="T", check_finite=False)


class IterativeSchur:
    """Solves the Schur complement S by conjugate gradients, without forming it.

    Solving S x = S v for a random v gives v back, less its part in the null space of S. Repeating
    this finds the null vectors one at a time, which are the rows of the (m, r) array `null`. Once
    none is left, the error in x gives `magnification`, the factor by which S magnifies rounding
    error. Raises `ImpreciseError` if that is unclear, or a solution needs over `steps` steps.
    """

    def __init__(self, own: Any, coupling: Any, sizes: Floats, steps: int) -> None:
        self._own, self._coupling, self._transposed = own, coupling, coupling.T
        self._scale, self._steps = sizes**-0.5, steps
        self._basis, rng = np.empty((0, len(sizes))), np.random.default_rng(0)
        for _ in range(_MOST_PROBES):
            probe = self._without_null(rng.standard_normal(len(sizes)))
            lost = self._without_null(probe - self._solve(self._times(probe)))
            length = float(np.linalg.norm(lost))
            if length < 1e-8:
                break
            if length < 1e-5:
                raise ImpreciseError
            if length > 0.05:  # a shorter null vector would have too few digits
                self._basis = np.vstack([self._basis, lost / length])
        else:
            raise ImpreciseError
        self.null, self.magnification = self._basis * self._scale, length / 1e-15

    def solve(self, sides: Floats) -> Floats:
        """Solve S x = g for each column g of the (r, t) `sides`. Returns the (r, t) solutions."""
        return np.transpose([self._solve(side * self._scale) * self._scale for side in sides.T])

    def _without_null(self, vector: Floats) -> Floats:
        return vector - (self._basis @ vector) @ self._basis

    def _times(self, vector: Floats) -> Floats:
        vector = self._without_null(vector) * self._scale
        product: Floats = self._own @ vector - self._coupling @ (self._transposed @ vector)
        return self._without_null(product * self._scale)

    def _solve(self, side: Floats) -> Floats:
        from scipy.sparse.linalg import LinearOperator, cg

        operator = LinearOperator((len(side),) * 2, self._times, dtype=float)
        solution, failed = cg(
            operator,
            self._without_null(side),
            rtol=_TOLERANCE,
            maxiter=self._steps,
            callback=lambda _: checkpoint(),
        )
        if failed:
            raise ImpreciseError
        return np.asarray(solution, float)
