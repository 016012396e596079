"""Models set against each other."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from regcv.report.figures.style import (
    BLUE,
    GREY,
    MOST_NAMES,
    ORANGE,
    count_ticks,
    error_scale,
    label_axes,
    legend,
    name_rows,
    number_points,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def intervals(
    ax: Axes, names: Sequence[object], points: ArrayLike, null: float, xlabel: str, by: str
) -> None:
    """Estimates with their intervals, for the first 20 names, and a line at the ``null`` value.

    ``points`` has a row for each name: the estimate and the two ends of its interval.
    """
    x, low, high = np.asarray(points, float)[:MOST_NAMES].T
    rows = np.arange(len(x))
    ax.axvline(null, color=GREY, lw=1, ymax=0.88)
    ax.hlines(rows, low, high, color=BLUE, lw=1.8)
    clear = (low > null) | (high < null)
    for some, face, text in [(clear, BLUE, "Excludes"), (~clear, "white", "Includes")]:
        ax.plot(x[some], rows[some], "o", color=BLUE, mfc=face, label=f"{text} {null:g}")
    ax.locator_params(axis="x", nbins=5)
    name_rows(ax, list(names)[:MOST_NAMES])
    side = f"{by} (first {len(x)} of {len(names):,})" if len(x) < len(names) else by
    label_axes(ax, xlabel, side)
    legend(ax, 2)


def ratios(ax: Axes, table: pd.DataFrame, xlabel: str, by: str) -> None:
    """The columns ``ratio``, ``ratio_low`` and ``ratio_high`` of a table, against a line at 1."""
    points = table[["ratio", "ratio_low", "ratio_high"]].to_numpy(float).clip(1e-30, 1e30)
    wide = (points[:MOST_NAMES] > 5).any()  # one very bad model must not hide the close calls
    intervals(ax, list(table.index), points, 1, xlabel + " (log scale)" * bool(wide), by)
    if wide:
        ax.set_xscale("log")
        ax.xaxis.set_major_formatter("{x:g}")
        ax.tick_params(axis="x", which="minor", labelbottom=False)


def complexity(
    ax: Axes,
    names: Sequence[object],
    parameters: ArrayLike,
    training: ArrayLike,
    validation: ArrayLike,
    *,
    measure: str = "MSE",
) -> None:
    """Training and validation error by number of parameters.

    Where several models have the same size, the lines pass through the best of them.
    """
    x, fitted, held_out = (np.asarray(v, float) for v in (parameters, training, validation))
    order = np.argsort(held_out, kind="stable")
    best = pd.Series(order).groupby(x[order]).first().to_numpy()
    for name, errors, colour, marker, dashes in [
        ("Validation", held_out, BLUE, "o", "-"),
        ("Training", fitted, ORANGE, "s", "--"),
    ]:
        ax.plot(x[best], errors[best], dashes, color=colour, lw=1)
        face = colour if name == "Validation" else "none"  # hollow, so that neither hides
        ax.plot(x, errors, marker, color=colour, mfc=face, ms=5, label=name)
    ax.set_yscale(error_scale(held_out))
    ax.margins(0.1)
    count_ticks(ax)
    label_axes(ax, "Number of parameters", measure)
    legend(ax, 2)
    number_points(ax, x[order], held_out[order], [names[i] for i in order])
