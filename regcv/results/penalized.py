"""Results whose penalty was chosen by cross-validation."""

from __future__ import annotations

from functools import cached_property
from typing import Any, Generic, TypeVar

import pandas as pd

from regcv.errors import warn
from regcv.model.selectors import SELECTORS
from regcv.results.binary import BinaryResult
from regcv.results.regression import RegressionResult
from regcv.results.result import Result
from regcv.validate.selection import PenaltySearch

Plain = TypeVar("Plain", bound=Result)


class Penalized(Result, Generic[Plain]):
    """What a tuned model adds. Its errors are those at ``alpha``, and so are optimistic."""

    _plain: type[Plain]  # the class of its nested result

    @property
    def _search(self) -> PenaltySearch:
        assert isinstance(self._validation.selection, PenaltySearch)
        return self._validation.selection

    def _alpha_by(self, rule: str) -> float:
        curve = self._search.curve
        return float(curve.alphas[curve.choice(SELECTORS[rule])])

    @property
    def rule(self) -> str:
        """The rule that chose ``alpha``: "min" or "1se"."""
        return self._search.tuning.selector.name

    @property
    def alpha(self) -> float:
        """The penalty that ``rule`` chose."""
        return self._search.choice()["alpha"]

    @property
    def alpha_min(self) -> float:
        """The largest penalty with the least CV error."""
        return self._alpha_by("min")

    @property
    def alpha_1se(self) -> float:
        """The largest penalty whose CV error is within one ``se`` of the least."""
        return self._alpha_by("1se")

    @property
    def l1_ratio(self) -> float:
        """The lasso's share of the penalty; from a list, the one with the least CV error."""
        return self._search.curve.penalty.l1_ratio

    @property
    def _alphas(self) -> pd.Index[float]:
        return pd.Index(self._search.curve.alphas, name="alpha", copy=True)

    @property
    def path(self) -> pd.DataFrame:
        """By penalty, largest first: the CV error, its ``se``, and ``df`` on all rows.

        ``df`` counts the non-zero slopes. For ridge regression it is their effective number.
        """
        search = self._search
        scores, loss = search.curve.scores, search.data.family.loss_name
        table = {loss: scores.loss, "se": scores.se(self.nobs), "df": search.degrees_of_freedom}
        return pd.DataFrame(table, self._alphas)

    @property
    def coef_path(self) -> pd.DataFrame:
        """The coefficients on all rows at each penalty, in the data's units."""
        return pd.DataFrame(self._search.whole_path.params, self._alphas, self._names)

    @property
    def selected(self) -> list[str]:
        """The names of the non-zero columns, without the intercept."""
        return list(self._names[self._validation.final.coefs[0, 1:] != 0])

    def nested(self, outer: Any = None) -> Plain:
        """Validate the whole tuning procedure on rows that it never saw.

        The penalty is chosen again on each outer training set, by this result's ``cv`` and
        ``rule``. The result's ``splits`` has each choice.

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
        result = self._nested if outer is None else self._plain(self._validation.nested(outer))
        warn(note for note in result.notes if note not in self.notes)
        return result

    @cached_property
    def _nested(self) -> Plain:
        return self._plain(self._validation.honest)


class PenalizedResult(Penalized[RegressionResult], RegressionResult):
    """The result of ``cv_ridge``, ``cv_lasso`` and ``cv_elastic_net``."""

    _plain = RegressionResult


class PenalizedBinaryResult(Penalized[BinaryResult], BinaryResult):
    """The result of ``cv_logit`` with a penalty."""

    _plain = BinaryResult
