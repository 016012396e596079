"""Values marked R are from R 4.5.3: `poly`, `splines::bs`, and `lm` refitted on each fold."""

import numpy as np
import pandas as pd
import patsy
import pytest
from numpy.testing import assert_allclose, assert_array_equal

ROW = np.arange(40)
X = (ROW * 17) % 40 / 4 + np.sin(ROW)
CURVE = pd.DataFrame({"x": X, "y": np.cos(X) + 0.3 * np.sin(7 * ROW)})


def matrix_for(design, train, invariance):
    columns, values = design.relearn(train, invariance)
    matrix = design.matrix.copy()
    matrix[:, columns] = values
    return matrix


def predictions(design, train, invariance):
    matrix = matrix_for(design, train, invariance)
    return matrix @ np.linalg.lstsq(matrix[train], design.response[train])[0]


def test_poly_is_rs(build, rebuild):
    design = build("y ~ 0 + poly(x, 3)", {"x": [1, 2, 4, 8, 9, 15], "y": range(6)})
    from_r = [
        [-0.4690415759823, 0.4316736407393, -0.4896514206765],
        [-0.3837612894401, 0.1810477288544, 0.1783043482901],
        [1.15128386832, 2.462682471346, 9.042178285032],
    ]
    assert_allclose(rebuild(design, {"x": [1, 2, 20]})[0], from_r, rtol=1e-11)


def test_poly_stays_orthonormal_at_high_degree_and_large_offset(build):
    x = 1.7e12 + np.random.default_rng(0).lognormal(size=200) * 1e6
    basis = build("y ~ poly(x, 12)", {"x": x, "y": x[::-1]}).matrix[:, 1:]
    assert_allclose(basis.T @ basis, np.eye(12), atol=1e-7)


def test_bs_continues_outside_its_knots_as_in_r(build, rebuild):
    from_r = [
        [-9.713339359302, 2.395444801894, -0.1425902854038, 0, 0],
        [0, -0.1276399971025, 1.763755325978, -6.726934284429, 6.090818955554],
    ]
    design = build("y ~ 0 + bs(x, df=5)", CURVE, {"bs": patsy.bs})
    assert_allclose(rebuild(design, {"x": [-3, 14]})[0], from_r, rtol=1e-11)


def test_bs_with_knots_tied_to_the_bound(build, frame):
    frame["x"] = frame.x.clip(lower=0)
    expected = patsy.dmatrix("bs(x, df=6)", frame)
    assert_allclose(build("y ~ bs(x, df=6)", frame).matrix, expected, atol=1e-13)


@pytest.mark.parametrize(
    ("term", "from_r"),
    [
        ("bs(x, df=6)", 0.08101869563657),
        ("bs(x, knots=[3, 6])", 0.05939446978235),
        ("poly(x, 4)", 0.2102207953987),
        ("bs(x, df=4, degree=1)", 0.1562820535662),
    ],
)
def test_cross_validated_error_is_rs(build, term, from_r):
    design, fold = build(f"y ~ {term}", CURVE), ROW % 4
    errors = [(CURVE.y - predictions(design, ROW[fold != k], "span"))[fold == k] for k in range(4)]
    assert np.mean(np.square(errors)) == pytest.approx(from_r, rel=1e-10)


class Range:
    def memorize_chunk(self, x):
        self.low, self.high = x.min(), x.max()

    def memorize_finish(self):
        pass

    def transform(self, x):
        return (x - self.low) / (self.high - self.low)


@pytest.mark.parametrize(
    "term",
    [
        "center(x)",
        "standardize(x):g",
        "poly(x, 3)",
        "bs(np.exp(x), df=5)",
        "cr(x, df=4)",
        "cc(x, df=4, constraints='center')",
        "te(cr(x, df=3), bs(z, df=3), constraints='center')",
        "I(center(x)**2)",
        "I(center(x) > 0)",
        "center(bs(x, df=4))",
        "own(x)",
        "patsy.center(x)",
    ],
)
def test_validation_rows_do_not_reach_the_training_columns(build, rebuild, frame, term):
    text, scope = f"y ~ {term}", {"own": patsy.stateful_transform(Range), "patsy": patsy}
    train = np.arange(20, 90)
    alone = build(text, frame.iloc[train], scope)
    frame.loc[:19, ["x", "z"]] *= 1.7
    matrix = matrix_for(build(text, frame, scope), train, "none")
    assert_allclose(matrix[train], alone.matrix, atol=1e-12)
    assert_allclose(matrix, rebuild(alone, frame)[0], atol=1e-12)


@pytest.mark.parametrize(
    ("terms", "span", "scale"),
    [
        ("center(x) + standardize(z) + poly(k, 1)", 0, 0),
        ("poly(x, 3)", 0, 1),
        ("poly(x, 3, raw=True)", 0, 0),
        ("0 + g + center(x)", 0, 0),
        ("0 + center(x)", 1, 1),
        ("center(x)*g*center(z)", 0, 4),
        ("g + center(x):g", 0, 1),
        ("center(x) + center(x):g", 1, 1),
        ("center(x):z", 1, 1),
        ("center(x):center(z) + center(x)", 1, 1),
        ("center(x)*bs(z, df=4)", 2, 2),
        ("bs(x, knots=[0])", 0, 1),
        ("bs(x, df=3)*g", 0, 2),
        ("bs(x, knots=[0], lower_bound=-5, upper_bound=5)", 0, 0),
        ("cr(x, knots=[0], lower_bound=-5, upper_bound=5)", 0, 0),
        ("cr(x, knots=[0])", 1, 1),
        ("np.exp(center(x))", 1, 1),
    ],
)
def test_one_pass_only_where_it_changes_nothing(build, frame, terms, span, scale):
    design, train = build(f"y ~ {terms}", frame), np.argsort(frame.x.to_numpy())[5:-3]
    assert (len(design.relearned("span")), len(design.relearned("scale"))) == (span, scale)
    assert_allclose(predictions(design, train, "span"), predictions(design, train, "none"))

    def standardized(invariance):
        matrix = matrix_for(design, train, invariance)
        matrix = matrix[:, np.ptp(matrix, axis=0) > 0]
        return (matrix - matrix[train].mean(axis=0)) / matrix[train].std(axis=0)

    assert_allclose(standardized("scale"), standardized("none"), atol=1e-10)


@pytest.mark.parametrize(
    "term", ["standardize(x)", "poly(x, 2)", "bs(x, df=4)", "bs(x, knots=[2])"]
)
def test_a_training_set_on_which_x_is_constant(build, term):
    design = build(f"y ~ {term}", {"x": [1, 1, 1, 1, 2, 3], "y": range(6)})
    values = design.relearn(np.arange(4), "none")[1]
    assert np.isfinite(values).all()
    assert_array_equal(np.ptp(values[:4], axis=0), 0)
