"""The error of picking the best of several models.

The least of many cross-validated errors is too low, because the rows that score the winner also
picked it. Here each split picks a winner by cross-validation inside its own training rows, and is
scored by that model's held-out losses, which the comparison already has.
"""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from itertools import chain
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from regcv.arrays import Floats
from regcv.errors import RegcvError
from regcv.results.entries import ModelEntry, scores_under
from regcv.results.result import Immutable
from regcv.runtime import parallel
from regcv.splits import InnerSplits, Round, Scheme, Splits
from regcv.validate.nesting import usable_rounds
from regcv.validate.run import Run
from regcv.validate.selection import select

MAX_INNER_RUNS = 20_000  # splits times models; each takes a millisecond or more


class NestedComparison(Immutable):
    """The result of a comparison's ``nested()``.

    Attributes
    ----------
    error : float
        The held-out error of picking the best model in each training set. It is also found under
        the name of the measure, such as ``mse``.
    se : float
        Its usual standard error.
    baseline_error : float
        The error of the comparison's toughest baseline on the same rows. It is also found under a
        name such as ``baseline_mse``.
    measure : str
        As in the comparison.
    """

    error: float
    se: float
    baseline_error: float
    measure: str
    _picked: pd.Series[Any]

    def __init__(
        self,
        entries: Mapping[Hashable, ModelEntry],
        reference: ModelEntry,
        scheme: Scheme,
        baseline_error: float,
    ) -> None:
        """`scheme` makes the splits inside each training set, on the rows of `reference`."""
        run, job, measure = reference.run, reference.validation.job, reference.criterion.measure
        inner = scheme.inner_splits(run.data.observations, run.splits, job.seed)
        if inner.forecasts is None and len(run.splits) * len(entries) > MAX_INNER_RUNS:
            raise RegcvError(
                f"nested() cross-validates each of the {len(entries):,} models inside each of the "
                f"{len(run.splits):,} splits, and the limit is {MAX_INNER_RUNS:,} in all. Compare "
                "on fewer splits, such as cv=10."
            )
        models, progress = list(entries.values()), "Models" if job.progress else None
        totals = parallel(lambda e: _inner_totals(e, inner), models, light=True, progress=progress)
        picks = np.nan_to_num(totals, nan=np.inf).argmin(axis=0)

        losses, picked_for_row = np.empty(len(run.rows)), picks[run.split]
        for pick in np.unique(picks):
            rows, model = picked_for_row == pick, models[pick]
            losses[rows] = model.losses(model.run)[rows]
        error = run.mean(lambda _: losses)
        names = pd.Index(list(entries), tupleize_cols=False)
        vars(self).update(
            {measure: error, f"baseline_{measure}": baseline_error},
            error=error,
            se=float(scores_under(run, losses).se(run.data.n)[0]),
            baseline_error=baseline_error,
            measure=measure,
            _picked=pd.Series(names[picks], split_index(run.splits), name="picked"),
        )

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> float: ...

    @property
    def picked(self) -> pd.Series[Any]:
        """The name of the model that each split picked."""
        return self._picked.copy()

    def __repr__(self) -> str:
        return (
            f"<the best model, picked inside each of {len(self._picked):,} splits: "
            f"{self.measure}={self.error:.4g}, baseline={self.baseline_error:.4g}>"
        )


def split_index(splits: Splits) -> pd.Index[Any]:
    """The splits' labels, as in a result's ``splits``."""
    return pd.Index(range(len(splits)) if splits.names is None else splits.names, name=splits.label)


def _inner_totals(entry: ModelEntry, inner: InnerSplits) -> Floats:
    """For each outer split, a model's total loss on the inner splits of its training rows.

    A tuned model is tuned on those same inner splits. Under Rolling it keeps the choice of the
    first training set, which is in the past of every origin.
    """
    data, outer, method = entry.run.data, entry.run.splits, entry.validation.job.method

    def totals(tuned_on: Sequence[Round], scored_on: Sequence[Round]) -> Floats:
        path = select(data, tuned_on, method).path
        return entry.split_totals(Run(data, Splits(tuple(scored_on), "custom", "inner"), path))

    rounds = (usable_rounds(data, inner.of_split(*s)) for s in enumerate(chain(*outer.rounds)))
    if inner.forecasts is None:
        return np.array([totals(within, within).sum() for within in rounds])
    window = outer.rounds[0].window
    assert window is not None
    known = np.searchsorted(inner.forecasts.held[:, 0], window[:, 1])  # forecasts, at each origin
    return np.cumsum(totals(next(rounds), [inner.forecasts]))[known - 1]
