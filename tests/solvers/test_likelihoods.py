"""Every family through the one Newton loop, against statsmodels and the optimality conditions."""

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

from regcv.linalg.columns import Columns
from regcv.linalg.effects import Factors
from regcv.solvers import Penalty, penalized_likelihood, penalized_path, unpenalized_path
from regcv.solvers.likelihood import TrainingSets
from regcv.solvers.paths import dual
from regcv.solvers.reference import Reference

every_family = pytest.mark.parametrize("name", ["logit", "probit", "cloglog", "Poisson", "gamma"])
both_routes = pytest.mark.parametrize("tall", [False, True], ids=["dense", "gram"])


def columns(p):
    return Columns(np.arange(p + 1), lambda: [])


def draw(family, n=150, p=4, seed=0):
    """Regressors in mixed units, a response, weights and an offset."""
    rng = np.random.default_rng(seed)
    x, offset = rng.normal(size=(n, p)) + rng.normal(size=(n, 1)), rng.normal(size=n) / 3
    mean = family.mean(0.5 * x[:, 0] - 0.4 * x[:, 1] + offset)
    y = {"Poisson": rng.poisson(mean), "gamma": mean * rng.gamma(0.7, 1 / 0.7, n)}.get(
        family.name, rng.random(n) < mean
    )
    return x * rng.lognormal(size=p), y.astype(float), rng.uniform(0.5, 2, n), offset


def glm(family, x, y, w, offset):
    return sm.GLM(y, sm.add_constant(x), family.statsmodels_family(), offset, var_weights=w)


def breach(family, x, y, w, offset, path, alphas, multipliers, l1_ratio):
    """The largest failure of the optimality conditions on standardised columns, by statsmodels."""
    model = glm(family, x, y, w, offset)
    sd = np.sqrt(np.append(1, np.cov(x.T, aweights=w, ddof=0).diagonal()))
    score = np.array([model.score(coefs, scale=1.0) for coefs in path]) / w.sum() / sd
    slopes, penalty = path * sd, np.outer(alphas, multipliers)
    pull, bound = score - penalty * (1 - l1_ratio) * slopes, penalty * l1_ratio
    return np.where(slopes, np.abs(pull - bound * np.sign(slopes)), np.abs(pull) - bound).max()


@every_family
def test_the_plain_fit_and_its_covariance_equal_those_of_statsmodels(families, rows_of, name):
    family = families[name]
    x, y, w, offset = draw(family)
    expected = glm(family, x, y, w, offset).fit(tol=1e-13, tol_criterion="params", scale=1.0)
    path, rows = unpenalized_path(columns(4), family), rows_of(x, y, w, offset)

    fit = path.fit(rows)

    assert_allclose(fit.coefs[0, 0], expected.params, rtol=1e-8)
    assert_allclose(Reference(columns(4), family).fit(rows).coefs, fit.coefs, rtol=1e-8)
    assert_allclose(fit.loss, -expected.llf if family.has_classes else expected.deviance)
    root = path.covariance_root(rows, fit.coefs[0, 0])
    assert_allclose(root @ root.T, expected.cov_params(), rtol=1e-7)


@pytest.mark.parametrize("unit", [1e-12, 1e12])
@pytest.mark.parametrize("name", ["Poisson", "gamma"])
@both_routes
def test_the_units_of_an_amount_move_only_the_intercept(
    families, rows_of, monkeypatch, name, unit, tall
):
    monkeypatch.setattr(penalized_likelihood, "is_tall", lambda *_: tall)
    family, penalty = families[name], Penalty(np.r_[0.0, np.ones(4)], 1.0)
    x, y, w, offset = draw(family)

    def path(unit):
        alphas = np.array([0.2, 0.02, 0]) * (unit if name == "Poisson" else 1)
        fit = penalized_path(columns(4), family, penalty, alphas).fit(
            rows_of(x, y * unit, w, offset)
        )
        return fit.coefs[0] - np.log(unit) * np.eye(1, 5)

    assert_allclose(path(unit), path(1.0), atol=1e-8)


