"""Least squares without each of many terms, from one fit.

Write the coefficients as b = W c, where W makes the design's columns orthonormal. Leaving out a
term is the constraint W_t c = 0, where W_t is the term's rows of W. In an orthonormal basis the
constrained fit is the projection of c on that constraint. With q columns this costs q² for each
term, where a refit costs q³.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from regcv.arrays import Floats, Ints, Invariance, Mask
from regcv.data.data import Data
from regcv.data.effects import Effects
from regcv.data.moments import split_moments
from regcv.families.family import Family
from regcv.families.gaussian import GAUSSIAN
from regcv.linalg.columns import Columns
from regcv.linalg.moments import Moments, with_qr_fallback
from regcv.linalg.span import Span, span_of
from regcv.runtime import checkpoint
from regcv.solvers.least_squares import LeastSquares, on_all_columns
from regcv.solvers.path import Fit, Form, apply_in_form
from regcv.splits import Round
from regcv.validate.scoring import predictor_of
from regcv.validate.shortcuts.merged_moments import moments_suffice
from regcv.validate.unseen import fill_unseen_levels

# A projection loses as many digits as the design's condition number has. Past this, refit.
ILL_CONDITIONED = 1e7


def without(columns: Columns, term: Ints) -> Columns:
    """The same columns, less those of one term."""
    return columns.only(np.setdiff1d(columns.used, term))


@dataclass(frozen=True, eq=False)
class EachDropped:
    """A path whose candidate l is least squares without the columns `terms[l]`."""

    columns: Columns
    terms: Sequence[Ints]
    family: Family = GAUSSIAN
    invariance: Invariance = "span"

    @property
    def candidates(self) -> int:
        return len(self.terms)

    def form(self, n: int, q: int) -> Form:
        return "moments"

    def fit(self, training: Moments) -> Fit:
        used = self.columns.used
        span = span_of(training, used)
        member = np.zeros((len(training.shift), len(self.terms)), bool)
        for number, term in enumerate(self.terms):
            member[term, number] = True
        member = member[used]
        values = np.stack([_projected(span, s, member) for s in range(len(training))])
        coefs, left_out = on_all_columns(self.columns, span, values)
        for s, number in np.argwhere(_needs_refit(span, training, used, member)):
            checkpoint()
            smaller = LeastSquares(without(self.columns, self.terms[number]))
            coefs[s, :, number] = smaller.fit(training[s : s + 1]).coefs[0, 0]
        return Fit(coefs.mT, span.kept.sum(axis=1), left_out)


def _projected(span: Span, s: int, member: Mask) -> Floats:
    """The (columns, terms) coefficients in training set `s`, without each term in turn.

    `member` has the same shape, and marks the columns of each term.
    """
    whitener, fit = span.whitener[s], span.coordinates[s, :, -1]
    member = member & span.kept[s, :, None]
    widths, removed = member.sum(axis=0), np.zeros(member.shape)
    for width in np.unique(widths[widths > 0]):
        alike = widths == width
        rows = np.nonzero(member[:, alike].T)[1].reshape(-1, width)
        basis = np.linalg.qr(whitener[rows].mT)[0]
        removed[:, alike] = np.vecdot(basis, (fit @ basis)[:, None, :]).T
    return whitener @ (fit[:, None] - removed) * ~member


def _needs_refit(span: Span, training: Moments, used: Ints, member: Mask) -> Mask:
    """For each training set and term, whether the projection would be wrong.

    That is so if the design is ill-conditioned, or if the term and another are aliased with each
    other. Without the term, the other would take its place.
    """
    norms = np.sqrt(training.squares[:, used])
    growth = np.abs(span.whitener * norms[:, :, None]).max(axis=(1, 2))
    refit = np.repeat(growth[:, None] > ILL_CONDITIONED, member.shape[1], axis=1)
    (aliased,) = np.nonzero(~span.kept.all(axis=0))
    if len(aliased):
        parts = np.abs(span.regress(used[aliased], used)) * norms[:, :, None]
        made_of = (parts > 1e-9 * norms[:, None, aliased]) & ~span.kept[:, None, aliased]
        others = ~member & (used > 0)[:, None]
        shared = np.where(member[aliased], made_of.mT @ others, made_of.mT @ member)
        refit |= shared.any(axis=1)
    return refit


def held_out_errors(data: Data, round_: Round, path: EachDropped) -> Iterator[Floats]:
    """For each split, the (terms, rows) errors on its validation rows."""
    members = data.membership(round_.cells)
    for split in round_:
        index = members.validation(split)[0]
        if moments_suffice(data, path):
            test, fit = data.chunk.rows(index), _from_moments(data, split, path)
        else:
            train, effects = data.chunk.trained_on(members.training(split), path.invariance)
            test, fit = train.at(index), apply_in_form(train, "moments", path.fit)
            fill_unseen_levels(data, fit, train.tally(), test.tally(), effects)
        predictor = predictor_of(test, fit.coefs[0])
        yield test.response() - data.absorber.scored(predictor, test, np.array([len(test)])).T


def _from_moments(data: Data, split: Round, path: EachDropped) -> Fit:
    def attempt(rooted: bool) -> Fit:
        train, test = split_moments(data, split, rooted)
        fit = path.fit(train)
        fill_unseen_levels(data, fit, train.tally, test.tally, Effects())
        return fit

    return with_qr_fallback(attempt)
