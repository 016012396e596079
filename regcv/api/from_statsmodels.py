"""Reading a fitted statsmodels result as the formula, data, weights and family of a call."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np
import pandas as pd

from regcv.api.families import FAMILIES
from regcv.arrays import Floats, Mask
from regcv.errors import RegcvError
from regcv.formula import as_frame
from regcv.formula.bridge import captured_variables, has_all_terms
from regcv.formula.naming import spell

_MODELS = {"OLS": "gaussian", "WLS": "gaussian", "Logit": "logit", "Probit": "probit"}
_MODELS |= {"Poisson": "poisson"}


@dataclass(frozen=True, eq=False)
class StatsmodelsModel:
    """The arguments with which a call fits the same model."""

    formula: str  # with any offset or exposure as an offset() term
    data: pd.DataFrame  # with a further column for an offset or response that had none
    weights: Any  # None, the name of a column, or a value for each row of `data`
    counts: Any  # the same, for frequency weights
    family: str  # "gaussian", "logit", "probit", "poisson", "gamma" or "binomial" (shares)
    scope: Mapping[str, Any]  # the variables and functions that the formula took from its caller
    cluster: tuple[
        Any, ...
    ]  # what its standard errors are clustered by, each given as `weights` is
    notes: tuple[str, ...]  # on standard errors of a type that does not carry over


def is_statsmodels(value: object) -> bool:
    """Whether this is an object of statsmodels. Asking does not import statsmodels."""
    return any(kind.__module__.startswith("statsmodels.") for kind in type(value).__mro__)


def from_statsmodels(result: Any) -> StatsmodelsModel:
    """Read the result of OLS, WLS, Logit, Probit, Poisson or GLM, fitted from a formula."""
    model = getattr(result, "model", None)
    if model is None:
        _refuse(f"this {type(result).__name__} is not a fitted result", "Call its fit() first")
    family = _family(model)
    _check_fit(result, model)
    if getattr(model.data, "description", None) is not None:
        _refuse("it is the fit of a regcv result", "Pass that result's formula and data")

    formula, frame = model.formula, as_frame(model.data.frame)
    spec = vars(model.data).get("model_spec") or model.data.design_info  # its name in 0.14
    if not has_all_terms(spec, formula):
        _refuse("it was fitted with drop_cols=", "Pass a formula without those columns")
    used = np.ones(len(frame), bool)
    used[list(getattr(model.data, "missing_row_idx", []))] = False
    rows = _Rows(frame, used)

    weights = getattr(model, "weights" if hasattr(model, "wexog") else "var_weights", None)
    if np.ndim(model.data.orig_endog) == 2 and model.data.orig_endog.shape[1] == 2:
        # Successes and failures, or two classes, of which statsmodels takes the first as success.
        response = rows.add("share", model.endog)
        formula, weights = f"{response} ~{formula.partition('~')[2]}", weights * model.n_trials
    if family in ("logit", "probit") and not np.isin(model.endog, (0, 1)).all():
        if family == "probit":
            _refuse("it is a probit of shares", 'cv_glm(family="binomial") has the logit link')
        family = "binomial"
    for name in ("offset", "exposure"):  # statsmodels holds the log of the exposure
        if (values := getattr(model, name, None)) is not None and np.any(values):
            formula += f" + offset({rows.code(name, values)})"
    cluster, notes = _standard_errors(result, rows)
    return StatsmodelsModel(
        formula,
        rows.frame,
        rows.weights(weights),
        rows.weights(getattr(model, "freq_weights", None)),
        family,
        captured_variables(spec),
        cluster,
        notes,
    )


def _standard_errors(result: Any, rows: "_Rows") -> tuple[tuple[Any, ...], tuple[str, ...]]:
    """The clusters of a fit's covariance, or a note if regcv does not have its type."""
    kind = getattr(result, "cov_type", "nonrobust")
    if kind.lower() == "cluster":
        groups = result.cov_kwds["groups"]
        ways = pd.DataFrame(groups if isinstance(groups, pd.Series) else np.asarray(groups))
        return tuple(rows.labels(way) for _, way in ways.items()), ()
    if kind.lower() in ("nonrobust", "hc1"):
        return (), ()
    note = (
        f"The statsmodels fit's {kind} standard errors do not carry over. regcv's are HC1, or "
        "clustered with cluster=, or Newey-West or Driscoll-Kraay under Rolling."
    )
    return (), (note,)


