"""Prediction intervals and the response scale, against plain refits and fresh simulated rows."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy import log
from numpy.testing import assert_allclose

import regcv
from regcv import RegcvError, RegcvWarning, Rolling, cv_glm, cv_lasso, cv_logit, cv_ols
from regcv.inference import prediction_errors

pytestmark = pytest.mark.filterwarnings("ignore::regcv.RegcvWarning")


def covered(result, new, y="y", level=0.9):
    found = result.predict(new, interval=level)
    return (found.low <= new[y]) & (new[y] <= found.high)


def width(result, new, level=0.9):
    found = result.predict(new, interval=level)
    return (found.high - found.low).to_numpy()


def population(n, seed):
    rng = np.random.default_rng(seed)
    x, w = rng.normal(size=n), rng.choice([1.0, 25.0], n)
    mean = np.exp(2 + x)
    return pd.DataFrame(
        {
            "x": x,
            "w": w,
            "y": x + rng.exponential(size=n),
            "precise": x + rng.normal(size=n) / np.sqrt(w),
            "count": rng.poisson(mean),
            "amount": rng.gamma(3, mean / 3),
            "share": rng.binomial(8 * w.astype(int), 1 / (1 + np.exp(-x / 2))) / (8 * w),
        }
    )


OLD, NEW = population(3000, 0), population(12000, 1)


def test_the_ends_are_order_statistics_of_scaled_leave_one_out_errors(make):
    data, new = make(99), make(6, seed=1)
    fit = smf.ols("y ~ x1 + x2 + g", data).fit()
    errors = np.sort(fit.resid / np.sqrt(1 - fit.get_influence().hat_matrix_diag))
    spread = np.sqrt(1 + fit.get_prediction(new).se_mean ** 2 / fit.scale)
    found = cv_ols("y ~ x1 + x2 + g", data, cv="loo").predict(new, interval=0.8)
    assert list(found) == ["prediction", "low", "high"]
    assert_allclose(found.prediction, fit.predict(new))
    low, high = (
        np.interp((found[end] - found.prediction) / spread, errors, np.arange(1, 100))
        for end in ("low", "high")
    )
    assert_allclose(low, low[0])
    assert_allclose(high - low, 80)  # of the 100 gaps that 99 errors leave


@pytest.mark.parametrize("level", [0.5, 0.83, 0.95])
def test_skewed_errors_get_short_lopsided_intervals_that_cover(level):
    result = cv_ols("y ~ x", OLD)
    assert covered(result, NEW, level=level).mean() == pytest.approx(level, abs=0.025)
    equal_tails = np.log((1 + level) / (1 - level))  # for exponential errors
    assert width(result, NEW, level).mean() < 0.9 * equal_tails


@pytest.mark.parametrize(("y", "family"), [("count", "poisson"), ("amount", "gamma")])
def test_intervals_of_counts_and_amounts_follow_the_mean(y, family):
    result = cv_glm(f"{y} ~ x", OLD, family=family)
    assert_allclose(covered(result, NEW, y).groupby(NEW.x > 0).mean(), 0.9, atol=0.025)
    small, large = width(result, {"x": [0, np.log(4)]})
    assert large / small == pytest.approx(2 if family == "poisson" else 4, rel=0.02)
    assert result.predict({"x": [-9, 0, 30]}, interval=0.99).low.min() >= 0


def test_a_poisson_model_of_amounts_learns_how_their_spread_grows():
    result = cv_glm("amount ~ x", OLD, family="poisson")
    assert_allclose(covered(result, NEW, "amount").groupby(NEW.x > 0).mean(), 0.9, atol=0.025)


def test_proportions_use_their_trials_and_stay_in_range():
    result = cv_glm("share ~ x", OLD.assign(n=8 * OLD.w), family="binomial", weights="n")
    new = NEW.assign(n=8 * NEW.w)
    assert_allclose(covered(result, new, "share").groupby(NEW.w).mean(), 0.9, atol=0.025)
    found = result.predict({"x": [-8, 8], "n": 8}, interval=0.99)
    assert (found.low.min(), found.high.max()) == (0, 1)


def test_weights_narrow_an_interval_only_if_they_measure_precision():
    rows = {"x": 0, "w": [1, 25]}
    result = cv_ols("precise ~ x", OLD, weights="w")
    assert np.divide(*width(result, rows)) == pytest.approx(5, rel=0.02)
    assert_allclose(covered(result, NEW, "precise").groupby(NEW.w).mean(), 0.9, atol=0.025)
    assert covered(result, NEW.drop(columns="w"), "precise").mean() == pytest.approx(0.9, abs=0.02)
    assert np.divide(*width(cv_ols("y ~ x", OLD, weights="w"), rows)) == 1


def panel(firms, seed):
    rng = np.random.default_rng(seed)
    firm, x = np.arange(6 * firms) % firms, rng.normal(size=6 * firms)
    y = x + 3 * rng.normal(size=firms)[firm] + rng.normal(size=6 * firms)
    return pd.DataFrame({"firm": firm + 10_000 * seed, "x": x, "y": y})


@pytest.mark.parametrize("groups", [None, "firm"])
@pytest.mark.parametrize(("formula", "absorb"), [("y ~ x", "firm"), ("y ~ x + C(firm)", None)])
def test_known_and_new_levels_are_both_covered(formula, absorb, groups):
    shares = []
    for seed in range(6):  # one sample's coverage varies by over a point
        rows = panel(400, seed)
        result = cv_ols(formula, rows[:1600], 5, absorb=absorb, groups=groups)
        shares.append([covered(result, new).mean() for new in (rows[1600:], panel(400, seed + 6))])
    assert_allclose(np.mean(shares, axis=0), 0.9, atol=0.025)


def test_a_tuned_model_nests_only_for_intervals_and_uses_those_errors(data):
    result = cv_lasso("np.log(w) ~ x1 + x2 + x3", data)
    result.predict(data, scale="response")
    assert not regcv.results.validation_of(result).honest_is_computed
    assert result.predict(data, 0.9).equals(result.nested().predict(data, 0.9))


def test_a_wide_ridge_is_covered_and_saves_no_large_matrix(tmp_path):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(rng.normal(size=(1700, 260))).add_prefix("x")
    rows["y"] = rows.iloc[:, :30].sum(axis=1) + 2 * rng.normal(size=1700)
    result = regcv.cv_ridge("y ~ .", rows[:200], 5, alphas=[1.0, 0.3])
    assert 0.86 < covered(result, rows[200:]).mean() < 0.97
    assert result.save(tmp_path / "wide.json").stat().st_size < 120_000


def test_intervals_do_not_depend_on_row_order_units_or_level_names(data):
    def changed(rows):
        return rows.assign(
            x1=1e6 + 50 * rows.x1, w=7 * rows.w, g=rows.g.map({"a": 3, "b": 1, "c": 2})
        )

    def found(rows, new):
        result = cv_ols("y ~ x1 + C(g)", rows, "fold", weights="w", absorb="firm")
        return result.predict(new, interval=0.8)

    assert_allclose(found(changed(data)[::-1], changed(data)), found(data, data), atol=1e-7)


def test_dask_gives_the_same_intervals_even_when_errors_are_thinned(make, monkeypatch):
    monkeypatch.setattr(prediction_errors, "MOST_ROWS", 150)
    data = make(300).assign(v=lambda d: np.exp(d.y))
    plain, parts = (
        cv_ols("np.log(v) ~ x1 + g", frame, "fold", weights="w")
        for frame in (data, dd.from_pandas(data, npartitions=3))
    )
    assert_allclose(*(r.predict(data, 0.9, "response") for r in (parts, plain)), rtol=1e-8)
    assert_allclose(parts.evaluate(data), plain.evaluate(data), rtol=1e-8)


@pytest.mark.parametrize(
    ("response", "inverse"),
    [
        ("np.log(v)", np.exp),
        ("log(v)", np.exp),
        ("I(np.log1p(v))", np.expm1),
        ("np.arcsinh(v)", np.sinh),
    ],
)
def test_the_response_scale_smears_the_mean_and_inverts_the_ends(data, response, inverse):
    data["v"] = np.exp(data.y)
    assert log is np.log
    fit = smf.wls(f"{response} ~ x1 + g", data, weights=data.w).fit()
    draws = inverse(np.add.outer(fit.fittedvalues.to_numpy(), fit.resid.to_numpy()))
    result = cv_ols(f"{response} ~ x1 + g", data, weights="w")
    found = result.predict(data, scale="response")
    assert found.name == "v"
    assert_allclose(found, np.average(draws, axis=1, weights=data.w))
    ends = ["low", "high"]
    assert_allclose(
        result.predict(data, 0.9, "response")[ends], inverse(result.predict(data, 0.9)[ends])
    )


def test_one_row_no_rows_and_incomplete_rows(data):
    result = cv_ols("y ~ x1 + g", data, absorb="firm")
    expected = result.predict(data, interval=0.9)
    assert_allclose(result.predict(data.iloc[3], 0.9), expected.iloc[[3]])
    assert_allclose(result.predict(data.iloc[3].to_dict(), 0.9, "response"), expected.iloc[[3]])
    assert result.predict(data[:0], interval=0.9).shape == (0, 3)
    holes = data[:4].astype({"firm": float})
    holes.loc[0, "x1"], holes.loc[1, "g"], holes.loc[2, "firm"] = np.nan, None, np.nan
    found = result.predict(holes, interval=0.9)
    assert found[:3].isna().all(axis=None)
    assert_allclose(found[3:], expected[3:4])


def test_a_coverage_beyond_the_errors_is_widened_with_a_warning(data):
    result = cv_ols("y ~ x1", data[:19])
    with pytest.warns(RegcvWarning, match="intervals up to 90%"):
        wide = width(result, data, 0.99)
    assert_allclose(wide / width(result, data, 0.9), 2.878 / 1.734, rtol=1e-3)  # t with 18 df


@pytest.mark.parametrize(("terms", "absorb"), [("x1", "year"), ("x1 + C(year)", None)])
def test_a_new_period_is_said_to_get_the_latest_effect(data, terms, absorb):
    result = cv_ols(f"y ~ {terms}", data, Rolling("year"), absorb=absorb)
    with pytest.warns(RegcvWarning, match="latest"):
        found = result.predict({"x1": 0.0, "year": [2008, 2009]})
    assert found[1] == pytest.approx(found[0])


def test_what_has_no_meaning_is_refused(data):
    result = cv_ols("np.sqrt(w) ~ x1", data)
    for interval in (90, 0, 1, True, "0.9", np.nan, [0.9]):
        with pytest.raises(RegcvError, match=r"such as 0\.9"):
            result.predict(data, interval=interval)
    with pytest.raises(RegcvError, match='"model" or "response"'):
        result.predict(data, scale="link")
    with pytest.raises(RegcvError, match=r"cannot undo np\.sqrt"):
        result.predict(data, scale="response")
    with pytest.raises(RegcvError, match="yes/no response has no prediction interval"):
        cv_logit("yes ~ x1", data).predict(data, interval=0.9)
    with pytest.raises(RegcvError, match="without within="):
        cv_ols("y ~ x1", data, absorb="firm", groups="firm", within=True).predict(data, 0.9)
    with pytest.raises(RegcvError, match="at least 4 held-out errors"):
        cv_ols("y ~ 1", data[:3], "loo").predict(data, 0.9)
