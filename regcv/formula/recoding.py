"""The coding that a training set would get from its own rows.

A penalty depends on the coding: ridge shrinks each level towards the reference level. The design
is coded once, from all rows. If a training set lacks some levels, a fit to its rows alone would
have other columns: a new reference level under Treatment, and new contrasts under Sum, Helmert,
Diff and Poly. On the training rows those columns are combinations of the design's own, term by
term, so the same fit comes from the design times a matrix T.

The user's choices are kept. If the level named in `Treatment("b")` or `Sum("b")` is absent, no
other level takes its place, since only its name could choose one: each level that is present keeps
its dummy, and all are shrunk towards a common intercept. A contrast given as a matrix keeps its
rows.
"""

from collections.abc import Iterator
from itertools import compress
from math import prod

import numpy as np

from regcv.arrays import Floats, Mask
from regcv.formula.contrasts import coding_of_subset, reference_can_move
from regcv.formula.layout import Factor, Layout
from regcv.linalg.coding import Dummies
from regcv.linalg.recoding import CANCELLED, RecodedTerm, Recoding


def needs_recoding(layout: Layout, level_weights: Floats) -> Mask:
    """Return an (S,) mask of the training sets whose absent levels may change the contrasts.

    `level_weights` is (S, levels): each set's total weight at each level of each factor.
    """
    needed = np.zeros(level_weights.shape[:-1], bool)
    for factor, weights in _by_factor(layout, level_weights):
        for coding in factor.codings.values():
            if not isinstance(coding, Dummies):
                needed |= (weights == 0).any(axis=-1)
            elif coding.reference is not None and reference_can_move(
                factor.contrast, factor.levels
            ):
                needed |= weights[..., coding.reference] == 0
    return needed


def recoding(layout: Layout, level_weights: Floats) -> Recoding | None:
    """Return the `Recoding` from the design's columns to those a training set alone would have.

    `level_weights` has the set's total weight at each level of each factor. Returns None if the
    columns need no change.
    """
    changes = {
        (factor.name, full): change
        for factor, weights in _by_factor(layout, level_weights)
        if weights.any() and not weights.all()
        for full in factor.codings
        if (change := _change(factor, full, weights > 0)) is not None
    }
    if not changes:
        return None
    kept, terms = np.ones(len(layout.names) + 2, bool), []
    for subterm in layout.subterms():
        found = [changes.get((code, subterm.full.get(code, False))) for code in subterm.factors]
        columns, shape = slice(1 + subterm.start, 1 + subterm.stop), layout.shape(subterm)
        for axis, change in enumerate(found):
            if change is not None and change.ndim == 1:
                kept[columns].reshape(-1, shape[axis], prod(shape[:axis]))[:, change == 0] = False
        matrices = tuple(None if m is None or m.ndim == 1 else m for m in found)
        if any(matrix is not None for matrix in matrices):
            terms.append(RecodedTerm(columns, tuple(shape), matrices))
    return Recoding(kept, tuple(terms))


def _by_factor(layout: Layout, level_weights: Floats) -> Iterator[tuple[Factor, Floats]]:
    return zip(layout.factors.values(), layout.by_factor(level_weights).values(), strict=True)


def _change(factor: Factor, full: bool, present: Mask) -> Floats | None:
    """The square matrix that turns a factor's columns into those of the levels that are present.

    If it is diagonal, only its diagonal is returned. None stands for the identity.
    """
    coding = factor.codings[full]
    if isinstance(coding, Dummies):
        if coding.reference is None or present[coding.reference]:
            return None
        if not reference_can_move(factor.contrast, factor.levels):
            return None
    own = coding_of_subset(factor.contrast, factor.levels, present, full)
    if own is None or own.width > coding.width:
        return None
    if isinstance(coding, Dummies):
        assert isinstance(own, Dummies)
        new_reference = np.flatnonzero(present)[own.reference]
        return (np.arange(coding.width) != coding.column_of_level[new_reference]).astype(float)

    # A new column takes the place of the old one of its name, which keeps its penalty weight.
    place = {suffix: j for j, suffix in enumerate(coding.suffixes)}
    vacant = iter(compress(range(coding.width), ~np.isin(coding.suffixes, own.suffixes)))
    places = [place[suffix] if suffix in place else next(vacant) for suffix in own.suffixes]
    old, new = coding.matrix[present], np.zeros((own.levels, coding.width))
    new[:, places] = own.matrix
    if np.array_equal(old, new):
        return None
    if np.array_equal(old[:, places], own.matrix):
        return new.any(axis=0).astype(float)
    change = np.linalg.lstsq(old, new)[0].astype(float, copy=False)
    change[np.abs(change) < CANCELLED * np.abs(change).max()] = 0  # rounding error of a zero
    return change if np.allclose(old @ change, new, atol=1e-10 * np.abs(new).max()) else None
