"""How often a 95% interval covers the true prediction error, by simulation.

    python validation/intervals.py [--quick] [--only WORD]

The truth is the error of the fitted model on new data, which is known here. Beside conf_int() stand
the estimate ± 1.96 standard errors, taken over folds and over rows, and for small Gaussian designs
the interval of Bates, Hastie and Tibshirani (2023) on the log scale. Widths are medians, as a share
of the truth. The exit status is 1 if a coverage misses its target; --quick runs a tenth of the
data sets and judges nothing.
"""

import argparse
import sys
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial

import numpy as np
import pandas as pd
from scipy.signal import lfilter
from scipy.special import expit
from threadpoolctl import threadpool_limits

import regcv
from regcv import Holdout, KFold, LeavePairOut, LeavePOut, Rolling

SEED = 2027  # the interval's constants were tuned on other seeds


def frame(x, y, **more):
    return pd.DataFrame(x).add_prefix("x").assign(y=y, **more)


def slopes(p):
    return np.where(np.arange(p) < 4, 0.5, 0.0)


def excess(params, p):
    """What estimation adds to the error when regressors are uncorrelated with variance 1."""
    return np.sum((np.asarray(params) - np.append(0, slopes(p))) ** 2, axis=-1)


def usual(result, y, weights=None):
    losses = (y - result.predictions.to_numpy()) ** 2
    seen = ~np.isnan(losses)
    w = np.ones(seen.sum()) if weights is None else weights[seen]
    row_se = np.linalg.norm(w * (losses[seen] - result.mse)) / w.sum()
    return {
        "fold SE": result.mse + np.array([-1.96, 1.96]) * result.se,
        "row SE": result.mse + np.array([-1.96, 1.96]) * row_se,
    }


