"""Penalised logit and probit paths, as a sequence of weighted least-squares problems.

Near a linear predictor eta the loss is replaced by its quadratic, whose penalised minimum the
least-squares solvers find. At that minimum the loss's residual θ and the quadratic's differ by
some e, so their gradients differ by at most |z_j||e|. A penalty is finished when |e| is small.
"""

import numpy as np

from regcv.arrays import Floats
from regcv.families.family import Family
from regcv.runtime import checkpoint
from regcv.solvers.paths import kernels
from regcv.solvers.paths.active_set import (
    SLICE,
    ActiveSet,
    not_converged,
    rows_problem,
    with_stepping_stones,
)
from regcv.solvers.paths.dual import Dual

TOLERANCE = 4e-10  # of the optimality conditions, for a column whose mean square is 1


def logit_path(
    z: Floats,
    y: Floats,
    w: Floats,
    weights: Floats,
    alphas: Floats,
    l1_ratio: float,
    family: Family,
) -> Floats:
    """Minimise Σ w_i loss_i + alpha Σ v_j (l1_ratio |b_j| + (1 - l1_ratio) b_j²/2).

    `z` (n, p) is best in Fortran order, `y` is 0 or 1, `w` sums to 1, and 0 <= l1_ratio <= 1.
    v is `weights`: zero marks an unpenalised column, and those must be independent. The result
    has a row for each of `alphas`, which descend.
    """
    y, free = np.asarray(y, float), weights == 0
    null, coef = _Newton(z[:, free], y, w, weights[free], 1.0, family), np.zeros(len(weights))
    coef[free], eta = null.solve(np.ones(1), 0, coef[free], np.zeros(len(y)))
    if free.all() or not len(alphas):
        return np.tile(coef, (len(alphas), 1))

    newton = _Newton(z, y, w, weights, l1_ratio, family)
    problem, alpha_max, start = newton.problem, alphas[0], 0
    if l1_ratio > 0:
        pull = np.abs(problem.matrix @ newton.quadratic(eta)[0]) - newton.tolerance * problem.norms
        alpha_max = (pull[~free] / problem.l1[~free]).max()
        start = int((alphas >= alpha_max).sum())
    if start == len(alphas):
        return np.tile(coef, (len(alphas), 1))

    grid, asked = with_stepping_stones(alphas[start:], alpha_max)
    path, etas = np.empty((start + len(grid), len(weights))), np.tile(eta, (3, 1))
    path[:start], steps, row = coef, path[start:], 0
    # The index is nearly linear in the penalty, or, where the classes can separate, in its log.
    gaps = np.diff(np.log(grid) if z.shape[1] > len(y) else grid)
    ahead = np.zeros(len(grid))
    np.divide(gaps[1:], gaps[:-1], out=ahead[2:], where=gaps[:-1] < 0)
    ahead = np.minimum(ahead, 2.0)
    while row < len(grid):
        guess = kernels.carried(etas[0], etas[1], ahead[row])
        steps[row], eta = newton.solve(grid, row, steps[row - 1] if row else coef, etas[1], guess)
        etas[0], etas[1], row = etas[1], eta, row + 1
        if family.name == "logit" and newton.dual is None:
            row = newton.glide(grid, ahead, row, etas, steps)
    return path if len(path) == len(alphas) else path[np.r_[:start, start + asked]]


