"""The statsmodels object behind ``result.fit``.

statsmodels' own solve does not scale columns, so it loses a timestamp or a high power. The
results are therefore built around regcv's coefficients and covariance, on a model that knows its
formula, so that ``summary``, ``predict``, robust errors and ``anova_lm`` work as usual.
"""

from functools import partial
from typing import Any, NoReturn

import numpy as np
import pandas as pd

from regcv.arrays import Ints
from regcv.data.absorber import matrices
from regcv.errors import RegcvError
from regcv.formula.bridge import design_info_of
from regcv.linalg.columns import Columns
from regcv.validate.final import FinalFit
from regcv.validate.validation import Validation


def statsmodels_fit(validation: Validation) -> Any:
    final, formula = validation.final, validation.job.formula.text
    columns = validation.selection.likelihood_columns(final)
    if columns is None:
        return regularized_fit(final, formula)
    return unpenalized_fit(final, formula, columns, validation.job.method.tuning is not None)


def unpenalized_fit(final: FinalFit, formula: str, columns: Columns, subset: bool = False) -> Any:
    """OLS, WLS or GLM results. With `subset`, the model holds only the `columns` in use."""
    from statsmodels.genmod.generalized_linear_model import GLMResults, GLMResultsWrapper
    from statsmodels.regression import linear_model as lm

    from regcv.results.absorbed import AbsorbedResults

    data, root, params = final.data, final.covariance_root(columns), final.params[0]
    shown = None
    if subset:
        (shown,) = np.nonzero(root.any(axis=1))
        root, params = root[shown], params[shown]
    weights = data.design.weights
    if weights is not None and final.path.family.least_squares:  # WLS gets the weights as given
        root = root / np.sqrt(weights.mean())
    model, rank, covariance = _model(final, formula, shown), root.shape[1], root @ root.T
    absorbed = final.effects.parameters
    model.df_model = float(rank - columns.constant)
    model.df_resid = float(data.n - rank - absorbed)
    model.rank, model.normalized_cov_params = rank, covariance
    if final.path.family.least_squares:
        model.pinv_wexog = root @ (model.wexog @ root).T
        kind = lm.OLSResults if weights is None else lm.RegressionResults
        if data.absorber:
            kind, model.absorbed_codes = AbsorbedResults, data.absorber.keys[0].values
        return lm.RegressionResultsWrapper(_under_patsy(kind(model, params, covariance)))
    model._setup_binomial()
    model.scale, model.scaletype, model.mu = 1.0, None, model.predict(params)
    model.weights = model.iweights * model.family.weights(model.mu)
    results = GLMResults(model, params, covariance, 1.0)
    results.method, results.converged = "newton", not final.fit.separated
    results.mle_settings, results.fit_history = {"optimizer": "newton"}, {"iteration": 0}
    return GLMResultsWrapper(_under_patsy(results))


def regularized_fit(final: FinalFit, formula: str) -> Any:
    """What ``fit_regularized`` returns when it is started at the optimum."""
    from statsmodels.base.elastic_net import RegularizedResults, RegularizedResultsWrapper

    results = RegularizedResults(_model(final, formula, None), final.params[0])
    results.converged, results.summary = True, _no_summary
    return RegularizedResultsWrapper(_under_patsy(results))


def _no_summary() -> NoReturn:
    raise RegcvError(
        "A penalised fit has no standard errors, so statsmodels has no summary of it. Use the "
        "regcv result's summary() or params, or refit the selected columns with post=True."
    )


def _under_patsy(results: Any) -> Any:
    """Results that predict with their patsy design even if statsmodels is set to formulaic."""
    from statsmodels.formula import options

    def call(method: Any, *args: Any, **kwargs: Any) -> Any:
        engine, options.formula_engine = options.formula_engine, "patsy"
        try:
            return method(*args, **kwargs)
        finally:
            options.formula_engine = engine

    if options.formula_engine != "patsy":
        for name in {"predict", "get_prediction"} & set(dir(results)):
            setattr(results, name, partial(call, getattr(results, name)))
    return results


def _model(final: FinalFit, formula: str, shown: Ints | None) -> Any:
    from statsmodels.genmod.generalized_linear_model import GLM
    from statsmodels.regression.linear_model import OLS, WLS

    design, link = final.data.design, final.path.family
    x, y = matrices(design, final.effects)
    exog = pd.DataFrame(x, design.index, list(design.recipe.names), copy=False)
    endog = pd.Series(y, design.index, name=design.recipe.response)
    options: dict[str, Any] = {"hasconst": design.recipe.constant is not None}
    options["model_spec"], frame = design.model_inputs()
    options["formula"] = formula
    if shown is not None:
        exog = exog.iloc[:, shown]
        options["model_spec"] = design_info_of(design.recipe, shown, final.level_weights)
    if not link.least_squares:
        family = link.statsmodels_family()
        # A likelihood would take the scale of the weights for a number of observations.
        model = GLM(endog, exog, family, var_weights=final.data.chunk.weights, **options)
    elif design.weights is None:
        model = OLS(endog, exog, **options)
    else:
        model = WLS(endog, exog, design.weights, **options)
    model.formula, model.data.frame = formula, frame
    return model
