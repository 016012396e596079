"""What a careful reader must know about a result, in sentences that are raised as warnings."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np
import pandas as pd

from regcv.formula.naming import counted, listed
from regcv.validate.job import Job
from regcv.validate.run import Run
from regcv.validate.scores import Scores, Status


def notes_on(job: Job, run: Run, scores: Scores) -> Iterator[str]:
    """The notes on a run. `scores` are those at hand, of the run or of the path that it is on."""
    yield from about_splits(scores)
    yield from about_time(run)


def about_splits(scores: Scores) -> Iterator[str]:
    unseen: dict[str, dict[object, int]] = defaultdict(dict)
    aliased = []
    for (status, name, level), rows in scores.events.items():
        if status == Status.UNSEEN_LEVEL:
            unseen[name][level] = rows
        else:
            aliased.append(name)

    def splits(status: Status) -> tuple[str, int]:
        affected = (scores.status & status) > 0
        rows = int(scores.test_rows[affected].sum())
        return f"{affected.sum():,} of {counted(len(scores), 'training set')}", rows

    if scores.test_loss.sum(axis=0).min() < 1e-20 * scores.baseline_loss.sum():
        yield (
            "The held-out predictions are exact. Unless the data were made so, the regressors "
            "give the response away, and the error says nothing about new data."
        )
    for name, levels in unseen.items():
        yield (
            f"{counted(sum(levels.values()), 'validation row')} had a level of {name} unseen in "
            f"training ({listed(levels)}), and got the average prediction over the seen levels."
        )
    if aliased:
        where, rows = splits(Status.ALIASED)
        yield (
            f"Constant or aliased in {where}, and left out of those fits: {listed(aliased)}. "
            f"Those fits predict {counted(rows, 'validation row')}."
        )
    if (scores.status & Status.SEPARATED).any():
        yield (
            f"Separation in {splits(Status.SEPARATED)[0]}: the classes are perfectly predicted in "
            "some direction, or only one is present, so no maximum-likelihood fit exists. A very "
            'weak penalty kept those fits finite. Use fewer terms, or penalty="ridge" on all.'
        )


def about_time(run: Run) -> Iterator[str]:
    """Folds that ignore time flatter a model whose errors carry over from period to period."""
    if not run.data.in_memory:
        return
    index, splits = run.data.design.index, run.splits
    levels = index.levels if isinstance(index, pd.MultiIndex) else [index]
    timed = [isinstance(level, pd.DatetimeIndex | pd.PeriodIndex) for level in levels]
    shuffled = splits.random or len(splits) >= run.data.n
    if not any(timed) or not shuffled or splits.grouped or run.family.has_classes:
        return
    # Sorted by unit and then by time, with rows that share both averaged.
    order = sorted(range(len(levels)), key=timed.__getitem__)
    errors = pd.Series(run.by_row(run.errors), index).dropna().groupby(level=order).mean()
    before = (
        errors.groupby(level=list(range(len(order) - 1))).shift() if order[1:] else errors.shift()
    )
    pairs = before.count()
    if pairs < 10 or not errors.std() or not before.std():
        return
    correlation = errors.corr(before)
    if correlation > max(0.2, 3 / np.sqrt(pairs)):
        yield (
            f"The rows have a time index and the held-out errors are serially correlated (lag-1 "
            f"correlation {correlation:.2f}). Shuffled folds train on the future, so they can "
            "understate the error of a forecast. Use cv=Rolling(time) to validate in time order."
        )
