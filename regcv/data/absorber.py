"""The factors whose fixed effects a call absorbs, and how a training set learns those effects."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from regcv.arrays import Codes, Floats, Ints
from regcv.data.deletion import Deletion, OneFactor, SeveralFactors
from regcv.data.effects import ColumnEffects, Effects, FittedEffects, identified, less_effects
from regcv.data.periods import TimeFactor
from regcv.errors import RegcvError
from regcv.families.family import Family
from regcv.linalg.effects import Factors, NormalEquations
from regcv.linalg.rows import BATCH_SIZE, Rows, as_slice
from regcv.runtime import cached_property, parallel

# Where effects explain all but this share of a column's squares, removing them loses digits.
NEARLY_ABSORBED = 1e-4

_ALL_UNSEEN = (
    "Every validation row had a level of {} unseen in training, and got the average effect, so the "
    "error includes the differences between levels."
)


class Absorber:
    """The factors whose effects a call absorbs, in the order given. There may be none."""

    within = False  # whether this is a WithinAbsorber

    def __init__(self, keys: Sequence[Codes] = (), time: Codes | None = None) -> None:
        self.keys = tuple(keys)
        self._largest_first = sorted(keys, key=lambda key: -len(key.labels))
        self.factors = Factors(
            [key.values for key in self._largest_first],
            [len(key.labels) for key in self._largest_first],
        )
        # By name, the factors whose effects are carried forward in `time`.
        self.periods = {
            key.name: found for key in keys if time and (found := TimeFactor.of(key, time))
        }

    def __bool__(self) -> bool:
        return bool(self.keys)

    @property
    def fewest_parameters(self) -> int:
        """How many coefficients the effects stand for at least, besides the intercept."""
        return max(self.factors.sizes, default=1) - 1

    def parameters(self, rows: Rows) -> int:
        """How many coefficients the effects stand for on some rows, besides the intercept."""
        return self.factors.equations(rows.index, rows.weights).rank - 1 if self else 0

    @property
    def deletable_rows(self) -> float:
        """The most rows at once whose held-out errors follow from the fit to all rows."""
        return np.inf if len(self.keys) <= 1 else 1

    def deletion(self, effects: Effects, rows: Rows) -> Deletion:
        """How to delete rows from a least-squares fit that found `effects`. `rows` are all rows."""
        if not isinstance(effects, ColumnEffects):
            return Deletion()
        return OneFactor(effects) if len(self.keys) == 1 else SeveralFactors(effects, rows)

    def positions(self) -> list[tuple[Codes, slice]]:
        """Each factor, and where its levels are in an array with one entry for each level."""
        return [(key, self.factors.slices[self._largest_first.index(key)]) for key in self.keys]

    def fit(self, rows: Rows) -> Effects:
        """The least-squares effects on every column of some rows."""
        if not self:
            return Effects()
        equations = self.factors.equations(as_slice(rows.index), rows.weights)
        sums, squares = self.sums(rows)
        table = equations.solve(sums)
        left = squares - np.einsum("ld,ld->d", sums, table)
        (delicate,) = np.nonzero(left[1:] < NEARLY_ABSORBED * squares[1:])
        if len(delicate):  # a second round makes a column that the factors explain vanish
            rest = less_effects(rows, self.factors, table).only(1 + delicate)
            table[:, 1 + delicate] += equations.solve(self.sums(rest)[0])
        return self.column_effects(equations, table, squares)

    def column_effects(
        self, equations: NormalEquations, table: Floats, squares: Floats
    ) -> ColumnEffects:
        """From any least-squares effects in `table`, and the columns' weighted sums of squares."""
        mean = identified(table, equations, self.positions(), self.periods)
        table[:, 0] = mean[0] = 0
        variance = np.maximum(squares / equations.weight - mean**2, 0)
        return ColumnEffects(self.positions(), equations, table, mean, variance)

    def before_fit(self, rows: Rows) -> Effects:
        """The effects to remove from some training rows before a solver sees them."""
        return self.fit(rows)

    def after_fit(self, effects: Effects, fitted: Floats | None, rows: Rows) -> Effects:
        """The effects of a training set, given those from `before_fit` and any that were fitted."""
        return effects

    def sums(self, rows: Rows) -> tuple[Floats, Floats]:
        """The columns' (levels, d) weighted sums by level, and their weighted sums of squares."""
        index, width = as_slice(rows.index), len(rows.shift)
        weights = None if rows.all_weights is None else rows.weights
        sums, squares = np.empty((width, self.factors.levels)), np.empty(width)

        def add_up(columns: Ints) -> None:
            z = rows.only(columns).dense()
            weighted = z if weights is None else z * weights
            sums[columns], squares[columns] = (
                self.factors.sums(index, weighted).T,
                np.vecdot(z, weighted),
            )

        parts = min(width, 1 + len(rows) * width // (4 * BATCH_SIZE))
        parallel(add_up, np.array_split(np.arange(width), parts))
        return sums.T, squares

    def centred_factors(self, validation_rows: Iterable[Ints]) -> list[Codes]:
        """The factors within whose levels errors are scored, given each split's validation rows.

        Raises RegcvError for splits on which `scored` would have no meaning.
        """
        return []

    def scored(self, predictor: Floats, rows: Rows, sizes: Ints) -> Floats:
        """The (rows, L) predictions by which validation rows are scored.

        The rows come one split after another, `sizes` of them each.
        """
        return predictor

    def all_unseen_note(self, name: str) -> Iterator[str]:
        """What to say if every validation row had a level of this factor that training lacked."""
        advice = "To ask only how well the slopes carry over to new levels, pass within=True."
        yield f"{_ALL_UNSEEN.format(name)} {advice}"


class WithinAbsorber(Absorber):
    """For within=True: the errors are scored as deviations from the mean error of their level.

    Only levels that a split holds out whole are treated so. Centring part of a level would use up
    a share of the errors that depends on how the rows were split. The effects of the other factors
    are predicted from the training rows, as they are without within=.
    """

    within = True

    @property
    def deletable_rows(self) -> float:
        return 0

    @cached_property
    def _level_sizes(self) -> list[Ints]:
        return [np.bincount(key.values) for key in self.keys]

    def _held_out_whole(self, index: Ints) -> list[Codes]:
        """The factors that have, among validation rows `index`, all the rows of a level or none."""
        whole = [
            key
            for key, sizes in zip(self.keys, self._level_sizes, strict=True)
            if sizes[np.unique(key.values[index])].sum() == len(index)
        ]
        if not whole:
            raise self._splits_levels()
        return whole

    def _splits_levels(self) -> RegcvError:
        name = self._largest_first[0].name
        column = name.split(":")[0]
        return RegcvError(
            "within=True needs splits that hold out whole levels of an absorbed factor, but these "
            f"divide the rows of a level of {name}, which would make the error too low. Pass "
            f"groups={column!r} with folds, a Holdout or cv='loo', or drop within=. Rolling "
            "cannot keep units whole, so drop within= there."
        )

    def centred_factors(self, validation_rows: Iterable[Ints]) -> list[Codes]:
        whole = [{key.name for key in self._held_out_whole(index)} for index in validation_rows]
        always = [key for key in self.keys if all(key.name in names for names in whole)]
        if not always:
            raise self._splits_levels()
        for key in always:
            if len(key.labels) == len(key.values):
                raise RegcvError(
                    f"within=True compares each row with the others of its {key.name}, but every "
                    f"level of {key.name} has a single row. Drop within=."
                )
        return always

    def scored(self, predictor: Floats, rows: Rows, sizes: Ints) -> Floats:
        """Each prediction gains the effects that its split's errors have on its whole levels."""
        index, weights = rows.index, rows.weights
        errors, scored = (rows.response() - predictor.T) * weights, predictor.copy()
        for stop, size in zip(np.cumsum(sizes), sizes, strict=True):
            split = slice(stop - size, stop)
            whole = sorted(self._held_out_whole(index[split]), key=lambda key: -len(key.labels))
            found = [np.unique(key.values[index[split]], return_inverse=True) for key in whole]
            factors = Factors([codes for _, codes in found], [len(levels) for levels, _ in found])
            scored[split] += factors.fitted(errors[:, split], weights[split])
        return scored

    def all_unseen_note(self, name: str) -> Iterator[str]:
        return iter(())


class LikelihoodAbsorber(Absorber):
    """A likelihood's effects cannot be taken out beforehand, so its solver fits them too."""

    def before_fit(self, rows: Rows) -> Effects:
        return Effects()

    def all_unseen_note(self, name: str) -> Iterator[str]:
        yield _ALL_UNSEEN.format(name)

    def after_fit(self, effects: Effects, fitted: Floats | None, rows: Rows) -> Effects:
        if fitted is None:
            return effects
        equations = self.factors.equations(as_slice(rows.index), rows.weights)
        table, positions = fitted[0].T.copy(), self.positions()
        mean = identified(table, equations, positions, self.periods)
        return FittedEffects(positions, equations, table, mean)


def absorber_for(
    keys: Sequence[Codes], family: Family, within: bool, time: Codes | None
) -> Absorber:
    """The absorber of these factors that suits a family."""
    if within:
        return WithinAbsorber(keys, time)
    return (Absorber if family.least_squares else LikelihoodAbsorber)(keys, time)
