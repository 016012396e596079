"""statsmodels' influence measures, computed on the orthonormal columns."""

from typing import Any

import numpy as np
from statsmodels.stats import outliers_influence

from regcv.arrays import Floats
from regcv.runtime import cached_property


class OLSInfluence(outliers_influence.OLSInfluence):  # type: ignore[misc]
    """Influence measures for OLS, from the leave-one-out formulas instead of n refits."""

    def __init__(self, results: Any) -> None:
        super().__init__(results)
        self.k_vars = results.model.rank

    @cached_property
    def hat_matrix_diag(self) -> Floats:
        model = self.results.model.orthonormal
        return np.einsum("ij,ji->i", model.exog, model.pinv_wexog)

    @cached_property
    def sigma2_not_obsi(self) -> Floats:
        return (self.results.ssr - self.resid * self.resid_press) / (self.results.df_resid - 1)

    @cached_property
    def dfbeta(self) -> Floats:
        return (self.results.model.pinv_wexog * self.resid_press).T

    @property
    def params_not_obsi(self) -> Floats:
        return self.results.params - self.dfbeta

    @cached_property
    def cov_ratio(self) -> Floats:
        return (self.sigma2_not_obsi / self.scale) ** self.k_vars / (1 - self.hat_matrix_diag)

    @property
    def det_cov_params_not_obsi(self) -> Floats:
        model = self.results.model
        root = model.basis.matrix[~model.basis.omitted]
        inner = self.scale * model.orthonormal.normalized_cov_params
        return self.cov_ratio * np.linalg.det(root) ** 2 * np.linalg.det(inner)


def _same_in_any_basis(name: str) -> Any:
    return property(lambda self: getattr(self._orthonormal, name))


class GLMInfluence(outliers_influence.GLMInfluence):  # type: ignore[misc]
    """Influence measures for a GLM, which approximate each row's deletion by one Newton step."""

    def __init__(self, results: Any, observed: bool) -> None:
        inner = self._orthonormal = results.orthonormal.get_influence(observed=observed)
        root_weights = np.sqrt(results.model.hessian_factor(results.params, observed=observed))
        exog = root_weights[:, None] * results.model.exog
        super().__init__(results, inner.resid, inner.endog, exog, inner.hat_matrix_diag)
        self.k_vars = self.k_params = inner.k_vars

    d_fittedvalues = _same_in_any_basis("d_fittedvalues")
    d_linpred = _same_in_any_basis("d_linpred")
    hat_matrix_exog_diag = _same_in_any_basis("hat_matrix_exog_diag")

    @cached_property
    def d_params(self) -> Floats:
        return self._orthonormal.d_params @ self.results.model.basis.matrix.T

    def resid_score(self, joint: bool = True, index: Any = None, studentize: bool = False) -> Any:
        if joint and index is None:
            return self._orthonormal.resid_score(studentize=studentize)
        if joint:
            self.results.model.require_plain("resid_score() for some of the columns")
        return super().resid_score(joint, index, studentize)
