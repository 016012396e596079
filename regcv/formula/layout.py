"""Which columns a model has: their order, contrasts and names, all as in patsy.

patsy codes a term as one or more *subterms*. In each, a categorical factor is *reduced* (a column
fewer than its levels) or *full*, so that no column repeats what earlier terms span. A subterm's
columns are the products of its factors' columns, with the first factor changing fastest.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import product
from math import prod
from typing import Any, NamedTuple

import numpy as np
import patsy
from patsy.contrasts import code_contrast_matrix
from patsy.redundancy import pick_contrasts_for_term

from regcv.arrays import Floats
from regcv.errors import RegcvError
from regcv.formula.naming import INTERCEPT, some
from regcv.formula.terms import Term
from regcv.formula.values import Levels, python_labels

MAX_CROSSED = 8  # categorical factors in a term, whose 2^k subsets patsy compares
MAX_COLUMNS = 1_000_000
MAX_CELLS = 2_000_000_000  # 16 GB


class Coding(NamedTuple):
    matrix: Floats  # (levels, columns)
    suffixes: list[str]


@dataclass(frozen=True, eq=False)
class Factor:
    """A categorical factor."""

    name: str
    levels: tuple[Any, ...]
    codings: dict[bool, Coding]  # those in use, by whether they are full


class Subterm(NamedTuple):
    factors: Term
    full: Mapping[str, bool]  # has the categorical factors only
    start: int
    stop: int


@dataclass(frozen=True, eq=False)
class Layout:
    names: tuple[str, ...]
    terms: dict[Term, tuple[Subterm, ...]]  # in column order; the intercept is ()
    factors: dict[str, Factor]
    widths: dict[str, int]  # of the numeric factors that have several columns

    def subterms(self, terms: Iterable[Term] | None = None) -> list[Subterm]:
        chosen = self.terms.values() if terms is None else (self.terms[term] for term in terms)
        return [subterm for subterms in chosen for subterm in subterms]

    def contrast(self, subterm: Subterm, code: str) -> Floats:
        return self.factors[code].codings[subterm.full[code]].matrix

    def shape(self, subterm: Subterm) -> list[int]:
        """How many columns each of a subterm's factors brings."""
        return [
            self.contrast(subterm, f).shape[1] if f in subterm.full else self.widths.get(f, 1)
            for f in subterm.factors
        ]


def term_name(term: Term) -> str:
    return ":".join(term) or INTERCEPT


def lay_out(
    terms: Iterable[Term], levels: Mapping[str, Levels], widths: dict[str, int], n: int
) -> Layout:
    """Settle the columns of `terms`, refusing a matrix of `n` rows that would pass the limits."""
    plan = _plan(terms, levels, widths)
    _refuse_oversize(plan, levels, widths, n)
    factors = {c: Factor(c, tuple(python_labels(v.labels)), {}) for c, v in levels.items()}

    def pieces(code: str, full: bool | None) -> list[str]:
        if full is None:
            return [f"{code}[{j}]" for j in range(widths[code])] if code in widths else [code]
        factor = factors[code]
        if full not in factor.codings:
            factor.codings[full] = _coding(factor, levels[code].contrast, full)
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
            start, backwards = len(names), [pieces(code, full.get(code)) for code in codes[::-1]]
            names += [term_name(parts[::-1]) for parts in product(*backwards)]
            subterms.append(Subterm(codes, full, start, len(names)))
        laid[term] = tuple(subterms)
    return Layout(tuple(names), laid, factors, widths)


_Plan = dict[Term, list[dict[str, bool]]]
_ONE_COLUMN: list[dict[str, bool]] = [{}]  # the plan of a plain product of numbers


def _plan(terms: Iterable[Term], levels: Mapping[str, Levels], widths: dict[str, int]) -> _Plan:
    """patsy's order of terms, and for each subterm which categorical factors are full.

    Only terms with the same numeric factors can repeat each other, so those are coded together.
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
    def width(code: str, full: dict[str, bool]) -> int:
        return len(levels[code].labels) - 1 + full[code] if code in full else widths.get(code, 1)

    sizes = {
        term: sum(prod(width(code, full) for code in term) for full in choices)
        for term, choices in plan.items()
        if choices is not _ONE_COLUMN
    }
    q = len(plan) - len(sizes) + sum(sizes.values())
    if q <= MAX_COLUMNS and n * q <= MAX_CELLS:
        return
    remedy = "Use fewer terms, or a Dask DataFrame."
    if sizes and 2 * sizes[widest := max(sizes, key=sizes.__getitem__)] > q:
        remedy = (
            f"{term_name(widest)} alone has {sizes[widest]:,} columns. A factor with many levels "
            "can be passed as absorb=, which builds no dummies."
        )
    raise RegcvError(
        f"The design matrix would have {n:,} rows and {q:,} columns ({n * q * 8e-9:,.1f} GB), past "
        f"the limit of {MAX_COLUMNS:,} columns or {MAX_CELLS * 8e-9:.0f} GB. {remedy}"
    )


def _coding(factor: Factor, contrast: Any, full: bool) -> Coding:
    try:
        coded = code_contrast_matrix(full, factor.levels, contrast, default=patsy.Treatment)
        matrix = np.asarray(coded.matrix, dtype=float)
        if len(matrix) != len(factor.levels) or not np.isfinite(matrix).all():
            raise ValueError("it needs one row of finite numbers for each level")
    except (patsy.PatsyError, AttributeError, IndexError, TypeError, ValueError) as error:
        raise RegcvError(
            f"The contrast of {factor.name} does not fit its levels in the rows used "
            f"({some(factor.levels)}): {error}."
        ) from error
    return Coding(matrix, list(coded.column_suffixes))
