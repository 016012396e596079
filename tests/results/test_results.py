import pickle
import subprocess
import sys
import tracemalloc
import warnings
from itertools import product

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula
from numpy.testing import assert_allclose

from regcv import (
    Holdout,
    KFold,
    LeavePairOut,
    RegcvError,
    RegcvWarning,
    Rolling,
    cv_elastic_net,
    cv_lasso,
    cv_logit,
    cv_ols,
    cv_ridge,
)


def test_a_result_cannot_be_changed(data):
    result = cv_lasso("y ~ x1 + x2 + x3", data, rule="1se")
    with pytest.raises(AttributeError, match="cannot be changed"):
        result.alpha = 1
    for name in ("params", "splits", "predictions", "path", "coef_path"):
        handed_out = getattr(result, name)
        before = handed_out.copy()
        handed_out.iloc[0] = handed_out.iloc[1]
        assert getattr(result, name).equals(before)


def test_the_data_is_not_changed_and_later_changes_do_not_reach_the_result(data):
    original, weights = data.copy(), data.w.to_numpy().copy()
    formula = "y ~ bs(x1, df=4) + g"
    result = cv_ols(formula, data, weights=weights)
    assert data.equals(original)
    data.loc[:, "x1"], data.loc[:, "y"], weights[:] = 0.0, 1.0, 1
    expected = cv_ols(formula, original, weights="w")
    assert_allclose(result.predictions, expected.predictions)
    assert_allclose(result.fit.predict(original), expected.predict(original))


@pytest.mark.filterwarnings("ignore::regcv.RegcvWarning")
def test_results_load_in_another_process(data, tmp_path):
    def twice(x):
        return 2 * x

    rhs = "twice(x1) + cr(x2, df=3, constraints='center') + C(g, Sum)"
    results = [
        cv_ols(f"y ~ {rhs}", data),
        cv_ridge(f"y ~ {rhs}", data),
        cv_logit(f"yes ~ {rhs}", data),
    ]
    expected = [result.fit.predict(data).sum() + result.predictions.sum() for result in results]
    (tmp_path / "saved").write_bytes(pickle.dumps((results, data)))
    script = (
        "import pickle; results, data = pickle.load(open('saved', 'rb'))\n"
        "print(*(r.predict(data).sum() + r.predictions.sum() for r in results))"
    )
    run = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True
    )
    assert_allclose(np.array(run.stdout.split(), float), expected, err_msg=run.stderr)


def test_dropped_rows_are_counted_quietly_and_keep_their_place(data):
    data.loc[[2, 5], "x1"] = data.loc[5, "y"] = np.nan
    with warnings.catch_warnings(action="error"):
        result = cv_ols("y ~ x1", data)
    assert (result.nobs, dict(result.dropped)) == (88, {"x1": 2, "y": 1})
    assert result.predictions.index.equals(data.index)
    assert np.flatnonzero(result.predictions.isna()).tolist() == [2, 5]


def test_a_note_is_warned_once_at_the_users_line(data):
    with pytest.warns(RegcvWarning, match=r"1 validation row .* rare unseen .*\(alone\)") as caught:
        result = cv_ols("y ~ rare", data)
    assert [(str(w.message), w.filename) for w in caught] == [(result.notes[0], __file__)]
    assert result.splits.status.value_counts().to_dict() == {"ok": 9, "unseen level": 1}


def test_the_route_is_recorded(data):
    assert cv_ols("y ~ x1", data).route == "moments"
    assert cv_ols("y ~ x1 + I(x1 + 1e-6 * x2)", data).route == "QR"
    assert cv_ols("y ~ x1", data, "loo").route == "leverages"
    assert cv_ols("y ~ poly(x1, 2)", data).route == "moments"
    assert cv_ols("y ~ bs(x1, df=5)", data).route == "rebuild per split"


def test_repeats_do_not_shrink_the_standard_error(data):
    once, often = (cv_ols("y ~ x1", data, KFold(10, repeats=r)).se for r in (1, 50))
    assert 0.6 * once < often < 1.6 * once


@pytest.mark.parametrize("panel", [False, True])
def test_serial_correlation_under_shuffled_folds_is_noted(panel):
    rng = np.random.default_rng(0)
    dates = pd.period_range("2000", periods=60 if panel else 120, freq="M", name="month")
    index = pd.MultiIndex.from_product([["a", "b"], dates]) if panel else dates
    noise = rng.normal(size=120)
    data = pd.DataFrame({"x": rng.normal(size=120), "y": noise.cumsum(), "z": noise}, index)
    data = data.sample(frac=1, random_state=0)
    with pytest.warns(RegcvWarning, match="serially correlated.*Rolling"):
        cv_ols("y ~ x", data)
    assert not cv_ols("z ~ x", data).notes
    assert not cv_ols("y ~ x", data, Rolling("month")).notes


