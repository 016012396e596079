"""Ridge, lasso and elastic-net paths for logit and probit.

No penalty holds back unpenalised columns that separate the classes. There each row also counts for
the other class, with a tiny share of its weight. That leaves one finite minimum, with an index
about where a separated plain fit's stops.
"""

from dataclasses import dataclass

import numpy as np

from regcv.arrays import Floats, Ints, Invariance, Mask
from regcv.families.family import Family
from regcv.linalg.columns import Columns
from regcv.linalg.rows import Rows, as_slice, runs_of
from regcv.linalg.span import NOISE
from regcv.solvers.logit import MaximumLikelihood, prior_weight
from regcv.solvers.path import Fit, Form
from regcv.solvers.penalty import Grid, Penalty, adapted


@dataclass(frozen=True, eq=False)
class _Standardized:
    z: Floats  # (k, n) the columns in use, centred if there is a constant, and scaled
    y: Floats
    shares: Floats  # the rows' weights, summing to 1
    used: Ints
    centre: Floats
    scale: Floats
    weights: Floats  # of the penalty
    null: Fit  # with every penalised column at zero
    left_out: Mask


@dataclass(frozen=True, eq=False)
class PenalizedLikelihood:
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

    def form(self, n: int, q: int) -> Form:
        return "rows"

    def _plain(self, used: Ints, training: Rows) -> Fit:
        return MaximumLikelihood(self.columns.only(used), self.family).fit(training)

    def _standardized(self, training: Rows) -> _Standardized:
        used, shares = self.columns.used, training.weights / training.weights.sum()
        null = self._plain(self.penalty.divide(self.columns)[0], training)
        z, y, weights = training.only(used).dense(), training.response(), self.penalty.weights[used]
        centre = z @ shares * (used > 0)
        z -= centre[:, None]
        sd = np.sqrt(np.einsum("ji,ji,i->j", z, z, shares))
        left_out = null.left_out[0].copy()
        left_out[used] |= (weights > 0) & (sd <= NOISE * np.abs(centre + training.shift[used]))
        if left_out.any():
            kept = ~left_out[used]
            used, (z, centre, sd, weights) = used[kept], (a[kept] for a in (z, centre, sd, weights))
        if not self.columns.constant:
            z += centre[:, None]
            centre = np.zeros(len(used))
        scale = np.where((sd > 0) & (self.penalty.standardize | (weights == 0)), sd, 1)
        z /= scale[:, None]
        if self.penalty.adaptive:
            plain = None if self.penalty.wide else self._plain(used, training)
            if plain is None or plain.left_out.any():
                ridge = np.where(weights > 0, (sd / scale) ** 2, 0)
                alpha = np.array([self.penalty.first_stage_ridge])
                first = self._path(z, y, shares, null, ridge, alpha, 0)[0]
            else:
                first = plain.coefs[0, 0, used] * scale
            weights[weights > 0] = adapted(weights[weights > 0], first[weights > 0])
            kept = np.isfinite(weights)
            used = used[kept]
            z, centre, scale, weights = (a[kept] for a in (z, centre, scale, weights))
        return _Standardized(z, y, shares, used, centre, scale, weights, null, left_out)

    def _path(
        self,
        z: Floats,
        y: Floats,
        shares: Floats,
        null: Fit,
        weights: Floats,
        alphas: Floats,
        l1_ratio: float,
    ) -> Floats:
        from regcv.solvers.paths import logit_path

        if null.separated:
            share = prior_weight(len(y))
            shares = np.append(shares * (1 - share), shares * share)
            z, y = np.hstack([z, z]), np.append(y, 1 - y)
        return logit_path(z.T, y, shares, weights, alphas, l1_ratio, self.family)

    def grid(self, training: Rows, size: int) -> Grid:
        data = self._standardized(training)
        free = self.penalty.divide(self.columns)[0]
        eta = data.null.coefs[0, 0, free] @ training.only(free).dense()
        first, second = self.family.derivatives(eta, data.y)
        slopes = data.z @ (data.shares * first)
        curvatures = np.einsum("ji,ji,i->j", data.z, data.z, data.shares * second)
        penalized = data.weights > 0
        return self.penalty.grid(
            slopes[penalized], curvatures[penalized], data.weights[penalized], size
        )

    def degrees_of_freedom(self, training: Rows, fit: Fit) -> Floats:
        return np.count_nonzero(fit.coefs[0, :, 1:], axis=1).astype(float)

    def fit(self, training: Rows) -> Fit:
        data, alphas = self._standardized(training), self.alphas[self.alphas > 0]
        null, used, left_out, separated = data.null, data.used, data.left_out, data.null.separated
        if not (len(alphas) and np.ptp(data.y)):  # one class leaves the penalty nothing to do
            coefs = np.repeat(null.coefs[0], len(self.alphas), axis=0)
        else:
            ratio, weights = self.penalty.l1_ratio, data.weights
            slopes = self._path(data.z, data.y, data.shares, null, weights, alphas, ratio)
            slopes /= data.scale
            offsets = slopes @ data.centre
            del data  # the rows make room for the coefficients
            coefs = np.zeros((len(self.alphas), len(left_out)))
            for run in runs_of(used - np.arange(len(used))):
                coefs[: len(alphas), as_slice(used[run])] = slopes[:, run]
            coefs[: len(alphas), 0] -= offsets
            if self.penalty.post:
                supports = (slopes != 0) | (weights == 0)
                distinct, which = np.unique(supports, axis=0, return_inverse=True)
                refits = [self._plain(used[support], training) for support in distinct]
                coefs[: len(alphas)] = [refits[i].coefs[0, 0] for i in which]
                separated = refits[which[-1]].separated
        if len(alphas) < len(self.alphas):
            coefs[-1] = self._plain(self.columns.used, training).coefs[0, 0]
        return Fit(coefs[None], null.rank, left_out[None], separated)
