"""Every model, scheme and awkward design gives the same numbers from both engines."""

from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.model_selection import ShuffleSplit, TimeSeriesSplit

from regcv import (
    Holdout,
    KFold,
    LeavePairOut,
    LeavePOut,
    Rolling,
    cv_elastic_net,
    cv_glm,
    cv_lasso,
    cv_logit,
    cv_ols,
    cv_ridge,
)

pytestmark = pytest.mark.filterwarnings("ignore::regcv.RegcvWarning")

ALPHAS = [0.3, 0.04, 0.005]
MODELS = {
    "ols": cv_ols,
    "ridge": partial(cv_ridge, alphas=ALPHAS),
    "lasso": partial(cv_lasso, alphas=ALPHAS),
    "enet": partial(cv_elastic_net, alphas=ALPHAS, rule="1se"),
    "logit": cv_logit,
    "probit": partial(cv_logit, link="probit"),
    "lasso logit": partial(cv_logit, penalty="lasso", alphas=[0.05, 0.005]),
    "ridge probit": partial(cv_logit, penalty="ridge", link="probit", alphas=[0.3, 0.01]),
}
SCHEMES = {
    "k-fold": {"cv": 3},
    "repeated": {"cv": KFold(3, repeats=2)},
    "stratified": {"cv": KFold(3, stratify="g")},
    "labels": {"cv": "fold"},
    "loo": {"cv": "loo"},
    "leave-3-out": {"cv": LeavePOut(3, samples=22)},
    "holdout": {"cv": Holdout("test")},
    "monte carlo": {"cv": Holdout(0.3, repeats=2)},
    "groups": {"cv": 3, "groups": "firm"},
    "leave-group-out": {"cv": "loo", "groups": "firm"},
    "expanding": {"cv": Rolling("year", initial=6)},
    "sliding": {"cv": Rolling("year", initial=6, horizon=2, window=5)},
    "splitter": {"cv": ShuffleSplit(2, test_size=0.2, train_size=0.7, random_state=0)},
    "time splitter": {"cv": TimeSeriesSplit(2, test_size=6)},
}
DESIGNS = {
    "plain": ("x1 + x2 + g", {}),
    "weighted": ("x1 + x2 + g", {"weights": "w"}),
    "no intercept": ("0 + x1 + x2", {"weights": "w"}),
    "dummies for the intercept": ("0 + g + x1", {}),
    "rare level": ("x1 + rare", {"weights": "w"}),
    "rare slope": ("x1 * rare", {}),
    "column constant in training": ("x1 + I(1.0 * (rare == 'alone'))", {}),
    "timestamp": ("x1 + I(1.7e12 + 1e3 * x2)", {}),
    "spline": ("bs(x1, df=4) + center(x2)", {}),
    "absorbed": ("x1 + x2 + g", {"absorb": "firm", "weights": "w"}),
}


def agree(model, rhs, data, **options):
    binary = "logit" in model or "probit" in model
    formula = f"{'yes' if binary else 'y'} ~ {rhs}"
    fast, slow = (
        MODELS[model](formula, data, engine=engine, **options) for engine in ("fast", "statsmodels")
    )
    close = partial(assert_allclose, rtol=1e-7 if binary else 1e-9, atol=1e-7 if binary else 1e-9)
    close(fast.predictions, slow.predictions)
    close(fast.splits.drop(columns="status"), slow.splits.drop(columns="status"))
    close(fast.params, slow.params)
    close(fast.se, slow.se)
    assert fast.splits.status.equals(slow.splits.status)
    if not binary:
        close([fast.mse, fast.baseline_mse], [slow.mse, slow.baseline_mse])
        close(fast.mse_adjusted, slow.mse_adjusted)
    if hasattr(fast, "path"):
        close(fast.path, slow.path)
        close(fast.coef_path, slow.coef_path)
        assert fast.alpha == slow.alpha
    return fast, slow


