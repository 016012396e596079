"""Rows that an iterative fit goes through again and again."""

import operator
from collections.abc import Callable
from functools import reduce

import numpy as np

from regcv.arrays import Floats
from regcv.linalg.rows import BATCH_SIZE, Rows
from regcv.runtime import checkpoint, parallel

KEPT = 2**21  # more numbers than this are read again on each pass


class Passes:
    """Chunks of some rows, short enough for `width` numbers a row to stay in the cache."""

    def __init__(self, rows: Rows, width: int = 0) -> None:
        n, d = len(rows), len(rows.shift)
        step = max(BATCH_SIZE // max(d, 4 * width, 16), 256)
        self._rows, self.parts = rows, [slice(i, i + step) for i in range(0, n, step)]
        self._kept = rows.dense() if n * d <= KEPT else None

    def total(
        self,
        term: Callable[[slice, Floats], Floats],
        add: Callable[[Floats, Floats], Floats] = operator.add,
    ) -> Floats:
        """The sum over chunks of ``term(positions, z)``, which must leave z as it is."""
        rows, kept = self._rows, self._kept

        def one(part: slice) -> Floats:
            checkpoint()
            return term(part, rows.at(rows.index[part]).dense() if kept is None else kept[:, part])

        # The stripes depend on the data alone, so the sum does not depend on the thread count.
        stripes = int(np.clip(len(self.parts) // 2, 1, 8))
        shares = (self.parts[first::stripes] for first in range(stripes))
        return reduce(add, parallel(lambda parts: reduce(add, map(one, parts)), shares))
