"""Logit and probit by Newton's method, which is repeated weighted least squares.

Where a training set separates the classes, the likelihood has no maximum and the fitted index η
runs off to infinity. Such a fit is done again with the penalty mean(η²) / (2 · PRIOR_SD²) added to
minus the log-likelihood. That has one finite minimum, whatever the units, contrasts or starting
point, and barely moves the coefficients that the data do determine.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from regcv.arrays import Floats, Ints, Invariance, Mask
from regcv.errors import RegcvError
from regcv.families.family import Family
from regcv.linalg.columns import Columns
from regcv.linalg.moments import Moments, merge, triangle, with_qr_fallback
from regcv.linalg.passes import Passes
from regcv.linalg.rows import Rows, as_slice
from regcv.linalg.span import Span, span_of
from regcv.runtime import checkpoint
from regcv.solvers.least_squares import on_all_columns
from regcv.solvers.path import Fit, Form

PRIOR_SD = 10.0
MAX_STEPS = 200
PRECISION = 1e-10  # of every row's index


def prior_weight(n: int) -> float:
    """How much each of n rows counts for the prior that keeps a separated fit finite."""
    return 1 / (PRIOR_SD**2 * n)


class _Likelihood:
    """Of the `used` columns alone: the others, of which there may be thousands, are never read."""

    def __init__(self, rows: Rows, used: Ints, family: Family) -> None:
        self.family, self.weights, self.shift = family, rows.weights, rows.shift[used]
        self.y, self.passes = rows.response(), Passes(rows.only(used))

    def after(self, step: Floats, eta: Floats, penalty: float) -> tuple[Floats, Floats, Floats]:
        """In one pass: how a step changes the index, and the gradient and curvatures there."""
        change, second = np.empty(len(eta)), np.empty(len(eta))

        def gradient(part: slice, z: Floats) -> Floats:
            change[part] = step @ z
            index = eta[part] + change[part]
            first, second[part] = self.family.derivatives(index, self.y[part])
            return z @ ((first + penalty * index) * self.weights[part])

        return change, self.passes.total(gradient), second

    def total(self, eta: Floats, penalty: float) -> float:
        def term(part: slice) -> float:
            loss = self.family.loss(eta[part], self.y[part]) + penalty / 2 * eta[part] ** 2
            return float(self.weights[part] @ loss)

        return sum(map(term, self.passes.parts))

    def curvature(self, second: Floats, columns: Ints) -> Span:
        """The span of some columns in the metric of the Hessian, whose whitener inverts it."""
        tally = np.array([[[len(second)], [second @ self.weights]]])

        def span(rooted: bool) -> Span:
            def term(part: slice, z: Floats) -> Floats:
                z = z[as_slice(columns)] * np.sqrt(second[part] * self.weights[part])
                return triangle(z) if rooted else z @ z.T

            products = self.passes.total(term, partial(merge, rooted=rooted))
            moments = Moments(products[None], rooted, tally, self.shift[columns])
            return span_of(moments, np.arange(len(columns)))

        return with_qr_fallback(span)


def _separates(margins: Floats) -> bool:
    """Whether a direction, given as its signed index on each row, helps some and hurts none."""
    return bool(margins.max() > 0 and margins.min() > -1e-12 * margins.max())


@dataclass(frozen=True, eq=False)
class MaximumLikelihood:
    columns: Columns
    family: Family
    start: Floats | None = None  # affects the number of steps, never the answer
    invariance: Invariance = "span"
    candidates = 1

    def form(self, n: int, q: int) -> Form:
        return "rows"

    def fit(self, training: Rows) -> Fit:
        used, every = self.columns.used, np.arange(len(self.columns.used))
        likelihood = _Likelihood(training, used, self.family)
        start = self._start(training, likelihood)[used]
        eta, gradient, second = likelihood.after(start, np.zeros(len(training)), 0)
        # A floor under the weights keeps a well-predicted level from passing for an empty one.
        floored = bool(second.min() < 1e-8)
        span = likelihood.curvature(np.maximum(second, 1e-8, out=second), every)
        if not span.kept.all():
            aliased = every[~span.kept[0]]
            start += span.regress(aliased, every)[0] @ start[aliased]
            start[aliased] = 0
        for penalty in (0.0, prior_weight(len(training))):
            found = self._newton(likelihood, span, start, eta, gradient, penalty, floored)
            if found is not None:
                coefs, left_out = self._on_all_columns(training, span, found[0][None, :, None])
                loss = likelihood.total(found[1], 0)
                return Fit(coefs.mT, span.kept.sum(axis=1), left_out, penalty > 0, loss)
        raise RegcvError(
            f"The {self.family.name} fit did not converge in {MAX_STEPS} steps. "
            'Remove nearly collinear terms, or use penalty="ridge".'
        )

    def _start(self, training: Rows, likelihood: _Likelihood) -> Floats:
        """Where none is given: the fit to a few of many rows, or else the log odds of a yes."""
        if self.start is not None:
            return self.start
        if len(training) > 20_000 + 500 * len(self.columns.used):
            few = self.fit(training.at(training.index[::11]))
            if not (few.separated or few.left_out.any()):
                return few.coefs[0, 0]
        start = np.zeros(len(training.shift) - 1)
        yes, no = likelihood.y @ likelihood.weights, (1 - likelihood.y) @ likelihood.weights
        if yes and no:
            start[0] = self.family.link(yes / (yes + no))
        return start

    def _newton(
        self,
        likelihood: _Likelihood,
        span: Span,
        coefs: Floats,
        eta: Floats,
        gradient: Floats,
        penalty: float,
        floored: bool,
    ) -> tuple[Floats, Floats] | None:
        """The minimum and its index, if there is one. A Hessian is kept while steps shrink fast."""
        (used,), sign = np.nonzero(span.kept[0]), 2 * likelihood.y.astype(np.int8) - 1
        whitener, weight = span.whitener[0][used], likelihood.weights.sum()
        previous, stale = np.inf, floored or penalty > 0
        if stale:
            _, gradient, second = likelihood.after(0 * coefs, eta, penalty)
        for _ in range(MAX_STEPS):
            checkpoint()
            if stale:
                hessian = likelihood.curvature(second + penalty, used)
                if not hessian.kept.all():
                    return None
                whitener = hessian.whitener[0]
            slope = gradient[used] @ whitener
            step = np.zeros(len(coefs))
            step[used] = -whitener @ slope
            change, gradient, second = likelihood.after(step, eta, penalty)
            # An index far out in a tail, as for a value like 9999999, counts by its relative move.
            size = (np.abs(change) / np.maximum(np.abs(eta) / 40, 1)).max()
            gain = slope @ slope / weight
            # The second test is for designs whose rounding error is above the first.
            if size < PRECISION or (stale and previous / 2 < size < 1e-5):
                return coefs + step, eta + change
            moving = not penalty and size > 1e-2
            if moving and (gain < 1e-16 or (sign * eta).min() > 0 or _separates(sign * change)):
                return None
            if size > 0.1:
                current = likelihood.total(eta, penalty) * (1 + 1e-12)
                while likelihood.total(eta + change, penalty) > current:
                    step /= 2
                    change, gradient, second = likelihood.after(step, eta, penalty)
            coefs, eta = coefs + step, eta + change
            stale, previous = size > 0.5 or size > previous / 8, size
        return None

    def covariance_root(self, training: Rows, coefs: Floats) -> Floats:
        """(q + 1, rank) W, where W Wᵀ inverts the expected information at `coefs`."""
        used = self.columns.used
        likelihood = _Likelihood(training, used, self.family)
        eta = likelihood.after(coefs[used], np.zeros(len(training)), 0)[0]
        second = self.family.information(eta)
        span = likelihood.curvature(second, np.arange(len(used)))
        return self._on_all_columns(training, span, span.whitener)[0][0][:, span.kept[0]]

    def _on_all_columns(self, training: Rows, span: Span, values: Floats) -> tuple[Floats, Mask]:
        """For a span that knows only the columns in use."""
        coordinates = np.zeros((1, len(self.columns.used), len(training.shift)))
        coordinates[:, :, self.columns.used] = span.coordinates
        return on_all_columns(self.columns, replace(span, coordinates=coordinates), values)
