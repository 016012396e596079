"""The statsmodels models behind ``result.fit.model``.

Each holds the design as the user wrote it and, as `orthonormal`, a plain statsmodels model of the
same fit on orthonormal columns, which does the arithmetic (see `basis`).
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from statsmodels.base.elastic_net import RegularizedResultsWrapper
from statsmodels.genmod import generalized_linear_model as glm
from statsmodels.regression import linear_model as lm
from statsmodels.tools.tools import maybe_unwrap_results

from regcv.arrays import Floats
from regcv.errors import RegcvError
from regcv.results.statsmodels_fit.basis import Basis, is_ill_conditioned
from regcv.results.statsmodels_fit.description import Description, FormulaData
from regcv.results.statsmodels_fit.inference import plain_only
from regcv.results.statsmodels_fit.prediction import RegularizedResults
from regcv.results.statsmodels_fit.results import GLMResults, OLSResults, RegressionResults
from regcv.results.statsmodels_fit.robust import Absorbed, with_covariance
from regcv.runtime import cached_property


@dataclass(frozen=True, eq=False)
class Sample:
    """The n rows that a model was fitted on."""

    response: "pd.Series[float]"
    design: pd.DataFrame  # (n, q), with any absorbed effects taken out and the means put back
    has_constant: bool
    weights: Floats | None
    offset: Floats | None  # the formula's own
    effects: Floats | None  # what the absorbed effects add to design @ params in each row
    absorbed: Absorbed | None
    frame: pd.DataFrame  # the variables that the formula reads

    @property
    def fixed(self) -> Floats | None:
        """The (n,) sum of the offset and the absorbed effects, or None if there is neither."""
        parts = [part for part in (self.offset, self.effects) if part is not None]
        return np.sum(parts, axis=0) if parts else None


class _Model:
    """What regcv's OLS, WLS and GLM models share."""

    plain_class: Any  # the class of statsmodels that this one extends
    has_link: bool
    basis: Basis | None = None  # None under a penalty
    removed: Any = 0.0  # what was subtracted from the response
    df_model: float
    df_resid: float
    data: Any
    exog: Any
    endog: Any

    def __new__(cls, *args: Any, **kwargs: Any) -> Any:
        # statsmodels runs auxiliary regressions as type(model)(endog, exog). They have no regcv
        # fit behind them, so they get statsmodels' own class.
        return cls.plain_class(*args, **kwargs) if args or kwargs else object.__new__(cls)

    @classmethod
    def of(cls, description: Description, sample: Sample, **options: Any) -> Any:
        """Return a model of the rows in `sample`. The `options` go to statsmodels' constructor."""
        model = cls()
        response, model._options = model._arguments(sample)
        model._options |= options | {"hasconst": sample.has_constant}
        cls.plain_class.__init__(model, response, sample.design, **model._options)
        model.absorbed = sample.absorbed
        _describe(model, description, sample.frame)
        return model

    def __init__(self) -> None:
        self._options: dict[str, Any] = {}
        self.absorbed: Absorbed | None = None

    def _arguments(self, sample: Sample) -> tuple[Any, dict[str, Any]]:
        """The response and the keywords for statsmodels' constructor."""
        raise NotImplementedError

    def _orthonormal_model(self, basis: Basis, kind: Any) -> Any:
        """Store and return a statsmodels model of class `kind` on the orthonormal columns.

        Both it and this model get degrees of freedom that allow for aliasing and absorbed effects.
        """
        self.basis, self.rank = basis, basis.root.shape[1]
        inner = self.orthonormal = kind(self.endog, basis.rows(self.exog), **self._options)
        effects = self.absorbed.parameters if self.absorbed else 0
        # A GLM counts its parameters from df_model, whereas least squares uses it for the F test.
        df_model = self.rank + effects - 1 if self.has_link else self.rank - inner.k_constant
        for model in (self, inner):
            model.rank, model.df_model = self.rank, float(df_model)
            model.df_resid = float(len(self.endog) - self.rank - effects)
        return inner

    @cached_property
    def ill_conditioned(self) -> bool:
        return is_ill_conditioned(self.exog)

    def require_plain(self, what: str) -> None:
        """Raise RegcvError, naming `what`, if effects were absorbed or X is ill-conditioned.

        statsmodels' own arithmetic on the design would then give a wrong answer.
        """
        self.data.description.refuse_if_absorbed(what)
        if self.ill_conditioned:
            raise RegcvError(
                f"{what} would lose its digits in statsmodels, because the columns are nearly "
                "collinear or of very different sizes. Centre and rescale variables such as years "
                "and timestamps, for instance with standardize() or poly(), and fit again."
            )

    def _plain(self, what: str) -> Any:
        """Return this model as statsmodels' own class, for a fit that regcv leaves to it.

        `what` names that fit in error messages.
        """
        self.require_plain(what)
        model = self.plain_class(self.data.orig_endog, self.data.orig_exog, **self._options)
        description = self.data.description
        if description.has_offset:
            refusal = (
                f"The result of {what} would predict new rows without the formula's offset. Use "
                "the regcv result's predict(), or pass a design matrix with transform=False."
            )
            terms = partial(description.design_info, refusal=refusal)
            description = replace(description, design_info=terms)
        _describe(model, description, self.data.frame)
        return model

    def regularized(self, params: Floats, converged: bool = True) -> Any:
        """statsmodels' results for a penalised fit with these coefficients."""
        fit = RegularizedResults(self, params)
        fit.converged = converged
        return RegularizedResultsWrapper(fit)

    def fit_regularized(self, *args: Any, **kwargs: Any) -> Any:
        """statsmodels' own penalised fit to these columns, which it does not standardise."""
        fit = self._plain("fit_regularized()").fit_regularized(*args, **kwargs)
        if hasattr(fit, "cov_params"):  # refit=True
            return fit
        return self.regularized(np.asarray(fit.params), getattr(fit, "converged", True))

    def remove_rows(self) -> None:
        """Drop the copies of the data that statsmodels' ``remove_data`` does not know about."""
        self.data.frame = self.removed = self.absorbed = None
        self._options = {}
        for model in (self, self.orthonormal):
            for name in ("offset", "_null", "null_mean"):
                if name in vars(model):
                    setattr(model, name, None)


