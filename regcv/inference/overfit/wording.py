"""The sentences of the verdict, and two phrases that summaries and reports use as well."""

from __future__ import annotations

import math
from typing import NamedTuple


class Verdict(NamedTuple):
    """What the test found, for any reader, and what to do about it in Python."""

    finding: str
    advice: str


def _percent(share: float) -> str:
    size = abs(100 * share)
    return f"{size:.0f}%" if size >= 9.5 else f"{size:.1f}%" if size >= 0.05 else "under 0.1%"


def against(ratio: float) -> str:
    """Put the ratio of two errors into the words that go between them, such as "25% above"."""
    if ratio == math.inf:
        return "infinitely above"
    if ratio >= 2:
        times = (
            f"{ratio:.1f}" if ratio < 100 else f"{ratio:,.0f}" if ratio < 1e6 else f"{ratio:.1e}"
        )
        return f"{times} times"
    if ratio < 0.005:
        return "over 99% below"
    return f"{_percent(ratio - 1)} {'above' if ratio >= 1 else 'below'}"


def p_equals(pvalue: float) -> str:
    """Write a p-value as it stands in a sentence: "p = 0.031" or "p < 0.001"."""
    return "p < 0.001" if pvalue < 0.001 else f"p = {pvalue:.{3 if pvalue < 0.1 else 2}f}"


EXACT_FIT = Verdict(
    "The model fits training and held-out rows exactly, so there is no error to compare.",
    "Unless the data are free of noise, a regressor contains the response: find it with "
    "drop_terms().",
)


def _excess(excess: float, pvalue: float) -> str:
    return f"validation error is {against(1 + excess)} what theory predicts ({p_equals(pvalue)})"


def too_flexible(excess: float, pvalue: float) -> Verdict:
    return Verdict(
        f"Overfit: the model is too flexible for these rows. Its {_excess(excess, pvalue)}.",
        "Use fewer terms or cv_ridge, and see worst_rows for where it fails.",
    )


def gains_from_shrinkage(gain: float) -> Verdict:
    return Verdict(
        "The model would gain from shrinkage: ridge regression lowers its validation error by "
        f"{_percent(min(gain, 0.99))}.",
        "Use cv_ridge or cv_lasso, or fewer terms.",
    )


def irregular_errors(excess: float, pvalue: float, causes: str) -> Verdict:
    return Verdict(
        f"The errors are irregular: {_excess(excess, pvalue)}, and shrinkage would do little about "
        f"it. The usual causes are {causes}.",
        "See worst_rows for where the model fails.",
    )


def in_line(gap: str, has_terms: bool) -> Verdict:
    """Return the verdict of no overfitting. `gap` is from `within_chance` or `within_tolerance`."""
    return Verdict(
        f"The model is in line with theory: {gap}.",
        "Some terms may still be useless: check them with drop_terms()."
        if has_terms
        else "Use compare to try it against models with regressors.",
    )


def within_chance(ratio: float, pvalue: float, setting: str) -> str:
    """Return a clause saying that the gap between the errors is no more than chance.

    `ratio` is validation over training error, and `setting` is a phrase like " with these groups".
    """
    if ratio <= 1:
        return "validation error is no higher than training error"
    return (
        f"validation error is {against(ratio)} training error, which is not unusual for a correct "
        f"model of this size{setting} ({p_equals(pvalue)})"
    )


def within_tolerance(tolerance: float) -> str:
    return f"validation error is within the tolerance, {_percent(tolerance)}, of its prediction"
