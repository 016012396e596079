"""The methods that show a result, and the one place where results meet `regcv.report`.

Results never import `regcv.report`. That package registers with `view` how each kind of result
is shown, and the methods here only pass their arguments on.
"""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from functools import singledispatch
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@singledispatch
def view(result: object) -> Any:
    """The `regcv.report.view.View` that shows a result."""
    raise TypeError(f"No view is registered for {type(result).__name__}.")


class Summary(str):
    """Text that a prompt or a notebook shows as it is, without quotes or escapes."""

    __slots__ = ()

    def __repr__(self) -> str:
        return str(self)


class Displayed:
    """The ways to show a result or a comparison."""

    def summary(self) -> Summary:
        """One screen of text: the finding, what was run, the errors and the notes.

        For a model whose penalty was chosen by cross-validation this runs ``nested()``, once.
        """
        return Summary(view(self).summary_text())

    def plot(self, kind: str | None = None, ax: Axes | None = None) -> Axes:
        """Draw one plot and return its matplotlib Axes.

        Parameters
        ----------
        kind : str, optional
            For one model: "predictions", "forecasts", "cumulative", "splits", "groups", "scheme",
            "ratio", "terms", "curve", "paths", "selection", "roc", "calibration" or "confusion".
            For a comparison: "differences", "cumulative", "complexity", "scheme" or "bubbles".
            For ``double_lasso``: "estimates".
            Each result has the kinds that apply to it, and a default.
        ax : matplotlib Axes, optional
            Where to draw. The default is a new pyplot figure.
        """
        return view(self).draw(kind, ax)

    def report(self, path: str | os.PathLike[str]) -> Path:
        """Write a full report, and return its path.

        Parameters
        ----------
        path : str or path
            Ending in ".html" for one self-contained page, or in ".md" or ".tex" for Markdown or
            a LaTeX fragment with its figures in files beside it.
        """
        return view(self).write_report(path)

    def to_latex(
        self,
        path: str | os.PathLike[str] | None = None,
        *,
        caption: str | None = None,
        label: str | None = None,
        rename: Mapping[Any, str] | None = None,
        keep: str | Sequence[str] | None = None,
        digits: int | None = None,
    ) -> Summary:
        """The coefficients as a journal prints them, as LaTeX that needs only booktabs.

        Each model is a column, with standard errors in brackets. Rows at the foot give the
        absorbed effects, the observations, the type of errors and the cross-validated error.

        Parameters
        ----------
        path : str or path, optional
            A file ending in ".tex" to which the source is also written.
        caption : str, optional
            Plain text, which is escaped.
        label : str, optional
            The key by which the paper refers to the table, such as "tab:wages".
        rename : dict, optional
            New names for coefficients, models, absorbed factors or the rows at the foot.
        keep : name or list of names, optional
            The coefficients to show, in this order. A term stands for all its columns.
        digits : int, optional
            The number of decimals. By default there are three, or as many as a row needs to
            show two digits of its standard errors.

        Examples
        --------
        >>> from statsmodels.datasets import engel
        >>> result = cv_ols("foodexp ~ income", engel.load_pandas().data)
        >>> "Income" in result.to_latex(keep="income", rename={"income": "Income"})
        True
        """
        return Summary(view(self).latex_table(path, caption, label, rename, keep, digits))

    def _repr_html_(self) -> str:
        return view(self).notebook_html()
