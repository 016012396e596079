"""The penalty: alpha · Σ v_j · (l1_ratio · |b_j| + (1 - l1_ratio) · b_j² / 2), and its grid."""

from dataclasses import dataclass

import numpy as np

from regcv.arrays import Floats, Ints, Invariance
from regcv.errors import RegcvError
from regcv.linalg.columns import Columns

MAX_EXTENSIONS = 8  # how many times a default grid may grow
PERFECT = 1e-12  # an error under this share of the baseline's cannot be improved on


@dataclass(frozen=True, eq=False)
class Grid:
    """The default penalties, and the quantities from which `floor` decides whether to add more."""

    alphas: Floats
    threshold: float  # at alpha = 1, the largest standardised effect that is set to zero
    shrinkage: float  # at alpha = 1, the largest ridge penalty on a standardised column
    adaptive: float | None  # for the adaptive lasso, the largest penalty weight before adapting

    def floor(self, loss: float, baseline: float, n: int) -> float:
        """Return the penalty below which no coefficient is shrunk by over half a standard error.

        `loss` is the mean loss on n rows at the end of the grid, and `baseline` that at its start.
        A grid that ends above this penalty may be too short: one strong effect, or a column in
        large units, can put its top so high that the other columns have not yet entered.
        """
        error = np.sqrt(loss / n) / 2
        if self.adaptive is not None:  # an effect b enters at a penalty of b²
            return float(error**2 / self.adaptive)
        return float(error / max(self.threshold, self.shrinkage * np.sqrt(baseline), 1e-300))


@dataclass(frozen=True, eq=False)
class Penalty:
    weights: Floats  # (q + 1,) v; 0 for the constant and other unpenalised columns
    l1_ratio: float
    standardize: bool = True
    post: bool = False
    adaptive: bool = False
    wide: bool = False  # some training set has no more rows than columns
    terms: Ints | None = None  # for the group lasso, (q + 1,) the number of each column's term

    @property
    def invariance(self) -> Invariance:
        return "scale" if self.standardize else "none"

    @property
    def first_stage_ridge(self) -> float:
        """The ridge penalty of the adaptive lasso's first stage, if no unpenalised fit is unique.

        For aliased columns a tiny penalty is enough to share their effect whatever their order.
        """
        return 1.0 if self.wide else 1e-5

    def divide(self, columns: Columns) -> tuple[Ints, Ints]:
        """Return the indices of the used columns that are unpenalised, and of those penalised."""
        penalized = self.weights[columns.used] > 0
        return columns.used[~penalized], columns.used[penalized]

    def steps(self, size: int) -> Floats:
        """Return the default grid's `size` penalties as fractions of the largest, log-spaced."""
        depth = 1e-8 if not self.l1_ratio else 1e-2 if self.wide else 1e-4
        if self.adaptive and self.l1_ratio:
            depth **= 1.5  # its columns enter at the square of their effects
        return depth ** np.linspace(0, 1, size)

    def grid(self, slopes: Floats, curvatures: Floats, weights: Floats, size: int) -> Grid:
        """Return the default `Grid` of `size` log-spaced penalties.

        `slopes` and `curvatures` are the loss's first and second derivatives in each penalised
        coefficient at zero. The lasso's grid starts where the first column enters. Ridge never
        empties the model, so its grid starts where every direction is shrunk to 1% or less.
        """
        if self.l1_ratio:
            top = np.max(np.abs(slopes) / weights, initial=0) / self.l1_ratio
        else:
            top = 100 * np.sum(curvatures / weights)
        live = curvatures > 0
        return Grid(
            (top or 1.0) * self.steps(size),
            self.l1_ratio * np.max(weights[live] / np.sqrt(curvatures[live]), initial=0),
            (1 - self.l1_ratio) * np.max(weights[live] / curvatures[live], initial=0),
            self.weights.max() if self.adaptive else None,
        )


def adapted(weights: Floats, first_stage: Floats) -> Floats:
    """Return the adaptive lasso's penalty weights: `weights` / |`first_stage`|.

    A column whose first-stage slope is zero gets an infinite weight, which keeps it out.
    """
    size = np.abs(first_stage)
    present = size > 1e-12 * size.max(initial=0)
    return np.divide(weights, size, out=np.full(len(size), np.inf), where=present)


def not_converged(alpha: float) -> RegcvError:
    return RegcvError(
        f"The penalised fit did not converge at alpha={alpha:.3g}: the columns are too close to "
        "collinear for so small a penalty. Use larger alphas, or drop near-duplicate columns."
    )
