"""The view of a comparison of several models."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from dataclasses import replace
from functools import partial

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
from regcv.report.single import about_cv_error, model_column
from regcv.report.tables import from_frame
from regcv.report.view import Plots, Unavailable, View, attempt, drawn, or_reason, short_journal
from regcv.results.comparison import Comparison, notes_by_model
from regcv.results.nested_comparison import NestedComparison
from regcv.runtime import cached_property

_MODELS_IN_SUMMARY = 7
_MOST_SIDE_BY_SIDE = 8  # models in the table of coefficients of a report or a notebook
_FORECAST_TESTS = [
    ("dm_pvalue", "DM p", "Diebold-Mariano test"),
    ("cw_pvalue", "CW p", "Clark-West test that the larger model adds nothing (one-sided)"),
]
_CLASSIFICATION = {"error_rate": "Error rate", "auc": "AUC"}


class ComparisonView(View):
    def __init__(self, comparison: Comparison) -> None:
        self.comparison, self.table = comparison, comparison.table
        self.models = {name: subject_of(result) for name, result in comparison.results.items()}
        self.title = f"Cross-validated comparison of {counted(len(self.models), 'model')}"
        # Every model has the same rows. A tuned one has the common splits in its nested form.
        self.common = next(iter(self.models.values())).judged
        self.measure = comparison.measure_label
        self.ranked = self.table.sort_values(comparison.measure, kind="stable")
        self.rows = self.ranked.to_dict("index")

    @cached_property
    def plots(self) -> Plots:
        kinds: Plots = {"differences": self._differences, "complexity": self._complexity}
        if "dm_pvalue" in self.table:
            kinds["cumulative"] = self._cumulative
        if "error_rate" in self.table:
            kinds["bubbles"] = self._bubbles
        return kinds | Scheme(self.common).plots()

    def finding(self) -> str:
        comparison, rows = self.comparison, self.rows
        best, error = comparison.best, rows[comparison.best][comparison.measure]
        text = (
            f"On {wording.new_cases(self.common.run.splits)}, {_quoted(best)} predicts "
            f"{comparison.response} best, with {'an' if self.measure.isupper() else 'a'} "
            f"{self.measure} of {number(error)}"
        )
        baseline = comparison.baseline_rows[0]
        naive, p = (rows[baseline.row][column] for column in (comparison.measure, "pvalue"))
        if not comparison.optimistic:
            standing = wording.against_baseline(error, naive, p, self.measure, baseline.description)
            return sentences([f"{text}.", standing, *self._about_rivals()])
        # The winner among many may have won by luck, so its test against the baseline is not valid.
        text += f", which is optimistic as the least of {len(self.models):,}."
        if not isinstance(nested := self._nested, Unavailable):
            text += (
                " In nested validation, where each training set picks its own best model, the "
                f"{self.measure} is {number(nested.error)}."
            )
        standing = f"That of {baseline.description} is {number(naive)}."
        return sentences([text, standing, *self._about_rivals()])

    def _about_rivals(self) -> Iterator[str]:
        comparison = self.comparison
        rivals = [name for name in self.rows if name in self.models and name != comparison.best]
        if rivals and np.isfinite((row := self.rows[rivals[0]])["pvalue"]):
            worse = "clearly worse" if row["ratio_low"] > 1 else "not clearly worse"
            size = f"{against(row['ratio'])} the best" if row["ratio"] > 1 else "the same"
            p = p_equals(row["pvalue"])
            yield f"The next model, {_quoted(rivals[0])}, is {worse}: its error is {size} ({p})."
        if comparison.simplest != comparison.best:
            simplest = _quoted(comparison.simplest)
            yield f"The simplest model within one paired standard error is {simplest}."
        later = [name for model in self.models.values() for name in model.validation.conditional]
        yield wording.conditional_forecast(list(dict.fromkeys(later)))

    @cached_property
    def _nested(self) -> NestedComparison | Unavailable:
        return attempt(self.comparison.nested)

    def essentials(self, quick: bool) -> Iterator[Element]:
        yield self._setting()
        yield self._ranking(_MODELS_IN_SUMMARY)
        yield self._tests(quick)
        if quick and all(model.is_small for model in self.models.values()):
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
        names = pd.Index(self._headers, name="Model")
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
        if not quick and self.comparison.caution:
            notes.insert(0, self.comparison.caution)
        if self.comparison.optimistic and quick:
            notes.insert(0, "The least error is optimistic. nested() gives the error to quote.")
        elif self.comparison.optimistic and isinstance(self._nested, Unavailable):
            notes.insert(0, "There are too many models and splits for nested validation.")
        for note, names in notes_by_model(self.comparison.results).items():
            if not any(note in other for other in self.comparison.notes):
                everywhere = len(names) == len(self.models)
                notes.append(note if everywhere else f"In {listed(map(_quoted, names), 3)}: {note}")
        return notes

    def methods(self) -> Iterator[str]:
        comparison, common = self.comparison, self.common
        yield (
            f"We compared {counted(len(self.models), 'model')} of {comparison.response} on the "
            f"same {wording.sample(common.job, common.data)}, and on the same splits."
        )
        validation = wording.cross_validation(common.run.splits, comparison.seed)
        yield f"Prediction error was the {self.measure} in {validation}."
        yield wording.weighting(common.job)
        if self._tuned:
            yield "The choice of penalty or terms was made again in each training set."
        if any(model.response != comparison.response for model in self.models.values()):
            yield (
                "Predictions of a transformed response were converted back by Duan's smearing "
                "method, estimated in each training set."
            )
        yield (
            f"Each model was set against the best by a {comparison.method}, with no adjustment "
            "for the number of comparisons."
        )
        if "dm_pvalue" in self.table:
            yield wording.DIEBOLD_MARIANO
        if "cw_pvalue" in self.table and self.table["cw_pvalue"].notna().any():
            yield (
                "Where one model contains the other, we also give the one-sided test of Clark and "
                "West (2007) that the further terms are useless."
            )
        if comparison.optimistic and not isinstance(self._nested, Unavailable):
            yield (
                "As the least of many errors is optimistic, the best model was also picked again "
                "within each training set and scored on that split's held-out rows."
            )

    def code(self) -> str:
        script = Script([model.job for model in self.models.values()])
        call = self.comparison.call
        return script.text(script.call(call)) if call else ""

    def model_columns(self) -> tuple[list[ModelColumn], str]:
        return self._columns(list(self.models))

    def _columns(self, names: list[Hashable]) -> tuple[list[ModelColumn], str]:
        columns, models = [], [self.models[name] for name in names]
        headers = dict(zip(self.models, self._headers, strict=True))
        several_responses = len({model.response for model in models}) > 1
        for name, model in zip(names, models, strict=True):
            last = {f"CV {self.measure}": number(self.rows[name][self.comparison.measure])}
            first = {"Response": model.response} if several_responses else {}
            columns.append(model_column(headers[name], model, first, last))
        remarks = dict.fromkeys(model.coefficients.remark for model in models)
        errors = next(iter(remarks)) if len(remarks) == 1 else "Standard errors are in brackets."
        response = f"The response is {self.comparison.response}."
        if several_responses:
            response = f"The CV error is in the units of {self.comparison.response}."
        return columns, sentences([response, errors, about_cv_error(models)])

    @property
    def _headers(self) -> list[str]:
        """Short names for the models. One that is known only by its formula gets a number."""
        return [
            f"({i})" if model.result.formula in label(name) else label(name)
            for i, (name, model) in enumerate(self.models.items(), start=1)
        ]

    def _best_side_by_side(self) -> Table:
        best = [name for name in self.rows if name in self.models][:_MOST_SIDE_BY_SIDE]
        columns, note = self._columns([name for name in self.models if name in best])
        if len(best) < len(self.models):
            note += f" Shown are the best {len(best)} of {len(self.models):,} models."
        return short_journal(columns, note)

    @property
    def _tuned(self) -> list[Hashable]:
        return [name for name, model in self.models.items() if model.selection.optimistic]

    def _setting(self) -> Facts:
        comparison, common = self.comparison, self.common
        rows = wording.rows_used(common.job, common.data, comparison.dropped.to_dict())
        pairs = [("Rows", rows), ("Scheme", wording.scheme(common.run.splits, comparison.seed))]
        by_method: dict[str, list[str]] = {}
        for name, model in self.models.items():
            by_method.setdefault(model.job.method.name, []).append(_quoted(name))
        if len(by_method) > 1:
            each = (
                f"{m} for {listed(names, _MODELS_IN_SUMMARY)}" for m, names in by_method.items()
            )
            pairs.append(("Methods", "; ".join(each)))
        return Facts(pairs)

    def _tests(self, quick: bool) -> Facts:
        """With ``quick`` there is no finding above, so the best and simplest models are named."""
        comparison = self.comparison
        pairs = [("Best", label(comparison.best)), ("Simplest", label(comparison.simplest))] * quick
        pairs.append(("p", f"against the best, by a {comparison.method}"))
        for column, header, meaning in _FORECAST_TESTS:
            if column in self.table and self.table[column].notna().any():
                pairs.append((header, meaning))
        if self._tuned:
            pairs.append(("Nested", f"{listed(self._tuned)} (chosen again in each training set)"))
        return Facts(pairs)

    def _ranking(self, most: int | None) -> Table:
        names = {self.comparison.measure: capital(self.measure), "ratio": "Ratio to best"}
        if not most or "dm_pvalue" not in self.table:  # a screen has no room for both
            names |= {"ratio_low": "95% low", "ratio_high": "95% high"}
        names["pvalue"] = "p"
        names |= {column: header for column, header, _ in _FORECAST_TESTS}
        names |= _CLASSIFICATION if most else {}
        return self._by_model(names, most)

    def _by_model(self, names: dict[str, str], most: int | None) -> Table:
        """Some columns under new names, for the baselines and the best ``most`` models or all."""
        table, note = self.table, ""
        if most and len(self.models) > most:
            is_model = np.array([name in self.models for name in self.ranked.index])
            table = self.ranked[~is_model | (is_model.cumsum() <= most)]
            note = f"Shown are the best {most} of {len(self.models):,} models."
        shown = {}
        for column in (column for column in names if column in table):
            form = pvalue if column.endswith("pvalue") else _ratio if "ratio" in column else None
            values = table[column]
            shown[names[column]] = values.map(form, na_action="ignore") if form else values
        frame = pd.DataFrame(shown).dropna(axis=1, how="all")
        return replace(from_frame(frame.rename_axis("Model"), max_rows=None), note=note)

    def _differences(self) -> Figure:
        draw = partial(
            figures.ratios,
            table=self.ranked,
            xlabel=f"{capital(self.measure)} over the best model's",
            by="Model",
        )
        return Figure(draw, "Each model's error over the best model's, with paired 95% intervals.")

    def _cumulative(self) -> Figure:
        best = self.comparison.best
        others = [name for name in self.rows if name != best]
        # The training mean may be so far behind that the other lines would look flat beside it.
        last = self.comparison.baseline
        if others[-1] == last and len(self.comparison.baseline_rows) > 1:
            others.pop()
        table = self.comparison.loss_differences()[others].rename_axis("Origin")
        ylabel = f"Cumulative {self.measure} above the best"
        return Figure(
            lambda ax: figures.cumulative_loss(ax, table, ylabel),
            f"The running total of each model's error less that of {_quoted(best)}. A line rises "
            "while that model forecasts worse.",
        )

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
