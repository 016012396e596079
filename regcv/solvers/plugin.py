"""The lasso with the plug-in penalty of Belloni, Chen, Chernozhukov and Hansen (2012).

Write x for a penalised column from which the unpenalised ones are partialled out, and e for the
errors. The column's *loading* is √mean(x² e²), the standard deviation of its score. With clusters,
x e is summed within each before it is squared, and with equal variances the loading is
sd(x) sd(e). The penalty on the column's coefficient is its loading times c Φ⁻¹(1 - γ / 2p) / √n.

The errors are unknown. They start as the residuals of least squares on the five columns most
correlated with the response. Then they are those on the selected columns, until a selection
repeats.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import NormalDist
from typing import Any

import numpy as np

from regcv.arrays import Floats, Ints, Invariance
from regcv.families.family import Family
from regcv.linalg.columns import Columns
from regcv.linalg.moments import Moments, with_qr_fallback
from regcv.linalg.rows import BATCH_SIZE, Rows, as_slice
from regcv.runtime import parallel
from regcv.solvers.likelihood import TrainingSets
from regcv.solvers.path import Fit, Form
from regcv.solvers.penalized_least_squares import LeastSquaresProblem, PenalizedLeastSquares

FIRST_COLUMNS = 5
MAX_ROUNDS = 50
STRIPES = 8  # shares of a pass over the rows, fixed so that sums do not depend on the threads
# The least penalty, as a share of sd(x) sd(y). A fit without errors would otherwise have none.
LEAST_PENALTY = 1e-9


@dataclass(frozen=True, eq=False)
class PluginLasso:
    """The lasso whose penalty is computed from a formula, without cross-validation.

    It is a `Path` with one candidate. `path` gives the columns and options, and its alphas are
    ignored. The `choice` of a fit is c Φ⁻¹(1 - γ / 2p) sd(e) / √n, for p penalised columns and
    residuals e. With equal variances that is the alpha of an ordinary lasso.
    """

    path: PenalizedLeastSquares
    c: float
    gamma: float | None
    robust: bool
    clusters: Sequence[Ints] = ()  # for up to two clusterings, the cluster of each row of the data

    candidates = 1
    invariance: Invariance = "scale"

    @property
    def family(self) -> Family:
        return self.path.family

    @property
    def columns(self) -> Columns:
        return self.path.columns

    def form(self, n: int, q: int) -> Form:
        form = self.path.form(n, q)
        return "sets" if self.robust and form == "moments" else form

    def fit(self, training: Moments | Rows | TrainingSets) -> Fit:
        if isinstance(training, Moments):
            return self.fit_together(training, None)
        sets = TrainingSets.whole(training) if isinstance(training, Rows) else training
        rows = sets.rows
        if len(sets) == 1 and self.path.form(len(rows), len(rows.shift) - 2) == "rows":
            return self.fit_together(sets[0], sets)
        return with_qr_fallback(lambda rooted: self.fit_together(sets.moments(rows, rooted), sets))

    def fit_together(self, training: Moments | Rows, sets: TrainingSets | None) -> Fit:
        """Return the `Fit` of all the training sets. If `robust`, `sets` must give their rows."""
        problem = self.path.problem(training)
        quadratics, penalized = problem.partialled.quadratics, problem.penalized
        rows, weight = problem.sizes
        sd = np.sqrt(np.array([quadratic.diagonal for quadratic in quadratics]))
        multipliers = np.where(sd > 0, self.path.penalty.weights[penalized], np.inf)
        level = self._level(rows, (sd > 0).sum(axis=1), sets)

        strength = np.abs([quadratic.cross for quadratic in quadratics]) / np.where(sd, sd, 1)
        order = np.argsort(-strength, axis=1, kind="stable")
        count = np.clip((rows - len(problem.free)) // 2, 0, FIRST_COLUMNS)
        support = (order.argsort(axis=1) < count[:, None]) & (sd > 0)
        variance = problem.losses(problem.fit_of(list(np.zeros((len(sd), 1, sd.shape[1])))))[:, 0]
        variance /= weight
        floor = LEAST_PENALTY * sd * np.sqrt(variance)[:, None] + 1e-300

        # A set is done when it makes a selection that it has made before.
        seen: list[set[bytes]] = [set() for _ in quadratics]
        lasso, refit = support.astype(float), np.zeros(sd.shape)
        live, choice = np.arange(len(sd)), np.zeros(len(sd))
        for _ in range(MAX_ROUNDS):
            live = np.array([s for s in live if (lasso[s] != 0).tobytes() not in seen[s]], np.intp)
            if not len(live):
                break
            for s in live:
                seen[s].add((lasso[s] != 0).tobytes())
                refit[s] = quadratics[s].refit(lasso[s : s + 1])[0]
            explained = np.array([refit[s] @ quadratics[s].cross for s in live])
            sigma = np.sqrt(np.maximum(variance[live] - explained, 0))
            if self.robust:
                assert sets is not None
                squares = self._squared_scores(problem, sets, live, refit[live])
                loadings = np.sqrt(squares.clip(0) * rows[live, None])
            else:
                loadings = sd[live] * sigma[:, None]
            penalties = np.maximum(level[live, None] * loadings, floor[live]) * multipliers[live]
            choice[live] = level[live] * sigma
            for s, weights in zip(live, penalties, strict=True):
                lasso[s] = quadratics[s].lasso(weights, np.ones(1), 1)[0]
        fit = problem.fit_of(list(lasso[:, None]))
        fit = problem.refit(fit) if self.path.penalty.post else fit
        fit = replace(fit, choice=choice, loss=problem.losses(fit)[:, 0])
        return fit if len(choice) > 1 else fit[0]

    def _level(self, rows: Ints, columns: Ints, sets: TrainingSets | None) -> Floats:
        """Return the (S,) penalty levels c Φ⁻¹(1 - γ / 2p) / √n, for n `rows` and p `columns`."""
        units = rows
        if self.robust and self.clusters and sets is not None:
            indexes = (sets[s].index for s in range(len(sets)))
            units = np.array(
                [min(np.count_nonzero(np.bincount(c[i])) for c in self.clusters) for i in indexes]
            )
        gamma = 0.1 / np.log(np.maximum(units, 2)) if self.gamma is None else self.gamma
        tails = gamma / (2 * np.maximum(columns, 1))
        return -self.c * np.array([NormalDist().inv_cdf(tail) for tail in tails]) / np.sqrt(rows)

    def _squared_scores(
        self, problem: LeastSquaresProblem, sets: TrainingSets, which: Ints, slopes: Floats
    ) -> Floats:
        """Return the (sets, p) sums Σ (w x e)² over rows or clusters, for weights w that sum to 1.

        x is each standardised column, and e the residuals under that set's standardised `slopes`.
        """
        quadratic = problem.partialled.quadratics[which[0]]
        if quadratic.response is not None and not self.clusters:  # one wide set, already copied
            residuals = quadratic.response - slopes[0] @ quadratic.matrix
            return np.einsum("ji,ji,i->j", quadratic.matrix, quadratic.matrix, residuals**2)[None]
        scale = problem.standardized.scale[which]
        sums = self._from_rows(problem, sets, which, slopes * scale)
        return sums * (scale / problem.sizes[1][which, None]) ** 2

    def _from_rows(
        self, problem: LeastSquaresProblem, sets: TrainingSets, which: Ints, coefs: Floats
    ) -> Floats:
        """Return the sums of `_squared_scores`, but for unscaled columns, `coefs` and weights."""
        free, penalized = problem.free, as_slice(problem.penalized)
        on_free, on_response = np.split(problem.partialled.on_free[which], [-1], axis=2)
        combinations = np.zeros((len(which), len(sets.rows.shift)))
        combinations[:, penalized], combinations[:, -1] = -coefs, 1
        combinations[:, free] = np.vecdot(on_free, coefs[:, None]) - on_response[..., 0]
        member, weights = sets.member[which].astype(float), sets.rows.weights

        def errors(part: slice, z: Floats) -> Floats:
            """Return each set's weighted residuals on m rows, (S, m), with 0 outside the set."""
            return (combinations @ z) * member[:, sets.cells[part]] * weights[part]

        def scores(part: slice, z: Floats) -> Any:
            pairs = zip(on_free, errors(part, z), strict=True)
            return ((z[penalized] - slopes.T @ z[free]) * e for slopes, e in pairs)

        if self.clusters:
            return _by_cluster(sets.rows, self.clusters, scores, (len(which), on_free.shape[2]))

        # Expanding the square serves all the sets at once, and loses digits as cross-products do.
        expand = isinstance(problem.training, Moments) and not problem.training.rooted

        def total(part: slice) -> Floats:
            z = sets.rows.at(sets.rows.index[part]).dense()
            if not expand or len(free) > 2 * len(which):
                return np.array([np.vecdot(score, score) for score in scores(part, z)])
            squares, x = errors(part, z) ** 2, z[penalized]
            weighted = (squares[:, None] * z[free]).reshape(-1, z.shape[1])
            cross = (weighted @ x.T).reshape(on_free.shape)
            among_free = (weighted @ z[free].T).reshape(len(which), len(free), len(free))
            x *= x
            return squares @ x.T + (on_free * (among_free @ on_free - 2 * cross)).sum(axis=1)

        step = max(BATCH_SIZE // (len(sets.rows.shift) + len(which) * (2 + len(free))), 256)
        starts = range(0, len(weights), step)

        def stripe(first: int) -> Any:
            return sum(total(slice(start, start + step)) for start in starts[first::STRIPES])

        return np.sum(parallel(stripe, range(min(STRIPES, len(starts)))), axis=0)


def _by_cluster(
    rows: Rows, clusters: Sequence[Ints], scores: Any, shape: tuple[int, int]
) -> Floats:
    """(S, p) the sum over clusters of the square of a cluster's total score.

    `scores` yields each set's (p, m) scores on some rows. With two clusterings, the pairs of rows
    that share both are counted once (Cameron, Gelbach and Miller), and the result is held above
    the smaller of the one-way sums.
    """

    def one_way(labels: Ints) -> Floats:
        order = np.argsort(labels, kind="stable")
        labels, total, carried, start = labels[order], np.zeros(shape), np.zeros(shape), 0
        for batch in rows.at(rows.index[order]).batches():
            part = slice(start, start := start + len(batch))
            edges = np.flatnonzero(np.diff(labels[part], prepend=-1))
            goes_on = start < len(labels) and labels[start] == labels[start - 1]
            for s, score in enumerate(scores(order[part], batch.dense())):
                sums = np.add.reduceat(score, edges, axis=1)
                sums[:, 0] += carried[s]
                carried[s] = sums[:, -1] * goes_on
                sums[:, -1] -= carried[s]
                total[s] += np.vecdot(sums, sums)
        return total

    first, *others = (labels[rows.index].astype(np.int64) for labels in clusters)
    if not others:
        return one_way(first)
    a, b, both = map(one_way, (first, others[0], first * (others[0].max() + 1) + others[0]))
    return np.maximum(a + b - both, np.minimum(a, b))
