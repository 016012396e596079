"""A result's measures on a separate frame of test rows."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from regcv import measures
from regcv.arrays import Codes, Floats, Ints
from regcv.data.chunk import Chunk
from regcv.errors import RegcvError, warn
from regcv.families.family import Family
from regcv.formula import as_frame, column_labels, index_labels
from regcv.formula.frames import as_rows
from regcv.formula.keys import read_key
from regcv.formula.naming import counted, no_such_column, some
from regcv.formula.rows import read_rows
from regcv.formula.table import Table
from regcv.formula.values import Levels, match, new_labels
from regcv.linalg.effects import Factors
from regcv.validate.final import FinalFit
from regcv.validate.job import column_names
from regcv.validate.validation import Validation, centred_factors

_NUMERIC = ("mse", "rmse", "mae", "median_ae", "r2")
_CLASSES = ("error_rate", "sensitivity", "specificity", "precision", "f1")

# By the family's loss, the measures that `evaluate` gives and a saved model keeps.
MEASURES = {
    "mse": (*_NUMERIC, "baseline_mse"),
    "deviance": ("deviance", *_NUMERIC, "baseline_deviance"),
    "log_loss": ("log_loss", "brier", "auc", *_CLASSES, "baseline_log_loss", "baseline_error_rate"),
}


def evaluate(validation: Validation, new: Any) -> dict[str, float]:
    """The `MEASURES` of the fit to all rows, on the complete rows of `new`."""
    new, family = as_rows(new), validation.data.family
    positions, y, weights = _observed(validation, new)
    found = validation.model.on_rows(new)
    complete = ~np.isnan(found.predictor[positions])
    positions, y, weights = positions[complete], y[complete], weights[complete]
    passed, used = len(found.predictor), len(np.unique(positions))
    if not used:
        raise RegcvError(
            f"None of the {counted(passed, 'new row')} has the response and everything that the "
            "model needs, so there is nothing to evaluate. Fill in the missing values."
        )
    if used < passed:
        warn([f"{passed - used:,} of the {passed:,} new rows lack a value or have no weight."])
    family.check_response(validation.job.formula.response, y)

    predictor = found.predictor[positions]
    offset = None if found.rows.offset is None else found.rows.offset[positions]
    baseline = _baseline_predictor(validation, offset) + np.zeros(len(y))
    if centred := centred_factors(validation.data, validation.run.splits):
        levels = _absorbed_levels(centred, new, positions)
        predictor, baseline = (_within(p, y, weights, levels) for p in (predictor, baseline))
    weights = weights / weights.sum()
    loss, baseline_loss = (float(weights @ family.loss(p, y)) for p in (predictor, baseline))
    values = {family.loss_name: loss, f"baseline_{family.loss_name}": baseline_loss}
    if family.has_classes:
        threshold = validation.job.method.threshold
        values |= _classification(family, predictor, baseline, y, weights, threshold)
    else:
        sizes = np.abs(y - family.mean(predictor))
        values |= {
            "mse": weights @ sizes**2,
            "rmse": np.sqrt(weights @ sizes**2),
            "mae": weights @ sizes,
            "median_ae": measures.weighted_median(lambda part: part(sizes, weights)),
            "r2": 1 - _ratio(loss, baseline_loss),
        }
    return {name: float(values[name]) for name in MEASURES[family.loss_name]}


def _observed(validation: Validation, new: Any) -> tuple[Ints, Floats, Floats]:
    """For each observation that has a response and a weight: its row, its response, its weight."""
    job, data = validation.job, validation.data
    code, whole = job.formula.response, job.formula
    formula = replace(
        whole,
        terms=(),
        offsets=(),
        columns={name: column for name, column in whole.columns.items() if name == code},
        programs={name: program for name, program in whole.programs.items() if name == code},
    )
    for role, given in (("weights", job.weights), ("counts", job.counts)):
        if given is not None and not column_names(given):
            raise RegcvError(
                f"The call was given {role}= as values, so evaluate() cannot find those of the new "
                "rows. Make them a column of both frames, and pass its name."
            )
    program = formula.programs.get(code)
    if program is not None:
        learned = program.outer is not None or (data.in_memory and code in data.design.beyond_row)
        if learned or not set(data.recipe.from_scope).isdisjoint(program.scope):
            raise RegcvError(
                f"The response {code} was computed from the fitted rows as a whole, or from a "
                "variable outside the data, so it would not mean the same on new rows. Make it a "
                "column of both frames."
            )
    needed = [*formula.variables, *column_names(job.weights, job.counts)]
    known = dict.fromkeys([*column_labels(new), *index_labels(new)])
    for name in needed:
        if name not in known:
            raise RegcvError(
                "evaluate() reads the response, and any weights or counts, from the new rows. "
                + no_such_column(name, known)
            )
    binary = data.classes is not None
    frame, spacings = as_frame(new, needed), data.recipe.spacings
    read = read_rows(formula, frame, job.weights, job.counts, binary=binary, spacings=spacings)
    usable = read.evaluation.complete()
    value = read.evaluation.block(usable)[code]
    if isinstance(value, Levels):
        codes = match(value, np.fromiter(data.classes or (), object))
        if others := new_labels(value, codes):
            raise RegcvError(
                f"The response {code} takes {some(others)} in the new rows, but the model's "
                f"classes are {some(list(data.classes or ()))}. Recode it as in the fitted data."
            )
        y = codes.astype(float)
    else:
        y = value[:, 0]
    weights = np.ones(len(y)) if read.weights is None else read.weights[usable]
    return read.positions(np.flatnonzero(usable)), y, weights


def _baseline_predictor(validation: Validation, offset: Floats | None) -> Floats:
    """The linear predictor of the baseline called "mean", fitted to all rows."""
    data, family = validation.data, validation.data.family
    if offset is not None and not family.least_squares:
        null = FinalFit(data, validation.final.cells, validation.run.with_intercept_only.path)
        return np.asarray(offset + null.fit.coefs[0, 0, 0])
    weight, total = data.reduce(_weight_and_total)
    return family.link(np.array([total / weight]))


def _weight_and_total(chunk: Chunk) -> Floats:
    weights = chunk.rows().weights
    return np.array([weights.sum(), weights @ chunk.design.response])


def _absorbed_levels(factors: list[Codes], new: Any, positions: Ints) -> Factors:
    """Some absorbed factors on the new rows, whose levels need not be known to the model."""
    table = Table(as_frame(new))
    keys = [read_key(table, "absorb", key.name) for key in factors]
    codes = [np.unique(key.values[positions], return_inverse=True)[1] for key in keys]
    if any(own.max() + 1 == len(own) for own in codes):
        raise RegcvError(
            "within=True compares each row with the others of its absorbed level, but no two of "
            "the new rows share a level. Pass whole levels, or run the call without within=."
        )
    return Factors(codes, [own.max() + 1 for own in codes])


def _within(predictor: Floats, y: Floats, weights: Floats, levels: Factors) -> Floats:
    """The predictions, with the effects that their errors have on the absorbed levels."""
    return predictor + levels.fitted((weights * (y - predictor))[None], weights)[:, 0]


def _classification(
    family: Family, eta: Floats, baseline: Floats, y: Floats, weights: Floats, threshold: float
) -> dict[str, float]:
    probability = family.mean(eta)
    (no, false_yes), (false_no, yes) = measures.confusion(
        y, measures.called(probability, threshold), weights
    )
    return {
        "brier": float(weights @ (y - probability) ** 2),
        "auc": measures.auc_within(y, eta, weights, np.zeros(len(y), np.intp)),
        "error_rate": false_yes + false_no,
        "sensitivity": _ratio(yes, yes + false_no),
        "specificity": _ratio(no, no + false_yes),
        "precision": _ratio(yes, yes + false_yes),
        "f1": _ratio(2 * yes, 2 * yes + false_yes + false_no),
        "baseline_error_rate": float(weights @ (measures.called(family.mean(baseline), 0.5) != y)),
    }


def _ratio(part: float, whole: float) -> float:
    return part / whole if whole else float("nan")
