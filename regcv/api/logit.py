"""The call for a yes/no response."""

from collections.abc import Iterable, Mapping
from numbers import Real
from typing import Any, Literal, overload

from regcv.api.arguments import Engine, Seed, job, one_of, run
from regcv.api.penalty_arguments import Rule, tuning
from regcv.errors import RegcvError
from regcv.families.logit import Logit
from regcv.families.probit import Probit
from regcv.model.method import Method
from regcv.results import BinaryResult, PenalizedBinaryResult

LINKS = {"logit": Logit(), "probit": Probit()}

PenaltyName = Literal["ridge", "lasso", "elastic_net"]


@overload
def cv_logit(
    formula: str, data: Any, cv: Any = ..., *, penalty: PenaltyName, **options: Any
) -> PenalizedBinaryResult: ...
@overload
def cv_logit(
    formula: str, data: Any, cv: Any = ..., *, penalty: None = ..., **options: Any
) -> BinaryResult: ...
def cv_logit(  # type: ignore[misc]
    formula: str,
    data: Any,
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
    one_of("penalty", penalty, (None, "ridge", "lasso", "elastic_net"))
    if not (isinstance(threshold, Real) and 0 < threshold < 1):
        raise RegcvError(f"threshold must be a probability between 0 and 1, not {threshold!r}.")
    if absorb is not None:
        raise RegcvError(
            "absorb= is for least squares: a logit's effects cannot be taken out by demeaning. "
            "Put C(column) in the formula instead."
        )
    if l1_ratio is not None and penalty != "elastic_net":
        raise RegcvError('l1_ratio= needs penalty="elastic_net". Add that, or drop l1_ratio=.')
    ratios = {"ridge": 0.0, "lasso": 1.0}.get(penalty or "", 0.5 if l1_ratio is None else l1_ratio)
    how = tuning(arguments, ratios)
    default_grid = isinstance(how.alphas, int) and how.alphas == 100
    asked = not default_grid or rule != "min" or how.weights or not standardize or post or adaptive
    if penalty is None and asked:
        raise RegcvError(
            "alphas, rule, unpenalized, penalty_weights, standardize, post and adaptive need a "
            'penalty. Add penalty="lasso", "ridge" or "elastic_net", or drop them.'
        )
    method = Method(LINKS[link], engine, how if penalty else None, positive, float(threshold))
    return run(job(cv_logit, arguments, method))
