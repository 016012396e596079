"""The null distribution by simulation, for samples small enough that it is quick.

The ratio of training to validation error does not depend on the coefficients, the error variance
or the covariance of the regressors. So standard normal columns and a response of pure noise stand
for every correct Gaussian model. Most of the ratio's variation comes from the errors, which are
cheap to draw, so each simulated design is used with many columns of errors.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from regcv.arrays import Floats, Mask
from regcv.data.chunk import Chunk
from regcv.inference.overfit.dependence import Dependence
from regcv.inference.overfit.expected import expected_ratio, gaussian_errors
from regcv.inference.overfit.fitted import in_sample
from regcv.inference.overfit.weighting import Weighting
from regcv.runtime import checkpoint
from regcv.validate.run import Run

SEED = 0x0F17
BUDGET = 25_000  # microseconds, roughly, for the designs, and as many again for the errors
MOST_DESIGNS, MOST_DRAWS = 2000, 40_000
# The fewest designs and draws worth making, and the time that they may take. With dependent rows
# the approximation is rougher, so a smaller and slower simulation is still the better choice.
INDEPENDENT, DEPENDENT = (50, 4000, 40_000), (20, 500, 200_000)
MOST_FLAGS = 300_000  # splits times rows, since each split marks its rows
THINNED_ROWS = 1000  # large groups or periods are thinned to about this many rows in all


@dataclass(frozen=True, eq=False)
class Draws:
    """The null distribution of training MSE / validation MSE, as simulated draws."""

    ratios: Floats

    def pvalue(self, ratio: float) -> float:
        """Return the Monte Carlo p-value (1 + draws at or below `ratio`) / (1 + all draws)."""
        return float(1 + np.sum(self.ratios <= ratio * (1 + 1e-9))) / (1 + len(self.ratios))


def column_sums(values: Floats, others: Floats | None = None) -> Floats:
    """Sum the squares of (..., rows, draws) `values`, or products with `others`, over rows."""
    sums: Floats = np.einsum("...ij,...ij->...j", values, values if others is None else others)
    return sums


def simulation(
    run: Run, constant: bool, weights: Weighting, dependence: Dependence | None
) -> tuple[float, Draws] | None:
    """Simulate training MSE / validation MSE for a correct model on these splits.

    Returns the expected ratio and the `Draws`, or None if simulating would be too slow.
    """
    scores = run.scores
    rank = int(np.clip(np.round(scores.rank.mean()), 1, scores.train_rows.min() - 2))
    share = 1.0
    if dependence is not None:
        needed = 10 * rank * run.data.n / scores.train_rows.min()
        share = min(max(THINNED_ROWS, 5 * dependence.units.count, needed) / run.data.n, 1)
    size = _affordable(run, rank, share, INDEPENDENT if dependence is None else DEPENDENT)
    if size is None:
        return None

    def read(chunk: Chunk) -> list[Floats]:
        index = in_sample(chunk, share)
        w = chunk.rows(index).weights ** (weights.kind is not None)
        unit = 0 * index if dependence is None else chunk.labels(dependence.units)[index]
        roles = [r.roles(chunk.labels(r.cells)[index]) for r in run.splits.rounds]
        return [np.vstack([w, unit, *np.concatenate(roles, axis=1)])]

    table = np.hstack(run.data.reduce(read))
    table = table[:, np.lexsort(table)]  # so that the draws do not depend on the order of the rows
    roles = table[2:].astype(bool)
    trained, validated = roles.reshape(2, len(scores), -1)
    if trained.sum(axis=1).min() < rank + 2 or not validated.any():
        return None
    training, validation = _errors(
        table[:2].tobytes(), roles.tobytes(), size, rank, constant, weights.theta, dependence
    )

    # The simulation used one rank for all splits, and perhaps fewer rows. Rescale to undo that.
    actual = gaussian_errors(scores.train_rows, scores.rank, constant)
    simulated = gaussian_errors(trained.sum(axis=1), rank, constant)
    shift = actual[0].mean() / simulated[0].mean() * simulated[1].mean() / actual[1].mean()
    if dependence is None:
        expected = expected_ratio(scores, constant, weights.precision, weights.corrections)
    else:
        expected = float(shift * training.mean() / validation.mean())
    return expected, Draws(shift * training / validation)


@lru_cache(maxsize=16)
def _errors(
    rows: bytes,
    roles: bytes,
    size: tuple[int, int],
    rank: int,
    constant: bool,
    theta: float | None,
    dependence: Dependence | None,
) -> tuple[Floats, Floats]:
    """Return simulated training MSEs and validation MSEs, one of each for every draw.

    `rows` has each row's weight and its group or period. `roles` says which splits train on it and
    which validate it. Both are arrays passed as bytes, so that the result can be cached. `size` is
    the number of designs, and of error vectors for each.
    """
    w, unit = np.frombuffer(rows).reshape(2, -1)
    trained, validated = np.frombuffer(roles, bool).reshape(2, -1, len(w))
    (designs, each), n, rng = size, len(w), np.random.default_rng(SEED)
    losses = _by_deletion if (trained | validated).all() else _by_updating
    per_split, totals = 1 / (trained @ w) / len(trained), []
    step = max(1, 2**19 // (max(n, int(validated.sum())) * (rank + each)))
    for start in range(0, designs, step):
        checkpoint()
        x = rng.standard_normal((min(step, designs - start), n, rank))
        errors = rng.standard_normal((len(x), n, each))
        if dependence is not None:
            for values, parts in (
                (x[..., int(constant) :], dependence.regressors.first(rank - constant)),
                (errors, dependence.errors),
            ):
                common = parts.common(rng, (len(x), dependence.units.count, values.shape[-1]))
                values[:] = parts.added(common, unit.astype(np.intp), values)
        x[..., : int(constant)] = 1
        x *= np.sqrt(w)[:, None]
        errors *= np.sqrt(Weighting(theta).variance(w))[:, None]
        totals.append(np.sum(list(losses(x, errors, trained, validated, per_split)), axis=0))
    training, validation = np.hstack(totals).reshape(2, -1)
    return training, validation / np.sum(validated @ w)


def _affordable(
    run: Run, rank: int, share: float, limits: tuple[int, int, int]
) -> tuple[int, int] | None:
    """Return (designs to simulate, error vectors for each), or None if that would be too slow."""
    n, held = share * run.data.n, share * float(run.scores.test_rows.sum())
    splits = len(run.scores)
    # The approximate microseconds for one design, and for one column of errors.
    design, draw = n * rank * (60 + rank) / 3000, n * (100 + rank) / 10_000 + held / 200
    if run.splits.complementary:
        system = min(held / splits, rank)
        design += held * (rank / 300 + (system > 1) * (8 + system) / 30)
    else:
        design += splits * (3 + rank**2 / 30)
        draw += splits * rank * (20 + rank) / 3000
    fewest_designs, fewest_draws, longest = limits
    if splits * n > MOST_FLAGS or max(fewest_designs * design, fewest_draws * draw) > longest:
        return None
    designs = int(np.clip(BUDGET / design, fewest_designs, MOST_DESIGNS))
    return designs, int(np.clip(BUDGET / draw, fewest_draws, MOST_DRAWS) / designs) + 1


def _by_deletion(
    x: Floats, errors: Floats, trained: Mask, validated: Mask, per_split: Floats
) -> Iterator[tuple[Floats, Floats]]:
    """Yield training and validation losses for splits that train on all the other rows.

    With Q an orthonormal basis of the design and e the residuals of the fit to all rows, the
    held-out errors of rows S are (I - Q_S Q_Sᵀ)⁻¹ e_S. Splits of one size are solved together.
    """
    basis = np.linalg.qr(x).Q
    residuals, sizes = errors - basis @ (basis.mT @ errors), validated.sum(axis=1)
    rss, rank = column_sums(residuals), x.shape[-1]
    for size in np.unique(sizes):
        alike = per_split[sizes == size]
        rows = np.nonzero(validated[sizes == size])[1].reshape(len(alike), size)
        q, e = basis[:, rows], residuals[:, rows]
        if size == 1:
            held_out = e / (1 - np.vecdot(q, q))[..., None]
        elif size <= rank:
            held_out = np.linalg.inv(np.eye(size) - q @ q.mT) @ e
        else:
            held_out = e + q @ (np.linalg.inv(np.eye(rank) - q.mT @ q) @ (q.mT @ e))
        training = rss * alike.sum() - alike @ column_sums(held_out, e)
        yield training, column_sums(held_out).sum(axis=1)


def _by_updating(
    x: Floats, errors: Floats, trained: Mask, validated: Mask, per_split: Floats
) -> Iterator[tuple[Floats, Floats]]:
    """Yield the (designs, draws) training and validation losses, totalled over any splits.

    From one split to the next, XᵀX, Xᵀe and eᵀe are updated for the rows that enter and leave.
    """
    designs, _, rank = x.shape
    gram, cross = np.zeros((designs, rank, rank)), np.zeros((designs, rank, errors.shape[-1]))
    squares, total = np.zeros(errors.shape[::2]), np.zeros((2, *errors.shape[::2]))
    changes = np.diff(trained.astype(np.int8), axis=0, prepend=0)
    for change, test, share in zip(changes, validated, per_split, strict=True):
        (moved,) = np.nonzero(change)
        rows, noise, sign = x[:, moved], errors[:, moved], change[moved, None]
        gram += rows.mT @ (sign * rows)
        cross += rows.mT @ (sign * noise)
        squares += column_sums(noise, sign * noise)
        coefs = np.linalg.inv(gram) @ cross
        total[0] += share * (squares - column_sums(coefs, cross))
        total[1] += column_sums(errors[:, test] - x[:, test] @ coefs)
    yield total[0], total[1]
