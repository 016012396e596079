"""What every penalised fit does, whether by least squares or by maximum likelihood.

1. The penalised columns are standardised in each training set (`standardize`).
2. Each set gets its penalty function, with adaptive weights if asked (`Penalized.functions`).
3. The family's `Problem` minimises its loss plus that function at every alpha.
4. With `post`, it then refits the selected columns without a penalty.

Below, p is the number of penalised columns, and the *free* columns are the unpenalised ones, the
constant included.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Protocol, TypeVar

import numpy as np

from regcv.arrays import Floats, Ints, Invariance, Mask
from regcv.families.family import Family
from regcv.linalg.columns import Columns
from regcv.linalg.moments import Moments
from regcv.linalg.rows import Rows, as_slice
from regcv.linalg.span import NOISE
from regcv.runtime import checkpoint
from regcv.solvers.criteria import Candidates
from regcv.solvers.group_lasso import GroupLasso, standardized_terms
from regcv.solvers.path import Fit, Form, apply_in_form
from regcv.solvers.penalty import MAX_EXTENSIONS, PERFECT, Grid, Penalty, adapted
from regcv.solvers.quadratic import ElasticNet, PenaltyFunction, Quadratic

R = TypeVar("R")


@dataclass(frozen=True, eq=False)
class Standardized:
    """How the penalised columns are scaled in each of S training sets. The arrays are (S, p)."""

    sd: Floats  # the standard deviations, or 1 for a constant column
    # What a column is multiplied by: 1 / sd, or 1 if the penalty does not standardise. It is 0 for
    # a column that is left out, such as a constant one.
    scale: Floats

    @property
    def left_out(self) -> Mask:
        return self.scale == 0

    def slopes(self, coefs: Floats) -> Floats:
        """The standardised slopes that match (S, p) coefficients of the unscaled columns."""
        return np.divide(coefs, self.scale, out=np.zeros(coefs.shape), where=self.scale > 0)


def standardize(
    penalty: Penalty, means: Floats, squares: Floats, shift: Floats, spread: Floats | None = None
) -> Standardized:
    """Return the `Standardized` scaling of p columns, from their (S, p) means and mean squares.

    Those are of the columns less the (p,) `shift`. If effects were absorbed, `spread` has the
    columns' variances before that.
    """
    variance = squares - means**2 if spread is None else np.broadcast_to(spread, means.shape)
    magnitude = squares + shift**2 + (0 if spread is None else spread)
    # Subtracting the squared mean leaves the rounding error of the squares.
    constant = variance <= np.maximum(NOISE**2 * magnitude, 1e-14 * squares)
    sd = np.sqrt(np.where(constant, 1, variance))
    return Standardized(sd, np.where(constant, 0.0, 1 / sd if penalty.standardize else 1.0))


def standardize_moments(penalty: Penalty, moments: Moments, penalized: Ints) -> Standardized:
    squares = moments.squares[:, penalized] / moments.weight[:, None]
    spread = None if moments.spread is None else moments.spread[..., penalized]
    means, shift = moments.means[:, penalized], moments.shift[penalized]
    return standardize(penalty, means, squares, shift, spread)


class Problem(Protocol):
    """The loss of a stack of S training sets, ready to be penalised."""

    @property
    def standardized(self) -> Standardized: ...

    @property
    def sizes(self) -> tuple[Ints, Floats]:
        """Each set's number of rows, and its total weight."""

    def derivatives_at_zero(self, s: int = 0) -> tuple[Floats, Floats]:
        """Return the (p,) gradient and Hessian diagonal of set s's mean loss at zero slopes.

        Both are with respect to the standardised slopes of the penalised columns.
        """

    def losses(self, fit: Fit) -> Floats:
        """(S, L) each set's total loss on its own rows, at each candidate of `fit`."""

    def curvature(self, s: int, fit: Fit, candidate: int) -> Quadratic:
        """Set s's Hessian at a candidate, per unit of weight and in the standardised slopes."""

    def solve(self, functions: Sequence[PenaltyFunction], alphas: Floats) -> Fit:
        """The fits at each of the positive `alphas`, given each set's penalty function."""

    def refit(self, fit: Fit) -> Fit:
        """Each of those fits again, on the columns that it selected and without a penalty."""

    def unpenalized(self) -> Fit:
        """The fit to all the columns without a penalty."""


