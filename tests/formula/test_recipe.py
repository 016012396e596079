import itertools

import numpy as np
import pandas as pd
import patsy
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose, assert_array_equal

from regcv.errors import RegcvError
from regcv.formula.bridge import design_info


@pytest.mark.parametrize(
    ("terms", "expected"),
    [
        ("x", [1, 0]),
        ("0 + x + g", [1, 1, 1, 0]),
        ("0 + C(g, Sum)", [1, 0, 0]),
        ("0 + x + two", [0, 0.5]),
        ("0 + x + yes + no", [0, 1, 1]),
        ("0 + yes + x + no", [1, 0, 1]),
        ("0 + z + I(2 - z) + x", [0.5, 0.5, 0]),
        ("0 + x + bs(z, df=4, include_intercept=True)", [0, 1, 1, 1, 1]),
        ("0 + cr(z, df=3)", [1, 1, 1]),
        ("0 + x + yes", None),
        ("0 + x + center(x)", None),
        ("0 + I(1.7e12 + 1e4*x)", None),
    ],
)
def test_constant(build, frame, terms, expected):
    data = frame.assign(two=2, yes=frame.b * 1, no=1 - frame.b)
    constant = build(f"y ~ {terms}", data).recipe.constant
    assert constant is None if expected is None else np.allclose(constant, expected)


def test_constant_in_wide_data(build):
    data = pd.DataFrame(np.random.default_rng(0).normal(size=(10, 30))).assign(y=range(10))
    assert build("y ~ 0 + .", data).recipe.constant is None
    data["odd"], data["even"] = data.y % 2, 1 - data.y % 2
    assert_array_equal(build("y ~ 0 + .", data).recipe.constant, [0] * 30 + [1, 1])


def test_terms_by_name(build, frame):
    data = frame.rename(columns={"z": "my z"})
    recipe = build("y ~ C(g, Sum)*x + Q('my z') + bs(k, df=3)", data).recipe
    for name, columns in {
        "g": [1, 2],
        "C(g,Sum)": [1, 2],
        "x : g": [4, 5],
        "my z": [6],
        'Q("my z")': [6],
        "bs(k,df = 3)": [7, 8, 9],
        "C(g, Sum)[S.b]": [2],
    }.items():
        assert recipe.columns_of(name).tolist() == columns
    with pytest.raises(RegcvError, match=r"Did you mean 'bs\(k, df=3\)'"):
        recipe.columns_of("bs(k, df=4)")
    assert recipe.droppable() == ["C(g, Sum):x", "Q('my z')", "bs(k, df=3)"]


def test_new_rows(build, rebuild):
    design = build("y ~ g*center(x)", {"y": range(4), "g": list("abbc"), "x": [0, 1, 2, 5]})
    levels = pd.Categorical(["c", "new", None, "b"], ["new", "c", "b", "other"])
    new = pd.DataFrame({"g": levels, "x": [3, 4, 1, None]}, index=list("pqrq"))
    matrix, _, index, (note,), _ = rebuild(design, new)
    assert_array_equal(matrix[:2], [[1, 0, 1, 1, 0, 1], [1, 0.5, 0.25, 2, 1, 0.5]])
    assert np.isnan(matrix[2:]).all()
    assert index.equals(new.index)
    assert "('new') in 1 row" in note
    assert np.isnan(rebuild(design, {"g": ["a"], "x": [None]})[0]).all()
    assert rebuild(design, new[:0])[0].shape == (0, 6)
    with pytest.raises(RegcvError, match="x must be numbers"):
        rebuild(build("y ~ x", {"y": [0, 1], "x": [0, 1]}), {"x": ["high"]})


