"""The changes to the effects of several factors that alter no row's fitted value.

Join two levels when a row has both. Within a connected set of two factors' levels, a constant can
be added to one factor's effects and taken from the other's. With two factors these are the only
such changes. With more there may be others, as with age, period and cohort. To find those, draw
effects at random and estimate them again from their own fitted values: the difference between the
two is such a change.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from regcv.arrays import Floats, Ints, Mask
from regcv.errors import RegcvError

MAX_NUMBERS = 50_000_000  # in the dense matrices below


class NullSpace:
    """Projects on the changes in effects that alter no fitted value.

    One such change adds 1 to every firm's effect and takes 1 from every year's.

    `tables` has the cross-tabulation of each pair of factors. `slices` says where each factor is
    among the stacked levels, of which those `seen` have rows. `leftover(effects)` is `effects` less
    a least-squares fit to their fitted values.
    """

    def __init__(
        self,
        tables: Mapping[tuple[int, int], Any],
        slices: Sequence[slice],
        seen: Mask,
        leftover: Callable[[Floats], Floats],
    ) -> None:
        from scipy.sparse import hstack

        self._seen = seen
        sets = [_connected_sets(t, slices[f], slices[g], seen) for (f, g), t in tables.items()]
        # One pair's sets are orthogonal to each other. The rest are orthogonalised against them.
        self._orthonormal, *others = sorted(sets, key=lambda basis: -basis.shape[1])
        self.dimension: int = self._orthonormal.shape[1]
        self._others: Any = None
        self._found = np.empty((len(seen), 0))
        if others:
            rest = hstack(others, format="csr")
            _refuse_past_limit(rest.shape[1], rest.shape[1])
            rest = rest - self._orthonormal @ (self._orthonormal.T @ rest)
            self._others = rest, self._whitener((rest.T @ rest).toarray(), 1e-10)
            self.dimension += self._others[1].shape[1]
            self._search(leftover)

    def projection(self, effects: Floats) -> Floats:
        """The part of (levels, k) effects that lies in the null space."""
        projected = self._orthonormal @ (self._orthonormal.T @ effects)
        if self._others is not None:
            basis, whitener = self._others
            projected += basis @ (whitener @ (whitener.T @ (basis.T @ effects)))
            projected += self._found @ (self._found.T @ effects)
        return projected

    @staticmethod
    def _whitener(gram: Floats, least: float) -> Floats:
        """Return T such that V T has orthonormal columns, given `gram` = VᵀV.

        Directions whose eigenvalue is at most `least` are left out.
        """
        values, vectors = np.linalg.eigh(gram)
        return vectors[:, values > least] / np.sqrt(values[values > least])

    def _search(self, leftover: Callable[[Floats], Floats]) -> None:
        """Find by random trials the rest of the null space, beyond that of the connected sets."""
        rng, levels, count = np.random.default_rng(0), len(self._seen), 1
        while True:
            _refuse_past_limit(levels, self._found.shape[1] + count)
            changes = leftover(rng.standard_normal((levels, count)) * self._seen[:, None])
            changes -= self.projection(changes)
            new = changes @ self._whitener(changes.T @ changes, 1e-9)
            self._found = np.hstack([self._found, new])
            self.dimension += new.shape[1]
            if new.shape[1] < count:
                return
            count = 2 * count + 4


def _connected_sets(table: Any, first: slice, second: slice, seen: Mask) -> Any:
    """Return the null vectors of two factors, as a sparse (levels, connected sets) array.

    Each has length 1. It raises the first factor's effects in one connected set of levels, and
    lowers the second factor's by as much.
    """
    from scipy.sparse import csr_array

    levels, signs = np.r_[first, second], np.repeat([1.0, -1.0], table.shape)
    has_rows = seen[levels]
    labels = _components(table)[has_rows]
    lengths = np.sqrt(np.bincount(labels))
    number = np.cumsum(lengths > 0) - 1  # a level without rows is no set
    entries = signs[has_rows] / lengths[labels], (levels[has_rows], number[labels])
    return csr_array(entries, shape=(len(seen), number[-1] + 1))


def _components(table: Any) -> Ints:
    """Return a connected-component label for each row of a two-way table, then each column."""
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import connected_components

    rows, columns = table.shape
    if isinstance(table, np.ndarray):  # columns are joined by the rows that they share
        of_column = connected_components(table.T @ table > 0, directed=False)[1]
        return np.append(of_column[table.argmax(axis=1)], of_column)
    starts = np.append(table.indptr, np.full(columns, table.nnz, table.indptr.dtype))
    graph = csr_array((table.data, table.indices + rows, starts), shape=(rows + columns,) * 2)
    return connected_components(graph, directed=False)[1]


def _refuse_past_limit(rows: int, columns: int) -> None:
    if rows * columns > MAX_NUMBERS:
        raise RegcvError(
            f"The absorbed factors overlap so much that over {columns // 3:,} combinations of "
            "their effects cannot be told apart. Leave out a factor that is nested in another, or "
            "drop the levels that have a single row."
        )
