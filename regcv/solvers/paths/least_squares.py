"""Lasso and elastic-net paths for least squares, from cross-products or from rows."""

from collections.abc import Callable

import numpy as np

from regcv.arrays import Floats
from regcv.runtime import checkpoint
from regcv.solvers.paths.active_set import ActiveSet, elastic_net, empty_factor, with_short_steps
from regcv.solvers.paths.dual import Dual
from regcv.solvers.paths.kernels import Problem, refit_row

TOLERANCE = 5e-11  # of the optimality conditions, relative to the gradient at zero
ROUNDING_LIMIT = 4e-9  # what near-collinear columns may add to that before the fit is refused


def gram_path(
    gram: Floats, cross: Floats, weights: Floats, alphas: Floats, l1_ratio: float
) -> Floats:
    """Minimise bᵀG b / 2 - cᵀb + alpha Σ v_j (l1_ratio |b_j| + (1 - l1_ratio) b_j² / 2).

    G is the (p, p) `gram`, c is `cross`, and 0 < l1_ratio <= 1. v is `weights`, which are positive,
    and infinite for a column that must stay out. The result has a row for each of `alphas`, which
    descend.
    """
    problem = _problem(gram, cross, False, weights, l1_ratio)
    return _path(problem, problem.target, alphas)


def rows_path(z: Floats, r: Floats, weights: Floats, alphas: Floats, l1_ratio: float) -> Floats:
    """Return `gram_path` for G = zᵀz and c = zᵀr, without forming G.

    `z` is the (n, p) design, best in Fortran order, and `r` is the (n,) response.
    """
    problem = _problem(z.T, r, True, weights, l1_ratio)
    return _path(problem, problem.matrix @ problem.target, alphas)


def gram_minimizer(
    gram: Floats, weights: Floats, l1_ratio: float
) -> Callable[[Floats, float, Floats], Floats]:
    """A function that solves `gram_path`'s problem for one c and alpha after another.

    Each solution starts from the last one, and not from the function's third argument. G must be
    scaled so that an error of 1e-13 in the gradient, per unit of column length, does not matter.
    """
    problem = _problem(gram, np.zeros(len(gram)), False, weights, l1_ratio)
    solver, live = ActiveSet.empty(problem), problem.norms > 0

    def minimize(cross: Floats, alpha: float, near: Floats) -> Floats:
        problem.target[:], alphas, sizes = cross, np.array([alpha]), np.abs(cross[live])
        if not solver.columns.size:
            alphas = with_short_steps(alphas, (sizes / problem.l1[live]).max(initial=0))[0]
        scale = (sizes / problem.norms[live]).max(initial=1e-2)
        path = np.empty((len(alphas), len(cross)))
        solver.fill_path(alphas, TOLERANCE / 5 * scale, ROUNDING_LIMIT * scale, path)
        return path[-1]

    return minimize


def refit_path(matrix: Floats, cross: Floats, from_rows: bool, path: Floats) -> Floats:
    """Refit each row of the (L, p) `path` by least squares on its nonzero columns.

    Returns a new (L, p) array. `matrix` is the Gram matrix or, if `from_rows`, the (p, n) design.
    """
    problem = _problem(matrix, np.empty(0), from_rows, np.ones(len(cross)), 1)
    factor = empty_factor(problem, min(problem.matrix.shape) + 1)
    path, cross = np.array(path, order="C"), np.array(cross)
    held = np.zeros(len(cross), bool)
    changed = np.ones(len(path), bool)
    changed[1:] = ((path[1:] != 0) != (path[:-1] != 0)).any(axis=1)
    for row, coef in enumerate(path):
        checkpoint()
        if changed[row]:
            refit_row(problem, factor, cross, coef, held)
        else:
            coef[:] = path[row - 1]
    return path


def _problem(
    matrix: Floats, target: Floats, from_rows: bool, weights: Floats, l1_ratio: float
) -> Problem:
    if from_rows:
        squares = np.vecdot(matrix, matrix)
    else:
        squares, matrix = matrix.diagonal(), matrix.T if matrix.flags.f_contiguous else matrix
    l2 = weights * (1.0 - l1_ratio) if l1_ratio < 1 else np.zeros(len(weights))
    norms = np.sqrt(np.maximum(squares, 0.0))
    return elastic_net(from_rows, matrix, target, norms, weights * float(l1_ratio), l2)


def _path(problem: Problem, cross: Floats, alphas: Floats) -> Floats:
    live = problem.norms > 0
    sizes = np.abs(cross[live])
    if not (sizes.any() and len(alphas)):
        return np.zeros((len(alphas), len(cross)))
    grid, asked = with_short_steps(alphas, (sizes / problem.l1[live]).max())
    scale = (sizes / problem.norms[live]).max()
    if problem.from_rows:  # zᵀr may be nothing but rounding error, which grows with r
        scale = max(scale, 1e-3 * np.linalg.norm(problem.target))
    tolerance, rounding = TOLERANCE * scale, ROUNDING_LIMIT * scale
    path, solver = np.empty((len(grid), len(cross))), ActiveSet.empty(problem)
    done = solver.fill_path(grid, tolerance, rounding, path)
    if done < len(grid):
        dual = Dual(solver, rounding)
        for row in range(done, len(grid)):
            path[row] = dual.solve(grid[row], tolerance)
    return path if len(grid) == len(alphas) else path[asked]
