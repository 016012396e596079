"""Plots as functions of an Axes and arrays. Importing them does not import matplotlib."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from regcv.errors import RegcvError
from regcv.report.figures.classifiers import accuracy_bubbles, calibration, confusion, roc
from regcv.report.figures.comparisons import complexity, intervals, ratios
from regcv.report.figures.fit import null_ratio, predictions
from regcv.report.figures.over_time import cumulative_loss, forecasts
from regcv.report.figures.penalties import coefficient_paths, cv_curve, selection_rates
from regcv.report.figures.splits import split_diagram, split_errors
from regcv.report.formats.images import SIZE

if TYPE_CHECKING:
    from matplotlib.axes import Axes

__all__ = [
    "accuracy_bubbles",
    "calibration",
    "coefficient_paths",
    "complexity",
    "confusion",
    "cumulative_loss",
    "cv_curve",
    "draw",
    "forecasts",
    "intervals",
    "null_ratio",
    "predictions",
    "ratios",
    "roc",
    "selection_rates",
    "split_diagram",
    "split_errors",
]


def draw(fn: Callable[[Axes], object], ax: Axes | None = None) -> Axes:
    """Call ``fn`` on ``ax``, or on a new pyplot figure, and return the Axes."""
    from matplotlib.axes import Axes

    if ax is None:
        from matplotlib import pyplot

        _, ax = pyplot.subplots(figsize=SIZE, layout="constrained")
    elif not isinstance(ax, Axes):
        raise RegcvError(
            f"ax must be one matplotlib Axes, not {type(ax).__name__}. "
            "Take one from plt.subplots(), or leave ax out."
        )
    fn(ax)
    return ax
