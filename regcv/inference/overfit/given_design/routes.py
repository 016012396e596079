"""The choice of route, and of as many draws as it can make quickly."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from regcv.inference.overfit.given_design.deletion import Deletion
from regcv.inference.overfit.given_design.noise import Losses, Noise
from regcv.inference.overfit.given_design.refit import by_moments, by_rows, by_summaries
from regcv.inference.overfit.simulation import Draws
from regcv.inference.overfit.weighting import Weighting
from regcv.runtime import checkpoint, single_threaded_blas
from regcv.solvers.least_squares import LeastSquares
from regcv.validate.run import Run
from regcv.validate.shortcuts.merged_moments import moments_suffice

BUDGET = 60_000  # microseconds, roughly
DRAWS = (99, 9999)  # fewest and most
ENOUGH = 1000  # draws, below which a route that approximates is preferred
HELD = 2**25  # numbers of noise in memory at once


class Route(NamedTuple):
    losses: Callable[[Noise], Losses]
    cost: float  # microseconds a draw
    size: int  # numbers that a draw keeps in memory


def given_design(run: Run, weights: Weighting) -> Draws:
    """Draws of training MSE over validation MSE."""
    with single_threaded_blas():
        return draws_by(_route(run, weights), run, weights)


def draws_by(route: Route, run: Run, weights: Weighting) -> Draws:
    count = int(np.clip(BUDGET / route.cost, *DRAWS))
    per_split = 1 / run.scores.train_weight / len(run.scores)
    training, validation = np.zeros((2, count))
    for batch in np.array_split(np.arange(count), min(count, 1 + count * route.size // HELD)):
        for splits, trained, validated in route.losses(Noise(weights, batch[0], len(batch))):
            checkpoint()
            training[batch] += per_split[splits] @ trained
            validation[batch] += validated.sum(axis=0)
    return Draws(training / validation * run.scores.test_weight.sum())


def _route(run: Run, weights: Weighting) -> Route:
    """The exact route if it is quick, and otherwise the quickest that applies."""
    data, scores, rounds = run.data, run.scores, run.splits.rounds
    n, d, splits = data.n, data.q + 2, len(scores)
    per_row, cells = (100 + d) / 15_000, sum(round_.cells.count for round_ in rounds)
    solving = (splits + cells) * d * (100 + d) / 5000
    merged = moments_suffice(data, LeastSquares(data.columns()))
    if merged:
        reading = n * (1 + len(rounds)) / 2 * per_row
        exact = Route(partial(by_moments, run), reading + solving, 4 * cells * d)
    else:
        exact = Route(partial(by_rows, run), (1 + splits) * n * per_row, 2 * n)
    if BUDGET / exact.cost >= ENOUGH:
        return exact

    independent = len(rounds) == 1 or (
        run.splits.random and not run.splits.grouped and 50 * cells <= n
    )
    if merged and independent and rounds[0].cells.count <= data.affordable:
        # Unequal variances make a cell's rows count for fewer.
        least = d * (10 * weights.kurtosis if weights.theta < 1 else 1)
        if data.sizes(rounds[0].cells).min() > least + 1:
            size = 4 * rounds[0].cells.count * d
            return Route(partial(by_summaries, run), cells * d * per_row + solving, size)

    held = float(scores.test_rows.sum())
    if not data.in_memory or not run.splits.complementary or data.relearned("span"):
        return exact
    cost = (n + held) * per_row
    if splits <= 4 or cost > exact.cost:
        return exact
    deletion = Deletion(run)
    if merged and splits == held == n >= max(2000, 50 * d) and not deletion.extreme.any():
        return Route(deletion.row_by_row, 10, 1000)
    return Route(deletion, cost, n)
