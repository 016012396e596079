"""The coefficient of a treatment, with controls that the lasso selects.

The model is y = d·θ + x·β + e, with treatment columns d and many candidate controls x. One lasso of
y on x drops a control that matters little for y but much for d, and that biases θ. So a second
lasso predicts each column of d from x. θ then comes from regressing what the controls leave of y on
what they leave of d, where a small mistake in either lasso has no first-order effect.

- Double selection (Belloni, Chernozhukov and Hansen 2014) takes both residuals from least squares
  on the union of the selected controls.
- Cross-fitting (Chernozhukov and others 2018) takes them from validation rows, each from the
  post-lasso fit to its own target.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from regcv.arrays import Floats, Ints
from regcv.data.chunk import Chunk
from regcv.data.data import Data, InMemory
from regcv.data.dependence import Dependence
from regcv.errors import RegcvError
from regcv.formula.naming import listed
from regcv.inference.covariance import Covariance, least_squares_covariance
from regcv.linalg.columns import Columns
from regcv.linalg.moments import with_qr_fallback
from regcv.linalg.span import span_of
from regcv.splits import Round, Splits
from regcv.splits.cells import Consecutive
from regcv.validate.job import Job
from regcv.validate.run import Run
from regcv.validate.selection import Choice, select
from regcv.validate.validation import validate

# A treatment of which the controls leave less than this share of the variance is not identified.
LEAST_LEFT = 1e-12


@dataclass(frozen=True, eq=False)
class Effect:
    """The estimates for k treatment columns. Columns are numbered as in z = (1, x, y)."""

    job: Job
    data: Data
    treatment: Ints  # (k,)
    params: Floats  # (k,)
    covariance: Covariance
    controls: Ints  # all the candidates, without the constant
    selected: list[Ints]  # on all rows, for the response and then for each treatment column
    splits: Splits | None  # those of cross-fitting
    notes: tuple[str, ...]


class _Target(InMemory):
    """The data of one lasso: a response or a treatment column, and the controls alone."""

    def __init__(self, data: Data, treatment: Ints, column: int | None) -> None:
        chunk: Chunk = data.chunk
        if column is not None:
            values = chunk.rows().only(np.array([column])).dense()[0] + chunk.shift[column]
            design = replace(chunk.design, response=values, offset=None)
            shift = np.append(chunk.shift[:-1], chunk.shift[column])
            chunk = replace(chunk, design=design, shift=shift)
        super().__init__(chunk, data.observations.passed, data.progress)
        self.treatment = treatment

    def columns(self, penalized: bool = False) -> Columns:
        columns = super().columns(penalized)
        return columns.only(np.setdiff1d(columns.used, self.treatment))


def estimate(job: Job, data: Data, treatment: Ints, crossfit: bool) -> Effect:
    """Carry out a job whose method is a post-lasso, and whose design holds the `treatment` too."""
    targets = [_Target(data, treatment, column) for column in (None, *treatment.tolist())]
    # Under Rolling, the splits also say how far apart in time errors may be correlated.
    needed = crossfit or job.method.uses_validation or "time" in data.keys
    splits = job.splits(data) if needed else None
    if crossfit:
        assert splits is not None
        validations = [validate(job, target, splits, outer=splits) for target in targets]
        selections = [validation.selection for validation in validations]
        residuals = np.array([_held_out(validation.honest.run) for validation in validations])
        controls = 1
    else:
        rounds = (Round.whole(Consecutive(data.n, 1)),) if splits is None else splits.rounds
        selections = [select(target, rounds, job.method) for target in targets]
    selected = [_selected(selection) for selection in selections]
    if not crossfit:
        residuals, controls = _on_controls(data, np.unique(np.hstack([0, *selected])), treatment)

    weights, y, d = data.chunk.rows().weights, residuals[0], residuals[1:].T
    _require_variation(data, treatment, d)
    root = np.sqrt(weights)
    scale = np.linalg.norm(d, axis=0)
    params = np.linalg.lstsq(d * root[:, None] / scale, y * root)[0] / scale
    horizon, count = 1 if splits is None else splits.horizon, controls + len(treatment)
    covariance = least_squares_covariance(d, y - d @ params, weights, data.keys, horizon, count)
    splits = splits if crossfit else None
    notes = (*data.notes, *_notes(data, selected, splits))
    candidates = targets[0].columns(penalized=True).used[1:]
    return Effect(job, data, treatment, params, covariance, candidates, selected, splits, notes)


def _selected(selection: object) -> Ints:
    assert isinstance(selection, Choice)
    data, inside = selection.search.data, selection.on_all_rows.coefs[0, 1:] != 0
    for name in selection.tuning.unpenalized:
        inside[data.recipe.columns_of(name)] = True
    return 1 + np.flatnonzero(inside)


def _on_controls(data: Data, controls: Ints, treatment: Ints) -> tuple[Floats, int]:
    """The (1 + k, n) residuals of the response and the treatment, and the controls' rank."""
    targets = np.append(data.q + 1, treatment)
    columns = np.union1d(controls, targets)
    rows = data.chunk.trained_on(np.arange(data.n), "span")[0].only(columns)
    controls, targets = np.searchsorted(columns, controls), np.searchsorted(columns, targets)
    span = with_qr_fallback(lambda rooted: span_of(rows.moments(rooted), controls))
    combinations = np.eye(len(columns))[targets]
    combinations[:, controls] = -span.regress(targets, controls)[0].T
    return rows.times(combinations), int(span.kept.sum())


