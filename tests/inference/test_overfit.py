"""The overfitting test as users see it."""

import dataclasses
import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

from regcv import KFold, RegcvError, Rolling, cv_ols, theoretical_ratio

pytestmark = pytest.mark.filterwarnings("ignore::regcv.RegcvWarning")

FORMULA = "y ~ x1 + x2 + g"
NUMBERS = ["n", "p", "observed_ratio", "expected_ratio", "excess", "pvalue", "shrinkage_gain"]


def numbers(test):
    return [getattr(test, name) for name in NUMBERS]


def test_textbook_ratio():
    assert theoretical_ratio(50, 25) == 24 / 76
    assert theoretical_ratio(np.int64(4), 3) == 0


@pytest.mark.parametrize(
    ("n", "p"), [(5, 5), (0, 0), (10, -1), (np.nan, 1), (np.inf, 1), ("9", 1), (9, None), (9, True)]
)
def test_textbook_ratio_refuses(n, p):
    with pytest.raises(RegcvError):
        theoretical_ratio(n, p)


@pytest.mark.parametrize(
    "options",
    [{"level": 0}, {"level": 5}, {"level": "a"}, {"tolerance": -1}, {"tolerance": np.nan}],
    ids=str,
)
def test_bad_arguments(data, options):
    with pytest.raises(RegcvError, match=next(iter(options))):
        cv_ols(FORMULA, data).overfit_test(**options)


def test_definitions(data):
    result = cv_ols(FORMULA + " + I(x1 + x2)", data)  # an aliased column does not count
    test, n, p = result.overfit_test(), 81, 4
    assert (test.n, test.p) == (n, p)
    assert (test.train_mse, test.validation_mse) == (result.train_mse, result.mse)
    assert test.observed_ratio == pytest.approx(result.train_mse / result.mse)
    assert test.theoretical_ratio == pytest.approx((n - p - 1) / (n + p + 1))
    assert test.expected_ratio == pytest.approx((n - p - 1) * (n - p - 2) / ((n + 1) * (n - 2)))
    assert test.excess == pytest.approx(test.expected_ratio / test.observed_ratio - 1)
    assert np.mean(test.null_ratios <= test.observed_ratio) == pytest.approx(test.pvalue, abs=1e-3)


def test_a_flexible_design_is_flagged_and_blamed(make):
    result = cv_ols("y ~ poly(x1, 10)", make(40))
    test = result.overfit_test()
    assert test.overfit
    assert test.pvalue < 0.001 < 0.05 < test.pvalue_given_design
    assert "too flexible" in str(test)
    assert test.diagnosis == "too flexible"
    assert test.worst_rows.leverage.iloc[0] > 0.99
    lenient = result.overfit_test(tolerance=2 * test.excess)
    assert not lenient.overfit
    assert "tolerance" in str(lenient)


def test_leverage_within_rounding_of_one_is_still_blamed(make):
    test = cv_ols("y ~ poly(x1, 25)", make(200), cv="loo").overfit_test()
    assert test.excess > 1e12
    assert test.pvalue_given_design > 0.01


def test_a_break_is_blamed_on_the_errors(make):
    data = make(400).assign(day=range(400))
    data["y"] += 4 * (data.day >= 300)
    test = cv_ols(FORMULA, data, cv=Rolling("day")).overfit_test()
    assert (test.exceeds_theory, test.overfit, test.diagnosis) == (True, False, "irregular errors")
    assert test.pvalue_given_design < 0.01
    assert "a break" in str(test)


def test_a_pass_claims_no_more_than_it_shows(data):
    test = cv_ols(FORMULA, data).overfit_test()
    assert not test.overfit
    assert str(test) == "\n".join(test.verdict)
    assert "no overfitting" not in str(test).lower()
    assert test.verdict == (test.finding, test.advice)
    assert test.finding.startswith("The model is in line with theory")
    assert "drop_terms()" in test.advice
    assert "baseline" not in str(test)


