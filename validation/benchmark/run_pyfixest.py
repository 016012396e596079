"""Time a loop of pyfixest refits over the folds of a Parquet file. Prints the seconds."""

import sys
import time

import pandas as pd
import pyfixest

data, formula = pd.read_parquet(sys.argv[1]), sys.argv[2]


def validate(rows, fold):
    fit = pyfixest.feols(formula, rows[rows.fold != fold], vcov="iid", fixef_rm="none")
    return fit.predict(rows[rows.fold == fold])


validate(data.head(5000), 0)  # compiles
start = time.perf_counter()
for fold in range(10):
    validate(data, fold)
print(time.perf_counter() - start)
