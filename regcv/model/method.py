"""How to fit, as the user asked for it, and the learner that does so on a given sample."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from regcv.arrays import Floats
from regcv.data.data import Data
from regcv.errors import RegcvError
from regcv.families.family import Family
from regcv.families.gaussian import GAUSSIAN
from regcv.solvers.least_squares import LeastSquares
from regcv.solvers.logit import MaximumLikelihood
from regcv.solvers.path import Path
from regcv.solvers.penalized import PenalizedLeastSquares
from regcv.solvers.penalized_logit import PenalizedLikelihood
from regcv.solvers.penalty import Penalty
from regcv.solvers.reference import Reference


@dataclass(frozen=True, eq=False)
class Tuning:
    """The penalty arguments of a call."""

    alphas: int | Floats  # a grid size, or the penalties in descending order
    l1_ratios: tuple[float, ...]
    rule: str
    weights: Mapping[str, float]  # by term name; 0 leaves a term unpenalised
    standardize: bool
    post: bool
    adaptive: bool

    @property
    def name(self) -> str:
        ratios = self.l1_ratios
        return "ridge" if ratios == (0,) else "lasso" if ratios == (1,) else "elastic net"

    @property
    def unpenalized(self) -> list[str]:
        return [term for term, weight in self.weights.items() if not weight]

    def penalties(self, data: Data, fewest_rows: int) -> list[Penalty]:
        """One for each l1_ratio. `fewest_rows` is the size of the smallest training set."""
        weights = np.append(0.0, np.ones(data.q))
        for term, multiplier in self.weights.items():
            weights[1 + data.recipe.columns_of(term)] = multiplier
        used = data.columns(penalized=True).used
        if not weights[used].any():
            raise RegcvError(
                "No column is penalised, so there is no penalty to choose. Add regressors, take "
                "some out of unpenalized=, or use cv_ols or a plain cv_logit."
            )
        wide = fewest_rows <= len(used) + data.absorbed
        options = (self.standardize, self.post, self.adaptive, wide)
        return [Penalty(weights, ratio, *options) for ratio in self.l1_ratios]


@dataclass(frozen=True, eq=False)
class Method:
    family: Family = GAUSSIAN
    engine: str = "fast"
    tuning: Tuning | None = None
    positive: object = None
    threshold: float = 0.5

    @property
    def name(self) -> str:
        if self.tuning is None:
            return self.family.name
        prefix = "adaptive " * self.tuning.adaptive + "post-" * self.tuning.post
        suffix = "" if self.family.least_squares else f" {self.family.name}"
        return prefix + self.tuning.name + suffix

    def plain(self, data: Data) -> Path:
        columns = data.columns()
        if self.engine == "statsmodels":
            return Reference(columns, self.family)
        if self.family.least_squares:
            return LeastSquares(columns)
        logit = MaximumLikelihood(columns, self.family)
        return replace(logit, start=logit.fit(data.chunk.rows()).coefs[0, 0])

    def penalized(self, data: Data, penalty: Penalty, alphas: Floats) -> Path:
        if self.engine == "statsmodels":
            return Reference(data.columns(penalized=True), self.family, penalty, alphas)
        return self.fast_path(data, penalty, alphas)

    def fast_path(
        self, data: Data, penalty: Penalty, alphas: Floats
    ) -> PenalizedLeastSquares | PenalizedLikelihood:
        """The fast engine's learner, which also lays the grid for both engines."""
        columns = data.columns(penalized=True)
        if self.family.least_squares:
            return PenalizedLeastSquares(columns, penalty, alphas)
        return PenalizedLikelihood(columns, penalty, alphas, self.family)
