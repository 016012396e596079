import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from scipy import stats
from sklearn.metrics import log_loss, recall_score, roc_auc_score
from sklearn.model_selection import KFold as UnseededFolds

import regcv
from regcv import Holdout, LeavePairOut, RegcvError, RegcvWarning, Rolling, compare
from regcv.inference.paired import against_baseline
from regcv.results import validation_of

pytestmark = pytest.mark.filterwarnings("ignore::regcv.RegcvWarning")

TWO = {"small": "y ~ x1", "large": "y ~ x1 + x2 + g"}


def by_fold(data, predict):
    parts = [predict(data[data.fold != k], test) for k, test in data.groupby("fold")]
    return pd.concat(parts).sort_index()


def test_table_against_statsmodels(data):
    found = compare(TWO, data, "fold", weights="w")
    table = found.table
    assert list(table.index) == ["small", "large", "baseline"]
    for name, formula in {**TWO, "baseline": "y ~ 1"}.items():
        predicted = by_fold(
            data, lambda a, b, f=formula: smf.wls(f, a, weights=a.w).fit().predict(b)
        )
        expected = np.average((data.y - predicted) ** 2, weights=data.w)
        assert table.mse[name] == pytest.approx(expected)
        assert table.se[name] == pytest.approx(regcv.cv_ols(formula, data, "fold", weights="w").se)
    assert found.best == "large"
    assert list(table.parameters) == [2, 5, 1]
    assert list(table.difference) == pytest.approx(list(table.mse - table.mse["large"]))
    assert table.train_mse["small"] == found.results["small"].train_mse


def test_the_baseline_is_paired_like_the_model_of_the_mean(data):
    table = compare(["y ~ x1 + x2", "y ~ 1"], data).table.drop(columns="train_mse")
    np.testing.assert_allclose(table.loc["baseline"], table.loc["y ~ 1"])


def test_holdout_is_the_delta_method_for_a_log_ratio(make):
    data = make(2000)
    train, test = data[~data.test], data[data.test]
    formulas = {"a": "y ~ x1", "b": "y ~ x1 + x2"}
    a, b = ((test.y - smf.ols(f, train).fit().predict(test)) ** 2 for f in formulas.values())
    gradient = np.array([1 / a.mean(), -1 / b.mean()])
    se = np.sqrt(gradient @ np.cov(a, b) @ gradient / len(a))
    expected = a.mean() / b.mean() * np.exp(stats.norm.ppf([0.5, 0.025, 0.975]) * se)
    row = compare(formulas, data, Holdout("test")).table.loc["a"]
    assert list(row[["ratio", "ratio_low", "ratio_high"]]) == pytest.approx(expected, rel=0.002)
    in_units = b.mean() * (row[["ratio", "ratio_low", "ratio_high"]] - 1)
    assert list(row[["difference", "low", "high"]]) == pytest.approx(list(in_units))


def test_a_small_t_statistic_is_no_evidence_against_a_regressor():
    """With a t statistic of 0 the rows' differences nearly vanish, and so does their variance."""
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(2, 100))
    data = pd.DataFrame({"x": x, "y": y - x * np.polyfit(x, y, 1)[0]})
    pair = compare(["y ~ 1", "y ~ x"], data, "loo")
    a, b = ((data.y - result.predictions) ** 2 for result in pair.results.values())
    assert stats.ttest_rel(a, b).pvalue < 1e-3
    assert pair.table.pvalue["y ~ x"] > 0.1


