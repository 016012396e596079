"""What it costs in true error to take a comparison's `simplest` model in place of its `best`.

The candidates add a population's terms one at a time. Beside `simplest` stands the textbook rule,
the smallest model within one unpaired standard error of the best.
"""

import numpy as np
import pandas as pd
from populations import FURTHER, HEAVY, LIGHT, SIZES, matrices, predictions

import regcv

SEED = 2027
MOST_COST = 0.015  # at 1,000 rows


def one_sample(population, n, rng):
    terms = population.terms.split(" + ")
    models = {
        count: f"{population.response} ~ {' + '.join(terms[:count])}"
        for count in range(1, len(terms) + 1)
    }
    comparison = regcv.compare(models, population.sample(n, rng), seed=rng, progress=False)
    table, best = comparison.table.iloc[:-1], comparison.best
    unpaired = table.index[table.mse <= table.mse[best] + table.se[best]][0]
    y = matrices(population)[0].to_numpy()
    truth = {
        count: np.mean((y - predictions(population, comparison.results[count])) ** 2)
        for count in {best, unpaired, comparison.simplest}
    }
    return [
        value
        for count in (unpaired, comparison.simplest)
        for value in (truth[count] / truth[best] - 1, table.pvalue[count] < 0.05)
    ]


def main(quick):
    print("| rows | samples | unpaired: mean cost | rejected by the table |", end="")
    print(" `simplest`: mean cost | rejected by the table |\n" + "|---" * 6 + "|")
    rng, missed = np.random.default_rng(SEED), False
    for n in SIZES:
        found = pd.DataFrame(
            one_sample(population, n, rng)
            for population in LIGHT + HEAVY + FURTHER
            for _ in range(3 if quick else 30)
        )
        means = found.mean()
        miss = not quick and n == 1000 and means[2] >= MOST_COST
        shown = " | ".join(f"{mean:.1%}" for mean in means)
        print(f"| {n:,} | {len(found)} | {shown}{' MISS' * bool(miss)} |", flush=True)
        missed |= bool(miss)
    return missed
