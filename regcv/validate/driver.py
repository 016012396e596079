"""The loop over splits.

Cross-validation is `refit` for every split: fit a path to the training rows, and score each of its
candidates on the validation rows. The shortcuts give the same numbers with less work. Each says
when it applies, and may hand back single splits, which then go to the next in the list.
"""

from collections.abc import Sequence
from functools import partial

import numpy as np

from regcv.data.data import Data
from regcv.errors import RegcvError
from regcv.runtime import single_threaded_blas
from regcv.solvers.path import Path
from regcv.splits import Round
from regcv.validate.refit import refit
from regcv.validate.scores import Scores
from regcv.validate.scoring import with_predictor
from regcv.validate.shortcuts.level_sums import LevelSums
from regcv.validate.shortcuts.leverage import LeverageFormula
from regcv.validate.shortcuts.merged_moments import MergedMoments
from regcv.validate.shortcuts.plugin_together import PluginTogether
from regcv.validate.shortcuts.shortcut import Shortcut, Task
from regcv.validate.shortcuts.steps import StepsTogether

SHORTCUTS: Sequence[Shortcut] = (
    LeverageFormula(),
    MergedMoments(),
    LevelSums(),
    PluginTogether(),
    StepsTogether(),
)

MAX_SCORES = 50_000_000  # splits times candidates, or times coefficients if those are kept


def cross_validate(data: Data, rounds: Sequence[Round], path: Path, coefs: bool = False) -> Scores:
    """Fit and score every split. `coefs` asks for each split's coefficients even if they cost."""
    _refuse_too_many(data, rounds, path, coefs)
    task = Task(data, path, tuple(rounds), coefs)
    with single_threaded_blas():
        return Scores.joined(task.each(partial(_validate, task, SHORTCUTS), rounds))


def _validate(task: Task, shortcuts: Sequence[Shortcut], round_: Round) -> Scores:
    """The scores of a round's splits, by the first of the shortcuts that applies."""
    for position, shortcut in enumerate(shortcuts):
        if shortcut.applies(task, round_):
            parts, done = shortcut.validate(task, round_)
            if done.all():
                return Scores.joined(parts)
            rest = _validate(task, shortcuts[position + 1 :], round_[~done])
            if any(part.coefs is None and part.predictor is not None for part in parts):
                rest = with_predictor(task.data, [round_[~done]], rest)
            order = np.argsort(np.argsort(~done, kind="stable"))
            return Scores.joined([*parts, rest]).take(order)
    return Scores.joined(task.each(partial(refit, task.data, task.path), round_))


def _refuse_too_many(data: Data, rounds: Sequence[Round], path: Path, coefs: bool) -> None:
    splits = sum(map(len, rounds))
    each, noun = (data.q, "coefficients") if coefs else (path.candidates, "penalties")
    if splits * each > MAX_SCORES:
        raise RegcvError(
            f"{splits:,} splits with {each:,} {noun} each pass the limit of {MAX_SCORES:,} in all. "
            f"Use at most {MAX_SCORES // each:,} splits, as with cv=10 or with samples= in "
            "LeavePOut."
        )
