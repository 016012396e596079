"""Counts of the rows that pairs of splits share, from which their covariances are computed."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from regcv.arrays import Floats, Ints
from regcv.data.chunk import Chunk
from regcv.splits import Round
from regcv.validate.run import Run

# Within a round, about this many splits are each paired with those at this many distances.
SAMPLED, LAGS = 128, 64
COMPARED = 48  # splits whose rows are compared between rounds


@dataclass(frozen=True, eq=False)
class SplitPairs:
    """A sample of ordered pairs of splits (s, t), and how many rows each pair has in common.

    Each sampled pair represents `count` of all the pairs.
    """

    s: Ints
    t: Ints
    count: Floats
    shared: Floats  # (2, 2, pairs): rows in [training, validation] of s and the same of t


def row_totals(run: Run, values: Floats) -> Floats:
    """Return Σ a², Σ a³ and Σ a b over the rows, given three `values` for each of S splits.

    For one row, a is the sum of the first value over the splits that train on it and of the second
    over those that validate it. b is the sum of the third over the splits that train on it.
    """
    rounds = run.splits.rounds
    parts = np.split(values, run.splits.starts[1:-1], axis=1)
    tables = [
        np.stack([_trained(round_, first) + _held(round_, second), _trained(round_, third)])
        for round_, (first, second, third) in zip(rounds, parts, strict=True)
    ]

    def totals(table: Floats, sizes: Ints | int) -> Floats:
        a, b = table
        return np.stack([a, a * a, b]) @ (sizes * a)

    def part(chunk: Chunk) -> Floats:
        table = np.zeros((2, len(chunk)))
        for round_, by_cell in zip(rounds, tables, strict=True):
            table += by_cell.take(chunk.labels(round_.cells), axis=1)
        return totals(table, 1)

    if len(rounds) == 1:
        return totals(tables[0][:, :-1], run.data.sizes(rounds[0].cells))
    return run.data.reduce(part)


def _held(round_: Round, values: Floats) -> Floats:
    """Sum `values` over the splits that validate each cell. The last entry is for unused rows."""
    each = np.repeat(values, round_.held.shape[1])
    return np.bincount(round_.held.ravel(), each, round_.cells.count + 1).astype(float, copy=False)


def _trained(round_: Round, values: Floats) -> Floats:
    """Sum `values` over the splits that train on each cell. The last entry is for unused rows."""
    if round_.window is None:
        return np.append(values.sum() - _held(round_, values)[:-1], 0)
    opened, closed = (np.bincount(edge, values, round_.cells.count + 1) for edge in round_.window.T)
    return np.cumsum(opened - closed, dtype=float)


def pairs(run: Run) -> Iterator[SplitPairs]:
    """Yield a weighted sample of the ordered pairs of splits, or all of them if they are few."""
    rounds, starts = run.splits.rounds, run.splits.starts
    chosen = _evenly_spaced(len(rounds), COMPARED)
    for number in chosen:
        round_, start = rounds[number], starts[number]
        sizes = run.data.sizes(round_.cells)
        within = _subsets if round_.held.shape[1] > 1 else _cells
        s, t, count, shared = within(round_, sizes)
        yield SplitPairs(start + s, start + t, count * len(rounds) / len(chosen), shared)
    if len(rounds) > 1:
        yield _between_rounds(run, starts)


def _evenly_spaced(count: int, most: int) -> Ints:
    """Return at most `most` evenly spaced integers from range(count)."""
    taken = min(count, most)
    return (2 * np.arange(taken) + 1) * count // (2 * taken)


def _complements(n: float, v: Floats, w: Floats, both: Floats) -> Floats:
    """Return the (2, 2, pairs) counts of rows shared by two splits' training and validation sets.

    The two splits validate v and w of the n rows, `both` of them in common, and train on the rest.
    """
    return np.array([[n - v - w + both, w - both], [v - both, both]], float)


def _cells(round_: Round, sizes: Ints) -> tuple[Ints, Ints, Floats, Floats]:
    """Sample pairs of splits that each validate one cell, such as a fold or a period.

    Returns the fields of `SplitPairs`. Nearby rolling origins share the most rows, so short
    distances are sampled the most densely.
    """
    total = len(round_)
    origins, own = _evenly_spaced(total, SAMPLED), _evenly_spaced(total, SAMPLED * LAGS)
    edges = np.arange(1, total + 1)
    if total > LAGS:
        edges = np.unique(np.geomspace(1, total, 2 * LAGS).round().astype(int))
    lags = np.tile((edges[:-1] + edges[1:] - 1) // 2, len(origins))
    s = np.repeat(origins, len(edges) - 1)
    count = np.tile(np.diff(edges), len(origins)) * 2 * total / len(origins)  # in either order
    inside = s + lags < total
    s, t = np.append(own, s[inside]), np.append(own, (s + lags)[inside])
    count = np.append(np.full(len(own), total / len(own)), count[inside])

    held = round_.held[:, 0]
    if round_.window is None:
        v, w = sizes[held[s]].astype(float), sizes[held[t]].astype(float)
        return s, t, count, _complements(sizes.sum(), v, w, v * (s == t))
    before = np.append(0, np.cumsum(sizes))
    left, right = (
        before[np.stack([round_.window[i], held[i, None] + np.arange(2)])] for i in (s, t)
    )
    low = np.maximum(left[:, None, :, 0], right[None, :, :, 0])
    high = np.minimum(left[:, None, :, 1], right[None, :, :, 1])
    return s, t, count, np.maximum(high - low, 0).astype(float)


def _subsets(round_: Round, sizes: Ints) -> tuple[Ints, Ints, Floats, Floats]:
    """Return the fields of `SplitPairs` for splits that validate several cells, as leave-p-out.

    The overlap of two validation sets is hypergeometric, and the covariance is nearly quadratic in
    it. So two overlaps, one standard deviation either side of the mean, stand for all the pairs.
    """
    total, n, cells = len(round_), float(sizes.sum()), round_.cells.count
    s = _evenly_spaced(total, SAMPLED)
    v = sizes[round_.held[s]].sum(axis=1).astype(float)
    width = round_.held.shape[1]
    possible = math.comb(cells, min(width, cells - width, 8))  # enough to tell few from many
    correlation = math.sqrt(max(1 / (cells - 1) - 1 / possible, 0))  # of two different subsets
    both = v * v / n + v * (1 - v / n) * np.array([[1], [correlation], [-correlation]])
    count = np.repeat([1, (total - 1) / 2, (total - 1) / 2], len(s)) * total / len(s)
    s, v = np.tile(s, 3), np.tile(v, 3)
    return s, s, count, _complements(n, v, v, both.ravel())


def _between_rounds(run: Run, starts: Ints) -> SplitPairs:
    """Sample pairs of splits from different rounds, and count their common rows with bit masks."""
    rounds, total = run.splits.rounds, starts[-1]
    chosen = _evenly_spaced(total, COMPARED)
    owner = np.searchsorted(starts, chosen, side="right") - 1
    i, j = np.nonzero(owner[:, None] < owner)

    def part(chunk: Chunk) -> Floats:
        bits: NDArray[np.uint8] = np.zeros((2, len(chosen), -(-len(chunk) // 64) * 8), np.uint8)
        for number in np.unique(owner):
            some = rounds[number][chosen[owner == number] - starts[number]]
            packed = np.packbits(some.roles(chunk.labels(some.cells)), axis=-1)
            bits[:, owner == number, : packed.shape[-1]] = packed
        words, shared = bits.view(np.uint64), np.zeros((2, 2, len(i)))
        for first in np.unique(i):
            common = words[:, None, first, None] & words[None, :, j[i == first]]
            shared[..., i == first] = np.bitwise_count(common).sum(axis=-1)
        return shared

    count = float(total) ** 2 - np.sum(np.diff(starts) ** 2.0)
    return SplitPairs(
        chosen[i], chosen[j], np.full(len(i), count / max(len(i), 1)), run.data.reduce(part)
    )
