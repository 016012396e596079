"""cv_ols against plain statsmodels loops, which share no splitting or scoring code with it."""

from itertools import combinations

import numpy as np
import pandas as pd
import patsy
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

from regcv import Holdout, KFold, LeavePOut, RegcvWarning, Rolling, cv_ols

pytestmark = pytest.mark.filterwarnings("ignore::regcv.RegcvWarning")
weighted = pytest.mark.parametrize("weights", [None, "w"])

FORMULA = "y ~ x1 + x2 + g"


def close(actual, expected):
    assert_allclose(np.asarray(actual, float), expected, rtol=1e-9, atol=1e-11)


def weights_of(data, weights):
    return data[weights].to_numpy() if weights else np.ones(len(data))


def leaving_out(labels, p=1):
    labels = np.asarray(labels)
    held = [np.isin(labels, subset) for subset in combinations(np.unique(labels), p)]
    return [(~test, test) for test in held]


def rolling(time, initial, horizon=1, window=None):
    time, periods = np.asarray(time), np.unique(time)
    return [
        (np.isin(time, periods[:stop][-(window or stop) :]), time == periods[stop + horizon - 1])
        for stop in range(initial, len(periods) - horizon + 1)
    ]


def check_scores(result, y, w, splits, fitted):
    """`fitted` has each split's predictions for all the rows."""
    train, test = (np.array(side) for side in zip(*splits, strict=True))
    errors = y - fitted
    held, held_weights = errors[test], (test * w)[test]
    mse = np.average(held**2, weights=held_weights)
    on_train, on_test = (np.average(errors**2, 1, side * w) for side in (train, test))
    means = (train * w) @ y / (train @ w)
    baseline = np.average((y - means[:, None]) ** 2, weights=test * w)
    close(result.mse, mse)
    close(result.rmse, mse**0.5)
    close(result.mae, np.average(np.abs(held), weights=held_weights))
    close(result.train_mse, on_train.mean())
    close(result.baseline_mse, baseline)
    close(result.r2, 1 - mse / baseline)

    # The medians are the minimisers of absolute distance: take the middle of them.
    distance = np.abs(np.abs(held)[:, None] - np.abs(held)) @ held_weights
    medians = np.abs(held)[distance <= distance.min() * (1 + 1e-12)]
    close(result.median_ae, (medians.min() + medians.max()) / 2)

    if len(splits) == 1 or test.sum() / len(splits) < 3:
        spread = np.average((held**2 - mse) ** 2, weights=held_weights)
        close(result.se, np.sqrt(spread / (test.any(axis=0).sum() - 1)))
    elif test.sum(axis=0).max() == 1:
        spread = np.average((on_test - mse) ** 2, weights=test @ w)
        close(result.se, np.sqrt(spread / (len(splits) - 1)))

    table = result.splits[["n_train", "n_validation", "train_mse", "validation_mse"]]
    close(table, np.column_stack([train.sum(axis=1), test.sum(axis=1), on_train, on_test]))
    close(result.predictions, pd.DataFrame(fitted).where(test).mean())


