"""The look that all plots share. It is set on each Axes, never on matplotlib itself."""

from __future__ import annotations

import textwrap
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from regcv.arrays import Floats
from regcv.report.phrases import label

if TYPE_CHECKING:
    from matplotlib.artist import Artist
    from matplotlib.axes import Axes

# Okabe and Ito's palette, which stays distinct under every common colour blindness.
BLUE, ORANGE, GREEN, RED = "#0072B2", "#E69F00", "#009E73", "#D55E00"
PALETTE = (BLUE, ORANGE, GREEN, RED, "#CC79A7", "#56B4E9")
GREY, PALE, PALE_BLUE = "#666666", "#C8C8C8", "#A5CFEA"
SMALL = 9  # points
MOST_NAMES = 20  # that fit down the side of a plot


def _literal(text: str) -> str:
    """Escape dollar signs, which would start maths mode, and drop characters that SVG forbids."""
    shown = "".join(c if c.isprintable() or c == "\n" else " " for c in text)
    return shown.replace("$", r"\$")


def short_names(names: Iterable[object], limit: int = 28) -> list[str]:
    """Escape names for drawing, and shorten long ones in a way that keeps them distinct."""
    texts = [label(name) for name in names]

    def cut(head: int) -> list[str]:
        tail = limit - 1 - head
        return [t if len(t) <= limit else f"{t[:head]}…{t[len(t) - tail :]}" for t in texts]

    heads = sorted(range(limit), key=lambda head: abs(head - limit // 2))
    shortened = max(map(cut, heads), key=lambda cuts: len(set(cuts)))
    if len(set(shortened)) < len(set(texts)):
        shortened = [f"{text} ({i})" for i, text in enumerate(shortened, start=1)]
    return [_literal(text) for text in shortened]


def label_axes(ax: Axes, x: str, y: str) -> None:
    """Label both axes, and hide the top and right sides of the frame."""
    ax.set_xlabel(short_names([x], 60)[0])
    ax.set_ylabel(short_names([y], 44)[0])
    ax.spines[["top", "right"]].set_visible(False)


def name_rows(ax: Axes, names: Sequence[object]) -> None:
    """Put ``names`` down the side, the first at the top and at y = 0."""
    texts = short_names(names)
    if len(texts) > MOST_NAMES // 2:  # no room for a second line
        texts = [text.replace("\n", "↵") for text in texts]
    else:  # a formula reads better wrapped at its spaces than cut
        wrapped = [
            textwrap.fill(text, 26, break_long_words=False) if len(text) > 28 else text
            for text in short_names(names, 48)
        ]
        if all(len(line) <= 28 for text in wrapped for line in text.splitlines()):
            texts = wrapped
    ax.set_yticks(range(len(texts)), texts, fontsize=SMALL)
    ax.set_ylim(max(len(names), 1) - 0.4, -0.6)
    ax.tick_params(axis="y", length=0)
    ax.grid(axis="y", color=PALE, alpha=0.4, linewidth=0.6)
    ax.set_axisbelow(True)


def number_points(ax: Axes, x: Floats, y: Floats, names: Sequence[object]) -> None:
    """Number the first points, and list their names to the right of the plot.

    Points that nearly coincide share one label, such as "2, 3".
    """
    texts = short_names(names[: MOST_NAMES // 2 + 2], 24)
    ax.autoscale_view()
    shares = (ax.transScale + ax.transLimits).transform(np.column_stack([x, y]))  # of each axis
    labels: dict[int, list[str]] = {}
    for i in np.flatnonzero(np.isfinite(shares[: len(texts)]).all(axis=1)):
        near = [j for j in labels if np.abs(shares[i] - shares[j]).max() < 0.05]
        labels.setdefault(near[0] if near else int(i), []).append(str(i + 1))
    for j, ranks in labels.items():
        ax.annotate(", ".join(ranks), (x[j], y[j]), (5, 4), textcoords="offset points", size=SMALL)
    key = "\n".join(f"{rank}  {text}" for rank, text in enumerate(texts, start=1))
    ax.text(1.03, 1, key, transform=ax.transAxes, va="top", size=SMALL, linespacing=1.5)


def count_ticks(ax: Axes) -> None:
    """Tick whole numbers only, written out in full."""
    from matplotlib.ticker import MaxNLocator

    axis = ax.xaxis
    axis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1, steps=[1, 2, 5, 10]))
    axis.set_major_formatter(lambda x, _: f"{x:z,.0f}" if abs(x) >= 1e4 else f"{x:z.0f}")


def axis_positions(index: pd.Index) -> NDArray[Any]:
    """Where labels go on an axis: at their dates or numbers, or else at 1, 2, 3 and so on."""
    if isinstance(index, pd.PeriodIndex):
        index = index.to_timestamp()
    if isinstance(index, pd.DatetimeIndex):
        index = index.tz_localize(None)
    return index.to_numpy() if index.dtype.kind in "iufM" else np.arange(1, len(index) + 1)


def tick_positions(ax: Axes, x: NDArray[Any]) -> None:
    """Choose ticks for the horizontal axis that suit the output of `axis_positions`."""
    from matplotlib.dates import AutoDateLocator, ConciseDateFormatter

    if x.dtype.kind == "M":
        dates = AutoDateLocator(minticks=3, maxticks=8)  # type: ignore[no-untyped-call]
        ax.xaxis.set_major_locator(dates)
        ax.xaxis.set_major_formatter(ConciseDateFormatter(dates))  # type: ignore[no-untyped-call]
    elif np.array_equal(x, np.round(x)):
        count_ticks(ax)


def error_scale(errors: Floats) -> Literal["linear", "log"]:
    """Choose a log scale when a few huge errors would flatten the rest on a linear one."""
    finite = errors[np.isfinite(errors)]
    if not finite.size or finite.min() <= 0:
        return "linear"
    # Single rows' errors come close to zero, and a log scale would show little else.
    quartile = np.quantile(finite, 0.25)
    enough = 30 if finite.min() > quartile / 10 else 1000
    return "log" if finite.max() > enough * quartile else "linear"


def named_legend(ax: Axes, handles: Sequence[Artist], texts: Sequence[str]) -> None:
    """A legend of the user's own names, to the right of the plot."""
    key = ax.legend(
        handles,
        ["name"] * len(handles),
        loc="upper left",
        bbox_to_anchor=(1, 1),
        fontsize=SMALL,
        frameon=False,
    )
    for entry, text in zip(key.get_texts(), texts, strict=True):
        entry.set_text(text)  # afterwards, as legend() may drop a name that starts with "_"


def legend(ax: Axes, columns: int, handles: Sequence[Artist] = ()) -> None:
    """A legend along the top, in room made for it above the data."""
    handles = handles or ax.get_legend_handles_labels()[0]
    rows = -(-len(handles) // columns)
    scale = ax.yaxis.get_transform()
    bottom, top = scale.transform(np.array(ax.get_ylim()))
    top += (top - bottom) * (0.05 + 0.08 * rows)
    ax.set_ylim(*scale.inverted().transform(np.array([bottom, top])))
    ax.legend(
        handles=handles,
        loc="upper center",
        ncols=columns,
        fontsize=SMALL,
        edgecolor=PALE,  # or its markers could pass for data
        borderaxespad=0.3,
        columnspacing=1.2,
    )
