"""How well a model predicts, and whether it beats its baselines."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import pandas as pd

from regcv.formula.naming import listed
from regcv.report import figures, wording
from regcv.report.digits import number
from regcv.report.document import Element, Facts, Figure, Heading, Paragraph, Table
from regcv.report.phrases import capital, joined, sentences, span
from regcv.report.sections.section import Section
from regcv.report.subject import Subject
from regcv.report.tables import from_frame
from regcv.report.view import Plots, Unavailable, drawn


class PredictionError(Section):
    def finding(self) -> str:
        subject, judged = self.subject, self.subject.judged
        measures = subject.measures
        text = (
            f"On {wording.new_cases(judged.run.splits)}, the model predicts {subject.response} "
            f"with {measures.quoted} of {number(measures.as_quoted(judged.validation.loss))}"
        )
        if isinstance(subject.honest, Unavailable):
            text += " (optimistic, as the same rows chose the model)"
        elif not isinstance(interval := subject.interval, Unavailable):
            text += f" (95% interval {span(*map(measures.as_quoted, interval))})"
        return f"{text}. {self._against_baseline()}"

    def _against_baseline(self) -> str:
        judged = self.subject.judged
        baseline = judged.validation.toughest_baseline
        loss, naive = judged.validation.loss, baseline.loss(judged.run)
        test = self.subject.baseline_test
        p = np.nan if isinstance(test, Unavailable) else test.pvalue
        return wording.against_baseline(loss, naive, p, judged.loss_label, baseline.description)

    def essentials(self, quick: bool) -> Iterator[Element]:
        yield self._table(quick)

    def notes(self, quick: bool) -> Iterator[str]:
        subject = self.subject
        if quick:
            if not subject.validation.honest_is_computed:
                yield "The error above is optimistic. nested() gives the error to quote."
        elif isinstance(subject.honest, Unavailable):
            yield f"Nested validation is not available: {_continued(subject.honest.reason)}"
        elif isinstance(subject.interval, Unavailable):
            yield f"There is no interval: {_continued(subject.interval.reason)}"
        elif subject.interval.caution:
            yield subject.interval.caution

    def details(self) -> Iterator[Element]:
        subject, pairs = self.subject, []
        yield Heading("Prediction error")
        yield self._table(quick=False)
        if not isinstance(interval := subject.interval, Unavailable):
            ends = f"{capital(subject.loss_label)} {span(*interval)}."
            pairs.append(("95% interval", sentences([ends, interval.covers])))
        if found := subject.judged.measured(subject.measures.others):
            pairs.append(("Also", ", ".join(f"{name} {number(x)}" for name, x in found.items())))
        yield Facts(pairs)
        if subject.selection.optimistic:
            yield Paragraph("Plots and single rows below are those of the chosen model.")

    def _table(self, quick: bool) -> Table:
        subject, measures = self.subject, self.subject.measures
        judged = subject if quick and not subject.validation.honest_is_computed else subject.judged

        def of_loss(loss: float, among: Subject | None = None) -> dict[str, float]:
            """A loss, and its share of the training mean's on the splits of ``among``."""
            row = {capital(subject.loss_label): loss}
            row[capital(measures.quoted_label)] = measures.as_quoted(loss)
            if among and measures.explained and among.validation.baseline_loss:
                row[measures.explained] = 1 - loss / among.validation.baseline_loss
            return row

        rows = {"Training": of_loss(subject.validation.train_loss)}
        columns = {**measures.columns, **({} if quick else measures.costly_columns)}
        for one in dict.fromkeys([subject, judged]):
            label = "Nested validation" if one.nested else "Validation"
            label = "Chosen model (optimistic)" if one.selection.optimistic else label
            rows[label] = of_loss(one.validation.loss, one) | one.measured(columns)
        first, *others = judged.validation.baselines
        rows[f"Baseline ({first.name})"] = of_loss(judged.validation.baseline_loss)
        for other in others:
            rows[f"Baseline ({other.name})"] = of_loss(other.loss(judged.run), judged)
        return from_frame(pd.DataFrame(list(rows.values()), list(rows)))

    def methods(self) -> Iterator[str]:
        subject, job, judged = self.subject, self.subject.job, self.subject.judged
        terms = listed([":".join(term) for term in job.formula.terms], 15) or "a constant"
        name = job.method.name
        extras = [f"the fixed term {offset}" for offset in job.formula.offsets]
        extras += ["no intercept"] * (not job.formula.intercept)
        yield (
            f"We fitted {'an' if name[0] in 'aeiouO' else 'a'} {name} regression "
            f"of {subject.response} on {terms}{', with ' * bool(extras)}{joined(extras)}, "
            f"using {wording.sample(job, subject.data)}."
        )
        yield wording.weighting(job)
        yield (
            f"Prediction error was the {subject.measures.loss} of all held-out predictions in "
            f"{wording.cross_validation(judged.run.splits, job.seed)}."
        )
        rivals = joined([baseline.description for baseline in judged.validation.baselines])
        yield f"It was compared with the error of {rivals} on the same splits."
        if not isinstance(test := subject.baseline_test, Unavailable):
            yield f"The p-value against {test.baseline.description} is from a {test.method}."
        if not isinstance(interval := subject.interval, Unavailable):
            yield f"The 95% interval ({interval.method}) {interval.covers.removeprefix('It ')}"


class Predictions(Section):
    """The plot of a numeric response against its held-out predictions."""

    def details(self) -> Iterator[Element]:
        return drawn(self.plots(), "predictions")

    def plots(self) -> Plots:
        return {"predictions": self._figure}

    def _figure(self) -> Figure:
        rows, response = self.subject.rows, self.subject.response
        observed, predicted = rows.table["observed"], rows.table["predicted"]
        caption = "Each row's observed value against its prediction by a fit that did not see it."
        if rows.stride > 1:
            caption += f" Shown are the worst rows, and one in {rows.stride:,} of the rest."
        return Figure(lambda ax: figures.predictions(ax, observed, predicted, response), caption)


def _continued(sentence: str) -> str:
    """A sentence that is to follow a colon."""
    return sentence[:1].lower() + sentence[1:] if sentence[1:2].islower() else sentence
