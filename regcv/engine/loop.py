"""The one loop over splits, and the one place that picks its route."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeVar

import numpy as np

from regcv.arrays import Floats, Ints
from regcv.engine.effects import Effects
from regcv.engine.leverage import Deletions
from regcv.engine.outcome import Outcome, scored_by_row
from regcv.engine.refit import by_moments, by_rows, held_out_errors, path_length
from regcv.engine.sample import Sample
from regcv.linalg.moments import precisely
from regcv.linalg.rows import CHUNK, stable_order
from regcv.runtime import parallel, single_threaded_blas
from regcv.solvers.learner import Learner, feed
from regcv.solvers.least_squares import LeastSquares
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
    if not isinstance(learner, LeastSquares) or round_.window is not None or len(round_) <= 20:
        return False
    if sample.design.relearned(learner.invariance) or not sample.in_memory:
        return False
    held_rows = round_.held.shape[1] * sample.n / round_.cells.count
    return held_rows <= sample.q + 2 or len(round_) > 200 or not merges(sample, learner)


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
        if _deletes(sample, round_, learner):
            tasks.append(partial(_by_deletion, sample, round_, learner, coefs))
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
    if not merges(sample, learner):
        return [partial(by_rows, sample, round_[s : s + 1], learner) for s in range(len(round_))]
    # A split adds a training and a validation set to the moments held, and at worst its own cells.
    shared = round_.cells.count <= sample.affordable
    step = max(1, sample.affordable // (2 if shared else 4 + 2 * round_.held.shape[1]))
    batches = [round_[s : s + step] for s in range(0, len(round_), step)]
    return [partial(by_moments, sample, b, learner, read, len(batches) == 1) for b in batches]


def _by_deletion(sample: Sample, round_: Round, learner: Any, coefs: bool) -> Outcome:
    deletions = Deletions(sample, round_, learner, coefs)

    def batch(splits: Round) -> Outcome:
        outcome, singular = deletions(splits)
        if singular.any():
            refits = Outcome.joined([t() for t in _refits(sample, splits[singular], learner, True)])
            errors = validation_errors(sample, [splits[singular]], refits)
            outcome.overwrite(np.flatnonzero(singular), refits, errors)
        return outcome

    held_rows = round_.held.shape[1] * sample.n / round_.cells.count
    step = max(1, int(2 * CHUNK / (held_rows * (sample.q + 2))))
    batches = [round_[s : s + step] for s in range(0, len(round_), step)]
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
    owner = np.repeat(np.arange(len(outcome)), outcome.test_rows)
    coefs, errors = outcome.coefs[:, None], np.empty(len(index))

    def fill(part: Ints) -> None:
        sizes = np.bincount(owner[part])
        errors[part] = held_out_errors(sample.block.rows(index[part]), sizes, coefs)[:, 0]

    if not len(index):
        return errors
    # Going through the design once, a stretch at a time, keeps what is read in the cache.
    stretch = index // max(256, CHUNK // (sample.q + 2))
    order = stable_order(stretch, int(stretch.max()))
    parallel(fill, np.split(order, np.flatnonzero(np.diff(stretch[order])) + 1))
    return errors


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
