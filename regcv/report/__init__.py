"""Summaries, tables, plots and reports.

A view (`single`, `compared`) reads a result and says what to show, as a `document.Document`. The
writers in `formats` turn that into text, HTML, Markdown or LaTeX, and `figures` draws the plots.

Importing this package only registers the views. Their modules load on first use, which keeps
``import regcv`` quick.
"""

from regcv.results import Result
from regcv.results.comparison import Comparison
from regcv.results.display import view


@view.register
def _of_result(result: Result) -> object:
    from regcv.report.single import ResultView

    return ResultView(result)


@view.register
def _of_comparison(comparison: Comparison) -> object:
    from regcv.report.compared import ComparisonView

    return ComparisonView(comparison)
