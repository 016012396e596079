"""A lag in new rows reads the period that it read in the fitted data, or is missing."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from regcv import RegcvError, RegcvWarning, Rolling, cv_ols, load

MONTHS = pd.date_range("2000", periods=60, freq="MS")
EVEN = {
    "quarters": pd.date_range("2000", periods=60, freq="QS"),
    "month ends": pd.date_range("2000", periods=60, freq="ME"),
    "mid-month": MONTHS + pd.Timedelta(days=14),
    "plain dates": MONTHS.date,
    "text": MONTHS.strftime("%Y-%m-%d"),
    "weeks": pd.date_range("2000", periods=60, freq="W"),
    "weekdays": pd.bdate_range("2000", periods=60),
    "days over a change of clocks": pd.date_range("2021-03-01", periods=60, tz="Europe/Paris"),
    "hours": pd.date_range("2021-10-30", periods=60, freq="h", tz="Europe/Paris"),
    "fractions": 2000 + np.arange(60) / 12,
}
DAYS = pd.Timestamp("2000") + pd.to_timedelta(np.arange(60) ** 2, "D")
UNEVEN = {
    "uneven dates": DAYS,
    "uneven with a zone": DAYS.tz_localize("Asia/Tokyo"),
    "uneven fractions": np.sqrt(np.arange(60)),
    "quarters as text": pd.period_range("2000", periods=60, freq="Q").astype(str),
}


def series(times):
    return pd.DataFrame({"t": times, "y": np.random.default_rng(0).normal(size=60).cumsum()})


@pytest.mark.parametrize("kind", EVEN | UNEVEN)
def test_new_rows_keep_the_fitted_spacing(kind, tmp_path):
    data = series((EVEN | UNEVEN)[kind])
    result = cv_ols("y ~ lag(y, 1)", data[:50], Rolling("t"))
    slope, constant = np.polyfit(data.y[:49], data.y[1:50], 1)
    rows = [10, 11, 30, 49, 50, 51] + [55, 58, 59] * (kind in EVEN)
    expected = constant + slope * data.y[rows].reindex(np.array(rows) - 1)
    saved = load(result.save(tmp_path / "model.json"))
    for model in (result, saved, pickle.loads(pickle.dumps(result))):
        assert_allclose(model.predict(data.loc[rows[::-1]])[rows], expected)


def test_an_index_of_dates_keeps_its_spacing(tmp_path):
    data = series(MONTHS).set_index("t").rename_axis(None)
    result = cv_ols("y ~ lag(lag(y, 1), 1)", data, np.arange(60) % 3)
    for model in (result, load(result.save(tmp_path / "model.json"))):
        assert model.predict(data.iloc[[3, 9, 20, 21, 22]]).isna().tolist() == [True] * 4 + [False]


def test_a_unit_is_predicted_alone_as_it_is_with_the_others():
    panel = pd.concat([series(DAYS).assign(unit=unit) for unit in "ab"], ignore_index=True).drop(20)
    result = cv_ols("y ~ lag(y, 1, by=unit)", panel, Rolling("t"))
    alone = result.predict(panel[panel.unit == "a"])
    assert np.isnan(alone[21])
    assert_allclose(alone, result.predict(panel)[alone.index])


def test_evaluate_takes_a_lead_from_the_fitted_spacing():
    data = series(MONTHS)
    result = cv_ols("lead(y, 1) ~ y", data, Rolling("t"))
    with pytest.warns(RegcvWarning, match="2 of the 3"):
        mse = result.evaluate(data.loc[[10, 11, 40]]).mse
    assert_allclose(mse, (data.y[11] - result.params @ [1, data.y[10]]) ** 2)


def test_a_date_between_the_fitted_steps_is_refused():
    result = cv_ols("y ~ lag(y, 1)", series(EVEN["quarters"]), Rolling("t"))
    with pytest.raises(RegcvError, match=r"3 months apart.*2000-02-01"):
        result.predict(series(MONTHS))


@pytest.mark.filterwarnings("error::regcv.RegcvWarning")
def test_rows_without_their_history_are_told_what_to_pass():
    data = series(range(60)).assign(firm="a", x=np.sin(np.arange(60)))
    result = cv_ols("y ~ lag(y, [1, 4], by=firm) + x", data, Rolling("t"))
    with pytest.warns(RegcvWarning, match="4 periods earlier for the same firm. Pass the history"):
        assert result.predict(data.tail(4)).isna().all()
    assert result.predict(data.tail(5)).count() == 1
    assert result.predict(data.assign(x=np.nan)).isna().all()  # no warning: the history is there
