"""Finding the constant in a model that has no intercept term."""

from functools import reduce

import numpy as np

from regcv.arrays import Floats, Ints
from regcv.formula.layout import Layout
from regcv.linalg.coding import Coding, Dummies

_TOLERANCE = 1e-12
_SCREEN = 32  # rows on which a candidate is tried before all of them


def find_constant(matrix: Floats, layout: Layout, fixed: Ints) -> Floats | None:
    """A vector c with `matrix @ c == 1`, or None.

    `fixed` lists the columns that are the same in every split. Only they may combine freely: that
    x and center(x) differ by a constant is an accident of the rows that center learned on.
    """
    n, q = matrix.shape
    constant = np.zeros(q)
    if () in layout.terms:
        constant[0] = 1.0
        return constant
    # Fully coded factors span the constant in every cell, the empty ones too.
    for sub in layout.subterms():
        if all(sub.full.get(code) for code in sub.factors) and sub.start in fixed:
            ones = [_giving_ones(layout.coding(sub, code)) for code in reversed(sub.factors)]
            if all(one.any() for one in ones):
                constant[sub.start : sub.stop] = reduce(np.kron, ones)
                return constant
    screen = matrix[:: max(1, n // _SCREEN)]

    for j in fixed[((screen == screen[0]).all(axis=0) & (screen[0] != 0))[fixed]]:
        if (matrix[:, j] == matrix[0, j]).all():
            constant[j] = 1 / matrix[0, j]
            return constant

    # A spline basis sums to one, and so may a run of the user's dummies.
    runs = [(sub.start, sub.stop) for sub in layout.subterms() if sub.stop - sub.start > 1]
    totals = np.cumsum(np.column_stack([np.zeros(len(screen)), screen == 1]), axis=1)
    steps = totals - totals[0]
    indicator = np.append(((screen == 0) | (screen == 1)).all(axis=0), False)
    for start in np.flatnonzero(indicator).tolist():
        for stop in range(start + 1, q + 1):
            if not indicator[stop - 1] or totals[0, stop] > totals[0, start] + 1:
                break
            if totals[0, stop] > totals[0, start] and (steps[:, stop] == steps[:, start]).all():
                runs.append((start, stop))
    for start, stop in runs:
        if _is_one(screen[:, start:stop].sum(axis=1)) and _is_one(
            matrix[:, start:stop].sum(axis=1)
        ):
            constant[start:stop] = 1.0
            return constant

    # Any other combination, such as shares. With few rows one exists by chance and means nothing.
    if not 0 < len(fixed) < n - 1:
        return None
    few = matrix[:: max(1, n // (2 * len(fixed) + _SCREEN))]
    if _solve(few, fixed) is None:
        return None
    return _solve(matrix, fixed)


def _giving_ones(coding: Coding) -> Floats:
    """The coefficients that give every level the effect 1, or zeros if there are none."""
    if isinstance(coding, Dummies):
        return np.ones(coding.width)
    coefs = np.linalg.lstsq(coding.matrix, np.ones(coding.levels))[0].round(14).astype(float)
    return coefs * _is_one(coding.effects(coefs))


def _solve(matrix: Floats, fixed: Ints) -> Floats | None:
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
