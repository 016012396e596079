"""From the null vectors of cross-products to the columns that count as aliased.

Of the columns in a linear relation, the last is the aliased one. So null vectors are brought into
echelon form: each ends at a column of its own, its *pivot*, where it is 1.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import sparse

from regcv.arrays import Floats, Ints


class SparseNull:
    """Sparse linear dependences among d columns, each of which ends at a different column.

    A factor that contains another, such as states beside counties, gives one for each of its
    levels. `candidates` is a sparse (d, m) array of null vectors, and `norms` has the lengths of
    the d columns. `chosen` indexes the candidates that can be used without recombining them.
    `vectors` holds those, scaled to be 1 at their last columns, which are listed in `pivots`.
    """

    def __init__(self, candidates: Any, norms: Floats) -> None:
        vectors: Any = sparse.csc_array(candidates).sorted_indices()
        sizes = np.abs(vectors.data) * norms[vectors.indices]
        largest = np.maximum.reduceat(sizes, vectors.indptr[:-1])
        vectors.data[sizes < 1e-9 * np.repeat(largest, np.diff(vectors.indptr))] = 0
        vectors.eliminate_zeros()
        last = vectors.indptr[1:] - 1
        pivots, values = vectors.indices[last], vectors.data[last]
        # Of those that end at the same column, the shortest is taken.
        order = np.argsort(np.diff(vectors.indptr), kind="stable")
        order = order[(np.abs(values) * norms[pivots] > 1e-4 * largest)[order]]
        self.pivots, first = np.unique(pivots[order], return_index=True)
        self.chosen = order[first]
        self.vectors = sparse.csc_array(vectors[:, self.chosen] * (1 / values[self.chosen]))
        # Unlike csr_array, csr_matrix narrows the indices to 32 bits, as scipy 1.15's solver needs.
        rows = sparse.csr_array(self.vectors[self.pivots])
        self._triangle = sparse.csr_matrix((rows.data, rows.indices, rows.indptr), rows.shape)

    def removed_from(self, coefs: Floats) -> Floats:
        """Return (t, d) coefficients with the same fitted values as `coefs`, but 0 at `pivots`."""
        from scipy.sparse.linalg import spsolve_triangular

        if not len(coefs) or not len(self.pivots):
            return coefs
        shares = spsolve_triangular(self._triangle, coefs.T[self.pivots], lower=False)
        coefs = coefs - (self.vectors @ shares).T
        coefs[:, self.pivots] = 0
        return coefs


def echelon(null: Floats, norms: Floats, error: float) -> tuple[Ints, Floats]:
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
