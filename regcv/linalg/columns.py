"""The columns that a model is fitted on, and the choice among solutions when some are aliased.

A column is *aliased* if it is a combination of earlier ones on the training rows. The fit then has
many solutions, which agree on the training rows and may differ on new ones. An aliased numeric
column gets the coefficient 0. But which of a factor's columns is aliased depends on how its levels
are named, so there the term's effects are made as small as the data allow. For example, a level
with too few rows for a slope of its own gets the average slope, not that of the reference level.
Later terms are made small first, and last of all the main effects of all factors together.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import takewhile
from math import prod
from typing import Any

import numpy as np

from regcv.arrays import Floats, Ints
from regcv.linalg.coding import Coding, along_factors
from regcv.linalg.effects import Factors
from regcv.runtime import cached_property

# Multiplications up to which a direct solution is quicker than an iterative one.
_DIRECT_WORK = 2**24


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

    @property
    def axes(self) -> list[int]:
        """How many levels, or numeric columns, each factor has."""
        return [c.levels if c else k for c, k in zip(self.codings, self.shape, strict=True)]

    def __matmul__(self, coefs: Floats) -> Floats:
        effects = self._deviations(coefs.T)
        if self.constant is not None:
            effects = effects - (effects @ self._level)[..., None] * self._level
        return effects.T

    def transpose_times(self, effects: Floats) -> Floats:
        """Eᵀ e for a vector e with an entry for each combination of levels."""
        if self.constant is not None:
            effects = effects - (effects @ self._level) * self._level
        maps = [partial(_level_sums, coding) if coding else None for coding in self.codings]
        return along_factors(maps, self.axes, effects)

    def _deviations(self, coefs: Floats) -> Floats:
        maps = [partial(_level_effects, coding) if coding else None for coding in self.codings]
        return along_factors(maps, self.shape, coefs)

    @cached_property
    def _level(self) -> Floats:
        """The effects of `constant`, scaled to length 1."""
        assert self.constant is not None
        level = self._deviations(self.constant)
        return level / (np.linalg.norm(level) or 1)


@dataclass(frozen=True, eq=False)
class _JointEffects:
    """The effects of adjacent terms, one below another."""

    terms: list[tuple[slice, TermEffects]]

    def __matmul__(self, coefs: Floats) -> Floats:
        return np.concatenate([effects @ coefs[columns] for columns, effects in self.terms])

    def transpose_times(self, values: Floats) -> Floats:
        ends = np.cumsum([prod(effects.axes) for _, effects in self.terms])
        pairs = zip(self.terms, np.split(values, ends[:-1]), strict=True)
        return np.concatenate([effects.transpose_times(part) for (_, effects), part in pairs])


def _level_effects(coding: Coding, coefs: Floats) -> Floats:
    return _centred(coding, coding.effects(coefs))


def _level_sums(coding: Coding, effects: Floats) -> Floats:
    return coding.column_sums(_centred(coding, effects))


def _centred(coding: Coding, effects: Floats) -> Floats:
    return effects if coding.full else effects - effects.mean(axis=-1, keepdims=True)


@dataclass(frozen=True, eq=False)
class Columns:
    """The columns of z = (1, x, y) that a model is fitted on."""

    used: Ints  # ascending
    # Returns, for each term with a categorical factor, its slice of the design's columns and the
    # map from its coefficients to its effects.
    factor_blocks: Callable[[], Sequence[tuple[slice, TermEffects]]]
    absorbed: Factors = field(default_factory=Factors)  # fixed effects, which need no columns

    @property
    def constant(self) -> bool:
        """Whether the constant is among the columns."""
        return 0 in self.used[:1]

    def only(self, used: Ints) -> Columns:
        return replace(self, used=used)

    def settle(self, coefs: Floats, aliased: Ints, expansions: Any) -> None:
        """Move `coefs` in place to the solution with the smallest factor effects.

        `coefs` is (q + 1, fits), with zeros for the `aliased` columns. `expansions` is
        a (q + 1, aliased) numpy or scipy array, which writes each of those as a combination of
        earlier columns.
        """
        for block, effects in reversed(_main_effects_joined(self.factor_blocks())):
            term = slice(block.start + 1, block.stop + 1)
            (free,) = np.nonzero((term.start <= aliased) & (aliased < term.stop))
            if len(free):
                some = expansions[:, free]
                moves = _best_moves(effects, some[term], aliased[free] - term.start, coefs[term])
                coefs += some @ moves
                coefs[aliased[free]] -= moves


def _main_effects_joined(
    terms: Sequence[tuple[slice, TermEffects]],
) -> Sequence[tuple[slice, TermEffects | _JointEffects]]:
    """The terms, with the factors' main effects, which come first, counted as one term."""
    main = list(takewhile(lambda term: len(term[1].shape) == 1, terms))
    if len(main) < 2:
        return terms
    first = main[0][0].start
    parts = [(slice(at.start - first, at.stop - first), effects) for at, effects in main]
    return [(slice(first, main[-1][0].stop), _JointEffects(parts)), *terms[len(main) :]]


def _best_moves(
    effects: TermEffects | _JointEffects, expansions: Any, aliased: Ints, coefs: Floats
) -> Floats:
    """Return the (aliased, fits) amounts t for which `coefs` - N t has the smallest effects.

    Column j of N is 1 at `aliased[j]`, minus that column's coefficients on earlier columns, so
    subtracting it changes no fitted value. The arguments cover the columns of one term only.
    """
    target, count = effects @ coefs, len(aliased)
    if len(target) * count**2 <= _DIRECT_WORK * coefs.shape[1]:
        null = -(expansions if isinstance(expansions, np.ndarray) else expansions.toarray())
        null[aliased, np.arange(count)] = 1
        return np.linalg.lstsq(effects @ null, target)[0].astype(float, copy=False)

    from scipy import sparse
    from scipy.sparse.linalg import LinearOperator, lsqr

    own = sparse.csc_array((np.ones(count), (aliased, np.arange(count))), expansions.shape)
    null = own - sparse.csc_array(expansions)
    scale = null.power(2).sum(axis=0) ** -0.5
    null, transposed = null * scale, (null * scale).T
    operator = LinearOperator(
        (len(target), count),
        matvec=lambda moves: effects @ (null @ moves),
        rmatvec=lambda values: transposed @ effects.transpose_times(values),
        dtype=float,
    )
    # With tolerances of zero, LSQR stops at the precision of floating point.
    found = [lsqr(operator, b, atol=0, btol=0, conlim=0, iter_lim=10 * count)[0] for b in target.T]
    return np.transpose(found * scale)
