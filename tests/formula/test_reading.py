"""Ordinary data that is easily misread: dtypes, spellings, labels, and values from the scope."""

import io
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import patsy
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from regcv.errors import RegcvError
from regcv.formula import Formula, as_frame, column_labels, key_codes, reserved_columns

GRADES = ["poor", "fair", "good"]
DAYS = pd.to_datetime(["2021-03-01", "2021-03-02", "2021-03-05"])


@pytest.mark.parametrize(
    ("term", "fitted", "new"),
    [
        ("I(v > 'poor')", pd.Categorical(GRADES, GRADES, ordered=True), GRADES),
        ("v.cat.codes", pd.Categorical(GRADES, GRADES), pd.Categorical(GRADES)),
        ("I(v > 'fair')", GRADES, pd.Categorical(GRADES, GRADES, ordered=True)),
        ("I(v >= 0.7)", np.float32([0.6, 0.7, 0.8]), [0.6, 0.7, 0.8]),
        ("C(v)", np.float32([0.6, 0.7, 0.8]), [0.6, 0.7, 0.8]),
        ("C(v.astype(str))", [1, 2, 3], [1.0, 2.0, 3.0]),
        ("C(v.astype(str))", [1.0, 2.0, 3.0], [1, 2, 3]),
        ("I(~v)", [True, False, True], [1, 0, 1]),
        ("v.astype('int64')", DAYS.as_unit("s"), DAYS.as_unit("ns")),
        ("C(v)", DAYS, ["2021-03-01", "2021-03-02", "2021-03-05"]),
        ("v.dt.day", DAYS.tz_localize("Japan"), DAYS.tz_localize("Japan").tz_convert("UTC")),
        ("C(v)", DAYS.to_period("D"), ["2021-03-01", "2021-03-02", "2021-03-05"]),
    ],
)
def test_new_columns_are_read_in_the_fitted_types(build, rebuild, term, fitted, new):
    design = build(f"y ~ {term}", {"y": [1, 2, 4], "v": fitted})
    rows = rebuild(design, {"v": new})
    assert_array_equal(rows.matrix, design.matrix)
    assert rows.notes == ()


def test_a_new_value_has_no_place_in_an_order(build, rebuild):
    data = {"y": [1, 2, 4], "v": pd.Categorical(GRADES, GRADES, ordered=True)}
    with pytest.raises(RegcvError, match="'great'.*no place in the order"):
        rebuild(build("y ~ I(v > 'poor')", data), {"v": ["great"]})
    assert "never saw" in rebuild(build("y ~ C(v)", data), {"v": ["great"]}).notes[0]


@pytest.mark.parametrize("row", [lambda d: d.iloc[5], lambda d: d.iloc[5].to_dict()])
def test_one_new_row(build, rebuild, frame, row):
    design = build("y ~ x * g + b + C(k)", frame)
    assert_array_equal(rebuild(design, row(frame)).matrix, np.asarray(design.matrix)[5:6])


@pytest.mark.parametrize("dtype", ["float32", "Float32", "float[pyarrow]"])
@pytest.mark.parametrize(
    "code", ["r <= 0.1", "0.7 <= r", "r * 10 > 3", "r.between(0.1, 0.3)", "np.floor(r * 10)"]
)
def test_float32_thresholds_fall_as_in_pandas(build, dtype, code):
    r = pd.Series(np.arange(1, 10) / 10, dtype="float32")
    design = build(f"y ~ I({code})", {"y": range(9), "r": r.astype(dtype)})
    assert_array_equal(np.asarray(design.matrix)[:, 1], eval(code))


def test_smooth_arithmetic_on_float32_is_in_float64(build):
    design = build("y ~ 0 + I(t**3)", {"y": [1, 2], "t": np.float32([1999, 2001])})
    assert np.ravel(design.matrix).tolist() == [1999**3, 2001**3]


@pytest.mark.parametrize(
    "terms",
    [
        "x + (z - 1)",
        "(z - 1) + x",
        "x + (0 + g)",
        "(x - 1):g",
        "(x + z + g)**(2)",
        "C(np.maximum(k, 2))",
        "C(k * 10)",
        "C(k.clip(2, 3))",
        "C(k + b)",
        "pd.Categorical(k)",
    ],
)
def test_formulas_mean_what_they_mean_in_patsy(build, frame, terms):
    design, wanted = build(f"y ~ {terms}", frame), patsy.dmatrix(terms, frame)
    assert list(design.recipe.names) == wanted.design_info.column_names
    assert_array_equal(design.matrix, wanted)


def test_the_limit_on_terms_counts_distinct_ones():
    left, right = ([f"{letter}{j}" for j in range(710)] for letter in "ab")
    with pytest.raises(RegcvError, match="limit of 500,000"):
        Formula.parse(f"y ~ ({'+'.join(left)}):({'+'.join(right)})", ["y", *left, *right], {})


def through_stata(data, labels=None, **options):
    file = io.BytesIO()
    data.to_stata(file, write_index=False, value_labels=labels)
    return pd.read_stata(io.BytesIO(file.getvalue()), **options)


