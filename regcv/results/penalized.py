"""Results whose penalty was chosen by cross-validation."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from typing import Any, Generic, TypeVar

import numpy as np
import pandas as pd

from regcv.results import notes
from regcv.results.base import Result
from regcv.results.binary import BinaryResult
from regcv.results.regression import RegressionResult
from regcv.solvers.penalized import PenalizedLeastSquares
from regcv.splits import Splits
from regcv.validate.driver import on_all_rows
from regcv.validate.final import FinalFit
from regcv.validate.job import Job
from regcv.validate.run import Run
from regcv.validate.scores import Scores
from regcv.validate.tuning import Search

Plain = TypeVar("Plain", bound=Result)


class Penalized(Result, Generic[Plain]):
    """What a tuned model adds. Its errors are those at ``alpha``, and so are optimistic."""

    _search: Search
    _outer: Splits | None  # for ``nested()``, in a comparison: the splits that all models share
    _plain: type[Plain]

    def __init__(self, job: Job, run: Run, search: Search, outer: Splits | None) -> None:
        super().__init__(job, run)
        vars(self).update(_search=search, _outer=outer)

    @property
    def _scores(self) -> Scores:
        return self._search.curve.scores

    @property
    def _column(self) -> int:
        return self._search.chosen

    def _headline(self) -> dict[str, float]:
        return {"alpha": self.alpha, **super()._headline()}

    def _notes(self) -> Iterator[str]:
        assert self._job.method.tuning is not None
        yield from super()._notes()
        given = not isinstance(self._job.method.tuning.alphas, int)
        yield from notes.about_search(self._search, given)

    @property
    def rule(self) -> str:
        """The rule that chose ``alpha``: "min" or "1se"."""
        return self._search.rule

    @property
    def alpha(self) -> float:
        """The penalty that ``rule`` chose."""
        return float(self._search.curve.alphas[self._search.chosen])

    @property
    def alpha_min(self) -> float:
        """The largest penalty with the least CV error."""
        return float(self._search.curve.alphas[self._search.curve.best])

    @property
    def alpha_1se(self) -> float:
        """The largest penalty whose CV error is within one ``se`` of the least."""
        return float(self._search.curve.alphas[self._search.curve.within_one_se])

    @property
    def l1_ratio(self) -> float:
        """The lasso's share of the penalty; from a list, the one with the least CV error."""
        return self._search.curve.penalty.l1_ratio

    @cached_property
    def _whole_path(self) -> FinalFit:
        curve, data = self._search.curve, self._run.data
        path = self._job.method.penalized(data, curve.penalty, curve.alphas)
        return FinalFit(data, self._final.cells, path)

    @property
    def _alphas(self) -> pd.Index[float]:
        return pd.Index(self._search.curve.alphas, name="alpha", copy=True)

    @cached_property
    def _df(self) -> np.ndarray[Any, Any]:
        curve, data = self._search.curve, self._run.data
        path = self._job.method.fast_path(data, curve.penalty, curve.alphas)
        if isinstance(path, PenalizedLeastSquares) and not curve.penalty.l1_ratio:
            return on_all_rows(data, self._final.cells, path, path.ridge_df)[0]
        return np.count_nonzero(self._whole_path.coefs[:, 1:], axis=1)

    @property
    def _parameters(self) -> float:
        data = self._run.data
        absorbed = data.design.keys.get("absorb")
        constants = data.columns().constant if absorbed is None else len(absorbed.labels)
        return self._df[self._column].item() + constants

    @property
    def path(self) -> pd.DataFrame:
        """By penalty, largest first: the CV error, its ``se``, and ``df`` on all rows.

        ``df`` counts the non-zero slopes. For ridge regression it is their effective number.
        """
        scores = self._scores
        table = {self._loss_name: scores.loss, "se": scores.se(self.nobs), "df": self._df}
        return pd.DataFrame(table, self._alphas)

    @property
    def coef_path(self) -> pd.DataFrame:
        """The coefficients on all rows at each penalty, in the data's units."""
        return pd.DataFrame(self._whole_path.params, self._alphas, self._names)

    @property
    def selected(self) -> list[str]:
        """The names of the non-zero columns, without the intercept."""
        return list(self._names[self._final.coefs[0, 1:] != 0])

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
        result = self._honest if outer is None else self._nested(outer)
        notes.warn([note for note in result.notes if note not in self.notes])
        return result

    @cached_property
    def _honest(self) -> Plain:
        return self._nested(None)

    @property
    def _is_nested(self) -> bool:
        """Whether ``nested()`` has been run."""
        return "_honest" in vars(self)

    def _nested(self, outer: Any) -> Plain:
        job, run = self._job, self._run
        if outer is None and self._outer is not None:
            data, splits = run.data, self._outer
        else:
            data, splits = job.outer_splits(run.data, run.splits, outer)
        return self._plain(job, Run(data, splits, run.path, job.nested(data, splits)))


class PenalizedResult(Penalized[RegressionResult], RegressionResult):
    """The result of ``cv_ridge``, ``cv_lasso`` and ``cv_elastic_net``."""

    _plain = RegressionResult


class PenalizedBinaryResult(Penalized[BinaryResult], BinaryResult):
    """The result of ``cv_logit`` with a penalty."""

    _plain = BinaryResult
