"""Cross-products that merge.

Everything that least squares needs from some rows is A = Σ w z zᵀ, where z = (1, x, y) - shift.
The shift is a point inside the data, the same for all rows, so moments merge by addition and
centring them later costs no digits. A is held as it is, or, where squaring would lose too much,
as a root F with A = F Fᵀ, which merges by QR.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np

from regcv.arrays import Floats, Ints
from regcv.linalg.recoding import CANCELLED, Recoding

R = TypeVar("R")

# Cross-products may magnify rounding error this much before QR takes over.
MAGNIFICATION = 1e6


class ImpreciseError(Exception):
    """Cross-products would lose digits here: come back with roots."""


def with_qr_fallback(compute: Callable[[bool], R]) -> R:
    """``compute(rooted=False)``, or ``compute(rooted=True)`` if that would lose digits."""
    try:
        return compute(False)
    except ImpreciseError:
        return compute(True)


def triangle(root: Floats) -> Floats:
    """A lower-triangular (..., d, d) root with the same cross-products as (..., d, m)."""
    d, m = root.shape[-2:]
    if m < d:
        root = np.concatenate([root, np.zeros((*root.shape[:-1], d - m))], axis=-1)
    return np.asarray(np.linalg.qr(root.mT, mode="r")).mT


def merge(a: Floats, b: Floats, rooted: bool) -> Floats:
    return triangle(np.concatenate([a, b], axis=-1)) if rooted else a + b


@dataclass(frozen=True, eq=False)
class Moments:
    """A stack of moments, one for each of several sets of rows.

    With q design columns, d = q + 2: the constant comes first and the response last.
    """

    products: Floats  # (..., d, d) cross-products, or (..., d, m) roots
    rooted: bool
    tally: Floats  # (..., 2, 1 + levels): row count and weight, in all and at each factor level
    shift: Floats  # (d,)
    spread: Floats | None = None  # (d,) the columns' variances before effects were absorbed

    def __len__(self) -> int:
        return len(self.products)

    def __getitem__(self, index: Any) -> Moments:
        return replace(self, products=self.products[index], tally=self.tally[index])

    def __add__(self, other: Moments) -> Moments:
        products = merge(self.products, other.products, self.rooted)
        return replace(self, products=products, tally=self.tally + other.tally)

    def reshape(self, *stack: int) -> Moments:
        products = self.products.reshape(*stack, *self.products.shape[-2:])
        tally = self.tally.reshape(*stack, *self.tally.shape[-2:])
        return replace(self, products=products, tally=tally)

    @property
    def count(self) -> Ints:
        return self.tally[..., 0, 0].astype(np.intp)

    @property
    def weight(self) -> Floats:
        return self.tally[..., 1, 0]

    @property
    def squares(self) -> Floats:
        """(..., d) the diagonal of A."""
        if self.rooted:
            return np.vecdot(self.products, self.products)
        return self.products.diagonal(axis1=-2, axis2=-1)

    @property
    def means(self) -> Floats:
        """(..., d) the mean of z."""
        first = self.products[..., 0, :]
        sums = np.vecdot(self.products, first[..., None, :]) if self.rooted else first
        return sums / self.weight[..., None]

    def magnitudes(self, squares: Floats) -> Floats:
        """(..., d) each column's norm before any shift, which its rounding error scales with."""
        level = self.shift**2 if self.spread is None else self.shift**2 + self.spread
        return np.sqrt(squares + level * self.weight[..., None])

    def transformed(self, recoding: Recoding) -> Moments:
        """The moments of the columns z T. Effects are to be absorbed after this, not before."""
        assert self.spread is None or not recoding.terms
        products = recoding.columns(self.products.mT).mT
        if not self.rooted:
            products = recoding.columns(products)
        spread = None if self.spread is None else self.spread * recoding.kept
        new = replace(self, products=products, shift=recoding.columns(self.shift), spread=spread)
        if recoding.terms:
            largest = recoding.bound(np.sqrt(self.squares)) ** 2
            if self.rooted:
                products[new.squares <= CANCELLED**2 * largest] = 0
            elif (largest > MAGNIFICATION * new.squares).any():
                raise ImpreciseError
        return new

    def total_of_ranges(self, start: Ints, length: Ints) -> Moments:
        """For each row of `start` and `length` (sets, ranges): those runs of the stack, merged.

        A run wraps around the end, so "all but fold k" is one run. Nothing is ever subtracted:
        one huge row in a validation set cannot spoil the moments of its training set.
        """
        size = len(self)
        if not self.rooted and size <= 128:
            offset = (np.arange(size) - start[..., None]) % size
            member = (offset < length[..., None]).sum(axis=1).astype(float)
            products = np.tensordot(member, self.products, 1)
            return replace(self, products=products, tally=np.tensordot(member, self.tally, 1))
        # By doubling: `runs[i]` covers `width` entries from i, and a length is a sum of widths.
        total = replace(
            self,
            products=np.zeros((len(start), *self.products.shape[1:])),
            tally=np.zeros((len(start), *self.tally.shape[1:])),
        )
        runs, width, start = self, 1, start % size
        while True:
            for j in range(start.shape[1]):
                (sets,) = np.nonzero(length[:, j] & width)
                grown = total[sets] + runs[start[sets, j]]
                total.products[sets], total.tally[sets] = grown.products, grown.tally
                start[sets, j] = (start[sets, j] + width) % size
            if 2 * width > length.max(initial=0):
                return total
            runs, width = runs + runs[(np.arange(size) + width) % size], 2 * width

    def residual_squares(self, coefs: Floats) -> Floats:
        """(S, L) weighted residual sums of squares under (S, L, d - 1) coefficients."""
        v = np.concatenate([-coefs, np.ones((*coefs.shape[:-1], 1))], axis=-1)
        image = v @ self.products
        if self.rooted:
            return np.vecdot(image, image)
        total: Floats = np.maximum(np.vecdot(image, v), 0)
        cancelled = np.vecdot(v * v, self.squares[:, None, :])
        if np.any(cancelled.sum(axis=0) > 0.1 * MAGNIFICATION * total.sum(axis=0)):
            raise ImpreciseError
        return total
