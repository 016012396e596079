"""Block coordinate descent for the group lasso, with Newton steps where that is slow.

The problem is to minimise uᵀG u / 2 - cᵀu + alpha Σ m_g (r ‖u_g‖ + (1 - r) ‖u_g‖² / 2) over blocks
u_g of consecutive coordinates, where r is the l1_ratio and each block's own part of G is diagonal.
A solution is accepted only when every block meets its optimality condition.
"""

import numpy as np

from regcv.arrays import Floats, Ints
from regcv.runtime import checkpoint
from regcv.solvers.paths.compiling import inner, kernel
from regcv.solvers.penalty import not_converged

TOLERANCE = 5e-11  # of the optimality conditions, relative to the gradient at zero
ROUNDING_LIMIT = 4e-9  # what is accepted once Newton steps no longer help
MAX_ROUNDS = 200  # of descent followed by Newton steps, at one penalty
HISTORY = 4  # solutions along the path from which the next one is extrapolated


@inner
def _dot(a: Floats, b: Floats) -> float:
    total = 0.0
    for i in range(len(a)):
        total += a[i] * b[i]
    return total


@inner
def _subtract(state: Floats, row: Floats, amount: float) -> None:
    for i in range(len(state)):
        state[i] -= amount * row[i]


@inner
def _block_size(pull: Floats, diagonal: Floats, l1: float, l2: float) -> float:
    """The t at which the vector with entries pull / ((diagonal + l2) t + l1) has length 1.

    The reciprocal of that length is concave in t, so Newton's method rises to it from 0. It is
    linear when the diagonal is constant, and then one step is exact.
    """
    size = 0.0
    for _ in range(100):
        square = slope = 0.0
        for i in range(len(pull)):
            inverse = 1.0 / ((diagonal[i] + l2) * size + l1)
            part = (pull[i] * inverse) ** 2
            square += part
            slope += part * (diagonal[i] + l2) * inverse
        step = (np.sqrt(square) - 1.0) * square / slope
        size += step
        if step <= 1e-14 * size:
            break
    return size


@kernel
def descend(
    matrix: Floats,
    from_rows: bool,
    diagonal: Floats,
    edges: Ints,
    l1: Floats,
    l2: Floats,
    u: Floats,
    state: Floats,
    pull: Floats,
    tolerance: float,
    sweeps: int,
) -> float:
    """Sweep over the blocks until none needs to move. Returns the largest violation last seen.

    `state` is c - G u or, `from_rows`, the residuals, and is kept up to date with `u`. `pull` is
    room for one block. A block that is within `tolerance` of its condition is left as it is, so the
    last sweep checks all the conditions at the point that is returned.
    """
    worst, every = np.inf, True
    for _ in range(sweeps):
        worst = 0.0
        for g in range(len(l1)):
            start, stop = edges[g], edges[g + 1]
            size = np.sqrt(_dot(u[start:stop], u[start:stop]))
            if not np.isfinite(l1[g]) or (size == 0.0 and not every):
                continue
            gap = strength = 0.0
            for j in range(start, stop):
                gradient = _dot(matrix[j], state) if from_rows else state[j]
                pull[j - start] = gradient + diagonal[j] * u[j]
                strength += pull[j - start] ** 2
                if size > 0.0:
                    gap += (gradient - (l1[g] / size + l2[g]) * u[j]) ** 2
            excess = np.sqrt(strength) - l1[g]
            violation = np.sqrt(gap) if size > 0.0 else excess
            worst = max(worst, violation)
            if violation <= tolerance and (size == 0.0 or excess > tolerance):
                continue
            worst, size = max(worst, 2 * tolerance), 0.0
            if excess > tolerance:
                size = _block_size(pull[: stop - start], diagonal[start:stop], l1[g], l2[g])
            for j in range(start, stop):
                new = pull[j - start] * size / ((diagonal[j] + l2[g]) * size + l1[g])
                _subtract(state, matrix[j], new - u[j])
                u[j] = new
        if worst <= tolerance and every:
            return worst
        # From rows, a block at zero is costly to check, so that waits until the others settle.
        every = not from_rows or worst <= tolerance
    return max(worst, 2 * tolerance)


