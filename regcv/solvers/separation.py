"""The fit to a training set whose likelihood has no maximum.

For some families it is Firth's fit of every coefficient. For the others, the separated rows are
set aside, and the remaining rows give the maximum likelihood estimate of all that they determine.
Firth's method then supplies the rest: the combinations of coefficients that would be infinite.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from regcv.arrays import Floats, Mask
from regcv.errors import RegcvError
from regcv.linalg.rows import Rows
from regcv.solvers.firth import FirthFit, firth
from regcv.solvers.likelihood import Likelihood
from regcv.solvers.single_fit import Attempt, maximize


def firth_or_refuse(likelihood: Likelihood, start: Floats, unit: float) -> FirthFit:
    found = firth(likelihood, start, unit)
    if found is None:
        raise _not_converged(likelihood)
    return found


def _not_converged(likelihood: Likelihood) -> RegcvError:
    message = (
        f"The {likelihood.family.name} fit did not converge. "
        'Remove nearly collinear terms, or use penalty="ridge".'
    )
    if likelihood.responses.offset is not None:
        message += (
            " Check the offset too. It is on the scale of the link, so an exposure needs "
            "offset(np.log(exposure))."
        )
    return RegcvError(message)


def without_separated_rows(attempt: Attempt) -> tuple[Attempt, Mask]:
    """Drop separated rows and refit, until the likelihood of the rest has a maximum.

    Returns the last `Attempt` and the (n,) mask of the dropped rows.
    """
    likelihood, rest = attempt.likelihood, attempt
    rows, dropped = likelihood.sets.rows, np.zeros(len(likelihood), bool)
    while rest.separated is not None:
        if not rest.separated.any():
            raise _not_converged(likelihood)
        dropped[~dropped] = rest.separated
        if dropped.all():
            break
        others = likelihood.on(rows.at(rows.index[~dropped]), likelihood.used)
        rest = maximize(others, others.without_slopes())
    return rest, dropped


@dataclass(frozen=True, eq=False)
class SetAside:
    """The separated rows of a training set, and the coefficients that only they can determine."""

    likelihood: Likelihood  # of all the training rows
    empty: Mask  # (n,) the rows of absorbed levels that have no events
    separated: Mask  # (n,) the other rows that were set aside
    directions: Floats  # (all coefficients, r) the changes that move only the `separated` rows

    def complete(self, coefs: Floats) -> None:
        """Fill in the coefficients that only the separated rows determine, changing `coefs`.

        On entry `coefs` is the fit to the other rows: q + 1 coefficients, then absorbed effects.
        """
        rows, size = self.likelihood.sets.rows, len(self.likelihood.sets.rows.shift) - 1
        used = np.flatnonzero((coefs[:size] != 0) | self.directions[:size].any(axis=1))

        def on(which: Mask) -> Likelihood:
            return self.likelihood.on(rows.at(rows.index[which]), used)

        others = on(~(self.empty | self.separated))
        own, directions = coefs[others.positions], self.directions[others.positions]
        others.identify_effects(own)
        if directions.size:
            own += directions @ self._along(on(self.separated), own, directions)
        if self.empty.any():
            self.likelihood.on(rows, used).fill_empty_levels(own)
        coefs[others.positions] = own

    def _along(self, apart: Likelihood, coefs: Floats, directions: Floats) -> Floats:
        """Firth's estimate of how far to go in each direction, from the separated rows."""
        offset = apart.responses.predictor(apart.linear(coefs))
        z = np.array([*(apart.linear(direction) for direction in directions.T), apart.responses.y])
        rows = Rows(
            lambda columns, index: z[np.ix_(columns, index)],
            np.arange(len(apart)),
            apart.weights,
            np.empty((0, len(apart)), np.intp),
            0,
            np.zeros(len(z)),
            all_offsets=offset,
        )
        along = Likelihood.of(rows, np.arange(len(z) - 1), apart.family)
        # The start brings these rows as near as it can to their own baseline.
        start = np.linalg.lstsq(z[:-1].T, along.baseline - offset)[0].astype(float)
        return firth_or_refuse(along, start, self.likelihood.one_observation).coefs

    def cancelling_shares(self) -> Floats:
        """Return (2, n) pseudo-observations of weight -1 that cancel the rows set aside.

        They are the `pseudo` of `Responses`, and take those rows out of the likelihood.
        """
        y = self.likelihood.responses.y
        return -1.0 * ((self.empty | self.separated) & np.array([y == 0, y == 1]))