@pytest.mark.parametrize("model", [cv_lasso, cv_ridge])
def test_the_default_grid_grows_until_it_brackets_the_minimum(model):
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(60, 30))).add_prefix("x")
    data["y"] = data.x0 + 3e-4 * rng.normal(size=60)
    with warnings.catch_warnings(action="ignore"):
        result = model("y ~ .", data)
    assert len(result.path) > 100
    assert result.path.index.is_monotonic_decreasing
    assert (
        result.path.index[-1] < result.alpha < result.path.index[0]
        or "unpenalised" in result.notes[0]
    )


def test_the_ends_of_the_path_are_noted(data):
    with pytest.warns(RegcvWarning, match="empty one"):
        assert cv_lasso("w ~ x3", data, rule="1se").selected == []
    with pytest.warns(RegcvWarning, match="unpenalised one"):
        cv_lasso("y ~ x1 + x2", data.assign(y=data.x1 + data.x2))
    with pytest.warns(RegcvWarning, match="smallest penalty given"):
        cv_lasso("y ~ x1 + x2", data, alphas=[0.6, 0.5])


def test_a_penalty_of_zero_is_ols(data):
    for model in (cv_lasso, cv_ridge):
        assert_allclose(model("y ~ x1 + g", data, alphas=[0]).mse, cv_ols("y ~ x1 + g", data).mse)


@pytest.mark.filterwarnings("ignore::regcv.RegcvWarning")
def test_nested_follows_the_kind_of_cv(data):
    formula = "y ~ x1 + x2 + x3"
    assert "whole groups of firm" in cv_lasso(formula, data, 5, groups="firm").nested().scheme
    assert cv_lasso(formula, data, Rolling("year")).nested().splits.index.name == "origin"
    held = cv_lasso(formula, data).nested(Holdout("test"))
    assert held.predictions.notna().equals(data.test.rename("y"))
    with pytest.raises(RegcvError, match="no complete inner split"):
        cv_lasso(formula, data, Holdout("test")).nested(Holdout("test"))


@pytest.mark.filterwarnings("ignore::regcv.RegcvWarning")
def test_nested_rolling_never_sees_the_future(data):
    future = data.assign(y=data.y.where(data.year < 2007, 100 * data.x3))
    before, after = (
        cv_lasso("y ~ x1 + x2 + x3", d, Rolling("year")).nested() for d in (data, future)
    )
    assert_allclose(after.splits.alpha.loc[:2006], before.splits.alpha.loc[:2006])
    assert_allclose(after.predictions[data.year <= 2007], before.predictions[data.year <= 2007])


def test_separation_gives_finite_predictions_and_a_note(data):
    with pytest.warns(RegcvWarning, match="Separation in 10 of 10"):
        result = cv_logit("yes ~ x1 + x2", data.assign(yes=data.x1 > 0))
    assert np.isfinite(result.log_loss)
    assert result.error_rate < 0.05


@pytest.mark.filterwarnings("ignore::regcv.RegcvWarning")
@pytest.mark.parametrize("options", [{}, {"penalty": "lasso"}, {"engine": "statsmodels"}], ids=str)
def test_a_training_set_with_one_class_is_still_scored(options, data):
    result = cv_logit("I(rare == 'alone') ~ x1", data, 3, **options)
    assert np.isfinite(result.log_loss)
    # Firth's method adds half an event for each of the two coefficients, among 60 rows.
    assert result.predictions[7] < 2 / 60
    assert "separated" in result.splits.status.tolist()


def test_auc_compares_rows_within_a_split(data):
    assert cv_logit("yes ~ 1", data).auc == 0.5
    with pytest.warns(RegcvWarning, match="LeavePairOut"):
        assert np.isnan(cv_logit("yes ~ x1", data, "loo").auc)


@pytest.mark.skipif(not hasattr(statsmodels.formula, "options"), reason="0.14 has only patsy")
def test_the_formula_engine_of_statsmodels_does_not_matter(data, monkeypatch):
    monkeypatch.setattr(statsmodels.formula.options, "formula_engine", "formulaic")
    for result in (cv_ols("y ~ poly(x1, 2) + g", data), cv_logit("yes ~ x1 + g", data)):
        assert_allclose(result.fit.predict(data), result.predict(data))
        assert_allclose(result.fit.get_prediction(data).predicted_mean, result.predict(data))
    assert statsmodels.formula.options.formula_engine == "formulaic"


