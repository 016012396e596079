"""Measure the overfitting test: the size of its p-value, and its verdicts on simulated data.

    python validation/overfit.py [--quick] [--seed N] [TABLE ...]

The tables are printed in Markdown. Rates are percentages with their Monte Carlo standard errors.
The exit status is 1 if a rate misses its target by more than two standard errors. --quick uses a
tenth of the data sets. The constants of the test were chosen with --seed 1, and the manual reports
the default seed.
"""

import argparse
import sys
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from regcv import Holdout, KFold, LeavePOut, OverfitTest, RegcvWarning, Rolling, cv_ols
from regcv.arrays import Floats
from regcv.results import validation_of

Generator = np.random.Generator
Model = tuple[str, pd.DataFrame]
Maker = Callable[[Generator], Model]
Table = Iterator[list[str]]

LEVEL = 0.05
HEADER = ["data", "p ≤ 0.05", "exceeds theory"]
seed = 0
misses: list[str] = []


def rate(hits: Any) -> str:
    share = float(np.mean(hits))
    return f"{100 * share:.1f} ± {100 * np.sqrt(share * (1 - share) / len(hits)):.1f}"


def linear(x: Floats, errors: Floats, **columns: Any) -> Model:
    """A correct model: every slope is 1."""
    names = [f"x{j}" for j in range(x.shape[1])]
    data = pd.DataFrame(x, columns=names).assign(y=x.sum(axis=1) + errors, **columns)
    return "y ~ " + " + ".join(names), data


def gaussian(rng: Generator, n: int, p: int, **columns: Any) -> Model:
    return linear(rng.normal(size=(n, p)), rng.normal(size=n), **columns)