@pytest.mark.parametrize(
    "options",
    [{}, {"absorb": "firm"}, {"groups": "firm", "weights": "w"}, {"cv": Rolling("year")}],
)
@pytest.mark.parametrize("formula", ["y ~ x3", "y ~ x1 + x2 + g"])
def test_one_result_against_its_baselines_is_the_comparisons_test(make, formula, options):
    data = make(600)
    result = regcv.cv_ols(formula, data, **options)
    found, validation = compare({"model": result}, data), validation_of(result)
    assert list(found.baselines) == sorted(found.baselines)
    assert found.table.index[-1] == found.baseline == "baseline"
    rows = {row.name: found.table.loc[row.row] for row in found.baseline_rows}
    assert len(rows) == len(validation.baselines)
    for baseline in validation.baselines:
        test, row = against_baseline(validation.run, baseline), rows[baseline.name]
        assert (1 / test.ratio, 1 / test.ratio_high) == pytest.approx((row.ratio, row.ratio_low))
        assert test.pvalue == pytest.approx(row.pvalue)
        assert test.dm_pvalue == (pytest.approx(row.dm_pvalue) if "cv" in options else None)


def test_simplest_is_within_one_paired_standard_error(make):
    """The unpaired standard error would let the model without x2 pass."""
    data = make(1500)
    data["y"] += 0.31 * data.x2
    found = compare(["y ~ x1", "y ~ x1 + x2", "y ~ x1 + x2 + x3"], data)
    table = found.table
    assert table.difference["y ~ x1"] < table.se[found.best]
    assert table.pvalue["y ~ x1"] < 0.05
    assert found.simplest == "y ~ x1 + x2"


def test_simplest_degree():
    rng = np.random.default_rng(3)
    x = rng.uniform(-2, 2, 200)
    data = {"x": x, "y": x * x + 0.1 * x**3 + rng.normal(size=200)}
    found = compare({d: f"y ~ poly(x, {d})" for d in range(1, 7)}, data)
    assert found.simplest == 2 < found.best
    assert found.table.pvalue[1] < 1e-6


def test_one_model_written_twice(data):
    table = compare(["y ~ x1 + x2", "y ~ I(x1 + x2) + x2", "y ~ x1 + x2"], data).table[:3]
    assert table.index[2] == "y ~ x1 + x2 (2)"
    assert list(table.pvalue.dropna()) == [1, 1]


def test_common_rows_and_splits(data):
    data.loc[:4, "x1"] = data.loc[3:9, "x2"] = np.nan
    found = compare(["y ~ x1 + x3", "y ~ x2"], data, seed=4)
    assert (found.nobs, found.dropped.to_dict()) == (80, {"x1": 5, "x2": 7})
    for formula, result in found.results.items():
        assert result.mse == pytest.approx(regcv.cv_ols(formula, data.dropna(), seed=4).mse)
    twins = compare(["y ~ x3", "y ~ x3"], data, UnseededFolds(shuffle=True)).table
    assert twins.mse.iloc[0] == twins.mse.iloc[1]


@pytest.mark.parametrize(
    ("formula", "options"), [("x1 + g", {}), ("x1 + C(fold2)", {"absorb": "fold2"})]
)
def test_smearing_is_learned_in_each_split(data, formula, options):
    data = data.assign(pay=np.exp(data.y / 2), fold2=data.year % 3)

    def predict(train, test):
        fit = smf.wls(f"np.log(pay) ~ {formula}", train, weights=train.w).fit()
        return np.exp(fit.predict(test)) * np.average(np.exp(fit.resid), weights=train.w)

    logged = regcv.cv_ols("np.log(pay) ~ " + ("x1" if options else formula), data, **options)
    with pytest.warns(RegcvWarning, match="units of pay"):
        found = compare({"log": logged, "level": "pay ~ x1"}, data, "fold", weights="w")
    expected = np.average((data.pay - by_fold(data, predict)) ** 2, weights=data.w)
    assert found.table.mse["log"] == pytest.approx(expected)
    assert found.table.pvalue.count() == 2
    assert compare([logged, "np.log(pay) ~ x2"], data).response == "np.log(pay)"


