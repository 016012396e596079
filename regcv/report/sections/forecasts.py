"""Forecasts from a rolling origin, over time."""

from __future__ import annotations

from collections.abc import Iterator

from regcv.formula.naming import counted, listed
from regcv.report import figures
from regcv.report.document import Element, Figure, Heading
from regcv.report.sections.section import Section
from regcv.report.view import Plots, drawn


class Forecasts(Section):
    def finding(self) -> str:
        if not (later := self.subject.validation.conditional):
            return ""
        return f"This is a conditional forecast: it uses {listed(later)} from after the origin."

    def methods(self) -> Iterator[str]:
        if later := self.subject.validation.conditional:
            yield (
                f"The forecasts are conditional on the realised values of {listed(later, 15)}, "
                "which are dated after the origin."
            )

    def details(self) -> Iterator[Element]:
        yield Heading("Forecasts")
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
