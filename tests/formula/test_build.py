import tracemalloc

import numpy as np
import pandas as pd
import patsy
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from regcv.errors import RegcvError


@pytest.mark.parametrize(
    "text",
    [
        "y ~ 1",
        "y ~ x*g + C(k) + b",
        "y ~ z + g + k + x",
        "np.log(z) ~ 0 + g:h + x:g",
        "y ~ g:h + x:g:h",
        "y ~ (x + z + g + h)**3 - g",
        "y ~ C(g, Sum)*C(h, Helmert) + C(k, Poly):x + C(b, Diff)",
        "y ~ C(g, Treatment('b'))/standardize(x) + I(x > 0) + I(k**2)",
        "y ~ C(g, levels=['c', 'a', 'b']) + C(h, [[1, 0], [2, 1], [4, 0]]) + C(k // 2)",
        "y ~ bs(x, df=6)*g + cr(z, df=4) + center(x):z",
        "y ~ bs(x, df=4):bs(z, knots=[1.5], degree=1, include_intercept=True) + bs(z, 3, degree=0)",
        "y ~ te(cr(x, df=3), cc(z, df=3), constraints='center') + I(center(x)**2)",
        "y ~ pd.cut(x, [-9, 0, 1, 9]) + np.where(b, x, z) + g.str.upper()",
    ],
)
def test_same_matrix_and_names_as_patsy(build, rebuild, frame, text):
    y, x = patsy.dmatrices(text, frame)
    design = build(text, frame)
    assert list(design.recipe.names) == x.design_info.column_names
    assert design.recipe.terms == dict(x.design_info.term_name_slices)
    assert design.matrix.flags.f_contiguous
    assert design.notes == ()
    assert_allclose(design.matrix, x, atol=1e-13)
    assert_array_equal(design.response, y[:, 0])
    assert_allclose(rebuild(design, frame.iloc[5:7])[0], x[5:7], atol=1e-13)


@pytest.mark.skipif(pd.__version__ < "3", reason="without copy-on-write the data must be copied")
def test_a_tall_matrix_is_built_without_a_second_copy(build):
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.integers(0, 9, size=(60_000, 50))).add_prefix("x")
    data = data.assign(y=rng.normal(size=len(data)), g=pd.Categorical(data.x0))
    data.loc[3, "y"] = np.nan
    tracemalloc.start()
    design = build("y ~ .", data)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.5 * design.matrix.nbytes
    dummies = pd.get_dummies(data.g).iloc[:, 1:]
    assert_array_equal(
        design.matrix[:, 1:], pd.concat([dummies, data.iloc[:, :50]], axis=1).drop(3)
    )


