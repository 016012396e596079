"""absorb= with several factors, against dummies in plain numpy."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from statsmodels.genmod.families import Poisson

from regcv import Holdout, KFold, RegcvError, RegcvWarning, Rolling, cv_glm, cv_lasso, cv_ols, load
from regcv.linalg import effects

pytestmark = pytest.mark.filterwarnings("ignore::regcv.RegcvWarning")


@pytest.fixture
def jobs():
    rng = np.random.default_rng(5)
    worker, year = np.divmod(np.arange(480), 8)
    firm = np.where(rng.random(480) < 0.3, rng.integers(12, size=480), worker % 12)
    frame = pd.DataFrame({"worker": worker, "year": year, "firm": firm})
    frame["x"] = rng.normal(size=480) + 0.1 * firm
    frame["y"] = frame.x + np.sin(worker) + np.cos(firm) + 0.2 * year + rng.normal(size=480)
    return frame.assign(w=rng.uniform(0.5, 2, 480), fold=(worker + year) % 4)


def design(frame, factors):
    dummies = [pd.get_dummies(frame[factor], dtype=float) for factor in factors]
    return np.column_stack([frame.x, *dummies])


def fit(x, frame, rows):
    root = np.sqrt(frame.w.to_numpy()[rows])
    x = x[rows] * root[:, None]
    return np.linalg.pinv(x.T @ x, 1e-10, hermitian=True) @ x.T @ (frame.y[rows] * root)


@pytest.mark.parametrize("cv", ["fold", "loo"])
@pytest.mark.parametrize("factors", [["firm", "worker"], ["year", "worker", "firm"]])
def test_predictions_equal_those_with_dummies(jobs, factors, cv):
    x, labels = design(jobs, factors), jobs.fold if cv == "fold" else jobs.index
    result = cv_ols("y ~ x", jobs, cv, absorb=factors, weights="w")
    for label in range(4):
        held = np.asarray(labels == label)
        assert_allclose(result.predictions[held], x[held] @ fit(x, jobs, ~held), atol=1e-9)
    assert_allclose(result.predict(jobs), x @ fit(x, jobs, jobs.w > 0), atol=1e-9)


def test_the_intercept_and_effects_add_up_to_the_predictions(jobs):
    result = cv_ols("y ~ x", jobs, absorb=["firm", "worker"], weights="w")
    parts = [jobs[name].map(values) for name, values in result.effects.items()]
    assert list(result.effects) == ["firm", "worker"]
    assert_allclose([np.average(part, weights=jobs.w) for part in parts], 0, atol=1e-12)
    x = design(jobs, ["firm", "worker"])
    total = result.params.Intercept + result.params.x * jobs.x + sum(parts)
    assert_allclose(total, x @ fit(x, jobs, jobs.w > 0), atol=1e-9)


def test_age_period_and_cohort_lose_one_more_degree_of_freedom(jobs):
    jobs = jobs.assign(cohort=jobs.worker % 9, age=jobs.year - jobs.worker % 9)
    factors = ["age", "year", "cohort"]
    rank = np.linalg.matrix_rank(design(jobs, factors))
    assert cv_ols("y ~ x", jobs, absorb=factors).fit.df_resid == len(jobs) - rank


def test_disconnected_sets_do_not_depend_on_names_or_order(jobs):
    jobs["firm"] = jobs.worker // 10 * 2 + (np.arange(480) % 16 == 3)
    jobs.loc[jobs.fold == 0, "firm"] = (jobs.firm + 2) % 12  # only these rows connect the sets
    expected = cv_ols("y ~ x + C(firm) + C(worker)", jobs, "fold").predictions
    renamed = jobs.assign(firm=-jobs.firm, worker=jobs.worker * 7 % 60)
    for frame, factors in [(jobs, ["firm", "worker"]), (renamed, ["worker", "firm"])]:
        assert_allclose(cv_ols("y ~ x", frame, "fold", absorb=factors).predictions, expected)


def test_a_huge_validation_value_does_not_reach_its_own_fit(jobs):
    how = {"absorb": ["worker", "firm"], "weights": "w"}
    spoilt = jobs.assign(y=jobs.y.mask(jobs.index == 0, 1e18))
    before, after = (cv_ols("y ~ x", f, "fold", **how).predictions for f in (jobs, spoilt))
    assert_allclose(after[jobs.fold == 0][1:], before[jobs.fold == 0][1:], atol=1e-9)


def test_within_scores_deviations_from_each_levels_mean_error(jobs):
    jobs["fold"] = jobs.worker % 4
    result = cv_ols("y ~ x", jobs, "fold", absorb="worker", within=True)
    within = jobs[["x", "y"]] - jobs.groupby("worker")[["x", "y"]].transform("mean")
    errors = []
    for fold in range(4):
        train, test = within[jobs.fold != fold], within[jobs.fold == fold]
        errors += list(test.y - test.x * (train.x @ train.y) / (train.x @ train.x))
    assert_allclose(result.mse, np.mean(np.square(errors)))
    assert_allclose(result.baselines, np.mean(within.y**2))
    assert not result.notes
    lasso = cv_lasso("y ~ x", jobs, "fold", absorb="worker", within=True, alphas=[1e-9, 0.5])
    assert_allclose(lasso.mse, result.mse, rtol=1e-6)


@pytest.mark.parametrize("cv", [10, 50, "fold", Holdout(0.3), Rolling("year")], ids=str)
def test_within_refuses_splits_that_divide_levels(jobs, cv):
    with pytest.raises(RegcvError, match=r"whole levels.*groups='worker'"):
        cv_ols("y ~ x", jobs, cv, absorb="worker", within=True)


def test_within_refuses_nested_splits_that_divide_levels(jobs):
    jobs = jobs.assign(whole=jobs.worker % 4, row=np.arange(480))
    lasso = cv_lasso("y ~ x", jobs, "whole", absorb="worker", within=True, alphas=[0.01, 0.5])
    with pytest.raises(RegcvError, match="whole levels"):
        lasso.nested("fold")
    with pytest.raises(RegcvError, match="single row"):
        cv_ols("y ~ x", jobs, absorb="row", within=True, cv=5)


@pytest.mark.parametrize("folds", [3, 60])
def test_within_predicts_a_factor_that_is_not_held_out_from_the_training_rows(jobs, folds):
    jobs["fold"] = jobs.worker % folds
    columns = pd.get_dummies(jobs[["y", "x", "year"]], columns=["year"], dtype=float)
    z = (columns - columns.groupby(jobs.worker).transform("mean")).to_numpy()

    def errors(train, test):
        return test[:, 0] - test[:, 1:] @ np.linalg.lstsq(train[:, 1:], train[:, 0])[0]

    expected = [errors(z[jobs.fold != fold], z[jobs.fold == fold]) for fold in range(folds)]
    result = cv_ols("y ~ x", jobs, "fold", absorb=["year", "worker"], within=True)
    assert_allclose(result.mse, np.mean(np.square(expected)))
    new = jobs[:16].assign(worker=jobs.worker + 100)
    assert_allclose(result.evaluate(new)["mse"], np.mean(errors(z, z[:16]) ** 2))


@pytest.mark.parametrize("cells", ["region:year", "year:region", "half:year:third"])
@pytest.mark.parametrize("window", [None, 3])
def test_each_group_carries_its_last_period_forward(jobs, cells, window, tmp_path):
    jobs = jobs.assign(half=jobs.worker % 2, third=jobs.worker % 3, region=jobs.worker % 6)
    jobs["y"] += jobs.region * jobs.year
    jobs = jobs[(jobs.region != 1) | ~jobs.year.isin([4, 7])]  # its last period is then earlier
    jobs = jobs.assign(region=jobs.region.map("abcdef".__getitem__))

    def forecast(train, test):
        both = pd.concat(
            [train, test.assign(year=test.region.map(train.groupby("region").year.max()))]
        )
        columns = design(both.assign(cell=both.region + both.year.astype(str)), ["worker", "cell"])
        return columns[len(train) :] @ np.linalg.lstsq(columns[: len(train)], train.y)[0]

    result = cv_ols("y ~ x", jobs, Rolling("year", window=window), absorb=["worker", cells])
    for year in range(4, 8):
        train, test = jobs[jobs.year.between(year - (window or 8), year - 1)], jobs.year == year
        assert_allclose(result.predictions[test], forecast(train, jobs[test]))
    assert "carries forward" in result.notes[0]
    new = jobs[jobs.year == 0].assign(year=8)
    result.save(tmp_path / "model.json")
    for model in (result, load(tmp_path / "model.json")):
        with pytest.warns(RegcvWarning, match="latest effect"):
            assert_allclose(model.predict(new), forecast(jobs, new))


def test_the_advice_to_pass_within_can_be_followed(jobs):
    jobs = jobs.assign(cell=jobs.year * 2 + jobs.worker % 2, count=np.arange(480) % 5)
    how = {"cv": Rolling("year"), "absorb": ["worker", "cell"]}
    assert "within=True" in cv_ols("y ~ x", jobs, **how).notes[0]
    assert not cv_ols("y ~ x", jobs, **how, within=True).notes
    (note,) = cv_glm("count ~ x", jobs, family="poisson", absorb="firm", groups="firm").notes
    assert "unseen" in note
    assert "within" not in note


def test_a_glm_has_an_estimate_of_its_average_effect_but_no_error(jobs):
    result = cv_glm("np.exp(y / 4) ~ x", jobs, family="poisson", absorb="firm")
    dummies = smf.glm("np.exp(y / 4) ~ x + C(firm)", jobs, family=Poisson()).fit()
    average = np.mean(np.log(dummies.fittedvalues) - dummies.params.x * jobs.x)
    intercept = result.coef_table().loc["Intercept"]
    assert_allclose(intercept.estimate, average, rtol=1e-6)
    assert intercept.drop("estimate").isna().all()


def test_holding_out_whole_levels_without_within_gets_a_note(jobs):
    with pytest.warns(RegcvWarning, match="within=True"):
        cv_ols("y ~ x", jobs, absorb="worker", groups="worker")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"within": True}, "needs absorb="),
        ({"absorb": "worker", "within": True, "cv": "loo"}, "groups='worker'"),
        ({"absorb": ["firm", "firm"]}, "twice"),
        ({"absorb": ["firm", "frim"]}, "frim"),
        ({"cluster": ["firm", "year", "worker"]}, "at most 2"),
    ],
)
def test_refusals(jobs, options, message):
    with pytest.raises(RegcvError, match=message):
        cv_ols("y ~ x", jobs, **options)


def test_effects_that_do_not_converge_raise(jobs, monkeypatch):
    monkeypatch.setattr(effects, "MAX_ITERATIONS", 2)
    with pytest.raises(RegcvError, match="did not converge"):
        cv_ols("y ~ x", jobs, absorb=["worker", "firm"])


def test_the_effects_baseline_is_the_levels_training_means(jobs):
    errors = []
    for fold in range(4):
        train, test = jobs[jobs.fold != fold], jobs[jobs.fold == fold]
        errors += list(test.y - test.worker.map(train.groupby("worker").y.mean()))
    baselines = cv_ols("y ~ x", jobs, "fold", absorb="worker").baselines
    assert list(baselines.index) == ["mean", "effects"]
    assert_allclose(baselines["effects"], np.mean(np.square(errors)))


@pytest.mark.parametrize("cv", [Rolling("year", window=3), KFold(4, repeats=2)], ids=str)
def test_many_splits_do_not_read_the_training_rows_again(jobs, cv):
    assert cv_ols("y ~ x", jobs, cv, absorb="firm").route == "moments"
