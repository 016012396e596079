"""An orthonormal basis for the span of some columns, found from their moments.

Columns are taken in order, and one that adds nothing to those before it is aliased. "Nothing" is
judged against the rounding error of the data themselves, so the answer does not depend on units:
a full set of dummies beside an intercept is aliased, while raw powers up to ten are not.
"""

from dataclasses import dataclass

import numpy as np

from regcv.arrays import Floats, Ints, Mask
from regcv.linalg.moments import MAGNIFICATION, ImpreciseError, Moments
from regcv.runtime import checkpoint

# A combination of unit-length columns that is shorter than this is rounding error.
NOISE = 1e-13


@dataclass(frozen=True, eq=False)
class Span:
    """For S sets of rows, a basis Q of k columns. Q is zero where a column is aliased."""

    whitener: Floats  # (S, k, k) upper triangular: Q = columns @ whitener
    kept: Mask  # (S, k)
    coordinates: Floats  # (S, k, d): Qᵀz for all d columns
    rooted_basis: Floats | None  # (S, k, m): Q in the space of the roots, if there are roots

    def solve(self, gradients: Floats) -> Floats:
        """A⁻¹ g for (S, k) vectors g, where A holds the cross-products of the kept columns."""
        return np.vecdot(self.whitener, gradients[:, None] @ self.whitener)

    def regress(self, targets: Ints, columns: Ints) -> Floats:
        """(S, k, t) the coefficients of each target on the `columns` that made this span."""
        if self.rooted_basis is None:
            return self.whitener @ self.coordinates[:, :, targets]
        # Substitution keeps the residual small where multiplying by an inverse would not.
        upper = np.triu(self.coordinates[:, :, columns]) * self.kept[:, None, :]
        upper += np.eye(len(columns)) * ~self.kept[:, None, :]
        return np.linalg.solve(upper, self.coordinates[:, :, targets]).astype(float, copy=False)


def span_of(moments: Moments, columns: Ints) -> Span:
    squares = moments.squares
    norms = np.sqrt(squares[:, columns])
    magnitudes = moments.magnitudes(squares)[:, columns]
    present = norms > NOISE * magnitudes
    if moments.rooted:
        return _by_qr(moments.products, columns, present, magnitudes)
    scale = np.divide(1, norms, out=np.zeros_like(norms), where=present)
    cross = moments.products[:, columns]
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
    return Span(whitener, present, whitener.mT @ cross, None)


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
    """Which directions of the basis magnify the columns' rounding error to their own size."""
    growth = np.linalg.norm(whitener * magnitudes[..., None], axis=-2)
    return ~(growth < 1 / NOISE)


def _by_qr(roots: Floats, columns: Ints, present: Mask, magnitudes: Floats) -> Span:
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
    """Unlike Householder QR, this can pass over an aliased column without spending a dimension."""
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
