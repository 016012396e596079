"""The call for the effect of a treatment among many candidate controls."""

from collections.abc import Collection, Hashable, Iterable
from dataclasses import replace
from typing import Any, Literal

import numpy as np

from regcv.api.arguments import Seed, job, one_of, parsed
from regcv.api.penalty_arguments import Rule, term_names, tuning
from regcv.errors import RegcvError, warn
from regcv.formula import Formula, column_labels
from regcv.formula.layout import term_name
from regcv.formula.naming import spell
from regcv.formula.terms import Term
from regcv.inference.double_lasso import estimate
from regcv.model.method import Method
from regcv.results.double_lasso import DoubleLassoResult
from regcv.validate.job import Job

_POST_LASSO = {"alphas": 100, "standardize": True, "post": True, "penalty_weights": None}


def double_lasso(
    formula: str,
    data: Any,
    treatment: str | Iterable[str],
    *,
    method: Literal["selection", "crossfit"] = "selection",
    rule: Rule = "plugin",
    cv: Any = 10,
    unpenalized: Iterable[str] = (),
    weights: Any = None,
    counts: Any = None,
    groups: Any = None,
    absorb: Any = None,
    cluster: Any = None,
    seed: Seed = 0,
    progress: bool = True,
) -> DoubleLassoResult:
    """Estimate the coefficient of a treatment, with controls selected from the formula's terms.

    One lasso finds the controls that predict the response, and another those that predict the
    treatment. The standard errors allow for both selections. The coefficient is a causal effect
    only if the candidates include every confounder and nothing that the treatment affects, and
    the interval is valid only if a few of them are enough. Arguments not listed here are as in
    ``cv_lasso``.

    Parameters
    ----------
    formula : str
        The response and the candidate controls. A dot leaves out the treatment.
    treatment : str or list of str
        One term or several, as a formula would write them.
    method : {"selection", "crossfit"}
        "selection" is OLS on the treatment and every control that either lasso selected.
        "crossfit" regresses the response's held-out residuals on the treatment's, both from
        post-lasso fits.
    rule : str or Plugin
        How each lasso's penalty is chosen.
    cv : int, str or splitting scheme
        The splits for cross-fitting, and for the rules "min" and "1se".
    unpenalized : list of str
        Controls that are always in.

    Examples
    --------
    >>> from statsmodels.datasets import anes96
    >>> data = anes96.load_pandas().data
    >>> effect = double_lasso("selfLR ~ (age + educ + income + TVnews) ** 2", data, "PID")
    >>> round(effect.params["PID"].item(), 2)
    0.4
    """
    arguments = dict(locals())
    one_of("method", method, ("selection", "crossfit"))
    if not isinstance(formula, str):
        raise RegcvError(f"formula must be a string, not a {type(formula).__name__}.")
    given = job(double_lasso, arguments, Method(tuning=tuning(arguments | _POST_LASSO, 1.0)))
    whole, terms = _with_treatment(given, term_names(treatment))
    task = replace(given, formula=whole)
    rows = task.data()
    rows.require_memory("double_lasso")
    _check_controls(whole, terms, rows.design.beyond_row)
    names = [term_name(term) for term in terms]
    columns = np.unique(np.concatenate([rows.recipe.columns_of(name) for name in names]))
    for name in term_names(unpenalized):
        if np.isin(rows.recipe.columns_of(name), columns).any():
            raise RegcvError(f"{name!r} is the treatment. Take it out of unpenalized=.")
    effect = estimate(task, rows, 1 + columns, method == "crossfit")
    warn(effect.notes)
    return DoubleLassoResult(effect, formula, names)


def _with_treatment(given: Job, treatment: list[str]) -> tuple[Formula, list[Term]]:
    """The formula with the treatment added, and the treatment's terms."""
    if not treatment:
        raise RegcvError("treatment is empty. Name the term whose coefficient you want.")
    table, scheme, columns = given.table, given.scheme, set(column_labels(given.table))
    added = " + ".join(spell(name) if name in columns else name for name in treatment)
    alone = parsed(f"{given.formula.response} ~ {added}", table, scheme)
    if alone.has_dot or alone.offsets or not alone.terms or not alone.intercept:
        raise RegcvError(f'treatment must name terms, such as "x" or "C(g)", not {added!r}.')
    if any(given.formula.response in term for term in alone.terms):
        raise RegcvError(f"The treatment {added!r} is the response itself. Name a regressor.")
    # The variables of an interaction stay in the dot, since they are its margins.
    mains = " + ".join(term[0] for term in alone.terms if len(term) == 1)
    reserved = parsed(f"{alone.response} ~ {mains or 1}", table, scheme).variables
    keys = (given.weights, given.counts, given.groups, *given.absorb, *given.cluster)
    whole = parsed(f"{given.formula.text} + {added}", table, scheme, *keys, *reserved)
    wanted = {frozenset(term) for term in alone.terms}
    if not whole.intercept or len(whole.terms) == len(wanted):
        raise RegcvError(
            'The formula needs an intercept and some candidate controls, as in "y ~ a + b + c".'
        )
    return whole, [term for term in whole.terms if frozenset(term) in wanted]


def _check_controls(formula: Formula, treatment: list[Term], beyond_row: Collection[str]) -> None:
    """Refuse a control that is made from the treatment, such as its square or an interaction.

    Lags and group means of the treatment, which are among the factors `beyond_row`, are allowed.
    So is a plain column that the treatment is made from, as x is for the treatment I(x**2).
    """

    def variables(term: Iterable[str]) -> set[Hashable]:
        found = {formula.columns[code] for code in term if code in formula.columns}
        for code in formula.programs.keys() & set(term):
            if code not in beyond_row or formula.programs[code].outer is not None:
                found.update(formula.programs[code].variables)
        return found

    for term in formula.terms:
        if term in treatment or (len(term) == 1 and term[0] in formula.columns):
            continue
        for part in treatment:
            made_from_it = set() < variables(part) <= variables(term) and not set(term) < set(part)
            if made_from_it or set(part) < set(term):
                raise RegcvError(
                    f"The control {term_name(term)} contains the treatment, whose coefficient "
                    "would then change its meaning with the selection. Take it out of the "
                    "formula, or name it in treatment= too."
                )
