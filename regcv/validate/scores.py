"""What the loop over splits finds: a few numbers for each split, however they were computed."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace
from enum import IntFlag
from typing import Any

import numpy as np

from regcv.arrays import Floats, Ints
from regcv.data.membership import concatenated_ranges


class Status(IntFlag):
    """What was out of the ordinary in a split."""

    UNSEEN_LEVEL = 1
    ALIASED = 2
    SEPARATED = 4


# The number of validation rows affected, by (status, factor or column, level).
Events = Counter[tuple[Status, str, Any]]


@dataclass(frozen=True, eq=False, kw_only=True)
class Scores:
    """For S splits and the L candidates of a path. Losses are weighted sums over rows."""

    train_rows: Ints  # (S,)
    test_rows: Ints
    train_weight: Floats
    test_weight: Floats
    train_mean: Floats  # of the response
    baseline_loss: Floats  # of predicting that mean
    rank: Ints  # of the unpenalised columns, with the constant and absorbed effects
    status: Ints
    test_loss: Floats  # (S, L)
    test_squares: Floats | None = None  # (S, L) sums of squared losses, if the rows were read
    choice: Floats | None = None  # (S,) the penalty or size that a rule chose on the training set
    # The next three are kept only for a single candidate, and one of the last two may be missing.
    train_loss: Floats | None = None  # (S, 1)
    coefs: Floats | None = None  # (S, q + 1)
    predictor: Floats | None = None  # of each held-out row, one split after another
    events: Events = field(default_factory=Counter)
    routes: frozenset[str] = frozenset()

    @classmethod
    def joined(cls, parts: Sequence[Scores]) -> Scores:
        """The splits of several parts, one after another. A field is kept if all have it."""
        if len(parts) == 1:
            return parts[0]
        arrays: dict[str, Any] = {}
        for name in [*_BY_SPLIT, "predictor"]:
            values = [getattr(part, name) for part in parts]
            if all(value is not None for value in values):
                arrays[name] = np.concatenate(values)
        events = Events()
        for part in parts:
            events.update(part.events)
        routes = frozenset().union(*(part.routes for part in parts if len(part)))
        return cls(**arrays, events=events, routes=routes)

    def take(self, splits: Ints) -> Scores:
        """Some of the splits, in the order given. `events` stays as it is."""
        arrays = {name: getattr(self, name) for name in _BY_SPLIT}
        arrays = {name: values[splits] for name, values in arrays.items() if values is not None}
        if self.predictor is not None:
            starts = np.cumsum(self.test_rows) - self.test_rows
            rows = concatenated_ranges(starts[splits], self.test_rows[splits])
            arrays["predictor"] = self.predictor[rows]
        return replace(self, **arrays)

    def continued(self, other: Scores) -> Scores:
        """These candidates, followed by those of `other` on the same splits."""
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
        """The mean loss, over all held-out rows, of predicting the training mean."""
        return float(self.baseline_loss.sum() / self.test_weight.sum())

    @property
    def training(self) -> Floats:
        """(S,) each split's mean loss on its own training rows."""
        assert self.train_loss is not None
        return self.train_loss[:, 0] / self.train_weight

    def se(self, n: int) -> Floats:
        """(L,) the usual standard error of `loss`, which glmnet calls cvsd.

        It comes from the splits' mean losses, or from the rows' where there is one split or the
        splits are tiny. Validating a row again is no new data, so splits count only until they
        cover the n rows.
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


_BY_SPLIT = [f.name for f in fields(Scores) if f.name not in ("predictor", "events", "routes")]


def scored_by_row(test_rows: Ints) -> bool:
    """Whether the standard error of splits with these sizes comes from rows and not from splits."""
    return bool(test_rows.max() > 1 and (len(test_rows) == 1 or test_rows.mean() < 3))
