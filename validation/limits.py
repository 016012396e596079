"""Check the limits that the manual states, each in a process with 4 GB of address space.

    python validation/limits.py [WORD ...] [--seconds 60]

Input just under a limit must finish, and input past it must raise RegcvError within a second.
The awkward calls, which break no single limit, may do either. Words choose the checks whose names
contain them. Times are those of the call alone, on one thread, in seconds of processor time.
The exit status is 1 if a check fails or runs out of time. This needs Linux.
"""

import argparse
import math
import os
import resource
import signal
import subprocess
import sys
import time
import warnings
from functools import partial

import numpy as np
import pandas as pd
from sklearn import model_selection

from regcv import KFold, LeavePOut, RegcvError, cv_ols, cv_ridge
from regcv.data.positions import MAX_POSITIONS
from regcv.formula.contrasts import MAX_CONTRAST_LEVELS
from regcv.formula.lags import MAX_LAGS
from regcv.formula.layout import MAX_CELLS, MAX_COLUMNS, MAX_CROSSED
from regcv.formula.levels import MAX_LEVELS
from regcv.formula.sizes import LARGEST_REGRESSOR, LARGEST_RESPONSE
from regcv.formula.terms import MAX_TERMS
from regcv.formula.transforms import MAX_BASIS
from regcv.formula.weights import MAX_OBSERVATIONS, MAX_REPEATED_VALUES
from regcv.linalg.elimination import MAX_REMAINING
from regcv.results.statsmodels_fit.build import LARGEST
from regcv.splits.exhaustive import MAX_HELD_ROWS, MAX_SUBSETS
from regcv.splits.folds import MAX_REPEATS
from regcv.splits.given import MAX_GIVEN_ROWS, MAX_GIVEN_SPLITS
from regcv.validate.driver import MAX_SCORES

ADDRESS_SPACE = 4 * 2**30
rng = np.random.default_rng(0)


def noise(n, p):
    return pd.DataFrame(rng.normal(size=(n, p))).add_prefix("x").assign(y=rng.normal(size=n))


def crossed(n, a, b):
    return noise(n, 0).assign(a=rng.permutation(n) % a, b=rng.permutation(n) % b)


# Each of these makes the data, and returns the call to be timed. The size of the input is at most
# `size`, and as near to it as the shape allows.


def ols(formula, data, cv=2):
    return partial(cv_ols, formula, data, cv)


def ridge(formula, data, cv=2):
    return partial(cv_ridge, formula, data, cv, alphas=[1.0])


def levels(size):
    return ols("y ~ C(a)", crossed(4 * size, size, 1))


def factors(size):
    data = noise(2000, size)
    return ols("y ~ " + ":".join(f"C(x{j} > 0)" for j in range(size)), data)


def terms(size):
    side = math.isqrt(size)
    left, right = (" + ".join(f"x{j}" for j in range(k, k + side)) for k in (0, side))
    return ridge(f"y ~ ({left}):({right})", noise(20, 2 * side))


def spline(size):
    return ols(f"y ~ bs(x0, df={size})", noise(5 * size, 1))


def polynomial(size):
    return ols(f"y ~ poly(x0, {size})", noise(5 * size, 0).assign(x0=rng.uniform(size=5 * size)))


def scaled(column, power, size):
    """The column's largest value is size**power."""
    data = noise(100, 1)
    data[column] = rng.uniform(0.95, 1, 100) * float(size) ** power
    return ols("y ~ x0", data)


