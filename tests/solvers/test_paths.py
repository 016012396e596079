"""The path solvers against their optimality conditions, worked out in plain numpy."""

import numpy as np
import pytest
from scipy import stats

from regcv.errors import RegcvError
from regcv.solvers.likelihood import Responses
from regcv.solvers.paths import (
    active_set,
    gram_path,
    kernels,
    likelihood_path,
    refit_path,
    rows_path,
)


def awkward_design(rng, largest=60):
    """Blocks of correlated, dummy, tied, repeated, summed and empty columns, in any shape."""
    n = int(rng.integers(2, largest))
    blocks = [rng.normal(size=(n, 1))]
    for kind in rng.integers(9, size=rng.integers(1, 6)):
        width, so_far = int(rng.integers(1, largest)), np.hstack(blocks)
        noise = rng.normal(size=(n, width))
        copies = so_far[:, rng.integers(so_far.shape[1], size=width)]
        blocks.append(
            [
                noise,
                noise * np.sqrt(0.001) + rng.normal(size=(n, 1)) * np.sqrt(0.999),
                np.eye(width)[rng.integers(width, size=n)],
                np.sign(noise),
                copies * rng.choice([-1.0, 1.0], width),
                copies + noise * 10.0 ** rng.integers(-12, -2),
                (copies + copies[:, ::-1]) / 2,
                np.zeros((n, 2)),
                noise.cumsum(axis=1),
            ][kind]
        )
    z = np.hstack(blocks)
    if rng.random() < 0.7:
        z -= z.mean(axis=0)
    lengths = np.linalg.norm(z, axis=0)
    z = z * (lengths > 1e-9) / np.maximum(lengths, 1e-9)
    if rng.random() < 0.2:
        z *= 10.0 ** rng.uniform(-5, 5, z.shape[1])
    return np.asfortranarray(z)


def awkward_penalties(rng, p):
    """Weights, and a grid as shares of the largest useful penalty."""
    weights = 10.0 ** rng.uniform(-5, 5, p) if rng.random() < 0.25 else np.ones(p)
    depth = rng.choice([2, 4, 6, 8])
    if rng.random() < 0.5:
        return weights, np.logspace(0, -depth, 30)
    return weights, np.sort(10.0 ** rng.uniform(-depth, 0.2, rng.integers(1, 4)))[::-1]


def violation(z, residuals, path, weights, alphas, l1_ratio):
    """The largest breach of the optimality conditions, for columns of unit length."""
    penalty = alphas[:, None] * weights
    pull = residuals @ z - penalty * (1 - l1_ratio) * path
    bound = penalty * l1_ratio
    breach = np.where(path != 0, np.abs(pull - bound * np.sign(path)), np.abs(pull) - bound)
    lengths = np.linalg.norm(z, axis=0)
    assert not path[:, lengths == 0].any()
    return (breach / np.where(lengths > 0, lengths, 1)).max()


def both_paths(z, r, *arguments):
    return gram_path(z.T @ z, z.T @ r, *arguments), rows_path(z, r, *arguments)


def regression(n, p, seed=0):
    rng = np.random.default_rng(seed)
    z = np.asfortranarray(rng.normal(size=(n, p)) + rng.normal(size=(n, 1))) / np.sqrt(n)
    r = z[:, :5].sum(axis=1) + rng.normal(size=n) / np.sqrt(n)
    return z, r, np.abs(z.T @ r).max() * np.logspace(0, -3, 25)


def check_least_squares(seed, largest=60):
    rng = np.random.default_rng(seed)
    z = awkward_design(rng, largest)
    n, p = z.shape
    perfect = z[:, :: rng.integers(1, 9)].sum(axis=1)
    r = [rng.normal(size=n), perfect, rng.choice([-1.0, 1.0], n)][rng.integers(3)]
    if np.abs(z.T @ r).max() < 1e-9:  # nothing but rounding error
        return
    r = r * 10.0 ** rng.integers(-12, 12)
    weights, shares = awkward_penalties(rng, p)
    l1_ratio = rng.choice([1, 1, 1, 0.999999, 0.9, 0.5, 0.01])
    alphas = shares * max((np.abs(z.T @ r) / weights).max() / l1_ratio, 1e-30)
    for path in both_paths(z, r, weights, alphas, l1_ratio):
        breach = violation(z, r - path @ z.T, path, weights, alphas, l1_ratio)
        assert breach <= 1e-8 * np.linalg.norm(r), seed
        assert not path[shares >= 1].any(), seed


def binary_residuals(eta, y, link):
    sign, law = 2 * y - 1, stats.norm if link == "probit" else stats.logistic
    return sign * np.exp(law.logpdf(sign * eta) - law.logcdf(sign * eta))


def check_binary(families, seed, largest=40):
    rng = np.random.default_rng(seed)
    z = awkward_design(rng, largest)
    n, p = z.shape
    y = (z[:, 0] * np.sqrt(n) + rng.choice([0, 1, 5]) * rng.normal(size=n) > 0).astype(float)
    weights, shares = awkward_penalties(rng, p)
    intercept = rng.integers(2) if y.std() else 0
    z = np.column_stack([z * np.sqrt(n), np.ones((n, intercept))])
    w = rng.dirichlet(np.full(n, rng.choice([0.5, 1e9])))
    l1_ratio, link = rng.choice([1, 1, 0.5, 0.01, 0]), rng.choice(["logit", "probit"])
    top = (np.abs((w * (y - 0.5)) @ z[:, :p]) / weights).max() / max(l1_ratio, 0.01)
    alphas, weights = shares * max(top, 1e-6), np.append(weights, np.zeros(intercept))
    start = np.append(np.zeros(p), families[link].link(np.full(intercept, w @ y)))
    stacked = (values[None] for values in (w, start, np.ones(len(start)), weights))
    steps = likelihood_path(z.T.copy(), Responses(families[link], y), *stacked, alphas, l1_ratio)
    path = np.array([coefs[0].copy() for coefs in steps])
    residuals = w * binary_residuals(path @ z.T, y, link)
    assert violation(z, residuals, path, weights, alphas, l1_ratio) * np.sqrt(n) <= 1e-8, seed


