"""Orthonormal columns that span the same space as the design.

statsmodels inverts XᵀX as it stands, which loses every digit on a timestamp or a raw cubic trend.
With Z = X W orthonormal, the same model has coefficients c with b = W c, and a covariance C with
V = W C Wᵀ. Everything that involves an inverse is computed for c and only then mapped to b.
"""

from dataclasses import dataclass

import numpy as np

from regcv.arrays import Floats, Mask

# A covariance matrix loses the square of the design's condition number, here 12 of 16 digits.
_SCALED_CONDITION = 1e6
# Near this condition number, statsmodels' pseudo-inverse starts to discard columns.
_RAW_CONDITION = 1e13


@dataclass(frozen=True, eq=False)
class Basis:
    """The (q, r) matrix W for which X W is orthonormal, for a design X of q columns and rank r.

    It is stored for the columns ``[1, X - shift]``, so that applying it to a row with a large
    value, such as a timestamp, subtracts before it multiplies.
    """

    root: Floats  # (1 + q, r)
    shift: Floats  # (q,), zeros if the model has no constant
    constant: Floats  # (q,) with X @ constant == 1, zeros if the model has no constant
    omitted: Mask  # (q,) the columns that are aliased or absorbed
    without_error: Mask  # (q,) those, and any others that have no standard error

    def rows(self, x: Floats) -> Floats:
        """Return the (m, r) product x W, for (m, q) rows of a design or of linear restrictions."""
        mapped, step = np.empty((len(x), self.root.shape[1])), 1 + 2**20 // len(self.root)
        for start in range(0, len(x), step):
            some = x[start : start + step]
            level = (some @ self.constant)[:, None]
            mapped[start : start + step] = np.hstack([level, some - level * self.shift]) @ self.root
        return mapped

    @property
    def matrix(self) -> Floats:
        """W itself, of shape (q, r)."""
        intercept = self.root[0] - self.shift @ self.root[1:]
        return self.root[1:] + np.outer(self.constant, intercept)

    def covariance(self, inner: Floats) -> Floats:
        """Return the coefficients' (q, q) covariance, from that of the r orthonormal columns'."""
        matrix = self.matrix
        return matrix @ inner @ matrix.T


def is_ill_conditioned(x: Floats) -> bool:
    """Whether the design `x` is too ill-conditioned for statsmodels to find its full rank."""

    def rank(columns: Floats, condition: float) -> int:
        return int(np.linalg.matrix_rank(columns, rtol=1 / condition))

    def unit_length(columns: Floats) -> Floats:
        lengths = np.linalg.norm(columns, axis=0)
        return columns / np.where(lengths > 0, lengths, 1)

    # Differences from the first row remove large offsets. With that row they span the same rows.
    differences = x - x[0]
    varies = differences.any(axis=0)
    has_constant = bool(x[0, ~varies].any())
    centred = differences if has_constant else x
    true_rank = rank(unit_length(centred), _RAW_CONDITION) + has_constant
    return true_rank > min(rank(unit_length(x), _SCALED_CONDITION), rank(x, _RAW_CONDITION))
