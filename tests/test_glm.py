"""cv_glm, against statsmodels refits and exact arithmetic."""

import pickle
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf

from regcv import RegcvError, cv_glm, cv_logit
from regcv.api.families import GLM_FAMILIES

pytestmark = pytest.mark.filterwarnings("ignore::regcv.RegcvWarning")

STATSMODELS = {
    "poisson": sm.families.Poisson(),
    "gamma": sm.families.Gamma(sm.families.links.Log()),
    "binomial": sm.families.Binomial(),
}
every_family = pytest.mark.parametrize("family", STATSMODELS)


@pytest.fixture(scope="module")
def data():
    """Each family's response is in the column of its name."""
    rng, n = np.random.default_rng(0), 160
    data = pd.DataFrame(rng.normal(size=(n, 2)), columns=["a", "b"])
    data = data.assign(fold=np.arange(n) % 4, g=rng.choice(list("pqr"), n))
    data = data.assign(unit=rng.integers(6, size=n), year=rng.integers(3, size=n))
    data = data.assign(exposure=rng.uniform(0.5, 3, n), trials=rng.integers(1, 9, n))
    mean = data.exposure * np.exp(0.5 * data.a - 0.3 * data.b + 0.1 * data.unit)
    return data.assign(
        poisson=rng.poisson(mean),
        gamma=rng.gamma(2, mean / 2),
        binomial=rng.binomial(data.trials, mean / (2 + mean)) / data.trials,
    )


def fitted(formula, rows, family):
    options = {"var_weights": rows.trials, "offset": np.log(rows.exposure)}
    model = smf.glm(formula, rows, family=STATSMODELS[family], **options)
    return model.fit(tol=1e-13, tol_criterion="params")


def refits(formula, data, family):
    """The held-out predictions, their mean deviance, and the mean training deviance."""
    predicted, training = pd.Series(np.nan, data.index), []
    for _, held in data.groupby("fold"):
        fit = fitted(formula, train := data.drop(held.index), family)
        predicted[held.index] = fit.predict(held, offset=np.log(held.exposure))
        training.append(fit.deviance / train.trials.sum())
    deviance = STATSMODELS[family].deviance(data[family], predicted, data.trials)
    return predicted, deviance / data.trials.sum(), np.mean(training)


def call(formula, data, family, **options):
    formula += " + offset(np.log(exposure))"
    return cv_glm(formula, data, "fold", family=family, weights="trials", **options)


@every_family
def test_measures_are_those_of_statsmodels_refits(data, family):
    result = call(f"{family} ~ a + b + g", data, family)
    predicted, deviance, training = refits(f"{family} ~ a + b + g", data, family)
    baseline, errors = refits(f"{family} ~ 1", data, family)[1], data[family] - predicted
    mse, mae = (np.average(abs(errors) ** power, weights=data.trials) for power in (2, 1))
    np.testing.assert_allclose(result.predictions, predicted, rtol=1e-8)
    np.testing.assert_allclose(
        [result.deviance, result.train_deviance, result.baseline_deviance, result.r2],
        [deviance, training, baseline, 1 - deviance / baseline],
        rtol=1e-8,
    )
    np.testing.assert_allclose([result.mse, result.rmse**2, result.mae], [mse, mse, mae], rtol=1e-8)


@every_family
def test_a_statsmodels_model_brings_its_family_and_a_pickle_predicts(data, family):
    fit = fitted(f"{family} ~ a + g", data, family)
    np.testing.assert_allclose(cv_glm(fit).params, fit.params, rtol=1e-8)
    restored = pickle.loads(pickle.dumps(call(f"{family} ~ a + g", data, family)))
    np.testing.assert_allclose(restored.predict(data), fit.fittedvalues, rtol=1e-8)


@pytest.mark.parametrize("family", ["poisson", "gamma"])
def test_absorbed_effects_predict_as_dummies_do(data, family):
    result = call(f"{family} ~ a + b", data, family, absorb=["unit", "g:year"])
    with_cells = data.assign(cell=data.g + data.year.astype(str))
    predicted = refits(f"{family} ~ a + b + C(unit) + cell", with_cells, family)[0]
    np.testing.assert_allclose(result.predictions, predicted, rtol=1e-7)


@pytest.mark.parametrize(
    ("family", "y", "mean"),
    [("poisson", 1e12, 1e12 + 1e6), ("poisson", 0, 1e-20), ("gamma", 1e-9, 1.00001e-9)],
)
def test_the_deviance_keeps_its_digits(family, y, mean):
    eta = np.log([mean])
    observed, expected = Decimal(y), Decimal(eta[0]).exp()
    log_ratio = (observed / expected).ln() if y else 0
    if family == "poisson":
        exact = 2 * (observed * log_ratio - observed + expected)
    else:
        exact = 2 * (observed / expected - 1 - log_ratio)
    loss = GLM_FAMILIES[family].loss(eta, np.array([y], float))
    np.testing.assert_allclose(loss, float(exact), rtol=1e-8)


