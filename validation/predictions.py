"""How often 90% prediction intervals cover new rows of real data, beside MAPIE's CV+.

    python validation/predictions.py [--samples 200] [--rival-samples 25]

Each sample is drawn from a large data set, and its intervals are checked on rows drawn afresh from
the same data set. The first `--rival-samples` also go to MAPIE (`pip install mapie`), with 10 folds
and the same new rows. Widths are ratios of mean widths on those samples. Times are median CPU times
on one thread, from the two frames to the intervals. MAPIE needs design matrices, which patsy
builds; "without patsy" leaves that time out of MAPIE's, while regcv still starts from the frames.
The exit status is 1 if a coverage of least squares is outside 88-93%, or if on a light or heavy
population an interval is over 5% wider than MAPIE's or less than 10 times as fast.
"""

import argparse
import sys
import time
import warnings
from contextlib import suppress
from functools import partial

import numpy as np
import pandas as pd
import patsy
from mapie.regression import CrossConformalRegressor
from real_data.populations import COUNTS, FURTHER, HEAVY, LARGE, LIGHT, PANELS, load, matrices
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import KFold
from threadpoolctl import threadpool_limits

import regcv

SEED = 2027  # the method was settled on other seeds
LEVEL, ROWS, NEW_ROWS = 0.9, 200, 2000


def timed(function, *arguments):
    start = time.process_time()
    return function(*arguments), time.process_time() - start


def ours(call, formula, sample, new):
    return call(formula, sample).predict(new, interval=LEVEL)[["low", "high"]].to_numpy().T


def design_matrices(formula, sample, new):
    """Only timed. Its matrices are not used, since patsy fails on a level that the sample lacks."""
    x = patsy.dmatrices(formula, sample)[1]
    with suppress(patsy.PatsyError):
        patsy.build_design_matrices([x.design_info], new)


def cv_plus(x, y, new):
    folds = KFold(10, shuffle=True, random_state=0)
    rival = CrossConformalRegressor(LinearRegression(), LEVEL, method="plus", cv=folds)
    return rival.fit_conformalize(x, y).predict_interval(new)[1][:, :, 0].T


def measured(limits, y, seconds):
    low, high = limits
    return np.mean((low <= y) & (y <= high)), np.mean(high - low), seconds


def summary(found):
    coverage = 100 * np.array(found)[:, 0]
    return {"coverage": coverage.mean(), "se": coverage.std(ddof=1) / np.sqrt(len(coverage))}


def on_rows(population, call, samples, rival_samples=0, size=ROWS):
    """Independent rows, of which a sample has `size`."""
    rng, rows = np.random.default_rng(SEED), load(population)
    y, x = (values.to_numpy() for values in matrices(population))
    found, rival = [], []
    for number in range(samples):
        old, new = rng.integers(len(rows), size=size), rng.integers(len(rows), size=NEW_ROWS)
        frames = [rows.iloc[some].reset_index(drop=True) for some in (old, new)]
        limits, seconds = timed(ours, call, population.formula, *frames)
        found.append(measured(limits, y[new], seconds))
        if number < rival_samples:
            limits, seconds = timed(cv_plus, x[old, 1:], y[old], x[new, 1:])
            building = timed(design_matrices, population.formula, *frames)[1]
            rival.append((*measured(limits, y[new], seconds + building), seconds))
    if not rival:
        return summary(found)
    paired, rival = np.array(found[: len(rival)]), np.array(rival)
    return summary(found) | {
        "CV+ coverage": 100 * rival[:, 0].mean(),
        "width ratio": paired[:, 1].mean() / rival[:, 1].mean(),
        "ms": 1000 * np.median(paired[:, 2]),
        "times faster": np.median(rival[:, 2]) / np.median(paired[:, 2]),
        "without patsy": np.median(rival[:, 3]) / np.median(paired[:, 2]),
    }


def on_new_groups(population, absorb, samples):
    """Whole units of a panel, about ROWS rows in all. Every new row is of a unit never seen."""
    rng, rows, unit = np.random.default_rng(SEED), load(population), population.unit
    units = round(ROWS * rows[unit].nunique() / len(rows))
    new, found = rows.assign(**{unit: -1 - rows[unit]}), []
    call = partial(regcv.cv_ols, groups=unit, absorb=unit if absorb else None)
    for _ in range(samples):
        limits = ours(call, population.formula, population.sample(units, rng), new)
        found.append(measured(limits, matrices(population)[0].to_numpy(), 0))
    return summary(found)


def shown(title, rows):
    table = pd.DataFrame(rows).T
    print(f"\n{title}\n{table.round(2).to_string()}", flush=True)
    return table


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--samples", type=int, default=200)
    parser.add_argument("--rival-samples", type=int, default=25)
    options = parser.parse_args()
    samples, rival_samples = options.samples, options.rival_samples
    warnings.simplefilter("ignore", regcv.RegcvWarning)

    def least_squares(populations):
        return {p.name: on_rows(p, regcv.cv_ols, samples, rival_samples) for p in populations}

    main_table = shown("Light and heavy tails", least_squares(LIGHT + HEAVY))
    further = shown("Further data sets", least_squares(FURTHER))
    larger = {
        p.name: on_rows(p, regcv.cv_ols, samples // 4, 5, 2000) for p in LIGHT[:1] + HEAVY[-1:]
    }
    shown("Samples of 2,000 rows", larger)
    groups = shown(
        "New groups",
        {
            p.name + ", absorbed" * absorb: on_new_groups(p, absorb, samples)
            for p in PANELS
            for absorb in (False, True)
        },
    )
    poisson, gamma = (partial(regcv.cv_glm, family=name) for name in ("poisson", "gamma"))
    others = {f"Poisson, {p.name}": on_rows(p, poisson, samples // 2) for p in COUNTS}
    others |= {f"gamma, {p.name}": on_rows(p, gamma, samples // 2) for p in HEAVY[:2]}
    others |= {f"lasso, {p.name}": on_rows(p, regcv.cv_lasso, samples // 4) for p in LARGE}
    shown("Other models", others)

    coverage = pd.concat([main_table, further, groups]).coverage
    missed = {
        "coverage": coverage[~coverage.between(88, 93)],
        "width": main_table["width ratio"][main_table["width ratio"] > 1.05],
        "speed": main_table["times faster"][main_table["times faster"] < 10],
    }
    for name, values in missed.items():
        for case, value in values.items():
            print(f"Missed {name}: {case}, {value:.2f}")
    return any(map(len, missed.values()))


if __name__ == "__main__":
    with threadpool_limits(1):
        sys.exit(main())
