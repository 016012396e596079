"""What summaries, tables and plots say, against numbers worked out with pandas and statsmodels."""

import re

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from matplotlib.figure import Figure

from regcv import RegcvError, Rolling, compare, cv_lasso, cv_ols, double_lasso
from regcv.report.formats.text import to_text
from regcv.report.phrases import without_advice
from regcv.results.display import view

pytestmark = pytest.mark.filterwarnings("ignore::regcv.RegcvWarning")


def words(text):
    return " ".join(text.split())


def cells(source, name):
    """The cells of a LaTeX table's row, and of the row under it."""
    lines = [[cell.strip() for cell in line[:-2].split("&")] for line in source.splitlines()]
    at = next(i for i, line in enumerate(lines) if line[0] == name)
    return lines[at][1:], lines[at + 1][1:]


@pytest.fixture
def walk():
    rng = np.random.default_rng(1)
    return pd.DataFrame({"t": range(80), "y": rng.normal(size=80).cumsum(), "x": rng.random(80)})


def test_fixed_effects_are_judged_against_the_effects_alone(data):
    data["y"] = 3 * (data.year % 3) + data.x3
    found = words(cv_ols("y ~ w", data, "fold", absorb="year").summary())

    def error(formula):
        fits = {k: smf.ols(formula, data[data.fold != k]).fit() for k in range(4)}
        return np.mean(
            [e**2 for k, rows in data.groupby("fold") for e in rows.y - fits[k].predict(rows)]
        )

    excess = error("y ~ w + C(year)") / error("y ~ C(year)") - 1
    assert (
        f"does not beat the baseline: its MSE is {excess:.1%} above that of the absorbed" in found
    )


def test_beats_the_baseline_needs_a_small_p_value(data):
    for formula, standing in [("y ~ x1 + x2 + g", "beats"), ("y ~ x1", "does not clearly beat")]:
        p = compare([formula], data.head(50)).table.pvalue["baseline"]
        found = words(cv_ols(formula, data.head(50)).summary())
        assert f"It {standing} the baseline" in found
        assert float(re.search(r"training mean \(p . ([\d.]+)\)", found)[1]) == pytest.approx(
            max(p, 0.001), abs=0.005
        )


def test_a_forecast_is_judged_against_no_change_and_called_conditional(walk):
    found = words(cv_ols("y ~ x", walk, Rolling("t")).summary())
    assert "that of a forecast of no change" in found
    assert f"Baseline (no change) {(walk.y.diff()[40:] ** 2).mean():.3f}"[:-2] in found
    assert "conditional forecast: it uses x" in found
    assert "conditional" not in cv_ols("y ~ lag(x, 1)", walk, Rolling("t")).summary()


def test_forecasts_are_drawn_at_the_period_that_they_are_for(walk):
    result = cv_ols("y ~ 1", walk.sample(frac=1, random_state=0), Rolling("t", horizon=2))
    outcome, forecast = result.plot("forecasts", Figure().add_subplot()).lines
    later, means = walk[41:], walk.y.expanding().mean().shift(2)[41:]
    np.testing.assert_allclose(outcome.get_xydata(), later[["t", "y"]])
    np.testing.assert_allclose(forecast.get_ydata(), means)
    gains = result.plot("cumulative", Figure().add_subplot()).lines[-1].get_ydata()
    np.testing.assert_allclose(gains, (walk.y.diff(2)[41:] ** 2 - (later.y - means) ** 2).cumsum())


def test_each_forecast_test_has_its_own_name(walk):
    result = compare({"a": "y ~ lag(y, 1)", "b": "y ~ lag(y, [1, 2])"}, walk, Rolling("t"))
    text = words(to_text(view(result).report()))
    assert "DM p Diebold-Mariano test CW p Clark-West" in text
    assert "set against the best by a t test on the log ratio" in text


def test_selected_terms_come_by_effect_and_forced_ones_apart(data):
    data["x1"] *= 1000  # its coefficient is then the smallest, and its effect is still the largest
    data["y"] += data.x1 / 200 + 9 * data.x3
    found = words(cv_lasso("y ~ x2 + x1 + x3", data, alphas=[0.01], unpenalized="x3").summary())
    assert "Largest effects x1, x2 Forced in x3" in found


def test_the_winner_among_many_is_called_optimistic(data):
    result = compare([f"x3 ~ poly(w, {k}) + {x}" for k in (1, 2, 3) for x in ("x1", "x2")], data, 3)
    found = words(result.summary())
    assert "optimistic as the least of 6" in found
    assert f"the MSE is {result.nested().mse:#.4g}" in found
    assert "the baseline" not in found


