"""Several models on common rows and common splits."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from regcv.arrays import Floats
from regcv.formula.naming import counted, some
from regcv.inference import forecast_tests
from regcv.inference.paired import PairedTest, Pairing
from regcv.inference.spread import (
    overlapping_forecasts,
    sampling_unit,
    upper_tail,
    variance_of_mean,
)
from regcv.results import result_of
from regcv.results.display import Displayed
from regcv.results.entries import BaselineEntry, Entry, ModelEntry, scores_under
from regcv.results.nested_comparison import NestedComparison, split_index
from regcv.results.result import Immutable, Result
from regcv.runtime import cached_property
from regcv.splits import Scheme
from regcv.validate.job import Call

FEW_MODELS = 5  # with more than this, the winner's error is called optimistic
_BEST_ITSELF = PairedTest(0.0, np.nan, np.nan, np.nan, 1.0, np.nan, np.nan, 0.0)


class BaselineRow(NamedTuple):
    """A baseline in a comparison's table."""

    row: str  # its name there
    name: str  # as in ``baselines``, such as "effects"
    description: str  # completes "the error of ..."


class Comparison(Immutable, Displayed):
    """The result of ``compare``.

    Attributes
    ----------
    best : name
        The model with the least error.
    baseline : str
        The name of the table's last row, which predicts each split's training mean.
    baseline_rows : tuple
        For each baseline in the table, toughest first: its ``row``, ``name`` and ``description``.
    measure, measure_label : str
        What the models are ranked by: the name of the table's first column, such as "log_loss",
        and the same in a sentence.
    response : str
        The response in whose units the error is.
    optimistic : bool
        Whether there are so many models that the least error is likely to be too low by chance.
        ``nested()`` then gives the error to quote.
    level : float
        The confidence level of the intervals.
    scheme, seed, nobs, notes
        As in any result.
    """

    best: Hashable
    baseline: str
    baseline_rows: tuple[BaselineRow, ...]
    measure: str
    measure_label: str
    response: str
    optimistic: bool
    level: float = 0.95
    scheme: str
    seed: int
    nobs: int
    notes: tuple[str, ...]
    call: Call | None
    _results: dict[Hashable, Result]
    _models: dict[Hashable, ModelEntry]
    _entries: dict[Hashable, Entry]  # the models, and then the baselines
    _reference: ModelEntry
    _inner_scheme: Scheme

    @np.errstate(over="ignore", invalid="ignore")  # a wild fit in logs may have an infinite error
    def __init__(
        self,
        models: Mapping[Hashable, ModelEntry],
        reference: Hashable,
        inner_scheme: Scheme,
        notes: Sequence[str],
    ) -> None:
        """`reference` names a model of the plain response, on whose rows the splits were drawn."""
        first = models[reference]
        run, job, criterion = first.run, first.validation.job, first.criterion
        baselines = _baselines(models)
        toughest_first = sorted(baselines.items(), key=lambda item: item[1].error)
        vars(self).update(
            _results={name: result_of(model.validation) for name, model in models.items()},
            _models=dict(models),
            _entries=dict([*models.items(), *baselines.items()]),
            _reference=first,
            _inner_scheme=inner_scheme,
            best=min(models, key=lambda name: np.nan_to_num(models[name].error, nan=np.inf)),
            baseline=list(baselines)[-1],
            baseline_rows=tuple(
                BaselineRow(row, entry.baseline.name, entry.baseline.description)
                for row, entry in toughest_first
            ),
            measure=criterion.measure,
            measure_label=criterion.label,
            response=criterion.response,
            optimistic=len(models) > FEW_MODELS,
            scheme=run.splits.description,
            seed=job.seed,
            nobs=run.data.n,
            notes=(*notes, *_notes(models, first)),
            call=job.call,
        )

    def __repr__(self) -> str:
        error = self._models[self.best].error
        return (
            f"<comparison of {counted(len(self._models), 'model')}, n={self.nobs:,}, "
            f"{self.scheme}: best={self.best!r} ({self.measure}={error:.4g}), "
            f"simplest={self.simplest!r}>"
        )

    @cached_property
    @np.errstate(over="ignore", invalid="ignore", divide="ignore")
    def _paired(self) -> tuple[dict[Hashable, PairedTest], str]:
        """Each row's test against the best model, and the test in words."""
        pairing = Pairing([self._reference.run, *(model.run for model in self._models.values())])
        best = self._models[self.best].scored(pairing)
        tests = {
            name: pairing.test(entry.scored(pairing), best, self.level)
            for name, entry in self._entries.items()
            if name != self.best
        }
        return tests | {self.best: _BEST_ITSELF}, pairing.method

    @property
    def method(self) -> str:
        """How the intervals and ``pvalue`` were found."""
        return self._paired[1]

    @cached_property
    def simplest(self) -> Hashable:
        """The model with the fewest parameters among those about as good as the best.

        Those are the models whose log ``ratio`` is within one of its own standard errors of zero.
        """
        models, tests = self._models, self._paired[0]
        close = [name for name in models if np.log(tests[name].ratio) <= tests[name].se]
        return min(close, key=lambda name: (models[name].parameters, models[name].error))

    @property
    def table(self) -> pd.DataFrame:
        """A row for each model, in the order given, and then one for each baseline.

        The first column is the error, named by ``measure``, and ``se`` is its usual standard error.
        ``ratio`` is the error over the best model's, with its interval from ``ratio_low`` to
        ``ratio_high`` and a two-sided ``pvalue``. ``difference``, ``low`` and ``high`` say the same
        in the units of the error. Then come the number of ``parameters`` and the training error.

        Under Rolling, ``dm_pvalue`` is the Diebold-Mariano test against the best model. Where one
        of the two contains the other, ``cw_pvalue`` is Clark and West's one-sided test that the
        larger has no useful further term. Classifiers also have ``error_rate``, ``auc``,
        ``accuracy_sd`` over splits and ``false_negative_rate``.
        """
        return self._table.copy()

    @cached_property
    @np.errstate(over="ignore", invalid="ignore")
    def _table(self) -> pd.DataFrame:
        run, rows = self._reference.run, []
        for name, entry in self._entries.items():
            row = {self.measure: entry.error} | self._paired[0][name]._asdict() | {"se": entry.se}
            row = {column: row[column] for column in (self.measure, "se", *PairedTest._fields)}
            if run.splits.kind == "rolling":
                row |= _forecast_tests(entry, self._models[self.best])
            row |= {"parameters": entry.parameters, f"train_{self.measure}": entry.training}
            rows.append(row | entry.classification() if run.data.classes else row)
        return pd.DataFrame(rows, self._row_names)

    @property
    def _row_names(self) -> pd.Index[str]:
        return pd.Index(list(self._entries), name="model", tupleize_cols=False)

    @property
    def baselines(self) -> pd.Series[float]:
        """The error of each naive rival that applies, toughest first. See a result's."""
        errors = {row.name: self._entries[row.row].error for row in self.baseline_rows}
        return pd.Series(errors, name=self.measure)

    @cached_property
    def caution(self) -> str | None:
        """A warning in plain words if the best model's losses have a heavy tail, or else None."""
        best = self._models[self.best]
        units = variance_of_mean(best.run, best.losses, best.error).units
        if units < 2 or not upper_tail(best.run, best.losses, best.error, units).heavy:
            return None
        return (
            f"The losses have a heavy tail: a few {sampling_unit(best.run)[0]}s carry much of the "
            "error, and rare ones that the sample lacks could reverse the ranking."
        )

    def loss_differences(self) -> pd.DataFrame:
        """Each split's mean loss less the best model's, with a column for each row of ``table``.

        Under Rolling there is a row for each origin, and ``cumsum()`` shows when the best model
        gained its lead.
        """
        best = self._models[self.best]
        differences = [_differences_by_split(entry, best) for entry in self._entries.values()]
        return pd.DataFrame(
            np.transpose(differences), split_index(best.run.splits), self._row_names
        )

    def coef_table(self, level: float = 0.95) -> pd.DataFrame:
        """Every model's ``coef_table()`` side by side, with a row for each coefficient.

        The columns have two levels: the model, and then ``estimate``, ``se`` and so on. A model
        that lacks a coefficient has NaN there. A penalised or selected one has only estimates.
        ``to_latex()`` prints the same as a journal does.
        """
        tables = [
            result.params.to_frame("estimate")
            if self._models[name].validation.selection.no_inference
            else result.coef_table(level)
            for name, result in self._results.items()
        ]
        joined = pd.concat(tables, axis=1, keys=range(len(tables)), names=["model", None])
        assert isinstance(joined.columns, pd.MultiIndex)
        models: Any = self._row_names[: len(tables)]  # an Index, in which a tuple stays one name
        joined.columns = joined.columns.set_levels(models, level=0)
        return joined

    def nested(self) -> NestedComparison:
        """The error of picking the best of these models, with the pick made inside each split.

        The best model's error in ``table`` is too low when it won by luck among many. This one is
        not, since no held-out row takes part in the pick that it scores.

        Examples
        --------
        >>> from statsmodels.datasets import anes96
        >>> degrees = {d: f"selfLR ~ poly(PID, {d})" for d in range(1, 6)}
        >>> nested = compare(degrees, anes96.load_pandas().data).nested()
        >>> nested.mse < nested.baseline_mse
        True
        """
        return self._nested

    @cached_property
    @np.errstate(over="ignore", invalid="ignore")
    def _nested(self) -> NestedComparison:
        toughest = float(self.baselines.iloc[0])
        return NestedComparison(self._models, self._reference, self._inner_scheme, toughest)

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