def test_least_squares_paths_are_optimal_on_awkward_designs():
    for seed in range(250):
        check_least_squares(seed)


def test_binary_paths_are_optimal_on_awkward_designs(families):
    for seed in range(80):
        check_binary(families, seed)


@pytest.mark.parametrize("l1_ratio", [1, 0.3])
def test_orthogonal_columns_are_soft_thresholded(l1_ratio):
    cross, weights = np.array([3.0, -2.0, 2.0, 0.5]), np.array([1.0, 1.0, 1.0, 0.1])
    alphas = np.array([20.0, 2.0, 2.0, 0.1])
    penalty = alphas[:, None] * weights
    shrunk = np.sign(cross) * np.maximum(np.abs(cross) - penalty * l1_ratio, 0)
    for path in both_paths(np.eye(4), cross, weights, alphas, l1_ratio):
        np.testing.assert_allclose(path, shrunk / (1 + penalty * (1 - l1_ratio)), rtol=1e-9)


def test_no_columns_and_no_signal():
    alphas = np.array([1.0, 0.1])
    for path in both_paths(np.empty((3, 0)), np.ones(3), np.ones(0), alphas, 1):
        assert path.shape == (2, 0)
    for path in both_paths(np.eye(3), np.zeros(3), np.ones(3), alphas, 1):
        assert not path.any()


@pytest.mark.parametrize("shape", [(80, 30), (30, 101)])
def test_the_earlier_duplicate_gets_the_coefficient(shape):
    z, r, alphas = regression(*shape)
    p = shape[1]
    alone = rows_path(z, r, np.ones(p), alphas, 1)
    for path in both_paths(np.hstack([z, -z, z]), r, np.ones(3 * p), alphas, 1):
        assert not path[:, p:].any()
        np.testing.assert_allclose(path[:, :p], alone, atol=1e-8)


def test_duplicates_stay_tied_when_columns_come_and_go():
    for seed in range(150):
        z, r, alphas = regression(20, 30, seed)
        path = rows_path(np.hstack([z, z]), r, np.ones(60), alphas[::4], 1)
        assert not path[:, 30:].any(), seed


@pytest.mark.parametrize("scale", [2.0**-200, 2.0**200])
def test_the_scale_of_the_response_does_not_matter(scale):
    z, r, alphas = regression(30, 60)
    expected = rows_path(z, r, np.ones(60), alphas, 1)
    for path in both_paths(z, r * scale, np.ones(60), alphas * scale, 1):
        np.testing.assert_allclose(path / scale, expected, rtol=1e-7)


@pytest.mark.parametrize("l1_ratio", [1, 0.5, 0.02])
@pytest.mark.parametrize("shape", [(60, 20), (15, 150)])
def test_refit_is_least_squares_on_the_earliest_independent_columns(shape, l1_ratio):
    z, r, alphas = regression(*shape)
    z[:, 7], z[:, 2] = z[:, 1], (z[:, 3] + z[:, 4]) / 1.5
    path = rows_path(z, r, np.ones(shape[1]), alphas, l1_ratio)
    for matrix, from_rows in ((z.T @ z, False), (z.T, True)):
        refits = refit_path(matrix, z.T @ r, from_rows, path)
        for coef, refit in zip(path, refits, strict=True):
            kept = []
            for j in np.flatnonzero(coef):
                if np.linalg.matrix_rank(z[:, [*kept, j]]) > len(kept):
                    kept.append(j)
            expected = np.zeros_like(coef)
            expected[kept] = np.linalg.lstsq(z[:, kept], r)[0]
            np.testing.assert_allclose(refit, expected, rtol=1e-6, atol=1e-8)


def test_far_more_active_columns_than_rows():
    z, r, alphas = regression(20, 3000)
    path = rows_path(z, r, np.ones(3000), alphas, 0.001)
    assert np.count_nonzero(path[-1]) > 1000
    assert violation(z, r - path @ z.T, path, np.ones(3000), alphas, 0.001) < 1e-9


def test_a_problem_with_no_minimum_is_refused():
    with pytest.raises(RegcvError, match="did not converge"):
        gram_path(np.ones((2, 2)), np.array([1.0, -1.0]), np.ones(2), np.array([0.1]), 1)


def test_a_paused_path_checks_for_interruption_and_goes_on(monkeypatch):
    z, r, alphas = regression(200, 150)
    checks = []
    monkeypatch.setattr(active_set, "checkpoint", lambda: checks.append(1))
    expected = rows_path(z, r, np.ones(150), alphas, 1)
    monkeypatch.setattr(active_set, "SLICE", 1e5)
    np.testing.assert_allclose(rows_path(z, r, np.ones(150), alphas, 1), expected, atol=1e-9)
    assert len(checks) > 10


def test_inputs_are_unchanged_and_any_layout_shares_one_compilation():
    z, r, alphas = regression(30, 20)
    weights = np.ones(20)
    expected = rows_path(z.copy(), r.copy(), weights.copy(), alphas.copy(), 1.0)
    for array in (z, r, alphas, weights):
        array.flags.writeable = False
    np.testing.assert_array_equal(rows_path(z, r, weights, alphas, 1), expected)
    assert len(kernels.fill_path.signatures) == 1
