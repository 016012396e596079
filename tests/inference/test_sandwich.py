"""A report's robust standard errors, against statsmodels."""

import numpy as np
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from statsmodels.genmod.families import Binomial

from regcv import Rolling, cv_logit, cv_ols

F = "y ~ x1 + x2 + g"


def robust(result):
    return result._view().subject.robust


def test_weighted_rows(data):
    errors, kind = robust(cv_ols(F, data, weights="w"))
    assert_allclose(errors, smf.wls(F, data, weights=data.w).fit(cov_type="HC1").bse)
    assert "HC1" in kind


def test_groups_are_clusters(data):
    errors, kind = robust(cv_ols(F, data, groups="firm"))
    fit = smf.ols(F, data).fit(cov_type="cluster", cov_kwds={"groups": data.firm})
    assert_allclose(errors, fit.bse)
    assert "clustered by firm" in kind


def test_time_order_gives_newey_west(data):
    shuffled = data.assign(t=range(90)).sample(frac=1, random_state=0)
    errors, kind = robust(cv_ols(F, shuffled, Rolling("t")))
    fit = smf.ols(F, data).fit(cov_type="HAC", cov_kwds={"maxlags": 3, "use_correction": True})
    assert_allclose(errors, fit.bse)
    assert "Newey-West, 3 lags" in kind


def test_a_long_panel_gives_driscoll_kraay(data):
    data["t"] = np.arange(90) // 3
    errors, kind = robust(cv_ols(F, data, Rolling("t")))
    options = {"time": data.t.to_numpy(), "maxlags": 3, "use_correction": "hac"}
    assert_allclose(errors, smf.ols(F, data).fit(cov_type="hac-groupsum", cov_kwds=options).bse)
    assert "Driscoll-Kraay" in kind


def test_absorbed_effects_count_as_their_dummies(data):
    errors, _ = robust(cv_ols("y ~ x1 + x2", data, absorb="g"))
    assert_allclose(errors[1:], smf.ols(F, data).fit(cov_type="HC1").bse[["x1", "x2"]])


def test_logit(data):
    errors, _ = robust(cv_logit("yes ~ x1 + x2", data))
    fit = smf.glm("yes ~ x1 + x2", data, family=Binomial()).fit(cov_type="HC0", tol=1e-12)
    assert_allclose(errors, fit.bse * np.sqrt(90 / 87), rtol=1e-6)


@pytest.mark.filterwarnings("ignore::regcv.RegcvWarning")
def test_a_timestamp_keeps_its_digits_and_an_aliased_column_has_no_error(data):
    data["t"] = np.arange(90.0)
    errors, _ = robust(cv_ols("y ~ I(t + 1.7e12) + x1 + I(2 * x1)", data))
    assert_allclose(errors[1:3], smf.ols("y ~ t + x1", data).fit(cov_type="HC1").bse[1:], rtol=1e-4)
    assert np.isnan(errors[3])
