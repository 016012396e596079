"""Some rows of a design, read in batches that fit the cache so that it is never copied whole."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import NamedTuple

import numpy as np

from regcv.arrays import Floats, Ints
from regcv.linalg.blocks import NO_COLUMN, BlockReader
from regcv.linalg.crosstab import can_tabulate, cross_tabulate, entry_bound
from regcv.linalg.matrix import DenseMatrix, Matrix
from regcv.linalg.moments import Moments, RowSource, merge, triangle
from regcv.linalg.recoding import Recoding
from regcv.linalg.span import MANY_COLUMNS
from regcv.linalg.sparse_moments import SparseMoments, refuse_dense_products
from regcv.runtime import checkpoint, parallel

BATCH_SIZE = 2**18  # numbers read at a time
# With this many columns in one categorical block, moments list only the entries that are not zero.
SPARSE_COLUMNS = 200
# The most cells for which moments get a `RowSource`, whose indicators take cells² numbers.
_TRACEABLE_CELLS = 512


def stable_order(labels: Ints, count: int) -> Ints:
    """Return the stable argsort of labels from 0 to `count`, narrowed to get a radix sort."""
    return np.argsort(labels.astype(np.min_scalar_type(count), copy=False), kind="stable")


def as_slice(positions: Ints) -> slice | Ints:
    """The positions, as a slice if they are consecutive, since indexing by one copies nothing."""
    if not len(positions) or positions[-1] - positions[0] != len(positions) - 1:
        return positions
    ascending = (positions[1:] > positions[:-1]).all()
    return slice(positions[0], positions[-1] + 1) if ascending else positions


def runs_of(values: Ints) -> Iterator[slice]:
    """A slice for each run of equal values."""
    edges = [0, *(np.flatnonzero(np.diff(values)) + 1).tolist(), len(values)]
    return map(slice, edges[:-1], edges[1:]) if len(values) else iter(())


class Footprint(NamedTuple):
    """The memory that a design needs, counted in floating-point numbers."""

    row: int  # for each row
    moments: int  # for the moments of one cell, at most
    sparse: bool  # whether those moments are sparse


@dataclass(frozen=True, eq=False)
class Rows:
    """Rows `index` of a design, as the d columns z = (1, x, y) - shift.

    The fields that start with `all_`, and `places`, cover all n rows of the design.
    """

    # `read(columns, rows)` returns k ascending columns of z on m rows, as a new (k, m) array. If it
    # is a `BlockReader`, terms with many levels can also be read as level numbers.
    read: Callable[[Ints, Ints], Floats]
    index: Ints
    all_weights: Floats | None
    places: Ints  # (factors, n) where each row's level of each factor is in a tally
    levels: int  # of all factors together
    shift: Floats
    spread: Floats | None = None  # (d,) the columns' variances before effects were absorbed
    all_offsets: Floats | None = None  # added to a likelihood's linear predictor
    stays_in_memory: bool = True  # False for a partition, which its moments must not keep alive
    unabsorbed: Rows | None = None  # these columns before effects were removed; use `at` on it

    def __len__(self) -> int:
        return len(self.index)

    def at(self, index: Ints) -> Rows:
        """Return the rows at positions `index` of the whole design, not of the present rows."""
        return replace(self, index=index)

    def only(self, columns: Ints) -> Rows:
        """Return the same rows with just these `columns` of z, which must be ascending."""
        read = self.read
        return replace(
            self,
            read=read.only(columns)
            if isinstance(read, BlockReader)
            else lambda some, index: read(columns[some], index),
            shift=self.shift[columns],
            spread=None if self.spread is None else self.spread[columns],
            unabsorbed=None if self.unabsorbed is None else self.unabsorbed.only(columns),
        )

    def transformed(self, recoding: Recoding) -> Rows:
        """Return the same rows with the recoded columns z T. Call this before absorbing effects."""
        assert self.spread is None or not recoding.terms

        def read(columns: Ints, index: Ints) -> Floats:
            if not recoding.terms:
                z = self.read(columns, index)
                z[~recoding.kept[columns]] = 0
                return z
            return recoding.columns(self.at(index).dense().T).T[columns]

        spread = None if self.spread is None else self.spread * recoding.kept
        rows = replace(self, read=read, shift=recoding.columns(self.shift), spread=spread)
        if isinstance(self.read, BlockReader) and not recoding.terms:
            new = np.where(
                np.append(recoding.kept, False), np.arange(self.read.size + 1), NO_COLUMN
            )
            return replace(rows, read=self.read.renumbered(new, self.read.size))
        return rows

    def reweighted(self, weights: Floats) -> Rows:
        """The same rows, none of which may occur twice, with these weights in place of theirs."""
        by_position = np.zeros(self.index.max(initial=-1) + 1)
        by_position[self.index] = weights
        return replace(self, all_weights=by_position)

    @property
    def width(self) -> int:
        """How many numbers `matrix` holds for each row."""
        return self.read.width if isinstance(self.read, BlockReader) else len(self.shift)

    @property
    def weights(self) -> Floats:
        return np.ones(len(self)) if self.all_weights is None else self.all_weights[self.index]

    def batches(self, least: int = 256, width: int | None = None) -> Iterator[Rows]:
        """Yield the rows in batches that fit the processor's cache, and hold `least` or more.

        `width` is how many numbers the caller needs for each row, by default d. The last batch may
        be shorter.
        """
        step = max(BATCH_SIZE // (width or len(self.shift)), least)
        for start in range(0, len(self), step):
            checkpoint()
            yield self.at(self.index[start : start + step])

    def dense(self) -> Floats:
        """z as a new (d, m) array. This is for a batch of rows, or for few columns."""
        return self.read(np.arange(len(self.shift)), self.index)

    def matrix(self) -> Matrix:
        """Return a copy of z as a `Matrix`, with factors of many levels left as level numbers."""
        if isinstance(self.read, BlockReader):
            return self.read.matrix(self.index)
        return DenseMatrix(self.dense())

    def times(self, coefs: Floats) -> Floats:
        """Return zᵀb for each row and each of L coefficient vectors b, as an (L, m) array.

        `coefs` is (L, d), or (L, d - 1) to leave out the response.
        """
        rows = self.only(np.arange(coefs.shape[1])) if coefs.shape[1] < len(self.shift) else self
        product, start = np.empty((len(coefs), len(self))), 0
        for batch in rows.batches(width=rows.width + len(coefs)):
            product[:, start : start + len(batch)] = batch.matrix().times(coefs)
            start += len(batch)
        return product

    def offset(self) -> Floats | None:
        return None if self.all_offsets is None else self.all_offsets[self.index]

    def response(self) -> Floats:
        """Return the (m,) response less its shift, which is the last column of z."""
        return self.read(np.array([len(self.shift) - 1]), self.index)[0]

    def weighted(self) -> Floats:
        """Return z as a (d, m) array, with each observation times the square root of its weight."""
        z = self.dense()
        if self.all_weights is not None:
            z *= np.sqrt(self.weights)
        return z

    def tally(self, cells: Ints | None = None, count: int = 1) -> Floats:
        """Count the rows and total their weights in each cell, overall and at each factor level.

        Returns (count, 2, 1 + levels): counts and then weights, each with the overall total first.
        `cells` has the cell of each row. Rows in cell `count` are skipped.
        """
        cells = np.zeros(len(self), np.intp) if cells is None else cells.astype(np.intp)
        width, step = 1 + self.levels, max(BATCH_SIZE // max(len(self), 1), 1)

        def total(weights: Floats | None) -> Floats:
            sums = np.zeros((count + 1, width))
            sums[:, 0] = np.bincount(cells, weights, count + 1)
            for first in range(0, len(self.places), step):
                keys = cells * width + self.places[first : first + step].take(self.index, axis=1)
                repeated = None if weights is None else np.tile(weights, len(keys))
                sums += np.bincount(keys.ravel(), repeated, sums.size).reshape(sums.shape)
            return sums[:count]

        rows = total(None)
        return np.stack([rows, rows if self.all_weights is None else total(self.weights)], axis=1)

    def as_root(self) -> Moments:
        """Return the moments in factored form A = F Fᵀ, with the weighted rows themselves as F.

        This takes less memory than A when there are more columns than rows.
        """
        return Moments(self.weighted()[None], True, self.tally(), self.shift, self.spread)

    @property
    def has_sparse_moments(self) -> bool:
        """Whether `moments` lists only the cross-products that are not zero, unless rooted."""
        read = self.read
        if not isinstance(read, BlockReader) or not can_tabulate(read):
            return False
        return max(len(block.table.columns) for block in read.blocks) >= SPARSE_COLUMNS

    def footprint(self, n: int) -> Footprint:
        """The memory that a design with these columns and n rows takes."""
        size, sparse = len(self.shift) ** 2, self.has_sparse_moments
        if sparse and isinstance(self.read, BlockReader):
            size = entry_bound(self.read, n)
        return Footprint(self.width, size + 2 * (1 + self.levels), sparse)

    def moments(self, rooted: bool, cells: Ints | None = None, count: int = 1) -> Moments:
        """The moments of each of `count` cells, from one pass over the rows.

        `cells` has the cell of each row. Rows in cell `count` are skipped.
        """
        d, read = len(self.shift), self.read
        # Only terms stored as level numbers can have too many columns for dense cross-products.
        if isinstance(read, BlockReader) and (rooted or not self.has_sparse_moments):
            refuse_dense_products(count, d)
        tally = self.tally(cells, count)
        labels = np.zeros(len(self), np.uint8) if cells is None else cells
        source = None
        if d >= MANY_COLUMNS and count <= _TRACEABLE_CELLS and self.stays_in_memory:
            source = RowSource(partial(self._products_with, labels), np.eye(count)[:, None])
        if rooted or not isinstance(read, BlockReader) or not can_tabulate(read):
            products = self._dense_products(rooted, labels, count)
            return Moments(products, rooted, tally, self.shift, self.spread, source)
        inside = labels < count
        rows, labels = self.at(self.index[inside]), labels[inside]
        numbers = replace(rows.only(read.dense_columns), read=read.read_dense)
        pattern, values = cross_tabulate(
            read,
            rows.index,
            None if self.all_weights is None else rows.weights,
            labels.astype(np.intp),
            numbers._dense_products(False, labels, count),
        )
        moments = SparseMoments(pattern, values[:, None], tally, self.shift, source)
        return moments if self.has_sparse_moments else moments.dense()

    def _products_with(self, labels: Ints, cells: Floats, vectors: Floats) -> tuple[Floats, Floats]:
        """Return Σ w (zᵀv)² and A v for each of the (t, d) `vectors` v, from the rows themselves.

        `labels` gives each row's cell, and only cells marked 1 in `cells` are read.
        """
        rows = self.at(self.index[np.append(cells > 0, False)[labels]])
        squares, products = np.zeros(len(vectors)), np.zeros(vectors.shape)
        for batch in rows.batches(len(self.shift), self.width + len(vectors)):
            matrix = batch.matrix()
            combined = matrix.times(vectors)
            weighted = combined * batch.weights
            squares += np.vecdot(weighted, combined)
            products += matrix.transpose_times(weighted)
        return squares, products

    def _dense_products(self, rooted: bool, labels: Ints, count: int) -> Floats:
        """(count, d, d) each cell's cross-products, or their root."""
        d = len(self.shift)
        # Each thread sums a stripe of the rows. The stripes depend on the data alone, so the sums
        # do not depend on the number of threads. There are few enough that their totals, and the
        # long batches that many cells need, take little memory beside the rows.
        stripes = int(
            np.clip(len(self) * d * d >> 27, 1, np.clip(len(self) // (16 * count * d), 2, 8))
        )
        edges = np.linspace(0, len(self), stripes + 1).astype(int)
        least = min(min(5 * d, 1024) * count, max(len(self) // 4, 4 * BATCH_SIZE // d))

        def stripe(part: slice) -> Floats:
            total, start = np.zeros((count, d, d)), part.start
            for batch in self.at(self.index[part]).batches(least):
                batch._accumulate(total, labels[start : start + len(batch)], rooted)
                start += len(batch)
            return total

        parts = parallel(stripe, map(slice, edges[:-1], edges[1:]))
        return reduce(partial(merge, rooted=rooted), parts)

    def _accumulate(self, total: Floats, labels: Ints, rooted: bool) -> None:
        """Merge these rows, whose cells are `labels`, into the (count, d, d) `total`."""
        # Cells of equal size lie side by side, so that one call multiplies them all.
        count, d, _ = total.shape
        sizes = np.bincount(labels, minlength=count + 1)[:count]
        (cells,) = np.nonzero(sizes)
        cells = cells[np.argsort(sizes[cells], kind="stable")]
        place = np.full(count + 1, len(cells))
        place[cells] = np.arange(len(cells))
        order = stable_order(place[labels], len(cells))[: sizes.sum()]
        sorted_rows, start = self.at(self.index[order]).weighted(), 0
        for run in runs_of(sizes[cells]):
            alike, size = cells[run], sizes[cells[run.start]]
            stop = start + len(alike) * size
            z = sorted_rows[:, start:stop].reshape(d, len(alike), size).swapaxes(0, 1)
            if rooted:
                total[alike] = triangle(np.concatenate([total[alike], z], axis=-1))
            else:
                for cell, product in zip(alike, z @ z.mT, strict=True):
                    total[cell] += product
            start = stop
