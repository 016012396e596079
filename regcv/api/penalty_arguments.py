"""Checks on the arguments that describe a penalty."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from numbers import Integral, Real
from typing import Any, Literal

import numpy as np

from regcv.api.arguments import one_of
from regcv.errors import RegcvError
from regcv.model.method import Tuning
from regcv.model.selectors import SELECTORS
from regcv.splits.scheme import whole_number

Rule = Literal["min", "1se"]

MAX_ALPHAS = 10_000


def tuning(arguments: Mapping[str, Any], l1_ratio: Any) -> Tuning:
    """The penalty arguments among a call's `arguments`, checked."""
    alphas, rule, standardize = (arguments[name] for name in ("alphas", "rule", "standardize"))
    post, adaptive = arguments.get("post", False), arguments.get("adaptive", False)
    unpenalized, penalty_weights = arguments["unpenalized"], arguments["penalty_weights"]
    one_of("rule", rule, SELECTORS)
    for name, flag in (("standardize", standardize), ("post", post), ("adaptive", adaptive)):
        one_of(name, flag, (True, False))
    ratios = tuple(dict.fromkeys(_numbers("l1_ratio", l1_ratio, "from 0 to 1", 1).tolist()))
    if post and 0 in ratios:
        raise RegcvError(
            "post=True refits the selected columns, but ridge (l1_ratio=0) selects them all. "
            "Use a positive l1_ratio, or drop post=."
        )
    weights = _multipliers(unpenalized, {} if penalty_weights is None else penalty_weights)
    settings = Tuning(
        0, ratios, SELECTORS[rule], weights, bool(standardize), bool(post), bool(adaptive)
    )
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
