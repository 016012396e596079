"""How the levels of a factor become columns, and how a term combines several factors.

A coding is a (levels, columns) contrast matrix K. Coefficients b give the levels the effects K b.
A *full* coding has a column for each level. A *reduced* one has a column fewer, and needs the
constant beside it. Dummies are held as the number of their reference level, so that a factor with
100,000 levels needs no matrix of that size squared.

A term's columns are all products of its factors' columns, with the first factor changing fastest.
So its coefficients form a table with an axis for each factor, and a linear map for each factor
acts along that factor's axis.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from regcv.arrays import Floats, Ints
from regcv.runtime import cached_property

# A linear map that acts on the last axis of an array.
AxisMap = Callable[[Floats], Floats]


@dataclass(frozen=True, eq=False)
class Dummies:
    """A column of zeros and ones for each level except the reference level."""

    suffixes: list[str]  # of the columns' names
    reference: int | None  # None for a full coding

    @property
    def full(self) -> bool:
        return self.reference is None

    @property
    def width(self) -> int:
        return len(self.suffixes)

    @property
    def levels(self) -> int:
        return self.width + (self.reference is not None)

    @property
    def is_complete(self) -> bool:
        return True

    @property
    def matrix(self) -> Floats:
        """The (levels, width) contrast matrix. It is built on each use, and can be very large."""
        return (self.column_of_level[:, None] == np.arange(self.width)).astype(float)

    @property
    def column_of_level(self) -> Ints:
        """(levels,) each level's column, and -1 for the reference level."""
        columns = np.arange(self.levels)
        if self.reference is not None:
            columns[self.reference :] -= 1
            columns[self.reference] = -1
        return columns

    def column(self, j: int, codes: Ints) -> Any:
        """Return dummy column j, as booleans, for rows whose level numbers are `codes`."""
        return codes == j + (self.reference is not None and j >= self.reference)

    def effects(self, coefs: Floats) -> Floats:
        """Turn (..., width) coefficients into (..., levels) effects, with 0 for the reference."""
        if self.reference is None:
            return coefs
        before, after = coefs[..., : self.reference], coefs[..., self.reference :]
        return np.concatenate([before, np.zeros((*coefs.shape[:-1], 1)), after], axis=-1)

    def column_sums(self, by_level: Floats) -> Floats:
        """Return Kᵀ v, (..., width), for the contrast matrix K and (..., levels) values v.

        If v holds the proportion of rows at each level, the result is the columns' means.
        """
        return by_level if self.reference is None else np.delete(by_level, self.reference, axis=-1)

    def coefficients(self, effects: Floats) -> Floats:
        """Return the coefficients that reproduce these (..., levels) effects, in the same shape.

        With a reference level, the first is the intercept and the rest are differences from it.
        """
        if self.reference is None:
            return effects
        constant = effects[..., self.reference, None]
        return np.concatenate([constant, self.column_sums(effects) - constant], axis=-1)


@dataclass(frozen=True, eq=False)
class Contrast:
    """Any other coding, such as Sum, Helmert or the user's own. Its methods are as in `Dummies`."""

    suffixes: list[str]
    matrix: Floats  # (levels, width)
    full: bool

    @property
    def width(self) -> int:
        return self.matrix.shape[1]

    @property
    def levels(self) -> int:
        return len(self.matrix)

    @property
    def is_complete(self) -> bool:
        """Whether the columns can give the levels any effects at all, as a linear trend cannot."""
        return self._inverse is not None

    def column(self, j: int, codes: Ints) -> Any:
        return self.matrix[:, j].take(codes)

    def effects(self, coefs: Floats) -> Floats:
        return coefs @ self.matrix.T

    def column_sums(self, by_level: Floats) -> Floats:
        return by_level @ self.matrix

    def coefficients(self, effects: Floats) -> Floats:
        assert self._inverse is not None
        return effects @ self._inverse.T

    @cached_property
    def _inverse(self) -> Floats | None:
        basis = self.matrix if self.full else np.column_stack([np.ones(self.levels), self.matrix])
        try:
            return np.linalg.inv(basis).astype(float, copy=False)
        except np.linalg.LinAlgError:  # it is not square, or it is singular
            return None


Coding = Dummies | Contrast


def along(function: AxisMap, array: Floats, axis: int) -> Floats:
    """Apply a map along one axis of an array."""
    return function(array.swapaxes(axis, -1)).swapaxes(axis, -1)


def along_factors(maps: Sequence[AxisMap | None], shape: Sequence[int], values: Floats) -> Floats:
    """Apply one linear map for each factor of a term, along that factor's axis.

    The last axis of `values` is read as a table whose axes have the lengths in `shape`, with the
    first factor changing fastest. A map of None leaves its factor alone. Returns the transformed
    table, flattened again. This multiplies by the Kronecker product of the maps.
    """
    table = values.reshape(*values.shape[:-1], *shape[::-1])
    for position, function in enumerate(maps, start=1):
        if function is not None:
            table = along(function, table, -position)
    size = int(np.prod(table.shape[values.ndim - 1 :]))
    return table.reshape(*values.shape[:-1], size)
