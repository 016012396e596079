"""Fewer splits for the two checks that refit the model: ridge, and the p-value given the design.

Least squares has shortcuts for thousands of splits, such as leave-one-out, that these refits lack.
Merging the splits keeps whole groups together and time in order, and each check then compares
like with like on the merged splits.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from regcv.splits import Round
from regcv.splits.cells import Merged
from regcv.validate.run import Run
from regcv.validate.shortcuts.merged_moments import moments_suffice

MERGED_FOLDS = 19  # a prime, so that the folds do not fall into step with the rows of a panel


def with_fewer_splits(run: Run) -> Run:
    """Return `run` if it has few enough splits to refit, or else a copy with fewer splits."""
    data, rounds = run.data, run.splits.rounds
    # A refit from cross-products costs the cube of the columns, and one from rows reads them all.
    most = 10**7 // (data.q + 2) ** 3 if moments_suffice(data, run.path) else 10**4 // data.n
    most = int(np.clip(most, MERGED_FOLDS + 1, 200))
    if len(run.splits) <= most:
        return run
    first = rounds[0]
    if len(first) <= most:
        kept = np.arange(most // len(first))
        rounds = tuple(rounds[i] for i in np.unique(kept * len(rounds) // len(kept)))
    elif first.window is None:
        rounds = (Round.each_cell(Merged(first.cells, min(MERGED_FOLDS, first.cells.count))),)
    else:  # each of the remaining origins is validated on several periods in a row
        width = -(-len(first) // most)
        first = first[len(first) % width :]
        rounds = (replace(first[::width], held=first.held.reshape(-1, width)),)
    return replace(run, splits=replace(run.splits, rounds=rounds))
