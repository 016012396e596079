"""What the loop over splits asks of a model, and what it gets back.

Columns are numbered as in Moments: 0 is the constant and design column j is j + 1. Coefficients
apply to the shifted columns, so that a regressor far from zero costs the predictions no digits.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, Protocol, TypeVar

from regcv.arrays import Floats, Ints, Invariance, Mask
from regcv.families.family import Family
from regcv.linalg.moments import with_qr_fallback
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


class Path(Protocol):
    @property
    def family(self) -> Family: ...

    @property
    def invariance(self) -> Invariance: ...

    def form(self, n: int, q: int) -> Form:
        """Whether `fit` wants a training set of about n rows as Moments or as Rows."""

    def fit(self, training: Any) -> Fit: ...


def apply_in_form(rows: Rows, form: Form, compute: Callable[[Any], R]) -> R:
    """Apply `compute` to some rows, in the form that it wants."""
    if form == "moments":
        return with_qr_fallback(lambda rooted: compute(rows.moments(rooted)))
    return compute(rows)
