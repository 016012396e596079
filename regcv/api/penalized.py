"""The calls for penalised least squares."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from regcv.api.arguments import Engine, Seed, job, run
from regcv.api.penalty_arguments import Rule, tuning
from regcv.families.gaussian import GAUSSIAN
from regcv.model.method import Method
from regcv.results import PenalizedResult


def cv_elastic_net(
    formula: Any,
    data: Any = None,
    cv: Any = 10,
    *,
    l1_ratio: float | Iterable[float] = 0.5,
    alphas: int | Iterable[float] = 100,
    rule: Rule = "min",
    unpenalized: Iterable[str] = (),
    penalty_weights: Mapping[str, float] | None = None,
    standardize: bool = True,
    post: bool = False,
    adaptive: bool = False,
    by_term: bool = False,
    weights: Any = None,
    counts: Any = None,
    groups: Any = None,
    absorb: Any = None,
    within: bool = False,
    cluster: Any = None,
    seed: Seed = 0,
    engine: Engine = "fast",
    progress: bool = True,
) -> PenalizedResult:
    """Choose an elastic-net penalty by cross-validation.

    With b the coefficients of columns standardised in each training set, the fit minimises
    ``RSS / (2n) + alpha * sum(v * (l1_ratio * |b| + (1 - l1_ratio) * b**2 / 2))``.
    The intercept and absorbed effects are free. Arguments not listed here are as in ``cv_ols``.

    Parameters
    ----------
    l1_ratio : float or list of float
        From 0 (ridge) to 1 (lasso). A list is searched on the same splits.
    alphas : int or list of float
        The size of the default grid, which grows if the minimum is at its end; or the penalties.
    rule : {"min", "1se", "aic", "aicc", "bic", "ebic", "plugin"} or Plugin
        "min" takes the penalty with the least CV error, and "1se" the largest within one standard
        error of it. The information criteria and the lasso's plug-in penalty choose from the
        training rows alone, inside every split, so their CV error is not optimistic.
    unpenalized : list of str
        Terms that always stay in. A term's name covers all its columns.
    penalty_weights : dict, optional
        The multiplier v for each named term; 1 for the others. They are not rescaled.
    standardize : bool
        If False, b is in the columns' own units.
    post : bool
        Refit OLS on the selected columns, inside every split.
    adaptive : bool
        Divide v by the size of a first-stage coefficient, inside every split.
    by_term : bool
        The group lasso: a factor or a spline enters whole or not at all, whatever its contrasts.

    Examples
    --------
    >>> from statsmodels.datasets import statecrime
    >>> data = statecrime.load_pandas().data
    >>> result = cv_elastic_net("murder ~ .", data, l1_ratio=[0.2, 0.8])
    >>> result.l1_ratio in (0.2, 0.8)
    True
    """
    return _penalized(cv_elastic_net, locals(), l1_ratio)


def cv_lasso(
    formula: Any,
    data: Any = None,
    cv: Any = 10,
    *,
    alphas: int | Iterable[float] = 100,
    rule: Rule = "min",
    unpenalized: Iterable[str] = (),
    penalty_weights: Mapping[str, float] | None = None,
    standardize: bool = True,
    post: bool = False,
    adaptive: bool = False,
    by_term: bool = False,
    weights: Any = None,
    counts: Any = None,
    groups: Any = None,
    absorb: Any = None,
    within: bool = False,
    cluster: Any = None,
    seed: Seed = 0,
    engine: Engine = "fast",
    progress: bool = True,
) -> PenalizedResult:
    """Choose a lasso penalty by cross-validation: ``cv_elastic_net`` with ``l1_ratio=1``.

    Examples
    --------
    >>> from statsmodels.datasets import anes96
    >>> data = anes96.load_pandas().data
    >>> cv_lasso("selfLR ~ PID + age + popul", data, unpenalized=["age"], rule="1se").selected
    ['PID', 'age']
    """
    return _penalized(cv_lasso, locals(), 1.0)


def cv_ridge(
    formula: Any,
    data: Any = None,
    cv: Any = 10,
    *,
    alphas: int | Iterable[float] = 100,
    rule: Rule = "min",
    unpenalized: Iterable[str] = (),
    penalty_weights: Mapping[str, float] | None = None,
    standardize: bool = True,
    weights: Any = None,
    counts: Any = None,
    groups: Any = None,
    absorb: Any = None,
    within: bool = False,
    cluster: Any = None,
    seed: Seed = 0,
    engine: Engine = "fast",
    progress: bool = True,
) -> PenalizedResult:
    """Choose a ridge penalty by cross-validation: ``cv_elastic_net`` with ``l1_ratio=0``.

    Examples
    --------
    >>> from statsmodels.datasets import statecrime
    >>> result = cv_ridge("murder ~ .", statecrime.load_pandas().data, cv="loo")
    >>> result.alpha_min < result.alpha_1se
    True
    """
    return _penalized(cv_ridge, locals(), 0.0)


def _penalized(function: Callable[..., Any], arguments: dict[str, Any], l1_ratio: Any) -> Any:
    method = Method(GAUSSIAN, arguments["engine"], tuning(arguments, l1_ratio))
    return run(job(function, arguments, method))
