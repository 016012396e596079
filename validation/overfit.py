"""Measure the overfitting test: the size of its p-value, and its verdicts.

    python validation/overfit.py [--quick] [TABLE ...]

The tables are size, verdicts, weights and effects, in Markdown. Rates are percentages with
their Monte Carlo standard errors. The exit status is 1 if a size is outside 4-6% by more than two
standard errors. --quick uses a tenth of the data sets.
"""

import argparse
import sys
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from regcv import Holdout, KFold, LeavePOut, RegcvWarning, Rolling, cv_ols
from regcv.arrays import Floats

Generator = np.random.Generator
Model = tuple[str, pd.DataFrame]
Table = Iterator[list[str]]

LEVEL = 0.05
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
    run, n = result._run, result.nobs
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
        ("5 folds of unequal groups", 200, 10, {"cv": 5, "groups": "group"}),
        ("leave one of 12 unequal groups out", 200, 10, {"cv": "loo", "groups": "group"}),
        ("rolling, expanding", 40, 8, {"cv": Rolling("day")}),
        ("rolling, expanding", 120, 5, {"cv": Rolling("day")}),
        ("rolling, window of 20", 200, 5, {"cv": Rolling("day", initial=20, window=20)}),
        ("rolling panel, horizon 2", 400, 10, {"cv": Rolling("year", window=5, horizon=2)}),
        ("given pairs with gaps", 200, 10, {"cv": gaps}),
    ]
    for number, (name, n, p, options) in enumerate(cases):
        rng, row = np.random.default_rng([1, number]), np.arange(n)
        group = (12 * (row / n) ** 2).astype(int)
        formula, data = gaussian(rng, n, p, day=row, year=20 * row // n, group=group)
        constant = "no intercept" not in name
        result = cv_ols(formula + " - 1" * (not constant), data, **options)
        critical = np.quantile(result.overfit_test().null_ratios, [LEVEL, 0.01])
        ratios = refitted_ratios(result, p, constant, int(10_000 * scale), rng)
        slack = 0.01 + 2 * np.sqrt(LEVEL * (1 - LEVEL) / len(ratios))
        if abs(np.mean(ratios <= critical[0]) - LEVEL) > slack:
            misses.append(f"{name}, {n} rows, p={p}")
        yield [name, f"{n:,}", str(p), *(rate(ratios <= value) for value in critical)]


def verdict_row(
    name: str, make: Callable[[Generator], Model], count: float, **options: Any
) -> tuple[list[str], list[Any]]:
    rng = np.random.default_rng(list(name.encode()))
    tests = [cv_ols(*make(rng), **options).overfit_test() for _ in range(int(count))]
    return [name, rate([t.pvalue <= LEVEL for t in tests]), rate([t.overfit for t in tests])], tests


def polynomial(rng: Generator, n: int, degree: int) -> Model:
    x = rng.uniform(-1, 1, n)
    return f"y ~ poly(x, {degree})", pd.DataFrame({"x": x, "y": x + rng.normal(size=n)})


def unequal_variance(rng: Generator) -> Model:
    x = rng.normal(size=(100, 5))
    return linear(x, np.exp(x[:, 0] / 2) * rng.normal(size=100))


def clustered(rng: Generator, shared: float) -> Model:
    """10 clusters of 10 rows share this much of each regressor's variance, and half the error's."""
    cluster, share = np.arange(100) // 10, np.append(np.full(5, shared), 0.5)
    z = np.sqrt(share) * rng.normal(size=(10, 6))[cluster]
    z += np.sqrt(1 - share) * rng.normal(size=(100, 6))
    return linear(z[:, :5], z[:, 5], cluster=cluster)


def verdicts(scale: float) -> Table:
    yield ["data", "p ≤ 0.05", "flagged", "of those, blamed on the design"]
    cases: dict[str, Callable[[Generator], Model]] = {
        "correct, n=30, p=5": lambda rng: gaussian(rng, 30, 5),
        "correct, n=100, p=20": lambda rng: gaussian(rng, 100, 20),
        "correct, n=100, p=50": lambda rng: gaussian(rng, 100, 50),
        "lognormal errors, n=100, p=10": lambda rng: linear(
            rng.normal(size=(100, 10)), rng.lognormal(size=100)
        ),
        "error SD exp(x₁ / 2), n=100, p=5": unequal_variance,
        "lognormal regressors, n=100, p=5": lambda rng: linear(
            rng.lognormal(size=(100, 5)), rng.normal(size=100)
        ),
        "degree-10 polynomial, n=30": lambda rng: polynomial(rng, 30, 10),
        "degree-25 polynomial, n=100": lambda rng: polynomial(rng, 100, 25),
        "clusters, regressors half shared": lambda rng: clustered(rng, 0.5),
        "clusters, regressors not shared": lambda rng: clustered(rng, 0),
        "clusters, regressors 90% shared": lambda rng: clustered(rng, 0.9),
    }
    for name, make in cases.items():
        groups = "cluster" if name.startswith("clusters") else None
        row, tests = verdict_row(name, make, 2000 * scale, groups=groups)
        flagged = [test for test in tests if test.overfit][: int(50 * scale)]
        blamed = [test.pvalue_given_design > LEVEL for test in flagged]
        yield [*row, rate(blamed) if blamed else ""]


def weights(scale: float) -> Table:
    yield ["weights", "p ≤ 0.05", "flagged", "read as survey", "as precision"]
    for n, p in [(50, 5), (100, 20), (500, 50)]:
        w = np.random.default_rng(n).lognormal(size=n)
        for kind, power in [("survey", 0), ("precision", 1), ("variance 1 / √w", 0.5)]:

            def make(rng: Generator, p: int = p, w: Floats = w, power: float = power) -> Model:
                errors = rng.normal(size=len(w)) / w ** (power / 2)
                return linear(rng.normal(size=(len(w), p)), errors, w=w)

            row, tests = verdict_row(f"{kind}, n={n}, p={p}", make, 2000 * scale, weights="w")
            kinds = np.array([test.weights for test in tests])
            yield [*row, *(f"{100 * np.mean(kinds == k):.0f}" for k in ("survey", "precision"))]


def effects(scale: float) -> Table:
    yield ["absorbed effects", "p ≤ 0.05", "flagged", "mean excess, %"]
    unequal = np.repeat(np.arange(40), np.tile([3, 5, 10, 22], 10))
    for name, level in [
        ("10 levels of 10 rows", np.arange(100) // 10),
        ("100 levels of 5 rows", np.arange(500) // 5),
        ("40 levels of 3 to 22 rows", unequal),
    ]:

        def make(rng: Generator, level: Any = level) -> Model:
            errors = rng.normal(size=len(level)) + rng.normal(size=level.max() + 1)[level]
            return linear(rng.normal(size=(len(level), 5)), errors, level=level)

        row, tests = verdict_row(name, make, 1000 * scale, absorb="level")
        yield [*row, f"{100 * np.mean([test.excess for test in tests]):.1f}"]


def main() -> int:
    tables = {"size": size, "verdicts": verdicts, "weights": weights, "effects": effects}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("tables", nargs="*", metavar="TABLE", help=", ".join(tables))
    parser.add_argument("--quick", action="store_true")
    arguments = parser.parse_args()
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
        print(f"Size outside 4-6%: {miss}")
    return int(bool(misses))


if __name__ == "__main__":
    sys.exit(main())
