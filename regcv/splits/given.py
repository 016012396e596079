"""Splits that the user made: fold labels, pairs of positions, or a scikit-learn splitter."""

from collections.abc import Iterable, Iterator
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

import numpy as np

from regcv.arrays import Ints
from regcv.errors import RegcvError
from regcv.splits.cells import Crossed, Listed
from regcv.splits.rounds import InnerSplits, Kind, Round, Splits
from regcv.splits.scheme import Observations
from regcv.splits.user_made import UserMade

TRAINING, VALIDATION, UNUSED = range(3)

# Every split that is given as positions is read row by row, and may need a label for each row.
MAX_GIVEN_SPLITS = 20_000
MAX_GIVEN_ROWS = 400_000_000  # splits times rows


def refuse_too_many(splits: int, rows: int) -> None:
    """Refuse more given splits of so many rows than can be read in a few seconds."""
    limit = min(MAX_GIVEN_SPLITS, MAX_GIVEN_ROWS // max(rows, 1))
    if splits > limit:
        raise RegcvError(
            f"cv has at least {splits:,} splits given as row positions, and the limit for "
            f"{rows:,} rows is {limit:,}. Use regcv's own schemes, which need no positions: "
            '"loo", LeavePOut(p, samples=), KFold(k, repeats=) or Holdout(share, repeats=).'
        )


def listed_splits(values: Iterator[Any]) -> list[Any]:
    """What an iterator yields, refusing too many splits before they fill the memory."""
    found: list[Any] = []
    for value in values:
        found.append(value)
        if isinstance(value, list | tuple):
            refuse_too_many(len(found), sum(np.size(side) for side in value))
    return found


@dataclass(frozen=True, eq=False)
class FoldLabels(UserMade):
    """A fold for each label."""

    labels: Any  # a column name, or one value a row

    def keys(self) -> dict[str, Any]:
        return {"folds": self.labels}

    def draw(self, observations: Observations, rng: np.random.Generator) -> Splits:
        folds = observations.keys["folds"]
        if len(folds.labels) < 2:
            raise RegcvError(
                f"Every usable row has the fold label '{folds.labels[0]}', so nothing is left to "
                "train on. Give at least two different labels."
            )
        observations.keep_groups_whole(
            folds.values, "the fold labels", "Give each group one label, or pass a number as cv."
        )
        source = f"from {self.labels}" if isinstance(self.labels, str) else "as given"
        return Splits(
            (Round.each_cell(observations.by("folds")),),
            "folds",
            f"{len(folds.labels):,} folds {source}",
            grouped=bool(observations.groups),
            label="fold",
            names=folds.labels,
        )


@dataclass(frozen=True, eq=False)
class GivenSplits(UserMade):
    """Splits given as row positions, or made by a scikit-learn splitter."""

    source: Any  # (train, test) positions in the data as passed, or a splitter that makes them

    def draw(self, observations: Observations, rng: np.random.Generator) -> Splits:
        observations.in_memory("A splitter or a list of positions")
        rounds = tuple(_rounds(self._roles(observations, rng)))
        if not rounds:
            raise RegcvError("cv holds no splits. Give at least one (train, test) pair.")
        kind: Kind = "custom"
        if all(r.window is None for r in rounds):
            kind = "folds" if all(len(r) == r.cells.count for r in rounds) else "holdout"
        source = f"from {type(self.source).__name__}" if self.is_splitter else "as given"
        text = f"{sum(map(len, rounds)):,} splits {source}"
        return Splits(rounds, kind, text, grouped=bool(observations.groups))

    def inner_splits(self, observations: Observations, outer: Splits, seed: int) -> InnerSplits:
        if self.is_splitter and not isinstance(outer.rounds[0].cells, Crossed):
            return InnerSplits.restricted(self.splits(observations, seed).rounds)  # the same again
        return super().inner_splits(observations, outer, seed)

    @property
    def is_splitter(self) -> bool:
        return hasattr(self.source, "split")

    def _pairs(self, observations: Observations, rng: np.random.Generator) -> Iterator[Any]:
        if not self.is_splitter:
            refuse_too_many(len(self.source), observations.passed)
            yield from self.source
            return

        def as_passed(values: Ints) -> Ints:
            """A value for every row passed. A dropped row gets that of some usable row."""
            full = np.resize(values, observations.passed)
            full[observations.positions] = values
            return full

        y = None if observations.classes is None else as_passed(observations.classes)
        groups = as_passed(observations.groups.values) if observations.groups else None
        splitter, rows = deepcopy(self.source), np.empty((observations.passed, 1))
        if getattr(splitter, "random_state", 0) is None:  # so that seed= reproduces its splits
            splitter.random_state = int(rng.integers(2**32))
        try:
            refuse_too_many(splitter.get_n_splits(rows, y, groups), observations.passed)
            yield from splitter.split(rows, y, groups)
        except RegcvError:
            raise
        except (ValueError, TypeError) as error:
            raise RegcvError(
                f"The splitter {type(self.source).__name__} failed: {error} It is given groups= "
                "and, in cv_logit, the response. For anything else pass list(splitter.split(...))."
            ) from error

    def _roles(self, observations: Observations, rng: np.random.Generator) -> Iterator[Ints]:
        """For each split, whether each usable row is for TRAINING, VALIDATION or UNUSED."""
        for number, pair in enumerate(self._pairs(observations, rng)):
            name = f"split {number} of cv"
            if not isinstance(pair, tuple | list) or len(pair) != 2:
                raise RegcvError(f"The {name} is not a pair. Give (train, test) row positions.")
            train, test = (_positions(side, observations.passed, name) for side in pair)
            roles = np.full(observations.passed, UNUSED, np.uint8)
            roles[train] = TRAINING
            if shared := np.count_nonzero(roles[test] == TRAINING):
                raise RegcvError(
                    f"The {name} has {shared:,} rows in both its training and its test set, "
                    "which would leak. Remove them from one."
                )
            roles[test] = VALIDATION
            roles = roles[observations.positions]
            for role, side in ((TRAINING, "training"), (VALIDATION, "test")):
                if role not in roles and (role == TRAINING or not len(test)):
                    raise RegcvError(f"The {name} has no usable {side} rows. Remove that split.")
            if observations.groups:
                tested = np.isin(
                    observations.groups.values, observations.groups.values[roles == VALIDATION]
                )
                observations.keep_groups_whole(
                    np.asarray(tested & (roles != TRAINING), np.uint8),
                    name,
                    "Use a group-aware splitter, or pass a number as cv.",
                )
            if VALIDATION in roles:  # else all its test rows were dropped as missing
                yield roles


def _positions(side: Any, n: int, name: str) -> Ints:
    positions = np.asarray(side)
    if positions.dtype == bool and positions.shape == (n,):
        return np.flatnonzero(positions)
    if not positions.size:
        return np.empty(0, np.intp)
    if positions.ndim != 1 or positions.dtype.kind not in "iu":
        raise RegcvError(f"The {name} must hold whole-number row positions, not index labels.")
    if positions.min() < 0 or positions.max() >= n:
        raise RegcvError(
            f"The {name} has positions from {positions.min()} to {positions.max()}, but the data "
            f"has {n:,} rows. Use positions from 0 to {n - 1}, not index labels."
        )
    if np.bincount(positions.astype(np.intp)).max() > 1:
        raise RegcvError(f"The {name} lists a row twice. List each once; use counts= for repeats.")
    return positions


def _rounds(splits: Iterable[Ints]) -> Iterator[Round]:
    """Put successive splits whose test sets do not overlap in one round, to be read in one pass."""
    labels, count = np.empty(0, np.int32), 0  # -1: not yet validated in this round

    def finished() -> Round:
        cells = Listed(np.where(labels < 0, count, labels), count + int((labels < 0).any()))
        return Round.each_cell(cells)[:count]

    for roles in splits:
        test, partial = roles == VALIDATION, UNUSED in roles
        if count and (partial or (labels[test] >= 0).any()):
            yield finished()
            count = 0
        if partial:
            yield Round(Listed(roles, 3), np.array([[VALIDATION]]), np.array([[0, VALIDATION]]))
            continue
        if not count:
            labels = np.full(len(roles), -1, np.int32)
        labels[test] = count
        count += 1
    if count:
        yield finished()
