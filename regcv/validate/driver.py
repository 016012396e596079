"""The one loop over splits, and the one place that picks its route."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeVar

import numpy as np

from regcv.arrays import Floats, Ints, Mask
from regcv.data.absorber import Effects
from regcv.data.data import Data
from regcv.linalg.moments import with_qr_fallback
from regcv.linalg.rows import BATCH_SIZE
from regcv.runtime import parallel, single_threaded_blas
from regcv.solvers.least_squares import LeastSquares
from regcv.solvers.logit import MaximumLikelihood
from regcv.solvers.path import Path, apply_in_form
from regcv.splits import Round
from regcv.splits.cells import Cells
from regcv.validate.leverage import Deletions
from regcv.validate.refit import by_moments, by_rows, path_length
from regcv.validate.scores import Scores, scored_by_row
from regcv.validate.scoring import errors_in_one_pass
from regcv.validate.steps import Steps

R = TypeVar("R")

# With fewer numbers than this in the design, a split is mostly interpreter work.
LIGHT = 30_000


def merges(data: Data, path: Path) -> bool:
    """Whether the moments of cells, which every split shares, are all that the fits need."""
    return (
        path.form(data.n, data.q) == "moments"
        and "absorb" not in data.design.keys
        and not data.design.relearned(path.invariance)
    )


def _deletes(data: Data, round_: Round, path: Path) -> bool:
    """Whether deleting rows from one fit is cheaper than fitting each split."""
    if round_.window is not None or len(round_) <= 20:
        return False
    if data.design.relearned(path.invariance) or not data.in_memory:
        return False
    few = _held_rows(data, round_) <= data.q + 2
    return few or len(round_) > 200 or not merges(data, path)


def _held_rows(data: Data, round_: Round) -> float:
    return round_.held.shape[1] * data.n / round_.cells.count


def cross_validate(data: Data, rounds: Sequence[Round], path: Path, coefs: bool = False) -> Scores:
    """Fit and score every split. `coefs` asks for each one's coefficients even if they cost."""
    read = False
    if merges(data, path):
        rows = np.concatenate([r.sizes(data.sizes(r.cells))[1] for r in rounds])
        read = scored_by_row(rows) or bool(rows.mean() < 3)
    tasks: list[Callable[[], Scores]] = []
    for round_ in rounds:
        if isinstance(path, LeastSquares) and _deletes(data, round_, path):
            tasks.append(partial(_by_deletion, data, round_, path, coefs))
        elif isinstance(path, MaximumLikelihood) and not data.design.relearned(path.invariance):
            tasks.append(partial(_by_steps, data, round_, path))
        else:
            tasks += _refits(data, round_, path, read)
    with single_threaded_blas():
        return _run(data, tasks, path)


def _run(data: Data, tasks: list[Callable[[], Scores]], path: Path) -> Scores:
    light = data.n * data.q * min(path_length(path), 4) < LIGHT
    progress = "Splits" if data.progress else None
    return Scores.joined(parallel(lambda task: task(), tasks, light=light, progress=progress))


def _refits(data: Data, round_: Round, path: Path, read: bool) -> list[Callable[[], Scores]]:
    # A split adds a training and a validation set to the moments held, and at worst its own cells.
    shared = data.shares(round_.cells)
    step = max(1, data.affordable // (2 if shared else 4 + 2 * round_.held.shape[1]))
    if not merges(data, path) or (step == 1 and not shared and data.in_memory):
        return [partial(by_rows, data, split, path) for split in round_]
    batches = [round_[s : s + step] for s in range(0, len(round_), step)]
    tasks: list[Callable[[], Scores]] = [
        partial(by_moments, data, batch, path, read, len(batches) == 1) for batch in batches
    ]

    def after_one_pass() -> Scores:
        data.cell_moments(round_.cells, False)  # which the batches would otherwise each make
        return _run(data, tasks, path)

    return [after_one_pass] if shared and len(batches) > 1 else tasks


def _by_deletion(data: Data, round_: Round, path: LeastSquares, coefs: bool) -> Scores:
    step = int(2 * BATCH_SIZE / (_held_rows(data, round_) * (data.q + 2)))
    return _from_one_fit(data, round_, path, Deletions(data, round_, path, coefs), step)


def _by_steps(data: Data, round_: Round, path: MaximumLikelihood) -> Scores:
    # A split holds its Hessian in several forms, a flag for each cell, and a row of each chunk.
    copies = 8 + 2 * round_.held.shape[1]
    step = min(data.affordable // copies, 2**22 // round_.cells.count, 256)
    return _from_one_fit(data, round_, path, Steps(data, round_, path), step)


def _from_one_fit(
    data: Data,
    round_: Round,
    path: Path,
    shortcut: Callable[[Round], tuple[Scores, Mask]],
    step: int,
) -> Scores:
    """`step` splits at a time by a shortcut, and by refits where it does not hold."""

    def batch(splits: Round) -> Scores:
        scores, failed = shortcut(splits)
        if failed.any():
            refits = _run(data, _refits(data, splits[failed], path, True), path)
            errors = validation_errors(data, [splits[failed]], refits)
            scores.overwrite(np.flatnonzero(failed), refits, errors)
        return scores

    batches = [round_[s : s + max(step, 1)] for s in range(0, len(round_), max(step, 1))]
    return Scores.joined(parallel(batch, batches, progress="Splits" if data.progress else None))


def validation_rows(data: Data, rounds: Sequence[Round]) -> Ints:
    """The row behind each held-out prediction, one split after another."""
    return np.concatenate([data.membership(r.cells).validation(r)[0] for r in rounds])


def validation_errors(data: Data, rounds: Sequence[Round], scores: Scores) -> Floats:
    """y less the held-out prediction on the link scale, for each of `validation_rows`."""
    if scores.errors is not None:
        return scores.errors
    assert scores.coefs is not None
    index = validation_rows(data, rounds)
    return errors_in_one_pass(data, index, scores.test_rows, scores.coefs)


def on_all_rows(
    data: Data, cells: Cells, path: Path, compute: Callable[[Any], R]
) -> tuple[R, Effects | None]:
    """Apply `compute` to all the rows of some cells, in the form that the learner's fit takes."""
    whole = Round.whole(cells)
    with single_threaded_blas():
        if merges(data, path):
            return with_qr_fallback(
                lambda rooted: compute(data.split_moments(whole, rooted)[0])
            ), None
        index = data.membership(cells).training(whole)
        if len(index) == data.n:  # the design was built from these very rows
            rows, effects = data.chunk.absorbing(data.chunk.rows(index))
        else:
            rows, effects = data.chunk.trained_on(index, path.invariance)
        return apply_in_form(rows, path.form(len(rows), data.q), compute), effects
