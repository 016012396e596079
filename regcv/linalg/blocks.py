"""A design matrix in which terms with many levels are stored as level numbers, not as columns.

A term such as C(g), C(a):C(b) or C(g):x has a *table* of effects, with an entry for each
combination of levels and each numeric column that multiplies them. A *place* is a position in the
flattened table. To compute X b, the coefficients b are turned into the table and each row looks up
its effect. To compute Xᵀ v, the values v are summed by place. Both cost about as much as one dense
column, however many levels there are.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from math import prod
from typing import Any

import numpy as np

from regcv.arrays import Floats, Ints
from regcv.errors import RegcvError
from regcv.linalg.coding import Coding, Contrast, Dummies, along_factors
from regcv.linalg.matrix import DenseMatrix
from regcv.runtime import cached_property

MAX_DENSE = 2**28  # numbers (2 GB) in a dense copy of a design that has categorical blocks

NO_COLUMN = -1

_MANY_VECTORS = 16  # from this many, a sparse product is quicker than looking each one up


@dataclass(frozen=True, eq=False)
class EffectTable:
    """The map from a term's coefficients to its effect at each combination of levels.

    The table of effects has an axis for each factor. It is stored flat, with the first factor
    changing fastest, and a position in it is called a place.
    """

    columns: Ints  # where each of the term's columns is in the matrix, or NO_COLUMN if left out
    shape: tuple[int, ...]  # how many columns each factor has
    codings: tuple[Coding | None, ...]  # None for a numeric factor
    # For a factor that may have new levels, the proportion of each known level, and otherwise None.
    # Its axis then has one more place, whose effect is the weighted mean of the known effects.
    shares: tuple[Floats | None, ...]
    factors: tuple[str, ...]  # the names of the categorical factors, in the order of their axes

    @cached_property
    def axes(self) -> tuple[int, ...]:
        """The length of each factor's axis in the table."""
        return tuple(
            width if coding is None else coding.levels + (shares is not None)
            for width, coding, shares in zip(self.shape, self.codings, self.shares, strict=True)
        )

    @cached_property
    def offsets(self) -> Ints:
        """For each numeric column, how far its place lies past that of the first numeric column."""
        offsets = np.zeros(1, np.intp)
        for axis, coding in enumerate(self.codings):
            if coding is None:
                steps = np.arange(self.axes[axis]) * prod(self.axes[:axis])
                offsets = np.add.outer(steps, offsets).ravel()
        return offsets

    @cached_property
    def has_dummies(self) -> bool:
        """Whether the term is coded by dummies, so that each place matches at most one column."""
        plain = all(coding is None or isinstance(coding, Dummies) for coding in self.codings)
        return plain and all(shares is None for shares in self.shares)

    def column_at(self, places: Ints) -> Ints:
        """Return the matrix column of each of `places`, or NO_COLUMN. This needs `has_dummies`."""
        return self._column_by_place.take(places)

    @cached_property
    def _column_by_place(self) -> Ints:
        return self.effects((self.columns + 1).astype(float)).astype(np.intp) - 1

    def effects(self, coefs: Floats) -> Floats:
        """Turn the term's (..., columns) coefficients into its (..., places) table of effects."""
        return along_factors(self._maps(_effects), self.shape, coefs)

    def column_sums(self, by_place: Floats) -> Floats:
        """Turn (..., places) sums of some values v into Xᵀ v, (..., columns), for this term."""
        return along_factors(self._maps(_column_sums), self.axes, by_place)

    def _maps(self, function: Callable[[Coding, Floats | None, Floats], Floats]) -> list[Any]:
        pairs = zip(self.codings, self.shares, strict=True)
        return [coding and partial(function, coding, shares) for coding, shares in pairs]


def _effects(coding: Coding, shares: Floats | None, coefs: Floats) -> Floats:
    effects = coding.effects(coefs)
    if shares is None:
        return effects
    return np.concatenate([effects, (effects @ shares)[..., None]], axis=-1)


def _column_sums(coding: Coding, shares: Floats | None, sums: Floats) -> Floats:
    return coding.column_sums(sums if shares is None else sums[..., :-1] + sums[..., -1:] * shares)


@dataclass(frozen=True, eq=False)
class CategoricalBlock:
    """One term of the design on m rows, stored as each row's position in a table of effects."""

    table: EffectTable
    places: Ints  # (m,) the place of each row's levels in the table
    values: Floats | None  # (numeric columns, m) what multiplies the effects, or None for 1

    def entries(self) -> Iterator[tuple[Ints, Floats | None]]:
        """Yield for each numeric column the (m,) table positions and (m,) values, or None for 1."""
        for j, offset in enumerate(self.table.offsets):
            places = self.places + offset if offset else self.places
            yield places, None if self.values is None else self.values[j]

    def at(self, rows: Ints | slice) -> CategoricalBlock:
        values = None if self.values is None else self.values[:, rows]
        return CategoricalBlock(self.table, self.places[rows], values)

    def renumbered(self, new: Ints) -> CategoricalBlock:
        """The block with column j moved to `new[j]`. `new` ends with an extra NO_COLUMN."""
        return replace(self, table=replace(self.table, columns=new[self.table.columns]))


