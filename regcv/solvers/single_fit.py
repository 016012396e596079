"""Newton's method for one unpenalised likelihood, which also finds out if it has no maximum.

A direction in the coefficients *separates* the rows if moving along it raises the likelihood of
some rows and lowers that of none. A level with only failures in a logit, or only zeros in a
Poisson model, gives such a direction. Newton's steps then stop shrinking and line up with it.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from regcv.arrays import Floats, Mask
from regcv.solvers.likelihood import Likelihood, relative_moves
from regcv.solvers.newton import SLOW, Step, newton

TOLERANCE = 1e-10  # of every row's linear predictor
# The first Hessian gives every row at least this share of the typical working weight. Otherwise the
# dummy of a level that the start predicts very well would seem to be aliased.
LEAST_CURVATURE = 4e-8


@dataclass(frozen=True, eq=False)
class Attempt:
    """The outcome of Newton's method: a maximum, or the rows that prevent one by separation."""

    likelihood: Likelihood  # of the columns that are not aliased
    kept: Mask  # (k,) which columns those are
    null_directions: Floats  # see `Hessian.null_directions`
    coefs: Floats  # of the kept columns, and then any effects
    linear: Floats  # (n,)
    separated: Mask | None  # None at a maximum; else the rows that tend to a perfect prediction


def maximize(likelihood: Likelihood, start: Floats) -> Attempt:
    """Maximise a likelihood by Newton's method from `start`, without its aliased columns.

    Returns an `Attempt`, whose `separated` is None if a maximum was found.
    """
    stepper = _Stepper(likelihood, start)
    kept, directions = stepper.hessian.span.kept[0], np.zeros((len(start), 0))
    if not kept.all():
        directions, (aliased,) = stepper.hessian.null_directions(), np.nonzero(~kept)
        start = np.delete(start - directions @ start[aliased], aliased)
        likelihood = likelihood.on(likelihood.sets.rows, likelihood.used[kept])
        stepper = _Stepper(likelihood, start)
    converged = newton(stepper, np.ones(1, bool), TOLERANCE)[0]
    separated = None if converged else stepper.running_off()
    return Attempt(likelihood, kept, directions, stepper.coefs, stepper.linear, separated)


class _Stepper:
    """Newton steps for one likelihood, which reuse a Hessian while the steps shrink quickly."""

    def __init__(self, likelihood: Likelihood, start: Floats) -> None:
        self.likelihood, self.coefs = likelihood, start
        self.linear, self._gradient, self._second = likelihood.after(
            start, np.zeros(len(likelihood))
        )
        least = LEAST_CURVATURE * likelihood.typical_curvature
        self.hessian = likelihood.hessian(np.maximum(self._second, least))
        self._renew, self._exact = bool(self._second.min() < least), True
        self._side = likelihood.family.open_side(likelihood.responses.y).astype(np.int8)
        self._change, self._worth_checking = self.linear, 1e-2

    def propose(self, live: Mask, rates: Floats) -> Step:
        likelihood, abandon = self.likelihood, Step(np.ones(1), np.zeros(1), abandoned=live)
        if self._renew or rates[0] > SLOW:
            self.hessian = likelihood.hessian(self._second)
            self._renew, self._exact = False, True
            if not self.hessian.span.kept.all():
                return abandon
        self._step = self.hessian.newton_step(self._gradient)
        gain = float(-self._step @ self._gradient)
        self._change, self._gradient, self._second = likelihood.after(self._step, self.linear)
        size = relative_moves(self._change, self.linear).max(keepdims=True)
        if size[0] > 1e-2 and self._has_no_maximum(gain):
            return abandon
        return Step(size, size, noise=1e-5 * self._exact)

    def _has_no_maximum(self, gain: float) -> bool:
        """Whether the step, or the coefficients themselves, show that the rows are separated."""
        side, likelihood = self._side, self.likelihood
        if side.all() and (side * self.linear).min() > 0:
            self._change = self.linear
            return True
        outwards = side * self._change
        farthest = outwards.max()
        if farthest <= 0:
            return False
        others = np.abs(self._change).max(initial=0, where=side == 0)
        # A likelihood that is flat to 16 digits has no maximum that floating point could find.
        flat = gain < 4e-16 * likelihood.typical_curvature * likelihood.weights.sum()
        if flat and others < 1e-3 * farthest:
            return True
        exceptions = max(others, -outwards.min()) / farthest
        if exceptions < 1e-12:
            return True
        if exceptions > self._worth_checking:
            return False
        self._worth_checking = exceptions / 30
        return self._separates_exactly(farthest)

    def _separates_exactly(self, farthest: float) -> bool:
        """Whether a step that nearly separates some rows still does so without moving the others.

        The step's effect on the other rows is regressed on their columns and taken out of it. If
        those rows determine every coefficient, nothing is left.
        """
        likelihood, others = self.likelihood, ~self.running_off()
        values = (self._change * others * likelihood.weights)[None]
        products = likelihood.passes.total(lambda part, x: x.transpose_times(values[:, part]))[0]
        correction = likelihood.hessian(others.astype(float)).newton_step(products)
        change = self._change + likelihood.linear(correction)
        outwards = (self._side * change)[~others]
        if outwards.max() < farthest / 2 or outwards.min() < -1e-6 * farthest:
            return False
        self._change = change * ~others
        return True

    def running_off(self) -> Mask:
        """The rows that the last step moved towards a perfect prediction."""
        outwards = self._side * self._change
        return outwards > 0.03 * max(outwards.max(), 0)

    def objective(self, which: Mask, lengths: Floats) -> Floats:
        return np.full(1, self.likelihood.value_at(self.linear + lengths[0] * self._change))

    def move(self, live: Mask, lengths: Floats | None) -> None:
        if not live[0]:
            return
        if lengths is not None and lengths[0] < 1:
            self._step *= lengths[0]
            after = self.likelihood.after(self._step, self.linear)
            self._change, self._gradient, self._second = after
        self.coefs, self.linear = self.coefs + self._step, self.linear + self._change
        self._exact = False
