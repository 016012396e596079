"""The double lasso, against two separate lassos followed by statsmodels."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

from regcv import RegcvError, RegcvWarning, cv_lasso
from regcv.api.double_lasso import double_lasso

CONTROLS = "a + b + c + e + f + year"


@pytest.fixture(scope="module")
def treated(panel):
    """`year` predicts the treatment, and has no effect of its own on the response."""
    rng = np.random.default_rng(2)
    dose = 0.5 * panel["year"] + np.sin(panel["unit"]) + rng.normal(size=len(panel))
    return panel.assign(dose=dose, y=panel["y"] - 0.05 * dose)


def post_lasso(target, frame, rule="plugin", **options):
    return cv_lasso(f"{target} ~ {CONTROLS}", frame, "fold", rule=rule, post=True, **options)


@pytest.mark.parametrize(
    "options",
    [{}, {"weights": "w", "cluster": "unit"}, {"unpenalized": ["f"], "rule": "1se"}],
)
def test_double_selection_is_ols_on_the_union(treated, options):
    result = double_lasso(f"y ~ {CONTROLS}", treated, "dose", cv="fold", **options)
    each = {target: post_lasso(target, treated, **options).selected for target in ("y", "dose")}
    assert result.selected_for == each
    assert set(result.selected) == {*each["y"], *each["dose"]} > set(each["y"])
    formula = "y ~ dose + " + " + ".join(result.selected)
    model = smf.wls(formula, treated, weights=treated["w"] if "weights" in options else 1)
    if "cluster" in options:
        fit = model.fit(cov_type="cluster", cov_kwds={"groups": treated["unit"]}, use_t=True)
    else:
        fit = model.fit(cov_type="HC1", use_t=True)
    expected = [fit.params["dose"], fit.bse["dose"], *fit.conf_int().loc["dose"]]
    table = result.coef_table()
    np.testing.assert_allclose(table.loc["dose", ["estimate", "se", "low", "high"]], expected)


def test_several_treatments_with_absorbed_effects(treated):
    result = double_lasso(f"y ~ {CONTROLS}", treated, ["dose", "k"], absorb="unit")
    assert list(result.params.index) == ["k[T.v]", "k[T.w]", "dose"]
    fit = smf.ols("y ~ dose + k + C(unit) + " + " + ".join(result.selected), treated).fit()
    np.testing.assert_allclose(result.params, fit.params[result.params.index])
    assert "unit" in result.covariance.description


@pytest.mark.parametrize("rule", ["plugin", "1se"])
def test_cross_fitting_regresses_held_out_residuals(treated, rule):
    residuals = pd.DataFrame(0.0, treated.index, ["y", "dose"])
    for fold in range(4):
        held = treated["fold"] == fold
        for target in residuals:
            prediction = post_lasso(target, treated[~held], rule).predict(treated[held])
            residuals.loc[held, target] = treated[target][held] - prediction
    fit = smf.ols("y ~ 0 + dose", residuals).fit(cov_type="HC0")
    result = double_lasso(
        f"y ~ {CONTROLS}", treated, "dose", method="crossfit", cv="fold", rule=rule
    )
    assert result.params["dose"] == pytest.approx(fit.params["dose"])
    assert result.coef_table()["se"].item() == pytest.approx(fit.bse["dose"] * np.sqrt(240 / 238))


@pytest.mark.parametrize("groups", [None, "unit"])
def test_cross_fitting_leaves_no_trace_of_the_absorbed_effects(treated, groups):
    shift = 50 * np.cos(treated["unit"])
    moved = treated.assign(y=treated["y"] + shift, dose=treated["dose"] + shift)
    options = {"method": "crossfit", "absorb": "unit", "groups": groups, "cv": 3}
    first, second = (
        double_lasso(f"y ~ {CONTROLS}", frame, "dose", **options) for frame in (treated, moved)
    )
    pd.testing.assert_frame_equal(first.coef_table(), second.coef_table())
    assert first.coef_table().eval("low < -0.05 < high").item()


def test_the_dot_and_missing_values(treated):
    frame = treated[["y", "dose", *"abcef", "year"]].rename(columns={"dose": "the dose"})
    frame.loc[:9, "the dose"] = np.nan
    result = double_lasso("y ~ .", frame, "the dose")
    plain = double_lasso(f"y ~ {CONTROLS}", treated[10:], "dose")
    assert (result.nobs, result.candidates) == (230, 6)
    assert result.params.item() == pytest.approx(plain.params.item())
    assert double_lasso("y ~ .", frame, 'np.abs(Q("the dose"))').candidates == 6


@pytest.mark.filterwarnings("ignore:.*looks beyond its own row")
@pytest.mark.parametrize(
    ("controls", "treatment"),
    [
        ("a + b + dose", "I(dose**2)"),
        ("a + b + dose", "a:dose"),
        ("a + b + dose.groupby(unit).transform('mean')", "dose"),
    ],
)
def test_margins_and_group_means_of_the_treatment_may_be_controls(treated, controls, treatment):
    effect = double_lasso(f"y ~ {controls}", treated, treatment)
    assert len(effect.params) == 1
    assert np.isfinite(effect.params).all()


def test_folds_that_divide_clusters_get_a_note(treated):
    with pytest.warns(RegcvWarning, match="groups='unit'"):
        double_lasso(f"y ~ {CONTROLS}", treated, "dose", method="crossfit", cluster="unit", cv=3)


@pytest.mark.parametrize(
    ("formula", "treatment", "options", "message"),
    [
        ("y ~ a * dose", "dose", {}, "contains the treatment"),
        ("y ~ a + I(a * dose)", "dose", {}, "contains the treatment"),
        ("y ~ a + I(dose**2)", "dose", {}, "contains the treatment"),
        ("y ~ a + b + center(dose):a", "dose", {}, "contains the treatment"),
        ("y ~ a + b", "y", {}, "the response itself"),
        ("y ~ a + b", [], {}, "is empty"),
        ("y ~ dose", "dose", {}, "some candidate controls"),
        ("y ~ a + b", "I(a - b)", {}, "cannot be estimated"),
        ("y ~ a + b", "unit", {"absorb": "unit"}, "cannot be estimated"),
        ("y ~ a + b", "dose", {"unpenalized": ["dose"]}, "is the treatment"),
        ("y ~ a + b", "dose", {"method": "both"}, "method must be"),
    ],
)
def test_bad_input_is_refused(treated, formula, treatment, options, message):
    with pytest.raises(RegcvError, match=message):
        double_lasso(formula, treated, treatment, **options)