def _held_out(run: Run) -> Floats:
    """(n,) each row's error under the fits that did not see it, averaged if there are several."""
    data = run.data
    if len(np.unique(run.rows)) < data.n:
        raise RegcvError(
            "Cross-fitting needs a held-out residual for every row, and some have none under "
            f"{run.splits.description}. Use a number of folds or fold labels as cv=, or "
            'method="selection".'
        )
    if not data.absorber:
        return run.by_row(run.errors)
    # Only the slopes are cross-fitted. The effects come from all rows, since a training set may
    # lack a level altogether, and its rows' errors would then keep that level's effect.
    factors, every, weights = data.absorber.factors, slice(None), data.chunk.rows().weights
    equations, errors = factors.equations(every, weights), []
    splits = (split for round_ in run.splits.rounds for split in round_)
    for split, coefs in zip(splits, run.coefs, strict=True):
        members = data.membership(split.cells)
        rows = data.chunk.trained_on(members.training(split), run.path.invariance)[0]
        rest = (rows.unabsorbed or rows).at(np.arange(data.n)).times(np.append(-coefs, 1)[None])
        effects = factors.at_rows(every, equations.solve(factors.sums(every, rest * weights)))
        errors.append((rest[0] - effects[:, 0])[members.validation(split)[0]])
    return run.by_row(np.concatenate(errors))


def _require_variation(data: Data, treatment: Ints, left: Floats) -> None:
    """Refuse a treatment that is a combination of the controls, the effects and the others."""
    spread = np.sqrt(data.n) * data.chunk.rows().only(treatment).dense().std(axis=1)
    upper = np.asarray(np.linalg.qr(left / np.where(spread > 0, spread, np.inf), mode="r"))
    lost = treatment[: len(upper)][upper.diagonal() ** 2 < LEAST_LEFT]
    if len(lost):
        raise RegcvError(
            f"The effect of {listed(data.recipe.names[j - 1] for j in lost)} cannot be estimated: "
            "it is constant, or the controls, absorbed effects and other treatments determine it "
            "exactly. Leave out whatever determines it."
        )


def _notes(data: Data, selected: list[Ints], splits: Splits | None) -> Iterator[str]:
    count = len(np.unique(np.hstack(selected)))
    if count > data.n / 4:
        yield (
            f"The lassos kept {count:,} controls on {data.n:,} rows. The method assumes that a few "
            "controls are enough, so the interval may be too narrow."
        )
    clusters = Dependence.of(data.keys).clusters
    if splits is not None and clusters[:1] == ("cluster",) and splits.random and not splits.grouped:
        name = data.keys["cluster"].name
        if not any(key.name == name for key in data.absorber.keys):
            yield (
                f"The folds divide the clusters of {name}, so a held-out residual is not "
                f"independent of its training rows. Pass groups={name!r} to keep them whole."
            )
