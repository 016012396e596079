"""``coef_table()``, against statsmodels and against recorded output of R's fixest."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from statsmodels.genmod.families import Binomial, Poisson

from regcv import RegcvError, Rolling, cv_glm, cv_lasso, cv_logit, cv_ols

pytestmark = pytest.mark.filterwarnings("ignore::regcv.RegcvWarning")

F = "y ~ x1 + x2 + g"
FIXEST = json.loads(Path(__file__).with_name("fixest_errors.json").read_text())


def table_of(fit):
    return np.c_[fit.params, fit.bse, fit.tvalues, fit.pvalues, fit.conf_int()]


def check(result, expected):
    """The table is the `expected` fit's, and the result's own statsmodels fit agrees with it."""
    assert_allclose(result.coef_table(), table_of(expected), rtol=1e-6)
    assert_allclose(table_of(result.fit), table_of(expected), rtol=1e-6)


def clustered(model, groups, **options):
    return model.fit(cov_type="cluster", cov_kwds={"groups": groups}, **options)


def test_a_plain_call_has_hc1_errors_and_a_classical_fit(data):
    result = cv_ols(F, data)
    assert_allclose(result.coef_table(), table_of(smf.ols(F, data).fit(cov_type="HC1", use_t=True)))
    assert_allclose(result.fit.bse, smf.ols(F, data).fit().bse)


def test_weighted_rows(data):
    expected = smf.wls(F, data, weights=data.w).fit(cov_type="HC1", use_t=True)
    check(cv_ols(F, data, weights="w"), expected)


def test_groups_are_clusters_unless_cluster_says_otherwise(data):
    model = smf.ols(F, data)
    check(cv_ols(F, data, groups="firm"), clustered(model, data.firm, use_t=True))
    result = cv_ols(F, data, groups="firm", cluster="year")
    check(result, clustered(model, data.year, use_t=True))
    assert "clustered by year" in str(result.fit.summary())
    assert result.mse == cv_ols(F, data, groups="firm").mse


def test_time_order_gives_newey_west(data):
    shuffled = data.assign(t=range(90)).sample(frac=1, random_state=0)
    options = {"maxlags": 3, "use_correction": True}
    expected = smf.ols(F, data).fit(cov_type="HAC", cov_kwds=options, use_t=True)
    check(cv_ols(F, shuffled, Rolling("t")), expected)


def test_a_long_panel_gives_driscoll_kraay(data):
    data["t"] = np.arange(90) // 3
    options = {"time": data.t.to_numpy(), "maxlags": 3, "use_correction": "hac"}
    expected = smf.ols(F, data).fit(cov_type="hac-groupsum", cov_kwds=options)
    result = cv_ols(F, data, Rolling("t"))
    assert_allclose(result.coef_table().se, expected.bse)
    assert "Driscoll-Kraay" in str(result.fit.summary())


def test_absorbed_effects_count_as_their_dummies(data):
    errors = cv_ols("y ~ x1 + x2", data, absorb="g").coef_table().se
    assert_allclose(errors[1:], smf.ols(F, data).fit(cov_type="HC1").bse[["x1", "x2"]])


def test_logit(data):
    model = smf.glm("yes ~ x1 + x2", data, family=Binomial())
    errors = cv_logit("yes ~ x1 + x2", data).coef_table().se
    assert_allclose(errors, model.fit(cov_type="HC0", tol=1e-12).bse * np.sqrt(90 / 87), rtol=1e-6)
    check(cv_logit("yes ~ x1 + x2", data, cluster="firm"), clustered(model, data.firm, tol=1e-12))


def test_a_timestamp_keeps_its_digits_and_an_aliased_column_is_nan(data):
    data["t"] = np.arange(90.0)
    table = cv_ols("y ~ I(t + 1.7e12) + x1 + I(2 * x1)", data).coef_table()
    assert_allclose(table.se[1:3], smf.ols("y ~ t + x1", data).fit(cov_type="HC1").bse[1:])
    assert table.iloc[3].isna().all()


def test_a_column_that_the_effects_absorb_is_nan(data):
    table = cv_ols("y ~ x1 + np.sin(firm)", data, absorb="firm").coef_table()
    assert table.isna().all(axis=1).tolist() == [False, False, True]


def test_errors_under_separation_are_at_least_those_of_the_information(data):
    data["yes"] = (data.x1 > 0).astype(int)
    result = cv_logit("yes ~ x1 + x2", data)
    x = np.c_[np.ones(90), data.x1, data.x2]
    p = 1 / (1 + np.exp(-x @ result.params))
    wald = np.sqrt(np.diag(np.linalg.inv((x.T * p * (1 - p)) @ x)))
    assert_allclose(result.coef_table().se, wald, rtol=1e-6)


def test_a_penalised_fit_has_no_table(data):
    with pytest.raises(RegcvError, match="not valid"):
        cv_lasso(F, data, post=True).coef_table()


@pytest.fixture(scope="module")
def panel():
    """The data of fixest_errors.R. Six firms have one row, and one has no visits."""
    i = np.arange(300)
    noise = [np.sin(a * i**2) for a in range(5)]
    firm, year = np.where(i < 294, i // 7, i - 252), i % 7
    d = pd.DataFrame({"firm": firm, "year": year, "market": i**2 % 11, "state": firm // 4})
    d["x1"], d["x2"] = noise[1] + np.sin(firm), noise[2] + np.cos(year * d.state)
    d["w"] = 2 + noise[3]
    d["y"] = d.x1 - d.x2 / 2 + np.cos(firm) + noise[4] * d.w + np.sin(year + 3 * d.state)
    d["visits"] = np.where(firm == 5, 0, np.floor(np.exp(1 + d.y / 3)))
    return d


TWO = {"absorb": ["firm", "year"]}
CALLS = {
    "by the first factor": TWO,
    "nested in the clusters": TWO | {"cluster": "state"},
    "not nested": TWO | {"cluster": "market"},
    "two ways": TWO | {"cluster": ["state", "market"]},
    "two ways, both absorbed": TWO | {"cluster": ["firm", "year"]},
    "weights, three factors": {"absorb": ["firm", "year", "market"], "weights": "w"},
    "few levels": {"absorb": ["year", "market"]},
    "poisson": TWO,
    "poisson, two ways": TWO | {"cluster": ["state", "market"]},
}


@pytest.mark.parametrize("case", CALLS)
def test_errors_equal_those_of_fixest(panel, case):
    if "poisson" in case:
        result = cv_glm("visits ~ x1 + x2", panel, 2, family="poisson", **CALLS[case])
    else:
        result = cv_ols("y ~ x1 + x2", panel, 2, **CALLS[case])
    table, expected = result.coef_table().iloc[1:], np.array(FIXEST[case])
    assert_allclose(table.iloc[:, :3], expected[:, :3], rtol=1e-6)
    assert_allclose(np.log(table.pvalue), np.log(expected[:, 3]), rtol=1e-5)
    if case != "few levels":
        assert_allclose(table_of(result.fit)[1:], table)


def test_a_count_model_carries_robust_errors_and_has_none_for_a_level_of_zeros(panel):
    panel = panel.assign(closed=panel.firm == 5)
    result = cv_glm("visits ~ x1 + closed", panel, 2, family="poisson")
    rest = smf.glm("visits ~ x1", panel[~panel.closed], family=Poisson()).fit(cov_type="HC0")
    expected = np.insert(rest.bse * np.sqrt(300 / 297), 1, np.nan)
    assert_allclose(result.coef_table().se, expected, rtol=1e-3)  # the zeros keep half a count
    assert_allclose(result.fit.bse, result.coef_table().se)


def test_row_order_units_and_level_names_do_not_matter(panel):
    def errors(frame):
        result = cv_ols("y ~ x1 + x2", frame, 2, absorb="firm", cluster=["state", "year"])
        return result.coef_table()

    other = panel.sample(frac=1, random_state=0)
    other = other.assign(x1=1e6 * other.x1 + 1e9, state=(-other.state).astype(str))
    assert_allclose(errors(other).se[1:] * [1e6, 1], errors(panel).se[1:], rtol=1e-8)
