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


def differences(
    ax: Axes,
    names: Sequence[object],
    difference: ArrayLike,
    low: ArrayLike,
    high: ArrayLike,
    *,
    xlabel: str = "Difference in MSE",
    by: str = "Model",
) -> None:
    """Paired differences with their intervals, for the first 20 names in the order given."""
    x, left, right = (np.asarray(v, float)[:MOST_NAMES] for v in (difference, low, high))
    rows = np.arange(len(x))
    ax.axvline(0, color=GREY, lw=1, ymax=0.88)
    ax.hlines(rows, left, right, color=BLUE, lw=1.8)
    clear = (left > 0) | (right < 0)
    for some, face, text in [(clear, BLUE, "Excludes 0"), (~clear, "white", "Includes 0")]:
        ax.plot(x[some], rows[some], "o", color=BLUE, mfc=face, label=text)

    reach = np.fmax(np.abs(x), np.fmax(np.abs(left), np.abs(right)))
    reach = reach[reach > 0]
    if error_scale(reach) == "log":  # one dreadful model must not hide the close calls
        from matplotlib.ticker import SymmetricalLogLocator

        linear = 10 ** np.ceil(np.log10(np.quantile(reach, 0.25)))
        ax.set_xscale("symlog", linthresh=linear, linscale=1.5)
        ticks = SymmetricalLogLocator(linthresh=linear, base=10)
        ticks.set_params(numticks=7)
        ax.xaxis.set_major_locator(ticks)
        ax.autoscale_view()
        xlabel += " (log scale)"
    else:
        ax.locator_params(axis="x", nbins=5)
    name_rows(ax, list(names)[:MOST_NAMES])
    label_axes(
        ax, xlabel, f"{by} (first {len(x)} of {len(names):,})" if len(x) < len(names) else by
    )
    legend(ax, 2)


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
