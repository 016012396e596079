"""Information criteria and the plug-in penalty, against plain numpy on each training set."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy.stats import norm
from sklearn.linear_model import ElasticNet, Lasso, LogisticRegression

from regcv import RegcvError, cv_elastic_net, cv_glm, cv_lasso, cv_logit, cv_ols, cv_ridge
from regcv.model.selectors import Plugin

NAMES = list("abcdefh")
FORMULA = "y ~ " + " + ".join(NAMES)


def partialled(train, free, w):
    """The regressors and response less the free columns, and the scale of the regressors."""
    z, root = train[[*NAMES, "y"]].to_numpy(), np.sqrt(w)[:, None]
    rest = z - free @ np.linalg.lstsq(free * root, z * root)[0]
    sd = np.sqrt(np.cov(z[:, :-1].T, aweights=w, ddof=0).diagonal())
    return rest[:, :-1], rest[:, -1], sd


def parts(train, options):
    w = train["w"].to_numpy() if "weights" in options else np.ones(len(train))
    free = pd.get_dummies(train["unit"] if "absorb" in options else 0 * train["unit"], dtype=float)
    if "unpenalized" in options:
        free = free.join(train["year"])
    return w / w.mean(), free.to_numpy()


def ols(x, y, w, support):
    slopes, root = np.zeros(x.shape[1]), np.sqrt(w)
    slopes[support] = np.linalg.lstsq(x[:, support] * root[:, None], y * root)[0]
    return slopes


def charge(rule, df, n, p):
    xi = np.clip(1 - np.log(n) / (2 * np.log(p)), 0, 1)
    each = {"aic": 2, "aicc": 2 * n / (n - df), "bic": np.log(n)}
    return df * each.get(rule, np.log(n) + 2 * xi * np.log(p))


def by_criterion(train, rule, ratio, options, size=12):
    w, free = parts(train, options)
    x, y, sd = partialled(train, free, w)
    x, n, found = x / sd, len(y), []
    gram = (x.T * w) @ x / n
    if ratio:
        alphas = np.abs((w * y) @ x / n).max() / ratio * np.geomspace(1, 1e-4, size)
    else:
        alphas = 100 * np.trace(gram) * np.geomspace(1, 1e-8, size)
    for alpha in alphas:
        if ratio:
            model = ElasticNet(alpha, l1_ratio=ratio, fit_intercept=False, tol=1e-13)
            b = model.fit(x, y, sample_weight=w).coef_
        else:
            b = np.linalg.solve(gram + alpha * np.eye(len(gram)), (w * y) @ x / n)
        on = np.abs(b) > 1e-12
        own = gram[on][:, on]
        df = np.trace(own @ np.linalg.inv(own + alpha * (1 - ratio) * np.eye(on.sum())))
        if options.get("post"):
            b, df = ols(x, y, w, on), on.sum()
        value = n * np.log(w @ (y - x @ b) ** 2 / n) + charge(rule, df + free.shape[1], n, 7)
        found.append((round(value, 8), -alpha, b / sd))
    _, alpha, slopes = min(found, key=lambda entry: entry[:2])
    return -alpha, slopes


def by_plugin(train, plugin, options):
    w, free = parts(train, options)
    x, y, _ = partialled(train, free, w)
    n, p = x.shape
    clusters = options.get("cluster", options.get("absorb")) if plugin.robust else None
    labels = train[clusters].to_numpy() if clusters else np.arange(n)
    gamma = plugin.gamma or 0.1 / np.log(len(set(labels)))
    level = plugin.c * norm.ppf(1 - gamma / (2 * p)) / np.sqrt(n)
    sd = np.sqrt(w @ x**2 / n)
    support, seen = np.isin(range(p), np.argsort(-np.abs((w * y) @ x) / sd)[:5]), []
    while list(support) not in seen:
        seen.append(list(support))
        e = y - x @ ols(x, y, w, support)
        sums = pd.DataFrame(x * (w * e)[:, None]).groupby(labels).sum().to_numpy()
        sigma = np.sqrt(w @ e**2 / n)
        loadings = np.sqrt((sums**2).sum(axis=0) / n) if plugin.robust else sd * sigma
        model = Lasso(level, fit_intercept=False, tol=1e-13).fit(x / loadings, y, sample_weight=w)
        support = model.coef_ != 0
    return level * sigma, ols(x, y, w, support) if options.get("post") else model.coef_ / loadings


def check(result, panel, options, reference):
    alpha, slopes = reference(panel)
    assert result.alpha == pytest.approx(alpha, rel=1e-9)
    np.testing.assert_allclose(result.params[NAMES], slopes, atol=1e-8)
    (w, free), predictions, alphas = parts(panel, options), np.empty(len(panel)), []
    for fold in range(4):
        train = (panel["fold"] != fold).to_numpy()
        alpha, slopes = reference(panel[train])
        part, root = panel[NAMES].to_numpy() @ slopes, np.sqrt(w[train])
        rest = (panel["y"].to_numpy() - part)[train]
        others = np.linalg.lstsq(free[train] * root[:, None], rest * root)[0]
        predictions[~train] = (part + free @ others)[~train]
        alphas.append(alpha)
    np.testing.assert_allclose(result.predictions, predictions, atol=1e-7)
    np.testing.assert_allclose(result.nested().splits["alpha"], alphas, rtol=1e-9)
    assert result.mse == pytest.approx(np.average((panel["y"] - predictions) ** 2, weights=w))


def formula_for(options):
    return FORMULA + " + year" * ("unpenalized" in options)


@pytest.mark.parametrize(
    ("rule", "ratio", "options"),
    [
        ("aic", 1, {}),
        ("bic", 1, {"weights": "w", "post": True}),
        ("ebic", 1, {"unpenalized": ["year"]}),
        ("aicc", 1, {"absorb": "unit", "weights": "w"}),
        ("bic", 0.4, {"absorb": "unit"}),
        ("aic", 0, {"weights": "w", "unpenalized": ["year"]}),
    ],
)
def test_a_criterion_chooses_on_each_training_set(panel, rule, ratio, options):
    result = cv_elastic_net(
        formula_for(options), panel, "fold", rule=rule, l1_ratio=ratio, alphas=12, **options
    )
    check(result, panel, options, lambda train: by_criterion(train, rule, ratio, options))


@pytest.mark.parametrize(
    ("plugin", "options"),
    [
        (Plugin(), {}),
        (Plugin(robust=False), {"weights": "w", "absorb": "unit"}),
        (Plugin(c=0.5, gamma=0.2), {"weights": "w", "unpenalized": ["year"], "post": True}),
        (Plugin(), {"cluster": "unit", "weights": "w"}),
        (Plugin(), {"absorb": "unit", "unpenalized": ["year"]}),
    ],
)
def test_the_plugin_penalty_is_worked_out_on_each_training_set(panel, plugin, options):
    result = cv_lasso(formula_for(options), panel, "fold", rule=plugin, **options)
    assert 0 < len(result.selected) < 8
    check(result, panel, options, lambda train: by_plugin(train, plugin, options))


def test_a_logit_is_chosen_by_its_deviance(panel):
    x, y, alphas = panel[NAMES], panel["yes"], [0.2, 0.05, 0.02, 0.001]
    x, expected = (x - x.mean()) / x.std(ddof=0), []
    for alpha in alphas:
        model = LogisticRegression(C=1 / (240 * alpha), l1_ratio=1, solver="saga", tol=1e-10)
        eta = model.set_params(max_iter=5000).fit(x, y).decision_function(x)
        deviance = 2 * (np.logaddexp(0, eta) - y * eta).sum()
        expected.append(deviance + np.log(240) * (1 + np.count_nonzero(model.coef_)))
    formula = FORMULA.replace("y ~", "yes ~")
    result = cv_logit(formula, panel, "fold", penalty="lasso", alphas=alphas, rule="bic")
    np.testing.assert_allclose(result.path["bic"].iloc[1:], expected[1:], rtol=1e-7)
    assert result.alpha == alphas[np.argmin(expected)]


def test_a_ridge_logit_counts_the_trace_of_its_hat_matrix(panel):
    x, y, expected = panel[NAMES], panel["yes"], []
    x = (x - x.mean()) / x.std(ddof=0)
    for alpha in (1.0, 0.01):
        eta = LogisticRegression(C=1 / (240 * alpha), tol=1e-12).fit(x, y).decision_function(x)
        z = sm.add_constant(x).to_numpy()
        hessian = (z.T / (2 + 2 * np.cosh(eta))) @ z / 240
        df = np.trace(np.linalg.solve(hessian + alpha * np.diag([0] + [1] * 7), hessian))
        expected.append(2 * (np.logaddexp(0, eta) - y * eta).sum() + 2 * df)
    formula = FORMULA.replace("y ~", "yes ~")
    result = cv_logit(formula, panel, "fold", penalty="ridge", alphas=[1, 0.01], rule="aic")
    np.testing.assert_allclose(result.path["aic"], expected, rtol=1e-6)


@pytest.mark.parametrize("rule", ["aic", "bic"])
def test_skipping_traces_does_not_change_the_choice(panel, rule):
    formula = "y ~ (a + b + c + e + f + h) ** 2"
    result = cv_elastic_net(formula, panel, "fold", l1_ratio=0.1, rule=rule)
    assert result.alpha == pytest.approx(result.path[rule].idxmin())


@pytest.mark.parametrize(
    ("response", "family", "counts"),
    [
        ("np.round(np.exp(y / 3))", "poisson", True),
        ("np.exp(y / 3)", "poisson", False),
        ("np.exp(y / 3)", "gamma", False),
        ("I(hits / trials)", "binomial", True),
    ],
)
def test_a_deviance_is_taken_as_it_is_only_for_counts(panel, response, family, counts):
    frame = panel.assign(trials=3 + panel["fold"], hits=panel["yes"] + (panel["y"] > 0))
    weights = frame["trials"] if family == "binomial" else None
    formula, options = f"{response} ~ a + b + c", {"alphas": [0], "rule": "aic"}
    result = cv_glm(formula, frame, 2, family=family, penalty="lasso", weights=weights, **options)
    kinds = sm.families
    kind = {"poisson": kinds.Poisson(), "gamma": kinds.Gamma(kinds.links.Log())}
    kind = kind.get(family, kinds.Binomial())
    deviance = sm.GLM.from_formula(formula, frame, family=kind, var_weights=weights).fit().deviance
    measure = deviance if counts else 240 * np.log(deviance / 240)
    assert result.path["aic"].item() == pytest.approx(measure + 2 * 4)


@pytest.mark.parametrize("rule", ["bic", "plugin", "logit"])
def test_a_validation_row_has_no_say_in_its_own_prediction(panel, rule):
    def predictions(frame):
        if rule != "logit":
            return cv_lasso(FORMULA, frame, "fold", rule=rule).predictions
        formula = FORMULA.replace("y ~", "yes ~")
        return cv_logit(formula, frame, "fold", penalty="lasso", rule="aic", alphas=20).predictions

    held = panel["fold"] == 0
    changed = panel.assign(y=panel["y"] + 9 * held * panel["h"], yes=panel["yes"] ^ held)
    np.testing.assert_allclose(predictions(changed)[held], predictions(panel)[held], atol=1e-7)


@pytest.mark.parametrize("rule", ["aic", "plugin"])
def test_units_and_row_order_do_not_matter(panel, rule):
    other = panel.assign(y=1e4 * panel["y"], b=panel["b"] / 1e3 + 50).sample(frac=1, random_state=1)
    first, second = (cv_lasso(FORMULA, frame, "fold", rule=rule) for frame in (panel, other))
    assert second.mse == pytest.approx(1e8 * first.mse)
    assert second.selected == first.selected


def test_the_grid_of_a_criterion_goes_on_past_one_dominant_effect(panel):
    strong = panel.assign(y=panel["y"] + 1e5 * panel["h"])
    assert {"a", "b", "c", "h"} <= set(cv_lasso(FORMULA, strong, "fold", rule="bic").selected)


def test_wide_data_finds_a_few_strong_effects():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(80, 150))).add_prefix("x")
    frame["y"] = 2 * frame["x3"] - 2 * frame["x77"] + rng.normal(size=80)
    assert cv_lasso("y ~ .", frame, 3, rule="plugin").selected == ["x3", "x77"]
    assert cv_lasso("y ~ .", frame, 3, rule="ebic", post=True).selected == ["x3", "x77"]
    assert any("nearly exact" in note for note in cv_lasso("y ~ .", frame, 3, rule="aic").notes)


@pytest.mark.parametrize(
    ("choice", "arguments"),
    [("1se", {"rule": "1se"}), ("bic", {"rule": "bic"}), (0.05, {"alphas": [0.05]})],
)
def test_at_equals_a_new_call(panel, choice, arguments):
    moved = cv_lasso(FORMULA, panel, "fold", weights="w").at(choice)
    fresh = cv_lasso(FORMULA, panel, "fold", weights="w", **arguments)
    assert (moved.alpha, moved.mse) == pytest.approx((fresh.alpha, fresh.mse))
    assert moved.nested(3).mse == pytest.approx(fresh.nested(3).mse)
    np.testing.assert_allclose(moved.params, fresh.params, atol=1e-10)
    assert moved._validation.job.call == fresh._validation.job.call


def test_each_rule_s_choice_is_that_of_its_own_call(panel):
    found = cv_lasso(FORMULA, panel, "fold")._validation.selection.choices_by_rule()
    assert [rule.name for rule in found] == ["min", "1se", "aic", "aicc", "bic", "ebic", "plugin"]
    for rule, (alpha, slopes) in found.items():
        own = cv_lasso(FORMULA, panel, "fold", rule=rule.name)
        assert (alpha, slopes) == pytest.approx((own.alpha, len(own.selected)))


def test_the_selected_formula_fits_the_post_lasso(panel):
    frame = panel.rename(columns={"a": "a 1"})
    formula = 'np.exp(y / 9) ~ Q("a 1") + b + f + h + year + offset(c / 50)'
    result = cv_lasso(formula, frame, "fold", rule="bic", post=True, unpenalized=["year"])
    again = cv_ols(result.selected_formula, frame, "fold")
    assert "f" not in again.params
    np.testing.assert_allclose(again.params, result.params[again.params.index])
    assert result.at(100.0).selected_formula == "np.exp(y / 9) ~ year + offset(c / 50)"
    assert cv_lasso(FORMULA, panel, alphas=[9.0]).selected_formula == "y ~ 1"


def test_an_interval_needs_no_nesting(panel):
    result = cv_lasso(FORMULA, panel, rule="bic")
    low, high = result.conf_int()
    assert low < result.mse == result.nested().mse < high
    assert not result._validation.selection.search.is_cross_validated


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda d: cv_ridge(FORMULA, d, rule="plugin"), "plain lasso"),
        (lambda d: cv_lasso(FORMULA, d, rule="plugin", alphas=[0.1]), "its own penalty"),
        (lambda d: cv_logit("yes ~ a", d, penalty="lasso", rule="plugin"), "least squares"),
        (lambda d: cv_elastic_net(FORMULA, d, rule="bic", l1_ratio=[0.5, 1]), "one l1_ratio"),
        (lambda d: cv_lasso(FORMULA, d, rule="BIC"), "rule must be"),
        (lambda d: cv_lasso(FORMULA, d).at(-1), "finite number from 0"),
        (lambda d: Plugin(c=0), "c must be"),
        (lambda d: Plugin(gamma=2), "gamma must be"),
    ],
)
def test_bad_input_is_refused(panel, call, message):
    with pytest.raises(RegcvError, match=message):
        call(panel)
