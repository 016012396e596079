"""Estimating the `Leverage` by which prediction intervals widen where a fit extrapolates.

The intervals are calibrated on held-out errors that were scaled by this same leverage. So where it
is approximate, as for a penalised fit, it changes which rows get the wider intervals, but hardly
the share of rows that are covered.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from regcv.arrays import Floats, Ints
from regcv.data.chunk import Chunk
from regcv.formula.values import python_labels
from regcv.inference.sandwich import linear_predictor
from regcv.linalg.rows import Rows
from regcv.model.model import Model
from regcv.model.prediction_intervals import LevelVariances, Leverage
from regcv.validate.run import Run
from regcv.validate.scores import Status
from regcv.validate.unseen import period_factors
from regcv.validate.validation import Validation

MOST_COLUMNS = 100  # in which the leverage is exact; a saved model holds their number squared
_ROWS_A_COLUMN = 4  # a penalised fit gets no more than one such column for this many rows


def level_codes(chunk: Chunk) -> list[Ints]:
    """The rows' levels in the formula's factors, and then in the absorbed ones."""
    return [*chunk.design.level_codes, *(key.values for key in chunk.absorber.keys)]


def constant_and(columns: Ints, rows: Rows) -> Rows:
    """The rows with only the constant and some columns of the design."""
    return rows.only(np.append(0, columns + 1))


def unseen_counts(model: Model, run: Run) -> list[Floats]:
    """For each level of each factor, how often it was validated without being in training."""
    factors: list[tuple[str, Sequence[Any]]] = [(f.name, f.levels) for f in model.recipe.factors]
    factors += [(e.factor.name, python_labels(e.factor.labels)) for e in model.effects]
    events = run.scores.events
    return [
        np.array([events.get((Status.UNSEEN_LEVEL, name, level), 0) for level in levels], float)
        for name, levels in factors
    ]


def estimate_leverage(validation: Validation, unseen: Sequence[Floats]) -> Leverage:
    """The leverage of the fit to all rows. `unseen` is from `unseen_counts`."""
    data, model = validation.data, validation.model
    columns, effects, by_count = _divide_columns(model, unseen)
    limit = MOST_COLUMNS
    if validation.selection.no_inference:
        limit = min(limit, data.n // _ROWS_A_COLUMN)
    if len(columns) > limit:  # keep those that move the predictions most
        total, *others = data.reduce(partial(_sums_and_squares, columns)).T
        sums, squares = np.transpose(others) / total[0]
        importance = model.slopes[columns] ** 2 * (squares - sums**2)
        columns = np.sort(columns[np.argsort(-importance, kind="stable")[:limit]])

    sizes, k = [len(values) for values in effects], len(columns) + 1
    totals = data.reduce(partial(_totals, model, columns, sizes))
    loss, products, *by_level = np.split(totals, np.cumsum([1, k * k, *sizes])[:-1])
    products = products.reshape(k, k)
    noise = float(loss[0]) / max(data.n - validation.parameters, 1)
    # A new period gets the effect of the last one, and every forecast that was validated did too.
    is_time = [factor.name in period_factors(data) for factor in model.recipe.factors]
    is_time += [absorbed.factor.name in data.absorber.periods for absorbed in model.effects]
    levels = []
    for values, information, counted, time in zip(
        effects, by_level, by_count, is_time, strict=True
    ):
        shares = information / information.sum()
        estimation = (1 - shares) / np.maximum(information, 1e-12 * information.sum())
        between = shares @ (values - shares @ values) ** 2 / noise if noise else 0.0
        new = 0.0 if time else max(float(between - shares @ estimation), 0.0)
        levels.append(LevelVariances(estimation * counted, new))
    if model.recipe.constant is None:
        products[0] = products[:, 0] = 0
    return Leverage(columns, _inverse_root(products), tuple(levels))


def _divide_columns(
    model: Model, unseen: Sequence[Floats]
) -> tuple[Ints, list[Floats], list[bool]]:
    """The columns that may be treated exactly; each factor's effects; and whether it is counted.

    A factor counts by the weight at each level if it is absorbed, has many levels, or has levels
    that some training set lacked, since its columns' leverage says nothing about those.
    """
    layout, exact = model.recipe.layout, model.slopes != 0
    effects = {code: np.zeros(len(factor.levels)) for code, factor in layout.factors.items()}
    by_count = dict.fromkeys(effects, False)
    lacking = {code: counts.any() for code, counts in zip(effects, unseen, strict=False)}
    for subterm in layout.subterms():
        own, dropped = slice(subterm.start, subterm.stop), layout.is_wide(subterm)
        if len(subterm.factors) == 1 and (code := subterm.factors[0]) in effects:
            effects[code] = layout.coding(subterm, code).effects(model.slopes[own])
            dropped = by_count[code] = bool((dropped or lacking[code]) and exact[own].any())
        exact[own] &= not dropped
    return (
        np.flatnonzero(exact),
        [*effects.values(), *(absorbed.values for absorbed in model.effects)],
        [*by_count.values(), *[True] * len(model.effects)],
    )


def _sums_and_squares(columns: Ints, chunk: Chunk) -> Floats:
    """(2, 1 + k) the weighted sums of the constant and some columns, and of their squares."""
    totals = np.zeros((2, 1 + len(columns)))
    for batch in constant_and(columns, chunk.rows()).batches():
        z = batch.dense()
        totals += [z @ batch.weights, z**2 @ batch.weights]
    return totals


def _totals(model: Model, columns: Ints, sizes: Sequence[int], chunk: Chunk) -> Floats:
    """In one array: the loss, the columns' information matrix, and each level's information."""
    rows, eta = constant_and(columns, chunk.rows()), linear_predictor(model, chunk)
    information = rows.weights * model.family.information(eta)
    products = np.zeros((len(columns) + 1, len(columns) + 1))
    for batch in rows.reweighted(information).batches():
        z = batch.weighted()
        products += z @ z.T
    loss = rows.weights @ model.family.loss(eta, chunk.design.response)
    pairs = zip(level_codes(chunk), sizes, strict=True)
    by_level = [np.bincount(codes, information, size) for codes, size in pairs]
    return np.concatenate([[loss], products.ravel(), *by_level])


def _inverse_root(products: Floats) -> Floats:
    """R such that R Rᵀ inverts some cross-products, in the directions in which the rows vary."""
    lengths = np.sqrt(np.diag(products))
    scale = np.divide(1, lengths, out=np.zeros_like(lengths), where=lengths > 0)
    values, vectors = np.linalg.eigh(products * scale * scale[:, None])
    kept = values > 1e-12 * values[-1]
    return np.asarray(scale[:, None] * vectors[:, kept] / np.sqrt(values[kept]))
