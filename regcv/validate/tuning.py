"""Choosing a penalty by cross-validation, and validating that choice on rows it never saw."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from regcv.arrays import Floats
from regcv.data.data import Data
from regcv.errors import RegcvError
from regcv.model.method import Method
from regcv.runtime import parallel
from regcv.solvers.path import Path
from regcv.solvers.penalty import Penalty
from regcv.splits import Round
from regcv.validate.driver import cross_validate, on_all_rows
from regcv.validate.scores import Scores

TIE = 1e-10  # losses this close, relatively, are equal
FLAT = 1e-6  # a curve that gains less than this in a step has nothing more to give
PERFECT = 1e-12  # of the baseline's loss
EXTENSIONS = 8


@dataclass(frozen=True, eq=False)
class Curve:
    """The cross-validated loss along one path."""

    penalty: Penalty
    alphas: Floats
    empty_from: float  # penalties of at least this leave (for ridge: all but leave) no column
    scores: Scores
    n: int

    @property
    def best(self) -> int:
        loss = self.scores.loss
        return int(np.argmax(loss <= loss.min() * (1 + TIE)))

    @property
    def se(self) -> Floats:
        return np.nan_to_num(self.scores.se(self.n))

    @property
    def within_one_se(self) -> int:
        loss, best = self.scores.loss, self.best
        return int(np.argmax(loss <= loss[best] + self.se[best]))


@dataclass(frozen=True, eq=False)
class Search:
    curves: Sequence[Curve]  # one for each l1_ratio
    rule: str

    @property
    def curve(self) -> Curve:
        return min(self.curves, key=lambda curve: curve.scores.loss.min())

    @property
    def chosen(self) -> int:
        return self.curve.best if self.rule == "min" else self.curve.within_one_se

    def path(self, data: Data, method: Method) -> Path:
        return method.penalized(data, self.curve.penalty, self.curve.alphas[[self.chosen]])


def tune(data: Data, rounds: Sequence[Round], method: Method) -> Search:
    assert method.tuning is not None
    sizes = [data.sizes(r.cells) for r in rounds]
    fewest = min(int(r.sizes(size)[0].min()) for r, size in zip(rounds, sizes, strict=True))
    curves = [
        _curve(data, rounds, method, penalty, method.tuning.alphas, int(sizes[0].sum()))
        for penalty in method.tuning.penalties(data, fewest)
    ]
    return Search(curves, method.tuning.rule)


def _curve(
    data: Data,
    rounds: Sequence[Round],
    method: Method,
    penalty: Penalty,
    alphas: int | Floats,
    n: int,
) -> Curve:
    def losses(alphas: Floats) -> Scores:
        return cross_validate(data, rounds, method.penalized(data, penalty, alphas))

    unfitted = method.fast_path(data, penalty, np.empty(0))
    size = alphas if isinstance(alphas, int) else 1
    grid = on_all_rows(data, rounds[0].cells, unfitted, partial(unfitted.grid, size=size))[0]
    if not isinstance(alphas, int):
        if penalty.wide and not alphas[-1]:
            raise RegcvError(
                f"A penalty of 0 has no unique fit here: there are {data.q:,} columns and no "
                "more training rows than that. Use positive penalties."
            )
        return Curve(penalty, alphas, grid.alphas[0], losses(alphas), n)

    curve = Curve(penalty, grid.alphas, grid.alphas[0], losses(grid.alphas), n)
    step, least = grid.alphas[1] / grid.alphas[0], max(size // 4, 2)
    baseline = curve.scores.baseline
    for _ in range(EXTENSIONS):
        alphas, loss, best = curve.alphas, curve.scores.loss, curve.best
        if loss[best] <= PERFECT * baseline:
            break
        short = np.log(grid.floor(loss[best], baseline, n) / alphas[-1]) / np.log(step)
        falling = best == len(alphas) - 1 and loss[-1] < loss[-2] * (1 - FLAT)
        if falling or (short > 0 and loss[-1] <= loss[best] + curve.se[best]):
            more = alphas[-1] * step ** np.arange(1, np.clip(short + 1, least, size) + 1)
            alphas, scores = np.append(alphas, more), curve.scores.continued(losses(more))
        elif best == 0 and not penalty.l1_ratio and loss[0] < loss[1] * (1 - FLAT):
            more = alphas[0] / step ** np.arange(least, 0, -1)
            alphas, scores = np.append(more, alphas), losses(more).continued(curve.scores)
        else:
            break
        curve = replace(curve, alphas=alphas, scores=scores)
    return curve


def nested(
    data: Data, outer: Sequence[Round], inner: Sequence[Round], method: Method
) -> tuple[Scores, Floats]:
    """Tune on each outer training set with the inner splits that lie in it, and score the choice.

    Also returns (S, 2): each outer split's penalty and l1_ratio.
    """

    def one(split: Round) -> tuple[Scores, Floats]:
        return _scored(data, split, tune(data, _inside(data, inner, split), method), method)

    splits = [split for round_ in outer for split in round_]
    # The first goes alone, and leaves the moments that the others share.
    found = [one(splits[0]), *parallel(one, splits[1:], progress=_bar(data))]
    return _gathered(found)


def nested_in_time(data: Data, outer: Round, inner: Round, method: Method) -> tuple[Scores, Floats]:
    """At each origin, choose the penalty from the errors of forecasts already made and checked.

    Those forecasts are the same for every later origin, so each is made once. The grid comes from
    the first training set, which is in the past of all the origins.
    """
    assert outer.window is not None
    first = Round(outer.cells, outer.held[:1], np.array([[0, outer.window[0, 1]]]))
    search = tune(data, _inside(data, [inner], first), method)
    paths = [
        cross_validate(data, [inner], method.penalized(data, curve.penalty, curve.alphas))
        for curve in search.curves
    ]

    def one(s: int) -> tuple[Scores, Floats]:
        known = int(np.searchsorted(inner.held[:, 0], stops[s]))
        curves = [
            replace(curve, scores=path.first(known), n=data.n)
            for curve, path in zip(search.curves, paths, strict=True)
        ]
        return _scored(data, outer[s : s + 1], replace(search, curves=curves), method)

    stops = outer.window[:, 1]
    return _gathered(parallel(one, range(len(outer)), light=True, progress=_bar(data)))


def nested_in_halves(data: Data, outer: Sequence[Round], method: Method) -> tuple[Scores, Floats]:
    """Each round has one training set and two test sets: tune on one and score the other."""

    def one(round_: Round, half: int) -> tuple[Scores, Floats]:
        split, other = round_[half : half + 1], round_[1 - half : 2 - half]
        unseen = Round(split.cells, split.held)
        return _scored(data, split, tune(data, _inside(data, [other], unseen), method), method)

    return _gathered([one(round_, half) for round_ in outer for half in (0, 1)])


def _bar(data: Data) -> str | None:
    return "Outer splits" if data.progress else None


def _inside(data: Data, inner: Sequence[Round], split: Round) -> list[Round]:
    """The inner splits that have both training and validation rows in an outer training set."""
    rounds = []
    for round_ in (round_.within(split) for round_ in inner):
        sizes = data.sizes(round_.cells)
        usable = (round_.sizes(sizes)[0] > 0) & (sizes[round_.held] > 0).all(axis=1)
        if usable.any():
            rounds.append(round_[usable])
    if not rounds:
        raise RegcvError(
            "An outer training set holds no complete inner split, so no penalty can be chosen on "
            "it. Use different splits for cv= and for nested(), or larger training sets."
        )
    return rounds


def _scored(data: Data, split: Round, search: Search, method: Method) -> tuple[Scores, Floats]:
    choice = np.array([search.curve.alphas[search.chosen], search.curve.penalty.l1_ratio])
    return cross_validate(data, [split], search.path(data, method)), choice


def _gathered(found: list[tuple[Scores, Floats]]) -> tuple[Scores, Floats]:
    return Scores.joined([scores for scores, _ in found]), np.array([c for _, c in found])