@pytest.mark.parametrize("cv", [10, "fold", Holdout("test"), Rolling("year")])
def test_tuned_models_are_judged_by_nested_error(data, cv):
    options = {"alphas": 8, "rule": "1se", "unpenalized": ["x1"]}
    ridge = regcv.cv_ridge("y ~ x1 + x2 + x3", data[:50], **options)
    found = compare({"ridge": ridge, "ols": "y ~ x1"}, data, cv)
    inner = 10 if isinstance(cv, Holdout) else cv
    expected = regcv.cv_ridge("y ~ x1 + x2 + x3", data, inner, **options).nested(cv).mse
    assert found.table.mse["ridge"] == pytest.approx(expected)
    assert found.results["ridge"].nested().mse == pytest.approx(expected)
    assert 2 < found.table.parameters["ridge"] < 4


@pytest.mark.parametrize(
    "options", [{"weights": "w"}, {"groups": "firm"}, {"cv": Rolling("year")}, {"cv": "fold"}]
)
def test_facts_about_the_data_carry_over(data, options):
    data = data[["y", "x1", "x2", "w", "firm", "year", "fold"]]
    earlier = regcv.cv_ols("y ~ x1", data, **options)
    table = compare(
        {"a": earlier, "b": "y ~ .", "c": pickle.loads(pickle.dumps(earlier))}, data
    ).table
    assert table.mse["a"] == pytest.approx(earlier.mse)
    assert table.mse["b"] == pytest.approx(regcv.cv_ols("y ~ .", data, **options).mse)


def test_a_random_scheme_carries_over_where_the_results_agree(data):
    a, b, c = (
        regcv.cv_ols(f"y ~ {x}", data, cv) for x, cv in [("x1", "loo"), ("x2", "loo"), ("g", 5)]
    )
    assert list(compare([a, b], data).table.mse[:2]) == pytest.approx([a.mse, b.mse])
    assert compare([a, c], data).scheme == "10-fold"


def test_conflicting_arguments(data):
    a, b = (regcv.cv_ols("y ~ x1", data, weights=w) for w in (data.w, 1 / data.w))
    with pytest.raises(RegcvError, match="different weights=.*Pass weights="):
        compare([a, b], data)
    with pytest.warns(RegcvWarning, match="'b' had its own weights="):
        assert compare({"a": a, "b": b}, data, weights=data.w).results["b"].mse == a.mse
    rolling = regcv.cv_ols("y ~ x1", data, Rolling("year"))
    with pytest.warns(RegcvWarning, match="its own cv="):
        assert compare([rolling], data, 10).scheme == "10-fold"


def test_classifiers(data):
    data["answer"] = np.where(data.yes, "yes", "no")
    found = compare({"a": "answer ~ x1 + x2", "b": "answer ~ x3"}, data, "fold")
    chance = by_fold(data, lambda a, b: smf.logit("yes ~ x1 + x2", a).fit(disp=0).predict(b))
    right, row = (chance > 0.5) == data.yes, found.table.loc["a"]
    assert row.log_loss == pytest.approx(log_loss(data.yes, chance))
    assert row.error_rate == pytest.approx(1 - right.mean())
    assert row.accuracy_sd == pytest.approx(right.groupby(data.fold).mean().std())
    assert row.false_negative_rate == pytest.approx(1 - recall_score(data.yes, chance > 0.5))
    folds = [fold for _, fold in data.groupby("fold")]
    aucs = [roc_auc_score(fold.yes, chance[fold.index]) for fold in folds]
    pairs = [fold.yes.sum() * (1 - fold.yes).sum() for fold in folds]
    assert row.auc == pytest.approx(np.average(aucs, weights=pairs))
    assert found.table.error_rate["baseline"] == pytest.approx((data.yes == 0).mean())


def test_which_formulas_are_logits(data):
    assert compare(["yes ~ x1"], data).measure == "mse"
    assert compare(["I(y > 2) ~ x1"], data).measure == "log_loss"
    earlier = regcv.cv_logit("yes ~ x2", data, positive=0)
    found = compare({"a": "yes ~ x1", "b": earlier}, data, LeavePairOut(samples=20))
    assert found.results["a"].positive == 0
    assert found.table.log_loss["a"] == found.results["a"].log_loss