@pytest.mark.parametrize(
    "terms",
    [
        "g + h",
        "g*h*x",
        "0 + g:h",
        "g:h + x:g",
        "h + g:h + poly(x, 2):g:h",
        "C(g, Sum)*C(h, Helmert)*x",
        "0 + C(g, Poly) + C(h, Diff):C(g, Poly) + C(h, Diff):x",
        "C(g, [[1, 0], [2, 1], [4, 0]])*h",
    ],
)
@pytest.mark.parametrize("weights", [([0, 1, 3], [2, 1, 1]), ([1, 0, 3], [0, 0, 2])])
def test_unseen_levels_get_the_weighted_average(build, frame, terms, weights):
    recipe = build(f"y ~ {terms}", frame).recipe
    by_levels = dict(zip([tuple("abc"), tuple("uvw")], weights, strict=True))
    level_weights = np.concatenate([by_levels[f.levels] for f in recipe.factors]).astype(float)
    grid = pd.DataFrame(itertools.product("abc", "uvw", [-1, 0.5, 2]), columns=["g", "h", "x"])
    matrix = recipe.new_rows(grid, level_weights)[0]
    coefs = np.random.default_rng(0).normal(size=(2, 4, len(recipe.names)))

    g, h = (np.where(np.array(w)[:, None], np.eye(3), np.divide(w, sum(w))) for w in weights)
    expected = np.einsum("ag,bh,...ghx->...abx", g, h, (coefs @ matrix.T).reshape(2, 4, 3, 3, 3))
    found = recipe.average_unseen(coefs, level_weights) @ matrix.T
    assert_allclose(found, expected.reshape(2, 4, 27), atol=1e-12)


@pytest.mark.parametrize("held_out", ["a", "z"])
@pytest.mark.parametrize("contrast", ["Treatment", "Sum"])
def test_a_held_out_level_under_any_name(build, held_out, contrast):
    data = {"g": [held_out, "b", "b", "c", "c"], "y": [100, 101, 101, 102, 102]}
    design = build(f"y ~ C(g, {contrast})", data)
    coefs = np.linalg.lstsq(design.matrix[1:], design.response[1:])[0]
    counts = np.bincount(design.level_codes[0][1:], minlength=3).astype(float)
    assert design.matrix[0] @ design.recipe.average_unseen(coefs, counts) == pytest.approx(101.5)


def test_alias_blocks_measure_effects_whatever_the_contrast(build, frame):
    sizes = []
    for contrast in ["Treatment", "Sum", "Helmert"]:
        design = build(
            f"y ~ C(g, {contrast})*C(k, {contrast})*poly(x, 2)",
            pd.concat([frame] * 2).assign(x=np.sin(np.arange(180))),
        )
        coefs = np.linalg.lstsq(design.matrix, design.response)[0]
        blocks = design.recipe.alias_blocks()
        assert len(blocks) == 6
        sizes.append([np.linalg.norm(root @ coefs[part]) for part, root in blocks])
    # The highest interaction of each numeric part has the same effects under every contrast.
    assert_allclose(np.array(sizes)[1:, [2, 5]], np.array(sizes)[[0, 0]][:, [2, 5]])


def statsmodels_fit(design, text):
    info, rows = design_info(design.recipe), design.rows_used()
    exog = pd.DataFrame(design.matrix, design.index, design.recipe.names)
    endog = pd.Series(design.response, design.index, name=design.recipe.response)
    model = sm.OLS(endog, exog, formula=text)
    model.data.model_spec = model.data.design_info = info  # the second is for statsmodels 0.14
    model.formula, model.data.frame = text, rows
    return model.fit()


def test_statsmodels_predicts_and_tests_terms(build, frame):
    text = "y ~ g*x + C(k) + b + bs(z, df=4)"
    frame.loc[3, "y"] = np.nan
    fit = statsmodels_fit(build(text, frame.convert_dtypes()), text)
    expected, new = smf.ols(text, frame.dropna()).fit(), frame[10:20]
    assert isinstance(fit.model.data.model_spec, patsy.DesignInfo)
    assert_allclose(fit.predict(new.convert_dtypes()), expected.predict(new))
    assert_allclose(fit.get_prediction(new).conf_int(), expected.get_prediction(new).conf_int())
    for kind in (1, 2, 3):
        found = sm.stats.anova_lm(fit, typ=kind)
        pd.testing.assert_frame_equal(found, sm.stats.anova_lm(expected, typ=kind))


def test_statsmodels_predicts_where_patsy_would_not(build, rebuild, frame):
    text = "y ~ I(k**10 / 1e6) + poly(x, 2) + bs(z, df=4) + g"
    design = build(text, frame)
    fit = statsmodels_fit(design, text)
    new = pd.DataFrame({"k": [230, 1, 2], "x": [9, 0, None], "z": [0, 5, 1], "g": list("cab")})
    assert_allclose(fit.predict(new), rebuild(design, new)[0] @ fit.params.to_numpy())
    assert fit.predict(new)[0] == pytest.approx(230**10 / 1e6 * fit.params.iloc[3], rel=1e-6)
    with pytest.raises(RegcvError, match="never saw"):
        fit.predict(new.assign(g="new"))