def noise(n, p, seed=0):
    values = np.random.default_rng(seed).normal(size=(n, p + 1))
    return pd.DataFrame(values, columns=["y", *(f"x{j}" for j in range(p))])


@pytest.mark.parametrize("weighted", [False, True])
def test_shrinkage_gain_is_that_of_plain_ridge_refits(weighted):
    data, fold = noise(600, 60), np.arange(600) % 4
    w = np.exp(np.sin(np.arange(600))) if weighted else np.ones(600)
    data["y"] += data.x0 / 3
    x, y = data.drop(columns="y").to_numpy(), data.y.to_numpy()
    alphas = np.append(0, np.geomspace(1e-3, 100, 60))
    loss = np.zeros(len(alphas))
    for train in fold != np.arange(4)[:, None]:
        share = w * train / (w @ train)
        z = x - share @ x
        z /= np.sqrt(share @ z**2)
        slopes = np.linalg.solve(
            z.T * share @ z + alphas[:, None, None] * np.eye(60), z.T @ (share * y)
        )
        loss += (y - share @ y - slopes @ z.T) ** 2 @ (w * ~train)
    test = cv_ols("y ~ .", data.assign(fold=fold, w=w), cv="fold", weights="w").overfit_test()
    assert test.shrinkage_gain == pytest.approx(1 - loss.min() / loss[0], abs=0.002)


def test_useless_regressors_gain_from_shrinkage_though_theory_expects_their_gap():
    data = noise(100, 25)
    test = cv_ols("y ~ .", data).overfit_test()
    assert (test.exceeds_theory, test.diagnosis) == (False, "gains from shrinkage")
    assert f"{test.shrinkage_gain:.0%}" in test.finding
    assert "cv_ridge" in test.advice
    assert "cv_" not in test.finding
    useful = data.assign(y=data.y + 3 * data.drop(columns="y").sum(axis=1))
    assert cv_ols("y ~ .", useful).overfit_test().diagnosis == "in line"


@pytest.mark.parametrize("cv", ["loo", Rolling(np.arange(450))], ids=["loo", "rolling"])
def test_many_splits_are_merged_for_the_refits(cv):
    test = cv_ols("y ~ .", noise(450, 50), cv=cv).overfit_test()
    # Ridge can do no better on pure noise than to predict the mean.
    assert test.shrinkage_gain == pytest.approx(
        1 - test.baseline_mse / test.validation_mse, abs=0.03
    )
    assert test.pvalue_given_design > 0.05


def test_a_large_sample_with_a_small_gap_needs_no_ridge_fit():
    test = cv_ols("y ~ .", noise(2000, 5)).overfit_test()
    assert test.diagnosis == "in line"
    assert "shrinkage_gain" not in vars(test)
    assert test.shrinkage_gain < 0.01


def test_a_significant_but_trivial_gap_is_given_no_pvalue():
    data = noise(2000, 5)
    test = cv_ols("y ~ .", data.assign(y=data.y * data.x0**3)).overfit_test()
    assert test.pvalue < 0.001
    assert test.diagnosis == "in line"
    assert "p <" not in str(test)


def test_worst_rows(data):
    data.index = [f"row {i}" for i in range(len(data))]
    data.loc["row 3", "x1"], data.loc["row 40", "y"] = np.nan, 30
    rows = cv_ols(FORMULA, data, cv="loo").overfit_test().worst_rows
    influence = smf.ols(FORMULA, data).fit().get_influence()
    table = {"error": influence.resid_press, "leverage": influence.hat_matrix_diag}
    expected = pd.DataFrame(table, data.index.drop("row 3"))
    expected.insert(1, "share", expected.error**2 / np.sum(expected.error**2))
    pd.testing.assert_frame_equal(rows, expected.nlargest(10, "share"))
    assert rows.index[0] == "row 40"


