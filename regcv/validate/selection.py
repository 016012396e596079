"""How the model that a result reports was arrived at: as given, or chosen along a path."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from regcv.arrays import Floats
from regcv.data.data import Data
from regcv.linalg.columns import Columns
from regcv.model.method import Method, Tuning
from regcv.model.selectors import TIE
from regcv.solvers import penalized_path
from regcv.solvers.path import Path
from regcv.splits import Round
from regcv.splits.cells import Cells
from regcv.validate.driver import cross_validate
from regcv.validate.final import FinalFit, on_all_rows
from regcv.validate.run import Run
from regcv.validate.scores import Scores
from regcv.validate.search import Curve, curves


class Selection(ABC):
    optimistic = False  # whether the validation rows took part in the choice
    # Why the usual standard errors and tests do not hold, if they do not.
    no_inference: str | None = None

    @property
    @abstractmethod
    def path(self) -> Path:
        """What fits the chosen model, as a path with one candidate."""

    def scores(self, run: Run) -> tuple[Scores, int]:
        """Scores that are already at hand, and the chosen candidate's position in them."""
        return run.scores, 0

    def parameters(self, run: Run) -> float:
        """The number of coefficients that the model estimates."""
        return int(run.scores.rank.max())

    @abstractmethod
    def likelihood_columns(self, final: FinalFit) -> Columns | None:
        """The columns on which `final` is an unpenalised fit, or None if it is shrunk."""

    def choice(self) -> dict[str, float]:
        """What was chosen, by name, such as the penalty."""
        return {}

    def choices_by_split(self) -> dict[str, list[float]]:
        """The same, if each split made its own choice."""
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
class PenaltySearch(Selection):
    """A penalty chosen by its cross-validated error."""

    data: Data
    cells: Cells  # those of the rows that were searched
    method: Method
    tuning: Tuning
    curves: Sequence[Curve]  # one for each l1_ratio

    optimistic = True

    @property
    def no_inference(self) -> str:  # type: ignore[override]
        how = "selected" if any(self.tuning.l1_ratios) else "shrunk"
        return f"They are not valid for coefficients that the data {how}."

    @cached_property
    def curve(self) -> Curve:
        """That of the l1_ratio with the least error."""
        return min(self.curves, key=lambda curve: curve.scores.loss.min())

    @cached_property
    def chosen(self) -> int:
        return self.curve.choice(self.tuning.selector)

    @property
    def path(self) -> Path:
        return self.method.penalized(
            self.data, self.curve.penalty, self.curve.alphas[[self.chosen]]
        )

    def scores(self, run: Run) -> tuple[Scores, int]:
        return self.curve.scores, self.chosen

    @cached_property
    def whole_path(self) -> FinalFit:
        """The fit to all rows at every penalty."""
        path = self.method.penalized(self.data, self.curve.penalty, self.curve.alphas)
        return FinalFit(self.data, self.cells, path)

    @cached_property
    def degrees_of_freedom(self) -> Floats:
        """At every penalty, the number of non-zero slopes or, for ridge, their effective number."""
        data, curve, fit = self.data, self.curve, self.whole_path.fit
        path = penalized_path(
            data.columns(penalized=True), data.family, curve.penalty, curve.alphas
        )

        def count(training: Any) -> Floats:
            return path.degrees_of_freedom(training, fit)

        return on_all_rows(data, self.cells, path, count)[0]

    def parameters(self, run: Run) -> float:
        free = self.data.columns().constant + self.whole_path.effects.parameters
        return self.degrees_of_freedom[self.chosen].item() + free

    def likelihood_columns(self, final: FinalFit) -> Columns | None:
        if not self.tuning.post:
            return None
        columns = self.data.columns(penalized=True)
        return columns.only(columns.used[(final.coefs[0, columns.used] != 0) | (columns.used == 0)])

    def on_splits(self, round_: Round) -> Selection:
        def again(curve: Curve) -> Curve:
            path = self.method.penalized(self.data, curve.penalty, curve.alphas)
            return replace(curve, scores=cross_validate(self.data, [round_], path), n=self.data.n)

        return replace(self, curves=[again(curve) for curve in self.curves])

    def on_first(self, count: int) -> Selection:
        first = np.arange(count)
        return replace(self, curves=[replace(c, scores=c.scores.take(first)) for c in self.curves])

    def choice(self) -> dict[str, float]:
        choice = {"alpha": float(self.curve.alphas[self.chosen])}
        if len(self.curves) > 1:
            choice["l1_ratio"] = self.curve.penalty.l1_ratio
        return choice

    def notes(self) -> Iterator[str]:
        curve, given = self.curve, not isinstance(self.tuning.alphas, int)
        alphas, loss = curve.alphas, curve.scores.loss
        at_end = loss[-1] <= loss[curve.best] * (1 + TIE)
        if len(alphas) == 1:
            return
        if alphas[self.chosen] >= curve.empty_from * (1 - TIE):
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

    def choices_by_split(self) -> dict[str, list[float]]:
        return {name: [choice[name] for choice in self.choices] for name in self.choices[0]}


def select(data: Data, rounds: Sequence[Round], method: Method) -> Selection:
    """Choose among the models that `method` allows, by their error on these splits."""
    if method.tuning is None:
        return AsGiven(method.unpenalized(data.columns()))
    found = curves(data, rounds, method, method.tuning)
    return PenaltySearch(data, rounds[0].cells, method, method.tuning, found)
