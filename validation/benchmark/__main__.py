"""Time regcv beside its peers and against its own targets, and print Markdown tables.

    python validation/benchmark --adelie PYTHON [section ...]

Needs the `validation` extra, and Rscript with glmnet on PATH. adelie pins an old numpy, so
--adelie names the Python of an environment that has it. Run on an idle machine.
"""

import argparse
import os
import platform
import warnings
from importlib.metadata import version

import calls
import workloads

SECTIONS = {
    "ols": workloads.ols,
    "penalized": workloads.penalized,
    "logit": workloads.logit,
    "real": workloads.real,
    "design": calls.design,
    "schemes": calls.schemes,
    "lazy": calls.lazy,
    "overfit": calls.overfit,
    "growth": calls.growth,
    "startup": calls.startup,
}

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
parser.add_argument("sections", nargs="*", default=list(SECTIONS), help=", ".join(SECTIONS))
parser.add_argument("--adelie", help="a Python that can import adelie; without it, it is left out")
arguments = parser.parse_args()
workloads.ADELIE = arguments.adelie

warnings.simplefilter("ignore")
packages = ("numpy", "numba", "pandas", "statsmodels", "scikit-learn", "cvmatrix")
print(f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()},")
print(", ".join(f"{name} {version(name)}" for name in packages))
for name in arguments.sections:
    print(f"\n## {name}\n")
    for number, row in enumerate(SECTIONS[name]()):
        if not number:
            print("| " + " | ".join(row) + " |\n" + "|---" * len(row) + "|")
        print("| " + " | ".join(row.values()) + " |", flush=True)
