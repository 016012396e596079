"""Cross-validating every penalty of a grid, and growing the grid where it falls short."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from regcv.arrays import Floats
from regcv.data.data import Data
from regcv.errors import RegcvError
from regcv.model.method import Method, Tuning
from regcv.model.selectors import LeastError, Selector
from regcv.solvers import Penalty, penalized_path
from regcv.splits import Round
from regcv.validate.driver import cross_validate
from regcv.validate.final import on_all_rows
from regcv.validate.scores import Scores

FLAT = 1e-6  # a curve that gains less than this share in one step has nothing more to give
PERFECT = 1e-12  # an error under this share of the baseline's cannot be improved on
MAX_EXTENSIONS = 8


@dataclass(frozen=True, eq=False)
class Curve:
    """The cross-validated error at each of some descending penalties."""

    penalty: Penalty
    alphas: Floats
    empty_from: float  # penalties of at least this leave no column (for ridge, next to none)
    scores: Scores
    n: int  # rows

    @property
    def se(self) -> Floats:
        return np.nan_to_num(self.scores.se(self.n))

    def choice(self, selector: Selector) -> int:
        return selector.choose(self.scores.loss, self.se)

    @property
    def best(self) -> int:
        return self.choice(LeastError())


def curves(data: Data, rounds: Sequence[Round], method: Method, tuning: Tuning) -> list[Curve]:
    """A curve for each l1_ratio, on the same splits."""
    sizes = [data.sizes(r.cells) for r in rounds]
    fewest = min(int(r.sizes(size)[0].min()) for r, size in zip(rounds, sizes, strict=True))
    return [
        _curve(data, rounds, method, penalty, tuning.alphas, int(sizes[0].sum()))
        for penalty in tuning.penalties(data, fewest)
    ]


def _curve(
    data: Data,
    rounds: Sequence[Round],
    method: Method,
    penalty: Penalty,
    alphas: int | Floats,
    n: int,
) -> Curve:
    """`alphas` is the user's own penalties, or the size of a grid to lay."""

    def scores_at(alphas: Floats) -> Scores:
        return cross_validate(data, rounds, method.penalized(data, penalty, alphas))

    # The fast solver lays the grid for both engines.
    path = penalized_path(data.columns(penalized=True), data.family, penalty, np.empty(0))
    size = alphas if isinstance(alphas, int) else 1
    grid = on_all_rows(data, rounds[0].cells, path, partial(path.grid, size=size))[0]
    if not isinstance(alphas, int):
        if penalty.wide and not alphas[-1]:
            raise RegcvError(
                f"A penalty of 0 has no unique fit here: there are {data.q:,} columns and no "
                "more training rows than that. Use positive penalties."
            )
        return Curve(penalty, alphas, grid.alphas[0], scores_at(alphas), n)

    curve = Curve(penalty, grid.alphas, grid.alphas[0], scores_at(grid.alphas), n)
    ratio, least = grid.alphas[1] / grid.alphas[0], max(size // 4, 2)
    baseline = curve.scores.baseline
    for _ in range(MAX_EXTENSIONS):
        alphas, loss, best = curve.alphas, curve.scores.loss, curve.best
        if loss[best] <= PERFECT * baseline:
            break
        steps_short = np.log(grid.floor(loss[best], baseline, n) / alphas[-1]) / np.log(ratio)
        falling = best == len(alphas) - 1 and loss[-1] < loss[-2] * (1 - FLAT)
        if falling or (steps_short > 0 and loss[-1] <= loss[best] + curve.se[best]):
            more = alphas[-1] * ratio ** np.arange(1, np.clip(steps_short + 1, least, size) + 1)
            alphas, scores = np.append(alphas, more), curve.scores.continued(scores_at(more))
        elif best == 0 and not penalty.l1_ratio and loss[0] < loss[1] * (1 - FLAT):
            more = alphas[0] / ratio ** np.arange(least, 0, -1)
            alphas, scores = np.append(more, alphas), scores_at(more).continued(curve.scores)
        else:
            break
        curve = replace(curve, alphas=alphas, scores=scores)
    return curve
