"""Penalised likelihoods for data with many more rows than columns, by reusing Hessians.

All training sets take their Newton steps together, and one pass over the rows gives all their
gradients. A Hessian costs more, and changes little from one penalty to the next or from one set to
another. So the working weights are taken at the sets' average coefficients, the weighted
cross-products of each cell (such as a fold) are found once, and a set's Hessian is the sum over its
cells. A set for which that is too rough gets a Hessian of its own. The gradients are exact and read
only a set's own rows, so sharing Hessians affects the speed and never the answer.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from regcv.arrays import Floats, Ints, Mask
from regcv.linalg.moments import Moments, with_qr_fallback
from regcv.solvers.likelihood import Hessian, Likelihood
from regcv.solvers.newton import SAFE_MOVE, Step, newton
from regcv.solvers.penalized_least_squares import Partialled
from regcv.solvers.penalty import not_converged
from regcv.solvers.quadratic import PenaltyFunction

# Convergence is judged by each coefficient's change times its column's largest absolute value.
TOLERANCE = 5e-9
FLAT = 1e-13  # an error in the optimality conditions that is too small to act on
RATE_PER_PASS = 0.015  # a rise in the ratio of successive steps that costs about one more pass
TOO_SLOW = 0.25  # a ratio of successive steps at which a Hessian is renewed at once


def gram_steps_path(
    likelihood: Likelihood,
    start: Floats,
    is_penalized: Mask,
    scale: Floats,
    functions: Sequence[PenaltyFunction],
    alphas: Floats,
) -> Iterator[Floats]:
    """Yield the (S, k) coefficients of S training sets at each of `alphas` in turn.

    `start` holds their fits to the unpenalised columns alone. Each set's penalty function applies
    to its coefficients divided by their (S, k) `scale`. A column whose scale is 0 stays out.
    """
    stepper = _Stepper(likelihood, start, is_penalized, scale, functions)
    every, rates = np.ones(len(start), bool), np.full(len(start), 0.5)
    for alpha in alphas:
        stepper.begin(float(alpha), rates)
        if not newton(stepper, every, TOLERANCE, rates).all():
            raise not_converged(alpha)
        yield stepper.coefs


class _Model:
    """One set's Hessian, with the free columns partialled out and the others standardised."""

    def __init__(
        self,
        hessian: Hessian,
        moments: Moments,
        is_penalized: Mask,
        scale: Floats,
        function: PenaltyFunction,
    ) -> None:
        self.hessian = hessian
        self.free = np.flatnonzero(~is_penalized & (scale > 0))
        self.penalized, self.weight = np.flatnonzero(is_penalized), float(moments.weight[0])
        partialled = Partialled(moments, self.free, self.penalized, scale[None, self.penalized])
        self.span, self.on_free = partialled.span, partialled.on_free[0, :, :-1]
        self.scale, (self.quadratic,) = partialled.scale[0], partialled.quadratics
        self.minimizer = function.minimizer(self.quadratic)

    def step(self, coefs: Floats, gradient: Floats, alpha: float) -> tuple[Floats, Floats, float]:
        """Take the quadratic approximation at `coefs`, add `alpha` times the penalty, and minimise.

        Returns the step from `coefs` to the minimum, the quadratic's gradient there, and the step's
        root mean square effect on the linear predictor.
        """
        free, penalized, scale = self.free, self.penalized, self.scale
        present, whole, gradient = scale > 0, gradient, self.hessian.for_slopes(gradient)
        slopes = np.divide(coefs[penalized], scale, out=np.zeros(len(scale)), where=present)
        reduced = (gradient[penalized] - gradient[free] @ self.on_free) * scale / self.weight
        new = self.minimizer(self.quadratic.times(slopes) - reduced, alpha / self.weight, slopes)
        moved = self.quadratic.times(new - slopes)
        step, after = np.zeros(len(gradient)), np.zeros(len(coefs))
        step[penalized] = new * scale - coefs[penalized]
        alone = self.span.solve(gradient[None, free])[0]
        step[free] = -alone - self.on_free @ step[penalized]
        after[penalized[present]] = (reduced + moved)[present] * self.weight / scale[present]
        square = moved @ (new - slopes) + alone @ gradient[free] / self.weight
        step = self.hessian.whole_step(step, whole)
        on_effects = np.abs(step[len(gradient) :]).max(initial=0)
        return step, after, max(float(np.sqrt(max(square, 0))), on_effects)


