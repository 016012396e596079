"""Filling the columns of a design matrix, each written once and in place."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial

import numpy as np

from regcv.arrays import Floats, Ints
from regcv.formula.evaluation import Complete, spread
from regcv.formula.layout import Layout, Subterm
from regcv.formula.values import Levels
from regcv.linalg.coding import Coding

_STRIP = 1 << 20  # cells of one subterm that one task fills


def assemble(
    layout: Layout, subterms: Sequence[Subterm], block: Complete, shares: Mapping[str, Floats] = {}
) -> Floats:
    """The columns of `subterms` side by side, in Fortran order.

    For a factor in `shares`, code -1 is a new level: it gets that average of the contrast's rows.
    """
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
            step = max(1, _STRIP // max(n, 1))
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
    return out.T


_Part = tuple[int, Callable[[int], Floats]]  # how many columns a factor has, and each by number


def _coded_column(coding: Coding, codes: Ints, shares: Floats | None, j: int) -> Floats:
    """Column j of a categorical factor. Code -1 gets the average that `shares` weighs."""
    by_level = coding.column(j)
    if shares is not None:
        by_level = np.append(by_level, shares @ by_level)
    return by_level.take(codes, mode="wrap")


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
