"""Dependence between rows, which the null distribution must have when the splits respect it.

If whole groups are held out, regressors and errors that are shared within groups widen the gap
between training and validation error, even for a correct model: the fit learns from fewer
independent units than it has rows. Under Rolling, persistent regressors do the same, because the
next period lies at the edge of the training data.

One model serves both. A unit is a group or a period. Each regressor, and the error, is the sum of
a part common to the unit and an independent part for the row. The common part has a given share of
the variance, and follows an AR(1) process from one period to the next. Groups have no order, so
their autocorrelation is zero, and a single time series has one row a period, so its share is one.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from regcv.arrays import Floats, Ints
from regcv.data.chunk import Chunk
from regcv.inference.overfit.fitted import FullFit, in_sample
from regcv.inference.overfit.weighting import Corrections, Weighting
from regcv.splits.cells import Cells
from regcv.validate.run import Run

# The estimates use at most this many units, rows and regressors.
SAMPLED_UNITS, SAMPLED_ROWS, SAMPLED_COLUMNS = 250, 3000, 100
HIGHEST = 0.999  # share or autocorrelation; at 1 the simulated designs could be singular
CORRELATIONS = 1 - np.linspace(1, 0.1, 46) ** 2  # intraclass, from 0 to 0.99, for REML to try


@dataclass(frozen=True, eq=False)
class Components:
    """A variance-components model for some variables, with one entry for each.

    `share` is the fraction of a variable's variance that is common to a group or period, and
    `autocorrelation` is that common part's correlation from one period to the next.
    """

    share: Floats
    autocorrelation: Floats

    def first(self, count: int) -> Components:
        """Return the first `count` variables, adding independent ones if there are too few."""
        padding = (0, max(count - len(self.share), 0))
        return Components(*(np.pad(v, padding)[:count] for v in (self.share, self.autocorrelation)))

    def common(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Floats:
        """Simulate the parts common to each group or period, of shape (..., units, variables)."""
        values, phi = rng.standard_normal(shape), self.autocorrelation
        if phi.any():
            values[..., 1:, :] *= np.sqrt(1 - phi**2)
            for period in range(1, shape[-2]):
                values[..., period, :] += phi * values[..., period - 1, :]
        return values * np.sqrt(self.share)

    def added(self, common: Floats, unit: Ints, independent: Floats) -> Floats:
        """Return simulated (..., rows, variables) values of variance 1.

        Each row gets the `common` part of its `unit`, plus its scaled standard normal draw from
        `independent`.
        """
        return common.take(unit, axis=-2) + independent * np.sqrt(1 - self.share)


@dataclass(frozen=True, eq=False)
class Dependence:
    """The estimated correlation of regressors and of errors within groups, or over time."""

    units: Cells
    sizes: Ints  # the number of rows in each unit
    regressors: Components  # the most dependent first; the constant is not among them
    errors: Components  # of one variable

    def corrected(self, corrections: Corrections, run: Run, constant: bool) -> Corrections:
        """Return `corrections` with the first-order effect of the dependence included.

        This is for samples too large to simulate. Each coefficient's variance is multiplied by a
        design effect, so the model behaves as if its rank were the sum of those.
        """
        rank, rows = float(run.scores.rank.mean()), float(run.scores.train_rows.mean())
        x = self.regressors.first(max(round(rank) - constant, 1 - constant))
        rho, phi = self.errors.share[0], self.errors.autocorrelation[0]
        size = self.sizes @ self.sizes / self.sizes.sum()
        units = max(rows / self.sizes.mean(), 1)

        def design_effect(parts: Components, horizon: float = run.splits.horizon) -> Floats:
            # Errors that are correlated with those `horizon` periods before are partly learned.
            a = np.minimum(phi * parts.autocorrelation, max(1 - 3 / units, 0))
            return 1 + rho * parts.share * (size * (1 + a - a**horizon) / (1 - a) - 1)

        effects = design_effect(x)
        # A regressor that wanders like a trend gives the next period extra leverage.
        effects += x.share * np.abs(x.autocorrelation) ** max(units / rank, 1) / 2
        effects = np.append(effects, design_effect(Components(*np.ones((2, int(constant))))))
        loss = float(design_effect(self.errors, horizon=np.inf)[0])
        effective = min(rank * float(effects.mean()), (rank + rows) / 2)
        efficiency = rank / effective * (rows - effective) / (rows - rank)
        return replace(
            corrections,
            efficiency=corrections.efficiency * efficiency,
            loss_variance=corrections.loss_variance * loss,
            fit_variance=corrections.fit_variance * float(effects @ effects / effects.sum()) / loss,
            leverage_variance=corrections.leverage_variance * loss,
        )


def dependence_of(run: Run, weights: Weighting) -> Dependence | None:
    """Estimate the dependence within groups or over time. Returns None if the call has neither."""
    in_time = run.splits.kind == "rolling"
    if not (in_time or run.splits.grouped):
        return None
    units = run.data.observations.by("time" if in_time else "groups")
    sizes = run.data.sizes(units)
    if not in_time and sizes.max() == 1:
        return None
    unit, basis, residuals, columns = _sample(run, weights, units, sizes, in_time)
    counts, k = np.bincount(unit), basis.shape[1]
    if len(counts) < 3 or len(unit) < k + 4 or not residuals.any():
        return None

    # The rows of `means` are the units' means times √size, so its cross-products are the
    # between-unit sums of squares. The total sums of squares are the identity matrix.
    means = np.zeros((len(counts), k + 1))
    np.add.at(means, unit, np.column_stack([basis, residuals / np.linalg.norm(residuals)]))
    means /= np.sqrt(counts)[:, None]
    x, e = means[:, :-1], means[:, -1]
    if len(unit) - len(counts) < 3:  # one row a unit, or too nearly so to tell the parts apart
        if not in_time:
            return None
        shares, error_share = np.ones(k), 1.0
    else:
        by_chance = (len(counts) - 1) / (len(unit) - 1)
        shares = (np.linalg.eigvalsh(x.T @ x)[::-1] - by_chance) / (1 - by_chance)
        error_share = _intraclass_correlation(x, e, counts, cautious=in_time)

    shares, phi, error_phi = np.clip(shares, 0, 1 if in_time else HIGHEST), np.zeros(k), np.zeros(1)
    if in_time:
        # Kendall's bias for one series is (1 + 4 φ) / T. The terms in k were set by simulation:
        # k random walks always have combinations that look far less persistent than they are.
        phi = _autocorrelations(x, shares, 1, 3 * k + 4)
        error_phi = _autocorrelations(e[:, None], np.array([e @ e]), 1 + float(shares @ phi), k + 4)
    else:
        # With nearly as many group-level regressors as groups, no model has a finite error.
        training_groups = run.scores.train_rows.min() / sizes.mean()
        shares[max(int(training_groups) - 4, 1) :] = 0
    each = np.arange(columns) * k // max(columns, 1)  # the sampled regressors stand for them all
    errors = Components(np.array([error_share]), error_phi)
    return Dependence(units, sizes, Components(shares[each], phi[each]), errors)


def _sample(
    run: Run, weights: Weighting, units: Cells, sizes: Ints, in_time: bool
) -> tuple[Ints, Floats, Floats, int]:
    """Read some rows of some units: the latest periods, or groups from all over the data.

    Returns each row's unit, an orthonormal basis of the centred regressors, the residuals on that
    basis, and the number of regressors for which the basis stands.
    """
    fit, count = FullFit(run), min(units.count, SAMPLED_UNITS)
    chosen = np.zeros(units.count, bool)
    chosen[slice(-count, None) if in_time else np.arange(count) * units.count // count] = True
    share = SAMPLED_ROWS / sizes[chosen].sum()
    slopes = np.setdiff1d(run.data.columns().used, 0)
    columns = slopes[:: 1 + len(slopes) // (SAMPLED_COLUMNS + 1)]

    def read(chunk: Chunk) -> list[Floats]:
        unit, index = chunk.labels(units), in_sample(chunk, share)
        index = index[chosen[unit[index]]]
        rows = fit.rows(chunk, index)
        residuals = fit.residuals(chunk, index) / np.sqrt(weights.variance(rows.weights))
        return [np.vstack([unit[index], rows.only(np.append(0, columns)).dense()[1:], residuals])]

    table = np.hstack(run.data.reduce(read))
    unit, values = np.unique(table[0], return_inverse=True)[1], table[1:].T
    values = values - values.mean(axis=0)
    x, residuals = values[:, :-1], values[:, -1]
    norms = np.linalg.norm(x, axis=0)
    basis, lengths, _ = np.linalg.svd(x / np.where(norms, norms, 1), full_matrices=False)
    basis = basis[:, lengths > 1e-10]
    regressors = basis.shape[1] * len(slopes) // max(len(columns), 1)
    return unit, basis, residuals - basis @ (residuals @ basis), regressors


def _intraclass_correlation(x: Floats, e: Floats, counts: Ints, cautious: bool) -> float:
    """Estimate the errors' intraclass correlation by restricted maximum likelihood (REML).

    `x` and `e` hold the units' sums, over √size, of the orthonormal regressors and of the residuals
    scaled to length 1. With Z the units' dummies and H the hat matrix, the residuals have variance
    1 + γ μ along each eigenvector of Zᵀ (I - H) Z with eigenvalue μ, where γ = ρ / (1 - ρ).

    If `cautious`, the estimate is raised by about a standard error. Rolling needs that, since the
    shocks of a few validation periods decide its ratio.
    """
    root, n = np.sqrt(counts), counts.sum()
    sums = np.column_stack([counts / np.sqrt(n), x * root[:, None]])
    mu, vectors = np.linalg.eigh(np.diag(counts) - sums @ sums.T)
    mu, along = np.maximum(mu, 0), ((e * root) @ vectors) ** 2
    gamma = (CORRELATIONS / (1 - CORRELATIONS))[:, None]
    rss = np.maximum(1 - (gamma / (1 + gamma * mu)) @ along, 1e-12)
    deviance = np.log1p(gamma * mu).sum(axis=1) + (n - sums.shape[1]) * np.log(rss)
    if np.ptp(deviance) < 1e-6:  # the regressors leave no variation between units
        return 0.0
    return float(CORRELATIONS[deviance <= deviance.min() + cautious].max())


def _autocorrelations(means: Floats, shares: Floats, constant: float, slope: float) -> Floats:
    """Return the common parts' autocorrelations, largest first, from the periods' `means`.

    They are the eigenvalues of the lag-one covariance matrix over the `shares`, so they do not
    depend on how the regressors are combined into columns. In a series of T periods an estimate φ
    is too low by about (`constant` + `slope` φ) / T, which is added back.
    """
    lagged = means[1:].T @ means[:-1]
    phi = np.linalg.eigvalsh(lagged + lagged.T)[::-1] / 2 / np.maximum(shares, 1e-9)
    return np.clip(phi + (constant + slope * phi) / len(means), 0, HIGHEST)
