"""Predictions of a statsmodels result, with new rows read as regcv reads them."""

from typing import Any, NamedTuple, NoReturn

import numpy as np
import pandas as pd
from statsmodels.base import elastic_net

from regcv.arrays import Floats
from regcv.errors import RegcvError


class RowsToPredict(NamedTuple):
    matrix: Floats | None  # None stands for the rows that the model was fitted on
    added: Any  # what the offset and the absorbed effects add to the linear predictor
    labels: Any


def rows_to_predict(
    model: Any, exog: Any, transform: bool, own_offset: bool = False
) -> RowsToPredict:
    """Turn the `exog` argument of a prediction into a design matrix, offsets and row labels.

    With `transform`, `exog` holds the formula's variables, and otherwise the design's columns. Pass
    `own_offset=True` if the user gave an offset or an exposure.
    """
    description = model.data.description
    if own_offset:
        description.refuse_if_absorbed("A prediction with another offset")
    if exog is None:
        return RowsToPredict(None, model.removed, None)
    if transform:
        is_column = isinstance(exog, pd.Series) and exog.name in model.data.variables
        return RowsToPredict(*description.read(exog.to_frame() if is_column else exog))
    description.refuse_if_absorbed("A prediction from a design matrix")
    if description.has_offset and not own_offset:
        raise RegcvError(
            "A design matrix does not hold the formula's offset. Predict from a DataFrame of the "
            "variables, with transform=True."
        )
    labels = exog.index if isinstance(exog, pd.DataFrame) else None
    matrix = np.asarray(exog, float)
    if matrix.ndim < 2:
        matrix = matrix.reshape(-1, len(model.exog_names))
    return RowsToPredict(matrix, 0.0, labels)


class Predicting:
    """The ``predict`` method of every kind of result."""

    model: Any
    params: Floats

    def predict(self, exog: Any = None, transform: bool = True, *args: Any, **kwargs: Any) -> Any:
        """Predictions for the rows of `exog`, with the formula's offset and absorbed effects."""
        kwargs |= dict(zip(("exposure", "offset", "which"), args, strict=False))
        own_offset = any(kwargs.get(name) is not None for name in ("exposure", "offset"))
        rows = rows_to_predict(self.model, exog, transform, own_offset)
        model, params, matrix = self._predictor(rows.matrix)
        if not self.model.has_link:
            matrix = model.exog if matrix is None else matrix
            values = model.predict(params, matrix, **kwargs) + rows.added
        elif own_offset or matrix is None:
            values = model.predict(params, matrix, **kwargs)
        else:
            values = model.predict(params, matrix, **kwargs | {"offset": rows.added})
        return values if rows.labels is None else pd.Series(np.asarray(values), rows.labels)

    def _predictor(self, matrix: Floats | None) -> tuple[Any, Floats, Floats | None]:
        """Return (model, coefficients, `matrix` in that model's columns), to predict with."""
        return self.model, self.params, matrix


class RegularizedResults(Predicting, elastic_net.RegularizedResults):  # type: ignore[misc]
    """A penalised fit, which has coefficients and predictions but no standard errors."""

    @property
    def fittedvalues(self) -> Floats:
        return self.predict()

    def summary(self) -> NoReturn:
        raise RegcvError(
            "A penalised fit has no standard errors, so statsmodels has no summary of it. Use the "
            "regcv result's summary() or params, or refit the selected columns with post=True."
        )
