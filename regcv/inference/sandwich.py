"""The standard errors of a result: the one source for ``coef_table()``, reports and ``fit``.

At its solution, every family's fit is a weighted least squares fit, whose weights are the rows'
information. Absorbed effects are taken out of the columns with those weights (Frisch and Waugh),
and `covariance` forms the sandwich from the rows' scores.
"""

import operator
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd

from regcv.arrays import Floats, Mask
from regcv.data.chunk import Chunk
from regcv.data.dependence import Counts, Dependence, count_rows
from regcv.data.effects import Effects
from regcv.errors import RegcvError
from regcv.inference.covariance import Covariance, ScoredRows, sandwich, score_products
from regcv.linalg.columns import Columns
from regcv.linalg.moments import Moments, with_qr_fallback
from regcv.linalg.rows import Rows
from regcv.model.model import Model
from regcv.runtime import cached_property, single_threaded_blas
from regcv.solvers.least_squares import LeastSquares
from regcv.validate.final import FinalFit
from regcv.validate.validation import Validation

_BATCH = 2**22  # the most numbers of the design that are held at once


def coef_table(validation: Validation, level: float = 0.95) -> pd.DataFrame:
    """Each coefficient with its standard error, its test of zero and its confidence interval."""
    fit = _linearization(validation)
    estimates = pd.Series(validation.final.params[0], list(validation.data.recipe.names))
    table = fit.covariance.table(estimates, level)
    # The average of a likelihood's absorbed effects has an estimate, though it has no error.
    only_estimate = fit.average_effect & ~fit.omitted
    table["estimate"] = np.where(only_estimate, estimates, table["estimate"])
    return table


def coefficient_covariance(validation: Validation) -> Covariance:
    """The covariance of ``params``, of the type that the call implies."""
    return _linearization(validation).covariance


def _linearization(validation: Validation) -> "Linearization":
    if (reason := validation.selection.no_inference) is not None:
        raise RegcvError(
            f"This fit has no standard errors. {reason} To estimate one effect among many "
            "controls, use double_lasso."
        )
    final, horizon = validation.final, validation.run.splits.horizon
    return Linearization(final, final.data.columns(), horizon)


def linear_predictor(model: Model, chunk: Chunk) -> Floats:
    """The model's linear predictor in the rows of a chunk, with the effects and the offset."""
    design, rows = chunk.design, chunk.rows()
    coefs = np.concatenate([[model.level], model.slopes, [0]])[None]
    predictor = np.zeros(len(chunk))
    for batch in rows.batches():
        predictor[batch.index] = batch.matrix().times(coefs)[0]
    for effects, key in zip(model.effects, chunk.absorber.keys, strict=True):
        predictor += effects.values[key.values]
    return predictor if design.offset is None else predictor + design.offset


