"""What a fit predicts at factor levels that do not occur in its training rows.

An unseen level gets the weighted average of the predictions at the seen levels, whatever the
levels' names and contrasts. That rule is linear in the coefficients, so it is applied once to them
and not to each row.

To apply it, the model is written as in an analysis of variance, as a sum of *components*: the
intercept, main effects and interactions. In each component a factor has its *reduced* coding, with
one column fewer than it has levels. A *full* coding, with a column for each level, holds two
components: the g of "y ~ 0 + g" holds the intercept and the main effect of g. patsy codes a model
so that each component occurs once, and its lower-order components occur too. Changing a component's
effects at the unseen levels of g changes its own coefficients, and those of the same component
without g.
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
    """Adjusts coefficients so that a level unseen in training gets the average prediction.

    It records which design columns belong to the intercept, to each main effect and to each
    interaction. `average` uses that to adjust the coefficients of any fit of this `layout`.
    """

    def __init__(self, layout: Layout) -> None:
        # A contrast with too few columns, such as a linear trend in the levels, already gives a
        # prediction at every level. Such factors are left out.
        self._reduced = {
            code: _reduced_coding(factor)
            for code, factor in layout.factors.items()
            if all(coding.is_complete for coding in factor.codings.values())
        }
        # Maps the sorted names of a component's factors to its column numbers, which are arranged
        # with an axis for each of those factors.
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
        """Return (..., q) coefficients under which each unseen level gets the average prediction.

        `weights` maps each factor that has an unseen level to the total training weight at each of
        its levels. The unseen ones have weight 0. `coefs` is not changed.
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
    """Return the factor's reduced coding in the model, or treatment dummies if it has none."""
    return factor.codings.get(False) or Dummies([""] * (len(factor.levels) - 1), reference=0)


def _to_components(full: Coding, reduced: Coding, coefs: Floats) -> Floats:
    return reduced.coefficients(full.effects(coefs))


def _from_components(full: Coding, reduced: Coding, coefs: Floats) -> Floats:
    return full.coefficients(coefs[..., :1] + reduced.effects(coefs[..., 1:]))


def _change_at_unseen(reduced: Coding, weights: Floats, coefs: Floats) -> Floats:
    """Return the change in coefficients that sets unseen levels' effects to the weighted mean.

    The result is (..., levels): the change in the intercept, and then in each of `coefs`.
    """
    effects = reduced.effects(coefs)
    average = effects @ (weights / weights.sum())
    return reduced.coefficients((average[..., None] - effects) * (weights == 0))


def term_effects(layout: Layout, constant: Floats | None) -> list[tuple[slice, TermEffects]]:
    """Return (slice of design columns, `TermEffects`) for each subterm with a categorical factor.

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
