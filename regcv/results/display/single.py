"""The sections about one result."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import cached_property

from regcv.report import Block, Bullets, Facts, Heading, Paragraph
from regcv.results.display import finding, listings, methods, tables
from regcv.results.display.call import Script
from regcv.results.display.plots import plots_of, ratio
from regcv.results.display.subject import Subject
from regcv.results.display.view import Plots, Unavailable, View, part
from regcv.results.penalized import Penalized
from regcv.results.result import Result


class ResultView(View):
    def __init__(self, result: Result) -> None:
        self.result, self.subject, self.seed = result, Subject(result), result.seed
        kind = "Nested cross" if self.subject.run.nested is not None else "Cross"
        self.title = f"{kind}-validated {self.subject.job.method.name}"

    @cached_property
    def plots(self) -> Plots:
        return plots_of(self.subject)

    def essentials(self, thorough: bool) -> Iterator[Block]:
        yield Facts(tables.model(self.subject))
        yield from self._errors(thorough)
        yield from self._penalty(thorough)
        if thorough:
            yield from self._verdict()

    def details(self) -> Iterator[Block]:
        subject = self.subject
        yield Facts(tables.model(subject))
        yield Heading("Prediction error")
        yield from self._errors(True, full=True)
        if isinstance(self.result, Penalized):
            yield Paragraph("The plots and rows below are those at the chosen penalty.")
        yield from self.figures("predictions", "roc", "calibration", "confusion")
        if (test := subject.test) is not None:
            yield Heading("Overfitting test")
            yield from self._verdict(full=True)
            if not isinstance(test, Unavailable):
                yield ratio(test)
        if penalty := list(self._penalty(True)):
            yield from [Heading("Penalty"), *penalty]
            yield from self.figures("curve", "paths", "selection")
        yield Heading("Where the error lies")
        yield from self.figures("splits")
        if subject.run.splits.label in ("split", "fold", "origin"):  # else each split is a group
            yield from self.figures("groups")
        yield part("table of rows", lambda: listings.worst_rows(subject))
        yield Heading("Coefficients")
        yield from listings.coefficients(subject)
        yield Heading("Splits")
        yield from self.figures("scheme")

    def notes(self, thorough: bool) -> list[str]:
        notes = list(self.result.notes)
        if beside := self._beside(thorough):
            told = set(map(_gist, notes))
            new = [note for note in beside.result.notes if _gist(note) not in told]
            notes += [f"In nested validation: {note}" for note in new]
        return notes

    def finding(self) -> str:
        return finding.of_result(self.subject)

    def methods(self) -> str:
        return methods.of_result(self.subject)

    def call(self) -> str:
        script, run = Script(), self.subject.run
        outer = run.nested and run.splits.scheme and script.scheme(run.splits.scheme)
        nested = f".nested({outer or ''})" if run.nested is not None else ""
        return script.text(script.job(self.subject.job) + nested)

    def _honest(self, thorough: bool) -> Subject | Unavailable | None:
        """A glance has a tuned model's nested result only once it has been paid for."""
        return self.subject.honest if thorough or self.subject.honest_at_hand else None

    def _beside(self, thorough: bool) -> Subject | None:
        """The nested result that is shown beside a tuned one."""
        honest = self._honest(thorough)
        return honest if isinstance(honest, Subject) and honest is not self.subject else None

    def _errors(self, thorough: bool, full: bool = False) -> Iterator[Block]:
        subject, honest, beside = self.subject, self._honest(thorough), self._beside(thorough)
        yield tables.errors(subject, beside, thorough)
        pairs = []
        if honest is None:
            pairs.append(("Nested validation", "Not yet run. nested() gives the honest error."))
        elif isinstance(honest, Unavailable):
            pairs.append(("Nested validation", f"Not available. {honest.reason}"))
        elif thorough:
            pairs.append(("95% interval", tables.interval(subject, full)))
        if full or subject.binary:
            pairs += tables.further_measures(beside or subject, beside is not None)
        yield Facts(pairs)

    def _penalty(self, thorough: bool) -> Iterator[Block]:
        subject, honest, pairs = self.subject, self._honest(thorough), []
        if isinstance(self.result, Penalized):
            yield tables.penalties(subject, self.result)
            pairs += tables.choices(subject, self.result)
        if isinstance(honest, Subject) and honest.run.nested:
            pairs += tables.outer_choices(honest, beside=honest is not subject)
        if pairs:
            yield Facts(pairs)

    def _verdict(self, full: bool = False) -> Iterator[Block]:
        if isinstance(test := self.subject.test, Unavailable):
            yield Paragraph(f"No overfitting test. {test.reason}")
        elif test is not None:
            yield Facts(tables.ratios(test, full))
            yield Bullets(test.verdict)


def _gist(note: str) -> str:
    """A note without its counts and examples, which differ between inner and outer splits."""
    return re.sub(r"\(.*?\)|[\d,]+|s\b", "", note)
