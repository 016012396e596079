"""The overfitting test of a least-squares model."""

from __future__ import annotations

from collections.abc import Iterator
from typing import cast

import numpy as np

from regcv.inference.overfit import OverfitTest
from regcv.report import figures
from regcv.report.digits import number, pvalue
from regcv.report.document import Element, Facts, Figure, Heading
from regcv.report.sections.section import Section
from regcv.report.view import Plots, Unavailable, attempt, drawn
from regcv.results import RegressionResult
from regcv.runtime import cached_property


class Overfitting(Section):
    @cached_property
    def _test(self) -> OverfitTest:
        return cast(RegressionResult, self.subject.result).overfit_test()

    @cached_property
    def _outcome(self) -> OverfitTest | Unavailable:
        return attempt(lambda: self._test)

    def finding(self) -> str:
        return "" if isinstance(self._outcome, Unavailable) else self._outcome.finding

    def notes(self, quick: bool) -> Iterator[str]:
        if not quick and isinstance(self._outcome, Unavailable):
            yield self._outcome.reason

    def advice(self) -> str:
        return "" if isinstance(self._outcome, Unavailable) else self._outcome.advice

    def details(self) -> Iterator[Element]:
        if isinstance(test := self._outcome, Unavailable) or np.isnan(test.observed_ratio):
            return
        ratios = (
            f"{number(test.observed_ratio)} observed, {number(test.expected_ratio)} expected, "
            f"{number(test.theoretical_ratio)} by the textbook formula"
        )
        chance = pvalue(test.pvalue)
        if not isinstance(given := attempt(lambda: test.pvalue_given_design), Unavailable):
            chance += f" ({pvalue(given)} given the design)"
        yield Heading("Overfitting test")
        yield Facts([("Training / validation MSE", ratios), ("p-value", chance)])
        yield from drawn(self.plots(), "ratio")

    def methods(self) -> Iterator[str]:
        if not isinstance(self._outcome, Unavailable):
            yield (
                "To test for overfitting, the ratio of training to validation error was compared "
                "with its distribution for a correctly specified model of the same size with "
                "Gaussian regressors and errors, allowing for any weights, and for dependence "
                "within groups or over time where the splits respect it."
            )
            if self._outcome.diagnosis == "gains from shrinkage":
                yield "The gain from shrinkage is that of ridge regression at its best penalty."

    def plots(self) -> Plots:
        return {"ratio": self._figure}

    def _figure(self) -> Figure:
        test = self._test
        draws, ratios = test.null_ratios, (test.expected_ratio, test.theoretical_ratio)
        return Figure(
            lambda ax: figures.null_ratio(ax, draws, test.observed_ratio, *ratios),
            "The ratio of training to validation error, against its distribution for a correct "
            "model of this size. An overfitted model lies far to the left.",
        )
