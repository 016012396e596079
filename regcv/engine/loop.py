"""The one loop over splits, and the one place that picks its route."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeVar

import numpy as np

from regcv.arrays import Floats, Ints, Mask
from regcv.engine.effects import Effects
from regcv.engine.leverage import Deletions
from regcv.engine.outcome import Outcome, scored_by_row
from regcv.engine.refit import by_moments, by_rows, path_length
from regcv.engine.sample import Sample
from regcv.engine.scoring import errors_in_one_pass
from regcv.engine.steps import Steps
from regcv.linalg.moments import precisely
from regcv.linalg.rows import CHUNK
from regcv.runtime import parallel, single_threaded_blas
from regcv.solvers.learner import Learner, feed
from regcv.solvers.least_squares import LeastSquares
from regcv.solvers.logit import Logit
from regcv.splits import Round
from regcv.splits.cells import Cells

R = TypeVar("R")

# With fewer numbers than this in the design, a split is mostly interpreter work.
LIGHT = 30_000


def merges(sample: Sample, learner: Learner) -> bool:
    """Whether the moments of cells, which every split shares, are all that the fits need."""
    return (
        learner.form(sample.n, sample.q) == "moments"
        and "absorb" not in sample.design.keys
        and not sample.design.relearned(learner.invariance)
    )


def _deletes(sample: Sample, round_: Round, learner: Learner) -> bool:
    """Whether deleting rows from one fit is cheaper than fitting each split."""
    if round_.window is not None or len(round_) <= 20:
        return False
    if sample.design.relearned(learner.invariance) or not sample.in_memory:
        return False
    few = _held_rows(sample, round_) <= sample.q + 2
    return few or len(round_) > 200 or not merges(sample, learner)


def _held_rows(sample: Sample, round_: Round) -> float:
    return round_.held.shape[1] * sample.n / round_.cells.count


def cross_validate(
    sample: Sample, rounds: Sequence[Round], learner: Learner, coefs: bool = False
) -> Outcome:
    """Fit and score every split. `coefs` asks for each one's coefficients even if they cost."""
    read = False
    if merges(sample, learner):
        rows = np.concatenate([r.sizes(sample.sizes(r.cells))[1] for r in rounds])
        read = scored_by_row(rows) or bool(rows.mean() < 3)
    tasks: list[Callable[[], Outcome]] = []
    for round_ in rounds:
        if isinstance(learner, LeastSquares) and _deletes(sample, round_, learner):
            tasks.append(partial(_by_deletion, sample, round_, learner, coefs))
        elif isinstance(learner, Logit) and not sample.design.relearned(learner.invariance):
            tasks.append(partial(_by_steps, sample, round_, learner))
        else:
            tasks += _refits(sample, round_, learner, read)
    with single_threaded_blas():
        return _run(sample, tasks, learner)


def _run(sample: Sample, tasks: list[Callable[[], Outcome]], learner: Learner) -> Outcome:
    light = sample.n * sample.q * min(path_length(learner), 4) < LIGHT
    progress = "Splits" if sample.progress else None
    return Outcome.joined(parallel(lambda task: task(), tasks, light=light, progress=progress))


def _refits(
    sample: Sample, round_: Round, learner: Learner, read: bool
) -> list[Callable[[], Outcome]]:
    # A split adds a training and a validation set to the moments held, and at worst its own cells.
    shared = sample.shares(round_.cells)
    step = max(1, sample.affordable // (2 if shared else 4 + 2 * round_.held.shape[1]))
    if not merges(sample, learner) or (step == 1 and not shared and sample.in_memory):
        return [partial(by_rows, sample, split, learner) for split in round_]
    batches = [round_[s : s + step] for s in range(0, len(round_), step)]
    tasks: list[Callable[[], Outcome]] = [
        partial(by_moments, sample, batch, learner, read, len(batches) == 1) for batch in batches
    ]

    def after_one_pass() -> Outcome:
        sample.cell_moments(round_.cells, False)  # which the batches would otherwise each make
        return _run(sample, tasks, learner)

    return [after_one_pass] if shared and len(batches) > 1 else tasks


def _by_deletion(sample: Sample, round_: Round, learner: LeastSquares, coefs: bool) -> Outcome:
    step = int(2 * CHUNK / (_held_rows(sample, round_) * (sample.q + 2)))
    return _from_one_fit(sample, round_, learner, Deletions(sample, round_, learner, coefs), step)


def _by_steps(sample: Sample, round_: Round, learner: Logit) -> Outcome:
    # A split holds its Hessian in several forms, a flag for each cell, and a row of each chunk.
    copies = 8 + 2 * round_.held.shape[1]
    step = min(sample.affordable // copies, 2**22 // round_.cells.count, 256)
    return _from_one_fit(sample, round_, learner, Steps(sample, round_, learner), step)


def _from_one_fit(
    sample: Sample,
    round_: Round,
    learner: Learner,
    shortcut: Callable[[Round], tuple[Outcome, Mask]],
    step: int,
) -> Outcome:
    """`step` splits at a time by a shortcut, and by refits where it does not hold."""

    def batch(splits: Round) -> Outcome:
        outcome, failed = shortcut(splits)
        if failed.any():
            refits = _run(sample, _refits(sample, splits[failed], learner, True), learner)
            errors = validation_errors(sample, [splits[failed]], refits)
            outcome.overwrite(np.flatnonzero(failed), refits, errors)
        return outcome

    batches = [round_[s : s + max(step, 1)] for s in range(0, len(round_), max(step, 1))]
    return Outcome.joined(parallel(batch, batches, progress="Splits" if sample.progress else None))


def validation_rows(sample: Sample, rounds: Sequence[Round]) -> Ints:
    """The row behind each held-out prediction, one split after another."""
    return np.concatenate([sample.membership(r.cells).validation(r)[0] for r in rounds])


def validation_errors(sample: Sample, rounds: Sequence[Round], outcome: Outcome) -> Floats:
    """y less the held-out prediction on the link scale, for each of `validation_rows`."""
    if outcome.errors is not None:
        return outcome.errors
    assert outcome.coefs is not None
    index = validation_rows(sample, rounds)
    return errors_in_one_pass(sample, index, outcome.test_rows, outcome.coefs)


def on_all_rows(
    sample: Sample, cells: Cells, learner: Learner, compute: Callable[[Any], R]
) -> tuple[R, Effects | None]:
    """Apply `compute` to all the rows of some cells, in the form that the learner's fit takes."""
    whole = Round.whole(cells)
    with single_threaded_blas():
        if merges(sample, learner):
            return precisely(lambda rooted: compute(sample.split_moments(whole, rooted)[0])), None
        index = sample.membership(cells).training(whole)
        if len(index) == sample.n:  # the design was built from these very rows
            rows, effects = sample.block.absorbing(sample.block.rows(index))
        else:
            rows, effects = sample.block.trained_on(index, learner.invariance)
        return feed(rows, learner.form(len(rows), sample.q), compute), effects
