"""A result, with the costly things that several sections show about it, each computed once."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from regcv.formula.naming import INTERCEPT
from regcv.inference import sandwich
from regcv.inference.intervals import Interval
from regcv.inference.paired import BaselineTest, against_baseline
from regcv.report.held_out import HeldOut
from regcv.report.view import Unavailable, attempt
from regcv.results import Result, result_of, validation_of
from regcv.runtime import cached_property


@dataclass(frozen=True)
class Measures:
    """Which measures of error are shown for a family's loss.

    Each mapping goes from a label to the name of a result's attribute.
    """

    loss: str  # the loss spelled out, for a methods paragraph
    quoted: str  # the measure that a finding quotes, with its article: "an RMSE"
    root: bool  # whether the quoted measure is the square root of the loss
    explained: str  # the label of one less the ratio of a loss to the mean's, or "" to omit it
    columns: Mapping[str, str]  # beside the loss, in the table of errors
    costly_columns: Mapping[str, str]  # more of these, which need a pass over the rows
    others: Mapping[str, str]  # in a line under that table, in a report
    title: str = "Cross-validated {}"  # of a summary, given the method's name

    @property
    def quoted_label(self) -> str:
        return self.quoted.partition(" ")[2]

    def as_quoted(self, loss: float) -> float:
        return float(np.sqrt(loss)) if self.root else loss


@dataclass(frozen=True, eq=False)
class Coefficients:
    """A model's coefficients, with their standard errors where those are valid."""

    table: pd.DataFrame  # has `estimate` and `se`, which are NaN for an omitted column
    kind: str  # the type of the errors, short enough for a table's cell
    remark: str  # a sentence on their type, or on why there are none


class Subject:
    def __init__(self, result: Result, measures: Measures, nested: bool) -> None:
        """``nested`` says that the result came from ``nested()``."""
        self.nested = nested
        self.result, self.measures, self.validation = result, measures, validation_of(result)
        self.job, self.run = self.validation.job, self.validation.run
        self.data, self.selection = self.validation.data, self.validation.selection
        self.loss_name, self.loss_label = self.run.family.loss_name, self.run.family.loss_label
        self.response = self.job.formula.response
        self.rows = HeldOut(self.run)

    @cached_property
    def honest(self) -> Subject | Unavailable:
        """The subject whose error estimates that on new data: this one, or its nested form."""

        def compute() -> Subject:
            honest = self.validation.honest
            return (
                self
                if honest is self.validation
                else Subject(result_of(honest), self.measures, True)
            )

        return attempt(compute)

    @property
    def judged(self) -> Subject:
        """`honest`, or this subject if nested validation is not possible."""
        return self if isinstance(self.honest, Unavailable) else self.honest

    @property
    def is_small(self) -> bool:
        """Whether its standard errors take so little time that a notebook may show them."""
        return self.data.n <= 1_000_000 and self.data.n * self.data.q**2 <= 1e8

    @cached_property
    def interval(self) -> Interval | Unavailable:
        return attempt(self.result.conf_int)

    @cached_property
    def baseline_test(self) -> BaselineTest | Unavailable:
        """The test of `judged` against its toughest baseline."""
        if isinstance(self.honest, Unavailable):  # an optimistic error would win too often
            return self.honest
        return attempt(against_baseline, self.honest.run, self.honest.validation.toughest_baseline)

    def measured(self, attributes: Mapping[str, str]) -> dict[str, float]:
        """By label, those of the result's ``attributes`` that it can give."""
        found = {label: attempt(getattr, self.result, name) for label, name in attributes.items()}
        return {
            label: value
            for label, value in found.items()
            if not isinstance(value, Unavailable) and not np.isnan(value)
        }

    @cached_property
    def coefficients(self) -> Coefficients:
        """Of a model that selects columns, only those that it selected."""
        params = self.result.params
        # Beside absorbed effects, the intercept is only their average.
        redundant = [INTERCEPT for _ in self.data.absorber.keys[:1]]
        table = params.to_frame("estimate").assign(se=np.nan).drop(redundant, errors="ignore")
        none = "No standard errors or p-values are given."
        if reason := self.selection.no_inference:
            return Coefficients(table[table["estimate"] != 0], "none", f"{none} {reason}")
        covariance = attempt(sandwich.coefficient_covariance, self.validation)
        if isinstance(covariance, Unavailable):
            return Coefficients(table, "none", f"{none} {covariance.reason}")
        table = covariance.table(params, 0.95).drop(redundant, errors="ignore")
        remark = f"Standard errors are {covariance.description}."
        return Coefficients(table, covariance.label, remark)
