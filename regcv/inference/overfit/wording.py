"""The verdict in plain words."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np

from regcv.validate.run import Run
from regcv.validate.scores import Status

if TYPE_CHECKING:
    from regcv.inference.overfit.result import OverfitTest

_WEIGHTS = {
    None: "",
    "survey": " with survey weights",
    "precision": " with precision weights",
    "mixed": " with these weights",
}
_BLIND = "The test cannot see useless regressors, or terms chosen by looking at all the rows"


def verdict(test: OverfitTest, run: Run) -> tuple[str, ...]:
    if math.isnan(test.observed_ratio):
        return (
            "The model fits training and held-out rows exactly, so there is no error to compare.",
            "Unless the data are free of noise, a regressor contains the response: find it with "
            "drop_terms().",
        )
    return _optimism(test), _gap(test, run), _baseline(test, run)


def _percent(share: float) -> str:
    size = abs(100 * share)
    return f"{size:.0f}%" if size >= 9.5 else f"{size:.1f}%" if size >= 0.05 else "under 0.1%"


def against(ratio: float) -> str:
    """How one error compares with another, as the words that go between them."""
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
    return "p < 0.001" if pvalue < 0.001 else f"p = {pvalue:.{3 if pvalue < 0.1 else 2}f}"


def _optimism(test: OverfitTest) -> str:
    observed = test.validation_mse / test.train_mse if test.train_mse else math.inf
    model = f"{test.p + 1:,.0f} coefficient{'s' * (round(test.p) > 0)} on {test.n:,.0f} rows"
    weights = _WEIGHTS[test.weights]
    return (
        f"Validation error is {against(observed)} training error. For a correct model of {model}"
        f"{weights}, theory expects {against(1 / test.expected_ratio)}."
    )


def _gap(test: OverfitTest, run: Run) -> str:
    size = f"validation error is {against(1 + test.excess)} what theory predicts"
    size += f" ({p_equals(test.pvalue)})"
    if test.overfit:
        return f"Overfit: {size}. {_cause(test, run)}"
    if test.pvalue <= test.level and test.excess > 0:
        return (
            f"The gap exceeds theory, but by less than the {_percent(test.tolerance)} "
            f"tolerance: {size}."
        )
    if test.excess > max(test.tolerance, 0.1):
        return f"Inconclusive: {size}, which chance could explain with this few rows."
    return f"The gap is within theory: {size}."


def _cause(test: OverfitTest, run: Run) -> str:
    given = f"{p_equals(test.pvalue_given_design)} given the design"
    if test.pvalue_given_design > test.level:
        return (
            f"The design explains it ({given}): the model is too flexible for these rows, or a few "
            "of high leverage force it to extrapolate. See worst_rows."
        )
    suspects, worst = "outliers, unequal variance, dependence or a break", test.worst_rows.iloc[0]
    if np.any(run.scores.status & Status.UNSEEN_LEVEL):
        suspects = "levels unseen in training, outliers or unequal variance"
    elif worst.share > 0.5 and worst.leverage > 0.5:
        suspects = f"one row of high leverage, which has {_percent(worst.share)} of the error"
    elif run.splits.kind == "rolling":
        suspects = "a break or drift over time, serial correlation or outliers"
    elif run.splits.grouped:
        suspects = "effects shared within groups, outliers or unequal variance"
    return f"The design does not explain it ({given}): look for {suspects}. See worst_rows."


def _baseline(test: OverfitTest, run: Run) -> str:
    if test.p == 0 and run.data.recipe.constant is not None:
        return "The model is the baseline, the training mean. Use compare to try it against others."
    ratio = test.validation_mse / test.baseline_mse if test.baseline_mse else math.inf
    standing = "beats" if ratio < 1 else "does not beat"
    return (
        f"The model {standing} the baseline: its error is {against(ratio)} that of the training "
        f"mean. {_BLIND}: try drop_terms() and compare."
    )
