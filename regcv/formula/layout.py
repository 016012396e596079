"""Which columns a model has: their order, contrasts and names, all as in patsy.

patsy codes a term as one or more *subterms*. In each, a categorical factor is *reduced* (it has
one column fewer than it has levels) or *full*, so that no column repeats what earlier terms span.
For example, in "y ~ a:b" the term a:b has two subterms: b reduced, and a reduced times b full. A
subterm's columns are the products of its factors' columns, with the first factor changing fastest.

As in patsy, a *factor* is any part of a term, numeric or categorical, and its *code* is its text
in the formula, such as "np.log(x)" or "C(g)".
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import product
from math import prod
from typing import Any, NamedTuple

import patsy
from patsy.redundancy import pick_contrasts_for_term

from regcv.arrays import Floats
from regcv.errors import RegcvError
from regcv.formula.contrasts import coding_of
from regcv.formula.naming import INTERCEPT
from regcv.formula.scope import Captured
from regcv.formula.terms import Term
from regcv.formula.values import Levels, python_labels
from regcv.linalg.coding import Coding

MAX_CROSSED = 8  # categorical factors in a term, whose 2^k subsets patsy compares
MAX_COLUMNS = 1_000_000
MAX_CELLS = 2_000_000_000  # numbers that the design stores: 16 GB
# A subterm whose categorical factors give this many columns is stored as level numbers.
WIDE = 32


@dataclass(frozen=True, eq=False)
class Factor:
    """A categorical factor."""

    name: str
    levels: tuple[Any, ...]
    codings: dict[bool, Coding]  # its codings: True for the full one, False for the reduced one
    _given: Captured  # holds the contrast, which may be an object that plain pickle refuses

    @property
    def contrast(self) -> Any:
        """The contrast as the user gave it in C(), or None."""
        return self._given["contrast"]


class Subterm(NamedTuple):
    """Design columns `start` to `stop`, which are the products of some factors' columns."""

    factors: Term
    full: Mapping[str, bool]  # for each categorical factor, whether its coding is full
    start: int
    stop: int


@dataclass(frozen=True, eq=False)
class Layout:
    """The columns of a design, by term."""

    names: tuple[str, ...]
    terms: dict[Term, tuple[Subterm, ...]]  # in column order; the intercept is ()
    factors: dict[str, Factor]  # the categorical ones, by code
    widths: dict[str, int]  # of the numeric factors that have several columns

    def subterms(self, terms: Iterable[Term] | None = None) -> list[Subterm]:
        """Return the subterms of `terms`, or of all terms, as one list."""
        chosen = self.terms.values() if terms is None else (self.terms[term] for term in terms)
        return [subterm for subterms in chosen for subterm in subterms]

    def coding(self, subterm: Subterm, code: str) -> Coding:
        """How a subterm codes one of its categorical factors."""
        return self.factors[code].codings[subterm.full[code]]

    def is_wide(self, subterm: Subterm) -> bool:
        """Whether a subterm has enough dummies to be stored as level numbers, given enough rows."""
        return (
            bool(subterm.full) and prod(self.coding(subterm, f).width for f in subterm.full) >= WIDE
        )

    def by_factor(self, values: Floats) -> dict[str, Floats]:
        """Split (..., levels) values, listed factor after factor, into a dict by factor."""
        parts, start = {}, 0
        for code, factor in self.factors.items():
            parts[code] = values[..., start : start + len(factor.levels)]
            start += len(factor.levels)
        return parts

    def shape(self, subterm: Subterm) -> list[int]:
        """Return the number of columns of each factor in a subterm. Their product is its width."""
        return [
            self.coding(subterm, f).width if f in subterm.full else self.widths.get(f, 1)
            for f in subterm.factors
        ]


def term_name(term: Term) -> str:
    return ":".join(term) or INTERCEPT


