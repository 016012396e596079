"""Likelihoods on many splits at once: their Newton steps are taken together.

One pass over the rows then gives every split's gradient. A gradient reads only its own training
rows, so what the splits share affects the number of steps and never the answer.

Without a penalty, a split's fit lies near the fit to all rows. All splits start there and keep the
Hessians that they have there, which are merges of the cells' moments. With a penalty, they follow
the path down side by side.
"""

from __future__ import annotations

from dataclasses import replace
from functools import partial, reduce

import numpy as np

from regcv.arrays import Floats, Ints, Mask
from regcv.data.data import Data, InMemory
from regcv.data.moments import split_moments
from regcv.linalg.matrix import Matrix
from regcv.linalg.moments import with_qr_fallback
from regcv.linalg.rows import BATCH_SIZE
from regcv.linalg.span import Span, span_of
from regcv.solvers.likelihood import Likelihood, TrainingSets
from regcv.solvers.maximum_likelihood import MaximumLikelihood, step_together
from regcv.solvers.penalized_likelihood import is_tall
from regcv.splits import Round
from regcv.validate.refit import Training, refit, score_split
from regcv.validate.scores import Scores
from regcv.validate.scoring import predictor_in_one_pass, training_loss, validation_totals
from regcv.validate.shortcuts.shortcut import LIGHT, Attempt, Task, in_batches
from regcv.validate.unseen import recodings

BATCH_NUMBERS = 2**22  # in each of the large arrays of a batch of splits (32 MB)


