"""The view of a comparison of several models."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from functools import cached_property, partial

import numpy as np
import pandas as pd

from regcv.formula.naming import counted, listed
from regcv.inference.overfit.wording import against, p_equals
from regcv.report import figures, wording
from regcv.report.digits import number, pvalue
from regcv.report.document import Element, Facts, Figure, Heading, Table
from regcv.report.journal import ModelColumn
from regcv.report.kinds import subject_of
from regcv.report.phrases import capital, clipped, label, sentences
from regcv.report.reproduce import Script
from regcv.report.sections.splits import Scheme
from regcv.report.single import QUICK_WORK, about_cv_error, model_column
from regcv.report.tables import from_frame
from regcv.report.view import Plots, View, drawn, or_reason
from regcv.results.comparison import Comparison, notes_by_model
from regcv.validate.job import Call

_ROWS_IN_SUMMARY = 12
_MOST_SIDE_BY_SIDE = 8  # models in the table of coefficients of a report or a notebook
_MEASURES = {
    "mse": "MSE",
    "mae": "MAE",
    "log_loss": "log loss",
    "brier": "Brier score",
    "deviance": "mean deviance",
}
_CLASSIFICATION = {"error_rate": "Error rate", "auc": "AUC"}


class ComparisonView(View):
    def __init__(self, comparison: Comparison) -> None:
        self.comparison, self.table = comparison, comparison.table
        self.models = {name: subject_of(result) for name, result in comparison.results.items()}
        self.title = f"Cross-validated comparison of {counted(len(self.models), 'model')}"
        # Every model has the same rows. A tuned one has the common splits in its nested form.
        self.common = next(iter(self.models.values())).judged
        self.measure = _MEASURES[comparison.measure]
        best = self.table[comparison.measure].iloc[list(self.models).index(comparison.best)]
        self.table["ratio"] = 1 + self.table["difference"] / best
        self.table["ratio_low"] = 1 + self.table["low"] / best
        self.table["ratio_high"] = 1 + self.table["high"] / best
        self.ranked = self.table.sort_values(comparison.measure, kind="stable")
        self.rows = self.ranked.to_dict("index")

    @cached_property
    def plots(self) -> Plots:
        kinds: Plots = {"differences": self._differences, "complexity": self._complexity}
        if "error_rate" in self.table:
            kinds["bubbles"] = self._bubbles
        return kinds | Scheme(self.common).plots()

    def finding(self) -> str:
        comparison, rows = self.comparison, self.rows
        best, error = comparison.best, rows[comparison.best][comparison.measure]
        parts = [
            f"On {wording.new_cases(self.common.run.splits)}, {_quoted(best)} predicts "
            f"{comparison.response} best, with {'an' if self.measure.isupper() else 'a'} "
            f"{self.measure} of {number(error)}."
        ]
        toughest = next(name for name in rows if name not in self.models)
        naive = rows[toughest][comparison.measure]
        parts.append(
            wording.against_baseline(
                error, naive, rows[toughest]["pvalue"], "error", "the baseline"
            )
        )
        if rivals := [name for name in rows if name in self.models and name != best]:
            row = rows[rivals[0]]
            if np.isfinite(row["pvalue"]):
                worse = "clearly worse" if row["low"] > 0 else "not clearly worse"
                parts.append(
                    f"The next, {_quoted(rivals[0])}, is {worse}: "
                    f"its error is {against(row['ratio'])} the best ({p_equals(row['pvalue'])})."
                )
        if comparison.simplest != best:
            simplest = _quoted(comparison.simplest)
            parts.append(f"The simplest model within one standard error is {simplest}.")
        return sentences(parts)

    def essentials(self, quick: bool) -> Iterator[Element]:
        yield self._setting()
        yield self._ranking(_ROWS_IN_SUMMARY)
        yield self._tests(quick)
        if quick and all(m.data.n * m.data.q**2 < QUICK_WORK for m in self.models.values()):
            yield or_reason("table of coefficients", self._best_side_by_side)

    def details(self) -> Iterator[Element]:
        measure = self.comparison.measure
        yield self._setting()
        yield Heading("Prediction error")
        yield self._ranking(None)
        yield self._tests(quick=False)
        yield from drawn(self.plots, "differences", "cumulative")
        if "bubbles" in self.plots:
            yield Heading("Classification")
            more = {"accuracy_sd": "SD of accuracy", "false_negative_rate": "False-negative rate"}
            yield self._by_model(_CLASSIFICATION | more, None)
            yield from drawn(self.plots, "bubbles")
        yield Heading("Models")
        described = [
            (m.job.method.name, wording.specification(m.job)) for m in self.models.values()
        ]
        names = pd.Index(list(self.models), name="Model", tupleize_cols=False)
        yield from_frame(pd.DataFrame(described, names, ["Method", "Formula"]), max_rows=None)
        sizes = {"parameters": "Parameters", f"train_{measure}": f"Training {self.measure}"}
        yield self._by_model(sizes | {measure: f"Validation {self.measure}", "se": "SE"}, None)
        yield from drawn(self.plots, "complexity")
        yield Heading("Coefficients")
        yield or_reason("table of coefficients", self._best_side_by_side)
        yield from Scheme(self.common).details()

    def notes(self, quick: bool) -> list[str]:
        """The comparison's own notes, and then each model's. One that several share comes once."""
        notes = list(self.comparison.notes)
        for note, names in notes_by_model(self.comparison.results).items():
            if not any(note in other for other in self.comparison.notes):
                everywhere = len(names) == len(self.models)
                notes.append(note if everywhere else f"In {listed(map(_quoted, names), 3)}: {note}")
        return notes

    def methods(self) -> Iterator[str]:
        comparison, common = self.comparison, self.common
        yield (
            f"We compared {counted(len(self.models), 'model')} of {comparison.response} on the "
            f"same {wording.sample(common.validation)}, and on the same splits."
        )
        validation = wording.cross_validation(common.run.splits, comparison.seed)
        yield f"Prediction error was the {self.measure} in {validation}."
        yield wording.weighting(common.job)
        if self._tuned:
            yield "Penalties and subsets were chosen again within each training set."
        if any(model.response != comparison.response for model in self.models.values()):
            yield (
                "Predictions of a transformed response were converted back by Duan's smearing "
                "method, estimated in each training set."
            )
        yield (
            f"Each model was set against the best by a {comparison.method}, with no adjustment "
            "for the number of comparisons."
        )

    def code(self) -> str:
        script = Script([model.job for model in self.models.values()])
        models = {name: m.job.call or m.result.formula for name, m in self.models.items()}
        job = self.common.job
        given = {"cv": self.common.run.splits.scheme, "weights": job.weights, "groups": job.groups}
        given = {name: value for name, value in given.items() if value is not None}
        return script.text(
            script.call(Call("compare", {"models": models, **given, "seed": job.seed}))
        )

    def model_columns(self) -> tuple[list[ModelColumn], str]:
        columns, models = [], list(self.models.values())
        several_responses = len({model.response for model in models}) > 1
        for i, (name, model) in enumerate(self.models.items(), start=1):
            last = {f"CV {self.measure}": number(self.rows[name][self.comparison.measure])}
            first = {"Response": model.response} if several_responses else {}
            # A model that was given without a name is known by its formula, which is too long.
            header = f"({i})" if model.result.formula in label(name) else label(name)
            columns.append(model_column(header, model, first, last))
        remarks = dict.fromkeys(model.coefficients.remark for model in models)
        errors = next(iter(remarks)) if len(remarks) == 1 else "Standard errors are in brackets."
        response = f"The response is {self.comparison.response}."
        if several_responses:
            response = f"The CV error is in the units of {self.comparison.response}."
        return columns, sentences([response, errors, about_cv_error(models)])

    def _best_side_by_side(self) -> Table:
        errors = self.table[self.comparison.measure].to_numpy()[: len(self.models)]
        return self.journal(np.sort(errors.argsort(kind="stable")[:_MOST_SIDE_BY_SIDE]).tolist())

    @property
    def _tuned(self) -> list[Hashable]:
        return [name for name, model in self.models.items() if model.judged is not model]

    def _setting(self) -> Facts:
        comparison = self.comparison
        dropped = comparison.dropped.to_dict()
        return Facts(wording.setting(self.common.validation, dropped, comparison.scheme))

    def _tests(self, quick: bool) -> Facts:
        """With ``quick`` there is no finding above, so the best and simplest models are named."""
        comparison = self.comparison
        pairs = [("Best", label(comparison.best)), ("Simplest", label(comparison.simplest))] * quick
        pairs.append(("Test", comparison.method))
        if self._tuned:
            pairs.append(("Nested", f"{listed(self._tuned)} (chosen again in each training set)"))
        return Facts(pairs)

    def _ranking(self, most: int | None) -> Table:
        names = {self.comparison.measure: capital(self.measure), "ratio": "Ratio to best"}
        names |= {"ratio_low": "95% low", "ratio_high": "95% high", "pvalue": "p"}
        names |= {"dm_pvalue": "DM p", "cw_pvalue": "CW p"} | (_CLASSIFICATION if most else {})
        return self._by_model(names, most)

    def _by_model(self, names: dict[str, str], most: int | None) -> Table:
        """Some columns of the table under new names. If not all rows fit, the best come first."""
        table = self.ranked if most and len(self.table) > most else self.table
        shown = {}
        for column in (column for column in names if column in table):
            form = pvalue if column.endswith("pvalue") else _ratio if "ratio" in column else None
            values = table[column]
            shown[names[column]] = values.map(form, na_action="ignore") if form else values
        frame = pd.DataFrame(shown).dropna(axis=1, how="all")
        return from_frame(frame.rename_axis("Model"), max_rows=most)

    def _differences(self) -> Figure:
        draw = partial(
            figures.differences,
            names=list(self.ranked.index),
            difference=self.ranked["difference"],
            low=self.ranked["low"],
            high=self.ranked["high"],
            xlabel=f"{capital(self.measure)} above the best model's",
        )
        return Figure(draw, "Paired differences from the best model, with 95% intervals.")

    def _complexity(self) -> Figure:
        table, measure = self.table.iloc[: len(self.models)], self.comparison.measure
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
        table = self.table.iloc[: len(self.models)]
        draw = partial(
            figures.accuracy_bubbles,
            names=list(table.index),
            accuracy=1 - table["error_rate"],
            false_negative_rate=table["false_negative_rate"],
            accuracy_sd=table["accuracy_sd"],
        )
        return Figure(draw, "Top left is best. A large bubble's accuracy varies more over splits.")


def _ratio(x: float) -> str:
    return f"{x:.3f}" if 0.01 <= x < 10 else number(x)


def _quoted(name: Hashable) -> str:
    return f"model {name}" if isinstance(name, int) else f'"{clipped(label(name), 100)}"'
