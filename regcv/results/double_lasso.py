"""The result of ``double_lasso``."""

from __future__ import annotations

import numpy as np
import pandas as pd

from regcv.arrays import Ints
from regcv.inference.covariance import Covariance
from regcv.inference.double_lasso import Effect
from regcv.results.display import Displayed
from regcv.results.result import Immutable


class DoubleLassoResult(Immutable, Displayed):
    """The coefficient of a treatment, with controls that the lasso selected."""

    formula: str  # as given: the response and the candidate controls
    treatment: list[str]  # the treatment's terms
    _effect: Effect

    def __init__(self, effect: Effect, formula: str, treatment: list[str]) -> None:
        vars(self).update(_effect=effect, formula=formula, treatment=treatment)

    def __repr__(self) -> str:
        rows = zip(self.params.items(), self.covariance.se, strict=True)
        shown = ", ".join(f"{name}={value:.4g} (se {se:.3g})" for (name, value), se in rows)
        return f"<double lasso by {self.method}, n={self.nobs:,}: {shown}>"

    def _names(self, columns: Ints) -> list[str]:
        return [self._effect.data.recipe.names[j - 1] for j in columns]

    @property
    def method(self) -> str:
        """Either "selection" or "crossfit"."""
        return "selection" if self._effect.splits is None else "crossfit"

    @property
    def rule(self) -> str:
        """The name of the rule that chose the lassos' penalties."""
        assert self._effect.job.method.tuning is not None
        return self._effect.job.method.tuning.selector.name

    @property
    def scheme(self) -> str | None:
        """The splits of cross-fitting in words, or None under double selection."""
        return None if self._effect.splits is None else self._effect.splits.description

    @property
    def nobs(self) -> int:
        """The number of observations used: rows, or the total of ``counts``."""
        return self._effect.data.n

    @property
    def notes(self) -> tuple[str, ...]:
        """What a careful reader must know."""
        return self._effect.notes

    @property
    def params(self) -> pd.Series[float]:
        """The coefficient of each column of the treatment."""
        return pd.Series(self._effect.params, self._names(self._effect.treatment), copy=True)

    @property
    def covariance(self) -> Covariance:
        """That of ``params``. It has a ``matrix``, and a ``description`` of its type."""
        return self._effect.covariance

    def coef_table(self, level: float = 0.95) -> pd.DataFrame:
        """The treatment's ``estimate``, ``se``, ``statistic``, ``pvalue``, ``low`` and ``high``.

        The errors are robust, and clustered as in ``cv_ols``. They allow for the selection of
        controls. The controls' own coefficients have no valid errors, and are not reported.
        """
        return self.covariance.table(self.params, level)

    @property
    def candidates(self) -> int:
        """The number of control columns that the lassos started from."""
        return len(self._effect.controls)

    @property
    def selected(self) -> list[str]:
        """The control columns that were forced in, or that any lasso on all rows selected."""
        return self._names(np.unique(np.hstack(self._effect.selected)))

    @property
    def selected_for(self) -> dict[str, list[str]]:
        """The same for each lasso, by the name of the response or of the treatment column."""
        targets = [self._effect.data.recipe.response, *self.params.index]
        return dict(zip(targets, map(self._names, self._effect.selected), strict=True))


def effect_of(result: DoubleLassoResult) -> Effect:
    """The unlabelled numbers behind a result, for reports."""
    return result._effect
