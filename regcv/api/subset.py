"""The call for least squares on a chosen subset of the terms."""

from collections.abc import Iterable
from numbers import Integral
from typing import Any, Literal

from regcv.api.arguments import Seed, job, one_of, run
from regcv.api.penalty_arguments import term_names
from regcv.model.method import Method, Subsets
from regcv.model.selectors import Given, selector_of
from regcv.results import SubsetResult


def cv_subset(
    formula: Any,
    data: Any = None,
    cv: Any = 10,
    *,
    method: Literal["forward", "backward", "best"] = "forward",
    rule: Literal["min", "1se", "aic", "aicc", "bic", "ebic"] | int = "min",
    keep: Iterable[str] = (),
    weights: Any = None,
    counts: Any = None,
    groups: Any = None,
    absorb: Any = None,
    within: bool = False,
    cluster: Any = None,
    seed: Seed = 0,
    progress: bool = True,
) -> SubsetResult:
    """Choose a subset of the formula's terms for OLS, with the search repeated in every split.

    For each number of terms, the search looks for the subset with the least residual sum of
    squares on the training rows. A term enters with all its columns, and an interaction only with
    its margins. Arguments not listed here are as in ``cv_ols``.

    Parameters
    ----------
    method : {"forward", "backward", "best"}
        Add one term at a time, drop one at a time, or find the best of all subsets. "best"
        chooses among at most 40 terms. Only "forward" allows more columns than rows.
    rule : {"min", "1se", "aic", "aicc", "bic", "ebic"} or int
        How the number of terms is chosen, as in ``cv_lasso``; or that number itself.
    keep : list of str
        Terms that are always in, along with their margins.

    Examples
    --------
    >>> from statsmodels.datasets import statecrime
    >>> data = statecrime.load_pandas().data
    >>> cv_subset("murder ~ . - violent", data, method="best", rule="bic").selected_formula
    'murder ~ hs_grad + poverty + single'
    """
    arguments = dict(locals())
    one_of("method", method, ("forward", "backward", "best"))
    selector = (
        Given(rule) if isinstance(rule, Integral) else selector_of(rule, ", or else a number")
    )
    subsets = Subsets(method, selector, term_names(keep))
    result: SubsetResult = run(job(cv_subset, arguments, Method(tuning=subsets)))
    return result