def _describe(model: Any, description: Description, frame: pd.DataFrame) -> None:
    data = model.data
    model.data = FormulaData(data.orig_endog, data.orig_exog, hasconst=bool(data.k_constant))
    model.data.description, model.data.frame = description, frame
    model.data.variables = frame.columns
    model.formula = model.data.formula = description.formula


class _LeastSquares(_Model):
    has_link = False
    results_class: Any

    def _arguments(self, sample: Sample) -> tuple[Any, dict[str, Any]]:
        if (fixed := sample.fixed) is not None:
            self.removed = fixed
        weights = {} if sample.weights is None else {"weights": sample.weights}
        return sample.response - self.removed, weights

    def predict(self, params: Floats, exog: Any = None) -> Floats:
        """`exog` times `params`. By default, the fitted values with any offset and effects."""
        return self.exog @ params + self.removed if exog is None else np.dot(exog, params)

    def solved(self, basis: Basis, params: Floats, index: Floats, converged: bool) -> Any:
        """Store regcv's `params`, and return non-robust results on the orthonormal columns."""
        inner = self._orthonormal_model(basis, self.plain_class)
        inner.normalized_cov_params = np.linalg.inv(inner.wexog.T @ inner.wexog)
        inner.pinv_wexog = inner.normalized_cov_params @ inner.wexog.T
        self.normalized_cov_params = basis.covariance(inner.normalized_cov_params)
        vars(self).pop("pinv_wexog", None)  # statsmodels' None would hide the property
        self._params = params
        return self.inner_results()

    @cached_property
    def pinv_wexog(self) -> Floats:
        """The (q, n) matrix that gives the coefficients from the weighted response."""
        assert self.basis is not None
        return self.basis.matrix @ self.orthonormal.pinv_wexog

    def inner_results(
        self, cov_type: str = "nonrobust", use_t: bool | None = None, **options: Any
    ) -> Any:
        """Results on the orthonormal columns, with one of statsmodels' covariances."""
        inner = self.orthonormal
        solution = inner, inner.pinv_wexog @ inner.wendog, inner.normalized_cov_params
        settings = {"cov_type": cov_type, "cov_kwds": options, "use_t": use_t}
        return with_covariance(
            lambda: lm.RegressionResults(*solution, **settings), cov_type, self.absorbed
        )

    def wrap(self, inner: Any) -> Any:
        """Return results for the design's own columns, given `inner` on the orthonormal ones."""
        return lm.RegressionResultsWrapper(self.results_class(self, self._params.copy(), inner))

    def fit(
        self,
        method: str = "pinv",
        cov_type: str = "nonrobust",
        cov_kwds: dict[str, Any] | None = None,
        use_t: bool | None = None,
        **kwargs: Any,
    ) -> Any:
        """The least squares fit, with the covariance `cov_type`. Every `method` gives the same."""
        if self.basis is None:
            return self._plain("fit()").fit(method, cov_type, cov_kwds, use_t, **kwargs)
        options = dict(cov_kwds or {})
        asked = options.pop("use_t", None)
        return self.wrap(self.inner_results(cov_type, asked if use_t is None else use_t, **options))


