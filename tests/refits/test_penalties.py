"""Penalised calls against coordinate descent in numpy, refitted from nothing in every split."""

import numpy as np
import pandas as pd
import patsy
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy.special import expit
from scipy.stats import norm

from regcv import Holdout, Rolling, cv_elastic_net, cv_lasso, cv_logit, cv_ridge

pytestmark = pytest.mark.filterwarnings("ignore::regcv.RegcvWarning")
weighted = pytest.mark.parametrize("weights", [None, "w"])

TERMS = "g + x1 + x2 + x3"  # in patsy's order: Intercept, g[T.b], g[T.c], x1, x2, x3
ALPHAS = np.array([0.9, 0.3, 0.15, 0.05, 0.01])
ONES = np.array([0.0, 1, 1, 1, 1, 1])


def close(actual, expected):
    assert_allclose(np.asarray(actual, float), expected, rtol=1e-8, atol=1e-10)


def arrays(data, weights, terms=TERMS, response="y"):
    w = data[weights].to_numpy() if weights else np.ones(len(data))
    return np.asarray(patsy.dmatrix(terms, data)), data[response].to_numpy(), w


def sd(x, w):
    return np.sqrt(np.average((x - np.average(x, 0, w)) ** 2, 0, w))


def least_squares(x, y, w):
    return np.linalg.lstsq(x * np.sqrt(w)[:, None], (y.T * np.sqrt(w)).T)[0]


def descend(x, y, w, l1, l2):
    """Minimise Σ w (y - x b)² / 2 + Σ l1 |b| + Σ l2 b² / 2."""
    free, b = l1 + l2 == 0, np.zeros(x.shape[1])
    z = x[:, ~free] - x[:, free] @ least_squares(x[:, free], x[:, ~free], w)
    gram, cross, l1, l2 = z.T * w @ z, z.T * w @ y, l1[~free], l2[~free]
    slopes, before = np.zeros(len(gram)), np.inf
    while np.abs(slopes - before).max() > 1e-13:
        before = slopes.copy()
        for j, row in enumerate(gram):
            pull = cross[j] - row @ slopes + row[j] * slopes[j]
            slopes[j] = np.sign(pull) * max(abs(pull) - l1[j], 0) / (row[j] + l2[j])
    b[~free] = slopes
    b[free] = least_squares(x[:, free], y - x @ b, w)
    return b


def solve(x, y, w, alpha, v=ONES, l1_ratio=1.0, standardize=True, post=False, adaptive=False):
    scale = sd(x, w) if standardize else np.ones(len(v))
    if adaptive:
        v = v / np.where(v > 0, np.abs(least_squares(x, y, w) * scale), 1)
    l1, l2 = alpha * v * l1_ratio * scale, alpha * v * (1 - l1_ratio) * scale**2
    b = descend(x, y, w / w.sum(), l1, l2)
    if post:
        b[b != 0] = least_squares(x[:, b != 0], y, w)
    return b


def leaving_out(labels, among=True):
    labels = np.asarray(labels)
    held = [(labels == label) & among for label in np.unique(labels)]
    return [(~test & among, test) for test in held if test.any()]


def curve(x, y, w, splits, alphas=ALPHAS, **options):
    """glmnet's cvm and cvsd, and the (splits, alphas, columns) coefficients."""
    paths = np.array([[solve(x[t], y[t], w[t], a, **options) for a in alphas] for t, _ in splits])
    held = np.array([w * test for _, test in splits])
    means = np.einsum("sai,si->sa", (y - paths @ x.T) ** 2, held) / held.sum(axis=1)[:, None]
    mse = np.average(means, 0, held.sum(axis=1))
    return (
        mse,
        np.sqrt(np.average((means - mse) ** 2, 0, held.sum(axis=1)) / (len(held) - 1)),
        paths,
    )


def choice(mse, se, rule):
    best = mse.argmin()
    return best if rule == "min" else np.argmax(mse <= mse[best] + se[best])


