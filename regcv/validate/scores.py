"""What the loop over splits found: a few numbers a split, whatever the route."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace
from enum import IntFlag
from typing import Any

import numpy as np

from regcv.arrays import Floats, Ints


class Status(IntFlag):
    UNSEEN_LEVEL = 1
    ALIASED = 2
    SEPARATED = 4


@dataclass(frozen=True, eq=False, kw_only=True)
class Scores:
    """S splits at L penalties. Losses are weighted sums, of squared errors or of log loss."""

    train_rows: Ints  # (S,)
    test_rows: Ints
    train_weight: Floats
    test_weight: Floats
    train_mean: Floats  # of the response: the baseline's prediction
    baseline_loss: Floats
    rank: Ints  # absorbed levels included
    status: Ints
    test_loss: Floats  # (S, L)
    test_squares: Floats | None = None  # (S, L) weighted sums of squared losses, if rows were read
    # A path keeps none of the next three.
    train_loss: Floats | None = None  # (S, 1)
    coefs: Floats | None = None  # (S, q + 1)
    errors: Floats | None = None  # y - prediction on the link scale, in Membership.validation order
    # Validation rows affected, by (Status, factor or column, level).
    events: Counter[tuple[Status, str, Any]] = field(default_factory=Counter)
    routes: frozenset[str] = frozenset()

    @classmethod
    def joined(cls, parts: Sequence[Scores]) -> Scores:
        """The parts are used up, a field at a time, so that a million splits are not held twice."""
        if len(parts) == 1:
            return parts[0]
        arrays: dict[str, Any] = {}
        for name in _ARRAYS:
            values = [vars(part).pop(name) for part in parts]
            if all(value is not None for value in values):
                arrays[name] = np.concatenate(values)
        events: Counter[tuple[Status, str, Any]] = Counter()
        for part in parts:
            events.update(part.events)
        return cls(**arrays, events=events, routes=frozenset().union(*(p.routes for p in parts)))

    def overwrite(self, splits: Ints, other: Scores, errors: Floats) -> None:
        """Replace some splits by those of `other`, before anyone else has seen this outcome."""
        for name in _ARRAYS:
            mine = getattr(self, name)
            if mine is not None and name != "errors":
                mine[splits] = getattr(other, name)
        assert self.errors is not None
        self.errors[np.repeat(np.isin(np.arange(len(self)), splits), self.test_rows)] = errors
        self.events.update(other.events)

    def first(self, splits: int) -> Scores:
        arrays = {name: getattr(self, name) for name in _ARRAYS}
        return replace(self, **{k: v[:splits] for k, v in arrays.items() if v is not None})

    def continued(self, other: Scores) -> Scores:
        """This path, followed by another on the same splits."""
        squares = None
        if self.test_squares is not None and other.test_squares is not None:
            squares = np.hstack([self.test_squares, other.test_squares])
        loss = np.hstack([self.test_loss, other.test_loss])
        return replace(self, test_loss=loss, test_squares=squares)

    def __len__(self) -> int:
        return len(self.test_rows)

    @property
    def loss(self) -> Floats:
        """(L,) the mean loss over all held-out rows."""
        return self.test_loss.sum(axis=0) / self.test_weight.sum()

    @property
    def baseline(self) -> float:
        """The mean loss of the baseline over all held-out rows."""
        return float(self.baseline_loss.sum() / self.test_weight.sum())

    @property
    def training(self) -> Floats:
        """(S,) each split's mean loss on its own training rows."""
        assert self.train_loss is not None
        return self.train_loss[:, 0] / self.train_weight

    def se(self, n: int) -> Floats:
        """(L,) glmnet's cvsd: from the splits' means, or from rows where splits are tiny or one.

        Validating a row again is no new data, so splits count only until they cover the n rows.
        """
        weight, rows = self.test_weight, self.test_rows
        if scored_by_row(rows) and self.test_squares is not None:
            variance = self.test_squares.sum(axis=0) / weight.sum() - self.loss**2
            count = float(min(rows.sum(), n))
        else:
            variance = weight @ (self.test_loss / weight[:, None] - self.loss) ** 2 / weight.sum()
            count = min(len(self), n / rows.mean())
        if count <= 1:
            return np.full(len(variance), np.nan)
        return np.sqrt(np.maximum(variance, 0) / (count - 1))


_ARRAYS = [f.name for f in fields(Scores) if f.name not in ("events", "routes")]


def scored_by_row(test_rows: Ints) -> bool:
    return bool(test_rows.max() > 1 and (len(test_rows) == 1 or test_rows.mean() < 3))
