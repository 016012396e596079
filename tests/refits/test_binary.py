"""cv_logit against a plain loop of statsmodels GLM fits."""

from itertools import product

import numpy as np
import pandas as pd
import patsy
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from sklearn import metrics

from regcv import Holdout, LeavePairOut, Rolling, cv_logit

pytestmark = pytest.mark.filterwarnings("ignore::regcv.RegcvWarning")
weighted = pytest.mark.parametrize("weights", [None, "w"])
links = pytest.mark.parametrize("link", ["logit", "probit"])

FAMILIES = {
    "logit": sm.families.Binomial(),
    "probit": sm.families.Binomial(sm.families.links.Probit()),
}
# Stop on the coefficients: the deviance settles while a probit's are still moving.
TIGHT = {"tol_criterion": "params", "atol": 1e-11}


def close(actual, expected):
    assert_allclose(np.asarray(actual, float), expected, rtol=1e-7, atol=1e-9)


def refit(x, y, w, train, link="logit"):
    return sm.GLM(y[train], x[train], FAMILIES[link], var_weights=w[train]).fit(**TIGHT)


def arrays(terms, data, weights):
    w = data[weights].to_numpy() if weights else np.ones(len(data))
    return np.asarray(patsy.dmatrix(terms, data)), data.yes.to_numpy(), w


def leaving_out(labels):
    return [(labels != label, labels == label) for label in np.unique(labels)]


SCHEMES = {
    "fold labels": lambda d: ({"cv": "fold"}, leaving_out(d.fold)),
    "loo": lambda d: ({"cv": "loo"}, leaving_out(d.index)),
    "one group out": lambda d: ({"cv": "loo", "groups": "year"}, leaving_out(d.year)),
    "holdout": lambda d: ({"cv": Holdout("test")}, [(~d.test, d.test)]),
    "rolling": lambda d: (
        {"cv": Rolling("year", initial=6)},
        [(d.year < year, d.year == year) for year in (2006, 2007, 2008)],
    ),
}


@pytest.mark.parametrize(("link", "weights"), [("logit", None), ("logit", "w"), ("probit", "w")])
@pytest.mark.parametrize("scheme", SCHEMES)
def test_every_number_equals_that_of_refits(make, scheme, link, weights):
    data = make(40 if scheme == "loo" else 90)
    options, splits = SCHEMES[scheme](data)
    train, test = (np.array(side) for side in zip(*splits, strict=True))
    x, y, w = arrays("x1 + x2", data, weights)
    fits = [refit(x, y, w, rows, link) for rows in train]
    fitted = np.array([fit.predict(x) for fit in fits])
    split, row = np.nonzero(test)
    p, seen, by = fitted[test], y[row], {"sample_weight": w[row]}
    called = p > 0.4

    result = cv_logit("yes ~ x1 + x2", data, link=link, weights=weights, threshold=0.4, **options)

    close(result.predictions, pd.DataFrame(fitted).where(test).mean())
    close(result.log_loss, metrics.log_loss(seen, p, **by))
    close(result.brier, metrics.brier_score_loss(seen, p, **by))
    close(result.error_rate, 1 - metrics.accuracy_score(seen, called, **by))
    close(result.sensitivity, metrics.recall_score(seen, called, **by))
    close(result.specificity, metrics.recall_score(seen, called, pos_label=0, **by))
    close(result.precision, metrics.precision_score(seen, called, **by))
    close(result.f1, metrics.f1_score(seen, called, **by))
    shares = metrics.confusion_matrix(seen, called, normalize="all", **by)
    close(result.confusion, shares * len(row))
    prior = ((train * w) @ y / (train @ w))[split]
    close(result.baseline_log_loss, metrics.log_loss(seen, prior, **by))
    close(result.baseline_error_rate, np.average((prior > 0.5) != seen, weights=w[row]))
    losses = -np.log(np.where(y, fitted, 1 - fitted))
    close(result.splits["train_log_loss"], np.average(losses, 1, train * w))
    close(result.splits["validation_log_loss"], np.average(losses, 1, test * w))
    close(result.stability()["mean"], np.mean([fit.params for fit in fits], axis=0))
    if scheme == "loo":
        assert np.isnan(result.auc)
    else:
        pairs = (split[:, None] == split) * np.outer(seen * w[row], (1 - seen) * w[row])
        close(result.auc, np.average(p[:, None] > p, weights=pairs))


@weighted
def test_leave_pair_out_auc_is_the_share_of_pairs_put_in_order(make, weights):
    data = make(16, seed=2)
    x, y, w = arrays("x3", data, weights)
    pairs = [list(pair) for pair in product(np.flatnonzero(y), np.flatnonzero(1 - y))]
    held = np.array([refit(x, y, w, ~data.index.isin(pair)).predict(x[pair]) for pair in pairs])
    expected = np.average(held[:, 0] > held[:, 1], weights=w[pairs].prod(axis=1))
    close(cv_logit("yes ~ x3", data, LeavePairOut(), weights=weights).auc, expected)


