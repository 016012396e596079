"""The plots of one result, each with its caption."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from regcv import measures
from regcv.errors import RegcvError
from regcv.inference.overfit import OverfitTest
from regcv.report import Figure, figures
from regcv.results.binary import BinaryResult
from regcv.results.display.phrases import capital
from regcv.results.display.rows import RowLevel
from regcv.results.display.subject import Subject
from regcv.results.display.tables import size_label
from regcv.results.display.view import Plots
from regcv.results.penalized import Penalized
from regcv.results.regression import RegressionResult


def plots_of(subject: Subject) -> Plots:
    """The kinds that apply, the default first."""
    result, plots = subject.result, Plots()
    if isinstance(result, Penalized):
        plots["curve"] = partial(_curve, subject, result)
        plots["paths"] = partial(_paths, subject, result)
    if subject.run.splits.kind == "rolling":
        plots["splits"] = partial(_splits, subject)
    if isinstance(result, BinaryResult):
        if subject.has_auc:
            plots["roc"] = partial(_roc, result, subject.rows)
        plots["calibration"] = partial(_calibration, subject.rows)
        plots["confusion"] = partial(_confusion, result)
    else:
        plots["predictions"] = partial(_predictions, subject.rows)
    plots["splits"] = partial(_splits, subject)
    if subject.job.groups is not None:
        plots["groups"] = partial(_groups, subject)
    if subject.selects:
        plots["selection"] = partial(_selection, subject)
    if subject.tuning is None:
        if isinstance(result, RegressionResult):
            plots["ratio"] = lambda: ratio(result.overfit_test())
        plots["terms"] = partial(_terms, subject)
    plots["scheme"] = partial(scheme, subject.rows)
    return plots


def _predictions(rows: RowLevel) -> Figure:
    table, response = rows.held_out, rows.run.data.recipe.response
    some = f" Shown are the worst rows, and one in {rows.stride:,} of the rest." * (rows.stride > 1)
    return Figure(
        lambda ax: figures.predictions(ax, table["observed"], table["predicted"], response),
        "Each row's observed value against its prediction by a fit that did not see it." + some,
    )


def ratio(test: OverfitTest) -> Figure:
    ratios = (test.observed_ratio, test.expected_ratio, test.theoretical_ratio)
    return Figure(
        lambda ax: figures.null_ratio(ax, test.null_ratios, *ratios),
        "The ratio of training to validation error, against its distribution for a correct model "
        "of this size. An overfitted model lies far to the left.",
    )


def _terms(subject: Subject) -> Figure:
    table = subject.result.drop_terms().sort_values("change", ascending=False)
    if table.empty:
        raise RegcvError("The model has no term to leave out. Choose another kind of plot.")
    draw = partial(
        figures.differences,
        names=list(table.index),
        difference=table["change"],
        low=table["low"],
        high=table["high"],
        xlabel=f"Rise in {subject.measure} without the term",
        by="Term",
    )
    return Figure(draw, "The change in validation error without each term, with 95% intervals.")


def _splits(subject: Subject) -> Figure:
    table, splits, loss = subject.result.splits, subject.run.splits, subject.loss_name
    rolling = splits.kind == "rolling"
    draw = partial(
        figures.split_errors,
        labels=table.index,
        validation=table[f"validation_{loss}"],
        training=table[f"train_{loss}"],
        by=splits.label if splits.grouped and splits.label != "split" else capital(splits.label),
        measure=capital(subject.measure),
        connect=rolling,
    )
    where = "at each origin, the last period of its training set" if rolling else "in each split"
    return Figure(draw, f"Validation and training error {where}.")


def _groups(subject: Subject) -> Figure:
    name = subject.run.data.observations.keys["groups"].name
    errors = subject.rows.by_group().sort_values(ascending=False)
    draw = partial(
        figures.split_errors,
        labels=[str(group) for group in errors.index],
        validation=errors,
        by=name,
        measure=capital(subject.measure),
    )
    return Figure(draw, f"Validation error in each group of {name}, the largest first.")


def scheme(rows: RowLevel) -> Figure:
    roles, run = rows.roles(), rows.run
    xlabel = "Row" if roles.sorted_by is None else f"Row, in order of {roles.sorted_by}"
    shown = [
        f"{part:,} of the {whole:,} {noun}"
        for part, whole, noun in [
            (len(roles.splits), len(run.splits), "splits"),
            (len(roles.rows), run.data.n, "rows"),
        ]
        if part < whole
    ]
    return Figure(
        lambda ax: figures.split_diagram(ax, roles.matrix, roles.splits, roles.rows, xlabel=xlabel),
        "The rows that each split trains and validates on"
        + (f", for {' and '.join(shown)}." if shown else "."),
    )


def _curve(subject: Subject, result: Penalized[Any]) -> Figure:
    path = result.path
    draw = partial(
        figures.cv_curve,
        alphas=path.index,
        error=path[subject.loss_name],
        se=path["se"],
        nonzero=path["df"],
        alpha_min=result.alpha_min,
        alpha_1se=result.alpha_1se,
        measure=capital(subject.measure),
        size_label=size_label(result),
    )
    return Figure(draw, "Validation error along the path, and the penalty that each rule takes.")


def _paths(subject: Subject, result: Penalized[Any]) -> Figure:
    path = result.coef_path
    (active,) = np.nonzero(path.to_numpy().any(axis=0) & path.columns.isin(subject.slopes))
    draw = partial(
        figures.coefficient_paths,
        alphas=path.index,
        coefficients=path.to_numpy()[:, active] * subject.rows.spreads(active),
        names=list(path.columns[active]),
        alpha=result.alpha,
        ylabel="Coefficient × SD of its column",
    )
    return Figure(draw, "Coefficients on all rows along the path. The largest are named.")


def _selection(subject: Subject) -> Figure:
    rates = subject.result.stability()["selection_rate"][subject.slopes]
    where = "its own penalty" if subject.run.nested is not None else "the chosen penalty"
    return Figure(
        lambda ax: figures.selection_rates(ax, list(rates.index), rates),
        f"How often a training set selects each column, at {where}.",
    )


def _binary(rows: RowLevel) -> list[Any]:
    return [rows.held_out[name].to_numpy() for name in ("observed", "predicted", "weight")]


def _roc(result: BinaryResult, rows: RowLevel) -> Figure:
    false, true = measures.roc(*_binary(rows))
    return Figure(
        partial(figures.roc, fpr=false, tpr=true, auc=result.auc),
        "The ROC curve of all held-out probabilities. The AUC compares rows within a split, so it "
        "can differ from the area drawn.",
    )


def _calibration(rows: RowLevel) -> Figure:
    y, probability, weights = _binary(rows)
    return Figure(
        lambda ax: figures.calibration(ax, y, probability, weights),
        "The share of positives among rows with similar held-out probabilities.",
    )


def _confusion(result: BinaryResult) -> Figure:
    counts = result.confusion
    return Figure(
        lambda ax: figures.confusion(ax, counts, list(counts.index)),
        f"Held-out rows by observed and predicted class, at a threshold of {result.threshold:g}.",
    )
