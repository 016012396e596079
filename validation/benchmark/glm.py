"""Tall likelihood fits beside their peers, with their memory, growth and the cost of nesting."""

from functools import partial

import designs
import factors
import numpy as np
import pandas as pd
import peers
from calls import _peak
from sklearn.linear_model import PoissonRegressor
from threadpoolctl import threadpool_limits
from timing import at_least, at_most, seconds, timed
from workloads import gap

import regcv

ROWS = 200_000


def _regressors(rng, n, p):
    """Columns with a common correlation of 0.36, and a signal of unit variance in ten of them."""
    common = 0.6 * rng.normal(size=n)
    data = pd.DataFrame({f"x{j}": common + 0.8 * rng.normal(size=n) for j in range(p)})
    signal = data.iloc[:, :10] @ rng.normal(size=10)
    return data.assign(fold=rng.permutation(n) % 10), signal / signal.std()


def tall(n, binary=False):
    rng = np.random.default_rng(19)
    data, signal = _regressors(rng, n, 50)
    y = signal + rng.logistic(size=n) > 0 if binary else rng.poisson(np.exp(0.6 * signal))
    return data.assign(y=y.astype(float))


def flows(n):
    """Overdispersed trade among 150 countries, with exporter-year and importer-year effects."""
    rng = np.random.default_rng(19)
    year, pair = np.divmod(np.arange(n), 150**2)
    data, signal = _regressors(rng, n, 10)
    log_mean = 0.4 * signal
    for name, country in zip(("g0", "g1"), np.divmod(pair, 150), strict=True):
        data[name] = cell = 150 * year + country
        log_mean += rng.normal(scale=0.7, size=cell.max() + 1)[cell]
    return data.assign(y=rng.poisson(rng.gamma(2, np.exp(log_mean) / 2)))


def _glmnet(family, data, result):
    curve = result.path.iloc[:100, 0]
    problem = designs.matrix(data), data.y, data.fold, curve.index, 1.0
    time, least = peers.glmnet(*problem, family)
    return time, gap(curve.min(), [least], 0.01)


def _scikit_learn(data, result):
    """Its quickest solver, at the loosest tolerance that gets seven digits right."""
    arrays, found = (designs.matrix(data), data.y.to_numpy(), data.fold.to_numpy()), []
    for solver in ("lbfgs", "newton-cholesky"):
        for tolerance in (1e-4, 1e-6, 1e-8):
            model = PoissonRegressor(alpha=0, solver=solver, tol=tolerance, max_iter=1000)
            score = partial(peers.sklearn_score, model, *arrays, "neg_mean_poisson_deviance")
            time, deviance = timed(score)
            if abs(deviance / result.deviance - 1) < 1e-7:
                found.append((time, gap(result.deviance, [deviance], 1e-7)))
                break
    return min(found)


def _fixest(data, result):
    formula = f"y ~ {' + '.join(data.filter(regex='^x'))} | g0 + g1"
    time, _, deviance = factors.in_r("fixest.R", formula, data, "poisson")
    return time, gap(result.deviance, [deviance], 1e-6)


_poisson = partial(regcv.cv_glm, family="poisson")

# The call, its data for a number of rows, that number, the peer, and the target against the peer.
WORKLOADS = {
    "lasso logit": (
        partial(regcv.cv_logit, penalty="lasso"),
        partial(tall, binary=True),
        ROWS,
        ("glmnet", partial(_glmnet, "binomial"), 4),
    ),
    "lasso Poisson": (
        partial(_poisson, penalty="lasso"),
        tall,
        ROWS,
        ("glmnet", partial(_glmnet, "poisson"), 4),
    ),
    "Poisson": (_poisson, tall, ROWS, ("scikit-learn", _scikit_learn, 4)),
    "Poisson, two absorbed factors": (
        partial(_poisson, absorb=["g0", "g1"]),
        flows,
        10 * 150**2,
        ("fixest", _fixest, 3),
    ),
}


def _with_params(call, data):
    result = call("y ~ .", data, "fold", progress=False)
    result.params  # noqa: B018  (the fit to all rows is made on first use)
    return result


def speed():
    for name, (call, make, n, (peer, run_peer, target)) in WORKLOADS.items():
        data = make(n)
        ours, result = timed(partial(_with_params, call, data), warm=True)
        theirs, difference = run_peer(data, result)
        yield {
            "workload": f"{name}, {n:,} x {len(result.params) - 1}",
            "peer": peer,
            "regcv, s": seconds(ours),
            "peer, s": seconds(theirs),
            "target": f"{target}x",
            "measured": at_least(theirs / ours, target),
            "answers differ by": difference,
        }


def growth():
    """Peak memory is what numpy allocates, over the design with its constant and the response."""
    for name, (call, make, n, _) in WORKLOADS.items():
        small, large = (partial(_with_params, call, make(rows)) for rows in (n, 10 * n))
        before, result = timed(small, warm=True)
        after, design = timed(large)[0], 8 * n * (len(result.params) + 1)
        with threadpool_limits(1):
            one_thread = _peak(small) / design
        yield {
            "workload": f"{name}, from {n:,} rows",
            "before, s": seconds(before),
            "after, s": seconds(after),
            "ten times the rows (target 12x)": at_most(after / before, 12),
            "peak memory over the design (target 1.5x)": at_most(_peak(small) / design, 1.5),
            "on one thread": at_most(one_thread, 1.5),
        }


def nesting():
    """The summary of a tuned model tunes it again inside every outer fold."""
    for name in ("lasso logit", "lasso Poisson"):
        call, make, n, _ = WORKLOADS[name]
        for rows in (n // 100, n):
            run = partial(_with_params, call, make(rows))
            alone = timed(run, warm=True)[0]
            both = timed(lambda run=run: str(run().summary()), warm=rows < n)[0]
            yield {
                "workload": f"{name}, {rows:,} x 50",
                "call, s": seconds(alone),
                "summary(), s": seconds(both - alone),
                "over the call (target 6x)": at_most(both / alone - 1, 6),
            }
