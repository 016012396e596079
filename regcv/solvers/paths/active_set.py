"""Drives the compiled active-set solver for the lasso and the elastic net.

This allocates its arrays, checks for Ctrl-C between calls, and recomputes its Cholesky factor.
"""

import numpy as np

from regcv.arrays import Floats, Ints
from regcv.runtime import checkpoint
from regcv.solvers.paths import kernels
from regcv.solvers.paths.kernels import BATCH, Cholesky, Limits, Problem, State
from regcv.solvers.penalty import not_converged

SLICE = 5e8  # multiplications between checks for an interruption
NEVER = 1e100  # a lasso penalty that no gradient reaches


def elastic_net(
    from_rows: bool, matrix: Floats, target: Floats, norms: Floats, l1: Floats, l2: Floats
) -> Problem:
    """Pack the arrays into a `Problem`, without solving it.

    They get the array types that the kernels were compiled for, since another would cost seconds.
    A column stays out if its norm is 0 or its penalties are not finite.
    """
    matrix = np.ascontiguousarray(matrix, float).view()
    matrix.flags.writeable = False
    present = np.isfinite(l1 + l2) & (norms > 0)
    norms, l1, l2 = norms * present, np.where(present, l1, NEVER), np.where(present, l2, 0)
    return Problem(from_rows, matrix, np.array(target, float), np.empty(0), norms, l1, l2)


def empty_factor(problem: Problem, capacity: int) -> Cholesky:
    """Allocate an empty Cholesky factor for up to `capacity` columns, one for each problem."""
    stack, rows = problem.norms.shape[:-1], problem.matrix.shape[1] if problem.from_rows else 0
    width = capacity // 16 * 16 + 24  # a power of two would cause conflicts in the cache
    return Cholesky(
        upper=np.empty((*stack, capacity, width)),
        size=np.zeros((*stack, 1), np.int64),
        columns=np.zeros((*stack, capacity), np.int64),
        ridge=np.zeros((*stack, capacity)),
        curvature=np.ones((*stack, rows)),
        entering=np.zeros((*stack, BATCH), np.int64),
        borders=np.empty((*stack, BATCH, width)),
        weighted=np.empty((*stack, rows)),
    )


class ActiveSet:
    """The state of an elastic-net solver, which updates its solution as the penalty falls.

    The *active* columns are those with nonzero coefficients. `factor` is the Cholesky factor of
    their cross-products.
    """

    def __init__(self, problem: Problem, factor: Cholesky, state: State) -> None:
        self.problem, self.factor, self.state = problem, factor, state

    @classmethod
    def empty(cls, problem: Problem) -> "ActiveSet":
        """Return a solver with all coefficients zero. Index it to get one problem of a stack."""
        (p, width), stack = problem.matrix.shape, problem.norms.shape[:-1]
        # The lasso keeps at most n columns. Past `most`, the dual is faster or needs less memory.
        most = max(2 * width, min(5 * width, 1400)) if problem.l2.any() else width
        capacity = min(p, most) + 2 * BATCH
        coef, signs, gradient, slack, exact, earlier = np.zeros((6, *stack, p))
        state = State(
            coef=coef,
            signs=signs,
            gradient=gradient,
            slack=slack,
            exact=exact if problem.from_rows else gradient,
            earlier=earlier,
            suspects=np.empty((*stack, p), np.int64),
            values=np.empty((*stack, max(p, width))),
            residual=np.zeros((*stack, width if problem.from_rows else 0)),
            fitted=np.zeros((*stack, width)),
            work=np.zeros((*stack, 5, capacity)),
            rounds=np.zeros((*stack, 1), np.int64),
            waste=np.zeros((*stack, 1)),
        )
        return cls(problem, empty_factor(problem, capacity), state)

    def __getitem__(self, s: int) -> "ActiveSet":
        from_rows, matrix, *stacked = self.problem
        return ActiveSet(
            Problem(from_rows, matrix, *(array[s] for array in stacked)),
            Cholesky(*(array[s] for array in self.factor)),
            State(*(array[s] for array in self.state)),
        )

    @property
    def columns(self) -> Ints:
        return self.factor.columns[: self.factor.size[0]]

    def fill_path(self, alphas: Floats, tolerance: float, rounding: float, path: Floats) -> int:
        """Put the solution at each of `alphas` in `path`, and return how many rows were filled.

        An elastic net stops early if the factor has no room for its columns.
        """
        limits, row = Limits(float(tolerance), float(rounding), SLICE), 0
        while True:
            checkpoint()
            row, reason = kernels.fill_path(
                self.problem, self.factor, self.state, alphas, row, limits, path
            )
            if reason == kernels.DONE or self.needs_dual(reason, alphas[row]):
                return row

    def needs_dual(self, reason: int, alpha: float) -> bool:
        """Handle the `reason` why the compiled solver stopped early, so that it can resume.

        Returns True if it cannot, because the active columns have outgrown the Cholesky factor.
        `Dual` must then take over.
        """
        if reason == kernels.FULL and self.problem.l2.any():
            return True
        if reason == kernels.STALE:
            self.renew(alpha)
        elif reason != kernels.PAUSED:
            raise not_converged(alpha)
        return False

    def renew(self, alpha: float) -> None:
        """Recompute the Cholesky factor of the active columns, at `alpha` and current weights."""
        problem, factor, columns = self.problem, self.factor, self.columns
        size = len(columns)
        if len(problem.curvature):
            factor.curvature[:] = problem.curvature
        if problem.from_rows:
            gram, root = np.zeros((size, size)), np.sqrt(factor.curvature)
            for start in range(0, len(root), 2048):
                checkpoint()
                block = problem.matrix[columns, start : start + 2048]
                block *= root[start : start + 2048]
                gram += block @ block.T
        else:
            gram = problem.matrix[columns].take(columns, axis=1)
        factor.ridge[:size] = kernels.LEAD * alpha * problem.l2[columns]
        diagonal = gram.diagonal() + factor.ridge[:size]
        for lift in (1e-14, 1e-12, 1e-10, 1e-8):  # rounding can leave a singular G indefinite
            np.fill_diagonal(gram, diagonal * (1.0 + lift))
            try:
                factor.upper[:size, :size] = np.linalg.cholesky(gram.T, upper=True)
                break
            except np.linalg.LinAlgError:
                continue
        else:
            raise not_converged(alpha)
        self.state.waste[0] = 0.0


def with_short_steps(alphas: Floats, alpha_max: float) -> tuple[Floats, Ints]:
    """Return a finer grid of penalties from `alpha_max` down, and the indices of `alphas` in it.

    Penalties are inserted so that each solution is a good start for the next.
    """
    logs = np.log(np.concatenate([[max(alpha_max, alphas[0])], alphas]))
    steps = np.clip(np.ceil((logs[:-1] - logs[1:]) / 0.3), 1, 100).astype(np.int64)
    ends = np.cumsum(steps)
    grid = np.exp(np.interp(np.arange(1, ends[-1] + 1), np.concatenate([[0], ends]), logs))
    grid[ends - 1] = alphas
    return grid, ends - 1
