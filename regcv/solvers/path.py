"""What the loop over splits asks of a solver, and what it gets back.

Columns are numbered as in Moments: 0 is the constant and design column j is j + 1. Coefficients
apply to the shifted columns, so that a regressor far from zero costs the predictions no digits.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, Literal, Protocol, TypeVar

import numpy as np

from regcv.arrays import Floats, Ints, Invariance, Mask
from regcv.families.family import Family
from regcv.linalg.columns import Columns
from regcv.linalg.moments import with_qr_fallback
from regcv.linalg.rows import Rows
from regcv.solvers.penalty import Grid, Penalty

R = TypeVar("R")

# The form in which a solver takes its data: "moments" is a stack of `Moments`, and "rows" is the
# `Rows` of one training set. "sets" is either such `Rows`, or `TrainingSets` to fit together.
Form = Literal["moments", "rows", "sets"]


@dataclass(frozen=True, eq=False)
class Fit:
    """The fits to S training sets, at each of L candidates. OLS is a path with one candidate."""

    coefs: Floats  # (S, L, q + 1)
    rank: Ints  # (S,) of the unpenalised columns, the constant included
    left_out: Mask  # (S, q + 1) constant or aliased in that training set
    # The next two are single values for one training set, and may be (S,) arrays for several.
    separated: bool | Mask = False  # whether the likelihood had no maximum
    loss: float | Floats | None = None  # the total on the training rows, if L is 1 and it is known
    effects: Floats | None = None  # (S, L, levels) absorbed effects that a likelihood estimated
    choice: Floats | None = None  # (S,) the penalty or size that each set chose for itself

    @classmethod
    def stacked(cls, fits: Sequence[Fit]) -> Fit:
        """Fits to different training sets, as one stack."""
        if len(fits) == 1:
            return fits[0]
        parts = [fit._arrays() for fit in fits]
        shared = [name for name in parts[0] if all(name in part for part in parts)]
        return cls(**{name: np.concatenate([part[name] for part in parts]) for name in shared})

    def __getitem__(self, s: int) -> Fit:
        """The fits to one of the training sets."""
        one = {name: values[s : s + 1] for name, values in self._arrays().items()}
        return Fit(
            **one | {name: one[name].item() for name in ("separated", "loss") if name in one}
        )

    @property
    def with_effects(self) -> Floats:
        """(S, L, q + 1 + levels) the coefficients, followed by any absorbed effects."""
        return self.coefs if self.effects is None else np.concatenate([self.coefs, self.effects], 2)

    def _arrays(self) -> dict[str, Any]:
        """The fields that are not None, each with one entry for each training set."""
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        return {
            name: value if np.ndim(value) else np.full(len(self.coefs), value)
            for name, value in values.items()
            if value is not None
        }

    def continued(self, other: Fit) -> Fit:
        """Return these fits with the candidates of `other`, on the same training sets, appended."""
        separated = self.separated if self.coefs.shape[1] else other.separated
        coefs, effects = np.concatenate([self.coefs, other.coefs], axis=1), None
        if self.effects is not None and other.effects is not None:
            effects = np.concatenate([self.effects, other.effects], axis=1)
        return replace(self, coefs=coefs, separated=separated, loss=None, effects=effects)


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
        """The form in which `fit` wants training sets of about n rows and q design columns."""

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
        """Return the default `Grid` of `size` descending penalties for this training set."""

    def degrees_of_freedom(self, training: Any, fit: Fit) -> Floats:
        """(L,) the number of non-zero slopes in the `fit` to one training set.

        For ridge regression it is the effective number: the trace of the hat matrix. The constant
        is never counted.
        """


def apply_in_form(rows: Rows, form: Form, compute: Callable[[Any], R]) -> R:
    """Return `compute` of the rows' moments if `form` is "moments", and else of the rows."""
    if form == "moments":
        return with_qr_fallback(lambda rooted: compute(rows.moments(rooted)))
    return compute(rows)
