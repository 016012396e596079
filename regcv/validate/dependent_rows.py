"""Signs in the data that its rows are not independent, which shuffled folds take them to be.

A training row that is a copy of a validation row, or from the same unit, or from the day after,
gives part of the answer away. Each check reads a few thousand rows at most.
"""

from __future__ import annotations

import re
from collections.abc import Hashable, Iterator
from typing import Any

import numpy as np
import pandas as pd

from regcv.arrays import Floats, Ints
from regcv.data.data import Data
from regcv.validate.final import FinalFit
from regcv.validate.job import Job
from regcv.validate.run import Run

ROWS_READ = 4_000
MOST_DATE_COLUMNS = 3
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d([T ].*)?|\d{4}-?Q[1-4]")
_ODD = np.uint64(0x9E3779B97F4A7C15)  # multiplying by it mixes the bits of a number


def dependence_notes(job: Job, run: Run, final: FinalFit) -> Iterator[str]:
    """At most one note, with the argument that would make the splits respect the dependence."""
    data, splits = run.data, run.splits
    shuffled = splits.random or splits.kind in ("subsets", "pairs") or len(splits) >= data.n
    if not data.in_memory or not shuffled or splits.grouped or job.counts is not None:
        return
    if share := _share_copied(data):
        yield (
            f"About {share:.0%} of the rows have an exact copy. A copy in the training set gives "
            "its twin's response away, so the error is too low. Use data.drop_duplicates(), or "
            "keep copies together with groups=data.groupby(list(data), dropna=False).ngroup()."
        )
        return
    units, times = _units_and_times(job.table, data)
    for unit, labels in units:
        time, dates = times[0] if times else (None, None)
        if correlation := _neighbour_correlation(data, final, labels, dates, 0.1):
            later = f", or cv=Rolling({time}) for later periods of the same ones" * bool(times)
            yield (
                f"The index repeats units, and their errors are serially correlated (lag-1 "
                f"correlation {correlation:.2f}). Shuffled folds train on other rows of the same "
                f"unit, so they can understate the error. Use groups={unit} for new units{later}."
            )
            return
    for time, dates in times:
        if correlation := _neighbour_correlation(data, final, None, dates, 0.2):
            yield (
                f"The rows have dates, and the errors are serially correlated (lag-1 correlation "
                f"{correlation:.2f}). Shuffled folds train on the future, so they can understate "
                f"the error of a forecast. Use cv=Rolling({time}) to validate in time order."
            )
            return


def _hashed(values: Floats) -> Any:
    bits = (values + 0.0).view(np.uint64)  # adding 0 turns -0 into 0
    bits ^= bits >> np.uint64(32)
    bits *= _ODD
    return bits


def _pairs(values: Any) -> float:
    """The number of pairs of equal values."""
    counts = np.unique(values, return_counts=True)[1].astype(float)
    return float(counts @ (counts - 1) / 2)


