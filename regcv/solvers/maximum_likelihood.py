"""The unpenalised fit of any family other than least squares.

Where the likelihood has no maximum, the fit is Firth's. For some families that applies to every
coefficient. For the others, the separated rows are set aside, the remaining rows give the maximum
likelihood estimate of everything that they determine, and Firth's method supplies the rest.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from regcv.arrays import Floats, Invariance, Mask
from regcv.errors import RegcvError
from regcv.families.family import Family
from regcv.linalg.columns import Columns
from regcv.linalg.rows import Rows
from regcv.linalg.span import Span
from regcv.solvers.firth import FirthFit, firth
from regcv.solvers.likelihood import Likelihood
from regcv.solvers.newton import Step, newton
from regcv.solvers.path import Fit, Form
from regcv.solvers.separation import TOLERANCE, Attempt, aliased_columns, maximize

# With a fixed Hessian, a training set is given up once a step is this share of the one before.
SLOWEST = 0.8


@dataclass(frozen=True, eq=False)
class Estimate:
    """The fit to one training set, with what it found about each of the n rows."""

    fit: Fit
    eta: Floats  # (n,) the linear predictor
    kept: Mask  # (q + 1,) the columns that are used and not aliased
    independent: Floats  # (q + 1,) coefficients that give the same `eta` with those alone
    leverage_per_weight: Floats | None  # (n,) in the Jeffreys prior, if the fit needed it


@dataclass(frozen=True, eq=False)
class MaximumLikelihood:
    columns: Columns
    family: Family
    start: Floats | None = None  # (q + 1,) affects the number of steps, never the answer
    invariance: Invariance = "span"
    candidates = 1

    def form(self, n: int, q: int) -> Form:
        return "rows"

    def fit(self, training: Rows) -> Fit:
        return self.estimate(training).fit

    def estimate(self, training: Rows) -> Estimate:
        used, size = self.columns.used, len(training.shift) - 1
        likelihood = Likelihood.of(training, used, self.family)
        coefs, kept, leverage = np.zeros(size), np.zeros(size, bool), None
        if used.tolist() == [0] and likelihood.responses.offset is None:
            coefs[0], kept[0] = likelihood.baseline, True
            linear, expansions = np.full(len(training), coefs[0]), np.zeros((1, 0))
            side = self.family.open_side(likelihood.responses.y)
            if side[0] and (side == side[0]).all():
                leverage = np.full(len(training), 1 / len(training))
        else:
            attempt = maximize(likelihood, self._start(likelihood))
            kept[used], expansions = attempt.kept, attempt.expansions
            if attempt.separated is None:
                coefs[kept], linear = attempt.coefs, attempt.linear
            else:
                coefs[kept], linear, leverage = self._under_separation(attempt, attempt.separated)
        independent = coefs.copy()
        left_out = self._settle(coefs[:, None], kept[used], expansions)
        eta = likelihood.responses.predictor(linear)
        loss = sum(
            float(
                likelihood.weights[part] @ self.family.loss(eta[part], likelihood.responses.y[part])
            )
            for part in (slice(i, i + 2**15) for i in range(0, len(eta), 2**15))
        )
        rank = np.array([kept.sum()])
        fit = Fit(coefs[None, None], rank, left_out[None], leverage is not None, loss)
        return Estimate(fit, eta, kept, independent, leverage)

    def _start(self, likelihood: Likelihood) -> Floats:
        """(k,) the given start, or else the fit to a sample of many rows, or else the baseline."""
        used, rows = self.columns.used, likelihood.sets.rows
        if self.start is not None:
            return self.start[used]
        if len(rows) > 20_000 + 500 * len(used):
            sample = Likelihood.of(rows.at(rows.index[::11]), used, self.family)
            attempt = maximize(sample, self._start(sample))
            if attempt.separated is None and attempt.kept.all():
                # A row outside the sample can be so extreme that the baseline is the better start.
                starts = np.array([attempt.coefs, _baseline(likelihood)])
                return starts[likelihood.values(np.zeros(2, np.intp), starts).argmin()]
        return _baseline(likelihood)

    def _under_separation(self, attempt: Attempt, separated: Mask) -> FirthFit:
        likelihood = attempt.likelihood
        rows, mean_weight = likelihood.sets.rows, float(likelihood.weights.mean())
        found, newly = None, separated
        while newly.any() and not (self.family.firth_for_all_coefficients or separated.all()):
            others = Likelihood.of(rows.at(rows.index[~separated]), likelihood.used, self.family)
            rest = maximize(others, _baseline(others))
            if rest.separated is None:
                found = _firth_for_the_rest(likelihood, rest, separated)
                break
            separated, newly = separated.copy(), rest.separated
            separated[~separated] = newly
        if self.family.firth_for_all_coefficients or separated.all():
            found = firth(likelihood, _baseline(likelihood), mean_weight)
        if found is None:
            raise RegcvError(
                f"The {self.family.name} fit did not converge. "
                'Remove nearly collinear terms, or use penalty="ridge".'
            )
        return found

    def _settle(self, coefs: Floats, kept: Mask, expansions: Floats) -> Mask:
        """Apply `Columns.settle` to (q + 1, any) `coefs`. Returns the aliased columns."""
        used, left_out = self.columns.used, np.zeros(len(coefs), bool)
        left_out[used] = ~kept
        if not kept.all():
            on_all_columns = np.zeros((len(coefs), expansions.shape[1]))
            on_all_columns[used] = expansions
            self.columns.settle(coefs, used[~kept], on_all_columns)
        return left_out

    def covariance_root(self, training: Rows, coefs: Floats) -> Floats:
        """(q + 1, rank) W, where W Wᵀ inverts the expected information at `coefs`."""
        used = self.columns.used
        likelihood = Likelihood.of(training, used, self.family)
        eta = likelihood.responses.predictor(likelihood.linear(coefs[used]))
        hessian = likelihood.hessian(self.family.information(eta))
        kept = hessian.kept[0]
        root = np.zeros((len(coefs), kept.sum()))
        root[used] = hessian.whitener[0][:, kept]
        if not kept.all():
            self._settle(root, kept, aliased_columns(hessian))
        return root


def _baseline(likelihood: Likelihood) -> Floats:
    """(k,) coefficients with no slopes, and about the right intercept if there is one."""
    coefs, offset = np.zeros(len(likelihood.used)), likelihood.responses.offset
    if 0 in likelihood.used[:1]:
        average = 0 if offset is None else np.average(offset, weights=likelihood.weights)
        coefs[0] = likelihood.baseline - average
    return coefs


def _firth_for_the_rest(likelihood: Likelihood, rest: Attempt, separated: Mask) -> FirthFit | None:
    """Complete the fit to the rows that are not `separated`, along the directions it left open."""
    coefs, leverage = np.zeros(len(rest.kept)), np.zeros(len(likelihood))
    coefs[rest.kept] = rest.coefs
    directions = np.eye(len(coefs))[:, ~rest.kept] - rest.expansions
    if directions.size:
        regressors, responses = likelihood.regressors, likelihood.responses
        matrix = regressors.at(regressors.index[separated]).matrix()
        z = np.vstack([matrix.times(directions.T), responses.y[separated]])
        rows = Rows(
            lambda columns, index: z[np.ix_(columns, index)],
            np.arange(z.shape[1]),
            likelihood.weights[separated],
            np.empty((0, z.shape[1]), np.intp),
            0,
            np.zeros(len(z)),
            all_offsets=responses.predictor(likelihood.linear(coefs))[separated],
        )
        along = Likelihood.of(rows, np.arange(len(z) - 1), likelihood.family)
        # The start brings these rows as near as it can to their own baseline.
        assert rows.all_offsets is not None
        start = np.linalg.lstsq(z[:-1].T, along.baseline - rows.all_offsets)[0].astype(float)
        found = firth(along, start, float(likelihood.weights.mean()))
        if found is None:
            return None
        coefs += directions @ found.coefs
        leverage[separated] = found.leverage_per_weight
    return FirthFit(coefs, likelihood.linear(coefs), leverage)


def step_together(
    likelihood: Likelihood, hessians: Span, start: Floats, live: Mask
) -> tuple[Floats, Mask]:
    """Fit the `live` training sets from a common (k,) `start`, on Hessians that are never renewed.

    Returns the (S, k) coefficients and which sets converged. A set whose steps do not shrink
    steadily, as under separation, is given up.
    """
    stepper = _FixedHessians(likelihood, hessians, start)
    converged = newton(stepper, live, TOLERANCE) if live.any() else live
    return stepper.coefs, converged


class _FixedHessians:
    def __init__(self, likelihood: Likelihood, hessians: Span, start: Floats) -> None:
        self.likelihood, self.hessians = likelihood, hessians
        self.coefs = np.tile(start, (len(likelihood.sets), 1))

    def propose(self, live: Mask, rates: Floats) -> Step:
        (which,), gradients = np.nonzero(live & (rates < SLOWEST)), np.zeros(self.coefs.shape)
        if len(which):
            gradients[which] = self.likelihood.gradients(which, self.coefs[which])
        self._steps = -self.hessians.solve(gradients)
        size = np.abs(self._steps) @ self.likelihood.reach
        # No step is shortened: a set that overshoots fails to converge, and is given up.
        return Step(size, np.zeros(len(size)), abandoned=~((rates < SLOWEST) & (size < 1e100)))

    def objective(self, which: Mask, lengths: Floats) -> Floats:
        coefs = self.coefs + lengths[:, None] * self._steps
        return self.likelihood.values(np.flatnonzero(which), coefs[which])

    def move(self, live: Mask, lengths: Floats | None) -> None:
        self.coefs[live] += self._steps[live]
