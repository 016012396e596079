"""Single rows under the fit to all rows."""

from __future__ import annotations

import numpy as np
import pandas as pd

from regcv.arrays import Floats, Ints
from regcv.data.chunk import Chunk
from regcv.measures import largest
from regcv.solvers.least_squares import LeastSquares
from regcv.validate.final import on_all_rows
from regcv.validate.run import Run

SHOWN = 10


class WholeFit:
    """Residuals and leverages on demand, so that a few rows cost no pass over the rest."""

    def __init__(self, run: Run) -> None:
        ols, self.n = LeastSquares(run.data.columns()), run.data.n
        (self.coefs, self.root), self.effects = on_all_rows(
            run.data,
            run.splits.rounds[0].cells,
            ols,
            lambda moments: (ols.fit(moments).coefs[0, 0], ols.covariance_root(moments)),
        )

    def coordinates(self, chunk: Chunk, index: Ints) -> tuple[Floats, Floats]:
        """Some rows of an orthonormal basis, and their residuals times root weights.

        Absorbed effects, and the constant that they contain, are not in the basis.
        """
        rows, root = chunk.rows(index), self.root
        if chunk.absorber:
            rows, root = self.effects.removed_from(rows), root[:, 1:]
        z = rows.weighted()
        return z[:-1].T @ root, z[-1] - self.coefs @ z[:-1]

    def leverage(self, chunk: Chunk, index: Ints) -> Floats:
        basis, rows = self.coordinates(chunk, index)[0], chunk.rows(index)
        leverage: Floats = np.vecdot(basis, basis)
        if chunk.absorber:
            leverage += self.effects.leverage(rows) + rows.weights / self.n
        return np.minimum(leverage, 1)


def worst_rows(run: Run) -> pd.DataFrame:
    """The rows that add most to the validation error."""
    fit, total = WholeFit(run), run.scores.test_loss.sum() or np.nan

    def part(local: Run) -> list[pd.DataFrame]:
        data, rows = local.data, local.rows
        loss = np.bincount(rows, local.weights * local.errors**2, data.n).astype(float)
        worst = largest(loss, np.bincount(rows, minlength=data.n) > 0, SHOWN)
        table = {
            "error": local.by_row(local.errors)[worst],
            "share": loss[worst] / total,
            "leverage": fit.leverage(data.chunk, worst),
        }
        return [pd.DataFrame(table, data.design.index[worst])]

    return (
        pd.concat(run.reduce(part)).sort_values("share", ascending=False, kind="stable").head(SHOWN)
    )