def _share_copied(data: Data) -> float:
    """The share of rows with a copy, or 0 if discrete columns would give as many by chance."""
    chunk, y = data.chunk, data.design.response
    index = np.arange(min(data.n, ROWS_READ))
    if data.n > ROWS_READ:
        # Choosing rows by the value of a varied column keeps every copy with its original.
        columns = np.append(np.arange(1, min(data.q, 8) + 1), data.q + 1)
        few = chunk.rows(np.arange(0, data.n, data.n // 256)).only(columns).dense()
        varied = max(zip((len(np.unique(column)) for column in few), columns, strict=True))[1]
        values = y if varied > data.q else chunk.rows().only(np.array([varied])).dense()[0]
        index = np.flatnonzero(_hashed(values) < np.uint64(2**64 // data.n * ROWS_READ))
    index = index[: max(100, min(2 * ROWS_READ, 2**20 // (data.q + 1)))]
    if not (same_response := _pairs(y[index])):
        return 0.0
    x = _hashed(chunk.rows(index).only(np.arange(data.q + 1)).dense())
    x ^= x >> np.uint64(29)
    regressors = (2 * np.arange(len(x), dtype=np.uint64) + np.uint64(1)) * _ODD @ x
    counts = np.unique(regressors + _hashed(y[index]), return_counts=True)[1]
    share, copies = counts[counts > 1].sum() / len(index), counts @ (counts - 1) / 2
    if share < 0.1 or copies < 5:
        return 0.0
    # Of the pairs with equal regressors, about this many would have an equal response by chance.
    alike = _pairs(regressors)
    by_chance = alike * same_response / (len(index) * (len(index) - 1) / 2)
    possible = min(alike, same_response) - by_chance
    nearly_all = possible >= 10 and copies - by_chance > 0.95 * possible
    return float(share) if copies > 20 * by_chance or nearly_all else 0.0


_Labelled = list[tuple[str, Any]]  # how a call would name some labels, and one for each row used


def _units_and_times(table: Any, data: Data) -> tuple[_Labelled, _Labelled]:
    """The index levels that may repeat units, and the levels and columns that hold dates."""
    units: _Labelled = []
    times: _Labelled = []
    if not isinstance(table, pd.DataFrame):  # of other tables only the columns in use are read
        return units, times
    index, rows = data.design.index, data.design.rows
    for level, name in enumerate(index.names):
        unnamed = "data.index" if index.nlevels == 1 else f"data.index.get_level_values({level})"
        spelling = unnamed if name is None else _quoted(name)
        if isinstance(index, pd.MultiIndex):
            labels, codes = index.levels[level], index.codes[level]
            if isinstance(labels, pd.DatetimeIndex | pd.PeriodIndex):
                times.append((spelling, labels.argsort().argsort()[codes]))
            elif len(labels) < data.n:
                units.append((spelling, codes))
        elif isinstance(index, pd.DatetimeIndex | pd.PeriodIndex):
            times.append((spelling, index.array))
        elif not isinstance(index, pd.RangeIndex) and not _increasing(index):
            units.append((spelling, index))
    if len(times) < MOST_DATE_COLUMNS:
        others = [j for j, dtype in enumerate(table.dtypes.tolist()) if dtype.kind in "MO"]
        for j in others[:50]:
            first = table.iat[rows[0], j]
            dated = isinstance(first, pd.Timestamp | pd.Period)
            if dated or (isinstance(first, str) and _ISO_DATE.fullmatch(first)):
                values = table.iloc[:, j].array
                times.append(
                    (_quoted(table.columns[j]), values[rows] if data.rows_dropped else values)
                )
    return units, times[:MOST_DATE_COLUMNS]


def _quoted(name: Hashable) -> str:
    return f'"{name}"' if isinstance(name, str) else repr(name)


def _increasing(index: pd.Index[Any]) -> bool:
    """A quick proof that no label repeats, for the index that filtering a frame leaves."""
    return index.is_monotonic_increasing and index.is_unique


def _neighbour_correlation(
    data: Data, final: FinalFit, units: Any, dates: Any, least: float
) -> float:
    """The correlation of each residual with the one before it in time, within its unit.

    It is 0 unless it is at least `least` and clearly more than chance.
    """
    index: Ints = np.arange(data.n)
    if data.n > ROWS_READ:  # a run of units, or else of dates, from the middle of their range
        key = pd.Series(dates if units is None else units)
        some = key.iloc[:: data.n // 1000].dropna().sort_values()
        if some.empty:
            return 0.0
        low, high = some.iloc[
            [len(some) // 2, len(some) // 2 + len(some) * ROWS_READ // data.n // 2]
        ]
        index = np.flatnonzero(key.between(low, high).to_numpy(bool, na_value=False))
    # Ties are put in random order, since data are often sorted by the response.
    index = np.random.default_rng(0).permutation(index)[: 4 * ROWS_READ]
    unit, date = (
        np.zeros(len(index), np.intp)
        if key is None
        else pd.factorize(key[index], sort=key is dates)[0]
        for key in (units, dates)
    )
    order = np.lexsort((date, unit))
    order = order[(unit[order] >= 0) & (date[order] >= 0)]
    follows = unit[order][1:] == unit[order][:-1]
    if (pairs := np.count_nonzero(follows)) < 10:
        return 0.0
    rows = data.chunk.rows(index[order])
    residuals = rows.response() - data.family.mean(final.predictor(rows))
    # Ranks keep a few outliers from passing for dependence.
    errors = pd.Series(residuals).rank().to_numpy(float)
    before, after = errors[:-1][follows], errors[1:][follows]
    if not (before.std() and after.std()):
        return 0.0
    correlation = float(np.corrcoef(before, after)[0, 1])
    return correlation if correlation > max(least, 3.3 / np.sqrt(pairs)) else 0.0
