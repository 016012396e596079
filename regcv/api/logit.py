"""The call for a yes/no response."""

from collections.abc import Iterable, Mapping
from numbers import Real
from typing import Any, overload

from regcv.api.arguments import Engine, Seed, job, one_of, run
from regcv.api.families import LINKS
from regcv.api.penalty_arguments import PenaltyName, Rule, optional_tuning
from regcv.errors import RegcvError
from regcv.model.method import Method
from regcv.results import BinaryResult, PenalizedBinaryResult


@overload
def cv_logit(
    formula: Any, data: Any = ..., cv: Any = ..., *, penalty: PenaltyName, **options: Any
) -> PenalizedBinaryResult: ...
@overload
def cv_logit(
    formula: Any, data: Any = ..., cv: Any = ..., *, penalty: None = ..., **options: Any
) -> BinaryResult: ...
def cv_logit(  # type: ignore[misc]
    formula: Any,
    data: Any = None,
    cv: Any = 10,
    *,
    link: str = "logit",
    positive: object = None,
    threshold: float = 0.5,
    penalty: PenaltyName | None = None,
    l1_ratio: float | Iterable[float] | None = None,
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
    cluster: Any = None,
    seed: Seed = 0,
    engine: Engine = "fast",
    progress: bool = True,
) -> BinaryResult:
    """Cross-validate a logit or probit, with or without a penalty.

    Random folds are stratified by the response, and a penalty is tuned on log loss. Arguments not
    listed here are as in ``cv_ols`` and ``cv_elastic_net``; `cv` may also be ``LeavePairOut()``.

    Parameters
    ----------
    link : {"logit", "probit"}
    positive : optional
        The value of the response that counts as a yes. ``result.positive`` names the one used.
    threshold : float
        A row is called positive when its probability is above this.
    penalty : {None, "ridge", "lasso", "elastic_net"}
        The penalty is added to the negative log-likelihood over n.

    Examples
    --------
    >>> from statsmodels.datasets import anes96
    >>> result = cv_logit("vote ~ PID + selfLR + age", anes96.load_pandas().data)
    >>> round(result.auc, 2)
    0.95
    """
    arguments = dict(locals())
    one_of("link", link, LINKS)
    if not (isinstance(threshold, Real) and 0 < threshold < 1):
        raise RegcvError(f"threshold must be a probability between 0 and 1, not {threshold!r}.")
    if absorb is not None:
        raise RegcvError(
            "cv_logit has no absorb=. Put C(column) in the formula instead. For a linear "
            'probability model use cv_ols, and for a count or a rate cv_glm with family="poisson": '
            "both take absorb=."
        )
    method = Method(LINKS[link], engine, optional_tuning(arguments), positive, float(threshold))
    return run(job(cv_logit, arguments, method))
