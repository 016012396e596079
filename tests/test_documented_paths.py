"""Nesting over TimeSeriesSplit, weighted `score()`, and Dask partitions that change."""

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from sklearn.metrics import mean_absolute_error
from sklearn.model_selection import TimeSeriesSplit

from regcv import RegcvError, RegcvWarning, cv_ols, cv_ridge

ALPHAS = [10.0, 3.0, 1.0, 0.3, 0.1, 0.03]


def ridge_errors(x, y, train, test, alpha):
    z = (x - x[train].mean(axis=0)) / x[train].std(axis=0)
    gram = z[train].T @ z[train] / len(train) + alpha * np.eye(x.shape[1])
    slopes = np.linalg.solve(gram, z[train].T @ y[train] / len(train))
    return y[test] - y[train].mean() - z[test] @ slopes


@pytest.mark.parametrize(("count", "gap"), [(6, 0), (8, 3)])
def test_nesting_over_time_series_split_equals_a_nested_loop(count, gap):
    """The outer splits are the later half. Each tunes on the splits inside its training set.

    With a gap, the last of those validates only on the rows that the outer training set has.
    """
    rng = np.random.default_rng(1)
    x = rng.normal(size=(126, 8))
    y = np.linspace(0, 2, 126) * x[:, 0] + rng.normal(size=126)  # the best penalty falls with time
    splitter = TimeSeriesSplit(count, gap=gap)
    splits = list(splitter.split(x))

    chosen, errors = [], np.full(len(y), np.nan)
    for train, test in splits[count // 2 :]:
        inner = [(a, np.intersect1d(b, train)) for a, b in splits if {*a} < {*train}]
        losses = [
            np.mean(np.concatenate([ridge_errors(x, y, a, b, alpha) for a, b in inner]) ** 2)
            for alpha in ALPHAS
        ]
        chosen.append(ALPHAS[np.argmin(losses)])
        errors[test] = ridge_errors(x, y, train, test, chosen[-1])
    assert len(set(chosen)) > 1

    frame = pd.DataFrame(x).add_prefix("x").assign(y=y)
    nested = cv_ridge("y ~ .", frame, splitter, alphas=ALPHAS).nested()
    assert nested.splits["alpha"].tolist() == chosen
    assert_allclose(nested.predictions, y - errors, rtol=1e-8)
    assert_allclose(nested.mse, np.nanmean(errors**2), rtol=1e-8)


def test_score_passes_each_held_out_row_its_own_weight(data):
    """Rows are dropped, and some are validated twice, so the weights must follow their rows."""
    data.loc[[3, 40], "x1"] = np.nan
    pairs = [(np.arange(40, 90), np.arange(30)), (np.r_[:20, 50:90], np.arange(20, 50))]
    errors, weights = [], []
    for train, test in pairs:
        train, test = data.iloc[train].dropna(), data.iloc[test].dropna()
        errors += list(test.y - smf.wls("y ~ x1", train, weights=train.w).fit().predict(test))
        weights += list(test.w)

    result = cv_ols("y ~ x1", data, pairs, weights="w")
    assert_allclose(result.score(mean_absolute_error), np.average(np.abs(errors), weights=weights))
    with pytest.warns(RegcvWarning, match="unweighted"):
        assert_allclose(result.score(lambda y, p: np.abs(y - p).mean()), np.abs(errors).mean())


CHANGES = {
    "a row fewer": lambda part: part.iloc[1:],
    "a new level": lambda part: part.assign(g=part.g.replace("a", "new")),
    "a new missing value": lambda part: part.assign(x1=part.x1.shift()),
}


@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
def test_a_dask_partition_that_changes_between_passes_is_refused(data, change):
    data = data[["y", "x1", "g", "fold"]]
    reads = iter(range(1000))

    def read(number):
        part = data.iloc[45 * number : 45 * (number + 1)]
        return change(part) if number == 1 and next(reads) > 0 else part

    frame = dd.from_map(read, [0, 1], meta=data.iloc[:0])
    with dask.config.set(scheduler="synchronous"), pytest.raises(RegcvError, match="changed"):
        cv_ols("y ~ x1 + g", frame, "fold")
