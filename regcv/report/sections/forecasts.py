"""Forecasts from a rolling origin, over time."""

from __future__ import annotations

import math
from collections.abc import Iterator

from regcv.formula.naming import counted, listed
from regcv.inference.overfit.wording import p_equals
from regcv.report import figures, wording
from regcv.report.document import Element, Facts, Figure, Heading
from regcv.report.sections.section import Section
from regcv.report.view import Plots, Unavailable, drawn


class Forecasts(Section):
    def finding(self) -> str:
        return wording.conditional_forecast(self.subject.validation.conditional)

    def essentials(self, quick: bool) -> Iterator[Element]:
        if not quick and self._diebold_mariano is not None:
            rival = self.subject.judged.validation.toughest_baseline.description
            yield Facts([("Diebold-Mariano", f"{p_equals(self._diebold_mariano)} against {rival}")])

    @property
    def _diebold_mariano(self) -> float | None:
        test = self.subject.baseline_test
        p = None if isinstance(test, Unavailable) else test.dm_pvalue
        return None if p is None or math.isnan(p) else p

    def methods(self) -> Iterator[str]:
        if self._diebold_mariano is not None:
            yield wording.DIEBOLD_MARIANO
        if later := self.subject.validation.conditional:
            yield (
                f"The forecasts are conditional on the realised values of {listed(later, 15)}, "
                "which are dated after the origin."
            )

    def details(self) -> Iterator[Element]:
        yield Heading("Forecasts")
        yield from self.essentials(quick=False)
        yield from drawn(self.plots(), "forecasts", "cumulative")

    def plots(self) -> Plots:
        return {"forecasts": self._forecasts, "cumulative": self._cumulative}

    def _forecasts(self) -> Figure:
        judged = self.subject.judged
        observed = judged.rows.mean_by("time", lambda run: run.observed)
        predicted = judged.rows.mean_by("time", lambda run: run.predicted)
        caption = (
            f"Outcomes, and their forecasts from {counted(judged.run.splits.horizon, 'period')}"
        )
        caption += " earlier."
        ylabel = judged.response
        if judged.run.scores.test_rows.max() > 1:
            caption += " Both are means over the rows of a period."
            ylabel = f"Mean of {ylabel}"
        return Figure(lambda ax: figures.forecasts(ax, observed, predicted, ylabel), caption)

    def _cumulative(self) -> Figure:
        judged = self.subject.judged
        baseline = judged.validation.toughest_baseline
        gains = judged.rows.mean_by("time", lambda run: baseline.losses(run) - run.losses)
        table = gains.to_frame(f"Baseline ({baseline.name})")
        return Figure(
            lambda ax: figures.cumulative_loss(
                ax, table, f"Cumulative {judged.loss_label} above the model's"
            ),
            f"The running total of each period's error of {baseline.description}, less the "
            "model's. The line rises while the model forecasts better.",
        )
