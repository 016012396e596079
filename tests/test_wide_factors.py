"""Factors with many levels are never made dense, and give the numbers of dense dummies."""

import pickle
import tracemalloc

import dask.dataframe as dd
import numpy as np
import pandas as pd
import patsy
import pytest
from numpy.testing import assert_allclose

from regcv import RegcvError, cv_lasso, cv_logit, cv_ols, cv_ridge
from regcv.formula import layout, matrix
from regcv.linalg import columns, elimination, rows, span, sparse_moments
from regcv.results import validation_of
from regcv.solvers import sparse_quadratic

from .plain_refits import compare, draw

pytestmark = pytest.mark.filterwarnings("ignore::regcv.RegcvWarning")


def panel(n=1500, firms=220, seed=0):
    """Firms that lie within industries, crossed with regions, in three folds."""
    rng = np.random.default_rng(seed)
    firm, region = rng.permutation(n) % firms, rng.integers(40, size=n)
    x, u = rng.normal(size=(2, n))
    y = x + np.sin(firm) + np.cos(region) + rng.normal(size=n)
    frame = pd.DataFrame({"y": y, "x": x, "u": u, "firm": firm, "region": region})
    return frame.assign(
        industry=firm // 6,
        year=2000 + rng.integers(12, size=n),
        w=rng.uniform(0.5, 2, n),
        fold=frame.groupby("firm").cumcount() % 3,
    )


def plain_predictions(terms, frame):
    """Held-out predictions of weighted least squares on patsy's dense columns."""
    x, predictions = np.asarray(patsy.dmatrix(terms, frame)), np.empty(len(frame))
    for held in (frame.fold.to_numpy() == k for k in range(3)):
        root = np.sqrt(frame.w[~held].to_numpy())
        coefs = np.linalg.lstsq(x[~held] * root[:, None], frame.y[~held] * root, rcond=1e-11)[0]
        predictions[held] = x[held] @ coefs
    return predictions


@pytest.mark.parametrize("iterative", [False, True])
def test_random_problems_match_plain_refits_when_every_factor_is_wide(monkeypatch, iterative):
    monkeypatch.setattr(layout, "WIDE", 1)
    monkeypatch.setattr(matrix, "SPARSE_COLUMNS", 1)
    monkeypatch.setattr(rows, "SPARSE_COLUMNS", 1)
    monkeypatch.setattr(rows, "MANY_COLUMNS", 1)
    monkeypatch.setattr(span, "MANY_COLUMNS", 1)
    if iterative:
        monkeypatch.setattr(columns, "_DIRECT_WORK", 0)
        monkeypatch.setattr(sparse_quadratic, "FEWEST_COLUMNS", 1)
    seeds = range(1000 + 10 * iterative, 1010 + 10 * iterative)
    assert not [(seed, fault) for seed in seeds if (fault := compare(draw(seed))[0])]


@pytest.mark.parametrize(
    ("terms", "equivalent"),
    [
        ("x + C(firm) + C(region)", None),
        ("x + u + I(x + u) + np.sin(firm) + C(industry) + C(firm)", "x + u + C(firm)"),
        ("C(firm) + year + I(year**2)", "C(firm) + I(year - 2005) + I((year - 2005)**2)"),
        ("0 + C(firm) + C(region):year", "C(firm) + C(region):year"),
    ],
)
def test_redundant_and_collinear_columns_need_no_qr(terms, equivalent):
    frame = panel()
    result = cv_ols(f"y ~ {terms}", frame, "fold", weights="w")
    assert validation_of(result).scores.routes == {"moments"}
    assert_allclose(result.predictions, plain_predictions(equivalent or terms, frame), atol=1e-8)


@pytest.mark.parametrize(
    "terms", ["x + C(firm) + C(region)", "x + C(firm) + np.sin(firm) + C(half)"]
)
def test_conjugate_gradients_find_the_fit_and_the_aliased_columns(monkeypatch, terms):
    monkeypatch.setattr(elimination, "ITERATIVE_FROM", 1)
    monkeypatch.setattr(elimination, "MAX_REMAINING", 0)  # nothing to fall back on
    frame = panel(2400).assign(half=lambda f: f.region % 20 + 20 * (f.firm % 2))
    result = cv_ols(f"y ~ {terms}", frame, "fold", weights="w")
    assert_allclose(result.predictions, plain_predictions(terms, frame), atol=1e-9)


