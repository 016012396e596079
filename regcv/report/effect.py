"""The view of a treatment's coefficient, as estimated by ``double_lasso``."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import pandas as pd

from regcv.formula.naming import counted, listed
from regcv.inference.overfit.wording import p_equals
from regcv.report import figures, wording
from regcv.report.digits import number, pvalue
from regcv.report.document import Element, Facts, Figure, Heading, Paragraph, Table
from regcv.report.journal import ModelColumn
from regcv.report.phrases import clipped, joined, span
from regcv.report.reproduce import Script
from regcv.report.tables import from_frame
from regcv.report.view import Plots, View, drawn
from regcv.results.double_lasso import DoubleLassoResult, effect_of

_ASSUMPTIONS = (
    "The estimate is a causal effect only if the candidate controls include every confounder, and "
    "nothing that the treatment affects. Its interval assumes that a few of them are enough."
)


class EffectView(View):
    def __init__(self, result: DoubleLassoResult) -> None:
        effect = effect_of(result)
        self.result, self.table = result, result.coef_table()
        self.job, self.data, self.splits = effect.job, effect.data, effect.splits
        self.method = "double selection" if self.splits is None else "cross-fitting"
        self.title = f"Double lasso, by {self.method}"
        self.response = self.job.formula.response

    @property
    def plots(self) -> Plots:
        return {"estimates": self._figure}

    def finding(self) -> str:
        result = self.result
        controls = (
            f"The lassos kept {len(result.selected):,} of "
            f"{counted(result.candidates, 'candidate control')}."
        )
        if len(self.table) > 1:
            clear = self.table.index[self.table["pvalue"] <= 0.05]
            return (
                f"In the model of {self.response}, the 95% interval excludes zero for "
                f"{len(clear)} of the treatment's {len(self.table)} coefficients. {controls}"
            )
        row = self.table.iloc[0]
        return (
            f"The coefficient of {row.name} in the model of {self.response} is "
            f"{number(row['estimate'])} (95% interval {span(row['low'], row['high'])}, "
            f"{p_equals(row['pvalue'])}). {controls}"
        )

    def essentials(self, quick: bool) -> Iterator[Element]:
        yield from (self._setting(longest_formula=150), self._estimates(), self._controls(8))
        yield Paragraph(_ASSUMPTIONS)

    def details(self) -> Iterator[Element]:
        yield from (self._setting(longest_formula=1000), Heading("Estimates"), self._estimates())
        yield Paragraph(_ASSUMPTIONS)
        yield from drawn(self.plots, "estimates")
        yield from (Heading("Selected controls"), self._controls(100))

    def notes(self, quick: bool) -> Sequence[str]:
        return self.result.notes

    def methods(self) -> Iterator[str]:
        job, treatment, tuning = self.job, joined(self.result.treatment), self.job.method.tuning
        assert tuning is not None
        yield (
            f"We estimated the coefficient of {treatment} in a linear model of {self.response} "
            f"with {counted(self.result.candidates, 'candidate control')}, using "
            f"{wording.sample(job, self.data)}."
        )
        yield wording.weighting(job)
        if self._absorbed:
            yield f"Fixed effects of {joined(self._absorbed)} were absorbed."
        yield "Separate lassos selected the controls that predict the response and the treatment."
        if forced := tuning.unpenalized:
            yield f"Each included {listed(forced, 10)} without a penalty."
        yield f"For each lasso we took {tuning.selector.description}."
        if self.splits is None:
            yield (
                "The estimate is from least squares on the treatment and every selected control "
                "(Belloni, Chernozhukov and Hansen, 2014)."
            )
        else:
            yield (
                "The estimate is from least squares of the response's held-out residuals on the "
                "treatment's (Chernozhukov and others, 2018), both from post-lasso fits in "
                f"{wording.cross_validation(self.splits, job.seed)}."
            )
        yield self._errors

    def code(self) -> str:
        script = Script([self.job])
        assert self.job.call is not None  # every public call records itself
        return script.text(script.call(self.job.call))

    def model_columns(self) -> tuple[list[ModelColumn], str]:
        result = self.result
        facts = {
            "Method": self.method,
            **wording.weight_facts(self.job),
            "Controls selected": f"{len(result.selected):,} of {result.candidates:,}",
            "Observations": f"{result.nobs:,}",
            "Standard errors": result.covariance.label,
        }
        note = f"The controls were selected by the lasso. {self._errors}"
        return [ModelColumn(self.response, self.table, self._absorbed, facts)], note

    @property
    def _absorbed(self) -> list[str]:
        return [key.name for key in self.data.absorber.keys]

    @property
    def _errors(self) -> str:
        return f"Standard errors are {self.result.covariance.description}."

    def _setting(self, longest_formula: int) -> Facts:
        tuning = self.job.method.tuning
        assert tuning is not None
        pairs = [
            ("Formula", clipped(self.result.formula, longest_formula)),
            ("Rows", wording.rows_used(self.job, self.data, self.data.dropped)),
            ("Scheme", wording.scheme(self.splits, self.job.seed) if self.splits else ""),
            ("Absorbed", listed(self._absorbed)),
            ("Rule", tuning.selector.label),
            ("Errors", self.result.covariance.description),
        ]
        return Facts([(name, text) for name, text in pairs if text])

    def _estimates(self) -> Table:
        headers = {"estimate": "Estimate", "se": "SE", "low": "95% low", "high": "95% high"}
        table = {header: self.table[column].map(number) for column, header in headers.items()}
        table["p"] = self.table["pvalue"].map(pvalue)
        return from_frame(pd.DataFrame(table).rename_axis("Treatment"))

    def _controls(self, most: int) -> Facts:
        chosen = self.result.selected_for.items()
        return Facts([(f"For {name}", listed(columns, most) or "none") for name, columns in chosen])

    def _figure(self) -> Figure:
        names, points = list(self.table.index), self.table[["estimate", "low", "high"]].to_numpy()
        xlabel = f"Coefficient in the model of {self.response}"
        return Figure(
            lambda ax: figures.intervals(ax, names, points, 0, xlabel, "Treatment"),
            "The treatment's coefficients, with 95% intervals.",
        )
