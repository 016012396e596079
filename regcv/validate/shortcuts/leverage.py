"""OLS without a few rows, for very many such sets, with no refit.

Let Q be an orthonormal basis of the design and e the residuals of the fit to all rows. Deleting
rows S turns their residuals into u = (I - Q_S Q_Sᵀ)⁻¹ e_S, moves the coefficients by -Q_Sᵀ u in
that basis, and lowers the residual sum of squares by e_Sᵀ u. For one row this is e / (1 - h).

Absorbed effects add their own projection to Q Qᵀ, as `data/deletion.py` explains.

Where I - Q_S Q_Sᵀ is nearly singular the deleted rows alone identify something, such as a rare
level. Those splits are handed back to be refitted.
"""

from __future__ import annotations

import numpy as np

from regcv.arrays import Floats, Ints, Mask
from regcv.data.data import Data
from regcv.data.deletion import SINGULAR
from regcv.data.membership import concatenated_ranges
from regcv.linalg.moments import Moments
from regcv.linalg.rows import BATCH_SIZE, runs_of
from regcv.linalg.span import Span, SparseSpan, span_of
from regcv.linalg.sparse_moments import SparseMoments
from regcv.solvers import LeastSquares
from regcv.solvers.path import apply_in_form
from regcv.splits import Round
from regcv.validate.scores import Events, Scores, Status
from regcv.validate.scoring import errors_of
from regcv.validate.shortcuts.merged_moments import moments_suffice
from regcv.validate.shortcuts.shortcut import Attempt, Task, in_batches
from regcv.validate.unseen import count_unseen_effects


class LeverageFormula:
    def applies(self, task: Task, round_: Round) -> bool:
        data, held = task.data, _rows_held(task.data, round_)
        if not (isinstance(task.path, LeastSquares) and task.same_columns and data.in_memory):
            return False
        if round_.window is not None or len(round_) <= 20:
            return False
        if (most := data.absorber.deletable_rows) < data.n:
            return bool(round_.held.shape[1] * data.sizes(round_.cells).max() <= most)
        if data.footprint.sparse and moments_suffice(data, task.path):
            # Refits are then cheap, while the basis Q is dense and a split's work is of order m² q.
            cheap = len(round_) > data.q / 20 and held**2 * data.q < 100 * data.n
            return cheap or _single_rows(data, round_)
        return held <= data.q + 2 or len(round_) > 200 or not moments_suffice(data, task.path)

    def validate(self, task: Task, round_: Round) -> Attempt:
        assert isinstance(task.path, LeastSquares)
        fit = _FitToAllRows(task.data, round_, task.path, task.keeps_coefs)
        width = task.data.q + 2 if fit.span is None else task.data.footprint.row
        size = 2 * BATCH_SIZE / (_rows_held(task.data, round_) * width)
        return in_batches(task, fit.without, round_.batches(int(size)))


def _single_rows(data: Data, round_: Round) -> bool:
    """Whether every split leaves out one row."""
    return bool(round_.held.shape[1] == 1 and data.sizes(round_.cells).max() == 1)


def _rows_held(data: Data, round_: Round) -> float:
    """The average number of validation rows in a split."""
    return round_.held.shape[1] * data.n / round_.cells.count


