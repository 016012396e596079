"""Learning `center`, `standardize` and `poly` from partitions that are never held together.

These transforms depend on a column only through its first few moments. A Gaussian quadrature of m
weighted points has the same moments as the column up to order 2m - 1, so a partition is replaced by
such points, and the transform is learned from the points of all partitions together. Unlike sums
of powers, the points lose no accuracy at a high degree or far from zero.
"""

from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from regcv.arrays import Floats
from regcv.formula.expression import Expression
from regcv.formula.scope import Captured
from regcv.formula.transforms import MAX_BASIS, FromMoments, OrthogonalPolynomial


class Quadrature(NamedTuple):
    """A few weighted points whose low-order moments equal those of a column."""

    points: Floats
    counts: Floats  # how many rows each point stands for; not whole numbers in general


def summarise(expression: Expression, inputs: dict[int, Any]) -> Quadrature | None:
    """Return a `Quadrature` of the input of center(), standardize() or poly().

    Returns None for any other expression, since it may depend on more than its input's moments.
    """
    if not expression.program.single_call or len(inputs) > 1 or np.ndim(inputs[0]) > 1:
        return None
    transform = expression.learn(inputs, None)[0].transforms[0]
    if not isinstance(transform, FromMoments):
        return None
    x, size = np.asarray(inputs[0], float), transform.degree + 1
    polynomials = OrthogonalPolynomial()
    polynomials.memorize_chunk(x, min(size, MAX_BASIS))
    if polynomials.rank < size:  # the column has so few values that they serve as the points
        points, counts = np.unique(x, return_counts=True)
        return Quadrature(points, counts.astype(float))
    # The points are the eigenvalues of the recurrence's matrix (Golub and Welsch's method).
    points, vectors = np.linalg.eigh(polynomials.steps[:, :size], UPLO="U")
    return Quadrature(points + polynomials.mean, len(x) * vectors[0] ** 2)


def learned_from(expression: Expression, parts: Sequence[Quadrature]) -> Expression:
    """The expression with its transform learned from all the rows that `parts` stand for."""
    transform = copy(expression.transforms[0])
    transform.learn(*map(np.concatenate, zip(*parts, strict=True)))
    return replace(expression, transforms=Captured({0: transform}))
