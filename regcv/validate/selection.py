"""How the model that a result reports was arrived at: as given, or chosen among candidates."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from regcv.data.data import Data
from regcv.errors import RegcvError
from regcv.linalg.columns import Columns
from regcv.model.method import Method, Subsets, Tuning
from regcv.model.selectors import (
    CRITERIA,
    LEAST_ERROR,
    ONE_STANDARD_ERROR,
    Criterion,
    Given,
    Plugin,
    Selector,
    ValidationRule,
)
from regcv.runtime import cached_property
from regcv.solvers.path import Path
from regcv.splits import Round
from regcv.validate.final import FinalFit
from regcv.validate.penalty_search import PenaltySearch
from regcv.validate.run import Run
from regcv.validate.scores import Scores
from regcv.validate.search import Search
from regcv.validate.subset_search import SubsetSearch


class Selection(ABC):
    optimistic = False  # whether the validation rows took part in the choice
    # Why the usual standard errors and tests do not hold, if they do not.
    no_inference: str | None = None

    @property
    def axis(self) -> str | None:
        """What was chosen, "alpha" or "size", if a result is to show the choice."""
        return None

    @property
    @abstractmethod
    def path(self) -> Path:
        """What fits the chosen model, as a path with one candidate."""

    def scores(self, run: Run) -> tuple[Scores, int]:
        """Scores that are already at hand, and the chosen candidate's position in them."""
        return run.scores, 0

    def final(self, run: Run) -> FinalFit:
        """The chosen model, fitted to all rows."""
        return FinalFit(run.data, run.splits.rounds[0].cells, run.path)

    def parameters(self, run: Run) -> float:
        """The number of coefficients that the model estimates."""
        return int(run.scores.rank.max())

    @abstractmethod
    def likelihood_columns(self, final: FinalFit) -> Columns | None:
        """The columns on which `final` is an unpenalised fit, or None if it is shrunk."""

    def choice(self) -> dict[str, float]:
        """What was chosen, by name, such as the penalty."""
        return {}

    def choices_by_split(self, run: Run) -> dict[str, list[float]]:
        """The same, if each split made its own choice."""
        return {}

    def choices_by_rule(self) -> dict[Selector, tuple[float, float]]:
        """For each rule that is quick to apply, the value it chooses and that model's slopes."""
        return {}

    def notes(self) -> Iterator[str]:
        return iter(())

    def on_splits(self, round_: Round) -> Selection:
        """The choice among the same candidates, by their errors on other splits."""
        return self

    def on_first(self, count: int) -> Selection:
        """The choice that the first `count` splits alone would make."""
        return self


@dataclass(frozen=True, eq=False)
class AsGiven(Selection):
    """The formula's own model, with nothing to choose."""

    given: Path

    @property
    def path(self) -> Path:
        return self.given

    def likelihood_columns(self, final: FinalFit) -> Columns | None:
        return final.data.columns()


@dataclass(frozen=True, eq=False)
class Choice(Selection):
    """One of the candidates of a search."""

    search: Search
    tuning: Tuning | Subsets

    @property
    @abstractmethod
    def value(self) -> float:
        """The penalty, or the number of terms, of the model that is fitted to all rows."""

    @property
    def variant(self) -> int:
        """Which of the l1_ratios it has."""
        return 0

    @property
    def axis(self) -> str:
        return self.tuning.axis

    @property
    def no_inference(self) -> str:  # type: ignore[override]
        how = "selected" if self.tuning.selects else "shrunk"
        return f"They are not valid for coefficients that the data {how}."

    @cached_property
    def path(self) -> Path:
        return self.search.path(np.array([self.value]), self.variant)

    @cached_property
    def on_all_rows(self) -> FinalFit:
        return FinalFit(self.search.data, self.search.cells, self.path)

    def final(self, run: Run) -> FinalFit:
        return self.on_all_rows

    @cached_property
    def slopes(self) -> float:
        """The number of non-zero slopes on all rows or, for ridge, their effective number."""
        return float(self.search.slopes(self.on_all_rows, np.array([self.value]), self.variant)[0])

    def parameters(self, run: Run) -> float:
        return self.slopes + run.data.columns().constant + self.on_all_rows.effects.parameters

    def likelihood_columns(self, final: FinalFit) -> Columns | None:
        if not self.tuning.post:
            return None
        columns = self.search.solver().columns
        return columns.only(columns.used[(final.coefs[0, columns.used] != 0) | (columns.used == 0)])

    def selected_terms(self, final: FinalFit) -> list[str]:
        """The terms that have a non-zero coefficient or were forced in, without the intercept."""
        recipe, inside = self.search.data.recipe, final.coefs[0, 1:] != 0
        for name in self.tuning.unpenalized:
            inside[recipe.columns_of(name)] = True
        terms = zip(recipe.layout.terms, recipe.terms.items(), strict=True)
        return [name for factors, (name, columns) in terms if factors and inside[columns].any()]

    def choice(self) -> dict[str, float]:
        return self.search.choice(self.value, self.variant)

    def choices_by_rule(self) -> dict[Selector, tuple[float, float]]:
        return self._by_rule

    @cached_property
    def _by_rule(self) -> dict[Selector, tuple[float, float]]:
        search, own, found = self.search, self.tuning.selector, {}
        for rule in (LEAST_ERROR, ONE_STANDARD_ERROR) if search.is_cross_validated else ():
            position = search.curve.choice(rule)
            found[rule] = search.curve.values[position], search.degrees_of_freedom[position]
        rules: dict[Selector, tuple[float, float]] = dict(found.items())
        if search.cheap_criteria and self._allows(CRITERIA[0]):
            rules |= zip(CRITERIA, search.choices_of(CRITERIA), strict=True)
        if self._allows(Plugin()) and search.data.in_memory and search.cheap_criteria:
            plugin = self if isinstance(own, Plugin) else self.under(Plugin())
            rules[plugin.tuning.selector] = plugin.value, plugin.slopes
        if own not in rules:
            rules[own] = self.value, self.slopes
        return {rule: (float(value), float(slopes)) for rule, (value, slopes) in rules.items()}

    def _allows(self, selector: Selector) -> bool:
        return self.tuning.objection(selector, self.search.data.family) is None

    def under(self, selector: Selector) -> Choice:
        """The choice that another rule makes in the same search."""
        return _choose(self.search, replace(self.tuning, selector=selector))


