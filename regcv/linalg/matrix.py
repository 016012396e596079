"""Some rows of a design behind the three operations that an iterative fit needs."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from regcv.arrays import Floats
from regcv.linalg.moments import triangle


class Matrix(Protocol):
    """A matrix X of m rows and k columns. How the columns are stored is its own business."""

    def times(self, coefs: Floats) -> Floats:
        """X b for each of (S, k) vectors b, as a new (S, m) array."""

    def transpose_times(self, values: Floats) -> Floats:
        """Xᵀ v for each of (S, m) vectors v, as a new (S, k) array."""

    def cross_products(self, weights: Floats, rooted: bool) -> Floats:
        """The (k, k) matrix Xᵀ diag(weights) X or, if `rooted`, a triangular root of it."""


@dataclass(frozen=True, eq=False)
class DenseMatrix:
    columns: Floats  # (k, m)

    def times(self, coefs: Floats) -> Floats:
        return coefs @ self.columns

    def transpose_times(self, values: Floats) -> Floats:
        return values @ self.columns.T

    def cross_products(self, weights: Floats, rooted: bool) -> Floats:
        scaled = self.columns * np.sqrt(weights)
        return triangle(scaled) if rooted else scaled @ scaled.T