@pytest.mark.parametrize("name", ["Poisson", "gamma"])
def test_group_means_twelve_orders_of_magnitude_apart(families, rows_of, name):
    group, y = np.arange(200) // 66, np.random.default_rng(0).gamma(5, size=200)
    y *= np.array([1e-4, 1.0, 1e3, 1e8])[group]
    fit = unpenalized_path(columns(3), families[name]).fit(rows_of(np.eye(4)[group, 1:], y))
    logs = np.log(np.bincount(group, y) / np.bincount(group))
    assert not fit.separated
    assert_allclose(fit.coefs[0, 0], logs - np.r_[0, [logs[0]] * 3], atol=1e-4, rtol=0)


@every_family
@both_routes
@pytest.mark.parametrize("l1_ratio", [1.0, 0.5, 0.0])
def test_training_sets_that_step_together_each_reach_their_own_optimum(
    families, rows_of, monkeypatch, name, tall, l1_ratio
):
    monkeypatch.setattr(penalized_likelihood, "is_tall", lambda *_: tall)
    family, multipliers = families[name], np.array([0.0, 1, 0, 2, 1, 1])
    x, y, w, offset = draw(family, p=5)
    fold, alphas = np.arange(len(y)) % 3, np.geomspace(0.4, 0.002, 8)
    x[fold == 0, 3] *= 3  # so that a shared Hessian is a poor one
    sets = TrainingSets(rows_of(x, y, w, offset), fold, ~np.eye(3, dtype=bool))

    fit = penalized_path(columns(5), family, Penalty(multipliers, l1_ratio), alphas).fit(sets)

    for s, path in enumerate(fit.coefs):
        own = (values[fold != s] for values in (x, y, w, offset))
        assert breach(family, *own, path, alphas, multipliers, l1_ratio) < 1e-8


@pytest.mark.parametrize("name", ["logit", "Poisson"])
@pytest.mark.parametrize("l1_ratio", [0.0, 0.01])
def test_far_more_active_columns_than_rows_are_solved_in_the_dual(
    families, rows_of, monkeypatch, name, l1_ratio
):
    solved, solve = [], dual.Dual.solve
    monkeypatch.setattr(dual.Dual, "solve", lambda *args: solved.append(1) or solve(*args))
    family, multipliers = families[name], np.r_[0.0, 0, np.ones(499)]
    x, y, w, offset = draw(family, 30, 500)
    fold, alphas = np.arange(30) % 2, np.array([3.0, 1.0, 0.1])
    sets = TrainingSets(rows_of(x, y, w, offset), fold, ~np.eye(2, dtype=bool))

    fit = penalized_path(columns(500), family, Penalty(multipliers, l1_ratio), alphas).fit(sets)

    assert solved
    for s, path in enumerate(fit.coefs):
        own = (values[fold != s] for values in (x, y, w, offset))
        assert breach(family, *own, path, alphas, multipliers, l1_ratio) < 1e-8


@every_family
@both_routes
def test_the_grid_starts_where_the_first_column_enters(families, rows_of, monkeypatch, name, tall):
    monkeypatch.setattr(penalized_likelihood, "is_tall", lambda *_: tall)
    family, penalty = families[name], Penalty(np.r_[0.0, np.ones(4)], 1.0)
    rows = rows_of(*draw(family))
    top = penalized_path(columns(4), family, penalty, np.empty(0)).grid(rows, 1).alphas[0]
    fit = penalized_path(columns(4), family, penalty, top * np.array([1, 0.999])).fit(rows)
    assert np.count_nonzero(fit.coefs[0], axis=1).tolist() == [1, 2]


# Separation


def both_engines(family, rows):
    p = len(rows.shift) - 2
    fits = [path(columns(p), family).fit(rows) for path in (unpenalized_path, Reference)]
    assert all(fit.separated for fit in fits)
    return [fit.coefs[0, 0] for fit in fits]


def test_firth_adds_half_a_success_and_half_a_failure_to_each_cell(families, rows_of):
    sizes, successes = np.array([1, 5, 8, 30]), np.array([1, 0, 3, 30])
    group = np.repeat(np.arange(4), sizes)
    y = np.concatenate(
        [np.arange(size) < count for size, count in zip(sizes, successes, strict=True)]
    )
    logits = np.log((successes + 0.5) / (sizes - successes + 0.5))
    for coefs in both_engines(families["logit"], rows_of(np.eye(4)[group, 1:], y)):
        assert_allclose(coefs, logits - np.r_[0, [logits[0]] * 3], atol=1e-9)


