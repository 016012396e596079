"""``engine="statsmodels"``: every fit done again from its rows, by statsmodels.

This shares no linear algebra with the other solvers, so that their agreement proves something.
"""

from __future__ import annotations

import warnings
from dataclasses import dataclass

import numpy as np

from regcv.arrays import Floats, Invariance, Mask
from regcv.families.family import Family
from regcv.linalg.columns import Columns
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

        data = Training(training, self.columns.constant, self.family)
        free = self.penalty.divide(self.columns)[0] if self.penalty else self.columns.used
        quietly = warnings.catch_warnings(action="ignore", category=ModelWarning)
        with quietly, np.errstate(over="ignore"):  # statsmodels' logit, far in the tail
            null = data.unpenalized(self.columns.only(free))
            left_out = np.isin(np.arange(len(null.coefs)), null.aliased)
            path, separated = np.tile(null.coefs, (self.candidates, 1)), null.leverage is not None
            if self.penalty is not None and self.alphas is not None:
                separated = self._fill(path, data, left_out, null, self.penalty, self.alphas)
        rank = np.array([len(free) - len(null.aliased)])
        return Fit(path[None], rank, left_out[None], separated)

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
        penalized, augmented = penalty.divide(self.columns)[1], data.with_pseudo_observations(null)
        separated = null.leverage is not None
        left_out[penalized] = ~data.varies[penalized]
        used = self.columns.used[~left_out[self.columns.used]]
        weights, start = penalty.weights[used], null.standardized[used]
        unit = np.ones(len(used)) if penalty.standardize else data.sd[used]
        if penalty.adaptive:
            if penalty.wide or len(data.independent(used)[1]):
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
                support = used[(start != 0) | (weights == 0)]
                refit = data.unpenalized(self.columns.only(support))
                coefs[:], separated = refit.coefs, refit.leverage is not None
            else:
                coefs[:] = 0
                coefs[used] = start
                coefs[:] = data.original(coefs)
        return separated
