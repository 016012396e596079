"""The group lasso, under which a term's columns enter the model together or not at all.

A term with d independent centred columns X and slopes b has the size ‖X b‖ / √n, which is the
standard deviation of its part in the prediction. No choice of contrasts changes that. The penalty
is Σ v √d (l1_ratio · size + (1 - l1_ratio) · size² / 2), as in R's grpreg.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from regcv.arrays import Floats, Ints, Mask
from regcv.linalg.moments import Moments
from regcv.linalg.rows import Rows
from regcv.solvers.likelihood import TrainingSets
from regcv.solvers.quadratic import Minimizer, Quadratic

# A combination of a term's columns with less than this share of their variance is aliased.
ALIASED = 1e-11


@dataclass(frozen=True, eq=False)
class Terms:
    """The G terms that have exactly d columns, with their covariances in one training set.

    A term's *size* is the standard deviation of its contribution to the linear predictor. Its
    `basis` turns coordinates u into standardised slopes whose size is ‖u‖. Where the term's columns
    are aliased, some columns of the basis are zero.
    """

    positions: Ints  # (G, d) among the p penalised columns
    covariance: Floats  # (G, d, d) of the standardised columns
    basis: Floats  # (G, d, d)

    @classmethod
    def of(cls, positions: Ints, covariance: Floats) -> Terms:
        sd = np.sqrt(np.maximum(covariance.diagonal(axis1=1, axis2=2), 0))
        scale = np.divide(1, sd, out=np.zeros(sd.shape), where=sd > 0)
        values, vectors = np.linalg.eigh(covariance * scale[:, :, None] * scale[:, None])
        lengths = np.where(values > ALIASED, values, np.inf) ** -0.5
        return cls(positions, covariance, scale[:, :, None] * vectors * lengths[:, None])

    @property
    def rank(self) -> Ints:
        return np.asarray(self.basis.any(axis=1).sum(axis=1))

    def sizes(self, slopes: Floats) -> Floats:
        """Return the (G,) standard deviations of the terms' contributions, given (p,) slopes."""
        own = slopes[self.positions]
        return np.sqrt(np.maximum(np.einsum("gi,gij,gj->g", own, self.covariance, own), 0))


