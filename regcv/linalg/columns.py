"""The columns that a model is fitted on, and the choice among solutions when some are aliased.

A column is *aliased* if it is a combination of earlier ones on the training rows. The fit then has
many solutions, which agree on the training rows and may differ on new ones. An aliased numeric
column gets the coefficient 0. But which of a factor's columns is aliased depends on how its levels
are named, so there the term's effects are made as small as the data allow. For example, a level
with too few rows for a slope of its own gets the average slope, not that of the reference level.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from regcv.arrays import Floats, Ints
from regcv.linalg.coding import Coding, along_factors


@dataclass(frozen=True, eq=False)
class TermEffects:
    """The matrix E that turns the coefficients of a term with a categorical factor into effects.

    E b has an entry for each combination of levels, and its norm is the size of the term. A factor
    with a reduced coding counts by its deviations from the mean level, which do not depend on the
    contrast. A constant that replaces the intercept is no part of the effects. E is never formed.
    """

    shape: tuple[int, ...]  # how many columns each factor has
    codings: tuple[Coding | None, ...]  # None for a numeric factor
    constant: Floats | None  # if the term stands in for the intercept, the coefficients that do so

    def __matmul__(self, coefs: Floats) -> Floats:
        effects = self._deviations(coefs.T)
        if self.constant is not None:
            effects = effects - (effects @ self._level)[..., None] * self._level
        return effects.T

    def _deviations(self, coefs: Floats) -> Floats:
        maps = [coding and partial(_level_effects, coding) for coding in self.codings]
        return along_factors(maps, self.shape, coefs)

    @cached_property
    def _level(self) -> Floats:
        """The effects of `constant`, scaled to length 1."""
        assert self.constant is not None
        level = self._deviations(self.constant)
        return level / (np.linalg.norm(level) or 1)


def _level_effects(coding: Coding, coefs: Floats) -> Floats:
    effects = coding.effects(coefs)
    return effects if coding.full else effects - effects.mean(axis=-1, keepdims=True)


@dataclass(frozen=True, eq=False)
class Columns:
    """The columns of z = (1, x, y) that a model is fitted on."""

    used: Ints  # ascending
    # Gives the design columns and the effects of each term with a categorical factor.
    factor_blocks: Callable[[], Sequence[tuple[slice, TermEffects | Floats]]]

    @property
    def constant(self) -> bool:
        """Whether the constant is among the columns."""
        return 0 in self.used[:1]

    def only(self, used: Ints) -> Columns:
        return replace(self, used=used)

    def settle(self, coefs: Floats, aliased: Ints, expansions: Floats) -> None:
        """Move `coefs` in place to the solution with the smallest factor effects, last term first.

        `coefs` is (q + 1, fits), with zeros for the `aliased` columns. `expansions` is
        (q + 1, aliased), and writes each of those as a combination of earlier columns.
        """
        null = -expansions
        null[aliased, np.arange(len(aliased))] = 1
        for block, effects in reversed(self.factor_blocks()):
            term = slice(block.start + 1, block.stop + 1)
            free = null[:, (term.start <= aliased) & (aliased < term.stop)]
            if free.size:
                coefs -= free @ np.linalg.lstsq(effects @ free[term], effects @ coefs[term])[0]