@dataclass(frozen=True, eq=False)
class BlockMatrix:
    """A design matrix of m rows and `size` columns, with some terms stored as level numbers.

    It has the methods of `Matrix`, and can be indexed like an (m, size) array. A column that
    belongs neither to `dense_columns` nor to a block is zero.
    """

    numbers: Floats  # (k, m) the dense columns
    dense_columns: Ints  # (k,) where they are in the matrix
    blocks: tuple[CategoricalBlock, ...]
    size: int

    @property
    def shape(self) -> tuple[int, int]:
        return len(self), self.size

    def __len__(self) -> int:
        return self.numbers.shape[1]

    def times(self, coefs: Floats) -> Floats:
        """X b for each of (S, size) vectors b, as a new (S, m) array."""
        if len(coefs) >= _MANY_VECTORS and self.blocks and are_dummies(self.blocks):
            by_column = np.ascontiguousarray(coefs.T)
            by_row: Floats = self._dummies() @ by_column
            by_row += self.numbers.T @ by_column[self.dense_columns]
            return by_row.T
        product = coefs[:, self.dense_columns] @ self.numbers
        padded = np.column_stack([coefs, np.zeros(len(coefs))])  # NO_COLUMN reads the zero
        for block in self.blocks:
            effects = block.table.effects(padded[:, block.table.columns])
            for places, values in block.entries():
                found = effects.take(places, axis=1)
                product += found if values is None else np.multiply(found, values, out=found)
        return product

    def compressed(self) -> Any:
        """Return the matrix as a scipy CSR array. All its blocks must be coded by dummies."""
        from scipy import sparse

        count = len(self.dense_columns)
        columns, starts = np.tile(self.dense_columns, len(self)), np.arange(len(self) + 1) * count
        dense = sparse.csr_array((self.numbers.T.ravel(), columns, starts), self.shape)
        return dense + self._dummies()

    def _dummies(self) -> Any:
        """The blocks alone, as an (m, size) scipy array of compressed rows."""
        from scipy import sparse

        entries = [(b.table, *entry) for b in self.blocks for entry in b.entries()]
        columns = np.transpose([table.column_at(places) for table, places, _ in entries])
        values = np.transpose([np.ones(len(self)) if v is None else v for _, _, v in entries])
        values *= columns != NO_COLUMN
        starts = np.arange(len(self) + 1) * len(entries)
        return sparse.csr_array((values.ravel(), columns.ravel().clip(0), starts), self.shape)

    def transpose_times(self, values: Floats) -> Floats:
        """Xᵀ v for each of (S, m) vectors v, as a new (S, size) array."""
        sums = np.zeros((len(values), self.size + 1))
        sums[:, self.dense_columns] = values @ self.numbers.T
        for block in self.blocks:
            by_place = np.zeros((len(values), prod(block.table.axes)))
            for places, numbers in block.entries():
                for total, v in zip(by_place, values, strict=True):
                    total += np.bincount(places, v if numbers is None else v * numbers, len(total))
            sums[:, block.table.columns] = block.table.column_sums(by_place)
        return sums[:, :-1]

    def largest(self) -> Floats:
        """Return an upper bound on the absolute values in each column, of shape (size,)."""
        bounds = np.zeros(self.size + 1)
        bounds[self.dense_columns] = DenseMatrix(self.numbers).largest()
        for block in self.blocks:
            table = block.table
            contrasts = [c.matrix for c in table.codings if isinstance(c, Contrast)]
            factors = contrasts if block.values is None else [*contrasts, block.values]
            bounds[table.columns] = prod(np.abs(values).max() for values in factors)
        return bounds[:-1]

    def columns(self) -> Floats:
        """The columns as the rows of a new (size, m) array. All dense copies come from here."""
        if len(self) * self.size > MAX_DENSE:
            raise RegcvError(
                f"This needs the design as a dense matrix of {len(self):,} rows and {self.size:,} "
                f"columns ({len(self) * self.size * 8e-9:,.1f} GB), past the limit of "
                f"{MAX_DENSE * 8e-9:.1f} GB. Pass the factor with the most levels as absorb=, "
                "which leaves its columns out of the matrix."
            )
        dense, rows = np.zeros((self.size + 1, len(self))), np.arange(len(self))
        dense[self.dense_columns] = self.numbers
        for block in self.blocks:
            table = block.table
            if table.has_dummies:
                for places, values in block.entries():
                    dense[table.column_at(places), rows] = 1 if values is None else values
                continue
            step = 1 + 2**20 // prod(table.axes)
            for part in (slice(i, i + step) for i in range(0, len(self), step)):
                by_place = np.zeros((len(rows[part]), prod(table.axes)))
                for places, values in block.at(part).entries():
                    by_place[rows[: len(places)], places] = 1 if values is None else values
                dense[table.columns, part] = table.column_sums(by_place).T
        return dense[:-1]

    def at(self, rows: Ints | slice) -> BlockMatrix:
        blocks = tuple(block.at(rows) for block in self.blocks)
        return replace(self, numbers=self.numbers[:, rows], blocks=blocks)

    def only(self, columns: Ints) -> BlockMatrix:
        """Return the matrix of just these `columns`, in this order. None may be listed twice."""
        new = new_numbers(columns, self.size)
        kept = new[self.dense_columns] != NO_COLUMN
        blocks = renumbered(self.blocks, new)
        return BlockMatrix(self.numbers[kept], new[self.dense_columns[kept]], blocks, len(columns))

    def __matmul__(self, coefs: Floats) -> Floats:
        return self.times(coefs[None])[0] if coefs.ndim == 1 else self.times(coefs.T).T

    def __sub__(self, origin: Floats) -> BlockMatrix:
        """Subtract the (size,) `origin` from each row. It must be 0 in the categorical columns."""
        assert np.count_nonzero(origin) == np.count_nonzero(origin[self.dense_columns])
        return replace(self, numbers=self.numbers - origin[self.dense_columns, None])

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Floats:
        return self.columns().T.astype(dtype or float, copy=False)

    def __getitem__(self, index: Any) -> Floats:
        """A dense copy of `[rows]` or of `[rows, columns]`."""
        rows, columns = index if isinstance(index, tuple) else (index, slice(None))
        rows, columns = np.arange(len(self))[rows], np.arange(self.size)[columns]
        piece = self.only(columns.ravel()).at(rows.ravel()).columns().T
        return piece.reshape((*rows.shape, *columns.shape))


