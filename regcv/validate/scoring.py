"""From coefficients to the linear predictor of some rows, and from there to losses.

The predictor is on the scale of the last column of z = (1, x, y) - shift, so that
``family.loss(predictor, rows.response())`` is a row's loss. For least squares both are measured
from a typical response, which keeps their digits.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from regcv.arrays import Floats, Ints
from regcv.data.data import Data
from regcv.families.family import Family
from regcv.linalg.moments import Moments
from regcv.linalg.rows import BATCH_SIZE, Rows, stable_order
from regcv.runtime import parallel
from regcv.solvers.path import Fit
from regcv.splits import Round
from regcv.validate.scores import Scores

# A turn of a Python loop over splits takes as long as gathering this many coefficients.
SPLIT_OVERHEAD = 2_000


def held_out_predictor(rows: Rows, sizes: Ints, coefs: Floats) -> Floats:
    """The (rows, L) linear predictor of the validation rows of S splits.

    The rows come one split after another, `sizes` of them each, and `coefs` is (S, L, q + 1).
    """
    predictor = np.empty((len(rows), coefs.shape[1]))
    rows, split = rows.only(np.arange(coefs.shape[2])), np.repeat(np.arange(len(sizes)), sizes)
    start = 0
    for batch in rows.batches(width=rows.width + coefs.shape[1]):
        here = slice(start, start := start + len(batch))
        first, last = split[here][[0, -1]]
        if (last - first) * SPLIT_OVERHEAD > len(batch) * coefs.shape[1] * coefs.shape[2]:
            predictor[here] = np.einsum("ilj,ji->il", coefs[split[here]], batch.dense())
            continue
        matrix, edges = batch.matrix(), np.searchsorted(split[here], np.arange(first, last + 2))
        for path, a, b in zip(coefs[first : last + 1], edges, edges[1:], strict=False):
            if a < b:
                predictor[here][a:b] = matrix.at(slice(a, b)).times(path).T
    offset = rows.offset()
    return predictor if offset is None else predictor + offset[:, None]


def predictor_of(rows: Rows, coefs: Floats) -> Floats:
    """The (rows, L) linear predictor under one fit's (L, q + 1) `coefs`."""
    return held_out_predictor(rows, np.array([len(rows)]), coefs[None])


def errors_of(rows: Rows, coefs: Floats) -> Floats:
    """The (rows, L) errors of least squares under one fit's (L, q + 1) `coefs`."""
    return rows.response()[:, None] - predictor_of(rows, coefs)


def predictor_in_one_pass(data: Data, index: Ints, sizes: Ints, coefs: Floats) -> Floats:
    """As `held_out_predictor` for (S, q + 1) `coefs`, but reading the design in its own order.

    Splits' rows lie all over the design, and going through it once keeps what is read in the cache.
    """
    split, predictor = np.repeat(np.arange(len(sizes)), sizes), np.empty(len(index))

    def fill(part: Ints) -> None:
        rows, counts = data.chunk.rows(index[part]), np.bincount(split[part])
        predictor[part] = held_out_predictor(rows, counts, coefs[:, None])[:, 0]

    if not len(index):
        return predictor
    stretch = index // max(256, BATCH_SIZE // data.footprint.row)
    order = stable_order(stretch, int(stretch.max()))
    parallel(fill, np.split(order, np.flatnonzero(np.diff(stretch[order])) + 1))
    return predictor


def validation_rows(data: Data, rounds: Sequence[Round]) -> Ints:
    """The row behind each held-out prediction, one split after another."""
    return np.concatenate([data.membership(r.cells).validation(r)[0] for r in rounds])


def with_predictor(data: Data, rounds: Sequence[Round], scores: Scores) -> Scores:
    """The scores of a single candidate, with the predictor of every held-out row."""
    if scores.predictor is not None:
        return scores
    assert scores.coefs is not None
    index = validation_rows(data, rounds)
    return replace(
        scores, predictor=predictor_in_one_pass(data, index, scores.test_rows, scores.coefs)
    )


def split_sums(values: Floats, sizes: Ints) -> Floats:
    """The sums of `values` over each split's rows, given how many rows each split has."""
    sums = np.zeros((len(sizes), *values.shape[1:]))
    sums[sizes > 0] = np.add.reduceat(values, (np.cumsum(sizes) - sizes)[sizes > 0])
    return sums


def validation_totals(
    data: Data, rows: Rows, sizes: Ints, predictor: Floats, mean: Floats, train_rows: Ints
) -> dict[str, Any]:
    """The fields of Scores that follow from the (rows, L) held-out `predictor` of S splits.

    `mean` is the mean response of each training set, on the scale of ``rows.response()``.
    """
    family, y, w = data.family, rows.response()[:, None], rows.weights
    baseline = family.baseline_predictor(mean, train_rows.astype(float)).repeat(sizes)[:, None]
    predictor, baseline = (data.absorber.scored(p, rows, sizes) for p in (predictor, baseline))
    loss = family.loss(predictor, y)
    return {
        "train_rows": train_rows,
        "test_rows": sizes,
        "test_weight": split_sums(w, sizes),
        "train_mean": mean + data.shift[-1],
        "baseline_loss": split_sums(w * family.loss(baseline, y)[:, 0], sizes),
        "test_loss": split_sums(w[:, None] * loss, sizes),
        "test_squares": split_sums(w[:, None] * loss**2, sizes),
        "predictor": predictor[:, 0] if predictor.shape[1] == 1 else None,
    }


def training_loss(family: Family, training: Moments | Rows, fit: Fit) -> Floats:
    """(L,) the total loss of one fit on its own training set."""
    if fit.loss is not None:
        return np.array([fit.loss])
    if isinstance(training, Moments):
        return training.residual_squares(fit.coefs)[0]
    predictor = predictor_of(training, fit.coefs[0])
    return training.weights @ family.loss(predictor, training.response()[:, None])
