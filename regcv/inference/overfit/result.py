"""The test itself, and what it returns."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from regcv.arrays import Floats
from regcv.errors import RegcvError
from regcv.inference.overfit import fitted, wording
from regcv.inference.overfit.approximation import Approximation, approximation
from regcv.inference.overfit.expected import expected_ratio, is_size, theoretical_ratio
from regcv.inference.overfit.given_design import given_design
from regcv.inference.overfit.simulation import Draws, simulation
from regcv.inference.overfit.weighting import Weighting, WeightKind, weighting_of
from regcv.inference.spread import check_level
from regcv.runtime import single_threaded_blas
from regcv.validate.run import Run

# With this many more training rows than coefficients, simulation is no more accurate.
AMPLE = 30


@dataclass(frozen=True, eq=False, repr=False)
class OverfitTest:
    """Validation error against what training error predicts for a correct linear model.

    ``print`` it for the verdict in words.

    Attributes
    ----------
    n, p : number
        Rows in a training set, and its rank less one (absorbed levels count), averaged over splits.
    train_mse, validation_mse, baseline_mse : float
        The error on training rows, on held-out rows, and of predicting the training mean.
    observed_ratio : float
        ``train_mse / validation_mse``; NaN if the model fits exactly.
    theoretical_ratio : float
        The textbook ``(n - p - 1) / (n + p + 1)``.
    expected_ratio : float
        That ratio corrected for the new regressors of held-out rows, and for any weights.
    excess : float
        ``expected_ratio / observed_ratio - 1``: how far validation error is above its prediction.
    pvalue : float
        The chance of so low a ratio for a correct model with Gaussian regressors and errors.
    overfit : bool
        ``pvalue <= level and excess > tolerance``.
    """

    n: float
    p: float
    train_mse: float
    validation_mse: float
    baseline_mse: float
    observed_ratio: float
    theoretical_ratio: float
    expected_ratio: float
    excess: float
    pvalue: float
    overfit: bool
    level: float
    tolerance: float
    _run: Run
    _weights: Weighting
    _null: Draws | Approximation

    def __repr__(self) -> str:
        return (
            f"<OverfitTest overfit={self.overfit}: ratio {self.observed_ratio:.3g}, expected "
            f"{self.expected_ratio:.3g}, excess {self.excess:.3g}, pvalue {self.pvalue:.3g}>"
        )

    def __str__(self) -> str:
        return "\n".join(self.verdict)

    @cached_property
    def pvalue_given_design(self) -> float:
        """The chance of so low a ratio with the actual regressors held fixed.

        Large, it blames an excess on the design; small, on the errors.
        """
        if math.isnan(self.observed_ratio):
            return 1.0
        return given_design(self._run, self._weights).pvalue(self.observed_ratio)

    @property
    def weights(self) -> WeightKind | None:
        """How unequal weights were read: as ``"survey"``, ``"precision"`` or ``"mixed"``."""
        return self._weights.kind

    @property
    def worst_rows(self) -> pd.DataFrame:
        """The ten rows that add most to the validation error, on the data's index.

        The columns are the held-out ``error`` (its mean, for a row validated more than once), the
        row's ``share`` of the validation error, and its ``leverage`` in the fit to all rows.
        """
        return fitted.worst_rows(self._run)

    @property
    def null_ratios(self) -> Floats:
        """Draws or evenly spaced quantiles of the ratio for a correct model, for plotting."""
        return self._null.ratios.copy()

    @property
    def verdict(self) -> tuple[str, ...]:
        """In words: the optimism of training error, the gap against theory, and the baseline."""
        return wording.verdict(self, self._run)


def overfit_test(run: Run, level: float = 0.05, tolerance: float = 0.1) -> OverfitTest:
    """Test a cross-validated least-squares fit."""
    check_level(level, usual=0.05)
    if not is_size(tolerance):
        raise RegcvError(
            f"tolerance must be zero or more, such as 0.1 for an excess of 10%, not {tolerance!r}."
        )
    scores = run.scores
    training, validation = float(scores.training.mean()), float(scores.loss[0])
    baseline = scores.baseline
    if not scores.rank.any():
        raise RegcvError("Every column is zero, so nothing was fitted. Add a term or an intercept.")
    _require_spare_rows(run, training, validation)

    with single_threaded_blas():
        weights = weighting_of(run)
        expected, null = null_distribution(run, weights)
    # The ratio of two rounding errors says nothing.
    if validation <= 1e-22 * baseline + (1e-15 * float(scores.train_mean[0])) ** 2:
        observed, excess, pvalue = math.nan, 0.0, 1.0
    else:
        observed = training / validation
        excess, pvalue = expected / observed - 1 if observed else math.inf, null.pvalue(observed)
    n, p = _count(scores.train_rows.mean()), _count(max(scores.rank.mean() - 1, 0))
    return OverfitTest(
        n=n,
        p=p,
        train_mse=training,
        validation_mse=validation,
        baseline_mse=baseline,
        observed_ratio=observed,
        theoretical_ratio=theoretical_ratio(n, p),
        expected_ratio=expected,
        excess=excess,
        pvalue=pvalue,
        overfit=bool(pvalue <= level and excess > tolerance),
        level=float(level),
        tolerance=float(tolerance),
        _run=run,
        _weights=weights,
        _null=null,
    )


def null_distribution(run: Run, weights: Weighting) -> tuple[float, Draws | Approximation]:
    """The expected ratio and its distribution: simulated where that is needed and quick."""
    scores = run.scores
    constant = run.data.recipe.constant is not None
    expected = expected_ratio(scores, scores.rank, constant, weights)
    # One rank is simulated for all splits, and the draws are then moved to the right mean.
    rank = int(np.clip(np.round(scores.rank.mean()), 1, scores.train_rows.min() - 2))
    ample = weights.kind is None and (scores.train_rows - scores.rank).min() >= AMPLE
    draws = None if ample else simulation(run, rank, constant, weights)
    if draws is None:
        return expected, approximation(run, constant, weights)
    simulated = expected_ratio(scores, rank, constant, weights)
    return expected, Draws(draws.ratios * (expected / simulated))


def _count(mean: float) -> float:
    return int(mean) if mean == int(mean) else float(mean)


def _require_spare_rows(run: Run, training: float, validation: float) -> None:
    scores = run.scores
    tightest = np.argmin(scores.train_rows - scores.rank)
    n, p = int(scores.train_rows[tightest]), int(scores.rank[tightest]) - 1
    if n - p - 2 <= 0:
        larger = "a larger initial= or window=" if run.splits.kind == "rolling" else "more rows"
        raise RegcvError(
            f"The overfitting test needs n - p - 2 > 0, but a training set has n={n:,} rows for "
            f"p={p:,} slopes. With so few, even a correct model has no finite expected validation "
            f"error, so do not trust this fit (training MSE {training:.4g}, validation MSE "
            f"{validation:.4g}). Use fewer terms, {larger}, or cv_ridge."
        )
