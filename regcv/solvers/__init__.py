"""The solvers, which turn a training set into coefficients.

The layers above get a solver from the two functions here, and never ask which one it is. These
symbols and words are used throughout the folder:

- S counts the training sets, and L the candidate models along a path, such as its penalties.
- q counts the design's columns, k those in use, and p those that are penalised.
- The *free* columns are the unpenalised ones, including the constant.
- The *null fit* is the fit to the free columns alone.
- A row's *curvature* is the second derivative of its negative log-likelihood in its linear
  predictor: its working weight in Newton's method.
- Rows are *separated* if their likelihood keeps rising as some coefficients go to infinity.
"""

from regcv.arrays import Floats
from regcv.families.family import Family
from regcv.linalg.columns import Columns
from regcv.solvers.least_squares import LeastSquares
from regcv.solvers.maximum_likelihood import MaximumLikelihood
from regcv.solvers.path import PenalizedPath, UnpenalizedPath
from regcv.solvers.penalized_least_squares import PenalizedLeastSquares
from regcv.solvers.penalized_likelihood import PenalizedLikelihood
from regcv.solvers.penalty import Penalty

__all__ = ["LeastSquares", "MaximumLikelihood", "Penalty", "penalized_path", "unpenalized_path"]


def unpenalized_path(columns: Columns, family: Family) -> UnpenalizedPath:
    """The solver for least squares or maximum likelihood on `columns`."""
    return LeastSquares(columns) if family.least_squares else MaximumLikelihood(columns, family)


def penalized_path(
    columns: Columns, family: Family, penalty: Penalty, alphas: Floats
) -> PenalizedPath:
    """The solver for a penalised fit at each of `alphas`, which descend. Only the last may be 0."""
    if family.least_squares:
        return PenalizedLeastSquares(columns, penalty, alphas)
    return PenalizedLikelihood(columns, penalty, alphas, family)