@every_family
def test_losses_are_finite_at_any_predictor(family):
    eta, own = np.array([-1e6, -800, 0, 800, 1e6])[:, None], GLM_FAMILIES[family]
    y = np.array([0, 1e-300, 0.5, 1, 1e35])
    y = y[~own.outside(y)]
    assert np.isfinite([own.loss(eta, y) ** 2, *own.derivatives(eta, y)]).all()
    assert (own.loss(eta, y) > -1e-40).all()


@pytest.mark.parametrize("absorb", [None, "unit"])
def test_a_level_of_zeros_leaves_the_other_slopes_alone(data, absorb):
    zeros = data.assign(poisson=data.poisson * (data.unit != 2))
    result = call("poisson ~ a + b" + " + C(unit)" * (not absorb), zeros, "poisson", absorb=absorb)
    without = fitted("poisson ~ a + b + C(unit)", zeros[zeros.unit != 2], "poisson")
    np.testing.assert_allclose(result.params[["a", "b"]], without.params[["a", "b"]], rtol=1e-8)
    assert (result.splits.status == "separated").all()
    assert np.isfinite(result.deviance)
    assert any("Firth" in note for note in result.notes)
    level = zeros[zeros.unit == 2]
    assert result.predict(level) @ level.trials == pytest.approx(0.5)


@pytest.mark.parametrize("scale", [1e-9, 1e9])
@pytest.mark.parametrize(
    ("family", "options"),
    [
        ("poisson", {}),
        ("poisson", {"engine": "statsmodels"}),
        ("poisson", {"absorb": "g"}),
        ("poisson", {"penalty": "lasso", "alphas": 5, "unpenalized": "g"}),
        ("gamma", {}),
    ],
)
def test_units_do_not_matter_even_with_a_level_of_zeros(data, family, options, scale):
    data = data.assign(poisson=data.poisson * (data.g != "q"))
    terms = "a + b" if "absorb" in options else "a + b + g"
    plain = call(f"{family} ~ {terms}", data, family, **options)
    scaled = call(f"I({scale} * {family}) ~ {terms}", data, family, **options)
    np.testing.assert_allclose(scaled.predictions / scale, plain.predictions, rtol=1e-7)
    assert scaled.r2 == pytest.approx(plain.r2)


def test_a_group_without_successes_gets_half_of_one_trial():
    successes = np.array([1, 3, 2, 4, 0, 0, 0, 0])
    rare = pd.DataFrame({"share": successes / 1000, "trials": 1000, "g": list("aaaabbbb")})
    result = cv_glm("share ~ g", rare, "loo", family="binomial", weights="trials")
    np.testing.assert_allclose(result.predict({"g": ["a", "b"]}), np.array([10.5, 0.5]) / 4001)


def test_a_training_set_of_zeros_gets_half_a_count(data):
    zeros = data.assign(poisson=data.poisson * (data.fold == 0))
    result = cv_glm("poisson ~ a + b", zeros, "fold", family="poisson", penalty="ridge", alphas=[1])
    np.testing.assert_allclose(result.predictions[data.fold == 0], 0.5 / 120)


def test_trials_are_not_taken_for_a_table_of_cells():
    doses = pd.DataFrame({"dose": np.repeat(np.arange(5), 8), "n": np.tile([2, 4], 20)})
    doses["share"] = np.random.default_rng(0).binomial(doses.n, 0.2 + 0.15 * doses.dose) / doses.n
    result = cv_glm("share ~ dose", doses, family="binomial", weights="n")
    fit = smf.glm("share ~ dose", doses, family=STATSMODELS["binomial"], var_weights=doses.n).fit()
    np.testing.assert_allclose(result.params, fit.params, rtol=1e-7)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"family": "poisson"}, "zero or more, but y is -9 in 2 of the 6 rows"),
        ({"family": "gamma"}, "above zero, but y is from -9 to 0 in 3 of the 6 rows"),
        ({"family": "binomial"}, "from 0 to 1, but y is from -9 to 2 in 3 of the 6 rows"),
        ({}, "needs family="),
        ({"family": "tweedie"}, "family must be"),
        ({"family": "logit"}, "use cv_logit"),
        ({"family": "binomial", "absorb": "x"}, r"C\(column\)"),
        ({"family": "poisson", "absorb": "x", "within": True}, "for least squares"),
    ],
)
def test_refusals_name_the_cause(options, message):
    with pytest.raises(RegcvError, match=message):
        cv_glm("y ~ x", {"y": [-9, 0, 0.5, 1, 2, -9], "x": [1, 2, 3, 4, 5, 6]}, 2, **options)


def test_a_proportion_just_above_one_is_shown_in_full():
    with pytest.raises(RegcvError, match=r"y is 1\.0000000000000002 in 1 of"):
        cv_glm("y ~ 1", {"y": [0, 0.5, 0.2, 1 + 2e-16]}, 2, family="binomial")


def test_a_fitted_model_of_another_family_is_refused(data):
    with pytest.raises(RegcvError, match="is a gamma model"):
        cv_glm(fitted("gamma ~ a", data, "gamma"), family="poisson")


@pytest.mark.parametrize("family", ["poisson", "binomial"])
def test_cv_logit_points_to_the_family(data, family):
    with pytest.raises(RegcvError, match=f'cv_glm with family="{family}"'):
        cv_logit(f"{family} ~ a", data)
