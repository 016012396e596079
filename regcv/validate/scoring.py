"""From coefficients to errors on some rows, and from errors to losses."""

from typing import Any

import numpy as np

from regcv.arrays import Floats, Ints
from regcv.data.data import Data
from regcv.families.family import Family
from regcv.linalg.moments import Moments
from regcv.linalg.rows import BATCH_SIZE, Rows, stable_order
from regcv.runtime import parallel
from regcv.solvers.path import Fit


def losses(errors: Floats, y: Floats, family: Family) -> Floats:
    """Squared error or log loss, from y less the prediction on the link scale."""
    return errors * errors if family.least_squares else family.loss(y - errors, y)


def baseline_losses(y: Floats, mean: Floats | float, family: Family) -> Floats:
    """Squared error of the training mean, or log loss of the training share."""
    if family.least_squares:
        return (y - mean) ** 2
    return -np.log(np.maximum(np.where(y > 0, mean, 1 - mean), np.finfo(float).eps))


def held_out_errors(rows: Rows, sizes: Ints, coefs: Floats) -> Floats:
    """(rows, L) errors, where successive runs of `sizes` rows use successive (L, q + 1) `coefs`."""
    owner = np.repeat(np.arange(len(sizes)), sizes)
    errors, start = np.empty((len(rows), coefs.shape[1])), 0
    for chunk in rows.batches():
        z, here = chunk.dense(), slice(start, start := start + len(chunk))
        first, last = owner[here][[0, -1]]
        if (last - first) * 16 > len(chunk) * coefs.shape[1]:  # too many splits to loop over
            errors[here] = z[-1, :, None] - np.einsum("ilj,ji->il", coefs[owner[here]], z[:-1])
            continue
        edges = np.searchsorted(owner[here], np.arange(first, last + 2))
        for path, a, b in zip(coefs[first : last + 1], edges, edges[1:], strict=False):
            errors[here][a:b] = z[-1, a:b, None] - z[:-1, a:b].T @ path.T
    return errors


def errors_of(rows: Rows, coefs: Floats) -> Floats:
    """(rows, L) errors under one fit's (L, q + 1) `coefs`."""
    return held_out_errors(rows, np.array([len(rows)]), coefs[None])


def errors_in_one_pass(data: Data, index: Ints, sizes: Ints, coefs: Floats) -> Floats:
    """The errors of rows `index`, where successive runs of `sizes` rows use successive `coefs`."""
    owner, errors = np.repeat(np.arange(len(sizes)), sizes), np.empty(len(index))

    def fill(part: Ints) -> None:
        rows = data.chunk.rows(index[part])
        errors[part] = held_out_errors(rows, np.bincount(owner[part]), coefs[:, None])[:, 0]

    if not len(index):
        return errors
    # Going through the design once, a stretch at a time, keeps what is read in the cache.
    stretch = index // max(256, BATCH_SIZE // (data.q + 2))
    order = stable_order(stretch, int(stretch.max()))
    parallel(fill, np.split(order, np.flatnonzero(np.diff(stretch[order])) + 1))
    return errors


def split_sums(values: Floats, sizes: Ints) -> Floats:
    """The sums over successive runs of `sizes` rows."""
    sums = np.zeros((len(sizes), *values.shape[1:]))
    sums[sizes > 0] = np.add.reduceat(values, (np.cumsum(sizes) - sizes)[sizes > 0])
    return sums


def validation_totals(
    data: Data, index: Ints, sizes: Ints, errors: Floats, mean: Floats, family: Family
) -> dict[str, Any]:
    """What (rows, L) held-out errors and each split's training mean give to an Scores."""
    y, w = data.design.response[index], data.chunk.rows(index).weights
    loss, baseline = (
        losses(errors, y[:, None], family),
        baseline_losses(y, mean.repeat(sizes), family),
    )
    return {
        "test_rows": sizes,
        "test_weight": split_sums(w, sizes),
        "train_mean": mean,
        "baseline_loss": split_sums(w * baseline, sizes),
        "test_loss": split_sums(w[:, None] * loss, sizes),
        "test_squares": split_sums(w[:, None] * loss**2, sizes),
        "errors": errors[:, 0] if errors.shape[1] == 1 else None,
    }


def own_loss(data: Data, training: Moments | Rows, fit: Fit, family: Family) -> Floats:
    """(L,) the total loss of one fit on its training rows."""
    if fit.loss is not None:
        return np.array([fit.loss])
    if isinstance(training, Moments):
        return training.residual_squares(fit.coefs)[0]
    errors = errors_of(training, fit.coefs[0])
    return training.weights @ losses(errors, data.design.response[training.index, None], family)