def test_the_result_is_immutable_and_pickles(data):
    power = 2  # noqa: F841  (the formula reads it)
    found = compare({"baseline": "y ~ x1", ("a", 1): "y ~ I(x1**power)"}, data, seed=None)
    table = found.table
    table.iloc[0, 0] = -1
    assert pickle.loads(pickle.dumps(found)).table.equals(found.table)
    assert found.table.iloc[0, 0] > 0
    assert found.baseline == "(baseline)"
    assert compare(found.results, data, seed=found.seed).table.equals(found.table)
    assert "2 models, n=90, 10-fold" in repr(found)
    with pytest.raises(AttributeError):
        found.best = "other"


@pytest.mark.parametrize(
    ("models", "message"),
    [
        ("y ~ x1", "list or dict"),
        ([], "empty"),
        (["y ~ x1", 3], r"models\[1\] is a int"),
        ({"a": "y ~ x1", "b": "y ~ xx2"}, "In the model 'b'.*xx2"),
        (["y ~ x1", "x2 ~ x1"], "cannot be compared"),
        (["w ~ x1", "np.log10(w) ~ x1"], "cannot be compared"),
    ],
)
def test_bad_models(data, models, message):
    with pytest.raises(RegcvError, match=message):
        compare(models, data)


def test_models_that_do_not_mix(data, make):
    logit = regcv.cv_logit("yes ~ x1", data)
    with pytest.raises(RegcvError, match="'log_loss' or 'brier' for these models, not 'mae'"):
        compare([logit], data, measure="mae")
    with pytest.raises(RegcvError, match=r"absorb= is not for.*C\(column\)"):
        compare([logit], data, absorb="firm")
    with pytest.raises(RegcvError, match="within=True is for least squares"):
        compare([regcv.cv_glm("w ~ x1", data, family="gamma")], data, absorb="firm", within=True)
    with pytest.raises(RegcvError, match="within=True.*'y ~ x1' absorbs nothing"):
        compare(["y ~ x1"], data, within=True)
    with pytest.raises(RegcvError, match="within=True.*transform"):
        compare(["w ~ x1", "np.log(w) ~ x1"], data, absorb="firm", groups="firm", within=True)
    with pytest.raises(RegcvError, match="same positive="):
        compare([logit, regcv.cv_logit("yes ~ x2", data, positive=0)], data)
    with pytest.raises(RegcvError, match="smearing.*cv=10"):
        compare(["w ~ x1", "np.log(w) ~ x1"], make(20_000), "loo")


def test_rounding_does_not_choose_among_perfect_fits(data):
    found = compare(["y ~ x1 + x2 + x3", "y ~ x1 + x2", "y ~ x1"], data.assign(y=0.3 * data.x1 + 7))
    assert found.simplest == "y ~ x1"
    assert list(found.table.pvalue[:3].dropna()) == [1, 1]


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_a_wild_model_spoils_only_its_own_row(data):
    tame = {"line": "w ~ x1", "cubic": "w ~ poly(x1, 3)"}
    table = compare({"wild": "np.log(w) ~ poly(x1, 15)", **tame}, data[:30]).table
    assert table.mse["wild"] > 1e100
    pd.testing.assert_frame_equal(table[1:], compare(tame, data[:30]).table)


@pytest.mark.parametrize("argument", ["groups", "weights", "absorb"])
def test_values_given_row_by_row_follow_their_rows(data, argument):
    column = "w" if argument == "weights" else "firm"
    earlier = regcv.cv_ols("y ~ x1", data, "loo", **{argument: data[column].to_numpy()})
    shuffled = data.sort_values("x2")
    assert compare([earlier], shuffled).table.mse.iloc[0] == pytest.approx(earlier.mse)
    renumbered = shuffled.reset_index(drop=True)
    with pytest.raises(RegcvError, match=f"{argument}= row by row.*Pass {argument}="):
        compare([earlier], renumbered)
    found = compare([earlier], renumbered, **{argument: column})
    assert found.table.mse.iloc[0] == pytest.approx(earlier.mse)