def test_numbers_with_some_value_labels(build):
    data = pd.DataFrame({"y": np.arange(60.0), "hours": np.arange(60) % 30})
    read = through_stata(data, {"hours": {0: "none"}})
    as_text = read.assign(hours=read.hours.astype(str).astype("category"))
    for text, given in [("y ~ hours", read), ("y ~ np.sqrt(hours)", read), ("y ~ .", as_text)]:
        with pytest.raises(RegcvError, match="hours .*'none'"):
            build(text, given)
    assert len(build("y ~ C(hours)", read).recipe.names) == 30


@pytest.mark.parametrize(
    ("text", "keys"),
    [("y ~ m", {}), ("m ~ y", {}), ("y ~ np.log(m)", {}), ("y ~ 1", {"groups": "m"})],
)
def test_statas_missing_value_objects_are_named(build, text, keys):
    data = pd.DataFrame({"y": [1.0, 2, 4], "m": [1, np.nan, 3]})
    with pytest.raises(RegcvError, match="m holds Stata's.*convert_missing"):
        build(text, through_stata(data, convert_missing=True), keys=keys)


IDS = [2**62 + 1, None, 2**62 + 2, 2**62 + 1]


@pytest.mark.parametrize("kind", [pl.DataFrame, pa.table])
def test_large_integers_beside_a_null_stay_distinct(build, kind):
    data = kind({"y": [1.0, 2, 4, 8], "id": IDS})
    for given in ["id", data["id"], IDS]:
        key = build("y ~ 1", data, keys={"groups": given}).keys["groups"]
        assert key.labels[key.values].tolist() == [IDS[0], *IDS[2:]]


def test_polars_types(build):
    data = pl.DataFrame({"y": [1.0, 2, 4], "e": GRADES, "c": GRADES, "t": list(DAYS)}).with_columns(
        pl.col("e").cast(pl.Enum(GRADES)),
        pl.col("c").cast(pl.Categorical),
        pl.col("t").dt.replace_time_zone("Japan"),
    )
    design = build("y ~ I(e > 'poor') + c + t.dt.day", data)
    assert_array_equal(
        np.asarray(design.matrix).T[1:], [[0, 1, 1], [0, 0, 1], [1, 0, 0], [1, 2, 5]]
    )


