"""Finding the constant in a model that has no intercept term.

The columns of "y ~ 0 + g" add up to 1, so that model has an intercept in all but name. Knowing
this lets the fit centre its columns, and keeps a penalty off the common level.
"""

from collections.abc import Iterator
from functools import reduce
from typing import Any

import numpy as np

from regcv.arrays import Floats, Ints
from regcv.formula.layout import Layout
from regcv.linalg.blocks import BlockMatrix, DesignMatrix
from regcv.linalg.coding import Coding, Dummies

_TOLERANCE = 1e-12
_SAMPLE = 32  # rows on which a candidate is tried before it is tried on all


def find_constant(matrix: DesignMatrix, layout: Layout, fixed: Ints) -> Floats | None:
    """Return a (q,) vector c for which `matrix @ c` is 1 in every row, or None if none is found.

    `fixed` lists the columns that are the same in every split, and the general search uses only
    those. Otherwise x and center(x) would be found to differ by a constant, which depends on the
    rows that the mean was taken from.
    """
    constant = np.zeros(matrix.shape[1])
    if () in layout.terms:
        constant[0] = 1.0
        return constant
    # Fully coded factors span the constant at every combination of levels, observed or not.
    for sub in layout.subterms():
        if all(sub.full.get(code) for code in sub.factors) and sub.start in fixed:
            ones: list[Any] = [
                _giving_ones(layout.coding(sub, code)) for code in reversed(sub.factors)
            ]
            if all(one.any() for one in ones):
                constant[sub.start : sub.stop] = reduce(np.kron, ones)
                return constant
    sample = matrix[:: max(1, len(matrix) // _SAMPLE)]
    for columns, value in _candidates(sample, layout, fixed):
        if _is_one(sample[:, columns].sum(axis=1) * value):
            constant[columns] = value
            if _is_one(matrix @ constant):
                return constant
            constant[columns] = 0
    if not isinstance(matrix, BlockMatrix):
        return _any_combination(matrix, fixed)
    found = _any_combination(matrix.numbers.T, np.flatnonzero(np.isin(matrix.dense_columns, fixed)))
    if found is None:
        return None
    constant[matrix.dense_columns] = found
    return constant


def _giving_ones(coding: Coding) -> Floats:
    """The coefficients that give every level the effect 1, or zeros if there are none."""
    if isinstance(coding, Dummies):
        return np.ones(coding.width)
    coefs = np.linalg.lstsq(coding.matrix, np.ones(coding.levels))[0].round(14).astype(float)
    return coefs * _is_one(coding.effects(coefs))


def _candidates(sample: Floats, layout: Layout, fixed: Ints) -> Iterator[tuple[slice, float]]:
    """Yield (slice, multiplier) for adjacent columns that may sum to 1 / multiplier in each row."""
    for j in fixed[((sample == sample[0]).all(axis=0) & (sample[0] != 0))[fixed]]:
        yield slice(j, j + 1), 1 / sample[0, j]
    for sub in layout.subterms():  # such as a spline basis
        if sub.stop - sub.start > 1:
            yield slice(sub.start, sub.stop), 1.0
    # A run of the user's own dummies has exactly one 1 in each row.
    totals = np.cumsum(np.column_stack([np.zeros(len(sample)), sample == 1]), axis=1)
    steps = totals - totals[0]
    is_dummy = ((sample == 0) | (sample == 1)).all(axis=0)
    for sub in filter(layout.is_wide, layout.subterms()):
        is_dummy[sub.start : sub.stop] = False
    for start in np.flatnonzero(is_dummy).tolist():
        for stop in range(start + 1, len(is_dummy) + 1):
            if not is_dummy[stop - 1] or totals[0, stop] > totals[0, start] + 1:
                break
            if totals[0, stop] > totals[0, start] and (steps[:, stop] == steps[:, start]).all():
                yield slice(start, stop), 1.0


def _any_combination(matrix: Floats, fixed: Ints) -> Floats | None:
    """Return coefficients of the `fixed` columns that give 1 in every row, or None.

    An example is a set of budget shares. It is tried on a sample of the rows first.
    """
    n = len(matrix)
    if not 0 < len(fixed) < n - 1:  # with so few rows, one exists by chance and means nothing
        return None
    if _regress_ones(matrix[:: max(1, n // (2 * len(fixed) + _SAMPLE))], fixed) is None:
        return None
    return _regress_ones(matrix, fixed)


def _regress_ones(matrix: Floats, fixed: Ints) -> Floats | None:
    """Regress a column of ones on the `fixed` columns. Returns (q,) coefficients if exact."""
    gram = (matrix.T @ matrix)[np.ix_(fixed, fixed)]
    scale = np.sqrt(np.diag(gram))
    scale[scale == 0] = 1.0
    inverse = np.linalg.pinv(gram / np.outer(scale, scale), rtol=1e-14, hermitian=True)
    constant = np.zeros(matrix.shape[1])
    for _ in range(3):  # refinement wins back the digits that the cross-products lose
        constant[fixed] += inverse @ (((1 - matrix @ constant) @ matrix)[fixed] / scale) / scale
    constant[fixed[np.abs(constant[fixed]) * scale < _TOLERANCE * len(matrix) ** 0.5]] = 0.0
    return next((c for c in (constant.round(), constant) if _is_one(matrix @ c)), None)


def _is_one(values: Floats) -> bool:
    return bool(np.abs(values - 1).max() <= _TOLERANCE)
