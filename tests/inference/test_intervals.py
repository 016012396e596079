import itertools
import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import stats
from statsmodels.stats.proportion import proportion_confint
from statsmodels.stats.sandwich_covariance import S_hac_simple, weights_uniform

import regcv
from regcv import Holdout, KFold, LeavePairOut, LeavePOut, RegcvError, Rolling
from regcv.inference.paired import against_baseline
from regcv.inference.spread import long_run_variance
from regcv.results import validation_of

pytestmark = pytest.mark.filterwarnings("ignore::regcv.RegcvWarning")

FORMULA = "y ~ x1 + x2 + g"


def jackknife(losses, weights, units):
    """Each unit's share of a weighted mean, its influence on it, and the mean's variance."""
    shares = weights / weights.sum()
    sums = (shares * losses).groupby(units).sum()
    without = (sums.sum() - sums) / (1 - shares.groupby(units).sum())
    influence = sums.sum() - without
    return sums, influence, (influence**2).sum() * (1 - 1 / len(sums))


def documented_ends(losses, weights, units, added=0, shrinkage=1):
    """The interval as the manual writes it, before the bound from the training error."""
    sums, influence, variance = jackknife(losses, weights, units)
    mean, t, k = sums.sum(), stats.t.ppf(0.975, len(sums) - 1), int(np.sqrt(len(sums)))
    top = sums.nlargest(k + 1).to_numpy()
    allowance = influence.max() * np.clip((np.log(top[:k] / top[k]).mean() / 0.55) ** 4, 0.5, 4)
    below = np.sqrt(np.log(1 + (variance + added) / mean**2))
    above = np.sqrt(np.log(1 + (variance + added + allowance**2) / (mean + allowance) ** 2))
    return shrinkage * np.array([mean * np.exp(-t * below), (mean + allowance) * np.exp(t * above)])


def log_width(interval):
    return np.log(interval.high / interval.low)


@pytest.mark.parametrize("groups", [None, "firm"])
def test_holdout_is_the_error_of_a_weighted_mean(data, groups):
    data["test"] = data.firm < 9
    test = data[data.test]
    fit = smf.wls(FORMULA, data[~data.test], weights=data.w[~data.test]).fit()
    losses = (test.y - fit.predict(test)) ** 2
    expected = documented_ends(losses, test.w, test.firm if groups else test.index)
    found = regcv.cv_ols(FORMULA, data, Holdout("test"), weights="w", groups=groups).conf_int()
    assert tuple(found) == pytest.approx(tuple(expected))
    assert "training rows" in found.covers
    assert ("clustered" in found.method) == bool(groups)


def test_interval_with_overlap_from_statsmodels_refits(data):
    data["fold"] = np.arange(len(data)) % 10

    def losses(*folds):
        held = data.fold.isin(folds)
        return (data.y - smf.ols("y ~ x1 + x2", data[~held]).fit().predict(data))[held] ** 2

    single = [losses(k) for k in range(10)]
    pairs = list(itertools.combinations(range(10), 2))
    double = np.array([losses(j, k).sum() for j, k in pairs])
    rises = double - [single[j].sum() + single[k].sum() for j, k in pairs]
    rows = pd.concat(single).sort_index()
    added, shrinkage = np.var(rises / 2, ddof=1) / 90, (rows.mean() / (double.mean() / 18)) ** 0.8
    found = regcv.cv_ols("y ~ x1 + x2", data, "fold").conf_int()
    expected = documented_ends(rows, 1 + 0 * rows, data.index, added, shrinkage)
    assert tuple(found) == pytest.approx(tuple(expected))
    assert "overlapping" in found.method


def test_one_wild_row_does_not_drag_the_lower_end_far_below_the_training_error(data):
    data.loc[0, "x1"] = 300
    result = regcv.cv_ols(FORMULA, data)
    assert result.mse > 100 * result.train_mse
    assert result.conf_int().low > result.train_mse / 10


