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
from dataclasses import dataclass, field, fields, replace
from typing import Any, NoReturn

import numpy as np
import pandas as pd

from regcv.arrays import Codes, Floats, Ints, Invariance
from regcv.errors import RegcvError
from regcv.formula.build import build_design
from regcv.formula.dependence import reads_other_rows
from regcv.formula.design import Design
from regcv.formula.evaluation import Complete, Evaluation, finite
from regcv.formula.formula import Formula
from regcv.formula.keys import read_key, reserved_columns
from regcv.formula.lags import lags_in
from regcv.formula.levels import MAX_LEVELS
from regcv.formula.matrix import assemble
from regcv.formula.naming import some
from regcv.formula.quadrature import Quadrature, learned_from, summarise
from regcv.formula.recipe import total_offset
from regcv.formula.rows import no_rows_left, read_rows, worst_first
from regcv.formula.sizes import check_sizes
from regcv.formula.table import Table
from regcv.formula.terms import QUOTED
from regcv.formula.values import (
    Levels,
    Value,
    as_levels,
    interpret,
    match,
    new_labels,
    take,
    without_unused,
)
from regcv.formula.weights import Repeats, read_counts
from regcv.splits.timeline import Times

SAMPLE_ROWS = 10_000  # from all partitions together, besides one row for each level

_ACROSS_ROWS = re.compile(
    r"\.\s*(groupby|rolling|expanding|ewm|shift|roll|diff|pct_change|[fb]fill|interpolate|rank|qcut"
    r"|duplicated|factorize|n?unique|value_counts|mode|average|cum\w+"
    r"|(nan)?(mean|median|std|var|sum|min|max|quantile|percentile))\s*\("
)


def checksum(response: Floats) -> int:
    """Return a checksum of the response, to detect that a partition's rows changed order."""
    if ((response == response.min()) | (response == response.max())).all():
        response = (response == response[0]).astype(float)  # the same however classes are coded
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
    times: pd.DataFrame  # a row for each period of `Rolling`, even if none of its rows is usable
    key_rows: Ints  # and how many rows have it
    # For each transform such as center(x), a few weighted points with the same moments as x.
    quadratures: dict[str, Quadrature] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Reader:
    """Reads partitions for one model. `weights`, `keys` and `counts` are given by name."""

    formula: Formula
    weights: Hashable | None
    keys: Mapping[str, Hashable]
    counts: Hashable | None = None
    binary: bool = False  # this and `positive` are as in `build_design`
    positive: Any = None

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
        """Count one partition's usable rows and sample them. Returns a `Survey`.

        `share` is the fraction of `SAMPLE_ROWS` that this partition should supply.
        """
        key_columns, passed = reserved_columns(frame, *self.keys.values()), len(frame)
        times = frame[key_columns].take(self._row_of_each_period(frame))
        unused: dict[str, int] = {}
        if self.counts is not None:
            frame_rows, unused = read_counts(Table(frame), self.counts, len(frame.columns))
            frame = frame.take(frame_rows)
        if not len(frame):
            none = np.empty(0, np.intp)
            no_keys = frame[key_columns]
            return Survey(passed, 0, Counter(unused), passed, 0, 0, frame, no_keys, times, none)
        read = read_rows(self.formula, frame, self.weights, keys=self.keys, interpreter=_leniently)
        if self.counts is not None:
            read = replace(read, repeats=Repeats(frame_rows, unused))
        evaluation, weights, keys = read.evaluation, read.weights, read.keys
        usable = evaluation.complete()
        block, rows = evaluation.block(usable), np.flatnonzero(usable)
        quadratures = self._check(evaluation, block, rows) if len(rows) else {}
        code = self.formula.response
        response = block[code] if code in block.plain else block.values.get(code)
        outcome: Any = response.values if isinstance(response, Levels) else response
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
            checksum(np.ravel(outcome)) if len(rows) else 0,
            frame.take(rows[np.unique(np.concatenate(shown))]),
            frame[key_columns].take(rows[_first_rows(combination)]),
            times,
            np.bincount(combination),
            quadratures,
        )

    def _row_of_each_period(self, frame: pd.DataFrame) -> Ints:
        """The position of the first row of each period, if the scheme reads a time."""
        if "time" not in self.keys or not len(frame):
            return np.empty(0, np.intp)
        periods = read_key(Table(frame), "time", self.keys["time"]).values
        return np.unique(periods, return_index=True)[1]

    def _check(self, evaluation: Evaluation, block: Complete, rows: Ints) -> dict[str, Quadrature]:
        """Raise RegcvError if a term reads other rows, or has values too large to square.

        Returns, for each transform such as center(x), weighted points with the same moments as x.
        """
        formula, quadratures = self.formula, {}
        for code, expression in evaluation.expressions.items():
            if not expression.stateful:
                if reads_other_rows(expression, evaluation.table, evaluation.readings[code], rows):
                    _refuse_other_rows(code)
            elif code == formula.response or evaluation.readings[code].constants:
                _refuse_other_rows(code)
            elif points := summarise(expression, evaluation.inputs(code, block.rows)):
                quadratures[code] = points
        responses = [formula.response, *formula.offsets]
        check_sizes(block, evaluation.squares, formula.terms, responses, too_small=False)
        return quadratures

    def outline(self, surveys: Sequence[Survey]) -> Outline:
        """Combine the surveys of all partitions into what is known of the whole design."""
        dropped = worst_first(sum((survey.dropped for survey in surveys), Counter[str]()))
        full = [survey for survey in surveys if survey.used]
        if not full:
            raise RegcvError(no_rows_left(sum(survey.passed for survey in surveys), dropped))
        sample = pd.concat([survey.sample for survey in full])
        if len(sample) > 2 * SAMPLE_ROWS:  # each partition brought a row of each level
            sample = replace(self, counts=None).survey(sample, 1).sample
        model = build_design(
            self.formula,
            sample,
            weights=self.weights,
            keys=self.keys,
            binary=self.binary,
            positive=self.positive,
        )
        expressions = dict(model.recipe.expressions)
        for code in model.beyond_row:
            if code not in full[0].quadratures or expressions[code].whole_column:
                _refuse_other_rows(code)
            parts = [survey.quadratures[code] for survey in full]
            expressions[code] = learned_from(expressions[code], parts)
        model = replace(
            _PartialDesign(**{item.name: getattr(model, item.name) for item in fields(model)}),
            recipe=replace(model.recipe, expressions=expressions),
            dropped=dropped,
            rows_dropped=sum(survey.rows_dropped for survey in surveys),
        )
        table = Table(pd.concat([survey.keys for survey in full]))
        keys = {role: without_unused(read_key(table, role, c)) for role, c in self.keys.items()}
        if isinstance(time := keys.get("time"), Times):
            table = Table(pd.concat([survey.times for survey in surveys if survey.passed]))
            keys["time"] = replace(time, passed=read_key(table, "time", self.keys["time"]).labels)
        outline = Outline(model, keys, dropped, np.concatenate([s.key_rows for s in full]))
        if not model.beyond_row:
            return outline
        # The sample's columns were built with transforms that were learned on the sample alone.
        return replace(outline, model=replace(self, counts=None).design(outline, sample))

    def design(self, outline: Outline, frame: pd.DataFrame) -> Design:
        """The design of one partition, which must have some usable rows."""
        recipe, response = outline.model.recipe, self.formula.response

        def as_in_sample(code: str, result: Any) -> Value:
            is_classes = self.binary and code == response
            return as_levels(code, result) if is_classes else recipe.interpret(code, result)

        given = self.weights, self.counts, self.keys
        read = read_rows(self.formula, frame, *given, binary=self.binary, interpreter=as_in_sample)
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
        return replace(
            outline.model,
            matrix=matrix,
            response=_response(block[response], outline.model.classes),
            weights=None if weights is None else weights[rows],
            offset=total_offset(block, self.formula.offsets),
            rows=read.positions(rows),
            index=take(evaluation.table.index, block.rows),
            keys={role: outline.renumbered(role, take(k, block.rows)) for role, k in keys.items()},
            level_codes=tuple(levels),
        )


