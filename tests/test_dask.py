"""A Dask frame gives the pandas numbers, however it is partitioned."""

import itertools
import pickle
from functools import partial

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from dask.distributed import Client
from numpy.testing import assert_allclose

from regcv import (
    Holdout,
    KFold,
    RegcvError,
    Rolling,
    compare,
    cv_elastic_net,
    cv_lasso,
    cv_logit,
    cv_ols,
    cv_ridge,
)

pytestmark = pytest.mark.filterwarnings("ignore::regcv.RegcvWarning")

close = partial(assert_allclose, rtol=1e-9, atol=1e-11)
FORMULA = "y ~ x1 + np.exp(x2) + rare + C(fold)"
EDGES = {"one": [0, 120], "uneven": [0, 0, 1, 5, 5, 9, 70, 120], "many": range(0, 121, 12)}


def partitioned(data, edges=EDGES["uneven"]):
    parts = [dask.delayed(data.iloc[a:b]) for a, b in itertools.pairwise(edges)]
    return dd.from_delayed(parts, data.iloc[:0])


@pytest.fixture
def data(make):
    """The level "alone" is in one partition, and rows 1 to 4 make a partition with none usable."""
    data = make(120)
    data.loc[1:4, "x1"] = data.loc[50, "y"] = np.nan
    data.loc[0, "w"] = 0
    return data


def agree(found, expected):
    for name in ("mse", "mae", "median_ae", "train_mse", "r2", "se", "mse_adjusted", "params"):
        close(getattr(found, name), getattr(expected, name), err_msg=name)
    assert (found.nobs, found.notes) == (expected.nobs, expected.notes)
    pd.testing.assert_series_equal(found.dropped, expected.dropped)
    pd.testing.assert_frame_equal(found.splits, expected.splits, rtol=1e-9)
    pd.testing.assert_series_equal(found.predictions.compute(), expected.predictions, rtol=1e-9)


def test_worker_processes_give_the_pandas_numbers(data):
    options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": None}
    with Client(host="127.0.0.1", **options):
        for model, edges in itertools.product((cv_ols, cv_ridge), EDGES.values()):
            found = model(FORMULA, partitioned(data, edges), weights="w")
            agree(found, model(FORMULA, data, weights="w"))


@pytest.mark.parametrize(
    "options",
    [
        {"cv": KFold(4, repeats=2)},
        {"cv": KFold(4, shuffle=False)},
        {"cv": "g"},
        {"cv": Holdout(0.3)},
        {"cv": Holdout("test"), "weights": "w"},
        {"cv": 4, "groups": "firm"},
        {"cv": "loo", "groups": "firm"},
        {"cv": Rolling("year", window=4)},
    ],
    ids=str,
)
def test_every_scheme(options, data):
    found, expected = (cv_ols(FORMULA, d, **options) for d in (partitioned(data), data))
    agree(found, expected)
    close(found.conf_int(), expected.conf_int())
    a, b = found.overfit_test(), expected.overfit_test()
    close([a.pvalue, a.pvalue_given_design, a.excess], [b.pvalue, b.pvalue_given_design, b.excess])
    pd.testing.assert_frame_equal(a.worst_rows, b.worst_rows, rtol=1e-9)


@pytest.mark.parametrize(
    ("model", "cv", "outer"),
    [
        (cv_lasso, 4, None),
        (partial(cv_lasso, post=True, unpenalized=["x1"], weights="w"), "g", Holdout("test")),
        (cv_elastic_net, Rolling("year"), None),
    ],
)
def test_penalties_and_nesting(model, cv, outer, data):
    found, expected = (model(FORMULA, d, cv, alphas=20) for d in (partitioned(data), data))
    agree(found, expected)
    close(found.path, expected.path)
    agree(found.nested(outer), expected.nested(outer))


def test_an_ill_conditioned_design_stays_accurate(data):
    formula = "y ~ I(1.7e12 + 1e3 * x2) + poly(x3 + 5, 6, raw=True)"
    found, expected = (cv_ols(formula, d) for d in (partitioned(data), data))
    assert found.route == "QR"
    close(found.predictions.compute(), expected.predictions)


