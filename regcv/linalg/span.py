"""An orthonormal basis for the span of some columns, found from their moments.

Columns are taken in order, and one that adds nothing to those before it is aliased. "Nothing" is
judged against the rounding error of the data themselves, so the answer does not depend on units:
a full set of dummies beside an intercept is aliased, while raw powers up to ten are not.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from regcv.arrays import Floats, Ints, Mask
from regcv.linalg.blocks import BlockMatrix
from regcv.linalg.matrix import Matrix
from regcv.linalg.moments import MAGNIFICATION, ImpreciseError, Moments
from regcv.linalg.sparse_moments import SparseMoments
from regcv.runtime import cached_property, checkpoint

if TYPE_CHECKING:
    from regcv.linalg.elimination import Elimination

# A combination of unit-length columns that is shorter than this is rounding error.
NOISE = 1e-13
# With this many columns, it is quicker to look for the aliased ones than to start again with QR.
MANY_COLUMNS = 64


@dataclass(frozen=True, eq=False)
class Span:
    """For each of S sets of rows, an orthonormal basis Q of k of the d columns of z.

    Q has a column for each of those k, which is zero if that column is aliased.
    """

    whitener: Floats  # (S, k, k) upper triangular: Q = columns @ whitener
    kept: Mask  # (S, k) the columns that are not aliased
    coordinates: Floats  # (S, k, d): Qᵀz for all d columns
    rooted_basis: Floats | None  # (S, k, m): Q in the space of the roots, if there are roots

    @property
    def size(self) -> int:
        """d, the number of columns of z."""
        return self.coordinates.shape[-1]

    def solve(self, gradients: Floats) -> Floats:
        """Return A⁻¹g for (S, k) or (S, t, k) vectors g, in the same shape.

        A holds the cross-products of the columns that are not aliased. The others get 0.
        """
        stacked = gradients[:, None] if gradients.ndim == 2 else gradients
        return (stacked @ self.whitener @ self.whitener.mT).reshape(gradients.shape)

    def leverages(self, matrix: Matrix) -> Floats:
        """Return zᵀA⁻¹z for each row z of the (m, k) `matrix`, as an (m,) array.

        A holds the first set's cross-products, and the rows must belong to that set. Multiplied by
        a row's weight, the result is its leverage.
        """
        whitened = matrix.times(self.whitener[0].T)
        return np.einsum("ji,ji->i", whitened, whitened).astype(float, copy=False)

    @property
    def log_determinant(self) -> Floats:
        """(S,) log det A, for sets in which no column is aliased."""
        diagonal = np.where(self.kept, self.whitener.diagonal(axis1=1, axis2=2), 1)
        return -2 * np.log(np.abs(diagonal)).sum(axis=1).astype(float)

    def regress(self, targets: Ints, columns: Ints) -> Floats:
        """Regress each of t `targets` on the k `columns` of z from which this span was built.

        Returns the (S, k, t) least-squares coefficients, with 0 for an aliased column.
        """
        if self.rooted_basis is None:
            return self.whitener @ self.coordinates[:, :, targets]
        # Substitution keeps the residual small where multiplying by an inverse would not.
        upper = np.triu(self.coordinates[:, :, columns]) * self.kept[:, None, :]
        upper += np.eye(len(columns)) * ~self.kept[:, None, :]
        return np.linalg.solve(upper, self.coordinates[:, :, targets]).astype(float, copy=False)

    def aliases(self, columns: Ints) -> Iterator[tuple[int, Ints, Any]]:
        """Yield (s, aliased columns, expansions) for each set s that has aliased columns.

        `columns` are those from which this span was built. The (d - 1, aliased) expansions hold the
        coefficients that write each aliased column as a combination of earlier ones.
        """
        (ever,) = np.nonzero(~self.kept.all(axis=0))
        on_kept = self.regress(columns[ever], columns)
        for s in np.flatnonzero(~self.kept.all(axis=1)).tolist():
            here = ~self.kept[s, ever]
            aliased, expansions = columns[ever[here]], np.zeros((self.size - 1, here.sum()))
            # The coefficients of later columns are rounding error.
            expansions[columns] = on_kept[s][:, here] * (columns[:, None] < aliased)
            yield s, aliased, expansions


class SparseSpan(Span):
    """A span from sparse moments. Only `whitener` and `coordinates` take memory of order k²."""

    _moments: SparseMoments
    _columns: Ints
    _sets: list[Elimination]

    def __init__(self, moments: SparseMoments, columns: Ints, present: Mask, noise: Floats) -> None:
        sets = [_eliminate(moments, s, columns, present[s], noise[s]) for s in range(len(moments))]
        kept = present & [~np.isin(columns, found.aliased) for found in sets]
        vars(self).update(_moments=moments, _columns=columns, _sets=sets)
        vars(self).update(kept=kept, rooted_basis=None)

    @cached_property
    def _dense(self) -> Span:
        return _by_cholesky(self._moments, self._columns, self.kept)

    @property
    def whitener(self) -> Floats:
        return self._dense.whitener

    @property
    def coordinates(self) -> Floats:
        return self._dense.coordinates

    @property
    def size(self) -> int:
        return len(self._moments.shift)

    def solve(self, gradients: Floats) -> Floats:
        sides = np.zeros((*gradients.shape[:-1], self.size))
        sides[..., self._columns] = gradients
        pairs = zip(self._sets, sides, strict=True)
        solutions = np.array([found.solve(np.atleast_2d(side)) for found, side in pairs])
        return solutions[..., self._columns].reshape(gradients.shape)

    @property
    def is_well_conditioned(self) -> bool:
        return all(found.is_well_conditioned for found in self._sets)

    def leverages(self, matrix: Matrix) -> Floats:
        from scipy import sparse

        assert isinstance(matrix, BlockMatrix)
        placement = sparse.eye_array(self.size, format="csr")[self._columns]
        step = 1 + 2**21 // (1 + self._sets[0].remaining)
        parts = (matrix.at(slice(i, i + step)) for i in range(0, len(matrix), step))
        return np.concatenate([self._sets[0].leverages(p.compressed() @ placement) for p in parts])

    @property
    def log_determinant(self) -> Floats:
        return np.array([found.log_determinant for found in self._sets])

    def regress(self, targets: Ints, columns: Ints) -> Floats:
        return np.array([found.regress(targets).T[columns] for found in self._sets])

    def aliases(self, columns: Ints) -> Iterator[tuple[int, Ints, Any]]:
        from scipy import sparse

        for s in np.flatnonzero(~self.kept.all(axis=1)).tolist():
            found = self._sets[s]
            empty = np.setdiff1d(columns[~self.kept[s]], found.aliased)
            own = sparse.eye_array(self.size, format="csc")[:, found.aliased]
            expansions = (own - found.null)[:-1]
            expansions.resize((self.size - 1, len(found.aliased) + len(empty)))
            yield s, np.concatenate([found.aliased, empty]), expansions


def span_of(moments: Moments, columns: Ints) -> Span:
    """Factor the moments of some ascending `columns` of z, and find which of them are aliased.

    Returns a `Span`. Raises `ImpreciseError` if the columns are so nearly collinear that the
    moments must be computed again by QR (`rooted`).
    """
    squares = moments.squares
    magnitudes = moments.magnitudes(squares)
    present = np.sqrt(squares[:, columns]) > NOISE * magnitudes[:, columns]
    if moments.rooted:
        return _by_qr(moments.products, columns, present, magnitudes[:, columns])
    is_sparse, few = isinstance(moments, SparseMoments), len(columns) < MANY_COLUMNS
    if few or not is_sparse:
        try:
            return _by_cholesky(moments, columns, present)
        except ImpreciseError:
            if few and not is_sparse:
                raise
    if isinstance(moments, SparseMoments):
        return SparseSpan(moments, columns, present, NOISE * magnitudes)
    for s, kept in enumerate(present):
        aliased = _eliminate(moments, s, columns, kept, NOISE * magnitudes[s]).aliased
        kept &= ~np.isin(columns, aliased)
    return _by_cholesky(moments, columns, present)


def _eliminate(
    moments: Moments, s: int, columns: Ints, nonzero: Mask, noise: Floats
) -> Elimination:
    """Factor set s's cross-products of those `columns` that are `nonzero` in it."""
    from scipy import sparse

    from regcv.linalg.elimination import Elimination, KnownRows

    present = np.zeros(len(noise), bool)
    present[columns] = nonzero
    source, rows = moments.source, None
    if source is not None:
        confirmed = source.aliased.setdefault(columns.tobytes(), set())
        weighted = bool(moments.weight[s] != moments.count[s])
        rows = KnownRows(partial(source.products, s), source.on_all_rows, confirmed, weighted)
    if isinstance(moments, SparseMoments):
        return Elimination(moments.matrix(s), moments.pattern.diagonal_sets, present, noise, rows)
    return Elimination(sparse.csr_array(moments.products[s]), (), present, noise, rows)


