"""``result.fit`` where statsmodels alone would go wrong, beyond the walk of its members."""

import pickle

import numpy as np
import pandas as pd
import patsy
import pytest
import statsmodels.api as sm
import statsmodels.formula
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from statsmodels.stats.anova import anova_lm
from statsmodels.tools.sm_exceptions import ValueWarning

from regcv import RegcvError, cv_lasso, cv_logit, cv_ols, cv_ridge
from regcv.api.from_statsmodels import from_statsmodels

pytestmark = pytest.mark.filterwarnings("ignore::regcv.RegcvWarning")

TREND = "y ~ x1 + t + I(t**2) + I(t**3)"


@pytest.fixture
def years(data):
    """The trend in raw years, and the same with centred years."""
    return data.assign(t=data.year), data.assign(t=data.year - 2004)


@pytest.mark.parametrize("cov_type", ["nonrobust", "HC3"])
def test_joint_tests_of_a_raw_trend(years, cov_type):
    raw, centred = years
    fit = cv_ols(TREND, raw).fit.model.fit(cov_type=cov_type)
    plain = smf.ols(TREND, centred).fit(cov_type=cov_type)
    trend = np.eye(5)[2:]
    assert_allclose(fit.f_test(trend).fvalue, plain.f_test(trend).fvalue, rtol=1e-6)
    assert_allclose(fit.fvalue, plain.fvalue, rtol=1e-6)
    slope_in_2004 = [0, 0, 1, 2 * 2004, 3 * 2004**2]
    assert_allclose(fit.t_test(slope_in_2004).sd, plain.bse["t"], rtol=1e-5)
    with pytest.raises(RegcvError, match="Centre and rescale"):
        fit.f_test(trend, cov_p=2 * fit.cov_params())


@pytest.mark.parametrize(("typ", "robust"), [(1, None), (2, None), (2, "hc3")])
def test_anova_with_a_timestamp(data, typ, robust):
    data["t"] = np.arange(90.0)
    found = anova_lm(cv_ols("y ~ g * t", data.assign(t=data.t + 1.7e9)).fit, typ=typ, robust=robust)
    expected = anova_lm(smf.ols("y ~ g * t", data).fit(), typ=typ, robust=robust)
    pd.testing.assert_frame_equal(found, expected, rtol=1e-5)


def test_sequential_anova_uses_the_weights(data):
    table = anova_lm(cv_ols("y ~ g + x1", data, weights="w").fit)
    sums = [smf.wls(f"y ~ {rhs}", data, weights=data.w).fit().ssr for rhs in ("1", "g", "g + x1")]
    assert_allclose(table.sum_sq[:2], -np.diff(sums))


@pytest.mark.skipif(not hasattr(statsmodels.formula, "options"), reason="statsmodels 0.14")
def test_terms_when_statsmodels_is_set_to_formulaic(data, monkeypatch):
    def tables(fit):
        anovas = [anova_lm(fit, typ=typ) for typ in (1, 2, 3)]
        return [*anovas, fit.wald_test_terms().table, fit.t_test_pairwise("g").result_frame]

    expected = tables(smf.ols("y ~ g * x1", data).fit())
    monkeypatch.setattr(statsmodels.formula.options, "formula_engine", "formulaic")
    for found, table in zip(tables(cv_ols("y ~ g * x1", data).fit), expected, strict=True):
        pd.testing.assert_frame_equal(found, table)
    assert statsmodels.formula.options.formula_engine == "formulaic"


@pytest.mark.parametrize(
    "call",
    [
        lambda d: cv_ols("y ~ I((x1 > 0) + (x2 > 0)) + poly(x3, 2)", d),
        lambda d: cv_ols("y ~ x1", d, absorb="g", weights="w"),
        lambda d: cv_logit("yes ~ bs(x1, df=4) + g", d),
        lambda d: cv_ridge("y ~ x1 + g", d),
        lambda d: cv_lasso("y ~ x1 + x3 + g", d, post=True, alphas=[0.2]),
    ],
)
def test_a_reloaded_fit_predicts_the_same_and_holds_no_unused_column(data, call):
    result = call(data.assign(remark="confidential"))
    saved = pickle.dumps(result.fit)
    assert b"confidential" not in saved
    assert_allclose(pickle.loads(saved).predict(data[:9]), result.predict(data[:9]))


