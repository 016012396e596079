import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import patsy
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from regcv.errors import RegcvError
from regcv.formula import Formula
from regcv.formula.bridge import design_info

SUMS = st.recursive(
    st.sampled_from(["a", "b", "c", "d", "np.log( a )", "I(b*-c)", "C(d,levels=['+',')'])"]),
    lambda inner: st.one_of(
        st.tuples(inner, st.sampled_from(["+", " + ", "-", "*", "/", ":"]), inner).map("".join),
        inner.map("({})".format),
        inner.map("({}+a+b)**2".format),
    ),
    max_leaves=8,
)


@settings(max_examples=150, deadline=None, derandomize=True, database=None)
@given(st.sampled_from(["", "0 + ", "1+", "-1 + "]), SUMS, st.sampled_from(["", "-1", "+0", "+1"]))
def test_terms_are_patsys(before, terms, after):
    text = f"y ~ {before}{terms}{after}"
    try:
        formula, refusal = Formula.parse(text, list("yabcd"), {}), ""
    except RegcvError as error:
        formula, refusal = None, str(error)
    if formula is None:
        assert "crossed with itself" in refusal
        return
    expected = [
        tuple(factor.code for factor in term.factors)
        for term in patsy.ModelDesc.from_formula(text).rhs_termlist
    ]
    assert [()] * formula.intercept + list(formula.terms) == expected


@pytest.mark.parametrize(
    ("dotted", "spelled"),
    [
        ("y ~ .", "y ~ x + z + g"),
        ("y ~ . - x", "y ~ z + g"),
        ("y ~ . - Q('x')", "y ~ z + g"),
        ("y ~ (.)**2", "y ~ (x + z + g)**2"),
        ("y ~ .:g", "y ~ (x + z + g):g"),
        ("np.log(y / z) ~ .", "np.log(y / z) ~ x + g"),
    ],
)
def test_dot(dotted, spelled):
    columns = ["x", "y", "z", "w", "g"]
    found = Formula.parse(dotted, columns, {}, ["w"])
    assert found.terms == Formula.parse(spelled, columns, {}).terms


def test_attributes():
    formula = Formula.parse("np.log(y+1) ~ x + I(z*k) - w", list("wxyz"), {"k": 2, "big": [0]})
    assert (formula.response, formula.logged) == ("np.log(y + 1)", "y + 1")
    assert set(formula.variables) == {"x", "y", "z"}
    assert b"big" not in pickle.dumps(formula)
    assert Formula.parse("np.log10(y) ~ x", list("xy"), {}).logged is None


@pytest.mark.parametrize("spelled", [False, True])
def test_twenty_thousand_columns(build, spelled):
    values = np.random.default_rng(0).normal(size=(5, 20_001))
    data = pd.DataFrame(values, columns=["y", *(f"x{j}" for j in range(20_000))])
    design = build("y ~ " + ("+".join(data.columns[1:]) if spelled else "."), data)
    assert design.recipe.names == ("Intercept", *data.columns[1:])
    assert_array_equal(design.matrix[:, 1:], values[:, 1:])
    if not spelled:
        assert design_info(design.recipe).column_names == list(design.recipe.names)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("y ~ x + x**2", r"I\(x\*\*2\)"),
        ("y ~ x + x^2", r"I\(x\*\*2\)"),
        ("y ~ I(x^2)", r"I\(x\*\*2\)"),
        ("y ~ x*x", r"I\(x\*\*2\)"),
        ("y ~ np.log(z)**2", r"I\(np.log\(z\)\*\*2\)"),
        ("y ~ (x + z)^2", r"\(a \+ b\)\*\*2"),
        ("y ~ x / 100", "inside I"),
        ("y ~ -x", r"I\(-x\)"),
        ("y ~ x + (1 | g)", "absorb="),
        ("y ~ log(z)", "np.log"),
        ("y ~ weigth", "no column 'weigth'. Did you mean weight"),
        ("y ~ . - weigth", "Did you mean weight"),
        ("y ~ my x", r'Q\("my x"\)'),
        ("y ~ class", r'Q\("class"\)'),
        ("y ~ Intercept", r'Q\("Intercept"\)'),
        ("y ~ Sepal.Length", r'Q\("Sepal.Length"\)'),
        ("y + z ~ x", r"I\(y \+ z\)"),
        ("x + z", "needs a response"),
        ("", "needs a response"),
        ("y ~ x # z", "comment"),
        ("y ~ x +", "ends too soon"),
        ("y ~ (x", "ends too soon"),
        ("y ~ np.log(x", "brackets"),
        ("y ~ x + 'z", "not a column or a Python expression"),
        (None, "must be text"),
    ],
)
def test_refusals(text, message):
    columns = [*"xyzg", "weight", "my x", "class", "Intercept", "Sepal.Length"]
    with pytest.raises(RegcvError, match=message):
        Formula.parse(text, columns, {})