def _notes(models: Mapping[Hashable, ModelEntry], reference: ModelEntry) -> list[str]:
    judged = {name: result_of(model.validation.honest) for name, model in models.items()}
    notes = [
        note if len(names) == len(models) else f"In {some(names)}: {note}"
        for note, names in notes_by_model(judged).items()
    ]
    if transformed := [name for name, model in models.items() if model.transform]:
        notes.append(
            f"Errors are in the units of {reference.criterion.response}. The predictions of "
            f"{some(transformed)} were brought back to those units with Duan's smearing factor."
        )
    run = reference.run
    if len(run.splits) == 1 and variance_of_mean(run, reference.losses, 0).units < 2:
        noun = sampling_unit(run)[0]
        notes.append(f"Only one {noun} is validated, so no difference has an interval.")
    return notes


def _baselines(models: Mapping[Hashable, ModelEntry]) -> dict[str, BaselineEntry]:
    """By the name of its row, each baseline that applies to a model of the plain response.

    They come toughest first, except that the training mean is always last. If the models absorb
    different factors, the effects with the least error stand for them all.
    """
    plain = [model for model in models.values() if model.transform is None]
    plain.sort(key=lambda model: model.run.data.has_offset)  # a baseline may keep an offset
    distinct: dict[Hashable, BaselineEntry] = {}
    for model in plain:
        absorbed = tuple((key.name, len(key.labels)) for key in model.run.data.absorber.keys)
        for baseline in model.validation.honest.baselines:
            kind = (baseline.name, absorbed if baseline.name == "effects" else ())
            distinct.setdefault(kind, BaselineEntry(baseline, model))
    rows: dict[str, BaselineEntry] = {}
    for entry in sorted(distinct.values(), key=lambda e: (e.baseline.name == "mean", e.error)):
        row = "baseline" if entry.baseline.name == "mean" else f"baseline: {entry.baseline.name}"
        while row in models:
            row = f"({row})"
        rows.setdefault(row, entry)
    return rows


def _differences_by_split(entry: Entry, best: Entry) -> Floats:
    return (entry.scores.test_loss - best.scores.test_loss)[:, 0] / best.scores.test_weight


def _forecast_tests(entry: Entry, best: Entry) -> dict[str, float]:
    """The textbook p-values against the best model. Each split is one period's forecasts."""
    horizon, clark_west = overlapping_forecasts(best.run), np.nan
    for smaller, larger in ((entry, best), (best, entry)):
        if best.criterion.measure == "mse" and smaller.is_contained_in(larger):
            errors = (model.errors(model.run) for model in (smaller, larger))
            sums = scores_under(best.run, forecast_tests.clark_west_terms(*errors))
            clark_west = forecast_tests.clark_west(sums.test_loss[:, 0] / sums.test_weight, horizon)
    differences = _differences_by_split(entry, best)
    return {
        "dm_pvalue": forecast_tests.diebold_mariano(differences, horizon),
        "cw_pvalue": clark_west,
    }
