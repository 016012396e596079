"""How often conf_int() covers the fitted model's error on the whole population.

Beside it stands the usual interval, the estimate ± 1.96 standard errors over rows. A sample on
which the model cannot be fitted, such as one with no positive outcome, is drawn again.
"""

import numpy as np
import pandas as pd
from populations import BINARY, FURTHER, HEAVY, LIGHT, SIZES, load, matrices
from scipy.special import xlog1py, xlogy

import regcv

SEED = 2027  # the interval's constants were tuned on other seeds


def squared_error(y, predicted):
    return (y - predicted) ** 2


def log_loss(y, chance):
    chance = np.clip(chance, 1e-15, 1 - 1e-15)
    return -xlogy(y, chance) - xlog1py(1 - y, -chance)


# Name, populations, call, loss, samples of each size, least coverage, most that span 100 times.
GROUPS = [
    ("light tails", LIGHT, regcv.cv_ols, squared_error, 300, 0.94, 0.005),
    ("heavy tails", HEAVY, regcv.cv_ols, squared_error, 300, 0.85, 0.005),
    ("five further", FURTHER, regcv.cv_ols, squared_error, 300, 0.91, 0.005),
    ("logits", BINARY, regcv.cv_logit, log_loss, 100, 0.0, 0.02),
]


def one_sample(population, n, call, loss, rng):
    for _ in range(100):
        sample = population.sample(n, rng)
        try:
            result = call(population.formula, sample, seed=rng, progress=False)
            break
        except regcv.RegcvError as error:
            refusal = error
    else:
        raise refusal
    truth = loss(matrices(population)[0], result.predict(load(population))).mean()
    losses = loss(response(population, sample), result.predictions)
    low, high = interval = result.conf_int()
    return {
        "population": population.name,
        "rows": n,
        "usual": abs(losses.mean() - truth) <= 1.96 * losses.sem(),
        "regcv": low <= truth <= high,
        "truth above": truth > high,
        "caution": interval.caution is not None,
        "spans 100x": high > 100 * low,
        "high / low": high / low,
    }


def response(population, sample):
    return eval(population.response, {"np": np}, dict(sample))


def print_row(label, rows, found, miss=False):
    shares = found[["usual", "regcv", "truth above", "caution", "spans 100x"]].mean()
    cells = [label, rows, f"{len(found):,}", *(f"{share:.1%}" for share in shares)]
    cells.append(f"{found['high / low'].median():.2f}" + " MISS" * bool(miss))
    print("| " + " | ".join(cells) + " |", flush=True)


def main(quick):
    print("| data | rows | samples | usual | regcv | truth above | caution | spans 100x |", end="")
    print(" median high / low |\n" + "|---" * 9 + "|")
    missed, everything = False, []
    for number, (name, populations, call, loss, samples, least, widest) in enumerate(GROUPS):
        rng = np.random.default_rng([SEED, number])
        found = pd.DataFrame(
            one_sample(population, n, call, loss, rng)
            for population in populations
            for n in SIZES
            for _ in range(samples // 10 if quick else samples)
        )
        for n, part in found.groupby("rows"):
            print_row(name, f"{n:,}", part)
        miss = not quick and (found.regcv.mean() < least or found["spans 100x"].mean() >= widest)
        print_row(f"**{name}**", "all", found, miss)
        missed |= bool(miss)
        everything.append(found.assign(population=found.population + f" ({name})"))
    for name, part in pd.concat(everything).groupby("population", sort=False):
        print_row(name, "all", part)
    return missed
