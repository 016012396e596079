"""The calls for a numeric response."""

from collections.abc import Iterable, Mapping
from typing import Any, cast

from regcv.api.arguments import Engine, Rule, Seed, job, tuning
from regcv.families.gaussian import GAUSSIAN
from regcv.model.method import Method
from regcv.results import PenalizedResult, RegressionResult, result_of


def cv_ols(
    formula: str,
    data: Any,
    cv: Any = 10,
    *,
    weights: Any = None,
    groups: Any = None,
    absorb: Any = None,
    seed: Seed = 0,
    engine: Engine = "fast",
    progress: bool = True,
) -> RegressionResult:
    """Cross-validate a least-squares regression.

    Parameters
    ----------
    formula : str
        A patsy formula, in which ``.`` stands for every column not otherwise used. Names come
        from `data`, then from the caller's scope; ``np`` and ``poly`` are always known.
    data : DataFrame
        pandas, Polars or Dask; or an Arrow table, or a dict of columns. It is never changed.
        Rows with a missing value in a variable that is used are dropped and counted.
    cv : int, "loo", scheme, fold labels, splitter or list of (train, test)
        A number of shuffled folds; leave-one-out; ``KFold``, ``Holdout``, ``LeavePOut`` or
        ``Rolling``; a column name or one label a row; a scikit-learn splitter; or row positions.
        Labels and positions refer to `data` as passed.
    weights : column name or one value a row, optional
        They weight the fit and the scores. Their scale does not matter.
    groups : column name or one value a row, optional
        A group is never split between training and validation.
    absorb : column name, optional
        A factor whose fixed effects are fitted without building its dummies.
    seed : int, numpy.random.Generator or None
        The same seed gives the same splits. ``result.seed`` records it.
    engine : {"fast", "statsmodels"}
        "statsmodels" refits every split with statsmodels, and gives the same numbers slowly.
    progress : bool
        Whether a long call shows a progress bar on a terminal or in a notebook.

    Examples
    --------
    >>> from statsmodels.datasets import engel
    >>> result = cv_ols("foodexp ~ income", engel.load_pandas().data, cv="loo")
    >>> round(result.rmse, 1)
    123.0
    """
    call = job(formula, data, cv, Method(GAUSSIAN, engine), weights, groups, absorb, seed, progress)
    return cast(RegressionResult, result_of(call))


def cv_elastic_net(
    formula: str,
    data: Any,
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
    weights: Any = None,
    groups: Any = None,
    absorb: Any = None,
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
    rule : {"min", "1se"}
        Take the penalty with the least error, or the largest within one standard error of it.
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

    Examples
    --------
    >>> from statsmodels.datasets import statecrime
    >>> data = statecrime.load_pandas().data
    >>> result = cv_elastic_net("murder ~ .", data, l1_ratio=[0.2, 0.8])
    >>> result.l1_ratio in (0.2, 0.8)
    True
    """
    how = tuning(l1_ratio, alphas, rule, unpenalized, penalty_weights, standardize, post, adaptive)
    method = Method(GAUSSIAN, engine, how)
    call = job(formula, data, cv, method, weights, groups, absorb, seed, progress)
    return cast(PenalizedResult, result_of(call))


def cv_lasso(
    formula: str,
    data: Any,
    cv: Any = 10,
    *,
    alphas: int | Iterable[float] = 100,
    rule: Rule = "min",
    unpenalized: Iterable[str] = (),
    penalty_weights: Mapping[str, float] | None = None,
    standardize: bool = True,
    post: bool = False,
    adaptive: bool = False,
    weights: Any = None,
    groups: Any = None,
    absorb: Any = None,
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
    return cv_elastic_net(**locals(), l1_ratio=1.0)


def cv_ridge(
    formula: str,
    data: Any,
    cv: Any = 10,
    *,
    alphas: int | Iterable[float] = 100,
    rule: Rule = "min",
    unpenalized: Iterable[str] = (),
    penalty_weights: Mapping[str, float] | None = None,
    standardize: bool = True,
    weights: Any = None,
    groups: Any = None,
    absorb: Any = None,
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
    return cv_elastic_net(**locals(), l1_ratio=0.0)