def test_polars_needs_no_pyarrow():
    code = (
        "import sys; sys.modules['pyarrow'] = None; import polars, regcv.formula as f; "
        "d = f.as_frame(polars.DataFrame({'k': [1, None], 'g': ['a', None]})); "
        "assert d.isna().sum().tolist() == [1, 1]"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("kind", [lambda d: d, pl.from_pandas, pa.Table.from_pandas, dict])
def test_only_the_named_columns_are_read(frame, kind):
    data = kind(frame[::-1].sample(frac=1, random_state=0))
    assert column_labels(data) == list(frame)
    assert list(as_frame(data, ["y", "absent", "x"])) == ["x", "y"]
    assert len(as_frame(data, [])) == 90


ROLES = ["groups", "absorb", "absorb 1", "cluster", "folds", "stratify", "time", "holdout"]


@pytest.mark.parametrize("role", [*ROLES, "outer folds", "regressor"])
@pytest.mark.parametrize(
    "pair",
    [
        ("Ohio", " Ohio"),
        ("NY", "ny"),
        ("a  b", "a b"),
        (7, "7"),
        ("7.0", "7"),
        ("Inc.", "Inc"),
        ("Ａ", "A"),
    ],
)
def test_two_spellings_of_one_label_are_refused(build, role, pair):
    text, keys = ("y ~ s", {}) if role == "regressor" else ("y ~ 1", {role: "s"})
    data = {"y": range(7), "s": [*pair, *"pqrpq"]}
    with pytest.raises(RegcvError, match="s has values that differ only in"):
        build(text, data, keys=keys)


def test_spellings_that_are_declared_to_differ(build):
    data = pd.DataFrame({"y": range(3), "s": ["Aa", "aa", "AA"]})
    for given in [data.s.astype("category"), "C(s)"]:
        assert len(build("y ~ 1", data, keys={"groups": given}).keys["groups"].labels) == 3
    assert len(build("y ~ C(s)", data).recipe.names) == 3


def test_a_known_label_spelled_otherwise_in_new_rows(build, rebuild, frame):
    design = build("y ~ g + C(k)", frame, keys={"absorb": "h"})
    for new in [{"g": "A", "k": 1}, {"g": "a", "k": "1"}]:
        with pytest.raises(RegcvError, match="where the fitted data had"):
            rebuild(design, new)
    with pytest.raises(RegcvError, match="'u ' in the new rows"):
        key_codes({"h": "u "}, design.keys["absorb"])


@pytest.mark.parametrize("blank", [None, ""])
def test_a_key_filled_only_on_each_groups_first_row(build, frame, blank):
    firms = [blank if i % 9 else f"firm {i}" for i in range(90)]
    (note,) = build("y ~ x", frame.assign(firm=firms), keys={"groups": "firm"}).notes
    assert "firm is missing in 80 of the 90 rows" in note
    assert "ffill" in note


def test_the_cells_of_two_columns_as_a_key(build, frame):
    frame.loc[0, "g"] = None
    design = build("y ~ x", frame, keys={"absorb 1": "g:k", "cluster": "k : h"})
    key = design.keys["absorb 1"]
    assert key.labels[key.values].tolist() == list(zip(frame.g, frame.k, strict=True))[1:]
    assert key.labels.tolist() == sorted(set(key.labels))
    new = {"g": ["b", "b", None], "k": [2.0, 9, 1]}
    assert key_codes(new, key).tolist() == [key.labels.tolist().index(("b", 2)), -1, -2]
    with pytest.raises(RegcvError, match="groups takes one column"):
        build("y ~ x", frame, keys={"groups": "g:k"})


def test_an_index_level_is_a_variable_but_no_part_of_the_dot(build, rebuild, frame):
    text, indexed = "y ~ C(g) + k + np.log(z):h", frame.set_index(["g", "k", "z"])
    design, wanted = build(text, indexed), build(text, frame)
    assert design.recipe.names == wanted.recipe.names
    assert_array_equal(design.matrix, wanted.matrix)
    assert_array_equal(rebuild(design, indexed).matrix, wanted.matrix)
    assert_array_equal(pickle.loads(pickle.dumps(design)).rows_used().k, frame.k)
    assert_array_equal(build("z ~ x", indexed).response, frame.z)
    assert list(build("y ~ . - b - h", indexed).recipe.terms) == ["Intercept", "x"]


@pytest.mark.parametrize("kind", [lambda d: d, pl.from_pandas, pa.Table.from_pandas])
def test_the_columns_that_keys_stand_for(frame, kind):
    data = kind(frame)
    assert reserved_columns(data, None, "g:k", "C(h)") == ["g", "k", "h"]
    assert reserved_columns(data, data["g"], frame.k.to_numpy(), list(frame.b)) == ["g", "k", "b"]
    assert reserved_columns(data, frame.k.astype(str), frame.z / frame.z.mean()) == ["k", "z"]
    assert reserved_columns(data, 1 / frame.z, np.arange(90), [1, 2]) == []
    with pytest.raises(RegcvError, match="Did you mean 'g'"):
        reserved_columns(data, "G")


@pytest.mark.parametrize(
    "response", ["d['y']", "d.y", "np.exp(d.y.values)", "d[name]", "d.loc[:, 'y']", "d.iloc[:, -1]"]
)
def test_the_dot_leaves_out_a_response_taken_from_a_frame(build, frame, response):
    data = frame[["x", "z", "y"]]
    design = build(f"{response} ~ .", data, {"d": data, "name": "y"})
    assert design.recipe.names == ("Intercept", "x", "z")


def test_a_response_from_the_scope_that_copies_a_column(build, frame):
    y = frame.y.to_numpy()
    for text, v in [("v ~ x + y", y), ("v ~ .", np.exp(y)), ("v ~ .", y > 1)]:
        with pytest.raises(RegcvError, match="response v is also among.*column y"):
            build(text, frame, {"v": v})
    assert "x" in build("v ~ .", frame, {"v": frame.x + y}).recipe.names


def test_a_column_that_only_groups_is_no_part_of_the_response(build, frame):
    assert build("y.groupby(k).diff() ~ x.groupby(k).shift(1) + k", frame).notes[1:] == ()


@pytest.mark.parametrize("term", ["x", "d.x", "d['x']:z", "d.groupby('g').x.cumsum()", "m['x']"])
def test_a_pickle_holds_no_unused_column(build, frame, term):
    frame = frame.assign(remark="confidential")
    scope = {"d": frame, "m": dict(frame)}
    design = build(f"y ~ {term}", frame, scope)
    formula = Formula.parse(f"y ~ {term}", frame.columns, scope)
    assert b"confidential" not in pickle.dumps([design, formula])


@pytest.mark.parametrize(
    ("text", "values", "culprit"),
    [
        ("y ~ x + z", {"z": 8.988e307}, "z"),
        ("y ~ x", {"y": -1e36}, "y"),
        ("y ~ x:z", {"x": 1e60, "z": 1e60}, "x:z"),
        ("y ~ np.exp(x)", {"x": 300}, r"np.exp\(x\)"),
        ("y ~ standardize(x)", {"x": 1e200}, r"standardize\(x\)"),
        ("y ~ offset(x)", {"x": 1e40}, r"offset\(x\)"),
    ],
)
def test_a_huge_value_in_any_one_row(build, frame, text, values, culprit):
    frame.loc[41, list(values)] = list(values.values())
    with pytest.raises(RegcvError, match=f"^{culprit} has values of size"):
        build(text, frame)
    assert len(build(text, frame, keep=np.arange(90) != 41).rows) == 89


def test_tiny_values_count_only_if_all_are(build, frame):
    frame.loc[3, "x"] = 1e-300
    assert_allclose(np.asarray(build("y ~ x", frame).matrix)[:, 1], frame.x)
    with pytest.raises(RegcvError, match="z has values of size 2e-110"):
        build("y ~ z", frame.assign(z=frame.z * 1e-110))
