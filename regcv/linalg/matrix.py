"""The few operations on a design matrix that an iterative fit needs, however it is stored."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from regcv.arrays import Floats


class Matrix(Protocol):
    """A matrix X of m rows and k columns. They may be stored densely or as level numbers."""

    def at(self, rows: slice) -> Matrix:
        """Return the matrix of these rows, without copying them."""

    def times(self, coefs: Floats) -> Floats:
        """X b for each of (S, k) vectors b, as a new (S, m) array."""

    def transpose_times(self, values: Floats) -> Floats:
        """Xᵀ v for each of (S, m) vectors v, as a new (S, k) array."""

    def largest(self) -> Floats:
        """Return each column's largest absolute value, or an upper bound on it, of shape (k,)."""


@dataclass(frozen=True, eq=False)
class DenseMatrix:
    """A `Matrix` whose k columns are the rows of an array."""

    columns: Floats  # (k, m)

    def at(self, rows: slice) -> Matrix:
        return DenseMatrix(self.columns[:, rows])

    def times(self, coefs: Floats) -> Floats:
        return coefs @ self.columns

    def transpose_times(self, values: Floats) -> Floats:
        return values @ self.columns.T

    def largest(self) -> Floats:
        return np.maximum(self.columns.max(axis=1), -self.columns.min(axis=1))
