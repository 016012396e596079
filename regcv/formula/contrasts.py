"""From the contrast in `C(g, contrast)` to a coding of the levels, with patsy's columns and names.

A contrast is anything that patsy takes: None for the default, a class such as `Sum`, an instance
such as `Treatment("b")`, or a matrix.
"""

from itertools import compress
from typing import Any

import numpy as np
import patsy
from patsy.contrasts import code_contrast_matrix

from regcv.arrays import Mask
from regcv.errors import RegcvError
from regcv.formula.naming import some
from regcv.linalg.coding import Coding, Contrast, Dummies

# A contrast other than Treatment is a matrix of levels² numbers, which is also inverted.
MAX_CONTRAST_LEVELS = 2_000

_MISFITS = (patsy.PatsyError, AttributeError, IndexError, TypeError, ValueError)


def is_treatment(contrast: Any) -> bool:
    return contrast is None or contrast is patsy.Treatment or type(contrast) is patsy.Treatment


def coding_of(name: str, contrast: Any, levels: tuple[Any, ...], full: bool) -> Coding:
    """Return the coding of the factor `name`: a column for each level if `full`, else one fewer."""
    if len(levels) > MAX_CONTRAST_LEVELS and not is_treatment(contrast):
        raise RegcvError(
            f"{name} has {len(levels):,} levels, past the limit of {MAX_CONTRAST_LEVELS:,} for a "
            "contrast other than Treatment. Leave the contrast out: without a penalty it does not "
            "change the predictions."
        )
    try:
        return _coding(contrast, levels, full)
    except _MISFITS as error:
        raise RegcvError(
            f"The contrast of {name} does not fit its levels in the rows used "
            f"({some(levels)}): {error}."
        ) from error


def coding_of_subset(
    contrast: Any, levels: tuple[Any, ...], present: Mask, full: bool
) -> Coding | None:
    """Return the coding of the `present` levels alone, or None if the contrast needs the others."""
    if type(contrast) is patsy.Poly and contrast.scores is not None:
        contrast = patsy.Poly(np.asarray(contrast.scores)[present])
    if type(contrast) is patsy.Sum and contrast.omit in compress(levels, ~present):
        return None  # patsy would read an absent integer level as a position
    try:
        return _coding(contrast, tuple(compress(levels, present)), full)
    except _MISFITS:
        return None


def reference_can_move(contrast: Any, levels: tuple[Any, ...]) -> bool:
    """Whether a treatment contrast chose its reference level by position, and not by name."""
    reference = getattr(contrast, "reference", None)
    return reference is None or reference not in levels


def _coding(contrast: Any, levels: tuple[Any, ...], full: bool) -> Coding:
    if is_treatment(contrast):
        return _dummies(getattr(contrast, "reference", None), levels, full)
    coded = code_contrast_matrix(full, levels, contrast)
    matrix = np.asarray(coded.matrix, dtype=float)
    if len(matrix) != len(levels) or not np.isfinite(matrix).all():
        raise ValueError("it needs one row of finite numbers for each level")
    return Contrast(list(coded.column_suffixes), matrix, full)


def _dummies(reference: Any, levels: tuple[Any, ...], full: bool) -> Dummies:
    """patsy's Treatment, without the identity matrix that patsy would build."""
    labels = [level if isinstance(level, str) else _label(level) for level in levels]
    if full:
        return Dummies([f"[{label}]" for label in labels], None)
    if reference is None:
        position = 0
    elif reference in levels:
        position = levels.index(reference)
    elif isinstance(reference, int) and -len(levels) <= reference < len(levels):
        position = reference % len(levels)
    else:
        raise ValueError(f"the reference level {reference!r} is not among them")
    del labels[position]
    return Dummies([f"[T.{label}]" for label in labels], position)


def _label(level: Any) -> str:
    return level.decode(errors="backslashreplace") if isinstance(level, bytes) else repr(level)
