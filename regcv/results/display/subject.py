"""A result as the displays see it.

This is the one place where they look behind a result's public attributes. What is costly is
computed once, however many sections mention it, and what cannot be had is `Unavailable`.
"""

from __future__ import annotations

from functools import cached_property

import pandas as pd

from regcv.arrays import Floats
from regcv.formula.naming import counted
from regcv.inference import sandwich
from regcv.inference.intervals import Interval
from regcv.inference.overfit import OverfitTest
from regcv.results.binary import BinaryResult
from regcv.results.display.rows import RowLevel
from regcv.results.display.view import Unavailable, attempt
from regcv.results.penalized import Penalized
from regcv.results.regression import RegressionResult
from regcv.results.result import Result, validation_of


class Subject:
    def __init__(self, result: Result) -> None:
        self.result, self.job, self.run = (
            result,
            validation_of(result).job,
            validation_of(result).run,
        )
        self.rows, self.tuning = RowLevel(self.run), self.job.method.tuning
        self.selects = self.tuning is not None and any(self.tuning.l1_ratios)
        self.binary = isinstance(result, BinaryResult)
        self.loss_name = self.run.family.loss_name  # as in the columns of the result's tables
        self.measure = "log loss" if self.binary else "MSE"

    @property
    def loss(self) -> float:
        return validation_of(self.result).loss

    @property
    def train_loss(self) -> float:
        return validation_of(self.result).train_loss

    @property
    def baseline_loss(self) -> float:
        return validation_of(self.result).baseline_loss

    @property
    def has_auc(self) -> bool:
        return isinstance(self.result, BinaryResult) and self.run.scores.test_rows.max() > 1

    @property
    def rows_dropped(self) -> int:
        return self.run.data.rows_dropped

    @property
    def slopes(self) -> pd.Index[str]:
        return self.result._names.drop("Intercept", errors="ignore")

    def among_slopes(self, columns: list[str]) -> str:
        return f"{len(columns):,} of {counted(len(self.slopes), 'column')}"

    @property
    def honest(self) -> Subject | Unavailable:
        """The subject whose error estimates that on new data: this one, unless it was tuned."""
        return self._nested if isinstance(self.result, Penalized) else self

    @property
    def honest_at_hand(self) -> bool:
        """Whether `honest` costs nothing more."""
        return (
            not isinstance(self.result, Penalized) or validation_of(self.result).honest_is_computed
        )

    @cached_property
    def _nested(self) -> Subject | Unavailable:
        tuned = self.result
        assert isinstance(tuned, Penalized)
        return attempt(lambda: Subject(tuned.nested()))

    @cached_property
    def interval(self) -> Interval | Unavailable:
        return attempt(self.result.conf_int)

    @cached_property
    def test(self) -> OverfitTest | Unavailable | None:
        """None for a model that the test is not meant for."""
        if self.tuning is None and isinstance(self.result, RegressionResult):
            return attempt(self.result.overfit_test)
        return None

    @cached_property
    def robust(self) -> tuple[Floats, str] | Unavailable:
        """The coefficients' standard errors, and their type in words."""
        if self.tuning is not None:
            how = "selected" if self.selects else "shrunk"
            return Unavailable(f"They are not valid for coefficients that the data {how}.")
        if validation_of(self.result).final.fit.separated:
            return Unavailable("The classes are separated, so the estimates are not finite.")
        return attempt(
            sandwich.standard_errors, validation_of(self.result).final, self.run.splits.horizon
        )
