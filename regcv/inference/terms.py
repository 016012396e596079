"""What each term of a model contributes to its predictions on new rows."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from regcv.arrays import Floats, Ints
from regcv.formula.layout import term_name
from regcv.formula.terms import Term
from regcv.inference.downdate import EachDropped, held_out_errors, without
from regcv.inference.paired import OWN_LOSS, Pairing, Scored
from regcv.inference.spread import check_level
from regcv.runtime import parallel, single_threaded_blas
from regcv.solvers.least_squares import LeastSquares
from regcv.validate.driver import cross_validate
from regcv.validate.job import Job
from regcv.validate.run import Run
from regcv.validate.shortcuts.shortcut import LIGHT

HELD_LOSSES = 2**25  # the most row-level losses that are in memory at one time
COLUMNS = ["change", "low", "high", "pvalue", "ratio", "ratio_low", "ratio_high"]


def drop_terms(run: Run, level: float, job: Job) -> pd.DataFrame:
    """For each term that no other contains: the CV error without it, and the paired test."""
    check_level(level)
    run.data.require_memory("drop_terms()")
    recipe = run.data.recipe
    terms = {term_name(term): term for term in recipe.layout.terms}
    names = recipe.droppable() if len(terms) > 1 else []
    pairing = Pairing([run])

    def scored(model: Run) -> Scored:
        losses = model.losses
        return pairing.scored(model, OWN_LOSS, model.loss, lambda _: losses)

    full = scored(run)
    full.increases  # noqa: B018  (computed here, once, and not by each thread)

    def row(smaller: Scored) -> tuple[float, ...]:
        return smaller.error, *pairing.test(smaller, full, level)[: len(COLUMNS)]

    def refitted(name: str) -> tuple[float, ...]:
        if name in recoded:
            return row(scored(_rebuilt(run, job, terms[name])))
        columns = without(run.data.columns(), 1 + recipe.columns_of(name))
        return row(scored(Run(run.data, run.splits, job.method.unpenalized(columns))))

    recoded = {name for name in names if _changes_coding(run, terms[name])}
    rows = {}
    # One fit in each split serves all terms. Refits are quicker with many more splits than terms,
    # and with large factors, whose dummies a refit never makes dense.
    few_splits = len(run.splits) <= 10 * len(names)
    if isinstance(run.path, LeastSquares) and few_splits and not run.data.footprint.sparse:
        plain = [name for name in names if name not in recoded]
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
        [run.family.loss_name, *COLUMNS],
        dtype=float,
    )


def _changes_coding(run: Run, term: Term) -> bool:
    """Whether the formula without a term might not simply be the other terms' columns.

    A term's columns also span those of its margins that the formula lacks, such as the constant
    in ``0 + g``, or g in ``g:h + g:k``. Without the term, another may be coded to take them over.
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
    """The run of the formula without a term, on the same rows and splits."""
    keep = np.zeros(len(job.frame), bool)
    keep[run.data.design.rows] = True
    formula = replace(job.formula, terms=tuple(t for t in job.formula.terms if set(t) != set(term)))
    recipe = run.data.recipe
    if recipe.constant is not None and len(recipe.columns_of(term_name(term))) > 1:
        formula = replace(formula, intercept=True)  # the term stood in for the intercept
    data = replace(job, formula=formula, keep=keep).data()
    return Run(data, run.splits, job.method.unpenalized(data.columns()))


def _downdated(run: Run, pairing: Pairing, terms: Sequence[Ints]) -> Iterator[Scored]:
    """For each term in turn, yield the held-out losses of least squares without it.

    A term is given by its columns. Each item also has the mean of those losses and what the
    paired test needs for its variance floor. One fit in each split serves a whole batch of terms.
    """
    data, pairs, shares = run.data, pairing.pairs, run.weights / run.total_weight

    def scored(losses: Floats, increases: Floats) -> Scored:
        return Scored(float(shares @ losses), lambda _: losses, lambda: increases)

    step = max(HELD_LOSSES // len(run.rows), 1)
    for first in range(0, len(terms), step):
        path = EachDropped(data.columns(), terms[first : first + step])
        losses, start = np.empty((len(path.terms), len(run.rows))), 0
        for round_ in run.splits.rounds:
            for errors in held_out_errors(data, round_, path):
                np.square(errors, out=losses[:, start : (start := start + errors.shape[1])])
        increases = np.empty((len(losses), 0))
        if pairs is not None:
            single, double = (
                cross_validate(data, splits.rounds[:1], path).test_loss
                for splits in (pairs.folds, pairs.pairs)
            )
            increases = pairs.increases(single, double).T
        yield from map(scored, losses, increases)
