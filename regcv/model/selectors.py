"""The rules that choose one candidate along a path. Simpler candidates come first on a path."""

from typing import Protocol

import numpy as np

from regcv.arrays import Floats

TIE = 1e-10  # errors this close, relatively, are equal


class Selector(Protocol):
    name: str  # as passed in rule=
    label: str  # as a row of a table
    description: str  # completes the sentence "We took ..."

    def choose(self, errors: Floats, se: Floats) -> int:
        """The position of the candidate to take, given each one's CV error and standard error."""


class LeastError:
    name = "min"
    label = "Minimum"
    description = "the penalty with the least validation error"

    def choose(self, errors: Floats, se: Floats) -> int:
        return int(np.argmax(errors <= errors.min() * (1 + TIE)))


class WithinOneStandardError:
    name = "1se"
    label = "1-SE rule"
    description = "the largest penalty within one standard error of the least validation error"

    def choose(self, errors: Floats, se: Floats) -> int:
        best = LeastError().choose(errors, se)
        return int(np.argmax(errors <= errors[best] + se[best]))


SELECTORS: dict[str, Selector] = {"min": LeastError(), "1se": WithinOneStandardError()}