def test_the_journal_table_has_the_errors_of_statsmodels(data, tmp_path):
    data["size"] = data.firm % 4.0
    formula = "y ~ x1 + size"
    models = {"Pooled": formula, "Within": cv_ols(formula, data, absorb="year")}
    models["Firms"] = cv_ols(formula, data, absorb="firm")
    result = compare(models, data)
    source = result.to_latex(tmp_path / "t.tex", digits=4, rename={"x1": "R&D"})
    assert (tmp_path / "t.tex").read_text() == source
    source = source.replace(r"R\&D", "RD")
    pooled = smf.ols(formula, data).fit(cov_type="HC1")
    estimates, errors = cells(source, "RD")
    assert (estimates[0], errors[0]) == (f"{pooled.params.x1:.4f}", f"({pooled.bse.x1:.4f})")
    assert cells(source, "size")[0][2] == "omitted"
    assert cells(source, "firm fixed effects")[0] == ["No", "No", "Yes"]
    assert cells(source, "Observations") == (["90"] * 3, ["robust", "robust", "by firm"])
    assert cells(source, "CV MSE")[0][0] == f"{result.table.mse['Pooled']:.3f}"
    assert "omitted" in result._repr_html_()
    with pytest.raises(RegcvError, match="End it with .tex"):
        result.to_latex(tmp_path / "t.html")


def test_a_tuned_model_has_no_errors_and_its_nested_error_in_the_table(data):
    result = cv_lasso("y ~ x1 + x2", data, 3, alphas=4)
    source = result.to_latex()
    assert "(" not in "".join(cells(source, "x1")[1])
    assert cells(source, "CV RMSE")[0] == [f"{result.nested().rmse:.3f}"]


@pytest.mark.parametrize("method", ["selection", "crossfit"])
def test_double_lasso(method, data, tmp_path):
    result = double_lasso("y ~ x2 + x3 + g", data, "x1", method=method, cv=3, cluster="firm")
    row = result.coef_table().iloc[0]
    assert f"x1 in the model of y is {row.estimate:#.4g} (95% interval" in words(result.summary())
    assert cells(result.to_latex(digits=3), "x1") == ([f"{row.estimate:.3f}"], [f"({row.se:.3f})"])
    assert "every confounder" in result.report(tmp_path / "r.html").read_text()
    names = {"data": data}
    exec(view(result).code(), names)
    assert names["result"].params.equals(result.params)


def test_advice_about_python_is_left_out_and_facts_are_kept():
    first = "The term bs(x, df=4) is aliased. It is left out of 3 fits."
    assert without_advice(f'{first} Use penalty="ridge". nested() helps. Try cv_ridge.') == first


def test_tables_name_the_weights(data):
    weighted, plain = cv_ols("y ~ x1", data, weights="w"), cv_ols("y ~ x1", data)
    assert cells(weighted.to_latex(), "Weights")[0] == ["w"]
    assert cells(compare({"a": weighted, "b": plain}, data).to_latex(), "Weights")[0] == ["w", "w"]
    effect = double_lasso("y ~ x2 + x3", data, "x1", weights="w")
    assert cells(effect.to_latex(), "Weights")[0] == ["w"]
    counted = cv_ols("y ~ x1", data.assign(n=2), counts="n")
    assert cells(counted.to_latex(), "Frequency weights")[0] == ["n"]
    assert "eights" not in plain.to_latex()


def test_kept_and_forced_columns_add_up_to_the_slopes(data):
    result = cv_lasso("y ~ x1 + x2 + x3 + g", data, unpenalized=["g"], alphas=5)
    kept = np.count_nonzero(result.params[["x1", "x2", "x3"]])
    found = words(result.summary())
    assert f"keeps {kept} of 3 candidate columns, besides 2 forced in" in found
    assert f"Slopes {kept + 2} " in found


def test_a_row_with_a_count_is_one_of_the_worst_rows_only_once(data):
    data["n"] = 1 + np.arange(len(data)) % 4
    worst = view(cv_ols("y ~ x1", data, "fold", counts="n")).subject.rows.worst()
    repeated = data.loc[data.index.repeat(data.n)]
    fits = {k: smf.ols("y ~ x1", repeated[repeated.fold != k]).fit() for k in range(4)}
    predicted = pd.concat(fits[k].predict(rows) for k, rows in data.groupby("fold"))
    loss = data.n * (data.y - predicted) ** 2
    expected = (loss / loss.sum()).nlargest(8)
    assert list(worst.index) == list(expected.index)
    assert list(worst.share) == pytest.approx(list(expected))
    assert list(worst.predicted) == pytest.approx(list(predicted[expected.index]))


def test_within_levels_the_baseline_is_each_levels_mean(data):
    options = {"absorb": "firm", "groups": "firm", "within": True}
    result = cv_ols("y ~ x1", data, **options)
    deviations = data.y - data.groupby("firm").y.transform("mean")
    assert result.baselines.to_dict() == {"mean": pytest.approx((deviations**2).mean())}
    for found in (result.summary(), compare(["y ~ x1"], data, **options).summary()):
        assert "that of the mean of each level" in words(found)
        assert "effects" not in found