@dataclass(frozen=True, eq=False)
class GroupLasso:
    """The group-lasso penalty in one training set, as a `PenaltyFunction` of its p slopes."""

    terms: Sequence[Terms]
    weights: Floats  # (p,) the v of each column's term; infinite for a term that must stay out
    l1_ratio: float

    def _multipliers(self, terms: Terms) -> Floats:
        """Return each term's penalty weight v times the square root of its rank, as (G,)."""
        return self.weights[terms.positions[:, 0]] * np.sqrt(np.maximum(terms.rank, 1))

    def value(self, slopes: Floats) -> float:
        total = 0.0
        for terms in self.terms:
            sizes = terms.sizes(slopes)
            cost = self.l1_ratio * sizes + (1 - self.l1_ratio) * sizes**2 / 2
            total += float(self._multipliers(terms)[sizes > 0] @ cost[sizes > 0])
        return total

    def sizes(self, slopes: Floats) -> Floats:
        """Return for each of the p columns the standard deviation of its term's contribution."""
        sizes = np.zeros(len(slopes))
        for terms in self.terms:
            sizes[terms.positions] = terms.sizes(slopes)[:, None]
        return sizes

    def pull(self, gradient: Floats) -> Floats:
        """Return for each of the p columns the threshold at which its term enters the model.

        `gradient` is that of the loss at zero slopes. A term stays out while alpha · l1_ratio times
        its penalty weight is above the threshold.
        """
        pull = np.zeros(len(gradient))
        for terms in self.terms:
            along = np.einsum("gi,gij->gj", gradient[terms.positions], terms.basis)
            lengths = np.sqrt(np.vecdot(along, along) / np.maximum(terms.rank, 1))
            pull[terms.positions] = lengths[:, None]
        return pull

    def path(self, quadratic: Quadratic, alphas: Floats) -> Floats:
        bases, rotated = self._diagonalized(quadratic)
        if not self.l1_ratio:
            return self._slopes(bases, rotated.ridge(self._ridge_weights(), alphas))
        return self._slopes(bases, self._descent(rotated).path(alphas))

    def minimizer(self, quadratic: Quadratic) -> Minimizer:
        bases, rotated = self._diagonalized(quadratic)
        if self.l1_ratio:
            minimum = self._descent(rotated).minimum
        else:
            minimum = rotated.minimizer(self._ridge_weights(), 0)

        def minimize(cross: Floats, alpha: float, near: Floats) -> Floats:
            # Neither solver reads its third argument, which is not in their coordinates.
            return self._slopes(bases, minimum(self._rotated(bases, cross), alpha, near)[None])[0]

        return minimize

    def as_ridge(self, quadratic: Quadratic, active: Mask) -> tuple[Quadratic, Floats, Mask]:
        """Restate the penalty's squared part as an ordinary ridge penalty, Σ w u² / 2.

        That part is a sum of the terms' squared sizes. Replacing each term's slopes by coordinates
        u, whose length is the term's size, makes it a weighted sum of squares. Returns:

        - the same quadratic as a function of the p coordinates,
        - the (p,) weights w, which are v √d for each coordinate of a term,
        - a (p,) mask of the coordinates whose term has any of the `active` columns.
        """
        terms = np.concatenate([active[terms.positions].any(axis=1) for terms in self.terms])
        inside = terms.repeat(np.diff(self._blocks()[0]))
        return self._diagonalized(quadratic)[1], self._ridge_weights(), inside

    def _descent(self, rotated: Quadratic) -> Any:
        from regcv.solvers.paths.blocks import BlockDescent

        from_rows = rotated.response is not None
        target = rotated.cross if rotated.response is None else rotated.response
        return BlockDescent(rotated.matrix, target, from_rows, *self._blocks(), self.l1_ratio)

    def _ridge_weights(self) -> Floats:
        edges, multipliers = self._blocks()
        return multipliers.repeat(np.diff(edges))

    def _blocks(self) -> tuple[Ints, Floats]:
        """Return the boundaries of the terms' coordinates, and each term's penalty multiplier."""
        widths = [np.full(len(t.positions), t.positions.shape[1]) for t in self.terms]
        multipliers = np.concatenate([self._multipliers(terms) for terms in self.terms])
        return np.append(0, np.cumsum(np.concatenate(widths))), multipliers

    def _diagonalized(self, quadratic: Quadratic) -> tuple[list[Floats], Quadratic]:
        """Orthonormalise each term's columns, so that its own block of the Gram matrix is diagonal.

        Returns a (G, d, d) basis for each member of `terms`, and the quadratic in those
        coordinates.
        """
        bases, matrix = [], quadratic.matrix
        for terms in self.terms:
            at = terms.positions
            if quadratic.response is None:
                block = matrix[at[:, :, None], at[:, None]]
            else:
                block = matrix[at] @ matrix[at].mT
            # Aliased directions get an eigenvalue apart from all others, so that they stay apart.
            apart = np.eye(at.shape[1]) * ~terms.basis.any(axis=1, keepdims=True)
            values, vectors = np.linalg.eigh(terms.basis.mT @ block @ terms.basis - apart)
            bases.append(
                terms.basis @ vectors * (values > ALIASED * values[:, -1:].clip(0))[:, None]
            )
        matrix = self._rotated(bases, matrix)
        if quadratic.response is None:
            matrix = self._rotated(bases, matrix.T)
        cross = self._rotated(bases, quadratic.cross)
        return bases, Quadratic(matrix, cross, quadratic.response)

    def _rotated(self, bases: Sequence[Floats], values: Floats) -> Floats:
        """Multiply each term's rows of the (p,) or (p, m) `values` by its transposed basis."""
        columns = values.reshape(len(values), -1)
        parts = [b.mT @ columns[t.positions] for b, t in zip(bases, self.terms, strict=True)]
        return np.concatenate([part.reshape(-1, *values.shape[1:]) for part in parts])

    def _slopes(self, bases: Sequence[Floats], coordinates: Floats) -> Floats:
        """Turn (L, p) coordinates in the terms' `bases` into (L, p) standardised slopes."""
        slopes, start = np.empty(coordinates.shape[::-1]), 0
        for basis, terms in zip(bases, self.terms, strict=True):
            own = coordinates.T[start : (start := start + terms.positions.size)]
            slopes[terms.positions] = basis @ own.reshape(*terms.positions.shape, len(coordinates))
        return slopes.T


def standardized_terms(
    training: Moments | Rows | TrainingSets,
    penalized: Ints,
    numbers: Ints,
    scale: Floats,
) -> list[list[Terms]]:
    """Return for each of S training sets a list of `Terms`, one for each width of term.

    `numbers` says which term each of the `penalized` columns belongs to, and (S, p) `scale` is what
    standardises those columns.
    """
    _, starts, widths = np.unique(numbers, return_index=True, return_counts=True)
    if isinstance(training, TrainingSets):
        training = training.moments(training.rows, rooted=False)
    found: list[list[Terms]] = [[] for _ in scale]
    for width in np.unique(widths):
        positions = starts[widths == width, None] + np.arange(width)
        covariances = _covariances(training, penalized[positions])
        for terms, covariance, factor in zip(found, covariances, scale[:, positions], strict=True):
            terms.append(Terms.of(positions, covariance * factor[:, :, None] * factor[:, None]))
    return found


def _covariances(training: Moments | Rows, columns: Ints) -> Floats:
    """(S, G, d, d) the covariances within each row of (G, d) `columns`, before any absorbing."""
    if isinstance(training, Rows):
        rows = (training.unabsorbed or training).at(training.index).only(columns.ravel())
        shares = rows.weights / rows.weights.sum()
        products, means, start = np.zeros((*columns.shape, columns.shape[1])), 0 * columns, 0
        for batch in rows.batches():
            z = batch.dense().reshape(*columns.shape, -1)
            weighted = z * shares[start : (start := start + len(batch))]
            products, means = products + weighted @ z.mT, means + weighted.sum(axis=2)
        return (products - means[:, :, None] * means[:, None])[None]
    if training.rooted:
        products = training.products[:, columns] @ training.products[:, columns].mT
    else:
        products = training.products[:, columns[:, :, None], columns[:, None]]
    centres = training.means[:, columns]
    return (
        products / training.weight[:, None, None, None] - centres[..., None] * centres[:, :, None]
    )
