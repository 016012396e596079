"""The sections and plots about several models."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property, partial

import numpy as np
import pandas as pd

from regcv.formula.naming import counted, listed
from regcv.report import Block, Facts, Figure, Heading, Tabular, figures, pvalue
from regcv.results.comparison import Comparison, notes_by_model
from regcv.results.display import finding, methods, plots, tables
from regcv.results.display.call import Script
from regcv.results.display.phrases import capital, specification
from regcv.results.display.subject import Subject
from regcv.results.display.view import Plots, View

_ON_A_SCREEN = 16  # rows


class ComparisonView(View):
    def __init__(self, comparison: Comparison) -> None:
        self.comparison, self.seed = comparison, comparison.seed
        self.models = {name: Subject(result) for name, result in comparison.results.items()}
        self.title = f"Cross-validated comparison of {counted(len(self.models), 'model')}"
        # Any result serves for the rows, but a tuned one has the common splits in its nested form.
        judged = next(iter(self.models.values())).honest
        assert isinstance(judged, Subject)
        self.judged, self.measure, self.table = judged, judged.measure, comparison.table
        self.order = np.argsort(self.table[comparison.measure].to_numpy(), kind="stable")

    @cached_property
    def plots(self) -> Plots:
        kinds: Plots = {"differences": self._differences, "complexity": self._complexity}
        if self.judged.binary:
            kinds["bubbles"] = self._bubbles
        return kinds | {"scheme": partial(plots.scheme, self.judged.rows)}

    def essentials(self, thorough: bool) -> Iterator[Block]:
        yield self._setting()
        yield self._ranking(_ON_A_SCREEN)
        if self.judged.binary:
            yield self._by_model({"error_rate": "Error rate", "auc": "AUC"}, _ON_A_SCREEN)
        yield self._choice()

    def details(self) -> Iterator[Block]:
        measure = self.comparison.measure
        yield self._setting()
        yield Heading("Prediction error")
        yield self._ranking(None)
        yield self._choice()
        yield from self.figures("differences")
        if self.judged.binary:
            yield Heading("Classification")
            names = {"error_rate": "Error rate", "auc": "AUC", "accuracy_sd": "SD of accuracy"}
            yield self._by_model(names | {"false_negative_rate": "False-negative rate"}, None)
            yield from self.figures("bubbles")
        yield Heading("Models")
        described = {
            "Method": [model.job.method.name for model in self.models.values()],
            "Formula": [specification(model.job) for model in self.models.values()],
        }
        yield Tabular(pd.DataFrame(described, self.table.index[:-1].rename("Model")), max_rows=None)
        names = {"parameters": "Parameters", f"train_{measure}": f"Training {self.measure}"}
        yield self._by_model(names | {measure: f"Validation {self.measure}", "se": "SE"}, None)
        yield from self.figures("complexity")
        yield Heading("Splits")
        yield from self.figures("scheme")

    def notes(self, thorough: bool) -> list[str]:
        """The comparison's own, then each model's. One that several share is given once."""
        own = self.comparison.notes
        return [
            *own,
            *(
                note if len(names) == len(self.models) else f"{listed(names, 3)}: {note}"
                for note, names in notes_by_model(self.comparison.results).items()
                if not any(note in other for other in own)
            ),
        ]

    def finding(self) -> str:
        return finding.of_comparison(self.comparison, self.measure)

    def methods(self) -> str:
        return methods.of_comparison(self.comparison, [*self.models.values()], self.judged)

    def call(self) -> str:
        script = Script()
        jobs = {name: model.job for name, model in self.models.items()}
        scheme = script.scheme(self.judged.run.splits.scheme)
        return script.text(script.comparison(jobs, scheme))

    def _setting(self) -> Facts:
        comparison = self.comparison
        shared = tables.setting(self.judged, comparison.dropped, comparison.scheme)
        return Facts([("Response", comparison.response), *shared])

    def _choice(self) -> Facts:
        comparison = self.comparison
        pairs = [
            ("Best", str(comparison.best)),
            ("Simplest within 1 SE", str(comparison.simplest)),
            ("Test", comparison.method),
        ]
        if tuned := [name for name, model in self.models.items() if model.tuning]:
            pairs.append(("Judged by nested error", listed(tuned)))
        return Facts(pairs)

    def _ranking(self, most: int | None) -> Tabular:
        names = {self.comparison.measure: capital(self.measure)}
        names |= {"difference": "Above the best", "low": "95% low", "high": "95% high"}
        return self._by_model(names | {"pvalue": "p"}, most)

    def _by_model(self, names: dict[str, str], most: int | None) -> Tabular:
        """Some columns of the table. Where not all rows fit, the best come first."""
        table = self.table.assign(pvalue=self.table["pvalue"].map(pvalue, na_action="ignore"))
        table = table[list(names)].rename(columns=names).rename_axis("Model")
        return Tabular(table.iloc[self.order] if most and len(table) > most else table, "", most)

    def _differences(self) -> Figure:
        table = self.table.iloc[self.order]
        draw = partial(
            figures.differences,
            names=list(table.index),
            difference=table["difference"],
            low=table["low"],
            high=table["high"],
            xlabel=f"{capital(self.measure)} above the best model's",
        )
        return Figure(draw, "Paired differences from the best model, with 95% intervals.")

    def _complexity(self) -> Figure:
        table, measure = self.table.iloc[:-1], self.comparison.measure
        draw = partial(
            figures.complexity,
            names=list(table.index),
            parameters=table["parameters"],
            training=table[f"train_{measure}"],
            validation=table[measure],
            measure=capital(self.measure),
        )
        return Figure(draw, "Training and validation error against the size of each model.")

    def _bubbles(self) -> Figure:
        table = self.table.iloc[:-1]
        draw = partial(
            figures.accuracy_bubbles,
            names=list(table.index),
            accuracy=1 - table["error_rate"],
            false_negative_rate=table["false_negative_rate"],
            accuracy_sd=table["accuracy_sd"],
        )
        return Figure(draw, "Top left is best. A large bubble's accuracy varies more over splits.")
