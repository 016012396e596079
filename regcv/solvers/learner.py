"""What the loop over splits asks of a model, and what it gets back.

Columns are numbered as in Moments: 0 is the constant and design column j is j + 1. Coefficients
apply to the shifted columns, so that a regressor far from zero costs the predictions no digits.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, Protocol, TypeVar

import numpy as np

from regcv.arrays import Floats, Ints, Invariance, Mask
from regcv.linalg.moments import precisely
from regcv.linalg.rows import Rows

R = TypeVar("R")

Form = Literal["moments", "rows"]


@dataclass(frozen=True, eq=False)
class Fit:
    """The fits to S training sets, at each of L penalties. OLS is a path of length one."""

    coefs: Floats  # (S, L, q + 1)
    rank: Ints  # (S,) of the unpenalised columns, the constant included
    left_out: Mask  # (S, q + 1) constant or aliased in that training set
    separated: bool = False
    loss: float | None = None  # on the training rows, where a single fit came by it anyway


class Learner(Protocol):
    @property
    def link(self) -> str | None:
        """The link of a binary model; None for least squares."""

    @property
    def invariance(self) -> Invariance: ...

    def form(self, n: int, q: int) -> Form:
        """Whether `fit` wants a training set of about n rows as Moments or as Rows."""

    def fit(self, training: Any) -> Fit: ...


def feed(rows: Rows, form: Form, compute: Callable[[Any], R]) -> R:
    """Apply `compute` to some rows, in the form that it wants."""
    if form == "moments":
        return precisely(lambda rooted: compute(rows.moments(rooted)))
    return compute(rows)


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
