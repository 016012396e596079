"""Moments of a design with wide factors, which list only the cross-products that are not zero."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from regcv.arrays import Floats, Ints
from regcv.errors import RegcvError
from regcv.linalg.crosstab import Pattern
from regcv.linalg.moments import ImpreciseError, Moments, RowSource
from regcv.linalg.recoding import Recoding
from regcv.runtime import cached_property

MAX_PRODUCTS = 400_000_000  # numbers (3.2 GB) in dense cross-products of wide factor terms
_WORKING_COPIES = 7  # matrices of that size which a dense solution needs besides


def refuse_dense_products(count: int, d: int) -> None:
    """Raise RegcvError if `count` dense (d, d) cross-product matrices would pass the limit."""
    size = (count + _WORKING_COPIES) * d * d
    if size > MAX_PRODUCTS:
        raise RegcvError(
            f"This needs all the cross-products of {d - 2:,} columns ({size * 8e-9:,.1f} GB), "
            f"past the limit of {MAX_PRODUCTS * 8e-9:.1f} GB. Pass the factor with the most "
            "levels as absorb=, or use fewer terms. If numeric columns are nearly collinear, as "
            "raw powers of a year are, centring them or writing poly() may be enough."
        )


class SparseMoments(Moments):
    """Moments that store only the cross-products at the positions listed in `pattern`.

    The others are zero. `values` is (..., 1, entries), and holds the stored ones for each set.
    """

    pattern: Pattern
    values: Floats

    def __init__(
        self,
        pattern: Pattern,
        values: Floats,
        tally: Floats,
        shift: Floats,
        source: RowSource | None,
    ) -> None:
        vars(self).update(pattern=pattern, values=values, tally=tally, shift=shift, source=source)
        vars(self).update(rooted=False, spread=None)

    @cached_property
    def products(self) -> Floats:
        """The cross-products as a dense (..., d, d) array, for code that cannot use sparse ones."""
        refuse_dense_products(self.weight.size, self.pattern.size)
        return self.pattern.dense(self.values[..., 0, :])

    def dense(self) -> Moments:
        return Moments(self.products, False, self.tally, self.shift, None, self.source)

    def matrix(self, s: int) -> Any:
        """The cross-products of set s, as a scipy array of compressed rows."""
        return self.pattern.matrix(self.values[s, 0])

    def products_of(self, columns: Ints) -> Floats:
        if 2 * len(columns) > self.pattern.size:
            refuse_dense_products(self.weight.size, self.pattern.size)
        return np.array([self.pattern.matrix(v[0], columns).toarray() for v in self.values])

    def _stacks(self) -> list[Floats]:
        return [self.values, self.tally, *([self.source.cells] if self.source else [])]

    def _with_stacks(self, stacks: Sequence[Floats]) -> Moments:
        return SparseMoments(self.pattern, stacks[0], stacks[1], self.shift, self._source(stacks))

    def __add__(self, other: Moments) -> Moments:
        assert isinstance(other, SparseMoments)
        if other.pattern is self.pattern:
            return super().__add__(other)
        pattern, mine, theirs = self.pattern.union(other.pattern)
        values = np.zeros((*self.values.shape[:-1], len(pattern.first)))
        values[..., mine] = self.values
        values[..., theirs] += other.values
        return SparseMoments(pattern, values, self.tally + other.tally, self.shift, None)

    @property
    def squares(self) -> Floats:
        return self._by_column(self.pattern.on_diagonal)

    @property
    def means(self) -> Floats:
        return self._by_column(self.pattern.in_first_column) / self.weight[..., None]

    def _by_column(self, entries: Ints) -> Floats:
        found = np.zeros((*self.weight.shape, self.pattern.size))
        found[..., self.pattern.first[entries]] = self.values[..., 0, entries]
        return found

    def transformed(self, recoding: Recoding) -> Moments:
        if recoding.terms:
            return super().transformed(recoding)
        kept = recoding.kept[self.pattern.first] & recoding.kept[self.pattern.second]
        source = self.source and self.source.transformed(recoding)
        shift = recoding.columns(self.shift)
        return SparseMoments(self.pattern, self.values * kept, self.tally, shift, source)

    def quadratic_forms(self, vectors: Floats) -> Floats:
        return np.array([np.vecdot(v, (self.matrix(s) @ v.T).T) for s, v in enumerate(vectors)])

    def _squares_from_rows(self, vectors: Floats) -> Floats:
        if self.source is None:
            raise ImpreciseError
        return np.array([self.source.products(s, v)[0] for s, v in enumerate(vectors)])
