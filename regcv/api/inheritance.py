"""What a comparison takes over from the earlier results in it.

Weights, counts, groups and a scheme such as Rolling are facts about the data, not about one model.
To lose them by leaving an argument out would change the question or leak, so they carry over to all
models. Absorbed factors and clusters belong to a model, which keeps its own.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from regcv.errors import RegcvError
from regcv.formula.frames import aligned, is_partitioned
from regcv.splits import KFold, Scheme
from regcv.splits.given import GivenSplits
from regcv.validate.job import Job, column_names

# The arguments that are the same for all models, with their fields in a Job.
SHARED = {"weights": "weights", "counts": "counts", "groups": "groups", "cv": "scheme"}
PER_MODEL = ("absorb", "cluster")


class _Default(int):
    """A number that can be told from the same number given by the user."""


TEN_FOLDS = _Default(10)


def inherited(
    earlier: Mapping[Hashable, Job], given: Mapping[str, Any], default_scheme: bool
) -> tuple[dict[str, Any], dict[Hashable, Job], list[str]]:
    """The fields of a Job for a formula, the earlier jobs on the new data, and notes.

    `given` has those fields as they were passed to compare.
    """
    passed = {name for name in ("weights", "counts", "groups") if given[name] is not None}
    passed |= {name for name in PER_MODEL if given[name]} | (set() if default_scheme else {"cv"})
    earlier = {
        name: _following_rows(name, j, given["table"], passed) for name, j in earlier.items()
    }
    settings, notes = dict(given), []
    for argument in (*SHARED, *PER_MODEL):
        field = SHARED.get(argument, argument)
        found = {name: _own(job, argument) for name, job in earlier.items()}
        found = {name: own for name, own in found.items() if own is not None}
        if argument in passed:
            notes += [
                f"{name!r} had its own {argument}=, which the one given to compare replaces."
                for name, own in found.items()
                if not _same(own, given[field])
            ]
        elif found and argument != "absorb":
            first, settings[field] = next(iter(found.items()))
            for name, own in found.items():
                if argument in SHARED and not _same(own, found[first]):
                    raise RegcvError(
                        f"{first!r} and {name!r} were run with different {argument}=, but a "
                        f"comparison needs the same for all. Pass {argument}= to compare."
                    )
            if argument in ("weights", "counts") and len(found) < len(earlier):
                notes.append(
                    f"The {argument} of {first!r} apply to every model, in fit and in score."
                )
    schemes = [job.scheme for job in earlier.values()]
    if default_scheme and schemes and all(_same(other, schemes[0]) for other in schemes):
        settings["scheme"] = schemes[0]
    settings["within"] |= any(job.within for job in earlier.values())

    def moved(job: Job) -> Job:
        kept = {name: own for name in set(PER_MODEL) - passed if (own := getattr(job, name))}
        kept |= {"notes": ()} if "cluster" in passed else {}  # they are about its standard errors
        return replace(job, **settings | kept, keep=None)

    return settings, {name: moved(job) for name, job in earlier.items()}, notes


def check_absorbed(jobs: Mapping[Hashable, Job]) -> None:
    """Refuse an absorb= or within= that some model's own call would not take.

    Deviations within levels can be compared only if the levels are the same for all models.
    """
    (first, job), *_ = jobs.items()
    for name, other in jobs.items():
        family = other.method.family
        if other.absorb and np.isfinite(family.mean_range[1]):
            raise RegcvError(
                f"absorb= is not for a yes/no response or a proportion, which {name!r} fits by "
                f"{family.name}. Put C(column) in the formulas instead."
            )
        if job.within and not family.least_squares:
            raise RegcvError(
                f"within=True is for least squares, and {name!r} is fitted by {family.name}. "
                "Drop within=, or compare that model separately."
            )
        if job.within and not (other.absorb and _same(other.absorb, job.absorb)):
            cause = f"{name!r} absorbs nothing"
            if other.absorb:
                cause = f"{first!r} and {name!r} absorb different factors"
            raise RegcvError(
                f"within=True scores deviations within absorbed levels, but {cause}. Pass absorb= "
                "to compare, so that all models have the same levels."
            )


def _following_rows(name: Hashable, job: Job, table: Any, replaced: set[str]) -> Job:
    """An earlier job whose row-by-row arguments are in the order of another table's rows.

    The `replaced` arguments are left alone. A row is known by its index label, and is trusted to be
    the same row only if it still has the same values.
    """
    values = {a: getattr(job, a) for a in ("weights", "counts", "groups", *PER_MODEL)}
    values["cv"] = tuple(job.scheme.keys().values())
    by_row = [
        argument
        for argument, value in values.items()
        if argument not in replaced
        and any(map(_is_by_row, value if argument in ("cv", *PER_MODEL) else [value]))
    ]
    if isinstance(job.scheme, GivenSplits) and not job.scheme.is_splitter and "cv" not in replaced:
        by_row.append("cv")
    if not by_row or is_partitioned(job.table):
        return job
    old, new = job.frame, replace(job, table=table).frame
    columns = old.columns.intersection(new.columns)
    old, new = old[columns], new[columns]
    if old.equals(new):
        return job
    traceable = old.index.is_unique and new.index.is_unique and new.index.isin(old.index).all()
    if "cv" in by_row or not (traceable and old.loc[new.index].equals(new)):
        argument = "cv" if "cv" in by_row else by_row[0]
        raise RegcvError(
            f"{name!r} was given {argument}= row by row, and the rows passed to compare are not "
            f"the same ones in the same order. Pass {argument}= to compare."
        )

    def reordered(value: Any) -> Any:
        return aligned("", value, old.index).loc[new.index] if _is_by_row(value) else value

    changes: dict[str, Any] = {
        a: tuple(map(reordered, values[a])) if a in PER_MODEL else reordered(values[a])
        for a in by_row
    }
    return replace(job, **changes)


def _is_by_row(value: Any) -> bool:
    return value is not None and not column_names(value)


def _own(job: Job, argument: str) -> Any:
    """A job's argument, or None. A scheme that splits at random says nothing about the data."""
    if argument in PER_MODEL:
        return getattr(job, argument) or None
    if argument != "cv":
        return getattr(job, argument)
    scheme = job.scheme
    ordered = isinstance(scheme, KFold) and not scheme.shuffle
    return scheme if scheme.keys() or ordered or isinstance(scheme, GivenSplits) else None


def _same(a: Any, b: Any) -> bool:
    """Whether two arguments, which may be names, arrays or schemes, are equal."""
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
    """The arguments whose columns ``.`` leaves out of a formula that has these `settings`."""
    return list(settings["absorb"]) + [
        value
        for fields in (settings, *map(vars, earlier))
        for value in (
            *(fields[name] for name in ("weights", "counts", "groups")),
            *fields["cluster"],
            *fields["scheme"].keys().values(),
        )
    ]