class BlockDescent:
    """Solves the problem for one penalty after another, each starting from those before.

    `matrix` is G and `target` is c or, `from_rows`, they are Z and r with G = Z Zᵀ and c = Z r.
    Block g has the coordinates from ``edges[g]`` up to ``edges[g + 1]``.
    """

    def __init__(
        self,
        matrix: Floats,
        target: Floats,
        from_rows: bool,
        edges: Ints,
        multipliers: Floats,
        l1_ratio: float,
    ) -> None:
        self.matrix, self.target, self.from_rows = np.ascontiguousarray(matrix), target, from_rows
        self.diagonal = np.vecdot(matrix, matrix) if from_rows else matrix.diagonal().copy()
        self.edges, self.widths = edges.astype(np.intp), np.diff(edges)
        self.l1 = multipliers * l1_ratio
        self.l2 = np.where(np.isfinite(multipliers), multipliers, 0) * (1.0 - l1_ratio)
        self.u, self.room = np.zeros(len(self.matrix)), np.empty(self.widths.max())
        # About as many sweeps as cost the same as one Newton step.
        self.sweeps = 60 + min(self.matrix.shape) // 4

    def path(self, alphas: Floats) -> Floats:
        """(L, p) the solutions at descending `alphas`."""
        target, path = self.target, np.zeros((len(alphas), len(self.u)))
        scale = np.abs(self.matrix @ target if self.from_rows else target).max(initial=0)
        if self.from_rows:  # the cross-products may be nothing but rounding error
            scale = max(scale, 1e-3 * np.linalg.norm(target))
        forecasts = _extrapolations(alphas)
        steady = 0  # for how many solutions the same blocks have been in the model
        for row, alpha in enumerate(alphas if scale else ()):
            checkpoint()
            if count := min(steady, HISTORY):
                self.u = forecasts[count - 1, row, -count:] @ path[row - count : row]
            self._solve(target, float(alpha), scale)
            path[row] = self.u
            same = row and np.count_nonzero(self.u) == np.count_nonzero(path[row - 1])
            steady = steady + 1 if same else 1
        return path

    def minimum(self, cross: Floats, alpha: float, near: Floats) -> Floats:
        """The solution for another c, starting from the last solution and not from `near`."""
        scale = np.abs(cross).max(initial=1e-2) / 5
        self._solve(cross, alpha, scale)
        return self.u

    def _state(self, target: Floats) -> Floats:
        return target - self.u @ self.matrix

    def _solve(self, target: Floats, alpha: float, scale: float) -> None:
        l1, l2, tolerance = alpha * self.l1, alpha * self.l2, TOLERANCE * scale
        problem = (self.matrix, self.from_rows, self.diagonal, self.edges, l1, l2)
        state, sweeps, before = self._state(target), self.sweeps, np.inf
        for _ in range(MAX_ROUNDS):
            worst = descend(*problem, self.u, state, self.room, tolerance, sweeps)
            if worst <= tolerance:
                return
            if before / 2 < worst <= ROUNDING_LIMIT * scale / 10:
                tolerance = ROUNDING_LIMIT * scale
            checkpoint()
            state[:] = self._state(target)
            while self._newton_step(state, l1, l2):
                state[:] = self._state(target)
            state[:] = self._state(target)
            sweeps, before = 10, worst
        raise not_converged(alpha)

    def _newton_step(self, state: Floats, l1: Floats, l2: Floats) -> bool:
        """Move the non-zero blocks towards their minimum. Returns whether one became zero."""
        sizes = np.sqrt(np.add.reduceat(self.u**2, self.edges[:-1]))
        active = sizes > 0
        if not active.any():
            return False
        at, widths = np.flatnonzero(active.repeat(self.widths)), self.widths[active]
        sizes, l1, l2, u = sizes[active], l1[active], l2[active], self.u[at]
        block, starts = np.arange(len(sizes)).repeat(widths), np.cumsum(widths) - widths
        rows = self.matrix[at]
        gram, downhill = (
            (rows @ rows.T, rows @ state) if self.from_rows else (rows[:, at], state[at])
        )
        radial, bend = u / sizes[block], (l1 / sizes)[block]
        hessian = gram - (block[:, None] == block) * np.outer(bend * radial, radial)
        np.einsum("ii->i", hessian)[:] += bend + l2[block] + 1e-14 * (bend + gram.diagonal().max())
        step = np.linalg.solve(hessian, downhill - (bend + l2[block]) * u)

        def change(move: Floats) -> float:
            """In the objective, written so that nothing large is subtracted."""
            squares = np.add.reduceat(move * (2 * u + move), starts)
            growth = squares / (sizes + np.sqrt(np.add.reduceat((u + move) ** 2, starts)))
            return float(move @ (gram @ move / 2 - downhill) + l1 @ growth + l2 @ squares / 2)

        # A block that the step would carry through zero may belong there.
        shrinking = -np.add.reduceat(step * radial, starts) / sizes
        first, length = int(np.argmax(shrinking)), 1.0
        if shrinking[first] > 1:
            length = 1 / shrinking[first]
            move = np.where(block == first, -u, length * step)
            if change(move) < 0:
                self.u[at] += move
                return True
        for _ in range(40):
            if change(length * step) < 0:
                self.u[at] += length * step
                break
            length /= 2
        return False


def _extrapolations(alphas: Floats) -> Floats:
    """(HISTORY, L, HISTORY) weights that carry the last 1, 2, ... solutions on to each penalty.

    They are Lagrange's, and the last entry belongs to the latest solution. Where the penalties are
    so uneven that they would be large, the latest solution is taken as it is.
    """
    back = np.maximum(np.arange(len(alphas))[:, None] - np.arange(HISTORY, 0, -1), 0)
    weights, nodes = np.zeros((HISTORY, len(alphas), HISTORY)), alphas[back]
    with np.errstate(divide="ignore", invalid="ignore"):
        ratios = (alphas[:, None] - nodes)[:, None] / (nodes[:, :, None] - nodes[:, None])
        np.einsum("lii->li", ratios)[:] = 1
        for count in range(1, HISTORY + 1):
            weights[count - 1, :, -count:] = ratios[:, -count:, -count:].prod(axis=2)
    weights[~(np.abs(weights).sum(axis=2) < 2**HISTORY + 1)] = np.eye(HISTORY)[-1]
    return weights
