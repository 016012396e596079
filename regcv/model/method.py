"""How a model is to be fitted, as the user asked for it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from regcv.arrays import Floats, Ints
from regcv.data.data import Data
from regcv.errors import RegcvError
from regcv.families.family import Family
from regcv.families.gaussian import GAUSSIAN
from regcv.linalg.columns import Columns
from regcv.model.selectors import Plugin, Selector
from regcv.solvers import Penalty, unpenalized_path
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
    by_term: bool = False

    axis: ClassVar[str] = "alpha"  # what the candidates differ in

    @property
    def name(self) -> str:
        ratios = self.l1_ratios
        name = "ridge" if ratios == (0,) else "lasso" if ratios == (1,) else "elastic net"
        return "group " * self.by_term + name

    @property
    def title(self) -> str:
        """The name with its options, such as "adaptive post-lasso"."""
        return "adaptive " * self.adaptive + "post-" * self.post + self.name

    @property
    def selects(self) -> bool:
        """Whether some columns can be left out, which ridge never does."""
        return any(self.l1_ratios)

    @property
    def unpenalized(self) -> list[str]:
        return [term for term, weight in self.weights.items() if not weight]

    def objection(self, selector: Selector, family: Family) -> str | None:
        """Why a rule cannot choose this penalty, if it cannot."""
        if isinstance(selector, Plugin):
            if not family.least_squares:
                return 'The plug-in penalty is for least squares. Use rule="bic" or "ebic".'
            if self.l1_ratios != (1,) or self.adaptive or self.by_term:
                return (
                    f"The plug-in penalty is for the plain lasso, and not for the {self.title}. "
                    'Use cv_lasso without adaptive= or by_term=, or rule="bic" or "ebic".'
                )
        elif len(self.l1_ratios) > 1 and not selector.uses_validation:
            return (
                f"rule={selector.name!r} chooses the penalty for one l1_ratio, and "
                f'{len(self.l1_ratios)} were given. Give one, or use rule="min" or "1se".'
            )
        return None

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
        terms = _term_numbers(data, weights) if self.by_term else None
        options = (self.standardize, self.post, self.adaptive, wide, terms)
        return [Penalty(weights, ratio, *options) for ratio in self.l1_ratios]


def _term_numbers(data: Data, weights: Floats) -> Ints | None:
    """(q + 1,) the term of each column, or None if no penalised term has several columns."""
    numbers, several = np.full(data.q + 1, -1), False
    for number, (name, columns) in enumerate(data.recipe.terms.items()):
        numbers[1:][columns], own = number, weights[1:][columns]
        if len(own) > 1 and own.any():
            several = True
            if (own != own[0]).any():
                raise RegcvError(
                    f"by_term=True gives {name} one penalty, but its columns have different ones. "
                    "Name the whole term in unpenalized= or penalty_weights=."
                )
    return numbers if several else None


@dataclass(frozen=True, eq=False)
class Subsets:
    """The arguments of a search among subsets of the terms."""

    method: str  # "forward", "backward" or "best"
    selector: Selector
    unpenalized: list[str]  # the terms that are always kept

    axis: ClassVar[str] = "size"
    selects: ClassVar[bool] = True
    post: ClassVar[bool] = True  # the chosen columns are fitted without a penalty

    @property
    def name(self) -> str:
        names = {"forward": "forward selection", "backward": "backward elimination"}
        return names.get(self.method, "best subset")

    @property
    def title(self) -> str:
        return self.name

    def objection(self, selector: Selector, family: Family) -> str | None:
        if isinstance(selector, Plugin):
            return 'The plug-in rule sets a penalty, and subsets have none. Use rule="bic".'
        return None


@dataclass(frozen=True, eq=False)
class Method:
    """A family, an engine and perhaps a choice to make among models."""

    family: Family = GAUSSIAN
    engine: str = "fast"
    tuning: Tuning | Subsets | None = None
    positive: object = None  # for a binary response, the value that counts as a yes
    threshold: float = 0.5  # and the probability above which a row is called a yes

    @property
    def name(self) -> str:
        """Such as "OLS", "post-lasso", "ridge logit" or "forward selection"."""
        if self.tuning is None:
            return self.family.name
        return self.family.penalized_name(self.tuning.title)

    @property
    def uses_validation(self) -> bool:
        """Whether the model is chosen by its validation error, so that it needs inner splits."""
        return self.tuning is not None and self.tuning.selector.uses_validation

    def unpenalized(self, columns: Columns) -> Path:
        if self.engine == "statsmodels":
            return Reference(columns, self.family)
        return unpenalized_path(columns, self.family)