def test_splits_given_by_position_are_refused_on_other_rows(data):
    for cv in (data.fold.to_numpy(), list(UnseededFolds(3).split(data))):
        earlier = regcv.cv_ols("y ~ x1", data, cv)
        assert compare([earlier], data).table.mse.iloc[0] == pytest.approx(earlier.mse)
        with pytest.raises(RegcvError, match="cv= row by row"):
            compare([earlier], data[::-1])


def test_counts_equal_repeated_rows(data):
    data = data.assign(times=1 + data.firm % 3, x3=data.x3.mask(data.firm == 4))
    models = ["y ~ x1 + x2", "y ~ x3"]
    repeated = data.loc[data.index.repeat(data.times)].reset_index(drop=True)
    found = compare(models, data, "fold", counts="times")
    pd.testing.assert_frame_equal(found.table, compare(models, repeated, "fold").table)


def test_absorb_applies_to_all_and_adds_its_baseline(make):
    data = make(300)
    found = compare({"a": "y ~ x1", "b": "y ~ x1 + x2"}, data, "fold", absorb="firm")
    for row, formula in {"a": "y ~ x1 + C(firm)", "baseline: effects": "y ~ C(firm)"}.items():
        predicted = by_fold(data, lambda a, b, f=formula: smf.ols(f, a).fit().predict(b))
        assert found.table.mse[row] == pytest.approx(((data.y - predicted) ** 2).mean())
    assert found.table.parameters["baseline: effects"] == 23
    options = {"absorb": "firm", "groups": "firm", "within": True}
    alone = regcv.cv_ols("y ~ x1", data, **options)
    assert compare(["y ~ x1"], data, **options).table.mse.iloc[0] == pytest.approx(alone.mse)


@pytest.mark.parametrize(
    ("transform", "inverse"),
    [("np.log", np.exp), ("np.log1p", np.expm1), ("np.arcsinh", np.sinh)],
)
@pytest.mark.parametrize(("measure", "power"), [("mse", 2), ("mae", 1)])
def test_transformed_responses_by_duans_definition(data, transform, inverse, measure, power):
    data["pay"] = np.exp(data.y / 2)

    def smeared(train, test):
        fit = smf.ols(f"{transform}(pay) ~ x1", train).fit()
        return fit.predict(test).map(lambda p: inverse(p + fit.resid.to_numpy()).mean())

    models = {"bent": f"{transform}(pay) ~ x1", "level": "pay ~ x1"}
    table = compare(models, data, "fold", measure=measure).table
    expected = {
        "bent": by_fold(data, smeared),
        "level": by_fold(data, lambda a, b: smf.ols("pay ~ x1", a).fit().predict(b)),
        "baseline": by_fold(data, lambda a, b: a.pay.mean() + 0 * b.pay),
    }
    for name, predicted in expected.items():
        assert table[measure][name] == pytest.approx(((data.pay - predicted).abs() ** power).mean())
    training = ((data.pay - smeared(data, data)).abs() ** power).mean()
    assert table[f"train_{measure}"]["bent"] == pytest.approx(training)


def test_a_linear_probability_model_meets_a_logit_on_the_brier_score(data):
    models = {"lpm": regcv.cv_ols("yes ~ x1", data), "logit": regcv.cv_logit("yes ~ x1", data)}
    table = compare(models, data, "fold").table
    fits = {
        "lpm": lambda rows: smf.ols("yes ~ x1", rows).fit(),
        "logit": lambda rows: smf.logit("yes ~ x1", rows).fit(disp=0),
    }
    for name, fit in fits.items():
        chance = by_fold(data, lambda a, b, fit=fit: fit(a).predict(b))
        assert table.brier[name] == pytest.approx(((data.yes - chance) ** 2).mean())
        assert table.error_rate[name] == pytest.approx(((chance > 0.5) != data.yes).mean())
        training = ((data.yes - fit(data).predict(data)) ** 2).mean()
        assert table.train_brier[name] == pytest.approx(training)
    forwards, backwards = (compare(dict(m), data).table for m in (models, reversed(models.items())))
    pd.testing.assert_frame_equal(forwards, backwards.loc[forwards.index])


