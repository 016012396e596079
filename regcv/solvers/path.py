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
from regcv.families.family import Family
from regcv.linalg.columns import Columns
from regcv.linalg.moments import with_qr_fallback
from regcv.linalg.rows import Rows
from regcv.solvers.penalty import Grid, Penalty

R = TypeVar("R")

Form = Literal["moments", "rows"]


@dataclass(frozen=True, eq=False)
class Fit:
    """The fits to S training sets, at each of L penalties. OLS is a path of length one."""

    coefs: Floats  # (S, L, q + 1)
    rank: Ints  # (S,) of the unpenalised columns, the constant included
    left_out: Mask  # (S, q + 1) constant or aliased in that training set
    separated: bool | Mask = False  # whether Firth's method was needed; (S,) for several sets
    loss: float | None = None  # the total on the training rows, if a single fit had it at hand

    @classmethod
    def stacked(cls, fits: Sequence[Fit]) -> Fit:
        """The fits to single training sets, as one stack."""
        if len(fits) == 1:
            return fits[0]
        return cls(
            np.concatenate([fit.coefs for fit in fits]),
            np.concatenate([fit.rank for fit in fits]),
            np.concatenate([fit.left_out for fit in fits]),
            np.array([fit.separated for fit in fits]),
        )

    def __getitem__(self, s: int) -> Fit:
        """The fits to one of the training sets."""
        one, separated = slice(s, s + 1), np.broadcast_to(self.separated, len(self.coefs))[s]
        return Fit(self.coefs[one], self.rank[one], self.left_out[one], bool(separated))

    def continued(self, other: Fit) -> Fit:
        """This path, followed by the candidates of another on the same training sets."""
        separated = self.separated if self.coefs.shape[1] else other.separated
        coefs = np.concatenate([self.coefs, other.coefs], axis=1)
        return replace(self, coefs=coefs, separated=separated, loss=None)


class Path(Protocol):
    """A sequence of candidate models that are fitted together, such as a lasso at L penalties."""

    @property
    def candidates(self) -> int:
        """L, the number of fits along the path."""

    @property
    def family(self) -> Family: ...

    @property
    def invariance(self) -> Invariance: ...

    def form(self, n: int, q: int) -> Form:
        """Whether `fit` wants a training set of about n rows as Moments or as Rows."""

    def fit(self, training: Any) -> Fit: ...


class UnpenalizedPath(Path, Protocol):
    """Least squares or maximum likelihood: a path with one candidate."""

    @property
    def columns(self) -> Columns: ...

    def covariance_root(self, training: Any, coefs: Floats) -> Floats:
        """A (q + 1, rank) matrix W such that W Wᵀ inverts the information at (q + 1,) `coefs`."""


class PenalizedPath(Path, Protocol):
    """A penalised fit at each of several penalties."""

    @property
    def columns(self) -> Columns: ...

    @property
    def penalty(self) -> Penalty: ...

    @property
    def alphas(self) -> Floats: ...

    def grid(self, training: Any, size: int) -> Grid:
        """`size` penalties that suit this training set, from the empty model downwards."""

    def degrees_of_freedom(self, training: Any, fit: Fit) -> Floats:
        """(L,) the number of non-zero slopes in the `fit` to one training set.

        For ridge regression it is the effective number: the trace of the hat matrix. The constant
        is never counted.
        """


def apply_in_form(rows: Rows, form: Form, compute: Callable[[Any], R]) -> R:
    """Apply `compute` to some rows, in the form that it wants."""
    if form == "moments":
        return with_qr_fallback(lambda rooted: compute(rows.moments(rooted)))
    return compute(rows)