@weighted
@links
def test_an_unseen_level_is_averaged_on_the_link_scale(data, link, weights):
    train = (data.fold != data.fold[7]).to_numpy()
    design = patsy.dmatrix("rare * x1", data[train])
    w = arrays("1", data, weights)[2][train]
    fit = sm.GLM(data.yes[train], design, FAMILIES[link], var_weights=w).fit(**TIGHT)
    under_each = patsy.dmatrix(design.design_info, data[train].assign(x1=data.x1[7])) @ fit.params
    expected = FAMILIES[link].link.inverse(np.average(under_each, weights=w))
    options = {"link": link, "weights": weights}
    close(cv_logit("yes ~ rare * x1", data, "fold", **options).predictions[7], expected)
    close(cv_logit("yes ~ rare * x1", data[train], **options).predict(data[7:8]), [expected])


@weighted
@links
def test_fit_behaves_as_a_plain_glm_fit(data, link, weights):
    formula, new = "yes ~ x1 + np.exp(x2) + g", data.iloc[10:20]
    w = data.w / data.w.mean() if weights else None  # the scale of weights must not matter
    plain = smf.glm(formula, data, family=FAMILIES[link], var_weights=w).fit(**TIGHT)
    if weights:  # which are sampling weights, so the errors are robust
        influence = plain.model.score_obs(plain.params) @ plain.normalized_cov_params.to_numpy()
        plain._results.cov_params_default = influence.T @ influence * len(data) / plain.df_resid

    result = cv_logit(formula, data, link=link, weights=weights)

    fit = result.fit
    for name in ("params", "bse", "pvalues", "fittedvalues", "resid_deviance", "resid_pearson"):
        close(getattr(fit, name), getattr(plain, name))
    for name in ("nobs", "df_model", "df_resid", "deviance", "null_deviance", "llf", "aic"):
        close(getattr(fit, name), getattr(plain, name))
    assert str(fit.summary().tables[1]) == str(plain.summary().tables[1])
    close(result.predict(new), plain.predict(new))
    for use in (
        lambda f: f.predict(new),
        lambda f: f.get_prediction(new).summary_frame(),
        lambda f: f.wald_test_terms(scalar=True).table,
        lambda f: f.get_influence().hat_matrix_diag,
        lambda f: f.model.fit(cov_type="HC0", **TIGHT).bse,
    ):
        close(use(fit), use(plain))


@links
def test_splits_far_from_the_fit_to_all_rows_equal_their_refits(make, link):
    data = make(200)
    data.loc[data.fold == data.fold[0], "x1"] *= -6
    x, y, w = arrays("x1 + x2", data, None)
    expected = [
        refit(x, y, w, train, link).predict(x[test]) for train, test in leaving_out(data.fold)
    ]

    result = cv_logit("yes ~ x1 + x2", data, "fold", link=link)

    close(result.predictions[np.argsort(data.fold, kind="stable")], np.concatenate(expected))


def test_a_training_set_that_one_long_step_flattens_is_found_separated():
    # Level b has one yes in 61 rows, and fold 0 takes all its noes.
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"yes": rng.integers(2, size=400), "b": 0, "fold": np.arange(400) % 4})
    rare = pd.DataFrame({"yes": [1] + [0] * 60, "b": 1, "fold": [1] + [0] * 60})

    result = cv_logit("yes ~ b", pd.concat([data, rare], ignore_index=True), "fold")

    assert ["separat" in status for status in result.splits["status"]] == [True, True, False, False]


def test_many_rows_give_the_refits_in_several_chunks():
    rng = np.random.default_rng(1)
    data = pd.DataFrame(rng.normal(size=(40_000, 2)), columns=["x1", "x2"])
    data = data.assign(yes=data.x1 > rng.logistic(size=len(data)), fold=data.index % 3)
    x, y, w = arrays("x1 + x2", data, None)
    expected = [refit(x, y * 1.0, w, train).params for train, _ in leaving_out(data.fold)]

    result = cv_logit("yes ~ x1 + x2", data, "fold")

    close(result.params, refit(x, y * 1.0, w, w > 0).params)
    close(result.predictions, 1 / (1 + np.exp(-np.vecdot(x, np.array(expected)[data.fold]))))


@pytest.mark.parametrize("code", [999_999, 99_999_999, 99_999_999_999])
@pytest.mark.parametrize("seed", range(4))
def test_a_huge_value_that_is_well_predicted_changes_no_other_prediction(make, seed, code):
    # At any positive slope such a row has a likelihood of 1, so the fits are those without it.
    data = make(200, seed)
    data.loc[5, ["x1", "yes"]] = code, 1
    rest = data.drop(index=5)
    x, y, w = arrays("x1 + x2", rest, None)
    fitted = np.array([refit(x, y, w, train).predict(x) for train, _ in leaving_out(rest.fold)])

    result = cv_logit("yes ~ x1 + x2", data, "fold")

    close(result.predictions.drop(index=5), fitted[rest.fold, np.arange(len(rest))])
    close(result.params, refit(x, y, w, w > 0).params)


@pytest.mark.parametrize("engine", ["fast", "statsmodels"])
@pytest.mark.parametrize("alphas", [[1e6], [1e9, 1e6]])
def test_a_separating_unpenalised_term_gets_half_a_failure(data, alphas, engine):
    data["z"] = (data.yes * (data.index < 30)).astype(float)
    options = {"penalty": "lasso", "unpenalized": ["z"], "alphas": alphas, "engine": engine}
    params = cv_logit("yes ~ z + x1", data, "fold", **options).params
    assert params["Intercept"] + params["z"] == pytest.approx(np.log(2 * data.z.sum() + 1))
