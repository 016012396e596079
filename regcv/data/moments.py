"""The moments of cells and of splits, from as few passes over the rows as memory allows."""

import numpy as np

from regcv.arrays import Ints
from regcv.data.cache import CAPACITY
from regcv.data.chunk import Chunk
from regcv.data.data import Data
from regcv.linalg.moments import Moments
from regcv.linalg.rows import as_slice
from regcv.splits import Round
from regcv.splits.cells import Cells, Crossed, Restricted
from regcv.splits.rounds import training_runs


def can_hold(data: Data, cells: Cells) -> bool:
    """Whether the moments of all these cells may be held at once.

    A few cells may take as much memory as the design, since the other way is a pass for each.
    Sparse moments grow with the rows, and take about as much as a few of the design's columns.
    """
    size, count = data.footprint, cells.count
    few = count <= (32 if size.sparse else min(128, data.n * size.row // size.moments))
    return (few and data.in_memory) or count <= data.affordable


def cell_moments(data: Data, cells: Cells, rooted: bool, edges: Ints | None = None) -> Moments:
    """The moments of each cell or, given `edges`, of each run of cells between two edges."""
    large = (cells.count if edges is None else len(edges) - 1) > data.affordable
    if isinstance(cells, Restricted) and edges is None:
        # One pass over pairs of cells serves every outer training set of nested CV.
        crossed = Crossed(cells.outer, cells.inner)
        if can_hold(data, crossed):
            pairs = cell_moments(data, crossed, rooted).reshape(cells.outer.count, cells.count)
            runs = cells.start[None], cells.length[None]
            return data.cache.get((cells, rooted), lambda: pairs.total_of_ranges(*runs)[0], large)

    def part(chunk: Chunk) -> Moments:
        labels = chunk.labels(cells)
        if edges is None:
            return chunk.rows().moments(rooted, labels, cells.count)
        runs = np.searchsorted(edges, labels, side="right") - 1
        return chunk.rows().moments(rooted, runs, len(edges) - 1)

    if edges is not None and len(edges) > 2 + data.affordable // CAPACITY:
        return data.reduce(part)
    key = (cells, rooted, None if edges is None else edges.tobytes())
    return data.cache.get(key, lambda: data.reduce(part), large)


def split_moments(data: Data, round_: Round, rooted: bool) -> tuple[Moments, Moments]:
    """The moments of each split's training rows, and those of its validation rows."""
    count, held, window = round_.cells.count, round_.held, round_.window
    if can_hold(data, round_.cells) and count <= 1000 + 4 * held.size:
        cells = cell_moments(data, round_.cells, rooted)
    else:  # cells that these splits never tell apart are merged as they are read
        marks = [np.array([0, count]), held.ravel(), held.ravel() + 1]
        edges = np.unique(np.concatenate(marks if window is None else [*marks, window.ravel()]))
        cells = cell_moments(data, round_.cells, rooted, edges)
        held = np.searchsorted(edges, held)
        window = None if window is None else np.searchsorted(edges, window)
    training = cells.total_of_ranges(*training_runs(held, window, len(cells)))
    if held.shape[1] <= 1:
        return training, cells[as_slice(held.ravel())]
    return training, cells.total_of_ranges(held, np.ones_like(held))


def batches(data: Data, round_: Round) -> list[Round]:
    """The splits of a round, in batches whose moments fit in memory."""
    # A split needs a training and a validation set, and at worst its own cells besides.
    each = 2 if can_hold(data, round_.cells) else 4 + 2 * round_.held.shape[1]
    return round_.batches(data.affordable // each)