def separated_sample(complete):
    x = np.column_stack([np.arange(24) % 7 - 3.0, np.sin(np.arange(24.0)), np.arange(24) < 5])
    y = x[:, 0] + x[:, 1] > 0.5 if complete else (np.arange(24) % 3 == 0) | (x[:, 2] > 0)
    return x, y.astype(float)


# From R's brglm2, by glm(y ~ x, binomial(link), method = "brglmFit", type = "MPL_Jeffreys").
JEFFREYS = {
    ("logit", True): [-1.112270622, 1.622955681, 1.785521275, -0.8287358267],
    ("logit", False): [-0.6680101867, 0.04798066593, 0.227435685, 2.979031148],
    ("probit", True): [-0.6606568356, 0.916619901, 1.013546621, -0.6859299189],
    ("probit", False): [-0.4405272779, 0.031981072, 0.1481110177, 1.954409167],
    ("cloglog", True): [-1.913297919, 1.102617322, -0.02499360952, -0.2416649418],
    ("cloglog", False): [-0.8138663898, 0.03765283604, 0.1667130166, 1.923859223],
}


@pytest.mark.parametrize(("name", "complete"), JEFFREYS)
def test_firth_equals_brglm2(families, rows_of, name, complete):
    for coefs in both_engines(families[name], rows_of(*separated_sample(complete))):
        assert_allclose(coefs, JEFFREYS[name, complete], rtol=1e-7)


@pytest.mark.parametrize("name", ["logit", "probit", "cloglog"])
def test_firth_does_not_depend_on_units_row_order_or_the_scale_of_weights(families, rows_of, name):
    x, y = separated_sample(complete=True)
    w, units = np.linspace(0.5, 2, 24), np.array([1e6, 1e-6, -3])
    before = both_engines(families[name], rows_of(x, y, w))
    after = both_engines(families[name], rows_of(x[::-1] * units, y[::-1], 50 * w[::-1]))
    assert_allclose(after * np.append(1, units), before, rtol=1e-7)


@pytest.mark.parametrize("empty", [0, 2], ids=["reference level", "other level"])
def test_a_level_with_no_events_gets_half_a_count_and_moves_no_slope(families, rows_of, empty):
    family = families["Poisson"]
    x, y, _, offset = draw(family, p=2)
    group = np.arange(len(y)) % 4
    y[group == empty], rest = 0, group != empty
    dummies = np.delete(np.eye(4), empty, axis=1)[group, 1:]
    without = glm(family, np.hstack([x, dummies])[rest], y[rest], None, offset[rest]).fit(tol=1e-13)
    x = np.hstack([x, np.eye(4)[group, 1:]])

    for coefs in both_engines(family, rows_of(x, y, None, offset)):
        mean = np.exp(coefs[0] + x @ coefs[1:] + offset)
        assert_allclose(coefs[1:3], without.params[1:3], rtol=1e-8)
        assert_allclose(mean[rest], without.fittedvalues, rtol=1e-8)
        assert_allclose(mean[~rest].sum(), 0.5, rtol=1e-8)


@pytest.mark.parametrize(
    ("name", "y"),
    [("Poisson", 0), *((n, y) for n in ("logit", "probit", "cloglog") for y in (0, 1))],
)
def test_the_baseline_of_one_class_is_the_fit_with_only_an_intercept(families, rows_of, name, y):
    family, rows = families[name], rows_of(np.empty((12, 0)), np.full(12, y), np.linspace(1, 3, 12))
    baseline = family.baseline_predictor(np.array([float(y)]), np.array([12.0]))
    for coefs in both_engines(family, rows):
        assert_allclose(coefs, baseline, rtol=1e-9)
    if name in ("logit", "Poisson"):
        assert_allclose(family.mean(baseline), (12 * y + 0.5) / (12 + family.has_classes))


