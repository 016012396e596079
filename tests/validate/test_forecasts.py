"""Rolling: its origins, the rivals of a forecast, and the rule that the future stays unseen."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

from regcv import RegcvError, Rolling, cv_lasso, cv_logit, cv_ols, cv_ridge

pytestmark = pytest.mark.filterwarnings("ignore::regcv.RegcvWarning")


@pytest.fixture
def panel():
    rng = np.random.default_rng(3)
    unit, year = np.divmod(np.arange(12 * 14), 14)
    y = rng.normal(size=(12, 14)).cumsum(axis=1).ravel() + 0.5 * year
    frame = pd.DataFrame({"unit": unit, "year": 2000 + year, "y": y, "x": rng.normal(size=168)})
    return frame.assign(up=rng.random(168) < 0.5).sample(frac=1, random_state=0)


@pytest.fixture
def quarters():
    index = pd.period_range("1980Q1", periods=40, freq="Q", name="quarter")
    rng = np.random.default_rng(0)
    return pd.DataFrame({"y": rng.normal(size=40).cumsum(), "x": rng.normal(size=40)}, index)


@pytest.mark.parametrize("as_dates", [False, True])
def test_first_and_step_name_the_origins(quarters, as_dates):
    expected = cv_ols("y ~ x", quarters, Rolling("quarter", initial=21, horizon=2)).splits[::4]
    data = quarters.to_timestamp() if as_dates else quarters
    found = cv_ols("y ~ x", data, Rolling("quarter", first="1985Q1", step=4, horizon=2)).splits
    assert [label.year for label in found.index] == [1985, 1986, 1987, 1988, 1989]
    assert_allclose(found.validation_mse, expected.validation_mse)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"first": "1970Q1"}, "none of the periods.*1980Q1 to 1989Q4"),
        ({"first": "1985"}, "4 of the periods"),
        ({"first": "1989Q4"}, "Lower first="),
        ({"first": "1985Q1", "initial": 4}, "one of them"),
        ({"step": 0}, "step"),
    ],
)
def test_origins_that_cannot_be(quarters, options, message):
    with pytest.raises(RegcvError, match=message):
        cv_ols("y ~ x", quarters, Rolling("quarter", **options))


def test_no_change_is_the_value_at_the_origin(quarters):
    result = cv_ols("y ~ x", quarters, Rolling("quarter", initial=20, horizon=4))
    assert_allclose(result.baselines["no change"], (quarters.y.diff(4)[23:] ** 2).mean())


def test_no_change_follows_each_unit(panel):
    ordered = panel.sort_values(["unit", "year"])
    changes = ordered.groupby("unit").y.diff()[ordered.year > 2008]
    scheme = Rolling("year", first=2008)
    for result in (
        cv_ols("y ~ x", panel, scheme, absorb=["year", "unit"]),
        cv_ols("y ~ lag(y, 1, by=unit)", panel, scheme),
        cv_ols("y ~ x", panel.set_index(["year", "unit"]), scheme),
    ):
        assert_allclose(result.baselines["no change"], (changes**2).mean())
    assert "no change" not in cv_ols("y ~ x", panel, scheme).baselines


@pytest.mark.parametrize(
    "options",
    [
        {"formula": "y ~ x + C(year) + C(unit)"},
        {"formula": "y ~ x + C(year, Sum)", "absorb": "unit"},
        {"formula": "y ~ x", "absorb": ["unit", "year"]},
    ],
    ids=str,
)
def test_time_effects_carry_the_last_period_forward(panel, options):
    def forecast(origin, new):
        fit = smf.ols("y ~ x + C(year) + C(unit)", panel[panel.year <= origin]).fit()
        return fit.predict(new.assign(year=origin))

    result = cv_ols(data=panel, cv=Rolling("year", horizon=2), **options)
    later = panel[panel.year == 2011]
    assert_allclose(result.predictions[later.index], forecast(2009, later))
    assert_allclose(result.predict(later.assign(year=2014)), forecast(2013, later))


LAGS = "lag(y, range(2, 4), by=unit) + bs(lag(x, 2, by=unit), df=4)"
MODELS = {
    "ols": partial(cv_ols, f"y ~ {LAGS} + C(year)"),
    "absorbed": partial(cv_ols, "y ~ lag(y, 2, by=unit)", absorb=["unit", "year"]),
    "logit": partial(cv_logit, "up ~ lag(x, 2, by=unit)"),
    "ridge": lambda *args: cv_ridge(f"y ~ {LAGS}", *args, alphas=8).nested(),
    "lasso": lambda *args: cv_lasso(
        "y ~ lag(y, range(2, 4), by=unit)", *args, absorb="unit"
    ).nested(),
    "lasso logit": lambda *args: cv_logit(
        "up ~ lag(x, 2, by=unit)", *args, penalty="lasso", alphas=8
    ).nested(),
}


@pytest.mark.parametrize("model", MODELS)
def test_nothing_after_an_origin_reaches_its_forecast(panel, model):
    scheme, future = Rolling("year", first=2009, horizon=2), panel.year > 2010
    changed = panel.assign(
        y=panel.y.mask(future, 50 - 3 * panel.y),
        x=panel.x.mask(future, 9 * panel.x),
        up=panel.up ^ future,
    )
    before, after = (MODELS[model](frame, scheme).predictions for frame in (panel, changed))
    assert_allclose(after[panel.year == 2012], before[panel.year == 2012], rtol=1e-8)
    assert not np.allclose(after[panel.year == 2013], before[panel.year == 2013])


def test_an_outer_rolling_scheme_refuses_look_ahead_too(panel):
    lasso = cv_lasso("y ~ lag(y, 1, year, by=unit)", panel, alphas=5)
    with pytest.raises(RegcvError, match="horizon"):
        lasso.nested(Rolling("year", horizon=2))
