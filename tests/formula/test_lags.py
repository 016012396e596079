import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from regcv.errors import RegcvError
from regcv.formula import Formula, check_forecast, no_change


def make_panel(seed=0, gaps=0.15):
    """Six firms over twelve years, shuffled, with some rows absent and a repeating index."""
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({"firm": np.repeat(list("abcdef"), 12), "year": np.tile(range(12), 6)})
    data = data.assign(x=rng.normal(size=72), y=rng.normal(size=72), year=data.year + 2000)
    data = data.sample(frac=1 - gaps, random_state=seed)
    return data.set_axis(np.arange(len(data)) % 7)


def merged(data, column, k):
    earlier = data.assign(year=data.year + k)[["firm", "year", column]]
    return data[["firm", "year"]].merge(earlier, how="left")[column].to_numpy()


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("periods", [False, True])
def test_lags_equal_a_merge_on_unit_and_period(build, seed, periods):
    data = make_panel(seed).query("year != 2005")
    wanted = np.column_stack([merged(data, *args) for args in [("y", -1), ("y", 1), ("x", 2)]])
    if periods:
        data["year"] = pd.PeriodIndex(data.year.astype(str), freq="Y")
    text = "lead(y, 1, year, by=firm) ~ lag(y, 1, year, firm) + lag(x, k=2, by='firm')"
    design = build(text, data, time="year")
    assert_array_equal(design.rows, np.flatnonzero(~np.isnan(wanted).any(axis=1)))
    assert_array_equal(design.response, wanted[design.rows, 0])
    assert_array_equal(np.asarray(design.matrix)[:, 1:], wanted[design.rows, 1:])
    assert design.notes == ()


def test_a_range_gives_a_term_for_each_lag(build):
    data = make_panel()
    design = build("y ~ 0 + lag(x, range(p), year, by=firm)", data, {"p": 3})
    assert design.recipe.names == tuple(f"lag(x, {k}, year, by=firm)" for k in range(3))
    wanted = np.column_stack([merged(data, "x", k) for k in range(3)])[design.rows]
    assert_array_equal(design.matrix, wanted)
    inside = build("y ~ 0 + lag(x, [0, 1, 2], year, by=firm).mean(axis=1, skipna=False)", data)
    assert_allclose(np.asarray(inside.matrix)[:, 0], wanted.mean(axis=1))


def test_code_inside_and_around_a_lag(build):
    data = make_panel().assign(k=lambda d: d.year % 3)
    text = "I(y - lag(y, 1, by=firm)) ~ 0 + lag(y, 1, by=firm) + lag(x**2, 1, by=firm)"
    design = build(text, data, time=data.year.to_numpy())
    assert_allclose(np.asarray(design.matrix)[:, 1], merged(data, "x", 1)[design.rows] ** 2)
    assert design.notes == ()
    names = build("y ~ C(lag(k, 1, year, firm))", data).recipe.names
    assert names[1] == "C(lag(k, 1, year, firm))[T.1]"
    assert "beyond its own row" in build("y ~ lag(x - x.mean(), 1, year, firm)", data).notes[0]


def test_dates_step_to_the_next_date_in_the_data(build):
    days = pd.to_datetime(["2024-01-08", "2024-01-04", "2024-01-05", "2024-01-09"])
    design = build("y ~ 0 + lag(y, 1)", pd.DataFrame({"y": [3.0, 1, 2, 4]}, index=days))
    assert np.ravel(design.matrix).tolist() == [2, 1, 3]
    assert design.dropped == {"lag(y, 1)": 1}


def test_new_rows_supply_their_own_lags(build, rebuild):
    design = build("y ~ lag(y, 1, by=firm)", make_panel(), time="year")
    design = pickle.loads(pickle.dumps(design))
    new = {"firm": ["z", "z", "a"], "year": [2031, 2030, 2031], "y": [None, 7.0, None]}
    assert_array_equal(np.asarray(rebuild(design, new).matrix)[:, 1], [7, np.nan, np.nan])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("y ~ lag(x, 1, year)", "Several rows have year 20.*by="),
        ("y ~ lag(x, 1, year, by=x > 0)", "one row for each"),
        ("y ~ lag(x, 1, year * 5, firm)", "calendar steps"),
        ("y ~ lag(x, 1)", "need to know the time"),
        ("y ~ lag(x, -1, year, firm)", "lead"),
        ("y ~ lag(x, year)", "number of periods"),
        ("y ~ lag(x, range(10**9), year, firm)", "at most 1,000"),
        ("y ~ lag(x, 1, year, unit=firm)", "must be written as"),
        ("y ~ lag(center(x), 1, year, firm)", "inside it"),
        ("y ~ lag(C(firm), 1, year, firm)", "outside"),
        ("y ~ lag(y, range(2), year, firm)", "its own answer"),
        ("np.exp(lead(y, 1, year, firm)) ~ lead(2 * y, 1, year, firm)", "its own answer"),
    ],
)
def test_lags_that_are_refused(build, text, message):
    with pytest.raises(RegcvError, match=message):
        build(text, make_panel())