CONTROLS = {"unpenalized": ["g"], "penalty_weights": {"x2": 2.5}}
CONTROLS_V = np.array([0, 0, 0, 1, 2.5, 1])


@weighted
@pytest.mark.parametrize("controls", [False, True])
@pytest.mark.parametrize(
    "options",
    [
        {"l1_ratio": 1.0},
        {"l1_ratio": 0.4},
        {"l1_ratio": 0.0},
        {"l1_ratio": 0.4, "standardize": False},
        {"l1_ratio": 1.0, "post": True},
        {"l1_ratio": 1.0, "adaptive": True},
        {"l1_ratio": 0.4, "adaptive": True, "post": True, "standardize": False},
    ],
    ids=str,
)
def test_the_curve_and_the_chosen_fit_equal_those_of_refits(data, options, controls, weights):
    data["x1"] = 100 + 3 * data.x1
    (x, y, w), splits = arrays(data, weights), leaving_out(data.fold)
    v, named = (CONTROLS_V, CONTROLS) if controls else (ONES, {})
    mse, se, paths = curve(x, y, w, splits, v=v, **options)
    whole = np.array([solve(x, y, w, alpha, v, **options) for alpha in ALPHAS])

    result = cv_elastic_net(
        f"y ~ {TERMS}", data, "fold", alphas=ALPHAS, rule="1se", weights=weights, **options, **named
    )

    close(result.path["mse"], mse)
    close(result.path["se"], se)
    close(result.coef_path, whole)
    chosen = choice(mse.round(12), se, "1se")
    assert result.alpha_min == ALPHAS[choice(mse.round(12), se, "min")]
    assert result.alpha == result.alpha_1se == ALPHAS[chosen]
    close([result.mse, result.se], [mse[chosen], se[chosen]])
    close(result.params, whole[chosen])
    close(result.predict(data), x @ whole[chosen])
    close(result.predictions, np.vecdot(x, paths[data.fold, chosen]))
    close(result.stability()["mean"], paths[:, chosen].mean(axis=0))
    close(result.stability()["selection_rate"], (paths[:, chosen] != 0).mean(axis=0))
    assert result.selected == list(result.params.index[whole[chosen] != 0][1:])


def test_a_list_of_ratios_keeps_the_one_with_the_least_error(data):
    (x, y, w), ratios = arrays(data, None), [0.1, 0.6, 1.0]
    curves = np.array([curve(x, y, w, leaving_out(data.fold), l1_ratio=r)[0] for r in ratios])
    result = cv_elastic_net(f"y ~ {TERMS}", data, "fold", alphas=ALPHAS, l1_ratio=ratios)
    best = curves.min(axis=1).argmin()
    assert result.l1_ratio == ratios[best]
    close(result.path["mse"], curves[best])


@weighted
@pytest.mark.parametrize("columns", [4, 45])
def test_ridge_leave_one_out_standardises_without_the_row(columns, weights):
    rng = np.random.default_rng(1)
    x = rng.lognormal(size=(25, columns))
    data = pd.DataFrame(x).add_prefix("x").assign(y=x[:, 0] + rng.normal(size=25))
    y, w = data.y.to_numpy(), rng.uniform(0.5, 2, 25) if weights else np.ones(25)
    errors = np.empty((25, len(ALPHAS)))
    for train, test in leaving_out(data.index):
        share = w[train] / w[train].sum()
        z, r = (x - share @ x[train]) / sd(x[train], share), y - share @ y[train]
        gram, cross = z[train].T * share @ z[train], z[train].T * share @ r[train]
        path = np.array([np.linalg.solve(gram + a * np.eye(columns), cross) for a in ALPHAS])
        errors[test] = r[test] - z[test] @ path.T
    result = cv_ridge("y ~ .", data, "loo", alphas=ALPHAS, weights=w if weights else None)
    close(result.path["mse"], np.average(errors**2, 0, w))
    close(result.predictions, y - errors[:, np.average(errors**2, 0, w).argmin()])


