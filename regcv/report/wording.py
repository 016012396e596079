"""How a call's data, splits and baselines are described, for one model or several."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

from regcv.data.data import Data
from regcv.formula.naming import counted, listed
from regcv.inference.overfit.wording import against, p_equals
from regcv.report.phrases import capital
from regcv.splits import Rolling, Splits
from regcv.validate.job import Job, column_names

Lines = list[tuple[str, str]]  # the (label, value) pairs of a `Facts`

DIEBOLD_MARIANO = (
    "We also give the test of Diebold and Mariano (1995), with the small-sample correction of "
    "Harvey, Leybourne and Newbold (1997)."
)


def specification(job: Job) -> str:
    """The formula, with any absorbed factors."""
    absorbed = ", ".join(map(_name, job.absorb))
    return job.formula.text + (f", absorbing {absorbed}" if absorbed else "")


def rows_used(job: Job, data: Data, dropped: Mapping[Any, int]) -> str:
    """The rows used and lost, and any weights. ``dropped`` counts those lost to each variable."""
    text = f"{data.n:,}" + (f" (counts: {_name(job.counts)})" if job.counts is not None else "")
    if data.rows_dropped:
        causes = listed(f"{name}: {count:,}" for name, count in dropped.items())
        text += f" used, {data.rows_dropped:,} dropped for {_why_dropped(job)}"
        text += f" ({causes})" if causes else ""
    return text if job.weights is None else f"{text}; weights: {_name(job.weights)}"


def weight_facts(job: Job) -> dict[str, str]:
    """The rows at the foot of a journal table that name the weights and counts, if any."""
    given = {"Weights": job.weights, "Frequency weights": job.counts}
    return {label: _name(value) for label, value in given.items() if value is not None}


def scheme(splits: Splits, seed: int, description: str = "") -> str:
    """The splits' own description, or another, with the seed if it matters."""
    return (description or splits.description) + f", seed {seed}" * splits.random


def new_cases(splits: Splits) -> str:
    """What the splits ask a model to predict."""
    if splits.kind == "rolling":
        return "later periods"
    return "new groups" if splits.grouped else "new rows"


def against_baseline(error: float, naive: float, p: float, measure: str, baseline: str) -> str:
    """Whether a model's ``error`` beats the ``naive`` one of ``baseline``. ``p`` may be NaN."""
    if abs(error - naive) <= 1e-9 * naive:
        return f"That is the error of {baseline}."
    size = f"its {measure} is {against(error / naive if naive else math.inf)} that of {baseline}"
    if math.isnan(p):
        return f"{capital(size)}."
    standing = "beats" if p <= 0.05 else "does not clearly beat"
    return (
        f"It {standing if error < naive else 'does not beat'} the baseline: {size} ({p_equals(p)})."
    )


def conditional_forecast(later: Sequence[str]) -> str:
    """A sentence on the regressors that are not yet known at the origin, if there are any."""
    text = f"This is a conditional forecast: it uses {listed(later)} from after the origin."
    return text if later else ""


def sample(job: Job, data: Data) -> str:
    """Such as "48 observations, after dropping 3 rows with missing values"."""
    dropped = f", after dropping {counted(data.rows_dropped, 'row')} with "
    return counted(data.n, "observation") + (
        dropped + _why_dropped(job) if data.rows_dropped else ""
    )


def weighting(job: Job) -> str:
    """The sentences of a methods paragraph on weights and counts, if there are any."""
    weights = f"Fits and errors were weighted{naming('by', job.weights)}."
    counts = f"Each row stood for a number of observations{naming('given by', job.counts)}."
    given = [(job.weights, weights), (job.counts, counts)]
    return " ".join(text for value, text in given if value is not None)


def cross_validation(splits: Splits, seed: int) -> str:
    """The splits in words that complete "The error was estimated by ..."."""
    if isinstance(rolling := splits.scheme, Rolling):
        past = (
            f"the latest {counted(rolling.window, 'period')}" if rolling.window else "all periods"
        )
        return (
            f"rolling-origin validation{naming('over', rolling.time)}: at each of "
            f"{counted(len(splits), 'origin')}, a fit to {past} up to the origin predicted "
            f"{counted(rolling.horizon, 'period')} ahead"
        )
    head, *details = splits.description.split(", ")
    name = "cross-validation"
    if head.endswith(("-fold", "-out")):
        name = f"{head} {name}"
    else:
        details.insert(0, head)
    details += [f"random seed {seed}"] * splits.random
    return f"{name} ({', '.join(details)})" if details else name


def naming(word: str, given: object) -> str:
    """Such as " by w" for a column's name, and nothing for values that were given row by row."""
    return "".join(f" {word} {name}" for name in column_names(given))


def _name(given: object) -> str:
    return str(given) if column_names(given) else "values given row by row"


def _why_dropped(job: Job) -> str:
    zeros = [" or zero weight"] * (job.weights is not None or job.counts is not None)
    return "".join(["missing values", *zeros])
