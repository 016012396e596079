"""Frequency weights, tables of cells, and offsets."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from regcv.errors import RegcvError
from regcv.formula import Formula
from regcv.formula.partitions import Reader


def test_counts_equal_the_repeated_rows(build, frame):
    frame = frame.assign(n=np.arange(90) % 4, x=frame.x.mask(frame.index < 3))
    rows = np.repeat(np.arange(90), frame.n)
    text, options = (
        "y ~ bs(x, df=5) + g + I(z - z.mean())",
        {"weights": "z", "keys": {"groups": "h"}},
    )
    design, wanted = (
        build(text, frame, counts="n", **options),
        build(text, frame.iloc[rows], **options),
    )
    for part in ["matrix", "response", "weights", "index"]:
        assert_array_equal(getattr(design, part), getattr(wanted, part))
    assert_array_equal(design.keys["groups"].values, wanted.keys["groups"].values)
    assert_array_equal(design.rows, rows[wanted.rows])
    assert (design.dropped, design.rows_dropped) == ({"zero count": 23, "x": 2}, 25)


def test_counts_and_offsets_in_partitions(build, frame):
    frame, text = frame.assign(n=np.arange(90) % 4), "y ~ x + g + offset(z)"
    reader = Reader(Formula.parse(text, frame.columns, {}), None, {"groups": "h"}, "n")
    parts = [frame[:1], frame[1:50], frame[50:]]
    outline = reader.outline([reader.survey(part, 1 / 3) for part in parts])
    designs, wanted = [reader.design(outline, p) for p in parts[1:]], build(text, frame, counts="n")
    assert_array_equal(np.vstack([np.asarray(d.matrix) for d in designs]), wanted.matrix)
    assert_array_equal(np.concatenate([d.offset for d in designs]), wanted.offset)
    assert (outline.model.rows_dropped, outline.key_rows.sum()) == (23, frame.n.sum())


@pytest.mark.parametrize(
    ("counts", "message"),
    [
        ([1, 2.5], "whole numbers.*weights="),
        ([1, -1], "negative"),
        ([0, 0], "No count"),
        ([1, 1e12], "limit"),
    ],
)
def test_bad_counts(build, counts, message):
    with pytest.raises(RegcvError, match=message):
        build("y ~ 1", {"y": [1, 2]}, counts=counts)


TABLE = pd.MultiIndex.from_product([list("abc"), [1, 2], [0, 1]], names=["g", "k", "y"]).to_frame(
    False
)
TABLE["w"] = [12, 3, 9, 0, 4, 8, 5, 5, 1, 7, 2, 11]


@pytest.mark.parametrize(
    ("text", "data", "name"),
    [
        ("y ~ g + k", TABLE, "w"),
        ("y ~ C(g)", TABLE, "w"),
        ("y ~ g * k", TABLE[TABLE.w > 0], "w"),
        ("y ~ g", TABLE[TABLE.w > 0].rename(columns={"w": "Freq"}), "Freq"),
    ],
)
def test_whole_weights_on_a_table_of_cells(build, text, data, name):
    with pytest.raises(RegcvError, match="counts=.*dividing them by their mean"):
        build(text, data, weights=name, binary=True)
    assert build(text, data, weights=data[name] / data[name].mean()).weights is not None


@pytest.mark.parametrize("text", ["b ~ g + h", "k ~ g", "b ~ x", "y ~ g + h", "b ~ 1"])
def test_whole_survey_weights_are_no_table(build, frame, text):
    weights = np.random.default_rng(1).integers(20, 900, 90)
    assert_array_equal(build(text, frame, weights=weights).weights, weights)


@pytest.mark.parametrize("text", ["b ~ g + h", "b ~ g"])
def test_grouped_means_are_no_table(build, frame, text):
    means = frame.groupby(["g", "h"]).agg(b=("b", "mean"), n=("b", "size")).reset_index()
    assert_array_equal(build(text, means, weights="n").weights, means.n)


def test_offsets_are_summed_and_left_out_of_the_dot(build, rebuild, frame):
    data = frame[["x", "z", "k", "y"]].assign(z=frame.z.mask(frame.index == 0))
    design = build("y ~ . + offset(np.log(z)) + offset(k)", data)
    assert design.recipe.names == ("Intercept", "x")
    assert_allclose(design.offset, (np.log(data.z) + data.k)[1:])
    assert_allclose(rebuild(design, data).offset, np.log(data.z) + data.k)


def test_an_offset_alone(build, rebuild, frame):
    design = build("y ~ 0 + offset(z)", frame)
    assert np.shape(design.matrix) == np.shape(rebuild(design, frame).matrix) == (90, 0)
    assert build("y ~ x", frame).offset is None


@pytest.mark.parametrize(
    ("terms", "message"),
    [
        ("x * offset(z)", "term of its own"),
        ("x - offset(z)", "term of its own"),
        ("I(2 * offset(z))", "outermost"),
        ("offset(center(z))", "same in every split"),
        ("offset(g)", "must be numbers"),
        ("offset(y)", "its own answer"),
    ],
)
def test_offsets_that_are_refused(build, frame, terms, message):
    with pytest.raises(RegcvError, match=message):
        build(f"y ~ {terms}", frame)