class _PartialDesign(Design):
    """The design of part of a Dask frame. It refuses terms that each training set must relearn."""

    def relearned(self, invariance: Invariance) -> tuple[str, ...]:
        for term in super().relearned(invariance):
            raise RegcvError(
                f"{term} would have to be learned again on each training set of this model, which "
                "cannot be done with a Dask frame. Write its numbers out, as in I(x - 3.2) or "
                "poly(x, 3, raw=True)."
            )
        return ()


@dataclass(frozen=True, eq=False)
class Outline:
    """The columns, levels and row counts of a Dask frame's design, without all of its rows."""

    model: Design  # of the sample, but with the whole frame's `dropped` and `rows_dropped`
    keys: dict[str, Codes]  # of each partition's combinations of keys, not of rows
    dropped: dict[str, int]
    key_rows: Ints

    def renumbered(self, role: str, key: Codes) -> Codes:
        """Return one partition's key column, such as its groups, numbered as in the whole frame."""
        labels = self.keys[role].labels
        known, found = (pd.Index(each, tupleize_cols=False) for each in (labels, key.labels))
        return Codes(key.name, known.get_indexer(found)[key.values], labels)

    def without_rows(self) -> Outline:
        """A copy without the sample's rows, which is small enough to send to every worker."""
        model, none = self.model, np.empty(0, np.intp)
        block = replace(model._block, table=Table(model._block.table.frame.iloc[:0].copy()))
        emptied: dict[str, Any] = dict.fromkeys(
            ["matrix", "response", "weights", "rows", "index"], none
        )
        emptied["_inputs"] = {code: {} for code in model._inputs}
        model = replace(model, **emptied, offset=None, keys={}, level_codes=(), _block=block)
        return Outline(model, {r: take(k, none) for r, k in self.keys.items()}, self.dropped, none)


def _response(value: Value, classes: tuple[Any, Any] | None) -> Floats:
    """One partition's response: its numbers, or 0 and 1 for the whole frame's two `classes`."""
    if not isinstance(value, Levels):
        return np.ascontiguousarray(value[:, 0])
    assert classes is not None
    codes = match(value, np.fromiter(classes, object))
    if others := new_labels(value, codes):
        raise RegcvError(
            f"The response {value.name} must have two classes, but besides {some(classes)} it has "
            f"{some(others)}. Choose one against the rest, as in I({value.name} == {classes[1]!r})."
        )
    return codes.astype(float)


def _leniently(code: str, result: Any) -> Value:
    """Like `interpret`, but accept as levels a column that it would refuse.

    Only the whole frame can show whether text is really numbers or dates.
    """
    try:
        return interpret(code, result)
    except RegcvError:
        levels = as_levels(code, result)
        if len(levels.labels) > MAX_LEVELS:
            raise
        return levels


def _first_rows(codes: Ints) -> Ints:
    """Return the position at which each distinct code first occurs, in the order of the codes."""
    first = np.full(codes.max(initial=-1) + 1, -1)
    first[codes[::-1]] = np.arange(len(codes))[::-1]
    return first[first >= 0]
