"""The two ways in which a row may count for more than another.

With `weights=` a row is one observation, which is held out whole. With `counts=` it stands for
several observations, which may fall in different folds.
"""

from collections.abc import Hashable, Iterable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from regcv.arrays import Floats, Ints, Mask
from regcv.errors import RegcvError
from regcv.formula.keys import read_column
from regcv.formula.naming import counted, some
from regcv.formula.table import Table
from regcv.formula.values import as_numbers

MAX_OBSERVATIONS = 20_000_000  # the total of counts=, since the rows are repeated in memory
MAX_REPEATED_VALUES = 100_000_000  # that total times the number of variables: 0.8 GB

_COUNT_NAMES = frozenset(["n", "count", "counts", "freq", "frequency", "_freq", "size", "len"])


class Repeats(NamedTuple):
    """How `counts=` turns the rows of a frame into observations."""

    rows: Ints  # for each observation, the position of its row; in increasing order
    unused: dict[str, int]  # how many rows stand for no observation, by cause


def read_weights(table: Table, given: Any, role: str = "weights") -> tuple[str, Floats]:
    """Return the weights' name and (n,) values, NaN if missing.

    Refuses negative or infinite ones.
    """
    name, column = read_column(table, role, given)
    weights = as_numbers(name, column)[:, 0]
    invalid = (weights < 0) | np.isinf(weights)
    _refuse(invalid, f"{role.capitalize()} must be finite and not negative", name, weights, table)
    return name, weights


def read_counts(table: Table, given: Any, variables: int) -> Repeats:
    """Read frequency weights, and return the `Repeats` that lists each row once per observation.

    Raises RegcvError unless they are whole numbers, and the repeated rows of this many `variables`
    are within the memory limit.
    """
    name, counts = read_weights(table, given, "counts")
    remedy = " Weights that are not numbers of observations go in weights=."
    _refuse(counts % 1 > 0, "Counts must be whole numbers", name, counts, table, remedy)
    total = np.nansum(counts)
    limit = min(MAX_OBSERVATIONS, MAX_REPEATED_VALUES // max(variables, 1))
    if total > limit:
        raise RegcvError(
            f"The counts in {name!r} add up to {total:,.0f} observations, past the limit of "
            f"{limit:,} for a formula of {counted(variables, 'variable')}. Sample them, "
            f"as in np.random.default_rng(0).binomial(counts, {limit / total / 2:.1g})."
        )
    unused = {name: int(np.isnan(counts).sum()), "zero count": int((counts == 0).sum())}
    rows = np.repeat(np.arange(len(table)), np.nan_to_num(counts).astype(np.intp))
    return Repeats(rows, {cause: count for cause, count in unused.items() if count})


def refuse_table_of_cells(
    name: str, weights: Floats, response: Any, table: Table, regressors: Iterable[Hashable]
) -> None:
    """Refuse whole-number weights on a contingency table, which has a row for each outcome.

    Holding out the row of a cell's successes leaves its failures in the training set, so every
    prediction errs in the wrong direction. A table is told from weighted individuals, and from
    grouped means, by two things. Its response has few values, and most combinations of the
    regressors occur with several of them. And its rows are too regular to be a sample: every
    combination of regressors and response has the same number of rows, or most of many do and the
    rest have fewer, as when empty cells are left out. The second test is waived for a column that
    is named as a count.
    """
    used = weights[weights > 0]
    if not len(used) or used.min() == used.max() or (used != np.floor(used)).any():
        return
    n = len(weights)
    outcome, outcomes = pd.factorize(response, use_na_sentinel=False)
    if 2 * len(outcomes) > n or _proportions(outcomes):
        return
    pattern = np.zeros(n, np.intp)  # numbers the combinations of the regressors
    for variable in regressors:
        for _, column in pd.DataFrame(table[variable]).items():
            codes, distinct = pd.factorize(column, use_na_sentinel=False)
            pattern, patterns = pd.factorize(pattern * len(distinct) + codes)
            if 3 * len(patterns) > 2 * n:
                return
    cell, cells = pd.factorize(pattern * len(outcomes) + outcome)
    sizes = np.bincount(cell)
    has_several = np.bincount(cells // len(outcomes))[pattern] > 1
    full = sizes == sizes.max()
    regular = pattern.any() and (full.all() or (full.mean() > 0.6 and full.sum() > 8))
    if has_several.mean() > 0.5 and (regular or name.casefold() in _COUNT_NAMES):
        raise RegcvError(
            f"The data looks like a table of cells, with their frequencies in {name!r}. weights= "
            "holds out a row whole, so each outcome would be predicted from the opposite one. If a "
            "row stands for that many observations, pass it as counts= instead. If these really "
            "are weights, say so by dividing them by their mean, which changes no result."
        )


def _proportions(values: Any) -> bool:
    """Whether the values are proportions, so that whole-number weights are numbers of trials."""
    if values.dtype.kind != "f" or ((values < 0) | (values > 1)).any():
        return False
    return bool(((values > 0) & (values < 1)).any())


def _refuse(
    invalid: Mask, rule: str, name: str, values: Floats, table: Table, remedy: str = ""
) -> None:
    if invalid.any():
        raise RegcvError(
            f"{rule}, but {name!r} has {some(values[invalid].tolist(), 3)} in "
            f"{counted(int(invalid.sum()), 'row')} (index "
            f"{some(table.index[invalid][:3].tolist())}).{remedy}"
        )
