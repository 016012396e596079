"""Information criteria, by which each training set chooses its own candidate along a path.

A criterion is a measure of fit plus a charge for the degrees of freedom. The measure is the
deviance or, where a dispersion is estimated, n · log(mean loss).
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Protocol

import numpy as np

from regcv.arrays import Floats, Ints, Invariance, Mask
from regcv.families.family import Family
from regcv.linalg.columns import Columns
from regcv.linalg.rows import Rows
from regcv.solvers.path import Fit, Form, Path

TIE = 1e-10  # errors this close, relatively, are equal
EXACT = 1e-20  # a loss under this share of the largest along the path is rounding error

# A function that gives the criterion's penalty term, such as 2 df for AIC. It takes the (S, L)
# degrees of freedom, the (S, 1) numbers of rows and the number of candidate columns.
Charge = Callable[[Floats, Ints, int], Floats]


class Candidates(NamedTuple):
    """The L candidate fits to each of S training sets, with their losses and degrees of freedom."""

    fit: Fit
    values: Floats  # (S, L) the penalty or the size of each; NaN past the end of a set's own path
    losses: Floats  # (S, L) weighted totals on the training rows
    df: Floats  # (S, L) with the intercept, and without absorbed effects
    rows: Ints  # (S,)
    weight: Floats  # (S,)
    columns: int  # how many there were to choose from
    # With a ridge penalty, df is costly to compute. Where the (S, L) mask `open` is True, `df` is
    # only a lower bound. `settle(s, l)` makes one exact, and may improve others too.
    open: Mask | None = None
    settle: Callable[[int, int], None] | None = None


class Comparable(Path, Protocol):
    """A path whose candidates a criterion can compare."""

    @property
    def columns(self) -> Columns: ...

    def compared(self, training: Any, size: int | None) -> Candidates:
        """Fit every candidate to each training set, and return them as `Candidates`.

        With a `size`, each set uses its own default grid of about that many penalties.
        """


@dataclass(frozen=True, eq=False)
class ByCriterion:
    """Fits a whole `path`, and keeps the candidate with the least information criterion."""

    path: Comparable
    charge: Charge
    size: int | None = None  # of each training set's own grid; None for the path's own values
    # How many observations a row stands for on average, or None if a dispersion is estimated.
    trials: float | None = None
    # Counts the absorbed effects of a training set, which must then come as Rows.
    effects: Callable[[Rows], int] | None = None

    candidates = 1

    @property
    def family(self) -> Family:
        return self.path.family

    @property
    def columns(self) -> Columns:
        return self.path.columns

    @property
    def invariance(self) -> Invariance:
        return self.path.invariance

    def form(self, n: int, q: int) -> Form:
        return self.path.form(n, q)

    def fit(self, training: Any) -> Fit:
        found = self.path.compared(training, self.size)
        every, best = np.arange(len(found.values)), self.best(found, training)
        fit, at = found.fit, (every[:, None], best[:, None])
        fit = replace(
            fit,
            coefs=fit.coefs[at],
            effects=None if fit.effects is None else fit.effects[at],
            loss=found.losses[every, best],
            choice=found.values[every, best],
        )
        return fit if len(best) > 1 else fit[0]

    def values(self, found: Candidates, training: Any, every: bool = True) -> Floats:
        """Return the (S, L) values of the criterion.

        With `every=False`, a candidate that cannot be the best may get just a lower bound.
        """
        n, mean = found.rows[:, None], found.losses / found.weight[:, None]
        if self.trials is None:
            measure = np.log(np.maximum(mean, EXACT * mean[:, :1] + 1e-300)) * n.astype(float)
        else:
            total = found.weight[:, None] if self.family.weights_are_trials else n
            measure = self.family.deviance_per_loss * self.trials * mean * total.astype(float)
        measure[np.isnan(found.values)] = np.inf
        effects = 0 if self.effects is None else self.effects(training)
        while True:
            values = measure + self.charge(found.df + effects, n, found.columns)
            if found.open is None or found.settle is None:
                return values
            least = np.where(found.open | every, np.inf, values).min(axis=1, keepdims=True)
            doubtful = found.open & (values <= least + TIE * n)
            if not doubtful.any():
                return values
            for s in np.flatnonzero(doubtful.any(axis=1)):
                found.settle(int(s), int(np.argmax(doubtful[s])))

    def best(self, found: Candidates, training: Any) -> Any:
        """Return the (S,) index of each set's best candidate. A tie goes to the simpler model."""
        values = self.values(found, training, every=False)
        least = values.min(axis=1, keepdims=True)
        return np.argmax(values <= least + TIE * found.rows[:, None], axis=1)
