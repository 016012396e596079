"""A fitted model, which predicts new rows and holds none of the old ones."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, overload

import numpy as np
import pandas as pd

from regcv.arrays import Codes, Floats, Ints
from regcv.errors import RegcvError, warn
from regcv.families.family import Family
from regcv.formula import NewRows, Recipe, as_frame, key_codes
from regcv.formula.frames import as_rows
from regcv.formula.naming import counted
from regcv.formula.table import Table
from regcv.formula.values import NEW
from regcv.formula.weights import read_weights
from regcv.model.prediction_intervals import PredictionIntervals, check_coverage
from regcv.model.response_transforms import ResponseTransform


def check_options(interval: Any, scale: Any) -> None:
    """Refuse options that `Model.predict` does not have."""
    if interval is not None:
        check_coverage(interval)
    if not isinstance(scale, str) or scale not in ("model", "response"):
        raise RegcvError(f'scale must be "model" or "response", not {scale!r}.')


class Unavailable(NamedTuple):
    """Stands for a part that a model cannot have, and says why."""

    reason: str


_NOT_ESTIMATED = Unavailable("This model has only its coefficients. Use the result's predict().")


@dataclass(frozen=True, eq=False)
class FactorEffects:
    """The effects of one absorbed factor, each less their weighted average."""

    factor: Codes  # its name and labels, and no rows
    values: Floats
    latest: int | None = None  # if the factor is time itself, the position of its last period
    # If the factor is "group:time", each group's effect in its last period. A new cell gets that.
    latest_by_group: FactorEffects | None = None

    def at(self, codes: Ints) -> Floats:
        """The effect at each of `codes`, which are as `key_codes` gives them.

        A new level gets the average effect, or that of the `latest` period.
        """
        unseen = 0.0 if self.latest is None else self.values[self.latest]
        return np.append(self.values, [np.nan, unseen])[codes]


@dataclass(frozen=True, eq=False)
class Retransformation:
    """How to get from predictions of a transform of y, such as its log, to y itself."""

    transform: ResponseTransform
    name: str  # of y
    smearing: Floats  # the two `smearing_factors` of the fit's residuals


class Evaluated(NamedTuple):
    """A model on m new rows."""

    predictor: Floats  # the linear predictor; NaN in a row that lacks a value
    rows: NewRows  # whose matrix is measured from the model's origin
    absorbed: list[Ints]  # each absorbed factor's `key_codes`


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """A fitted model without its data, as ``regcv.load`` returns it.

    It has the ``formula``, ``params``, ``scores`` and ``predict`` of the result that was saved.
    """

    formula: str
    recipe: Recipe  # builds the columns
    family: Family
    # The linear predictor of a row x is level + (x - origin) @ slopes, plus its effects and its
    # offset. Measuring from typical values keeps the digits that an intercept would lose.
    origin: Floats  # (q,)
    slopes: Floats  # (q,)
    level: float
    level_weights: Floats  # of each level of the formula's factors, for the rule on unseen levels
    effects: tuple[FactorEffects, ...]
    classes: tuple[Any, Any] | None = None  # of a yes/no response, with the yes second
    # A result adds each of the rest only when it is needed, since they take time to compute.
    intervals: PredictionIntervals | Unavailable = _NOT_ESTIMATED
    retransformation: Retransformation | Unavailable | None = _NOT_ESTIMATED  # None if not needed
    coefficients: Floats | None = None
    measures: Mapping[str, float] = field(default_factory=dict)

    def __repr__(self) -> str:
        formula = self.formula if len(self.formula) <= 60 else self.formula[:57] + "..."
        return f"<Model {formula!r}, {counted(len(self.slopes), 'coefficient')}>"

    @property
    def params(self) -> pd.Series[float]:
        """Coefficients of the fit to all rows, in the data's units."""
        return pd.Series(self.coefficients, pd.Index(self.recipe.names), dtype=float, copy=True)

    @property
    def scores(self) -> pd.Series[float]:
        """The cross-validated measures of the result that was saved, by their names there."""
        return pd.Series(self.measures, dtype=float)

    @overload
    def predict(self, new: Any, interval: None = None, scale: str = ...) -> pd.Series[float]: ...
    @overload
    def predict(self, new: Any, interval: float, scale: str = ...) -> pd.DataFrame: ...
    def predict(self, new: Any, interval: float | None = None, scale: str = "model") -> Any:
        """The expected response of new rows. The arguments are those of a result's ``predict``."""
        check_options(interval, scale)
        undo = self.retransformation if scale == "response" else None
        if isinstance(undo, Unavailable):
            raise RegcvError(undo.reason)
        if interval is not None and isinstance(self.intervals, Unavailable):
            raise RegcvError(self.intervals.reason)
        new = as_rows(new)
        found = self.on_rows(new)
        mean, name = self.family.mean(found.predictor), self.recipe.response
        if undo is not None:
            mean, name = undo.transform.mean(mean, undo.smearing), undo.name
        if interval is None:
            return pd.Series(mean, found.rows.index, name=name)
        limits = self._limits(new, found, float(interval))
        low, high = limits if undo is None else undo.transform.mean(limits, np.ones(2))
        return pd.DataFrame({"prediction": mean, "low": low, "high": high}, found.rows.index)

    def linear_predictor(self, new: Any) -> pd.Series[float]:
        """The linear predictor of new rows, such as the log odds of a logit."""
        found = self.on_rows(new)
        return pd.Series(found.predictor, found.rows.index, name=self.recipe.response)

    def on_rows(self, new: Any) -> Evaluated:
        """Evaluate the model on new rows, with a warning for levels that the fit never saw."""
        rows = self.recipe.new_rows(new, self.level_weights)
        matrix, notes = rows.matrix, list(rows.notes)
        matrix -= self.origin
        predictor = matrix @ self.slopes + self.level
        if rows.offset is not None:
            predictor += rows.offset
        absorbed = [key_codes(new, effects.factor) for effects in self.effects]
        for effects, codes in zip(self.effects, absorbed, strict=True):
            predictor += effects.at(codes)
            lacking = codes == NEW
            if (by_group := effects.latest_by_group) is not None and lacking.any():
                groups = key_codes(new, by_group.factor)
                carried = lacking & (groups >= 0)
                predictor[carried] += by_group.values[groups[carried]]
                lacking &= ~carried
                if carried.any():
                    notes.append(
                        f"{counted(int(carried.sum()), 'row')} with an unseen level of "
                        f"{effects.factor.name} got the latest effect of the same "
                        f"{by_group.factor.name}."
                    )
            if unseen := int(lacking.sum()):
                notes.append(
                    f"{counted(unseen, 'row')} with an unseen level of {effects.factor.name} got "
                    f"the {'average' if effects.latest is None else 'latest'} effect."
                )
        warn(notes)
        return Evaluated(predictor, rows._replace(matrix=matrix), absorbed)

    def _limits(self, new: Any, found: Evaluated, coverage: float) -> Floats:
        """(2, m) the ends of the rows' prediction intervals, on the model's scale."""
        intervals, weights = self.intervals, np.full(len(found.predictor), np.nan)
        assert isinstance(intervals, PredictionIntervals)
        if intervals.weighting is not None:
            column = intervals.weighting.column
            if column in (table := Table(as_frame(new, [column]))):
                weights = read_weights(table, column)[1]
        codes = [*found.rows.level_codes, *found.absorbed]
        leverage = intervals.leverage.of_new_rows(found.rows.matrix, codes)
        return intervals.around(self.family, found.predictor, leverage, weights, coverage)