def test_rows_are_dropped_once_by_position(build, frame):
    data = frame.assign(w=np.arange(90.0), firm=np.arange(90.0) // 9)
    data.loc[[1, 2], "x"] = np.nan
    data.loc[[2, 3], "g"] = None
    data.loc[4, "z"] = -1
    data.loc[5, "w"] = data.loc[6, "firm"] = np.nan
    data.index = [7, 3, 5] * 30
    text, options = "y ~ I(x > 0) + g + np.log(z)", {"weights": "w", "keys": {"groups": "firm"}}
    design = build(text, data, **options)
    assert design.dropped == {"x": 2, "g": 2, "np.log(z)": 1, "w": 1, "zero weight": 1, "firm": 1}
    assert_array_equal(design.rows, np.arange(7, 90))
    assert_array_equal(design.weights, np.arange(7, 90))
    assert_array_equal(design.response, frame.y[7:])
    assert_array_equal(design.keys["groups"].values, np.arange(7, 90) // 9)
    assert design.index.equals(data.index[7:])


@pytest.mark.parametrize(
    ("term", "dropped"),
    [
        ("np.where(x > 0, 1, 0)", [5]),
        ("x.astype(int)", [5]),
        ("bs(x, df=5)", [5]),
        ("x.shift(1)", [0, 6]),
        ("I(x.shift(1) > 0)", [0, 6]),
        ("center(x.shift(1))", [0, 6]),
        ("x.fillna(0) + x.isna()", []),
        ("np.where(np.isnan(x), 0, x > 0)", []),
    ],
)
def test_which_rows_a_missing_value_costs(build, frame, term, dropped):
    frame.loc[5, "x"] = np.nan
    design = build(f"y ~ {term}", frame)
    assert np.setdiff1d(np.arange(90), design.rows).tolist() == dropped
    assert np.isfinite(design.matrix).all()


def test_state_and_levels_come_from_the_rows_used(build, frame):
    frame["g"] = pd.Categorical(frame.g, ["none", "c", "b", "a"])
    frame.loc[frame.g == "b", "y"] = np.nan
    design = build("y ~ g + center(x)", frame)
    assert design.recipe.names == ("Intercept", "g[T.a]", "center(x)")
    assert_array_equal(design.level_codes[0], frame.dropna().g == "a")
    assert_allclose(design.matrix[:, 2], frame.dropna().x - frame.dropna().x.mean())


def test_keep_does_not_change_what_code_sees(build, frame):
    design = build("y ~ x.shift(1)", frame, keep=np.arange(90) % 2 == 1)
    assert_array_equal(design.matrix[:, 1], frame.x[::2])


def test_absorb_implies_an_intercept(build, frame):
    names = build("y ~ 0 + g", frame, keys={"absorb": "h"}).recipe.names
    assert names == ("Intercept", "g[T.b]", "g[T.c]")


def test_the_frame_and_the_design_never_change_each_other(build, frame):
    def spoil(column):
        column.iloc[0] = 99.0
        return column

    before = frame.copy()
    build("y ~ spoil(x)", frame, {"spoil": spoil})
    pd.testing.assert_frame_equal(frame, before)
    design = build("y ~ center(x):z", frame, weights="z")
    frame.loc[:, ["x", "y", "z"]] = 0.0
    assert_array_equal(design.response, before.y)
    assert_array_equal(design.weights, before.z)
    assert_array_equal(design.rows_used().x, before.x)
    expected = (before.x - before.x[:9].mean()) * before.z
    assert_allclose(design.relearn(np.arange(9), "none")[1][:, 0], expected)


@pytest.mark.parametrize(
    ("text", "change", "message"),
    [
        ("y ~ np.log(k - 1)", {}, r"np.log\(k - 1\) is infinite in \d+ rows \(index"),
        ("y ~ x", {"x": [np.inf] + [0] * 89}, r"x is infinite in 1 row \(index 0\)"),
        ("y ~ bs(x, df=4)", {"x": [-np.inf, *range(89)]}, "infinite in 1 row"),
        ("y ~ np.log(center(x))", {}, "Apply the transform last"),
        ("y ~ x + z", {"z": np.nan}, r"None of the 90 rows is left .* z \(90\)"),
        ("y ~ x", {"y": 3}, "is 3 in all 90 rows"),
        ("b ~ 0", {}, "no terms"),
        ("g ~ x", {}, "must be numbers.*cv_logit"),
        ("poly(y, 2) ~ x", {}, "has 2 columns"),
        ("y ~ id", {}, "reads no column"),
        ("y ~ C(g, Treatment('q'))", {}, "contrast of .* does not fit"),
        ("y ~ C(g, levels=['a'])", {}, "also takes 'b', 'c'"),
        ("y ~ bs(x, df=10**9)", {}, "df must be a whole number from 3 to 1000"),
        ("y ~ .", {"id": [f"p{i}" for i in range(90)]}, "identifies rows.*absorb="),
    ],
)
def test_refusals(build, frame, text, change, message):
    with pytest.raises(RegcvError, match=message):
        build(text, frame.assign(**change))


@pytest.mark.parametrize(
    ("term", "message"),
    [("C(i, Helmert)", "20,000 levels"), ("C(i % 1999):C(i // 20)", "columns")],
)
def test_oversize_is_refused_before_allocation(build, term, message):
    data = {"y": np.arange(20_000.0), "i": np.arange(20_000)}
    tracemalloc.start()
    with pytest.raises(RegcvError, match=message):
        build(f"y ~ {term}", data)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10e6


@pytest.mark.parametrize(
    "classes", [(False, True), (0, 1), (1, 2), (-1.0, 1.0), ("no", "yes"), ("0", "1")]
)
def test_binary_response(build, frame, classes):
    frame["y"] = [classes[b] for b in frame.b]
    design = build("y ~ x", frame, binary=True)
    assert design.classes == classes
    assert_array_equal(design.response, frame.b)
    flipped = build("y ~ x", frame, binary=True, positive=classes[0])
    assert flipped.classes == classes[::-1]
    assert_array_equal(flipped.response, ~frame.b)


def test_binary_refusals(build, frame):
    with pytest.raises(RegcvError, match=r"has 3 \('a', 'b', 'c'\)"):
        build("g ~ x", frame, binary=True)
    with pytest.raises(RegcvError, match="positive='yes' is not a class"):
        build("b ~ x", frame, binary=True, positive="yes")
    with pytest.raises(RegcvError, match=rf"missing values .* by wage \({frame.b.sum()}\)"):
        build("b ~ x + wage", frame.assign(wage=frame.z.mask(frame.b)), binary=True)
