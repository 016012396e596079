"""From a validated model to the statsmodels results of its fit to all rows."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from regcv.arrays import Floats, Ints
from regcv.data.effects import Effects
from regcv.errors import RegcvError
from regcv.formula.bridge import design_info
from regcv.inference.covariance import Covariance
from regcv.inference.sandwich import Linearization, linear_predictor
from regcv.model.model import Model
from regcv.results.statsmodels_fit.basis import Basis
from regcv.results.statsmodels_fit.description import Description
from regcv.results.statsmodels_fit.models import GLM, OLS, WLS, Sample
from regcv.results.statsmodels_fit.robust import Absorbed
from regcv.validate.validation import Validation

# The most numbers in a design. Building the fit takes up to four arrays of its size, or seven with
# weights or absorbed effects, which comes to about 2 GB.
LARGEST, LARGEST_WEIGHTED = 60_000_000, 35_000_000


def results_of(validation: Validation) -> Any:
    data, final, family = validation.data, validation.final, validation.data.family
    _check_size(data.n, data.q, LARGEST_WEIGHTED if data.weighted or data.absorber else LARGEST)
    columns = validation.selection.likelihood_columns(final)
    if columns is None:
        shown = np.arange(data.q)
        return _model(validation, shown, final.effects)[0].regularized(final.params[0].copy())

    fit = Linearization(final, columns, validation.run.splits.horizon)
    selected = validation.selection.no_inference is not None
    shown = np.flatnonzero(~fit.omitted if selected else np.ones(data.q))
    if not fit.root.shape[1]:
        raise RegcvError("The model has no coefficients, so statsmodels has no fit of it.")
    constant = np.zeros(data.q) if data.recipe.constant is None else data.recipe.constant
    root, shift = fit.root[np.append(0, 1 + shown)], data.shift[1:-1][shown]
    basis = Basis(root, shift, constant[shown], fit.omitted[shown], fit.without_error[shown])
    model, index = _model(validation, shown, fit.effects)
    inner = model.solved(basis, final.params[0][shown], index, not final.fit.separated)
    if not selected and (data.weighted or fit.dependence or family.quasi_likelihood):
        _carry(inner, fit.covariance)
    return model.wrap(inner)


def _check_size(rows: int, columns: int, limit: int) -> None:
    if rows * columns > limit:
        raise RegcvError(
            f"A statsmodels fit holds several dense copies of the design, and {rows:,} rows by "
            f"{columns:,} columns is past the limit of {limit:,} numbers. Use params, "
            "coef_table() and predict(), or pass the factor with the most levels as absorb=."
        )


def _carry(results: Any, covariance: Covariance) -> None:
    """Give results on the orthonormal columns the covariance of ``coef_table()``."""
    results.cov_type, results.cov_params_default = covariance.cov_type, covariance.inner
    results.cov_kwds = {"description": f"Standard errors are {covariance.description}."}
    results.use_t = bool(np.isfinite(covariance.df))
    if results.use_t:
        results.df_resid_inference = covariance.df


def _model(validation: Validation, shown: Ints, effects: Effects) -> tuple[Any, Floats]:
    """The statsmodels model of the columns `shown`, and its design times the coefficients."""
    data, fitted = validation.data, validation.model
    design, family, keys = data.design, data.family, data.absorber.keys
    absorbed, effects_by_row = None, None
    if keys:  # the columns without their effects, about their means
        within = effects.removed_from(data.chunk.rows()).dense()[1:-1].T
        matrix = within + (effects.means(data.q + 2) + data.shift)[1:-1]
        absorbed = Absorbed(tuple(data.absorber.factors.codes), effects.parameters)
    else:
        matrix = np.asarray(design.matrix).view()
        matrix.flags.writeable = False
    index = (matrix - fitted.origin) @ fitted.slopes + fitted.level
    if keys:
        offset = 0 if design.offset is None else design.offset
        effects_by_row = linear_predictor(fitted, data.chunk) - offset - index

    matrix = matrix if len(shown) == data.q else matrix[:, shown]
    names = [data.recipe.names[j] for j in shown]
    sample = Sample(
        pd.Series(design.response, design.index, name=data.recipe.response),
        pd.DataFrame(matrix, design.index, names, copy=False),
        data.recipe.constant is not None,
        # A yes/no likelihood would take the scale of the weights for a number of trials.
        data.chunk.weights if family.has_classes else design.weights,
        design.offset,
        effects_by_row,
        absorbed,
        design.rows_used(),
    )
    description = Description(
        fitted.formula,
        partial(_read, fitted, shown),
        partial(design_info, data.recipe, shown),
        data.has_offset,
        tuple(key.name for key in keys),
        _caution(validation),
    )
    if not family.least_squares:
        return GLM.of(description, sample, family=family.statsmodels_family()), index
    return (OLS if design.weights is None else WLS).of(description, sample), index


def _caution(validation: Validation) -> str:
    if validation.selection.no_inference is not None:
        return "The columns were selected on these rows, which the errors and tests ignore."
    if validation.final.fit.separated:
        return "The response is separated, so the estimates are Firth's."
    return ""


def _read(model: Model, shown: Ints, new: Any) -> tuple[Floats, Floats, "pd.Index[Any]"]:
    """The columns `shown` on new rows, their offset plus absorbed effects, and their index."""
    added = replace(model, slopes=np.zeros_like(model.slopes), level=0.0).linear_predictor(new)
    matrix = np.asarray(model.recipe.new_rows(new, model.level_weights).matrix)
    return matrix[:, shown], np.asarray(added, np.float64), added.index