SCHEMES = {
    "fold labels": lambda d: ({"cv": "fold"}, leaving_out(d.fold)),
    "uneven labels": lambda d: ({"cv": d.firm.to_numpy() // 7}, leaving_out(d.firm // 7)),
    "consecutive": lambda d: ({"cv": KFold(5, shuffle=False)}, leaving_out(np.arange(90) // 18)),
    "loo": lambda d: ({"cv": "loo"}, leaving_out(range(len(d)))),
    "leave two out": lambda d: ({"cv": LeavePOut(2)}, leaving_out(range(len(d)), 2)),
    "one group out": lambda d: ({"cv": "loo", "groups": "firm"}, leaving_out(d.firm)),
    "two groups out": lambda d: ({"cv": LeavePOut(2), "groups": "year"}, leaving_out(d.year, 2)),
    "holdout": lambda d: ({"cv": Holdout("test")}, [(~d.test.to_numpy(), d.test.to_numpy())]),
    "rolling panel": lambda d: ({"cv": Rolling("year")}, rolling(d.year, 4)),
    "rolling window": lambda d: (
        {"cv": Rolling("year", initial=3, horizon=2, window=4)},
        rolling(d.year, 3, 2, 4),
    ),
    "rolling series": lambda d: (
        {"cv": Rolling("day", initial=40, horizon=3, window=30)},
        rolling(d.day, 40, 3, 30),
    ),
}


@weighted
@pytest.mark.parametrize("scheme", SCHEMES)
def test_every_number_equals_that_of_refits(make, scheme, weights):
    data = make(24 if scheme == "leave two out" else 90)
    days = np.random.default_rng(0).choice(500, len(data), replace=False)
    data["day"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(days, "D")
    options, splits = SCHEMES[scheme](data)
    design = patsy.dmatrix("x1 + x2 + g", data, return_type="dataframe")
    x, y, w = design.to_numpy(), data.y.to_numpy(), weights_of(data, weights)
    params = np.array([sm.WLS(y[train], x[train], w[train]).fit().params for train, _ in splits])
    whole = sm.WLS(y, x, w).fit()

    result = cv_ols(FORMULA, data, weights=weights, **options)

    check_scores(result, y, w, splits, params @ x.T)
    assert list(result.params.index) == list(design.columns)
    close(result.params, whole.params)
    stability = {
        "estimate": whole.params,
        "mean": params.mean(axis=0),
        "sd": pd.DataFrame(params).std(),
        "min": params.min(axis=0),
        "max": params.max(axis=0),
        "sign_agreement": (params * whole.params > 0).mean(axis=0),
        "selection_rate": 1.0,
    }
    close(result.stability()[list(stability)], pd.DataFrame(stability))
    if scheme.startswith("rolling"):
        assert np.isnan(result.mse_adjusted)
    else:
        on_all_rows = np.average((y - params @ x.T) ** 2, 1, w)
        fewer_rows = np.average(on_all_rows, weights=[w[test].sum() for _, test in splits])
        close(result.mse_adjusted - result.mse, np.average(whole.resid**2, weights=w) - fewer_rows)


@weighted
@pytest.mark.parametrize("groups", [None, "firm"])
def test_random_folds_are_real_folds(data, groups, weights):
    """The folds are recovered from a model of the mean, whose prediction marks each of them."""
    options = {"cv": 5, "groups": groups, "weights": weights, "seed": 3}
    labels = cv_ols("y ~ 1", data, **options).predictions.round(10)
    assert labels.nunique() == 5
    if groups:
        assert (labels.groupby(data.firm).nunique() == 1).all()
    else:
        assert (labels.value_counts() == 18).all()
    x, y, w = patsy.dmatrix("x1 + x2 + g", data), data.y.to_numpy(), weights_of(data, weights)
    expected = np.empty(len(data))
    for train, test in leaving_out(labels):
        expected[test] = sm.WLS(y[train], x[train], w[train]).fit().predict(x[test])
    close(cv_ols(FORMULA, data, **options).predictions, expected)


def with_dummies(data, w, train):
    """Predictions and slopes with a dummy for each firm; a new firm gets the average effect."""
    dummies = (data.firm.to_numpy()[:, None] == np.unique(data.firm[train])).astype(float)
    dummies[~dummies.any(axis=1)] = np.average(dummies[train], 0, w[train])
    x = np.column_stack([data[["x1", "x2"]], dummies])
    fit = sm.WLS(data.y.to_numpy()[train], x[train], w[train]).fit()
    return fit.predict(x), fit.params[:2]


@weighted
@pytest.mark.parametrize(
    "scheme", ["fold labels", "loo", "one group out", "holdout", "rolling panel", "rolling window"]
)
def test_absorb_equals_its_dummies(data, scheme, weights):
    data.loc[:2, "firm"] = [100, 101, 102]  # singletons
    options, splits = SCHEMES[scheme](data)
    w = weights_of(data, weights)
    fitted, slopes = zip(*(with_dummies(data, w, train) for train, _ in splits), strict=True)

    result = cv_ols("y ~ x1 + x2", data, absorb="firm", weights=weights, **options)

    check_scores(result, data.y.to_numpy(), w, splits, np.array(fitted))
    close(result.stability().loc[["x1", "x2"], "mean"], np.mean(slopes, axis=0))


@weighted
def test_the_absorbed_fit_and_its_predictions_equal_those_with_dummies(data, weights):
    old = np.arange(len(data)) < 80
    data.loc[85:, "firm"] = 100
    w = weights_of(data, weights)
    result = cv_ols("y ~ x1 + x2", data[old], absorb="firm", weights=weights)
    with pytest.warns(RegcvWarning, match="5 rows with an unseen level"):
        close(result.predict(data), with_dummies(data, w, old)[0])
    plain = smf.wls("y ~ x1 + x2 + C(firm)", data[old], weights=w[old]).fit()
    classical = result.fit.model.fit()  # `fit` itself is clustered by firm
    for name in ("params", "bse", "pvalues", "HC1_se", "HC2_se", "HC3_se"):
        close(getattr(classical, name)[["x1", "x2"]], getattr(plain, name)[["x1", "x2"]])
    close(result.fit.resid, plain.resid)
    for name in ("df_resid", "llf", "aic", "bic"):
        close(getattr(result.fit, name), getattr(plain, name))


@weighted
@pytest.mark.parametrize("terms", ["x1 + x2", "0 + x1 + x2"])
def test_a_level_with_one_row_does_not_move_the_slopes_robust_errors(data, terms, weights):
    data.loc[0, "firm"] = 100
    plain = smf.wls("y ~ x1 + x2 + C(firm)", data[1:], weights=weights_of(data, weights)[1:]).fit()
    fit = cv_ols(f"y ~ {terms}", data, absorb="firm", weights=weights).fit
    close(fit.get_robustcov_results("HC3").bse[-2:], plain.HC3_se[["x1", "x2"]])


@pytest.mark.parametrize("cv", ["loo", [0, 1, 2, 1, 2]])
@pytest.mark.parametrize("name", ["a", "z"])
@pytest.mark.parametrize("terms", ["g", "0 + g", "C(g, Sum)", "C(g, Helmert)"])
def test_an_unseen_level_gets_the_average_under_any_name_or_contrast(terms, name, cv):
    data = {"g": [name, "b", "b", "c", "c"], "y": [100, 101, 101, 102, 102]}
    close(cv_ols(f"y ~ {terms}", data, cv).predictions, [101.5, 101, 101, 102, 102])


def averaged_over_seen_levels(formula, train, w, row):
    fit = smf.wls(formula, train, weights=w).fit()
    shares = pd.Series(w).groupby(train.rare.to_numpy()).sum() / w.sum()
    return fit.predict(row.iloc[[0] * len(shares)].assign(rare=shares.index)) @ shares.to_numpy()


@weighted
@pytest.mark.parametrize("terms", ["rare + x1", "rare * x1", "x2 + rare:x1", "rare * C(x3 > 0)"])
def test_an_unseen_level_is_averaged_through_interactions(data, terms, weights):
    formula, w, alone = f"y ~ {terms}", weights_of(data, weights), data.rare == "alone"
    for cv, train in (("fold", data.fold != data.fold[7]), ("loo", ~alone)):
        expected = averaged_over_seen_levels(formula, data[train], w[train], data[alone])
        result = cv_ols(formula, data, cv, weights=weights)
        close(result.predictions[7], expected)
        assert any("alone" in note for note in result.notes)
    close(cv_ols(formula, data[~alone], weights=weights).predict(data[alone]), [expected])


@weighted
@pytest.mark.parametrize("terms", ["x1 * g + np.exp(x2)", "0 + x1 + x2", "0 + g + bs(x1, df=4)"])
def test_fit_behaves_as_a_plain_statsmodels_fit(data, terms, weights):
    data.loc[[3, 40], "y"] = np.nan
    formula, new = f"y ~ {terms}", data.iloc[10:20]
    plain = (smf.wls(formula, data, weights=data.w) if weights else smf.ols(formula, data)).fit()

    fit = cv_ols(formula, data, weights=weights).fit
    fit = fit.model.fit() if weights else fit  # with weights, `fit` itself has robust errors

    for name in ("params", "bse", "pvalues", "resid", "fittedvalues", "HC1_se", "HC3_se"):
        close(getattr(fit, name), getattr(plain, name))
    for name in ("nobs", "df_model", "df_resid", "rsquared_adj", "fvalue", "llf", "aic", "scale"):
        close(getattr(fit, name), getattr(plain, name))
    assert fit.resid.index.equals(plain.resid.index)
    assert str(fit.summary().tables[1]) == str(plain.summary().tables[1])
    firms = data.firm[plain.resid.index]
    for use in (
        lambda f: f.predict(new),
        lambda f: f.get_prediction(new).summary_frame(),
        lambda f: f.get_robustcov_results("cluster", groups=firms).bse,
        lambda f: f.get_robustcov_results("HAC", maxlags=2).bse,
        lambda f: sm.stats.anova_lm(f, typ=2),
    ):
        close(use(fit), use(plain))
    if not weights:  # statsmodels' own sequential table ignores weights
        close(sm.stats.anova_lm(fit), sm.stats.anova_lm(plain))
        close(fit.get_influence().cooks_distance, plain.get_influence().cooks_distance)
