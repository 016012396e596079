"""Penalised least squares on factors with many levels, without their dense Gram matrix.

Centring, or partialling out any free columns, would fill in the sparse cross-products M of the
penalised columns. So the Gram matrix is held as G = M - C F, where C has the cross-products of the
penalised columns with the f free ones and F has their coefficients on those. With only an intercept
free, that is a sparse matrix less one of rank one.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from regcv.arrays import Floats, Ints, Mask
from regcv.errors import RegcvError
from regcv.linalg.moments import MAGNIFICATION, ImpreciseError
from regcv.linalg.span import NOISE, span_of
from regcv.linalg.sparse_moments import SparseMoments
from regcv.runtime import cached_property, checkpoint
from regcv.solvers.block_descent import BlockDescent, SparseGram
from regcv.solvers.quadratic import Minimizer, Quadratic

# With fewer penalised columns than this, the dense solver is quicker than block descent.
FEWEST_COLUMNS = 600
# Penalised columns whose dense Gram matrix may be formed. With its factor it takes 2.3 GB.
MAX_DENSE_COLUMNS = 12_000
MAX_SWEEPS = 5_000


class SparseQuadratic(Quadratic):
    """A `Quadratic` that tries block descent first, and forms G only if that is too slow."""

    gram: SparseGram
    _fit_on: Callable[[Mask], Floats | None]

    def __init__(
        self, gram: SparseGram, cross: Floats, fit_on: Callable[[Mask], Floats | None]
    ) -> None:
        """`fit_on` gives the unpenalised slopes of some columns, or None if it cannot."""
        vars(self).update(gram=gram, cross=cross, response=None, _fit_on=fit_on)

    @cached_property
    def matrix(self) -> Floats:
        if len(self.cross) > MAX_DENSE_COLUMNS:
            raise RegcvError(
                f"This fit needs the dense cross-products of its {len(self.cross):,} penalised "
                f"columns, past the limit of {MAX_DENSE_COLUMNS:,}. Pass the factor with the most "
                "levels as absorb=, or leave out factors that are nested in others."
            )
        return self.gram.dense(np.arange(len(self.cross)))

    @property
    def diagonal(self) -> Floats:
        return self.gram.diagonal

    def times(self, slopes: Floats) -> Floats:
        return self.gram.times(np.atleast_2d(slopes)).reshape(slopes.shape)

    def lasso(self, weights: Floats, alphas: Floats, l1_ratio: float) -> Floats:
        path = self._descend(BlockDescent(self.gram, weights, l1_ratio), alphas)
        return super().lasso(weights, alphas, l1_ratio) if path is None else path

    def ridge(self, weights: Floats, alphas: Floats) -> Floats:
        path = self._descend(BlockDescent(self.gram, weights, 0), alphas)
        return super().ridge(weights, alphas) if path is None else path

    def _descend(self, descent: BlockDescent, alphas: Floats) -> Floats | None:
        start = np.zeros(len(self.cross))
        return descent.solve(self.cross, alphas, start, self._sweeps(len(alphas)))

    def _sweeps(self, count: int) -> int:
        """How many sweeps for `count` penalties take about as long as the dense solver would."""
        p = len(self.cross)
        if p > MAX_DENSE_COLUMNS:
            return MAX_SWEEPS
        work = max(count, 10) * (self.gram.matrix.nnz + 100 * p)
        return int(np.clip(p**3 / (2 * work), 20, MAX_SWEEPS))

    def minimizer(self, weights: Floats, l1_ratio: float) -> Minimizer:
        descent, dense = BlockDescent(self.gram, weights, l1_ratio), list[Minimizer]()

        def minimize(cross: Floats, alpha: float, near: Floats) -> Floats:
            if not dense:
                found = descent.solve(cross, np.array([alpha]), near, self._sweeps(100))
                if found is not None:
                    return found[0]
                dense.append(Quadratic.minimizer(self, weights, l1_ratio))
            return dense[0](cross, alpha, near)

        return minimize

    def refit(self, path: Floats) -> Floats:
        refitted = np.zeros(path.shape)
        for row, chosen in enumerate(path != 0):
            checkpoint()
            same = row and np.array_equal(chosen, path[row - 1] != 0)
            slopes = refitted[row - 1] if same else self._fit_on(chosen)
            if slopes is None:
                return super().refit(path)
            refitted[row] = slopes
        return refitted


def sparse_quadratic(
    moments: SparseMoments, s: int, free: Ints, penalized: Ints, on_free: Floats, scale: Floats
) -> tuple[Quadratic, Floats]:
    """Return the `Quadratic` of training set s, with the unpenalised (`free`) columns removed.

    The penalised columns are multiplied by the (p,) `scale`. Also returns that scale, with 0 for
    columns that the free ones explain completely. `on_free` is (f, p + 1), with the coefficients of
    the penalised columns and then the response on the f free columns.
    """
    one, targets = moments[s : s + 1], np.append(penalized, len(moments.shift) - 1)
    rows, weight = moments.matrix(s)[targets], moments.weight[s]
    own, with_free = rows[:, targets], rows[:, free]
    raw, noise = own.diagonal(), (NOISE * one.magnitudes(one.squares)[0, targets]) ** 2
    left = raw - with_free.multiply(on_free.T).sum(axis=1)
    cancelled = (raw > noise) & (raw > MAGNIFICATION * left)
    if cancelled.any() and _rank(one, np.union1d(free, targets[cancelled])) > _rank(one, free):
        raise ImpreciseError
    varies = (left > noise) & ~cancelled
    scale = scale * varies[:-1]
    factors = scale / np.sqrt(weight)
    cross = (own[[-1]].toarray()[0] - with_free @ on_free[:, -1])[:-1] * scale * varies[-1] / weight
    position = np.full(len(moments.shift) + 1, -1)
    position[penalized] = np.arange(len(penalized))
    terms = (position[term] for table in moments.pattern.diagonal_sets for term in table.T)
    gram = SparseGram(
        _scaled(own[:-1, :-1], factors, factors),
        _scaled(with_free[:-1], factors, np.ones(len(free))),
        on_free[:, :-1] * factors,
        left[:-1] * factors**2,
        one.means[0, penalized] * scale * (0 in free[:1]),
        [np.sort(term[term >= 0]) for term in terms],
    )
    p, in_blocks = len(penalized), sum(map(len, gram.blocks))
    if p < FEWEST_COLUMNS or (2 * in_blocks < p <= MAX_DENSE_COLUMNS):
        return Quadratic(gram.dense(np.arange(p)), cross), scale
    return SparseQuadratic(gram, cross, partial(_fit_on, one, free, penalized, scale)), scale


def _scaled(matrix: Any, rows: Floats, columns: Floats) -> Any:
    values = matrix.data * np.repeat(rows, np.diff(matrix.indptr)) * columns[matrix.indices]
    return sparse.csr_array((values, matrix.indices, matrix.indptr), matrix.shape)


def _rank(moments: Any, columns: Ints) -> int:
    return int(span_of(moments, columns).kept.sum())


def _fit_on(
    moments: Any, free: Ints, penalized: Ints, scale: Floats, chosen: Mask
) -> Floats | None:
    """Return the (p,) standardised least-squares slopes of the `chosen` columns, 0 for the rest.

    Returns None if the chosen columns make an unpenalised one aliased.
    """
    columns = np.union1d(free, penalized[chosen])
    span, is_free = span_of(moments, columns), np.isin(columns, free)
    if not span.kept[0, is_free].all() and span.kept[0, is_free].sum() < _rank(moments, free):
        return None
    slopes = np.zeros(len(penalized))
    coefs = span.regress(np.array([len(moments.shift) - 1]), columns)[0, :, 0]
    slopes[chosen] = coefs[~is_free] / scale[chosen]
    return slopes