@pytest.mark.parametrize("l1_ratio", [1.0, 0.3, 0.0])
@pytest.mark.parametrize("link", [None, "logit", "probit"])
@pytest.mark.parametrize(("n", "p"), [(80, 12), (30, 70)])
def test_the_whole_path_meets_the_optimality_conditions(n, p, link, l1_ratio):
    rng = np.random.default_rng(2)
    x = (rng.normal(size=(n, p)) + 2 * rng.normal(size=(n, 1))) * rng.lognormal(size=p) + 5
    w = rng.uniform(0.5, 2, n)
    y = (x[:, 1] - 5) / x[:, 1].std() + rng.normal(size=n)
    y = (y > 0).astype(float) if link else y
    data = pd.DataFrame(x).add_prefix("x").assign(y=y)
    options = {"l1_ratio": l1_ratio, "weights": w, "alphas": 20, "unpenalized": ["x0"]}
    options["penalty_weights"] = {"x2": 3.0}
    if link:
        path = cv_logit("y ~ .", data, 3, link=link, penalty="elastic_net", **options).coef_path
    else:
        path = cv_elastic_net("y ~ .", data, 3, **options).coef_path

    slopes, sign = path.to_numpy()[:, 1:], 2 * y - 1
    index = path.to_numpy()[:, :1] + slopes @ x.T
    if link == "probit":
        residuals = sign * np.exp(norm.logpdf(index) - norm.logcdf(sign * index))
    else:
        residuals = y - (expit(index) if link else index)
    z, b = (x - np.average(x, 0, w)) / sd(x, w), slopes * sd(x, w)
    penalty = np.outer(path.index, np.r_[0, 1, 3, np.ones(p - 3)])
    pull = residuals * w / w.sum() @ z - penalty * (1 - l1_ratio) * b
    bound = penalty * l1_ratio
    assert np.abs(residuals @ w / w.sum()).max() < 1e-8
    assert np.where(b == 0, np.abs(pull) - bound, np.abs(pull - bound * np.sign(b))).max() < 1e-8


@weighted
@pytest.mark.parametrize("post", [False, True])
def test_lasso_logit_equals_reweighted_refits(data, post, weights):
    (x, y, w), alphas = arrays(data, weights, response="yes"), [0.08, 0.02]
    losses = np.empty((len(data), 2))
    for train, test in leaving_out(data.fold):
        z, share, b = x[train], w[train] / w[train].sum(), np.zeros(6)
        for i, alpha in enumerate(alphas):
            for _ in range(7):
                p = expit(z @ b)
                working = z @ b + (y[train] - p) / (p * (1 - p))
                l1 = alpha * CONTROLS_V * sd(z, share)
                b = descend(z, working, share * p * (1 - p), l1, 0 * l1)
            if post:
                model = sm.GLM(y[train], z[:, b != 0], sm.families.Binomial(), var_weights=w[train])
                b[b != 0] = model.fit(tol=1e-12).params
            losses[test, i] = np.logaddexp(0, (1 - 2 * y[test]) * (x[test] @ b))
    options = {"alphas": alphas, "weights": weights, "post": post, **CONTROLS}
    result = cv_logit(f"yes ~ {TERMS}", data, "fold", penalty="lasso", **options)
    close(result.path["log_loss"], np.average(losses, 0, w))


