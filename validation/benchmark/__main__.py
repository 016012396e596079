"""Time regcv beside its peers and against its own targets, and print Markdown tables.

    python validation/benchmark --adelie PYTHON --pyfixest PYTHON [section ...]

Needs the `validation` extra, and Rscript with glmnet, fixest and leaps on PATH. adelie and pyfixest
pin other versions of numpy, so each gets the Python of its own environment. Run on an idle machine.
"""

import argparse
import os
import platform
import warnings
from importlib.metadata import version

import absorbed
import calls
import factors
import glm
import selection
import workloads

SECTIONS = {
    "ols": workloads.ols,
    "penalized": workloads.penalized,
    "logit": workloads.logit,
    "real": workloads.real,
    "factors": factors.peers,
    "absorbed": absorbed.peers,
    "glm": glm.speed,
    "groups": selection.groups_and_subsets,
    "rules": selection.rules,
    "design": calls.design,
    "schemes": calls.schemes,
    "lazy": calls.lazy,
    "overfit": calls.overfit,
    "growth": calls.growth,
    "factors-growth": factors.growth,
    "absorbed-growth": absorbed.growth,
    "glm-growth": glm.growth,
    "glm-nesting": glm.nesting,
    "startup": calls.startup,
}


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("sections", nargs="*", default=list(SECTIONS), help=", ".join(SECTIONS))
    for peer in ("adelie", "pyfixest"):
        parser.add_argument(
            f"--{peer}", help=f"a Python that has {peer}, which is otherwise left out"
        )
    arguments = parser.parse_args()
    workloads.ADELIE, absorbed.PYFIXEST = arguments.adelie, arguments.pyfixest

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


if __name__ == "__main__":  # some sections start processes, which import this file again
    main()
