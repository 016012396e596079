"""Logit and probit on many splits at once, by steps from the fit to all rows.

A split's fit lies near that one, and its Hessian there is a merge of the cells' moments. So all
splits take Newton steps together with those Hessians held fixed, and one pass over the rows gives
every gradient. A gradient reads only its own training rows, so the start never shows in the answer.

Splits whose steps do not shrink steadily, as under separation, are handed back to be refitted, and
so are those that lack a level or a column.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from regcv.arrays import Floats, Ints, Mask
from regcv.data.data import Data, InMemory
from regcv.data.moments import split_moments
from regcv.linalg.moments import with_qr_fallback
from regcv.linalg.passes import Passes
from regcv.linalg.span import Span, span_of
from regcv.solvers.logit import PRECISION, MaximumLikelihood
from regcv.splits import Round
from regcv.validate.scores import Scores
from regcv.validate.scoring import predictor_in_one_pass, validation_totals
from regcv.validate.shortcuts.shortcut import Attempt, Task, in_batches

SLOWEST = 0.7  # ratio of successive steps


class StepsTogether:
    def applies(self, task: Task, round_: Round) -> bool:
        return isinstance(task.path, MaximumLikelihood) and task.same_columns and len(round_) > 1

    def validate(self, task: Task, round_: Round) -> Attempt:
        assert isinstance(task.path, MaximumLikelihood)
        # A split holds its Hessian in several forms, a flag for each cell, and a row of each batch.
        copies = 8 + 2 * round_.held.shape[1]
        size = min(task.data.affordable // copies, 2**22 // round_.cells.count, 256)
        return in_batches(task, Steps(task.data, round_, task.path), round_.batches(size))


class Steps:
    """The fit to all rows, from which any splits of a round's cells can be reached."""

    def __init__(self, data: Data, round_: Round, path: MaximumLikelihood) -> None:
        whole = data.cache.get(path, lambda: path.fit(data.chunk.rows()).coefs[0, 0])
        self.data, self.path, self.family = data, path, path.family
        self.used, self.members = path.columns.used, data.membership(round_.cells)
        self.rows = data.chunk.rows().only(np.append(self.used, data.q + 1))
        self.start, self.weights = whole[self.used], self.rows.weights
        self.eta = np.empty(data.n)
        curvature = self.weights.copy()

        def largest(part: slice, z: Floats) -> Floats:
            self.eta[part] = self.start @ z[:-1]
            curvature[part] *= self.family.derivatives(self.eta[part], z[-1])[1]
            return np.maximum(z.max(axis=1), -z.min(axis=1))[:-1]

        self.reach = Passes(self.rows).total(largest, np.maximum)
        self.curved = InMemory(replace(data.chunk, weights=curvature), data.observations.passed)

    def __call__(self, round_: Round) -> tuple[Scores, Mask]:
        """The outcome of these splits, and which of them must be refitted instead."""

        def hessians(rooted: bool) -> tuple[Span, Floats]:
            train = split_moments(self.curved, round_, rooted)[0]
            return span_of(train, self.used), train.tally

        span, tally = with_qr_fallback(hessians)
        regular = np.hstack([span.kept, tally[:, 0] > 0]).all(axis=1)
        trains = round_.roles(np.arange(round_.cells.count + 1))[0]
        passes = Passes(self.rows, len(round_))
        coefs, settled = self._descend(passes, trains, span.whitener, np.flatnonzero(regular))
        coefs[~settled] = self.start
        scores, leapt = self._scored(passes, round_, trains, coefs)
        return scores, settled & ~leapt

    def _shares(self, trains: Mask, part: slice) -> Floats:
        """(S, rows) each row's weight in each training set."""
        return trains.take(self.members.labels[part], axis=1) * self.weights[part]

    def _gradients(self, passes: Passes, trains: Mask, coefs: Floats) -> Floats:
        def term(part: slice, z: Floats) -> Floats:
            pull = self._shares(trains, part)
            pull *= self.family.derivatives(coefs @ z[:-1], z[-1])[0]
            return pull @ z[:-1].T

        return passes.total(term)

    def _descend(
        self, passes: Passes, trains: Mask, whitener: Floats, live: Ints
    ) -> tuple[Floats, Mask]:
        coefs, settled = np.tile(self.start, (len(trains), 1)), np.zeros(len(trains), bool)
        previous, at = None, self.start[None]
        while len(live):
            slope = self._gradients(passes, trains[live], at)[:, None] @ whitener[live]
            step = np.vecdot(whitener[live], slope)
            coefs[live] -= step
            length, size = np.linalg.norm(slope[:, 0], axis=1), np.abs(step) @ self.reach
            rate = np.full(len(live), 0.5) if previous is None else length / previous
            # `size` bounds the move of any row's index, and the moves to come are geometric.
            settled[live] = size * np.maximum(rate, 0.01) < PRECISION * (1 - rate)
            settled[live] |= size < PRECISION / 100  # where the rate is all rounding error
            going = ~settled[live] & (rate < SLOWEST)
            live, previous = live[going], length[going]
            at = coefs[live]
        return coefs, settled

    def _scored(
        self, passes: Passes, round_: Round, trains: Mask, coefs: Floats
    ) -> tuple[Scores, Mask]:
        data = self.data

        def sums(part: slice, z: Floats) -> Floats:
            shares, eta, start = self._shares(trains, part), coefs @ z[:-1], self.eta[part]
            loss = np.vecdot(shares, self.family.loss(eta, z[-1]))
            # One long step can flatten a separated likelihood, and pass for convergence.
            leapt = (np.abs(eta - start) > 3 + np.abs(start) / 4).any(axis=1)
            return np.array([shares.sum(axis=1), shares @ z[-1], loss, leapt])

        weight, positive, train_loss, leapt = passes.total(sums)
        full, mean = np.zeros((len(coefs), data.q + 1)), positive / weight
        full[:, self.used] = coefs
        index, sizes = self.members.validation(round_)
        predictor = predictor_in_one_pass(data, index, sizes, full)[:, None]
        train_rows = round_.sizes(self.members.sizes)[0]
        return Scores(
            **validation_totals(data, data.chunk.rows(index), sizes, predictor, mean, train_rows),
            train_weight=weight,
            rank=np.full(len(coefs), len(self.used)),
            status=np.zeros(len(coefs), np.uint8),
            train_loss=train_loss[:, None],
            coefs=full,
            routes=frozenset(["rows"]),
        ), leapt > 0
