"""A recoding X → X T of the design, in which each term's columns are recombined linearly."""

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
    """The part of the recoding matrix T for one term: a Kronecker product over its factors."""

    columns: slice  # of z
    shape: tuple[int, ...]  # how many columns each factor has
    matrices: tuple[Floats | None, ...]  # None for the identity


@dataclass(frozen=True, eq=False)
class Recoding:
    """A (d, d) matrix T that recodes the columns z = (1, x, y) as z T, within each term.

    It leaves the constant and the response alone. Under treatment contrasts it only sets some
    columns to zero, and `terms` is empty.
    """

    kept: Mask  # (d,) False for the columns that T sets to zero
    terms: tuple[RecodedTerm, ...]

    def columns(self, values: Floats) -> Floats:
        """Return the recoded values z T for (..., d) values z, with rounding residue set to 0."""
        result = self._product(values, transpose=False)
        if self.terms:
            result[np.abs(result) <= CANCELLED * self.bound(np.abs(values))] = 0
        return result

    def bound(self, sizes: Floats) -> Floats:
        """An upper bound on the sizes of the new columns, from the (..., d) sizes of the old."""
        return self._product(sizes, transpose=False, absolute=True)

    def coefficients(self, coefs: Floats) -> Floats:
        """Turn coefficients b of the recoded columns into T b, those of the original columns.

        The last axis of `coefs` has d entries, or d - 1 if the response is left out.
        """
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
