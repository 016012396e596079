from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from regcv.errors import RegcvError
from regcv.formula import as_frame

FAMILIES = {
    "nullable": lambda d: d.convert_dtypes(),
    "arrow dtypes": lambda d: d.convert_dtypes(dtype_backend="pyarrow"),
    "object": lambda d: d.astype(object),
    "object with pd.NA": lambda d: d.astype(object).where(d.notna(), pd.NA),
    "categorical": lambda d: d.astype({"g": "category"}),
    "decimal": lambda d: d.assign(z=d.z.map(Decimal)),
    "polars": pl.from_pandas,
    "arrow": pa.Table.from_pandas,
    "dict": lambda d: d.to_dict("list"),
    "multiindex": lambda d: d.set_index(["g", "h"], drop=False),
}


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize(
    "text",
    [
        "y ~ .",
        "y ~ g*x + C(k) + b + np.log(z) + I(m**2)",
        "y ~ bs(x, df=4) + I(m > 2) + np.where(b, x, 0) + np.where(g == 'a', z, 0)",
        "y ~ np.where(np.isnan(m), 0, m > 2)",
    ],
)
def test_the_dtype_family_does_not_matter(build, rebuild, frame, family, text):
    row = np.arange(90)
    frame = frame.assign(
        x=frame.x.mask(row == 1),
        g=frame.g.mask(row == 2),
        b=frame.b.astype(object).mask(row == 3, None),
        m=frame.k.mask(row == 4),
    )
    expected, data = build(text, frame), FAMILIES[family](frame)
    design = build(text, data)
    assert design.recipe.names == expected.recipe.names
    assert design.dropped == expected.dropped
    assert_array_equal(design.matrix, expected.matrix)
    assert_array_equal(rebuild(expected, data)[0][expected.rows], expected.matrix)


def test_arithmetic_cannot_wrap_around(build):
    data = {
        "y": [1.0, 2.0, 4.0],
        "hp": [46, 130, 230],
        "u": np.array([1, 0, 255], np.uint8),
        "id": [2**60, 2**60 + 1, 2**60 + 1],
    }
    design = build("y ~ 0 + I(hp**10) + np.power(hp, 10) + I(u - 2) + I((u > 0) + (hp > 0))", data)
    powers = [46**10, 130**10, 230**10]
    assert_allclose(design.matrix.T, np.array([powers, powers, [-1, -2, 253], [2, 1, 2]], float))
    assert build("y ~ C(id)", data).recipe.names[1] == f"C(id)[T.{2**60 + 1}]"


def test_integer_labels_stay_integers_beside_missing_values(build):
    data = {"y": [1, 2, 3], "year": pd.array([1990, None, 1991])}
    assert build("y ~ C(year)", data).recipe.names == ("Intercept", "C(year)[T.1991]")


@pytest.mark.parametrize("odd", ["1,5", "1 200", "12%", ".", "?", "$3"])
@pytest.mark.parametrize("text", ["y ~ t", "y ~ np.log(t)", "y ~ I(t > 2)", "t ~ y"])
def test_text_that_is_mostly_numbers_is_refused(build, odd, text):
    data = {"y": [1, 2, 3, 4], "t": ["1.5", "2", odd, "7"]}
    with pytest.raises(RegcvError, match="t is mostly numbers") as caught:
        build(text, data)
    assert repr(odd) in str(caught.value)
    assert len(build("y ~ C(t)", data).recipe.names) == 4


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (["1,5", "2,5", "3,5"], "decimal="),
        (["1", "2", "3"], "numbers as text"),
        ([1.5, "?", 2.5], "because of '\\?'"),
        (["2020-01-05", "2020-01-06", "2020-01-07"], "looks like dates"),
        ([[1], [2], [3]], "one value a row"),
        ([1j, 2j, 3j], "complex"),
    ],
)
def test_other_columns_that_are_refused(build, values, message):
    with pytest.raises(RegcvError, match=message):
        build("y ~ t", {"y": [1, 2, 3], "t": values})


DAYS = pd.date_range("2020-01-01", periods=3)


@pytest.mark.parametrize(
    "times",
    [
        DAYS,
        DAYS.tz_localize("Asia/Tokyo"),
        DAYS.date,
        DAYS - DAYS[0],
        DAYS.to_period("D"),
        pd.array(DAYS, dtype="timestamp[s][pyarrow]"),
    ],
)
def test_times_are_refused_with_a_conversion_that_works(build, times):
    data = {"y": [1, 2, 4], "t": times}
    with pytest.raises(RegcvError, match="have no unit") as caught:
        build("y ~ t", data)
    conversion = str(caught.value).split("Write ")[1].split(" for a number")[0]
    assert_allclose(np.diff(build(f"y ~ {conversion}", data).matrix[:, 1]), 1)
    assert len(build("y ~ C(t)", data).recipe.names) == 3
    with pytest.raises(RegcvError, match="could not be evaluated"):
        build("y ~ center(t)", data)


def test_levels_that_look_odd_are_kept(build):
    design = build("y ~ 0 + g", {"y": [1, 2, 3, 4, 5], "g": ["Nan", "None", "Yes", "No", "?"]})
    assert design.recipe.factors[0].levels == ("?", "Nan", "No", "None", "Yes")
    assert "'?' as a level" in design.notes[0]


def test_stray_spaces_do_not_make_a_level(build):
    data = {"y": [1, 2, 3], "g": ["a", "a ", "b"]}
    with pytest.raises(RegcvError, match=r"g.str.strip\(\)"):
        build("y ~ g", data)
    assert build("y ~ g.str.strip()", data).recipe.factors[0].levels == ("a", "b")
    assert build("y ~ C(g)", data).notes == ()
    assert "'a', 'a '" in build("y ~ g", pd.DataFrame(data).astype({"g": "category"})).notes[0]


def test_numbers_with_a_unit_are_levels_only_if_few(build):
    with pytest.raises(RegcvError, match="mostly numbers.*'0 kg'"):
        build("y ~ t", {"y": range(90), "t": [f"{i % 30} kg" for i in range(90)]})
    assert build("y ~ t", {"y": range(3), "t": ["4 cyl", "6 cyl", "8 cyl"]}).matrix.shape == (3, 3)


def test_a_factor_with_one_level_has_no_columns(build, frame):
    design = build("y ~ g + x", frame.assign(g="a"))
    assert design.recipe.names == ("Intercept", "x")
    assert "only the level 'a'" in design.notes[0]


def test_two_columns_with_one_name(build, frame):
    data = pd.concat([frame, frame.x], axis=1)
    assert build("y ~ z", data).recipe.names == ("Intercept", "z")
    for text in ["y ~ x", "y ~ .", "y ~ np.exp(x)"]:
        with pytest.raises(RegcvError, match="several columns named 'x'"):
            build(text, data)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (np.eye(2), "not ndarray"),
        ("wages.csv", "read_csv"),
        (pl.LazyFrame({"a": [1]}), "collect"),
        (pl.Series([1]), "not Series"),
        ({"a": [1], "b": [1, 2]}, "one length"),
    ],
)
def test_data_that_is_no_frame(data, message):
    with pytest.raises(RegcvError, match=message):
        as_frame(data)
