"""Results whose model was chosen: among penalties, or among subsets of the terms."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, Generic, Self, TypeVar

import pandas as pd

from regcv.errors import warn
from regcv.model.method import Tuning
from regcv.model.selectors import (
    LEAST_ERROR,
    ONE_STANDARD_ERROR,
    Criterion,
    Given,
    Plugin,
    selector_of,
)
from regcv.results.binary import BinaryResult
from regcv.results.regression import RegressionResult
from regcv.results.result import Result
from regcv.runtime import cached_property
from regcv.validate.run import Run
from regcv.validate.selection import Choice, ChosenInEachSplit

Plain = TypeVar("Plain", bound=Result)


class Chosen(Result, Generic[Plain]):
    """What a result adds if its model was chosen.

    Under the rules "min" and "1se" its errors are optimistic, and ``nested()`` has honest ones.
    """

    _plain: type[Plain]  # the class of its nested result

    @property
    def _choice(self) -> Choice:
        assert isinstance(self._validation.selection, Choice)
        return self._validation.selection

    @property
    def rule(self) -> str:
        """The name of the rule that chose the model, or "given" for a value named in ``at()``."""
        return self._choice.tuning.selector.name

    @property
    def _values(self) -> pd.Index[Any]:
        search, axis = self._choice.search, self._choice.axis
        return pd.Index([search.choice(value)[axis] for value in search.curve.values], name=axis)

    @property
    def path(self) -> pd.DataFrame:
        """For each candidate, simplest first: the CV error, its ``se``, and ``df`` on all rows.

        ``df`` counts the non-zero slopes. For ridge regression it is their effective number.
        Under an information criterion, a column with its name has its value on all rows.
        """
        search, selector = self._choice.search, self._choice.tuning.selector
        scores, loss = search.curve.scores, search.data.family.loss_name
        table = {loss: scores.loss, "se": scores.se(self.nobs), "df": search.degrees_of_freedom}
        if isinstance(selector, Criterion):
            table[selector.name] = search.criterion_along_curve(selector)
        return pd.DataFrame(table, self._values)

    @property
    def coef_path(self) -> pd.DataFrame:
        """The coefficients of each candidate on all rows, in the data's units."""
        params = self._choice.search.whole_path.params
        return pd.DataFrame(params, self._values, self._names, copy=True)

    @property
    def selected(self) -> list[str]:
        """The names of the non-zero columns, without the intercept."""
        return list(self._names[self._validation.final.coefs[0, 1:] != 0])

    @property
    def selected_formula(self) -> str:
        """A formula with the forced terms, and the terms that have any selected column.

        The errors and p-values of a call with it on the same rows ignore the selection, so they
        are too small.
        """
        formula, recipe = self._validation.job.formula, self._validation.data.recipe
        terms = [*self._choice.selected_terms(self._validation.final), *formula.offsets]
        right = " + ".join(["0", *terms] if recipe.constant is None else terms)
        return f"{formula.response} ~ {right or 1}"

    def at(self, choice: str | Plugin | float) -> Self:
        """The result under another rule, or at a given penalty or number of terms.

        It shares this result's data, splits and search, and computes the rest on first use.

        Examples
        --------
        >>> import regcv
        >>> from statsmodels.datasets import anes96
        >>> lasso = regcv.cv_lasso("selfLR ~ PID + age + TVnews", anes96.load_pandas().data)
        >>> lasso.at("bic").selected, lasso.at(0.3).selected
        (['PID', 'age'], ['PID'])
        """
        validation, search = self._validation, self._choice.search
        if isinstance(choice, str | Plugin):
            chosen = self._choice.under(selector_of(choice, ", or else a number"))
            changes: dict[str, Any] = {"rule": choice}
        else:
            search.checked(choice)
            chosen = self._choice.under(Given(choice))
            changes = self._arguments_for(chosen)
        job = validation.job
        job = replace(job, method=replace(job.method, tuning=self._repeatable(chosen)))
        if job.call is not None:
            arguments = {**job.call.arguments, **changes}
            if isinstance(arguments["rule"], str) and arguments["rule"] == "min":
                del arguments["rule"]
            job = replace(job, call=job.call._replace(arguments=arguments))
        run = Run(validation.data, validation.run.splits, chosen.path)
        return type(self)(replace(validation, job=job, run=run, selection=chosen))

    def _arguments_for(self, given: Choice) -> dict[str, Any]:
        """The arguments with which a new call would fit the candidate that the user named."""
        return {"rule": int(given.value)}

    def _repeatable(self, chosen: Choice) -> Any:
        """The tuning with which a new search would make the same choice."""
        return chosen.tuning

    def nested(self, outer: Any = None) -> Plain:
        """Validate the whole procedure, with its choice, on rows that it never saw.

        The model is chosen again on each outer training set, by this result's ``cv`` and
        ``rule``. The result's ``splits`` has each choice. A criterion or the plug-in rule has
        done that already, so by default it gives this result's own errors, at no further cost.

        Parameters
        ----------
        outer : as ``cv``, optional
            The default is 10 folds, of whole groups under ``groups=``. Fold labels serve as their
            own outer folds. Under ``Rolling``, the default and any number keep its origins.

        Examples
        --------
        >>> import regcv
        >>> from statsmodels.datasets import anes96
        >>> lasso = regcv.cv_lasso("selfLR ~ PID + age + educ + TVnews", anes96.load_pandas().data)
        >>> lasso.nested(5).splits["alpha"].size
        5
        """
        result = self._nested if outer is None else self._nested_on(outer)
        warn(note for note in result.notes if note not in self.notes)
        return result

    @cached_property
    def _nested(self) -> Plain:
        validation = self._validation
        return self._plain(validation.honest) if self._choice.optimistic else self._nested_on(None)

    def _nested_on(self, outer: Any) -> Plain:
        validation, choice = self._validation, self._choice
        if choice.optimistic:
            return self._plain(validation.nested(outer))
        run = validation.run
        if outer is not None:
            run = Run(*validation.job.outer_splits(run.data, run.splits, outer), run.path)
        values = choice.choices_by_split(run).get(choice.axis) or [
            choice.choice()[choice.axis]
        ] * len(run.splits)
        selection = ChosenInEachSplit(choice, [{choice.axis: value} for value in values])
        return self._plain(replace(validation, run=run, selection=selection))


