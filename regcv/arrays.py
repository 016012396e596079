"""Names for the kinds of array that the layers pass to each other."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.integer[Any]]
Mask = NDArray[np.bool_]

# Which changes to its columns leave a model's predictions as they are: any that keeps their "span"
# (no penalty), shifting and rescaling each ("scale": a standardised penalty), or "none".
Invariance = Literal["span", "scale", "none"]


@dataclass(frozen=True, eq=False)
class Codes:
    """A column of labels (groups, periods, folds, a factor) as integers."""

    name: str  # what messages call it: the column's name, or the argument's
    values: Ints  # (n,) each row's position in `labels`
    labels: NDArray[Any]  # the distinct labels, in order