def test_only_the_needed_columns_are_read(data, tmp_path, monkeypatch):
    partitioned(data, EDGES["many"]).to_parquet(tmp_path)
    engine, read = dd.io.parquet.arrow.ArrowDatasetEngine, set()
    original = engine.read_partition.__func__

    def spy(cls, fs, pieces, columns, *args, **options):
        read.update(columns)
        return original(cls, fs, pieces, columns, *args, **options)

    monkeypatch.setattr(engine, "read_partition", classmethod(spy))
    result = cv_ols("y ~ x1 + g", dd.read_parquet(tmp_path), weights="w")
    close(result.mse, cv_ols("y ~ x1 + g", data, weights="w").mse)
    assert {name for name in read if name in data} == {"y", "x1", "g", "w"}


@pytest.mark.parametrize("model", [cv_ols, cv_lasso])
@pytest.mark.parametrize("options", [{}, {"groups": "firm"}, {"cv": Rolling("year")}], ids=str)
def test_summaries_and_reports(model, options, data, tmp_path):
    found, expected = (model(FORMULA, d, **options) for d in (partitioned(data), data))
    assert_same_lines(found.summary().splitlines(), expected.summary().splitlines())
    texts = [r.report(tmp_path / "report.md").read_text() for r in (found, expected)]
    assert_same_lines(*([line for line in t.splitlines() if line.startswith("|")] for t in texts))


def assert_same_lines(dask, pandas):
    """Apart from the last column of the table of rules, since the plug-in needs all rows."""
    start = next((i for i, line in enumerate(pandas) if "Plug-in" in line), len(pandas))
    for i, (found, expected) in enumerate(zip(dask, pandas, strict=True)):
        assert found == (expected[: len(found)] if start <= i < start + 4 else expected)


def test_a_result_pickles_and_predicts(data):
    result = pickle.loads(pickle.dumps(cv_ols(FORMULA, partitioned(data))))
    close(result.predict(data), cv_ols(FORMULA, data).predict(data))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda d: cv_ols("y ~ I(x1 - x1.mean())", d), "depends on other rows.*assign"),
        (lambda d: cv_ols("y ~ x2.fillna(x2.mean())", d), "depends on other rows"),
        (lambda d: cv_ols("y ~ x2.groupby(w).transform('mean')", d), "depends on other rows"),
        (lambda d: cv_ols("y ~ x2.shift(1)", d), "depends on other rows"),
        (lambda d: cv_ols("I(y - y.mean()) ~ x1", d), "depends on other rows"),
        (lambda d: cv_ols("y ~ bs(x1, df=5)", d), "knots="),
        (lambda d: cv_ols("y ~ x1", d).fit, r"statsmodels fit.*compute\(\)"),
        (lambda d: cv_ols("y ~ x1", d).score(np.dot), r"compute\(\)"),
        (lambda d: cv_ols("y ~ x1", d).drop_terms(), r"compute\(\)"),
        (lambda d: cv_ols("y ~ x1", d, "loo"), "number of folds"),
        (lambda d: cv_ols("y ~ x1", d, KFold(stratify="g")), "Stratifying"),
        (lambda d: cv_ols("y ~ x1", d, weights=np.ones(120)), "assign"),
        (lambda d: cv_ols("y ~ x1", d, weights=d.w), "assign"),
        (lambda d: cv_ols("y ~ x1", d, "fold", groups="firm"), "never split"),
        (lambda d: cv_ols("y ~ x1", d, absorb="firm"), "absorb="),
        (lambda d: cv_ols("y ~ x1", d, engine="statsmodels"), "statsmodels"),
        (lambda d: cv_ols("y ~ x1", d[d.x2 > 99]), "rows"),
        (lambda d: cv_logit("yes ~ x1", d), "cv_logit"),
        (lambda d: compare(["y ~ x1", "y ~ x2"], d), r"compute\(\)"),
    ],
)
def test_what_needs_all_rows_is_refused(call, message, data):
    with pytest.raises(RegcvError, match=message), dask.config.set(scheduler="synchronous"):
        call(partitioned(data))


def test_rows_that_move_between_passes_are_not_dealt_by_position(data):
    def shuffled(part):
        return part.sample(frac=1)

    moving = partitioned(data).map_partitions(shuffled, meta=data.iloc[:0])
    with pytest.raises(RegcvError, match="another order.*persist"):
        cv_ols("y ~ x1", moving)
    close(cv_ols("y ~ x1", moving, "fold").mae, cv_ols("y ~ x1", data, "fold").mae)
