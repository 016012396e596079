"""The code in a report is run, and must give the result again."""

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import ShuffleSplit

from regcv import (
    Holdout,
    KFold,
    LeavePairOut,
    LeavePOut,
    Plugin,
    Rolling,
    compare,
    cv_elastic_net,
    cv_glm,
    cv_lasso,
    cv_logit,
    cv_ols,
    cv_ridge,
    cv_subset,
)
from regcv.results.display import view

pytestmark = pytest.mark.filterwarnings("ignore::regcv.RegcvWarning")

F, YES, POWER = "y ~ x1 + x2 + C(g)", "yes ~ x1 + x2", 3
CALLS = [
    lambda d: cv_ols(F, d, seed=None),
    lambda d: cv_ols(F, d, "loo", weights="w", groups="firm"),
    lambda d: cv_ols(F, d, KFold(3, repeats=2, stratify="g"), engine="statsmodels"),
    lambda d: cv_ols(F, d, Holdout("test")),
    lambda d: cv_ols(F, d, LeavePOut(3, samples=9), seed=np.random.default_rng(1)),
    lambda d: cv_ols("y ~ I(x1**POWER)", d, Rolling("year", horizon=2, window=3), absorb="g"),
    lambda d: cv_ols("y ~ " + " + ".join(f'I(Q("x1") > {t / 9})' for t in range(9)), d, "fold"),
    lambda d: cv_ridge(F, d, alphas=[0.1, 1 / 3], standardize=False),
    lambda d: cv_lasso(F, d, 3, alphas=6, unpenalized="x2", post=True, rule="1se"),
    lambda d: cv_elastic_net(F, d, l1_ratio=[0.2, 1], penalty_weights={"x1": 2}, adaptive=True),
    lambda d: cv_lasso(F, d, 3, alphas=5).nested(),
    lambda d: cv_lasso(F, d, 3, alphas=5).nested(KFold(3, repeats=2)),
    lambda d: cv_ridge(F, d, 3, alphas=5).nested(Holdout(0.25)),
    lambda d: cv_lasso(F, d, 3, rule=Plugin(c=0.5), absorb=["year", "fold"], cluster="firm"),
    lambda d: cv_lasso(F, d, 3, alphas=5).at("bic"),
    lambda d: cv_subset(F, d, 3, keep=["x2"]).at(2),
    lambda d: cv_glm("w ~ x1", d, 3, family="gamma"),
    lambda d: cv_logit(YES, d, LeavePairOut(samples=9), link="probit", positive=0, threshold=0.3),
    lambda d: cv_logit(YES, d, 3, penalty="elastic_net", alphas=4),
]


def rerun(result, **names):
    exec(view(result).code(), names)
    return names["result"]


@pytest.mark.parametrize("call", CALLS)
def test_the_call_reproduces_the_result(call, data):
    result = call(data)
    again = rerun(result, data=data)
    pd.testing.assert_frame_equal(again.splits, result.splits)
    pd.testing.assert_series_equal(again.params, result.params)
    assert again._repr_html_() == result._repr_html_()


@pytest.mark.parametrize(
    "call",
    [
        lambda d: compare(["y ~ x1", F], d, 4, weights="w", seed=3),
        lambda d: compare({(1, "a"): cv_lasso(F, d, alphas=4)}, d, Holdout(0.3)),
        lambda d: compare([cv_ols("y ~ .", d[["y", "x1", "g"]], absorb="g"), F], d),
        lambda d: compare([cv_ols("y ~ x1", d, absorb="g"), "y ~ . - rare"], d),
        lambda d: compare([cv_logit(YES, d), "yes ~ x3"], d, Rolling("year")),
    ],
)
def test_the_call_reproduces_a_comparison(call, data):
    data.loc[:3, "x2"] = np.nan
    result = call(data)
    pd.testing.assert_frame_equal(rerun(result, data=data).table, result.table)


def test_values_that_cannot_be_written_become_names(data):
    z, splitter = data.x3.to_numpy(), ShuffleSplit(3, random_state=0)
    result = cv_ols("y ~ x1 + z", data, splitter, weights=data.w)
    names = {"data": data, "z": z, "cv": splitter, "weights": data.w}
    assert all(f"# {name}: " in view(result).code() for name in names)
    assert rerun(result, **names).mse == result.mse

    nested = cv_ridge(F, data, alphas=4).nested("fold")
    assert rerun(nested, data=data).mse == nested.mse
