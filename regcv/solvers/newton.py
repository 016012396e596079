"""Newton's method, by which every likelihood is fitted.

The loop works on a stack of S problems, one for each training set, which take their steps
together. Each step replaces a problem's objective by a quadratic and moves towards the minimum of
that. How the quadratic is held and solved is up to the `Stepper` that is passed in. The loop
decides how far to move and when to stop.
"""

from typing import NamedTuple, Protocol

import numpy as np

from regcv.arrays import Floats, Mask
from regcv.runtime import checkpoint

MAX_STEPS = 500
# While no linear predictor moves by more than this, no row's curvature doubles, so the quadratic
# is close enough for a full step to lower the objective.
SAFE_MOVE = 0.5
# A stepper that keeps a Hessian should renew it once a step exceeds this share of the last one.
SLOW = 1 / 8
# The ratio of successive steps is taken to be at least this when the remaining error is estimated,
# since fast convergence in one direction can hide slow convergence in another.
FASTEST = 0.01


class Step(NamedTuple):
    """What the loop needs to know about the proposed steps. The arrays have shape (S,)."""

    size: Floats  # in the units of the tolerance
    longest: Floats  # the largest change in any row's linear predictor
    error: Floats | None = None  # what is left after the step, if the stepper can bound it
    noise: Floats | float = 0.0  # a step this small that does not shrink is rounding error
    abandoned: Mask | None = None  # the problems that this stepper cannot solve


class Stepper(Protocol):
    """The current coefficients of S problems, and a way to improve them."""

    def propose(self, live: Mask, rates: Floats) -> Step:
        """Find the minimum of the quadratic of each `live` problem, without moving there yet.

        `rates` are the ratios of the last two steps' sizes. They are 0 until there are two, and
        infinite after a move so long that the curvature has changed.
        """

    def objective(self, which: Mask, lengths: Floats) -> Floats:
        """Return the objectives of `which` problems after these (S,) fractions of their steps."""

    def move(self, live: Mask, lengths: Floats | None) -> None:
        """Take these (S,) fractions of the proposed steps, or with None the whole steps."""


def newton(
    stepper: Stepper,
    live: Mask,
    tolerance: float,
    expected_rates: Floats | None = None,
    safe_move: float = SAFE_MOVE,
) -> Mask:
    """Step the `live` problems to their minima, and return which of them converged.

    Steps that shrink at the rate r leave an error of r / (1 - r) times the last one. A sequence of
    similar problems can stop after one step by passing the same (S,) `expected_rates`, which are
    updated in place.
    """
    count = len(live)
    converged, rates, previous = np.zeros(count, bool), np.zeros(count), None
    for _ in range(MAX_STEPS):
        checkpoint()
        step = stepper.propose(live, rates)
        if step.abandoned is not None:
            live = live & ~step.abandoned
        long = live & (step.longest > safe_move)
        stepper.move(live, _step_lengths(stepper, long, step.longest) if long.any() else None)
        if step.error is not None:
            finished = step.error <= tolerance
        else:
            if previous is None:
                believed = np.full(count, 0.5) if expected_rates is None else expected_rates
            else:
                believed = rates = step.size / np.maximum(previous, 1e-300)
                if expected_rates is not None:
                    np.copyto(expected_rates, np.minimum(rates, 0.5), where=live)
            finished = step.size * np.maximum(believed, FASTEST) <= tolerance * (1 - believed)
            finished |= step.size <= np.where(rates >= 1, step.noise, 0) + FASTEST * tolerance
            rates, previous = np.where(live & (step.longest > SAFE_MOVE), np.inf, rates), step.size
        converged |= live & finished
        live = live & ~finished
        if not live.any():
            break
    return converged


def _step_lengths(stepper: Stepper, long: Mask, longest: Floats) -> Floats:
    """Return (S,) step lengths by backtracking: each `long` step shrinks until it is no worse."""
    lengths, rising = np.ones(len(long)), long.copy()
    ceiling = np.zeros(len(long))
    ceiling[long] = stepper.objective(long, 0 * lengths)
    ceiling += 1e-12 * np.abs(ceiling)
    for _ in range(60):
        rising[rising] = ~(stepper.objective(rising, lengths) <= ceiling[rising])
        if not rising.any():
            break
        # An exponential mean can overshoot by many orders of magnitude, too many to halve away.
        lengths[rising] = np.minimum(lengths[rising] / 2, 4 / longest[rising])
    return lengths