class WLS(_LeastSquares, lm.WLS):  # type: ignore[misc]
    plain_class, results_class = lm.WLS, RegressionResults


class OLS(_LeastSquares, lm.OLS):  # type: ignore[misc]
    plain_class, results_class = lm.OLS, OLSResults
    # These two use XᵀX directly, so they are refused where that would be inaccurate.
    score, hessian = plain_only(lm.OLS.score), plain_only(lm.OLS.hessian)


class _FisherGLM(glm.GLM):  # type: ignore[misc]
    """A GLM that always uses the expected Hessian, whose weights partialled out the effects."""

    def hessian(self, params: Floats, scale: Any = None, observed: Any = None) -> Floats:
        return super().hessian(params, scale, observed=False)


class GLM(_Model, glm.GLM):  # type: ignore[misc]
    plain_class, has_link = glm.GLM, True
    score_test = plain_only(glm.GLM.score_test)

    def _arguments(self, sample: Sample) -> tuple[Any, dict[str, Any]]:
        self._null = {"offset": sample.offset, "var_weights": sample.weights}
        return sample.response, {"offset": sample.fixed, "var_weights": sample.weights}

    @cached_property
    def null_mean(self) -> Floats:
        """The fitted values of the model with only a constant and the formula's offset."""
        model = glm.GLM(self.endog, np.ones((len(self.endog), 1)), self.family, **self._null)
        return model.fit(tol=1e-12).mu

    def solved(self, basis: Basis, params: Floats, index: Floats, converged: bool) -> Any:
        """Store regcv's `params`, and return non-robust results on the orthonormal columns.

        `index` is the design times the coefficients.
        """
        inner = self._orthonormal_model(basis, _FisherGLM if self.absorbed else glm.GLM)
        offset = self._options["offset"]
        mu = self.family.fitted(index if offset is None else index + offset)
        weights = inner.iweights * self.family.weights(mu)
        weighted = inner.exog.T * weights
        unscaled = np.linalg.inv(weighted @ inner.exog)
        self._has_maximum = converged
        self._params, self._start = params, unscaled @ (weighted @ index)
        for model in (self, inner):
            model.mu, model.weights, model.scale = mu, weights, inner.estimate_scale(mu)
        fit = glm.GLMResults(inner, self._start, unscaled, inner.scale)
        fit.method, fit.converged = "newton", converged
        fit.mle_settings, fit.fit_history = {"optimizer": "newton"}, {"iteration": 0}
        return fit

    def wrap(self, inner: Any) -> Any:
        """Return results for the design's own columns, given `inner` on the orthonormal ones."""
        assert self.basis is not None
        params = self._params + self.basis.matrix @ (inner.params - self._start)
        return glm.GLMResultsWrapper(GLMResults(self, params, inner))

    def fit(self, start_params: Any = None, *args: Any, **kwargs: Any) -> Any:
        """statsmodels' maximum likelihood fit, started by default from regcv's coefficients."""
        if self.basis is None:
            return self._plain("fit()").fit(start_params, *args, **kwargs)
        names = ("maxiter", "method", "tol", "scale", "cov_type", "cov_kwds", "use_t")
        kwargs |= dict(zip((*names, "full_output", "disp", "max_start_irls"), args, strict=False))
        if kwargs.get("maxiter") == 0:
            return self._plain("fit(maxiter=0)").fit(start_params, **kwargs)
        if not self._has_maximum and self.absorbed is None:
            raise RegcvError(
                "The response is separated, so the likelihood has no maximum for fit() to find. "
                "The regcv result has Firth's estimates, with robust errors in coef_table()."
            )
        inner, start = self.orthonormal, self._start
        if start_params is not None:
            self.data.description.refuse_if_absorbed("A fit from other starting values")
            start = np.linalg.lstsq(inner.exog, self.exog @ np.asarray(start_params))[0]
        fit = with_covariance(
            lambda: maybe_unwrap_results(inner.fit(start, **kwargs)),
            kwargs.get("cov_type", "nonrobust"),
            self.absorbed,
        )
        self.scaletype, self.scale = inner.scaletype, fit.scale
        return self.wrap(fit)

    def fit_constrained(self, *args: Any, **kwargs: Any) -> Any:
        """statsmodels' own fit under linear restrictions on the coefficients."""
        return self._plain("fit_constrained()").fit_constrained(*args, **kwargs)
