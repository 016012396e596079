"""What each term of a model contributes to its predictions on new rows."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from regcv.arrays import Floats, Ints
from regcv.formula.frames import needs_all_rows
from regcv.formula.layout import term_name
from regcv.formula.terms import Term
from regcv.inference.downdate import EachDropped, path_errors, without
from regcv.inference.paired import Pairing, Scored, total_loss
from regcv.inference.spread import check_level
from regcv.runtime import parallel, single_threaded_blas
from regcv.solvers.least_squares import LeastSquares
from regcv.validate.driver import cross_validate
from regcv.validate.job import Job
from regcv.validate.run import Run
from regcv.validate.shortcuts.shortcut import LIGHT

HELD_LOSSES = 2**25  # at one time


def drop_terms(run: Run, level: float, job: Job) -> pd.DataFrame:
    """For each term that no other contains: the CV error without it, and the paired change."""
    check_level(level)
    if not run.data.in_memory:
        needs_all_rows("drop_terms()")
    recipe = run.data.recipe
    terms = {term_name(term): term for term in recipe.layout.terms}
    names = recipe.droppable() if len(terms) > 1 else []
    pairing = Pairing([run])
    full = pairing.scored(run, run.losses, total_loss)

    def row(smaller: Scored) -> tuple[float, ...]:
        return pairing.units.mean(smaller.losses), *pairing.difference(smaller, full, level)

    def refitted(name: str) -> tuple[float, ...]:
        if name in recoding:
            smaller = _rebuilt(run, job, terms[name])
        else:
            smaller = _restricted(run, 1 + recipe.columns_of(name))
        return row(pairing.scored(smaller, smaller.losses, total_loss))

    recoding = {name for name in names if _recodes(run, terms[name])}
    rows = {}
    # One fit a split serves all terms, unless the splits are the more numerous.
    if isinstance(run.path, LeastSquares) and len(run.splits) <= 10 * len(names):
        plain = [name for name in names if name not in recoding]
        columns = [1 + recipe.columns_of(name) for name in plain]
        with single_threaded_blas():
            rows = dict(zip(plain, map(row, _downdated(run, pairing, columns)), strict=True))
    rest = [name for name in names if name not in rows]
    progress = "Terms" if run.data.progress else None
    rows |= zip(
        rest,
        parallel(refitted, rest, light=run.data.n * run.data.q < LIGHT, progress=progress),
        strict=True,
    )
    return pd.DataFrame(
        [rows[name] for name in names],
        pd.Index(names, name="term", dtype="str"),
        [run.path.family.loss_name, "change", "low", "high", "pvalue"],
        dtype=float,
    )


def _recodes(run: Run, term: Term) -> bool:
    """Whether the smaller formula might be more, or less, than the other terms' columns.

    A term's columns also span those of its margins that the formula lacks, such as the constant
    in ``0 + g`` or g in ``g:h + g:k``. Another term may take them over.
    """
    recipe = run.data.recipe
    terms, constant = recipe.layout.terms, recipe.constant
    if constant is not None and constant[recipe.terms[term_name(term)]].any():
        return True
    categorical = recipe.layout.factors.keys()
    if categorical.isdisjoint(term):
        return False
    present, own = set(map(frozenset, terms)), frozenset(term)
    return any(
        own & other not in present for other in present if other - categorical == own - categorical
    )


def _rebuilt(run: Run, job: Job, term: Term) -> Run:
    keep = np.zeros(len(job.frame), bool)
    keep[run.data.design.rows] = True
    formula = replace(job.formula, terms=tuple(t for t in job.formula.terms if set(t) != set(term)))
    recipe = run.data.recipe
    if recipe.constant is not None and len(recipe.columns_of(term_name(term))) > 1:
        formula = replace(formula, intercept=True)  # the level that the term stood in for stays
    data = replace(job, formula=formula, keep=keep).data()
    return Run(data, run.splits, job.method.unpenalized(data.columns()))


def _restricted(run: Run, term: Ints) -> Run:
    columns = without(run.data.columns(), term)
    path = replace(run.path, columns=columns)  # type: ignore[type-var]
    return Run(run.data, run.splits, path)


def _downdated(run: Run, pairing: Pairing, terms: Sequence[Ints]) -> Iterator[Scored]:
    data, pairs = run.data, pairing.pairs
    step = max(HELD_LOSSES // len(run.rows), 1)
    for first in range(0, len(terms), step):
        path = EachDropped(data.columns(), terms[first : first + step])
        losses, start = np.empty((len(path.terms), len(run.rows))), 0
        for round_ in run.splits.rounds:
            for rows, errors in path_errors(data, round_, path):
                np.square(errors, out=losses[:, start : (start := start + len(rows))])
        rises: Floats | list[None] = [None] * len(losses)
        if pairs is not None:
            single, double = (
                cross_validate(data, splits.rounds[:1], path).test_loss
                for splits in (pairs.folds, pairs.pairs)
            )
            rises = pairs.rises(single, double).T
        yield from map(Scored, losses, rises)
