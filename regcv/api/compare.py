"""The call that compares models."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import replace
from typing import Any

import pandas as pd

from regcv.api.alignment import in_model, logged_models, of_one_kind, on_common_rows
from regcv.api.arguments import Seed, checked_scheme, parsed, shared_settings
from regcv.api.inheritance import TEN_FOLDS, inherited, reserved_columns
from regcv.data.data import Data
from regcv.data.source import snapshot
from regcv.errors import RegcvError, warn
from regcv.formula.frames import is_partitioned, needs_all_rows
from regcv.inference.retransform import check_affordable
from regcv.model.method import Method
from regcv.results import Result, result_of, validation_of
from regcv.results.comparison import Comparison
from regcv.results.display.phrases import specification
from regcv.results.entries import Entry, Smeared
from regcv.runtime import parallel
from regcv.splits import KFold, Splits
from regcv.splits.user_made import MAX_OUTER_FOLDS
from regcv.validate.job import Job
from regcv.validate.validation import Validation, validate

Model = str | Result


def compare(
    models: Iterable[Model] | Mapping[Any, Model],
    data: Any,
    cv: Any = TEN_FOLDS,
    *,
    weights: Any = None,
    groups: Any = None,
    seed: Seed = 0,
    progress: bool = True,
) -> Comparison:
    """Cross-validate several models on common rows and common splits, and pair their errors.

    A tuned model is judged by its nested error. Models of ``y`` and of ``np.log(y)`` are judged
    in the units of ``y``. Classifiers are judged by log loss.

    Parameters
    ----------
    models : list or dict
        Formulas and earlier results; a dict names them. A result keeps its terms, method, penalty
        options and ``absorb``. A formula is fitted by OLS, or as a logit beside a classifier or
        when its response has two values that are not numbers.
    data, cv, weights, groups, seed, progress
        As in ``cv_ols``, for every model. Where `weights`, `groups` or `cv` is not given, those of
        the earlier results carry over. Random schemes that differ give way to 10 folds.

    Examples
    --------
    >>> from statsmodels.datasets import anes96
    >>> degrees = {d: f"selfLR ~ poly(PID, {d})" for d in range(1, 6)}
    >>> compare(degrees, anes96.load_pandas().data).simplest
    1
    """
    arguments, named, table = dict(locals()), _named(models), snapshot(data)
    if is_partitioned(table):
        needs_all_rows("compare")
    earlier = {name: model for name, model in named.items() if isinstance(model, Job)}
    settings, notes = inherited(
        earlier, weights, groups, checked_scheme(cv, table), cv is TEN_FOLDS
    )
    shared = shared_settings(arguments, table)
    settings |= {name: shared[name] for name in ("table", "seed", "progress")} | {"keep": None}
    keys = reserved_columns(settings, earlier.values())

    def job(name: Hashable) -> Job:
        model = named[name]
        if isinstance(model, Job):
            return replace(model, **settings)
        with in_model(name):
            formula = parsed(model, table, settings["scheme"], *keys)
        return Job(formula, method=Method(), **settings)

    jobs = of_one_kind({name: job(name) for name in named}, earlier)
    jobs, samples = on_common_rows(jobs)
    logged = logged_models(samples)
    first, *others = samples.values()
    splits = settings["scheme"].splits(first.observations, settings["seed"])
    if logged:
        check_affordable(len(splits), first.n)
    for sample in others:
        sample.share_membership(first, splits.rounds[0].cells)

    def entry(name: Hashable) -> Entry:
        with in_model(name):
            result = result_of(_validated(jobs[name], samples[name], splits))
            return (Smeared if name in logged else Entry)(result)

    bar = "Models" if progress else None
    entries = parallel(entry, named, light=True, progress=bar)
    comparison = Comparison(dict(zip(named, entries, strict=True)), notes)
    warn(comparison.notes)
    return comparison


def _named(models: Any) -> dict[Hashable, str | Job]:
    """By name, each formula, and the job behind each result."""
    if isinstance(models, str) or not isinstance(models, Iterable):
        raise RegcvError(
            'models must be a list or dict of formulas or results, such as ["y ~ x", "y ~ x + z"].'
        )
    keyed = isinstance(models, Mapping | pd.Series)
    named: dict[Hashable, str | Job] = {}
    for name, model in models.items() if keyed else enumerate(models):  # type: ignore[attr-defined]
        if not isinstance(model, Model):
            raise RegcvError(
                f"models[{name!r}] is a {type(model).__name__}. Give a formula, or a result of "
                "cv_ols, cv_ridge, cv_lasso, cv_elastic_net or cv_logit."
            )
        source = model if isinstance(model, str) else validation_of(model).job
        if not keyed:
            name = label = source if isinstance(source, str) else _label(source)
            copies = 1
            while name in named:
                name = f"{label} ({(copies := copies + 1)})"
        named[name] = source
    if not named:
        raise RegcvError("models is empty. Give at least one formula or result.")
    return named


def _label(job: Job) -> str:
    method = "" if job.method.name in ("OLS", "logit") else f"{job.method.name}: "
    return method + specification(job)


def _validated(job: Job, sample: Data, splits: Splits) -> Validation:
    if job.method.tuning is None:
        return validate(job, sample, splits)
    # Tuning needs a few splits inside each training set, which not every scheme has.
    few_folds = splits.kind == "folds" and 2 < len(splits) <= MAX_OUTER_FOLDS
    inner = splits
    if not few_folds and splits.kind != "rolling":
        count = min(10, sample.observations.units().count)
        job = replace(job, scheme=KFold(count, shuffle=splits.kind != "custom"))
        inner = job.splits(sample)
    return validate(job, sample, inner, outer=splits)
