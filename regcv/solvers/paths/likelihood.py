"""Elastic-net paths for likelihoods whose rows are held as one dense matrix.

This suits small and wide data, where a Hessian is either cheap to multiply by or too large to
form. Every Newton step uses the rows' exact curvatures, and the active-set method solves the
quadratics of all the training sets in one compiled call.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from regcv.arrays import Floats, Mask
from regcv.runtime import checkpoint
from regcv.solvers.likelihood import Responses, weighted_squares
from regcv.solvers.newton import Step, newton
from regcv.solvers.paths import active_set, kernels
from regcv.solvers.paths.active_set import ActiveSet, elastic_net, with_short_steps
from regcv.solvers.paths.dual import Dual
from regcv.solvers.penalty import not_converged

# Of the optimality conditions for a column whose mean square is 1, relative to the rows' average
# curvature at the null fit.
TOLERANCE = 2e-9


def likelihood_path(
    columns: Floats,
    responses: Responses,
    weights: Floats,
    start: Floats,
    scale: Floats,
    multipliers: Floats,
    alphas: Floats,
    l1_ratio: float,
) -> Iterator[Floats]:
    """Yield the (S, k) coefficients b of S training sets at each of `alphas`, which descend.

    Each set minimises its weighted mean negative log-likelihood plus
    alpha Σ v_j (l1_ratio |β_j| + (1 - l1_ratio) β_j² / 2), where β = b / `scale` and v is
    `multipliers`, both (S, k). `columns` is (k, n), and the (S, n) `weights` are 0 for rows outside
    a set. A column stays out if its scale is 0 or v is infinite. The free columns have v = 0. They
    must not be aliased, and `start` must hold the fit to them alone.
    """
    if not len(alphas):
        return
    stepper = _Stepper(columns, responses, weights, start, scale, multipliers, l1_ratio)
    grid, asked = with_short_steps(alphas, stepper.alpha_max() if l1_ratio else alphas[0])
    # The linear predictor is nearly linear in the penalty or, on wide data, in its logarithm.
    gaps = np.diff(np.log(grid) if len(columns) > columns.shape[1] else grid)
    ahead = np.zeros(len(grid))
    np.divide(gaps[1:], gaps[:-1], out=ahead[2:], where=gaps[:-1] < 0)
    every, wanted = np.ones(len(start), bool), set(asked.tolist())
    for row, share in enumerate(np.minimum(ahead, 2.0).tolist()):
        stepper.begin(grid, row, share)
        if not newton(stepper, every, 1.0).all():
            raise not_converged(grid[row])
        if row in wanted:
            yield stepper.coefs


class _Stepper:
    def __init__(
        self,
        columns: Floats,
        responses: Responses,
        weights: Floats,
        start: Floats,
        scale: Floats,
        multipliers: Floats,
        l1_ratio: float,
    ) -> None:
        self.responses, self.coefs, self._inside = responses, start.copy(), weights > 0
        self.linear = start @ columns
        first, second = responses.derivatives(self.linear)
        # The kernels judge rounding error for curvatures of about 1, so the objective is rescaled.
        total, rows = weights.sum(axis=1, keepdims=True), self._inside.sum(axis=1)
        typical = np.vecdot(weights, second)[:, None] / total
        unit = 4 * typical * weights.max(axis=1, keepdims=True)
        weights, per_alpha = weights / unit, total / unit
        tolerance = TOLERANCE * (typical * per_alpha)[:, 0] / np.sqrt(rows)

        present = (scale > 0) & np.isfinite(multipliers)
        norms = np.sqrt(weighted_squares(columns, self._inside.astype(float))) * present
        scale, multipliers = np.where(present, scale, 1), np.where(present, multipliers, 0)
        l1 = per_alpha * multipliers * l1_ratio / scale
        l2 = per_alpha * multipliers * (1 - l1_ratio) / scale**2
        problem = elastic_net(True, columns, -weights * first, norms, l1, l2)
        self.problem = problem._replace(curvature=weights * second + 1e-10 * self._inside)
        self.solver, self._duals = ActiveSet.empty(self.problem), dict[int, Dual]()
        self._begin_at_null_fit(present & (multipliers == 0) & (norms > 0))

        count = len(start)
        self.expansion = kernels.Expansion(
            weights, self.linear.copy(), tolerance, np.ones(count), np.zeros(count, bool),
            np.zeros(count), np.zeros(count),
        )  # fmt: skip
        self._earlier, self._moved_far = self.linear.copy(), True

    def _begin_at_null_fit(self, free: Mask) -> None:
        factor, state = self.solver.factor, self.solver.state
        state.coef[:], state.signs[:], state.fitted[:] = self.coefs, free, self.linear
        for s, is_free in enumerate(free):
            (columns,) = np.nonzero(is_free)
            factor.size[s], factor.columns[s, : len(columns)] = len(columns), columns
            self.solver[s].renew(0.0)

    def alpha_max(self) -> float:
        """The penalty at which the first column enters in any of the sets."""
        problem = self.problem
        gradient, penalized = np.abs(problem.target @ problem.matrix.T), problem.l1 > 0
        return float((gradient[penalized] / problem.l1[penalized]).max(initial=0))

    def begin(self, alphas: Floats, row: int, ahead: float) -> None:
        """Go on to `alphas[row]`. The first quadratic is formed at a forecast of its solution.

        The forecast adds `ahead` times the change in the linear predictor at the last penalty.
        """
        center, precision = self.expansion.center, self.expansion.precision
        np.subtract(self.linear, self._earlier, out=center)
        center *= ahead
        np.maximum(np.minimum(center, 1.0, out=center), -1.0, out=center)
        center += self.linear
        # A quadratic that is unlikely to be the last is not worth solving to every digit.
        precision[:] = kernels.LOOSE if row < 2 or self._moved_far else 1.0
        self._earlier[:], self.solver.state.rounds[:] = self.linear, 0
        self._alphas, self._row, self._first_step = alphas, row, True

    def propose(self, live: Mask, rates: Floats) -> Step:
        solver, expansion, alpha = self.solver, self.expansion, self._alphas[self._row]
        known = self.problem, solver.factor, solver.state, expansion
        derivatives = self.responses.derivatives(expansion.center)
        s, stage = 0, kernels.EXPAND
        while True:
            s, reason = kernels.newton_steps(
                *known, *derivatives, live, self._alphas, self._row, active_set.SLICE, s, stage
            )
            if reason == kernels.DONE:
                break
            checkpoint()
            stage = kernels.SOLVE
            if expansion.in_dual[s] or solver[s].needs_dual(reason, alpha):
                self._solve_in_dual(s, alpha)
                stage = kernels.MEASURE
        if self._first_step:
            self._moved_far, self._first_step = expansion.longest.max() > 1e-4, False
        return Step(expansion.longest, expansion.longest, expansion.error)

    def _solve_in_dual(self, s: int, alpha: float) -> None:
        expansion, state = self.expansion, self.solver.state
        if not expansion.in_dual[s]:
            self._duals[s] = Dual(self.solver[s], expansion.tolerance[s] / 2)
            expansion.in_dual[s] = True
        state.coef[s] = self._duals[s].solve(alpha, expansion.tolerance[s] * expansion.precision[s])
        state.fitted[s] = self._duals[s].fitted

    def _between(self, lengths: Floats) -> tuple[Floats, Floats]:
        """The coefficients and linear predictors after these fractions of the steps."""
        state, lengths = self.solver.state, lengths[:, None]
        coefs = self.coefs + lengths * (state.coef - self.coefs)
        return coefs, self.linear + lengths * (state.fitted - self.linear)

    def objective(self, which: Mask, lengths: Floats) -> Floats:
        (coefs, linear), problem = self._between(lengths), self.problem
        penalties = np.vecdot(problem.l1, np.abs(coefs)) + np.vecdot(problem.l2, coefs**2) / 2
        losses = np.vecdot(self.expansion.weights, self.responses.value(linear))
        # Where the rows are nearly separated the objective is flat, and would allow any leap.
        leaps = np.abs(linear - self.linear).max(axis=1, where=self._inside, initial=0)
        allowed = 5 + np.abs(self.linear).max(axis=1, where=self._inside, initial=0)
        objectives = losses + self._alphas[self._row] * penalties
        return np.where(leaps > allowed, np.inf, objectives)[which]

    def move(self, live: Mask, lengths: Floats | None) -> None:
        state = self.solver.state
        if lengths is None:
            self.coefs[:], self.linear[:] = state.coef, state.fitted
        else:
            self.coefs, self.linear = self._between(lengths)
            self.expansion.precision[lengths < 1] = 1e-3  # an inexact minimum may be to blame
        self.expansion.center[:] = self.linear
