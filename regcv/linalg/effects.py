"""Least squares on the dummies of one or more factors, without building the dummies.

Let D hold the dummies of all the factors side by side and W the rows' weights. The effects e of a
column z solve DᵀW D e = DᵀW z. The right side is z's weighted sum at each level. The matrix has
each level's total weight on its diagonal, and cross-tabulations of the factors elsewhere.

The first factor's block is diagonal, so it is eliminated exactly, and with one factor the effects
are just the means by level. What is left for the other factors is solved by conjugate gradients.

Arrays with one entry for each level stack the factors: all levels of the first, then the second.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import combinations, pairwise
from typing import Any, NamedTuple

import numpy as np

from regcv.arrays import Floats, Ints
from regcv.errors import RegcvError
from regcv.linalg.effects_null_space import NullSpace
from regcv.runtime import checkpoint

TOLERANCE = 1e-12  # of the normal equations' residual, relative to the size of their right side
MAX_ITERATIONS = 20_000


class _CrossTabulation(NamedTuple):
    """The cells of two factors that have rows, in the layout of a sparse CSR matrix."""

    cell: Ints  # (n,) the cell that each row is in
    columns: Ints  # (cells,) each cell's level of the second factor
    row_starts: Ints  # where the cells of each level of the first factor begin


class Factors:
    """The level of every row on each of some factors. Put the one with most levels first."""

    def __init__(self, codes: Sequence[Ints] = (), sizes: Sequence[int] = ()) -> None:
        self.codes, self.sizes = tuple(codes), tuple(sizes)
        self.slices = [slice(a, b) for a, b in pairwise(np.cumsum([0, *sizes]).tolist())]
        self.levels = sum(sizes)

    def __len__(self) -> int:
        return len(self.codes)

    @cached_property
    def cross_tabulations(self) -> dict[tuple[int, int], _CrossTabulation]:
        tables = {}
        for f, g in combinations(range(len(self)), 2):
            width, possible = self.sizes[g], self.sizes[f] * self.sizes[g]
            key = self.codes[f].astype(np.int64) * width + self.codes[g]
            if possible <= 4 * len(key):  # counting is quicker than sorting
                occurs = np.bincount(key, minlength=possible) > 0
                found, cell = np.flatnonzero(occurs), (np.cumsum(occurs) - 1)[key]
            else:
                found, cell = np.unique(key, return_inverse=True)
            starts = np.searchsorted(found, np.arange(self.sizes[f] + 1) * width)
            tables[f, g] = _CrossTabulation(
                cell, (found % width).astype(np.int32), starts.astype(np.int32)
            )
        return tables

    def tabulate(self, index: Ints | slice, weights: Floats | None) -> Floats:
        """The total weight of rows `index` at each level, and then in each pair of levels."""
        margins = list(zip(self.codes, self.sizes, strict=True))
        margins += [(t.cell, len(t.columns)) for t in self.cross_tabulations.values()]
        totals = [np.bincount(codes[index], weights, size) for codes, size in margins]
        return np.concatenate(totals, dtype=float)

    def sums(self, index: Ints | slice, values: Floats) -> Floats:
        """(levels, k) the sums by level of (k, rows) `values` on rows `index`."""
        sums = np.empty((len(values), self.levels))
        for codes, size, levels in zip(self.codes, self.sizes, self.slices, strict=True):
            here = codes[index]
            for total, column in zip(sums, values, strict=True):
                total[levels] = np.bincount(here, column, size)
        return sums.T

    def at_rows(self, index: Ints | slice, effects: Floats) -> Floats:
        """(rows, k) for each of rows `index`, the sum of its levels' (levels, k) `effects`."""
        first, *others = (
            effects[levels].take(codes[index], axis=0)
            for codes, levels in zip(self.codes, self.slices, strict=True)
        )
        for other in others:
            first += other
        return first

    def equations(self, index: Ints | slice, weights: Floats | None) -> NormalEquations:
        """The normal equations of rows `index`, which have these weights."""
        return NormalEquations(self, self.tabulate(index, weights))


