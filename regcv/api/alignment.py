"""Making models comparable: the same rows, the same response and a measure that suits them all."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from numbers import Number

import numpy as np
import pandas as pd

from regcv.arrays import Floats, Mask
from regcv.data.data import Data
from regcv.errors import RegcvError
from regcv.families.family import Family
from regcv.families.gaussian import GAUSSIAN
from regcv.families.logit import Logit
from regcv.formula import build_design
from regcv.model.method import Method
from regcv.model.response_transforms import RESPONSE_TRANSFORMS, ResponseTransform
from regcv.results.entries import SHARED_MEASURES, Criterion
from regcv.validate.job import Job


@contextmanager
def in_model(name: Hashable) -> Iterator[None]:
    """Add the model's name to any RegcvError."""
    try:
        yield
    except RegcvError as error:
        raise RegcvError(f"In the model {name!r}: {error}") from None


def method_for_formulas(first: Job, earlier: Collection[Job]) -> Method:
    """How to fit the models that are given as formulas, of which `first` is one.

    They are logits beside a classifier, or if all models are formulas and the response is a pair
    of labels. Otherwise they are fitted by OLS.
    """
    for job in earlier:
        if job.method.family.has_classes:
            return Method(Logit(), positive=job.method.positive, threshold=job.method.threshold)
    return Method(Logit()) if not earlier and _has_two_labels(first) else Method()


def check_offsets(formulas: Mapping[Hashable, Job], earlier: Mapping[Hashable, Job]) -> None:
    """Refuse a formula with an offset beside a GLM of its response, where it has two readings."""
    for name, job in formulas.items():
        for other, rival in earlier.items():
            family, same = rival.method.family, rival.formula.response == job.formula.response
            if job.formula.offsets and same and family.call == "cv_glm":
                raise RegcvError(
                    f"{name!r} is a formula with an offset, beside the {family.name} model "
                    f"{other!r}. A formula does not take that family, so its offset would be added "
                    "on another scale. Say which you mean: pass the result of cv_glm, or of cv_ols "
                    "for an offset in the units of the response."
                )


def _has_two_labels(job: Job) -> bool:
    """Whether the response has two values that are not numbers."""
    formula, code = job.formula, job.formula.response
    columns = {code: formula.columns[code]} if code in formula.columns else {}
    dtypes = [dtype for name, dtype in job.frame.dtypes.items() if name in columns.values()]
    if formula.logged or any(dtype.kind in "iuf" for dtype in dtypes):
        return False
    programs = {} if columns else {code: formula.programs[code]}
    alone = replace(
        formula, terms=(), offsets=(), intercept=True, columns=columns, programs=programs
    )
    try:
        classes = build_design(alone, job.frame, binary=True).classes or ()
    except RegcvError:
        return False
    declared = any(isinstance(dtype, pd.CategoricalDtype) for dtype in dtypes)
    return declared or any(isinstance(c, bool) or not isinstance(c, Number) for c in classes)


def on_common_rows(jobs: dict[Hashable, Job]) -> tuple[dict[Hashable, Job], dict[Hashable, Data]]:
    """The jobs restricted to the rows that all can use, and the data of each on those rows.

    The largest model usually drops the most rows. It goes first, so that few are built twice.
    """
    keep: Mask | None = None
    datasets, passed = {}, len(next(iter(jobs.values())).table)

    def data(name: Hashable) -> Data:
        with in_model(name):
            return replace(jobs[name], keep=keep).data()

    n = None
    for name in sorted(jobs, key=lambda name: -len(jobs[name].formula.terms)):
        datasets[name] = data(name)
        if datasets[name].n != n:
            n, used = datasets[name].n, np.zeros(passed, bool)
            used[datasets[name].design.rows] = True
            keep = None if used.all() else used
    common = {name: datasets[name] if datasets[name].n == n else data(name) for name in jobs}
    return {name: replace(job, keep=keep) for name, job in jobs.items()}, common


def common_response(
    datasets: Mapping[Hashable, Data],
) -> tuple[Hashable, dict[Hashable, ResponseTransform | None]]:
    """A model of the plain response, and the transform of that response which each model predicts.

    The model is a classifier if there is one, so that splits drawn on its rows are stratified.
    """
    failures = []
    for plain in sorted(datasets, key=lambda name: datasets[name].classes is None):
        y, transforms = datasets[plain].design.response, {}
        for name, data in datasets.items():
            options = (None, *RESPONSE_TRANSFORMS) if data.family == GAUSSIAN else (None,)
            matching = (t for t in options if _predicts(data.design.response, y, t))
            try:
                transforms[name] = next(matching)
            except StopIteration:
                failures.append((len(transforms), plain, name))
                break
        else:
            return plain, transforms
    _, plain, name = max(failures, key=lambda failure: failure[0])
    one, other = datasets[plain], datasets[name]
    if one.classes and _predicts(other.design.response, 1 - one.design.response, None):
        raise RegcvError(
            f"{plain!r} counts {one.classes[1]!r} as positive and {name!r} counts the other class. "
            "Give them the same response and the same positive=."
        )
    raise RegcvError(
        f"{plain!r} predicts {one.recipe.response} and {name!r} predicts {other.recipe.response}, "
        "so their errors cannot be compared. Give the models one response. The only exception is "
        "least squares on np.log(y), np.log1p(y) or np.arcsinh(y), beside a model of y itself."
    )


def _predicts(response: Floats, y: Floats, transform: ResponseTransform | None) -> bool:
    """Whether `response` is `y` after the transform, apart from rounding."""
    with np.errstate(all="ignore"):
        y = y if transform is None else transform.apply(y)
    if np.array_equal(response, y):
        return True
    return bool(np.abs(response - y).max() <= 1e-12 * np.ptp(response))


def criterion(
    measure: str | None, plain: Data, families: Mapping[Hashable, Family], transformed: bool
) -> Criterion:
    """What to score by: `measure` if it is given and suits every model, or else the default.

    The default is the models' own loss if they share one. Otherwise it is the squared error, which
    is called the Brier score beside a classifier.
    """
    family = plain.family
    # Logit and probit share the log loss, but each family has a deviance of its own.
    shared = all(f == family or (f.has_classes and family.has_classes) for f in families.values())
    own = [family.loss_name] if shared and not transformed else []
    allowed = list(dict.fromkeys([*own, *(["brier"] if family.has_classes else ["mse", "mae"])]))
    measure = allowed[0] if measure is None else measure
    if not isinstance(measure, str) or measure not in allowed:
        raise RegcvError(
            f"measure must be {' or '.join(map(repr, allowed))} for these models, not {measure!r}."
        )
    label = SHARED_MEASURES[measure][0] if measure in SHARED_MEASURES else family.loss_label
    return Criterion(measure, label, plain.recipe.response, plain.design.response)
