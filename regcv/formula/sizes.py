"""Refusing values so large or so small that sums of their powers would overflow or vanish.

The pass that looks for missing values also yields each column's sum of squares. Only the columns
for which that sum is extreme are read again here.
"""

from collections.abc import Collection, Iterable, Mapping
from math import prod

import numpy as np

from regcv.arrays import Floats
from regcv.errors import RegcvError
from regcv.formula.evaluation import Complete
from regcv.formula.terms import Term

LARGEST_RESPONSE = 1e35  # an interval for the error needs its eighth power
LARGEST_REGRESSOR = 1e105


def check_sizes(
    block: Complete,
    squares: Mapping[str, float],
    terms: Collection[Term],
    responses: Iterable[str],
    *,
    too_small: bool = True,
) -> None:
    """Raise RegcvError if a column of `terms`, a response or an offset is of extreme magnitude.

    `squares` has the sums of squares that are already known, by factor. Pass `too_small=False` for
    a part of the rows, since the others may hold values of an ordinary size.
    """
    numbers = {code: value for code, value in block.values.items() if isinstance(value, np.ndarray)}
    for code in responses:
        if code in numbers or code in block.plain:
            check_size(code, np.asarray(block[code]), LARGEST_RESPONSE, too_small)
    # If every variable lies between 1 / bound and bound, their products are within the limit.
    bound = 1e100 ** (1 / max(map(len, terms), default=1))
    low, high = len(block.table) / bound**2, bound**2
    extreme = {code for code, square in squares.items() if not low < square < high}
    for code, value in numbers.items():
        sums = np.einsum("ij,ij->j", value, value)
        if not ((low < sums) & (sums < high)).all():
            extreme.add(code)
    for term in (term for term in terms if not extreme.isdisjoint(term)) if extreme else ():
        parts = [np.asarray(block[code]) for code in term if code in numbers or code in block.plain]
        with np.errstate(all="ignore"):
            sizes = prod(np.abs(p).max(axis=1) for p in parts) if parts[1:] else parts[0]
        check_size(":".join(term), np.asarray(sizes), LARGEST_REGRESSOR, too_small)


def check_size(name: str, values: Floats, limit: float, too_small: bool = True) -> None:
    """Refuse a column whose largest absolute value is above `limit`, or below 1 / `limit`."""
    sizes = np.maximum(values.max(axis=0, initial=0), -values.min(axis=0, initial=0))
    for size in np.atleast_1d(sizes).tolist():
        if size > limit or (too_small and 0 < size < 1 / limit):
            code = " If such a value is a code for missing, set it to NaN." if size > 1 else ""
            raise RegcvError(
                f"{name} has values of size {size:.0e}, whose squares and variances would not fit "
                f"in floating point. Change its units to bring them within {limit:.0e} of 1.{code}"
            )
