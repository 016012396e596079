"""The columns that a model is fitted on, and the rule for aliased ones."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from regcv.arrays import Floats, Ints


@dataclass(frozen=True, eq=False)
class Columns:
    """The columns that a model is fitted on."""

    used: Ints  # ascending
    factor_blocks: Callable[[], Sequence[tuple[slice, Floats]]]  # Recipe.alias_blocks

    @property
    def constant(self) -> bool:
        return 0 in self.used[:1]

    def only(self, used: Ints) -> Columns:
        return replace(self, used=used)

    def settle(self, coefs: Floats, aliased: Ints, expansions: Floats) -> None:
        """Choose among the equally good solutions of a rank-deficient fit, in place.

        `coefs` is (q + 1, any) with zeros for the `aliased` columns, and `expansions` is
        (q + 1, aliased): each of those in terms of the kept ones. A numeric column stays out.
        But which of a factor's columns comes out aliased depends on how its levels are named, so
        there the term's effect is made as small as the data allow: a level with too few rows for
        a slope of its own gets the average slope, and not that of the reference level.
        """
        null = -expansions
        null[aliased, np.arange(len(aliased))] = 1
        for block, root in reversed(self.factor_blocks()):
            term = slice(block.start + 1, block.stop + 1)
            free = null[:, (term.start <= aliased) & (aliased < term.stop)]
            if free.size:
                coefs -= free @ np.linalg.lstsq(root @ free[term], root @ coefs[term])[0]
