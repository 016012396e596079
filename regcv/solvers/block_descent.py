"""The elastic net on factors with many levels, by minimising over one whole factor at a time.

Two dummies of one factor share no row. So after centring, that factor's block of the Gram matrix is
D - u uᵀ, with D diagonal and u the columns' means, and the minimum over its slopes comes from the
root of one function of one variable. All the other columns form a last, dense block. Factors that
cross each other well are nearly orthogonal, and about ten sweeps over the blocks reach full
precision. For other factors, Nesterov's momentum shortens the way.

Many penalties of a path are solved together, so that the products are those of matrices.
"""

from __future__ import annotations

from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np

from regcv.arrays import Floats, Ints
from regcv.runtime import checkpoint
from regcv.solvers.quadratic import Quadratic

TOLERANCE = 1e-12  # of a sweep's change in the gradient, relative to the gradient at zero
# A sparse matrix with more than this share of entries multiplies many vectors faster when dense.
_DENSITY = 0.1
_ROOT_STEPS = 100
_SLOPES_AT_ONCE = 2**19  # columns times penalties that are solved together, to stay in the cache


@dataclass(frozen=True, eq=False)
class SparseGram:
    """The Gram matrix G = M - C F of p penalised columns, with f free columns partialled out.

    M, `matrix`, has their sparse (p, p) cross-products. C, `with_free`, has their sparse (p, f)
    cross-products with the free columns, and F their coefficients on those.
    """

    matrix: Any
    with_free: Any
    on_free: Floats  # (f, p) F
    diagonal: Floats  # (p,) of G
    means: Floats  # (p,) u, for which G is at most M - u uᵀ; zeros if the columns are not centred
    blocks: list[Ints]  # sets of columns on which M is diagonal

    def times(self, slopes: Floats) -> Floats:
        """Return G b for each row b of the (L, p) `slopes`, as an (L, p) array."""
        product: Floats = self.matrix @ slopes.T - self.with_free @ (self.on_free @ slopes.T)
        return product.T

    def dense(self, columns: Ints) -> Floats:
        """The rows and columns of G at `columns`."""
        gram: Floats = self.matrix[columns][:, columns].toarray()
        with_free, on_free = self.with_free[columns], self.on_free[:, columns]
        for start in range(0, len(columns), 256):
            gram[start : start + 256] -= with_free[start : start + 256] @ on_free
        return gram