@pytest.mark.filterwarnings("ignore::regcv.RegcvWarning")
@pytest.mark.parametrize(
    ("cv", "outer"),
    [
        ("firm", None),
        ("firm", 5),
        ("half", None),
        (Holdout("half"), None),
        ("pair", None),
        ("runs", 4),
    ],
    ids=str,
)
def test_nested_keeps_apart_what_the_users_splits_keep_apart(cv, outer):
    """Shuffled outer rows would recognise each firm, and report an MSE near 1."""
    rng, firm = np.random.default_rng(0), np.repeat(np.arange(32), 10)
    data = pd.DataFrame({"firm": firm, "x": rng.normal(size=320), "half": firm >= 16})
    data["y"] = data.x + 3 * rng.normal(size=32)[firm] + rng.normal(size=320)
    made = {"pair": [(range(160), range(160, 320))], "runs": KFold(8, shuffle=False)}
    result = cv_lasso("y ~ x", data, made.get(cv, cv), absorb="firm", alphas=5)
    assert result.nested(outer).mse == pytest.approx(result.mse, rel=0.25)


@pytest.mark.filterwarnings("ignore::regcv.RegcvWarning")
@pytest.mark.parametrize(
    ("columns", "strong", "options"),
    [
        (200, 200, {"post": True}),
        (200, 2000, {}),
        (5, 2e4, {"adaptive": True}),
        (5, 1, {"penalty_weights": {"x0": 1e-7}}),
        (5, 1e8, {"l1_ratio": 0.5}),
    ],
)
def test_the_grid_goes_past_the_plateau_after_a_dominant_effect(columns, strong, options):
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(100, columns))).add_prefix("x")
    data["y"] = strong * data.x0 + data.x1 + data.x2 + 0.5 * rng.normal(size=100)
    if "l1_ratio" in options:
        data["y"], strong = strong * (data.y - strong * data.x0), strong**2
    result = cv_elastic_net("y ~ .", data, **{"l1_ratio": 1} | options)
    assert result.mse / (strong if "l1_ratio" in options else 1) < 0.45


def test_absorbed_levels_count_as_coefficients_but_absent_levels_do_not(data):
    with pytest.raises(RegcvError, match="89 coefficients"):
        cv_ols("y ~ x1 * x2 * x3", data.assign(id=np.arange(90) % 82), absorb="id")
    with pytest.warns(RegcvWarning, match="carries forward"):
        cv_ols("y ~ x1 + C(t)", data.assign(t=np.arange(90) // 2), Rolling("t", window=20))


@pytest.mark.parametrize("engine", ["fast", "statsmodels"])
def test_the_adaptive_lasso_treats_aliased_columns_alike(engine, data):
    data = pd.get_dummies(data[["x1", "g"]], dtype=float).assign(y=data.y + 3 * (data.g == "c"))
    forward, backward = (
        cv_lasso("y ~ .", d, 3, adaptive=True, alphas=[0.05], engine=engine).params
        for d in (data, data.iloc[:, ::-1])
    )
    assert_allclose(forward, backward[forward.index], atol=1e-8)


@pytest.mark.filterwarnings("ignore::regcv.RegcvWarning")
def test_a_post_selection_fit_predicts_from_a_frame(data):
    result = cv_lasso("y ~ x1 + x3 + g", data, post=True, alphas=[0.2])
    assert len(result.fit.params) < len(result.params)
    assert_allclose(result.fit.predict(data), result.predict(data))


def test_an_exact_fit_is_noted_and_extreme_units_are_refused(data):
    with pytest.warns(RegcvWarning, match="give the response away"):
        cv_ols("y ~ copy", data.assign(copy=2 * data.y))
    for name, unit in (("y", 1e90), ("x1", 1e-170)):
        with pytest.raises(RegcvError, match=f"{name} has values of size.*units"):
            cv_ols("y ~ x1", data.assign(**{name: unit * data[name]}))


@pytest.mark.filterwarnings("ignore::regcv.RegcvWarning")
def test_wide_data_never_costs_a_square_matrix():
    data = pd.DataFrame(np.random.default_rng(0).normal(size=(20, 6000))).add_prefix("x")
    tracemalloc.start()
    cv_ridge("x0 ~ .", data, 3, alphas=[1.0, 0.1]).params.sum()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 6000**2


@pytest.mark.filterwarnings("ignore::regcv.RegcvWarning")
def test_leave_pair_out_counts_each_row_once_in_the_baseline_too(data):
    y = (np.arange(20) < 3).astype(int)
    losses = [[] for _ in y]
    for pair in product(range(3), range(3, 20)):
        mean_only = sm.Logit(np.delete(y, pair), np.ones(18)).fit(disp=0)
        for row in pair:
            losses[row].append(-sm.Logit(y, np.ones(20)).loglikeobs(mean_only.params)[row])
    expected = np.mean([np.mean(own) for own in losses])
    result = cv_logit("yes ~ 1", data[:20].assign(yes=y), LeavePairOut())
    assert result.log_loss == pytest.approx(expected)
    assert result.baseline_log_loss == pytest.approx(expected)
