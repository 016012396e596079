"""The overfitting test, and the object that it returns."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd

from regcv.arrays import Floats
from regcv.errors import RegcvError
from regcv.inference.overfit import fitted, given_design, shrinkage, wording
from regcv.inference.overfit.approximation import Approximation, approximation
from regcv.inference.overfit.dependence import Dependence, dependence_of
from regcv.inference.overfit.expected import expected_ratio, is_size, theoretical_ratio
from regcv.inference.overfit.simulation import Draws, simulation
from regcv.inference.overfit.weighting import Weighting, WeightKind, weighting_of
from regcv.inference.spread import check_level
from regcv.runtime import cached_property, single_threaded_blas
from regcv.validate.run import Run
from regcv.validate.scores import Status

Diagnosis = Literal["too flexible", "gains from shrinkage", "irregular errors", "in line"]

# With this many more training rows than coefficients, and rows that are independent and equally
# weighted, the approximation is as accurate as a simulation.
AMPLE_ROWS = 30


@dataclass(frozen=True, eq=False, repr=False)
class OverfitTest:
    """Validation error against what training error predicts for a correct linear model.

    ``print`` it for the verdict in words, or read ``diagnosis``.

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
        The ratio for a correct model. It allows for the new regressors of held-out rows, for
        weights, and for dependence within groups or over time where the splits respect it.
    excess : float
        ``expected_ratio / observed_ratio - 1``: how far validation error is above its prediction.
    pvalue : float
        The chance of so low a ratio for a correct model with Gaussian regressors and errors.
    exceeds_theory : bool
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
    exceeds_theory: bool
    level: float
    tolerance: float
    _run: Run
    _weights: Weighting
    _dependence: Dependence | None
    _null: Draws | Approximation

    def __repr__(self) -> str:
        return (
            f"<OverfitTest {self.diagnosis}: ratio {self.observed_ratio:.3g}, expected "
            f"{self.expected_ratio:.3g}, excess {self.excess:.3g}, pvalue {self.pvalue:.3g}>"
        )

    def __str__(self) -> str:
        return "\n".join(self.verdict)

    @cached_property
    def shrinkage_gain(self) -> float:
        """The share by which ridge regression, at its best penalty, lowers the validation error.

        It uses the same splits. On 500 rows or fewer, random splits are also drawn again a few
        times, so that the answer depends less on the seed. It is NaN past 2,000 columns, and
        where ``cv_ridge`` would refuse the model.
        """
        return 0.0 if self._exact else shrinkage.shrinkage_gain(self._run)

    @cached_property
    def pvalue_given_design(self) -> float:
        """The chance of so low a ratio with the actual regressors held fixed.

        If it is large, these regressors would give such a gap even with well-behaved errors.
        """
        if self._exact:
            return 1.0
        return given_design.pvalue_given_design(self._run, self._weights, self._dependence)

    @property
    def overfit(self) -> bool:
        """Whether the model is too flexible for these rows.

        That needs ``exceeds_theory``, and one more sign that the model is the cause: either
        ``shrinkage_gain`` is above the tolerance or unknown, or ``pvalue_given_design`` is not
        significant.
        """
        if not self.exceeds_theory:
            return False
        if self._gains or math.isnan(self.shrinkage_gain):  # NaN: the ratio is all that is known
            return True
        return self.pvalue_given_design > max(self.level, 0.01)  # 99 draws give no less than 0.01

    @property
    def diagnosis(self) -> Diagnosis:
        """The first of these that applies.

        ``"too flexible"`` if ``overfit``; ``"gains from shrinkage"`` if ``shrinkage_gain`` is above
        the tolerance; ``"irregular errors"`` if ``exceeds_theory``; and otherwise ``"in line"``.
        """
        if self.overfit:
            return "too flexible"
        if self._gains:
            return "gains from shrinkage"
        return "irregular errors" if self.exceeds_theory else "in line"

    @property
    def finding(self) -> str:
        """The diagnosis in words, with one measure of its size and no mention of Python."""
        return self._verdict.finding

    @property
    def advice(self) -> str:
        """What to try next, in one sentence."""
        return self._verdict.advice

    @property
    def verdict(self) -> tuple[str, ...]:
        """``finding`` and ``advice``, which ``print`` shows."""
        return tuple(self._verdict)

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
    def _exact(self) -> bool:
        return math.isnan(self.observed_ratio)

    @property
    def _gains(self) -> bool:
        return (
            shrinkage.may_gain(self._run, self.tolerance) and self.shrinkage_gain > self.tolerance
        )

    @property
    def _verdict(self) -> wording.Verdict:
        if self._exact:
            return wording.EXACT_FIT
        diagnosis = self.diagnosis
        if diagnosis == "too flexible":
            return wording.too_flexible(self.excess, self.pvalue)
        if diagnosis == "gains from shrinkage":
            return wording.gains_from_shrinkage(self.shrinkage_gain)
        if diagnosis == "irregular errors":
            return wording.irregular_errors(self.excess, self.pvalue, _usual_causes(self._run))
        if self.pvalue <= self.level:
            gap = wording.within_tolerance(self.tolerance)
        else:
            gap = wording.within_chance(1 / self.observed_ratio, self.pvalue, self._setting)
        return wording.in_line(gap, has_terms=bool(self._run.data.columns().used.any()))

    @property
    def _setting(self) -> str:
        """A phrase such as " with these weights", for what the null distribution allowed for."""
        allowed = [] if self.weights is None else ["these weights"]
        if self._dependence is not None:
            allowed.append("these groups" if self._run.splits.grouped else "this persistence")
        return f" with {' and '.join(allowed)}" if allowed else ""


