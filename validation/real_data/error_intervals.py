"""How often conf_int() covers the fitted model's error on the whole population.

Beside it stands the usual interval, the estimate ± 1.96 standard errors over rows. A sample on
which the model cannot be fitted, such as one with no positive outcome, is drawn again.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
from populations import BINARY, COUNTS, FURTHER, HEAVY, LIGHT, PANELS, SIZES, matrices, predictions
from scipy.special import expit, xlog1py, xlogy

import regcv

SEED = 2027  # the interval's constants were tuned on other seeds


def squared_error(y, predicted):
    return (y - predicted) ** 2


def log_loss(y, chance):
    chance = np.clip(chance, 1e-15, 1 - 1e-15)
    return -xlogy(y, chance) - xlog1py(1 - y, -chance)


def poisson_deviance(y, mean):
    return 2 * (xlogy(y, y / mean) - y + mean)


@dataclass(frozen=True)
class Study:
    name: str
    populations: list
    least_coverage: float = 0
    most_wide: float = 1  # the share of intervals that may span a factor of 100
    samples: int = 300  # of each size from each population
    sizes: tuple = SIZES
    call: Callable = regcv.cv_ols
    loss: Callable = squared_error
    inverse_link: Callable = np.asarray


STUDIES = [
    Study("light tails", LIGHT, 0.94, 0.005),
    Study("heavy tails", HEAVY, 0.85, 0.005),
    Study("five further", FURTHER, 0.91, 0.005),
    Study("panels, by group", PANELS, sizes=(30, 100)),
    Study("logit", BINARY, 0, 0.02, 150, call=regcv.cv_logit, loss=log_loss, inverse_link=expit),
    Study(
        "Poisson",
        COUNTS,
        0.9,
        1,
        150,
        call=partial(regcv.cv_glm, family="poisson"),
        loss=poisson_deviance,
        inverse_link=np.exp,
    ),
]


def one_sample(study, population, n, rng):
    for _ in range(100):
        sample = population.sample(n, rng)
        try:
            result = study.call(
                population.formula, sample, groups=population.unit, seed=rng, progress=False
            )
            break
        except regcv.RegcvError as error:
            refusal = error
    else:
        raise refusal
    predicted = predictions(population, result, study.inverse_link)
    truth = study.loss(matrices(population)[0].to_numpy(), predicted).mean()
    losses = study.loss(response(population, sample), result.predictions)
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
    print(
        "| data | rows or groups | samples | usual | regcv | truth above | caution | spans 100x |",
        end="",
    )
    print(" median high / low |\n" + "|---" * 9 + "|")
    missed, everything = False, []
    for number, study in enumerate(STUDIES):
        rng = np.random.default_rng([SEED, number])
        found = pd.DataFrame(
            one_sample(study, population, n, rng)
            for population in study.populations
            for n in study.sizes
            for _ in range(study.samples // 10 if quick else study.samples)
        )
        for n, part in found.groupby("rows"):
            print_row(study.name, f"{n:,}", part)
        coverage, wide = found.regcv.mean(), found["spans 100x"].mean()
        miss = not quick and (coverage < study.least_coverage or wide >= study.most_wide)
        print_row(f"**{study.name}**", "all", found, miss)
        missed |= bool(miss)
        everything.append(found.assign(population=found.population + f" ({study.name})"))
    for name, part in pd.concat(everything).groupby("population", sort=False):
        print_row(name, "all", part)
    return missed