@pytest.mark.parametrize("name", ["logit", "probit", "cloglog", "Poisson"])
@both_routes
def test_a_separating_unpenalised_column_starts_the_path_at_firths_fit(
    families, rows_of, monkeypatch, name, tall
):
    monkeypatch.setattr(penalized_likelihood, "is_tall", lambda *_: tall)
    family, alphas = families[name], np.array([1e3, 0.05, 0.01])
    x, y, w, offset = draw(family, 60)
    x[:, 3] = (y == 0) & (np.arange(60) < 20)
    rows, penalty = rows_of(x, y, w, offset), Penalty(np.array([0.0, 1, 1, 0, 0]), 1.0)

    fit = penalized_path(columns(4), family, penalty, alphas).fit(rows)

    assert fit.separated
    firth = both_engines(family, rows_of(x[:, 2:], y, w, offset))[1]
    assert_allclose(fit.coefs[0, 0], np.insert(firth, 1, [0, 0]), atol=1e-8)
    assert_allclose(
        fit.coefs, Reference(columns(4), family, penalty, alphas).fit(rows).coefs, atol=1e-7
    )


@both_routes
def test_a_problem_reports_each_sets_loss_and_curvature(families, rows_of, monkeypatch, tall):
    monkeypatch.setattr(penalized_likelihood, "is_tall", lambda *_: tall)
    family, fold = families["Poisson"], np.arange(150) % 2
    x, y, w, offset = draw(family)
    path = penalized_path(columns(4), family, Penalty(np.r_[0.0, np.ones(4)], 0.5), np.ones(1) / 9)
    sets = TrainingSets(rows_of(x, y, w, offset), fold, np.eye(2, dtype=bool))
    problem, fit = path.problem(sets), path.fit(sets)
    x, y, w, offset = (values[fold == 1] for values in (x, y, w, offset))
    model, coefs = glm(family, x, y, w, offset), fit.coefs[1, 0]
    hessian = -model.hessian(coefs, scale=1.0) / w.sum()
    sd = np.sqrt(np.cov(x.T, aweights=w, ddof=0).diagonal())
    partialled = np.linalg.inv(np.linalg.inv(hessian)[1:, 1:]) / np.outer(sd, sd)
    assert_allclose(problem.losses(fit)[1], model.family.deviance(y, model.predict(coefs), w))
    assert_allclose(problem.curvature(1, fit, 0).matrix, partialled)


# Absorbed effects


def panel(family, factors, empty_level):
    """Rows with effects of some factors, a regressor that they explain, and their dummies."""
    x, y, w, offset = draw(family, 240)
    rng, sizes = np.random.default_rng(1), (12, 5, 3)[:factors]
    codes = [rng.integers(size, size=240) for size in sizes]
    y *= np.exp(codes[0] / 4) * (codes[0] != 3 if empty_level else 1)
    x[:, 2] = codes[-1] * 0.7
    dummies = np.hstack([np.eye(size)[c, 1:] for c, size in zip(codes, sizes, strict=True)])
    return x, y, w, offset, Factors(codes, sizes), dummies


def predictor(fit, x, absorbed):
    return (
        fit.coefs[0, :, :1]
        + fit.coefs[0, :, 1:] @ x.T
        + absorbed.at_rows(slice(None), fit.effects[0].T).T
    )


absorbed_cases = pytest.mark.parametrize(
    ("name", "factors", "empty_level"),
    [("Poisson", 1, False), ("Poisson", 3, False), ("Poisson", 2, True), ("gamma", 2, False)],
)


