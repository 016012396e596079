"""The choice of a penalty, or of a subset of the terms, along a path of candidate models."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple, cast

import numpy as np
import pandas as pd

from regcv.formula.naming import INTERCEPT, counted, listed
from regcv.model.method import Tuning
from regcv.model.selectors import LEAST_ERROR, ONE_STANDARD_ERROR
from regcv.report import figures, wording
from regcv.report.digits import number
from regcv.report.document import Column, Element, Facts, Figure, Heading, Table
from regcv.report.phrases import capital
from regcv.report.sections.section import Section
from regcv.report.subject import Subject
from regcv.report.view import Plots, Unavailable, drawn
from regcv.results.penalized import Chosen
from regcv.runtime import cached_property
from regcv.validate.selection import Choice


class _Axis(NamedTuple):
    """The words for what the candidates along a path differ in."""

    noun: str
    label: str  # of a plot's axis


_AXES = {
    "alpha": _Axis("penalty", "Penalty (alpha)"),
    "size": _Axis("number of terms", "Number of terms"),
    "l1_ratio": _Axis("lasso share", "Lasso share"),
}


class ChoiceAlongPath(Section):
    """What was chosen on all rows, and what the other rules would have chosen."""

    def __init__(self, subject: Subject) -> None:
        super().__init__(subject)
        self.result, self.choice = (
            cast(Chosen[Any], subject.result),
            cast(Choice, subject.selection),
        )
        self.tuning, self.axis = self.choice.tuning, _AXES[self.choice.axis]

    @cached_property
    def _candidates(self) -> pd.Index[str]:
        """The columns that were not forced in."""
        recipe = self.subject.data.recipe
        forced = [recipe.names[j] for t in self.tuning.unpenalized for j in recipe.columns_of(t)]
        return pd.Index(recipe.names).drop([INTERCEPT, *forced], errors="ignore")

    @cached_property
    def _selected(self) -> pd.Series[float]:
        params = self.result.params[self._candidates]
        return params[params != 0]

    def _by_effect(self) -> list[str]:
        """The selected terms, by the length of their vector of standardised coefficients.

        A term that was selected only in part says how many of its columns are in.
        """
        recipe, selected = self.subject.data.recipe, self._selected
        effects = selected * self.subject.rows.column_sds(selected.index)
        squares = (effects**2).reindex(list(recipe.names)).to_numpy()
        sizes = {}
        for term, columns in recipe.terms.items():
            if count := np.count_nonzero(~np.isnan(own := squares[columns])):
                name = term if count == len(own) else f"{term} ({count} of {len(own)})"
                sizes[name] = np.nansum(own)
        return sorted(sizes, key=lambda name: -sizes[name])

    def finding(self) -> str:
        value = self._shown(self.choice.value)
        text = f"The chosen {self.axis.noun} is {value}"
        kept = f"{len(self._selected):,} of {counted(len(self._candidates), 'candidate column')}"
        others = self.result.params.drop([INTERCEPT, *self._candidates], errors="ignore")
        if forced := np.count_nonzero(others.fillna(0)):
            kept += f", besides {forced:,} forced in"
        return f"{text}, which keeps {kept}." if self.tuning.selects else f"{text}."

    def _shown(self, value: float) -> str:
        return number(int(value) if value == int(value) else value)

    def essentials(self, quick: bool) -> Iterator[Element]:
        own = {self.tuning.selector: (self.choice.value, self.choice.slopes)}
        yield self._rules(own if quick else self.choice.choices_by_rule())
        pairs = []
        if self.tuning.selects:
            pairs.append(("Largest effects", listed(self._by_effect(), 8) or "none selected"))
        if forced := self.tuning.unpenalized:
            pairs.append(("Forced in", listed(forced, 6)))
        yield Facts(pairs)

    def details(self) -> Iterator[Element]:
        yield Heading("Choice of model")
        yield from self.essentials(quick=False)
        yield from drawn(self.plots(), "curve", "paths", "selection")

    def _rules(self, choices: dict[Any, tuple[float, float]]) -> Table:
        columns = [Column("Rule (*used)", [capital(self.axis.noun), self._size_label])]
        for rule, (value, slopes) in choices.items():
            cells = [self._shown(value), f"{slopes:,.{0 if self.tuning.selects else 1}f}"]
            columns.append(Column(rule.label + "*" * (rule == self.tuning.selector), cells, True))
        return Table(columns)

    @property
    def _size_label(self) -> str:
        return "Slopes" if self.tuning.selects else "Effective df"

    def plots(self) -> Plots:
        selection: Plots = {"selection": self._selection} if self.tuning.selects else {}
        return {"curve": self._curve, "paths": self._paths} | selection

    def _curve(self) -> Figure:
        path = self.result.path
        rules = [self.tuning.selector, LEAST_ERROR, ONE_STANDARD_ERROR]
        values = [self.choice.value, *(self.choice.under(rule).value for rule in rules[1:])]
        marks = {f"{r.label}: {self._shown(v)}": v for r, v in zip(rules, values, strict=True)}
        draw = partial(
            figures.cv_curve,
            values=path.index,
            error=path[self.subject.loss_name],
            se=path["se"],
            sizes=path["df"],
            marks=marks,
            labels=(self.axis.label, capital(self.subject.loss_label), self._size_label),
        )
        return Figure(draw, "Validation error along the path, and what the rules choose.")

    def _paths(self) -> Figure:
        path = self.result.coef_path.drop(columns=INTERCEPT, errors="ignore")
        path = path.loc[:, path.any()]
        draw = partial(
            figures.coefficient_paths,
            values=path.index,
            coefficients=path.to_numpy() * self.subject.rows.column_sds(path.columns),
            names=list(path.columns),
            chosen=self.choice.value,
            labels=(self.axis.label, "Coefficient × SD of its column"),
        )
        return Figure(draw, "Coefficients on all rows along the path. The largest are named.")

    def _selection(self) -> Figure:
        rates = self.result.stability()["selection_rate"][self._candidates]
        return Figure(
            lambda ax: figures.selection_rates(ax, list(rates.index), rates),
            "How often a training set selects each column.",
        )


class PenaltyOptions(Section):
    """How the penalty was set up."""

    @property
    def _tuning(self) -> Tuning:
        return cast(Tuning, self.subject.job.method.tuning)

    def facts(self) -> wording.Lines:
        tuning, options = self._tuning, []
        ratio = self.subject.selection.choice().get("l1_ratio")
        if ratio is not None:
            options.append(f"lasso share {ratio:g}, best of {listed(tuning.l1_ratios, 8)}")
        elif tuning.l1_ratios not in ((0,), (1,)):
            options.append(f"lasso share {listed(tuning.l1_ratios, 8)}")
        if weights := [f"{term}: {weight:g}" for term, weight in tuning.weights.items() if weight]:
            options.append(f"weights {listed(weights)}")
        if not tuning.standardize:
            options.append("columns not standardised")
        return [("Penalty", "; ".join(options))] if options else []

    def methods(self) -> Iterator[str]:
        tuning, ratios = self._tuning, self._tuning.l1_ratios
        yield "Regressors were standardised within each training set." * tuning.standardize
        yield "The columns of a term were penalised as a group." * tuning.by_term
        yield "Penalty weights came from a first-stage fit to each training set." * tuning.adaptive
        yield "The selected columns were refitted without a penalty in each split." * tuning.post
        if len(ratios) > 1:
            yield f"The lasso's share of the penalty was chosen from {listed(ratios, 10)}."
        elif 0 < ratios[0] < 1:
            yield f"The lasso's share of the penalty was {ratios[0]:g}."


class ChoiceInEachSplit(Section):
    """The rule, and how each training set applies it for itself."""

    def essentials(self, quick: bool) -> Iterator[Element]:
        if self.subject.nested:  # such a result has no choice of its own
            yield from self.details()

    def details(self) -> Iterator[Element]:
        judged, pairs = self.subject.judged, []
        for axis, values in judged.selection.choices_by_split(judged.run).items():
            low, middle, high = np.quantile(values, [0, 0.5, 1])
            text = f"{low:.3g} to {high:.3g}, median {middle:.3g}"
            pairs.append((f"{capital(_AXES[axis].noun)} over splits", text))
        yield Facts(pairs)

    def methods(self) -> Iterator[str]:
        subject, job, tuning = self.subject, self.subject.job, self.subject.job.method.tuning
        assert tuning is not None
        if forced := tuning.unpenalized:
            yield f"Every candidate model included {listed(forced, 10)}, without a penalty."
        if not tuning.selector.uses_validation:
            yield f"In each training set, and on all rows, we took {tuning.selector.description}."
            return
        inner = wording.cross_validation(job.splits(subject.data), job.seed)
        yield f"We took {tuning.selector.description} in {inner}."
        if isinstance(subject.honest, Unavailable):
            yield "The same splits gave the prediction error, which is therefore optimistic."
        else:
            yield (
                "To estimate prediction error, that choice was made again inside each training "
                "set (nested validation)."
            )
