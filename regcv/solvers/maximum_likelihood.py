"""The unpenalised fit of any family other than least squares.

A vector of *all coefficients* has an entry for each of the q + 1 columns, and then one for each
absorbed level.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from regcv.arrays import Floats, Invariance, Mask
from regcv.families.family import Family
from regcv.linalg.columns import Columns
from regcv.linalg.rows import Rows
from regcv.linalg.span import Span
from regcv.solvers.absorbed import likelihood_of
from regcv.solvers.firth import pseudo_observations
from regcv.solvers.likelihood import Likelihood, TrainingSets
from regcv.solvers.newton import Step, newton
from regcv.solvers.path import Fit, Form
from regcv.solvers.separation import SetAside, firth_or_refuse, without_separated_rows
from regcv.solvers.single_fit import TOLERANCE, maximize

# With a fixed Hessian, a training set is given up once a step is this share of the one before.
SLOWEST = 0.8


@dataclass(frozen=True, eq=False)
class Estimate:
    """The maximum likelihood fit to one training set, with 0 for each aliased column.

    It minimises the negative log-likelihood, with any `pseudo` observations, over the `free`
    columns and the absorbed effects. If separated rows were left out, `set_aside.complete` then
    supplies the coefficients that only those rows determine.
    """

    coefs: Floats  # all coefficients
    free: Mask  # (q + 1,)
    aliased: Mask  # (q + 1,)
    null_directions: Floats  # (all coefficients, aliased) see `Hessian.null_directions`
    linear: Floats | None  # (n,) under `coefs`, if it is known
    pseudo: Floats | None = None  # (2, n) see `Responses`; None if the likelihood has a maximum
    set_aside: SetAside | None = None


@dataclass(frozen=True, eq=False)
class MaximumLikelihood:
    columns: Columns
    family: Family
    start: Floats | None = None  # all coefficients; affects the number of steps, never the answer
    invariance: Invariance = "span"
    candidates = 1

    def form(self, n: int, q: int) -> Form:
        return "rows"

    def _likelihood(self, training: Rows) -> Likelihood:
        used, factors = self.columns.used, self.columns.absorbed
        used = used[used > 0] if len(factors) else used  # the effects take the constant's place
        return likelihood_of(TrainingSets.whole(training), used, self.family, factors)

    def fit(self, training: Rows) -> Fit:
        likelihood = self._likelihood(training)
        estimate, absorbs = self._estimate(likelihood), bool(len(self.columns.absorbed))
        coefs, linear, size = estimate.coefs, estimate.linear, len(estimate.free)
        if estimate.set_aside is not None:
            estimate.set_aside.complete(coefs)
        if linear is None:
            linear = likelihood.linear(coefs[likelihood.positions])
        self.settle(coefs[:, None], estimate.aliased, estimate.null_directions)
        return Fit(
            coefs[None, None, :size],
            np.array([len(likelihood.used) - estimate.aliased.sum() + absorbs]),
            estimate.aliased[None],
            estimate.pseudo is not None,
            likelihood.total_at(linear, self.family.loss),
            coefs[None, None, size:] if absorbs else None,
        )

    def estimate(self, training: Rows) -> Estimate:
        return self._estimate(self._likelihood(training))

    def _estimate(self, whole: Likelihood) -> Estimate:
        rows, family, size = whole.sets.rows, self.family, len(whole.sets.rows.shift) - 1
        coefs = np.zeros(size + self.columns.absorbed.levels)
        free, aliased = np.zeros((2, size), bool)
        found = Estimate(coefs, free, aliased, np.zeros((len(coefs), 0)), None)
        if whole.used.tolist() == [0] and whole.responses.offset is None:
            coefs[0], free[0] = whole.baseline, True
            linear, side = np.full(len(rows), coefs[0]), family.open_side(whole.responses.y)
            if not side[0] or (side != side[0]).any():
                return replace(found, linear=linear)
            pseudo = pseudo_observations(family, linear, np.full(len(rows), 1 / len(rows)))
            return replace(found, linear=linear, pseudo=pseudo)

        empty, separated = whole.in_empty_levels(), np.zeros(len(rows), bool)
        directions = np.zeros((len(coefs), 0))
        if empty.all():
            aliased[whole.used] = True
            found = replace(found, null_directions=np.eye(len(coefs), size)[:, aliased])
        else:
            first = whole.on(rows.at(rows.index[~empty]), whole.used) if empty.any() else whole
            last = attempt = maximize(first, self._start(first))
            kept, aliased[whole.used] = attempt.likelihood, ~attempt.kept
            found = replace(found, null_directions=self._spread(first, attempt.null_directions))
            firth = attempt.separated is not None and family.firth_for_all_coefficients
            if attempt.separated is not None and not firth:
                last, separated[~empty] = without_separated_rows(attempt)
                directions = self._spread(kept, last.null_directions)
            if firth or separated.all():
                fit = firth_or_refuse(kept, kept.without_slopes(), whole.one_observation)
                coefs[kept.used], free[kept.used] = fit.coefs, True
                eta = whole.responses.predictor(fit.linear)
                pseudo = pseudo_observations(family, eta, fit.leverage_per_weight)
                return replace(found, linear=fit.linear, pseudo=pseudo)
            coefs[last.likelihood.positions], free[last.likelihood.used] = last.coefs, True
            if not (empty.any() or separated.any()):
                return replace(found, linear=last.linear)
        set_aside = SetAside(whole, empty, separated, directions)
        return replace(found, pseudo=set_aside.cancelling_shares(), set_aside=set_aside)

    def _spread(self, likelihood: Likelihood, directions: Floats) -> Floats:
        """Pad `directions` in a likelihood's own coefficients with zeros, to cover all of them."""
        size = len(likelihood.sets.rows.shift) - 1 + self.columns.absorbed.levels
        spread = np.zeros((size, directions.shape[1]))
        spread[likelihood.positions] = directions
        return spread

    def _start(self, likelihood: Likelihood) -> Floats:
        """Return starting values: `start`, or a subsample's fit if n is large, or zero slopes."""
        used, rows = likelihood.used, likelihood.sets.rows
        if self.start is not None:
            return self.start[likelihood.positions]
        if len(rows) > 20_000 + 500 * len(used) and not len(self.columns.absorbed):
            sample = likelihood.on(rows.at(rows.index[::11]), used)
            attempt = maximize(sample, self._start(sample))
            if attempt.separated is None and attempt.kept.all():
                # An extreme row outside the sample can make zero slopes the better start.
                starts = np.array([attempt.coefs, likelihood.without_slopes()])
                return starts[likelihood.values(np.zeros(2, np.intp), starts).argmin()]
        return likelihood.without_slopes()

    def settle(self, coefs: Floats, aliased: Mask, null_directions: Floats) -> None:
        """Change `coefs` in place to the equivalent fits with the smallest factor effects.

        `coefs` is (all coefficients, fits). See `Columns.settle`.
        """
        (columns,), size = np.nonzero(aliased), len(aliased)
        if len(columns):
            self.columns.settle(coefs[:size], columns, -null_directions[:size] * ~aliased[:, None])
            coefs[size:] += null_directions[size:] @ coefs[columns]

    def covariance_root(self, training: Rows, coefs: Floats) -> Floats:
        """(q + 1, rank) W, where W Wᵀ inverts the expected information at all the `coefs`.

        With absorbed effects it is the slopes' part of that inverse, and the constant's row is 0.
        """
        likelihood, size = self._likelihood(training), len(training.shift) - 1
        eta = likelihood.responses.predictor(likelihood.linear(coefs[likelihood.positions]))
        hessian = likelihood.hessian(self.family.information(eta) * ~likelihood.in_empty_levels())
        kept, aliased = hessian.span.kept[0], np.zeros(size, bool)
        root, aliased[likelihood.used] = np.zeros((len(coefs), kept.sum())), ~kept
        root[likelihood.used] = hessian.span.whitener[0][:, kept]
        if aliased.any():
            self.settle(root, aliased, self._spread(likelihood, hessian.null_directions()))
        return root[:size]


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
