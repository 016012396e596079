"""The fits behind ``engine="statsmodels"``, for one training set.

statsmodels needs help in four places. Its solves do not scale columns, so they are standardised
here. It cannot tell separation from convergence, so a linear programme does. It has no Firth fit,
so that is built from its score and information. And its coordinate descent freezes a coefficient
that once reaches zero, so it is restarted until the optimality conditions hold.
"""

from __future__ import annotations

from copy import copy
from typing import Any, NamedTuple

import numpy as np

from regcv.arrays import Floats, Ints, Mask
from regcv.errors import RegcvError
from regcv.families.family import Family
from regcv.linalg.columns import Columns
from regcv.linalg.rows import Rows
from regcv.linalg.span import NOISE
from regcv.runtime import checkpoint

MAX_RESTARTS = 200


class Unpenalized(NamedTuple):
    coefs: Floats  # of the original columns
    standardized: Floats  # of the standardised ones, with 0 for those that are aliased
    aliased: Ints
    leverage: Floats | None = None  # of each row, if every coefficient is Firth's
    set_aside: SetAside | None = None

    @property
    def separated(self) -> bool:
        return self.leverage is not None or self.set_aside is not None


class SetAside(NamedTuple):
    """The separated rows of a training set, which are left out of maximum likelihood.

    Firth's method fits them afterwards, using only `directions` that change no other row's fit.
    """

    rows: Mask
    open_columns: Ints  # those that are aliased on the other rows
    directions: Floats  # (columns, r) the changes that move none of the other rows


def _log_information_slope(model: Any, coefs: Floats) -> Floats:
    """d log w / dη for each row, where the information is w = 1 / (g'(μ)² V(μ)) for the link g."""
    link, variance = model.family.link, model.family.variance
    mean = np.maximum(model.predict(coefs), 1e-15)
    mean = np.where(variance(mean) > 1e-15, mean, np.minimum(mean, 1 - 1e-15))
    slope = link.deriv(mean)
    return -(2 * link.deriv2(mean) / slope + variance.deriv(mean) / variance(mean)) / slope


