"""Checks that turn a call's arguments into a Job."""

import inspect
import secrets
from collections import ChainMap
from collections.abc import Collection, Iterable, Mapping
from copy import copy
from dataclasses import replace
from numbers import Integral, Real
from typing import Any, Literal

import numpy as np

from regcv.errors import RegcvError
from regcv.formula import Formula, as_frame
from regcv.formula.frames import is_partitioned
from regcv.model.method import Method, Tuning
from regcv.splits import Scheme, as_scheme
from regcv.splits.scheme import whole_number
from regcv.validate.job import Job, column_names

Seed = int | np.random.Generator | None
Engine = Literal["fast", "statsmodels"]
Rule = Literal["min", "1se"]

MAX_ALPHAS = 10_000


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


def checked_scheme(cv: Any, frame: Any) -> Scheme:
    scheme = as_scheme(cv)
    if (
        isinstance(cv, str)
        and scheme.keys()
        and cv not in [*frame.columns, *getattr(frame, "_meta", frame).index.names]
    ):
        raise RegcvError(
            f'cv={cv!r} is neither "loo" nor a column of the data. Give a number of folds, "loo", '
            "or the name of a column of fold labels."
        )
    return scheme


def job(
    formula: str,
    data: Any,
    cv: Any,
    method: Method,
    weights: Any,
    groups: Any,
    absorb: Any,
    seed: Seed,
    progress: bool,
) -> Job:
    one_of("engine", method.engine, ("fast", "statsmodels"))
    one_of("progress", progress, (True, False))
    frame = data.copy() if is_partitioned(data) else as_frame(data)
    scheme = checked_scheme(cv, frame)
    reserved = column_names(weights, groups, absorb, *scheme.keys().values())
    parsed = Formula.parse(formula, frame.columns, callers_scope(), reserved)
    if isinstance(absorb, str) and parsed.columns.get(parsed.response) == absorb:
        raise RegcvError(f"absorb={absorb!r} is the response itself. Name the column of units.")
    weights, groups, absorb = copy(weights), copy(groups), copy(absorb)  # the user may change them
    return Job(parsed, frame, method, scheme, weights, groups, absorb, fixed_seed(seed), progress)


def tuning(
    l1_ratio: Any,
    alphas: Any,
    rule: str,
    unpenalized: Iterable[str],
    penalty_weights: Mapping[str, float] | None,
    standardize: bool,
    post: bool = False,
    adaptive: bool = False,
) -> Tuning:
    one_of("rule", rule, ("min", "1se"))
    for name, flag in (("standardize", standardize), ("post", post), ("adaptive", adaptive)):
        one_of(name, flag, (True, False))
    ratios = tuple(dict.fromkeys(_numbers("l1_ratio", l1_ratio, "from 0 to 1", 1).tolist()))
    if post and 0 in ratios:
        raise RegcvError(
            "post=True refits the selected columns, but ridge (l1_ratio=0) selects them all. "
            "Use a positive l1_ratio, or drop post=."
        )
    weights = _multipliers(unpenalized, {} if penalty_weights is None else penalty_weights)
    settings = Tuning(0, ratios, rule, weights, bool(standardize), bool(post), bool(adaptive))
    if isinstance(alphas, Integral):
        whole_number("alphas, as a grid size (write one penalty as [0.1]),", alphas, 2, MAX_ALPHAS)
        return replace(settings, alphas=int(alphas))
    given = np.unique(_numbers("alphas", alphas, "finite and not negative"))[::-1].copy()
    whole_number("The number of alphas", len(given), 1, MAX_ALPHAS)
    return replace(settings, alphas=given)


def _numbers(name: str, values: Any, limits: str, most: float = np.inf) -> Any:
    """One number or several, from 0 to `most`, as an array."""
    listed = (
        list(values) if isinstance(values, Iterable) and not isinstance(values, str) else [values]
    )
    if not listed:
        raise RegcvError(f"{name} is empty. Give at least one number.")
    for value in listed:
        valid = isinstance(value, Real) and not isinstance(value, bool)
        if not (valid and 0 <= value <= most and np.isfinite(value)):
            raise RegcvError(f"{name} must be numbers that are {limits}, but it has {value!s}.")
    return np.array(listed, float)


def _multipliers(unpenalized: Any, penalty_weights: Any) -> dict[str, float]:
    names = [unpenalized] if isinstance(unpenalized, str) else unpenalized
    names = [] if names is None else list(names) if isinstance(names, Iterable) else [names]
    if not hasattr(penalty_weights, "items"):
        raise RegcvError(
            'penalty_weights must map term names to multipliers, such as {"x1": 2.0}, '
            f"not be a {type(penalty_weights).__name__}."
        )
    weights = {
        term: float(_numbers(f"penalty_weights[{term!r}]", [value], "finite and not negative")[0])
        for term, value in penalty_weights.items()
    }
    for name in [*names, *weights]:
        if not isinstance(name, str):
            raise RegcvError(f"Name terms as the formula does, in strings: {name!r} is not one.")
        if name in names and weights.get(name):
            raise RegcvError(
                f"{name!r} is in both unpenalized and penalty_weights. Keep it in one."
            )
    return weights | dict.fromkeys(names, 0.0)
