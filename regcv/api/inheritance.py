"""What a comparison takes over from the earlier results in it.

Weights, groups and a scheme such as Rolling are facts about the data, not about one model. To lose
them by leaving an argument out would change the question or leak, so they carry over to all models.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping
from copy import copy
from typing import Any

import numpy as np
import pandas as pd

from regcv.errors import RegcvError
from regcv.splits import KFold, Scheme
from regcv.splits.given import GivenSplits
from regcv.validate.job import Job


class _Default(int):
    """A number that can be told from the same number given by the user."""


TEN_FOLDS = _Default(10)


def inherited(
    earlier: Mapping[Hashable, Job], weights: Any, groups: Any, scheme: Scheme, default: bool
) -> tuple[dict[str, Any], list[str]]:
    """The weights, groups and scheme for all models, and notes. `default`: no cv was given."""
    given = {"weights": copy(weights), "groups": copy(groups), "cv": None if default else scheme}
    notes = []
    for argument, value in given.items():
        found = {name: _own(job, argument) for name, job in earlier.items()}
        found = {name: own for name, own in found.items() if own is not None}
        if value is not None:
            notes += [
                f"{name!r} had its own {argument}=, which the one given to compare replaces."
                for name, own in found.items()
                if not _same(own, value)
            ]
        elif found:
            first, given[argument] = next(iter(found.items()))
            for name, own in found.items():
                if not _same(own, found[first]):
                    raise RegcvError(
                        f"{first!r} and {name!r} were run with different {argument}=, but a "
                        f"comparison needs the same for all. Pass {argument}= to compare."
                    )
            if argument == "weights" and len(found) < len(earlier):
                notes.append(f"The weights of {first!r} apply to every model, in fit and in score.")
    dealt = [job.scheme for job in earlier.values()]
    if default and dealt and all(_same(other, dealt[0]) for other in dealt):
        scheme = dealt[0]
    return {"scheme": given.pop("cv") or scheme, **given}, notes


def _own(job: Job, argument: str) -> Any:
    """A job's argument. A scheme that only deals the rows at random says nothing of the data."""
    if argument != "cv":
        return getattr(job, argument)
    scheme = job.scheme
    ordered = isinstance(scheme, KFold) and not scheme.shuffle
    return scheme if scheme.keys() or ordered or isinstance(scheme, GivenSplits) else None


def _same(a: Any, b: Any) -> bool:
    if a is b:
        return True
    if isinstance(a, Scheme) or hasattr(a, "get_n_splits"):
        return type(a) is type(b) and _same([*vars(a).values()], [*vars(b).values()])
    if isinstance(a, list | tuple) and isinstance(b, list | tuple):
        return len(a) == len(b) and all(map(_same, a, b))
    if isinstance(a, pd.Series) and isinstance(b, pd.Series) and not a.index.equals(b.index):
        return False
    return pd.Series(np.ravel(a)).equals(pd.Series(np.ravel(b)))


def reserved_columns(settings: Mapping[str, Any], earlier: Iterable[Job]) -> list[Any]:
    """The arguments whose columns ``.`` leaves out: any model's weights, groups, time or folds."""
    return [
        value
        for source in (settings, *map(vars, earlier))
        for value in (source["weights"], source["groups"], *source["scheme"].keys().values())
    ]
