"""One design from the partitions of a Dask frame, no two of which are ever held together.

A first pass *surveys* each partition: it counts the rows, and keeps a small sample of them that has
a row of every level. The samples together make an ordinary design, so the levels, contrasts, names
and refusals are those of the whole frame. Its recipe then builds each partition's columns.
"""

from __future__ import annotations

import re
import zlib
from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NoReturn

import numpy as np
import pandas as pd

from regcv.arrays import Codes, Floats, Ints
from regcv.errors import RegcvError
from regcv.formula.build import build_design
from regcv.formula.dependence import reads_other_rows
from regcv.formula.design import Design
from regcv.formula.evaluation import finite
from regcv.formula.formula import Formula
from regcv.formula.keys import read_key, reserved_columns
from regcv.formula.lags import lags_in
from regcv.formula.levels import MAX_LEVELS
from regcv.formula.matrix import assemble
from regcv.formula.recipe import total_offset
from regcv.formula.rows import no_rows_left, read_rows, worst_first
from regcv.formula.sizes import check_sizes
from regcv.formula.table import Table
from regcv.formula.terms import QUOTED
from regcv.formula.values import Levels, Value, as_levels, interpret, take, without_unused
from regcv.formula.weights import Repeats, read_counts

SAMPLE_ROWS = 10_000  # from all partitions together, besides one row for each level

_ACROSS_ROWS = re.compile(
    r"\.\s*(groupby|rolling|expanding|ewm|shift|roll|diff|pct_change|[fb]fill|interpolate|rank|qcut"
    r"|duplicated|factorize|n?unique|value_counts|mode|average|cum\w+"
    r"|(nan)?(mean|median|std|var|sum|min|max|quantile|percentile))\s*\("
)


def checksum(response: Floats) -> int:
    """A fingerprint of the response, which shows whether a partition's rows changed order."""
    return zlib.crc32(np.ascontiguousarray(response).data)


def _refuse_other_rows(code: str) -> NoReturn:
    raise RegcvError(
        f"{code} depends on other rows than its own, so it cannot be computed partition by "
        "partition. Compute it with Dask and assign it to a column, or write its numbers out: "
        "I(x - 3.2), poly(x, 3, raw=True), or bs() with knots=, lower_bound= and upper_bound=."
    )


@dataclass(frozen=True, eq=False)
class Survey:
    """What the first pass keeps of one partition."""

    passed: int  # rows in the partition
    used: int  # observations that have everything the model needs
    dropped: Counter[str]  # rows that do not, by cause
    rows_dropped: int
    weight: float  # the total over the observations used
    checksum: int  # of the response, in its order
    sample: pd.DataFrame
    keys: pd.DataFrame  # a row for each combination of the key columns
    key_rows: Ints  # and how many rows have it


