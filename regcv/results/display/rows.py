"""All that displays read from single rows."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from regcv.arrays import Floats, Ints
from regcv.data.chunk import Chunk
from regcv.formula.frames import needs_all_rows
from regcv.measures import largest
from regcv.validate.run import Run

WORST_ROWS = 8
_GATHERED = 100_000
_SPLITS_DRAWN, _ROWS_DRAWN = 30, 300


@dataclass(frozen=True, eq=False)
class Roles:
    """What some splits do with some rows."""

    matrix: Ints  # 0 for unused, 1 for training, 2 for validation
    splits: Ints
    rows: Ints  # ranks in the order of `sorted_by`
    sorted_by: str | None


@dataclass(frozen=True, eq=False)
class RowLevel:
    run: Run

    @property
    def stride(self) -> int:
        """Of a Dask frame, `held_out` has one row in this many, and the worst."""
        data = self.run.data
        return 1 if data.in_memory else -(-data.n // _GATHERED)

    @cached_property
    def held_out(self) -> pd.DataFrame:
        """The validated rows: observed, predicted, weight, share of all loss, group."""
        stride, whole = self.stride, self.run
        total = whole.loss * whole.total_weight or 1

        def part(run: Run) -> list[pd.DataFrame]:
            design, chunk, n = run.data.design, run.data.chunk, run.data.n
            share = np.bincount(run.rows, run.weights * run.losses, n) / total
            table = {
                "observed": design.response,
                "predicted": run.by_row(run.predicted),
                "weight": chunk.rows().weights,
                "share": share,
            }
            if groups := design.keys.get("groups"):
                table["group"] = groups.labels[groups.values]
            validated = np.bincount(run.rows, minlength=n) > 0
            shown = validated & ((chunk.start + np.arange(n)) % stride == 0)
            shown[largest(share, validated, WORST_ROWS)] = True
            return [pd.DataFrame(table, design.index)[shown]]

        return pd.concat(whole.reduce(part))

    def by_group(self) -> pd.Series[float]:
        """The mean held-out loss of each validated group."""
        labels = self.run.data.observations.keys["groups"].labels

        def part(run: Run) -> Floats:
            group, w = run.data.keys["groups"].values[run.rows], run.weights
            return np.array(
                [np.bincount(group, v, len(labels)) for v in (w * run.losses, w)], float
            )

        loss, weight = self.run.reduce(part)
        return pd.Series(loss[weight > 0] / weight[weight > 0], labels[weight > 0])

    def spreads(self, columns: Ints) -> Floats:
        """The weighted standard deviations of some columns of the design."""

        def part(chunk: Chunk) -> Floats:
            w = chunk.rows().weights
            shifted = (chunk.design.matrix[:, j] - chunk.shift[1 + j] for j in columns)
            return np.array([(w @ x, w @ (x * x)) for x in shifted]).reshape(-1, 2)

        data = self.run.data
        mean, square = data.reduce(part).T / data.n
        return np.sqrt(np.maximum(square - mean**2, 0))

    def roles(self) -> Roles:
        """Evenly spaced splits and rows, and enough other rows to show each split's validation."""
        run = self.run
        data, rounds = run.data, run.splits.rounds
        if not data.in_memory:
            needs_all_rows("A diagram of the splits")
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
