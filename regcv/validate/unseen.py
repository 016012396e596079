"""What a split does about levels and columns that its training rows lack."""

from __future__ import annotations

from collections.abc import Iterable
from functools import partial

import numpy as np

from regcv.arrays import Codes, Floats, Ints, Mask
from regcv.data.chunk import Chunk
from regcv.data.data import Data
from regcv.data.effects import Effects
from regcv.data.periods import latest, period_of_each_level, time_sums
from regcv.formula.recoding import needs_recoding, recoding
from regcv.linalg.recoding import Recoding
from regcv.solvers.path import Fit, Path
from regcv.validate.scores import Events, Status


def recodings(data: Data, path: Path, tally: Floats) -> dict[int, Recoding]:
    """For those of S training sets that need one, the change to their own coding of the factors.

    A penalty depends on the contrasts, and a training set that lacks a level, such as the
    reference, must be penalised in the contrasts that its own rows would get.
    """
    layout, weights = data.recipe.layout, tally[:, 1, 1:]
    if path.invariance == "span" or weights.all():
        return {}
    found = {
        int(s): recoding(layout, weights[s])
        for s in np.flatnonzero(needs_recoding(layout, weights))
    }
    return {s: change for s, change in found.items() if change is not None}


def period_factors(data: Data) -> dict[str, Ints]:
    """For each factor of the formula that is the time variable itself, each level's period."""

    def find() -> dict[str, Ints]:
        found: dict[str, Ints] = {}
        periods = len(data.keys["time"].labels)
        for number, factor in enumerate(data.recipe.factors):
            if len(factor.levels) == periods:
                period = period_of_each_level(data.reduce(partial(_time_sums, number, periods)))
                found |= {} if period is None else {factor.name: period}
        return found

    return data.cache.get("period factors", find) if "time" in data.keys else {}


def _time_sums(factor: int, levels: int, chunk: Chunk) -> Floats:
    return time_sums(chunk.design.level_codes[factor], levels, chunk.design.keys["time"].values)


def weights_for_unseen(data: Data, level_weights: Floats) -> Floats:
    """The weights with which seen levels are averaged to predict an unseen one.

    They are the training weights, except that all of a time factor's weight is on its last period.
    The earlier periods keep a trace, since a weight of 0 marks a level as unseen.
    """
    weights, periods, start = level_weights.copy(), period_factors(data), 0
    for factor in data.recipe.factors if periods else ():
        own = weights[start : (start := start + len(factor.levels))]
        if factor.name in periods:
            last = latest(periods[factor.name], own)
            own *= 1e-100
            own[last] = 1
    return weights


def fill_unseen_levels(
    data: Data, fit: Fit, train: Floats, test: Floats, effects: Effects
) -> tuple[Ints, Events]:
    """Give each level without training rows the average prediction, by changing `fit.coefs`.

    `train` and `test` are the tallies of S splits (see Moments), and `effects` are those that
    were removed before the fit. Returns each split's status, and the validation rows affected.
    """
    recipe, events = data.recipe, Events()
    status = np.full(len(train), Status.SEPARATED * fit.separated, np.uint8)
    unseen, left_out = train[:, 0, 1:] == 0, fit.left_out[:, 1:]
    (lacking,) = np.nonzero(unseen.any(axis=1))
    if len(lacking):
        origin = effects.origin(data.shift)[1:-1]
        for s in lacking:
            slopes = fit.coefs[s, :, 1:]
            change = (
                recipe.average_unseen(slopes, weights_for_unseen(data, train[s, 1, 1:])) - slopes
            )
            fit.coefs[s, :, 0] += change @ origin
            slopes += change
        affected = unseen * test[:, 0, 1:]
        status[affected.any(axis=1)] |= np.uint8(Status.UNSEEN_LEVEL)
        levels = [(factor.name, level) for factor in recipe.factors for level in factor.levels]
        for j in np.flatnonzero(affected.any(axis=0)):
            events[Status.UNSEEN_LEVEL, *levels[j]] = int(affected[:, j].sum())
        left_out = left_out.copy()
        for block, _ in recipe.alias_blocks():  # an unseen level explains a factor's aliasing
            left_out[lacking, block] = False
    if left_out.any():
        status[left_out.any(axis=1)] |= np.uint8(Status.ALIASED)
        rows = test[:, 0, 0] @ left_out
        for j in np.flatnonzero(left_out.any(axis=0)):
            events[Status.ALIASED, recipe.names[j], None] = int(rows[j])
    return status, events


def count_unseen_effects(
    unseen: Iterable[tuple[Codes, Mask]], index: Ints, events: Events
) -> np.uint8:
    """Add to `events` those of rows `index` whose absorbed level had no training rows.

    `unseen` is as `Effects.unseen` returns it. Returns the status that this gives a split.
    """
    status = 0
    for factor, lacking in unseen:
        levels, counts = np.unique(factor.values[index[lacking]], return_counts=True)
        for level, count in zip(factor.labels[levels], counts.tolist(), strict=True):
            events[Status.UNSEEN_LEVEL, factor.name, level] += count
            status = Status.UNSEEN_LEVEL
    return np.uint8(status)
