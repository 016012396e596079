"""The robust plug-in penalty on all splits at once.

Its fits need only moments, but its loadings need the rows, once for each new set of residuals. One
pass gives the loadings of every split, and those of the fit to all rows, which is kept for later.
"""

from __future__ import annotations

from functools import partial

import numpy as np

from regcv.data.moments import can_hold, cell_moments, split_moments
from regcv.linalg.moments import with_qr_fallback
from regcv.solvers.likelihood import TrainingSets
from regcv.solvers.path import Fit
from regcv.solvers.plugin import PluginLasso
from regcv.splits import Round
from regcv.validate.scores import Scores
from regcv.validate.shortcuts.merged_moments import moments_suffice, scores_from_moments
from regcv.validate.shortcuts.shortcut import Attempt, Task
from regcv.validate.unseen import recodings

MOST_CELLS = 32  # beyond which the splits are better taken in batches, by `StepsTogether`


class PluginTogether:
    def applies(self, task: Task, round_: Round) -> bool:
        data, path, cells = task.data, task.path, round_.cells
        if not (isinstance(path, PluginLasso) and path.robust and moments_suffice(data, path.path)):
            return False
        few = max(cells.count, len(round_)) <= MOST_CELLS and can_hold(data, cells)
        return few and not task.tiny_splits

    def validate(self, task: Task, round_: Round) -> Attempt:
        return with_qr_fallback(partial(_validate, task, round_))


def _validate(task: Task, round_: Round, rooted: bool) -> Attempt:
    data, path, count = task.data, task.path, round_.cells.count
    assert isinstance(path, PluginLasso)
    members, (train, test) = data.membership(round_.cells), split_moments(data, round_, rooted)
    done = np.ones(len(round_), bool)
    done[list(recodings(data, path, train.tally))] = False
    if not done.any():
        return [], done
    member = np.vstack([round_[done].roles(np.arange(count))[0], np.ones(count, bool)])
    first = np.tile(np.arange(count), (len(member), 1))
    moments = cell_moments(data, round_.cells, rooted).total_of_ranges(
        first, member.astype(np.intp)
    )
    rows = data.chunk.rows(np.flatnonzero(members.labels < count))
    fits = path.fit_together(moments, TrainingSets(rows, members.labels[rows.index], member))
    if len(rows) == data.n:
        data.cache.get(path, lambda: fits[len(member) - 1])
    fit = Fit.stacked([fits[s] for s in range(len(member) - 1)])
    scores: Scores = scores_from_moments(data, fit, train[done], test[done])
    return [scores], done