def test_fitted_statsmodels_models(data):
    fitted = smf.wls("y ~ x1", data, weights=data.w).fit()
    found = compare({"fitted": fitted, "text": "y ~ x1"}, data[::-1], "fold")
    predicted = by_fold(data, lambda a, b: smf.wls("y ~ x1", a, weights=a.w).fit().predict(b))
    expected = np.average((data.y - predicted) ** 2, weights=data.w)
    assert list(found.table.mse[:2]) == pytest.approx([expected, expected])
    probit = smf.probit("yes ~ x1", data).fit(disp=0)
    result = compare([probit], data).results["probit: yes ~ x1"]
    assert list(result.params) == pytest.approx(list(probit.params))
    with pytest.raises(RegcvError, match="In the model 0: its offset.*not a column"):
        compare([smf.logit("yes ~ x1", data, offset=data.x2 / 2).fit(disp=0)], data)


def test_coefficients_side_by_side(data):
    ridge = regcv.cv_ridge("y ~ x1 + x3", data, alphas=5)
    models = {"small": "y ~ x1", ("large", 2): "y ~ x1 + x2", "ridge": ridge}
    table = compare(models, data, cluster="firm").coef_table()
    assert list(table.index) == ["Intercept", "x1", "x2", "x3"]
    assert list(table.columns.unique("model")) == list(models)
    fit = smf.ols("y ~ x1", data).fit(cov_type="cluster", cov_kwds={"groups": data.firm})
    assert list(table["small", "estimate"].dropna()) == pytest.approx(list(fit.params))
    assert list(table["small", "se"].dropna()) == pytest.approx(list(fit.bse))
    assert list(table["ridge", "estimate"].dropna()) == pytest.approx(list(ridge.params))


def test_poisson_and_gamma_meet_least_squares_on_the_mse(data):
    data["visits"] = 1 + np.random.default_rng(0).poisson(np.exp(1 + data.x1 / 2))
    log = sm.families.links.Log()
    families = {"poisson": sm.families.Poisson(), "gamma": sm.families.Gamma(log)}
    models = {name: regcv.cv_glm("visits ~ x1", data, family=name) for name in families}
    found = compare({**models, "logs": "np.log(visits) ~ x1", "ols": "visits ~ x1"}, data, "fold")
    for name, family in families.items():

        def predict(train, test, family=family):
            return smf.glm("visits ~ x1", train, family=family).fit(tol=1e-12).predict(test)

        expected = ((data.visits - by_fold(data, predict)) ** 2).mean()
        assert found.table.mse[name] == pytest.approx(expected)
    mean = by_fold(data, lambda a, b: a.visits.mean() + 0 * b.visits)
    assert found.table.mse["baseline"] == pytest.approx(((data.visits - mean) ** 2).mean())
    assert compare(models, data).measure == "mse"  # their deviances are not comparable
    table = compare([models["poisson"]], data, "fold").table
    expected = families["poisson"].deviance(data.visits, mean) / len(data)
    assert table.deviance["baseline"] == pytest.approx(expected)


@pytest.mark.parametrize("fit", [lambda f, d: smf.ols(f, d).fit(), regcv.cv_ols])
def test_results_on_different_rows_are_refused(data, fit):
    first, second = data[:45], data[45:].reset_index(drop=True)  # the same labels
    for a, b in [(first, second), (first, data), (data, first)]:
        models = {"men": fit("y ~ x1", a), "women": fit("y ~ x1", b)}
        for passed in (data, None):
            with pytest.raises(RegcvError, match="'men' and 'women' were fitted to different rows"):
                compare(models, passed)


