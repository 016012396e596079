"""Summaries, tables, plots and reports.

A view (`single`, `compared`, `effect`) reads a result and says what to show, as a `Document`. The
writers in `formats` turn that into text, HTML, Markdown or LaTeX, and `figures` draws the plots.

Importing this package only registers the views. Their modules load on first use, which keeps
``import regcv`` quick.
"""

from regcv.results import Result
from regcv.results.comparison import Comparison
from regcv.results.display import view
from regcv.results.double_lasso import DoubleLassoResult


@view.register
def _of_result(result: Result) -> object:
    from regcv.report.single import ResultView

    return ResultView(result)


@view.register
def _of_comparison(comparison: Comparison) -> object:
    from regcv.report.compared import ComparisonView

    return ComparisonView(comparison)


@view.register
def _of_effect(result: DoubleLassoResult) -> object:
    from regcv.report.effect import EffectView

    return EffectView(result)
