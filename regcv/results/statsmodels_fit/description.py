"""What a statsmodels model knows about the regcv call that it came from."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import pandas as pd
from statsmodels.base.data import PandasData

from regcv.arrays import Floats
from regcv.errors import RegcvError


@dataclass(frozen=True, eq=False)
class Description:
    """The formula, and functions that apply it to new rows. It holds no rows of the data."""

    formula: str
    # Takes new rows. Returns their design matrix, what the offset and the absorbed effects add to
    # their linear predictor, and their index.
    read: Callable[[Any], tuple[Floats, Floats, "pd.Index[Any]"]]
    design_info: Callable[[], Any]  # returns the terms as patsy's DesignInfo
    has_offset: bool
    absorbed: tuple[str, ...]  # the names of the absorbed factors
    caution: str = ""  # a sentence for the notes under a summary

    def refuse_if_absorbed(self, what: str) -> None:
        if self.absorbed:
            raise RegcvError(
                f"{what} needs the effects of {' and '.join(self.absorbed)} as columns, but they "
                "were absorbed. Write them in the formula with C() in place of absorb=. For "
                "predictions and their intervals, use the regcv result's predict()."
            )


class FormulaData(PandasData):  # type: ignore[misc]
    """A model's data, whose terms come from regcv's reading of the formula.

    statsmodels drops the terms from a pickle and has patsy evaluate the formula again on loading,
    which can give other columns. Here they are a property, so there is nothing to drop.
    """

    description: Description

    @property
    def model_spec(self) -> Any:
        return self.description.design_info()

    design_info = model_spec  # its name in statsmodels 0.14
