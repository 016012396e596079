"""Rolling counts its horizon on the calendar, whichever rows are dropped or absent."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from regcv import RegcvError, Rolling, compare, cv_ols, cv_ridge

pytestmark = pytest.mark.filterwarnings("ignore::regcv.RegcvWarning")

TIMES = {
    "periods": pd.period_range("1980Q1", periods=60, freq="Q"),
    "numbers": pd.Index(range(1950, 2010)),
    "dates": pd.date_range("1980", periods=60, freq="QS"),
}


def series(times):
    rng = np.random.default_rng(0)
    n = len(times)
    return pd.DataFrame({"t": times, "y": rng.normal(size=n).cumsum(), "x": rng.normal(size=n)})


@pytest.mark.parametrize(("window", "step"), [(None, 1), (12, 2)])
@pytest.mark.parametrize(
    ("kind", "absent"), [(kind, False) for kind in TIMES] + [("periods", True), ("numbers", True)]
)
def test_forecasts_equal_refits_up_to_the_calendar_origin(kind, absent, window, step):
    full = series(TIMES[kind])
    holes = full.index % 5 == 2
    full.loc[holes, ["x", "y"] if absent else "x"] = np.nan
    scheme = Rolling("t", first=full.t[30], horizon=4, window=window, step=step)
    result = cv_ols("y ~ lag(y, 4) + x", full[~holes] if absent else full, scheme)

    rows = full.assign(one=1.0, past=full.y.shift(4)).dropna()
    targets, columns, expected = (
        rows.index.intersection(range(34, 60, step)),
        ["one", "past", "x"],
        [],
    )
    for target in targets:
        train = rows.loc[: target - 4].tail(window or 60)
        expected.append(rows.loc[target, columns] @ np.linalg.lstsq(train[columns], train.y)[0])
    assert result.predictions.dropna().index.tolist() == targets.tolist()
    assert_allclose(result.predictions.dropna(), expected)
    assert result.splits.index.tolist() == full.t[targets - 4].tolist()
    assert_allclose(result.baselines["no change"], (full.y.diff(4)[targets] ** 2).mean())


@pytest.mark.parametrize("outer", [False, True])
def test_nested_tuning_reads_nothing_after_the_origin(outer):
    data = series(TIMES["dates"])
    data.loc[::3, "x"] = np.nan
    scheme = Rolling("t", first=data.t[39], horizon=4)
    before, after = (
        cv_ridge("y ~ lag(y, 4) + x", frame, scheme, alphas=8).nested(scheme if outer else None)
        for frame in (data, data.assign(y=data.y + 5 * (data.index > 39)))
    )
    assert before.predictions.first_valid_index() == 43
    assert_allclose(after.predictions[43], before.predictions[43])


def test_rows_that_another_model_lacks_do_not_stretch_the_horizon():
    data = series(TIMES["dates"])
    data.loc[::3, "x"] = np.nan
    table = compare(["y ~ lag(y, 4)", "y ~ x"], data, Rolling("t", first=data.t[40], horizon=4))
    alone = data.assign(w=data.x.notna().astype(float))
    expected = cv_ols(
        "y ~ lag(y, 4)", alone, Rolling("t", first=data.t[40], horizon=4), weights="w"
    )
    assert expected.predictions.first_valid_index() == 44
    assert_allclose(table.table.mse["y ~ lag(y, 4)"], expected.mse)


@pytest.mark.parametrize(
    ("times", "horizon"),
    [
        (pd.bdate_range("2024", periods=40), 3),
        (pd.bdate_range("2024", periods=40).to_period("D"), 1),
        (range(1800, 2000, 5), 3),
        ([202001 + 100 * (j // 12) + j % 12 for j in range(40)], 3),
    ],
    ids=["weekdays", "weekdays as Periods", "five-yearly", "months as codes"],
)
def test_complete_data_keeps_every_origin(times, horizon):
    data = series(times)
    found, expected = (
        cv_ols("y ~ x", data, Rolling(time, horizon=horizon, window=10)).splits
        for time in ("t", np.arange(40))
    )
    assert found.index.tolist() == data.t[expected.index].tolist()
    assert_allclose(found.validation_mse, expected.validation_mse)


@pytest.mark.parametrize("kind", ["periods", "numbers"])
def test_an_origin_without_rows_has_a_name_of_its_own(kind):
    data = series(TIMES[kind])
    splits = cv_ols("y ~ x", data.drop(55), Rolling("t", first=data.t[52], horizon=2)).splits
    assert splits.index.tolist() == data.t[[52, 54, 55, 56, 57]].tolist()


def test_what_gaps_make_impossible_is_refused():
    data = series(TIMES["numbers"]).drop(55)
    with pytest.raises(RegcvError, match="no usable row"):
        cv_ols("y ~ x", data, Rolling("t", first=2004, step=10))
    with pytest.raises(RegcvError, match="horizon=4"):
        cv_ols("y.shift(-3) ~ x", data, Rolling("t", horizon=3))


def test_a_dask_frame_counts_the_dates_whose_rows_are_dropped():
    import dask.dataframe as dd

    data = series(TIMES["dates"])
    data.loc[[*range(0, 60, 3), *range(40, 50)], "x"] = np.nan  # one partition has no usable row
    scheme = Rolling("t", first=data.t[30], horizon=4)
    found, expected = (cv_ols("y ~ x", d, scheme).splits for d in (dd.from_pandas(data, 6), data))
    assert found.index.tolist() == data.t[data.dropna().loc[34:].index - 4].tolist()
    assert_allclose(found.validation_mse, expected.validation_mse)