class _Stepper:
    def __init__(
        self,
        likelihood: Likelihood,
        start: Floats,
        is_penalized: Mask,
        scale: Floats,
        functions: Sequence[PenaltyFunction],
    ) -> None:
        self.likelihood, self.is_penalized, self.scale = likelihood, is_penalized, scale
        self.functions, self.coefs = functions, start.copy()
        self.weight = likelihood.sets.totals(likelihood.weights)
        # The quadratics' gradients at `coefs`, which are the true ones once a penalty is solved.
        self._gradients, self._steps = np.zeros((2, *start.shape))
        self._solved: list[tuple[float, Floats]] = []
        self._alpha = np.inf
        self._models: dict[int, _Model] = {}
        self._on_its_own = np.full(len(start), len(start) == 1)
        self._renewals = np.zeros(len(start), int)  # at this penalty
        self._renew(np.ones(len(start), bool))

    def _renew(self, which: Mask) -> None:
        """Recompute the Hessians of `which` sets, and of any others that share theirs."""
        likelihood, shared = self.likelihood, ~self._on_its_own
        groups = [np.array([s]) for s in np.flatnonzero(which & self._on_its_own)]
        for group in groups + [np.flatnonzero(shared)] * bool((which & shared).any()):
            second = likelihood.curvatures(group, self.coefs[group].mean(axis=0))
            with_qr_fallback(partial(self._factor, group, likelihood.hessian(second)))
        self._wasted, self._best_rate = 0.0, 1.0
        self._renewals += which

    def _factor(self, group: Ints, hessian: Hessian, rooted: bool) -> None:
        sets = self.likelihood.sets.only(group)
        moments = (
            hessian.moments(rooted)
            if sets.member.all() and len(sets) == 1
            else sets.moments(hessian.rows, rooted)
        )
        for i, s in enumerate(group.tolist()):
            own = moments[i : i + 1], self.is_penalized, self.scale[s], self.functions[s]
            self._models[s] = _Model(hessian, *own)

    def _renewal_cost(self) -> float:
        """About how many passes for gradients take as long as renewing every Hessian."""
        sets, columns = self.scale.shape
        hessians = self._on_its_own.sum() + (~self._on_its_own).any()
        return float(hessians * (25 + columns / 4) / (5 + sets))

    def begin(self, alpha: float, rates: Floats) -> None:
        """Move to a forecast of the solution at `alpha`, which costs no pass over the rows.

        `rates` are those at which the steps shrank at the last penalty.
        """
        every = np.ones(len(self.coefs), bool)
        if alpha < self._alpha < np.inf:
            self._solved = [
                *self._solved[-1:],
                (self._alpha, np.array([self.coefs, self._gradients])),
            ]
        self._alpha, self._renewals[:] = alpha, 0
        if not self._solved:
            return
        # The coefficients and their gradients are extrapolated together from the last two
        # penalties. One step on the quadratic then lets columns enter or leave the model.
        (before, earlier), (last, latest) = self._solved[0], self._solved[-1]
        ahead = min((last - alpha) / (before - last), 2.0) if before > last else 0.0
        near, gradients = latest + ahead * (latest - earlier)
        self._minimize(every, near, gradients)
        forecast = near + self._steps
        safe = np.abs(forecast - self.coefs) @ self.likelihood.reach < 10 * SAFE_MOVE
        self.coefs = np.where(safe[:, None], forecast, self.coefs)
        # Recompute the Hessians once the extra steps that stale ones cause have cost as much.
        self._best_rate = min(self._best_rate, float(rates.mean()))
        self._wasted += (rates.mean() - self._best_rate) / RATE_PER_PASS
        if self._wasted > self._renewal_cost():
            self._renew(every)

    def _minimize(self, live: Mask, coefs: Floats, gradients: Floats) -> Floats:
        """Store each `live` set's step. Returns their (S,) root mean square effects on eta."""
        effects = np.zeros(len(live))
        for s in np.flatnonzero(live).tolist():
            found = self._models[s].step(coefs[s], gradients[s], self._alpha * self.weight[s])
            self._steps[s], self._gradients[s], effects[s] = found
        return effects

    def propose(self, live: Mask, rates: Floats) -> Step:
        likelihood, (which,) = self.likelihood, np.nonzero(live)
        slow = live & (rates > TOO_SLOW)
        if slow.any():
            # A set gets its own Hessian if it is still slow after the shared one was renewed: once
            # if its steps are short, or five times if they are long.
            self._on_its_own |= slow & (self._renewals >= np.where(np.isfinite(rates), 1, 5))
            self._renew(slow)
        gradients = np.zeros(self.coefs.shape)
        gradients[which] = likelihood.gradients(which, self.coefs[which])
        effects = self._minimize(live, self.coefs, gradients)
        moves = np.abs(self._steps) * likelihood.reach * live[:, None]
        longest = moves.sum(axis=1)
        if (long := longest > SAFE_MOVE).any():  # that was only an upper bound, so measure it
            longest[long] = likelihood.longest_moves(self._steps[long], self.coefs[long])
        # Coefficients of nearly collinear columns can keep changing without changing the fit.
        size = np.minimum(moves.max(axis=1), 1e3 * effects)
        # Where rows are predicted perfectly the objective is flat, so stop on the gradient.
        flat = FLAT * likelihood.typical_curvature * np.outer(self.weight, likelihood.reach)
        size[(np.abs(self._gradients - gradients) <= flat).all(axis=1)] = 0
        return Step(size, longest, noise=np.where(slow, 1e-6, 0))

    def objective(self, which: Mask, lengths: Floats) -> Floats:
        (sets,), penalized = np.nonzero(which), self.is_penalized
        coefs = self.coefs + lengths[:, None] * self._steps
        slopes = (
            coefs[:, np.flatnonzero(penalized)]
            / np.where(self.scale > 0, self.scale, 1)[:, penalized]
        )
        penalties = np.array([self.functions[s].value(slopes[s]) for s in sets.tolist()])
        return (
            self.likelihood.values(sets, coefs[sets]) + self._alpha * self.weight[sets] * penalties
        )

    def move(self, live: Mask, lengths: Floats | None) -> None:
        fractions = live if lengths is None else live * lengths
        self.coefs = self.coefs + fractions[:, None] * self._steps
