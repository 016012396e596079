"""How to fit, as the user asked for it, and the learner that does so on a given sample."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from regcv.arrays import Floats
from regcv.engine.sample import Sample
from regcv.errors import RegcvError
from regcv.solvers.learner import Learner
from regcv.solvers.least_squares import LeastSquares
from regcv.solvers.logit import Logit
from regcv.solvers.penalized import PenalizedLeastSquares
from regcv.solvers.penalized_logit import PenalizedLogit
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

    def penalties(self, sample: Sample, fewest_rows: int) -> list[Penalty]:
        """One for each l1_ratio. `fewest_rows` is the size of the smallest training set."""
        weights = np.append(0.0, np.ones(sample.q))
        for term, multiplier in self.weights.items():
            weights[1 + sample.recipe.columns_of(term)] = multiplier
        used = sample.columns(penalized=True).used
        if not weights[used].any():
            raise RegcvError(
                "No column is penalised, so there is no penalty to choose. Add regressors, take "
                "some out of unpenalized=, or use cv_ols or a plain cv_logit."
            )
        wide = fewest_rows <= len(used) + sample.absorbed
        options = (self.standardize, self.post, self.adaptive, wide)
        return [Penalty(weights, ratio, *options) for ratio in self.l1_ratios]


@dataclass(frozen=True, eq=False)
class Method:
    link: str | None = None  # None for least squares
    engine: str = "fast"
    tuning: Tuning | None = None
    positive: object = None
    threshold: float = 0.5

    @property
    def name(self) -> str:
        if self.tuning is None:
            return self.link or "OLS"
        prefix = "adaptive " * self.tuning.adaptive + "post-" * self.tuning.post
        return f"{prefix}{self.tuning.name} {self.link or ''}".strip()

    def plain(self, sample: Sample) -> Learner:
        columns = sample.columns()
        if self.engine == "statsmodels":
            return Reference(columns, self.link)
        if self.link is None:
            return LeastSquares(columns)
        logit = Logit(columns, self.link)
        return replace(logit, start=logit.fit(sample.block.rows()).coefs[0, 0])

    def penalized(self, sample: Sample, penalty: Penalty, alphas: Floats) -> Learner:
        if self.engine == "statsmodels":
            return Reference(sample.columns(penalized=True), self.link, penalty, alphas)
        return self.fast_path(sample, penalty, alphas)

    def fast_path(
        self, sample: Sample, penalty: Penalty, alphas: Floats
    ) -> PenalizedLeastSquares | PenalizedLogit:
        """The fast engine's learner, which also lays the grid for both engines."""
        columns = sample.columns(penalized=True)
        if self.link is None:
            return PenalizedLeastSquares(columns, penalty, alphas)
        return PenalizedLogit(columns, penalty, alphas, self.link)
