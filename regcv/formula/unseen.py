"""What a fit predicts at levels that its training rows lack, whatever the names and contrasts.

The rule: an unseen level gets the weighted average of the predictions under the seen ones. It is
linear, so it can be applied to the coefficients.

Give each factor the basis B = [1, R], with R its reduced contrast. A subterm then falls into ANOVA
*pieces*, one for each set of factors that take R and not 1, and patsy sees to it that each piece
belongs to one subterm and that the pieces below it are in the model. Moving the predictions at the
unseen levels by δ adds B⁻¹δ: the first row goes to the piece without the factor, the rest stays.
"""

from collections.abc import Mapping
from functools import reduce
from itertools import product
from typing import Any

import numpy as np

from regcv.arrays import Floats, Ints
from regcv.formula.layout import Factor, Layout


class Pieces:
    """The ANOVA pieces of a layout."""

    def __init__(self, layout: Layout) -> None:
        self._bases = {
            code: basis for code, f in layout.factors.items() if (basis := _basis(f)) is not None
        }
        # A piece's columns have one axis for each factor, in sorted order.
        self._pieces: dict[tuple[str, ...], Ints] = {}
        # Each full-coded factor of each subterm, and by factor the change to B and back.
        self._full: list[tuple[tuple[str, ...], Ints, str]] = []
        self._changes: dict[str, tuple[Any, Any]] = {}
        for subterm in layout.subterms():
            codes = tuple(sorted(subterm.factors))
            columns = np.arange(subterm.start, subterm.stop).reshape(
                layout.shape(subterm), order="F"
            )
            columns = columns.transpose([subterm.factors.index(code) for code in codes])
            split = [code for code in codes if subterm.full.get(code) and code in self._bases]
            for code in split:
                self._full.append((codes, columns, code))
                if code not in self._changes:
                    change = self._bases[code][1] @ layout.contrast(subterm, code)
                    self._changes[code] = change, np.linalg.inv(change)
            for choice in product((0, slice(1, None)), repeat=len(split)):
                picks: dict[str, Any] = dict(zip(split, choice, strict=True))
                key = tuple(code for code in codes if picks.get(code) != 0)
                self._pieces[key] = columns[
                    (*(picks.get(code, slice(None)) for code in codes), ...)
                ]
        self._having = {code: [key for key in self._pieces if code in key] for code in self._bases}

    def average(self, coefs: Floats, weights: Mapping[str, Floats]) -> Floats:
        """`weights` has the levels' weights for each factor with an unseen level."""
        flat = coefs.reshape(-1, coefs.shape[-1]).T.copy()  # (q, fits)
        for codes, columns, code in self._full:
            flat[columns] = _along(self._changes[code][0], flat[columns], codes.index(code))
        for code in self._bases:
            if code not in weights:
                continue
            reduced, inverse = self._bases[code]
            unseen = weights[code] == 0
            gap = weights[code] @ reduced / weights[code].sum() - reduced[unseen]
            for key in self._having[code]:
                axis, columns = key.index(code), self._pieces[key]
                shift = _along(inverse[:, unseen], _along(gap, flat[columns], axis), axis)
                level, rest = np.split(shift, [1], axis=axis)
                flat[columns] += rest
                below = self._pieces.get(key[:axis] + key[axis + 1 :])
                if below is not None:
                    flat[below] += level.squeeze(axis)
        for codes, columns, code in self._full:
            flat[columns] = _along(self._changes[code][1], flat[columns], codes.index(code))
        return flat.T.reshape(coefs.shape)


def alias_blocks(layout: Layout) -> list[tuple[slice, Floats]]:
    """For each subterm with a categorical factor, L such that ‖L b‖ is the size of its effects.

    Reduced factors count by their deviations from the mean level, which no contrast changes.
    """
    roots: dict[tuple[str, bool], Any] = {}
    for code, factor in layout.factors.items():
        for full, (matrix, _) in factor.codings.items():
            effects = matrix if full else matrix - matrix.mean(axis=0)
            roots[code, full] = np.linalg.qr(effects, mode="r") if effects.size else effects
    blocks = []
    for subterm in layout.subterms():
        if subterm.full and subterm.stop > subterm.start:
            parts = [
                roots[code, subterm.full[code]] if code in subterm.full else np.eye(width)
                for code, width in zip(subterm.factors, layout.shape(subterm), strict=True)
            ]
            blocks.append((slice(subterm.start, subterm.stop), reduce(np.kron, parts[::-1])))
    return blocks


def _basis(factor: Factor) -> tuple[Floats, Floats] | None:
    """R and B⁻¹. None for a custom contrast that scores the levels: it predicts them all itself."""
    count = len(factor.levels)
    if any(c.matrix.shape[1] != count - 1 + full for full, c in factor.codings.items()):
        return None
    reduced = factor.codings[False].matrix if False in factor.codings else np.eye(count)[:, 1:]
    try:
        if True in factor.codings:
            np.linalg.inv(factor.codings[True].matrix)
        return reduced, np.linalg.inv(np.column_stack([np.ones(count), reduced]))
    except np.linalg.LinAlgError:
        return None


def _along(matrix: Floats, array: Floats, axis: int) -> Floats:
    """Multiply by `matrix` along one axis."""
    return (array.swapaxes(axis, -1) @ matrix.T).swapaxes(axis, -1)
