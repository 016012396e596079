"""Residuals and leverages under the least-squares fit to all rows."""

from __future__ import annotations

import numpy as np
import pandas as pd

from regcv.arrays import Floats, Ints
from regcv.data.chunk import Chunk
from regcv.linalg.rows import Rows
from regcv.measures import largest
from regcv.solvers.least_squares import LeastSquares
from regcv.validate.final import on_all_rows
from regcv.validate.run import Run

WORST_ROWS = 10


class FullFit:
    """The fit to all rows. It evaluates chosen rows on demand, without a pass over the others."""

    def __init__(self, run: Run) -> None:
        ols = LeastSquares(run.data.columns())
        fit, self.effects = on_all_rows(run.data, run.splits.rounds[0].cells, ols, ols.fit)
        self.coefs = fit.coefs[0, 0]

    def rows(self, chunk: Chunk, index: Ints) -> Rows:
        """Return rows `index` with any absorbed effects taken out."""
        return self.effects.removed_from(chunk.rows(index))

    def residuals(self, chunk: Chunk, index: Ints) -> Floats:
        """Return the residuals of rows `index`, times the square roots of their weights."""
        rows = self.rows(chunk, index)
        return rows.matrix().times(np.append(-self.coefs, 1)[None])[0] * np.sqrt(rows.weights)


def in_sample(chunk: Chunk, share: float) -> Ints:
    """Return the positions in `chunk` of a systematic sample of about `share` of the rows.

    The sample does not depend on how the data is partitioned. It follows multiples of the golden
    ratio, which do not line up with the periods of a panel as every tenth row could.
    """
    position = np.arange(chunk.start, chunk.start + len(chunk))
    return np.flatnonzero(position * ((5**0.5 - 1) / 2) % 1 < share)


def worst_rows(run: Run) -> pd.DataFrame:
    """Return the error, share of total loss and leverage of the ten rows predicted worst."""
    ols, total = LeastSquares(run.data.columns()), run.scores.test_loss.sum() or np.nan
    root, effects = on_all_rows(run.data, run.splits.rounds[0].cells, ols, ols.covariance_root)

    def part(local: Run) -> list[pd.DataFrame]:
        data, rows = local.data, local.rows
        loss = np.bincount(rows, local.weights * local.errors**2, data.n).astype(float)
        worst = largest(loss, np.bincount(rows, minlength=data.n) > 0, WORST_ROWS)
        chosen = effects.removed_from(data.chunk.rows(worst))
        basis = chosen.weighted()[:-1].T @ root
        table = {
            "error": local.by_row(local.errors)[worst],
            "share": loss[worst] / total,
            "leverage": np.minimum(np.vecdot(basis, basis) + effects.leverage(chosen), 1),
        }
        return [pd.DataFrame(table, data.design.index[worst])]

    table = pd.concat(run.reduce(part))
    return table.sort_values("share", ascending=False, kind="stable").head(WORST_ROWS)
