"""Checks on the arguments that describe a penalty."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from numbers import Integral, Real
from typing import Any, Literal

import numpy as np

from regcv.api.arguments import one_of
from regcv.errors import RegcvError
from regcv.model.method import Tuning
from regcv.model.selectors import Plugin, selector_of
from regcv.splits.scheme import whole_number

Rule = Literal["min", "1se", "aic", "aicc", "bic", "ebic", "plugin"] | Plugin
PenaltyName = Literal["ridge", "lasso", "elastic_net"]

MAX_ALPHAS = 10_000


def tuning(arguments: Mapping[str, Any], l1_ratio: Any) -> Tuning:
    """The penalty arguments among a call's `arguments`, checked."""
    alphas, rule, standardize = (arguments[name] for name in ("alphas", "rule", "standardize"))
    flags = {name: arguments.get(name, False) for name in ("post", "adaptive", "by_term")}
    unpenalized, penalty_weights = arguments["unpenalized"], arguments["penalty_weights"]
    selector = selector_of(rule)
    for name, flag in {"standardize": standardize, **flags}.items():
        one_of(name, flag, (True, False))
    post, adaptive, by_term = map(bool, flags.values())
    ratios = tuple(dict.fromkeys(_numbers("l1_ratio", l1_ratio, "from 0 to 1", 1).tolist()))
    if post and 0 in ratios:
        raise RegcvError(
            "post=True refits the selected columns, but ridge (l1_ratio=0) selects them all. "
            "Use a positive l1_ratio, or drop post=."
        )
    if by_term and 0 in ratios:
        raise RegcvError(
            "by_term=True selects whole terms, but ridge (l1_ratio=0) selects them all. Use a "
            "positive l1_ratio, or drop by_term=."
        )
    if by_term and not standardize:
        raise RegcvError(
            "by_term=True measures a term by its standard deviation, so it always standardises. "
            "Drop standardize=, and use penalty_weights= to penalise terms unequally."
        )
    if isinstance(selector, Plugin) and not isinstance(alphas, Integral):
        raise RegcvError("The plug-in rule works out its own penalty. Drop alphas=, or rule=.")
    weights = _multipliers(unpenalized, {} if penalty_weights is None else penalty_weights)
    settings = Tuning(0, ratios, selector, weights, bool(standardize), post, adaptive, by_term)
    if isinstance(alphas, Integral):
        whole_number("alphas, as a grid size (write one penalty as [0.1]),", alphas, 2, MAX_ALPHAS)
        return replace(settings, alphas=int(alphas))
    given = np.unique(_numbers("alphas", alphas, "finite and not negative"))[::-1].copy()
    whole_number("The number of alphas", len(given), 1, MAX_ALPHAS)
    return replace(settings, alphas=given)


def optional_tuning(arguments: Mapping[str, Any]) -> Tuning | None:
    """As `tuning`, for a call that names its penalty in ``penalty=`` and may have none."""
    penalty, l1_ratio = arguments["penalty"], arguments["l1_ratio"]
    one_of("penalty", penalty, (None, "ridge", "lasso", "elastic_net"))
    if l1_ratio is not None and penalty != "elastic_net":
        raise RegcvError('l1_ratio= needs penalty="elastic_net". Add that, or drop l1_ratio=.')
    ratios = {"ridge": 0.0, "lasso": 1.0}.get(penalty, 0.5 if l1_ratio is None else l1_ratio)
    how = tuning(arguments, ratios)
    if penalty is not None:
        return how
    default_grid = isinstance(how.alphas, int) and how.alphas == 100
    options = (how.weights, not how.standardize, how.post, how.adaptive, how.by_term)
    if not default_grid or how.selector.name != "min" or any(options):
        raise RegcvError(
            "alphas, rule, unpenalized, penalty_weights, standardize, post, adaptive and by_term "
            'need a penalty. Add penalty="lasso", "ridge" or "elastic_net", or drop them.'
        )
    return None


def term_names(given: Any) -> list[str]:
    """An argument that names one term, several or none."""
    names = [given] if isinstance(given, str) else given
    names = [] if names is None else list(names) if isinstance(names, Iterable) else [names]
    for name in names:
        if not isinstance(name, str):
            raise RegcvError(f"Name terms as the formula does, in strings: {name!r} is not one.")
    return names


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
    names = term_names(unpenalized)
    if not hasattr(penalty_weights, "items"):
        raise RegcvError(
            'penalty_weights must map term names to multipliers, such as {"x1": 2.0}, '
            f"not be a {type(penalty_weights).__name__}."
        )
    weights = {
        term: float(_numbers(f"penalty_weights[{term!r}]", [value], "finite and not negative")[0])
        for term, value in penalty_weights.items()
    }
    for name in term_names(weights):
        if name in names and weights.get(name):
            raise RegcvError(
                f"{name!r} is in both unpenalized and penalty_weights. Keep it in one."
            )
    return weights | dict.fromkeys(names, 0.0)
