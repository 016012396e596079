"""One split done the plain way: fit its training rows, and score its validation rows."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from regcv.arrays import Floats
from regcv.data.data import Data
from regcv.data.effects import Effects
from regcv.linalg.rows import Rows
from regcv.solvers.path import Fit, Path, apply_in_form
from regcv.splits import Round
from regcv.validate.scores import Scores
from regcv.validate.scoring import predictor_of, training_loss, validation_totals
from regcv.validate.unseen import count_unseen_effects, fill_unseen_levels, recodings


class Training(NamedTuple):
    """What scoring needs to know about one training set."""

    tally: Floats  # (1, 2, 1 + levels) its rows and weight, as in Moments
    mean: float  # of the response, as the last column of z has it
    loss: Floats | None  # (1,) the total loss, if the path has a single candidate
    effects: Effects


def refit(data: Data, path: Path, split: Round) -> Scores:
    """The scores of a round with one split. All that is learned comes from its training rows."""
    members = data.membership(split.cells)
    index = members.training(split)
    train, effects = data.chunk.trained_on(index, path.invariance)
    tally = train.tally()
    change = recodings(data, path, tally).get(0)

    def solve(training: Any) -> tuple[Fit, Floats | None]:
        fit = path.fit(training)
        return fit, training_loss(data.family, training, fit) if path.candidates == 1 else None

    coded = train if change is None else data.chunk.trained_on(index, path.invariance, change)[0]
    fit, loss = apply_in_form(coded, path.form(len(train), data.q), solve)
    if change is not None:
        fit.coefs[:] = change.coefficients(fit.coefs)
    effects = data.absorber.after_fit(effects, fit.effects, train)
    mean = np.average(data.chunk.rows(index).response(), weights=train.weights)
    route = "rebuild per split" if data.relearned(path.invariance) else "rows"
    test = (train if train.unabsorbed is None else train.unabsorbed).at(
        members.validation(split)[0]
    )
    return score_split(data, fit, Training(tally, float(mean), loss, effects), test, route)


def score_split(data: Data, fit: Fit, training: Training, test: Rows, route: str) -> Scores:
    """Score one fit on its validation rows, whose columns are as its training set learned them."""
    effects, tally = training.effects, training.tally
    status, events = fill_unseen_levels(data, fit, tally, test.tally(), effects)
    status |= count_unseen_effects(effects.unseen(test.index), test.index, events)
    rows, predictor = data.chunk.rows(test.index), predictor_of(test, fit.coefs[0])
    predictor += effects.in_predictor(test.index, fit.coefs[0])
    sizes, train_rows = np.array([len(test)]), tally[:, 0, 0].astype(np.intp)
    return Scores(
        **validation_totals(data, rows, sizes, predictor, np.array([training.mean]), train_rows),
        train_weight=tally[:, 1, 0],
        rank=fit.rank + effects.parameters,
        status=status,
        choice=fit.choice,
        train_loss=None if training.loss is None else training.loss[None],
        coefs=None if training.loss is None else effects.with_intercept(fit.coefs[0]),
        events=events,
        routes=frozenset([route]),
    )