@pytest.mark.parametrize("design", DESIGNS)
@pytest.mark.parametrize("scheme", SCHEMES)
def test_ols(scheme, design, make):
    rhs, options = DESIGNS[design]
    fast, slow = agree("ols", rhs, make(46), **SCHEMES[scheme], **options)
    assert_allclose(fast.stability()["mean"], slow.stability()["mean"], rtol=1e-8, atol=1e-9)


@pytest.mark.parametrize("scheme", SCHEMES)
@pytest.mark.parametrize("model", ["ridge", "lasso", "enet", "logit", "lasso logit"])
def test_every_scheme(model, scheme, make):
    agree(model, "x1 + rare", make(30), weights="w", **SCHEMES[scheme])


@pytest.mark.parametrize("design", DESIGNS)
@pytest.mark.parametrize("model", [model for model in MODELS if model != "ols"])
def test_every_design(model, design, data):
    rhs, options = DESIGNS[design]
    if "absorb" in options and model not in ("ridge", "lasso", "enet"):
        options = {"groups": "firm"}
    agree(model, rhs, data, cv=3, **options)


@pytest.mark.parametrize(
    "options",
    [
        {"unpenalized": ["g"]},
        {"penalty_weights": {"x1": 3.0, "g": 0.5}},
        {"standardize": False},
        {"post": True},
        {"adaptive": True},
        {"post": True, "adaptive": True, "unpenalized": ["x2"], "weights": "w"},
    ],
    ids=str,
)
@pytest.mark.parametrize("model", ["lasso", "enet", "lasso logit"])
def test_penalty_options(model, options, data):
    agree(model, "x1 + x2 + I(5 * x3) + g", data, cv=3, **options)


@pytest.mark.parametrize(
    "options", [{}, {"unpenalized": ["x1"], "weights": "w"}, {"adaptive": True}]
)
@pytest.mark.parametrize("model", ["ridge", "lasso", "enet", "lasso logit", "ridge probit"])
def test_wide(model, options, make):
    if options.get("adaptive") and "ridge" in model:
        options = {"standardize": False}
    data = make(24)
    names = [f"z{j}" for j in range(28)]
    data[names] = np.random.default_rng(1).normal(size=(24, 28))
    agree(model, " + ".join(["x1", *names]), data, cv=2, **options)


@pytest.mark.parametrize("model", ["ols", "ridge", "logit"])
def test_aliased_columns(model, data):
    agree(model, "x1 + x2 + I(x1 - 2 * x2) + g + I(1.0 * (g == 'a'))", data, cv=3)


def test_leave_pair_out(make):
    fast, slow = agree("logit", "x1", make(30), cv=LeavePairOut(samples=25))
    assert fast.auc == slow.auc


@pytest.mark.parametrize("scheme", ["k-fold", "groups", "expanding"])
def test_nested(scheme, data):
    fast, slow = agree("lasso", "x1 + x3", data, **SCHEMES[scheme])
    assert_allclose(fast.nested(2).predictions, slow.nested(2).predictions, rtol=1e-9)


@pytest.mark.parametrize(
    "options",
    [{}, {"penalty": "lasso", "alphas": [0.1, 0.01], "unpenalized": ["g"]}, {"absorb": "firm"}],
    ids=str,
)
@pytest.mark.parametrize("family", ["poisson", "gamma"])
def test_counts_and_amounts(family, options, data):
    """The counts are zero throughout one level, so the Poisson fits are separated."""
    amount = np.exp(data.y / 3)
    data["z"] = amount if family == "gamma" else np.floor(2 * amount) * (data.g != "b")
    call = partial(cv_glm, "z ~ x1 + g + offset(x2 / 3)", data, 3, family=family, weights="w")
    fast, slow = (call(engine=engine, **options) for engine in ("fast", "statsmodels"))
    assert_allclose(fast.predictions, slow.predictions, rtol=1e-7)
    assert_allclose(fast.params, slow.params, rtol=1e-7, atol=1e-7)
    assert fast.splits.status.equals(slow.splits.status)
    assert fast.splits.status.str.contains("separated").all() == (family == "poisson")