def _family(model: Any) -> str:
    # Subclasses such as GLMGam and QuantReg fit other models, so only these very classes count.
    name = type(model).__name__
    if name in _MODELS:
        return _MODELS[name]
    if name != "GLM":
        _refuse(f"it is a {name} model", "regcv reads OLS, WLS, Logit, Probit, Poisson and GLM")
    own = _class_names(model.family)
    alike = [key for key, f in FAMILIES.items() if _class_names(f.statsmodels_family()) == own]
    if not alike:
        link = type(model.family.link).__name__
        known = f"regcv has {', '.join(FAMILIES)}"
        _refuse(f"it is a {type(model.family).__name__} GLM with the {link} link", known)
    return alike[0]


def _class_names(family: Any) -> tuple[str, str]:
    """Of a statsmodels family and its link, which old code spells in lower case."""
    return type(family).__name__, type(family.link).__name__.lower()


def _check_fit(result: Any, model: Any) -> None:
    if not isinstance(getattr(model, "formula", None), str) or not hasattr(model.data, "frame"):
        _refuse(
            "it was fitted without a formula",
            'Pass a formula such as "y ~ x1 + x2" and a DataFrame',
        )
    if model.endog is None:
        _refuse("its data was removed", "Pass its formula and the data")
    # An elastic net has no covariance, or `regularized` after a refit. An L1 fit has `nnz_params`.
    penalised = not hasattr(result, "cov_params") or hasattr(result, "nnz_params")
    if penalised or getattr(result, "regularized", False):
        _refuse("it is a penalised fit", "Pass its formula to cv_lasso(), or use penalty=")
    if hasattr(result, "constraints"):
        _refuse("it was fitted under constraints", "Write them into the formula, with offset()")


def _refuse(cause: str, remedy: str) -> NoReturn:
    raise RegcvError(f"regcv cannot reproduce this statsmodels fit, because {cause}. {remedy}.")


class _Rows:
    """A model's frame, and the way back to it from arrays that hold only the rows `used`."""

    def __init__(self, frame: pd.DataFrame, used: Mask) -> None:
        self.frame, self.used = frame, used

    def weights(self, values: Any) -> Any:
        if values is None or np.all(values == 1):
            return None
        name = self._column_equal_to(values)
        return self._on_all_rows(values) if name is None else name

    def labels(self, values: "pd.Series[Any]") -> Any:
        """The name of a column that holds these labels, or else a number for each row's label."""
        for name, column in sorted(self.frame.items(), key=lambda item: item[0] != values.name):
            own = column[self.used]
            if isinstance(name, str) and own.notna().all() and np.array_equal(own, values):
                return name
        return self._on_all_rows(pd.factorize(values)[0].astype(float))

    def code(self, name: str, values: Floats) -> str:
        """Code for an offset. If it comes from a column, new rows need only that column."""
        if (column := self._column_equal_to(values)) is not None:
            return spell(column)
        with np.errstate(over="ignore"):
            column = self._column_equal_to(np.exp(values))
        if column is not None:
            return f"np.log({spell(column)})"
        return self.add("log_exposure" if name == "exposure" else "given_offset", values)

    def add(self, name: str, values: Floats) -> str:
        """Add a column to a copy of the frame, and return the name that it got."""
        while name in self.frame:
            name += "_"
        self.frame = self.frame.assign(**{name: self._on_all_rows(values)})
        return name

    def _on_all_rows(self, values: Floats) -> Floats:
        filled = np.full(len(self.used), np.nan)
        filled[self.used] = values
        return filled

    def _column_equal_to(self, values: Any) -> str | None:
        for name, column in self.frame.items():
            if isinstance(name, str) and column.dtype.kind in "fiu":
                numbers = column.to_numpy(float, na_value=np.nan)
                if np.allclose(numbers[self.used], values, rtol=1e-14, atol=0):
                    return name
        return None
