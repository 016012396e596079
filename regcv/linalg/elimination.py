"""The normal equations of one training set, solved without ever holding all the cross-products.

Order the columns so that those of the largest factor come first: A = [[D, C], [Cᵀ, R]]. No row has
two levels, so D is diagonal, or block diagonal if the factor also has slopes. Eliminating it leaves
the Schur complement R - Cᵀ D⁻¹ C, which has only the other columns. It is factored by Cholesky's
method or, if it is large, solved by conjugate gradients.

A pivot that vanishes shows an aliased column. But cross-products cannot tell a combination of
length 0 from one of length 1e-8, so a combination that involves numbers is measured again on the
rows. The rows also restore the digits that ill-conditioned equations lose. Where that fails, or the
rows are out of reach, `ImpreciseError` sends the caller to QR.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from regcv.arrays import Floats, Ints, Mask
from regcv.errors import RegcvError
from regcv.linalg.blocks import MAX_DENSE, NO_COLUMN
from regcv.linalg.moments import MAGNIFICATION, ImpreciseError
from regcv.linalg.null_vectors import SparseNull, echelon
from regcv.linalg.schur import DENSE_ADVANTAGE, LEAST_PIVOT, CholeskySchur, IterativeSchur
from regcv.runtime import cached_property

# Columns that may be left for Cholesky's method. Their cross-products take 0.8 GB.
MAX_REMAINING = 10_000
# From this many remaining columns, conjugate gradients are tried first.
ITERATIVE_FROM = 1_500
_MOST_STEPS = 5_000
_REFINEMENTS = 8

# A function of (t, d) vectors v that reads some rows z, with weights w and cross-products A. It
# returns the (t,) sums Σ w (zᵀv)² and the (t, d) products A v.
RowProducts = Callable[[Floats], tuple[Floats, Floats]]


class KnownRows(NamedTuple):
    """Access to the rows of one training set, to check or refine what its cross-products give."""

    own: RowProducts
    of_all_sets: RowProducts
    aliased_in_all: set[int]  # columns shown to be aliased on all rows; shared by the sets
    weighted: bool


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
        rows: KnownRows | None,
    ) -> None:
        self._matrix, self._rows, self._squares = matrix, rows, matrix.diagonal()
        tables = [np.where(np.append(present, False)[t], t, NO_COLUMN) for t in diagonal_sets]
        table = max(tables, key=lambda t: np.sum(t != NO_COLUMN), default=np.empty((0, 1), int))
        table = table[(table != NO_COLUMN).any(axis=1)]
        self._whitener, self._within, self._null_within, self._log_pivots = _factor_levels(
            matrix, self._squares, table
        )
        self._within_levels = (self._whitener.power(2).T @ self._squares).max(initial=1)
        rest = np.setdiff1d(np.flatnonzero(present), table)
        own = matrix[rest]
        coupling, sizes = own @ self._whitener, self._squares[rest]
        if self._whitener.nnz > self._whitener.shape[1]:  # slopes can be large and cancel
            sizes = sizes + (coupling @ self._whitener.T).power(2) @ self._squares
        # A column that the factor explains alone need not enter the Schur complement.
        left = self._squares[rest] - coupling.power(2).sum(axis=1)
        (explained,), self._nested = np.nonzero(left < LEAST_PIVOT * sizes), None
        if len(explained) and self._within_levels < MAGNIFICATION:
            relations = sparse.eye_array(len(present), format="csc")[:, rest[explained]]
            relations -= self._whitener @ coupling[explained].T
            self._nested = SparseNull(relations, np.sqrt(self._squares))
            stay = np.delete(np.arange(len(rest)), explained[self._nested.chosen])
            rest, own, coupling, sizes = rest[stay], own[stay], coupling[stay], sizes[stay]
        self._rest, self._own, self._coupling, self._sizes = rest, own[:, rest], coupling, sizes
        self._schur: CholeskySchur | IterativeSchur
        if len(rest) >= ITERATIVE_FROM and len(table):
            with suppress(ImpreciseError):
                self._settle_null(self._start_iterative(), noise)
                return
        self._settle_null(self._start_cholesky(present), noise)

    @cached_property
    def _cholesky(self) -> CholeskySchur:
        if len(self._rest) > MAX_REMAINING:
            raise RegcvError(
                f"Besides the columns of its largest factor the model has {len(self._rest):,} "
                f"more, past the limit of {MAX_REMAINING:,} for leverages and for factors that are "
                "weakly connected. Pass the factors with many levels as absorb=."
            )
        return CholeskySchur(self._own, self._coupling, self._sizes)

    def _start_cholesky(self, present: Mask) -> Floats:
        """Factor the Schur complement by Cholesky. Returns (m, d) vectors v with A v = 0."""
        self._schur = self._cholesky
        self._magnification = self._worst_magnification(present)
        dropped = self._rest[self._cholesky.dropped]
        if not len(dropped):
            return np.zeros((0, len(present)))
        null = -self._regress(dropped)
        null[np.arange(len(dropped)), dropped] = 1
        return null

    def _start_iterative(self) -> Floats:
        """Prepare conjugate gradients for the Schur complement. Returns (m, d) null vectors of A.

        Raises `ImpreciseError` if Cholesky's method would be more accurate or quicker.
        """
        own, sizes, count, steps = self._own, self._sizes, len(self._rest), _MOST_STEPS
        if count <= MAX_REMAINING:  # two solutions must take less time than Cholesky's method
            steps = count**3 // (DENSE_ADVANTAGE * (own.nnz + 2 * self._coupling.nnz))
        self._schur = schur = IterativeSchur(own, self._coupling, sizes, max(steps, 50))
        self._magnification = max(schur.magnification, self._within_levels)
        if self._magnification > MAGNIFICATION * (10 if self._rows is None else 1e4):
            raise ImpreciseError
        null: Floats = -self._whitener @ (self._coupling.T @ schur.null.T)
        null[self._rest] = schur.null.T
        return null.T

    def _settle_null(self, null: Floats, noise: Floats) -> None:
        """Set `aliased` and `null`, given the null vectors of the Schur complement."""
        error = max(1e-9, 1e-15 * self._magnification)
        found = [(self._within, self._null_within)]
        if self._nested is not None:
            found.append((self._nested.pivots, self._nested.vectors))
            null = self._nested.removed_from(null)
        self._dropped, self._null = echelon(null, np.sqrt(self._squares), error)
        found.append((self._dropped, sparse.csc_array(self._null.T)))
        self.aliased = np.concatenate([columns for columns, _ in found])
        self.null: Any = sparse.hstack([vectors for _, vectors in found], "csc")
        if len(self.aliased):
            self._confirm_null(noise)

    @property
    def remaining(self) -> int:
        """The number of columns in the Schur complement, once the largest factor is eliminated."""
        return len(self._rest)

    @property
    def is_well_conditioned(self) -> bool:
        """Whether `solve` and `leverages`, which are not refined, keep about nine digits."""
        return self._magnification <= 10 * MAGNIFICATION

    def solve(self, sides: Floats) -> Floats:
        """The solutions b of A b = g for (t, d) vectors g, with zeros at the aliased columns."""
        return self._without_aliased(self._solve(sides))

    def regress(self, targets: Ints) -> Floats:
        """Regress each of t `targets` on the present columns. Returns (t, d) coefficients.

        If the equations are ill-conditioned, the solution is refined iteratively on the rows.
        """
        return self._without_aliased(self._regress(targets))

    def leverages(self, rows: Any) -> Floats:
        """zᵀA⁻¹z for each row z of an (m, d) scipy array, which must be among the training rows."""
        first = (rows @ self._whitener).T
        reduced = rows[:, self._rest].T - self._coupling @ first
        rest = self._cholesky.whiten(reduced.toarray())
        leverages: Floats = first.power(2).sum(axis=0) + np.einsum("ij,ij->j", rest, rest)
        return leverages

    @property
    def log_determinant(self) -> float:
        """The log determinant of the present columns' cross-products, if none is aliased."""
        return self._log_pivots + self._cholesky.log_determinant

    def _without_aliased(self, coefs: Floats) -> Floats:
        if self._nested is not None:
            coefs = self._nested.removed_from(coefs)
        return coefs - coefs[:, self._dropped] @ self._null if len(self._dropped) else coefs

    def _solve(self, sides: Floats) -> Floats:
        first = self._whitener.T @ sides.T
        rest = self._schur.solve(sides.T[self._rest] - self._coupling @ first)
        coefs: Floats = self._whitener @ (first - self._coupling.T @ rest)
        coefs[self._rest] = rest
        return coefs.T

    def _regress(self, targets: Ints) -> Floats:
        if 4 * len(targets) * len(self._squares) > MAX_DENSE:  # a solution takes four such arrays
            raise RegcvError(
                f"The fit would have to regress {len(targets):,} columns, which are penalised or "
                f"redundant, on up to {len(self._squares):,} others, past the limit of "
                f"{MAX_DENSE * 8e-9:.1f} GB. Pass the factors with many levels as absorb=."
            )
        coefs = self._solve(self._matrix[targets].toarray())
        if self._magnification <= MAGNIFICATION or self._rows is None:
            return coefs
        norms = np.sqrt(self._squares)
        for _ in range(_REFINEMENTS):
            residual = -coefs
            residual[np.arange(len(targets)), targets] += 1
            step = self._solve(self._rows.own(residual)[1])
            coefs += step
            # The next step would be smaller by about the relative error of the equations.
            error = np.linalg.norm(step * norms, axis=1) * 1e-14 * self._magnification
            if (error <= 1e-12 * np.linalg.norm(residual * norms, axis=1)).all():
                return coefs
        raise ImpreciseError

    def _worst_magnification(self, present: Mask) -> float:
        """Estimate the factor by which solving the equations can magnify rounding error.

        That is the largest eigenvalue of A⁻¹ with columns scaled to length 1, found by inverse
        iteration. Raises `ImpreciseError` if it is too large for the cross-products to be trusted.
        """
        norms = np.sqrt(self._squares) * present
        direction = np.random.default_rng(0).standard_normal((1, len(norms)))
        for _ in range(3):
            side = norms * direction / (np.linalg.norm(direction) or 1)
            coefs = self._solve(side)
            direction = norms * coefs
        magnification = float(np.linalg.norm(direction))
        if self._rows is None:
            trusted = magnification <= 10 * MAGNIFICATION
        else:  # check the worst direction against the rows; if it is accurate, so are the others
            trusted = magnification <= 1e4 * MAGNIFICATION or (
                0.99 < self._rows.own(coefs)[0][0] / np.vdot(coefs, side) < 1.01
            )
        if not trusted:
            raise ImpreciseError
        return magnification

    def _confirm_null(self, noise: Floats) -> None:
        """Raise `ImpreciseError` unless all the combinations in `null` truly vanish."""
        rows, involved = self._rows, self.null.indices
        if rows is None or not rows.weighted:
            # Dummies are whole numbers, so a combination of them that is nearly 0 is exactly 0.
            sums = np.abs(self._matrix[[0]].toarray()[0])
            if np.allclose(sums[involved], self._squares[involved], 1e-12, 0):
                return
        if rows is None:
            raise ImpreciseError
        if rows.aliased_in_all.issuperset(self.aliased.tolist()):
            return
        # A random sum of them vanishes only if each does, and needs just one pass over the rows.
        allowed = np.sqrt(self.null.power(2).T @ noise**2)
        shares = np.random.default_rng(0).uniform(0.5, 1, len(allowed)) / allowed
        combination = (self.null @ shares)[None]
        if not rows.aliased_in_all and rows.of_all_sets(combination)[0][0] <= len(allowed):
            rows.aliased_in_all.update(self.aliased.tolist())
            return
        squares, products = rows.own(combination)
        # Errors in the combinations themselves lie in the span of the other columns.
        if squares[0] - np.vdot(products, self._solve(products)) > len(allowed):
            raise ImpreciseError


