"""Time adelie's group lasso on the arrays in a folder. Prints seconds and the least CV error.

It draws its own folds, from a seed, so the rows are arranged to fall in the given ones.
"""

import os
import sys
from pathlib import Path

import adelie
import numpy as np
from timing import timed

names = ("x", "y", "fold", "alphas", "starts")
x, y, fold, alphas, starts = (np.fromfile(Path(sys.argv[1], name)) for name in names)
np.random.seed(0)  # noqa: NPY002
rows = np.empty(len(y), int)
rows[np.random.choice(len(y), len(y), replace=False)] = np.argsort(fold)  # noqa: NPY002
x, y = np.asfortranarray(x.reshape(-1, len(y)).T[rows]), y[rows]


def run(threads):
    return adelie.cv_grpnet(
        x,
        adelie.glm.gaussian(y),
        groups=starts.astype(int),
        min_ratio=alphas[-1] / alphas[0],
        n_folds=10,
        seed=0,
        n_threads=threads,
        progress_bar=False,
    )


time, fit = timed(lambda: run(1))
if time > 0.5:
    time = min(time, timed(lambda: run(os.cpu_count()))[0])
print(time, 2 * fit.avg_losses.min() + np.mean(y**2))