def test_leave_one_out_and_the_determinant_need_no_dense_basis(monkeypatch):
    monkeypatch.setattr(sparse_moments, "MAX_PRODUCTS", 0)
    frame, terms = panel(), "C(firm) * x + C(region)"
    result = cv_ols(f"y ~ {terms}", frame, "loo", weights="w")
    x, root = np.asarray(patsy.dmatrix(terms, frame)), np.sqrt(frame.w.to_numpy())
    q, r = np.linalg.qr(x * root[:, None])
    residuals = frame.y - q @ (q.T @ (frame.y * root)) / root
    assert_allclose(result.predictions, frame.y - residuals / (1 - np.vecdot(q, q)), atol=1e-8)
    data = validation_of(result).data
    found = span.span_of(data.chunk.rows().moments(False), data.columns().used)
    expected = np.log(r.diagonal() ** 2 / frame.w.mean()).sum()
    assert found.log_determinant == pytest.approx([expected], abs=1e-8)


def test_dask_predictions_keep_the_partitions_of_a_filtered_parquet_file(tmp_path):
    frame = panel(400, 5)
    dd.from_pandas(frame, npartitions=4).to_parquet(tmp_path)
    lazy = dd.read_parquet(tmp_path)
    lazy, frame = lazy[lazy.u > -1], frame[frame.u > -1]
    predictions = cv_ols("y ~ x", lazy, "fold", weights="w").predictions
    assert predictions.npartitions == lazy.npartitions
    assert_allclose(predictions.compute(), plain_predictions("x", frame), atol=1e-10)