def _by_cholesky(moments: Moments, columns: Ints, kept: Mask) -> Span:
    """The span of the (S, k) `kept` columns. Raises `ImpreciseError` if they are collinear."""
    squares = moments.squares
    norms, magnitudes = np.sqrt(squares[:, columns]), moments.magnitudes(squares)[:, columns]
    scale = np.divide(1, norms, out=np.zeros_like(norms), where=kept)
    cross = moments.products_of(columns)
    unit = cross[:, :, columns] * scale[:, :, None] * scale[:, None, :]
    np.einsum("sii->si", unit)[:] = 1
    try:
        inverse = _invert(np.asarray(np.linalg.cholesky(unit)).mT)
    except np.linalg.LinAlgError:
        raise ImpreciseError from None
    whitener = inverse * scale[:, :, None]
    too_collinear = np.einsum("sij,sij->s", inverse, inverse) > MAGNIFICATION
    if too_collinear.any() or _aliased(whitener, magnitudes).any():
        raise ImpreciseError
    return Span(whitener, kept, whitener.mT @ cross, None)


def _invert(upper: Floats) -> Floats:
    """Invert upper-triangular matrices by halves, so that most of the work is multiplication."""
    k = upper.shape[-1]
    inverse = np.zeros(upper.shape)
    if k <= 1:
        return np.divide(1, upper, out=inverse)
    if k <= 32 and len(upper) <= 32:
        return np.linalg.inv(upper).astype(float, copy=False)
    a, b = slice(k // 2), slice(k // 2, k)
    inverse[:, a, a], inverse[:, b, b] = _invert(upper[:, a, a]), _invert(upper[:, b, b])
    inverse[:, a, b] = -inverse[:, a, a] @ upper[:, a, b] @ inverse[:, b, b]
    return inverse


def _aliased(whitener: Floats, magnitudes: Floats) -> Mask:
    """Return a mask of the columns whose residual on earlier ones is only rounding error."""
    growth = np.linalg.norm(whitener * magnitudes[..., None], axis=-2)
    return ~(growth < 1 / NOISE)


def _by_qr(roots: Floats, columns: Ints, present: Mask, magnitudes: Floats) -> Span:
    """The span from (S, d, m) roots, which is accurate however collinear the columns are."""
    chosen = roots[:, columns] * present[:, :, None]
    _, k, m = chosen.shape
    # An absent column gets a dimension of its own, where it disturbs no other.
    apart = np.eye(k) * ~present[:, None, :]
    q, upper = np.linalg.qr(np.concatenate([chosen.mT, apart], axis=1))
    singular = (upper.diagonal(axis1=1, axis2=2) == 0).any(axis=1)
    upper[singular] = np.eye(k)
    with np.errstate(over="ignore", invalid="ignore"):
        whitener = _invert(upper) * present[:, None, :]
        deficient = singular | _aliased(whitener, magnitudes).any(axis=1)
    basis, kept = q[:, :m].mT * present[:, :, None], present.copy()
    for s in np.flatnonzero(deficient):
        checkpoint()
        basis[s], whitener[s], kept[s] = _by_gram_schmidt(chosen[s], magnitudes[s])
    return Span(whitener, kept, basis @ roots.mT, basis)


def _by_gram_schmidt(columns: Floats, magnitudes: Floats) -> tuple[Floats, Floats, Mask]:
    """Orthonormalise one set's (k, m) `columns` in order, skipping those that are aliased.

    Returns the (k, m) basis, the (k, k) matrix that turns the columns into it, and the (k,) mask of
    kept columns. Unlike Householder QR, this spends no dimension on an aliased column.
    """
    k = len(columns)
    basis, whitener, kept = np.zeros(columns.shape), np.zeros((k, k)), np.zeros(k, bool)
    for j, rest in enumerate(columns):
        combination = np.eye(1, k, j)[0]
        for _ in range(2):  # the second round removes the rounding error of the first
            along = basis[:j] @ rest
            rest = rest - along @ basis[:j]
            combination -= whitener[:, :j] @ along
        length = np.linalg.norm(rest)
        if length > NOISE * np.linalg.norm(combination * magnitudes):
            basis[j], whitener[:, j], kept[j] = rest / length, combination / length, True
    return basis, whitener, kept