def checked(text, data, horizon, scope=None):
    formula = Formula.parse(text, data.columns, scope or {}, time="year")
    return check_forecast(formula, data, "year", horizon)


PANEL = make_panel(gaps=0).sort_values(["firm", "year"])
SERIES = PANEL[PANEL.firm == "a"]


@pytest.mark.parametrize(
    ("text", "data", "horizon", "message"),
    [
        ("y ~ lag(y, 3)", SERIES, 4, r"horizon=4.*lag\(y, 4, year\)"),
        ("y ~ y.shift(h - 1)", SERIES, 4, r"horizon=4.*lag\(y, 4, year\)"),
        ("np.exp(y) ~ bs(y.shift(1).diff(), df=4)", SERIES, 2, r"lag\(y, 2, year\)"),
        ("y ~ d.y.shift(1)", SERIES, 2, r"lag\(y, 2, year\)"),
        ("y ~ d['x'].shift(1)", PANEL, 1, "order of the rows"),
        ("y ~ y.shift(-1)", SERIES, 1, "1 period after its row"),
        ("y ~ y.shift(1).rolling(3, center=True).mean()", SERIES, 1, "its own period"),
        ("y ~ offset(lag(y, 1))", SERIES, 2, "horizon=2"),
        ("y ~ lead(y, 2)", SERIES, 1, "2 periods after its row"),
        ("y ~ lag(y, range(1, 4), by=firm)", PANEL, 2, r"lag\(y, 2, year, by=firm\)"),
        ("y ~ y.groupby(firm).shift(1)", PANEL, 2, r"lag\(y, 2, year, by=firm\)"),
        ("y ~ lag(y, 5)", SERIES.assign(year=SERIES.year * 5), 2, r"lag\(y, 10, year\)"),
        ("lead(y, 3) ~ x", SERIES, 1, "horizon=3"),
        ("y.shift(-3) ~ x", SERIES, 2, "horizon=3"),
        ("lead(y, 1) ~ y", SERIES, 3, r"lag\(y, 2, year\)"),
        ("y ~ x.shift(1)", PANEL, 1, r"order of the rows.*lag\(x, 1, year, by=unit\)"),
        ("y ~ x.diff()", SERIES[::-1], 1, r"I\(x - lag\(x, 1, year\)\)"),
        ("y ~ y.groupby(firm).shift(1)", make_panel(), 1, r"lag\(y, 1, year, by=firm\)"),
    ],
)
def test_look_ahead_is_refused(text, data, horizon, message):
    with pytest.raises(RegcvError, match=message):
        checked(text, data, horizon, {"h": 4, "d": data})


@pytest.mark.parametrize(
    ("text", "data", "horizon", "conditional"),
    [
        ("y ~ lag(y, [4, 5]) + x + lag(x, 3) + lag(x, 4) + year", SERIES, 4, ("x", "lag(x, 3)")),
        ("y ~ y.shift(2).rolling(2).mean() + center(x)", SERIES, 2, ("center(x)",)),
        ("y.diff() ~ lag(lag(y, 1), 1)", SERIES, 2, ()),
        ("lead(y, 3) ~ y + x + lead(x, 1)", SERIES, 3, ("lead(x, 1)",)),
        ("y ~ y.groupby(firm).shift(1) + C(year)", PANEL, 1, ()),
        ("y ~ lag(y, 1, by=firm) + firm", make_panel(), 1, ()),
        ("I(y / x) ~ x", SERIES, 1, ("x",)),
    ],
)
def test_regressors_dated_after_the_origin_are_listed(text, data, horizon, conditional):
    assert checked(text, data, horizon) == conditional


@pytest.mark.parametrize("horizon", [1, 3])
@pytest.mark.parametrize(("text", "unit"), [("y ~ lag(x, 1, by=firm)", None), ("y ~ x", "firm")])
def test_no_change_is_the_units_last_known_response(text, unit, horizon):
    data = make_panel().reset_index(drop=True)
    data.loc[::9, "y"] = np.nan
    wanted = []
    for row in data.itertuples():
        past = data[(data.firm == row.firm) & (data.year <= row.year - horizon)].dropna()
        wanted.append(past.y[past.year.idxmax()] if len(past) else np.nan)
    formula, rows = Formula.parse(text, data.columns, {}, time="year"), np.arange(len(data))
    assert_array_equal(no_change(formula, data, "year", horizon, rows, unit), wanted)


def test_no_change_of_a_lead_is_the_value_in_the_row_itself():
    formula = Formula.parse("lead(y, 2) ~ x", SERIES.columns, {}, time="year")
    assert_array_equal(no_change(formula, SERIES, "year", 2, np.arange(2, 10)), SERIES.y[2:10])
