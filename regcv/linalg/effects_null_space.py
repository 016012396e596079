"""The changes to the effects of several factors that alter no row's fitted value.

Join two levels when a row has both. Within a connected set of two factors' levels, a constant can
be added to one factor's effects and taken from the other's. With two factors these are the only
such changes. With more there may be others, as with age, period and cohort. Those are found by
fitting random effects to their own fitted values and seeing what fails to come back.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from regcv.arrays import Floats
from regcv.errors import RegcvError

MAX_NUMBERS = 50_000_000  # in the dense matrices below


class NullSpace:
    """Orthogonal projection on those changes, with each level counting by its weight.

    `tables` has the cross-tabulation of each pair of factors, and `slices` says where each factor
    is among the stacked levels. `leftover(effects)` is `effects` less a least-squares fit to their
    fitted values.
    """

    def __init__(
        self,
        tables: Mapping[tuple[int, int], Any],
        slices: Sequence[slice],
        weights: Floats,
        leftover: Callable[[Floats], Floats],
    ) -> None:
        from scipy.sparse import hstack

        self._weights = weights[:, None]
        sets = [_connected_sets(t, slices[f], slices[g], weights) for (f, g), t in tables.items()]
        # One pair's sets are orthogonal to each other. The rest are orthogonalised against them.
        self._orthonormal, *others = sorted(sets, key=lambda basis: -basis.shape[1])
        self.dimension: int = self._orthonormal.shape[1]
        self._others: Any = None
        self._found = np.empty((len(weights), 0))
        if others:
            rest = hstack(others, format="csr")
            _refuse_past_limit(rest.shape[1], rest.shape[1])
            rest = rest - self._orthonormal @ (self._orthonormal.T @ (rest * self._weights))
            self._others = rest, self._whitener((rest.T @ (rest * self._weights)).toarray(), 1e-10)
            self.dimension += self._others[1].shape[1]
            self._search(leftover)

    def projection(self, effects: Floats) -> Floats:
        """The part of (levels, k) effects that lies in the null space."""
        weighted = effects * self._weights
        projected = self._orthonormal @ (self._orthonormal.T @ weighted)
        if self._others is not None:
            basis, whitener = self._others
            projected += basis @ (whitener @ (whitener.T @ (basis.T @ weighted)))
            projected += self._found @ (self._found.T @ weighted)
        return projected

    @staticmethod
    def _whitener(gram: Floats, least: float) -> Floats:
        """Combinations of some vectors that are orthonormal, from the vectors' inner products."""
        values, vectors = np.linalg.eigh(gram)
        return vectors[:, values > least] / np.sqrt(values[values > least])

    def _search(self, leftover: Callable[[Floats], Floats]) -> None:
        """Add the changes that no connected set explains."""
        rng, levels, count = np.random.default_rng(0), len(self._weights), 1
        seen = self._weights > 0
        scale = seen / np.sqrt(np.where(seen, self._weights, 1))
        while True:
            _refuse_past_limit(levels, self._found.shape[1] + count)
            changes = leftover(rng.standard_normal((levels, count)) * scale)
            changes -= self.projection(changes)
            new = changes @ self._whitener(changes.T @ (changes * self._weights), 1e-9)
            self._found = np.hstack([self._found, new])
            self.dimension += new.shape[1]
            if new.shape[1] < count:
                return
            count = 2 * count + 4


def _connected_sets(table: Any, first: slice, second: slice, weights: Floats) -> Any:
    """A sparse column of unit length for each connected set: + on one factor and - on the other."""
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import connected_components

    rows, columns = table.shape
    starts = np.append(table.indptr, np.full(columns, table.nnz, table.indptr.dtype))
    graph = csr_array((table.data, table.indices + rows, starts), shape=(rows + columns,) * 2)
    levels, signs = np.r_[first, second], np.repeat([1.0, -1.0], [rows, columns])
    seen = weights[levels] > 0
    labels = connected_components(graph, directed=False)[1][seen]
    lengths = np.sqrt(np.bincount(labels, weights[levels[seen]]))
    number = np.cumsum(lengths > 0) - 1  # a level without rows is no set
    entries = signs[seen] / lengths[labels], (levels[seen], number[labels])
    return csr_array(entries, shape=(len(weights), number[-1] + 1))


def _refuse_past_limit(rows: int, columns: int) -> None:
    if rows * columns > MAX_NUMBERS:
        raise RegcvError(
            f"The absorbed factors overlap so much that over {columns // 3:,} combinations of "
            "their effects cannot be told apart. Leave out a factor that is nested in another, or "
            "drop the levels that have a single row."
        )
