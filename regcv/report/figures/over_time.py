"""Plots of forecasts over time."""

from __future__ import annotations

from typing import TYPE_CHECKING

import pandas as pd

from regcv.report.figures.style import (
    BLUE,
    GREY,
    PALETTE,
    axis_positions,
    label_axes,
    legend,
    named_legend,
    short_names,
    tick_positions,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def forecasts(
    ax: Axes, observed: pd.Series[float], predicted: pd.Series[float], ylabel: str
) -> None:
    """Outcomes and their forecasts. Both are indexed by the period that is forecast."""
    x, marker = axis_positions(observed.index), "o" if len(observed) <= 30 else ""
    ax.plot(x, observed.to_numpy(), marker + "-", color="black", lw=1.2, ms=3, label="Outcome")
    ax.plot(x, predicted.to_numpy(), marker + "--", color=BLUE, lw=1.4, ms=3, label="Forecast")
    tick_positions(ax, x)
    label_axes(ax, str(observed.index.name or "Period"), ylabel)
    legend(ax, 2)


def cumulative_loss(ax: Axes, differences: pd.DataFrame, ylabel: str) -> None:
    """The running total of each column of ``differences``, which is indexed by period.

    Only the first six columns are drawn.
    """
    x, totals = axis_positions(differences.index), differences.iloc[:, : len(PALETTE)].cumsum()
    ax.axhline(0, color=GREY, lw=0.8)
    lines = [
        ax.plot(x, total, "-" if k < 3 else "--", color=PALETTE[k], marker="o" * (len(x) == 1))[0]
        for k, total in enumerate(totals.to_numpy().T)
    ]
    tick_positions(ax, x)
    label_axes(ax, str(differences.index.name or "Period"), ylabel)
    named_legend(ax, lines, short_names(totals.columns, 22))
