"""The finding that opens a report."""

from __future__ import annotations

import math
from collections.abc import Hashable

from regcv.inference.overfit import OverfitTest
from regcv.inference.overfit.wording import against, p_equals
from regcv.report import clipped, number
from regcv.results.binary import BinaryResult
from regcv.results.comparison import Comparison
from regcv.results.display.phrases import capital, loss_and_baseline, percent, span
from regcv.results.display.subject import Subject
from regcv.results.display.view import Unavailable, attempt
from regcv.results.penalized import Penalized


def of_result(subject: Subject) -> str:
    """How well the model predicts, against what, and what the test or the tuning showed."""
    result, honest, test = subject.result, subject.honest, subject.test
    judged = subject if isinstance(honest, Unavailable) else honest
    run, binary = judged.run, judged.binary
    units = "new groups" if run.splits.grouped else "new rows"
    units = "later periods" if run.splits.kind == "rolling" else units
    scale = float if binary else math.sqrt
    error, baseline = scale(judged.loss), scale(judged.baseline_loss)
    model = "the model" if subject.tuning is None else "the tuned model"
    text = (
        f"On {units}, {model} predicts {run.data.recipe.response} with "
        f"{'a log loss' if binary else 'an RMSE'} of {number(error)}"
    )
    if isinstance(honest, Unavailable):
        text += " (optimistic, as the same rows chose the penalty)"
    elif not isinstance(found := subject.interval, Unavailable):
        text += f" (95% interval {span(scale(found.low), scale(found.high))})"
    naive = f"the {loss_and_baseline(binary)[1]}"
    if error < baseline * (1 - 1e-9):
        text += f", against {number(baseline)} for predicting {naive}."
    else:
        text += f". That is no better than predicting {naive} ({number(baseline)})."
    if isinstance(classifier := judged.result, BinaryResult):
        rates = attempt(lambda: (classifier.error_rate, classifier.baseline_error_rate))
        if not isinstance(rates, Unavailable):
            text += (
                f" It puts {percent(rates[0])} of rows in the wrong class, against "
                f"{percent(rates[1])} for the majority class."
            )
    if isinstance(result, Penalized):
        text += f" The chosen penalty is {number(result.alpha)}"
        kept = subject.among_slopes(result.selected)
        text += f", which keeps {kept}." if result.l1_ratio else "."
    if isinstance(test, OverfitTest) and not math.isnan(test.observed_ratio):
        verdict = "It overfits" if test.overfit else "The overfitting test does not flag it"
        text += (
            f" {verdict}: validation MSE is {against(1 + test.excess)} what theory predicts from "
            f"training MSE ({p_equals(test.pvalue)})."
        )
    return text


def of_comparison(comparison: Comparison, measure: str) -> str:
    """The best model against the baseline and against its closest rival."""
    best, simplest, table = comparison.best, comparison.simplest, comparison.table
    rows, error = table.to_dict("index"), comparison.measure
    text = (
        f"{capital(_quoted(best))} predicts {comparison.response} best: "
        f"{measure} {number(rows[best][error])}, against "
        f"{number(rows[comparison.baseline][error])} for the baseline."
    )
    ranked = table.sort_values(error, kind="stable").index
    rivals = [name for name in ranked if name not in (best, comparison.baseline)]
    if rivals and math.isfinite((row := rows[rivals[0]])["low"]):
        text += (
            f" The next, {_quoted(rivals[0])}, is "
            f"{'clearly' if row['low'] > 0 else 'not clearly'} worse: the difference is "
            f"{number(row['difference'])} (95% interval {span(row['low'], row['high'])}, "
            f"{p_equals(row['pvalue'])})."
        )
    if simplest != best:
        text += f" The simplest model within one standard error is {_quoted(simplest)}."
    return text


def _quoted(name: Hashable) -> str:
    return f"model {name}" if isinstance(name, int) else f'"{clipped(str(name), 100)}"'
