"""Covariances and tests of coefficients, which least squares and GLM results share."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from types import SimpleNamespace
from typing import Any

import numpy as np
import scipy.linalg
import statsmodels.formula
from statsmodels.stats.contrast import ContrastResults
from statsmodels.tools.sm_exceptions import ValueWarning

from regcv.arrays import Floats
from regcv.errors import RegcvError
from regcv.formula.bridge import linear_restrictions
from regcv.results.statsmodels_fit.prediction import Predicting

_COVARIANCE_SETTINGS = ("cov_type", "cov_kwds", "use_t", "df_resid_inference", "n_groups")


def same_in_any_basis(name: str) -> Any:
    """Return a property that reads `name` from the fit on orthonormal columns.

    This suits quantities such as residuals, which do not depend on how the columns are combined.
    """
    return property(lambda self: getattr(self.orthonormal, name))


def plain_only(method: Any) -> Any:
    """Wrap a statsmodels method so that it raises RegcvError where its answer would be wrong.

    That is when effects were absorbed, or the design's own columns are ill-conditioned.
    """

    def checked(self: Any, *args: Any, **kwargs: Any) -> Any:
        getattr(self, "model", self).require_plain(f"{method.__name__}()")
        return method(self, *args, **kwargs)

    checked.__name__, checked.__doc__ = method.__name__, method.__doc__
    return checked


@contextmanager
def _patsy_engine() -> Iterator[None]:
    options = getattr(statsmodels.formula, "options", SimpleNamespace(formula_engine=None))
    engine, options.formula_engine = options.formula_engine, "patsy"
    try:
        yield
    finally:
        options.formula_engine = engine


class Inferring(Predicting):
    """Standard errors and tests that are computed on orthonormal columns, for accuracy.

    `orthonormal` holds statsmodels' results for the same model on those columns.
    """

    orthonormal: Any
    # Each covariance matrix that was returned, paired with its version for the orthonormal columns.
    # Callers such as anova_lm pass one back as `cov_p`, and the second is more accurate.
    _covariances: list[tuple[Floats, Floats]]

    def _stand_on(self, orthonormal: Any) -> None:
        self.orthonormal, self._covariances = orthonormal, []
        for name in _COVARIANCE_SETTINGS:
            if hasattr(orthonormal, name):
                setattr(self, name, getattr(orthonormal, name))
        text = f"{orthonormal.cov_kwds['description']} {self.model.data.description.caution}"
        self.cov_kwds = orthonormal.cov_kwds | {"description": text.strip()}
        covariance = self._mapped(orthonormal.cov_params())
        if hasattr(orthonormal, "cov_params_default"):
            self.cov_params_default = covariance
        else:
            self._covariances.append((self.cov_params(), orthonormal.cov_params()))

    def _mapped(self, inner: Floats) -> Floats:
        covariance: Floats = self.model.basis.covariance(inner)
        self._covariances.append((covariance.copy(), inner))
        return covariance

    def _inner(self, cov_p: Any) -> Floats | None:
        """Return the covariance `cov_p` for the orthonormal columns, or None for a custom one."""
        cov_p = self.cov_params() if cov_p is None else cov_p
        known = (inner for outer, inner in self._covariances if np.array_equal(outer, cov_p))
        return next(known, None)

    def _predictor(self, matrix: Floats | None) -> tuple[Any, Floats, Floats | None]:
        rows = None if matrix is None else self.model.basis.rows(matrix)
        return self.orthonormal.model, self.orthonormal.params, rows

    def _standard_errors(self, covariance: Floats) -> Floats:
        return np.where(
            self.model.basis.without_error, np.nan, np.sqrt(np.diag(covariance).clip(0))
        )

    @property
    def bse(self) -> Floats:
        """The standard errors of the coefficients, NaN for an aliased or absorbed column."""
        return self._standard_errors(self.cov_params())

    def cov_params(
        self,
        r_matrix: Any = None,
        column: Any = None,
        scale: Any = None,
        cov_p: Any = None,
        other: Any = None,
    ) -> Any:
        """The covariance of the coefficients, or of the combinations in `r_matrix`."""
        plain = super().cov_params(r_matrix, column, scale, cov_p, other)  # type: ignore[misc]
        if r_matrix is None or scale is not None or (inner := self._inner(cov_p)) is None:
            return plain
        basis = self.model.basis

        def in_basis(combinations: Any) -> Floats:
            rows = np.atleast_2d(np.asarray(combinations, float))
            only_omitted: Any = rows.any(axis=1) & ~rows[:, ~basis.without_error].any(axis=1)
            return np.where(only_omitted[:, None], np.nan, basis.rows(rows))

        left, right = in_basis(r_matrix), in_basis(r_matrix if other is None else other)
        return (left @ inner @ right.T).reshape(np.shape(plain))[()]

    def wald_test(
        self,
        r_matrix: Any,
        cov_p: Any = None,
        invcov: Any = None,
        use_f: bool | None = None,
        df_constraints: int | None = None,
        scalar: bool = True,
    ) -> Any:
        """A Wald test of the linear restrictions R b = q, given as for any statsmodels result."""
        inner, basis = self._inner(cov_p), self.model.basis
        if invcov is not None or inner is None:
            if invcov is None and self.model.ill_conditioned:
                self.model.require_plain("A joint test with a covariance matrix of your own")
            return super().wald_test(  # type: ignore[misc]
                r_matrix, cov_p, invcov, use_f, df_constraints, scalar
            )
        rows, values = linear_restrictions(r_matrix, self.model.exog_names)
        kept = rows[:, ~basis.omitted]
        # Without an intercept, the dummies that a lasso did not select share one coefficient.
        testable = _independent(kept if kept.shape[1] == self.model.rank else basis.rows(rows))
        if len(testable) < len(rows):
            warnings.warn(
                f"Only {len(testable)} of the {len(rows)} restrictions are tested. The others "
                "repeat them, or concern columns that are aliased or absorbed.",
                ValueWarning,
                stacklevel=2,
            )
        if not len(testable):
            return ContrastResults(F=np.nan, df_denom=self.orthonormal.df_resid, df_num=0)
        # The restrictions can be nearly parallel in this basis, so orthonormalise them.
        directions, triangle = np.linalg.qr(basis.rows(rows[testable]).T)
        values = scipy.linalg.solve_triangular(triangle, values[testable], trans="T")
        return self.orthonormal.wald_test(
            (directions.T, values), inner, None, use_f, df_constraints, scalar
        )

    def t_test_pairwise(self, term_name: str, *args: Any, **kwargs: Any) -> Any:
        """t tests of the differences between all pairs of a factor's levels."""
        spec = self.model.data.model_spec
        for term in spec.terms:
            kinds = {spec.factor_infos[factor].type for factor in term.factors}
            if term.name() == term_name and kinds != {"categorical"}:
                raise RegcvError(
                    f"t_test_pairwise() needs a factor with all its columns in the fit, and "
                    f"{term_name} is not one. Use t_test() for single columns."
                )
        with _patsy_engine():
            return super().t_test_pairwise(term_name, *args, **kwargs)  # type: ignore[misc]

    def remove_data(self) -> None:
        """Drop every row of the data, from the model too. Predictions for new rows still work."""
        # GLMResults.remove_data of statsmodels 0.14 never returns when called on a subclass.
        plain = object.__new__(type(self.orthonormal))
        plain.__dict__ = self.__dict__
        plain.remove_data()
        self.orthonormal.remove_data()
        self.model.remove_rows()
        for results in (self, self.orthonormal):
            vars(results).pop("het_scale", None)
            results.cov_kwds = {k: v for k, v in results.cov_kwds.items() if np.ndim(v) == 0}


def _independent(rows: Floats) -> Any:
    """The positions of a largest set of linearly independent rows."""
    lengths = np.linalg.norm(rows, axis=1, keepdims=True)
    if not lengths.any():
        return np.arange(0)
    rows = rows / np.where(lengths > 0, lengths, 1)
    order = scipy.linalg.qr(rows.T, mode="r", pivoting=True)[-1]
    return np.sort(order[: np.linalg.matrix_rank(rows)])