class _Newton:
    """Newton's method at one penalty after another, keeping the solver's factor between them."""

    def __init__(
        self, z: Floats, y: Floats, w: Floats, weights: Floats, l1_ratio: float, family: Family
    ) -> None:
        # The solvers size up rounding on the footing that no curvature exceeds 1.
        self.y, self.w, self.family = y, w / w.max(), family
        self.tolerance = TOLERANCE / (w.max() * np.sqrt(len(y)))
        problem = rows_problem(z, np.zeros(len(y)), weights / w.max(), l1_ratio)
        self.problem = problem._replace(curvature=np.zeros(len(y)))
        self.active = ActiveSet(self.problem, self.tolerance / 2)
        self.dual: Dual | None = None

    def quadratic(self, eta: Floats) -> tuple[Floats, Floats]:
        """The residual θ and the curvature at `eta`."""
        first, second = self.family.derivatives(eta, self.y)
        return -self.w * first, self.w * kernels.floored(first, second)

    def glide(self, alphas: Floats, ahead: Floats, row: int, etas: Floats, path: Floats) -> int:
        """Go on from `row` in compiled code, and return the first row that needs more care."""
        active, stride = self.active, 1 + int(SLICE / (30 * self.problem.matrix.size))
        limits = kernels.Limits(self.tolerance, active.rounding, SLICE)
        known, rows = (self.problem, active.factor, active.state), (self.y, self.w, etas)
        renewed = -1
        while row < len(alphas):
            checkpoint()
            some = alphas[: row + stride]
            row, reason = kernels.glide(*known, some, ahead, row, limits, *rows, path)
            if reason == kernels.STALE and row > renewed:
                active.renew(alphas[renewed := row])
            elif reason != kernels.DONE:
                break
        return row

    def solve(
        self, alphas: Floats, row: int, coef: Floats, eta: Floats, guess: Floats | None = None
    ) -> tuple[Floats, Floats]:
        """Coefficients and linear predictor at `alphas[row]`, going on from `coef` and `eta`."""
        problem, alpha = self.problem, alphas[row]
        centre = eta if guess is None else guess
        residual, curvature = self.quadratic(centre)
        tolerance = self.tolerance * kernels.LOOSE
        for attempt in range(300):
            problem.curvature[:], problem.target[:] = curvature, residual + curvature * centre
            proposal, fitted = self._minimise(alphas[: row + 1], tolerance, attempt == 0)
            move = fitted - centre
            modelled = residual - curvature * move
            residual, curvature = self.quadratic(fitted)
            error = np.linalg.norm(residual - modelled)
            if max(error, tolerance) <= self.tolerance:
                return proposal, fitted
            step = 1.0
            if np.abs(move).max() > 0.5:  # over shorter moves the quadratic can be trusted
                step = self._step(alpha, coef, eta, proposal, fitted)
            coef, eta = coef + step * (proposal - coef), eta + step * (fitted - eta)
            centre, tolerance = eta, self.tolerance
            if step < 1.0:  # an inexact minimum may be to blame
                tolerance /= 1e3
                residual, curvature = self.quadratic(centre)
            elif error > 1e5 * self.tolerance:  # another quadratic will follow the next
                tolerance *= 1e3
        raise not_converged(alpha)

    def _minimise(self, alphas: Floats, tolerance: float, fresh: bool) -> tuple[Floats, Floats]:
        """Solve the present quadratic at the last of `alphas`."""
        if self.dual is None:
            state, factor, recent = self.active.state, self.active.factor, alphas[-3:]
            if not factor.size[0]:
                factor.curvature[:] = self.problem.curvature
            state.rounds[0] = 0 if fresh else 1
            path = np.empty((len(recent), len(state.coef)))
            if self.active.follow(recent, len(recent) - 1, tolerance, False, path) == len(recent):
                return path[-1], state.fitted.copy()
            self.dual = Dual(self.active)
        return self.dual.solve(alphas[-1], tolerance), self.dual.fitted

    def _step(
        self, alpha: float, coef: Floats, eta: Floats, proposal: Floats, fitted: Floats
    ) -> float:
        """A step towards the proposal, halved until it does not raise the objective."""

        def objective(step: float) -> float:
            b = coef + step * (proposal - coef)
            loss = self.w @ self.family.loss(eta + step * (fitted - eta), self.y)
            return float(loss + alpha * (self.problem.l1 @ np.abs(b) + self.problem.l2 @ b**2 / 2))

        # The objective is flat along a separating column, so it alone would allow any leap.
        step = min(1.0, (5.0 + np.abs(eta).max()) / max(np.abs(fitted - eta).max(), 1.0))
        ceiling = objective(0.0) * (1.0 + 1e-12)
        while step > 1e-9 and objective(step) > ceiling:
            step /= 2.0
        return float(step)
