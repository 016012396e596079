"""Data whose chunks are the partitions of a Dask frame. Dask schedules and retries them."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar, cast

import dask
import dask.dataframe as dd
import pandas as pd
from pandas.api.types import is_hashable

from regcv.arrays import Floats, Ints
from regcv.data.absorber import Absorber
from regcv.data.chunk import Chunk, typical_row
from regcv.data.data import Data, InMemory, on_index
from regcv.data.membership import Membership
from regcv.data.moments import cell_moments
from regcv.errors import RegcvError
from regcv.families.family import Family
from regcv.formula import Formula
from regcv.formula.frames import needs_all_rows
from regcv.formula.partitions import Outline, Reader, checksum
from regcv.runtime import serially
from regcv.splits import Observations
from regcv.splits.cells import Cells

R = TypeVar("R")

FAN_IN = 8  # results merged by one task


@dataclass(frozen=True, eq=False)
class _ChunkReader:
    """Makes a partition into a chunk, on a worker."""

    reader: Reader
    outline: Outline
    family: Family
    shift: Floats
    mean_weight: float

    def __call__(
        self, part: Callable[[Chunk], R], frame: pd.DataFrame, start: int, n: int, surveyed: int
    ) -> R:
        design = self.reader.design(self.outline, frame)
        if len(design.response) != n or any((c < 0).any() for c in design.level_codes):
            raise RegcvError(
                "A partition changed between two passes over the data. Write the frame to Parquet, "
                "or persist() it, so that it is the same each time."
            )
        weights = None if design.weights is None else design.weights / self.mean_weight
        reordered = checksum(design.response) != surveyed
        chunk = Chunk(design, self.family, self.shift, weights, Absorber(), start, reordered, False)
        return part(chunk)


def _task(fn: Any, *args: Any) -> Any:
    """A Dask task. Dask owns the cores, so the work inside starts no threads."""
    return dask.delayed(serially)(fn, *args)  # type: ignore[attr-defined]


def _constant(value: object) -> Any:
    """A value that goes to each worker once."""
    return dask.delayed(value, traverse=False)  # type: ignore[attr-defined]


def _sum(*parts: Any) -> Any:
    return functools.reduce(operator.add, parts)


class DaskData(Data):
    in_memory = False

    def __init__(
        self,
        formula: Formula,
        frame: Any,
        family: Family,
        weights: Any,
        counts: Any,
        keys: Mapping[str, Any],
        progress: bool,
    ) -> None:
        for role, given in {"weights": weights, "counts": counts, **keys}.items():
            if not is_hashable(given) or isinstance(given, dd.Series | range | tuple):
                raise RegcvError(
                    f"With a Dask frame, {role} must be a column's name, not one value a row. "
                    "Add the column with data.assign()."
                )
        reader = Reader(formula, weights, keys, counts)
        # Full optimisation may merge partitions, and predictions must line up with the user's.
        frame = frame.simplify()
        self._partitions = frame.to_delayed(optimize_graph=False)
        survey, share = _constant(reader.survey), 1 / len(self._partitions)
        surveys = _compute([_task(survey, partition, share) for partition in self._partitions])
        outline = reader.outline(surveys)
        self._surveyed = [(survey.used, survey.checksum) for survey in surveys]
        self._index, self._divisions = frame._meta.index, frame.divisions
        n, passed = sum(survey.used for survey in surveys), sum(survey.passed for survey in surveys)
        observations = Observations(n, outline.keys, None, passed, key_rows=outline.key_rows)
        shift = typical_row(outline.model, family)
        self.footprint = Chunk(outline.model, family, shift, None, Absorber()).rows().footprint(n)
        outline = outline.without_rows()
        super().__init__(outline.model, family, shift, observations, progress)
        self.absorber, self.dropped, self.rows_dropped = Absorber(), outline.dropped, passed - n
        self.weighted = weights is not None
        mean_weight = sum(survey.weight for survey in surveys) / n
        self._chunks = _ChunkReader(reader, outline, family, shift, mean_weight)

    @property
    def chunk(self) -> Chunk:
        needs_all_rows("This")

    def local(self, chunk: Chunk) -> Data:
        return InMemory(chunk, len(chunk), progress=False)

    def with_keys(self, frame: Any, keys: Mapping[str, Any]) -> Data:
        reader = self._chunks.reader
        more = {**reader.keys, **keys}
        data = DaskData(
            reader.formula, frame, self.family, reader.weights, reader.counts, more, self.progress
        )
        if data.n < self.n:
            raise RegcvError(
                f"The outer scheme's column is missing in {self.n - data.n:,} rows that the "
                "model used. Fill those in, or drop the rows before the first call."
            )
        return data

    def _tasks(self, part: Callable[[Chunk], R]) -> Iterator[Any]:
        """A task for each partition, or None for one without usable rows."""
        blocks, job, start = _constant(self._chunks), _constant(part), 0
        for partition, (n, surveyed) in zip(self._partitions, self._surveyed, strict=True):
            yield _task(blocks, job, partition, start, n, surveyed) if n else None
            start += n

    def reduce(self, part: Callable[[Chunk], R]) -> R:
        tasks = [task for task in self._tasks(part) if task is not None]
        while len(tasks) > 1:
            tasks = [_task(_sum, *tasks[i : i + FAN_IN]) for i in range(0, len(tasks), FAN_IN)]
        return cast(R, _compute(tasks)[0])

    def sizes(self, cells: Cells) -> Ints:
        if cells.count <= self.affordable:  # the fits need this pass anyway
            return cell_moments(self, cells, False).count
        return self.cache.get(
            cells, lambda: self.reduce(lambda b: Membership(b.labels(cells), cells.count).sizes)
        )

    def labelled(self, values: Callable[[Chunk], Floats], frame: Any) -> Any:
        def rows(chunk: Chunk) -> tuple[Ints, Floats]:
            return chunk.design.rows, values(chunk)

        name, label = self.recipe.response, dask.delayed(on_index)  # type: ignore[attr-defined]
        parts = [
            label(p, t, name) for p, t in zip(self._partitions, self._tasks(rows), strict=True)
        ]
        meta = pd.Series(index=self._index, dtype=float, name=name)
        return dd.from_delayed(parts, meta, self._divisions, verify_meta=False)


def _compute(tasks: list[Any]) -> Any:
    return dask.compute(*tasks)  # type: ignore[attr-defined,no-untyped-call]
