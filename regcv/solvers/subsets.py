"""Least squares on the subset of terms that a search finds for each number of terms.

The terms that are always kept are partialled out first, so a search sees only the T others. It
compares subsets by their residual sum of squares, and never takes an interaction without its
*margins*, the lower-order terms that it contains.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from regcv.arrays import Floats, Ints, Invariance, Mask
from regcv.families.family import Family
from regcv.families.gaussian import GAUSSIAN
from regcv.linalg.columns import Columns
from regcv.linalg.moments import MAGNIFICATION, Moments
from regcv.linalg.rows import Rows
from regcv.runtime import cached_property, checkpoint
from regcv.solvers.criteria import Candidates
from regcv.solvers.least_squares import LeastSquares
from regcv.solvers.path import Fit, Form, apply_in_form
from regcv.solvers.penalized_least_squares import LeastSquaresProblem
from regcv.solvers.penalty import Penalty
from regcv.solvers.quadratic import Quadratic

# A search adds this share to each column's variance, which spares it from treating aliased columns
# apart. The coefficients that are reported do not have it.
JITTER = 1e-11


@dataclass(frozen=True, eq=False)
class SubsetPath:
    """Forward, backward or best-subset selection, with one candidate model for each of `sizes`."""

    columns: Columns
    terms: Sequence[Ints]  # the columns of each of the T terms to choose among, ascending
    margins: Mask  # (T, T) whether the row's term needs the column's
    kept: int  # the number of other terms, which are always in
    method: str  # "forward", "backward" or "best"
    sizes: Ints  # ascending numbers of terms, with the kept ones
    family: Family = GAUSSIAN
    invariance: Invariance = "span"

    @property
    def candidates(self) -> int:
        return len(self.sizes)

    def form(self, n: int, q: int) -> Form:
        return "rows" if q > n else "moments"

    def fit(self, training: Moments | Rows) -> Fit:
        return self.compared(training, None).fit

    def compared(self, training: Moments | Rows, size: int | None) -> Candidates:
        if isinstance(training, Moments):
            return self._compared(training)
        if self.form(len(training), len(training.shift) - 2) == "rows":
            return self._compared(training.as_root())
        return apply_in_form(training, "moments", self._compared)

    @cached_property
    def _widths(self) -> Ints:
        return np.array([len(term) for term in self.terms])

    def _compared(self, moments: Moments) -> Candidates:
        optional = np.zeros(len(moments.shift) - 1)
        optional[np.concatenate(self.terms)] = 1
        problem = LeastSquaresProblem(moments, self.columns, Penalty(optional, 1))
        quadratics, penalized = problem.partialled.quadratics, problem.penalized
        chosen = np.array([self._search(quadratic) for quadratic in quadratics])
        support = np.zeros((len(moments), len(self.sizes), len(optional)))
        support[:, :, penalized] = chosen = chosen.repeat(self._widths, axis=2)
        fit = problem.refit(Fit(support, np.zeros(len(moments), np.intp), support[:, 0] != 0))
        df = chosen.sum(axis=2) + fit.rank[:, None].astype(float)
        rank, left_out = df[:, -1].astype(np.intp), fit.left_out
        left_out[:, penalized] &= chosen.any(axis=1)
        for s, quadratic in enumerate(quadratics):
            if _well_conditioned(quadratic, chosen[s].any(axis=0)):
                continue
            for row, among in enumerate(chosen[s]):
                checkpoint()
                used = np.union1d(problem.free, penalized[among])
                exact = LeastSquares(self.columns.only(used)).fit(moments[s : s + 1])
                fit.coefs[s, row], df[s, row] = exact.coefs[0, 0], exact.rank[0]
                rank[s], left_out[s] = exact.rank[0], left_out[s] | exact.left_out[0]
        sizes, fit = np.tile(self.sizes, (len(moments), 1)), replace(fit, rank=rank)
        return Candidates(
            fit, sizes.astype(float), problem.losses(fit), df, *problem.sizes, len(penalized)
        )

    def _search(self, quadratic: Quadratic) -> Mask:
        """Return an (L, T) mask of which of the T terms are selected at each of the L sizes."""
        counts, widths = self.sizes - self.kept, self._widths
        vectors: Any
        target: Any
        if self.method == "forward" and quadratic.response is not None:
            vectors, target = quadratic.matrix.copy(), quadratic.response
        else:
            vectors = np.linalg.cholesky(_gram(quadratic) + JITTER * np.eye(widths.sum()))
            target = np.linalg.solve(vectors, quadratic.cross)
        if self.method == "best":
            from regcv.solvers.paths.best_subsets import best_subsets

            return best_subsets(vectors.T, target, widths, self.margins, counts)
        if self.method == "forward":
            steps = _stepwise(vectors, target, widths, self.margins, counts[-1], True)
            return steps < counts[:, None]
        # Dropping a term loses the part of the fit that lies along its rows of the inverse root.
        counts, vectors = len(widths) - counts, np.linalg.inv(vectors.T)
        return (
            _stepwise(vectors, target, widths, self.margins.T, counts[0], False) >= counts[:, None]
        )


def _gram(quadratic: Quadratic) -> Floats:
    matrix = quadratic.matrix
    return matrix if quadratic.response is None else matrix @ matrix.T


def _well_conditioned(quadratic: Quadratic, among: Mask) -> bool:
    """Whether the normal equations keep enough digits on any subset of these columns."""
    rows = quadratic.matrix[among]
    gram = rows[:, among] if quadratic.response is None else rows @ rows.T
    return bool(np.linalg.eigvalsh(gram).min(initial=1) > 1 / MAGNIFICATION)


def _stepwise(
    vectors: Floats, target: Floats, widths: Ints, waits_for: Mask, steps: int, most: bool
) -> Ints:
    """Run a stepwise search, and return the (T,) step at which each term is taken.

    A term that is never taken gets `steps`. Each term has `widths` consecutive rows of `vectors`,
    which are overwritten. A step takes the term whose rows explain the `most` of `target`, or the
    least, and projects them out of all the other rows. A term is not taken before those that it
    `waits_for`.
    """
    starts, taken = np.cumsum(widths) - widths, np.full(len(widths), steps)
    by_width = [np.flatnonzero(widths == width) for width in np.unique(widths[widths > 1])]
    waiting = waits_for.sum(axis=1)
    for step in range(steps):
        checkpoint()
        squares = np.vecdot(vectors, vectors)
        gains = ((vectors @ target) ** 2 / np.where(squares > JITTER / 2, squares, np.inf))[starts]
        eligible = (taken == steps) & (waiting == 0)
        for terms in by_width:
            if len(terms := terms[eligible[terms]]):
                rows = starts[terms, None] + np.arange(widths[terms[0]])
                gains[terms] = ((_orthonormal(vectors[rows]) @ target) ** 2).sum(axis=1)
        term = int(np.argmax(np.where(eligible, gains if most else -gains, -np.inf)))
        taken[term], waiting = step, waiting - waits_for[:, term]
        own = slice(starts[term], starts[term] + widths[term])
        if widths[term] > 1:
            basis = _orthonormal(vectors[own])
        else:
            basis = vectors[own] / np.sqrt(squares[own] if squares[own] > JITTER / 2 else np.inf)
        vectors -= vectors @ basis.T @ basis
        target = target - basis @ target @ basis
    return taken


def _orthonormal(rows: Floats) -> Floats:
    """Orthonormal rows with the span of (..., d, m) `rows`, and zeros where it lacks rank."""
    _, lengths, basis = np.linalg.svd(rows, full_matrices=False)
    return np.asarray(basis * (lengths**2 > JITTER / 2)[..., None])
