"""Wording that tables, captions and paragraphs share."""

from regcv.report import number
from regcv.validate.job import Job, column_names


def named(given: object) -> str:
    """A column's name, or what stands for values passed row by row."""
    return str(given) if column_names(given) else "given row by row"


def specification(job: Job) -> str:
    return job.formula.text + ("" if not job.absorb else f", absorbing {named(job.absorb[0])}")


def lacking(job: Job) -> str:
    return "missing values" + " or zero weight" * (job.weights is not None)


def capital(text: str) -> str:
    return text[:1].upper() + text[1:]


def percent(share: float) -> str:
    value = 100 * share
    return f"{value:.2g}%" if 0 < abs(value) < 0.05 else f"{value:,.1f}%"


def loss_and_baseline(binary: bool) -> tuple[str, str]:
    return ("log loss", "share of positives") if binary else ("mean squared error", "mean")


def span(low: float, high: float) -> str:
    return f"{number(low)} to {number(high)}"