def test_heavy_tails_get_a_caution_and_a_higher_upper_end():
    rng, cautions, covered = np.random.default_rng(0), [], []
    for _ in range(100):
        found = regcv.cv_ols("y ~ 1", {"y": rng.lognormal(size=300)}, progress=False).conf_int()
        cautions.append(found.caution is not None)
        covered.append(found.high > np.e * (np.e - 1))  # the lognormal's variance
    assert np.mean(cautions) > 0.9
    assert np.mean(covered) > 0.9
    assert found.caution in repr(pickle.loads(pickle.dumps(found)))
    assert regcv.cv_ols("y ~ 1", {"y": rng.normal(size=300)}).conf_int().caution is None


def test_interval_for_the_mean_absolute_error(data):
    train, test = data[~data.test], data[data.test]
    losses = (test.y - smf.ols(FORMULA, train).fit().predict(test)).abs()
    found = regcv.cv_ols(FORMULA, data, Holdout("test")).conf_int(measure="mae")
    assert tuple(found) == pytest.approx(tuple(documented_ends(losses, 1 + 0 * losses, test.index)))


def test_many_rows_need_no_refits(make):
    data = make(3000)
    result = regcv.cv_ols(FORMULA, data)
    losses = (data.y - result.predictions) ** 2
    found = result.conf_int()
    assert found.method == "standard error over rows, allowing for skew"
    expected = documented_ends(losses, 1 + 0 * losses, data.index)
    assert tuple(found) == pytest.approx(tuple(expected))
    assert log_width(found) == pytest.approx(2 * 1.96 * losses.sem() / losses.mean(), rel=0.05)


@pytest.mark.parametrize("horizon", [1, 4])
def test_long_run_variance_has_the_corrected_diebold_mariano_form(horizon):
    series = np.convolve(np.random.default_rng(0).normal(size=43), np.ones(4), "valid")
    series -= series.mean()
    plain = S_hac_simple(series, horizon - 1, weights_uniform).item()
    correction = (41 - 2 * horizon + horizon * (horizon - 1) / 40) / 40
    assert long_run_variance(series, horizon).estimates[0] == pytest.approx(plain / correction)


def test_persistent_losses_widen_a_rolling_interval():
    rng = np.random.default_rng(1)
    y = np.convolve(rng.normal(size=419), np.ones(20), "valid")
    shuffled = np.append(y[:200], rng.permutation(y[200:]))
    slow, quick = (
        regcv.cv_ols("y ~ 1", {"y": v, "t": range(400)}, Rolling("t")).conf_int()
        for v in (y, shuffled)
    )
    assert log_width(slow) > 2 * log_width(quick)
    assert "HAC" in slow.method


@pytest.mark.parametrize(
    "cv", [KFold(10, repeats=30), Holdout(0.1, repeats=300), LeavePOut(2), "loo", 5, 2]
)
def test_more_splits_are_not_more_data(data, cv):
    once, found = (regcv.cv_ols(FORMULA, data, scheme).conf_int() for scheme in (10, cv))
    assert log_width(found) == pytest.approx(log_width(once), rel=0.15)


def test_copied_rows_in_one_group_are_not_more_data(data):
    data["row"] = data.index
    once, copied = (
        regcv.cv_ols(FORMULA, frame, groups="row").conf_int()
        for frame in (data, data.loc[data.index.repeat(5)])
    )
    assert log_width(copied) == pytest.approx(log_width(once), rel=0.1)


@pytest.mark.parametrize("options", [{}, {"absorb": "firm"}, {"groups": "firm", "weights": "w"}])
def test_engines_agree(data, options):
    fast, slow = (
        regcv.cv_ols("y ~ x1 + rare", data, engine=engine, **options).conf_int()
        for engine in ("fast", "statsmodels")
    )
    assert fast == pytest.approx(tuple(slow))


def test_units_of_response_and_weights(data):
    found = regcv.cv_ols(FORMULA, data, weights="w").conf_int()
    scaled = regcv.cv_ols(FORMULA, data.assign(y=data.y * 1e9), weights=data.w * 1e-7)
    assert scaled.conf_int(measure="rmse") == pytest.approx(1e9 * np.sqrt(found))