def _factor_levels(matrix: Any, squares: Floats, table: Ints) -> tuple[Any, Ints, Any, float]:
    """Orthonormalise the columns in each row of a (levels, w) `table`, for all levels at once.

    Returns the sparse (d, kept) array W for which z W is orthonormal, the columns that are aliased
    within their level, those relations as the columns of a sparse (d, aliased) array, and the log
    determinant of the kept columns' cross-products.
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
        kept = left > LEAST_PIVOT * np.vecdot(combination**2, own)
        residuals[:, j], lengths[kept, j] = combination, np.sqrt(left[kept])
        whitener[kept, j] = combination[kept] / lengths[kept, j, None]

    def as_columns(vectors: Floats, chosen: Mask) -> Any:
        columns, values = table[np.nonzero(chosen)[0]], vectors[chosen]
        stored = (values != 0) & (columns != NO_COLUMN)
        entries = values[stored], (columns[stored], np.nonzero(stored)[0])
        return sparse.csr_array(entries, (len(squares), len(values)))

    aliased = exists & (lengths == 0)
    log_pivots = 2 * float(np.log(lengths[lengths > 0]).sum())
    return (
        as_columns(whitener, lengths > 0),
        table[aliased],
        as_columns(residuals, aliased),
        log_pivots,
    )
