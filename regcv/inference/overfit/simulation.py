"""The null distribution by simulation, for samples small enough that it is quick.

The ratio does not depend on the coefficients, the error variance or the regressors' covariance, so
standard normal columns and a response of pure noise serve for every correct Gaussian model. Most
of its variation comes from the errors, which are cheap, so each design is used with many.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from regcv.arrays import Floats, Mask
from regcv.data.chunk import Chunk
from regcv.inference.overfit.weighting import Weighting
from regcv.validate.run import Run

SEED = 0x0F17
BUDGET = 40_000  # microseconds, roughly: once for the designs and once for the errors
DESIGNS, DRAWS = (50, 2000), (4000, 40_000)  # fewest and most


@dataclass(frozen=True, eq=False)
class Draws:
    ratios: Floats

    def pvalue(self, ratio: float) -> float:
        """The observed ratio counts as a draw. Ties, to rounding error, count as low as it."""
        return float(1 + np.sum(self.ratios <= ratio * (1 + 1e-9))) / (1 + len(self.ratios))


def deleted(basis: Floats, lifted: Floats, residuals: Floats) -> Floats:
    """(I - lifted basisᵀ)⁻¹ residuals for a stack of held-out sets, by the smaller system.

    With `lifted` equal to those rows of an orthonormal `basis`, these are their held-out errors.
    """
    rows, rank = basis.shape[-2:]
    if rows == 1:
        return residuals / (1 - np.vecdot(basis, lifted))[..., None]
    if rows <= rank:
        return np.linalg.inv(np.eye(rows) - lifted @ basis.mT) @ residuals
    moves = np.linalg.inv(np.eye(rank) - basis.mT @ lifted) @ (basis.mT @ residuals)
    return residuals + lifted @ moves


def squares(values: Floats, others: Floats | None = None) -> Floats:
    """Sums over the rows of (..., rows, draws) products."""
    sums: Floats = np.einsum("...ij,...ij->...j", values, values if others is None else others)
    return sums


def simulation(run: Run, rank: int, constant: bool, weights: Weighting) -> Draws | None:
    """Draws of T / V for these splits with `rank` columns, or None if that would be slow."""
    n, scores, rounds = run.data.n, run.scores, run.splits.rounds
    held, splits = float(scores.test_rows.sum()), len(scores)
    refitted = not run.splits.complementary
    if refitted:
        trained = float(scores.train_rows.sum())
        design = splits * (3 + rank**2 / 30) + trained * rank * (30 + rank) / 15_000
        draw = n / 100 + (trained + held) * (40 + rank) / 20_000
    else:
        system = min(held / splits, rank)
        design = n * rank * (60 + rank) / 3000 + held * (
            rank / 300 + (system > 1) * (8 + system) / 30
        )
        draw = n * (100 + rank) / 10_000 + held / 200
    designs, draws = min(BUDGET / design, DESIGNS[1]), min(BUDGET / draw, DRAWS[1])
    if designs < DESIGNS[0] or draws < DRAWS[0]:
        return None

    def read(chunk: Chunk) -> list[Floats]:
        used = np.concatenate([r.roles(chunk.labels(r.cells)) for r in rounds], axis=1)
        return [np.vstack([chunk.rows().weights ** (weights.kind is not None), *used])]

    # The order of the rows is immaterial, and sorting them lets equal schemes share their draws.
    table = np.hstack(run.data.reduce(read))
    table = table[:, np.lexsort(table)]
    shape = (int(designs), n, rank, int(draws / designs) + 1)
    return _draws(
        table[1:].astype(bool).tobytes(), table[0].tobytes(), shape, constant, weights.precision
    )


@lru_cache(maxsize=32)
def _draws(
    used: bytes, weighted: bytes, shape: tuple[int, ...], constant: bool, precision: float | None
) -> Draws:
    designs, n, rank, each = shape
    trained, validated = np.frombuffer(used, bool).reshape(2, -1, n)
    w, rng = np.frombuffer(weighted), np.random.default_rng(SEED)
    deviation = np.sqrt(Weighting(precision).variance(w))[:, None]
    losses = _by_deletion if (trained | validated).all() else _by_refit
    step = max(1, 2**18 // (max(n, int(validated.sum())) * (rank + each)))
    ratios = []
    for start in range(0, designs, step):
        x = rng.standard_normal((min(step, designs - start), n, rank))
        x[..., : int(constant)] = 1
        x *= np.sqrt(w)[:, None]
        errors = rng.standard_normal((len(x), n, each)) * deviation
        per_split = 1 / (trained @ w) / len(trained)
        training, validation = np.sum(
            list(losses(x, errors, trained, validated, per_split)), axis=0
        )
        ratios.append((training / validation).ravel() * np.sum(validated @ w))
    return Draws(np.concatenate(ratios))


def _by_deletion(
    x: Floats, errors: Floats, trained: Mask, validated: Mask, per_split: Floats
) -> Iterator[tuple[Floats, Floats]]:
    basis = np.linalg.qr(x).Q
    residuals, sizes = errors - basis @ (basis.mT @ errors), validated.sum(axis=1)
    whole = squares(residuals)
    for size in np.unique(sizes):
        rows = np.nonzero(validated[sizes == size])[1].reshape(-1, size)
        q, e, alike = basis[:, rows], residuals[:, rows], per_split[sizes == size]
        held_out = deleted(q, q, e)
        yield whole * alike.sum() - alike @ squares(held_out, e), squares(held_out).sum(axis=1)


def _by_refit(
    x: Floats, errors: Floats, trained: Mask, validated: Mask, per_split: Floats
) -> Iterator[tuple[Floats, Floats]]:
    for train, test, share in zip(trained, validated, per_split, strict=True):
        fitted, noise = x[:, train], errors[:, train]
        scores = fitted.mT @ noise
        coefs = np.linalg.inv(fitted.mT @ fitted) @ scores
        loss = squares(noise) - squares(coefs, scores)
        yield share * loss, squares(errors[:, test] - x[:, test] @ coefs)