def test_frozen_picklable_and_repeatable(data):
    test = cv_ols(FORMULA, data[:30], weights="w").overfit_test()
    copy = pickle.loads(pickle.dumps(test))
    assert copy.pvalue_given_design == test.pvalue_given_design
    assert numbers(cv_ols(FORMULA, data[:30], weights="w").overfit_test()) == numbers(copy)
    assert len(repr(test)) < 100
    with pytest.raises(dataclasses.FrozenInstanceError):
        test.pvalue = 1


def test_equal_models_get_equal_tests(data):
    plain = numbers(cv_ols(FORMULA, data).overfit_test())
    for other in (
        cv_ols("y ~ x1 + x2", data, absorb="g"),
        cv_ols("y ~ 0 + g + x1 + x2", data),
        cv_ols(FORMULA, data, weights=np.full(len(data), 7.0)),
        cv_ols(FORMULA, data.assign(y=1e-12 * data.y, x1=1e9 + data.x1)),
        cv_ols(FORMULA, data, engine="statsmodels"),
    ):
        assert numbers(other.overfit_test())[:-1] == pytest.approx(plain[:-1], rel=1e-4)


def test_repeating_the_same_split_adds_nothing(data):
    pair = (np.arange(60), np.arange(60, 90))
    once, often = (cv_ols(FORMULA, data, cv=[pair] * k).overfit_test() for k in (1, 60))
    assert numbers(often) == pytest.approx(numbers(once))


def test_too_few_rows_for_the_theory(make):
    with pytest.raises(RegcvError, match=r"n - p - 2 > 0.*n=5 rows for p=3.*cv_ridge"):
        cv_ols("y ~ x1 + x2 + x3", make(6), cv="loo").overfit_test()
    assert 0 < cv_ols("y ~ x1 + x2 + x3", make(7), cv="loo").overfit_test().pvalue <= 1


@pytest.mark.parametrize("origin", [0, 1e8])
def test_an_exact_fit(data, origin):
    test = cv_ols(FORMULA, data.assign(y=origin + data.x1 / 3), weights="w").overfit_test()
    assert (test.overfit, test.pvalue, test.pvalue_given_design) == (False, 1, 1)
    assert "exactly" in str(test)


@pytest.mark.parametrize("n", [12, 90, 5000])
def test_an_intercept_left_one_out_has_a_fixed_ratio(make, n):
    test = cv_ols("y ~ 1", make(n), cv="loo").overfit_test()
    assert test.excess == pytest.approx(0, abs=1e-12)
    assert test.pvalue > 0.45
    assert test.pvalue_given_design == 1 or n > 200  # more splits than that are merged
    assert test.shrinkage_gain == 0
    assert "compare" in test.advice


@pytest.mark.parametrize(
    "options", [{"weights": "w"}, {"cv": KFold(3, repeats=2)}, {"cv": Rolling("year")}], ids=str
)
def test_partitions_do_not_matter(data, options):
    dd = pytest.importorskip("dask.dataframe")
    whole, parts = (
        cv_ols(FORMULA, frame, **options).overfit_test()
        for frame in (data, dd.from_pandas(data, npartitions=3))
    )
    assert numbers(parts) == pytest.approx(numbers(whole))
    assert parts.pvalue_given_design == whole.pvalue_given_design


def test_errors_centred_within_levels_are_refused(data):
    with pytest.raises(RegcvError, match="without within=True"):
        cv_ols("y ~ x1", data, absorb="firm", groups="firm", within=True).overfit_test()


def test_a_model_that_ridge_refuses_still_gets_a_verdict(data):
    dd = pytest.importorskip("dask.dataframe")
    test = cv_ols("y ~ poly(x1, 10)", dd.from_pandas(data[:40], npartitions=1), cv=2).overfit_test()
    assert np.isnan(test.shrinkage_gain)
    assert test.diagnosis == "too flexible"
