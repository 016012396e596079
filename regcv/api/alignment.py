"""Making models comparable: one kind, the same rows, and a response in common."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from numbers import Number
from typing import Any

import numpy as np
import pandas as pd

from regcv.data.data import Data
from regcv.errors import RegcvError
from regcv.families.logit import Logit
from regcv.formula import build_design
from regcv.model.method import Method
from regcv.validate.job import Job


@contextmanager
def in_model(name: Hashable) -> Iterator[None]:
    """Say which model an error is about."""
    try:
        yield
    except RegcvError as error:
        raise RegcvError(f"In the model {name!r}: {error}") from None


def of_one_kind(jobs: dict[Hashable, Job], earlier: Mapping[Hashable, Job]) -> dict[Hashable, Job]:
    """The jobs, with formulas made logits if this is a comparison of classifiers."""
    classifiers = [name for name, job in earlier.items() if job.method.family.has_classes]
    regressions = [name for name in earlier if name not in classifiers]
    if classifiers and regressions:
        raise RegcvError(
            f"{classifiers[0]!r} is a classifier and {regressions[0]!r} is a regression, so they "
            "have no measure of error in common. Compare each kind on its own."
        )
    if classifiers:
        first = earlier[classifiers[0]].method
        logit = Method(Logit(), positive=first.positive, threshold=first.threshold)
    elif not regressions and _has_classes(next(iter(jobs.values()))):
        logit = Method(Logit())
    else:
        return jobs
    return {n: job if n in earlier else replace(job, method=logit) for n, job in jobs.items()}


def _has_classes(job: Job) -> bool:
    """Whether the response has two values that are not numbers."""
    formula, code = job.formula, job.formula.response
    columns = {code: formula.columns[code]} if code in formula.columns else {}
    dtypes = [dtype for name, dtype in job.frame.dtypes.items() if name in columns.values()]
    if formula.logged or any(dtype.kind in "iuf" for dtype in dtypes):
        return False
    programs = {} if columns else {code: formula.programs[code]}
    alone = replace(formula, terms=(), intercept=True, columns=columns, programs=programs)
    try:
        classes = build_design(alone, job.frame, binary=True).classes or ()
    except RegcvError:
        return False
    declared = any(isinstance(dtype, pd.CategoricalDtype) for dtype in dtypes)
    return declared or any(isinstance(c, bool) or not isinstance(c, Number) for c in classes)


def on_common_rows(
    jobs: dict[Hashable, Job],
) -> tuple[dict[Hashable, Job], dict[Hashable, Data]]:
    """The jobs kept to the rows that all can use, and their samples.

    The largest model usually drops the most rows, so with it first few are built twice.
    """
    keep, datasets = None, {}
    passed = len(next(iter(jobs.values())).frame)

    def data(name: Hashable) -> Data:
        with in_model(name):
            return replace(jobs[name], keep=keep).data()

    n = passed
    for name in sorted(jobs, key=lambda name: -len(jobs[name].formula.terms)):
        datasets[name] = data(name)
        if datasets[name].n < n:
            n, keep = datasets[name].n, np.zeros(passed, bool)
            keep[datasets[name].design.rows] = True
    common = {name: datasets[name] if datasets[name].n == n else data(name) for name in jobs}
    return {name: replace(job, keep=keep) for name, job in jobs.items()}, common


def logged_models(datasets: Mapping[Hashable, Data]) -> list[Hashable]:
    """The models whose response is the log of the others'. Any other difference is refused."""

    def same(a: Any, b: Any) -> bool:
        return np.array_equal(a, b) or np.allclose(a, b, rtol=0, atol=1e-12 * np.ptp(b))

    # A number is greater than its log.
    level = max(datasets, key=lambda name: datasets[name].design.response[0])
    y, logged = datasets[level].design, []
    for name, data in datasets.items():
        other = data.design
        if same(other.response, y.response):
            continue
        if y.response.min() > 0 and same(other.response, np.log(y.response)):
            logged.append(name)
        elif y.classes and other.classes and same(other.response, 1 - y.response):
            raise RegcvError(
                f"{level!r} counts {y.classes[1]!r} as positive and {name!r} counts "
                f"{other.classes[1]!r}. Give them the same response and the same positive=."
            )
        else:
            raise RegcvError(
                f"{level!r} predicts {y.recipe.response} and {name!r} predicts "
                f"{other.recipe.response}, so their errors cannot be compared. Give the models "
                "one response; y beside np.log(y) is the only exception."
            )
    return logged
