"""How well one model predicts, and whether it overfits."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from regcv.errors import RegcvError
from regcv.report.figures.style import BLUE, ORANGE, PALE, PALE_BLUE, RED, label_axes, legend

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_POINTS = 5_000


def predictions(ax: Axes, observed: ArrayLike, predicted: ArrayLike, response: str = "") -> None:
    """Observed values against held-out predictions. Many rows are counted in cells."""
    from matplotlib.colors import LinearSegmentedColormap, LogNorm

    x, y = np.asarray(predicted, float), np.asarray(observed, float)
    validated = np.isfinite(x) & np.isfinite(y)
    x, y = x[validated], y[validated]
    if len(x) <= _MOST_POINTS:
        size, alpha = (20, 0.7) if len(x) <= 500 else (7, 0.35)
        ax.scatter(x, y, size, BLUE, alpha=alpha, linewidths=0, rasterized=len(x) > 500)
    else:
        # The palest shade is still dark enough to show a lone outlier.
        shades = LinearSegmentedColormap.from_list("rows", [PALE_BLUE, BLUE, "#04213A"])
        cells = ax.hexbin(
            x, y, gridsize=60, mincnt=1, cmap=shades, norm=LogNorm(vmin=1), lw=0.2, rasterized=True
        )
        bar = ax.inset_axes((1.02, 0, 0.03, 1))
        ax.figure.colorbar(cells, cax=bar, label="Rows", format="{x:,.0f}")
        bar.minorticks_off()
    middle = float(np.median(x)) if len(x) else 0.0
    ax.axline((middle, middle), slope=1, color=RED, lw=1.2, ls="--", label="Perfect prediction")
    ax.locator_params(axis="x", nbins=6)
    legend(ax, 1)
    label_axes(ax, "Held-out prediction", f"Observed {response}".rstrip())


def null_ratio(
    ax: Axes, draws: ArrayLike, observed: float, expected: float, textbook: float
) -> None:
    """The observed ratio of training to validation error, among ``draws`` from its null."""
    null = np.asarray(draws, float)
    null = null[np.isfinite(null)]
    if not len(null):
        raise RegcvError("The ratio has no null distribution to draw. Choose another kind of plot.")
    low, high = np.quantile(null, [0.0005, 0.9995])
    span = high - low or 1.0
    counts, edges = np.histogram(null, 40, (low, low + span))
    shares = 100 * counts / len(null)
    ax.stairs(shares, edges, fill=True, color=PALE, label="If the model is correct")

    decimals = int(np.clip(2 - np.floor(np.log10(span)), 3, 8))
    top = 1.05 * shares.max()
    for name, ratio, colour, dashes in [
        ("Observed", observed, RED, "-"),
        ("Expected", expected, BLUE, "--"),
        ("Textbook", textbook, ORANGE, ":"),
    ]:
        if not np.isfinite(ratio):
            continue
        text = f"{name} {ratio:.{decimals}f}" if ratio >= 0.001 else f"{name} {ratio:.2g}"
        # An axis that reached a far ratio would squeeze the distribution into a line.
        at = float(np.clip(ratio, low - 2 * span, high + 2 * span))
        if at == ratio:
            ax.plot([at, at], [0, top], color=colour, ls=dashes, lw=2, label=text)
        else:
            at = low - span / 2 if ratio < low else high + span / 2
            arrow = "<" if ratio < low else ">"
            height = top * (0.5 if name == "Observed" else 0.3 if name == "Expected" else 0.1)
            ax.plot(at, height, arrow, color=colour, ms=10, label=f"{text} (off the scale)")
    ax.set_ylim(0, top)
    ax.locator_params(axis="x", nbins=5)
    ax.ticklabel_format(axis="x", useOffset=False)
    label_axes(ax, "Training error / validation error", "Share of data sets (%)")
    legend(ax, 2)