@pytest.mark.filterwarnings("ignore:cov_type not fully")
@pytest.mark.parametrize("call", [cv_ols, cv_logit])
def test_remove_data_leaves_no_rows(make, call):
    data = make(4000)
    result = call("yes ~ x1 + g", data, weights="w")
    fit = result.fit.model.fit(cov_type="cluster", cov_kwds={"groups": data.firm})
    errors = fit.bse
    fit.summary()
    fit.remove_data()
    saved = pickle.dumps(fit)
    assert len(saved) < 8 * len(data)
    assert_allclose(pickle.loads(saved).predict(data[:9]), result.predict(data[:9]))
    assert_allclose(pickle.loads(saved).bse, errors)


def test_new_rows_in_every_form(data):
    fit, plain = cv_ols("y ~ x1 + g", data).fit, smf.ols("y ~ x1 + g", data).fit()
    expected = plain.predict(data[:1])
    for row in (data.iloc[0], data.iloc[0].to_dict()):
        assert_allclose(fit.predict(row), expected)
    assert_allclose(fit.predict(plain.model.exog[0], transform=False), expected)
    assert_allclose(
        cv_ols("y ~ x1", data).fit.predict(data.x1), smf.ols("y ~ x1", data).fit().predict()
    )
    assert fit.predict(data.assign(x1=data.x1.where(data.index > 0))).isna().sum() == 1


def test_least_squares_predictions_include_the_offset(data):
    fit, plain = cv_ols("y ~ x1 + offset(x3)", data).fit, smf.ols("I(y - x3) ~ x1", data).fit()
    expected = plain.get_prediction(data).conf_int(obs=True) + data[["x3"]].to_numpy()
    for prediction in (fit.get_prediction(), fit.get_prediction(data)):
        assert_allclose(prediction.conf_int(obs=True), expected)
    for values in (fit.fittedvalues, fit.predict(data), data.y - fit.resid):
        assert_allclose(values, plain.fittedvalues + data.x3)
    shrunk = [model.fit_regularized(alpha=0.1) for model in (fit.model, plain.model)]
    assert_allclose(shrunk[0].predict(data), shrunk[1].predict(data) + data.x3)
    with pytest.raises(RegcvError, match="offset"):
        fit.predict(plain.model.exog, transform=False)
    with pytest.raises(RegcvError, match="offset"):
        fit.model.fit_regularized(alpha=0.1, refit=True).predict(data)


def test_glm_predictions_include_the_offset(data):
    fit = cv_logit("yes ~ x1 + offset(x3)", data).fit
    plain = smf.glm("yes ~ x1", data, family=sm.families.Binomial(), offset=data.x3).fit(tol=1e-13)
    expected = plain.get_prediction(data, offset=data.x3.to_numpy()).summary_frame()
    for prediction in (fit.get_prediction(), fit.get_prediction(data)):
        assert_allclose(prediction.summary_frame(), expected, rtol=1e-6)
    for values in (fit.predict(), fit.predict(data), fit.get_distribution(data).mean()):
        assert_allclose(values, plain.fittedvalues, rtol=1e-6)
    assert_allclose(fit.predict(data, offset=0 * data.x3), plain.predict(data), rtol=1e-6)


def test_a_design_past_the_limit_is_refused(data, monkeypatch):
    monkeypatch.setattr("regcv.results.statsmodels_fit.build.LARGEST", 179)
    with pytest.raises(RegcvError, match="90 rows by 2 columns"):
        _ = cv_ols("y ~ x1", data).fit


def test_an_aliased_column_has_no_error_and_is_left_out_of_tests(data):
    fit = cv_ols("y ~ x1 + x2 + I(2 * x1)", data).fit.model.fit(cov_type="HC1")
    plain = smf.ols("y ~ x1 + x2", data).fit(cov_type="HC1")
    assert_allclose(fit.bse, [*plain.bse, np.nan])
    assert np.isnan(fit.t_test([0, 0, 0, 1]).pvalue)
    assert_allclose(fit.fvalue, plain.fvalue)
    with pytest.warns(ValueWarning, match="Only 2 of the 3"):
        assert_allclose(fit.f_test(np.eye(4)[1:]).fvalue, plain.fvalue)
    assert_allclose(fit.get_influence().cooks_distance, plain.get_influence().cooks_distance)
    with pytest.raises(RegcvError, match="aliased"):
        anova_lm(fit)


