"""The null distributions, against plain refits of simulated data and closed forms."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from regcv import Holdout, KFold, LeavePOut, Rolling, cv_ols
from regcv.inference.overfit import fitted
from regcv.inference.overfit.approximation import approximation
from regcv.inference.overfit.given_design import deletion, refit, routes
from regcv.inference.overfit.given_design.noise import Noise
from regcv.inference.overfit.simulation import simulation
from regcv.inference.overfit.weighting import Weighting

pytestmark = pytest.mark.filterwarnings("ignore::regcv.RegcvWarning")

SCHEMES = {
    "folds": {"cv": 4},
    "repeats": {"cv": KFold(3, repeats=2)},
    "loo": {"cv": "loo"},
    "subsets": {"cv": LeavePOut(3, samples=25)},
    "holdouts": {"cv": Holdout(0.3, repeats=3)},
    "groups": {"cv": "loo", "groups": "year"},
    "expanding": {"cv": Rolling("year")},
    "sliding": {"cv": Rolling("year", window=4, horizon=2)},
    "custom": {"cv": [(np.arange(stop), np.arange(stop + 2, stop + 15)) for stop in (40, 50, 60)]},
}


def masks(run):
    block = run.data.chunk
    return np.concatenate([r.roles(block.labels(r.cells)) for r in run.splits.rounds], 1)


def plain_errors(run, p, draws, constant=True, w=None, sd=1.0):
    """Training and validation MSE of correlated Gaussian regressions, refitted split by split."""
    rng, n = np.random.default_rng(1), run.data.n
    w = np.ones(n) if w is None else w
    x = rng.normal(size=(draws, n, p)) @ rng.normal(size=(p, p))
    if constant:
        x = np.concatenate([np.ones((draws, n, 1)), x + 3], axis=2)
    y = x.sum(axis=2) + 2 * sd * rng.normal(size=(draws, n))
    training, validation, weight = [], 0, 0
    for train, test in zip(*masks(run), strict=True):
        weighted = x[:, train].mT * w[train]
        coefs = np.linalg.solve(weighted @ x[:, train], weighted @ y[:, train, None])
        loss = w * (y - (x @ coefs)[..., 0]) ** 2
        training.append(loss[:, train].sum(axis=1) / w[train].sum())
        validation, weight = validation + loss[:, test].sum(axis=1), weight + w[test].sum()
    return np.mean(training, axis=0), validation / weight


def assert_calibrated(null, ratios):
    for level in (0.05, 0.5):
        share = np.mean(ratios <= np.quantile(null, level))
        assert abs(share - level) < 4 * np.sqrt(level * (1 - level) / len(ratios))


@pytest.mark.parametrize("scheme", SCHEMES)
def test_both_nulls_match_plain_refits(data, scheme):
    result = cv_ols("y ~ x1 + x2 + x3", data, **SCHEMES[scheme])
    run = result._validation.run
    assert (masks(run).sum(axis=2) == result.splits[["n_train", "n_validation"]].T).all(axis=None)
    training, validation = plain_errors(run, 3, 2000)
    assert_calibrated(approximation(run, True, Weighting()).ratios, training / validation)
    assert_calibrated(simulation(run, 4, True, Weighting()).ratios, training / validation)
    gap = training - result.overfit_test().expected_ratio * validation
    assert abs(gap.mean()) < 4 * stats.sem(gap)


@pytest.mark.parametrize("constant", [True, False])
def test_few_rows_with_and_without_an_intercept(make, constant):
    result = cv_ols(f"y ~ {int(constant)} + x1 + x2 + x3", make(15), cv=5)
    test = result.overfit_test()
    training, validation = plain_errors(result._validation.run, 3, 20_000, constant)
    assert_calibrated(test.null_ratios, (training / validation)[:4000])
    gap = training - test.expected_ratio * validation
    assert abs(gap.mean()) < 4 * stats.sem(gap)


@pytest.mark.parametrize("kind", ["survey", "precision"])
def test_weights_of_either_kind(make, kind):
    data, rng = make(150), np.random.default_rng(2)
    data["w"] = rng.lognormal(size=len(data))
    sd = np.ones(len(data)) if kind == "survey" else data.w.to_numpy() ** -0.5
    data["y"] = data.x1 + sd * rng.normal(size=len(data))
    result = cv_ols("y ~ x1 + x2 + x3", data, weights="w", cv=5)
    test = result.overfit_test()
    assert test.weights == kind
    assert f"{kind} weights" in str(test)
    training, validation = plain_errors(result._validation.run, 3, 4000, w=data.w.to_numpy(), sd=sd)
    assert_calibrated(test.null_ratios, training / validation)
    assert test.expected_ratio == pytest.approx(training.mean() / validation.mean(), rel=0.01)


def test_weights_between_the_two_kinds(make):
    data, rng = make(1000), np.random.default_rng(3)
    w = rng.lognormal(size=len(data))
    sd = np.sqrt(1 + 1 / w)
    result = cv_ols("y ~ x1 + x2", data.assign(y=sd * rng.normal(size=len(w))), weights=w, cv=2)
    test = result.overfit_test()
    assert test.weights == "mixed"
    training, validation = plain_errors(result._validation.run, 2, 1500, w=w, sd=sd)
    optimism = 1 - training.mean() / validation.mean()
    assert 1 - test.expected_ratio == pytest.approx(optimism, rel=0.2)


def test_a_large_holdout_with_no_slopes_is_an_f_test(make):
    test = cv_ols("y ~ 1", make(4000), cv=Holdout(0.01)).overfit_test()
    assert test.pvalue == pytest.approx(stats.f.sf(1 + test.excess, 40, 3959), abs=0.002)


def replayed(route, formula, data, **options):
    """A route's ratio for a column of noise, and the engine's with that noise as the response."""
    result = cv_ols(formula, data, **options)
    run, noise = result._validation.run, Noise(Weighting(1), 0, 2)
    training = validation = 0
    for splits, trained, validated in route(run)(noise):
        training += (trained[:, 1] / run.scores.train_weight[splits]).sum() / len(run.scores)
        validation += validated[:, 1].sum() / run.scores.test_weight.sum()
    errors = noise.rows(run.data.chunk, 0, len(data))[:, 1]
    again = cv_ols(
        formula, data.assign(y=errors / np.sqrt(run.data.chunk.rows().weights)), **options
    )
    return (training, validation), (again.train_mse, again.mse)


@pytest.mark.parametrize("scheme", SCHEMES)
@pytest.mark.parametrize(
    ("route", "formula", "options"),
    [
        (refit.by_moments, "y ~ x1 * rare + I(2 * x1)", {"weights": "w"}),
        (refit.by_rows, "y ~ bs(x1, df=5) + rare", {}),
        (refit.by_rows, "y ~ x1 + x2", {"absorb": "firm", "weights": "w"}),
    ],
)
def test_noise_goes_through_the_same_fits(data, scheme, route, formula, options):
    ours, engine = replayed(
        lambda run: partial(route, run), formula, data, **options, **SCHEMES[scheme]
    )
    assert ours == pytest.approx(engine, rel=1e-8)


@pytest.mark.parametrize("scheme", ["folds", "repeats", "loo", "subsets", "groups"])
@pytest.mark.parametrize(
    ("formula", "options", "tolerance"),
    [
        ("y ~ x1 * g", {"weights": "w"}, 1e-8),
        ("y ~ x1 + x2", {"absorb": "g", "weights": "w"}, 1e-8),
        ("y ~ 1", {"absorb": "g"}, 1e-8),
        ("y ~ x1 + rare", {}, 0.01),  # the rule for unseen levels is approximated
        ("y ~ x1", {"absorb": "rare"}, 0.01),
    ],
)
def test_deletion_matches_refits(data, scheme, formula, options, tolerance):
    ours, engine = replayed(deletion.Deletion, formula, data, **options, **SCHEMES[scheme])
    assert ours == pytest.approx(engine, rel=tolerance)


@pytest.mark.parametrize("precision", [None, 0.3])
@pytest.mark.parametrize("cv", [5, Holdout(0.3, repeats=3), "loo"], ids=str)
def test_shortcuts_for_large_samples_have_the_exact_law(make, cv, precision):
    data = make(1000)
    run = cv_ols(
        "y ~ np.exp(x1) + x2 + rare", data, cv=cv, weights=precision and "w"
    )._validation.run
    exact, short = partial(refit.by_moments, run), partial(refit.by_summaries, run)
    if cv == "loo":
        exact, short = deletion.Deletion(run), deletion.Deletion(run).row_by_row
    exact, short = (
        routes.draws_by(routes.Route(route, cost, 1), run, Weighting(precision)).ratios
        for route, cost in [(exact, 30), (short, 1)]
    )
    assert_calibrated(short, exact)


def test_leverage_counts_weights_and_absorbed_levels(data):
    run = cv_ols("y ~ x1", data, absorb="firm", weights="w")._validation.run
    x = np.column_stack([data.x1, pd.get_dummies(data.firm)]) * np.sqrt(data[["w"]].to_numpy())
    leverage = fitted.WholeFit(run).leverage(run.data.chunk, np.arange(len(data)))
    assert leverage == pytest.approx(np.diag(x @ np.linalg.pinv(x)))