def test_too_many_terms_are_refused_before_they_are_listed():
    with pytest.raises(RegcvError, match="limit of 500,000 terms"):
        Formula.parse("y ~ (.)**2", ["y", *range(5_000)], {})


def test_awkward_names(build, rebuild):
    names = ["C", "I", "Intercept", "class", "my x", 0, ("a", 1), 'say "hi"', "np", "µg"]
    values = np.random.default_rng(0).uniform(1, 2, size=(20, len(names) + 1))
    data = pd.DataFrame(values, columns=[*names, "y"])
    design = build("y ~ .", data)
    assert design.recipe.names[2:7] == ("I", 'Q("Intercept")', 'Q("class")', 'Q("my x")', "Q(0)")
    assert_array_equal(design.matrix[:, 1:], values[:, :-1])
    assert_array_equal(rebuild(design, data)[0], design.matrix)
    mixed = build("y ~ I(I * C) + np.log(np) + Q(0)", data).matrix[:, 1:]
    assert_allclose(mixed.T, [data.I * data.C, np.log(data.np), data[0]])


def test_a_column_that_reads_as_arithmetic_is_noted(build, frame):
    (note,) = build("y ~ x-z", frame.assign(**{"x-z": 1.0})).notes
    assert 'Q("x-z")' in note


def test_a_saved_index_under_the_dot_is_noted(build, frame):
    (note,) = build("y ~ .", frame.reset_index(names="Unnamed: 0")).notes
    assert "index_col=0" in note


def test_scope_is_captured_at_the_call(build, rebuild, frame):
    scope = {"power": [3], "x": "hidden by the column", "scale": 2.0}
    design = build("y ~ I(x**power[0]) + scale(z)", frame, scope)
    scope["power"][0] = 2
    assert_allclose(rebuild(design, frame)[0][:, 1], frame.x**3)


def test_pickles_load_in_another_process(build, frame):
    scope = {"twice": lambda v: 2 * v, "coding": patsy.Sum(omit="a"), "numpy": np}
    text = "y ~ twice(x) + cr(z, df=3):C(g, coding) + numpy.exp(z)"
    design = build(text, frame.assign(unused=[lambda: 0] * len(frame)), scope)
    script = """if True:
        import pickle, sys, numpy as np
        formula, design = pickle.load(sys.stdin.buffer)
        again = design.recipe.new_rows(design.rows_used(), np.ones(3))[0]
        pickle.dump((again, design.relearn(np.arange(50), "span")[1]), sys.stdout.buffer)"""
    payload = pickle.dumps((Formula.parse(text, frame.columns, scope), design))
    done = subprocess.run([sys.executable, "-c", script], input=payload, capture_output=True)
    assert done.returncode == 0, done.stderr
    again, relearned = pickle.loads(done.stdout)
    assert_allclose(again, design.matrix)
    assert_allclose(relearned, design.relearn(np.arange(50), "span")[1])
