"""The fit to all rows."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from regcv.arrays import Floats
from regcv.data.absorber import Effects
from regcv.data.data import Data
from regcv.linalg.columns import Columns
from regcv.linalg.moments import Moments
from regcv.solvers.least_squares import LeastSquares, refined
from regcv.solvers.logit import MaximumLikelihood
from regcv.solvers.path import Fit, Path
from regcv.splits.cells import Cells
from regcv.validate.driver import on_all_rows
from regcv.validate.scoring import own_loss

# Extended precision has no BLAS, so only designs of up to this many numbers are refined.
REFINABLE = 500_000


@dataclass(frozen=True, eq=False)
class FinalFit:
    """A learner on all rows. Passing the splits' `cells` reuses the moments already held."""

    data: Data
    cells: Cells
    path: Path

    @cached_property
    def _solved(self) -> tuple[tuple[Fit, Floats, Floats], Effects | None]:
        def solve(training: Any) -> tuple[Fit, Floats, Floats]:
            fit = self.path.fit(training)
            tally = training.tally[0] if isinstance(training, Moments) else training.tally()[0]
            loss = own_loss(self.data, training, fit, self.path.family)
            return fit, tally[1, 1:], loss / tally[1, 0]

        return on_all_rows(self.data, self.cells, self.path, solve)

    @property
    def fit(self) -> Fit:
        return self._solved[0][0]

    @property
    def level_weights(self) -> Floats:
        return self._solved[0][1]

    @property
    def loss(self) -> float:
        return float(self._solved[0][2][0])

    @property
    def effects(self) -> Effects | None:
        return self._solved[1]

    @property
    def coefs(self) -> Floats:
        """(L, q + 1), for the shifted columns."""
        coefs: Floats = self.fit.coefs[0]
        return coefs if self.effects is None else self.effects.restored(coefs)

    @cached_property
    def params(self) -> Floats:
        """(L, q), for the design's own columns."""
        data, coefs, path = self.data, self.coefs, self.path
        plain = isinstance(path, LeastSquares) and self.effects is None and data.in_memory
        if plain and data.n * data.q <= REFINABLE:
            root, design = self._least_squares_root(data.columns()), data.design
            coefs = refined(coefs[0], root, design.matrix, design.response, data.chunk.rows())[None]
        return data.params(coefs).astype(float, copy=False)

    def _least_squares_root(self, columns: Columns) -> Floats:
        ols = LeastSquares(columns)
        return on_all_rows(self.data, self.cells, ols, ols.covariance_root)[0]

    def covariance_root(self, columns: Columns) -> Floats:
        """(q, rank) W for the unpenalised fit to `columns`: W Wᵀ inverts the information.

        The information is that of weights scaled to a mean of 1.
        """
        family = self.path.family
        if family.least_squares:
            root = self._least_squares_root(columns)
        else:
            root = MaximumLikelihood(columns, family).covariance_root(
                self.data.chunk.rows(), self.coefs[0]
            )
        if self.effects is not None:
            root[0] -= self.effects.overall[:-1] @ root
        return self.data.params(root.T, origin=False).T
