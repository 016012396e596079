"""Validation schemes, and the splits that they draw."""

from collections.abc import Iterable, Iterator
from copy import copy, deepcopy
from numbers import Integral
from typing import Any

from regcv.errors import RegcvError
from regcv.splits.exhaustive import LeavePairOut, LeavePOut
from regcv.splits.folds import KFold
from regcv.splits.given import FoldLabels, GivenSplits, listed_splits
from regcv.splits.holdout import Holdout
from regcv.splits.rolling import Rolling
from regcv.splits.rounds import InnerSplits, Round, Splits
from regcv.splits.scheme import Observations, Scheme

__all__ = [
    "FoldLabels",
    "Holdout",
    "InnerSplits",
    "KFold",
    "LeavePOut",
    "LeavePairOut",
    "Observations",
    "Rolling",
    "Round",
    "Scheme",
    "Splits",
    "as_scheme",
]


def as_scheme(cv: Any) -> Scheme:
    """The scheme that a ``cv=`` argument stands for."""
    if isinstance(cv, Scheme):
        return cv
    if isinstance(cv, type):
        raise RegcvError(f"cv is the class {cv.__name__}. Call it: cv={cv.__name__}(...).")
    if isinstance(cv, Integral):
        return KFold(int(cv))
    if isinstance(cv, str):
        return LeavePOut(1) if cv == "loo" else FoldLabels(cv)
    if hasattr(cv, "get_n_splits"):
        return GivenSplits(deepcopy(cv))
    if isinstance(cv, Iterable):
        values: Any = listed_splits(cv) if isinstance(cv, Iterator) else copy(cv)
        listed = isinstance(values, list | tuple)
        is_pairs = listed and (not values or isinstance(values[0], list | tuple))
        return GivenSplits(values) if is_pairs else FoldLabels(values)
    raise RegcvError(
        f'cv={cv!r} is not a scheme. Give a whole number of folds, "loo", fold labels, '
        "(train, test) pairs, or a scheme such as Holdout(0.2)."
    )
