"""The call for a count, a positive amount or a proportion."""

from collections.abc import Iterable, Mapping
from typing import Any, Literal, overload

from regcv.api.arguments import Engine, Seed, job, one_of, run
from regcv.api.families import FAMILIES, GLM_FAMILIES
from regcv.api.from_statsmodels import from_statsmodels, is_statsmodels
from regcv.api.penalty_arguments import PenaltyName, Rule, optional_tuning
from regcv.errors import RegcvError
from regcv.model.method import Method
from regcv.results.glm import GLMResult, PenalizedGLMResult


@overload
def cv_glm(
    formula: Any, data: Any = ..., cv: Any = ..., *, penalty: PenaltyName, **options: Any
) -> PenalizedGLMResult: ...
@overload
def cv_glm(
    formula: Any, data: Any = ..., cv: Any = ..., *, penalty: None = ..., **options: Any
) -> GLMResult: ...
def cv_glm(  # type: ignore[misc]
    formula: Any,
    data: Any = None,
    cv: Any = 10,
    *,
    family: Literal["poisson", "gamma", "binomial"] | None = None,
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
    within: bool = False,
    cluster: Any = None,
    seed: Seed = 0,
    engine: Engine = "fast",
    progress: bool = True,
) -> GLMResult:
    """Cross-validate a Poisson, gamma or binomial regression, with or without a penalty.

    The error is the mean held-out deviance, and a penalty is tuned on it. Arguments not listed
    here are as in ``cv_ols`` and ``cv_elastic_net``. The data must fit in memory.

    Parameters
    ----------
    formula : str or statsmodels result
        An exposure goes in the formula, as ``offset(np.log(exposure))``. A statsmodels model that
        was fitted from a formula brings its own data, weights, offset and family.
    family : {"poisson", "gamma", "binomial"}
        "poisson" takes any response of zero or more, whole or not, and "gamma" any above zero.
        Both have the log link. "binomial" takes a proportion from 0 to 1, with the logit link.
    penalty : {None, "ridge", "lasso", "elastic_net"}
        The penalty is added to half the mean deviance, as in glmnet.
    weights : column name or one value a row, optional
        For "binomial", the number of trials behind each proportion.
    absorb : column name or list of them, optional
        For "poisson" and "gamma", factors whose fixed effects are fitted without their dummies.
    within : False
        Scoring within absorbed levels is only for least squares.

    Examples
    --------
    >>> from statsmodels.datasets import randhie
    >>> data = randhie.load_pandas().data
    >>> result = cv_glm("mdvis ~ lncoins + idp + physlm + disea", data, family="poisson")
    >>> round(result.deviance, 1), round(result.r2, 2)
    (4.2, 0.08)
    """
    arguments = dict(locals())
    name = _family_name(family, formula)
    if absorb is not None and name == "binomial":
        raise RegcvError(
            'absorb= is for family="poisson" and "gamma". For a proportion, put C(column) in the '
            "formula instead."
        )
    if within:
        raise RegcvError(
            "within=True is for least squares, where a level's mean error can be taken out of its "
            "rows. Drop within=, or use cv_ols on the log of the response."
        )
    arguments["family"] = name
    return run(
        job(cv_glm, arguments, Method(GLM_FAMILIES[name], engine, optional_tuning(arguments)))
    )


def _family_name(family: Any, formula: Any) -> str:
    """The family that was asked for, or else that of a fitted statsmodels model."""
    if is_statsmodels(formula):
        own = from_statsmodels(formula).family
        if family not in (None, own):
            raise RegcvError(
                f"The statsmodels result is a {FAMILIES[own].name} model, but family={family!r}. "
                "Drop family=, or pass a formula and data."
            )
        return own if own in GLM_FAMILIES else "poisson"  # `job` then names the call to use
    if family is None:
        raise RegcvError(
            'cv_glm needs family="poisson" for a response of zero or more, "gamma" for a positive '
            'amount, or "binomial" for a proportion.'
        )
    if isinstance(family, str) and family in FAMILIES.keys() - GLM_FAMILIES.keys():
        raise RegcvError(f"For family={family!r}, use {FAMILIES[family].call}.")
    one_of("family", family, GLM_FAMILIES)
    return str(family)
