"""statsmodels' results for least squares and GLMs, kept accurate on ill-conditioned designs."""

from typing import Any

import numpy as np
from statsmodels.genmod import generalized_linear_model as glm
from statsmodels.regression import linear_model as lm
from statsmodels.tools.tools import maybe_unwrap_results

from regcv.arrays import Floats
from regcv.errors import RegcvError
from regcv.results.statsmodels_fit.inference import Inferring, plain_only, same_in_any_basis
from regcv.results.statsmodels_fit.influence import GLMInfluence, OLSInfluence
from regcv.results.statsmodels_fit.prediction import rows_to_predict
from regcv.runtime import cached_property


def _robust_covariance(kind: str) -> Any:
    def covariance(self: Any) -> Floats:
        inner = self.model.inner_results(kind)
        self.het_scale = inner.het_scale
        return self._mapped(inner.cov_params())

    return cached_property(covariance)


def _robust_errors(kind: str) -> Any:
    return property(lambda self: self._standard_errors(getattr(self, f"cov_{kind}")))


class RegressionResults(Inferring, lm.RegressionResults):  # type: ignore[misc]
    """Results of least squares.

    The model's response is net of any offset and absorbed effects, so R² and the F test are about
    what the columns add to those. Fitted values and predictions include them.
    """

    def __init__(self, model: Any, params: Floats, orthonormal: Any) -> None:
        super().__init__(model, params, model.normalized_cov_params)
        self.scale = orthonormal.scale
        self._stand_on(orthonormal)

    resid, wresid, llf = map(same_in_any_basis, ("resid", "wresid", "llf"))
    cov_HC0, cov_HC1, cov_HC2, cov_HC3 = (_robust_covariance(f"HC{i}") for i in range(4))
    HC0_se, HC1_se, HC2_se, HC3_se = (_robust_errors(f"HC{i}") for i in range(4))

    @property
    def fittedvalues(self) -> Floats | None:
        return None if self.model.exog is None else self.predict()

    @cached_property
    def eigenvals(self) -> Floats:
        """The eigenvalues of XᵀX, largest first."""
        return np.linalg.svdvals(self.model.wexog) ** 2

    @property
    def effects(self) -> Floats:
        """Qᵀy for the QR decomposition of the design. Its squares give a sequential ANOVA."""
        if self.model.basis.omitted.any():
            raise RegcvError(
                "A sequential ANOVA would count the aliased or absorbed columns as degrees of "
                "freedom. Drop them from the formula, or use wald_test_terms()."
            )
        return np.linalg.qr(self.model.wexog)[0].T @ self.model.wendog

    @property
    def rsquared_adj(self) -> float:
        return 1 - (self.df_resid + self.df_model) / self.df_resid * (1 - self.rsquared)

    @cached_property
    def _overall_test(self) -> tuple[float, float]:
        """The F statistic and p-value for all the coefficients but the constant."""
        if self.cov_type == "nonrobust":
            return self.orthonormal.fvalue, self.orthonormal.f_pvalue
        basis = self.model.basis
        tested = ~basis.omitted & (basis.constant == 0)
        if not tested.any() or np.count_nonzero(basis.constant) > 1:
            return np.nan, np.nan
        test = self.f_test(np.eye(len(tested))[tested])
        return float(test.fvalue), float(test.pvalue)

    fvalue = property(lambda self: self._overall_test[0])
    f_pvalue = property(lambda self: self._overall_test[1])

    def info_criteria(self, crit: str, dk_params: float = 0) -> Any:
        """An information criterion, which counts absorbed effects as parameters."""
        return super().info_criteria(crit, dk_params + self.nobs - self.df_resid - self.model.rank)

    def get_robustcov_results(
        self, cov_type: str = "HC1", use_t: bool | None = None, **kwargs: Any
    ) -> Any:
        """The same fit with another covariance. The arguments are those of statsmodels."""
        use_t = self.use_t if use_t is None else use_t
        in_place = kwargs.pop("use_self", False)
        inner = self.model.inner_results(cov_type, use_t, **kwargs)
        results = type(self)(self.model, self.params, inner)
        if in_place:
            self.__dict__ = dict(vars(results))
        return self if in_place else results

    def get_prediction(
        self,
        exog: Any = None,
        transform: bool = True,
        weights: Any = None,
        row_labels: Any = None,
        **kwargs: Any,
    ) -> Any:
        """Predictions with their standard errors and intervals."""
        self.model.data.description.refuse_if_absorbed("get_prediction()")
        rows = rows_to_predict(self.model, exog, transform)
        if row_labels is None:
            row_labels = self.model.data.row_labels if exog is None else rows.labels
        matrix = self._predictor(rows.matrix)[2]
        prediction = self.orthonormal.get_prediction(matrix, False, weights, row_labels, **kwargs)
        prediction.predicted = prediction.predicted + rows.added
        return prediction

    def compare_lm_test(self, restricted: Any, demean: bool = True, use_lr: bool = False) -> Any:
        """The Lagrange multiplier test against a restricted model."""
        self.model.data.description.refuse_if_absorbed("compare_lm_test()")
        needed = {"cluster": "groups", "HAC": "maxlags"}.get(self.cov_type)
        if needed and needed not in self.cov_kwds:
            raise RegcvError(
                "compare_lm_test() cannot use the clustered or HAC covariance that this fit "
                "carries. Test the same restrictions with wald_test()."
            )
        restricted = maybe_unwrap_results(getattr(restricted, "orthonormal", restricted))
        return self.orthonormal.compare_lm_test(restricted, demean, use_lr)


