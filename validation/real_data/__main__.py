"""Judge regcv's intervals and verdicts on samples from real data, and print Markdown tables.

    python validation/real_data [--quick] [section ...]

Needs the `validation` extra. Each section is a file in this folder whose `main(quick)` returns
True if it missed a target, and then the exit status is 1. --quick draws fewer samples and judges
nothing.
"""

import argparse
import importlib
import sys
import warnings
from pathlib import Path

from threadpoolctl import threadpool_limits

import regcv

FILES = sorted(path.stem for path in Path(__file__).parent.glob("*.py"))
SECTIONS = [name for name in FILES if name not in ("__main__", "populations")]

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
parser.add_argument("sections", nargs="*", default=SECTIONS, help=", ".join(SECTIONS))
parser.add_argument("--quick", action="store_true")
arguments = parser.parse_args()
if unknown := set(arguments.sections) - set(SECTIONS):
    parser.error(f"no section is called {unknown.pop()}")

warnings.simplefilter("ignore", regcv.RegcvWarning)
missed = False
with threadpool_limits(1):
    for name in arguments.sections:
        print(f"\n## {name}\n", flush=True)
        missed |= importlib.import_module(name).main(arguments.quick)
sys.exit(int(missed))
