"""A call's arguments, and the sample and splits that they stand for."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, replace
from itertools import chain
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from regcv.arrays import Floats, Mask
from regcv.data.data import Data
from regcv.errors import RegcvError
from regcv.formula import Formula, build_design
from regcv.formula.frames import is_partitioned, needs_all_rows
from regcv.formula.keys import OUTER
from regcv.model.method import Method
from regcv.splits import KFold, Rolling, Round, Scheme, Splits, as_scheme
from regcv.splits.cells import Cells, Crossed, Keyed, Merged
from regcv.splits.given import GivenSplits
from regcv.validate.scores import Scores
from regcv.validate.tuning import nested, nested_in_halves, nested_in_time

MAX_OUTER_FOLDS = 30  # of the user's own, before nested CV draws ten instead


def column_names(*given: object) -> list[Hashable]:
    """Those of some arguments that name a column, and are not one value a row."""
    return [name for name in given if isinstance(name, str | int)]


@dataclass(frozen=True, eq=False)
class Job:
    """Everything needed to run a cross-validation, or to run it again on other rows."""

    formula: Formula
    frame: pd.DataFrame  # or a Dask frame
    method: Method
    scheme: Scheme
    weights: Any = None
    groups: Any = None
    absorb: Any = None
    seed: int = 0
    progress: bool = True
    keep: Mask | None = None  # restricts the rows

    def keys(self) -> dict[str, Any]:
        keys = {"groups": self.groups, "absorb": self.absorb, **self.scheme.keys()}
        return {role: value for role, value in keys.items() if value is not None}

    def data(self) -> Data:
        if is_partitioned(self.frame):
            from regcv.data.dask_frame import DaskData

            for unable, what in [
                (not self.method.family.least_squares, "cv_logit"),
                (self.absorb is not None, "absorb="),
                (self.method.engine != "fast", 'engine="statsmodels"'),
            ]:
                if unable:
                    needs_all_rows(what)
            return DaskData(self.formula, self.frame, self.weights, self.keys(), self.progress)
        design = build_design(
            self.formula,
            self.frame,
            weights=self.weights,
            keys=self.keys(),
            keep=self.keep,
            binary=self.method.family.has_classes,
            positive=self.method.positive,
        )
        return Data.of(design, len(self.frame), self.progress)

    def splits(self, data: Data) -> Splits:
        return self.scheme.splits(data.observations, self.seed)

    def require_rows(self, data: Data, splits: Splits, fits: Scores | None = None) -> None:
        """An unpenalised fit needs at least as many rows as coefficients.

        A training set may lack some levels of a factor, and then only its `fits` can tell.
        """
        rows = np.concatenate([r.sizes(data.sizes(r.cells))[0] for r in splits.rounds])
        count = data.q + data.absorbed
        if fits is not None:
            rows = rows[fits.rank >= rows]
        elif count < data.n and (data.recipe.factors or data.absorbed):
            return
        if (rows < count).any():
            penalized = (
                "cv_ridge or cv_lasso" if self.method.family.least_squares else 'penalty="ridge"'
            )
            larger = "a larger initial= or window=" if splits.kind == "rolling" else "more folds"
            raise RegcvError(
                f"The model has {count:,} coefficients, but a training set has only {rows.min():,} "
                f"of the {data.n:,} rows. Use fewer terms, {larger}, or {penalized}."
            )

    def outer_splits(self, data: Data, splits: Splits, outer: Any) -> tuple[Data, Splits]:
        """The splits for ``nested(outer)``, and the sample with any further columns they read."""
        scheme = self._outer_scheme(data, splits, outer)
        if isinstance(scheme, Splits):
            return data, scheme
        roles = scheme.keys()
        if roles:
            data = data.with_keys(self.frame, {OUTER + role: roles[role] for role in roles})
        keys = data.observations.keys
        own = {role: keys[OUTER + role] for role in roles} | {"groups": keys.get("groups")}
        observations = replace(
            data.observations, keys={role: key for role, key in own.items() if key}
        )
        drawn = scheme.splits(observations, self.seed)
        rounds = tuple(
            replace(r, cells=replace(r.cells, role=OUTER + r.cells.role))
            if isinstance(r.cells, Keyed) and r.cells.role in roles
            else r
            for r in drawn.rounds
        )
        return data, replace(drawn, rounds=rounds)

    def _outer_scheme(self, data: Data, splits: Splits, outer: Any) -> Scheme | Splits:
        """By default or for a number, keep what this job's `splits` keep together or in order."""
        if outer is not None and not isinstance(outer, Integral):
            return as_scheme(outer)
        observations, first = data.observations, splits.rounds[0]
        wanted = KFold(min(10, observations.units().count) if outer is None else int(outer))
        if isinstance(self.scheme, KFold):
            return replace(wanted, shuffle=self.scheme.shuffle)
        if isinstance(self.scheme, Rolling):
            return splits
        if not (self.scheme.keys() or isinstance(self.scheme, GivenSplits)):
            return wanted
        # The user made these splits, perhaps around clusters or time that regcv knows nothing of.
        if splits.kind == "custom" and len(splits) > 2:
            later = splits.rounds[len(splits.rounds) // 2 :]
            text = f"the last {sum(map(len, later))} of {splits.description}"
            return replace(splits, rounds=later, description=text, scheme=None)
        two_sided = all(r.cells.count == 2 or r.window is not None for r in splits.rounds)
        if len(splits) <= 2 and two_sided and outer is None:
            return _in_halves(splits, KFold(2).splits(observations, self.seed).rounds[0].cells)
        if splits.kind != "folds" or wanted.k > len(first):
            return splits if outer is None else wanted
        if outer is None and len(first) <= MAX_OUTER_FOLDS:
            return splits
        text = f"{wanted.k}-fold, merged from {splits.description}"
        merged = (Round.each_cell(Merged(first.cells, wanted.k)),)
        return Splits(merged, "folds", text, grouped=splits.grouped, scheme=wanted)

    def nested(self, data: Data, outer: Splits) -> tuple[Scores, Floats]:
        """Tune by this job's scheme inside each of the `outer` splits."""
        if isinstance(self.scheme, Rolling) and outer.kind == "rolling":
            origins = outer.rounds[0]
            assert origins.window is not None
            initial = max((int(origins.window[0, 1]) - self.scheme.horizon + 1) // 2, 1)
            inner = self.scheme.origins(origins.cells, initial)
            return nested_in_time(data, origins, inner, self.method)
        if isinstance(outer.rounds[0].cells, Crossed):
            return nested_in_halves(data, outer.rounds, self.method)
        # A stream of its own keeps random inner folds from coinciding with the outer ones.
        fresh = self.scheme.splits(data.observations, [self.seed, 1])
        return nested(data, outer.rounds, fresh.rounds, self.method)


def _in_halves(splits: Splits, halves: Cells) -> Splits:
    """Each split twice, validating on one half of its test rows and then on the other."""
    rounds = []
    for split in chain(*splits.rounds):
        start, length = split.training()
        first = start[0, 0] % split.cells.count
        window = np.tile([2 * first, 2 * (first + length[0, 0])], (2, 1))
        rounds.append(
            Round(Crossed(split.cells, halves), 2 * split.held + np.array([[0], [1]]), window)
        )
    text = f"{splits.description}, each half of the test rows tuned on the other"
    return Splits(tuple(rounds), "custom", text, random=True, grouped=splits.grouped)
