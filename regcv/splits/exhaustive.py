"""Schemes that leave out every subset of some kind."""

from __future__ import annotations

import itertools
import math
from dataclasses import KW_ONLY, dataclass

import numpy as np

from regcv.arrays import Ints
from regcv.errors import RegcvError
from regcv.splits.rounds import Round, Splits
from regcv.splits.scheme import Observations, Scheme, whole_number

MAX_SUBSETS = 5_000_000
MAX_HELD_ROWS = 50_000_000  # in all subsets together
MAX_PAIRS = 100_000  # each pair costs a logit fit


def _limit_subsets(scheme: str, total: int, limit: int, samples: int | None) -> int:
    """How many of the `total` subsets to validate on, refusing more than `limit`."""
    count = total if samples is None else min(samples, total)
    if count > limit:
        digits = math.log10(count)
        shown = f"{count:,}" if digits < 12 else f"about {10 ** (digits % 1):.0f}e{int(digits)}"
        raise RegcvError(
            f"{scheme} would make {shown} splits, and the limit is {limit:,}. "
            f"Pass samples={min(limit, 10_000)} to validate on that many random ones."
        )
    return count


@dataclass(frozen=True)
class LeavePOut(Scheme):
    """Every subset of p rows (of p groups, with ``groups=``) is validated once.

    Parameters
    ----------
    p : int
        Size of the subsets. ``LeavePOut(1)`` is ``"loo"``.
    samples : int, optional
        Validate on this many random subsets only. Needed past 5,000,000 subsets.

    Examples
    --------
    >>> LeavePOut(30, samples=1000)
    LeavePOut(p=30, samples=1000)
    """

    p: int
    _: KW_ONLY
    samples: int | None = None

    def __post_init__(self) -> None:
        whole_number("p", self.p, 1)
        if self.samples is not None:
            whole_number("samples", self.samples, 1)

    def draw(self, observations: Observations, rng: np.random.Generator) -> Splits:
        p, groups, units = int(self.p), observations.groups, observations.units()
        observations.require(p + 1, f"Leaving {p} out", "Leave fewer out, or pass more data.")
        if not groups:
            observations.in_memory("Leaving single rows out")
        n = units.count
        text = f"leave-{'one' if p == 1 else p}-out"
        if p == 1 and self.samples is None:
            label, names = (groups.name, groups.labels) if groups else ("split", None)
            rounds = (Round.each_cell(units),)
            return Splits(
                rounds, "folds", observations.describe(text), False, bool(groups), label, names
            )
        # The exact count of a vast number of subsets is slow to compute, and beside the point.
        digits = (math.lgamma(n + 1) - math.lgamma(p + 1) - math.lgamma(n - p + 1)) / math.log(10)
        total = math.comb(n, p) if digits < 1000 else 10 ** int(digits)
        name = f"LeavePOut({p}) on {n:,} {'groups' if groups else 'rows'}"
        count = _limit_subsets(name, total, min(MAX_SUBSETS, MAX_HELD_ROWS // p), self.samples)
        if count < total:
            text = f"{text} on {count:,} random subsets"
        if total <= max(2 * count, 1000):
            held = _all_subsets(n, p)
            if count < total:
                held = held[np.sort(rng.choice(total, count, replace=False))]
        else:
            held = _random_subsets(n, p, count, rng)
        rounds = (Round(units, held),)
        return Splits(rounds, "subsets", observations.describe(text), count < total, bool(groups))


def _all_subsets(n: int, p: int) -> Ints:
    if p == 2:
        return np.column_stack(np.triu_indices(n, 1))
    flat = itertools.chain.from_iterable(itertools.combinations(range(n), p))
    return np.fromiter(flat, np.intp).reshape(-1, p)


def _random_subsets(n: int, p: int, count: int, rng: np.random.Generator) -> Ints:
    found: dict[bytes, None] = {}
    while len(found) < count:
        found[np.sort(rng.choice(n, p, replace=False)).tobytes()] = None
    return np.frombuffer(b"".join(found), np.int64).reshape(count, p)


@dataclass(frozen=True)
class LeavePairOut(Scheme):
    """Every pair of one positive and one negative row, for a nearly unbiased AUC.

    Parameters
    ----------
    samples : int, optional
        Validate on this many random pairs only. Needed past 100,000 pairs.

    Examples
    --------
    >>> LeavePairOut(samples=2000)
    LeavePairOut(samples=2000)
    """

    _: KW_ONLY
    samples: int | None = None

    def __post_init__(self) -> None:
        if self.samples is not None:
            whole_number("samples", self.samples, 1)

    def draw(self, observations: Observations, rng: np.random.Generator) -> Splits:
        if observations.classes is None:
            raise RegcvError("LeavePairOut needs a binary response. Use cv_logit or LeavePOut(2).")
        if observations.groups:
            raise RegcvError("LeavePairOut would split groups. Use k-fold, or drop groups=.")
        positive, negative = (
            np.flatnonzero(observations.classes),
            np.flatnonzero(observations.classes == 0),
        )
        total = len(positive) * len(negative)
        name = f"LeavePairOut on {len(positive):,} positive and {len(negative):,} negative rows"
        count = _limit_subsets(name, total, MAX_PAIRS, self.samples)
        i, j = np.divmod(np.sort(rng.choice(total, count, replace=False)), len(negative))
        held = np.sort(np.column_stack([positive[i], negative[j]]), axis=1)
        text = "leave-pair-out" + (f" on {count:,} random pairs" if count < total else "")
        return Splits((Round(observations.units(), held),), "pairs", text, count < total)
