"""Which rows each split uses, and the error that it finds."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from regcv.arrays import Floats
from regcv.report.figures.style import (
    BLUE,
    MOST_NAMES,
    ORANGE,
    PALE_BLUE,
    axis_positions,
    error_scale,
    label_axes,
    legend,
    name_rows,
    number_points,
    tick_positions,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_POINTS = 1_000
_BINS = 250


def split_errors(
    ax: Axes,
    labels: Sequence[Any] | NDArray[Any] | pd.Index,
    validation: ArrayLike,
    training: ArrayLike | None = None,
    *,
    by: str = "Split",
    measure: str = "MSE",
    connect: bool = False,
) -> None:
    """Error by split, group or origin. Lines join dates, and numbers if ``connect`` is set."""
    index = pd.Index(labels)
    held_out = np.asarray(validation, float)
    series = [("Validation", held_out, BLUE, "o")]
    if training is not None:
        series.append(("Training", np.asarray(training, float), ORANGE, "s"))
    scale = error_scale(np.concatenate([errors for _, errors, _, _ in series]))
    dated = isinstance(index, pd.DatetimeIndex | pd.PeriodIndex)
    named = not dated and index.dtype.kind not in "iuf"

    if named and len(index) <= MOST_NAMES:
        for name, errors, colour, marker in series:
            ax.plot(errors, range(len(index)), marker, color=colour, ms=5, label=name)
        ax.set_xscale(scale)
        if scale == "linear":
            ax.locator_params(axis="x", nbins=5)
        name_rows(ax, list(index))
        label_axes(ax, measure, by)
        legend(ax, 2)
        return

    x = axis_positions(index)
    order = np.argsort(x, kind="stable")
    for name, errors, colour, marker in series:
        if len(x) > _MOST_POINTS:
            _binned(ax, x[order], errors[order], name, colour)
        else:
            line = "-" if dated or connect else ""
            size = 5 if len(x) <= 60 else 2.5
            ax.plot(x[order], errors[order], marker + line, c=colour, ms=size, lw=1, label=name)
    if len(x) > _MOST_POINTS:
        scale = error_scale(np.concatenate([np.asarray(line.get_ydata()) for line in ax.lines]))
    ax.set_yscale(scale)
    tick_positions(ax, x)
    label_axes(ax, f"{by} (numbered in order)" if named else by, measure)
    legend(ax, 2)
    if named:
        worst = np.argsort(-held_out)[:5]
        number_points(ax, x[worst].astype(float), held_out[worst], list(index[worst]))


def _binned(ax: Axes, x: NDArray[Any], errors: Floats, name: str, colour: str) -> None:
    """Draw the mean error in bins of neighbouring splits, and each bin's largest error."""
    length = -(-len(x) // _BINS)
    bins = pd.Series(errors).groupby(np.arange(len(x)) // length)
    text, width = f"{name}, mean of {length:,}", 2.2 if name == "Validation" else 1
    ax.plot(x[::length], bins.mean(), color=colour, lw=width, label=text)
    if name == "Validation":
        worst = np.nan_to_num(errors, nan=-np.inf)
        at = [i + worst[i : i + length].argmax() for i in range(0, len(x), length)]
        ax.plot(x[at], errors[at], ".", color=colour, ms=3, label=f"{name}, worst of {length:,}")


def split_diagram(
    ax: Axes, roles: ArrayLike, splits: ArrayLike, rows: ArrayLike, *, xlabel: str = "Row"
) -> None:
    """Splits by rows, where ``roles`` is 0 for unused, 1 for training and 2 for validation.

    The matrix may be a sample: ``splits`` and ``rows`` number its rows and its columns.
    """
    from matplotlib.colors import ListedColormap
    from matplotlib.patches import Patch

    matrix, split_numbers, row_numbers = np.asarray(roles), np.asarray(splits), np.asarray(rows)
    # Training and validation differ in lightness too, for a page printed in grey.
    colours = {"Unused": "#EEEEEE", "Training": PALE_BLUE, "Validation": "#B84A00"}
    shades = ListedColormap(list(colours.values()))
    ax.imshow(matrix, shades, vmin=0, vmax=2, aspect="auto", interpolation="nearest")
    if len(matrix) <= 40:
        ax.hlines(np.arange(len(matrix) - 1) + 0.5, -0.5, len(row_numbers) - 0.5, "white", lw=1.5)
    for axis, numbers, most in [(ax.xaxis, row_numbers, 5), (ax.yaxis, split_numbers, 12)]:
        at = np.arange(0, len(numbers), -(-len(numbers) // most))
        axis.set_ticks(at, [f"{number:,}" for number in numbers[at]])
    label_axes(ax, xlabel, "Split")
    ax.spines[:].set_visible(False)
    ax.grid(False)
    used = [item for role, item in enumerate(colours.items()) if (matrix == role).any()]
    legend(ax, 3, [Patch(color=colour, label=name) for name, colour in used])