def test_results_that_share_their_rows_are_fitted_again_on_new_data(data):
    data.loc[[1, 2], "x1"], data.loc[[2, 3, 4], "x2"] = np.nan, np.nan
    formulas, part = {"a": "y ~ x1 + g", "b": "y ~ x2 + g"}, data[:60]
    expected = compare(formulas, data).table
    for a, b in [
        (part, part[::-1].reset_index(drop=True).astype({"g": "category"})),
        (part.dropna(subset="x1"), part.dropna(subset="x2")),
        (part[["y", "x1", "g"]].dropna(), part[["y", "x2", "g"]].dropna()),
    ]:
        models = {"a": regcv.cv_ols(formulas["a"], a), "b": regcv.cv_ols(formulas["b"], b)}
        pd.testing.assert_frame_equal(compare(models, data).table, expected)


def test_results_bring_their_data(data):
    data.loc[[1, 2], "x2"] = np.nan
    expected = compare(TWO, data).table
    small, large = (regcv.cv_ols(formula, data) for formula in TWO.values())
    for a, b in [
        (small, TWO["large"]),
        (smf.ols(TWO["small"], data).fit(), smf.ols(TWO["large"], data.dropna()).fit()),
        pickle.loads(pickle.dumps((small, large))),  # each keeps only its own columns
    ]:
        pd.testing.assert_frame_equal(compare({"small": a, "large": b}).table, expected)
    with pytest.raises(RegcvError, match="Formulas need data"):
        compare(TWO)
    backwards = regcv.cv_ols("y ~ x3", data[["y", "x3"]][::-1])
    with pytest.raises(RegcvError, match="uses 'x3'.*cannot be matched"):
        compare([regcv.cv_ols("y ~ x1", data[["y", "x1"]]), backwards])


def test_an_offset_formula_beside_a_glm_must_name_its_family(data):
    formula = "w ~ x1 + offset(x2 / 9)"
    poisson = regcv.cv_glm(formula, data, family="poisson")
    with pytest.raises(RegcvError, match="'b' is a formula with an offset.*cv_glm.*cv_ols"):
        compare({"a": poisson, "b": formula}, data)
    models = {"a": poisson, "b": regcv.cv_ols(formula, data), "c": "np.log(w) ~ offset(x2 / 9)"}
    assert 'Poisson for "a"; OLS for "b", "c"' in compare(models, data).summary()
    assert "Methods" not in compare(TWO, data).summary()


@pytest.mark.parametrize("way", ["column", "values", "two"])
def test_a_statsmodels_fit_keeps_its_clusters(data, way):
    data.loc[[3, 50], "x1"] = np.nan
    used = data.dropna()
    firm = pd.factorize(used.firm)[0] + 1000
    groups = {"column": used.firm, "values": firm, "two": np.c_[firm, used.year]}[way]
    fit = smf.ols("y ~ x1", data).fit(cov_type="cluster", cov_kwds={"groups": groups})
    expected = fit.bse
    if way == "two":  # statsmodels has another small-sample factor
        expected = regcv.cv_ols("y ~ x1", data, cluster=["firm", "year"]).coef_table().se
    assert list(regcv.cv_ols(fit).coef_table().se) == pytest.approx(list(expected))
    assert list(compare({"a": fit}).coef_table()["a", "se"]) == pytest.approx(list(expected))
    own = smf.ols("y ~ x1", data).fit(cov_type="cluster", cov_kwds={"groups": used.fold})
    assert list(regcv.cv_ols(fit, cluster="fold").coef_table().se) == pytest.approx(list(own.bse))


def test_standard_errors_that_do_not_carry_over_get_a_note(data):
    fit = smf.ols("y ~ x1", data).fit(cov_type="HAC", cov_kwds={"maxlags": 2})
    with pytest.warns(RegcvWarning, match="HAC standard errors do not carry over"):
        assert "HAC" in regcv.cv_ols(fit).notes[0]
    with pytest.warns(RegcvWarning, match="HAC standard errors do not carry over"):
        compare([fit, "y ~ x2"])
    assert not any("HAC" in note for note in compare([fit], cluster="firm").notes)
    assert not regcv.cv_ols(smf.ols("y ~ x1", data).fit(cov_type="HC1")).notes
