"""Several models on common rows and common splits."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from functools import cached_property
from types import MappingProxyType
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from regcv.formula.naming import counted, some
from regcv.inference.paired import Pairing, rounding
from regcv.inference.spread import Units
from regcv.results.display import Displayed
from regcv.results.entries import Baseline, Entry, Smeared
from regcv.results.result import Immutable, Result

if TYPE_CHECKING:
    from regcv.results.display.view import View


class Comparison(Immutable, Displayed):
    """The result of ``compare``.

    Attributes
    ----------
    best : name
        The model with the least error.
    simplest : name
        The model with the fewest parameters among those within one ``se`` of the best.
    baseline : str
        The name of the table's last row, which predicts each split's training mean.
    measure : {"mse", "log_loss"}
        What the models are ranked by, and the name of the table's first column.
    response : str
        The response in whose units the error is.
    level : float
        The confidence level of the intervals.
    scheme, seed, nobs, notes
        As in any result.
    """

    best: Hashable
    simplest: Hashable
    baseline: str
    measure: str
    response: str
    level: float = 0.95
    scheme: str
    seed: int
    nobs: int
    notes: tuple[str, ...]
    _results: dict[Hashable, Result]
    _entries: dict[Hashable, Entry]  # the baseline's is last

    @np.errstate(over="ignore", invalid="ignore")  # a wild fit in logs may have an infinite error
    def __init__(self, entries: Mapping[Hashable, Entry], notes: Sequence[str]) -> None:
        logged = [name for name, entry in entries.items() if isinstance(entry, Smeared)]
        reference = next(entry for name, entry in entries.items() if name not in logged)
        run, response, baseline = (
            reference.run,
            reference.validation.job.formula.response,
            "baseline",
        )
        while baseline in entries:
            baseline = f"({baseline})"
        best = min(entries, key=lambda name: np.nan_to_num(entries[name].error, nan=np.inf))
        tie = rounding(run, entries[best].error)
        reach = entries[best].error + np.nan_to_num(entries[best].se) + tie
        close = [name for name, entry in entries.items() if entry.error <= reach] or [best]

        remarks = list(notes)
        for note, names in notes_by_model({n: e.judged for n, e in entries.items()}).items():
            remarks.append(note if len(names) == len(entries) else f"In {some(names)}: {note}")
        if logged:
            remarks.append(
                f"Errors are in the units of {response}. The predictions of {some(logged)} were "
                "brought back from logs with Duan's smearing factor."
            )
        if reference.validation.baseline_loss < entries[best].error - tie:
            remarks.append("No model beats the baseline, which ignores the regressors.")
        if len(run.splits) == 1 and (units := Units(run)).count < 2:
            remarks.append(f"Only one {units.noun} is validated, so no difference has an interval.")
        vars(self).update(
            _results={name: entry.result for name, entry in entries.items()},
            _entries={**entries, baseline: Baseline(reference.judged)},
            best=best,
            simplest=min(close, key=lambda name: (entries[name].parameters, entries[name].error)),
            baseline=baseline,
            measure=run.family.loss_name,
            response=response,
            scheme=run.splits.description,
            seed=reference.judged.seed,
            nobs=reference.judged.nobs,
            notes=tuple(remarks),
        )

    def __repr__(self) -> str:
        error = self._entries[self.best].error
        return (
            f"<comparison of {counted(len(self._results), 'model')}, n={self.nobs:,}, "
            f"{self.scheme}: best={self.best!r} ({self.measure}={error:.4g}), "
            f"simplest={self.simplest!r}>"
        )

    @cached_property
    @np.errstate(over="ignore", invalid="ignore")
    def _paired(self) -> tuple[pd.DataFrame, str]:
        pairing = Pairing([entry.run for entry in self._entries.values()])
        best, rows = self._entries[self.best].scored(pairing), []
        for name, entry in self._entries.items():
            paired = (0.0, np.nan, np.nan, np.nan)
            if name != self.best:
                paired = pairing.difference(entry.scored(pairing), best, self.level)
            rows.append(
                {self.measure: entry.error, "se": entry.se}
                | dict(zip(("difference", "low", "high", "pvalue"), paired, strict=True))
                | {"parameters": entry.parameters, f"train_{self.measure}": entry.training}
                | entry.classification()
            )
        names = pd.Index(list(self._entries), name="model", tupleize_cols=False)
        return pd.DataFrame(rows, names), pairing.method

    @property
    def method(self) -> str:
        """How the intervals and p-values were found."""
        return self._paired[1]

    def _view(self) -> View:
        from regcv.results.display.compared import ComparisonView

        return ComparisonView(self)

    @property
    def table(self) -> pd.DataFrame:
        """A row for each model, in the order given, and one for the baseline.

        The columns are the error (``mse`` or ``log_loss``) and its usual ``se``; its ``difference``
        from the best model's, with the interval from ``low`` to ``high`` and the ``pvalue``; the
        number of ``parameters``; and the training error. Classifiers also have ``error_rate``,
        ``auc``, ``accuracy_sd`` over splits and ``false_negative_rate``.
        """
        return self._paired[0].copy()

    @property
    def results(self) -> Mapping[Hashable, Result]:
        """Each model's result on the common rows. A tuned model was judged by its ``nested()``."""
        return MappingProxyType(self._results)

    @property
    def dropped(self) -> pd.Series[int]:
        """How many rows each variable's missing values removed, from every model."""
        counts: dict[Hashable, int] = {}
        for result in self._results.values():
            counts |= result.dropped.to_dict()
        return pd.Series(counts, name="dropped", dtype="int64")


def notes_by_model(results: Mapping[Hashable, Result]) -> dict[str, list[Hashable]]:
    """Each note once, with the models that it is about."""
    about = defaultdict(list)
    for name, result in results.items():
        for note in result.notes:
            about[note].append(name)
    return about