@dataclass(frozen=True, eq=False)
class Linearization:
    """The unpenalised fit to `columns` on all rows, seen as weighted least squares."""

    final: FinalFit
    columns: Columns
    horizon: int  # how many periods ahead the scheme forecasts

    @cached_property
    def _model(self) -> Model:
        return self.final.model(formula="")

    @cached_property
    def dependence(self) -> Dependence:
        return Dependence.of(self.final.data.keys, self.horizon)

    @cached_property
    def _counts(self) -> Counts:
        data = self.final.data
        return count_rows(
            lambda part: data.reduce(lambda chunk: part(_codes(chunk), _at_edge(chunk))),
            self.dependence,
        )

    @cached_property
    def effects(self) -> Effects:
        """The absorbed factors' effects on each column, with the information as weights."""
        data = self.final.data
        if not data.absorber:
            return Effects()
        return data.absorber.fit(_informed_rows(self._model, self._counts, data.chunk))

    @cached_property
    def _within_root(self) -> Floats:
        """(q + 1, r) W for the constant and the shifted columns, without their effects."""
        data, model, effects = self.final.data, self._model, self.effects
        counts = self._counts

        def root(rooted: bool) -> Floats:
            def moments(chunk: Chunk) -> Moments:
                return effects.removed_from(_informed_rows(model, counts, chunk)).moments(rooted)

            return LeastSquares(self.columns).covariance_root(data.reduce(moments))

        with single_threaded_blas():
            return with_qr_fallback(root)

    @property
    def root(self) -> Floats:
        """(q + 1, r) W for the constant and the shifted columns. W Wᵀ inverts the information."""
        root = self._within_root.copy()
        root[0] -= self.effects.means(len(root) + 1)[:-1] @ root
        return root

    @cached_property
    def _design_root(self) -> Floats:
        """(q, r) the same for the design's own columns."""
        return self.final.data.params(self.root.T, origin=False).T

    @cached_property
    def omitted(self) -> Mask:
        """(q,) the columns that are aliased, absorbed or not selected."""
        return ~self._design_root.any(axis=1) | self.final.fit.left_out[0, 1:]

    @property
    def average_effect(self) -> Mask:
        """(q,) the columns that hold the average of absorbed effects, if that has no error."""
        constant = self.final.data.recipe.constant
        if constant is None or self.final.effects.average_has_error:
            return np.zeros(self.final.data.q, bool)
        return np.not_equal(constant, 0)

    @cached_property
    def without_error(self) -> Mask:
        """(q,) the `omitted` columns, and any others for which a sandwich is not valid."""
        data, without = self.final.data, self.omitted | self.average_effect
        if self.final.fit.separated and not data.family.firth_for_all_coefficients:
            without |= self._separated()
        return without

    @cached_property
    def covariance(self) -> Covariance:
        family, counts = self.final.data.family, self._counts
        scores = self._scores(lambda eta, y, w: w * family.first_derivative(eta, y))
        found = sandwich(
            scores, self._padded_root, self.dependence, counts, constant=self.columns.constant
        )
        if self.final.fit.separated and family.firth_for_all_coefficients:
            # Separated rows have almost no residual, so the sandwich alone would be far too small.
            values, vectors = np.linalg.eigh(found.inner)
            words = f"{found.description}, but no smaller than those of Firth's fit"
            found = replace(found, inner=(vectors * values.clip(1)) @ vectors.T, description=words)
        root = np.where(self.without_error[:, None], 0, self._design_root)
        return replace(found, root=root, df=family.reference_df(found.df))

    @property
    def _padded_root(self) -> Floats:
        """`_within_root` with a row of zeros for the response, which is the rows' last column."""
        return np.pad(self._within_root, ((0, 1), (0, 0)))

    def _scores(
        self, slopes: Callable[[Floats, Floats, Floats], Floats]
    ) -> Callable[[Callable[[ScoredRows], Any]], Any]:
        """A sum over all rows, whose `slopes` follow from their predictor, response and weight."""
        data, model, effects = self.final.data, self._model, self.effects

        def batches(chunk: Chunk) -> Iterator[ScoredRows]:
            rows, codes = effects.removed_from(chunk.rows()), _codes(chunk)
            values = slopes(linear_predictor(model, chunk), chunk.design.response, rows.weights)
            for batch in rows.batches(_BATCH // rows.width) if len(rows) else [rows]:
                some = {role: column[batch.index] for role, column in codes.items()}
                yield ScoredRows(batch.matrix(), values[batch.index], some)

        return lambda part: data.reduce(lambda c: reduce(operator.add, map(part, batches(c))))

    def _separated(self) -> Mask:
        """The coefficients that rest only on responses at the edge of their range."""
        family, root = self.final.data.family, self._padded_root

        def inside(eta: Floats, y: Floats, weights: Floats) -> Floats:
            return np.sqrt(weights * family.information(eta) * (family.open_side(y) == 0))

        # Each eigenvalue is the share of a direction's information that the other rows give.
        shares, directions = np.linalg.eigh(self._scores(inside)(lambda r: score_products(r, root)))
        loadings = np.linalg.norm(self._design_root @ directions[:, shares < 1e-9], axis=1)
        return loadings > 1e-6 * np.linalg.norm(self._design_root, axis=1)


def _informed_rows(model: Model, counts: Counts, chunk: Chunk) -> Rows:
    """The rows of a chunk, each weighted by its information."""
    rows = chunk.rows()
    weights = rows.weights * model.family.information(linear_predictor(model, chunk))
    # An absorbed level of zeros is fitted with half a count, which is no information on the slopes.
    # It keeps a trace of weight so that its columns are still centred on its own means.
    weights[_at_edge(chunk) & np.logical_not(counts.includes(_codes(chunk)))] *= 1e-9
    return rows.reweighted(weights)


def _at_edge(chunk: Chunk) -> Mask:
    """Whether each response is at a limit of its family's range, as a count of zero is."""
    return chunk.family.open_side(chunk.design.response) != 0


def _codes(chunk: Chunk) -> dict[str, Any]:
    return {role: key.values for role, key in chunk.design.keys.items()}
