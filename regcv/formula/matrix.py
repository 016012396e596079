"""Building the design matrix: dense columns, each written once in place, and categorical blocks."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from math import prod
from typing import Any

import numpy as np

from regcv.arrays import Floats, Ints, Mask
from regcv.formula.evaluation import Complete, spread
from regcv.formula.layout import Layout, Subterm
from regcv.formula.values import Levels
from regcv.linalg.blocks import BlockMatrix, CategoricalBlock, DesignMatrix, EffectTable
from regcv.linalg.coding import Coding
from regcv.linalg.rows import SPARSE_COLUMNS

_NUMBERS_A_TASK = 1 << 20  # how much of one subterm a thread fills at a time
# A subterm with many dummies but fewer numbers than this is quicker as dense columns. One with
# SPARSE_COLUMNS or more is always stored as level numbers, so that small and large partitions give
# moments of the same kind, which can be added.
_SMALLEST_BLOCK = 1 << 18


def assemble(
    layout: Layout, subterms: Sequence[Subterm], block: Complete, shares: Mapping[str, Floats] = {}
) -> DesignMatrix:
    """Build the design matrix of `subterms`, from the variables' values in `block`.

    Returns an (n, columns) array in Fortran order, or a `BlockMatrix` if some subterm has many
    dummies. `shares` gives the proportions of the known levels of some factors. In those, level
    number -1 is a new level, and gets the weighted average of the known levels' columns.
    """

    def is_block(subterm: Subterm) -> bool:
        width = subterm.stop - subterm.start
        large = width >= SPARSE_COLUMNS or width * len(block) >= _SMALLEST_BLOCK
        return large and layout.is_wide(subterm)

    if not any(map(is_block, subterms)):
        return _dense(layout, subterms, block, shares).T
    narrow, dense_columns, blocks, size = [], list[int](), [], 0
    for subterm in subterms:
        columns = range(size, size := size + subterm.stop - subterm.start)
        if is_block(subterm):
            blocks.append(_categorical(layout, subterm, block, shares, np.array(columns)))
        else:
            narrow.append(subterm)
            dense_columns += columns
    numbers = _dense(layout, narrow, block, shares)
    return BlockMatrix(numbers, np.array(dense_columns, np.intp), tuple(blocks), size)


def _categorical(
    layout: Layout, subterm: Subterm, block: Complete, shares: Mapping[str, Floats], columns: Ints
) -> CategoricalBlock:
    codes = subterm.factors
    table = EffectTable(
        columns,
        tuple(layout.shape(subterm)),
        tuple(layout.coding(subterm, code) if code in subterm.full else None for code in codes),
        tuple(shares.get(code) for code in codes),
        tuple(code for code in codes if code in subterm.full),
    )
    places, values = np.zeros(len(block), np.intp), None
    for axis, code in enumerate(codes):
        value = block[code]
        if isinstance(value, Levels):  # a new level, -1, takes the last place on its axis
            level = np.where(value.values < 0, table.axes[axis] - 1, value.values.astype(np.intp))
            places += level * prod(table.axes[:axis])
        elif values is None:
            values = value.T.copy()
        else:
            values = (value.T[:, None] * values).reshape(-1, len(block))
    return CategoricalBlock(table, places, values)


def _dense(
    layout: Layout, subterms: Sequence[Subterm], block: Complete, shares: Mapping[str, Floats]
) -> Floats:
    """Return the columns of `subterms` as a dense (columns, n) array."""
    n, table = len(block), block.table
    out = np.empty((sum(subterm.stop - subterm.start for subterm in subterms), n))
    tasks: list[Callable[[], None]] = []
    positions: list[int] = []
    targets: list[int] = []
    value_of = cache(block.__getitem__)
    at = 0
    for subterm in subterms:
        codes, width = subterm.factors, subterm.stop - subterm.start
        if len(codes) == 1 and codes[0] in block.plain:
            positions.append(block.plain[codes[0]])
            targets.append(at)
        elif width:
            parts: list[_Part] = []
            for code in codes:
                value = value_of(code)
                if isinstance(value, Levels):
                    coding = layout.coding(subterm, code)
                    column = partial(_coded_column, coding, value.values, shares.get(code))
                    parts.append((coding.width, column))
                else:
                    parts.append((value.shape[1], value.T.__getitem__))
            step = max(1, _NUMBERS_A_TASK // max(n, 1))
            tasks += [
                partial(_fill, out[at + j : at + min(j + step, width)], j, parts)
                for j in range(0, width, step)
            ]
        at += width

    def copy(tile: slice) -> None:
        for position, target in zip(positions[tile], targets[tile], strict=True):
            numbers = table.numbers(position)
            out[target] = numbers if block.rows is None else numbers.take(block.rows)

    tasks += [partial(copy, tile) for tile in table.tiles(len(positions))]
    spread(lambda task: task(), tasks, out.size)
    return out


_Part = tuple[int, Callable[[int], Floats]]  # a factor's width, and a function that gives column j


def _coded_column(coding: Coding, codes: Ints, shares: Floats | None, j: int) -> Any:
    """Return a factor's column j on each row. A new level (-1) gets the `shares`-weighted mean."""
    if shares is None:
        return coding.column(j, codes)
    by_level = coding.column(j, np.arange(coding.levels))
    return np.append(by_level, shares @ by_level).take(codes, mode="wrap")


def _fill(out: Floats, first: int, parts: list[_Part]) -> None:
    """Write a subterm's columns from number `first` on, as the rows of `out`."""
    if not parts:
        out[:] = 1.0
    for number, column in enumerate(out, start=first):
        for i, (width, column_at) in enumerate(parts):
            number, j = divmod(number, width)
            if i:
                column *= column_at(j)
            else:
                column[:] = column_at(j)


def with_missing_rows(matrix: DesignMatrix, usable: Mask) -> DesignMatrix:
    """Return the matrix lengthened to `len(usable)` rows, with NaN where `usable` is False."""

    def spread_out(values: Any, missing: float) -> Any:
        longer = np.full((*values.shape[:-1], len(usable)), missing, values.dtype)
        longer[..., usable] = values
        return longer

    if not isinstance(matrix, BlockMatrix):
        longer: Floats = spread_out(matrix.T, np.nan)
        return longer.T
    blocks = []
    for block in matrix.blocks:
        values = np.ones((1, len(matrix))) if block.values is None else block.values
        places = spread_out(block.places, 0)
        blocks.append(CategoricalBlock(block.table, places, spread_out(values, np.nan)))
    return replace(matrix, numbers=spread_out(matrix.numbers, np.nan), blocks=tuple(blocks))