def test_a_post_selection_fit_knows_its_terms(data):
    result = cv_lasso("y ~ g + x1 + x3", data, post=True, alphas=[0.2])
    assert list(result.fit.params.index) == ["Intercept", "g[T.b]", "x1"]
    plain = smf.ols("y ~ I(1.0 * (g == 'b')) + x1", data).fit()
    table = anova_lm(result.fit)
    assert list(table.index) == ["g", "x1", "Residual"]
    assert_allclose(table, anova_lm(plain))
    assert_allclose(patsy.dmatrix(result.fit.model.data.design_info, data), plain.model.exog)
    assert "selected" in str(result.fit.summary())
    with pytest.raises(RegcvError, match="all its columns"):
        result.fit.t_test_pairwise("g")


def test_dummies_that_share_a_coefficient_are_tested_once(data):
    fit = cv_lasso("y ~ 0 + g + x1", data, post=True, alphas=[0.2]).fit
    plain = smf.ols("y ~ I(1.0 * (g == 'b')) + x1", data).fit()
    with pytest.warns(ValueWarning, match="Only 2 of the 3"):
        assert_allclose(fit.f_test(np.eye(4)[:3]).fvalue, plain.f_test(np.eye(3)[:2]).fvalue)


def test_a_separated_fit_says_so_and_is_not_refitted(data):
    fit = cv_logit("yes ~ x1 + rare", data).fit
    assert "Firth" in str(fit.summary())
    with pytest.raises(RegcvError, match="no maximum"):
        fit.model.fit(cov_type="HC1")


def test_refits_of_a_penalised_model(data, years):
    model = cv_lasso("y ~ x1 + g", data).fit.model
    plain = smf.ols("y ~ x1 + g", data)
    assert_allclose(model.fit().predict(data), plain.fit().predict(data))
    for refit in (False, True):
        ours, theirs = (m.fit_regularized(alpha=0.1, refit=refit) for m in (model, plain))
        assert_allclose(ours.predict(data), theirs.predict(data))
    with pytest.raises(RegcvError, match="Centre and rescale"):
        cv_ridge(TREND, years[0]).fit.model.fit()


def test_auxiliary_regressions_of_statsmodels(data):
    ours, plain = cv_ols("y ~ x1 + g", data).fit, smf.ols("y ~ x1 + g", data).fit()
    tests = [sm.stats.linear_reset(fit, power=2).pvalue for fit in (ours, plain)]
    assert_allclose(*tests)


def test_effects_nested_in_clusters_cost_no_degrees_of_freedom(data):
    groups = {"groups": data.firm}
    fit = cv_ols("y ~ x1 + x2", data, absorb="firm").fit.model.fit("pinv", "cluster", groups)
    dummies = smf.ols("y ~ x1 + x2 + C(firm)", data).fit("pinv", "cluster", groups)
    assert_allclose(fit.bse[1:], dummies.bse[-2:] * np.sqrt((90 - 25) / (90 - 3)))


def test_the_adjusted_within_r2_compares_with_the_effects_alone(data):
    fit = cv_ols("y ~ x1 + x2", data, absorb="g").fit
    full, effects = (smf.ols(f"y ~ g{more}", data).fit() for more in (" + x1 + x2", ""))
    assert_allclose(fit.rsquared, 1 - full.ssr / effects.ssr)
    assert_allclose(fit.rsquared_adj, 1 - full.scale / effects.scale)
    assert_allclose(fit.fvalue, full.compare_f_test(effects)[0])


def test_the_fit_of_a_regcv_result_does_not_pass_for_a_formula(data):
    with pytest.raises(RegcvError, match="that result's formula"):
        from_statsmodels(cv_ols("y ~ x2", data, absorb="g").fit)
