"""What reports read from single rows. All but `roles` also work chunk by chunk on Dask."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from regcv.arrays import Floats, Ints
from regcv.data.chunk import Chunk
from regcv.measures import largest
from regcv.runtime import cached_property
from regcv.validate.run import Run

WORST_ROWS = 8
_MOST_ROWS = 1_000_000  # that are gathered for a plot
_SPLITS_DRAWN, _ROWS_DRAWN = 30, 300


@dataclass(frozen=True, eq=False)
class Roles:
    """Which of some splits train and validate on which of some rows."""

    matrix: Ints  # 0 for unused, 1 for training, 2 for validation
    splits: Ints
    rows: Ints  # ranks in the order of `sorted_by`
    sorted_by: str | None


@dataclass(frozen=True, eq=False)
class HeldOut:
    """The held-out rows of a run, reduced to what a plot or table can show."""

    run: Run

    @property
    def stride(self) -> int:
        """Of large data, `table` has one row in this many, and the worst rows."""
        return -(-self.run.data.n // _MOST_ROWS)

    @cached_property
    def table(self) -> pd.DataFrame:
        """For each validated row: observed, predicted and weight."""
        stride = self.stride

        def part(run: Run) -> list[pd.DataFrame]:
            design, chunk, n = run.data.design, run.data.chunk, run.data.n
            loss = np.bincount(run.rows, run.weights * run.losses, n)
            table = {
                "observed": design.response,
                "predicted": run.by_row(run.predicted),
                "weight": chunk.rows().weights,
            }
            validated = np.bincount(run.rows, minlength=n) > 0
            shown = validated & ((chunk.start + np.arange(n)) % stride == 0)
            shown[largest(loss.astype(float), validated, WORST_ROWS)] = True
            return [pd.DataFrame(table, design.index)[shown]]

        return pd.concat(self.run.reduce(part))

    def worst(self) -> pd.DataFrame:
        """The rows with the most loss: observed, predicted, share (of all loss) and group.

        A row that stands for several observations has their total loss and their mean prediction.
        """
        total = self.run.loss * self.run.total_weight or 1

        def part(run: Run) -> list[pd.DataFrame]:
            design = run.data.design
            _, first, row = np.unique(design.rows, return_index=True, return_inverse=True)
            count, loss, predicted = (
                np.bincount(row[run.rows], values, len(first))
                for values in (None, run.weights * run.losses, run.predicted)
            )
            top = np.sort(largest(loss.astype(float), count > 0, WORST_ROWS))
            table = {
                "observed": design.response[first[top]],
                "predicted": predicted[top] / count[top],
                "share": loss[top] / total,
            }
            if groups := design.keys.get("groups"):
                table["group"] = groups.labels[groups.values[first[top]]]
            return [pd.DataFrame(table, design.index[first[top]])]

        rows = pd.concat(self.run.reduce(part))
        return rows.sort_values("share", ascending=False, kind="stable").head(WORST_ROWS)

    def mean_by(self, role: str, values: Callable[[Run], Floats]) -> pd.Series[float]:
        """The weighted mean of a held-out quantity in each group or period that is validated.

        ``role`` is "groups" or "time". ``values`` gives a number for each prediction of a run.
        """
        key = self.run.data.keys[role]

        def part(run: Run) -> Floats:
            level, w = run.data.design.keys[role].values[run.rows], run.weights
            return np.array(
                [np.bincount(level, v, len(key.labels)) for v in (w * values(run), w)], float
            )

        total, weight = self.run.reduce(part)
        index = pd.Index(key.labels[weight > 0], name=key.name, tupleize_cols=False)
        return pd.Series(total[weight > 0] / weight[weight > 0], index)

    def column_sds(self, names: pd.Index[str]) -> Floats:
        """The weighted standard deviations of some columns of the design."""
        data = self.run.data
        if names.empty:
            return np.empty(0)
        positions = 1 + pd.Index(data.recipe.names).get_indexer(names)  # after the constant
        columns, order = np.unique(positions, return_inverse=True)

        def part(chunk: Chunk) -> Floats:
            sums = np.zeros((2, len(columns)))
            for rows in chunk.rows().only(columns).batches():
                x = rows.dense()  # (columns, rows), each less a typical value
                sums += [x @ rows.weights, (x * x) @ rows.weights]
            return sums

        mean, square = data.reduce(part) / data.n
        return np.sqrt(np.maximum(square - mean**2, 0))[order]

    def roles(self) -> Roles:
        """The roles of evenly spaced rows in evenly spaced splits.

        Where a split validates none of those rows, one that it does validate is added.
        """
        run = self.run
        data, rounds = run.data, run.splits.rounds
        data.require_memory("A diagram of the splits")
        key = data.keys.get("time") or data.keys.get("groups")
        order = np.argsort(key.values, kind="stable") if key else np.arange(data.n)
        starts, splits, roles = run.splits.starts, _spaced(len(run.splits), _SPLITS_DRAWN), []
        for s in splits:
            r = int(np.searchsorted(starts, s, side="right")) - 1
            split = rounds[r][s - starts[r] : s - starts[r] + 1]
            trains, validates = split.roles(data.membership(split.cells).labels[order])[:, 0]
            roles.append(trains + np.int8(2) * validates)
        rows = _spaced(data.n, _ROWS_DRAWN)
        rows = np.union1d(rows, [role.argmax() if role[rows].max() < 2 else 0 for role in roles])
        matrix = np.array([role[rows] for role in roles])
        return Roles(matrix, splits, rows, key.name if key else None)


def _spaced(count: int, most: int) -> Ints:
    return np.linspace(0, count - 1, min(count, most)).round().astype(int)