@absorbed_cases
def test_absorbed_effects_give_the_fit_with_dummies(families, rows_of, name, factors, empty_level):
    family = families[name]
    x, y, w, offset, absorbed, dummies = panel(family, factors, empty_level)
    rest = absorbed.codes[0] != (3 if empty_level else -1)
    design = np.hstack([x[:, [0, 1, 3]], dummies[:, dummies[rest].any(axis=0)]])
    model = glm(family, *(values[rest] for values in (design, y, w, offset)))
    expected = model.fit(tol=1e-12, tol_criterion="params", scale=1.0)
    used, rows = Columns(np.arange(5), lambda: [], absorbed), rows_of(x, y, w, offset)
    path = unpenalized_path(used, family)

    for fit in (path.fit(rows), Reference(used, family).fit(rows)):
        mean = np.exp(predictor(fit, x, absorbed)[0] + offset)
        assert_allclose(mean[rest], expected.fittedvalues, rtol=1e-8)
        assert_allclose(mean[~rest] @ w[~rest], (w * y)[y > 0].min() / 2 * empty_level)
        assert_allclose(fit.coefs[0, 0, [1, 2, 4]], expected.params[1:4], rtol=1e-8)
        assert (fit.separated, fit.rank[0], fit.left_out[0].tolist().index(True)) == (
            empty_level,
            4,
            3,
        )
    root = path.covariance_root(rows, fit.with_effects[0, 0])[[1, 2, 4]]
    assert_allclose(root @ root.T, expected.cov_params()[1:4, 1:4], rtol=1e-7)


@absorbed_cases
@pytest.mark.parametrize("options", [{}, {"post": True, "adaptive": True}], ids=str)
def test_absorbed_effects_under_a_penalty_are_unpenalised_dummies(
    families, rows_of, name, factors, empty_level, options
):
    family, alphas = families[name], np.array([9.0, 0.3, 0.1, 0.01])
    x, y, w, offset, absorbed, dummies = panel(family, factors, empty_level)
    x[:, 2] += np.sin(np.arange(240))
    multipliers = np.array([0.0, 1, 1, 2, 0])
    used, penalty = (
        Columns(np.arange(5), lambda: [], absorbed),
        Penalty(multipliers, 0.8, **options),
    )
    both = np.hstack([x, dummies])
    free = Penalty(np.append(multipliers, np.zeros(dummies.shape[1])), 0.8, **options)
    path = penalized_path(columns(both.shape[1]), family, free, alphas)
    coefs = path.fit(rows_of(both, y, w, offset)).coefs[0]
    rows = rows_of(x, y, w, offset)

    for engine in (penalized_path, Reference):
        fit = engine(used, family, penalty, alphas).fit(rows)
        assert_allclose(
            predictor(fit, x, absorbed), coefs[:, :1] + coefs[:, 1:] @ both.T, atol=1e-7
        )
    grid = penalized_path(used, family, penalty, alphas).grid(rows, 1)
    assert_allclose(grid.alphas, path.grid(rows_of(both, y, w, offset), 1).alphas, rtol=1e-7)


def test_a_regressor_that_separates_beside_absorbed_effects(families, rows_of):
    family = families["Poisson"]
    x, y, w, offset, absorbed, _ = panel(family, 2, empty_level=True)
    x[:, 2] = (y == 0) & (np.arange(240) % 2 == 0) & (absorbed.codes[0] != 3)
    used, rows = Columns(np.arange(5), lambda: [], absorbed), rows_of(x, y, w, offset)
    fast, slow = (engine(used, family).fit(rows) for engine in (unpenalized_path, Reference))
    assert_allclose(predictor(fast, x, absorbed), predictor(slow, x, absorbed), atol=1e-7)
    mean = np.exp(predictor(fast, x, absorbed)[0] + offset)
    assert_allclose(mean * w @ x[:, 2], (w * y)[y > 0].min() / 2)


def test_a_zero_that_alone_links_two_sets_of_levels_is_set_aside(families, rows_of):
    """No level is empty, yet the effects of one set can run off and take that row's mean to 0."""
    family, position = families["Poisson"], np.arange(120)
    x, y, w, offset = draw(family, 120, 2)
    worker, firm = position // 10, position % 2 + 2 * (position >= 60)
    firm[0], y[0] = 3, 0
    used = Columns(np.arange(3), lambda: [], Factors([worker, firm], [12, 4]))
    design = np.hstack([x, np.eye(12)[worker, 1:], np.eye(4)[firm][:, [1, 3]]])
    expected = glm(family, design[1:], y[1:], w[1:], offset[1:]).fit(tol=1e-13).params[1:3]

    fit = unpenalized_path(used, family).fit(rows_of(x, y, w, offset))

    assert fit.separated
    assert_allclose(fit.coefs[0, 0, 1:], expected, rtol=1e-8)
    assert abs(predictor(fit, x, used.absorbed)[0, 0]) < 3