def refitted_ratios(result: Any, p: int, constant: bool, count: int, rng: Generator) -> Floats:
    """Training over validation MSE for new Gaussian data on the same splits, in plain numpy."""
    run, n = validation_of(result).run, result.nobs
    labels = run.data.chunk.labels
    masks = np.concatenate([r.roles(labels(r.cells)) for r in run.splits.rounds], axis=1)
    ratios, batch = [], max(1, 2**18 // (n * (p + 2)))
    for _ in range(0, count, batch):
        z = rng.normal(size=(batch, n, constant + p + 1))
        z[..., :constant] = 1
        whole, training, validation = z.mT @ z, np.zeros(batch), np.zeros(batch)
        for train, test in zip(*masks, strict=True):
            held, rest = z[:, test], z[:, train if train.mean() < 0.5 else ~train]
            products = rest.mT @ rest if train.mean() < 0.5 else whole - rest.mT @ rest
            coefs = np.linalg.solve(products[:, :-1, :-1], products[:, :-1, -1:])
            training += (
                products[:, -1:, -1:] - products[:, -1:, :-1] @ coefs
            ).ravel() / train.sum()
            validation += np.sum((held[..., -1:] - held[..., :-1] @ coefs) ** 2, axis=(1, 2))
        ratios.append(training / masks.shape[1] / (validation / masks[1].sum()))
    return np.concatenate(ratios)[:count]


def size(scale: float) -> Table:
    """The null depends on the splits and p alone, so one call's critical value serves them all."""
    yield ["scheme", "rows", "p", "p ≤ 0.05", "p ≤ 0.01"]
    tenfold = [(20, 10), (30, 5), (30, 15), (100, 1), (100, 20), (100, 50), (200, 100), (2000, 5)]
    gaps = [(np.arange(stop), np.arange(stop + 5, stop + 25)) for stop in (100, 125, 150, 175)]
    cases: list[tuple[str, int, int, dict[str, Any]]] = [
        *(("10-fold", n, p, {}) for n, p in tenfold),
        ("10-fold, no intercept", 30, 5, {}),
        ("10-fold, no intercept", 200, 2, {}),
        ("2-fold", 100, 10, {"cv": 2}),
        ("5-fold, 5 repeats", 100, 20, {"cv": KFold(5, repeats=5)}),
        ("leave-one-out", 40, 20, {"cv": "loo"}),
        ("leave-one-out", 150, 3, {"cv": "loo"}),
        ("leave-2-out", 20, 5, {"cv": LeavePOut(2)}),
        ("leave-5-out, 100 subsets", 60, 5, {"cv": LeavePOut(5, samples=100)}),
        ("20% holdout", 40, 15, {"cv": Holdout()}),
        ("20% holdout", 300, 20, {"cv": Holdout()}),
        ("20% holdout, 20 repeats", 100, 10, {"cv": Holdout(repeats=20)}),
        ("given pairs with gaps", 200, 10, {"cv": gaps}),
    ]
    for number, (name, n, p, options) in enumerate(cases):
        rng = np.random.default_rng([seed, number])
        formula, data = gaussian(rng, n, p)
        constant = "no intercept" not in name
        result = cv_ols(formula + " - 1" * (not constant), data, **options)
        critical = np.quantile(result.overfit_test().null_ratios, [LEVEL, 0.01])
        ratios = refitted_ratios(result, p, constant, int(10_000 * scale), rng)
        slack = 0.01 + 2 * np.sqrt(LEVEL * (1 - LEVEL) / len(ratios))
        if abs(np.mean(ratios <= critical[0]) - LEVEL) > slack:
            misses.append(f"{name}, {n} rows, p={p}")
        yield [name, f"{n:,}", str(p), *(rate(ratios <= value) for value in critical)]


def tested(name: str, make: Maker, count: float, **options: Any) -> list[OverfitTest]:
    """Test `count` data sets, drawn with a seed of their own for each `name`."""
    rng = np.random.default_rng([seed, *name.encode()])
    return [cv_ols(*make(rng), **options).overfit_test() for _ in range(int(count))]


def judged(name: str, tests: list[OverfitTest], least: float = 0, most: float = 1) -> list[str]:
    """Start a row of a table, and record a miss if too many or too few tests exceed theory."""
    hits = [test.exceeds_theory for test in tests]
    target = float(np.clip(np.mean(hits), least, most))
    if abs(np.mean(hits) - target) > 2 * np.sqrt(target * (1 - target) / len(hits)):
        misses.append(name)
    return [name, rate([test.pvalue <= LEVEL for test in tests]), rate(hits)]


def polynomial(rng: Generator, n: int, degree: int) -> Model:
    """A polynomial fitted to a straight line."""
    x = rng.uniform(-1, 1, n)
    return f"y ~ poly(x, {degree})", pd.DataFrame({"x": x, "y": x + rng.normal(size=n)})


def unequal_variance(rng: Generator) -> Model:
    x = rng.normal(size=(100, 5))
    return linear(x, np.exp(x[:, 0] / 2) * rng.normal(size=100))


def verdicts(scale: float) -> Table:
    yield [*HEADER, "too flexible", "gains from shrinkage", "irregular errors"]
    cases: dict[str, Maker] = {
        "correct, n=30, p=5": lambda rng: gaussian(rng, 30, 5),
        "correct, n=100, p=20": lambda rng: gaussian(rng, 100, 20),
        "lognormal errors, n=100, p=10": lambda rng: linear(
            rng.normal(size=(100, 10)), rng.lognormal(size=100)
        ),
        "error SD exp(x₁ / 2), n=100, p=5": unequal_variance,
        "lognormal regressors, n=100, p=5": lambda rng: linear(
            rng.lognormal(size=(100, 5)), rng.normal(size=100)
        ),
        "degree-10 polynomial, n=30": lambda rng: polynomial(rng, 30, 10),
        "degree-25 polynomial, n=100": lambda rng: polynomial(rng, 100, 25),
    }
    power = {"degree-10 polynomial, n=30": 0.783, "degree-25 polynomial, n=100": 0.938}
    for name, make in cases.items():
        tests = tested(name, make, 2000 * scale)
        found = np.array([test.diagnosis for test in tests[: int(200 * scale)]])
        kinds = ("too flexible", "gains from shrinkage", "irregular errors")
        shares = (f"{100 * np.mean(found == kind):.0f}" for kind in kinds)
        yield [*judged(name, tests, least=power.get(name, 0)), *shares]


def clustered(rng: Generator, groups: int, size: int, shares: list[float], icc: float) -> Model:
    """Groups share these parts of the regressors' variances, and `icc` of the errors'."""
    group, share = np.arange(groups * size) // size, np.append(shares, icc)
    z = np.sqrt(share) * rng.normal(size=(groups, len(share)))[group]
    z += np.sqrt(1 - share) * rng.normal(size=z.shape)
    return linear(z[:, :-1], z[:, -1], group=group)


def polynomial_in_groups(rng: Generator) -> Model:
    group = np.arange(300) // 10
    x = rng.uniform(-1, 1, 30)[group]
    y = x + rng.normal(size=30)[group] + rng.normal(size=300)
    return "y ~ poly(x, 10)", pd.DataFrame({"x": x, "y": y, "group": group})


def groups(scale: float) -> Table:
    yield HEADER
    regressors = {
        "5 group-level": [1.0] * 5,
        "5 half shared": [0.5] * 5,
        "5 row-level": [0.0] * 5,
        "3 group-level and 3 row-level": [1.0] * 3 + [0.0] * 3,
        "40 half shared": [0.5] * 40,
    }
    for count, size, kind, icc in [
        (10, 5, "5 half shared", 0.5),
        (10, 10, "5 row-level", 0.5),
        (20, 10, "5 group-level", 0),
        (20, 10, "5 group-level", 0.5),
        (20, 10, "5 group-level", 0.9),
        (50, 20, "3 group-level and 3 row-level", 0.5),
        (20, 500, "3 group-level and 3 row-level", 0.2),
        (1000, 5, "40 half shared", 0.5),
    ]:
        name = f"{count:,} groups of {size}, {kind} regressors, ICC {icc}"
        make = partial(clustered, groups=count, size=size, shares=regressors[kind], icc=icc)
        tests = tested(name, make, 300 * scale, groups="group")
        yield judged(name, tests, most=0.1 if icc == 0.9 else 0.07)
    name = "degree-10 polynomial in a group-level x, 30 groups of 10, ICC 0.5"
    yield judged(name, tested(name, polynomial_in_groups, 300 * scale, groups="group"))


def autoregressive(rng: Generator, periods: int, phi: Floats) -> Floats:
    """A column for each coefficient in `phi`, with variance 1, or a random walk where it is 1."""
    z = rng.normal(size=(periods, len(phi)))
    z[1:] *= np.sqrt(np.where(phi < 1, 1 - phi**2, 1))
    for t in range(1, periods):
        z[t] += phi * z[t - 1]
    return z


def persistent(rng: Generator, periods: int, size: int, p: int, phi: float, error: float) -> Model:
    """AR(1) regressors and errors. In a panel, half of each variance is the row's own."""
    period = np.arange(periods * size) // size
    z = autoregressive(rng, periods, np.append(np.full(p, phi), error))[period]
    z += (size > 1) * rng.normal(size=z.shape)
    return linear(z[:, :-1], z[:, -1], period=period)


def own_lags(rng: Generator) -> Model:
    y = autoregressive(rng, 104, np.array([0.95]))[:, 0]
    lags = {f"lag{j}": y[4 - j : -j] for j in range(1, 5)}
    return "y ~ " + " + ".join(lags), pd.DataFrame({"y": y[4:], "period": range(100), **lags})


def rolling(scale: float) -> Table:
    yield HEADER
    cases: dict[str, tuple[Maker, Rolling]] = {}
    for periods, size, p, phi, error, horizon, window in [
        (100, 1, 5, 0, 0, 1, None),
        (50, 1, 5, 0.95, 0, 1, None),
        (50, 1, 5, 1, 0, 1, None),
        (50, 1, 3, 0.9, 0.7, 4, None),
        (200, 1, 10, 1, 0, 4, None),
        (200, 1, 5, 0.95, 0, 1, 30),
        (200, 1, 5, 0.95, 0.8, 1, None),
        (1000, 1, 10, 1, 0, 1, None),
        (1000, 1, 5, 0.95, 0.8, 1, None),
        (20, 10, 3, 0.9, 0, 1, None),
    ]:
        name = f"{periods:,} periods{f' of {size} rows' * (size > 1)}, p={p}, regressors AR {phi}"
        name += f", errors AR {error}" * (error > 0) + f", horizon {horizon}" * (horizon > 1)
        name += f", window {window}" * bool(window)
        make = partial(persistent, periods=periods, size=size, p=p, phi=phi, error=error)
        cases[name] = make, Rolling("period", horizon=horizon, window=window)
    cases["100 periods, four lags of an AR 0.95 response"] = own_lags, Rolling("period")
    for name, (draw, scheme) in cases.items():
        yield judged(name, tested(name, draw, 500 * scale, cv=scheme), most=0.07)


def weighted(rng: Generator, kind: str, n: int, p: int) -> Model:
    """A correct model for the population, with an R² of 0.4."""
    x = rng.normal(size=(20 * n, p)) * np.sqrt(0.4 / p)
    errors, w = rng.normal(size=20 * n) * np.sqrt(0.6), rng.lognormal(size=20 * n)
    y, rows = x.sum(axis=1) + errors, np.arange(n)
    if kind in ("precision", "variance 1 / √w"):
        errors /= w ** (0.5 if kind == "precision" else 0.25)
    elif kind == "exp(y)":
        w = np.exp(y)
    elif kind != "survey":  # rows are sampled with chance 1 / w
        w = np.exp(y / 2) if kind == "low y oversampled" else np.where(np.abs(y) > 1, 5.0, 1.0)
        rows = rng.choice(len(w), n, replace=False, p=1 / w / np.sum(1 / w))
    return linear(x[rows], errors[rows], w=w[rows])


def weights(scale: float) -> Table:
    yield [*HEADER, "read as survey", "as precision"]
    kinds = ["survey", "precision", "variance 1 / √w"]
    for kind in [*kinds, "exp(y)", "low y oversampled", "middling y oversampled"]:
        for n, p in [(50, 5), (200, 10), (1000, 50)]:
            name, make = f"{kind}, n={n:,}, p={p}", partial(weighted, kind=kind, n=n, p=p)
            tests = tested(name, make, 300 * scale, weights="w")
            read = np.array([test.weights for test in tests])
            shares = (f"{100 * np.mean(read == k):.0f}" for k in kinds[:2])
            yield [*judged(name, tests, most=0.07), *shares]


def effects(scale: float) -> Table:
    yield [*HEADER, "mean excess, %"]
    unequal = np.repeat(np.arange(40), np.tile([3, 5, 10, 22], 10))
    for name, level in [
        ("10 levels of 10 rows", np.arange(100) // 10),
        ("100 levels of 5 rows", np.arange(500) // 5),
        ("40 levels of 3 to 22 rows", unequal),
    ]:

        def make(rng: Generator, level: Any = level) -> Model:
            errors = rng.normal(size=len(level)) + rng.normal(size=level.max() + 1)[level]
            return linear(rng.normal(size=(len(level), 5)), errors, level=level)

        tests = tested(name, make, 300 * scale, absorb="level")
        excess = np.mean([test.excess for test in tests])
        yield [*judged(name, tests, most=0.07), f"{100 * excess:.1f}"]


def main() -> int:
    global seed
    tables = {t.__name__: t for t in (size, verdicts, groups, rolling, weights, effects)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("tables", nargs="*", metavar="TABLE", help=", ".join(tables))
    parser.add_argument("--quick", action="store_true")
    parser.add_argument("--seed", type=int, default=seed)
    arguments = parser.parse_args()
    seed = arguments.seed
    if unknown := set(arguments.tables) - set(tables):
        parser.error(f"no such table: {', '.join(sorted(unknown))}")
    warnings.simplefilter("ignore", RegcvWarning)
    with threadpool_limits(1):
        for name in arguments.tables or tables:
            for number, row in enumerate(tables[name](0.1 if arguments.quick else 1)):
                print("| " + " | ".join(row) + " |", flush=True)
                if not number:
                    print("|---" * len(row) + "|")
            print()
    for miss in misses:
        print(f"Missed its target: {miss}")
    return int(bool(misses))


if __name__ == "__main__":
    sys.exit(main())
