"""The sandwich on plain arrays, against statsmodels."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

from regcv import RegcvError
from regcv.arrays import Codes
from regcv.inference.covariance import least_squares_covariance


def codes(column):
    values, labels = pd.factorize(column, sort=True)
    return Codes(column.name, values, np.asarray(labels))


def of(fit, weights=None, **keys):
    keys = {role.replace("_", " "): codes(column) for role, column in keys.items()}
    return least_squares_covariance(fit.model.exog, fit.resid.to_numpy(), weights, keys)


def test_the_table_is_that_of_statsmodels(data):
    model = smf.wls("y ~ x1 + x2", data, weights=data.w)
    fit = model.fit(cov_type="cluster", cov_kwds={"groups": data.firm}, use_t=True)
    table = of(fit, data.w.to_numpy(), cluster=data.firm).table(fit.params, 0.9)
    expected = np.c_[fit.params, fit.bse, fit.tvalues, fit.pvalues, fit.conf_int(0.1)]
    assert list(table) == ["estimate", "se", "statistic", "pvalue", "low", "high"]
    assert_allclose(table, expected)


def test_without_keys_the_errors_are_hc1(data):
    fit = smf.ols("y ~ x1 + g", data).fit(cov_type="HC1")
    assert_allclose(of(fit).matrix, fit.cov_params())


def test_two_way_clusters_share_the_factor_of_the_fewer(make):
    data = make(400)
    options = {"groups": data[["firm", "year"]].to_numpy(), "use_correction": False}
    fit = smf.ols("y ~ x1", data).fit(cov_type="cluster", cov_kwds=options)
    covariance = of(fit, cluster=data.firm, cluster_1=data.year)
    assert_allclose(covariance.matrix, fit.cov_params() * 9 / 8 * 399 / 398)
    assert (covariance.df, covariance.label) == (8, "by firm and year")


def test_two_way_clusters_never_give_a_negative_variance(data):
    covariance = of(smf.ols("y ~ C(year)", data).fit(), cluster=data.firm, cluster_1=data.year)
    assert np.linalg.eigvalsh(covariance.matrix).min() > -1e-12
    assert "negative variances" in covariance.description


def test_a_negative_two_way_variance_gives_way_to_the_larger_one_way_variance():
    firm, year = np.divmod(np.arange(36), 6)
    y = (-1.0) ** (firm + year) + 0.01 * firm  # a chequerboard cancels within firms and years
    data = pd.DataFrame({"y": y, "firm": firm, "year": year})
    model = smf.ols("y ~ 1", data)
    by_firm = model.fit(cov_type="cluster", cov_kwds={"groups": firm})
    assert_allclose(of(model.fit(), cluster=data.firm, cluster_1=data.year).se, by_firm.bse)


def test_bad_input(data):
    fit = smf.ols("y ~ x1", data).fit()
    with pytest.raises(RegcvError, match="at least two clusters"):
        of(fit, cluster=0 * data.firm)
    with pytest.raises(RegcvError, match="between 0 and 1"):
        of(fit).table(fit.params, 95)
