"""The search among penalties, which lays a grid and grows it where it falls short."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from numbers import Real
from typing import Any

import numpy as np

from regcv.arrays import Floats
from regcv.data.data import Data
from regcv.data.dependence import Dependence
from regcv.errors import RegcvError
from regcv.model.method import Method, Tuning
from regcv.model.selectors import Plugin
from regcv.solvers import penalized_path
from regcv.solvers.criteria import TIE
from regcv.solvers.path import Path
from regcv.solvers.penalized_least_squares import PenalizedLeastSquares
from regcv.solvers.penalty import MAX_EXTENSIONS, PERFECT, Grid
from regcv.solvers.plugin import PluginLasso
from regcv.solvers.reference import Reference
from regcv.splits import Round
from regcv.validate.driver import cross_validate
from regcv.validate.final import FinalFit
from regcv.validate.search import Curve, Search

FLAT = 1e-6  # a curve that gains less than this share in one step has nothing more to give


class PenaltySearch(Search):
    def __init__(self, data: Data, rounds: Sequence[Round], method: Method, tuning: Tuning) -> None:
        super().__init__(data, rounds, method)
        self.penalties, self.alphas = tuning.penalties(data, self.fewest_rows), tuning.alphas
        self.grid_size = tuning.alphas if isinstance(tuning.alphas, int) else None
        # The group lasso measures a term before any effects are removed, which moments forget.
        self.reads_effects = self.penalties[0].terms is not None
        self.wide = self.penalties[0].wide
        self._grids: dict[int, Grid] = {}
        if tuning.by_term and self.engine != "fast":
            raise RegcvError(
                f'engine="{self.engine}" has no group lasso. Drop engine= or by_term=.'
            )

    def solver(self, values: Floats | None = None, variant: int = 0) -> Any:
        data, penalty = self.data, self.penalties[variant]
        if values is None:
            values = np.empty(0) if isinstance(self.alphas, int) else self.alphas
        if penalty.wide and not values.all():
            raise RegcvError(
                f"A penalty of 0 has no unique fit here: there are {data.q:,} columns and no "
                "more training rows than that. Use positive penalties."
            )
        return penalized_path(data.columns(penalized=True), data.family, penalty, values)

    def path(self, values: Floats, variant: int = 0) -> Path:
        if self.engine == "fast":
            return super().path(values, variant)
        solver = self.solver(values, variant)
        return Reference(solver.columns, solver.family, solver.penalty, values)

    def by_plugin(self, plugin: Plugin) -> Path:
        """A path with one candidate, whose penalty each training set works out."""
        data = self.data
        if self.engine != "fast":
            raise RegcvError(f'engine="{self.engine}" has no plug-in penalty. Drop engine=.')
        if plugin.robust:
            data.require_memory("The robust plug-in penalty (unlike Plugin(robust=False))")
        clusters = [data.keys[role].values for role in Dependence.of(data.keys).clusters]
        path = PenalizedLeastSquares(data.columns(penalized=True), self.penalties[0], np.empty(0))
        return PluginLasso(path, plugin.c, plugin.gamma, plugin.robust, clusters)

    @property
    def cheap_criteria(self) -> bool:
        penalty = self.penalties[0]
        counted = penalty.l1_ratio == 1 or penalty.post
        return super().cheap_criteria and (counted or self.data.family.least_squares)

    def checked(self, value: object) -> float:
        if not isinstance(value, Real) or isinstance(value, bool) or not 0 <= float(value) < np.inf:
            raise RegcvError(f"A penalty must be a finite number from 0, not {value!r}.")
        return float(value)

    def choice(self, value: float, variant: int = 0) -> dict[str, float]:
        if len(self.penalties) == 1:
            return {"alpha": float(value)}
        return {"alpha": float(value), "l1_ratio": self.penalties[variant].l1_ratio}

    def slopes(self, final: FinalFit, values: Floats, variant: int = 0) -> Floats:
        if self.penalties[variant].l1_ratio:
            return np.count_nonzero(final.fit.coefs[0, :, 1:], axis=1).astype(float)
        solver = self.solver(values, variant)
        return self.on_all_rows(solver, lambda rows: solver.degrees_of_freedom(rows, final.fit))

    def cross_validated(self) -> list[Curve]:
        return [self._curve(variant) for variant in range(len(self.penalties))]

    def _grid(self, variant: int) -> Grid:
        """The default grid on all rows. The fast solver lays it for both engines."""
        if variant not in self._grids:
            solver = self.solver(None, variant)
            lay = partial(solver.grid, size=self.grid_size or 1)
            self._grids[variant] = self.on_all_rows(solver, lay)
        return self._grids[variant]

    def _curve(self, variant: int) -> Curve:
        def curve_at(alphas: Floats) -> Curve:
            scores = cross_validate(self.data, self.rounds, self.path(alphas, variant))
            return Curve(alphas, scores, self.n, variant)

        def joined(first: Curve, second: Curve) -> Curve:
            values = np.append(first.values, second.values)
            return replace(first, values=values, scores=first.scores.continued(second.scores))

        if not isinstance(self.alphas, int):
            return curve_at(self.alphas)
        grid, size = self._grid(variant), self.alphas
        curve = curve_at(grid.alphas)
        ratio, least = grid.alphas[1] / grid.alphas[0], max(size // 4, 2)
        baseline, ridge = curve.scores.baseline, not self.penalties[variant].l1_ratio
        for _ in range(MAX_EXTENSIONS):
            alphas, loss, best = curve.values, curve.scores.loss, curve.best
            if loss[best] <= PERFECT * baseline:
                break
            floor = grid.floor(loss[best], baseline, self.n)
            steps_short = np.log(floor / alphas[-1]) / np.log(ratio)
            falling = best == len(alphas) - 1 and loss[-1] < loss[-2] * (1 - FLAT)
            if falling or (steps_short > 0 and loss[-1] <= loss[best] + curve.se[best]):
                steps = np.arange(1, np.clip(steps_short + 1, least, size) + 1)
                curve = joined(curve, curve_at(alphas[-1] * ratio**steps))
            elif best == 0 and ridge and loss[0] < loss[1] * (1 - FLAT):
                curve = joined(curve_at(alphas[0] / ratio ** np.arange(least, 0, -1)), curve)
            else:
                break
        return curve

    def notes_on_curve(self, chosen: int) -> Iterator[str]:
        curve, given = self.curve, self.grid_size is None
        alphas, loss = curve.values, curve.scores.loss
        at_end = loss[-1] <= loss[curve.best] * (1 + TIE)
        if len(alphas) == 1:
            return
        # The top of the default grid leaves no column or, for ridge, next to none.
        if alphas[chosen] >= self._grid(curve.variant).alphas[0] * (1 - TIE):
            yield (
                "The chosen model is the empty one: the penalised columns do not clearly improve "
                "on predicting without them."
            )
        elif given and alphas[-1] and (at_end or curve.best == 0):
            end, more = ("smallest", "smaller") if at_end else ("largest", "larger")
            yield (
                f"The least error is at the {end} penalty given, so the minimum may lie beyond it. "
                f"Add {more} penalties, or leave alphas= to the default grid."
            )
        elif at_end:
            yield (
                "The least error is at the smallest penalty: the best model is in effect the "
                "unpenalised one."
            )