class _FitToAllRows:
    """The fit to all the rows of a round's cells, from which any of them can be deleted."""

    def __init__(self, data: Data, round_: Round, path: LeastSquares, coefs: bool) -> None:
        self.data, self.keeps_coefs = data, coefs
        self.members = data.membership(round_.cells)
        index = self.members.training(Round.whole(round_.cells))
        self.rows, self.effects = data.chunk.trained_on(index, path.invariance)

        self.used = path.columns.used
        self.span: Span | None
        leverages_suffice = not coefs and _single_rows(data, round_)

        def solve(moments: Moments) -> None:
            self.fit, self.span = path.fit(moments), None
            self.rss = moments.residual_squares(self.fit.coefs)[0, 0]
            if leverages_suffice and isinstance(moments, SparseMoments):
                span = span_of(moments, self.used)
                if isinstance(span, SparseSpan) and span.is_well_conditioned:
                    self.span = span
                    return
            self.root = path.covariance_root(moments, self.fit.coefs[0, 0])
            # One product gives a row's coordinates in the basis and its residual.
            self.projector = np.block(
                [[self.root, -self.fit.coefs[0].T], [np.zeros(self.root.shape[1]), 1]]
            )

        apply_in_form(self.rows, "moments", solve)
        self.weight = self.rows.weights.sum()
        self.mean = data.chunk.rows(index).response() @ self.rows.weights / self.weight
        reread = len(round_) * round_.held.shape[1] > 2 * round_.cells.count
        self.projected = self._project(np.arange(data.n)) if reread else None
        self.deletion = data.absorber.deletion(self.effects, data.chunk.rows())

    def _project(self, index: Ints) -> Floats:
        """Rows of [Q e]. With wide factors, a single row of Q is replaced by its length."""
        rows = self.rows.at(index)
        if self.span is None:
            projected = rows.matrix().times(self.projector.T).T
        else:
            lengths = np.sqrt(self.span.leverages(rows.only(self.used).matrix()))
            projected = np.column_stack([lengths, errors_of(rows, self.fit.coefs[0])])
        if rows.all_weights is not None:
            projected *= np.sqrt(rows.weights)[:, None]
        return np.ascontiguousarray(projected)

    def without(self, round_: Round) -> tuple[Scores, Mask]:
        """The scores of these splits, and which of them are precise."""
        data = self.data
        index, sizes = self.members.validation(round_)
        qe = self._project(index) if self.projected is None else self.projected.take(index, axis=0)
        starts, width = np.cumsum(sizes) - sizes, qe.shape[1]
        held_out = data.chunk.rows(index)
        w, y = held_out.weights, held_out.response()
        scaled, unseen, levels_lost, by_effects = self.deletion.scale(qe, held_out, sizes)

        u, moves = np.empty(len(index)), np.empty((len(sizes), width - 1))
        singular = np.empty(len(sizes), bool)
        order = np.argsort(sizes, kind="stable")
        runs = list(runs_of(sizes[order]))
        for run in runs:  # splits of one size are solved together
            alike, shape = order[run], (run.stop - run.start, -1, width)
            part = concatenated_ranges(starts[alike], sizes[alike]) if runs[1:] else slice(None)
            held, moves[alike], singular[alike] = _deleted(
                qe[part].reshape(shape), scaled[part].reshape(shape)
            )
            u[part] = held.ravel()

        def total(values: Floats) -> Floats:
            if len(runs) > 1:
                return np.add.reduceat(values, starts)
            return values if sizes[0] == 1 else values.reshape(len(sizes), -1) @ np.ones(sizes[0])

        errors, weight = u / np.sqrt(w), total(w)
        train_loss = self.rss - total(qe[:, -1] * u)
        singular |= (train_loss < SINGULAR * self.rss) | (weight > self.weight * (1 - SINGULAR))
        singular |= by_effects
        train_weight = np.where(singular, 1, self.weight - weight)
        centred = y - self.mean
        mean = -total(w * centred) / train_weight
        status, events = np.zeros(len(sizes), np.uint8), Events()
        coefs = None
        if self.keeps_coefs or unseen.any():
            coefs = self.fit.coefs[0, 0] - moves @ self.root.T
            unseen &= ~singular.repeat(sizes)
            lacking = self.deletion.average_effect(
                coefs, errors, held_out, sizes, train_weight, unseen
            )
            split = np.searchsorted(starts, np.flatnonzero(unseen), "right") - 1
            status[split] = count_unseen_effects(lacking, index, events)
        for j in np.flatnonzero(self.fit.left_out[0, 1:]):
            events[Status.ALIASED, data.recipe.names[j], None] = int(sizes[~singular].sum())
            status |= np.uint8(Status.ALIASED)
        loss = errors * errors
        return Scores(
            train_rows=len(self.rows) - sizes,
            test_rows=sizes,
            train_weight=train_weight,
            test_weight=weight,
            train_mean=mean + self.mean + data.shift[-1],
            baseline_loss=total(w * (centred - np.repeat(mean, sizes)) ** 2),
            rank=np.full(len(sizes), self.fit.rank + self.effects.parameters) - levels_lost,
            status=status,
            test_loss=total(w * loss)[:, None],
            test_squares=total(w * loss * loss)[:, None],
            train_loss=train_loss[:, None],
            coefs=coefs if self.keeps_coefs else None,
            predictor=y - errors,
            events=events,
            routes=frozenset(["leverages"]),
        ), ~singular


def _deleted(qe: Floats, scaled: Floats) -> tuple[Floats, Floats, Mask]:
    """Delete each of a stack of sets of m rows, by solving in m or in k unknowns.

    `qe` holds their rows of [Q e], and `scaled` those rows times (I - P_SS)⁻¹. Returns u, Qᵀu
    and which sets are nearly singular.
    """
    q, q_scaled, e_scaled = qe[..., :-1], scaled[..., :-1], scaled[..., -1]
    _, m, k = q.shape
    if m == 1:
        slack = 1 - np.vecdot(q, q_scaled)
        singular = slack[:, 0] < SINGULAR
        u = e_scaled / np.maximum(slack, SINGULAR)
        return u, u * q[:, 0], singular
    hat = np.vecdot(q_scaled[:, :, None], q[:, None]) if m <= k else q.mT @ q_scaled
    singular = np.einsum("sii->s", hat) > 1 - SINGULAR  # the trace bounds the eigenvalues
    if singular.any():
        singular[singular] = np.linalg.eigvals(hat[singular]).real.max(axis=1) > 1 - SINGULAR
        hat[singular] = 0
    system = np.eye(min(m, k)) - hat
    if m <= k:
        u = _solve(system, e_scaled)
        return u, np.einsum("sm,smk->sk", u, q), singular
    moves = _solve(system, np.einsum("sm,smk->sk", e_scaled, q))
    return e_scaled + np.einsum("smk,sk->sm", q_scaled, moves), moves, singular


def _solve(systems: Floats, sides: Floats) -> Floats:
    """Millions of pairs go by Cramer's rule, which spares a LAPACK call for each."""
    if sides.shape[1] != 2:
        return np.asarray(np.linalg.solve(systems, sides[..., None]))[..., 0]
    ((a, c), (b, d)), (x, y) = systems.T, sides.T
    return np.column_stack([d * x - b * y, a * y - c * x]) / (a * d - b * c)[:, None]
