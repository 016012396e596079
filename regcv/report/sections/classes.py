"""How well a model of a yes/no response classifies."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import Any, cast

import numpy as np

from regcv import measures
from regcv.report import figures
from regcv.report.document import Element, Facts, Figure, Heading
from regcv.report.phrases import percent
from regcv.report.sections.section import Section
from regcv.report.view import Plots, drawn
from regcv.report.wording import Lines
from regcv.results import BinaryResult

_RATES = {name: name for name in ("sensitivity", "specificity", "precision")} | {"F1": "f1"}


class Classes(Section):
    @property
    def _result(self) -> BinaryResult:
        return cast(BinaryResult, self.subject.result)

    def finding(self) -> str:
        rates = self.subject.judged.measured({"own": "error_rate", "naive": "baseline_error_rate"})
        if len(rates) < 2:
            return ""
        return (
            f"It puts {percent(rates['own'])} of rows in the wrong class, against "
            f"{percent(rates['naive'])} for always predicting the larger class."
        )

    def facts(self) -> Lines:
        result, data = self._result, self.subject.data
        count = int(data.reduce(lambda chunk: chunk.design.response.sum()))
        text = (
            f"{result.positive}, in {count:,} rows ({percent(count / data.n)}); "
            f"predicted above a probability of {result.threshold:g}"
        )
        return [("Positive", text)]

    def essentials(self, quick: bool) -> Iterator[Element]:
        if not quick:
            rates = self.subject.judged.measured(_RATES)
            yield Facts([("Held out", ", ".join(f"{name} {x:.3f}" for name, x in rates.items()))])

    def details(self) -> Iterator[Element]:
        yield Heading("Classification")
        yield from self.essentials(quick=False)
        yield from drawn(self.plots(), "roc", "calibration", "confusion")

    def methods(self) -> Iterator[str]:
        yield (
            f"An observation was classed as {self._result.positive} when its probability exceeded "
            f"{self._result.threshold:g}."
        )
        if "roc" in self.plots():
            yield "The AUC compared positive with negative observations of the same split only."

    def plots(self) -> Plots:
        roc: Plots = {} if np.isnan(self._result.auc) else {"roc": self._roc}
        return roc | {"calibration": self._calibration, "confusion": self._confusion}

    def _held_out(self) -> list[Any]:
        table = self.subject.rows.table
        return [table[name].to_numpy() for name in ("observed", "predicted", "weight")]

    def _roc(self) -> Figure:
        false, true = measures.roc(*self._held_out())
        return Figure(
            partial(figures.roc, fpr=false, tpr=true, auc=self._result.auc),
            "The ROC curve of all held-out probabilities, pooled. The AUC compares rows within a "
            "fold, so it can differ from the area under this curve.",
        )

    def _calibration(self) -> Figure:
        y, probability, weights = self._held_out()
        return Figure(
            lambda ax: figures.calibration(ax, y, probability, weights),
            "The share of positives among rows with similar held-out probabilities.",
        )

    def _confusion(self) -> Figure:
        counts, threshold = self._result.confusion, self._result.threshold
        return Figure(
            lambda ax: figures.confusion(ax, counts, list(counts.index)),
            f"Held-out rows by observed and predicted class, at a threshold of {threshold:g}.",
        )