class StepsTogether:
    def applies(self, task: Task, round_: Round) -> bool:
        data, path = task.data, task.path
        together = path.form(data.n, data.q) == "sets" and not data.absorber
        together |= isinstance(path, MaximumLikelihood)
        return together and task.same_columns and len(round_) > 1

    def validate(self, task: Task, round_: Round) -> Attempt:
        data, path = task.data, task.path
        if not isinstance(path, MaximumLikelihood):
            return _along_the_path(task, round_)
        start = data.cache.get(path, lambda: path.fit(data.chunk.rows())).with_effects[0, 0]
        if data.absorber:  # the effects differ too much between splits to keep one Hessian
            scores = task.each(partial(refit, data, replace(path, start=start)), round_)
            return scores, np.ones(len(round_), bool)
        # A split holds its Hessian in several forms, a flag for each cell, and a row of each batch.
        copies = 8 + 2 * round_.held.shape[1]
        size = min(data.affordable // copies, BATCH_NUMBERS // round_.cells.count, 256)
        return in_batches(
            task, _FromAllRows(data, round_, path.columns.used, start), round_.batches(size)
        )


def _trains_on(splits: Round) -> Mask:
    """(S, cells + 1) whether each split trains on each cell. The last stands for unused rows."""
    return splits.roles(np.arange(splits.cells.count + 1))[0]


class _FromAllRows:
    """The unpenalised fit to all rows, from which any splits of a round's cells can be reached."""

    def __init__(self, data: Data, round_: Round, used: Ints, start: Floats) -> None:
        self.data, self.rows, self.used, self.start = data, data.chunk.rows(), used, start[used]
        self.members = data.membership(round_.cells)
        whole = Likelihood.of(self.rows, self.used, data.family)
        self.linear = whole.linear(self.start)
        curvatures = whole.weights * whole.responses.derivatives(self.linear)[1]
        self.curved = InMemory(replace(data.chunk, weights=curvatures), data.observations.passed)

    def __call__(self, splits: Round) -> tuple[Scores, Mask]:
        """The scores of these splits, and which of them are right.

        The others must be refitted: they lack a level or a column, or their steps did not shrink.
        """

        def hessians(rooted: bool) -> tuple[Span, Floats]:
            train = split_moments(self.curved, splits, rooted)[0]
            return span_of(train, self.used), train.tally

        span, tally = with_qr_fallback(hessians)
        regular = np.asarray(np.hstack([span.kept, tally[:, 0] > 0]).all(axis=1))
        sets = TrainingSets(self.rows, self.members.labels, _trains_on(splits))
        likelihood = Likelihood(sets, self.used, self.data.family)
        coefs, converged = step_together(likelihood, span, self.start, regular)
        coefs[~converged] = self.start
        scores, far = self._scored(likelihood, splits, coefs)
        return scores, converged & ~far

    def _scored(self, likelihood: Likelihood, splits: Round, coefs: Floats) -> tuple[Scores, Mask]:
        """The scores, and which fits are so far from the start that they may be separated."""
        data, every = self.data, np.arange(len(coefs))

        def sums(part: slice, matrix: Matrix) -> Floats:
            shares, responses = likelihood.shares(every, part), likelihood.responses.at(part)
            linear, start = matrix.times(coefs), self.linear[part]
            loss = np.vecdot(shares, data.family.loss(responses.predictor(linear), responses.y))
            # One long step can flatten a separated likelihood, and pass for convergence.
            far = (np.abs(linear - start) > 3 + np.abs(start) / 4).any(axis=1)
            return np.array([shares.sum(axis=1), shares @ responses.y, loss, far])

        weight, total, train_loss, far = likelihood.passes.total(sums)
        full, mean = np.zeros((len(coefs), data.q + 1)), total / weight
        full[:, self.used] = coefs
        index, sizes = self.members.validation(splits)
        predictor = predictor_in_one_pass(data, index, sizes, full)[:, None]
        train_rows = splits.sizes(self.members.sizes)[0]
        return Scores(
            **validation_totals(data, data.chunk.rows(index), sizes, predictor, mean, train_rows),
            train_weight=weight,
            rank=np.full(len(coefs), len(self.used)),
            status=np.zeros(len(coefs), np.uint8),
            train_loss=train_loss[:, None],
            coefs=full,
            routes=frozenset(["rows"]),
        ), far > 0


def _along_the_path(task: Task, round_: Round) -> Attempt:
    data, path, columns = task.data, task.path, task.data.q + 1
    size = BATCH_NUMBERS // max(max(path.candidates, 100) * data.q, min(data.n, columns) ** 2)
    if is_tall(data.chunk.rows(), columns):
        batches = -(-len(round_) // max(min(size, 32), 1))
    else:  # the rows' derivatives stay in the cache, and large problems share out over threads
        size = min(size, max(2**15 // data.n, 5), 64)
        batches = max(-(-len(round_) // max(size, 1)), 1 + (data.n * columns > LIGHT))
    parts = round_.batches(-(-len(round_) // batches))
    found = task.each(partial(_penalized_batch, task), parts)
    scores = [split for batch, _ in found for split in batch]
    return scores, np.concatenate([done for _, done in found])


def _penalized_batch(task: Task, splits: Round) -> Attempt:
    """Fit and score all of these splits but those that need contrasts of their own."""
    data, path = task.data, task.path
    members, trains = data.membership(splits.cells), _trains_on(splits)
    # Cells that are in the same training sets are merged, and those that are in none are not read.
    keys = np.uint64(1) << np.arange(len(trains), dtype=np.uint64)
    _, first, merged = np.unique(keys @ trains, return_index=True, return_inverse=True)
    rows = data.chunk.rows(np.flatnonzero(np.take(trains.any(axis=0), members.labels)))
    cells = merged.astype(np.min_scalar_type(len(first)))[members.labels[rows.index]]
    sets = TrainingSets(rows, cells, trains[:, first])
    tallies = np.tensordot(sets.member, rows.tally(cells, len(first)), 1)
    done = np.ones(len(splits), bool)
    done[list(recodings(data, path, tallies))] = False
    if not done.any():
        return [], done
    (which,) = np.nonzero(done)
    fits = path.fit(sets.only(which))
    totals = sets.totals(rows.weights * rows.response())

    def score(i: int) -> Scores:
        s, fit = which[i], fits[i]
        loss = training_loss(data.family, sets[s], fit) if path.candidates == 1 else None
        mean, effects = totals[s] / tallies[s, 1, 0], data.absorber.fit(rows)
        training = Training(tallies[s : s + 1], mean, loss, effects)
        test = rows.at(members.validation(splits[s : s + 1])[0])
        if path.candidates == 1 or len(test) * path.candidates <= BATCH_SIZE:
            return score_split(data, fit, training, test, "rows")
        # Every row's loss at every penalty could take more memory than the design does.
        parts = [
            score_split(data, replace(fit, coefs=fit.coefs.copy()), training, some, "rows")
            for some in test.batches(width=2 * path.candidates)
        ]
        return reduce(_with_more_rows, parts)

    return task.each(score, range(len(which))), done


def _with_more_rows(scores: Scores, more: Scores) -> Scores:
    """The scores of one fit on two sets of validation rows together."""
    sums = ("test_rows", "test_weight", "baseline_loss", "test_loss", "test_squares")
    events = scores.events.copy()
    events.update(more.events)
    totals = {name: getattr(scores, name) + getattr(more, name) for name in sums}
    return replace(scores, status=scores.status | more.status, events=events, **totals)
