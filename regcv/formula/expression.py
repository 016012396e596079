"""Running one factor's code on rows of data."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial
from types import CodeType
from typing import Any

import numpy as np
import pandas as pd

from regcv.arrays import Ints, Mask
from regcv.errors import RegcvError
from regcv.formula.frames import aligned, detached
from regcv.formula.program import Program
from regcv.formula.scope import Captured, own_version
from regcv.formula.table import Table
from regcv.formula.transforms import Variation, variation_of
from regcv.formula.values import C, as_levels, is_float32, is_missing, plain, refuse_disguised, take

Variables = Mapping[Hashable, Any]


@dataclass(frozen=True, eq=False)
class Reading:
    """The parts of one expression that learn nothing from the data, evaluated on every row.

    These parts are called its inputs, and are numbered. In `center(np.log(x))`, input 0 is
    `np.log(x)`.
    """

    inputs: dict[int, Any]  # those with one value a row
    constants: Captured  # the others, such as the knots in bs(x, knots=x.quantile([0.5]))
    absent: dict[Hashable, Mask]  # for each variable, the rows in which it is missing
    undefined: Mask  # rows where a comparison or an input met a missing value


@dataclass(frozen=True, eq=False)
class Expression:
    """One expression of a formula, such as `center(x)`, with what its transforms have learned."""

    code: str
    program: Program
    whole_column: bool = False  # a row's value depends on other rows, so new rows cannot have it
    constants: Captured = field(default_factory=Captured)  # as in `Reading`, from the fitted data
    transforms: Captured = field(default_factory=Captured)  # the learned ones, by their number
    variation: Variation = "none"  # how its columns change when they are learned on other rows

    @property
    def stateful(self) -> bool:
        """Whether the code holds a transform that learns from the data."""
        return self.program.outer is not None

    def variables(self, table: Table) -> dict[Hashable, Any]:
        """Return, by name, the table's values of each variable that the code reads."""
        return {name: table[name] for name in self.program.variables}

    def read(self, variables: Variables, index: "pd.Index[Any]") -> Reading:
        """Evaluate on every row the parts of the code that do not depend on the training rows.

        In `center(np.log(x))` that is `np.log(x)`. The result has their values, and says which
        rows have missing data.
        """
        absent = {
            name: missing
            for name in self.program.required
            if not isinstance(variables[name], pd.DataFrame)  # df.x needs no other column of df
            and (missing := is_missing(variables[name])).any()
        }
        try:
            return self._read(variables, index, absent)
        except RegcvError:
            # Code such as x.astype(int) fails on rows that are about to be dropped anyway.
            gaps = np.any(list(absent.values()), axis=0)
            if not absent or gaps.all():
                raise
            stand_in = np.where(gaps, np.argmin(gaps), np.arange(len(index)))
            filled = {name: relabel(take(v, stand_in), index) for name, v in variables.items()}
            return self._read(filled, index, absent)

    def learn(self, inputs: dict[int, Any], train: Ints | None) -> tuple["Expression", Any]:
        """Learn the transforms on the rows `train` of the inputs, or on all rows if that is None.

        Returns the expression with its transforms learned, and its result on all rows.
        """
        transforms, n = Captured(), len(next(iter(inputs.values())))
        variations: list[Variation] = []

        def training(value: Any) -> Any:
            return take(value, train) if np.shape(value)[:1] == (n,) else value

        def learner(slot: int, function: Any) -> Callable[..., Any]:
            def call(*args: Any, **options: Any) -> Any:
                transform = transforms[slot] = own_version(function).__patsy_stateful_transform__()
                transform.memorize_chunk(
                    *(training(arg) if _is_array(arg) else arg for arg in args),
                    **{
                        key: training(arg) if _is_array(arg) and key != "knots" else arg
                        for key, arg in options.items()
                    },
                )
                transform.memorize_finish()
                variations.append(variation_of(transform, options))
                return transform.transform(*args, **options)

            return call

        result = self._outer(inputs, learner)
        variation: Variation = "none" if set(variations) == {"none"} else "any"
        if self.program.single_call:
            variation = variations[0]
        return replace(self, transforms=transforms, variation=variation), result

    def apply(self, inputs: dict[int, Any]) -> Any:
        """Return the expression's values on these `inputs`, using the learned transforms."""
        return self._outer(inputs, lambda slot, _: self.transforms[slot].transform)

    def _read(
        self, variables: Variables, index: "pd.Index[Any]", absent: dict[Hashable, Mask]
    ) -> Reading:
        undefined = np.zeros(len(index), dtype=bool)

        def column(i: int, exact: bool = False, single: bool = False) -> Any:
            name = self.program.variables[i]
            value = variables[name]
            if isinstance(value, np.ndarray) and value.dtype.kind in "fiu":
                return value.astype(float)
            if isinstance(value, pd.DataFrame):
                return value.apply(plain)
            # Code that handles missing values itself sees them as NaN, whatever the dtype.
            exact = exact and (name in self.program.required or not is_missing(value).any())
            exact = exact or (single and is_float32(value))
            # The copy keeps code that assigns to its argument away from the data.
            return detached(plain(value, exact=exact)) if value.ndim == 1 else value

        def compared(value: Any) -> Any:
            if _is_array(value) and len(value) == len(index):
                undefined[is_missing(value)] = True
            return value

        hooks = {
            "_column": column,
            "_single": partial(column, single=True),
            "_exact": partial(column, exact=True, single=True),
            "_compared": compared,
        }
        inputs, constants = {}, Captured()
        for j, source in enumerate(self.program.inputs):
            if j in self.constants:
                continue
            result = self._run(source, hooks, variables)
            if not self.stateful:
                inputs[j] = self._one_a_row(result, index)
            elif _is_array(result) and len(result) == len(index):
                inputs[j] = compared(aligned(self.code, result, index))
            else:
                constants[j] = result
        if not inputs:
            raise RegcvError(f"{self.code} reads no column of the data.")
        return Reading(inputs, constants, absent, undefined)

    def _outer(self, inputs: dict[int, Any], learner: Callable[[int, Any], Any]) -> Any:
        """Evaluate the part of the code that contains learned transforms, from its `inputs`.

        `learner(number, function)` returns the function to call in place of each transform.
        """
        assert self.program.outer is not None
        index = pd.RangeIndex(len(next(iter(inputs.values()))))
        given = {j: relabel(value, index) for j, value in inputs.items()} | self.constants

        def labelled(slot: int, function: Any) -> Callable[..., Any]:
            return lambda *args, **options: self._one_a_row(
                learner(slot, function)(*args, **options), index
            )

        hooks = {"_input": given.__getitem__, "_learn": labelled, "_compared": lambda value: value}
        return self._one_a_row(self._run(self.program.outer, hooks, inputs), index)

    def _run(self, source: str, hooks: dict[str, Any], operands: Mapping[Any, Any]) -> Any:
        """Evaluate `source` and return its value. On failure, check `operands` for misread text."""
        scope = self.program.scope
        try:
            with np.errstate(all="ignore"):
                names = {**scope, **hooks, "_added": _added, "_outside": scope.__getitem__}
                return eval(_compiled(source), names)
        except RegcvError:
            raise
        except Exception as error:
            for name, value in operands.items():
                if isinstance(value, pd.Series) and value.dtype.kind == "O":
                    label = self.code if value.name is None else str(value.name or name)
                    refuse_disguised(as_levels(label, value), or_levels=False)
            cause = f"{'' if type(error) is ValueError else type(error).__name__ + ': '}{error}"
            if "truth value of" in cause:
                cause = "For and, or, if and max on columns use &, |, np.where and np.maximum."
            raise RegcvError(f"{self.code} could not be evaluated. {cause}") from error

    def _one_a_row(self, result: Any, index: "pd.Index[Any]") -> Any:
        """Return `result` in the order of `index`.

        Raises RegcvError unless it has one value a row.
        """
        if isinstance(result, C):
            return replace(result, data=self._one_a_row(result.data, index))
        if not pd.api.types.is_list_like(result) and not self.program.variables:
            raise RegcvError(
                f"{self.code} reads no column of the data: its type is {type(result).__name__}. "
                "Check the spelling of the column's name."
            )
        return aligned(self.code, result, index)


def column_expression(code: str, name: Hashable) -> Expression:
    """Return an `Expression` whose value is the column `name`, so it can be treated like code."""
    return Expression(code, Program((name,), (name,), Captured()))


@lru_cache(maxsize=1024)
def _compiled(source: str) -> CodeType:
    return compile(source, "<formula>", "eval")


def _is_array(value: Any) -> bool:
    kinds = np.ndarray | pd.Series | pd.DataFrame | pd.api.extensions.ExtensionArray
    return isinstance(value, kinds) and value.ndim > 0


def relabel(value: Any, index: "pd.Index[Any]") -> Any:
    """A pandas object with its rows labelled by `index`; any other value as it is."""
    return value.set_axis(index) if isinstance(value, pd.Series | pd.DataFrame) else value


def _added(value: Any) -> Any:
    """Return an operand of + or - with booleans as 0 and 1, so that True + True is 2."""
    is_boolean = getattr(getattr(value, "dtype", None), "kind", None) == "b"
    if not is_boolean:
        return value
    return value.astype(float if np.any(pd.isna(value)) else int)