def bates(x, y, rng, k=10, repetitions=25):
    """Their nested cross-validation, for an n that k divides."""
    n, z = len(y), np.column_stack([np.ones(len(y)), x, y])
    z = np.stack([rng.permutation(z) for _ in range(repetitions)]).reshape(
        repetitions, k, n // k, -1
    )
    folds, (i, j) = z.mT @ z, np.triu_indices(k)
    training = (
        folds.sum(axis=1, keepdims=True) - folds[:, i] - folds[:, j] * (i != j)[:, None, None]
    )
    coefs = np.empty((repetitions, k, k, z.shape[-1] - 1))
    solved = np.linalg.solve(training[..., :-1, :-1], training[..., :-1, -1:])[..., 0]
    coefs[:, i, j] = coefs[:, j, i] = solved
    losses = (z[..., None, :, -1] - coefs @ z[..., :-1].mT) ** 2  # scored fold, other fold, row
    own = np.eye(k, dtype=bool)
    outer, inner = losses[:, own], losses.swapaxes(1, 2)[:, ~own].reshape(repetitions, k, -1)
    a, b = (inner.mean(-1) - outer.mean(-1)) ** 2, outer.var(-1, ddof=1) / (n // k)
    naive = inner.std() / np.sqrt(n)
    se = np.clip(np.sqrt(max(np.mean(a - b), 0) * (k - 1) / k), naive, naive * np.sqrt(k))
    centre = inner.mean() - (1 + (k - 2) / k) * (inner.mean() - outer.mean())
    return abs(centre) * np.exp(np.array([-1.96, 1.96]) * se / abs(centre))


def ols(rng, n, p, cv=10, df=None, weighted=False, rival=False):
    x = rng.normal(size=(n, p))
    noise = rng.normal(size=n) if df is None else rng.standard_t(df, n) * np.sqrt(1 - 2 / df)
    y, weights = x @ slopes(p) + noise, rng.lognormal(0, 0.7, n) if weighted else None
    result = regcv.cv_ols("y ~ .", frame(x, y), cv, weights=weights, seed=rng)
    params = result.params if len(result.splits) > 1 else result.stability()["mean"]
    intervals = usual(result, y, weights) | {"regcv": result.conf_int()}
    return {"": (1 + excess(params, p), intervals | ({"BHT": bates(x, y, rng)} if rival else {}))}


def clustered(rng, count, share, p=5, cv=10, unequal=False):
    """`share` of the variance of the errors, and half that of the regressors, is the group's."""
    sizes = rng.geometric(0.1, count) if unequal else np.full(count, 10)
    group = np.repeat(np.arange(count), sizes)
    shares = np.append(np.full(p, 0.5), share)
    z = np.sqrt(shares) * rng.normal(size=(count, p + 1))[group]
    z += np.sqrt(1 - shares) * rng.normal(size=z.shape)
    y = z[:, :p] @ slopes(p) + z[:, p]
    result = regcv.cv_ols("y ~ .", frame(z[:, :p], y), cv, groups=group, seed=rng)
    return {"": (1 + excess(result.params, p), usual(result, y) | {"regcv": result.conf_int()})}


def autoregressive(rng, rho, shape):
    shocks = rng.normal(size=shape)
    shocks[1:] *= np.sqrt(1 - rho**2)
    return lfilter([1], [1, -rho], shocks, axis=0)


def series(rng, n, rho, p=3):
    x = autoregressive(rng, 0.5, (n, p))
    return x, x @ slopes(p) + autoregressive(rng, rho, n)


@cache
def true_forecast_error(n, rho, horizon):
    """The mean over origins and over 3,000 other series, with the noise's own square taken as 1."""
    rng, added = np.random.default_rng(99), []
    for _ in range(3000):
        x, y = series(rng, n, rho)
        z, later = np.column_stack([np.ones(n), x, y]), slice(n // 2 - 1 + horizon, n)
        moments = np.cumsum(z[:, :, None] * z[:, None, :], axis=0)[n // 2 - 1 : n - horizon]
        params = np.linalg.solve(moments[:, :-1, :-1], moments[:, :-1, -1:])[..., 0]
        errors, noise = y[later] - np.vecdot(z[later, :-1], params), (y - x @ slopes(3))[later]
        added.append(np.mean(errors**2 - noise**2))
    return 1 + np.mean(added)


def rolling(rng, n, rho, horizon=1):
    x, y = series(rng, n, rho)
    result = regcv.cv_ols("y ~ .", frame(x, y, t=range(n)), Rolling("t", horizon=horizon))
    intervals = usual(result, y) | {"regcv": result.conf_int()}
    return {"": (true_forecast_error(n, rho, horizon), intervals)}


def lasso(rng, n, p):
    """The usual intervals are about the error at the chosen penalty, as glmnet's are."""
    x = rng.normal(size=(n, p))
    y = x @ slopes(p) + rng.normal(size=n)
    result = regcv.cv_lasso("y ~ .", frame(x, y), alphas=30, seed=rng)
    intervals = usual(result, y) | {"regcv": result.conf_int()}
    return {"": (1 + excess(result.params, p), intervals)}


def true_classifier_errors(params, p, scale):
    """By quadrature over the true and the fitted index, which are jointly normal."""
    beta, intercept, fitted = scale * slopes(p), params.iloc[0], params.to_numpy()[1:]
    u = np.linspace(-5, 5, 2001)
    mass = np.exp(-(u**2) / 2) / np.exp(-(u**2) / 2).sum()
    along = beta @ fitted / np.linalg.norm(fitted)
    nodes, weights = np.polynomial.hermite_e.hermegauss(15)
    across = np.sqrt(max(beta @ beta - along**2, 0))
    chance = expit(along * u[:, None] + across * nodes) @ weights / weights.sum()
    index, yes, no = intercept + np.linalg.norm(fitted) * u, mass * chance, mass * (1 - chance)
    return {
        "log_loss": yes @ np.logaddexp(0, -index) + no @ np.logaddexp(0, index),
        "error_rate": yes @ (index <= 0) + no @ (index > 0),
        "brier": yes @ expit(-index) ** 2 + no @ expit(index) ** 2,
        "auc": yes @ (np.cumsum(no) - no / 2) / yes.sum() / no.sum(),
    }


def logit(rng, n, p, scale=1.5, cv=10):
    x = rng.normal(size=(n, p))
    y = (rng.random(n) < expit(scale * x @ slopes(p))).astype(int)
    result = regcv.cv_logit("y ~ .", frame(x, y), cv, seed=rng)
    seen = result.predictions.notna().to_numpy()
    n, y, chance = seen.sum(), y[seen], result.predictions.to_numpy()[seen]
    miss = np.clip(np.abs(y - chance), 0, 1 - 1e-16)
    wins = chance[y == 1, None] > chance[y == 0]
    sds = {
        "log_loss": np.log1p(-miss).std(),
        "error_rate": (miss > 0.5).std(),
        "brier": (miss**2).std(),
        "auc": np.sqrt(n * sum(wins.mean(a).var() / wins.shape[1 - a] for a in (0, 1))),  # DeLong
    }
    return {
        measure: (
            truth,
            {
                "row SE": getattr(result, measure)
                + np.array([-1.96, 1.96]) * sds[measure] / n**0.5,
                "regcv": result.conf_int(measure=measure),
            },
        )
        for measure, truth in true_classifier_errors(result.params, p, scale).items()
    }


@dataclass
class Case:
    name: str
    draw: Callable
    runs: int
    least: float = 0
    most: float = 100


def gaussian(n, p, runs, **options):
    most = 97.5 if p <= 0.2 * n else 100
    return Case(f"Gaussian, n={n:,}, p={p:,}", partial(ols, n=n, p=p, **options), runs, 93, most)


def scheme(name, cv, **options):
    return Case(f"{name}, n=100, p=10", partial(ols, n=100, p=10, cv=cv, **options), 400)


CASES = [
    gaussian(50, 5, 1000, rival=True),
    gaussian(50, 10, 1000, rival=True),
    gaussian(100, 20, 600, rival=True),
    gaussian(500, 20, 1000),
    gaussian(1200, 240, 300),
    gaussian(5000, 10, 1000),
    gaussian(100, 40, 300, rival=True),
    Case("t(5) errors, n=50, p=5", partial(ols, n=50, p=5, df=5), 1000, 91),
    Case("t(5) errors, n=200, p=5", partial(ols, n=200, p=5, df=5), 1000, 91),
    Case("30 groups of 10, ICC 0.5", partial(clustered, count=30, share=0.5), 1000, 91),
    Case("30 groups of 10, ICC 0.9", partial(clustered, count=30, share=0.9), 500, 91),
    Case("30 unequal groups", partial(clustered, count=30, share=0.5, unequal=True), 1000, 91),
    Case("Rolling, 50 origins, AR 0.5", partial(rolling, n=100, rho=0.5), 1000, 91),
    Case("Rolling, 150 origins, AR 0.8", partial(rolling, n=300, rho=0.8), 1000, 91),
    Case("Rolling, horizon 4, AR 0.8", partial(rolling, n=200, rho=0.8, horizon=4), 1000, 91),
    scheme("weights", 10, weighted=True),
    scheme("2-fold", 2),
    scheme("10-fold, 5 repeats", KFold(10, repeats=5)),
    scheme("leave-one-out", "loo"),
    scheme("leave-10-out", LeavePOut(10, samples=100)),
    scheme("30% holdout", Holdout(0.3)),
    Case("lasso, n=100, p=20", partial(lasso, n=100, p=20), 300),
    Case("lasso, n=100, p=200", partial(lasso, n=100, p=200), 100),
    Case("logit, n=100, p=5", partial(logit, n=100, p=5), 300),
    Case("logit, n=300, p=30", partial(logit, n=300, p=30), 200),
    Case("logit on noise, n=100, p=5", partial(logit, n=100, p=5, scale=0), 200),
    Case("logit by pairs, n=60, p=4", partial(logit, n=60, p=4, cv=LeavePairOut(samples=200)), 100),
]
METHODS = ["fold SE", "row SE", "BHT", "regcv"]


def summarised(draws, method):
    """Coverage in percent, and the median relative width."""
    truth = np.array([truth for truth, _ in draws])
    low, high = np.array([intervals[method] for _, intervals in draws]).T
    return 100 * np.mean((low <= truth) & (truth <= high)), np.median((high - low) / truth)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--quick", action="store_true")
    parser.add_argument("--only", default="", help="run the cases whose name has this in it")
    options, missed = parser.parse_args(), False
    warnings.simplefilter("ignore", regcv.RegcvWarning)
    print(f"| data | data sets | {' | '.join(METHODS)} |\n|{'---|' * (2 + len(METHODS))}")
    for number, case in enumerate(CASES):
        if options.only not in case.name:
            continue
        rng, runs = np.random.default_rng([SEED, number]), case.runs // (10 if options.quick else 1)
        found = [case.draw(rng) for _ in range(runs)]
        for measure in found[0]:
            draws = [one[measure] for one in found]
            cells = {m: summarised(draws, m) for m in draws[0][1]}
            miss = not options.quick and not case.least <= cells["regcv"][0] <= case.most
            shown = ["{:.1f}% ({:.3g})".format(*cells[m]) if m in cells else "" for m in METHODS]
            name = f"{case.name}: {measure}" if measure else case.name
            print(f"| {name} | {runs:,} | {' | '.join(shown)}{' MISS' * miss} |", flush=True)
            missed |= miss
    return int(missed)


if __name__ == "__main__":
    with threadpool_limits(1):
        sys.exit(main())
