"""OLS without a few rows, for very many such sets, with no refit.

Let Q be an orthonormal basis of the design and e the residuals of the fit to all rows. Deleting
rows S turns their residuals into u = (I - Q_S Q_Sᵀ)⁻¹ e_S, moves the coefficients by -Q_Sᵀ u in
that basis, and lowers the residual sum of squares by e_Sᵀ u. For one row this is e / (1 - h).
Absorbed effects add their own projection P to Q Qᵀ, and (I - P_SS)⁻¹ has a closed form.

Where I - Q_S Q_Sᵀ is nearly singular the deleted rows alone identify something, such as a rare
level. Those splits are handed back to be refitted.
"""

from __future__ import annotations

import numpy as np

from regcv.arrays import Floats, Ints, Mask
from regcv.data.chunk import concatenated_ranges
from regcv.data.data import Data
from regcv.linalg.moments import Moments
from regcv.linalg.rows import runs_of
from regcv.solvers.least_squares import LeastSquares
from regcv.solvers.path import apply_in_form
from regcv.splits import Round
from regcv.validate.refit import Events, absorbed_events
from regcv.validate.scores import Scores, Status

SINGULAR = 1e-5


class Deletions:
    """The fit to all the rows of a round's cells, from which any of them can be deleted."""

    def __init__(self, data: Data, round_: Round, path: LeastSquares, coefs: bool) -> None:
        self.data, self.keeps_coefs = data, coefs
        self.members = data.membership(round_.cells)
        index = self.members.training(Round.whole(round_.cells))
        self.rows, self.effects = data.chunk.trained_on(index, path.invariance)

        def solve(moments: Moments) -> None:
            self.fit, self.root = path.fit(moments), path.covariance_root(moments)
            self.rss = moments.residual_squares(self.fit.coefs)[0, 0]

        apply_in_form(self.rows, "moments", solve)
        # One product gives a row's coordinates in the basis and its residual.
        coefs_ = self.fit.coefs[0, 0]
        self.projector = np.block(
            [[self.root, -coefs_[:, None]], [np.zeros(self.root.shape[1]), 1]]
        )
        self.weight = self.rows.weights.sum()
        self.mean = data.design.response[index] @ self.rows.weights / self.weight
        reread = len(round_) * round_.held.shape[1] > 2 * round_.cells.count
        self.projected = self._project(np.arange(data.n)) if reread else None

    def _project(self, index: Ints) -> Floats:
        return self.rows.at(index).weighted().T @ self.projector

    def __call__(self, round_: Round) -> tuple[Scores, Mask]:
        """The outcome of these splits, and which of them must be refitted instead."""
        index, sizes = self.members.validation(round_)
        starts, rank = np.cumsum(sizes) - sizes, self.root.shape[1]
        qe = self._project(index) if self.projected is None else self.projected.take(index, axis=0)
        w = self.rows.at(index).weights
        lifted, unseen, vanished = self._lift(qe, index, sizes, w)

        u, moves = np.empty(len(index)), np.empty((len(sizes), rank))
        singular = np.empty(len(sizes), bool)
        order = np.argsort(sizes, kind="stable")
        runs = list(runs_of(sizes[order]))
        for run in runs:
            alike, shape = order[run], (run.stop - run.start, -1, rank + 1)
            part = concatenated_ranges(starts[alike], sizes[alike]) if runs[1:] else slice(None)
            held, moves[alike], singular[alike] = _deleted(
                qe[part].reshape(shape), lifted[part].reshape(shape)
            )
            u[part] = held.ravel()

        def total(values: Floats) -> Floats:
            if len(runs) > 1:
                return np.add.reduceat(values, starts)
            return values if sizes[0] == 1 else values.reshape(len(sizes), -1) @ np.ones(sizes[0])

        errors, weight = u / np.sqrt(w), total(w)
        train_loss = self.rss - total(qe[:, -1] * u)
        singular |= (train_loss < SINGULAR * self.rss) | (weight > self.weight * (1 - SINGULAR))
        train_weight = np.where(singular, 1, self.weight - weight)
        y = self.data.design.response[index] - self.mean
        mean = -total(w * y) / train_weight
        status, events = np.zeros(len(sizes), np.uint8), Events()
        coefs = None
        if self.keeps_coefs or unseen.any():
            coefs = self.fit.coefs[0, 0] - moves @ self.root.T
        if self.effects is not None and coefs is not None:
            # An unseen level gets the average effect, which puts the training means on the fit.
            z = self.data.chunk.rows(index).dense().T - self.effects.overall
            z[:, 0] = 0
            centre = -np.add.reduceat(z * w[:, None], starts) / train_weight[:, None]
            owner = np.repeat(np.arange(len(sizes)), sizes)
            z, unseen = z - centre[owner], unseen & ~singular[owner]
            errors[unseen] = (z[:, -1] - np.vecdot(z[:, :-1], coefs[owner]))[unseen]
            centre += self.effects.overall
            coefs[:, 0] = centre[:, -1] - np.vecdot(centre[:, 1:-1], coefs[:, 1:])
            status[owner[unseen]] = absorbed_events(self.data, index, unseen, events)
        for j in np.flatnonzero(self.fit.left_out[0, 1:]):
            events[Status.ALIASED, self.data.recipe.names[j], None] = int(sizes[~singular].sum())
            status |= np.uint8(Status.ALIASED)
        levels = 1 if self.effects is None else np.count_nonzero(self.effects.weights)
        loss = errors * errors
        return Scores(
            train_rows=len(self.rows) - sizes,
            test_rows=sizes,
            train_weight=train_weight,
            test_weight=weight,
            train_mean=mean + self.mean,
            baseline_loss=total(w * (y - np.repeat(mean, sizes)) ** 2),
            rank=rank + levels - 1 - vanished,
            status=status,
            test_loss=total(w * loss)[:, None],
            test_squares=total(w * loss * loss)[:, None],
            train_loss=train_loss[:, None],
            coefs=coefs if self.keeps_coefs else None,
            errors=errors,
            events=events,
            routes=frozenset(["leverages"]),
        ), singular

    def _lift(self, qe: Floats, index: Ints, sizes: Ints, w: Floats) -> tuple[Floats, Mask, Ints]:
        """(I - P_SS)⁻¹ qe; the rows whose level leaves with them; and how many levels leave."""
        if self.effects is None:
            return qe, np.zeros(len(index), bool), np.zeros(len(sizes), np.intp)
        levels, owner = len(self.effects.weights), np.repeat(np.arange(len(sizes)), sizes)
        keys, pair = np.unique(owner * levels + self.effects.codes[index], return_inverse=True)
        whole = self.effects.weights[keys % levels]
        staying = whole - np.bincount(pair, w)
        gone = staying < 1e-12 * whole
        root = np.sqrt(w)[:, None]
        sums = np.zeros((len(keys), qe.shape[1]))
        np.add.at(sums, pair, root * qe)
        sums /= np.where(gone, np.inf, staying)[:, None]
        lifted = qe + root * sums[pair]
        # The constant is one of the effects, so it must not be projected on twice.
        qe[:, 0] = lifted[:, 0] = 0
        return lifted, gone[pair], np.bincount(keys[gone] // levels, minlength=len(sizes))


def _deleted(qe: Floats, lifted: Floats) -> tuple[Floats, Floats, Mask]:
    """u, Qᵀu and near-singularity for a stack of (m, k + 1) blocks [Q e], by the smaller system."""
    q, q_lifted, e_lifted = qe[..., :-1], lifted[..., :-1], lifted[..., -1]
    _, m, k = q.shape
    if m == 1:
        slack = 1 - np.vecdot(q, q_lifted)
        singular = slack[:, 0] < SINGULAR
        u = e_lifted / np.maximum(slack, SINGULAR)
        return u, u * q[:, 0], singular
    hat = np.vecdot(q_lifted[:, :, None], q[:, None]) if m <= k else q.mT @ q_lifted
    singular = np.einsum("sii->s", hat) > 1 - SINGULAR  # the trace bounds the eigenvalues
    if singular.any():
        singular[singular] = np.linalg.eigvals(hat[singular]).real.max(axis=1) > 1 - SINGULAR
        hat[singular] = 0
    system = np.eye(min(m, k)) - hat
    if m <= k:
        u = _solve(system, e_lifted)
        return u, np.einsum("sm,smk->sk", u, q), singular
    moves = _solve(system, np.einsum("sm,smk->sk", e_lifted, q))
    return e_lifted + np.einsum("smk,sk->sm", q_lifted, moves), moves, singular


def _solve(systems: Floats, sides: Floats) -> Floats:
    """Millions of pairs go by Cramer's rule, which spares a LAPACK call for each."""
    if sides.shape[1] != 2:
        return np.asarray(np.linalg.solve(systems, sides[..., None]))[..., 0]
    ((a, c), (b, d)), (x, y) = systems.T, sides.T
    return np.column_stack([d * x - b * y, a * y - c * x]) / (a * d - b * c)[:, None]
