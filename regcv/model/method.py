"""How a model is to be fitted, as the user asked for it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from regcv.arrays import Floats
from regcv.data.data import Data
from regcv.errors import RegcvError
from regcv.families.family import Family
from regcv.families.gaussian import GAUSSIAN
from regcv.linalg.columns import Columns
from regcv.model.selectors import Selector
from regcv.solvers import Penalty, penalized_path, unpenalized_path
from regcv.solvers.path import Path
from regcv.solvers.reference import Reference


@dataclass(frozen=True, eq=False)
class Tuning:
    """The penalty arguments of a call."""

    alphas: int | Floats  # a grid size, or the penalties in descending order
    l1_ratios: tuple[float, ...]
    selector: Selector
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
                "some out of unpenalized=, or fit the model without a penalty."
            )
        wide = fewest_rows <= len(used) + data.absorber.fewest_parameters
        options = (self.standardize, self.post, self.adaptive, wide)
        return [Penalty(weights, ratio, *options) for ratio in self.l1_ratios]


@dataclass(frozen=True, eq=False)
class Method:
    """A family, an engine and perhaps a penalty. It makes the paths that fit some data."""

    family: Family = GAUSSIAN
    engine: str = "fast"
    tuning: Tuning | None = None
    positive: object = None  # for a binary response, the value that counts as a yes
    threshold: float = 0.5  # and the probability above which a row is called a yes

    @property
    def name(self) -> str:
        """Such as "OLS", "post-lasso" or "ridge logit"."""
        if self.tuning is None:
            return self.family.name
        prefix = "adaptive " * self.tuning.adaptive + "post-" * self.tuning.post
        suffix = "" if self.family.least_squares else f" {self.family.name}"
        return prefix + self.tuning.name + suffix

    def unpenalized(self, columns: Columns) -> Path:
        if self.engine == "statsmodels":
            return Reference(columns, self.family)
        return unpenalized_path(columns, self.family)

    def penalized(self, data: Data, penalty: Penalty, alphas: Floats) -> Path:
        columns = data.columns(penalized=True)
        if self.engine == "statsmodels":
            return Reference(columns, self.family, penalty, alphas)
        return penalized_path(columns, self.family, penalty, alphas)