@dataclass(frozen=True, eq=False)
class ByValidation(Choice):
    """Chosen by the cross-validated errors."""

    rule: ValidationRule

    optimistic = True

    @cached_property
    def position(self) -> int:
        return self.search.curve.choice(self.rule)

    @property
    def value(self) -> float:
        return float(self.search.curve.values[self.position])

    @property
    def variant(self) -> int:
        return self.search.curve.variant

    def scores(self, run: Run) -> tuple[Scores, int]:
        return self.search.curve.scores, self.position

    def on_splits(self, round_: Round) -> Selection:
        return replace(self, search=self.search.on_splits(round_))

    def on_first(self, count: int) -> Selection:
        return replace(self, search=self.search.on_first(count))

    def notes(self) -> Iterator[str]:
        return self.search.notes_on_curve(self.position)


@dataclass(frozen=True, eq=False)
class ByTrainingRows(Choice):
    """Chosen by a criterion or by the plug-in rule, which every split applies for itself."""

    chooser: Path

    @property
    def path(self) -> Path:
        return self.chooser

    @property
    def value(self) -> float:
        assert self.on_all_rows.fit.choice is not None
        return float(self.on_all_rows.fit.choice[0])

    def choices_by_split(self, run: Run) -> dict[str, list[float]]:
        if run.scores.choice is None:
            return {}
        return {self.axis: [self.search.choice(value)[self.axis] for value in run.scores.choice]}

    def notes(self) -> Iterator[str]:
        selector, search = self.tuning.selector, self.search
        if isinstance(selector, Criterion) and search.wide and self.slopes >= 0.4 * search.n:
            yield (
                f"{selector.label} kept {self.slopes:,.0f} slopes on {search.n:,} rows. With about "
                "as many columns as rows, a fit can be nearly exact, and a criterion then favours "
                'the largest model. Use rule="min" or, for the lasso, "plugin".'
            )


@dataclass(frozen=True, eq=False)
class AtValue(Choice):
    """The candidate that the user named."""

    given: float

    @property
    def value(self) -> float:
        return self.given

    @property
    def variant(self) -> int:
        return self.search.curve.variant if self.search.is_cross_validated else 0

    def scores(self, run: Run) -> tuple[Scores, int]:
        search = self.search
        if search.is_cross_validated and run.splits.rounds is search.rounds:
            for position in np.flatnonzero(search.curve.values == self.given):
                return search.curve.scores, int(position)
        return super().scores(run)


@dataclass(frozen=True, eq=False)
class ChosenInEachSplit(Selection):
    """Nested cross-validation: every training set made its own choice."""

    on_all_rows: Selection
    choices: Sequence[dict[str, float]]  # of each split

    @property
    def no_inference(self) -> str | None:  # type: ignore[override]
        return self.on_all_rows.no_inference

    @property
    def path(self) -> Path:
        return self.on_all_rows.path

    def parameters(self, run: Run) -> float:
        return self.on_all_rows.parameters(run)

    def likelihood_columns(self, final: FinalFit) -> Columns | None:
        return self.on_all_rows.likelihood_columns(final)

    def choices_by_split(self, run: Run) -> dict[str, list[float]]:
        return {name: [choice[name] for choice in self.choices] for name in self.choices[0]}


def select(data: Data, rounds: Sequence[Round], method: Method) -> Selection:
    """Choose among the models that `method` allows. Some rules use the errors on these splits."""
    tuning = method.tuning
    if tuning is None:
        return AsGiven(method.unpenalized(data.columns()))
    if isinstance(tuning, Subsets):
        return _choose(SubsetSearch(data, rounds, method, tuning), tuning)
    return _choose(PenaltySearch(data, rounds, method, tuning), tuning)


def _choose(search: Search, tuning: Tuning | Subsets) -> Choice:
    selector = tuning.selector
    if isinstance(selector, Given):
        return AtValue(search, tuning, search.checked(selector.value))
    if objection := tuning.objection(selector, search.data.family):
        raise RegcvError(objection)
    if isinstance(selector, ValidationRule):
        return ByValidation(search, tuning, selector)
    if isinstance(selector, Criterion):
        return ByTrainingRows(search, tuning, search.by_criterion(selector))
    assert isinstance(selector, Plugin)
    assert isinstance(search, PenaltySearch)
    return ByTrainingRows(search, tuning, search.by_plugin(selector))
