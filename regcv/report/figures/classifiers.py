"""Plots for a binary response."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from regcv.measures import wilson
from regcv.report.digits import numbers
from regcv.report.figures.style import (
    BLUE,
    GREY,
    SMALL,
    label_axes,
    legend,
    number_points,
    short_names,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_BUBBLE_AREA = 700  # square points, for the largest SD


def roc(ax: Axes, fpr: ArrayLike, tpr: ArrayLike, auc: float) -> None:
    """The ROC curve of all held-out probabilities.

    ``auc`` compares rows within a fold only, so it can differ from the area under this curve.
    """
    x, y = np.asarray(fpr, float), np.asarray(tpr, float)
    # Keep about 2,000 points. As x + y only grows along the curve, no visible corner is lost.
    moves = np.diff(np.floor(1000 * (x + y)), prepend=np.nan, append=np.nan) != 0
    corners = moves[:-1] | moves[1:]
    ax.plot(
        x[corners], y[corners], color=BLUE, lw=1.8, label=f"Held out; AUC within folds {auc:.3f}"
    )
    ax.plot([0, 1], [0, 1], "--", color=GREY, lw=1, label="Chance")
    ax.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02), aspect="equal")
    ax.legend(loc="lower right", fontsize=SMALL, frameon=False)
    label_axes(ax, "False-positive rate", "True-positive rate")


def calibration(ax: Axes, y: ArrayLike, probability: ArrayLike, weights: ArrayLike) -> None:
    """The share of positives against the mean probability, in bins of about equal size."""
    outcome, p, w = (np.asarray(v, float) for v in (y, probability, weights))
    validated = np.isfinite(p) & (w > 0)
    outcome, p, w = outcome[validated], p[validated], w[validated]
    count = int(np.clip(len(p) // 20, 2, 10))
    bins = np.searchsorted(np.quantile(p, np.arange(1, count) / count), p)
    sums = np.array([np.bincount(bins, v) for v in (w, w * w, w * p, w * outcome)])
    total, squares, predicted, positives = sums[:, sums[0] > 0]
    x, share = predicted / total, positives / total

    low, high = wilson(share, 1.96**2 * squares / total**2)  # on Kish's effective number of rows
    ax.plot(x, share, "o-", color=BLUE, ms=5, lw=1, label="Bins of rows, with 95% intervals")
    ax.vlines(x, low, high, color=BLUE, lw=1)
    top = min(1, 1.05 * max(x.max(), high.max()))  # rare outcomes fill the plot too
    ax.plot([0, top], [0, top], "--", color=GREY, lw=1, label="Perfect calibration")
    label_axes(ax, "Held-out probability", "Observed share of positives")
    legend(ax, 2)
    ax.set_yticks(
        [tick for tick in np.round(ax.get_yticks(), 12) if 0 <= tick <= min(1, ax.get_ylim()[1])]
    )


def confusion(ax: Axes, counts: ArrayLike, classes: Sequence[object]) -> None:
    """Counts with observed classes in rows and predicted in columns, shaded by share of row."""
    table = np.asarray(counts, float)
    totals = table.sum(axis=1, keepdims=True)
    shares = table / np.where(totals > 0, totals, 1)
    edges = np.arange(len(table) + 1) - 0.5
    ax.pcolormesh(edges, edges, shares, cmap="Blues", vmin=0, vmax=1, edgecolors="white", lw=2)
    for (i, j), text in zip(np.ndindex(table.shape), numbers(list(table.flat)), strict=True):
        ink = "white" if shares[i, j] > 0.6 else "black"
        ax.text(j, i, f"{text}\n{shares[i, j]:.1%} of row", ha="center", va="center", color=ink)
    names = short_names(classes, 18)
    ax.set_xticks(range(len(names)), names)
    ax.set_yticks(range(len(names)), names)
    ax.set_ylim(edges[-1], edges[0])
    ax.tick_params(length=0)
    label_axes(ax, "Predicted", "Observed")
    ax.spines[:].set_visible(False)


def accuracy_bubbles(
    ax: Axes,
    names: Sequence[object],
    accuracy: ArrayLike,
    false_negative_rate: ArrayLike,
    accuracy_sd: ArrayLike,
) -> None:
    """Accuracy against false-negative rate, with areas in proportion to the SD of accuracy."""
    y, x, sd = (np.asarray(v, float) for v in (accuracy, false_negative_rate, accuracy_sd))
    sd = np.nan_to_num(sd)
    areas = _BUBBLE_AREA * sd / (sd.max() or 1)
    ax.scatter(x, y, areas, BLUE, alpha=0.3, edgecolors=BLUE)
    ax.plot(x, y, ".", color=BLUE, ms=4)
    ax.margins(0.18)
    ax.locator_params(axis="x", nbins=6)
    label_axes(ax, "False-negative rate", "Accuracy")
    if sd.any():
        ax.set_title(f"Area shows the SD of accuracy, at most {sd.max():.2g}", fontsize=SMALL)
    order = np.argsort(-y, kind="stable")
    number_points(ax, x[order], y[order], [names[i] for i in order])