class Training:
    """One training set with standardised columns and weights of mean 1, fitted by statsmodels."""

    def __init__(self, rows: Rows, constant: bool, family: Family) -> None:
        z, self.family, self.iterative = rows.dense().T, family, not family.least_squares
        self.w = rows.weights / rows.weights.mean()
        self.y, raw, offset = z[:, -1], z[:, :-1], rows.offset()
        self.unit = family.one_observation(self.y, self.w)
        self.offset = offset if self.iterative and offset is not None else np.zeros(len(z))
        mean = np.average(raw, axis=0, weights=self.w)
        variance = np.average((raw - mean) ** 2, axis=0, weights=self.w)
        spread = variance if rows.spread is None else rows.spread[:-1]
        magnitude = np.sqrt((mean + rows.shift[:-1]) ** 2 + spread)
        self.varies = np.sqrt(variance) > NOISE * magnitude
        self.sd = np.where(self.varies, np.sqrt(spread), np.where(magnitude > 0, magnitude, 1))
        self.centre = mean * constant
        self.centre[0] = 0
        self.x, self.magnitude = (raw - self.centre) / self.sd, magnitude / self.sd

    def only(self, rows: Mask) -> Training:
        """Some of the rows, with the same scaling of the columns and the weights."""
        some = copy(self)
        some.x, some.y, some.w, some.offset = (
            a[rows] for a in (self.x, self.y, self.w, self.offset)
        )
        return some

    def original(self, coefs: Floats) -> Floats:
        """From coefficients of the standardised columns to those of the original ones."""
        coefs = coefs / self.sd
        coefs[..., 0] -= coefs @ self.centre
        return coefs

    def _wls(self, target: Floats, columns: Ints) -> Any:
        from statsmodels.regression.linear_model import WLS

        return WLS(target, self.x[:, columns], self.w, hasconst=False)

    def model(self, columns: Ints) -> Any:
        from statsmodels.genmod.generalized_linear_model import GLM

        family, x = self.family.statsmodels_family(), self.x[:, columns]
        return GLM(self.y, x, family, self.offset, var_weights=self.w, hasconst=False)

    def independent(self, columns: Ints) -> tuple[Ints, Ints, Floats]:
        """Find the linearly independent `columns`, taking them in order.

        Returns the kept columns, the aliased ones, and the (q + 1, aliased) coefficients that write
        each aliased column as a combination of kept ones, in original units.
        """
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
        """Return a mask of the `columns` that the lasso cannot tell from an earlier one.

        Such a column equals the earlier one, up to sign, once each is divided by its penalty `l1`.
        """
        x = self.x[:, columns] / np.where(l1 > 0, l1, np.inf)
        products = np.abs(x.T @ x)
        squares = products.diagonal()
        same = products > np.maximum.outer(squares, squares) * (1 - 1e-13)
        return np.tril(same, -1).sum(axis=1) > 0

    def _separated_rows(self, columns: Ints) -> Mask:
        """Return a mask of separated rows, found by a linear programme.

        Some change in the coefficients raises their likelihood and lowers that of no other row.
        """
        from scipy.linalg import null_space
        from scipy.optimize import linprog

        low, high = self.family.mean_range
        side = (self.y == high) * 1.0 - (self.y == low)
        # Scaling a row changes no sign, and keeps a huge one from hiding the rest in the tolerance.
        basis = np.linalg.qr(self.x[:, columns])[0]
        basis *= np.sqrt(np.maximum(1 - np.vecdot(basis, basis), 1e-10))[:, None]
        basis = np.linalg.qr(basis)[0]
        if not side.all():  # the other rows must not move at all
            basis = basis @ null_space(np.linalg.qr(basis[side == 0], "r"), 1e-9)
        margins = basis * side[:, None]
        if margins.any():
            best = linprog(-margins.sum(axis=0), -margins, np.zeros(len(margins)), bounds=(-1, 1))
            if best.fun is not None and best.fun < -1e-4:
                return margins @ best.x > 1e-7
        return np.zeros(len(side), bool)

    def unpenalized(self, columns: Columns) -> Unpenalized:
        kept, aliased, expansions = self.independent(columns.used)
        coefs, leverage, set_aside = np.zeros(self.x.shape[1]), None, None
        if len(kept) and not self.iterative:
            coefs[kept] = self._wls(self.y, kept).fit("qr").params
        elif len(kept) and (separated := self._separated_rows(kept)).any():
            set_aside = self._set_aside(kept, separated)
            if set_aside is None:
                coefs[kept], leverage = self._firth(kept)
            elif len(rest := kept[~np.isin(kept, set_aside.open_columns)]):
                coefs[rest] = self.only(~set_aside.rows)._most_likely(rest)
        elif len(kept):
            coefs[kept] = self._most_likely(kept)
        original = self.original(self.completed(coefs, set_aside))
        columns.settle(original[:, None], aliased, expansions)
        return Unpenalized(original, coefs, aliased, leverage, set_aside)

    def _set_aside(self, columns: Ints, separated: Mask) -> SetAside | None:
        """Find all the separated rows. Returns None if Firth's fit is to give every coefficient."""
        from scipy.linalg import null_space

        while not (self.family.firth_for_all_coefficients or separated.all()):
            rest = self.only(~separated)
            kept, aliased, _ = rest.independent(columns)
            more = rest._separated_rows(kept) if len(kept) else np.zeros(len(rest.y), bool)
            if not more.any():
                null = null_space(np.linalg.qr(rest.x[:, columns], "r"), 1e-10)
                return SetAside(separated, aliased, np.eye(self.x.shape[1])[:, columns] @ null)
            separated[~separated] = more
        return None

    def completed(self, coefs: Floats, set_aside: SetAside | None) -> Floats:
        """Return standardised `coefs` extended to the rows that were set aside, by Firth's fit.

        The fitted values of the other rows do not change.
        """
        if set_aside is None:
            return coefs
        apart = self.only(set_aside.rows)
        apart.x, apart.offset = apart.x @ set_aside.directions, apart.offset + apart.x @ coefs
        return coefs + set_aside.directions @ apart._firth(np.arange(apart.x.shape[1]))[0]

    def _firth(self, columns: Ints) -> tuple[Floats, Floats]:
        """Solve Firth's modified score equations. Returns the coefficients and the leverages."""
        from scipy.optimize import root

        model, x = self.model(columns), self.x[:, columns]

        def parts(coefs: Floats) -> tuple[Floats, Floats, Floats]:
            information = model.hessian_factor(coefs, scale=1.0, observed=False)
            basis = np.linalg.qr(x * np.sqrt(information)[:, None])[0]
            leverage = self.unit * np.vecdot(basis, basis)
            adjustment = leverage * _log_information_slope(model, coefs) / 2
            return model.score(coefs, scale=1.0) + adjustment @ x, information, leverage

        def modified_score(coefs: Any) -> Any:
            return parts(coefs)[0]

        mean = np.asarray(np.average(self.y, weights=self.w))
        baseline = self.family.baseline_predictor(mean, np.asarray(len(x) / self.unit))
        coefs: Any = np.linalg.lstsq(x, baseline - self.offset)[0]
        for _ in range(2000):  # these steps are safe but end slowly, so a root finder finishes
            score, information, leverage = parts(coefs)
            step = np.linalg.solve(
                (x.T * information * (1 + leverage / self.unit / self.w)) @ x, score
            )
            size = np.abs(x @ step / np.maximum(np.abs(x @ coefs) / 10, 1)).max()
            coefs = coefs + step / max(1, size / 2)
            if size < 1e-5:
                coefs = root(modified_score, coefs, tol=1e-14).x
                return coefs, parts(coefs)[2]
        raise RegcvError(f'Firth\'s {self.family.name} fit did not converge. Use engine="fast".')

    def with_a_maximum(self, fit: Unpenalized) -> Training:
        """Return training data whose likelihood has a finite maximum, which agrees with `fit`.

        Separated rows are dropped, or Firth's pseudo-observations are added, as `fit` requires.
        """
        if fit.set_aside is not None:
            rest = self.only(~fit.set_aside.rows)
            rest.w = rest.w * len(rest.y) / len(self.y)  # the mean loss is still over all rows
            return rest
        if fit.leverage is None:
            return self
        model, new = self.model(np.arange(self.x.shape[1])), copy(self)
        family, mean = model.family, model.predict(fit.standardized)
        slope = _log_information_slope(model, fit.standardized)
        added = mean + slope / 2 * family.variance(mean) * family.link.deriv(mean)
        new.w = self.w + fit.leverage
        new.y = (self.w * self.y + fit.leverage * added) / new.w
        return new

    def _most_likely(self, columns: Ints) -> Floats:
        """Return the maximum likelihood coefficients of `columns`, by statsmodels' IRLS.

        The score is checked afterwards, since a row of great weight can make IRLS diverge.
        """
        model = self.model(columns)
        fit = model.fit(tol=1e-12, tol_criterion="params")
        unit = max(model.hessian_factor(fit.params, scale=1.0, observed=False).sum(), len(self.y))
        if not np.abs(model.score(fit.params, scale=1.0)).max() < 1e-7 * unit:
            raise RegcvError(
                f'statsmodels\' {self.family.name} fit did not converge. Use engine="fast".'
            )
        return np.asarray(fit.params)

    def stationary(self, columns: Ints, coefs: Floats, linear: Floats, square: Floats) -> Floats:
        """Return the b that minimises the mean loss + linear · b + bᵀ square b / 2, by Newton."""
        model, n = self.model(columns), len(self.y)
        for _ in range(100 if self.iterative else 3):
            gradient = linear + square @ coefs - model.score(coefs, scale=1.0) / n
            hessian = square - model.hessian(coefs, scale=1.0, observed=False) / n
            # Where the columns are dependent, the damping turns "no solution" into a long step
            # along which the fit stays the same, and `penalized` stops it at the first zero.
            step = np.linalg.solve(hessian + 1e-11 * np.eye(len(coefs)), gradient)
            leeway = np.maximum(np.abs(model.exog @ coefs) / 10, 1)  # a tail may move further
            size = np.abs(model.exog @ step / leeway).max() if self.iterative else 0
            coefs = coefs - step / max(1, size / 2)
            if self.iterative and size < 1e-12:
                break
        return coefs

    def penalized(self, columns: Ints, start: Floats, l1: Floats, l2: Floats) -> Floats:
        """Return the coefficients b that minimise the mean loss + Σ l1 |b| + Σ l2 b² / 2."""
        if not l1.any():
            return self.stationary(columns, start, l1, np.diag(l2))
        glm, coefs, n = self.model(columns), start, len(self.y)
        tolerance = 1e-11 * (self.y.std() or 1)
        if self.iterative:
            tolerance = 1e-11 * max(
                glm.hessian_factor(start, scale=1.0, observed=False).mean(), 0.5
            )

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
        """Return `coefs` after three sweeps of statsmodels' coordinate descent.

        It runs on the weighted least-squares problem of IRLS, with the ridge part as extra rows.
        """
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
