"""The choice of a penalty, or of a subset of terms, along a path of candidate models."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property, partial
from typing import Any, cast

import numpy as np
import pandas as pd

from regcv.formula.naming import INTERCEPT, counted, listed
from regcv.model.method import Tuning
from regcv.report import figures, wording
from regcv.report.digits import number
from regcv.report.document import Element, Facts, Figure, Heading, Table
from regcv.report.phrases import capital
from regcv.report.sections.section import Section
from regcv.report.tables import from_frame
from regcv.report.view import Plots, Unavailable, drawn
from regcv.results.penalized import Penalized


class ChoiceAlongPath(Section):
    @property
    def _result(self) -> Penalized[Any]:
        return cast(Penalized[Any], self.subject.result)

    @property
    def _tuning(self) -> Tuning:
        return cast(Tuning, self.subject.job.method.tuning)

    @cached_property
    def _forced(self) -> list[str]:
        """The columns that are in every candidate."""
        recipe = self.subject.data.recipe
        return [
            recipe.names[j] for term in self._tuning.unpenalized for j in recipe.columns_of(term)
        ]

    @cached_property
    def _candidates(self) -> pd.Index[str]:
        return self._result.params.index.drop([INTERCEPT, *self._forced], errors="ignore")

    @cached_property
    def _effects(self) -> pd.Series[float]:
        """Each chosen column's coefficient times its SD, the largest in size first."""
        params = self._result.params[self._candidates]
        chosen = params[params != 0]
        return (chosen * self.subject.rows.column_sds(chosen.index)).sort_values(
            key=lambda x: -x.abs()
        )

    @property
    def _selects(self) -> bool:
        return bool(self._result.l1_ratio)

    def finding(self) -> str:
        text = f"The chosen penalty is {number(self._result.alpha)}"
        kept = f"{len(self._effects):,} of {counted(len(self._candidates), 'column')}"
        return f"{text}, which keeps {kept}." if self._selects else f"{text}."

    def facts(self) -> wording.Lines:
        tuning, pairs = self._tuning, []
        if weights := [f"{term}: {weight:g}" for term, weight in tuning.weights.items() if weight]:
            pairs.append(("Penalty weights", listed(weights)))
        if not tuning.standardize:
            pairs.append(("Standardised", "no"))
        if 0 < self._result.l1_ratio < 1 or len(tuning.l1_ratios) > 1:
            among = f", best of {listed(tuning.l1_ratios, 8)}" * (len(tuning.l1_ratios) > 1)
            pairs.append(("Lasso's share", f"{self._result.l1_ratio:g}{among}"))
        return pairs

    def essentials(self, quick: bool) -> Iterator[Element]:
        yield self._rules()
        pairs = []
        if self._selects:
            pairs.append(("Selected, by effect", listed(self._effects.index, 10) or "none"))
        if forced := self._tuning.unpenalized:
            pairs.append(("Forced in", listed(forced, 8)))
        yield Facts(pairs)

    def details(self) -> Iterator[Element]:
        yield Heading("Choice of model")
        yield from self.essentials(quick=False)
        yield from drawn(self.plots(), "curve", "paths", "selection")

    def _rules(self) -> Table:
        result = self._result
        path = result.path.loc[[result.alpha_min, result.alpha_1se]].reset_index()
        path.columns = pd.Index(["alpha", capital(self.subject.loss_label), "SE", "df"])
        return from_frame(path.set_axis(pd.Index(["Minimum", "1-SE rule"], name="Rule")))

    def plots(self) -> Plots:
        selection: Plots = {"selection": self._selection} if self._selects else {}
        return {"curve": self._curve, "paths": self._paths} | selection

    def _curve(self) -> Figure:
        result, path = self._result, self._result.path
        draw = partial(
            figures.cv_curve,
            alphas=path.index,
            error=path[self.subject.loss_name],
            se=path["se"],
            nonzero=path["df"],
            alpha_min=result.alpha_min,
            alpha_1se=result.alpha_1se,
            measure=capital(self.subject.loss_label),
            size_label="Non-zero columns" if self._selects else "Degrees of freedom",
        )
        return Figure(draw, "Validation error along the path, and what each rule chooses.")

    def _paths(self) -> Figure:
        path = self._result.coef_path.drop(columns=INTERCEPT, errors="ignore")
        path = path.loc[:, path.any()]
        draw = partial(
            figures.coefficient_paths,
            alphas=path.index,
            coefficients=path.to_numpy() * self.subject.rows.column_sds(path.columns),
            names=list(path.columns),
            alpha=self._result.alpha,
            ylabel="Coefficient × SD of its column",
        )
        return Figure(draw, "Coefficients on all rows along the path. The largest are named.")

    def _selection(self) -> Figure:
        rates = self._result.stability()["selection_rate"][self._candidates]
        return Figure(
            lambda ax: figures.selection_rates(ax, list(rates.index), rates),
            "How often a training set selects each column.",
        )


class ChoiceInEachSplit(Section):
    """Nested validation, in which each training set makes the choice again."""

    def essentials(self, quick: bool) -> Iterator[Element]:
        if self.subject.selection.choices_by_split():
            yield from self.details()

    def details(self) -> Iterator[Element]:
        judged, pairs = self.subject.judged, []
        for name, values in judged.selection.choices_by_split().items():
            low, middle, high = np.quantile(values, [0, 0.5, 1])
            pairs.append((f"Each split's {name}", f"{low:.3g} to {high:.3g}, median {middle:.3g}"))
        yield Facts(pairs)

    def methods(self) -> Iterator[str]:
        subject, job = self.subject, self.subject.job
        tuning = cast(Tuning, job.method.tuning)
        free, ratios = tuning.unpenalized, tuning.l1_ratios
        yield "Regressors were standardised within each training set." * tuning.standardize
        yield f"The penalty did not apply to {listed(free, 10)}." * bool(free)
        yield "Penalty weights came from a first-stage fit to each training set." * tuning.adaptive
        yield "The selected columns were refitted without a penalty in each split." * tuning.post
        inner = wording.cross_validation(job.splits(subject.data), job.seed)
        yield f"We took {tuning.selector.description} in {inner}."
        if len(ratios) > 1:
            yield f"The lasso's share of the penalty was chosen with it, from {listed(ratios, 10)}."
        elif 0 < ratios[0] < 1:
            yield f"The lasso's share of the penalty was {ratios[0]:g}."
        if isinstance(subject.honest, Unavailable):
            yield "The same splits gave the prediction error, which is therefore optimistic."
        else:
            yield "To estimate prediction error, that choice was made again in each training set."
