"""The view of one model, which is assembled from the sections that apply to it."""

from __future__ import annotations

import re
from collections.abc import Iterator

from regcv.report import wording
from regcv.report.digits import number
from regcv.report.document import Element, Facts, Heading, Table
from regcv.report.journal import ModelColumn
from regcv.report.kinds import sections_of, subject_of
from regcv.report.phrases import clipped, sentences
from regcv.report.reproduce import code_for
from regcv.report.sections.coefficients import Stability
from regcv.report.subject import Subject
from regcv.report.view import Plots, Unavailable, View, or_reason, short_journal
from regcv.results import Result
from regcv.runtime import cached_property

# The default plot is the first of these kinds that a model has.
_DEFAULT_PLOTS = ("curve", "forecasts", "roc", "calibration", "predictions")


class ResultView(View):
    def __init__(self, result: Result) -> None:
        self.subject = subject_of(result)
        self.sections = sections_of(self.subject)
        self.title = self.subject.measures.title.format(self.subject.job.method.name)

    @cached_property
    def plots(self) -> Plots:
        plots = {kind: plot for part in self.sections for kind, plot in part.plots().items()}
        return {kind: plots[kind] for kind in _DEFAULT_PLOTS if kind in plots} | plots

    def finding(self) -> str:
        return sentences(section.finding() for section in self.sections)

    def advice(self) -> str:
        return sentences(section.advice() for section in self.sections)

    def essentials(self, quick: bool) -> Iterator[Element]:
        yield self._facts(longest_formula=150)
        for section in self.sections:
            yield from section.essentials(quick)
        if quick and self.subject.validation.honest_is_computed and self.subject.is_small:
            yield or_reason("table of coefficients", self._journal)

    def details(self) -> Iterator[Element]:
        yield self._facts(longest_formula=1000)
        for section in self.sections:
            if isinstance(section, Stability):
                yield Heading("Coefficients")
                yield or_reason("table of coefficients", self._journal)
            yield from section.details()

    def notes(self, quick: bool) -> list[str]:
        subject = self.subject
        notes = [note for section in self.sections for note in section.notes(quick)]
        notes += subject.result.notes
        if not quick or subject.validation.honest_is_computed:
            told = set(map(_gist, subject.result.notes))
            new = [note for note in subject.judged.result.notes if _gist(note) not in told]
            notes += [f"In nested validation: {note}" for note in new]
        return notes

    def methods(self) -> Iterator[str]:
        return (sentence for section in self.sections for sentence in section.methods())

    def code(self) -> str:
        return code_for(self.subject.validation, self.subject.nested)

    def model_columns(self) -> tuple[list[ModelColumn], str]:
        subject = self.subject
        error = number(subject.measures.as_quoted(subject.judged.validation.loss))
        column = model_column(
            subject.response, subject, {}, {f"CV {subject.measures.quoted_label}": error}
        )
        return [column], sentences([subject.coefficients.remark, about_cv_error([subject])])

    def _journal(self) -> Table:
        return short_journal(*self.model_columns())

    def _facts(self, longest_formula: int) -> Facts:
        subject, result = self.subject, self.subject.result
        pairs = [
            ("Formula", clipped(result.formula, longest_formula)),
            ("Rows", wording.rows_used(subject.job, subject.data, subject.data.dropped)),
            ("Scheme", wording.scheme(subject.run.splits, result.seed, result.scheme)),
        ]
        return Facts([*pairs, *(pair for section in self.sections for pair in section.facts())])


def model_column(
    name: str, subject: Subject, first: dict[str, str], last: dict[str, str]
) -> ModelColumn:
    """One model's column of the journal table. ``first`` and ``last`` are more rows at its foot."""
    facts = {
        "Method": subject.job.method.name,
        **wording.weight_facts(subject.job),
        "Observations": f"{subject.result.nobs:,}",
        "Standard errors": subject.coefficients.kind,
    }
    absorbed = [key.name for key in subject.data.absorber.keys]
    return ModelColumn(name, subject.coefficients.table, absorbed, first | facts | last)


def about_cv_error(models: list[Subject]) -> str:
    """The part of a journal table's note that says how the CV error was found."""
    judged = models[0].judged
    text = f"The CV error is from {wording.cross_validation(judged.run.splits, judged.job.seed)}."
    if any(isinstance(model.honest, Unavailable) for model in models):
        return f"{text} It is optimistic, as the same splits chose the model."
    if any(model.judged.nested for model in models):
        return f"{text} The choice of penalty or terms was made again in each training set."
    return text


def _gist(note: str) -> str:
    """A note without its counts and examples, which differ between inner and outer splits."""
    return re.sub(r"\(.*?\)|[\d,]+|s\b", "", note)
