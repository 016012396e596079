"""Weighted cross-products of the data, which can be added over sets of rows.

Everything that least squares needs from some rows is A = Σ w z zᵀ, where z = (1, x, y) - shift and
w is a row's weight. The shift is a typical row, the same for all sets, so moments merge by addition
and centring them later costs no digits. A is held as it is, or, where squaring would lose too many
digits, as a *root* F with A = F Fᵀ. Roots are merged by a QR decomposition.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

import numpy as np

from regcv.arrays import Floats, Ints
from regcv.linalg.recoding import CANCELLED, Recoding

R = TypeVar("R")

# Cross-products may magnify rounding error this much before QR takes over.
MAGNIFICATION = 1e6


class ImpreciseError(Exception):
    """Cross-products would lose too many digits. The caller should try again by QR (`rooted`)."""


def with_qr_fallback(compute: Callable[[bool], R]) -> R:
    """Return `compute(False)`, which uses cross-products, or else `compute(True)`, which uses QR.

    The second is called only if the first raises `ImpreciseError`.
    """
    try:
        return compute(False)
    except ImpreciseError:
        return compute(True)


def triangle(root: Floats) -> Floats:
    """Return a lower-triangular (..., d, d) L with L Lᵀ = F Fᵀ, for the (..., d, m) `root` F."""
    d, m = root.shape[-2:]
    if m < d:
        root = np.concatenate([root, np.zeros((*root.shape[:-1], d - m))], axis=-1)
    return np.asarray(np.linalg.qr(root.mT, mode="r")).mT


def merge(a: Floats, b: Floats, rooted: bool) -> Floats:
    """The cross-products of two sets of rows together, or if `rooted` their root."""
    return triangle(np.concatenate([a, b], axis=-1)) if rooted else a + b


@dataclass(frozen=True, eq=False)
class RowSource:
    """Access to the rows that some moments came from, to recompute what rounding has spoiled."""

    # Takes a 0/1 indicator of the cells to read, and (t, d) vectors v. Returns the (t,) sums Σ w
    # (zᵀv)² and the (t, d) products A v, which are accurate even where zᵀv nearly cancels.
    read: Callable[[Floats, Floats], tuple[Floats, Floats]]
    cells: Floats  # (..., 1, cells) 1 for each cell that a set of rows includes
    # The columns known to be aliased on all the rows. The key is the model's columns, as bytes.
    aliased: dict[bytes, set[int]] = field(default_factory=dict)

    def products(self, s: int, vectors: Floats) -> tuple[Floats, Floats]:
        """Return Σ w (zᵀv)² and A v for each of the `vectors` v, from the rows of set `s`."""
        return self.read(self.cells[s, 0], vectors)

    def on_all_rows(self, vectors: Floats) -> tuple[Floats, Floats]:
        """Return Σ w (zᵀv)² and A v for each of the `vectors` v, from the rows of all cells."""
        return self.read(np.ones(self.cells.shape[-1]), vectors)

    def transformed(self, recoding: Recoding) -> RowSource:
        def read(cells: Floats, vectors: Floats) -> tuple[Floats, Floats]:
            squares, products = self.read(cells, recoding.coefficients(vectors))
            return squares, recoding.columns(products)

        return RowSource(read, self.cells)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(None), ()  # moments that go to another process leave their rows behind


@dataclass(frozen=True, eq=False)
class Moments:
    """The weighted cross-products A = Σ w z zᵀ of several sets of rows, indexed like an array.

    With q design columns, d = q + 2: the constant comes first and the response last.
    """

    products: Floats  # (..., d, d) cross-products, or (..., d, m) roots
    rooted: bool
    # (..., 2, 1 + levels) The number of rows and then their weight: first in all, and then at each
    # level of each factor.
    tally: Floats
    shift: Floats  # (d,)
    spread: Floats | None = None  # (d,) the columns' variances before effects were absorbed
    source: RowSource | None = None

    def _stacks(self) -> list[Floats]:
        """The arrays that have an entry for each set of rows. Each has two further axes."""
        return [self.products, self.tally, *([self.source.cells] if self.source else [])]

    def _with_stacks(self, stacks: Sequence[Floats]) -> Moments:
        return Moments(
            stacks[0], self.rooted, stacks[1], self.shift, self.spread, self._source(stacks)
        )

    def _source(self, stacks: Sequence[Floats]) -> RowSource | None:
        return replace(self.source, cells=stacks[2]) if self.source and stacks[2:] else None

    def __len__(self) -> int:
        return len(self.tally)

    def __getitem__(self, index: Any) -> Moments:
        return self._with_stacks([stack[index] for stack in self._stacks()])

    def __add__(self, other: Moments) -> Moments:
        mine, theirs = self._stacks(), other._stacks()
        stacks = [merge(mine[0], theirs[0], self.rooted), mine[1] + theirs[1]]
        if self.source and other.source and self.source.read is other.source.read:
            stacks.append(mine[2] + theirs[2])
        return self._with_stacks(stacks)

    def reshape(self, *shape: int) -> Moments:
        return self._with_stacks([s.reshape(*shape, *s.shape[-2:]) for s in self._stacks()])

    def dense(self) -> Moments:
        """Return the same moments with `products` stored as a dense array."""
        return self

    @property
    def count(self) -> Ints:
        """(...,) the number of rows."""
        return self.tally[..., 0, 0].astype(np.intp)

    @property
    def weight(self) -> Floats:
        """(...,) the sum of the rows' weights."""
        return self.tally[..., 1, 0]

    @property
    def squares(self) -> Floats:
        """(..., d) each column's weighted sum of squares, which is the diagonal of A."""
        if self.rooted:
            return np.vecdot(self.products, self.products)
        return self.products.diagonal(axis1=-2, axis2=-1)

    @property
    def means(self) -> Floats:
        """(..., d) the mean of z."""
        first = self.products[..., 0, :]
        sums = np.vecdot(self.products, first[..., None, :]) if self.rooted else first
        return sums / self.weight[..., None]

    def products_of(self, columns: Ints) -> Floats:
        """Return the (S, k, d) cross-products of k `columns` with all d. Not for rooted moments."""
        return self.products[:, columns]

    def magnitudes(self, squares: Floats) -> Floats:
        """Return each column's approximate norm before shifting or absorbing, of shape (..., d).

        A column's rounding error is proportional to it. `squares` is the attribute of that name.
        """
        level = self.shift**2 if self.spread is None else self.shift**2 + self.spread
        return np.sqrt(squares + level * self.weight[..., None])

    def transformed(self, recoding: Recoding) -> Moments:
        """Return the moments of the recoded columns z T. Call this before absorbing any effects."""
        assert self.spread is None or not recoding.terms
        products = recoding.columns(self.products.mT).mT
        if not self.rooted:
            products = recoding.columns(products)
        spread = None if self.spread is None else self.spread * recoding.kept
        source = self.source and self.source.transformed(recoding)
        new = Moments(
            products, self.rooted, self.tally, recoding.columns(self.shift), spread, source
        )
        if recoding.terms:
            largest = recoding.bound(np.sqrt(self.squares)) ** 2
            if self.rooted:
                products[new.squares <= CANCELLED**2 * largest] = 0
            elif (largest > MAGNIFICATION * new.squares).any():
                raise ImpreciseError
        return new

    def total_of_ranges(self, start: Ints, length: Ints) -> Moments:
        """Add up ranges of consecutive sets, such as the folds that make up each training set.

        `start` and `length` are (results, ranges), and each row gives one set of the returned
        moments. A range wraps around the end, so "all but fold k" is one range. Nothing is ever
        subtracted: one huge row in a validation set cannot spoil the moments of its training set.
        """
        size, stacks = len(self), self._stacks()
        if not self.rooted and size <= 128:
            offset = (np.arange(size) - start[..., None]) % size
            member = (offset < length[..., None]).sum(axis=1).astype(float)
            return self._with_stacks([np.tensordot(member, stack, 1) for stack in stacks])
        # `runs[i]` is the total of `width` entries from i, and `width` doubles on each pass. A
        # range is put together from the powers of two in its length.
        total = self._with_stacks([np.zeros((len(start), *stack.shape[1:])) for stack in stacks])
        runs, width, start = self, 1, start % size
        while True:
            for j in range(start.shape[1]):
                (sets,) = np.nonzero(length[:, j] & width)
                grown = total[sets] + runs[start[sets, j]]
                for stack, values in zip(total._stacks(), grown._stacks(), strict=True):
                    stack[sets] = values
                start[sets, j] = (start[sets, j] + width) % size
            if 2 * width > length.max(initial=0):
                return total
            runs, width = runs + runs[(np.arange(size) + width) % size], 2 * width

    def residual_squares(self, coefs: Floats) -> Floats:
        """(S, L) weighted residual sums of squares under (S, L, d - 1) coefficients."""
        v = np.concatenate([-coefs, np.ones((*coefs.shape[:-1], 1))], axis=-1)
        total: Floats = np.maximum(self.quadratic_forms(v), 0)
        if self.rooted:
            return total
        cancelled = np.vecdot(v * v, self.squares[:, None, :])
        if np.any(cancelled.sum(axis=0) > 0.1 * MAGNIFICATION * total.sum(axis=0)):
            return self._squares_from_rows(v)
        return total

    def quadratic_forms(self, vectors: Floats) -> Floats:
        """(S, t) vᵀA v for (S, t, d) vectors v."""
        image = vectors @ self.products
        return np.vecdot(image, image if self.rooted else vectors)

    def _squares_from_rows(self, vectors: Floats) -> Floats:
        raise ImpreciseError
