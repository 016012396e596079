"""A training set that lacks levels gets the columns that patsy gives its own rows."""

import itertools
import pickle

import numpy as np
import pandas as pd
import patsy
import pytest
from numpy.testing import assert_allclose

from regcv import RegcvError
from regcv.formula import Formula, build_design
from regcv.formula.recoding import needs_recoding, recoding
from regcv.linalg.moments import with_qr_fallback
from regcv.linalg.rows import Rows


def crossed():
    frame = pd.DataFrame(list(itertools.product("abcde", range(4))) * 3, columns=["g", "h"])
    rng = np.random.default_rng(0)
    return frame.assign(x=rng.normal(size=60), y=rng.normal(size=60))


def design_of(terms, frame):
    return build_design(Formula.parse(f"y ~ {terms}", frame.columns, {}, ()), frame)


def level_weights(design, train):
    factors = zip(design.level_codes, design.recipe.factors, strict=True)
    return np.concatenate([np.bincount(c[train], minlength=len(f.levels)) for c, f in factors])


def rows_of(design, train):
    z = np.column_stack([np.ones(60), design.matrix, design.response]).T
    return Rows(lambda *at: z[np.ix_(*at)], train, None, [], 0, np.zeros(len(z)))


@pytest.mark.parametrize(
    "terms",
    [
        "g + x",
        "g * C(h) * x",
        "0 + g:C(h) + x:g",
        "g:C(h)",
        "C(g, Treatment(-1)) * C(h, Sum)",
        "C(g, Helmert) * C(h, Poly) + x:C(g, Helmert)",
        "0 + C(g, Sum) + C(g, Sum):C(h, Diff)",
        "C(g, Sum('c')) * C(h, Treatment(2))",
    ],
)
@pytest.mark.parametrize("absent", [("a", 0), ("be", 3), ("d", 9), ("abde", 1)])
def test_the_recoded_columns_are_those_of_the_training_rows(terms, absent):
    frame = crossed()
    train = np.flatnonzero(~frame.g.isin(list(absent[0])) & (frame.h != absent[1]))
    design = pickle.loads(pickle.dumps(design_of(terms, frame)))
    layout, weights = design.recipe.layout, level_weights(design, train)
    change, rows = recoding(layout, weights), rows_of(design, train)
    assert change is None or needs_recoding(layout, weights[None])[0]
    recoded = rows if change is None else rows.transformed(change)
    z = recoded.dense().T
    own = patsy.dmatrix(terms, frame.iloc[train], return_type="dataframe")
    expected = own.reindex(columns=design.recipe.names, fill_value=0.0)
    assert set(own) <= set(expected)
    assert_allclose(z[:, 1:-1], expected, atol=1e-12)
    assert not z[:, 1:-1][:, ~expected.any().to_numpy()].any()
    if change is not None:
        coefs = np.random.default_rng(1).normal(size=(2, z.shape[1] - 1))
        assert_allclose(
            change.coefficients(coefs) @ rows.dense()[:-1], coefs @ z.T[:-1], atol=1e-11
        )
        moments = with_qr_fallback(lambda rooted: rows.moments(rooted).transformed(change))
        products = moments.products[0]
        assert_allclose(products @ products.T if moments.rooted else products, z.T @ z, atol=1e-9)


@pytest.mark.parametrize(
    "terms", ["C(h, Treatment(1))", "C(h, Sum(1))", "C(h, [[1, 0], [2, 1], [4, 0], [0, 0]])"]
)
def test_no_level_takes_the_place_of_an_absent_one_that_the_user_chose(terms):
    frame = crossed()
    design = design_of(terms, frame)
    assert recoding(design.recipe.layout, level_weights(design, frame.h != 1)) is None


def test_polynomial_scores_follow_their_levels():
    frame = crossed()
    design, train = design_of("C(h, Poly([1, 2, 4, 9]))", frame), np.flatnonzero(frame.h != 1)
    change = recoding(design.recipe.layout, level_weights(design, train))
    own = patsy.dmatrix("C(h, Poly([1, 4, 9]))", frame.iloc[train])
    assert_allclose(rows_of(design, train).transformed(change).dense().T[:, 1:4], own, atol=1e-12)


def test_a_contrast_matrix_of_many_levels_is_refused():
    frame = pd.DataFrame({"g": range(2001), "y": range(2001)})
    with pytest.raises(RegcvError, match="2,001 levels, past the limit of 2,000"):
        design_of("C(g, Helmert)", frame)
