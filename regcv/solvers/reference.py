"""``engine="statsmodels"``: every fit done again from its rows, by statsmodels.

This shares no linear algebra with the other solvers, so that their agreement proves something.
statsmodels needs help in three places. Its solves do not scale columns, so they are standardised
here. It cannot tell separation from convergence, so a linear programme does. And its coordinate
descent freezes a coefficient that once reaches zero, so it is restarted until the optimality
conditions hold.
"""

from __future__ import annotations

import warnings
from copy import copy
from dataclasses import dataclass
from typing import Any

import numpy as np

from regcv.arrays import Floats, Ints, Invariance, Mask
from regcv.errors import RegcvError
from regcv.families.family import Family
from regcv.linalg.columns import Columns
from regcv.linalg.rows import Rows
from regcv.linalg.span import NOISE
from regcv.runtime import checkpoint
from regcv.solvers.logit import prior_weight
from regcv.solvers.path import Fit, Form
from regcv.solvers.penalty import Penalty, adapted

MAX_RESTARTS = 200


class _Training:
    """Standardised columns x, with weights of mean 1, and statsmodels' models of them."""

    def __init__(self, rows: Rows, constant: bool, family: Family) -> None:
        z, self.family, self.link = rows.dense().T, family, not family.least_squares
        self.w = rows.weights / rows.weights.mean()
        self.y, raw = z[:, -1], z[:, :-1]
        mean = np.average(raw, axis=0, weights=self.w)
        variance = np.average((raw - mean) ** 2, axis=0, weights=self.w)
        spread = variance if rows.spread is None else rows.spread[:-1]
        magnitude = np.sqrt((mean + rows.shift[:-1]) ** 2 + spread)
        self.varies = np.sqrt(variance) > NOISE * magnitude
        self.sd = np.where(self.varies, np.sqrt(spread), np.where(magnitude > 0, magnitude, 1))
        self.centre = mean * constant
        self.centre[0] = 0
        self.x, self.magnitude = (raw - self.centre) / self.sd, magnitude / self.sd

    def original(self, coefs: Floats) -> Floats:
        coefs = coefs / self.sd
        coefs[..., 0] -= coefs @ self.centre
        return coefs

    def _wls(self, target: Floats, columns: Ints) -> Any:
        from statsmodels.regression.linear_model import WLS

        return WLS(target, self.x[:, columns], self.w, hasconst=False)

    def model(self, columns: Ints) -> Any:
        from statsmodels.genmod.generalized_linear_model import GLM

        family = self.family.statsmodels_family()
        return GLM(self.y, self.x[:, columns], family, var_weights=self.w, hasconst=False)

    def independent(self, columns: Ints) -> tuple[Ints, Ints, Floats]:
        """The columns kept, those aliased, and how the kept ones make up each of those."""
        kept: list[int] = []
        expansions = {}
        for j in columns.tolist():
            combination = np.zeros(self.x.shape[1])
            if kept:
                combination[kept] = self._wls(self.x[:, j], np.array(kept)).fit("qr").params
            length = np.sqrt(np.mean(self.w * (self.x[:, j] - self.x @ combination) ** 2))
            if length > NOISE * np.hypot.reduce([self.magnitude[j], *combination * self.magnitude]):
                kept.append(j)
            else:
                expansions[j] = self.original(combination) * self.sd[j]
                expansions[j][0] += self.centre[j]
        made_of = np.reshape(list(expansions.values()), (-1, self.x.shape[1])).T
        return np.array(kept, np.intp), np.array(list(expansions), np.intp), made_of

    def repeats(self, columns: Ints, l1: Floats) -> Mask:
        """Which columns, per unit of penalty, are an earlier one again or its negative."""
        x = self.x[:, columns] / np.where(l1 > 0, l1, np.inf)
        products = np.abs(x.T @ x)
        squares = products.diagonal()
        same = products > np.maximum.outer(squares, squares) * (1 - 1e-13)
        return np.tril(same, -1).sum(axis=1) > 0

    def separated(self, columns: Ints) -> bool:
        from scipy.optimize import linprog

        # Scaling a row changes no sign, and keeps a huge one from hiding the rest in the tolerance.
        basis = np.linalg.qr(self.x[:, columns])[0]
        basis *= np.sqrt(np.maximum(1 - np.vecdot(basis, basis), 1e-10))[:, None]
        margins = np.linalg.qr(basis)[0] * (2 * self.y - 1)[:, None]
        best = linprog(-margins.sum(axis=0), -margins, np.zeros(len(margins)), bounds=(-1, 1))
        return best.fun is not None and best.fun < -1e-4

    def unpenalized(self, columns: Columns) -> tuple[Floats, Ints, bool]:
        """Coefficients of the original columns, those left out, and whether classes separate."""
        kept, aliased, expansions = self.independent(columns.used)
        coefs, separated = np.zeros(self.x.shape[1]), False
        if len(kept) and not self.link:
            coefs[kept] = self._wls(self.y, kept).fit("qr").params
        elif len(kept) and (separated := self.separated(kept)):
            x = self.x[:, kept]
            prior = (x.T * self.w) @ x * prior_weight(len(x)) / len(x)
            coefs[kept] = self.stationary(kept, coefs[kept], np.zeros(len(kept)), prior)
        elif len(kept):
            coefs[kept] = self._most_likely(kept)
        coefs = self.original(coefs)
        columns.settle(coefs[:, None], aliased, expansions)
        return coefs, aliased, separated

    def _most_likely(self, columns: Ints) -> Floats:
        """statsmodels' IRLS takes full steps, which a row of great weight can throw off."""
        model = self.model(columns)
        fit = model.fit(tol=1e-12, tol_criterion="params")
        if not np.abs(model.score(fit.params, scale=1.0)).max() < 1e-7 * len(self.y):
            raise RegcvError(
                f'statsmodels\' {self.family.name} fit did not converge. Use engine="fast".'
            )
        return np.asarray(fit.params)

    def stationary(self, columns: Ints, coefs: Floats, linear: Floats, square: Floats) -> Floats:
        """Newton steps on the mean loss + linear · b + bᵀ square b / 2."""
        model, n = self.model(columns), len(self.y)
        for _ in range(100 if self.link else 3):
            gradient = linear + square @ coefs - model.score(coefs, scale=1.0) / n
            hessian = square - model.hessian(coefs, scale=1.0, observed=False) / n
            # Where the columns are dependent, the damping turns "no solution" into a long step
            # along which the fit stays the same, and `penalized` stops it at the first zero.
            step = np.linalg.solve(hessian + 1e-11 * np.eye(len(coefs)), gradient)
            leeway = np.maximum(np.abs(model.exog @ coefs) / 10, 1)  # a tail may move further
            size = np.abs(model.exog @ step / leeway).max() if self.link else 0
            coefs = coefs - step / max(1, size / 2)
            if self.link and size < 1e-12:
                break
        return coefs

    def penalized(self, columns: Ints, start: Floats, l1: Floats, l2: Floats) -> Floats:
        """Minimise the mean loss + Σ l1 |b| + Σ l2 b² / 2."""
        if not l1.any():
            return self.stationary(columns, start, l1, np.diag(l2))
        glm, coefs, n = self.model(columns), start, len(self.y)
        tolerance = 1e-11 * (self.y.std() or 1)

        def violation(coefs: Floats) -> float:
            slope = glm.score(coefs, scale=1.0) / n - l2 * coefs
            excess = np.where(coefs, np.abs(slope - l1 * np.sign(coefs)), np.abs(slope) - l1)
            return float(excess.max())

        for _ in range(MAX_RESTARTS):
            checkpoint()
            coefs = self._descend(columns, coefs, l1, l2)
            # Descent finds the support long before the last digits. Those come from solving on
            # it, stepping back to where a coefficient would change its sign.
            while (support := (coefs != 0) | (l1 == 0)).any():
                target, signs = np.zeros(len(coefs)), np.sign(coefs) * (l1 > 0)
                target[support] = self.stationary(
                    columns[support], coefs[support], (l1 * signs)[support], np.diag(l2[support])
                )
                (crossing,) = np.nonzero(target * signs < 0)
                if not len(crossing):
                    coefs = target
                    break
                reach = coefs[crossing] / (coefs - target)[crossing]
                coefs = coefs + reach.min() * (target - coefs)
                coefs[crossing[reach.argmin()]] = 0
            if violation(coefs) < tolerance:
                return coefs
        raise RegcvError(
            f"statsmodels did not reach the optimum in {MAX_RESTARTS} restarts (the optimality "
            f'conditions are off by {violation(coefs):.1g}). Use engine="fast".'
        )

    def _descend(self, columns: Ints, coefs: Floats, l1: Floats, l2: Floats) -> Floats:
        """fit_regularized on the working least-squares problem, with l2 as extra rows."""
        from statsmodels.regression.linear_model import OLS

        glm, n = self.model(columns), len(self.y)
        weights = np.maximum(glm.hessian_factor(coefs, scale=1.0, observed=False), 1e-10 * self.w)
        working = glm.exog @ coefs + glm.score_factor(coefs, scale=1.0) / weights
        x = np.vstack([glm.exog * np.sqrt(weights)[:, None], np.diag(np.sqrt(n * l2))[l2 > 0]])
        y = np.concatenate([working * np.sqrt(weights), np.zeros(len(x) - n)])
        unit = y.std() or 1  # its tolerances are absolute
        fit = OLS(y / unit, x, hasconst=False).fit_regularized(
            alpha=l1 * n / len(x) / unit, L1_wt=1, start_params=coefs / unit, maxiter=3, zero_tol=0
        )
        return np.asarray(fit.params) * unit