def test_coverage_with_many_coefficients():
    rng, hits = np.random.default_rng(0), []
    for _ in range(150):
        data = {name: rng.normal(size=60) for name in "abcdefghijkly"}
        result = regcv.cv_ols("y ~ .", data)
        low, high = result.conf_int()
        hits.append(low <= 1 + (result.params**2).sum() <= high)
    assert 0.91 <= np.mean(hits) < 1


def test_tuned_model_is_about_its_nested_error(data):
    ridge = regcv.cv_ridge(FORMULA, data, alphas=10)
    assert ridge.conf_int() == ridge.nested().conf_int()
    assert "tuned" in ridge.conf_int().covers


def test_an_interval_is_a_labelled_pair(data):
    result = regcv.cv_ols(FORMULA, data)
    low, high = found = result.conf_int(0.9)
    assert result.conf_int().low < low == found[0] < result.mse < high == found.high
    copy = pickle.loads(pickle.dumps(found))
    assert (copy, repr(copy)) == (result.conf_int(0.9), repr(found))
    assert all(part in str(found) for part in ("90%", "mse", found.method, found.covers))
    with pytest.raises(AttributeError):
        found.level = 0.5


def test_perfect_fit(data):
    found = regcv.cv_ols("y ~ x1", data.assign(y=2 * data.x1)).conf_int()
    assert found.high < 1e-25
    assert found.caution is None


@pytest.mark.parametrize("cv", [10, Holdout(0.5), LeavePairOut(samples=60), Rolling("year")])
def test_classifier_intervals_hold_their_estimates(data, cv):
    result = regcv.cv_logit("yes ~ x1", data, cv, threshold=0.4)
    for measure in ("log_loss", "error_rate", "brier", "auc"):
        low, high = result.conf_int(measure=measure)
        assert 0 < low < getattr(result, measure) < high
        assert high <= 1 or measure == "log_loss"


def test_holdout_auc_is_delongs(make):
    data = make(4000)
    result = regcv.cv_logit("yes ~ x1", data, Holdout("test"))
    scores = [result.predictions[data.test & (data.yes == y)].to_numpy() for y in (1, 0)]
    wins = scores[0][:, None] > scores[1]
    se = np.sqrt(sum(stats.sem(wins.mean(axis)) ** 2 for axis in (0, 1)))
    expected = wins.mean() + np.array([-1.96, 1.96]) * se
    assert result.conf_int(measure="auc") == pytest.approx(expected, abs=0.002)


def test_no_errors_still_leave_doubt(data):
    data["x1"] += 50 * data.yes
    result = regcv.cv_logit("yes ~ x1", data, Holdout("test"))
    expected = proportion_confint(0, data.test.sum(), method="wilson")
    assert result.conf_int(measure="error_rate") == pytest.approx(expected)
    assert result.conf_int(measure="auc").low < 0.9


def test_refusals(data):
    result = regcv.cv_ols(FORMULA, data)
    for level in (95, 0, "0.9", np.nan):
        with pytest.raises(RegcvError, match="level must be between 0 and 1"):
            result.conf_int(level)
    with pytest.raises(RegcvError, match="'mse' or 'rmse' or 'mae', not 'auc'"):
        result.conf_int(measure="auc")
    with pytest.raises(RegcvError, match="2 validated periods.*initial="):
        regcv.cv_ols(FORMULA, data, Rolling("year", initial=8)).conf_int()
    with pytest.raises(RegcvError, match="LeavePairOut"):
        regcv.cv_logit("yes ~ x1", data[:25], "loo").conf_int(measure="auc")


@pytest.mark.parametrize("options", [{}, {"groups": "firm", "weights": "w"}])
def test_dask_gives_the_same_interval_and_baseline_test(make, options):
    dd = pytest.importorskip("dask.dataframe")
    data, found = make(400), []
    for frame in (data, dd.from_pandas(data, npartitions=3)):
        cv = Holdout("test") if not options else "firm"
        result = regcv.cv_ols("y ~ x1 + x2", frame, cv, **options)
        validation = validation_of(result)
        test = against_baseline(validation.run, validation.toughest_baseline)
        found.append((*result.conf_int(), test.ratio_low, test.pvalue))
    assert found[0] == pytest.approx(found[1])
