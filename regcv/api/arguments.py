"""Checks that turn a call's arguments into a Job."""

import inspect
import secrets
from collections import ChainMap
from collections.abc import Callable, Collection, Iterator, Mapping
from copy import copy
from dataclasses import replace
from numbers import Integral
from typing import Any, Literal

import numpy as np
from pandas.api.types import is_list_like

from regcv.api.families import FAMILIES
from regcv.api.from_statsmodels import StatsmodelsModel, from_statsmodels, is_statsmodels
from regcv.data.source import snapshot
from regcv.errors import RegcvError, warn
from regcv.families.family import Family
from regcv.formula import Formula, column_labels, index_labels, reserved_columns
from regcv.model.method import Method
from regcv.results import result_of
from regcv.splits import Scheme, as_scheme
from regcv.validate.job import Call, Job, column_names
from regcv.validate.validation import validate

Seed = int | np.random.Generator | None
Engine = Literal["fast", "statsmodels"]

MAX_ABSORBED = 8  # factors; every pair of them is cross-tabulated


def callers_scope() -> Mapping[str, Any]:
    """The variables of the nearest frame outside this package."""
    frame = inspect.currentframe()
    while frame is not None and frame.f_globals.get("__package__") == __package__:
        frame = frame.f_back
    return {} if frame is None else ChainMap(frame.f_locals, frame.f_globals)


def one_of(name: str, value: object, choices: Collection[object]) -> None:
    if not isinstance(value, str | int | np.bool_ | None) or value not in choices:
        raise RegcvError(f"{name} must be {' or '.join(map(repr, choices))}, not {value!r}.")


def fixed_seed(seed: Seed) -> int:
    """An integer that can be recorded, and that reproduces the splits."""
    if seed is None:
        return secrets.randbits(32)
    if isinstance(seed, np.random.Generator):
        return int(seed.integers(2**32))
    if isinstance(seed, bool) or not isinstance(seed, Integral) or seed < 0:
        raise RegcvError(
            f"seed must be a whole number from 0, a numpy Generator or None, not {seed!r}."
        )
    return int(seed)


def checked_scheme(cv: Any, table: Any) -> Scheme:
    scheme = as_scheme(cv)
    if (
        isinstance(cv, str)
        and scheme.keys()
        and cv not in [*column_labels(table), *index_labels(table)]
    ):
        raise RegcvError(
            f'cv={cv!r} is neither "loo" nor a column of the data. Give a number of folds, "loo", '
            "or the name of a column of fold labels."
        )
    return scheme


def several(name: str, given: Any, table: Any, most: int) -> tuple[Any, ...]:
    """An argument that takes one column or a list of them, each a name or one value a row."""
    if not isinstance(given, list | tuple):
        return () if given is None else (copy(given),)
    names = {*column_labels(table), *index_labels(table)}
    a_column = [is_list_like(v) or v in names or isinstance(v, str) for v in given[: most + 1]]
    if (len(given) > most and len(given) == len(table)) or not all(a_column):
        return (copy(given),)
    if len(given) > most:
        raise RegcvError(f"{name} takes at most {most} columns, but {len(given)} were given.")
    if len(set(named := column_names(*given))) < len(named):
        raise RegcvError(f"{name}={list(given)!r} names a column twice. Name each once.")
    return tuple(map(copy, given))


def shared_settings(arguments: Mapping[str, Any], table: Any) -> dict[str, Any]:
    """The fields of a Job from the arguments that mean the same in every call."""
    one_of("progress", arguments["progress"], (True, False))
    one_of("within", within := arguments.get("within", False), (True, False))
    # Copies, since the user may change an array after the call.
    settings = {name: copy(arguments.get(name)) for name in ("weights", "counts", "groups")}
    settings["absorb"] = several("absorb", arguments.get("absorb"), table, MAX_ABSORBED)
    settings["cluster"] = several("cluster", arguments.get("cluster"), table, 2)
    seed, progress = fixed_seed(arguments["seed"]), arguments["progress"]
    return settings | {"table": table, "within": bool(within), "seed": seed, "progress": progress}


def parsed(
    text: str, table: Any, scheme: Scheme, *keys: Any, scope: Mapping[str, Any] | None = None
) -> Formula:
    """A formula whose dot leaves out the scheme's columns and those of `keys`."""
    roles = scheme.keys()
    reserved = reserved_columns(table, *keys, *roles.values())
    columns, index = column_labels(table), index_labels(table)
    return Formula.parse(
        text,
        columns,
        callers_scope() if scope is None else scope,
        reserved,
        index=index,
        time=roles.get("time"),
    )