def columns(size):
    """A slope for each of 20 levels and each product of two columns, on 40 rows."""
    side = math.isqrt((size - 1) // 20)
    left, right = (" + ".join(f"x{j}" for j in range(k, k + side)) for k in (0, side))
    return ridge(f"y ~ C(a):({left}):({right})", noise(40, 2 * side).assign(a=np.arange(40) % 20))


def cells(size):
    """20,000 products of two columns, made from a small frame."""
    left, right = (" + ".join(f"x{j}" for j in part) for part in (range(100), range(100, 300)))
    return ridge(f"y ~ 0 + ({left}):({right})", noise(size // 20_000, 300))


def contrast_levels(size):
    return ols("y ~ C(a, Sum)", crossed(5 * size, size, 1))


def second_factor(size):
    return ols("y ~ C(a) + C(b)", crossed(3 * size, size + 100, size), "loo")


def lags(size):
    data = noise(5 * size, 1).rename_axis("t")
    return ridge(f"y ~ lag(x0, range(1, {size + 1}), t)", data)


def counts(variables, size):
    data = noise(1000, variables - 1).assign(n=size // 1000)
    return partial(cv_ols, "y ~ .", data, 2, counts="n")


def given_splits(rows, size):
    splits = model_selection.ShuffleSplit(size, random_state=0)
    return ols("y ~ x0", noise(rows, 1), splits)


def scores(size):
    data = noise(size // 10_000, 2)
    return partial(cv_ridge, "y ~ .", data, "loo", alphas=np.geomspace(1, 1e-3, 10_000))


def statsmodels_fit(size):
    result = cv_ols("y ~ .", noise(size // 50, 49), 2)
    return lambda: result.fit.bse


def positions(size):
    result = cv_ols("y ~ x0", noise(size // 200, 1), 200)
    return lambda: result.folds


def subsets(size):
    return ols("y ~ x0", noise(math.isqrt(2 * size), 1), LeavePOut(2))


def held_rows(size):
    return ols("y ~ x0", noise(200, 1), LeavePOut(20, samples=size // 20))


def repeats(size):
    data = noise(100, 1)
    return lambda: cv_ols("y ~ x0", data, KFold(5, repeats=size))


LIMITS = {
    "levels of a factor": (MAX_LEVELS, levels),
    "factors in an interaction": (MAX_CROSSED, factors),
    "terms from one crossing": (MAX_TERMS, terms),
    "df of bs": (MAX_BASIS, spline),
    "degree of poly": (MAX_BASIS, polynomial),
    "large response": (LARGEST_RESPONSE, partial(scaled, "y", 1)),
    "small response": (LARGEST_RESPONSE, partial(scaled, "y", -1)),
    "large regressor": (LARGEST_REGRESSOR, partial(scaled, "x0", 1)),
    "small regressor": (LARGEST_REGRESSOR, partial(scaled, "x0", -1)),
    "columns": (MAX_COLUMNS, columns),
    "rows times columns": (MAX_CELLS, cells),
    "levels under Sum": (MAX_CONTRAST_LEVELS, contrast_levels),
    "columns beside the largest factor": (MAX_REMAINING, second_factor),
    "lags": (MAX_LAGS, lags),
    "total of counts": (MAX_OBSERVATIONS, partial(counts, 2)),
    "counts times variables": (MAX_REPEATED_VALUES // 50, partial(counts, 50)),
    "given splits": (MAX_GIVEN_SPLITS, partial(given_splits, 100)),
    "given splits times rows": (MAX_GIVEN_ROWS // 100_000, partial(given_splits, 100_000)),
    "splits times penalties": (MAX_SCORES, scores),
    "numbers in fit": (LARGEST, statsmodels_fit),
    "positions in folds": (MAX_POSITIONS, positions),
    "subsets of LeavePOut": (MAX_SUBSETS, subsets),
    "held-out rows of LeavePOut": (MAX_HELD_ROWS, held_rows),
    "repeats": (MAX_REPEATS, repeats),
}


def stability_of_pairs():
    call = ols("y ~ .", noise(3000, 60), LeavePOut(2))
    return lambda: call().stability()


AWKWARD = {
    "wide ridge on crossed factors": lambda: ridge("y ~ C(a) * C(b)", crossed(500, 100, 300), 3),
    "OLS on 39,800 cells": lambda: ols("y ~ C(a) * C(b)", crossed(25_000, 200, 199), 10),
    "stability over all pairs": stability_of_pairs,
    "ridge over all pairs": lambda: partial(cv_ridge, "y ~ .", noise(3000, 2), LeavePOut(2)),
    "scikit-learn's triples": lambda: ols("y ~ .", noise(500, 2), model_selection.LeavePOut(3)),
}


def checks():
    """By name: what makes the call, and the outcomes that pass."""
    table = {}
    for name, (limit, make) in LIMITS.items():
        step = limit // 10 if limit > 1e30 else int(limit) // 100  # values scatter by a twentieth
        table[f"{name}, under"] = partial(make, limit - step), {"finished"}
        table[f"{name}, past"] = partial(make, limit + max(step, 1)), {"refused"}
    del table["rows times columns, under"]  # 16 GB, which no cap of 4 GB can hold
    return table | {name: (make, {"finished", "refused"}) for name, make in AWKWARD.items()}


def run_here(name, seconds):
    """Make one check's call under the caps, and print its outcome, time and message."""
    resource.setrlimit(resource.RLIMIT_AS, (ADDRESS_SPACE, ADDRESS_SPACE))
    warnings.simplefilter("ignore")
    cv_ols("y ~ x0", noise(30, 1))  # so that imports are not timed
    call = checks()[name][0]()
    signal.setitimer(signal.ITIMER_PROF, seconds)  # ends the process, even inside LAPACK
    start = time.process_time()
    try:
        call()
        outcome, message = "finished", ""
    except RegcvError as error:
        outcome, message = "refused", str(error)
    except MemoryError as error:
        outcome, message = "out of memory", str(error)
    print(outcome, time.process_time() - start, " ".join(message.split())[:100], sep="\t")


def run_apart(name, seconds):
    command = [sys.executable, __file__, "--here", name, "--seconds", str(seconds)]
    environment = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    child = subprocess.run(command, capture_output=True, text=True, env=environment)
    if child.returncode == -signal.SIGPROF:
        return "out of time", seconds, ""
    if child.returncode:
        return "crashed", math.nan, child.stderr.strip().rpartition("\n")[2]
    outcome, spent, message = child.stdout.rstrip("\n").split("\t")
    return outcome, float(spent), message


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("words", nargs="*")
    parser.add_argument("--seconds", type=float, default=60, help="the time allowed for a call")
    parser.add_argument("--here", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.here:
        return run_here(arguments.here, arguments.seconds)
    failures = 0
    for name, (_, allowed) in checks().items():
        if arguments.words and not any(word in name for word in arguments.words):
            continue
        outcome, spent, message = run_apart(name, arguments.seconds)
        passed = outcome in allowed and (allowed != {"refused"} or spent < 1)
        failures += not passed
        verdict = "ok" if passed else "FAIL"
        print(f"{verdict:5}{name:35}{outcome:14}{spent:5.1f} s  {message}", flush=True)
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
