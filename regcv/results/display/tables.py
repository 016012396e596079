"""The facts and tables about one result."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from regcv.formula.naming import counted, listed
from regcv.inference.overfit import OverfitTest
from regcv.report import Tabular, clipped, number, pvalue
from regcv.results.binary import BinaryResult
from regcv.results.display.phrases import capital, lacking, named, span
from regcv.results.display.subject import Subject
from regcv.results.display.view import Unavailable, attempt
from regcv.results.penalized import Penalized
from regcv.results.regression import RegressionResult
from regcv.results.result import Result

Lines = list[tuple[str, str]]  # of Facts

_RULES = {"min": "Minimum", "1se": "1-SE rule"}


def setting(subject: Subject, dropped: pd.Series[int], scheme: str) -> Lines:
    """The data and the splits, which compared models share."""
    result, job = subject.result, subject.job
    rows = f"{result.nobs:,} used"
    if lost := subject.rows_dropped:
        causes = listed(f"{name}: {count:,}" for name, count in dropped.items())
        rows += f", {lost:,} dropped for {lacking(job)}" + (f" ({causes})" if causes else "")
    seeded = subject.run.splits.random or job.method.tuning is not None
    pairs = [("Rows", rows), ("Scheme", scheme + f", seed {result.seed}" * seeded)]
    if job.weights is not None:
        pairs.append(("Weights", named(job.weights)))
    if isinstance(result, BinaryResult):
        called = f"predicted above a probability of {result.threshold:g}"
        pairs.append(("Positive class", f"{result.positive}, {called}"))
    return pairs


def model(subject: Subject) -> Lines:
    result, job, tuning = subject.result, subject.job, subject.tuning
    pairs = [("Formula", clipped(result.formula, 400))]
    if bool(job.absorb):
        levels = counted(len(subject.run.data.observations.keys["absorb"].labels), "level")
        pairs.append(("Absorbed", f"{named(job.absorb[0])}, {levels}"))
    if tuning is not None:
        if free := tuning.unpenalized:
            pairs.append(("Unpenalised", listed(free, 8)))
        if others := [f"{term}: {weight:g}" for term, weight in tuning.weights.items() if weight]:
            pairs.append(("Penalty weights", listed(others)))
        if not tuning.standardize:
            pairs.append(("Standardised", "no"))
    return pairs + setting(subject, result.dropped, result.scheme)


def errors(subject: Subject, nested: Subject | None, thorough: bool) -> Tabular:
    """Training, validation and baseline error, with the nested error of a tuned model."""

    def loss(value: float) -> dict[str, float]:
        return {"Log loss": value} if subject.binary else {"MSE": value, "RMSE": np.sqrt(value)}

    result, label = (
        subject.result,
        "Nested validation" if subject.run.nested is not None else "Validation",
    )
    if isinstance(result, Penalized):
        label = "At the chosen penalty (optimistic)"
    if subject.binary:
        names = {"Log loss": "log_loss", "Error rate": "error_rate", "Brier": "brier", "AUC": "auc"}
    else:
        names = {"MSE": "mse", "RMSE": "rmse", "R²": "r2"} | ({"MAE": "mae"} if thorough else {})
    rows = {"Training": loss(subject.train_loss), label: _measures(result, names)}
    if nested is not None:
        rows["Nested validation"] = _measures(nested.result, names)
    if subject.binary:
        rate = _measures(result, {"Error rate": "baseline_error_rate"})
        rows["Baseline (class shares)"] = loss(subject.baseline_loss) | rate
    else:
        rows["Baseline (training mean)"] = loss(subject.baseline_loss)
    return Tabular(pd.DataFrame(list(rows.values()), list(rows)).dropna(axis=1, how="all"))


def interval(subject: Subject, full: bool) -> str:
    if isinstance(found := subject.interval, Unavailable):
        return f"Not available. {found.reason}"
    text = f"{'nested ' * isinstance(subject.result, Penalized)}{subject.measure} {span(*found)}"
    if not subject.binary:
        text += f", RMSE {span(*np.sqrt(found))}"
    return f"{text}\nMethod: {found.method}" + f". {found.covers}" * full


def _measures(result: Result, names: dict[str, str]) -> dict[str, float]:
    """Those of some attributes that this result can give, by label."""
    found = {label: attempt(getattr, result, name) for label, name in names.items()}
    return {label: value for label, value in found.items() if not isinstance(value, Unavailable)}


def further_measures(subject: Subject, nested: bool) -> Lines:
    if not subject.binary:
        names = {"median absolute error": "median_ae", "usual SE of the MSE": "se"}
        names |= {} if subject.run.nested is not None else {"bias-adjusted MSE": "mse_adjusted"}
    else:
        names = {name: name for name in ("sensitivity", "specificity", "precision")} | {"F1": "f1"}
    found = {name: x for name, x in _measures(subject.result, names).items() if np.isfinite(x)}
    shown = "{:.3f}".format if subject.binary else number
    text = ", ".join(f"{name} {shown(x)}" for name, x in found.items())
    return [("Also, nested" if nested else "Also", text)] if found else []


def penalties(subject: Subject, result: Penalized[Any]) -> Tabular:
    """The penalty under each rule."""
    path = result.path.loc[[result.alpha_min, result.alpha_1se]].reset_index()
    path.columns = pd.Index(["alpha", capital(subject.measure), "SE", size_label(result)])
    names = [name + " (chosen)" * (rule == result.rule) for rule, name in _RULES.items()]
    return Tabular(path.set_axis(pd.Index(names, name="Penalty")))


def size_label(result: Penalized[Any]) -> str:
    ridge = not result.l1_ratio and isinstance(result, RegressionResult)
    return "Effective df" if ridge else "Non-zero columns"


def choices(subject: Subject, result: Penalized[Any]) -> Lines:
    tuning, pairs = subject.tuning, []
    assert tuning is not None
    if len(tuning.l1_ratios) > 1:
        pairs.append(("l1_ratio", f"{result.l1_ratio:g}, best of {listed(tuning.l1_ratios, 8)}"))
    elif 0 < result.l1_ratio < 1:
        pairs.append(("l1_ratio", f"{result.l1_ratio:g}"))
    if result.l1_ratio:
        chosen = result.selected
        count = subject.among_slopes(chosen)
        pairs.append(("Selected", f"{count}: {listed(chosen, 12)}" if chosen else count))
    return pairs


def outer_choices(nested: Subject, beside: bool) -> Lines:
    """The penalty that each outer split chose; of many splits, the range."""
    alphas, tuning = nested.result.splits["alpha"], nested.tuning
    assert tuning is not None
    text = ", ".join(f"{alpha:.3g}" for alpha in alphas[:12])
    if len(alphas) > 12:
        low, middle, high = alphas.quantile([0, 0.5, 1])
        text = f"{low:.3g} to {high:.3g}, median {middle:.3g}"
    first = ("Outer splits", nested.run.splits.description)
    if not beside:
        first = ("Rule", _RULES[tuning.selector.name])
    return [first, ("Outer penalties", text)]


def ratios(test: OverfitTest, full: bool) -> Lines:
    three = (
        f"{number(test.observed_ratio)} observed, {number(test.expected_ratio)} expected, "
        f"{number(test.theoretical_ratio)} textbook"
    )
    chances = pvalue(test.pvalue)
    # The second p-value can take seconds, and the verdict gives it wherever it matters.
    if full and not isinstance(given := attempt(lambda: test.pvalue_given_design), Unavailable):
        chances += f" ({pvalue(given)} given the design)"
    return [("Training / validation MSE", three), ("Overfitting test, p-value", chances)]
