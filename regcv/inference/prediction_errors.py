"""Summarising a model's held-out errors into what its prediction intervals need.

Each error is divided by its row's spread (see `model.prediction_intervals`), and the intervals are
quantiles of the results. Of n exchangeable errors, a new one falls below the i-th smallest with
probability i / (n + 1), so the quantiles are read at those positions.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from itertools import product
from typing import NamedTuple

import numpy as np

from regcv.arrays import Floats, Ints
from regcv.formula.keys import OUTER
from regcv.inference.prediction_variance import (
    constant_and,
    estimate_leverage,
    level_codes,
    unseen_counts,
)
from regcv.model.model import Unavailable
from regcv.model.prediction_intervals import (
    ErrorQuantiles,
    Leverage,
    PredictionIntervals,
    Weighting,
    variance_function,
)
from regcv.validate.job import column_names
from regcv.validate.run import Run
from regcv.validate.validation import Validation

MOST_ROWS = 50_000  # errors of more rows than this are thinned; coverage is then known to 0.15%
FEWEST_ERRORS = 4
COVERAGES = np.r_[0:500:100, 500:800:50, 800:975:25, 960, 970, 975, 980, 990, 995, 998, 999] / 1000

_POWERS = np.linspace(0, 1, 5)  # of the weight, and plus 1 of the variance function
_HIGHEST_LEVERAGE = 0.9  # a row that determines its own fit must not scale its error to nothing
_GOLDEN_RATIO = (5**0.5 - 1) / 2  # its multiples thin rows evenly, whatever their period


class _HeldOut(NamedTuple):
    """An entry for each held-out prediction."""

    errors: Floats
    variance: Floats  # the variance function at the prediction
    information: Floats
    weights: Floats  # with a mean of 1 in the data
    given_weights: Floats
    leverage: Floats  # the part that is due to the columns
    unit: Floats  # errors may be dependent within a unit: a group, a period, or else a row


def prediction_intervals(validation: Validation) -> PredictionIntervals | Unavailable:
    """The intervals of a validated model, from errors on rows that no choice of its own saw."""
    data = validation.data
    if data.family.has_classes:
        return Unavailable(
            "A yes/no response has no prediction interval: a new outcome is one class or the "
            "other, and the predicted probability already says how likely each is. Leave out "
            "interval=."
        )
    if data.absorber.within:
        return Unavailable(
            "With within=True the held-out errors leave out each level's mean error, so they "
            "would make prediction intervals too short. Run the call without within= for these."
        )
    run = validation.honest.run
    unseen = unseen_counts(validation.model, run)
    leverage = estimate_leverage(validation, unseen)
    share = MOST_ROWS / min(int(run.scores.test_rows.sum()), data.n)
    table = np.hstack(run.reduce(partial(_held_out, leverage, min(share, 1))))
    held = _HeldOut(*table[: len(_HeldOut._fields)])
    if len(held.errors) < FEWEST_ERRORS:
        return Unavailable(
            f"Prediction intervals need at least {FEWEST_ERRORS} held-out errors, and these "
            f"splits give {len(held.errors)}. Validate more rows."
        )
    codes = table[len(held) :].astype(np.intp)
    extra = _leverage_when_held_out(held, leverage, codes, [min(share, 1) * u for u in unseen])

    def spread(mean_power: float, weight_power: float) -> Floats:
        return np.sqrt(held.variance**mean_power * (held.weights**-weight_power + extra))

    candidates = product(
        1 + _POWERS if np.ptp(held.variance) else [1.0], _POWERS if np.ptp(held.weights) else [0.0]
    )
    mean_power, weight_power = min(candidates, key=lambda p: _misfit(held.errors, spread(*p)))
    # As far as weights do not measure precision, they say how many others a row stands for.
    importance = held.weights ** (1 - weight_power)
    weighting = None
    if weight_power and column_names(validation.job.weights):
        scaled = held.errors / spread(mean_power, weight_power)
        mean_weight = float(held.given_weights[0] / held.weights[0])
        quantiles = _quantiles(scaled, importance, held.unit)
        weighting = Weighting(validation.job.weights, mean_weight, float(weight_power), quantiles)
    quantiles = _quantiles(held.errors / spread(mean_power, 0), importance, held.unit)
    return PredictionIntervals(leverage, float(mean_power), quantiles, weighting)


def _held_out(leverage: Leverage, share: float, run: Run) -> list[Floats]:
    """For a `share` of one chunk's rows: the fields of `_HeldOut`, and then their levels."""
    chunk = run.data.chunk
    kept = (chunk.start + run.rows) * _GOLDEN_RATIO % 1 < share
    index, design = run.rows[kept], chunk.design
    rows = constant_and(leverage.columns, chunk.rows(index))
    of_columns = [leverage.of_columns(batch.dense()[1:].T) for batch in rows.batches()]
    unit = design.keys.get("groups") if run.splits.grouped else None
    if run.splits.kind == "rolling":
        unit = design.keys.get(OUTER + "time") or design.keys.get("time")
    held = _HeldOut(
        run.errors[kept],
        variance_function(run.family, run.predicted[kept]),
        run.family.information(run.predictor[kept]),
        rows.weights,
        rows.weights if design.weights is None else design.weights[index],
        np.concatenate([np.empty(0), *of_columns]),
        (chunk.start + index if unit is None else unit.values[index]).astype(float),
    )
    return [np.array([*held, *(codes[index] for codes in level_codes(chunk))])]


