"""What ``predict(scale="response")`` needs: the response's transform, and the smearing factors."""

from __future__ import annotations

import ast
from functools import partial

import numpy as np

from regcv.arrays import Floats
from regcv.data.chunk import Chunk
from regcv.formula import Formula
from regcv.inference.sandwich import linear_predictor
from regcv.model.model import Model, Retransformation, Unavailable
from regcv.model.response_transforms import (
    RESPONSE_TRANSFORMS,
    ResponseTransform,
    smearing_factors,
)
from regcv.validate.validation import Validation


def retransformation(validation: Validation) -> Retransformation | Unavailable | None:
    """How to undo the transform of the response, or None if there is nothing to undo."""
    formula, data = validation.job.formula, validation.data
    program = formula.programs.get(formula.response)
    if program is None or program.is_column or data.family.has_classes:
        return None
    found = _outermost_transform(formula)
    if found is None and not data.family.least_squares:
        return None  # such as I(successes / trials)
    if found is None or not data.family.least_squares:
        return Unavailable(
            'scale="response" undoes np.log, np.log1p or np.arcsinh in a model that is fitted by '
            f"least squares, and cannot undo {formula.response} here. Leave out scale= to predict "
            f"{formula.response} itself."
        )
    sums = data.reduce(partial(_smearing_sums, validation.model))
    return Retransformation(*found, sums[1:] / sums[0])


def _outermost_transform(formula: Formula) -> tuple[ResponseTransform, str] | None:
    """For a response such as np.log(y), however numpy was imported, the transform and "y"."""
    program = formula.programs[formula.response]
    node = ast.parse(program.code, mode="eval").body
    while isinstance(node, ast.Call) and len(node.args) == 1 and not node.keywords:
        name, inner = ast.unparse(node.func), node.args[0]
        owner, _, attribute = name.partition(".")
        function = program.scope.get(owner)
        if attribute:
            function = getattr(np, attribute, None) if function is np else None
        for transform in RESPONSE_TRANSFORMS:
            if function is transform.apply:
                return transform, ast.unparse(inner)
        if name != "I":
            break
        node = inner
    return None


def _smearing_sums(model: Model, chunk: Chunk) -> Floats:
    """The chunk's total weight, and that total times each of its smearing factors."""
    residuals = chunk.design.response - linear_predictor(model, chunk)
    weights = chunk.rows().weights
    return np.asarray(weights.sum() * np.append(1, smearing_factors(residuals, weights)))
