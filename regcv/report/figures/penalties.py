"""What happens along a path of penalties or of subsets."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from regcv.arrays import Floats
from regcv.report.figures.style import (
    BLUE,
    GREEN,
    GREY,
    MOST_NAMES,
    PALE,
    PALETTE,
    RED,
    SMALL,
    count_ticks,
    error_scale,
    label_axes,
    legend,
    name_rows,
    named_legend,
    short_names,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def cv_curve(
    ax: Axes,
    values: ArrayLike,
    error: ArrayLike,
    se: ArrayLike,
    sizes: ArrayLike,
    marks: Mapping[str, float],
    labels: tuple[str, str, str],
) -> None:
    """Validation error at each of ``values``, which are penalties or numbers of terms.

    ``sizes`` are shown along the top. ``marks`` has the value that each of up to three rules
    chooses, by its entry in the legend. ``labels`` name the bottom, left and top axes.
    """
    order = np.argsort(np.asarray(values))
    x, y, band, sizes = (np.asarray(v, float)[order] for v in (values, error, se, sizes))
    ax.plot(x, y, "o-" if len(x) <= 30 else "-", color=BLUE, ms=4, label="Validation error")
    ax.fill_between(x, y - band, y + band, color=BLUE, alpha=0.18, lw=0, label="± 1 standard error")
    _path_axis(ax, np.asarray(values))
    ax.set_yscale(error_scale(y))
    bottom, top = ax.get_ylim()
    styles = [(RED, "--"), (GREEN, ":"), (GREY, "-.")]
    for (text, value), (colour, dashes) in zip(marks.items(), styles, strict=False):
        ax.plot([value] * 2, [bottom, top], dashes, color=colour, label=text)

    # Sizes are shown for the values nearest to evenly spaced places, so that they cannot collide.
    along = ax.xaxis.get_transform().transform(x)
    at = np.unique(np.abs(along - np.linspace(along[0], along[-1], 8)[:, None]).argmin(axis=1))
    at = at[np.diff(along[at], prepend=-np.inf) > (along[-1] - along[0]) / 14]
    counts = ax.secondary_xaxis("top")
    counts.set_xticks(x[at], [f"{size:,.0f}" for size in sizes[at]], fontsize=SMALL)
    counts.tick_params(which="minor", top=False, labeltop=False)
    counts.set_xlabel(short_names([labels[2]], 60)[0], fontsize=SMALL)
    label_axes(ax, *labels[:2])
    legend(ax, 2)


def coefficient_paths(
    ax: Axes,
    values: ArrayLike,
    coefficients: ArrayLike,
    names: Sequence[object],
    chosen: float,
    labels: tuple[str, str],
) -> None:
    """``coefficients`` has a row for each of ``values``. The largest at ``chosen`` are named."""
    from matplotlib.collections import LineCollection

    x, paths = np.asarray(values, float), np.asarray(coefficients, float)
    peak = np.abs(paths).max(axis=0)
    at_chosen = np.abs(paths[np.abs(x - chosen).argmin()])
    ranked = np.lexsort((-peak, -at_chosen))
    ranked = ranked[peak[ranked] > 0]
    named, others = ranked[: len(PALETTE)], ranked[len(PALETTE) :]

    _path_axis(ax, np.asarray(values))
    ax.axhline(0, color=GREY, lw=0.6)
    texts = short_names([names[j] for j in named], 22)
    handles, marker = [], "o" if len(x) == 1 else ""
    for k, j in enumerate(named):
        dashes = "-" if k < 3 else "--"
        handles += ax.plot(x, paths[:, j], marker + dashes, color=PALETTE[k], lw=1.8, zorder=3)
    if len(others):
        lines = [np.column_stack([x, paths[:, j]]) for j in others]
        ax.add_collection(LineCollection(lines, colors=PALE, lw=0.7, rasterized=len(lines) > 50))
        handles += ax.plot([], [], color=PALE)
        texts.append(f"{len(others):,} more")
    handles.append(ax.axvline(chosen, color=GREY, ls=":"))
    texts.append("Chosen")
    ax.autoscale_view()
    named_legend(ax, handles, texts)
    label_axes(ax, *labels)


def _path_axis(ax: Axes, alphas: Floats) -> None:
    """Whole numbers of terms get a linear axis, and penalties usually a logarithmic one."""
    if alphas.dtype.kind in "iu":
        count_ticks(ax)
    elif alphas.max() < 20 * alphas.min():
        ax.locator_params(axis="x", nbins=5)
    elif alphas.min() > 0:
        ax.set_xscale("log")
    elif alphas.max() > 0:  # a penalty of zero has no logarithm
        ax.set_xscale("symlog", linthresh=10 ** np.floor(np.log10(alphas[alphas > 0].min())))


def selection_rates(ax: Axes, names: Sequence[object], rates: ArrayLike) -> None:
    """The share of splits that select each column, for the columns selected most often."""
    shares = np.asarray(rates, float)
    shown = np.argsort(-shares, kind="stable")[:MOST_NAMES]
    ax.barh(range(len(shown)), 100 * shares[shown], height=0.65, color=BLUE)
    name_rows(ax, [names[j] for j in shown])
    ax.set_xlim(0, 100)
    some = len(shown) < len(shares)
    side = f"Column (top {len(shown)} of {len(shares):,})" if some else "Column"
    label_axes(ax, "Splits that select the column (%)", side)
