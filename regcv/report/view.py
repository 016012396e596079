"""What every view has in common.

A result is shown at three depths. In a notebook it shows only what is quick to compute. A summary
adds the nested error, intervals and tests. A report adds plots, rows, coefficients and the methods,
and leaves out advice about Python. Where a part raises RegcvError, its reason takes its place and
the rest is still shown.
"""

from __future__ import annotations

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from importlib.metadata import version
from pathlib import Path
from platform import python_version
from typing import TYPE_CHECKING, Any, TypeVar

from regcv.errors import RegcvError
from regcv.files import destination, write_text
from regcv.report import figures
from regcv.report.document import (
    Bullets,
    Code,
    Document,
    Element,
    Facts,
    Figure,
    Heading,
    Paragraph,
    Table,
)
from regcv.report.formats.html import to_html_fragment
from regcv.report.formats.latex import to_latex_float
from regcv.report.formats.text import to_text
from regcv.report.formats.writing import write
from regcv.report.journal import ModelColumn, journal_table
from regcv.report.phrases import sentences, without_advice

if TYPE_CHECKING:
    from matplotlib.axes import Axes

T = TypeVar("T")
Plots = dict[str, Callable[[], Figure]]  # by kind, the default first

MOST_COEFFICIENTS = 60  # in a report's or a notebook's table
_PACKAGES = ("regcv", "numpy", "scipy", "pandas", "patsy", "statsmodels", "numba")


@dataclass(frozen=True)
class Unavailable:
    """Stands for something that could not be computed, and says why."""

    reason: str


def attempt(compute: Callable[..., T], *arguments: object) -> T | Unavailable:
    """Call ``compute``, and turn a RegcvError into its reason, without any advice."""
    try:
        return compute(*arguments)
    except RegcvError as error:
        return Unavailable(without_advice(str(error)))


def or_reason(name: str, build: Callable[[], Element]) -> Element:
    """The element that ``build`` makes, or a sentence on why there is no such ``name``."""
    element = attempt(build)
    if isinstance(element, Unavailable):
        return Paragraph(f"There is no {name}. {element.reason}")
    return element


def drawn(plots: Plots, *kinds: str) -> Iterator[Element]:
    """The figures of those ``kinds`` that are among ``plots``."""
    return (or_reason(f'"{kind}" plot', plots[kind]) for kind in kinds if kind in plots)


def short_journal(models: Sequence[ModelColumn], note: str) -> Table:
    """The journal table for a report or a notebook, cut short if it is very long."""
    names = list(dict.fromkeys(name for model in models for name in model.coefficients.index))
    if hidden := len(names[MOST_COEFFICIENTS:]):
        note += f" {hidden:,} more coefficients are not shown."
    return journal_table(models, note=note, keep=names[:MOST_COEFFICIENTS])


class View(ABC):
    """What is shown of a result. A subclass supplies the content, and this class arranges it."""

    title: str

    @property
    @abstractmethod
    def plots(self) -> Plots: ...

    @abstractmethod
    def finding(self) -> str:
        """The two to four sentences that open a summary and a report."""

    @abstractmethod
    def essentials(self, quick: bool) -> Iterable[Element]:
        """The rest of a summary. With ``quick``, for a notebook, nothing costly is computed."""

    @abstractmethod
    def details(self) -> Iterable[Element]:
        """The body of a report."""

    @abstractmethod
    def notes(self, quick: bool) -> Sequence[str]: ...

    @abstractmethod
    def methods(self) -> Iterable[str]:
        """The sentences of the methods paragraph."""

    @abstractmethod
    def code(self) -> str:
        """Python that gives the result again."""

    @abstractmethod
    def model_columns(self) -> tuple[Sequence[ModelColumn], str]:
        """The columns of the journal table, and the note under it."""

    def advice(self) -> str:
        """What to do about the finding in Python. A summary has it, and a report does not."""
        return ""

    def summary_text(self) -> str:
        lead = Paragraph(sentences([self.finding(), self.advice()]), lead=True)
        elements = [lead, *self.essentials(quick=False)]
        return to_text(Document(self.title, [*elements, Bullets(self.notes(quick=False))]))

    def notebook_html(self) -> str:
        more = Paragraph("summary(), plot() and report(path) show more.")
        elements = [*self.essentials(quick=True), Bullets(self.notes(quick=True)), more]
        return to_html_fragment(Document(self.title, elements))

    def report(self) -> Document:
        elements = [Paragraph(self.finding(), lead=True), *self.details()]
        if notes := self.notes(quick=False):
            elements += [Heading("Notes"), Bullets([without_advice(note) for note in notes])]
        software = f"Computations used regcv {version('regcv')} for Python."
        versions = [f"Python {python_version()}", *(f"{p} {version(p)}" for p in _PACKAGES)]
        elements += [Heading("Methods"), Paragraph(sentences([*self.methods(), software]))]
        elements += [Heading("To reproduce"), Code(self.code())]
        return Document(self.title, [*elements, Facts([("Versions", ", ".join(versions))])])

    def write_report(self, path: str | os.PathLike[str]) -> Path:
        target = destination(path)  # a bad path is refused before any work is done
        return write(self.report(), target)

    def latex_table(
        self,
        path: str | os.PathLike[str] | None,
        caption: str | None,
        label: str | None,
        rename: Mapping[Any, str] | None,
        keep: str | Sequence[str] | None,
        digits: int | None,
    ) -> str:
        target = None if path is None else destination(path, [".tex"])
        models, note = self.model_columns()
        table = journal_table(models, note=note, rename=rename, keep=keep, digits=digits)
        source = to_latex_float(replace(table, caption=str(caption or "")), label)
        if target is not None:
            write_text(source, target)
        return source

    def draw(self, kind: str | None, ax: Axes | None) -> Axes:
        if kind is None:
            kind = next(iter(self.plots))
        if not isinstance(kind, str) or kind not in self.plots:
            kinds = ", ".join(map(repr, self.plots))
            raise RegcvError(f"This result has no plot of kind {kind!r}. Its kinds are {kinds}.")
        return figures.draw(self.plots[kind]().draw, ax)
