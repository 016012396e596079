"""The base class of the sections about one model."""

from collections.abc import Iterable

from regcv.report.document import Element
from regcv.report.subject import Subject
from regcv.report.view import Plots
from regcv.report.wording import Lines


class Section:
    """One topic, such as the overfitting test, as it appears in each kind of display.

    A section overrides only the methods for the places where it has something to say.
    """

    def __init__(self, subject: Subject) -> None:
        self.subject = subject

    def finding(self) -> str:
        """Its sentences in the paragraph that opens a summary and a report."""
        return ""

    def advice(self) -> str:
        """What to do about that finding in Python. A summary has it, and a report does not."""
        return ""

    def facts(self) -> Lines:
        """Its lines in the list of what was run."""
        return []

    def essentials(self, quick: bool) -> Iterable[Element]:
        """Its part of a summary. With ``quick``, for a notebook, nothing costly is computed."""
        return ()

    def details(self) -> Iterable[Element]:
        """Its part of a report."""
        return ()

    def notes(self, quick: bool) -> Iterable[str]:
        """Cautions, which are listed with the result's own notes."""
        return ()

    def methods(self) -> Iterable[str]:
        """Its sentences in the methods paragraph."""
        return ()

    def plots(self) -> Plots:
        return {}