def lay_out(
    terms: Iterable[Term], levels: Mapping[str, Levels], widths: dict[str, int], n: int
) -> Layout:
    """Return the `Layout` of `terms`. Raises RegcvError if `n` rows of it would be too large.

    `levels` has the categorical factors, and `widths` the numeric ones with several columns.
    """
    plan = _plan(terms, levels, widths)
    _refuse_oversize(plan, levels, widths, n)
    factors = {
        code: Factor(code, tuple(python_labels(v.labels)), {}, Captured(contrast=v.contrast))
        for code, v in levels.items()
    }

    def column_names(code: str, full: bool | None) -> list[str]:
        if full is None:
            return [f"{code}[{j}]" for j in range(widths[code])] if code in widths else [code]
        factor = factors[code]
        if full not in factor.codings:
            factor.codings[full] = coding_of(code, factor.contrast, factor.levels, full)
        return [code + suffix for suffix in factor.codings[full].suffixes]

    names: list[str] = []
    laid: dict[Term, tuple[Subterm, ...]] = {}
    for term, choices in plan.items():
        if choices is _ONE_COLUMN:
            laid[term] = (Subterm(term, choices[0], len(names), len(names) + 1),)
            names.append(":".join(term) or INTERCEPT)
            continue
        subterms = []
        for full in choices:
            codes = tuple(code for code in term if code in full or code not in levels)
            start = len(names)
            backwards = [column_names(code, full.get(code)) for code in codes[::-1]]
            names += [term_name(parts[::-1]) for parts in product(*backwards)]
            subterms.append(Subterm(codes, full, start, len(names)))
        laid[term] = tuple(subterms)
    return Layout(tuple(names), laid, factors, widths)


_Plan = dict[Term, list[dict[str, bool]]]
_ONE_COLUMN: list[dict[str, bool]] = [{}]  # the plan of a plain product of numbers


def _plan(terms: Iterable[Term], levels: Mapping[str, Levels], widths: dict[str, int]) -> _Plan:
    """Return the terms in patsy's order, each with a dict for each of its subterms.

    The dict says whether each categorical factor is fully coded. Only terms with the same numeric
    factors can be redundant with each other, so those are coded together.
    """
    special = levels.keys() | widths.keys()
    buckets: dict[Term, list[Term]] = {(): []}
    for term in terms:
        alone = len(term) == 1 and term[0] not in levels
        numeric = term if alone else tuple(sorted(code for code in term if code not in levels))
        buckets.setdefault(numeric, []).append(term)
    plan: _Plan = {}
    for numeric, bucket in buckets.items():
        if len(bucket) == 1 and special.isdisjoint(bucket[0]):
            plan[bucket[0]] = _ONE_COLUMN
            continue
        spanned: set[Any] = set()
        for term in sorted(bucket, key=len):
            if len(term) - len(numeric) > MAX_CROSSED:
                raise RegcvError(
                    f"{term_name(term)} crosses {len(term) - len(numeric)} categorical factors, "
                    f"past the limit of {MAX_CROSSED}. Join them into one column."
                )
            plan[term] = pick_contrasts_for_term(patsy.Term(term), set(numeric), spanned)
    return plan


def _refuse_oversize(
    plan: _Plan, levels: Mapping[str, Levels], widths: dict[str, int], n: int
) -> None:
    """Raise RegcvError if the design would have too many columns or take too much memory."""
    columns = {term: 1 for term, choices in plan.items() if choices is _ONE_COLUMN}
    stored = dict(columns)
    for term in plan.keys() - columns.keys():
        numeric = prod(widths.get(code, 1) for code in term)
        dummies = [prod(len(levels[c].labels) - 1 + full[c] for c in full) for full in plan[term]]
        columns[term] = numeric * sum(dummies)
        stored[term] = sum(numeric * count if count < WIDE else numeric + 1 for count in dummies)
    q, cells = sum(columns.values()), n * sum(stored.values())
    if q > MAX_COLUMNS:
        problem, sizes = f"have {q:,} columns, past the limit of {MAX_COLUMNS:,}", columns
        remedy = "Use fewer terms, or pass factors with many levels, or their pairs, as absorb=."
    elif cells > MAX_CELLS:
        problem = f"take {cells * 8e-9:,.1f} GB, past the limit of {MAX_CELLS * 8e-9:.0f} GB"
        remedy, sizes = "Use fewer terms, or a Dask DataFrame.", stored
    else:
        return
    widest = max(sizes, key=sizes.__getitem__)
    if 2 * sizes[widest] > sum(sizes.values()):
        remedy = f"{term_name(widest)} alone has {columns[widest]:,} columns. {remedy}"
    raise RegcvError(f"The design matrix of {n:,} rows would {problem}. {remedy}")