class BlockDescent:
    """Solves the elastic net by block coordinate descent, with one factor as each block.

    It minimises bᵀG b / 2 - cᵀb + alpha Σ v_j (l1_ratio |b_j| + (1 - l1_ratio) b_j² / 2), where G
    is `gram`, v is `weights` and c is the `cross` given to `solve`. Inside, the columns are sorted
    by block and slopes are (p, L), with a column for each penalty.
    """

    def __init__(self, gram: SparseGram, weights: Floats, l1_ratio: float) -> None:
        live = np.isfinite(weights) & (gram.diagonal > 0)
        blocks = [block[live[block]] for block in gram.blocks if live[block].any()]
        rest = np.setdiff1d(np.flatnonzero(live), np.concatenate([np.empty(0, np.intp), *blocks]))
        self._order = order = np.concatenate([rest, *blocks])
        edges = np.cumsum([0, len(rest), *map(len, blocks)])
        self._parts = parts = list(map(slice, edges[:-1], edges[1:]))
        matrix = gram.matrix[order][:, order]
        # M between every two blocks, of which the second half are the transposes of the first.
        self._between: dict[tuple[int, int], Any] = {}
        for i, j in combinations(range(len(parts)), 2):
            piece = matrix[parts[i], parts[j]]
            piece = piece.toarray() if piece.nnz > _DENSITY * np.prod(piece.shape) else piece
            self._between[i, j], self._between[j, i] = piece, piece.T
        self._own, self._rest_gram = matrix[parts[0], parts[0]].toarray(), gram.dense(rest)
        self._minimize_rest = Quadratic(self._rest_gram, np.zeros(len(rest))).minimizer(
            weights[rest], l1_ratio
        )
        self._with_free = [gram.with_free[order[part]] for part in parts]
        self._on_free, self._means = gram.on_free[:, order], gram.means[order]
        self._squares, self._norms = matrix.diagonal()[:, None], np.sqrt(gram.diagonal[order, None])
        self._l1, self._l2 = weights[order] * l1_ratio, weights[order] * (1 - l1_ratio)

    def solve(self, cross: Floats, alphas: Floats, start: Floats, sweeps: int) -> Floats | None:
        """Return the (L, p) slopes at the L `alphas`, or None if `sweeps` sweeps are too few."""
        path, step = np.zeros((len(alphas), len(start))), max(_SLOPES_AT_ONCE // len(start), 4)
        for first in range(0, len(alphas), step):
            some = slice(first, first + step)
            if not self._descend(cross, alphas[some], start, sweeps, path[some]):
                return None
            start = path[some][-1]
        return path

    def _descend(
        self, cross: Floats, alphas: Floats, start: Floats, sweeps: int, path: Floats
    ) -> bool:
        """Fill in `path` for these penalties together. Returns whether that succeeded."""
        cross = cross[self._order, None]
        tolerance = TOLERANCE * np.abs(cross / self._norms).max(initial=0)
        slopes = ahead = np.repeat(start[self._order, None], len(alphas), axis=1)
        unfinished, momentum = np.arange(len(alphas)), np.zeros(len(alphas))
        before, history = np.full(len(alphas), np.inf), []
        for sweep in range(1, sweeps + 1):
            checkpoint()
            new, change = self._sweep(ahead.copy(), cross, alphas[unfinished])
            going = change > tolerance
            path[np.ix_(unfinished[~going], self._order)] = new.T[~going]
            if not going.any():
                return True
            history.append(np.log(change.max() / (tolerance or 1)))
            if sweep % 20 == 0 and _out_of_reach(history, sweeps):
                break
            # Momentum builds up while the sweeps are slow and go on in the same direction.
            step, slow = new - slopes, (momentum > 0) | (change > 0.3 * before)
            if slow.any():
                momentum = (momentum + 1) * slow * (np.einsum("pl,pl->l", step, new - ahead) > 0)
            ahead = new + step * (momentum / (momentum + 3)) if momentum.any() else new
            slopes, before = new, change
            if not going.all():
                slopes, ahead, before = slopes[:, going], ahead[:, going], before[going]
                unfinished, momentum = unfinished[going], momentum[going]
        return False

    def _sweep(self, slopes: Floats, cross: Floats, alphas: Floats) -> tuple[Floats, Floats]:
        """Minimise over each block in turn. Returns the (p, L) `slopes` and their (L,) changes.

        `slopes` is updated in place. A penalty's change is the largest effect of a block's move on
        that block's gradient, per unit of column length.
        """
        free, change = self._on_free @ slopes, np.zeros(len(alphas))
        for i, part in enumerate(self._parts):
            old = slopes[part]
            if not len(old):
                continue
            # The negative gradient, but for this block's own part of M b.
            target = self._with_free[i] @ free
            target += cross[part]
            for j, other in enumerate(self._parts):
                if j != i:
                    target -= self._between[i, j] @ slopes[other]
            if i:
                means, squares = self._means[part], self._squares[part]
                l1 = np.outer(self._l1[part], alphas)
                curvatures = squares + np.outer(self._l2[part], alphas) if self._l2[0] else squares
                new = _factor_minimum(target, means, means @ old, l1, curvatures)
                move = new - old
                effect = squares * move - np.outer(means, means @ move)
            else:
                target += (self._rest_gram - self._own) @ old
                problems = zip(target.T.copy(), alphas, old.T.copy(), strict=True)
                new = np.transpose([self._minimize_rest(*problem) for problem in problems])
                move = new - old
                effect = self._rest_gram @ move
            effect /= self._norms[part]
            change = np.maximum(change, np.abs(effect, out=effect).max(axis=0))
            free += self._on_free[:, part] @ move
            slopes[part] = new
        return slopes, change


def _factor_minimum(
    target: Floats, means: Floats, level: Floats, l1: Floats, curvatures: Floats
) -> Floats:
    """The (k, L) slopes b of one factor that are optimal together with the intercept.

    If the intercept falls by t, the best slopes are b(t) = soft(target + u t, l1) / curvatures,
    where u is `means`. The optimum has uᵀb(t) - level - t = 0, where `level` is uᵀb of the old
    slopes. That function is piecewise linear and never rises, so Newton's method finds its root,
    with bisection where a step would leave the bracket.
    """
    count = len(level)
    t, low, high = np.zeros(count), np.full(count, -np.inf), np.full(count, np.inf)
    shifted, shares = target, means[:, None] ** 2 / curvatures
    for step in range(_ROOT_STEPS):
        slopes = shifted - np.clip(shifted, -l1, l1)
        slopes /= curvatures
        excess = means @ slopes - level - t
        # A step that ends on the right piece is exact, but for the rounding error of a long sum.
        rounding = 1e-13 if step else 1e-15
        unsolved = np.abs(excess) > rounding * (np.abs(means) @ np.abs(slopes) + np.abs(t))
        if not unsolved.any():
            break
        low, high = np.where(excess > 0, t, low), np.where(excess < 0, t, high)
        fall = 1 - np.einsum("kl,kl->l", np.broadcast_to(shares, slopes.shape), slopes != 0)
        newton = t + excess / np.maximum(fall, 1e-9)
        inside = (low < newton) & (newton < high) | np.isinf(low) | np.isinf(high)
        middle = (np.where(inside, 0, low) + np.where(inside, 0, high)) / 2
        t = np.where(unsolved, np.where(inside, newton, middle), t)
        shifted = target + np.outer(means, t)
    return slopes


def _out_of_reach(history: list[float], sweeps: int) -> bool:
    """Whether the recent rate of progress would need far more than `sweeps` sweeps in all.

    `history` has the logarithm of each sweep's change over the tolerance.
    """
    half = len(history) // 2
    rate = (min(history[:half]) - min(history)) / half
    return sweeps < 1000 and len(history) + min(history) / max(rate, 1e-9) > 2 * sweeps
