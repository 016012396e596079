"""The call that compares models."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import replace
from typing import Any

import pandas as pd

from regcv.api.alignment import (
    check_offsets,
    common_response,
    criterion,
    in_model,
    method_for_formulas,
    on_common_rows,
)
from regcv.api.arguments import (
    Seed,
    checked_scheme,
    parsed,
    recorded,
    shared_settings,
    statsmodels_job,
)
from regcv.api.earlier_rows import check_same_rows, own_table
from regcv.api.from_statsmodels import is_statsmodels
from regcv.api.inheritance import TEN_FOLDS, check_absorbed, inherited, reserved_columns
from regcv.data.data import Data
from regcv.data.source import snapshot
from regcv.errors import RegcvError, warn
from regcv.formula import column_labels
from regcv.formula.frames import is_partitioned, needs_all_rows
from regcv.inference.retransform import check_affordable
from regcv.model.method import Method
from regcv.report.wording import specification
from regcv.results import Result, validation_of
from regcv.results.comparison import Comparison
from regcv.results.entries import ModelEntry
from regcv.runtime import parallel
from regcv.splits import KFold, Scheme, Splits
from regcv.splits.user_made import MAX_OUTER_FOLDS
from regcv.validate.job import Call, Job
from regcv.validate.validation import Validation, validate


def compare(
    models: Iterable[Any] | Mapping[Any, Any],
    data: Any = None,
    cv: Any = TEN_FOLDS,
    *,
    measure: str | None = None,
    weights: Any = None,
    counts: Any = None,
    groups: Any = None,
    absorb: Any = None,
    within: bool = False,
    cluster: Any = None,
    seed: Seed = 0,
    progress: bool = True,
) -> Comparison:
    """Cross-validate several models on common rows and common splits, and test their differences.

    A tuned model is judged by its nested error. Models of ``np.log(y)``, ``np.log1p(y)`` or
    ``np.arcsinh(y)`` beside a model of ``y`` are judged in the units of ``y``.

    Parameters
    ----------
    models : list or dict
        Formulas, earlier results and fitted statsmodels models; a dict names them. A result keeps
        its terms, family, penalty options, ``absorb`` and ``cluster``. A formula is fitted by OLS,
        or as a logit beside a classifier or when its response has two values that are not numbers.
        Results that were fitted to different rows from one another are refused.
    data : DataFrame, optional
        The rows on which every model is fitted again. The default is the data of the results.
    measure : str, optional
        What the models are ranked by. The default is their own loss if they share one: "mse",
        "log_loss" or "deviance". Otherwise it is "brier" beside a classifier, and else "mse".
        Those two can also be asked for, and so can "mae" unless there is a classifier.
    cv, weights, counts, groups, absorb, within, cluster, seed, progress
        As in ``cv_ols``, for every model. Where `cv`, `weights`, `counts`, `groups`, `within` or
        `cluster` is not given, that of the earlier results carries over. Random schemes that
        differ give way to 10 folds.

    Examples
    --------
    >>> from statsmodels.datasets import anes96
    >>> degrees = {d: f"selfLR ~ poly(PID, {d})" for d in range(1, 6)}
    >>> compare(degrees, anes96.load_pandas().data).simplest
    2
    """
    jobs, notes = _jobs(dict(locals()))
    jobs, datasets = on_common_rows(jobs)
    reference, transforms = common_response(datasets)
    job, plain, transformed = jobs[reference], datasets[reference], any(transforms.values())
    families = {name: own.family for name, own in datasets.items()}
    scored_by = criterion(measure, plain, families, transformed)
    splits = job.splits(plain)
    if transformed:
        if job.within:
            raise RegcvError(
                "within=True scores deviations on each model's own scale, so it cannot compare "
                f"{scored_by.response} with a transform of it. Drop within=, or use one response."
            )
        check_affordable(len(splits), plain.n)
    inner = _inner_scheme(job.scheme, splits, plain)

    def entry(name: Hashable) -> ModelEntry:
        datasets[name].share_membership(plain, splits.rounds[0].cells)
        with in_model(name):
            validation = _validated(jobs[name], datasets[name], splits, inner)
            return ModelEntry(validation, scored_by, transforms[name])

    plain.membership(splits.rounds[0].cells)  # computed here, once, and not by each thread
    entries = parallel(entry, jobs, light=True, progress="Models" if progress else None)
    comparison = Comparison(dict(zip(jobs, entries, strict=True)), reference, inner, notes)
    warn(comparison.notes)
    return comparison


def _jobs(arguments: dict[str, Any]) -> tuple[dict[Hashable, Job], list[str]]:
    """From the arguments of compare, a job for each model by its name, and notes."""
    named, data = _named(arguments["models"]), snapshot(arguments["data"])
    originals = {name: model for name, model in named.items() if isinstance(model, Job)}
    if is_partitioned(data):
        needs_all_rows("compare")
    check_same_rows(originals, data)
    table = own_table(originals) if data is None else data
    default_scheme = arguments["cv"] is TEN_FOLDS
    given = shared_settings(arguments, table)
    given["scheme"] = checked_scheme(arguments["cv"], table)

    written = {name: _as_written(model) for name, model in named.items()}
    keyed = isinstance(arguments["models"], Mapping | pd.Series)
    arguments["models"] = written if keyed else list(written.values())
    if default_scheme:
        del arguments["cv"]
    given["call"] = recorded(compare, arguments, given["seed"])

    settings, earlier, notes = inherited(originals, given, default_scheme)
    keys, jobs = reserved_columns(settings, originals.values()), {}
    for name, model in named.items():
        if isinstance(model, str):
            with in_model(name):
                formula = parsed(model, table, settings["scheme"], *keys)
            jobs[name] = Job(formula, method=Method(), **settings)
    if jobs:
        check_offsets(jobs, earlier)
        method = method_for_formulas(next(iter(jobs.values())), earlier.values())
        jobs = {name: replace(job, method=method) for name, job in jobs.items()}
    jobs = {name: jobs.get(name) or earlier[name] for name in named}
    check_absorbed(jobs)
    return jobs, notes


def _named(models: Any) -> dict[Hashable, str | Job]:
    """By name, each formula, and the job behind each result."""
    if isinstance(models, str) or not isinstance(models, Iterable):
        raise RegcvError(
            'models must be a list or dict of formulas or results, such as ["y ~ x", "y ~ x + z"].'
        )
    keyed = isinstance(models, Mapping | pd.Series)
    named: dict[Hashable, str | Job] = {}
    for name, model in models.items() if keyed else enumerate(models):  # type: ignore[attr-defined]
        source = _source(name, model)
        if not keyed:
            name = label = source if isinstance(source, str) else _label(source)
            copies = 1
            while name in named:
                name = f"{label} ({(copies := copies + 1)})"
        named[name] = source
    if not named:
        raise RegcvError("models is empty. Give at least one formula or result.")
    return named


def _source(name: Hashable, model: Any) -> str | Job:
    """A formula as it is, or the job that a result or a fitted statsmodels model stands for."""
    if isinstance(model, str | Result):
        return model if isinstance(model, str) else validation_of(model).job
    if not is_statsmodels(model):
        raise RegcvError(
            f"models[{name!r}] is a {type(model).__name__}. Give a formula, the result of a call "
            "such as cv_ols, or a statsmodels model that was fitted from a formula."
        )
    with in_model(name):
        job = statsmodels_job(model)
        if len(job.table.columns) > len(column_labels(model.model.data.frame)):
            raise RegcvError(
                "its offset, exposure or share of successes is not a column of its data, so it "
                "cannot be matched to the rows of the comparison. Add that column and fit it again."
            )
    return job


def _as_written(model: str | Job) -> str | Call | None:
    """What a report repeats for a model: its formula, or the call that made it if there was one."""
    if isinstance(model, str):
        return model
    return model.call if model.call and "formula" in model.call.arguments else None


def _label(job: Job) -> str:
    method = "" if job.method.name in ("OLS", "logit") else f"{job.method.name}: "
    return method + specification(job)


def _inner_scheme(scheme: Scheme, splits: Splits, data: Data) -> Scheme:
    """The scheme for choices that are made inside each training set.

    It is the comparison's own if that leaves a few splits there, and otherwise ten folds.
    """
    if splits.kind == "rolling" or (splits.kind == "folds" and 2 < len(splits) <= MAX_OUTER_FOLDS):
        return scheme
    return KFold(min(10, max(data.observations.units().count, 2)), shuffle=splits.kind != "custom")


def _validated(job: Job, data: Data, splits: Splits, inner: Scheme) -> Validation:
    """A model whose ``honest`` validation is on the comparison's `splits`."""
    if not job.method.uses_validation or inner is job.scheme:
        return validate(job, data, splits, outer=splits)
    job = replace(job, scheme=inner)
    return validate(job, data, job.splits(data), outer=splits)