@dataclass(frozen=True, eq=False)
class Penalized(ABC):
    """A penalised regression at each of `alphas`. Subclasses supply the loss, as a `Problem`."""

    columns: Columns
    penalty: Penalty
    alphas: Floats  # descending; only the last may be 0
    family: Family

    @property
    def candidates(self) -> int:
        return len(self.alphas)

    @property
    def invariance(self) -> Invariance:
        return self.penalty.invariance

    @abstractmethod
    def form(self, n: int, q: int) -> Form: ...

    @abstractmethod
    def problem(self, training: Any) -> Problem: ...

    def grid(self, training: Any, size: int) -> Grid:
        def lay(problem: Problem) -> Grid:
            return self._grid(problem, 0, self.functions(training, problem)[0], size)

        return self._posed(training, lay)

    def fit(self, training: Any) -> Fit:
        def solve(problem: Problem) -> Fit:
            return self._solve(problem, self.functions(training, problem), self.alphas)

        return self._posed(training, solve)

    def degrees_of_freedom(self, training: Any, fit: Fit) -> Floats:
        return np.count_nonzero(fit.coefs[0, :, 1:], axis=1).astype(float)

    def compared(self, training: Any, size: int | None) -> Candidates:
        """Return the fits as `Candidates`, for an information criterion to choose among.

        They are at `alphas` or, given a `size`, along each training set's own default grid.
        """

        def compare(problem: Problem) -> Candidates:
            functions, (rows, weight) = self.functions(training, problem), problem.sizes
            if size is None:
                fit = self._solve(problem, functions, self.alphas)
                alphas, losses = np.tile(self.alphas, (len(rows), 1)), problem.losses(fit)
            else:
                fit, alphas, losses = self._on_own_grids(problem, functions, size)
            penalized = self.penalty.divide(self.columns)[1]
            active = fit.coefs[:, :, as_slice(penalized)] != 0
            df = active.sum(axis=2) + fit.rank[:, None].astype(float)
            found = Candidates(fit, alphas, losses, df, rows, weight, len(penalized))
            if self.penalty.l1_ratio == 1 or self.penalty.post:
                return found
            df[:] = fit.rank[:, None]
            found = found._replace(open=active.any(axis=2) & (alphas >= 0))
            return found._replace(settle=partial(self._trace, problem, functions, found, active))

        return self._posed(training, compare)

    def functions(self, training: Any, problem: Problem) -> Sequence[ElasticNet | GroupLasso]:
        """The penalty function of each training set."""
        penalty, penalized = self.penalty, self.penalty.divide(self.columns)[1]
        if penalty.terms is None:
            return [ElasticNet(weights, penalty.l1_ratio) for weights in self.weights(problem)]
        weights, scale = penalty.weights[penalized], problem.standardized.scale
        terms = standardized_terms(training, penalized, penalty.terms[penalized], scale)
        functions = [GroupLasso(own, weights, penalty.l1_ratio) for own in terms]
        if not penalty.adaptive:
            return functions
        ridges = [GroupLasso(own, np.ones(len(weights)), 0) for own in terms]
        pairs = zip(functions, self._first_stage(problem, ridges), strict=True)
        return [replace(f, weights=adapted(weights, f.sizes(slopes))) for f, slopes in pairs]

    def weights(self, problem: Problem) -> Floats:
        """(S, p) the multipliers of the elastic net's penalty on the standardised slopes."""
        weights = self.penalty.weights[self.penalty.divide(self.columns)[1]]
        if not self.penalty.adaptive:
            return np.broadcast_to(weights, problem.standardized.scale.shape)
        # This ridge is on columns of unit variance, even if the penalty does not standardise.
        scaling = problem.standardized
        variances = np.where(scaling.left_out, 1, scaling.sd * scaling.scale) ** 2
        first = self._first_stage(problem, [ElasticNet(own, 0) for own in variances])
        return np.array([adapted(weights, slopes) for slopes in first])

    def _posed(self, training: Any, compute: Callable[[Problem], R]) -> R:
        """Return `compute` of the training data's `Problem`, built from moments where it can be."""
        if not isinstance(training, Rows):
            return compute(self.problem(training))
        form = self.form(len(training), len(training.shift) - 2)
        return apply_in_form(training, form, lambda posed: compute(self.problem(posed)))

    def _solve(self, problem: Problem, functions: Sequence[PenaltyFunction], alphas: Floats) -> Fit:
        positive = alphas[alphas > 0]
        fit = problem.solve(functions, positive)
        if self.penalty.post:
            fit = problem.refit(fit)
        if len(positive) < len(alphas):
            fit = fit.continued(problem.unpenalized())
        return fit

    def _grid(self, problem: Problem, s: int, function: ElasticNet | GroupLasso, size: int) -> Grid:
        gradient, curvatures = problem.derivatives_at_zero(s)
        if isinstance(function, GroupLasso):
            gradient = function.pull(gradient)
        at = np.isfinite(function.weights)
        return self.penalty.grid(gradient[at], curvatures[at], function.weights[at], size)

    def _on_own_grids(
        self, problem: Problem, functions: Sequence[ElasticNet | GroupLasso], size: int
    ) -> tuple[Fit, Floats, Floats]:
        """Fit each set along its own default grid. Returns the fit and (S, L) penalties and losses.

        The grids differ by a constant factor, which goes into the penalty weights so that the sets
        can be solved together. A set's grid is extended while it is above `Grid.floor`, and its
        penalties are NaN from where it ends.
        """
        grids = [self._grid(problem, s, function, size) for s, function in enumerate(functions)]
        tops, (rows, weight) = np.array([grid.alphas[0] for grid in grids]), problem.sizes
        scaled = [
            replace(f, weights=f.weights * top) for f, top in zip(functions, tops, strict=True)
        ]
        steps = self.penalty.steps(size)
        fit = self._solve(problem, scaled, steps)
        losses, alphas = problem.losses(fit), tops[:, None] * steps
        for _ in range(0 if self.penalty.wide else MAX_EXTENSIONS):
            first, last = losses[:, 0] / weight, losses[:, -1] / weight
            floors = [grid.floor(last[s], first[s], rows[s]) for s, grid in enumerate(grids)]
            short = (alphas[:, -1] > floors) & (last > PERFECT * first)
            if not short.any():
                break
            steps = steps[-1] * (steps[1] / steps[0]) ** np.arange(1, max(size // 4, 2) + 1)
            more = self._solve(problem, scaled, steps)
            fit, losses = fit.continued(more), np.hstack([losses, problem.losses(more)])
            alphas = np.hstack([alphas, np.where(short, tops, np.nan)[:, None] * steps])
        return fit, alphas, losses

    def _trace(
        self,
        problem: Problem,
        functions: Sequence[ElasticNet | GroupLasso],
        found: Candidates,
        active: Mask,
        s: int,
        candidate: int,
    ) -> None:
        """Set a candidate's df to the trace of the hat matrix on its (S, L, p) `active` columns."""
        checkpoint()
        function, inside = functions[s], active[s, candidate]
        quadratic, weights = problem.curvature(s, found.fit, candidate), function.weights
        # Least squares has one Hessian, so candidates with the same columns are settled together.
        lost = (inside & ~active[s]).sum(axis=1)
        same = (active[s] == inside).all(axis=1) & self.family.least_squares
        same[candidate] = True
        if isinstance(function, GroupLasso):
            quadratic, weights, inside = function.as_ridge(quadratic, inside)
        matrix, response = quadratic.matrix[inside], quadratic.response
        if response is None:
            matrix = matrix[:, inside]
        elif len(matrix) < len(response):
            matrix, response = matrix @ matrix.T, None
        selected = Quadratic(matrix, quadratic.cross[inside], response)
        ridge = np.nan_to_num(found.values[s, same]) * (1 - self.penalty.l1_ratio)
        df, later = found.df[s], slice(candidate, None)
        df[same] = found.fit.rank[s] + selected.ridge_degrees_of_freedom(weights[inside], ridge)
        assert found.open is not None
        found.open[s, same] = False
        if self.family.least_squares:  # df grows with the columns, and as the penalty falls
            bounds = np.where(found.open[s], df[candidate] - lost, 0)
            df[later] = np.maximum(df[later], bounds[later])

    def _first_stage(self, problem: Problem, ridges: Sequence[PenaltyFunction]) -> Floats:
        """Return the (S, p) standardised slopes from which the adaptive lasso takes its weights.

        They are those of the unpenalised fit, or of a ridge fit where that is not unique.
        """
        standardized, penalized = problem.standardized, self.penalty.divide(self.columns)[1]
        coefs, unique = np.zeros(standardized.scale.shape), np.zeros(len(standardized.scale), bool)
        if not self.penalty.wide:
            fit = problem.unpenalized()
            coefs = fit.coefs[:, 0, penalized]
            unique[:] = ~(fit.left_out[:, penalized] & ~standardized.left_out).any(axis=1)
        if not unique.all():
            ridge = problem.solve(ridges, np.array([self.penalty.first_stage_ridge]))
            coefs[~unique] = ridge.coefs[:, 0, penalized][~unique]
        return standardized.slopes(coefs)