def recorded(function: Callable[..., Any], arguments: Mapping[str, Any], seed: int) -> Call:
    """The arguments that differ from their defaults, which is all that a report needs to repeat."""
    defaults = function.__kwdefaults__ or {}

    def is_default(name: str, value: Any) -> bool:
        default = defaults.get(name, inspect.Parameter.empty)
        return type(value) is type(default) and value == default

    given = {n: v for n, v in arguments.items() if n != "data" and not is_default(n, v)}
    kept = {n: v if isinstance(v, Iterator) else copy(v) for n, v in given.items()}
    return Call(function.__name__, kept | {"seed": seed})


def job(function: Callable[..., Any], arguments: Mapping[str, Any], method: Method) -> Job:
    """The job for a call of `function`, given all its `arguments` by name."""
    one_of("engine", method.engine, ("fast", "statsmodels"))
    scope = None
    notes: tuple[str, ...] = ()
    if is_statsmodels(arguments["formula"]):
        fitted = from_statsmodels(arguments["formula"])
        method = replace(method, family=_family_of(fitted, function.__name__, method.family))
        notes = fitted.notes if arguments["cluster"] is None else ()
        arguments, scope = _with_own_data(arguments, fitted), fitted.scope
    elif arguments["data"] is None:
        raise RegcvError('A formula needs data, as in cv_ols("y ~ x", data).')
    table = snapshot(arguments["data"])
    scheme, settings = checked_scheme(arguments["cv"], table), shared_settings(arguments, table)
    keys = [settings[name] for name in ("weights", "counts", "groups")]
    formula = parsed(
        arguments["formula"],
        table,
        scheme,
        *keys,
        *settings["absorb"],
        *settings["cluster"],
        scope=scope,
    )
    for name in column_names(*settings["absorb"]):
        if formula.columns.get(formula.response) == name:
            raise RegcvError(f"absorb={name!r} is the response itself. Name the column of units.")
    if settings["within"] and not settings["absorb"]:
        raise RegcvError(
            "within=True scores deviations within absorbed levels, so it needs absorb=. Name the "
            "column of units there, or drop within=."
        )
    call = recorded(function, arguments, settings["seed"])
    return Job(formula, method=method, scheme=scheme, call=call, notes=notes, **settings)


def statsmodels_job(result: Any) -> Job:
    """The job that cross-validates a fitted statsmodels model on its own data, in ten folds."""
    fitted, scheme = from_statsmodels(result), as_scheme(10)
    keys = fitted.weights, fitted.counts
    formula = parsed(fitted.formula, fitted.data, scheme, *keys, scope=fitted.scope)
    table, method = snapshot(fitted.data), Method(FAMILIES[fitted.family])
    return Job(formula, table, method, scheme, *keys, cluster=fitted.cluster, notes=fitted.notes)


def _family_of(fitted: StatsmodelsModel, function: str, asked: Family) -> Family:
    """A statsmodels model's own family, if `function` is the call for that kind of response."""
    own = FAMILIES[fitted.family]
    if own.loss_name != asked.loss_name:
        raise RegcvError(
            f"The statsmodels result is a fit by {own.name}, which {function} does not do. Pass it "
            f"to {own.call}, or give {function} a formula and data."
        )
    return own


def _with_own_data(arguments: Mapping[str, Any], fitted: StatsmodelsModel) -> dict[str, Any]:
    """A call's arguments, with what a fitted model brings along."""
    if arguments["data"] is not None:
        raise RegcvError(
            "A statsmodels result brings its own data. Leave data out and name the other "
            "arguments, as in cv=5, or pass a formula in place of the result."
        )
    own = {"formula": fitted.formula, "data": fitted.data}
    for name, value in (("weights", fitted.weights), ("counts", fitted.counts)):
        if value is not None and arguments[name] is not None:
            raise RegcvError(f"The statsmodels result has its own {name}. Drop {name}=.")
        own |= {} if value is None else {name: value}
    if fitted.cluster and arguments["cluster"] is None:
        own["cluster"] = fitted.cluster[0] if len(fitted.cluster) == 1 else list(fitted.cluster)
    return {**arguments, **own}


def run(job: Job) -> Any:
    """Carry out a job, and raise the result's notes as warnings."""
    data = job.data()
    result = result_of(validate(job, data, job.splits(data)))
    warn(result.notes)
    return result
