"""The user's table, and the step from it to Data."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Mapping
from copy import copy
from typing import Any

import pandas as pd

from regcv.arrays import Mask
from regcv.data.data import Data, InMemory
from regcv.families.family import Family
from regcv.formula import Formula, as_frame, build_design
from regcv.formula.frames import is_partitioned, needs_all_rows


def snapshot(table: Any) -> Any:
    """The user's table as it is now, without copying its values. Later edits do not reach it."""
    if is_partitioned(table):
        return table.copy()
    return as_frame(table) if isinstance(table, pd.DataFrame | Mapping) else copy(table)


def frame_of(table: Any, columns: Collection[Hashable]) -> Any:
    """Those of `columns` that the table has, as a pandas or Dask frame."""
    if is_partitioned(table):
        return table[[name for name in table.columns if name in columns]]
    return as_frame(table, columns)


def read_data(
    formula: Formula,
    frame: Any,
    family: Family,
    *,
    weights: Any,
    counts: Any,
    keys: Mapping[str, Any],
    keep: Mask | None,
    positive: object,
    within: bool,
    progress: bool,
) -> Data:
    """Evaluate a formula on a pandas or Dask frame. The options are those of `build_design`."""
    if is_partitioned(frame):
        from regcv.data.dask_frame import DaskData

        if not family.least_squares:
            needs_all_rows(family.call)
        if "absorb" in keys:
            needs_all_rows("absorb=")
        return DaskData(formula, frame, family, weights, counts, keys, progress)
    design = build_design(
        formula,
        frame,
        weights=weights,
        counts=counts,
        keys=keys,
        keep=keep,
        binary=family.has_classes,
        positive=positive,
    )
    family.check_response(formula.response, design.response)
    return InMemory.of(design, family, len(frame), within, progress)
