"""Does the overfitting verdict advise shrinkage where shrinkage really helps, and only there?

The true gain from shrinkage is the share by which `cv_ridge`, tuned and fitted on the sample, has a
lower error than least squares on the whole population.
"""

import numpy as np
import pandas as pd
from populations import FURTHER, HEAVY, LARGE, LIGHT, SIZES, load, matrices

from regcv import RegcvError, cv_ols, cv_ridge

SEED = 2027  # the test was tuned on other samples, and on none from FURTHER
SAMPLES = 60  # of each size from each population
ADVISED = ["too flexible", "gains from shrinkage"]
LEAST_WHERE_LARGE, MOST_WHERE_SMALL = 0.8, 0.08


def judge(population, n, rng):
    """Draw one sample, and return its diagnosis and true gain, or None if regcv refuses it."""
    sample, seed = population.sample(n, rng), int(rng.integers(2**31))
    y, rows = matrices(population)[0], load(population)
    try:
        ols = cv_ols(population.formula, sample, seed=seed)
        diagnosis = ols.overfit_test().diagnosis
        other_seed = cv_ols(population.formula, sample, seed=seed + 1).overfit_test().diagnosis
        ridge = cv_ridge(population.formula, sample, seed=seed)
        errors = [np.mean((y - fit.predict(rows)) ** 2) for fit in (ols, ridge)]
    except RegcvError:
        return None
    return {
        "n": n,
        "advised": diagnosis in ADVISED,
        "flipped": (diagnosis in ADVISED) != (other_seed in ADVISED),
        "gain": 1 - errors[1] / errors[0],
    }


def share(hits):
    return f"{100 * hits.mean():.1f}% of {len(hits):,}" if len(hits) else "no samples"


def print_row(name, found):
    large, small = found.advised[found.gain > 0.1], found.advised[found.gain < 0.02]
    print(f"| {name} | {share(large)} | {share(small)} | {share(found.flipped)} |", flush=True)
    return large.mean(), small.mean()


def main(quick):
    """Print the table, and return True if a target was missed."""
    sets = {"light tails": LIGHT, "heavy tails": HEAVY, "many terms": LARGE, "further": FURTHER}
    rows, refused = [], 0
    for name, populations in sets.items():
        for population in populations:
            for n in SIZES:
                rng = np.random.default_rng([SEED, n, *population.formula.encode()])
                for _ in range(SAMPLES // 10 if quick else SAMPLES):
                    row = judge(population, n, rng)
                    refused += row is None
                    rows += [] if row is None else [{"set": name, **row}]
    found = pd.DataFrame(rows)
    print("Advice to simplify or shrink, by the true gain from shrinkage.\n")
    print("| samples | gain over 10% | gain under 2% | advice changes with the seed |")
    print("|---|---|---|---|")
    for name in sets:
        print_row(name, found[found.set == name])
    for n in SIZES:
        print_row(f"{n:,} rows", found[found.n == n])
    large, small = print_row("all", found)
    print(f"\nregcv refused {refused:,} samples, which are left out.")
    missed = not (large >= LEAST_WHERE_LARGE and small <= MOST_WHERE_SMALL)
    print("At least 80% and at most 8% over all samples:", "missed" if missed else "met")
    return missed and not quick