@dataclass(frozen=True, eq=False)
class Reference:
    columns: Columns
    family: Family
    penalty: Penalty | None = None
    alphas: Floats | None = None

    @property
    def candidates(self) -> int:
        return 1 if self.alphas is None else len(self.alphas)

    @property
    def invariance(self) -> Invariance:
        return "span" if self.penalty is None else self.penalty.invariance

    def form(self, n: int, q: int) -> Form:
        return "rows"

    def fit(self, training: Rows) -> Fit:
        from statsmodels.tools.sm_exceptions import ModelWarning

        data = _Training(training, self.columns.constant, self.family)
        free = self.penalty.divide(self.columns)[0] if self.penalty else self.columns.used
        quietly = warnings.catch_warnings(action="ignore", category=ModelWarning)
        with quietly, np.errstate(over="ignore"):  # statsmodels' logit, far in the tail
            coefs, aliased, separated = data.unpenalized(self.columns.only(free))
            left_out = np.isin(np.arange(len(coefs)), aliased)
            path = coefs[None]
            if self.penalty is not None and self.alphas is not None:
                path = np.repeat(path, len(self.alphas), axis=0)
                if self.family.least_squares or np.ptp(data.y):
                    self._fill(path, data, left_out, separated, self.penalty, self.alphas)
        return Fit(path[None], np.array([len(free) - len(aliased)]), left_out[None], separated)

    def _fill(
        self,
        path: Floats,
        data: _Training,
        left_out: Mask,
        separated: bool,
        penalty: Penalty,
        alphas: Floats,
    ) -> None:
        penalized, softened = penalty.divide(self.columns)[1], copy(data)
        if separated:
            softened.y = data.y + prior_weight(len(data.y)) * (1 - 2 * data.y)
        left_out[penalized] = ~data.varies[penalized]
        used = self.columns.used[~left_out[self.columns.used]]
        weights, start = penalty.weights[used], np.zeros(len(used))
        unit = np.ones(len(used)) if penalty.standardize else data.sd[used]
        if penalty.adaptive:
            if penalty.wide or len(data.independent(used)[1]):
                ridge = np.where(weights, penalty.first_stage_ridge, 0)
                first = softened.penalized(used, start, start, ridge)
            else:
                first = data.unpenalized(self.columns)[0][used] * data.sd[used]
            weights[weights > 0] = adapted(weights[weights > 0], (first / unit)[weights > 0])
        kept = np.isfinite(weights)
        if penalty.l1_ratio == 1:  # of two columns that the lasso cannot tell apart, the first wins
            kept &= ~data.repeats(used, weights / unit)
        used, weights, unit, start = used[kept], weights[kept], unit[kept], start[kept]
        l1, l2 = weights * penalty.l1_ratio / unit, weights * (1 - penalty.l1_ratio) / unit**2
        for coefs, alpha in zip(path, alphas, strict=True):
            if not alpha:
                coefs[:] = data.unpenalized(self.columns)[0]
                continue
            start = softened.penalized(used, start, alpha * l1, alpha * l2) if len(used) else start
            if penalty.post:
                support = used[(start != 0) | (weights == 0)]
                coefs[:] = data.unpenalized(self.columns.only(support))[0]
            else:
                coefs[:] = 0
                coefs[used] = start
                coefs[:] = data.original(coefs)
