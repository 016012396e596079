"""`evaluate` against statsmodels fits and scikit-learn's measures."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from sklearn import metrics

from regcv import RegcvError, RegcvWarning, cv_glm, cv_lasso, cv_logit, cv_ols


def check(found, expected):
    assert found.to_dict() == pytest.approx(expected, rel=1e-6)


def test_a_weighted_regression_leaves_out_incomplete_rows(data, make):
    new = make(41, seed=1)
    new.loc[0, "y"], new.loc[1, "x1"], new.loc[2, "w"], new.loc[3, "w"] = np.nan, np.nan, np.nan, 0
    result = cv_ols("np.arcsinh(y) ~ x1 + g + offset(x3 / 9)", data, weights="w")
    with pytest.warns(RegcvWarning, match="4 of the 41 new rows"):
        found = result.evaluate(new)
    new, fit = new[4:], smf.wls("I(np.arcsinh(y) - x3 / 9) ~ x1 + g", data, weights=data.w).fit()
    y = np.arcsinh(new.y)
    sizes = (y - fit.predict(new) - new.x3 / 9).abs()
    mse = np.average(sizes**2, weights=new.w)
    baseline = np.average((y - np.average(np.arcsinh(data.y), weights=data.w)) ** 2, weights=new.w)
    expected = {
        "mse": mse,
        "rmse": mse**0.5,
        "mae": np.average(sizes, weights=new.w),
        "median_ae": float(np.quantile(sizes, 0.5, weights=new.w, method="inverted_cdf")),
        "r2": 1 - mse / baseline,
        "baseline_mse": baseline,
    }
    check(found, expected)


def test_classes_are_matched_by_value(data, make):
    data, new = (d.assign(said=np.where(d.yes, "agree", "refuse")) for d in (data, make(60, 1)))
    result = cv_logit("said ~ x1 + x2", data, positive="agree", threshold=0.4)
    p = smf.logit("yes ~ x1 + x2", data).fit(disp=0).predict(new)
    expected = {
        "log_loss": metrics.log_loss(new.yes, p),
        "brier": metrics.brier_score_loss(new.yes, p),
        "auc": metrics.roc_auc_score(new.yes, p),
        "error_rate": 1 - metrics.accuracy_score(new.yes, p > 0.4),
        "sensitivity": metrics.recall_score(new.yes, p > 0.4),
        "specificity": metrics.recall_score(1 - new.yes, p <= 0.4),
        "precision": metrics.precision_score(new.yes, p > 0.4),
        "f1": metrics.f1_score(new.yes, p > 0.4),
        "baseline_log_loss": metrics.log_loss(new.yes, np.full(60, data.yes.mean())),
        "baseline_error_rate": np.mean(new.yes != (data.yes.mean() > 0.5)),
    }
    check(result.evaluate(new.assign(said=pd.Categorical(new.said, ["refuse", "agree"]))), expected)
    one_class = result.evaluate(new[new.yes == 1])
    assert one_class.log_loss == pytest.approx(-np.log(p[new.yes == 1]).mean())
    assert np.isnan(one_class.auc)
    with pytest.raises(RegcvError, match="takes 'Agree' in the new rows"):
        result.evaluate(new.replace("agree", "Agree"))


def test_a_poisson_baseline_keeps_the_offset(data, make):
    data, new = (d.assign(k=np.round(d.w * np.exp(d.y / 3))) for d in (data, make(50, 1)))
    result = cv_glm("k ~ x1 + offset(np.log(w))", data, family="poisson")
    found = result.evaluate(new)
    fit = smf.glm("k ~ x1", data, family=sm.families.Poisson(), exposure=data.w).fit()
    means = fit.predict(new, exposure=new.w), new.w * data.k.sum() / data.w.sum()
    expected = [metrics.mean_poisson_deviance(new.k, mean) for mean in means]
    assert_allclose(found[["deviance", "baseline_deviance"]], expected, rtol=1e-6)
    assert found.mae == pytest.approx((new.k - means[0]).abs().mean())
    assert all(hasattr(result, name) for name in found.index)
    with pytest.raises(RegcvError, match="zero or more"):
        result.evaluate(new.assign(k=-new.k))


def test_counts_stand_for_repeated_rows(data, make):
    data, new = (d.assign(n=d.fold + 1) for d in (data, make(30, 1)))
    result = cv_lasso("y ~ x1 + x2", data, counts="n")
    repeated = new.loc[new.index.repeat(new.n)]
    errors = (repeated.y - result.predict(repeated)).abs()
    assert_allclose(result.evaluate(new)[["mae", "median_ae"]], [errors.mean(), errors.median()])


@pytest.mark.filterwarnings("ignore::regcv.RegcvWarning")
def test_within_scores_deviations_from_each_new_levels_mean_error(data, make):
    new = make(69, 1).assign(firm=lambda d: d.firm + 100)
    result = cv_ols("y ~ x1", data, absorb="firm", groups="firm", within=True)
    errors = new.y - smf.ols("y ~ x1 + C(firm)", data).fit().params.x1 * new.x1
    expected = [((v - v.groupby(new.firm).transform("mean")) ** 2).mean() for v in (errors, new.y)]
    assert_allclose(result.evaluate(new)[["mse", "baseline_mse"]], expected)
    with pytest.raises(RegcvError, match="no two of the new rows share a level"):
        result.evaluate(new.drop_duplicates("firm"))


@pytest.mark.filterwarnings("ignore::regcv.RegcvWarning")
def test_what_cannot_be_read_from_the_new_rows_is_refused(data):
    outside = data.y.to_numpy()  # noqa: F841  (the formula reads it)
    for result, new, message in [
        (cv_ols("y ~ x1", data), data.drop(columns="y"), "no column 'y'"),
        (cv_ols("y ~ x1", data, weights="w"), data.drop(columns="w"), "no column 'w'"),
        (cv_ols("y ~ x1", data, weights=1 / data.w), data, "weights= as values"),
        (cv_ols("y ~ x1", data), data.assign(x1=np.nan), "nothing to evaluate"),
        (cv_ols("y ~ x1", data), data[:0], "no rows"),
        (cv_ols("standardize(y) ~ x1", data), data, "would not mean the same"),
        (cv_logit("I(y > y.median()) ~ x1", data), data, "would not mean the same"),
        (cv_ols("outside ~ x1", data), data[::-1], "would not mean the same"),
    ]:
        with pytest.raises(RegcvError, match=message):
            result.evaluate(new)