class NormalEquations:
    """The matrix DᵀW D of some weighted rows, given as `Factors.tabulate` returns it."""

    def __init__(self, factors: Factors, tabulation: Floats) -> None:
        self.factors, self.weights = factors, tabulation[: factors.levels]
        self.seen = self.weights > 0
        self._tabulation = tabulation
        self._inverse = np.divide(1, self.weights, out=np.zeros(factors.levels), where=self.seen)
        self._first = factors.slices[0]
        self.weight = float(self.weights[self._first].sum())  # of all the rows
        self._others = slice(factors.sizes[0], factors.levels)

    def solve(self, sums: Floats, tolerance: float = TOLERANCE, floor: float = 0.0) -> Floats:
        """(levels, k) least-squares effects, from the (levels, k) weighted `sums` of k columns.

        With several factors this is one of many solutions. `identify` picks among them. The
        iteration ends when the residual is `tolerance` times the sums, or its square is `floor`.
        """
        effects = np.multiply(sums, self._inverse[:, None], order="C")
        if len(self.factors) > 1:
            first, others = effects[self._first], effects[self._others]
            target = tolerance**2 * np.einsum("lk,lk->k", effects, sums) + floor
            others[:] = self._conjugate_gradients(
                sums[self._others] - self._cross.T @ first, target
            )
            first -= self._shares @ others
        return effects

    def identify(self, effects: Floats) -> Floats:
        """Turn any solution into the one that predictions use, in place. Returns the (k,) means.

        What the rows cannot tell apart is shared out so that the effects deviate least, in squares,
        from their factor's mean level. That does not depend on the names of levels or on the order
        of factors. The first factor's effects then carry the mean, and the others' average to
        zero. A level without rows gets its factor's weighted average.
        """
        first, total = effects[self._first], self.weight
        if len(self.factors) > 1 and self._null_space.dimension >= len(self.factors):
            # The constant costs nothing, so the part of it outside the null space is set aside.
            constant = np.zeros((len(effects), 1))
            constant[self._first, 0] = self.seen[self._first]
            outside = (constant - self._null_space.projection(constant))[:, 0]
            level = outside @ effects / (outside @ outside)
            effects -= self._null_space.projection(effects - constant * level)
        for levels in self.factors.slices[1:]:
            average = self.weights[levels] @ effects[levels] / total
            effects[levels] -= average
            first += average
        mean = self.weights[self._first] @ first / total
        effects[~self.seen] = 0
        first[~self.seen[self._first]] = mean
        return mean

    @property
    def rank(self) -> int:
        """The number of coefficients that the effects stand for, the constant included."""
        seen = int(np.count_nonzero(self.seen))
        return seen if len(self.factors) == 1 else seen - self._null_space.dimension

    def variances(self, index: Ints) -> Floats:
        """dᵀ (DᵀW D)⁻ d for the dummies d of rows `index`. Times its weight, a row's leverage."""
        codes = [codes[index] for codes in self.factors.codes]
        variances = self._inverse[codes[0]]
        if len(codes) == 1:
            return variances
        from scipy import sparse

        # The other factors' dummies, less their means within the levels of the first.
        own = [
            sparse.eye_array(size, format="csr")[c]
            for c, size in zip(codes[1:], self.factors.sizes[1:], strict=True)
        ]
        within = sparse.hstack(own, format="csr") - self._shares[codes[0]]
        count = within.shape[1]
        step = max(1, 2**21 // count)  # rows whose dummies take 16 MB
        inverse = np.linalg.pinv(self._reduced.toarray(), 1e-11, True) if count <= 2000 else None
        for start in range(0, len(index), step):
            some = within[start : start + step]
            sides = some.toarray().T
            if inverse is None:
                solved = self._conjugate_gradients(sides, TOLERANCE**2 * self._squares(sides))
            else:
                solved = (some @ inverse).T
            variances[start : start + step] += np.einsum("lk,lk->k", sides, solved)
        return variances

    @cached_property
    def _tables(self) -> dict[tuple[int, int], Any]:
        """The weighted cross-tabulation of each pair of factors, as a sparse matrix."""
        from scipy.sparse import csr_array

        tables, start, sizes = {}, self.factors.levels, self.factors.sizes
        for (f, g), layout in self.factors.cross_tabulations.items():
            weights = self._tabulation[start : (start := start + len(layout.columns))]
            parts = weights, layout.columns, layout.row_starts
            tables[f, g] = csr_array(parts, shape=(sizes[f], sizes[g]), copy=True)
            tables[f, g].eliminate_zeros()
        return tables

    @cached_property
    def _cross(self) -> Any:
        """The first factor against all the others."""
        from scipy.sparse import hstack

        tables = [table for (f, _), table in self._tables.items() if f == 0]
        return hstack(tables, format="csr") if tables[1:] else tables[0]

    @cached_property
    def _shares(self) -> Any:
        """The same, with each row divided by its level's weight."""
        shares = self._cross.copy()
        shares.data *= np.repeat(self._inverse[self._first], np.diff(shares.indptr))
        return shares

    @cached_property
    def _among_others(self) -> Any:
        """The block of DᵀW D that belongs to the other factors."""
        from scipy.sparse import block_array, diags_array

        def block(f: int, g: int) -> Any:
            if f == g:
                return diags_array(self.weights[self.factors.slices[f]], format="csr")
            return self._tables[f, g] if f < g else self._tables[g, f].T

        others = range(1, len(self.factors))
        if len(others) == 1:
            return block(1, 1)
        return block_array([[block(f, g) for g in others] for f in others], format="csr")

    @cached_property
    def _reduced(self) -> Any:
        """That block once the first factor is eliminated (its Schur complement)."""
        return self._among_others - self._cross.T.tocsr() @ self._shares

    def _reduced_product(self, columns: int) -> Callable[[Floats], Floats]:
        """Multiplication by `_reduced`, which is formed only if that saves work."""
        cross, shares, among = self._cross, self._shares, self._among_others
        cells = np.diff(cross.indptr).astype(float)
        if "_reduced" in vars(self) or cells @ cells < 5 * columns * cross.nnz:
            return self._reduced.__matmul__
        transposed = cross.T
        return lambda values: among @ values - transposed @ (shares @ values)

    @cached_property
    def _preconditioner(self) -> Floats:
        """The inverse of `_reduced`'s diagonal, or 0 for a level that the first factor explains."""
        cross, weights = self._cross, self.weights[self._others]
        left = weights - np.bincount(cross.indices, cross.data * self._shares.data, len(weights))
        return np.divide(1, left, out=np.zeros(len(left)), where=left > 1e-12 * weights)[:, None]

    def _squares(self, sides: Floats) -> Floats:
        return self._inverse[self._others] @ (sides * sides)

    def _conjugate_gradients(self, sides: Floats, target: Floats) -> Floats:
        """Solve `_reduced` for each column of `sides`, until `_squares` of its residual is met."""
        times, scale = self._reduced_product(sides.shape[1]), self._preconditioner
        solution, residual = np.zeros(sides.shape), sides * (scale > 0)
        direction = residual * scale
        size = np.einsum("lk,lk->k", residual, direction)
        for _ in range(MAX_ITERATIONS):
            unsolved = self._squares(residual) > target
            if not unsolved.any():
                return solution
            checkpoint()
            image = times(direction)
            curvature = np.einsum("lk,lk->k", direction, image)
            step = np.divide(size, curvature, out=np.zeros(len(size)), where=unsolved)
            solution += step * direction
            residual -= step * image * (scale > 0)
            scaled, before = residual * scale, size
            size = np.einsum("lk,lk->k", residual, scaled)
            direction *= np.divide(size, before, out=np.zeros(len(size)), where=unsolved)
            direction += scaled
        raise RegcvError(
            f"The absorbed effects did not converge in {MAX_ITERATIONS:,} iterations, because too "
            "few rows connect the levels of one factor with those of another. Absorb fewer "
            "factors, or keep only the well-connected part of the data."
        )

    @cached_property
    def _null_space(self) -> NullSpace:
        def leftover(effects: Floats) -> Floats:
            """The part of some effects that leaves no trace in the rows."""
            first, others = effects[self._first], effects[self._others]
            on_first = self.weights[self._first, None] * first + self._cross @ others
            on_others = self._cross.T @ first + self._among_others @ others
            return effects - self.solve(np.vstack([on_first, on_others]))

        return NullSpace(self._tables, self.factors.slices, self.seen, leftover)
