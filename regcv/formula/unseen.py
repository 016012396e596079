"""What a fit predicts at levels that its training rows lack, whatever the names and contrasts.

The rule is that an unseen level gets the weighted average of the predictions under the seen levels.
That is linear in the coefficients, so it can be applied to them once instead of to each row.

To apply it, write the model as in an analysis of variance. Each factor has the basis [1, R], where
R is its reduced coding. A subterm falls into *components*, one for each set of its factors that
take R rather than 1: the full coding of g, for example, holds the constant and the main effect of
g. patsy sees to it that each component belongs to one subterm, and that the components below it
are in the model too. Changing a component's effects at the unseen levels of g changes its own
coefficients and, through the 1 of the basis, those of the component without g.
"""

from collections.abc import Mapping
from functools import partial
from itertools import product
from typing import Any

import numpy as np

from regcv.arrays import Floats, Ints
from regcv.formula.layout import Factor, Layout
from regcv.linalg.coding import Coding, Dummies, along
from regcv.linalg.columns import TermEffects


class Pieces:
    """The analysis-of-variance components of a layout."""

    def __init__(self, layout: Layout) -> None:
        # A contrast that only scores the levels predicts all of them itself, and is left out.
        self._reduced = {
            code: _reduced_coding(factor)
            for code, factor in layout.factors.items()
            if all(coding.is_complete for coding in factor.codings.values())
        }
        # By its factors, a component's column numbers, with an axis for each factor in that order.
        self._components: dict[tuple[str, ...], Ints] = {}
        # For each fully coded factor of each subterm: the subterm's columns, and the factor's axis,
        # full coding and reduced coding.
        self._full: list[tuple[Ints, int, Coding, Coding]] = []
        for subterm in layout.subterms():
            codes = tuple(sorted(subterm.factors))
            columns = np.arange(subterm.start, subterm.stop).reshape(
                layout.shape(subterm), order="F"
            )
            columns = columns.transpose([subterm.factors.index(code) for code in codes])
            full = [code for code in codes if subterm.full.get(code) and code in self._reduced]
            self._full += [
                (columns, codes.index(code), layout.coding(subterm, code), self._reduced[code])
                for code in full
            ]
            for choice in product((0, slice(1, None)), repeat=len(full)):
                picks: dict[str, Any] = dict(zip(full, choice, strict=True))
                key = tuple(code for code in codes if picks.get(code) != 0)
                self._components[key] = columns[
                    (*(picks.get(code, slice(None)) for code in codes), ...)
                ]

    def average(self, coefs: Floats, weights: Mapping[str, Floats]) -> Floats:
        """Change (..., q) coefficients so that each level of weight 0 gets the average prediction.

        `weights` has the training weights of the levels, for each factor with an unseen level.
        """
        flat = coefs.reshape(-1, coefs.shape[-1]).T.copy()  # (q, fits)
        for columns, axis, full, reduced in self._full:
            flat[columns] = along(partial(_to_components, full, reduced), flat[columns], axis)
        for code in (code for code in self._reduced if code in weights):
            change = partial(_change_at_unseen, self._reduced[code], weights[code])
            for key, columns in self._components.items():
                if code not in key:
                    continue
                axis = key.index(code)
                common, own = np.split(along(change, flat[columns], axis), [1], axis=axis)
                flat[columns] += own
                below = self._components.get(key[:axis] + key[axis + 1 :])
                if below is not None:
                    flat[below] += common.squeeze(axis)
        for columns, axis, full, reduced in self._full:
            flat[columns] = along(partial(_from_components, full, reduced), flat[columns], axis)
        return flat.T.reshape(coefs.shape)


def _reduced_coding(factor: Factor) -> Coding:
    """The model's own reduced coding. If it has none, any will do."""
    return factor.codings.get(False) or Dummies([""] * (len(factor.levels) - 1), reference=0)


def _to_components(full: Coding, reduced: Coding, coefs: Floats) -> Floats:
    return reduced.coefficients(full.effects(coefs))


def _from_components(full: Coding, reduced: Coding, coefs: Floats) -> Floats:
    return full.coefficients(coefs[..., :1] + reduced.effects(coefs[..., 1:]))


def _change_at_unseen(reduced: Coding, weights: Floats, coefs: Floats) -> Floats:
    """What the constant and then the coefficients gain when unseen levels move to the average."""
    effects = reduced.effects(coefs)
    average = effects @ (weights / weights.sum())
    return reduced.coefficients((average[..., None] - effects) * (weights == 0))


def term_effects(layout: Layout, constant: Floats | None) -> list[tuple[slice, TermEffects]]:
    """The columns and effects of each subterm that has a categorical factor.

    `constant` is the combination of columns that equals 1, if there is one.
    """
    blocks = []
    for subterm in layout.subterms():
        if subterm.full and subterm.stop > subterm.start:
            columns, shape = slice(subterm.start, subterm.stop), tuple(layout.shape(subterm))
            codings = [
                layout.coding(subterm, f) if f in subterm.full else None for f in subterm.factors
            ]
            own = constant[columns] if constant is not None and constant[columns].any() else None
            blocks.append((columns, TermEffects(shape, tuple(codings), own)))
    return blocks