@pytest.mark.parametrize("terms", ["C(pair) + C(firm) + x", "C(firm) + C(pair) + x"])
def test_thousands_of_nested_levels_need_no_dense_null_space(monkeypatch, terms):
    monkeypatch.setattr(elimination, "MAX_REMAINING", 5)
    frame = panel(12_000, 2_000).assign(pair=lambda f: f.firm // 2)
    params = cv_ols(f"y ~ {terms}", frame, "fold").params
    within = frame[["x", "y"]] - frame.groupby("firm")[["x", "y"]].transform("mean")
    slope = within.x @ within.y / (within.x @ within.x)
    # A pair's mean m costs least as a third on each firm's effect and two thirds on the pair's.
    means = (frame.y - slope * frame.x).groupby(frame.pair).mean()
    assert params["x"] == pytest.approx(slope, abs=1e-10)
    assert_allclose(params.filter(like="pair"), 2 / 3 * (means[1:] - means[0]), atol=1e-9)


@pytest.mark.parametrize("terms", ["C(region) * x", "C(region, Helmert) + C(region, Sum):x"])
def test_a_fit_to_few_rows_predicts_many(terms):
    """The few are dense and the many are a block, and one level has most rows."""
    frame = panel(900).assign(region=lambda f: f.region.where(f.index < 400, 7))
    new = pd.concat([frame] * 9, ignore_index=True)
    x = np.asarray(patsy.dmatrix(terms, frame))
    expected = np.tile(x @ np.linalg.lstsq(x, frame.y)[0], 9)
    assert_allclose(cv_ols(f"y ~ {terms}", frame, "fold").predict(new), expected, atol=1e-9)
    assert_allclose(cv_ols(f"y ~ {terms}", new, "fold").predict(new), expected, atol=1e-9)


def test_a_redundant_column_among_many_numbers_needs_no_qr():
    frame = panel(600)
    frame = frame.join(pd.get_dummies(frame.firm % 70, prefix="d", dtype=float))
    terms = "x + " + " + ".join(f"d_{j}" for j in range(70))
    result = cv_ols(f"y ~ {terms}", frame, "fold", weights="w")
    assert validation_of(result).scores.routes == {"moments"}
    assert result.params["d_69"] == 0
    assert_allclose(result.predictions, plain_predictions(terms, frame), atol=1e-9)


def test_a_column_that_differs_from_a_redundant_one_by_rounding_is_kept():
    frame = panel().eval("total = x + u").astype({"total": "float32"})
    frame["rounding"] = 1e8 * (frame.total - frame.x - frame.u)
    result = cv_ols("y ~ x + u + total + C(firm)", frame, "fold", weights="w")
    expected = plain_predictions("x + u + rounding + C(firm)", frame)
    assert_allclose(result.predictions, expected, atol=1e-6)  # 8 of its 16 digits are left


def test_empty_cells_get_the_least_interaction_whatever_the_names():
    frame = panel(900).assign(a=lambda f: f.firm % 20, b=lambda f: f.region % 16)
    seen = frame.groupby(["a", "b"]).y.mean()
    grid = pd.DataFrame(np.indices((20, 16)).reshape(2, -1).T, columns=["a", "b"])
    # The interaction is least where an empty cell continues the additive fit to the cell means.
    additive = patsy.dmatrix("C(a) + C(b)", seen.reset_index())
    expected = patsy.dmatrix("C(a) + C(b)", grid) @ np.linalg.lstsq(additive, seen)[0]
    expected[[16 * a + b for a, b in seen.index]] = seen
    assert len(seen) < 310
    for terms in ("C(a) * C(b)", "C(-b) * C(a % 7 * 100 + a)"):
        assert_allclose(cv_ols(f"y ~ {terms}", frame, "fold").predict(grid), expected, atol=1e-9)


def test_disconnected_factors_agree_in_either_order_and_when_absorbed():
    frame = panel().assign(region=lambda f: f.region % 20 + 20 * (f.firm % 2))
    new = frame[:40].assign(region=np.arange(40))  # half of these join the two sets
    models = [
        cv_ols("y ~ x + C(firm) + C(region)", frame, "fold"),
        cv_ols("y ~ x + C(region) + C(firm)", frame, "fold"),
        cv_ols("y ~ x", frame, "fold", absorb=["region", "firm"]),
    ]
    for model in models[1:]:
        assert_allclose(model.predict(new), models[0].predict(new), atol=1e-8)


def test_new_levels_and_missing_values_in_predict():
    frame = panel()
    result = pickle.loads(pickle.dumps(cv_ols("y ~ C(firm) + C(region):x", frame, "fold")))
    every_firm = pd.DataFrame({"firm": range(220), "region": 3, "x": 2.0})
    average = np.average(result.predict(every_firm), weights=np.bincount(frame.firm))
    new = pd.DataFrame({"firm": [-1, 5, 5], "region": 3, "x": [2.0, np.nan, 2.0]})
    expected = [average, np.nan, result.predict(every_firm)[5]]
    assert_allclose(result.predict(new), expected, atol=1e-10)


@pytest.mark.parametrize("call", [cv_lasso, cv_ridge])
def test_block_descent_meets_the_optimality_conditions(monkeypatch, call):
    monkeypatch.setattr(sparse_quadratic, "FEWEST_COLUMNS", 1)
    monkeypatch.setattr(sparse_quadratic, "MAX_DENSE_COLUMNS", 0)  # nothing to fall back on
    frame, terms, alpha = panel(), "x + u + C(firm) + C(industry) + C(region)", 0.01
    params = call(f"y ~ {terms}", frame, "fold", alphas=[alpha]).params
    x = patsy.dmatrix(terms, frame, return_type="dataframe")
    errors, x, slopes = frame.y - x @ params, x.iloc[:, 1:], params.iloc[1:]
    pull, slopes = errors @ x / len(x) / x.std(ddof=0), slopes * x.std(ddof=0)
    assert abs(errors.mean()) < 1e-10
    if call is cv_ridge:
        assert_allclose(pull, alpha * slopes, atol=1e-9)
    else:
        assert 50 < np.count_nonzero(slopes) < 250
        assert_allclose(pull[slopes != 0], alpha * np.sign(slopes[slopes != 0]), atol=1e-9)
        assert pull.abs().max() < alpha + 1e-9


def test_dask_partitions_with_different_levels_merge():
    frame, terms = panel().sort_values("firm", ignore_index=True), "x + C(firm) + C(region)"
    result = cv_ols(f"y ~ {terms}", dd.from_pandas(frame, npartitions=3), "fold", weights="w")
    assert_allclose(result.predictions.compute(), plain_predictions(terms, frame), atol=1e-9)


@pytest.mark.parametrize(
    "call",
    [
        lambda frame: cv_ols("y ~ C(firm) + C(firm):x + C(region)", frame, "fold"),
        lambda frame: cv_ridge("y ~ x + C(firm) + C(region)", frame, "fold", alphas=[0.1]),
        lambda frame: cv_logit("I(y > 0) ~ x + C(firm)", frame, 5, penalty="ridge", alphas=[0.1]),
    ],
    ids=["ols", "ridge", "logit"],
)
def test_memory_is_far_below_that_of_the_dummies_or_their_cross_products(call):
    frame = panel(48_000, 3_000)
    call(panel(7_500, 620))  # imports, which are not to be counted
    tracemalloc.start()
    call(frame).predict(frame)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 60e6  # the dummies would take 1.2 GB, and their cross-products 72 MB


def test_a_dense_matrix_past_the_limit_is_refused():
    result = cv_ols("y ~ C(firm)", panel(70_000, 4_000), 2)
    with pytest.raises(RegcvError, match=r"past the limit of 2.1 GB.*absorb="):
        np.asarray(validation_of(result).data.design.matrix)
