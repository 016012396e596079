import pickle
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from regcv.errors import RegcvError

SCOPE = {"demean": lambda v: v - v.mean(), "cube": lambda v: v**3}


@pytest.mark.parametrize(
    "term",
    [
        "I(x - x.mean())",
        "I(x > np.median(x))",
        "demean(x)",
        "pd.qcut(x, 4)",
        "pd.cut(x, 3, labels=False)",
        "x.shift(1)",
        "x.rank()",
        "x.clip(upper=x.quantile(0.99))",
        "x.groupby(g).transform(lambda v: v - v.mean())",
        "g.astype('category').cat.codes",
        "bs(x.shift(1), df=4)",
        "center(x).cumsum()",
        "np.arange(90)",
    ],
)
def test_whole_column_code_is_noted_and_not_repeated(build, rebuild, frame, term):
    design = build(f"y ~ {term}", frame, SCOPE)
    assert "looks beyond its own row" in design.notes[0]
    with pytest.raises(RegcvError, match="cannot be reproduced"):
        rebuild(design, frame)


@pytest.mark.parametrize(
    "term",
    ["cube(x)", "x.abs()", "g.map({'a': 1, 'b': 5, 'c': 2})", "g.isin(['a'])", "cube(center(x))"],
)
def test_row_by_row_code_is_repeated(build, rebuild, frame, term):
    design = build(f"y ~ {term}", frame, SCOPE)
    assert design.notes == ()
    assert_allclose(rebuild(design, frame[3:4])[0], design.matrix[3:4])


def test_knots_computed_from_the_data_are_noted_and_kept(build, rebuild, frame):
    design = build("y ~ bs(x, knots=np.quantile(x, [0.3, 0.6]), lower_bound=x.min())", frame)
    assert "looks beyond its own row" in design.notes[0]
    assert_allclose(rebuild(design, frame[3:5])[0], design.matrix[3:5])


@pytest.mark.parametrize(
    "text",
    [
        "y ~ x + y",
        "y ~ x:Q('y')",
        "np.exp(y) ~ y",
        "y ~ bs(y, df=4)",
        "y ~ y.diff()",
        "y ~ y.groupby(g).transform('mean')",
        "y ~ y.groupby(g).transform('median')",
        "y ~ y.rolling(3).mean()",
        "y ~ y.cummax()",
        "b ~ b.groupby(g).transform('mean')",
        "I(y - x) ~ x + y",
        "y.groupby(g).diff() ~ y",
        "y.shift(-1) ~ y.shift(-1)",
    ],
)
def test_a_regressor_made_of_its_own_response_is_refused(build, frame, text):
    with pytest.raises(RegcvError, match="its own answer"):
        build(text, frame)


@pytest.mark.parametrize(
    ("text", "n"),
    [
        ("y ~ y.shift(1)", 89),
        ("y ~ y.groupby(g).shift(1)", 87),
        ("y ~ y.shift(1).rolling(3).mean()", 87),
        ("y.diff() ~ y.shift(1)", 89),
        ("y.shift(-1) ~ y", 89),
    ],
)
def test_other_rows_of_the_response_are_allowed(build, frame, text, n):
    assert len(build(text, frame).rows) == n


def test_a_regressor_that_is_part_of_the_response_is_noted(build, frame):
    (note,) = build("I(y / z) ~ x + z", frame).notes
    assert "partly made of z" in note


@pytest.mark.parametrize("kind", [np.array, list, lambda v: pd.Series(v)[::-1]])
def test_a_vector_from_the_scope_is_a_column(build, rebuild, frame, kind):
    frame.loc[0, "y"] = np.nan
    design = build("y ~ v + center(v):x", frame, {"v": kind(np.arange(90))})
    assert_array_equal(design.matrix[:, 1], np.arange(1, 90))
    assert rebuild(design, {"v": [5], "x": [2.0]})[0].tolist() == [[1, 5, -80]]
    with pytest.raises(RegcvError, match="no column 'v'"):
        rebuild(design, frame)


def test_a_matrix_or_frame_from_the_scope(build, frame):
    other = pd.DataFrame({"hp": np.arange(200, 290), "empty": np.nan})
    scope = {"m": frame[["x", "z"]].to_numpy(), "other": other}
    design = build("y ~ 0 + m + I(other.hp**10)", frame, scope)
    assert_allclose(design.matrix.T, [frame.x, frame.z, other.hp.astype(float) ** 10])


@pytest.mark.parametrize("term", ["longer", "I(x + longer)", "first.resid"])
def test_values_matched_by_index_are_not_reused_for_new_rows(build, rebuild, frame, term):
    scope = {"longer": pd.Series(np.arange(200.0)), "first": SimpleNamespace(resid=frame.z)}
    with pytest.raises(RegcvError, match="cannot be reproduced"):
        rebuild(build(f"y ~ {term}", frame, scope), frame)


def test_a_lookup_table_as_long_as_the_data_is_no_column(build, rebuild, frame):
    table = pd.Series(np.arange(90.0), index=np.arange(90) + 1)
    design = build("y ~ k.map(table)", frame, {"table": table})
    assert_array_equal(rebuild(design, frame[:4])[0][:, 1], frame.k[:4] - 1)


def test_a_recipe_holds_no_rows(build, frame):
    data = pd.concat([frame] * 100)
    design = build("y ~ bs(x, df=5) + cr(z, df=3) + g + v", data, {"v": np.arange(9_000)})
    assert len(pickle.dumps(design.recipe)) < 9_000
