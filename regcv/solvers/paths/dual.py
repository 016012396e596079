"""The elastic net with many more active columns than rows, solved in n unknowns.

With a ridge term the coefficients follow from the residual θ = target - HZb, H the curvature:
b_j = soft(z_jᵀθ, l1_j) / l2_j. Writing θ = target - √H φ, the right φ minimises the convex,
piecewise quadratic |φ|²/2 + Σ l2_j b_j²/2, subject to z_jᵀθ = 0 for the unpenalised columns.
Newton's method for that needs only the n x n matrix Σ z_j z_jᵀ / l2_j over the active columns.
"""

import numpy as np

from regcv.arrays import Floats, Mask
from regcv.runtime import checkpoint
from regcv.solvers.paths.active_set import ActiveSet
from regcv.solvers.paths.kernels import ROUNDING
from regcv.solvers.penalty import not_converged

CHUNK = 256  # columns copied at a time


class Dual:
    """Solves the elastic net in n unknowns, once there are too many active columns for Cholesky."""

    def __init__(self, full: ActiveSet, rounding: float) -> None:
        problem, fitted = full.problem, full.state.fitted
        self.problem, self.fitted, self.rounding = problem, fitted, rounding
        self.free = (problem.l2 == 0) & (problem.norms > 0)
        self.inverse_l2 = np.divide(
            1.0, problem.l2, out=np.zeros_like(problem.l2), where=problem.l2 > 0
        )
        self.active = np.zeros(len(problem.l2), bool)
        self.kernel = np.zeros((len(fitted), len(fitted)))

    def solve(self, alpha: float, tolerance: float) -> Floats:
        """The coefficients at `alpha`, for the problem's present target and curvature."""
        matrix, target, norms = self.problem.matrix, self.problem.target, self.problem.norms
        l1, l2, inverse_l2 = (
            alpha * self.problem.l1,
            alpha * self.problem.l2,
            self.inverse_l2 / alpha,
        )
        root = (
            np.sqrt(self.problem.curvature) if len(self.problem.curvature) else np.ones_like(target)
        )
        basis, upper = np.linalg.qr((matrix[self.free] * root).T)
        phi = root * self.fitted
        phi += basis @ np.linalg.solve(upper.T, matrix[self.free] @ (target - root * phi))
        gradient = matrix @ (target - root * phi)
        # Kept apart from the gradient, whose rounding a small l2 would magnify.
        signs, excess = np.copysign(1.0, gradient), np.abs(gradient) - l1
        for _ in range(500):
            checkpoint()
            coef = signs * np.maximum(excess, 0.0) * inverse_l2
            gap = phi - root * (coef @ matrix)
            coef[self.free] = np.linalg.solve(upper, basis.T @ gap)
            gap -= basis @ (basis.T @ gap)
            self.fitted = coef @ matrix
            pull = matrix @ (target - root * root * self.fitted) - l2 * coef
            error = np.where(coef != 0, np.abs(pull - l1 * np.sign(coef)), np.abs(pull) - l1)
            noise = min(ROUNDING * (np.abs(coef) @ norms), self.rounding)
            if (error <= (tolerance + noise) * norms).all():
                return coef
            self._activate((excess > 0) & ~self.free)
            hessian = self.kernel * root * (root[:, None] / alpha)
            if self.free.any():
                hessian -= basis @ (basis.T @ hessian)
                hessian -= (hessian @ basis) @ basis.T
            hessian.flat[:: len(phi) + 1] += 1.0
            direction = -np.linalg.solve(hessian, gap)
            direction -= basis @ (basis.T @ direction)
            change = -signs * (matrix @ (root * direction))
            step = _step(
                float(gap @ direction), float(direction @ direction), excess, change, l1, inverse_l2
            )
            phi += step * direction
            excess += step * change
            crossed = excess < -l1
            signs = np.where(crossed, -signs, signs)
            excess = np.where(crossed, -excess - 2.0 * l1, excess)
        raise not_converged(alpha)

    def _activate(self, active: Mask) -> None:
        """Update `kernel`, the sum of z_j z_jᵀ / l2_j, to these active columns."""
        sizes = self.inverse_l2 * self.problem.norms**2
        if sizes[self.active & ~active].sum() > sizes[active].sum():  # subtracting would cancel
            self.active[:], self.kernel[:] = False, 0.0
        for sign, changed in ((1.0, active & ~self.active), (-1.0, self.active & ~active)):
            columns = np.flatnonzero(changed)
            for start in range(0, len(columns), CHUNK):
                chunk = columns[start : start + CHUNK]
                block = self.problem.matrix[chunk] * np.sqrt(self.inverse_l2[chunk, None])
                self.kernel += sign * (block.T @ block)
        self.active = active


def _step(
    slope: float, square: float, excess: Floats, change: Floats, l1: Floats, inverse_l2: Floats
) -> float:
    """The length of a step, halved until the dual objective falls.

    `slope` is that objective's derivative along the step and `square` is the step's squared
    length. `excess` is |z_jᵀθ| - l1_j, and `change` is what a whole step adds to it.
    """
    before, step = np.maximum(excess, 0.0), 1.0

    def derivative(step: float) -> float:
        moved = excess + step * change
        after = np.maximum(moved, 0.0) + np.minimum(moved + 2.0 * l1, 0.0)
        return float(slope + step * square + (inverse_l2 * change) @ (after - before))

    # The derivative rises, so its values at the ends of the two halves bound the change.
    while step > 1e-30 and derivative(step / 2.0) + derivative(step) > 1e-3 * slope:
        step /= 2.0
    return step
