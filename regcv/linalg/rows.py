"""Some rows of a design, read in cache-sized chunks so that the design is never copied whole."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from regcv.arrays import Floats, Ints
from regcv.linalg.matrix import DenseMatrix, Matrix
from regcv.linalg.moments import Moments, merge, triangle
from regcv.linalg.recoding import Recoding
from regcv.runtime import checkpoint, parallel

BATCH_SIZE = 2**18  # numbers read at a time


def stable_order(labels: Ints, count: int) -> Ints:
    """The order that sorts labels below `count`. Narrow integers get numpy's radix sort."""
    return np.argsort(labels.astype(np.min_scalar_type(count), copy=False), kind="stable")


def as_slice(positions: Ints) -> slice | Ints:
    """The positions, as a slice if they are consecutive: that index copies nothing."""
    if not len(positions) or positions[-1] - positions[0] != len(positions) - 1:
        return positions
    ascending = (positions[1:] > positions[:-1]).all()
    return slice(positions[0], positions[-1] + 1) if ascending else positions


def runs_of(values: Ints) -> Iterator[slice]:
    """The runs of equal values."""
    edges = [0, *(np.flatnonzero(np.diff(values)) + 1).tolist(), len(values)]
    return map(slice, edges[:-1], edges[1:]) if len(values) else iter(())


@dataclass(frozen=True, eq=False)
class Rows:
    """Rows `index` of a design, as z = (1, x, y) - shift."""

    read: Callable[[Ints, Ints], Floats]  # k ascending columns of z, m rows -> a new (k, m) array
    index: Ints
    all_weights: Floats | None  # by position, like `places`
    places: Ints  # (factors, n) where each row's level of each factor is in a tally
    levels: int  # of all factors together
    shift: Floats
    spread: Floats | None = None  # see Moments
    all_offsets: Floats | None = None  # by position; added to a likelihood's linear predictor

    def __len__(self) -> int:
        return len(self.index)

    def at(self, index: Ints) -> Rows:
        return replace(self, index=index)

    def only(self, columns: Ints) -> Rows:
        """The same rows with some columns of z, ascending. The others are never read."""
        return replace(
            self,
            read=lambda some, index: self.read(columns[some], index),
            shift=self.shift[columns],
            spread=None if self.spread is None else self.spread[columns],
        )

    def transformed(self, recoding: Recoding) -> Rows:
        """The same rows with the columns z T. Effects are to be absorbed after this, not before."""
        assert self.spread is None or not recoding.terms

        def read(columns: Ints, index: Ints) -> Floats:
            if not recoding.terms:
                z = self.read(columns, index)
                z[~recoding.kept[columns]] = 0
                return z
            return recoding.columns(self.at(index).dense().T).T[columns]

        spread = None if self.spread is None else self.spread * recoding.kept
        return replace(self, read=read, shift=recoding.columns(self.shift), spread=spread)

    def reweighted(self, weights: Floats) -> Rows:
        """The same rows, none of which may occur twice, with these weights in place of theirs."""
        by_position = np.zeros(self.index.max(initial=-1) + 1)
        by_position[self.index] = weights
        return replace(self, all_weights=by_position)

    @property
    def width(self) -> int:
        """How many numbers `matrix` holds for each row."""
        return len(self.shift)

    @property
    def weights(self) -> Floats:
        return np.ones(len(self)) if self.all_weights is None else self.all_weights[self.index]

    def batches(self, least: int = 256) -> Iterator[Rows]:
        step = max(BATCH_SIZE // len(self.shift), least)
        for start in range(0, len(self), step):
            checkpoint()
            yield self.at(self.index[start : start + step])

    def dense(self) -> Floats:
        return self.read(np.arange(len(self.shift)), self.index)

    def matrix(self) -> Matrix:
        return DenseMatrix(self.dense())

    def offset(self) -> Floats | None:
        return None if self.all_offsets is None else self.all_offsets[self.index]

    def response(self) -> Floats:
        return self.read(np.array([len(self.shift) - 1]), self.index)[0]

    def weighted(self) -> Floats:
        z = self.dense()
        if self.all_weights is not None:
            z *= np.sqrt(self.weights)
        return z

    def tally(self, cells: Ints | None = None, count: int = 1) -> Floats:
        """(count, 2, 1 + levels), as in Moments. Rows in cell `count` are not tallied."""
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
        """The rows themselves as a root of their moments: the smaller form when p > n."""
        return Moments(self.weighted()[None], True, self.tally(), self.shift, self.spread)

    def moments(self, rooted: bool, cells: Ints | None = None, count: int = 1) -> Moments:
        """The moments of each of `count` cells in one pass. Rows in cell `count` are skipped."""
        d = len(self.shift)
        labels = np.zeros(len(self), np.uint8) if cells is None else cells
        # The stripes depend on the data alone, so the sums do not depend on the thread count.
        # Their totals, and the long chunks that many cells need, stay small beside the rows.
        stripes = int(
            np.clip(len(self) * d * d >> 27, 1, np.clip(len(self) // (16 * count * d), 2, 8))
        )
        edges = np.linspace(0, len(self), stripes + 1).astype(int)
        least = min(min(5 * d, 1024) * count, max(len(self) // 4, 4 * BATCH_SIZE // d))

        def stripe(part: slice) -> Floats:
            total, start = np.zeros((count, d, d)), part.start
            for chunk in self.at(self.index[part]).batches(least):
                chunk._accumulate(total, labels[start : start + len(chunk)], rooted)
                start += len(chunk)
            return total

        parts = parallel(stripe, map(slice, edges[:-1], edges[1:]))
        products = reduce(lambda a, b: merge(a, b, rooted), parts)
        return Moments(products, rooted, self.tally(cells, count), self.shift, self.spread)

    def _accumulate(self, total: Floats, labels: Ints, rooted: bool) -> None:
        # Cells of equal size lie side by side, so that one call multiplies them all.
        count, d, _ = total.shape
        sizes = np.bincount(labels, minlength=count + 1)[:count]
        (cells,) = np.nonzero(sizes)
        cells = cells[np.argsort(sizes[cells], kind="stable")]
        place = np.full(count + 1, len(cells))
        place[cells] = np.arange(len(cells))
        order = stable_order(place[labels], len(cells))[: sizes.sum()]
        chunk, start = self.at(self.index[order]).weighted(), 0
        for run in runs_of(sizes[cells]):
            alike, size = cells[run], sizes[cells[run.start]]
            stop = start + len(alike) * size
            z = chunk[:, start:stop].reshape(d, len(alike), size).swapaxes(0, 1)
            if rooted:
                total[alike] = triangle(np.concatenate([total[alike], z], axis=-1))
            else:
                for cell, product in zip(alike, z @ z.mT, strict=True):
                    total[cell] += product
            start = stop