@dataclass(frozen=True, eq=False)
class Reader:
    """Reads partitions for one model. `weights`, `keys` and `counts` are given by name."""

    formula: Formula
    weights: Hashable | None
    keys: Mapping[str, Hashable]
    counts: Hashable | None = None

    def __post_init__(self) -> None:
        # Trying x.fillna(x.mean()) would not show that it reads other rows, until it met a gap.
        for code, program in self.formula.programs.items():
            if _ACROSS_ROWS.search(re.sub(QUOTED, "", code)) or any(lags_in(program)):
                _refuse_other_rows(code)
            for name, value in program.scope.items():
                if not program.variables and hasattr(value, "__array__"):
                    raise RegcvError(
                        f"With a Dask frame, {name} must be a column of the data and not a "
                        "variable with one value a row. Add it with data.assign()."
                    )

    def survey(self, frame: pd.DataFrame, share: float) -> Survey:
        """The first pass over one partition, which supplies this `share` of the sample."""
        key_columns, passed = reserved_columns(frame, *self.keys.values()), len(frame)
        unused: dict[str, int] = {}
        if self.counts is not None:
            frame_rows, unused = read_counts(Table(frame), self.counts, len(frame.columns))
            frame = frame.take(frame_rows)
        if not len(frame):
            none = np.empty(0, np.intp)
            return Survey(passed, 0, Counter(unused), passed, 0, 0, frame, frame[key_columns], none)
        read = read_rows(self.formula, frame, self.weights, keys=self.keys, interpreter=_leniently)
        if self.counts is not None:
            read = replace(read, repeats=Repeats(frame_rows, unused))
        evaluation, weights, keys = read.evaluation, read.weights, read.keys
        usable = evaluation.complete()
        block, rows = evaluation.block(usable), np.flatnonzero(usable)
        for code, expression in evaluation.expressions.items() if len(rows) else ():
            reading = evaluation.readings[code]
            if not expression.stateful and reads_other_rows(
                expression, evaluation.table, reading, rows
            ):
                _refuse_other_rows(code)
        code = self.formula.response
        on_its_scale = [code, *self.formula.offsets]
        if len(rows):
            check_sizes(
                block, evaluation.squares, self.formula.terms, on_its_scale, too_small=False
            )
        response = block[code] if code in block.plain else block.values.get(code)
        shown: list[Ints] = [np.arange(0, len(rows), int(len(rows) / (share * SAMPLE_ROWS)) + 1)]
        for value in [response, *block.values.values()] if len(rows) else ():
            if isinstance(value, Levels):
                shown.append(_first_rows(value.values))
            elif value is not None:
                shown.append(np.array([value[:, 0].argmin(), value[:, 0].argmax()]))
        combination = np.zeros(len(rows) if keys else 0, np.intp)
        for key in keys.values():
            combination = pd.factorize(combination * len(key.labels) + key.values[rows])[0]
        return Survey(
            passed,
            len(rows),
            Counter(read.dropped()),
            passed - len(np.unique(read.positions(rows))),
            len(rows) if weights is None else weights[rows].sum(),
            checksum(response) if isinstance(response, np.ndarray) else 0,
            frame.take(rows[np.unique(np.concatenate(shown))]),
            frame[key_columns].take(rows[_first_rows(combination)]),
            np.bincount(combination),
        )

    def outline(self, surveys: Sequence[Survey]) -> Outline:
        """Combine the surveys of all partitions into what is known of the whole design."""
        dropped = worst_first(sum((survey.dropped for survey in surveys), Counter[str]()))
        full = [survey for survey in surveys if survey.used]
        if not full:
            raise RegcvError(no_rows_left(sum(survey.passed for survey in surveys), dropped))
        sample = pd.concat([survey.sample for survey in full])
        if len(sample) > 2 * SAMPLE_ROWS:  # each partition brought a row of each level
            sample = replace(self, counts=None).survey(sample, 1).sample
        model = build_design(self.formula, sample, weights=self.weights, keys=self.keys)
        lost = sum(survey.rows_dropped for survey in surveys)
        model = replace(model, dropped=dropped, rows_dropped=lost)
        for code in model.beyond_row:
            _refuse_other_rows(code)
        table = Table(pd.concat([survey.keys for survey in full]))
        keys = {role: without_unused(read_key(table, role, c)) for role, c in self.keys.items()}
        return Outline(model, keys, dropped, np.concatenate([survey.key_rows for survey in full]))

    def design(self, outline: Outline, frame: pd.DataFrame) -> Design:
        """The design of one partition, which must have some usable rows."""
        recipe, response = outline.model.recipe, self.formula.response
        read = read_rows(
            self.formula, frame, self.weights, self.counts, self.keys, interpreter=recipe.interpret
        )
        evaluation, weights, keys = read.evaluation, read.weights, read.keys
        usable = evaluation.complete()
        block, rows = evaluation.block(usable), np.flatnonzero(usable)
        for code, expression in recipe.expressions.items():
            if expression.stateful:
                result = expression.apply(evaluation.inputs(code, block.rows))
                block.values[code] = finite(code, recipe.interpret(code, result))
        levels = []
        for code in recipe.layout.factors:
            found = block[code]
            assert isinstance(found, Levels)
            block.values[code] = found = recipe.match_levels(found)
            levels.append(found.values)
        matrix = assemble(recipe.layout, recipe.layout.subterms(), block)
        constant = None if self.formula.intercept else recipe.constant
        if constant is not None and not np.allclose(matrix @ constant, 1, rtol=0, atol=1e-9):
            raise RegcvError(
                "Some columns add up to a constant on nearly all rows but not on all, so it is "
                "unclear whether they stand in for the intercept. Keep the intercept in."
            )
        y = block[response]
        assert not isinstance(y, Levels)
        return replace(
            outline.model,
            matrix=matrix,
            response=np.ascontiguousarray(y[:, 0]),
            weights=None if weights is None else weights[rows],
            offset=total_offset(block, self.formula.offsets),
            rows=read.positions(rows),
            index=take(evaluation.table.index, block.rows),
            keys={role: outline.renumbered(role, take(k, block.rows)) for role, k in keys.items()},
            level_codes=tuple(levels),
        )


@dataclass(frozen=True, eq=False)
class Outline:
    """What is known of the whole design, whose rows are never all in memory."""

    model: Design  # of the sample, but with the whole frame's `dropped` and `rows_dropped`
    keys: dict[str, Codes]  # of each partition's combinations of keys, not of rows
    dropped: dict[str, int]
    key_rows: Ints

    def renumbered(self, role: str, key: Codes) -> Codes:
        """One partition's key, with its labels numbered as in the whole frame."""
        labels = self.keys[role].labels
        return Codes(
            key.name, pd.Index(labels).get_indexer(pd.Index(key.labels))[key.values], labels
        )

    def without_rows(self) -> Outline:
        """A copy without the sample's rows, which is small enough to send to every worker."""
        model, none = self.model, np.empty(0, np.intp)
        block = replace(model._block, table=Table(model._block.table.frame.iloc[:0].copy()))
        emptied: dict[str, Any] = dict.fromkeys(
            ["matrix", "response", "weights", "rows", "index"], none
        )
        model = replace(model, **emptied, offset=None, keys={}, level_codes=(), _block=block)
        return Outline(model, {r: take(k, none) for r, k in self.keys.items()}, self.dropped, none)


def _leniently(code: str, result: Any) -> Value:
    """Read all text as levels. Only the whole frame can tell whether it is numbers in disguise."""
    try:
        return interpret(code, result)
    except RegcvError:
        levels = as_levels(code, result)
        if len(levels.labels) > MAX_LEVELS:
            raise
        return levels


def _first_rows(codes: Ints) -> Ints:
    """The first row of each code that occurs, in the order of the codes."""
    first = np.full(codes.max(initial=-1) + 1, -1)
    first[codes[::-1]] = np.arange(len(codes))[::-1]
    return first[first >= 0]
