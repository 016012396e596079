"""The methods paragraph of a report, in words that a paper could use."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from importlib.metadata import version

from regcv.formula.naming import counted, listed
from regcv.inference.overfit import OverfitTest
from regcv.model.method import Tuning
from regcv.results.binary import BinaryResult
from regcv.results.comparison import Comparison
from regcv.results.display.phrases import lacking, loss_and_baseline
from regcv.results.display.subject import Subject
from regcv.results.display.view import Unavailable
from regcv.splits import Rolling, Splits
from regcv.validate.job import Job, column_names

_RULES = {
    "min": "the penalty with the least validation error",
    "1se": "the largest penalty within one standard error of the least validation error",
}


def of_result(subject: Subject) -> str:
    result, job, method = subject.result, subject.job, subject.job.method
    estimator = "least squares" if method.name == "OLS" else method.name
    terms = [":".join(term) for term in job.formula.terms]
    extras = ["fixed effects" + _naming("for", job.absorb and job.absorb[0])] * (bool(job.absorb))
    extras += ["no intercept"] * (not job.formula.intercept and not job.absorb)
    sentences = [
        f"We regressed {job.formula.response} on {listed(terms, 15) or 'a constant'}"
        f"{' with ' * bool(extras)}{' and '.join(extras)} by {estimator}, "
        f"using {_sample(subject)}.",
        _weighting(job),
    ]
    pooled, naive = loss_and_baseline(subject.binary)
    if subject.tuning is None:
        sentences.append(
            f"Prediction error was estimated by {_validation(job, subject.run.splits)}."
        )
    else:
        sentences += _tuning(subject, subject.tuning)
    sentences.append(
        f"We report the {pooled} over all held-out predictions, beside that of predicting each "
        f"training set's {naive}."
    )
    if isinstance(result, BinaryResult):
        sentences.append(
            f"An observation was classed as {result.positive} when its probability exceeded "
            f"{result.threshold:g}."
        )
    if not isinstance(found := subject.interval, Unavailable):
        source = "; after Bates, Hastie and Tibshirani, 2023" * found.method.startswith("nested")
        covers = found.covers.removeprefix("It ")
        sentences.append(f"The 95% interval ({found.method}{source}) {covers}")
    if isinstance(subject.test, OverfitTest):
        sentences.append(
            "To test for overfitting, the ratio of training to validation error was compared "
            "with its distribution for a correctly specified model of the same size with "
            "Gaussian regressors and errors."
        )
    if not isinstance(subject.robust, Unavailable):
        sentences.append(f"Standard errors are {subject.robust[1]}.")
    return _paragraph(sentences)


def of_comparison(comparison: Comparison, models: Sequence[Subject], judged: Subject) -> str:
    """`judged` is any model on the common splits."""
    job, response = judged.job, comparison.response
    tuned = any(model.tuning for model in models)
    logged = any(model.job.formula.logged == response for model in models)
    loss, naive = loss_and_baseline(judged.binary)
    sentences = [
        f"We compared {counted(len(models), 'model')} of {response} on the same "
        f"{_sample(judged)}, and on the same splits.",
        f"Prediction error was the {loss} in {_validation(job, judged.run.splits)}.",
        _weighting(job),
        "Penalties were chosen again within each training set." * tuned,
        "Predictions of the logarithm were converted back with Duan's smearing factor, "
        "estimated in each training set." * logged,
        f"The baseline predicted each training set's {naive}.",
        f"Each model was set against the best by a {comparison.method}, with no adjustment "
        "for the number of comparisons.",
    ]
    return _paragraph(sentences)


def _paragraph(sentences: Iterable[str]) -> str:
    software = f"Computations used regcv {version('regcv')} for Python."
    return " ".join(filter(None, [*sentences, software]))


def _sample(subject: Subject) -> str:
    lost = subject.rows_dropped
    dropped = f", after dropping {lost:,} with {lacking(subject.job)}" if lost else ""
    return counted(subject.result.nobs, "observation") + dropped


def _naming(word: str, given: object) -> str:
    """Such as " by w" for a column's name, and nothing for values that were given row by row."""
    return "".join(f" {word} {name}" for name in column_names(given))


def _weighting(job: Job) -> str:
    weighted = f"Fits and errors were weighted{_naming('by', job.weights)}."
    return "" if job.weights is None else weighted


def _validation(job: Job, splits: Splits) -> str:
    """Some splits, as the end of a sentence."""
    if isinstance(scheme := splits.scheme, Rolling):
        past = f"the latest {counted(scheme.window, 'period')}" if scheme.window else "all periods"
        return (
            f"rolling-origin validation{_naming('over', scheme.time)}: at each of "
            f"{counted(len(splits), 'origin')}, a fit to {past} up to the origin predicted "
            f"{counted(scheme.horizon, 'period')} ahead"
        )
    head, *details = splits.description.split(", ")
    name = "cross-validation"
    if head.endswith(("-fold", "-out")):
        name = f"{head} {name}"
    else:
        details.insert(0, head)
    details += [f"random seed {job.seed}"] * splits.random
    return f"{name} ({', '.join(details)})" if details else name


def _tuning(subject: Subject, tuning: Tuning) -> list[str]:
    job, run, honest = subject.job, subject.run, subject.honest
    free = tuning.unpenalized
    inner = job.splits(run.data) if run.nested is not None else run.splits
    sentences = [
        "Regressors were standardised within each training set." * tuning.standardize,
        f"The penalty did not apply to {listed(free, 10)}." * bool(free),
        "Penalty weights came from a first-stage fit to each training set." * tuning.adaptive,
        "The selected columns were refitted without a penalty in each split." * tuning.post,
        f"We took {_RULES[tuning.selector.name]} in {_validation(job, inner)}.",
    ]
    if len(tuning.l1_ratios) > 1:
        ratios = listed(tuning.l1_ratios, 10)
        sentences.append(f"The lasso's share of the penalty was chosen with it, from {ratios}.")
    elif 0 < tuning.l1_ratios[0] < 1:
        sentences.append(f"The lasso's share of the penalty was {tuning.l1_ratios[0]:g}.")
    if isinstance(honest, Unavailable):
        return [*sentences, "The same splits gave the error, which is therefore optimistic."]
    outer = _validation(job, honest.run.splits)
    return [
        *sentences,
        "As the error at a chosen penalty is optimistic, prediction error was estimated by "
        f"repeating that choice in each training set of an outer {outer}.",
    ]
