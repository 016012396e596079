"""Penalised fits of any family other than least squares.

Each training set starts from its *null fit*, which has the free columns alone, and follows the
penalty down by Newton's method. Tall data go through `gram_steps`, which never copies the rows.
Other data are copied once and go through the compiled steps of `paths.likelihood`.

No penalty holds back free columns that separate the rows. If the null fit is then Firth's, the
pseudo-observations that give that fit stay in the training set along the whole path. If it sets
the separated rows aside, so does every fit along the path.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from regcv.arrays import Floats, Ints
from regcv.linalg.matrix import Matrix
from regcv.linalg.moments import Moments, with_qr_fallback
from regcv.linalg.rows import Rows, as_slice
from regcv.runtime import cached_property
from regcv.solvers.absorbed import likelihood_of
from regcv.solvers.gram_steps import gram_steps_path
from regcv.solvers.likelihood import TrainingSets, weighted_squares
from regcv.solvers.maximum_likelihood import MaximumLikelihood
from regcv.solvers.path import Fit, Form
from regcv.solvers.penalized import Penalized, standardize, standardize_moments
from regcv.solvers.penalized_least_squares import Partialled
from regcv.solvers.quadratic import ElasticNet, PenaltyFunction, Quadratic


def is_tall(rows: Rows, columns: int) -> bool:
    """Whether the rows so outnumber the `columns` that it pays to form and reuse Hessians."""
    n = len(rows)
    if rows.has_sparse_moments and n * columns > 2**22:
        return True
    return n >= 10 * columns and (n * max(columns, 16) > 2**18 or rows.width < columns)


class LikelihoodProblem:
    """The penalised-likelihood `Problem` of S training sets, each started at its unpenalised part.

    That start is the fit to the unpenalised columns alone. Arrays with k entries cover the columns
    in use, whether penalised or not.
    """

    def __init__(self, sets: TrainingSets, path: PenalizedLikelihood) -> None:
        self.sets, self.columns, self.family = sets, path.columns, path.family
        used, penalty = path.columns.used, path.penalty
        self.free, self.penalized = penalty.divide(path.columns)
        self.is_penalized = penalty.weights[used] > 0
        self.size, factors = len(sets.rows.shift) - 1, path.columns.absorbed
        null_path, pseudo = self._plain(self.free), None
        self.nulls = [replace(null_path.estimate(sets[s]), linear=None) for s in range(len(sets))]
        for s, null in enumerate(self.nulls):
            if null.pseudo is not None:
                pseudo = np.zeros((2, len(sets), len(sets.rows))) if pseudo is None else pseudo
                pseudo[:, s, sets.member[s][sets.cells]] = null.pseudo
        self.likelihood = likelihood = likelihood_of(sets, used, self.family, factors, pseudo)
        self.start = np.array([null.coefs[likelihood.positions] for null in self.nulls])
        self.kept = np.array([null.free[used] for null in self.nulls], float)

        (positions,) = np.nonzero(self.is_penalized)
        dense = not (len(factors) or is_tall(sets.rows, len(used)))
        self.dense = likelihood.regressors.dense() if dense else None
        if self.dense is None:
            moments = sets.moments(likelihood.with_response, rooted=False)
            self.standardized = standardize_moments(penalty, moments, positions)
        else:
            shares = likelihood.shares(np.arange(len(sets)), slice(None))
            shares = shares / shares.sum(axis=1, keepdims=True)
            means, squares = shares @ self.dense.T, weighted_squares(self.dense, shares)
            shift = sets.rows.shift[self.penalized]
            self.standardized = standardize(
                penalty, means[:, positions], squares[:, positions], shift
            )

    def _plain(self, used: Ints, start: Floats | None = None) -> MaximumLikelihood:
        return MaximumLikelihood(self.columns.only(used), self.family, start)

    @cached_property
    def sizes(self) -> tuple[Ints, Floats]:
        """Each set's number of rows, and its total weight."""
        return self.sets.totals(None).astype(np.intp), self.sets.totals(self.likelihood.weights)

    def losses(self, fit: Fit) -> Floats:
        """(S, L) each set's total loss on its own rows, at each candidate of `fit`."""
        likelihood, (count, candidates, _) = self.likelihood, fit.coefs.shape
        coefs = fit.with_effects[:, :, likelihood.positions]

        def term(part: slice, matrix: Matrix) -> Floats:
            responses, totals = likelihood.responses.at(part), np.empty((count, candidates))
            for s, shares in enumerate(likelihood.shares(np.arange(count), part)):
                eta = responses.predictor(matrix.times(coefs[s]))
                totals[s] = self.family.loss(eta, responses.y) @ shares
            return totals

        return likelihood.batched(candidates).total(term)

    def curvature(self, s: int, fit: Fit, candidate: int) -> Quadratic:
        """Set s's Hessian at a candidate, per unit of weight and in the standardised slopes."""
        likelihood, which = self.likelihood, np.array([s])
        coefs = fit.with_effects[s, candidate, likelihood.positions]
        second = likelihood.curvatures(which, coefs) * self.sets.member[s][self.sets.cells]
        hessian, ratio = likelihood.hessian(second), second @ likelihood.weights / self.sizes[1][s]
        columns = np.flatnonzero(self.kept[s]), np.flatnonzero(self.is_penalized)

        def partialled(moments: Moments) -> Quadratic:
            scale = self.standardized.scale[which] * np.sqrt(ratio)
            return Partialled(moments, *columns, scale).quadratics[0]

        if self.dense is not None and len(likelihood.used) > len(likelihood):
            return partialled(hessian.rows.as_root())
        return with_qr_fallback(lambda rooted: partialled(hessian.moments(rooted)))

    def derivatives_at_zero(self, s: int = 0) -> tuple[Floats, Floats]:
        likelihood, scale, which = self.likelihood, self.standardized.scale[s], np.array([s])
        gradient, total = likelihood.gradients(which, self.start[which])[0], self.sizes[1][s]
        shares = likelihood.shares(which, slice(None))[0] / total
        linear = likelihood.linear(self.start[s])[None]
        second = likelihood.responses.at(slice(None), which).derivatives(linear)[1][0]
        weights = np.array([shares, shares * second])
        if self.dense is None:
            moments = likelihood.with_response.reweighted(weights[1]).moments(rooted=False)
            squares = moments.squares[0, :-1]
        else:
            squares = weighted_squares(self.dense, weights[1:])[0]
        if self.columns.constant:  # the curvature is that of the centred column
            means, sums = likelihood.passes.total(
                lambda part, x: x.transpose_times(weights[:, part])
            )
            means, sums = means[: len(squares)], sums[: len(squares)]
            squares = squares - means * (2 * sums - means * weights[1].sum())
        gradient = gradient[np.flatnonzero(self.is_penalized)] * scale / total
        curvatures = np.maximum(squares[self.is_penalized], 0) * scale**2
        # A null fit that leaves nothing to explain has a gradient of rounding error.
        gradient[gradient**2 < 1e-24 * curvatures * likelihood.typical_curvature] = 0
        return gradient, curvatures

    def solve(self, functions: Sequence[PenaltyFunction], alphas: Floats) -> Fit:
        scale = self.kept.copy()
        scale[:, self.is_penalized] = self.standardized.scale
        coefs = np.zeros((len(scale), len(alphas), len(self.nulls[0].coefs)))
        elastic = [function for function in functions if isinstance(function, ElasticNet)]
        steps: Iterable[Floats]
        if (aside := self.nulls[0].set_aside) is not None and aside.empty.all():
            steps = [self.start] * len(alphas)  # no absorbed level has an event
        elif self.dense is not None and elastic:
            from regcv.solvers.paths import likelihood_path

            weights = np.zeros(scale.shape)
            weights[:, self.is_penalized] = [function.weights for function in elastic]
            shares = self.likelihood.shares(np.arange(len(scale)), slice(None))
            steps = likelihood_path(
                self.dense,
                self.likelihood.responses,
                shares,
                self.start,
                scale,
                weights,
                alphas,
                elastic[0].l1_ratio,
            )
        else:
            steps = gram_steps_path(
                self.likelihood, self.start, self.is_penalized, scale, functions, alphas
            )
        positions = as_slice(self.likelihood.positions)
        for row, fitted in enumerate(steps):
            coefs[:, row, positions] = fitted
        for path, null in zip(coefs, self.nulls, strict=True):
            if null.set_aside is not None:
                for fitted in path:
                    null.set_aside.complete(fitted)
            self._plain(self.free).settle(path.T, null.aliased, null.null_directions)
        left_out = np.array([null.aliased for null in self.nulls])
        rank = len(self.free) - left_out.sum(axis=1)
        left_out[:, self.penalized] = self.standardized.left_out
        separated = np.array([null.pseudo is not None for null in self.nulls])
        effects = coefs[:, :, self.size :] if len(self.columns.absorbed) else None
        fit = Fit(coefs[:, :, : self.size], rank, left_out, separated, effects=effects)
        return fit if len(separated) > 1 else fit[0]

    def refit(self, fit: Fit) -> Fit:
        used, separated = self.columns.used, np.zeros(len(self.sets), bool)
        paths = fit.with_effects
        for s, path in enumerate(paths):
            rows, refits = self.sets[s], {}
            for coefs in path:
                support = (coefs[used] != 0) | ~self.is_penalized
                if (key := support.tobytes()) not in refits:
                    refits[key] = self._plain(used[support], coefs.copy()).fit(rows)
                coefs[:], separated[s] = refits[key].with_effects[0, 0], refits[key].separated
        effects = None if fit.effects is None else paths[:, :, self.size :]
        fit = replace(fit, coefs=paths[:, :, : self.size], separated=separated, effects=effects)
        return fit if len(separated) > 1 else fit[0]

    def unpenalized(self) -> Fit:
        path = self._plain(self.columns.used)
        return Fit.stacked([path.fit(self.sets[s]) for s in range(len(self.sets))])


@dataclass(frozen=True, eq=False)
class PenalizedLikelihood(Penalized):
    def form(self, n: int, q: int) -> Form:
        return "sets"

    def problem(self, training: Rows | TrainingSets) -> LikelihoodProblem:
        """The problem of one training set, or of several that are to step together."""
        sets = TrainingSets.whole(training) if isinstance(training, Rows) else training
        return LikelihoodProblem(sets, self)
