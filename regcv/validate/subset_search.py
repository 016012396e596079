"""The search among subsets of a formula's terms."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import combinations

import numpy as np

from regcv.arrays import Floats, Mask
from regcv.data.data import Data
from regcv.errors import RegcvError
from regcv.formula.layout import term_name
from regcv.formula.terms import Term
from regcv.model.method import Method, Subsets
from regcv.solvers.subsets import SubsetPath
from regcv.splits import Round
from regcv.splits.scheme import whole_number
from regcv.validate.driver import cross_validate
from regcv.validate.final import FinalFit
from regcv.validate.search import Curve, Search

# The most terms, and the most columns in them, that each method chooses among. The time of the
# stepwise methods grows as the cube of the columns, and that of "best" exponentially in the terms.
LIMITS = {"forward": (5_000, 5_000), "backward": (1_000, 1_000), "best": (40, 200)}


class SubsetSearch(Search):
    def __init__(self, data: Data, rounds: Sequence[Round], method: Method, how: Subsets) -> None:
        super().__init__(data, rounds, method)
        self.method, self.columns, recipe = how.method, data.columns(), data.recipe
        used = np.zeros(data.q + 1, bool)
        used[self.columns.used] = True
        spans = {term: recipe.terms[term_name(term)] for term in recipe.layout.terms}
        found = {term: 1 + s.start + np.flatnonzero(used[1:][s]) for term, s in spans.items()}
        terms = {term: columns for term, columns in found.items() if len(columns)}
        forced = np.zeros(data.q + 1, bool)
        for name in how.unpenalized:
            forced[1 + recipe.columns_of(name)] = True
        kept = np.array([forced[columns].any() for columns in terms.values()], bool)
        _refuse_too_many(
            how.method, [c for c, k in zip(terms.values(), kept, strict=True) if not k]
        )
        margins = _margins(list(terms))
        kept |= margins[kept].any(axis=0)
        if kept.all():
            raise RegcvError(
                "There is no term to choose: the formula has none besides those in keep= and "
                "their margins. Add terms, or use cv_ols."
            )
        self.terms = [columns for columns, k in zip(terms.values(), kept, strict=True) if not k]
        self.margins, self.kept = margins[~kept][:, ~kept], int(kept.sum())
        self.sizes = self.kept + np.arange(self._most_terms() + 1)

    def _most_terms(self) -> int:
        """How many of the terms the training sets have the rows for."""
        widths, rows = np.sort([len(term) for term in self.terms])[::-1], self.fewest_rows
        count = len(self.columns.used) + self.data.absorber.fewest_parameters
        self.wide = rows <= count
        if not self.wide:
            return len(widths)
        # Any subset of this size leaves half of the free rows for the error.
        most = int(np.searchsorted(np.cumsum(widths), (rows - count + widths.sum()) / 2, "right"))
        if self.method != "forward" or not most:
            other = 'method="forward" or ' * bool(most)
            raise RegcvError(
                f"With all its terms the model has {count:,} coefficients, but a training set has "
                f"only {rows:,} rows. Use fewer terms, or {other}cv_lasso."
            )
        return most

    def solver(self, values: Floats | None = None, variant: int = 0) -> SubsetPath:
        sizes = self.sizes if values is None else values.astype(np.intp)
        return SubsetPath(self.columns, self.terms, self.margins, self.kept, self.method, sizes)

    def cross_validated(self) -> list[Curve]:
        sizes = self.sizes.astype(float)
        return [Curve(sizes, cross_validate(self.data, self.rounds, self.path(sizes)), self.n)]

    def checked(self, value: object) -> float:
        whole_number("The number of terms", value, int(self.sizes[0]), int(self.sizes[-1]))
        return float(value)  # type: ignore[arg-type]

    def choice(self, value: float, variant: int = 0) -> dict[str, float]:
        return {"size": int(value)}

    def slopes(self, final: FinalFit, values: Floats, variant: int = 0) -> Floats:
        return np.count_nonzero(final.fit.coefs[0, :, 1:], axis=1).astype(float)


def _margins(terms: Sequence[Term]) -> Mask:
    """(T, T) whether the column's term is made of some of the factors of the row's."""
    number = {frozenset(term): i for i, term in enumerate(terms)}
    margins = np.zeros((len(terms), len(terms)), bool)
    for i, term in enumerate(terms):
        parts = (part for size in range(1, len(term)) for part in combinations(term, size))
        margins[i, [number[part] for part in map(frozenset, parts) if part in number]] = True
    return margins


def _refuse_too_many(method: str, terms: Sequence[Sequence[int]]) -> None:
    columns, (most_terms, most_columns) = sum(map(len, terms)), LIMITS[method]
    if len(terms) > most_terms or columns > most_columns:
        other = 'method="forward" or ' * (method != "forward")
        raise RegcvError(
            f"method={method!r} chooses among at most {most_terms:,} terms with {most_columns:,} "
            f"columns, and there are {len(terms):,} with {columns:,}. Put some in keep=, or use "
            f"{other}cv_lasso."
        )
