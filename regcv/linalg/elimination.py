"""The normal equations of one training set, solved without ever holding all the cross-products.

Order the columns so that those of the largest factor come first: A = [[D, C], [Cᵀ, R]]. No row has
two levels, so D is diagonal, or block diagonal if the factor also has slopes. Eliminating it leaves
the Schur complement R - Cᵀ D⁻¹ C, which has only the other columns and is factored by Cholesky's
method with pivoting.

A pivot that vanishes shows an aliased column. But cross-products cannot tell a combination of
length 0 from one of length 1e-8, so a combination that involves numbers is measured again on the
rows. The rows also restore the digits that ill-conditioned equations lose. Where that fails, or the
rows are out of reach, `ImpreciseError` sends the caller to QR.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import combinations
from typing import Any

import numpy as np
from scipy import linalg, sparse

from regcv.arrays import Floats, Ints, Mask
from regcv.errors import RegcvError
from regcv.linalg.blocks import MAX_DENSE, NO_COLUMN
from regcv.linalg.moments import MAGNIFICATION, ImpreciseError
from regcv.runtime import checkpoint

# Columns that may be left after the elimination. Their cross-products take 0.8 GB.
MAX_REMAINING = 10_000
# A pivot that is a smaller share of its terms than this may be nothing but rounding error.
_LEAST_PIVOT = 1e-12
# A product of dense matrices does about this many multiplications in the time of one sparse one.
_DENSE_ADVANTAGE = 100
_REFINEMENTS = 8

# From (t, d) vectors v to Σ w (zᵀv)² and A v, computed from the rows.
RowProducts = Callable[[Floats], tuple[Floats, Floats]]


class Elimination:
    """A factorisation of the cross-products of the `present` columns. Vectors have all d columns.

    `matrix` is the (d, d) scipy array A, and `diagonal_sets` is as in `Pattern`. `noise` is the
    length under which a column, or its share of a combination, is rounding error.

    The attribute `aliased` lists the present columns that are combinations of earlier ones, and
    the columns of the sparse (d, aliased) array `null` are those relations: A @ null = 0.
    """

    def __init__(
        self,
        matrix: Any,
        diagonal_sets: Sequence[Ints],
        present: Mask,
        noise: Floats,
        rows: RowProducts | None,
    ) -> None:
        self._matrix, self._rows, self._squares = matrix, rows, matrix.diagonal()
        tables = [np.where(np.append(present, False)[t], t, NO_COLUMN) for t in diagonal_sets]
        table = max(tables, key=lambda t: np.sum(t != NO_COLUMN), default=np.empty((0, 1), int))
        table = table[(table != NO_COLUMN).any(axis=1)]
        self._whitener, within, null_within = _factor_levels(matrix, self._squares, table)
        dropped = self._factor_rest(np.setdiff1d(np.flatnonzero(present), table))
        self._magnification = self._worst_magnification(present)

        null = np.zeros((len(dropped), len(present)))
        if len(dropped):
            null = -self._regress(dropped)
            null[np.arange(len(dropped)), dropped] = 1
        error = max(1e-9, 1e-15 * self._magnification)
        self._dropped, self._null = _echelon(null, np.sqrt(self._squares), error)
        self.aliased = np.concatenate([within, self._dropped])
        self.null: Any = sparse.hstack([null_within, sparse.csc_array(self._null.T)], format="csc")
        if len(self.aliased):
            self._confirm_null(noise)

    def solve(self, sides: Floats) -> Floats:
        """The solutions b of A b = g for (t, d) vectors g, with zeros at the aliased columns."""
        return self._without_aliased(self._solve(sides))

    def regress(self, targets: Ints) -> Floats:
        """(t, d) the least-squares coefficients of each target column, to full precision."""
        return self._without_aliased(self._regress(targets))

    def _without_aliased(self, coefs: Floats) -> Floats:
        return coefs - coefs[:, self._dropped] @ self._null if len(self._dropped) else coefs

    def _factor_rest(self, rest: Ints) -> Ints:
        """Factor the Schur complement of the columns `rest`. Returns those whose pivots vanish."""
        if len(rest) > MAX_REMAINING:
            raise RegcvError(
                f"Besides the columns of its largest factor the model has {len(rest):,} more, past "
                f"the limit of {MAX_REMAINING:,} for a fit without a penalty. Pass the factors "
                "with many levels as absorb=, which has no such limit."
            )
        checkpoint()
        own = self._matrix[rest]
        coupling, schur = own @ self._whitener, own[:, rest].toarray()
        per_level = np.bincount(coupling.indices).astype(float)
        if len(rest) ** 2 * coupling.shape[1] < _DENSE_ADVANTAGE * (per_level @ per_level):
            step = max(2**22 // len(rest), 2048)
            for start in range(0, coupling.shape[1], step):
                part = coupling if step >= coupling.shape[1] else coupling[:, start : start + step]
                part = part.toarray()
                schur -= part @ part.T
        else:
            schur -= (coupling @ coupling.T).toarray()
        # The rounding error of a pivot is in proportion to all that was subtracted to reach it.
        terms = self._squares[rest]
        if self._whitener.nnz > self._whitener.shape[1]:
            terms = terms + (coupling @ self._whitener.T).power(2) @ self._squares
        scale = terms**-0.5
        schur *= scale
        schur *= scale[:, None]
        checkpoint()
        order, rank = np.arange(len(rest)), 0
        if schur.diagonal().max(initial=0) > _LEAST_PIVOT:  # LAPACK accepts any first pivot above 0
            schur, pivots, rank, _ = linalg.lapack.dpstrf(schur.T, _LEAST_PIVOT, overwrite_a=True)
            order = pivots - 1
        kept = order[:rank]
        self._upper = np.asfortranarray(schur[:rank, :rank])
        self._rest, self._scale, self._coupling = rest[kept], scale[kept], coupling[kept]
        return rest[order[rank:]]

    def _solve(self, sides: Floats) -> Floats:
        first = self._whitener.T @ sides.T
        reduced = (sides.T[self._rest] - self._coupling @ first) * self._scale[:, None]
        rest = linalg.cho_solve((self._upper, False), reduced, check_finite=False)
        rest *= self._scale[:, None]
        coefs: Floats = self._whitener @ (first - self._coupling.T @ rest)
        coefs[self._rest] = rest
        return coefs.T

    def _regress(self, targets: Ints) -> Floats:
        if 4 * len(targets) * len(self._squares) > MAX_DENSE:  # a solution takes four such arrays
            raise RegcvError(
                f"The fit would have to regress {len(targets):,} columns, which are penalised or "
                f"redundant, on up to {len(self._squares):,} others, past the limit of "
                f"{MAX_DENSE * 8e-9:.1f} GB. Leave out any factor that is nested in another, or "
                "pass the factors with many levels as absorb=."
            )
        coefs = self._solve(self._matrix[targets].toarray())
        if self._magnification <= MAGNIFICATION or self._rows is None:
            return coefs
        norms = np.sqrt(self._squares)
        for _ in range(_REFINEMENTS):
            residual = -coefs
            residual[np.arange(len(targets)), targets] += 1
            step = self._solve(self._rows(residual)[1])
            coefs += step
            # The next step would be smaller by about the relative error of the equations.
            error = np.linalg.norm(step * norms, axis=1) * 1e-14 * self._magnification
            if (error <= 1e-12 * np.linalg.norm(residual * norms, axis=1)).all():
                return coefs
        raise ImpreciseError

    def _worst_magnification(self, present: Mask) -> float:
        """How much solving can magnify rounding error, by inverse iteration on unit columns."""
        norms = np.sqrt(self._squares) * present
        direction = np.random.default_rng(0).standard_normal((1, len(norms)))
        for _ in range(3):
            side = norms * direction / (np.linalg.norm(direction) or 1)
            coefs = self._solve(side)
            direction = norms * coefs
        magnification = float(np.linalg.norm(direction))
        if self._rows is None:
            trusted = magnification <= 10 * MAGNIFICATION
        else:  # if even this direction has the length that the cross-products give it, all do
            trusted = magnification <= 1e4 * MAGNIFICATION or (
                0.99 < self._rows(coefs)[0][0] / np.vdot(coefs, side) < 1.01
            )
        if not trusted:
            raise ImpreciseError
        return magnification

    def _confirm_null(self, noise: Floats) -> None:
        """Raise `ImpreciseError` unless all the combinations in `null` truly vanish."""
        if self._rows is None:
            # A combination of dummies cannot be as short as a vanishing pivot without being 0.
            sums = np.abs(self._matrix[[0]].toarray()[0])
            if not np.allclose(sums[self.null.indices], self._squares[self.null.indices], 1e-12, 0):
                raise ImpreciseError
            return
        # A random sum of them vanishes only if each does, and needs just one pass over the rows.
        allowed = np.sqrt(self.null.power(2).T @ noise**2)
        shares = np.random.default_rng(0).uniform(0.5, 1, len(allowed)) / allowed
        squares, products = self._rows((self.null @ shares)[None])
        # Errors in the combinations themselves lie in the span of the other columns.
        if squares[0] - np.vdot(products, self._solve(products)) > len(allowed):
            raise ImpreciseError


def _factor_levels(matrix: Any, squares: Floats, table: Ints) -> tuple[Any, Ints, Any]:
    """Orthonormalise the columns in each row of a (levels, w) `table`, for all levels at once.

    Returns the sparse (d, kept) array W for which z W is orthonormal, the columns that are aliased
    within their level, and those relations as the columns of a sparse (d, aliased) array.
    """
    exists, (levels, width) = table != NO_COLUMN, table.shape
    own = squares[table] * exists
    gram = own[:, :, None] * np.eye(width)
    for i, j in combinations(range(width), 2) if levels else ():
        both = exists[:, i] & exists[:, j]
        gram[:, i, j] = gram[:, j, i] = matrix[table[:, i], table[:, j]] * both
    residuals, lengths = np.zeros(gram.shape), np.zeros(table.shape)
    whitener = np.zeros(gram.shape)
    for j in range(width):
        overlaps = np.vecdot(whitener, gram[:, None, j])
        combination = np.eye(1, width, j) - np.einsum("lik,li->lk", whitener, overlaps)
        left = own[:, j] - np.vecdot(overlaps, overlaps)
        kept = left > _LEAST_PIVOT * np.vecdot(combination**2, own)
        residuals[:, j], lengths[kept, j] = combination, np.sqrt(left[kept])
        whitener[kept, j] = combination[kept] / lengths[kept, j, None]

    def as_columns(vectors: Floats, chosen: Mask) -> Any:
        columns, values = table[np.nonzero(chosen)[0]], vectors[chosen]
        stored = (values != 0) & (columns != NO_COLUMN)
        entries = values[stored], (columns[stored], np.nonzero(stored)[0])
        return sparse.csr_array(entries, (len(squares), len(values)))

    aliased = exists & (lengths == 0)
    return as_columns(whitener, lengths > 0), table[aliased], as_columns(residuals, aliased)


def _echelon(null: Floats, norms: Floats, error: float) -> tuple[Ints, Floats]:
    """Recombine (m, d) null vectors so that each writes one column in terms of earlier ones.

    Returns those m columns and the new vectors. `norms` has the lengths of the d columns, and
    `error` is the vectors' relative accuracy.
    """
    count = len(null)
    if not count:
        return np.empty(0, np.intp), null
    basis = np.linalg.qr((null * norms).T)[0]
    left, found = np.vecdot(basis, basis), np.zeros((count, count))
    pivots = np.empty(count, np.intp)
    for i in range(count):  # the last column that a remaining vector involves is aliased
        (involved,) = np.nonzero(left > max(1e-12, 100 * error**2))
        pivots[i] = involved[-1]
        direction = basis[pivots[i]]
        for _ in range(2):  # the second round removes the rounding error of the first
            direction = direction - (found[:i] @ direction) @ found[:i]
        found[i] = direction / np.linalg.norm(direction)
        left = left[: pivots[i]] - (basis[: pivots[i]] @ found[i]) ** 2
    null = np.linalg.inv(null[:, pivots]) @ null
    sizes = np.abs(null) * norms
    null[sizes < 1e-12 * sizes.max(axis=1, keepdims=True)] = 0
    null[np.arange(len(norms)) > pivots[:, None]] = 0
    null[:, pivots] = np.eye(count)
    return pivots, null
