"""Ordinary and weighted least squares from moments."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from regcv.arrays import Floats, Invariance, Mask
from regcv.families.family import Family
from regcv.families.gaussian import GAUSSIAN
from regcv.linalg.blocks import DesignMatrix
from regcv.linalg.columns import Columns
from regcv.linalg.moments import Moments
from regcv.linalg.rows import Rows
from regcv.linalg.span import Span, span_of
from regcv.solvers.path import Fit, Form


def on_all_columns(columns: Columns, span: Span, values: Floats) -> tuple[Floats, Mask]:
    """Place the (S, k, t) coefficients of the used columns among all q + 1 columns.

    Returns the (S, q + 1, t) coefficients and the (S, q + 1) mask of the aliased columns. Where a
    factor's columns are aliased, the solution with the smallest effects is chosen.
    """
    coefs = np.zeros((len(values), span.size - 1, values.shape[-1]))
    coefs[:, columns.used] = values
    return coefs, settle_aliased(columns, span, coefs)


def settle_aliased(columns: Columns, span: Span, coefs: Floats) -> Mask:
    """Change (S, q + 1, t) `coefs` in place to the equivalent fit with the smallest effects.

    Returns the (S, q + 1) mask of the aliased columns. See `Columns.settle`.
    """
    left_out = np.zeros(coefs.shape[:2], bool)
    left_out[:, columns.used] = ~span.kept
    if left_out.any() and columns.factor_blocks():
        for s, aliased, expansions in span.aliases(columns.used):
            columns.settle(coefs[s], aliased, expansions)
    return left_out


@dataclass(frozen=True, eq=False)
class LeastSquares:
    """The `Path` whose only candidate is the least-squares fit on `columns`."""

    columns: Columns
    family: Family = GAUSSIAN
    invariance: Invariance = "span"
    candidates = 1

    def form(self, n: int, q: int) -> Form:
        return "moments"

    def fit(self, training: Moments) -> Fit:
        used = self.columns.used
        span = span_of(training, used)
        response = np.array([len(training.shift) - 1])
        coefs, left_out = on_all_columns(self.columns, span, span.regress(response, used))
        return Fit(coefs.mT, span.kept.sum(axis=1), left_out)

    def covariance_root(self, training: Moments, coefs: Floats | None = None) -> Floats:
        """A (q + 1, rank) matrix W for which X W is orthonormal, so that W Wᵀ inverts XᵀX."""
        span = span_of(training, self.columns.used)
        return on_all_columns(self.columns, span, span.whitener)[0][0][:, span.kept[0]]


def refined(coefs: Floats, root: Floats, x: DesignMatrix, y: Floats, rows: Rows) -> Floats:
    """Improve `coefs` by iterative refinement, in extended precision and from the raw x and y.

    Undoing the shift cancels digits of the intercept, and no factorisation in double precision
    can beat its own rounding error on an ill-conditioned design. This recovers both.
    `root` is as `LeastSquares.covariance_root` returns it.
    """
    z: Any = np.column_stack([np.ones(len(y), np.longdouble), np.asarray(x), y]) - rows.shift
    exact: Any = coefs.astype(np.longdouble)
    for _ in range(2):
        gradient = (rows.weights * (z[:, -1] - z[:, :-1] @ exact)) @ z[:, :-1]
        exact += root @ (gradient @ root)
    return exact