def overfit_test(run: Run, level: float = 0.05, tolerance: float = 0.1) -> OverfitTest:
    """Test whether a least-squares fit's validation error is higher than theory predicts.

    Returns an `OverfitTest`. The gap counts only if it is significant at `level`, and the
    validation error is above its prediction by more than the fraction `tolerance`.
    """
    check_level(level, usual=0.05)
    if not is_size(tolerance):
        raise RegcvError(
            f"tolerance must be zero or more, such as 0.1 for an excess of 10%, not {tolerance!r}."
        )
    if run.data.absorber.within:
        raise RegcvError(
            "With within=True the validation errors are centred within levels, so the theory of "
            "the overfitting test does not apply. Test the model without within=True."
        )
    scores = run.scores
    training, validation = float(scores.training.mean()), float(scores.loss[0])
    baseline = scores.baseline
    if not scores.rank.any():
        raise RegcvError("Every column is zero, so nothing was fitted. Add a term or an intercept.")
    _require_enough_rows(run, training, validation)

    with single_threaded_blas():
        weights = weighting_of(run)
        dependence = dependence_of(run, weights)
        expected, null = _null_distribution(run, weights, dependence)
    # In an exact fit both errors are rounding error, and their ratio means nothing.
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
        exceeds_theory=bool(pvalue <= level and excess > tolerance),
        level=float(level),
        tolerance=float(tolerance),
        _run=run,
        _weights=weights,
        _dependence=dependence,
        _null=null,
    )


def _null_distribution(
    run: Run, weights: Weighting, dependence: Dependence | None
) -> tuple[float, Draws | Approximation]:
    """Return the expected ratio of training to validation MSE, and its null distribution.

    With few rows, weights or dependence the distribution is simulated, if that is quick. Otherwise
    it is approximated from its moments.
    """
    scores, constant = run.scores, run.data.recipe.constant is not None
    few_rows = (scores.train_rows - scores.rank).min() < AMPLE_ROWS
    needed = few_rows or weights.kind is not None or dependence is not None
    if needed and (simulated := simulation(run, constant, weights, dependence)):
        return simulated
    corrections = weights.corrections
    if dependence is not None:
        corrections = dependence.corrected(corrections, run, constant)
    expected = expected_ratio(scores, constant, weights.precision, corrections)
    return expected, approximation(run, constant, expected, corrections)


def _usual_causes(run: Run) -> str:
    """Name what most often makes the errors irregular under these splits."""
    if np.any(run.scores.status & Status.UNSEEN_LEVEL):
        return "levels unseen in training, outliers and unequal variance"
    if run.splits.kind == "rolling":
        return "a break, a variance that grows over time, and outliers"
    if run.splits.grouped:
        return "unusual groups, outliers and unequal variance"
    return "outliers and unequal variance"


def _count(mean: float) -> float:
    return int(mean) if mean == int(mean) else float(mean)


def _require_enough_rows(run: Run, training: float, validation: float) -> None:
    scores = run.scores
    smallest = np.argmin(scores.train_rows - scores.rank)
    n, p = int(scores.train_rows[smallest]), int(scores.rank[smallest]) - 1
    if n - p - 2 <= 0:
        larger = "a larger initial= or window=" if run.splits.kind == "rolling" else "more rows"
        raise RegcvError(
            f"The overfitting test needs n - p - 2 > 0, but a training set has n={n:,} rows for "
            f"p={p:,} slopes. With so few, even a correct model has no finite expected validation "
            f"error, so do not trust this fit (training MSE {training:.4g}, validation MSE "
            f"{validation:.4g}). Use fewer terms, {larger}, or cv_ridge."
        )
