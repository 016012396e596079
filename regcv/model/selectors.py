"""The rules that choose one candidate along a path. Simpler candidates come first on a path.

Two of them read the cross-validated errors, so the error that they report is optimistic. The
others choose from the training rows alone, and are applied again inside every split.
"""

from __future__ import annotations

from dataclasses import dataclass
from numbers import Real
from typing import ClassVar, Protocol

import numpy as np

from regcv.arrays import Floats, Ints
from regcv.errors import RegcvError
from regcv.solvers.criteria import TIE, Charge


class Selector(Protocol):
    @property
    def name(self) -> str:
        """As it is passed in ``rule=``."""

    @property
    def label(self) -> str:
        """As a row of a table."""

    @property
    def description(self) -> str:
        """Completes the sentence "We took ..."."""

    @property
    def uses_validation(self) -> bool:
        """Whether the validation rows take part in the choice."""


@dataclass(frozen=True)
class ValidationRule:
    """The simplest candidate whose CV error is within some standard errors of the least."""

    name: str
    label: str
    description: str
    standard_errors: int
    uses_validation: ClassVar[bool] = True

    def choose(self, errors: Floats, se: Floats) -> int:
        """The position of the candidate to take, given each one's CV error and standard error."""
        best = int(np.argmax(errors <= errors.min() * (1 + TIE)))
        return int(np.argmax(errors <= errors[best] + self.standard_errors * se[best]))


@dataclass(frozen=True)
class Criterion:
    """The candidate with the least information criterion on the training rows."""

    name: str
    label: str
    charge: Charge
    uses_validation: ClassVar[bool] = False

    @property
    def description(self) -> str:
        return f"the model with the least {self.label}"


@dataclass(frozen=True)
class Plugin:
    """The plug-in penalty of Belloni, Chen, Chernozhukov and Hansen (2012), for ``rule=``.

    It is just large enough to keep out, with probability about ``1 - gamma``, every column that
    has no effect. ``rule="plugin"`` is the same as ``rule=Plugin()``.

    Parameters
    ----------
    c : float
        The penalty is this multiple of the bound on the noise.
    gamma : float, optional
        The default is 0.1 / log(n), where n is the number of rows, or of clusters if there are any.
    robust : bool
        Allow for errors with unequal variances, and for the call's clusters. If False, the errors
        are taken to be independent, with one variance.

    Examples
    --------
    >>> import regcv
    >>> from statsmodels.datasets import anes96
    >>> data = anes96.load_pandas().data
    >>> regcv.cv_lasso("selfLR ~ PID + TVnews + popul", data, rule=Plugin(robust=False)).selected
    ['PID']
    """

    c: float = 1.1
    gamma: float | None = None
    robust: bool = True

    name: ClassVar[str] = "plugin"
    label: ClassVar[str] = "Plug-in"
    uses_validation: ClassVar[bool] = False

    def __post_init__(self) -> None:
        if not _between(self.c, 0, np.inf):
            raise RegcvError(f"c must be a positive number, such as 1.1, not {self.c!r}.")
        if self.gamma is not None and not _between(self.gamma, 0, 1):
            raise RegcvError(f"gamma must be None or between 0 and 1, not {self.gamma!r}.")
        if not isinstance(self.robust, bool | np.bool_):
            raise RegcvError(f"robust must be True or False, not {self.robust!r}.")

    @property
    def description(self) -> str:
        kind = "robust" if self.robust else "equal-variance"
        gamma = "" if self.gamma is None else f", gamma = {self.gamma:g}"
        return (
            f"the {kind} plug-in penalty of Belloni, Chen, Chernozhukov and Hansen "
            f"(2012; c = {self.c:g}{gamma})"
        )


@dataclass(frozen=True)
class Given:
    """The penalty, or the number of terms, that the user named."""

    value: float

    name: ClassVar[str] = "given"
    label: ClassVar[str] = "Given"
    description: ClassVar[str] = "a model that was fixed in advance"
    uses_validation: ClassVar[bool] = False


def _between(value: object, low: float, high: float) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and low < float(value) < high


def aic(df: Floats, n: Ints, p: int) -> Floats:
    return 2 * df


def aicc(df: Floats, n: Ints, p: int) -> Floats:
    return np.divide(2 * n * df, n - df, out=np.full(df.shape, np.inf), where=df < n)


def bic(df: Floats, n: Ints, p: int) -> Floats:
    return df * np.log(n)


def ebic(df: Floats, n: Ints, p: int) -> Floats:
    """log n + 2 ξ log p for each df, where ξ = 1 - log n / (2 log p) is held to [0, 1]."""
    return df * np.log(np.maximum(n, p**2))


LEAST_ERROR = ValidationRule("min", "Minimum", "the model with the least validation error", 0)
ONE_STANDARD_ERROR = ValidationRule(
    "1se",
    "1-SE rule",
    "the simplest model within one standard error of the least validation error",
    1,
)
CRITERIA = (
    Criterion("aic", "AIC", aic),
    Criterion("aicc", "AICc", aicc),
    Criterion("bic", "BIC", bic),
    Criterion("ebic", "EBIC", ebic),
)
SELECTORS: dict[str, Selector] = {
    "min": LEAST_ERROR,
    "1se": ONE_STANDARD_ERROR,
    **{criterion.name: criterion for criterion in CRITERIA},
    "plugin": Plugin(),
}


def selector_of(rule: object, others: str = "") -> Selector:
    """The selector that ``rule=`` names. `others` lists what else the caller would accept."""
    if isinstance(rule, Plugin):
        return rule
    if not isinstance(rule, str) or rule not in SELECTORS:
        names = " or ".join(map(repr, SELECTORS))
        raise RegcvError(f"rule must be {names} or a Plugin(...){others}, not {rule!r}.")
    return SELECTORS[rule]
