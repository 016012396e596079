"""Measures of held-out error, on plain arrays."""

from collections.abc import Callable
from typing import Any

import numpy as np

from regcv.arrays import Floats, Ints, Mask


def weighted_median(total: Callable[[Callable[[Floats, Floats], Any]], Any]) -> float:
    """The weighted median of values that are not negative and that come in chunks.

    `total(part)` sums ``part(values, weights)`` over the chunks. A first pass counts the weight in
    bins, which are the leading bits of the floats, and a second fetches only the median's bin.
    If half the weight falls exactly between two values, the result is their midpoint.
    """

    def bins(values: Floats) -> Ints:
        return values.view(np.int64) >> 45

    below = np.cumsum(total(lambda values, weights: np.bincount(bins(values), weights, 2**18)))
    halves = below[-1] * np.array([0.5 - 1e-12, 0.5 + 1e-12])
    first, last = np.searchsorted(below, halves)

    def middle(values: Floats, weights: Floats) -> list[Floats]:
        inside = (bins(values) >= first) & (bins(values) <= last)
        distinct, which = np.unique(values[inside], return_inverse=True)
        return [np.stack([distinct, np.bincount(which, weights[inside])])]

    values, weights = np.hstack(total(middle))
    order = np.argsort(values)
    reached = np.cumsum(weights[order]) + (below[first - 1] if first else 0)
    return float(values[order[np.searchsorted(reached, halves).clip(max=len(order) - 1)]].mean())


def auc_within(y: Floats, score: Floats, weights: Floats, split: Ints) -> float:
    """The chance that a positive row outscores a negative one of the same split; ties count half.

    Rows of different splits were scored by different fits, whose intercepts move against their
    own validation rows, so comparing them would bias the AUC downwards. NaN without any pair.
    """
    won, met = pairs_within(y, score, weights, split)
    return float(won.sum() / met.sum()) if met.any() else float("nan")


def pairs_within(y: Floats, score: Floats, weights: Floats, split: Ints) -> tuple[Floats, Floats]:
    """Pair each row with the rows of the other class in its split.

    Returns, for each row, the weight of its pairs in which the positive row has the higher score
    (a tie counts half), and the weight of all its pairs.
    """
    order = np.lexsort((score, split))
    y, score, weights, split = y[order], score[order], weights[order], split[order]
    distinct = (np.diff(split) != 0) | (np.diff(score) > 1e-12 * (1 + np.abs(score[1:])))
    tie = np.concatenate([[0], np.cumsum(distinct)])
    won, met = np.zeros((2, len(y)))
    for side, rivals in ((1, 1 - y), (0, y)):
        tied, in_split = np.bincount(tie, weights * rivals), np.bincount(split, weights * rivals)
        below = (np.cumsum(tied) - tied / 2)[tie] - (np.cumsum(in_split) - in_split)[split]
        own = weights * (y == side)
        won[order] += own * (below if side else in_split[split] - below)
        met[order] += own * in_split[split]
    return won, met


def called(probability: Floats, threshold: float) -> Mask:
    """True for each probability above the threshold, by more than rounding error."""
    return probability > threshold + 1e-12


def roc(y: Floats, score: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """False and true positive rates as the threshold falls."""
    _, rank = np.unique(-score, return_inverse=True)
    false, true = (np.append(0, np.bincount(rank, weights * side).cumsum()) for side in (1 - y, y))
    return false / (false[-1] or 1), true / (true[-1] or 1)


def confusion(y: Floats, called: Mask, weights: Floats) -> Floats:
    """(2, 2) total weight by observed (rows) and predicted (columns) class."""
    return np.bincount((2 * y + called).astype(np.intp), weights, 4).reshape(2, 2).astype(float)


def largest(values: Floats, among: Mask, count: int) -> Ints:
    """The ascending positions of the `count` largest values among those marked in `among`."""
    (positions,) = np.nonzero(among)
    if len(positions) <= count:
        return positions
    return np.sort(positions[np.argpartition(-values[positions], count)[:count]])


def wilson(rate: Any, k: Any) -> tuple[Any, Any]:
    """Wilson's interval for a proportion. For n trials and a normal quantile z, `k` is z² / n."""
    centre, half = rate + k / 2, np.sqrt(k * np.maximum(rate * (1 - rate), 0) + k**2 / 4)
    return np.maximum((centre - half) / (1 + k), 0), np.minimum((centre + half) / (1 + k), 1)
