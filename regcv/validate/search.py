"""The candidates that a call chooses among, and their cross-validated errors.

A search does not know the rule that will choose. Results under different rules share one search,
and it cross-validates its candidates only when their errors are asked for.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from copy import copy
from dataclasses import dataclass, replace
from typing import Any, Self, TypeVar

import numpy as np

from regcv.arrays import Floats, Invariance
from regcv.data.data import Data
from regcv.errors import RegcvError
from regcv.families.family import Family
from regcv.linalg.columns import Columns
from regcv.linalg.rows import Rows
from regcv.model.method import Method
from regcv.model.selectors import LEAST_ERROR, Criterion, ValidationRule
from regcv.runtime import cached_property
from regcv.solvers.criteria import ByCriterion, Comparable
from regcv.solvers.path import Fit, Form, Path
from regcv.splits import Round
from regcv.validate.driver import cross_validate
from regcv.validate.final import FinalFit, on_all_rows
from regcv.validate.scores import Scores

R = TypeVar("R")


@dataclass(frozen=True, eq=False)
class Curve:
    """The cross-validated error of each candidate, simplest first."""

    values: Floats  # the penalties, or the numbers of terms
    scores: Scores
    n: int  # rows
    variant: int = 0  # which of several l1_ratios it is for

    @property
    def se(self) -> Floats:
        return np.nan_to_num(self.scores.se(self.n))

    def choice(self, rule: ValidationRule) -> int:
        return rule.choose(self.scores.loss, self.se)

    @property
    def best(self) -> int:
        return self.choice(LEAST_ERROR)


@dataclass(frozen=True, eq=False)
class OnRows:
    """A path that is always given the rows of a training set, and never just their moments."""

    path: Any

    @property
    def candidates(self) -> int:
        return int(self.path.candidates)

    @property
    def family(self) -> Family:
        return self.path.family

    @property
    def columns(self) -> Columns:
        return self.path.columns

    @property
    def invariance(self) -> Invariance:
        return self.path.invariance

    def form(self, n: int, q: int) -> Form:
        return "rows"

    def fit(self, training: Rows) -> Fit:
        return self.path.fit(training)


class Search(ABC):
    """The candidates on some splits. `variant` numbers the l1_ratios, where there are several."""

    grid_size: int | None = None  # if each training set is to lay a grid of its own
    wide = False  # whether some training set has no more rows than columns
    reads_effects = False  # whether every fit must see any absorbed effects, which moments forget

    def __init__(self, data: Data, rounds: Sequence[Round], method: Method) -> None:
        self.data, self.rounds, self.engine, self.cells = (
            data,
            rounds,
            method.engine,
            rounds[0].cells,
        )
        sizes = [data.sizes(r.cells) for r in rounds]
        self.n = int(sizes[0].sum())
        self.fewest_rows = min(int(r.sizes(s)[0].min()) for r, s in zip(rounds, sizes, strict=True))

    @abstractmethod
    def solver(self, values: Floats | None = None, variant: int = 0) -> Comparable:
        """What fits the candidates at these values; by default, those that a criterion compares."""

    @abstractmethod
    def cross_validated(self) -> list[Curve]:
        """A curve for each variant."""

    @abstractmethod
    def checked(self, value: object) -> float:
        """A penalty or a size that the user named."""

    @abstractmethod
    def slopes(self, final: FinalFit, values: Floats, variant: int = 0) -> Floats:
        """The number of non-zero slopes, or their effective number, in the fits at `values`."""

    @abstractmethod
    def choice(self, value: float, variant: int = 0) -> dict[str, float]:
        """A candidate's value, and any other settings that were chosen with it, by name."""

    def notes_on_curve(self, chosen: int) -> Iterator[str]:
        """What to know about the candidate that was chosen by its validation error."""
        return iter(())

    @property
    def cheap_criteria(self) -> bool:
        """Whether a criterion's choice on all rows costs about one fit of the path."""
        return self.engine == "fast"

    def path(self, values: Floats, variant: int = 0) -> Path:
        """What the driver fits for the candidates at these values."""
        return self._for_driver(self.solver(values, variant))

    def by_criterion(self, criterion: Criterion) -> Path:
        """A path with one candidate, which each training set chooses."""
        if self.engine != "fast":
            raise RegcvError(
                f'engine="{self.engine}" has no rule={criterion.name!r}. Drop engine=.'
            )
        # The absorbed effects add the same to every candidate's charge, except under AICc.
        counted = criterion.name == "aicc"
        return self._for_driver(self._judge(criterion, None, counted), counted)

    def choices_of(self, criteria: Sequence[Criterion]) -> list[tuple[float, float]]:
        """The value that each criterion chooses on all rows, and that model's slopes."""
        judges = [self._judge(criterion, None, True) for criterion in criteria]

        def choose(training: Any) -> list[tuple[float, float]]:
            found = judges[0].path.compared(training, self.grid_size)
            best = [judge.best(found, training)[0] for judge in judges]
            constant = judges[0].columns.constant
            return [(float(found.values[0, i]), float(found.df[0, i] - constant)) for i in best]

        return self.on_all_rows(judges[0], choose, counted=True)

    def criterion_along_curve(self, criterion: Criterion) -> Floats:
        """The criterion on all rows, at each of the curve's values."""
        judge = self._judge(criterion, self.curve.values, True)

        def values(training: Any) -> Floats:
            return judge.values(judge.path.compared(training, None), training)[0]

        return self.on_all_rows(judge, values, counted=True)

    def on_all_rows(self, path: Path, compute: Callable[[Any], R], counted: bool = False) -> R:
        return on_all_rows(self.data, self.cells, self._for_driver(path, counted), compute)[0]

    @cached_property
    def curves(self) -> list[Curve]:
        return self.cross_validated()

    @property
    def is_cross_validated(self) -> bool:
        """Whether `curves` costs nothing more."""
        return "curves" in vars(self)

    @property
    def curve(self) -> Curve:
        """That of the variant with the least error."""
        return min(self.curves, key=lambda curve: curve.scores.loss.min())

    @cached_property
    def whole_path(self) -> FinalFit:
        """The fit to all rows at each of the curve's values."""
        return FinalFit(self.data, self.cells, self.path(self.curve.values, self.curve.variant))

    @cached_property
    def degrees_of_freedom(self) -> Floats:
        """The `slopes` of `whole_path`."""
        return self.slopes(self.whole_path, self.curve.values, self.curve.variant)

    def on_splits(self, round_: Round) -> Self:
        """The same candidates, with their errors on other splits."""

        def again(curve: Curve) -> Curve:
            scores = cross_validate(self.data, [round_], self.path(curve.values, curve.variant))
            return replace(curve, scores=scores, n=self.data.n)

        return self._with([again(curve) for curve in self.curves])

    def on_first(self, count: int) -> Self:
        """The same candidates, with their errors on the first `count` splits alone."""
        return self._with([replace(c, scores=c.scores.take(np.arange(count))) for c in self.curves])

    def _with(self, curves: list[Curve]) -> Self:
        other = copy(self)
        for name in ("whole_path", "degrees_of_freedom"):
            vars(other).pop(name, None)
        other.curves = curves
        return other

    def _for_driver(self, path: Path, counted: bool = False) -> Path:
        """With `counted`, the fits count any absorbed effects, for which they need the rows."""
        return OnRows(path) if self.data.absorber and (counted or self.reads_effects) else path

    def _judge(self, criterion: Criterion, values: Floats | None, counted: bool) -> ByCriterion:
        """With `counted`, the degrees of freedom include any absorbed effects."""
        effects = self.data.absorber.parameters if counted else None
        solver, trials = self.solver(values), self._trials
        return ByCriterion(solver, criterion.charge, self.grid_size, trials, effects)

    @cached_property
    def _trials(self) -> float | None:
        """The mean number of observations in a row, or None if the loss has no scale of its own.

        A deviance has one only for counts. For amounts or shares it depends on their units.
        """
        if self.data.family.estimates_dispersion:
            return None
        design, trials = self.data.design, np.ones(1)
        if self.data.family.weights_are_trials and design.weights is not None:
            trials = design.weights
        counts = design.response * trials
        return float(trials.mean()) if np.abs(counts - counts.round()).max() < 1e-6 else None