class Penalized(Chosen[Plain]):
    """What a result adds if its penalty was chosen. Its errors are those at ``alpha``."""

    @property
    def alpha(self) -> float:
        """The penalty that ``rule`` chose on all rows."""
        return self._choice.value

    @property
    def alpha_min(self) -> float:
        """The largest penalty with the least CV error."""
        return self._choice.under(LEAST_ERROR).value

    @property
    def alpha_1se(self) -> float:
        """The largest penalty whose CV error is within one ``se`` of the least."""
        return self._choice.under(ONE_STANDARD_ERROR).value

    @property
    def l1_ratio(self) -> float:
        """The lasso's share of the penalty; from a list, the one with the least CV error."""
        assert isinstance(self._choice.tuning, Tuning)
        return self._choice.tuning.l1_ratios[self._choice.variant]

    def _arguments_for(self, given: Choice) -> dict[str, Any]:
        settings = given.choice()
        return {"rule": "min", "alphas": [settings.pop("alpha")], **settings}

    def _repeatable(self, chosen: Choice) -> Any:
        tuning = chosen.tuning
        assert isinstance(tuning, Tuning)
        if not isinstance(tuning.selector, Given):
            return tuning
        return replace(tuning, l1_ratios=(tuning.l1_ratios[chosen.variant],))


class PenalizedResult(Penalized[RegressionResult], RegressionResult):
    """The result of ``cv_ridge``, ``cv_lasso`` and ``cv_elastic_net``."""

    _plain = RegressionResult


class PenalizedBinaryResult(Penalized[BinaryResult], BinaryResult):
    """The result of ``cv_logit`` with a penalty."""

    _plain = BinaryResult


class SubsetResult(Chosen[RegressionResult], RegressionResult):
    """The result of ``cv_subset``."""

    _plain = RegressionResult

    @property
    def size(self) -> int:
        """The number of terms that ``rule`` chose on all rows, counting those that were kept."""
        return int(self._choice.value)
