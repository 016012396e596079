import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from scipy import stats

from regcv import Rolling, compare
from regcv.inference.forecast_tests import diebold_mariano

pytestmark = pytest.mark.filterwarnings("ignore::regcv.RegcvWarning")

# From R's forecast::dm.test(y - a, y - b, h, power) on the rows of `waves` from 10 + h on.
DM_IN_R = {
    (1, "mse"): 0.121811384633,
    (1, "mae"): 0.116685841128,
    (3, "mse"): 0.081304160714,
    (3, "mae"): 0.134515595238,
}


@pytest.fixture
def waves():
    t = np.arange(1, 41)
    y, first, second = (np.sin(k * t) + 0.6 * np.sin(0.3 * t + k) for k in (1.3, 2.1, 0.7))
    return pd.DataFrame({"t": t, "y": y, "a": 0.5 * y + 0.5 * first, "b": 0.3 * y + 0.6 * second})


@pytest.fixture
def macro():
    data = sm.datasets.macrodata.load_pandas().data
    return data.assign(t=data.index, one=data.unemp.shift(1), two=data.unemp.shift(2))[2:]


@pytest.mark.parametrize(("horizon", "measure"), DM_IN_R)
def test_diebold_mariano_equals_r(waves, horizon, measure):
    models = ["y ~ 0 + offset(a)", "y ~ 0 + offset(b)"]
    found = compare(models, waves, Rolling("t", initial=10, horizon=horizon), measure=measure)
    assert found.table.dm_pvalue[:2].max() == pytest.approx(DM_IN_R[horizon, measure], abs=1e-10)
    assert "Diebold" not in found.method


def test_a_negative_variance_falls_back_to_horizon_one_as_in_r():
    differences = np.array([3, 0.5] * 6 + [2.5]) - 1.5
    assert diebold_mariano(differences, 2) == pytest.approx(0.398497466514, abs=1e-10)


def test_unemployment_forecasts(macro):
    models = {"AR(1)": "unemp ~ one", "AR(2)": "unemp ~ one + two", "other": "unemp ~ infl"}
    found = compare(models, macro, Rolling("t", initial=80))
    table, later = found.table, macro.unemp.iloc[80:]
    assert table.pvalue["AR(1)"] < 0.05
    assert table.pvalue["baseline"] < 0.001

    def forecasts(formula):
        return pd.concat(
            smf.ols(formula, macro[:t]).fit().predict(macro[t : t + 1])
            for t in range(80, len(macro))
        )

    large = forecasts(models["AR(2)"])
    rivals = {"AR(1)": forecasts(models["AR(1)"]), "baseline: no change": macro.one.iloc[80:]}
    for row, small in rivals.items():
        differences = (later - small) ** 2 - (later - large) ** 2
        assert list(found.loss_differences()[row]) == pytest.approx(list(differences))
        adjusted = differences + (small - large) ** 2
        expected = stats.ttest_1samp(adjusted, 0, alternative="greater").pvalue
        assert table.cw_pvalue[row] == pytest.approx(expected)
    assert list(table.index[table.cw_pvalue.isna()]) == ["AR(2)", "other"]


def test_clark_west_does_not_depend_on_which_model_wins(waves):
    waves["noise"] = np.random.default_rng(0).normal(size=40)
    found = compare({"small": "y ~ a", "large": "y ~ a + noise"}, waves, Rolling("t"))
    assert found.best == "small"
    small, large = (result.predictions.dropna() for result in found.results.values())
    y = waves.y[small.index]
    adjusted = (y - small) ** 2 - (y - large) ** 2 + (small - large) ** 2
    expected = stats.ttest_1samp(adjusted, 0, alternative="greater").pvalue
    assert found.table.cw_pvalue["large"] == pytest.approx(expected)


def test_one_origin_gives_no_test(waves):
    found = compare(["y ~ a", "y ~ a + b"], waves, Rolling("t", initial=39))
    assert found.table[["pvalue", "dm_pvalue", "cw_pvalue"]].isna().all(axis=None)
    assert found.simplest == found.best
    assert any("Only one period" in note for note in found.notes)
