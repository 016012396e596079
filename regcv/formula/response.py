"""Reading the response, either as numbers or as two classes coded 0 and 1."""

from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from regcv.arrays import Floats, Ints, Mask
from regcv.errors import RegcvError
from regcv.formula.naming import counted, some
from regcv.formula.values import Levels, Value, as_levels, python_labels


def numeric_response(code: str, value: Value) -> Floats:
    """The response as an (n,) array. One that does not vary is refused."""
    assert not isinstance(value, Levels)
    response = _single(code, value).copy()
    if response.min() == response.max():
        raise RegcvError(
            f"The response {code} is {response[0]:g} in all {counted(len(response), 'row')} used, "
            "so there is nothing to predict."
        )
    return response


def binary_response(
    code: str, value: Value, rows: Ints | None, gaps: Mapping[str, Mask], positive: Any
) -> tuple[Floats, tuple[Any, Any]]:
    """Return the response on `rows` coded as 0 and 1, and the pair (class of 0, class of 1).

    `value` covers the dropped rows too, and `gaps` marks those by cause, so that the error can name
    the cause if a whole class was dropped.
    """
    levels = (
        value if isinstance(value, Levels) else as_levels(code, pd.Series(_single(code, value)))
    )
    codes = levels.values if rows is None else levels.values[rows]
    present = np.flatnonzero(np.bincount(codes))
    classes = python_labels(levels.labels[present])
    if len(classes) > 2:
        raise RegcvError(
            f"The response {code} must have two classes, but it has {len(classes):,} "
            f"({some(classes)}). Choose one against the rest, as in I({code} == {classes[-1]!r})."
            + _other_family(classes)
        )
    if len(classes) == 1:
        others = (levels.values >= 0) & (levels.values != present[0])
        lost = {cause: int((gap & others).sum()) for cause, gap in gaps.items()}
        causes = [
            f"{cause} ({lost[cause]:,})"
            for cause in sorted(lost, key=lambda c: -lost[c])
            if lost[cause]
        ]
        why = (
            f" The {counted(others.sum(), 'row')} of the other class were dropped for missing "
            f"values or zero weights, by {', '.join(causes[:5])}. Fill those in, or leave the "
            "variable out."
            if causes
            else ""
        )
        raise RegcvError(
            f"The response {code} is {classes[0]!r} in all {counted(len(codes), 'row')} used, but "
            f"two classes are needed.{why}"
        )
    if positive is not None and (np.ndim(positive) or positive is pd.NA or positive not in classes):
        raise RegcvError(f"positive={positive!r} is not a class of {code}: use {some(classes)}.")
    first = 1 if positive is None else classes.index(positive)
    return (codes == present[first]).astype(float), (classes[1 - first], classes[first])


def _other_family(values: list[Any]) -> str:
    """Return advice to use cv_glm if the values could be proportions or counts; else no text."""
    if not all(isinstance(value, Real) and not value < 0 for value in values):
        return ""
    if max(values) <= 1:
        return ' For a proportion, use cv_glm with family="binomial" and any trials as weights=.'
    return ' For a count or an amount, use cv_glm with family="poisson".'


def _single(code: str, value: Floats) -> Floats:
    if value.shape[1] != 1:
        raise RegcvError(f"The response {code} has {value.shape[1]} columns, but must have one.")
    return value[:, 0]
