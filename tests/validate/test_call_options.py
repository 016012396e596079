"""counts=, offset(), folds, a statsmodels model as the formula, and what a pickle keeps."""

import pickle

import numpy as np
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from sklearn import model_selection
from sklearn.linear_model import LinearRegression

from regcv import (
    Holdout,
    KFold,
    LeavePOut,
    RegcvError,
    cv_lasso,
    cv_logit,
    cv_ols,
    cv_ridge,
)

pytestmark = pytest.mark.filterwarnings("ignore::regcv.RegcvWarning")


def test_counts_equal_repeated_rows(data):
    data["n"] = np.arange(len(data)) % 4
    repeated = data.loc[data.index.repeat(data.n)]
    counted, plain = (
        cv_ols("y ~ bs(x1, df=4)", data, counts="n"),
        cv_ols("y ~ bs(x1, df=4)", repeated),
    )
    assert (counted.nobs, counted.mse) == (len(repeated), pytest.approx(plain.mse))
    assert_allclose(
        counted.predictions, plain.predictions.groupby(level=0).mean().reindex(data.index)
    )


@pytest.mark.parametrize("cv", ["fold", "loo"])
def test_an_offset_alone_scores_a_given_forecast_against_the_training_mean(data, cv):
    result = cv_ols("y ~ 0 + offset(2 + x1)", data, cv)
    labels = data.fold if cv == "fold" else data.index
    means = [data.y[labels != label].mean() for label in labels]
    assert_allclose(result.predictions, 2 + data.x1)
    assert_allclose(result.predict(data), 2 + data.x1)
    assert_allclose(result.mse, np.mean((data.y - 2 - data.x1) ** 2))
    assert_allclose(result.baseline_mse, np.mean((data.y - means) ** 2))


def test_a_likelihoods_baseline_keeps_the_offset(data):
    result = cv_logit("yes ~ x2 + offset(x1)", data, "fold")
    losses = []
    for fold in range(4):
        train, test = data[data.fold != fold], data[data.fold == fold]
        null = smf.logit("yes ~ 1", train, offset=train.x1).fit(disp=0).params.Intercept
        losses += list(np.logaddexp(0, (1 - 2 * test.yes) * (null + test.x1)))
    assert_allclose(result.baseline_log_loss, np.mean(losses))


def test_scikit_learn_takes_the_folds(data):
    data.loc[[2, 50], "x1"] = np.nan
    result = cv_ols("y ~ x1", data, KFold(3, repeats=2))
    scores = model_selection.cross_val_score(
        LinearRegression(), data[["x1"]], data.y, cv=result.folds, scoring="neg_mean_squared_error"
    )
    assert_allclose(-scores, result.splits.validation_mse)


def test_a_statsmodels_model_brings_its_data_weights_and_link(data):
    def cube(x):
        return x**3

    wls = smf.wls("y ~ cube(x1) + g", data, weights=data.w).fit()
    assert_allclose(cv_ols(wls, cv=5).params, wls.params)
    probit = smf.probit("yes ~ x1", data).fit(disp=0, tol=1e-12)
    assert_allclose(cv_logit(probit).params, probit.params)
    for call, message in [
        (lambda: cv_ols(probit), "cv_logit"),
        (lambda: cv_ols(wls, data), "own data"),
        (lambda: cv_ols(wls, weights="w"), "own weights"),
        (lambda: cv_ols("y ~ x1"), "needs data"),
    ]:
        with pytest.raises(RegcvError, match=message):
            call()


def test_a_pickle_holds_only_the_columns_in_use(data):
    lasso = cv_lasso("y ~ x1 + g", data.assign(diagnosis="very private"), groups="firm", alphas=5)
    lasso.summary()
    stored = pickle.dumps(lasso)
    assert b"very private" not in stored
    assert data.x3.to_numpy()[:4].tobytes() not in stored
    assert pickle.loads(stored).nested().mse == lasso.nested().mse


def test_nested_reads_a_column_that_the_call_did_not(data):
    nested = cv_lasso("y ~ x1", data, alphas=5).nested(Holdout("test"))
    assert nested.predictions.notna().equals(data.test.rename("y"))
    with pytest.raises(RegcvError, match="mse is already"):
        nested.overfit_test()


def test_an_auc_that_no_split_can_give_says_why(data):
    result = cv_logit("yes ~ x1", data.assign(yes=data.firm % 2), "loo", groups="firm")
    assert np.isnan(result.auc)
    assert "no split here validates rows of both classes" in " ".join(result.notes)


@pytest.mark.parametrize("cv", [KFold(5, stratify="x3"), KFold(3, stratify="firm")], ids=str)
def test_small_strata_still_shuffle_and_stay_spread(data, cv):
    folds = [cv_ols("y ~ x1", data, cv, seed=seed).folds for seed in (0, 1)]
    assert {tuple(test) for _, test in folds[0]} != {tuple(test) for _, test in folds[1]}
    for _, test in folds[0]:
        assert abs((data.x3[test] > data.x3.median()).mean() - 0.5) < 0.1 or cv.stratify == "firm"
        assert data[cv.stratify][test].value_counts().max() <= 2


@pytest.mark.parametrize(
    "splitter",
    [model_selection.ShuffleSplit(3), model_selection.RepeatedKFold(n_repeats=2)],
    ids=repr,
)
def test_the_seed_fixes_an_unseeded_splitter(data, splitter):
    errors = [cv_ols("y ~ x1", data, splitter, seed=seed).mse for seed in (0, 0, 1)]
    assert errors[0] == errors[1] != errors[2]
    assert splitter.random_state is None


def test_too_many_splits_are_refused_at_once(make):
    data = make(1100)
    with pytest.raises(RegcvError, match="100 penalties"):
        cv_ridge("y ~ x1", data, LeavePOut(2))
    splitter = model_selection.LeavePOut(4)
    for cv in (splitter, splitter.split(data)):
        with pytest.raises(RegcvError, match="row positions"):
            cv_ols("y ~ x1", data, cv)
