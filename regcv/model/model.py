"""A fitted model, which predicts new rows and holds none of the old ones."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from regcv.arrays import Codes, Floats
from regcv.errors import warn
from regcv.families.family import Family
from regcv.formula import Recipe, key_codes
from regcv.formula.naming import counted


@dataclass(frozen=True, eq=False)
class FactorEffects:
    """The effects of one absorbed factor, each less their weighted average."""

    factor: Codes  # its name and labels, and no rows
    values: Floats
    unseen: float  # for a new level: 0, which is the average, or the effect of the last period

    def at(self, new: Any) -> tuple[Floats, int]:
        """Each new row's effect (NaN if its level is missing), and how many levels are unseen."""
        codes = key_codes(new, self.factor)
        return np.append(self.values, [np.nan, self.unseen])[codes], int((codes == -1).sum())


@dataclass(frozen=True, eq=False)
class Model:
    """Everything that a prediction needs.

    The linear predictor of a row x is ``level + (x - origin) @ slopes``, plus its effects and its
    offset. Measuring from `origin`, a typical row, keeps the digits that an intercept would lose.
    """

    formula: str
    recipe: Recipe  # builds the columns
    family: Family
    origin: Floats  # (q,)
    slopes: Floats  # (q,)
    level: float
    level_weights: Floats  # of each level of the formula's factors, for the rule on unseen levels
    effects: tuple[FactorEffects, ...]

    def linear_predictor(self, new: Any) -> pd.Series[float]:
        """For new rows. Levels that the fit never saw are reported in warnings."""
        matrix, offset, index, found = self.recipe.new_rows(new, self.level_weights)
        matrix -= self.origin
        predictor, notes = matrix @ self.slopes + self.level, list(found)
        if offset is not None:
            predictor += offset
        for effects in self.effects:
            values, unseen = effects.at(new)
            predictor += values
            if unseen:
                notes.append(
                    f"{counted(unseen, 'row')} with an unseen level of {effects.factor.name} got "
                    f"the {'latest' if effects.unseen else 'average'} effect."
                )
        warn(notes)
        return pd.Series(predictor, index, name=self.recipe.response)

    def predict(self, new: Any) -> pd.Series[float]:
        """The expected response of new rows. A row with a missing value gets NaN."""
        predictor = self.linear_predictor(new)
        return pd.Series(
            self.family.mean(np.asarray(predictor, float)), predictor.index, name=predictor.name
        )
