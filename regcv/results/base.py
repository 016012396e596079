"""What every result has."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np
import pandas as pd

from regcv.arrays import Floats
from regcv.errors import RegcvError
from regcv.formula import as_frame, key_codes
from regcv.formula.frames import needs_all_rows
from regcv.formula.naming import counted
from regcv.inference.intervals import Interval, conf_int
from regcv.inference.terms import drop_terms
from regcv.results import fitted, notes
from regcv.results.display import Displayed
from regcv.validate.final import FinalFit
from regcv.validate.job import Job
from regcv.validate.run import Run
from regcv.validate.scores import Scores, Status
from regcv.validate.scoring import baseline_losses

if TYPE_CHECKING:
    from regcv.results.display.view import View

_STATUS = {
    Status.UNSEEN_LEVEL: "unseen level",
    Status.ALIASED: "aliased",
    Status.SEPARATED: "separated",
}


class Immutable:
    def __setattr__(self, name: str, value: object) -> NoReturn:
        raise AttributeError(f"A result cannot be changed, so {name!r} cannot be set.")

    def __delattr__(self, name: str) -> NoReturn:
        raise AttributeError(f"A result cannot be changed, so {name!r} cannot be deleted.")


class Result(Immutable, Displayed):
    """A cross-validated model. What is costly is computed on first use."""

    _job: Job
    _run: Run
    _loss_name: str  # "mse" or "log_loss"

    def __init__(self, job: Job, run: Run) -> None:
        vars(self).update(_job=job, _run=run)

    def __getstate__(self) -> dict[str, Any]:
        # statsmodels would evaluate the formula again on loading; `fit` is rebuilt on demand.
        return {name: value for name, value in vars(self).items() if name != "fit"}

    def __repr__(self) -> str:
        formula = self.formula if len(self.formula) <= 60 else self.formula[:57] + "..."
        facts = ", ".join(f"{name}={value:.4g}" for name, value in self._headline().items())
        return f"<{self._job.method.name} {formula!r}, n={self.nobs:,}, {self.scheme}: {facts}>"

    def _view(self) -> View:
        from regcv.results.display.single import ResultView

        return ResultView(self)

    def _headline(self) -> dict[str, float]:
        return {self._loss_name: self._loss}

    @property
    def formula(self) -> str:
        """The formula as given."""
        return self._job.formula.text

    @property
    def scheme(self) -> str:
        """The validation scheme, in words."""
        return ("nested " if self._run.nested else "") + self._run.splits.description

    @property
    def seed(self) -> int:
        """The seed that reproduces the splits."""
        return self._job.seed

    @property
    def route(self) -> str:
        """How the splits were fitted: moments, QR, leverages, rows or a rebuild per split."""
        if self._job.method.engine == "statsmodels":
            return "statsmodels"
        return " and ".join(sorted(self._scores.routes))

    @property
    def nobs(self) -> int:
        """The number of rows used."""
        return self._run.data.n

    @property
    def dropped(self) -> pd.Series[int]:
        """How many rows each variable's missing values removed."""
        return pd.Series(self._run.data.design.dropped, name="dropped", dtype="int64")

    @cached_property
    def notes(self) -> tuple[str, ...]:
        """What a careful reader must know: unseen levels, aliased columns, separation."""
        return tuple(self._notes())

    def _notes(self) -> Iterator[str]:
        yield from self._run.data.design.notes
        yield from notes.about_splits(self._scores)
        yield from notes.about_time(self._run)

    @property
    def _scores(self) -> Scores:
        """An outcome that is already at hand; its loss of interest is in column `_column`."""
        return self._run.scores

    @property
    def _column(self) -> int:
        return 0

    @property
    def _loss(self) -> float:
        if self._run.splits.kind == "pairs":  # its rows are reweighted: see Run.weights
            return self._run.loss
        return float(self._scores.loss[self._column])

    @property
    def _train_loss(self) -> float:
        return float(self._run.scores.training.mean())

    @property
    def _baseline_loss(self) -> float:
        if self._run.splits.kind == "pairs":
            return self._run.mean(lambda _: self._baseline_losses)
        return self._scores.baseline

    @property
    def _baseline_predictions(self) -> Floats:
        """For each held-out row, the mean response of its training set."""
        return self._run.scores.train_mean[self._run.split]

    @property
    def _baseline_losses(self) -> Floats:
        run = self._run
        return baseline_losses(run.observed, self._baseline_predictions, run.path.family)

    @property
    def _parameters(self) -> float:
        """The number of coefficients estimated. Under a penalty it is counted as in ``path``."""
        return int(self._run.scores.rank.max())

    @property
    def se(self) -> float:
        """The usual standard error of the CV error (glmnet's ``cvsd``).

        It is too small to make a confidence interval: use ``conf_int()``.
        """
        return float(self._scores.se(self.nobs)[self._column])

    @property
    def splits(self) -> pd.DataFrame:
        """A row for each split: sizes, training and validation error, and status."""
        run, scores = self._run, self._run.scores
        words = [
            ", ".join(word for flag, word in _STATUS.items() if code & flag) or "ok"
            for code in range(2 ** len(_STATUS))
        ]
        table: dict[str, Any] = {
            "n_train": scores.train_rows,
            "n_validation": scores.test_rows,
            f"train_{self._loss_name}": scores.training,
            f"validation_{self._loss_name}": scores.test_loss[:, 0] / scores.test_weight,
        }
        if run.nested is not None:
            table["alpha"], ratios = run.nested[1].T
            if self._job.method.tuning and len(self._job.method.tuning.l1_ratios) > 1:
                table["l1_ratio"] = ratios
        table["status"] = pd.Series(words).array.take(scores.status)
        names = range(len(scores)) if run.splits.names is None else run.splits.names
        return pd.DataFrame(table, pd.Index(names, name=run.splits.label))

    @property
    def predictions(self) -> pd.Series[float]:
        """Out-of-fold predictions on the data's index; for a Dask frame, a lazy Dask Series.

        A row validated more than once has the mean; one dropped or never validated has NaN.
        """
        values = self._run.on_chunks(lambda run: run.by_row(run.predicted))
        return self._run.data.labelled(values, self._job.frame)

    @cached_property
    def _final(self) -> FinalFit:
        return FinalFit(self._run.data, self._run.splits.rounds[0].cells, self._run.path)

    @cached_property
    def _names(self) -> pd.Index[str]:
        return pd.Index(self._run.data.recipe.names)

    @property
    def params(self) -> pd.Series[float]:
        """Coefficients of the fit to all rows, in the data's units."""
        return pd.Series(self._final.params[0], self._names)

    @cached_property
    def fit(self) -> Any:
        """The statsmodels results object for the fit to all rows.

        Under a penalty it is statsmodels' regularized result, which has no ``summary``. To store
        it, pickle the regcv result: statsmodels cannot reload ``.`` or regcv's transforms.
        """
        final, tuning, data = self._final, self._job.method.tuning, self._run.data
        if not data.in_memory:
            needs_all_rows("A statsmodels fit (unlike params and predict())")
        if tuning is None:
            return fitted.unpenalized_fit(final, self.formula, data.columns())
        if not tuning.post:
            return fitted.regularized_fit(final, self.formula)
        columns = data.columns(penalized=True)
        chosen = columns.used[(final.coefs[0, columns.used] != 0) | (columns.used == 0)]
        return fitted.unpenalized_fit(final, self.formula, columns.only(chosen), subset=True)

    def predict(self, new: Any) -> pd.Series[float]:
        """Predictions of the fit to all rows for new data; probabilities for a binary response.

        A row with a missing value gets NaN. A new level gets the average over the known ones.
        """
        data, final, frame = self._run.data, self._final, as_frame(new)
        matrix, index, found = data.recipe.build(frame, final.level_weights)
        coefs, shift, remarks = final.coefs[0], data.shift, list(found)
        matrix -= shift[1:-1]
        predicted = matrix @ coefs[1:] + coefs[0] + shift[-1]
        if final.effects is not None:
            absorbed = data.design.keys["absorb"]
            codes = key_codes(frame, absorbed)
            predicted += np.append(final.effects.by_level(coefs), [np.nan, 0])[codes]
            if unseen := int((codes == -1).sum()):
                rows = counted(unseen, "row")
                remarks.append(
                    f"{rows} with an unseen level of {absorbed.name} got the average effect."
                )
        notes.warn(remarks)
        return pd.Series(self._run.response(predicted), index, name=data.recipe.response)

    def stability(self) -> pd.DataFrame:
        """How each coefficient varies over the splits.

        The columns are the ``estimate`` on all rows; the ``mean``, ``sd``, ``min`` and ``max``
        over splits; ``sign_agreement``, the share of splits with the estimate's sign; and
        ``selection_rate``, the share in which the coefficient is not zero.
        """
        estimate, params = self._final.params[0], self._run.data.params(self._run.coefs)
        table = {
            "estimate": estimate,
            "mean": params.mean(axis=0),
            "sd": params.std(axis=0, ddof=1) if len(params) > 1 else np.nan,
            "min": params.min(axis=0),
            "max": params.max(axis=0),
            "sign_agreement": (np.sign(params) == np.sign(estimate)).mean(axis=0),
            "selection_rate": (params != 0).mean(axis=0),
        }
        return pd.DataFrame(table, self._names)

    @property
    def _honest(self) -> Result:
        """The result whose error is not flattered by tuning."""
        return self

    def conf_int(self, level: float = 0.95, measure: str | None = None) -> Interval:
        """A confidence interval ``(low, high)`` for the prediction error.

        Its ``covers`` and ``method`` say what it is about and how it was made. For a tuned model
        it is about the error of ``nested()``.

        Parameters
        ----------
        level : float
        measure : str, optional
            "mse" (the default) or "rmse". For a binary response, "log_loss" (the default),
            "error_rate", "brier" or "auc".

        Examples
        --------
        >>> from statsmodels.datasets import engel
        >>> result = cv_ols("foodexp ~ income", engel.load_pandas().data)
        >>> low, high = result.conf_int(measure="rmse")
        >>> low < result.rmse < high
        True
        """
        return conf_int(self._honest._run, level, measure, self._job.method.threshold)

    def drop_terms(self, level: float = 0.95) -> pd.DataFrame:
        """The change in CV error when each term is left out, with a paired interval.

        A term that is part of an interaction in the model is not dropped.

        Examples
        --------
        >>> from statsmodels.datasets import statecrime
        >>> result = cv_ols("murder ~ single + poverty * urban", statecrime.load_pandas().data)
        >>> sorted(result.drop_terms().index)
        ['poverty:urban', 'single']
        """
        self._require_plain("drop_terms()", "stability() shows how often each column is selected")
        return drop_terms(self._run, level, self._job)

    def _require_plain(self, what: str, instead: str) -> None:
        if self._job.method.tuning is not None:
            raise RegcvError(f"{what} is for fits without a penalty. For this one, {instead}.")

    def score(self, fn: Callable[..., Any]) -> Any:
        """``fn(y, predicted)`` on all held-out predictions, pooled over splits.

        With ``weights=``, they are passed as ``sample_weight`` if `fn` has that parameter.

        Examples
        --------
        >>> import numpy as np, regcv
        >>> data = {"x": [1, 2, 3, 4, 5, 6], "y": [1.2, 1.9, 3.2, 3.8, 5.1, 6.3]}
        >>> result = regcv.cv_ols("y ~ x", data, cv="loo")
        >>> print(f"{result.score(lambda y, predicted: np.abs(y - predicted).max()):.3f}")
        0.358
        """
        if not callable(fn):
            raise RegcvError(f"score takes a function fn(y, predicted), not {fn!r}.")
        if not self._run.data.in_memory:
            needs_all_rows("score()")
        options = {}
        if self._run.data.weighted:
            if "sample_weight" in inspect.signature(fn).parameters:
                options["sample_weight"] = self._run.weights
            else:
                notes.warn(
                    ["This score is unweighted: give fn a sample_weight parameter to weight it."]
                )
        return fn(self._run.observed, self._run.predicted, **options)
