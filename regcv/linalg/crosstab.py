"""The cross-products of dummies, for every cell of the data in one pass.

The cross-products of two factors' dummies are their cross-tabulation, and those of a factor with a
number are sums by level. Neither needs the dummies. Most pairs of levels never occur together, so
only the entries that do occur are listed.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np

from regcv.arrays import Floats, Ints
from regcv.linalg.blocks import NO_COLUMN, BlockReader, CategoricalBlock, are_dummies
from regcv.runtime import cached_property, checkpoint


@dataclass(frozen=True, eq=False)
class Pattern:
    """The positions of the entries that are stored for a sparse symmetric matrix.

    Columns at different levels of the same factors share no row. So the terms of one set of
    factors, such as g and g:x, have block-diagonal cross-products. `diagonal_sets` has a
    (combinations of levels, terms) table of columns for each such set, with NO_COLUMN for a gap.
    """

    first: Ints
    second: Ints
    size: int
    diagonal_sets: tuple[Ints, ...]

    @cached_property
    def on_diagonal(self) -> Ints:
        return np.flatnonzero(self.first == self.second)

    @cached_property
    def in_first_column(self) -> Ints:
        return np.flatnonzero(self.second == 0)

    @cached_property
    def _numbered(self) -> Any:
        """A CSR array in which each stored entry holds its own index in `first` and `second`."""
        from scipy import sparse

        (off,) = np.nonzero(self.first != self.second)
        rows = np.concatenate([self.first, self.second[off]], dtype=np.int32)
        columns = np.concatenate([self.second, self.first[off]], dtype=np.int32)
        numbers = np.concatenate([np.arange(len(self.first)), off])
        return sparse.csc_array((numbers, (rows, columns)), (self.size,) * 2).T

    def matrix(self, values: Floats, rows: Ints | None = None) -> Any:
        """The symmetric matrix with these entries, or some of its rows, as a scipy CSR array."""
        numbered = self._numbered if rows is None else self._numbered[rows]
        parts = values.take(numbered.data), numbered.indices, numbered.indptr
        return type(numbered)(parts, numbered.shape)

    def dense(self, values: Floats) -> Floats:
        """Turn (..., entries) stored values into dense (..., size, size) symmetric matrices."""
        matrices = np.zeros((*values.shape[:-1], self.size, self.size))
        matrices[..., self.first, self.second] = matrices[..., self.second, self.first] = values
        return matrices

    def union(self, other: Pattern) -> tuple[Pattern, Ints, Ints]:
        """Return the union of two patterns, and the indices in it of each one's entries."""
        keys = [p.first.astype(np.int64) * self.size + p.second for p in (self, other)]
        both, where = np.unique(np.concatenate(keys), return_inverse=True)
        pattern = Pattern(both // self.size, both % self.size, self.size, self.diagonal_sets)
        return pattern, where[: len(self.first)], where[len(self.first) :]


def can_tabulate(reader: BlockReader) -> bool:
    """Whether the design has terms stored as level numbers, and all are coded by dummies."""
    return bool(reader.blocks) and are_dummies(reader.blocks)


def entry_bound(reader: BlockReader, n: int) -> int:
    """Return an upper bound on the number of cross-products that are stored for n rows."""
    terms = [(len(b.table.columns), len(b.table.offsets)) for b in reader.blocks]
    total = reader.size * len(reader.numbers)
    for i, (width, entries) in enumerate(terms):
        total += width * entries + sum(min(width * w, n * entries * e) for w, e in terms[:i])
    return total


def cross_tabulate(
    reader: BlockReader,
    index: Ints,
    weights: Floats | None,
    cells: Ints,
    dense_products: Floats,
) -> tuple[Pattern, Floats]:
    """Compute the sparse cross-products of rows `index`, separately for each of `count` cells.

    Returns the `Pattern` of stored entries and their (count, entries) values. `weights` and `cells`
    have a value for each of those rows. `dense_products` is (count, k, k), and has the
    cross-products of the k dense columns with each other.
    """
    count, dense = len(dense_products), reader.dense_columns
    lower = np.tril_indices(len(dense))
    pieces = [(dense[lower[0]], dense[lower[1]], dense_products[:, lower[0], lower[1]])]
    entries = [
        entry for block in reader.blocks for entry in _entries(block.at(index), cells, count)
    ]
    weighted = [_product(entry.values, weights) for entry in entries]
    for j, column in enumerate(dense):
        checkpoint()
        numbers = reader.read_numbers(reader.numbers[j : j + 1], index)[0]
        for entry, values in zip(entries, weighted, strict=True):
            sums = entry.sums(numbers if values is None else numbers * values)
            pieces.append((entry.columns, np.full(len(entry.columns), column), sums))
    for i, (entry, values) in enumerate(zip(entries, weighted, strict=True)):
        pieces.append((entry.columns, entry.columns, entry.sums(_product(values, entry.values))))
        for other in entries[:i]:
            checkpoint()
            pieces.append(_crossed(entry, other, _product(values, other.values), cells))
    a, b, products = (np.concatenate(part, axis=-1) for part in zip(*pieces, strict=True))
    sets = _diagonal_sets(reader.blocks)
    return Pattern(np.maximum(a, b), np.minimum(a, b), reader.size, sets), products


@dataclass(frozen=True, eq=False)
class _Entry:
    """A set of columns, such as one factor's dummies, with at most one nonzero value in a row."""

    columns: Ints
    codes: Ints  # (m,) each row's position in `columns`, or one past the end for none
    values: Floats | None  # (m,) its value there, or None for 1
    keys: Ints  # (m,) its cell and code as one number
    count: int  # of cells

    def sums(self, values: Floats | None) -> Floats:
        """(count, columns) the sums of `values` over the rows of each cell and column."""
        width = len(self.columns) + 1
        sums = np.bincount(self.keys, values, self.count * width)
        return sums.reshape(-1, width)[:, :-1].astype(float)


def _entries(block: CategoricalBlock, cells: Ints, count: int) -> Iterator[_Entry]:
    for places, (found, values) in zip(_places(block).T, block.entries(), strict=True):
        columns = block.table.column_at(places)
        used = columns != NO_COLUMN
        width = np.count_nonzero(used)
        code_at = np.full(prod(block.table.axes), width)
        code_at[places[used]] = np.arange(width)
        codes = code_at.take(found)
        yield _Entry(columns[used], codes, values, cells * (width + 1) + codes, count)


def _crossed(a: _Entry, b: _Entry, values: Floats | None, cells: Ints) -> tuple[Ints, Ints, Floats]:
    """Cross-tabulate two sets of dummies, for the pairs of columns that share a row.

    Returns each pair's column in `a`, its column in `b`, and the (cells, pairs) sums of `values`.
    """
    width = len(b.columns) + 1
    keys, possible = a.codes * width + b.codes, (len(a.columns) + 1) * width
    if possible <= 8 * len(keys):  # a table of all pairs is quicker than sorting
        occurs = np.zeros(possible, bool)
        occurs[keys] = True
        (pairs,), number = np.nonzero(occurs), np.empty(possible, np.int32)
        number[pairs] = np.arange(len(pairs))
        pair: Ints = number.take(keys)
    else:
        pairs, pair = np.unique(keys, return_inverse=True)
    sums = np.bincount(cells * len(pairs) + pair, values, a.count * len(pairs))
    i, j = np.divmod(pairs, width)
    (real,) = np.nonzero((i < len(a.columns)) & (j < len(b.columns)))
    products = sums.reshape(a.count, -1).take(real, axis=1).astype(float, copy=False)
    return a.columns[i[real]], b.columns[j[real]], products


def _product(a: Floats | None, b: Floats | None) -> Floats | None:
    return a if b is None else b if a is None else a * b


def _places(block: CategoricalBlock) -> Ints:
    """Return the positions in a block's table, as (combinations of levels, numeric columns)."""
    table = block.table
    places = np.arange(prod(table.axes)).reshape(table.axes, order="F")
    first = places[tuple(0 if coding is None else slice(None) for coding in table.codings)]
    return np.add.outer(first.transpose(np.argsort(table.factors)).ravel(), table.offsets)


def _diagonal_sets(blocks: tuple[CategoricalBlock, ...]) -> tuple[Ints, ...]:
    tables: dict[frozenset[str], list[Ints]] = {}
    for block in sorted(blocks, key=lambda block: block.table.columns.max()):
        same = tables.setdefault(frozenset(block.table.factors), [])
        same.append(block.table.column_at(_places(block)))
    return tuple(np.hstack(same) for same in tables.values())