# A design without wide factor terms is a plain (n, q) array.
DesignMatrix = Floats | BlockMatrix


def are_dummies(blocks: tuple[CategoricalBlock, ...]) -> bool:
    return all(block.table.has_dummies for block in blocks)


def new_numbers(columns: Ints, size: int) -> Ints:
    """Return the new position of each of `size` columns when only `columns` are kept.

    A dropped column gets NO_COLUMN. The result has one extra entry at the end, also NO_COLUMN, so
    that indexing it with NO_COLUMN (-1) gives NO_COLUMN again.
    """
    new = np.full(size + 1, NO_COLUMN)
    new[columns] = np.arange(len(columns))
    return new


def renumbered(blocks: tuple[CategoricalBlock, ...], new: Ints) -> tuple[CategoricalBlock, ...]:
    """Return the blocks with column j moved to `new[j]`, without those that lose every column."""
    moved = (block.renumbered(new) for block in blocks)
    return tuple(block for block in moved if block.table.columns.max() != NO_COLUMN)


@dataclass(frozen=True, eq=False)
class BlockReader:
    """Reads rows of z = (1, x, y) - shift from a design that stores terms as level numbers.

    `matrix` keeps those terms compact, and calling the reader expands them into a dense (columns,
    rows) array. Their columns are never shifted.
    """

    read_numbers: Callable[[Ints, Ints], Floats]  # like `Rows.read`, for the dense columns alone
    numbers: Ints  # ascending: which of the columns that `read_numbers` knows are in use
    dense_columns: Ints  # where those are in z
    blocks: tuple[CategoricalBlock, ...]  # on all rows
    size: int

    def __call__(self, columns: Ints, index: Ints) -> Floats:
        return self.only(columns).matrix(index).columns()

    @property
    def width(self) -> int:
        """How many numbers `matrix` holds for each row."""
        return len(self.numbers) + sum(1 + len(block.table.offsets) for block in self.blocks)

    def read_dense(self, some: Ints, index: Ints) -> Floats:
        """Like `Rows.read`, for the columns at positions `some` in `dense_columns`."""
        return self.read_numbers(self.numbers[some], index)

    def matrix(self, index: Ints) -> BlockMatrix:
        blocks = tuple(block.at(index) for block in self.blocks)
        numbers = self.read_numbers(self.numbers, index)
        return BlockMatrix(numbers, self.dense_columns, blocks, self.size)

    def only(self, columns: Ints) -> BlockReader:
        """Return a reader of just these `columns` of z, which must be in ascending order."""
        if len(columns) == self.size:
            return self
        return self.renumbered(new_numbers(columns, self.size), len(columns))

    def renumbered(self, new: Ints, size: int) -> BlockReader:
        """Return a reader of `size` columns, with column j moved to `new[j]`; see `new_numbers`."""
        moved = new[self.dense_columns]
        kept, blocks = moved != NO_COLUMN, renumbered(self.blocks, new)
        return BlockReader(self.read_numbers, self.numbers[kept], moved[kept], blocks, size)
