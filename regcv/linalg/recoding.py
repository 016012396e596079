"""A change of columns X → X T that replaces each term's columns by combinations of themselves."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

import numpy as np

from regcv.arrays import Floats, Mask
from regcv.linalg.coding import along_factors

# A combination this much smaller than its terms has cancelled, and is rounding error.
CANCELLED = 1e-12


@dataclass(frozen=True, eq=False)
class RecodedTerm:
    """One diagonal block of T: the Kronecker product of a square matrix for each factor."""

    columns: slice  # of z
    shape: tuple[int, ...]  # how many columns each factor has
    matrices: tuple[Floats | None, ...]  # None for the identity


@dataclass(frozen=True, eq=False)
class Recoding:
    """T for the d columns of z = (1, x, y). It leaves the constant and the response alone.

    Under treatment contrasts it only sets some columns to zero, and `terms` is empty.
    """

    kept: Mask  # (d,) False for the columns that T sets to zero
    terms: tuple[RecodedTerm, ...]

    def columns(self, values: Floats) -> Floats:
        """z T for (..., d) values z. A combination that cancels is exactly zero."""
        result = self._product(values, transpose=False)
        if self.terms:
            result[np.abs(result) <= CANCELLED * self.bound(np.abs(values))] = 0
        return result

    def bound(self, sizes: Floats) -> Floats:
        """An upper bound on the sizes of the new columns, from the (..., d) sizes of the old."""
        return self._product(sizes, transpose=False, absolute=True)

    def coefficients(self, coefs: Floats) -> Floats:
        """T b: from coefficients b of the new columns, with or without y, to those of the old."""
        return self._product(coefs, transpose=True)

    def _product(self, values: Floats, transpose: bool, absolute: bool = False) -> Floats:
        def times(matrix: Floats, table: Floats) -> Floats:
            matrix = np.abs(matrix) if absolute else matrix
            return table @ (matrix.T if transpose else matrix)

        result = values * self.kept[: values.shape[-1]]
        for term in self.terms:
            maps = [None if m is None else partial(times, m) for m in term.matrices]
            result[..., term.columns] = along_factors(maps, term.shape, result[..., term.columns])
        return result
