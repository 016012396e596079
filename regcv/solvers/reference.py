"""``engine="statsmodels"``: every fit done again from its rows, by statsmodels.

This shares no linear algebra with the other solvers, so that their agreement proves something.
"""

from __future__ import annotations

import warnings
from dataclasses import dataclass, replace

import numpy as np

from regcv.arrays import Floats, Invariance, Mask
from regcv.families.family import Family
from regcv.linalg.columns import Columns
from regcv.linalg.effects import Factors
from regcv.linalg.rows import Rows
from regcv.solvers.path import Fit, Form
from regcv.solvers.penalty import Penalty, adapted
from regcv.solvers.reference_fits import Training, Unpenalized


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

        if len(self.columns.absorbed) and not self.family.least_squares:
            return self._with_dummies(training)
        data = Training(training, self.columns.constant, self.family)
        free = self.penalty.divide(self.columns)[0] if self.penalty else self.columns.used
        quietly = warnings.catch_warnings(action="ignore", category=ModelWarning)
        with quietly, np.errstate(over="ignore"):  # statsmodels' logit, far in the tail
            null = data.unpenalized(self.columns.only(free))
            left_out = np.isin(np.arange(len(null.coefs)), null.aliased)
            path, separated = np.tile(null.coefs, (self.candidates, 1)), null.separated
            if self.penalty is not None and self.alphas is not None:
                separated = self._fill(path, data, left_out, null, self.penalty, self.alphas)
        rank = np.array([len(free) - len(null.aliased)])
        return Fit(path[None], rank, left_out[None], separated)

    def _with_dummies(self, training: Rows) -> Fit:
        """The fit with a dummy for each absorbed level, which comes before the regressors."""
        factors, size = self.columns.absorbed, len(training.shift) - 1
        z, dummies = training.dense(), np.zeros((factors.levels, len(training)))
        for codes, levels in zip(factors.codes, factors.slices, strict=True):
            dummies[levels.start + codes[training.index], np.arange(len(training))] = 1
        z = np.vstack([z[:-1], dummies, z[-1:]])
        rows = Rows(
            lambda columns, index: z[np.ix_(columns, index)],
            np.arange(len(training)),
            training.weights,
            np.empty((0, len(training)), np.intp),
            0,
            np.insert(training.shift, size, np.zeros(factors.levels)),
            all_offsets=training.offset(),
        )
        slopes, penalty = self.columns.used[self.columns.used > 0], self.penalty
        used = np.concatenate([[0], size + np.flatnonzero(dummies.any(axis=1)), slopes])
        if penalty is not None:
            penalty = replace(penalty, weights=np.append(penalty.weights, np.zeros(factors.levels)))
        columns = replace(self.columns, used=used, absorbed=Factors())
        fit = replace(self, columns=columns, penalty=penalty).fit(rows)
        coefs, effects = fit.coefs[:, :, :size], fit.coefs[:, :, size:]
        effects[:, :, factors.slices[0]] += coefs[:, :, :1]
        coefs[:, :, 0] = 0
        rank = fit.rank - (len(used) - 1 - len(slopes) - fit.left_out[:, size:].sum(axis=1))
        return Fit(coefs, rank, fit.left_out[:, :size], fit.separated, effects=effects)

    def _fill(
        self,
        path: Floats,
        data: Training,
        left_out: Mask,
        null: Unpenalized,
        penalty: Penalty,
        alphas: Floats,
    ) -> bool:
        """Put the penalised fits in `path`, and mark constant columns as `left_out`.

        `null` is the fit to the unpenalised columns. Returns whether the rows were separated.
        """
        penalized, augmented = penalty.divide(self.columns)[1], data.with_a_maximum(null)
        separated = null.separated
        left_out[penalized] = ~data.varies[penalized]
        used = self.columns.used[~left_out[self.columns.used]]
        open_columns = null.set_aside.open_columns if null.set_aside else used[:0]
        used = used[~np.isin(used, open_columns)]
        weights, start = penalty.weights[used], null.standardized[used]
        unit = np.ones(len(used)) if penalty.standardize else data.sd[used]
        if penalty.adaptive:
            if penalty.wide or np.isin(data.independent(used)[1], penalized).any():
                ridge = np.where(weights, penalty.first_stage_ridge, 0)
                first = augmented.penalized(used, start, 0 * ridge, ridge)
            else:
                first = data.unpenalized(self.columns).coefs[used] * data.sd[used]
            weights[weights > 0] = adapted(weights[weights > 0], (first / unit)[weights > 0])
        kept = np.isfinite(weights)
        if penalty.l1_ratio == 1:  # of two columns that the lasso cannot tell apart, the first wins
            kept &= ~data.repeats(used, weights / unit)
        used, weights, unit, start = used[kept], weights[kept], unit[kept], start[kept]
        l1, l2 = weights * penalty.l1_ratio / unit, weights * (1 - penalty.l1_ratio) / unit**2
        for coefs, alpha in zip(path, alphas, strict=True):
            if not alpha:
                coefs[:] = data.unpenalized(self.columns).coefs
                continue
            start = augmented.penalized(used, start, alpha * l1, alpha * l2) if len(used) else start
            if penalty.post:
                support = np.append(used[(start != 0) | (weights == 0)], open_columns)
                support = self.columns.used[np.isin(self.columns.used, support)]
                refit = data.unpenalized(self.columns.only(support))
                coefs[:], separated = refit.coefs, refit.separated
            else:
                coefs[:] = 0
                coefs[used] = start
                coefs[:] = data.original(data.completed(coefs, null.set_aside))
        return separated
