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
from itertools import combinations, combinations_with_replacement, pairwise
from typing import Any, NamedTuple

import numpy as np

from regcv.arrays import Floats, Ints
from regcv.errors import RegcvError
from regcv.linalg.effects_null_space import NullSpace
from regcv.runtime import cached_property, checkpoint

TOLERANCE = 1e-12  # of the normal equations' residual, relative to the size of their right side
MAX_ITERATIONS = 20_000


class _Cells(NamedTuple):
    """The cells of the cross-tabulation of two factors."""

    cell: Ints  # (n,) the cell that each row is in
    size: int  # the number of cells
    # Unless most cells have rows, only those that do are kept, in the layout of a CSR matrix.
    sparse: tuple[Ints, Ints] | None


class Factors:
    """The level number of every row on each absorbed factor, the one with most levels first."""

    def __init__(self, codes: Sequence[Ints] = (), sizes: Sequence[int] = ()) -> None:
        self.codes, self.sizes = tuple(codes), tuple(sizes)
        self.slices = [slice(a, b) for a, b in pairwise(np.cumsum([0, *sizes]).tolist())]
        self.levels = sum(sizes)

    def __len__(self) -> int:
        return len(self.codes)

    @cached_property
    def pairs(self) -> dict[tuple[int, int], _Cells]:
        """For each pair of factors (f, g) with f < g, the cells of their cross-tabulation."""
        return {(f, g): self._cells(f, g) for f, g in combinations(range(len(self)), 2)}

    def _cells(self, f: int, g: int) -> _Cells:
        width, possible = self.sizes[g], self.sizes[f] * self.sizes[g]
        key = self.codes[f].astype(np.int64) * width + self.codes[g]
        if possible > 4 * len(key):
            found, cell = np.unique(key, return_inverse=True)
        else:  # counting is quicker than sorting
            occurs = np.bincount(key, minlength=possible) > 0
            if possible <= 4 * np.count_nonzero(occurs):
                return _Cells(key, possible, None)
            found, cell = np.flatnonzero(occurs), (np.cumsum(occurs) - 1)[key]
        starts = np.searchsorted(found, np.arange(self.sizes[f] + 1) * width)
        return _Cells(cell, len(found), ((found % width).astype(np.int32), starts.astype(np.int32)))

    def tabulate(self, index: Ints | slice, weights: Floats | None) -> Floats:
        """Return the total weight of rows `index` by level and by pair of levels, as one vector.

        The totals for each factor come first, and then the cells of each table in `pairs`.
        """
        margins = list(zip(self.codes, self.sizes, strict=True))
        margins += [(cells.cell, cells.size) for cells in self.pairs.values()]
        totals = [np.bincount(codes[index], weights, size) for codes, size in margins]
        return np.concatenate(totals, dtype=float)

    def sums(self, index: Ints | slice, values: Floats) -> Floats:
        """Sum k columns by level. `values` is (k, rows), for rows `index`. Returns (levels, k)."""
        sums = np.empty((len(values), self.levels))
        for codes, size, levels in zip(self.codes, self.sizes, self.slices, strict=True):
            here = codes[index]
            for total, column in zip(sums, values, strict=True):
                total[levels] = np.bincount(here, column, size)
        return sums.T

    def fitted(self, weighted: Floats, weights: Floats) -> Floats:
        """Return the (n, d) fitted values of a weighted regression on the factors, over all rows.

        `weighted` holds the (d, n) columns to be explained, already multiplied by `weights`.
        """
        every = np.arange(len(weights))
        return self.at_rows(every, self.equations(every, weights).solve(self.sums(every, weighted)))

    def at_rows(self, index: Ints | slice, effects: Floats) -> Floats:
        """Return the (rows, k) fitted values of rows `index` under the (levels, k) `effects`."""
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
    """The normal equations of a weighted regression on the dummies D of some factors.

    Their matrix DᵀW D, where W holds the weights, is given as the totals from `Factors.tabulate`.
    """

    def __init__(self, factors: Factors, tabulation: Floats) -> None:
        self.factors, self.weights = factors, tabulation[: factors.levels]
        self.seen = self.weights > 0
        self._tabulation = tabulation
        self._inverse = np.divide(1, self.weights, out=np.zeros(factors.levels), where=self.seen)
        self._first = factors.slices[0]
        self.weight = float(self.weights[self._first].sum())  # of all the rows
        self._others = slice(factors.sizes[0], factors.levels)

    def solve(self, sums: Floats, tolerance: float = TOLERANCE, floor: float = 0.0) -> Floats:
        """Return the (levels, k) least-squares effects of k columns, from their `sums` by level.

        The sums are weighted. With several factors this is one of many solutions, and `identify`
        picks among them. Iteration ends when the equations' residual is below `tolerance` relative
        to the sums, or its squared norm is below `floor`.
        """
        effects = np.multiply(sums, self._inverse[:, None], order="C")
        if len(self.factors) > 1:
            first, others = effects[self._first], effects[self._others]
            target = tolerance**2 * np.einsum("lk,lk->k", effects, sums) + floor
            others[:] = self._conjugate_gradients(
                sums[self._others] - self._to_others(first), target
            )
            first -= self._to_first(others, self._shares)
        return effects

    def identify(self, effects: Floats) -> Floats:
        """Normalise the (levels, k) `effects` in place, without changing the fitted values.

        Of all equivalent solutions, this takes the one whose effects have the least sum of squared
        deviations from their factor's mean level. That does not depend on the names of levels or on
        the order of factors. The first factor's effects then carry the overall mean, and the
        others' average to zero. A level without rows gets its factor's weighted average. Returns
        the (k,) weighted means of the fitted values.
        """
        first, total = effects[self._first], self.weight
        if len(self.factors) > 1 and self._null_space.dimension >= len(self.factors):
            # The overall mean is left out of the sum of squares: estimate it, and project only the
            # deviations from it.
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
        """The rank of the dummies: the degrees of freedom of the effects, with the intercept."""
        seen = int(np.count_nonzero(self.seen))
        return seen if len(self.factors) == 1 else seen - self._null_space.dimension

    def variances(self, index: Ints) -> Floats:
        """Return dᵀ (DᵀW D)⁻ d for each of rows `index`, where d holds the row's dummies.

        Multiplied by the row's weight, this is its leverage in the regression on the dummies D.
        """
        codes = [codes[index] for codes in self.factors.codes]
        variances = self._inverse[codes[0]]
        if len(codes) == 1:
            return variances
        # Add the part of the other factors' dummies that the first factor does not explain.
        count = self.factors.levels - self.factors.sizes[0]
        inverse = None
        if count <= min(len(index), 2000):
            inverse = np.linalg.pinv(self._reduced_product(count)(np.eye(count)), 1e-11, True)
        step = max(1, 2**21 // count)  # rows whose dummies take 16 MB
        for some in (slice(start, start + step) for start in range(0, len(index), step)):
            sides = -np.vstack([_dense(shares[codes[0][some]]).T for shares in self._shares])
            for levels, own in zip(self._among, codes[1:], strict=True):
                sides[levels][own[some], np.arange(sides.shape[1])] += 1
            if inverse is None:
                solved = self._conjugate_gradients(sides, TOLERANCE**2 * self._squares(sides))
            else:
                solved = inverse @ sides
            variances[some] += np.einsum("lk,lk->k", sides, solved)
        return variances

    @cached_property
    def _tables(self) -> dict[tuple[int, int], Any]:
        """The weighted cross-tabulation of each pair of factors, as a dense or sparse matrix."""
        tables: dict[tuple[int, int], Any] = {}
        start, sizes = self.factors.levels, self.factors.sizes
        for (f, g), cells in self.factors.pairs.items():
            weights = self._tabulation[start : (start := start + cells.size)]
            if cells.sparse is None:
                tables[f, g] = weights.reshape(sizes[f], sizes[g])
                continue
            from scipy.sparse import csr_array

            tables[f, g] = csr_array((weights, *cells.sparse), (sizes[f], sizes[g]), copy=True)
            tables[f, g].eliminate_zeros()
        return tables

    @cached_property
    def _among(self) -> list[slice]:
        """The slice of each factor after the first, in an array that omits the first's levels."""
        first = self.factors.sizes[0]
        return [slice(at.start - first, at.stop - first) for at in self.factors.slices[1:]]

    @cached_property
    def _cross(self) -> list[Any]:
        """The weighted cross-tabulation of the first factor with each of the others."""
        return [table for (f, _), table in self._tables.items() if f == 0]

    @cached_property
    def _shares(self) -> list[Any]:
        """The tables of `_cross` as row proportions: each row is divided by its level's weight."""
        inverse = self._inverse[self._first]
        shares: list[Any] = []
        for table in self._cross:
            if isinstance(table, np.ndarray):
                shares.append(table * inverse[:, None])
            else:
                shares.append(table.copy())
                shares[-1].data *= np.repeat(inverse, np.diff(table.indptr))
        return shares

    def _to_others(self, first: Floats) -> Floats:
        """Return D₂ᵀW D₁ e, for effects e of the first factor (dummies D₁; D₂ for the others)."""
        return np.vstack([table.T @ first for table in self._cross])

    def _to_first(self, others: Floats, tables: Sequence[Any]) -> Floats:
        """Total the other factors' effects over the rows at each level of the first factor.

        Returns weighted sums if `tables` is `_cross`, and weighted means if it is `_shares`.
        """
        total, *more = (table @ others[at] for table, at in zip(tables, self._among, strict=True))
        for part in more:
            total += part
        return total

    def _within_others(self, others: Floats) -> Floats:
        """Return D₂ᵀW D₂ e, for effects e of the factors after the first, whose dummies are D₂."""
        sums = self.weights[self._others, None] * others
        for (f, g), table in self._tables.items():
            if f:
                sums[self._among[f - 1]] += table @ others[self._among[g - 1]]
                sums[self._among[g - 1]] += table.T @ others[self._among[f - 1]]
        return sums

    @cached_property
    def _explained(self) -> dict[tuple[int, int], Any]:
        """The cross-products of the other factors' dummies after projection on the first's.

        There is a matrix for each pair (f, g), f <= g, with the second factor numbered 0.
        """
        pairs = combinations_with_replacement(range(len(self._cross)), 2)
        return {(f, g): _transposed(self._cross[f]) @ self._shares[g] for f, g in pairs}

    def _reduced_product(self, columns: int) -> Callable[[Floats], Floats]:
        """Return a function that multiplies by DᵀW D with the first factor partialled out.

        That matrix, the Schur complement, is formed only if it saves work on so many `columns`.
        """
        cells = np.zeros(self.factors.sizes[0])  # in each row of the first factor's tables
        for table in self._cross:
            cells += table.shape[1] if isinstance(table, np.ndarray) else np.diff(table.indptr)
        if "_explained" not in vars(self) and cells @ cells > 5 * columns * cells.sum():
            return lambda v: (
                self._within_others(v) - self._to_others(self._to_first(v, self._shares))
            )

        def times(values: Floats) -> Floats:
            product = self._within_others(values)
            for (f, g), block in self._explained.items():
                product[self._among[f]] -= block @ values[self._among[g]]
                if f != g:
                    product[self._among[g]] -= block.T @ values[self._among[f]]
            return product

        return times

    @cached_property
    def _preconditioner(self) -> Floats:
        """The reciprocal of the Schur complement's diagonal, as a column.

        It is 0 for a level whose dummy is a combination of the first factor's dummies.
        """
        weights = self.weights[self._others]
        explained = [
            np.einsum("lk,lk->k", table, shares)
            if isinstance(table, np.ndarray)
            else np.bincount(table.indices, table.data * shares.data, table.shape[1])
            for table, shares in zip(self._cross, self._shares, strict=True)
        ]
        left = weights - np.concatenate(explained)
        return np.divide(1, left, out=np.zeros(len(left)), where=left > 1e-12 * weights)[:, None]

    def _squares(self, sides: Floats) -> Floats:
        return self._inverse[self._others] @ (sides * sides)

    def _conjugate_gradients(self, sides: Floats, target: Floats) -> Floats:
        """Solve the equations left after eliminating the first factor, for each of `sides`.

        Both `sides` and the result are (other levels, k). A column is done when `_squares` of its
        residual is at most its `target`.
        """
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
            """Return `effects` less the effects estimated from their own fitted values.

            The difference is a change in effects that alters no fitted value.
            """
            first, others = effects[self._first], effects[self._others]
            on_first = self.weights[self._first, None] * first + self._to_first(others, self._cross)
            on_others = self._to_others(first) + self._within_others(others)
            return effects - self.solve(np.vstack([on_first, on_others]))

        return NullSpace(self._tables, self.factors.slices, self.seen, leftover)


def _dense(table: Any) -> Floats:
    return table if isinstance(table, np.ndarray) else table.toarray()


def _transposed(table: Any) -> Any:
    return table.T if isinstance(table, np.ndarray) else table.T.tocsr()
