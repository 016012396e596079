"""A model's coefficients, its absorbed effects, and what each term adds."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

import pandas as pd

from regcv.errors import RegcvError
from regcv.formula.naming import counted
from regcv.report import figures
from regcv.report.digits import number
from regcv.report.document import Element, Figure, Table
from regcv.report.phrases import capital, joined
from regcv.report.sections.section import Section
from regcv.report.tables import from_frame
from regcv.report.view import MOST_COEFFICIENTS, Plots, or_reason
from regcv.report.wording import Lines


class AbsorbedEffects(Section):
    def facts(self) -> Lines:
        keys = self.subject.data.absorber.keys
        text = ", ".join(f"{key.name} ({counted(len(key.labels), 'level')})" for key in keys)
        return [("Absorbed", text + "; errors are within levels" * self.subject.job.within)]

    def methods(self) -> Iterator[str]:
        factors = joined([key.name for key in self.subject.data.absorber.keys])
        yield f"Fixed effects of {factors} were estimated in each training set."
        if self.subject.job.within:
            yield "Each held-out error was taken from the mean error of its level in that split."


class Stability(Section):
    """How much the coefficients vary from split to split."""

    def details(self) -> Iterator[Element]:
        if len(self.subject.run.splits) > 1 and len(self.subject.coefficients.table):
            yield or_reason("table of the coefficients over splits", self._table)

    def _table(self) -> Table:
        estimates = self.subject.coefficients.table["estimate"].dropna()
        spread = self.subject.result.stability().loc[estimates.index]
        share = "{:.0%}".format
        # Each row has its own units, so the numbers do not share their decimals down a column.
        table = {
            "Estimate": estimates.map(number),
            "SD over splits": spread["sd"].map(number),
            "Same sign": spread["sign_agreement"].map(share),
        }
        if (spread["selection_rate"] < 1).any():
            table["Non-zero"] = spread["selection_rate"].map(share)
        caption = "Stability over splits. Training sets overlap, so the SD is not a standard error."
        return from_frame(pd.DataFrame(table), caption, MOST_COEFFICIENTS)

    def methods(self) -> Iterator[str]:
        yield self.subject.coefficients.remark


class Terms(Section):
    """The plot of what each term adds. It takes a refit for each, so reports leave it out."""

    def plots(self) -> Plots:
        return {"terms": self._figure}

    def _figure(self) -> Figure:
        table = self.subject.result.drop_terms().sort_values("change", ascending=False)
        if table.empty:
            raise RegcvError("The model has no term to leave out. Choose another kind of plot.")
        xlabel = f"{capital(self.subject.loss_label)} without the term, over that with it"
        return Figure(
            partial(figures.ratios, table=table, xlabel=xlabel, by="Term"),
            "The validation error without each term, with paired 95% intervals.",
        )