def _leverage_when_held_out(
    held: _HeldOut, leverage: Leverage, codes: Ints, unseen: Sequence[Floats]
) -> Floats:
    """Each row's leverage as a new row, relative to its noise.

    A row of leverage h has h / (1 - h) in the fit without it. `unseen` says how many of these
    predictions at each level were made without that level.
    """
    known, new = held.leverage.copy(), np.zeros(len(held.errors))
    for factor, levels, lacking in zip(leverage.levels, codes, unseen, strict=True):
        share = np.minimum(lacking[levels] / np.bincount(levels)[levels], 1)
        known += (1 - share) * factor.known[levels]
        new += share * factor.unseen
    own = np.minimum(held.weights * held.information * known, _HIGHEST_LEVERAGE)
    return own / (1 - own) / held.weights + held.information * new


def _misfit(errors: Floats, spread: Floats) -> float:
    """Laplace's negative log-likelihood of errors with these spreads, less the worst 1%'s pull."""
    sizes = np.abs(errors) / spread
    typical = np.minimum(sizes, np.quantile(sizes, 0.99)).mean()
    return float(np.log(typical + 1e-300) + np.log(spread).mean())


def _quantiles(errors: Floats, weights: Floats, unit: Floats) -> ErrorQuantiles:
    """Ranges that hold each of `COVERAGES` of new errors, as far as these errors can show."""
    order = np.lexsort((weights, errors))
    errors, weights = errors[order], weights[order] / weights.sum()
    ranks = np.cumsum(weights) - weights / 2
    count = _independent_count(ranks - 0.5, weights, unit[order])
    positions, least = (count * ranks + 0.5) / (count + 1), 1 / (count + 1)

    def ends(miss: Floats, share_below: Floats) -> Floats:
        below = np.clip(share_below * miss, least, miss - least)
        return np.interp([below, 1 - miss + below], positions, errors)

    # Skewed errors get the shortest intervals when the misses are not shared equally between the
    # two sides. One share serves every coverage, so that choosing it costs almost no coverage.
    shares = np.linspace(0.1, 0.9, 17)
    low, high = ends(np.maximum(np.linspace(0.05, 0.2, 7), 2 * least), shares[:, None])
    widths = (high - low).sum(axis=1)
    best = np.median(shares[widths <= widths.min() * (1 + 1e-9)])
    coverage = COVERAGES[2 * least * (1 - 1e-9) <= 1 - COVERAGES]
    low, high = ends(1 - coverage, best)
    return ErrorQuantiles(coverage, low, high, count)


def _independent_count(ranks: Floats, weights: Floats, unit: Floats) -> float:
    """How many independent errors would be as informative as these, given their centred ranks.

    It is Kish's effective number for the weights, over the design effect of sharing a unit.
    """
    parts = weights * ranks
    by_unit = np.bincount(np.unique(unit, return_inverse=True)[1], parts)
    design_effect = max(float(by_unit @ by_unit / (parts @ parts)), 1.0)
    return max(float(1 / (weights @ weights) / design_effect), FEWEST_ERRORS)
