"""Hold regcv to a plain numpy loop of refits, on many random problems.

    python validation/refits.py [DRAWS] [--first SEED]

Each mismatch is printed with its seed, and makes the exit status 1. `draw(seed)` in
tests/plain_refits.py gives that problem again.
"""

import argparse
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from plain_refits import TOLERANCE, compare, draw


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("draws", nargs="?", type=int, default=5000)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    arguments = parser.parse_args()
    mismatches = complete = 0
    for seed in range(arguments.first, arguments.first + arguments.draws):
        problem = draw(seed)
        try:
            fault, whole = compare(problem)
        except Exception as error:
            fault, whole = repr(error), False
        complete += whole
        if fault:
            mismatches += 1
            print(f"seed {seed}: {fault}: {problem}", flush=True)
    print(f"{mismatches} mismatches in {arguments.draws} draws, at a tolerance of {TOLERANCE}.")
    print(f"In {complete} draws every prediction and the CV error were compared.")
    print("In the others, only the predictions that the manual's rules determine.")
    return 1 if mismatches else 0


if __name__ == "__main__":
    sys.exit(main())
