"""Reading some rows and columns of z = (1, x, y) - shift from a design, without copying it all."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from regcv.arrays import Floats, Ints
from regcv.linalg.blocks import (
    NO_COLUMN,
    BlockMatrix,
    BlockReader,
    CategoricalBlock,
    DesignMatrix,
    renumbered,
)
from regcv.linalg.rows import as_slice

Read = Callable[[Ints, Ints], Floats]  # see Rows.read


def typical_values(matrix: DesignMatrix, rows: Ints) -> Floats:
    """Return the (q,) column medians over an odd number of `rows`; 0 in categorical blocks."""
    if not isinstance(matrix, BlockMatrix):
        return np.sort(matrix[rows], axis=0)[len(rows) // 2]
    values = np.zeros(matrix.size)
    values[matrix.dense_columns] = typical_values(matrix.numbers.T, rows)
    return values


def reader(matrix: DesignMatrix, response: Floats, shift: Floats) -> Read:
    """Return a function `read(columns, rows)` that gives those entries of z = (1, x, y) - shift.

    Its result is a (columns, rows) array. The (q + 2,) `shift` must be 0 in categorical blocks.
    """
    if not isinstance(matrix, BlockMatrix):
        return partial(_read_dense, matrix.T, response, shift)
    dense = np.concatenate([[0], 1 + matrix.dense_columns, [1 + matrix.size]])
    read = partial(_read_dense, matrix.numbers, response, shift[dense])
    blocks = renumbered(matrix.blocks, np.append(1 + np.arange(matrix.size), NO_COLUMN))
    return BlockReader(read, np.arange(len(dense)), dense, blocks, len(shift))


def with_columns(read: Read, columns: Ints, values: DesignMatrix, shift: Floats) -> Read:
    """Return a reader like `read`, but with some `columns` of z replaced by `values`.

    The columns must be ascending and make up whole terms. `values` is (n, columns), unshifted.
    """
    blocks: tuple[CategoricalBlock, ...] = ()
    if isinstance(values, BlockMatrix):
        blocks = renumbered(values.blocks, np.append(columns, NO_COLUMN))
        columns, values = columns[values.dense_columns], values.numbers.T
    shifted = np.subtract(values.T, shift[columns, None], order="C")
    if not isinstance(read, BlockReader):
        return partial(_read_replaced, read, columns, shifted)
    new = {block.table.columns[0]: block for block in blocks}
    among_dense = read.dense_columns.searchsorted(columns)
    return replace(
        read,
        read_numbers=partial(_read_replaced, read.read_numbers, among_dense, shifted),
        blocks=tuple(new.get(block.table.columns[0], block) for block in read.blocks),
    )


def _read_dense(x: Floats, y: Floats, shift: Floats, columns: Ints, index: Ints) -> Floats:
    """Return z = (1, x, y) - shift as a new (columns, rows) array, where `x` is (q, n)."""
    z = np.empty((len(columns), len(index)))
    first, last = columns.searchsorted((1, len(x) + 1))
    wanted, rows = as_slice(columns[first:last] - 1), as_slice(index)
    shift, middle = shift[columns, None], slice(first, last)
    z[:first] = 1 - shift[:first]
    if last < len(columns):
        z[last] = y[rows] - shift[last]
    if isinstance(rows, slice):
        values = x[wanted, rows]
    elif isinstance(wanted, slice):  # "clip" only spares numpy a buffer
        values = x[wanted].take(index, axis=1, out=z[middle], mode="clip")
    else:
        values = x[wanted[:, None], index]
    np.subtract(values, shift[middle], out=z[middle])
    return z


def _read_replaced(
    read: Read, replaced: Ints, values: Floats, columns: Ints, index: Ints
) -> Floats:
    z = read(columns, index)
    _, here, there = np.intersect1d(columns, replaced, True, return_indices=True)
    z[here] = values[as_slice(there)].take(index, axis=1)
    return z
