"""Repeated passes over the same rows, in batches, for an iterative fit."""

import operator
from collections.abc import Callable
from functools import reduce

from regcv.arrays import Floats
from regcv.linalg.matrix import Matrix
from regcv.linalg.rows import BATCH_SIZE, Rows
from regcv.runtime import checkpoint, parallel

KEPT = 2**21  # a copy of more numbers than this is not kept, so the rows are read on each pass


class Passes:
    """Some rows, divided into batches that are small enough for the processor's cache.

    `results` is how many numbers the caller computes for each row, which need room there too.
    """

    def __init__(self, rows: Rows, results: int = 0) -> None:
        step = max(BATCH_SIZE // max(rows.width, 4 * results, 16), 256)
        self._rows, self.parts = rows, [slice(i, i + step) for i in range(0, len(rows), step)]
        small = len(rows) * rows.width <= KEPT
        self._kept = [self._read(part) for part in self.parts] if small else None

    def _read(self, part: slice) -> Matrix:
        return self._rows.at(self._rows.index[part]).matrix()

    def total(
        self,
        term: Callable[[slice, Matrix], Floats],
        add: Callable[[Floats, Floats], Floats] = operator.add,
    ) -> Floats:
        """Return the sum over batches of `term(positions, matrix)`, using `add` to add them.

        `positions` is the batch's slice of the rows, and `matrix` holds its values of z.
        """

        def one(batch: int) -> Floats:
            checkpoint()
            part = self.parts[batch]
            return term(part, self._read(part) if self._kept is None else self._kept[batch])

        count = len(self.parts)
        if count == 1:
            return one(0)
        # Threads take stripes of batches. The stripes depend on the data alone, so the sum does
        # not depend on the number of threads.
        stripes = min(max(count // 2, 1), 8)
        shares = (range(first, count, stripes) for first in range(stripes))
        return reduce(add, parallel(lambda batches: reduce(add, map(one, batches)), shares))
