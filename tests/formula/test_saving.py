import datetime
import json
from decimal import Decimal
from types import SimpleNamespace

import numpy as np
import pandas as pd
import patsy
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from regcv.errors import RegcvError
from regcv.formula.saving import decode_labels, encode_labels, recipe_from_data, recipe_to_data

SCOPE = {
    "numpy": np,
    "log": np.log,
    "cuts": np.array([-np.inf, 0, np.inf]),
    "scores": {"a": 1, "b": 5, "c": 2},
    "table": pd.Series([3.0, 1, 4, 1], index=[1, 2, 3, 4]),
    "settings": SimpleNamespace(cutoff=0.5),
    "reference": patsy.Treatment("c"),
    "v": np.arange(90.0),
    "cube": lambda v: v**3,
}


def through_json(data):
    return json.loads(json.dumps(data, allow_nan=False, sort_keys=True))


@pytest.mark.parametrize(
    "terms",
    [
        "x + h * g + b + Q('my z') + v",
        "0 + C(k, Sum):C(g, reference) + C(h, [[1], [2], [4]]) + C(b, levels=[True, False])",
        "bs(x, df=5):g + poly(z, 3) + standardize(center(k)**2) + poly(x, 2, raw=True)",
        "te(cr(x, df=3), cc(z, df=3), constraints='center') + cr(k, df=2, constraints='center')",
        "I(center(x) / z.std()) + bs(z, knots=np.quantile(z, [0.4, 0.6]))",
        "numpy.sqrt(z) + log(z) + pd.cut(x, cuts) + g.map(scores) + k.map(table)",
        "I(x > settings.cutoff) + g.str.upper() + np.where(b, x, np.pi) + k.isin([1])",
        "I(grade > 'c') + I(share > 0.3) + C(day) + day.dt.day",
        "0 + offset(np.log(z))",
        "lag(y, range(1, 3), by=firm) + center(lag(x, 1, t, by='firm'))",
    ],
)
def test_a_saved_recipe_builds_the_same_columns(build, frame, terms):
    data = frame.assign(
        firm=np.arange(90) % 3,
        t=np.arange(90) // 3,
        grade=pd.Categorical(frame.g, list("cba"), ordered=True),
        share=(frame.k / 10).astype("float32"),
        day=pd.Timestamp("2020-01-01", tz="Asia/Tokyo") + pd.to_timedelta(frame.k, "D"),
        **{"my z": frame.z},
    )
    design = build(f"y ~ {terms}", data, SCOPE, time="t")
    saved = through_json(recipe_to_data(design.recipe))
    recipe = recipe_from_data(saved)
    assert through_json(recipe_to_data(recipe)) == saved
    assert list(recipe.layout.factors) == list(design.recipe.layout.factors)
    assert recipe.names == design.recipe.names
    new = data.assign(grade=frame.g, share=frame.k / 10, v=SCOPE["v"])
    rows = recipe.new_rows(new, np.ones(sum(len(factor.levels) for factor in recipe.factors)))
    assert_allclose(np.asarray(rows.matrix)[design.rows], design.matrix, rtol=1e-13, atol=1e-13)
    assert_array_equal(rows.offset, design.offset)


def test_saved_data_does_not_grow_with_the_rows(build, frame):
    recipe = build("y ~ bs(x, df=5) + cr(z, df=3) + g", pd.concat([frame] * 50)).recipe
    assert len(json.dumps(recipe_to_data(recipe))) < 2_500


def test_the_saved_form_keeps_its_meaning():
    saved = {
        "response": "y",
        "terms": [[], ["g"], ["I(center(x) / x.std())"]],
        "offsets": [],
        "categorical": ["g"],
        "columns": ["Intercept", "g[T.a]", "I(center(x) / x.std())"],
        "constant": [1, 0, 0],
        "variables": [{"name": "g"}, {"name": "x"}],
        "factors": {
            "g": {"column": "g", "levels": ["a", "b"], "reference": 1},
            "I(center(x) / x.std())": {
                "expression": "I(center(x) / x.std())",
                "values": {"I": {"function": "I"}, "center": {"function": "center"}},
                "transforms": [{"transform": "center", "mean": 3}],
                "statistics": [{"position": 1, "value": 2}],
            },
        },
    }
    rows = recipe_from_data(saved).new_rows({"g": ["a", "b"], "x": [7, 2]}, np.ones(2))
    assert_array_equal(rows.matrix, [[1, 1, 2], [1, 0, -0.5]])


def test_labels_keep_their_types():
    labels = [
        *("1", 1, 2**70, 1.5, True, np.inf, b"\xff", Decimal("0.10"), ("a", 2)),
        *(pd.Timestamp("2020-01-01 09:30:00.000000001"), pd.Timestamp("2020", tz="Asia/Tokyo")),
        *(datetime.date(2020, 1, 31), datetime.time(9), pd.Timedelta("-3h"), pd.Period("2020Q2")),
        pd.Interval(-np.inf, 2.0, "left"),
    ]
    assert list(map(repr, decode_labels(through_json(encode_labels(labels))))) == [
        *map(repr, labels)
    ]
    days = np.array(["2020-01-01"], "M8[ns]")
    assert decode_labels(encode_labels(days)).tolist() == [pd.Timestamp("2020")]


@pytest.mark.parametrize(
    ("term", "message"),
    [
        ("cube(x)", "uses cube.*as a column"),
        ("x.map(lambda v: v + 1)", "uses lambda"),
        ("x.apply(np.exp)", r"uses \.apply"),
        ("I(x - x.mean())", "whole column"),
    ],
)
def test_formulas_that_cannot_be_saved(build, frame, term, message):
    with pytest.raises(RegcvError, match=message):
        recipe_to_data(build(f"y ~ {term}", frame, SCOPE).recipe)


@pytest.mark.parametrize(
    "expression",
    [
        "open({path}, 'w')",
        "x.to_csv({path})",
        "np.save({path}, x)",
        "x.apply('to_csv', args=({path},))",
        "lag(x, open({path}, 'w').fileno(), x)",
        "x.map(Q('open'))",
        "[np][0].where",
        "x.__class__",
    ],
)
def test_code_that_is_not_on_the_list_is_not_run(build, frame, tmp_path, expression):
    saved = recipe_to_data(build("y ~ np.exp(x)", frame).recipe)
    saved["variables"].append({"name": "open"} if expression.startswith("open") else {"name": "z"})
    saved["factors"]["np.exp(x)"]["expression"] = expression.format(path=repr(str(tmp_path / "f")))
    with pytest.raises(RegcvError, match="may not run"):
        recipe_from_data(saved)
    assert not list(tmp_path.iterdir())


def test_damaged_data(build, frame):
    saved = recipe_to_data(build("y ~ g + np.exp(x)", frame).recipe)
    for entry in saved:
        with pytest.raises(RegcvError, match="damaged"):
            recipe_from_data({name: value for name, value in saved.items() if name != entry})
    saved["factors"]["g"]["levels"].pop()
    with pytest.raises(RegcvError, match="damaged.*columns"):
        recipe_from_data(saved)
