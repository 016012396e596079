"""Immutable, labelled results."""

from regcv.data.data import Data
from regcv.results.base import Result
from regcv.results.binary import BinaryResult
from regcv.results.notes import warn
from regcv.results.penalized import PenalizedBinaryResult, PenalizedResult
from regcv.results.regression import RegressionResult
from regcv.splits import Splits
from regcv.validate.job import Job
from regcv.validate.run import Run
from regcv.validate.tuning import tune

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
    data = job.data()
    result = result_on(job, data, job.splits(data))
    warn(result.notes)
    return result


def result_on(job: Job, data: Data, splits: Splits, outer: Splits | None = None) -> Result:
    """Run a job on given splits. `outer` replaces the default splits of ``nested()``."""
    method = job.method
    if method.tuning is None:
        job.require_rows(data, splits)
        run = Run(data, splits, method.plain(data))
        job.require_rows(data, splits, run.scores)
        return (BinaryResult if method.family.has_classes else RegressionResult)(job, run)
    search = tune(data, splits.rounds, method)
    run = Run(data, splits, search.path(data, method))
    return (PenalizedBinaryResult if method.family.has_classes else PenalizedResult)(
        job, run, search, outer
    )
