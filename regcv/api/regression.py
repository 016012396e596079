"""The call for ordinary least squares."""

from typing import Any

from regcv.api.arguments import Engine, Seed, job, run
from regcv.families.gaussian import GAUSSIAN
from regcv.model.method import Method
from regcv.results import RegressionResult


def cv_ols(
    formula: Any,
    data: Any = None,
    cv: Any = 10,
    *,
    weights: Any = None,
    counts: Any = None,
    groups: Any = None,
    absorb: Any = None,
    within: bool = False,
    cluster: Any = None,
    seed: Seed = 0,
    engine: Engine = "fast",
    progress: bool = True,
) -> RegressionResult:
    """Cross-validate a least-squares regression.

    Parameters
    ----------
    formula : str or statsmodels result
        A patsy formula, in which ``.`` stands for every column not otherwise used. Names come
        from `data`, then from the caller's scope; ``np`` and ``poly`` are always known. A
        statsmodels model that was fitted from a formula brings its own data and weights.
    data : DataFrame
        pandas, Polars or Dask; or an Arrow table, or a dict of columns. It is never changed.
        Rows with a missing value in a variable that is used are dropped and counted.
    cv : int, "loo", splitting scheme, fold labels, splitter or list of (train, test)
        A number of shuffled folds; leave-one-out; ``KFold``, ``Holdout``, ``LeavePOut`` or
        ``Rolling``; a column name or one label a row; a scikit-learn splitter; or row positions.
        Labels and positions refer to `data` as passed.
    weights : column name or one value a row, optional
        They weight the fit and the scores. Their scale does not matter.
    counts : column name or one value a row, optional
        Frequency weights: a row stands for that many observations, which may fall in different
        folds. The result is that of the call on the repeated rows.
    groups : column name or one value a row, optional
        A group is never split between training and validation.
    absorb : column name or list of them, optional
        Factors whose fixed effects are fitted without building their dummies. ``"a:b"`` stands
        for the cells of two columns.
    within : bool
        With `absorb`, score each validation row's deviation from the mean error of its level.
        The splits must hold out whole levels, as `groups` on the same column makes them do. This
        asks how well the slopes carry over to new units.
    cluster : column name or list of two, optional
        Clusters for the coefficients' standard errors. They do not change the folds.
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
    return run(job(cv_ols, locals(), Method(GAUSSIAN, engine)))