class OLSResults(RegressionResults, lm.OLSResults):  # type: ignore[misc]
    """Results of least squares without weights."""

    el_test = plain_only(lm.OLSResults.el_test)
    conf_int_el = plain_only(lm.OLSResults.conf_int_el)

    def get_influence(self) -> OLSInfluence:
        """Leverages, studentised residuals and the effect of deleting each row."""
        self.model.data.description.refuse_if_absorbed("A measure of influence")
        return OLSInfluence(self)


class GLMResults(Inferring, glm.GLMResults):  # type: ignore[misc]
    """Results of a GLM. Absorbed effects are part of its model's offset."""

    def __init__(self, model: Any, params: Floats, orthonormal: Any) -> None:
        unscaled = model.basis.covariance(orthonormal.normalized_cov_params)
        super().__init__(model, params, unscaled, orthonormal.scale)
        for name in ("method", "converged", "mle_settings", "mle_retvals", "fit_history"):
            if hasattr(orthonormal, name):
                setattr(self, name, getattr(orthonormal, name))
        # Drop the iterations' coefficients, which are those of the orthonormal columns.
        self.fit_history: Any = {k: v for k, v in self.fit_history.items() if k != "params"}
        self._stand_on(orthonormal)

    mu = same_in_any_basis("mu")
    get_margeff = plain_only(glm.GLMResults.get_margeff)
    score_test = plain_only(glm.GLMResults.score_test)
    plot_added_variable = plain_only(glm.GLMResults.plot_added_variable)
    plot_partial_residuals = plain_only(glm.GLMResults.plot_partial_residuals)
    plot_ceres_residuals = plain_only(glm.GLMResults.plot_ceres_residuals)

    def _unless_absorbed(self, what: str) -> Any:
        self.model.data.description.refuse_if_absorbed(what)
        return self.orthonormal

    @property
    def null(self) -> Floats | None:
        """The fitted values of the model with only a constant and the formula's offset."""
        return self.model.null_mean

    def summary(self, *args: Any, **kwargs: Any) -> Any:
        """statsmodels' summary, with a note added on how the standard errors were computed."""
        summary = super().summary(*args, **kwargs)
        summary.add_extra_txt(["Notes:", f"[1] {self.cov_kwds['description']}"])
        return summary

    def get_hat_matrix_diag(self, observed: bool = True) -> Floats:
        """Each row's leverage."""
        return self._unless_absorbed("A measure of influence").get_hat_matrix_diag(observed)

    def get_influence(self, observed: bool = True) -> GLMInfluence:
        """Leverages, studentised residuals and the approximate effect of deleting each row."""
        self._unless_absorbed("A measure of influence")
        return GLMInfluence(self, observed)

    def get_prediction(
        self,
        exog: Any = None,
        exposure: Any = None,
        offset: Any = None,
        transform: bool = True,
        **kwargs: Any,
    ) -> Any:
        """Predictions with their standard errors and intervals."""
        inner = self._unless_absorbed("get_prediction()")
        own_offset = exposure is not None or offset is not None
        rows = rows_to_predict(self.model, exog, transform, own_offset)
        if kwargs.get("row_labels") is None:
            kwargs["row_labels"] = self.model.data.row_labels if exog is None else rows.labels
        if not own_offset:  # statsmodels forgets the offset of the fitted rows too
            offset = getattr(self.model, "offset", None) if exog is None else rows.added
        matrix = self._predictor(rows.matrix)[2]
        return inner.get_prediction(matrix, exposure, offset, False, **kwargs)

    def get_distribution(
        self, exog: Any = None, exposure: Any = None, offset: Any = None, *args: Any, **kwargs: Any
    ) -> Any:
        """The distribution of the response in each row, as a frozen scipy distribution."""
        own_offset = exposure is not None or offset is not None
        rows = rows_to_predict(self.model, exog, not isinstance(exog, np.ndarray), own_offset)
        if exog is not None and not own_offset:
            offset = rows.added
        model, params, matrix = self._predictor(rows.matrix)
        return model.get_distribution(params, self.scale, matrix, exposure, offset, *args, **kwargs)
