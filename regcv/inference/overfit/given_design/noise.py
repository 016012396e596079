"""Simulated errors, and the dummies that sum them by level."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from regcv.arrays import Floats, Ints
from regcv.data.chunk import Chunk
from regcv.inference.overfit.simulation import SEED
from regcv.inference.overfit.weighting import Weighting

DECK = 1024  # rows that share a seed

# Some splits, and their (splits, draws) training and validation losses.
Losses = Iterator[tuple[Ints, Floats, Floats]]


@dataclass(frozen=True)
class Noise:
    """Some columns of errors times root weights. A row's do not depend on the partitioning."""

    weights: Weighting
    seed: int
    draws: int

    def generator(self, stream: int) -> np.random.Generator:
        return np.random.default_rng([SEED, self.seed, stream])

    def rows(self, chunk: Chunk, start: int, stop: int) -> Floats:
        first, last = chunk.start + start, chunk.start + stop
        origin = first - first % DECK
        noise = np.empty((last - origin, self.draws))
        for deck in range(0, len(noise), DECK):
            self.generator(origin + deck).standard_normal(out=noise[deck : deck + DECK])
        noise = noise[first - origin :]
        if self.weights.theta < 1:
            variance = self.weights.variance(chunk.rows(np.arange(start, stop)).weights)
            noise *= np.sqrt(variance)[:, None]
        return noise


def dummies(codes: Ints, count: int, root_w: Floats) -> Any:
    """A sparse (rows, count) array with each row's root weight in the column of its code."""
    from scipy.sparse import csr_array

    return csr_array((root_w, codes, np.arange(len(codes) + 1)), shape=(len(codes), count))