@pytest.mark.parametrize(
    ("how", "weights"),
    [
        ({"l1_ratio": 1.0}, None),
        ({"l1_ratio": 0.0}, "w"),
        ({"l1_ratio": 0.5, "adaptive": True, "post": True}, "w"),
    ],
    ids=str,
)
@pytest.mark.parametrize("scheme", ["folds", "groups", "rolling"])
def test_absorb_equals_unpenalised_dummies(data, scheme, how, weights):
    data.loc[:2, "firm"] = [100, 101, 102]  # singletons
    options, splits = {
        "folds": ({"cv": "fold"}, leaving_out(data.fold)),
        "groups": ({"cv": "loo", "groups": "firm"}, leaving_out(data.firm)),
        "rolling": (
            {"cv": Rolling("year")},
            [(data.year < year, data.year == year) for year in range(2004, 2009)],
        ),
    }[scheme]
    x, y, w = arrays(data, weights, "0 + x1 + x2 + x3")
    alphas = ALPHAS[1:4]

    def fitted(train):
        dummies = (data.firm.to_numpy()[:, None] == np.unique(data.firm[train])).astype(float)
        dummies[~dummies.any(axis=1)] = np.average(dummies[train], 0, w[train])
        z, v = np.hstack([x, dummies]), np.r_[1, 1, 1, np.zeros(dummies.shape[1])]
        return np.array([z @ solve(z[train], y[train], w[train], a, v, **how) for a in alphas])

    squares = sum((y - fitted(train)) ** 2 @ (w * test) for train, test in splits)
    options |= {"absorb": "firm", "alphas": alphas, "weights": weights, **how}
    result = cv_elastic_net("y ~ x1 + x2 + x3", data, **options)
    close(result.path["mse"], squares / sum(w[test].sum() for _, test in splits))
    close(result.predict(data), fitted(np.full(len(data), True))[squares.argmin()])


@weighted
@pytest.mark.parametrize("factor", ["rare", "C(rare, Treatment('alone'))"])
def test_an_unseen_level_gets_the_average_of_the_penalised_predictions(data, factor, weights):
    terms, train = f"{factor} * x1", (data.fold != data.fold[7]).to_numpy()
    design = patsy.dmatrix(terms, data)
    x, y, w = arrays(data[train], weights, design.design_info)
    live = x.any(axis=0)
    b = solve(x[:, live], y, w, 0.03, np.r_[0, np.ones(live.sum() - 1)], l1_ratio=0.9)
    under_each = patsy.dmatrix(design.design_info, data[train].assign(x1=data.x1[7]))[:, live] @ b
    options = {"alphas": [0.03], "l1_ratio": 0.9, "weights": weights}
    result = cv_elastic_net(f"y ~ {terms}", data, "fold", **options)
    close(result.predictions[7], np.average(under_each, weights=w))
    if factor == "rare":
        without = cv_elastic_net(f"y ~ {terms}", data[train], **options)
        close(without.predict(data[7:8]), [np.average(under_each, weights=w)])


@pytest.mark.parametrize(("rule", "weights"), [("min", None), ("1se", "w")])
@pytest.mark.parametrize("scheme", ["own folds", "other folds", "holdout", "rolling"])
def test_nested_equals_a_loop_within_a_loop(data, scheme, rule, weights):
    x, y, w = arrays(data, weights)
    year, cv = data.year.to_numpy(), "fold"
    data["late"] = year > 2006
    if scheme == "rolling":
        cv, outer = Rolling("year", initial=6), None
        splits = [(year < t, year == t) for t in (2006, 2007, 2008)]
    else:
        outer, splits = {
            "own folds": (None, leaving_out(data.fold)),
            "other folds": (year % 3, leaving_out(year % 3)),
            "holdout": (Holdout("late"), [(year <= 2006, year > 2006)]),
        }[scheme]
    chosen, predictions = [], np.full(len(data), np.nan)
    for train, test in splits:
        inner = leaving_out(data.fold, train)
        if scheme == "rolling":  # every forecast already checked, from half the first training set
            inner = [(year < t, year == t) for t in range(2003, year[test][0])]
        chosen.append(ALPHAS[choice(*curve(x, y, w, inner)[:2], rule)])
        predictions[test] = x[test] @ solve(x[train], y[train], w[train], chosen[-1])

    tuned = cv_lasso(f"y ~ {TERMS}", data, cv, alphas=ALPHAS, rule=rule, weights=weights)
    result = tuned.nested(outer)

    close(result.splits["alpha"], chosen)
    close(result.predictions, predictions)
    held = ~np.isnan(predictions)
    close(result.mse, np.average((y - predictions)[held] ** 2, weights=w[held]))


