"""The rows that the earlier results in a comparison were fitted to.

A comparison fits every model again on one table. That would hide the difference between results
that were fitted to different samples, so those are refused.
"""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from regcv.errors import RegcvError
from regcv.formula import as_frame, column_labels
from regcv.formula.frames import is_partitioned, needs_all_rows
from regcv.validate.job import Job


def check_same_rows(earlier: Mapping[Hashable, Job], data: Any) -> None:
    """Refuse results whose rows differ, other than by missing values in their own variables.

    Rows are known by their values, since an index may have been renumbered. `data` is the table
    that was passed to compare, or None.
    """
    jobs = [(name, job) for name, job in earlier.items() if not is_partitioned(job.table)]
    for name, other in jobs[1:]:
        first, job = jobs[0]
        in_both = set(column_labels(job.table)) & set(column_labels(other.table))
        shared = in_both & {*job.formula.variables, *other.formula.variables}
        ours, theirs = as_frame(job.table, shared), as_frame(other.table, shared)
        if not shared or ours.equals(theirs):
            continue
        a, b = _fingerprints(ours), _fingerprints(theirs[ours.columns])
        if _has_more(a[_usable(job, other, data)], b) or _has_more(b[_usable(other, job, data)], a):
            sizes = f"{len(a):,} and {len(b):,} rows"
            if len(a) == len(b):
                sizes = f"{len(a):,} rows each, with different values"
            raise RegcvError(
                f"{first!r} and {name!r} were fitted to different rows ({sizes}), but compare fits "
                "every model again on the same rows. To compare the specifications, pass formulas "
                "or fit all to the same data. To compare subsamples, use each one's own result, or "
                'let the coefficients differ in one model, as in "y ~ x * C(group)".'
            )


def own_table(earlier: Mapping[Hashable, Job]) -> Any:
    """The data of results that share their rows, with the columns that all of them use."""
    if not earlier:
        raise RegcvError('Formulas need data, as in compare(["y ~ x", "y ~ x + z"], data).')
    if any(is_partitioned(job.table) for job in earlier.values()):
        needs_all_rows("compare")
    longest = max(earlier, key=lambda name: len(earlier[name].frame))
    table = earlier[longest].table
    for name, job in earlier.items():
        if (lacking := job.frame.columns.difference(column_labels(table), sort=False)).empty:
            continue
        table, shared = as_frame(table), job.frame.columns.drop(lacking)
        if not table[shared].equals(job.frame[shared]):
            raise RegcvError(
                f"{name!r} uses {lacking[0]!r}, which the data of {longest!r} lacks, and their "
                "rows cannot be matched. Pass compare a frame with all the columns as data."
            )
        table = pd.concat([table, job.frame[lacking]], axis=1)
    return table


def _fingerprints(frame: pd.DataFrame) -> pd.Series[int]:
    """A number for each row that depends on its values, and not on how they are stored."""
    columns = {}
    for j, (_, column) in enumerate(frame.items()):
        if isinstance(column.dtype, pd.CategoricalDtype):
            column = pd.Series(np.asarray(column))
        if column.dtype.kind in "biuf":
            columns[j] = column.to_numpy(float, na_value=np.nan)
        else:
            columns[j] = column.astype(str).to_numpy(object)
            columns[j] = np.where(column.isna(), "", columns[j])
    return pd.util.hash_pandas_object(pd.DataFrame(columns), index=False)


def _usable(job: Job, other: Job, data: Any) -> Any:
    """Which rows of a job's table are not known to lack a variable of the `other` job.

    A variable that this table does not have is looked up in `data`, by the rows' labels.
    """
    own = as_frame(job.table, other.frame.columns)
    usable = own.notna().all(axis=1).to_numpy()
    if data is not None:
        rest = as_frame(data, set(other.frame.columns) - set(own.columns))
        usable = usable & ~own.index.isin(rest.index[rest.isna().any(axis=1)])
    return usable


def _has_more(rows: pd.Series[int], others: pd.Series[int]) -> bool:
    """Whether some fingerprint occurs more often among `rows` than among `others`."""
    counts = rows.value_counts()
    return bool((counts > others.value_counts().reindex(counts.index, fill_value=0)).any())
