import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal

from regcv.errors import RegcvError
from regcv.formula import key_codes

DATA = pd.DataFrame({"y": [1.0, 2.0, 4.0]}, index=pd.Index([30, 10, 20], name="id"))


@pytest.mark.parametrize(
    "given",
    [
        "id",
        [30, 10, 20],
        np.array([30, 10, 20]),
        pl.Series([30, 10, 20]),
        pd.Series([10, 20, 30, 40], index=[10, 20, 30, 40]),
    ],
)
def test_ways_to_give_one_value_a_row(build, given):
    design = build("y ~ 1", DATA, weights=given, keys={"groups": given})
    assert_array_equal(design.weights, [30, 10, 20])
    assert_array_equal(design.keys["groups"].values, [2, 0, 1])
    assert_array_equal(design.keys["groups"].labels, [10, 20, 30])


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ([1, -1, 1], "not negative.*index 10"),
        ([1, np.inf, 1], "finite"),
        ([0, 0, 0], "No weight"),
        ([1, 2], "2 values, but the data has 3 rows"),
        (np.ones((3, 2)), "one column"),
        (pd.Series([1, 2, 3]), "to_numpy"),
        (pd.Series([1, 2, 3], index=[10, 10, 30]), "one to one"),
        ("ID", "Did you mean 'id'"),
        (["a", "b", "c"], "must be numbers"),
    ],
)
def test_bad_weights(build, given, message):
    with pytest.raises(RegcvError, match=message):
        build("y ~ 1", DATA, weights=given)


@pytest.mark.parametrize(
    "times",
    [
        [10, 2, 9],
        ["2020-10-01", "2019-12-31", "2020-9-30"],
        ["2020-01-01T09:00-05:00", "2020-01-01T09:00+01:00", "2020-01-01T09:00Z"],
        ["2021Q1", "2020Q1", "2020Q4"],
        pd.PeriodIndex(["2020-10", "2020-02", "2020-09"], freq="M"),
        pd.to_datetime(["2022", "2020", "2021"]).date,
        pd.Categorical(["Apr", "Jan", "Feb"], ["Jan", "Feb", "Mar", "Apr"], ordered=True),
        pd.Categorical([10, 2, 9], [9, 10, 2]),
    ],
)
def test_time_sorts_chronologically(build, times):
    assert_array_equal(build("y ~ 1", DATA, keys={"time": times}).keys["time"].values, [2, 0, 1])


@pytest.mark.parametrize(
    "times",
    [
        ["01/02/2020", "02/01/2020", "03/01/2020"],
        ["Jan", "Feb", "Mar"],
        pd.Categorical(["Jan", "Feb", "Mar"]),
        ["9", "10", "11"],
    ],
)
def test_ambiguous_time_is_refused(build, times):
    with pytest.raises(RegcvError, match="pd.to_datetime"):
        build("y ~ 1", DATA, keys={"time": times})


def test_holdout_is_boolean(build):
    key = build("y ~ 1", DATA, keys={"holdout": [1, 0, 1]}).keys["holdout"]
    assert key.labels[key.values].tolist() == [True, False, True]
    with pytest.raises(RegcvError, match="True for test rows"):
        build("y ~ 1", DATA, keys={"holdout": ["test", "train", "train"]})


def test_key_codes_match_by_value(build):
    key = build("y ~ 1", DATA, keys={"absorb": "id"}).keys["absorb"]
    assert_array_equal(key_codes({"id": [20.0, 99.0, None, 10.0]}, key), [1, -1, -2, 0])
    assert_array_equal(key_codes(DATA, key), [2, 0, 1])
    with pytest.raises(RegcvError, match="no column 'id'"):
        key_codes({"y": [1]}, key)
