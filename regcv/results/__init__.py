"""Immutable, labelled results."""

from regcv.engine.job import Job
from regcv.engine.run import Run
from regcv.engine.sample import Sample
from regcv.engine.tuning import tune
from regcv.results.base import Result
from regcv.results.binary import BinaryResult
from regcv.results.notes import warn
from regcv.results.penalized import PenalizedBinaryResult, PenalizedResult
from regcv.results.regression import RegressionResult
from regcv.splits import Splits

__all__ = [
    "BinaryResult",
    "PenalizedBinaryResult",
    "PenalizedResult",
    "RegressionResult",
    "Result",
    "result_of",
    "result_on",
]


def result_of(job: Job) -> Result:
    """Run a job, and raise its notes as warnings."""
    sample = job.sample()
    result = result_on(job, sample, job.splits(sample))
    warn(result.notes)
    return result


def result_on(job: Job, sample: Sample, splits: Splits, outer: Splits | None = None) -> Result:
    """Run a job on given splits. `outer` replaces the default splits of ``nested()``."""
    method = job.method
    if method.tuning is None:
        job.require_rows(sample, splits)
        run = Run(sample, splits, method.plain(sample))
        job.require_rows(sample, splits, run.outcome)
        return (BinaryResult if method.link else RegressionResult)(job, run)
    search = tune(sample, splits.rounds, method)
    run = Run(sample, splits, search.learner(sample, method))
    return (PenalizedBinaryResult if method.link else PenalizedResult)(job, run, search, outer)
