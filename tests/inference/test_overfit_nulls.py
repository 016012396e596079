"""The null distributions, against plain refits of simulated data and closed forms."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import stats

from regcv import Holdout, KFold, LeavePOut, Rolling, cv_ols
from regcv.inference.overfit import given_design
from regcv.inference.overfit.approximation import approximation
from regcv.inference.overfit.expected import expected_ratio
from regcv.inference.overfit.simulation import simulation
from regcv.inference.overfit.weighting import Corrections, Weighting
from regcv.results import validation_of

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
    run = validation_of(result).run
    assert (masks(run).sum(axis=2) == result.splits[["n_train", "n_validation"]].T).all(axis=None)
    training, validation = plain_errors(run, 3, 2000)
    expected, simulated = simulation(run, True, Weighting(), None)
    approximated = approximation(run, True, expected, Corrections())
    assert_calibrated(approximated.ratios, training / validation)
    assert_calibrated(simulated.ratios, training / validation)
    gap = training - expected * validation
    assert abs(gap.mean()) < 4 * stats.sem(gap)


@pytest.mark.parametrize("constant", [True, False])
def test_few_rows_with_and_without_an_intercept(make, constant):
    result = cv_ols(f"y ~ {int(constant)} + x1 + x2 + x3", make(15), cv=5)
    test = result.overfit_test()
    training, validation = plain_errors(validation_of(result).run, 3, 20_000, constant)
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
    training, validation = plain_errors(
        validation_of(result).run, 3, 4000, w=data.w.to_numpy(), sd=sd
    )
    assert_calibrated(test.null_ratios, training / validation)
    assert test.expected_ratio == pytest.approx(training.mean() / validation.mean(), rel=0.01)


def test_weights_between_the_two_kinds(make):
    data, rng = make(1000), np.random.default_rng(3)
    w = rng.lognormal(size=len(data))
    sd = np.sqrt(1 + 1 / w)
    result = cv_ols("y ~ x1 + x2", data.assign(y=sd * rng.normal(size=len(w))), weights=w, cv=2)
    test = result.overfit_test()
    assert test.weights == "mixed"
    training, validation = plain_errors(validation_of(result).run, 2, 1500, w=w, sd=sd)
    optimism = 1 - training.mean() / validation.mean()
    assert 1 - test.expected_ratio == pytest.approx(optimism, rel=0.2)


def test_a_large_holdout_with_no_slopes_is_an_f_test(make):
    test = cv_ols("y ~ 1", make(4000), cv=Holdout(0.01)).overfit_test()
    assert test.pvalue == pytest.approx(stats.f.sf(1 + test.excess, 40, 3959), abs=0.002)


def replayed(route, formula, data, **options):
    """A route's ratio for a column of noise, and the engine's with that noise as the response."""
    result = cv_ols(formula, data, **options)
    run, noise = validation_of(result).run, given_design.Noise(Weighting(), None, 0, 2)
    trained, validated = map(np.vstack, zip(*route(run, noise), strict=True))
    training = np.mean(trained[:, 1] / run.scores.train_weight)
    validation = validated[:, 1].sum() / run.scores.test_weight.sum()
    errors = next(noise.batches(run.data.chunk))[1][:, 1]
    again = cv_ols(
        formula, data.assign(y=errors / np.sqrt(run.data.chunk.rows().weights)), **options
    )
    return (training, validation), (again.train_mse, again.mse)


@pytest.mark.parametrize("scheme", SCHEMES)
@pytest.mark.parametrize(
    ("route", "formula", "options"),
    [
        (given_design.by_moments, "y ~ x1 * rare + I(2 * x1)", {"weights": "w"}),
        (given_design.by_rows, "y ~ bs(x1, df=5) + rare", {}),
        (given_design.by_rows, "y ~ x1 + x2", {"absorb": "firm", "weights": "w"}),
        (given_design.by_rows, "y ~ x1 + rare", {"absorb": ["firm", "g"]}),
    ],
)
def test_noise_goes_through_the_same_fits(data, scheme, route, formula, options):
    ours, engine = replayed(route, formula, data, **options, **SCHEMES[scheme])
    assert ours == pytest.approx(engine, rel=1e-8)


def test_leverage_counts_weights_and_absorbed_levels(data):
    rows = cv_ols("y ~ x1", data, absorb=["firm", "g"], weights="w").overfit_test().worst_rows
    x = np.column_stack([data.x1, pd.get_dummies(data.firm), pd.get_dummies(data.g)])
    x = x * np.sqrt(data[["w"]].to_numpy())
    inverse = np.linalg.pinv(x, rcond=1e-10)  # the two sets of dummies are collinear
    leverage = pd.Series(np.diag(x @ inverse), data.index)
    assert rows.leverage.to_numpy() == pytest.approx(leverage[rows.index].to_numpy())


def in_groups(seed, groups=20, size=8, icc=0.5):
    """Four group-level regressors, and errors that are correlated within groups."""
    rng, group = np.random.default_rng(seed), np.arange(groups * size) // size
    z = rng.normal(size=(groups, 5))[group]
    z[:, 4] = np.sqrt(icc) * z[:, 4] + np.sqrt(1 - icc) * rng.normal(size=len(group))
    return pd.DataFrame(z, columns=[*"abcdy"]).assign(unit=group)


def in_time(seed):
    """Four random walks as regressors, and independent errors."""
    z = np.random.default_rng(seed).normal(size=(40, 5))
    z[:, :4] = z[:, :4].cumsum(axis=0)
    return pd.DataFrame(z, columns=[*"abcdy"]).assign(unit=range(40))


def test_intraclass_correlation_is_that_of_a_mixed_model():
    data = in_groups(0).sample(120, random_state=0)
    mixed = smf.mixedlm("y ~ a + b + c + d", data, groups="unit").fit(reml=True)
    between = mixed.cov_re.iloc[0, 0]
    found = cv_ols("y ~ a + b + c + d", data, groups="unit").overfit_test()._dependence
    assert found.errors.share[0] == pytest.approx(between / (between + mixed.scale), abs=0.02)
    assert found.regressors.share == pytest.approx(np.ones(4), abs=0.01)


@pytest.mark.parametrize(
    ("draw", "options"),
    [(in_groups, {"groups": "unit", "cv": 5}), (in_time, {"cv": Rolling("unit", horizon=3)})],
    ids=["groups", "rolling"],
)
def test_the_null_has_the_dependence_of_the_data(draw, options):
    results = [cv_ols("y ~ a + b + c + d", draw(seed), **options) for seed in range(150)]
    observed = np.median([result.train_mse / result.mse for result in results])
    null = np.median([result.overfit_test().null_ratios[:500] for result in results[:7]])
    independent = expected_ratio(validation_of(results[0]).run.scores, True, 1, Corrections())
    assert abs(null - observed) < abs(independent - observed) / 2


def test_the_groups_null_does_not_depend_on_how_regressors_are_combined():
    data = in_groups(1).assign(a=np.random.default_rng(0).normal(size=160))
    first, second = (
        cv_ols(formula, data, groups="unit").overfit_test()
        for formula in ("y ~ a + b + c", "y ~ I(1000 * c + a) + I(a - b) + b")
    )
    assert first.expected_ratio == pytest.approx(second.expected_ratio, rel=1e-6)


def test_first_order_dependence_agrees_with_its_simulation():
    test = cv_ols("y ~ a + b + c + d", in_groups(2, 100, 5), groups="unit").overfit_test()
    corrections = test._dependence.corrected(Corrections(), test._run, True)
    ratio = expected_ratio(test._run.scores, True, 1, corrections)
    assert 1 - ratio == pytest.approx(1 - test.expected_ratio, rel=0.15)
    tails = approximation(test._run, True, ratio, corrections).ratios, test.null_ratios
    first_order, simulated = (1 - np.quantile(ratios, 0.05) for ratios in tails)
    assert first_order == pytest.approx(simulated, rel=0.15)


def test_weights_that_depend_on_the_outcome_raise_few_alarms():
    alarms = 0
    for seed in range(20):
        z = np.random.default_rng(seed).normal(size=(1000, 31))
        data = pd.DataFrame(z).add_prefix("x").rename(columns={"x0": "y"})
        alarms += cv_ols("y ~ .", data, weights=np.exp(z[:, 0])).overfit_test().pvalue <= 0.05
    assert alarms <= 2
