"""A call's checked arguments, from which it can be run, or run again on other rows."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, NamedTuple

from regcv.arrays import Mask
from regcv.data.data import Data
from regcv.data.source import frame_of, read_data
from regcv.formula import Formula, check_forecast, reserved_columns
from regcv.formula.keys import OUTER
from regcv.model.method import Method
from regcv.runtime import cached_property
from regcv.splits import Scheme, Splits, as_scheme
from regcv.splits.cells import Keyed
from regcv.splits.folds import outer_folds


def column_names(*given: object) -> list[Hashable]:
    """Those of some arguments that name a column, and are not one value a row."""
    return [name for name in given if isinstance(name, str | int)]


class Call(NamedTuple):
    """A public call as the user wrote it, for a report to repeat."""

    function: str
    arguments: Mapping[str, Any]  # all but the data and those at their default; the seed as used


@dataclass(frozen=True, eq=False)
class Job:
    formula: Formula
    table: Any  # the user's data, of which only the columns in use are read
    method: Method
    scheme: Scheme
    # Each of the next five is a column's name or one value a row.
    weights: Any = None
    counts: Any = None
    groups: Any = None
    absorb: tuple[Any, ...] = ()
    cluster: tuple[Any, ...] = ()
    within: bool = False
    seed: int = 0
    progress: bool = True
    keep: Mask | None = None  # if given, only these rows are used
    call: Call | None = None
    notes: tuple[str, ...] = ()  # on standard errors that a statsmodels fit could not bring

    def __getstate__(self) -> dict[str, Any]:
        """A pickle holds no column that the call did not use."""
        state = {name: value for name, value in vars(self).items() if name != "frame"}
        return state | {"table": self.frame}

    def keys(self) -> dict[str, Any]:
        """The columns of labels that the call reads, by role."""
        keys = {} if self.groups is None else {"groups": self.groups}
        for role, several in (("absorb", self.absorb), ("cluster", self.cluster)):
            keys |= {f"{role} {i}" if i else role: given for i, given in enumerate(several)}
        return keys | self.scheme.keys()

    @cached_property
    def frame(self) -> Any:
        """The columns that the call uses, as a pandas or Dask frame."""
        return self.frame_with()

    def frame_with(self, *more: Any) -> Any:
        """The same, with the columns that `more` name."""
        given = (self.weights, self.counts, *self.keys().values(), *more)
        named = reserved_columns(self.table, *column_names(*given))
        return frame_of(self.table, dict.fromkeys([*self.formula.variables, *named]))

    def data(self) -> Data:
        """Evaluate the formula and the keys, unless a forecast would look ahead."""
        self.conditional_regressors(self.scheme)
        return read_data(
            self.formula,
            self.frame,
            self.method.family,
            weights=self.weights,
            counts=self.counts,
            keys=self.keys(),
            keep=self.keep,
            positive=self.method.positive,
            within=self.within,
            progress=self.progress,
        )

    def conditional_regressors(self, scheme: Scheme | None) -> tuple[str, ...]:
        """The regressors of a forecast that are dated after its origin.

        Raises RegcvError if the formula would let a forecast see its own response early.
        """
        forecast = scheme and scheme.forecast()
        if not forecast:
            return ()
        return check_forecast(self.formula, self.frame_with(forecast.time), *forecast)

    def splits(self, data: Data) -> Splits:
        return self.scheme.splits(data.observations, self.seed)

    def outer_splits(self, data: Data, splits: Splits, outer: Any) -> tuple[Data, Splits]:
        """The splits for ``nested(outer)``, and the data with any further columns they read.

        `splits` are this job's own. With no `outer`, or a number, its scheme decides.
        """
        observations = data.observations
        if outer is None or isinstance(outer, Integral):
            count = None if outer is None else int(outer)
            own = self.scheme.outer_splits(observations, splits, count, self.seed)
            return data, own or outer_folds(observations, count).splits(observations, self.seed)
        scheme = as_scheme(outer)
        self.conditional_regressors(scheme)
        roles = scheme.keys()
        if roles:  # they are stored under roles of their own, beside the inner scheme's
            frame = self.frame_with(*roles.values())
            data = data.with_keys(frame, {OUTER + role: roles[role] for role in roles})
        keys = {role: data.keys[OUTER + role] for role in roles}
        keys |= {"groups": data.keys["groups"]} if "groups" in data.keys else {}
        drawn = scheme.splits(replace(data.observations, keys=keys), self.seed)
        rounds = tuple(
            replace(r, cells=replace(r.cells, role=OUTER + r.cells.role))
            if isinstance(r.cells, Keyed) and r.cells.role in roles
            else r
            for r in drawn.rounds
        )
        return data, replace(drawn, rounds=rounds)
