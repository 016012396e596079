"""What every result has."""

from __future__ import annotations

import inspect
import os
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any, NoReturn, overload

import numpy as np
import pandas as pd

from regcv.arrays import Ints
from regcv.data.positions import positions_of_splits
from regcv.errors import RegcvError, warn
from regcv.files import destination, write_text
from regcv.formula.saving import recipe_to_data
from regcv.inference import sandwich
from regcv.inference.intervals import Interval, conf_int
from regcv.inference.prediction_errors import prediction_intervals
from regcv.inference.response_scale import retransformation
from regcv.inference.terms import drop_terms
from regcv.model.model import Retransformation, Unavailable, check_options
from regcv.model.prediction_intervals import PredictionIntervals
from regcv.model.saved import to_json
from regcv.results.display import Displayed
from regcv.results.evaluation import MEASURES, evaluate
from regcv.runtime import cached_property
from regcv.validate.scores import Status
from regcv.validate.validation import Validation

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

    _validation: Validation

    def __init__(self, validation: Validation) -> None:
        vars(self).update(_validation=validation)

    def __getstate__(self) -> dict[str, Any]:
        # `fit` holds a dense copy of the design, and is built again on demand.
        return {name: value for name, value in vars(self).items() if name != "fit"}

    def __repr__(self) -> str:
        formula = self.formula if len(self.formula) <= 60 else self.formula[:57] + "..."
        facts = self._validation.selection.choice() | self._headline()
        shown = ", ".join(f"{name}={value:.4g}" for name, value in facts.items())
        method = self._validation.job.method.name
        return f"<{method} {formula!r}, n={self.nobs:,}, {self.scheme}: {shown}>"

    def _headline(self) -> dict[str, float]:
        """The measures that ``repr`` shows."""
        return {self._validation.data.family.loss_name: self._validation.loss}

    @property
    def formula(self) -> str:
        """The formula as given."""
        return self._validation.job.formula.text

    @property
    def scheme(self) -> str:
        """The validation scheme, in words."""
        run = self._validation.run
        return ("" if run.nested is None else "nested ") + run.splits.description

    @property
    def seed(self) -> int:
        """The seed that reproduces the splits."""
        return self._validation.job.seed

    @property
    def route(self) -> str:
        """How the splits were fitted: moments, QR, leverages, rows or a rebuild per split."""
        if self._validation.job.method.engine == "statsmodels":
            return "statsmodels"
        return " and ".join(sorted(self._validation.scores.routes))

    @property
    def nobs(self) -> int:
        """The number of observations used: rows, or the total of ``counts``."""
        return self._validation.data.n

    @property
    def dropped(self) -> pd.Series[int]:
        """How many rows each variable's missing values removed."""
        return pd.Series(self._validation.data.dropped, name="dropped", dtype="int64")

    @cached_property
    def notes(self) -> tuple[str, ...]:
        """What a careful reader must know: unseen levels, aliased columns, separation."""
        return (*self._validation.job.notes, *self._validation.notes, *self._own_notes())

    def _own_notes(self) -> list[str]:
        """Notes on the measures that only this kind of result has."""
        return []

    @property
    def se(self) -> float:
        """The usual standard error of the CV error (glmnet's ``cvsd``).

        It is too small to make a confidence interval: use ``conf_int()``.
        """
        return self._validation.se

    @property
    def baselines(self) -> pd.Series[float]:
        """The CV error of each naive rival that applies, on the same splits.

        "mean" predicts the training mean, and "effects" is the absorbed effects alone. Under
        ``Rolling``, "no change" is the unit's last value that is known at the origin.
        """
        run = self._validation.run
        errors = {baseline.name: baseline.loss(run) for baseline in self._validation.baselines}
        return pd.Series(errors, name=run.family.loss_name, copy=True)

    @property
    def splits(self) -> pd.DataFrame:
        """A row for each split: sizes, training and validation error, and status."""
        run = self._validation.run
        scores, loss = run.scores, run.family.loss_name
        words = [
            ", ".join(word for flag, word in _STATUS.items() if code & flag) or "ok"
            for code in range(2 ** len(_STATUS))
        ]
        table = {
            "n_train": scores.train_rows,
            "n_validation": scores.test_rows,
            f"train_{loss}": scores.training,
            f"validation_{loss}": scores.test_loss[:, 0] / scores.test_weight,
            **self._validation.selection.choices_by_split(run),
            "status": pd.Series(words).array.take(scores.status),
        }
        names = range(len(scores)) if run.splits.names is None else run.splits.names
        return pd.DataFrame(table, pd.Index(names, name=run.splits.label))

    @property
    def folds(self) -> list[tuple[Ints, Ints]]:
        """Each split's ``(train, test)`` row positions in the data as passed.

        scikit-learn accepts the list as ``cv=``, and so does regcv.
        """
        run = self._validation.run
        run.data.require_memory("folds")
        return positions_of_splits(run.data, run.splits)

    @property
    def predictions(self) -> pd.Series[float]:
        """Out-of-fold predictions on the data's index; for a Dask frame, a lazy Dask Series.

        A row validated more than once has the mean; one dropped or never validated has NaN.
        """
        run = self._validation.run
        values = run.on_chunks(lambda local: local.by_row(local.predicted))
        return run.data.labelled(values, self._validation.job.frame)

    @cached_property
    def _names(self) -> pd.Index[str]:
        return pd.Index(self._validation.data.recipe.names)

    @property
    def params(self) -> pd.Series[float]:
        """Coefficients of the fit to all rows, in the data's units."""
        return pd.Series(self._validation.final.params[0], self._names, copy=True)

    @property
    def effects(self) -> dict[str, pd.Series[float]]:
        """For each absorbed factor, by its name, the effect of every level in the fit to all rows.

        A factor's effects average to zero over the rows, and the intercept holds their common part.
        """
        return {
            (name := factor.factor.name): pd.Series(
                factor.values,
                pd.Index(factor.factor.labels, name=name, tupleize_cols=False),
                name="effect",
                copy=True,
            )
            for factor in self._validation.model.effects
        }

    def coef_table(self, level: float = 0.95) -> pd.DataFrame:
        """The coefficients of the fit to all rows, with robust standard errors.

        The columns are ``estimate``, ``se``, ``statistic``, ``pvalue`` and the interval from
        ``low`` to ``high``. A column that was absorbed or aliased is NaN. The errors are clustered
        by ``cluster=``, or else of the type that the scheme implies. A penalised fit has none.
        """
        return sandwich.coef_table(self._validation, level)

    @cached_property
    def fit(self) -> Any:
        """The statsmodels results object for the fit to all rows.

        Under a penalty it is statsmodels' regularized result, which has no ``summary``.
        """
        self._validation.data.require_memory("A statsmodels fit (unlike params and predict())")
        from regcv.results.statsmodels_fit import statsmodels_fit  # which imports statsmodels

        return statsmodels_fit(self._validation)

    @overload
    def predict(self, new: Any, interval: None = None, scale: str = ...) -> pd.Series[float]: ...
    @overload
    def predict(self, new: Any, interval: float, scale: str = ...) -> pd.DataFrame: ...
    def predict(self, new: Any, interval: float | None = None, scale: str = "model") -> Any:
        """Predictions of the fit to all rows for new data; probabilities for a binary response.

        A row with a missing value gets NaN. A new level gets the average over the known ones, and
        a new period under ``Rolling`` gets the effect of the last one.

        Parameters
        ----------
        new : frame, or one row as a Series or dict
        interval : float, optional
            The share of new observations to cover, such as 0.9. The result is then a frame of
            ``prediction``, ``low`` and ``high``. The intervals come from the held-out errors, which
            for a tuned model are those of ``nested()``.
        scale : "model" or "response"
            "response" predicts y from a model of ``np.log(y)``, ``np.log1p(y)`` or
            ``np.arcsinh(y)``. The prediction is the mean of y, by Duan's smearing.

        Examples
        --------
        >>> from statsmodels.datasets import engel
        >>> result = cv_ols("np.log(foodexp) ~ np.log(income)", engel.load_pandas().data)
        >>> list(result.predict({"income": 1000}, interval=0.9, scale="response"))
        ['prediction', 'low', 'high']
        """
        check_options(interval, scale)
        model = self._validation.model
        if scale == "response":
            model = replace(model, retransformation=self._retransformation)
        if interval is not None:
            model = replace(model, intervals=self._intervals)
        return model.predict(new, interval, scale)

    @cached_property
    def _retransformation(self) -> Retransformation | Unavailable | None:
        return retransformation(self._validation)

    @cached_property
    def _intervals(self) -> PredictionIntervals | Unavailable:
        return prediction_intervals(self._validation)

    def evaluate(self, new: Any) -> pd.Series[float]:
        """This result's measures, under the same names, for its fit to all rows on a test frame.

        `new` needs the response, and the columns that ``weights=`` and ``counts=`` named.
        Incomplete rows are left out, with a warning. The baseline is fitted to the original rows.
        """
        return pd.Series(evaluate(self._validation, new))

    def save(self, path: str | os.PathLike[str]) -> Path:
        """Write the fit to all rows as a JSON file for ``regcv.load``, and return its path.

        The file has what ``predict`` needs, intervals included, and no row of the data.
        """
        target, validation = destination(path, [".json"]), self._validation
        recipe_to_data(validation.data.recipe)  # refuses a formula before any time is spent
        loss = validation.data.family.loss_name
        scores = {name: float(getattr(self, name)) for name in MEASURES[loss]}
        try:
            intervals = self._intervals
        except RegcvError as error:  # nested validation can fail where the fit itself is sound
            intervals = Unavailable(f"The model was saved without prediction intervals. {error}")
            warn([intervals.reason])
        if validation.selection.optimistic and isinstance(intervals, PredictionIntervals):
            scores[f"nested_{loss}"] = validation.honest.loss
        model = replace(
            validation.model,
            intervals=intervals,
            retransformation=self._retransformation,
            coefficients=validation.final.params[0],
            measures=scores,
        )
        return write_text(to_json(model), target)

    def stability(self) -> pd.DataFrame:
        """How each coefficient varies over the splits.

        The columns are the ``estimate`` on all rows; the ``mean``, ``sd``, ``min`` and ``max``
        over splits; ``sign_agreement``, the share of splits with the estimate's sign; and
        ``selection_rate``, the share in which the coefficient is not zero.
        """
        run = self._validation.run
        estimate, params = self._validation.final.params[0], run.data.params(run.coefs)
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

    def conf_int(self, level: float = 0.95, measure: str | None = None) -> Interval:
        """A confidence interval ``(low, high)`` for the prediction error.

        Its ``covers`` and ``method`` say what it is about and how it was made, and its ``caution``
        says when heavy tails make it too short. For a tuned model it is about ``nested()``.

        Parameters
        ----------
        level : float
        measure : str, optional
            "mse" (the default), "rmse" or "mae". For a binary response, "log_loss" (the default),
            "error_rate", "brier" or "auc". For ``cv_glm`` the default is "deviance".

        Examples
        --------
        >>> from statsmodels.datasets import engel
        >>> result = cv_ols("foodexp ~ income", engel.load_pandas().data)
        >>> low, high = result.conf_int(measure="rmse")
        >>> low < result.rmse < high
        True
        """
        return conf_int(
            self._validation.honest.run, level, measure, self._validation.job.method.threshold
        )

    def drop_terms(self, level: float = 0.95) -> pd.DataFrame:
        """The change in CV error when each term is left out, with a paired interval.

        The columns are the error without the term; its ``change``, from ``low`` to ``high``; the
        ``pvalue``; and the same change as a ``ratio``, from ``ratio_low`` to ``ratio_high``.
        A term that is part of an interaction in the model is not dropped.

        Examples
        --------
        >>> from statsmodels.datasets import statecrime
        >>> result = cv_ols("murder ~ single + poverty * urban", statecrime.load_pandas().data)
        >>> sorted(result.drop_terms().index)
        ['poverty:urban', 'single']
        """
        self._require_plain("drop_terms()", "stability() shows how often each column is selected")
        return drop_terms(self._validation.run, level, self._validation.job)

    def _require_plain(self, what: str, instead: str) -> None:
        if self._validation.selection.no_inference:
            raise RegcvError(
                f"{what} is for a model that the data did not choose or shrink. "
                f"For this one, {instead}."
            )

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
        run, options = self._validation.run, {}
        run.data.require_memory("score()")
        if run.data.weighted:
            if "sample_weight" in inspect.signature(fn).parameters:
                options["sample_weight"] = run.weights
            else:
                warn(["This score is unweighted: give fn a sample_weight parameter to weight it."])
        return fn(run.observed, run.predicted, **options)


def validation_of(result: Result) -> Validation:
    """The unlabelled numbers behind a result, for comparisons and reports."""
    return result._validation