@pytest.mark.parametrize(
    ("terms", "options"),
    [
        (TERMS, {}),
        (TERMS, {"adaptive": True, "post": True, "weights": "w"}),
        (TERMS, {"absorb": "firm", "l1_ratio": [0.0, 0.5]}),
        (TERMS, {"cv": Rolling("year", initial=8)}),
        ("bs(x1, df=4) + center(x2):x3", {}),
    ],
    ids=str,
)
def test_nested_learns_nothing_from_its_test_rows(data, terms, options):
    """All test rows but one are spoilt. The penalty and that row's prediction must not move."""
    data["last"] = data.year == 2008
    witness, *others = data.index[data["last"]]
    spoilt = data.copy()
    spoilt.loc[others, ["x1", "x2", "x3", "w"]] *= 7
    spoilt.loc[data["last"], "y"] += 40
    outer = None if "cv" in options else Holdout("last")
    before, after = (
        cv_elastic_net(f"y ~ {terms}", d, **{"cv": 4, "alphas": 15} | options).nested(outer)
        for d in (data, spoilt)
    )
    assert after.mse > 10 * before.mse
    close(after.splits["alpha"], before.splits["alpha"])
    close(after.predictions[witness], before.predictions[witness])


@weighted
@pytest.mark.parametrize("l1_ratio", [1.0, 0.5])
def test_statsmodels_started_at_the_optimum_stays_there(data, l1_ratio, weights):
    x, _, w = arrays(data, weights)
    result = cv_elastic_net(f"y ~ {TERMS}", data, alphas=[0.1], l1_ratio=l1_ratio, weights=weights)
    fit, scale = result.fit, np.r_[1, sd(x, w)[1:]]
    close(fit.params, result.params)
    close(fit.predict(data[:9]), x[:9] @ result.params)
    close(fit.fittedvalues, x @ result.params)
    start = result.params.to_numpy() * scale
    model = sm.WLS(data.y.to_numpy(), x / scale, w)
    again = model.fit_regularized(alpha=0.1 * ONES, L1_wt=l1_ratio, start_params=start.copy())
    close(again.params, start)


@weighted
def test_the_post_lasso_fit_is_least_squares_on_the_selected_columns(data, weights):
    x, y, w = arrays(data, weights)
    selected = solve(x, y, w, 0.15) != 0
    assert 1 < selected.sum() < 6
    plain = sm.WLS(y, x[:, selected], w).fit()
    fit = cv_lasso(f"y ~ {TERMS}", data, alphas=[0.15], post=True, weights=weights).fit
    for name in ("params", "bse", "rsquared", "df_resid"):
        close(getattr(fit, name), getattr(plain, name))


def test_a_tall_lasso_logit_equals_its_splits_fitted_one_by_one():
    """Splits step together on shared Hessians, and their validation rows are scored in batches."""
    rng = np.random.default_rng(3)
    x = rng.normal(size=(18_000, 3))
    y, w = x[:, 0] - x[:, 1] / 9 > rng.logistic(size=len(x)), rng.uniform(0.5, 2, len(x))
    data, fold = pd.DataFrame(x).add_prefix("x").assign(y=y), np.arange(len(x)) % 3
    alphas, x = np.geomspace(0.2, 0.001, 50), np.column_stack([np.ones(len(x)), x])
    losses = np.empty((len(x), 3))
    for train, test in leaving_out(fold):
        z, share, b = x[train], w[train] / w[train].sum(), np.zeros(4)
        for i, alpha in enumerate(alphas[[5, 25, 49]]):
            for _ in range(6):
                p, l1 = expit(z @ b), alpha * ONES[:4] * sd(z, share)
                b = descend(
                    z, z @ b + (y[train] - p) / (p * (1 - p)), share * p * (1 - p), l1, 0 * l1
                )
            losses[test, i] = np.logaddexp(0, (1 - 2 * y[test]) * (x[test] @ b))
    result = cv_logit("y ~ .", data, fold, penalty="lasso", alphas=alphas, weights=w)
    close(result.path["log_loss"].iloc[[5, 25, 49]], np.average(losses, 0, w))
