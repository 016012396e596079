"""One factor's code, rewritten so that it can be run on any rows.

A factor such as `bs(np.log(x), df=5)` has two parts. Its *inputs* (`np.log(x)`) learn nothing, so
they are evaluated once and decide which rows are missing. The *outer* code (`bs(·, df=5)`) holds
the transforms that learn from data, and runs again for each training set. In both, the data is
reached through these functions, which `expression` supplies:

    _column(i)     variable i, with numbers as float64
    _single(i)     the same, but float32 stays float32, so that a threshold falls as in pandas
    _exact(i)      the same, but integers also stay integers, as labels and positions must
    _outside(s)    the value that the code s had in the caller's scope, such as `frame["y"]`
    _compared(v)   an operand of a comparison, whose missing values would otherwise pass for False
    _added(v)      an operand of + or -, where numpy would take booleans as logic
    _input(j)      input j
    _learn(k, f)   the k-th transform that learns from data
"""

import re
from collections.abc import Hashable
from dataclasses import dataclass

from regcv.formula.scope import Captured

_ONE_VARIABLE = re.compile(r"_exact\(0\)|C\(_exact\(0\)(, .*)?\)")


@dataclass(frozen=True)
class Program:
    """One factor's code, ready to run. With the defaults it gives its one variable as it is."""

    variables: tuple[Hashable, ...]  # the columns, index levels and lags that it reads
    required: tuple[Hashable, ...]  # those whose missing values make the row missing
    scope: Captured  # the value of every other name that it uses
    inputs: tuple[str, ...] = ("_exact(0)",)
    outer: str | None = None  # None where nothing is learned
    elementwise: bool = True  # known to read no row but its own; False means "not known"
    single_call: bool = False  # the outer code is one transform and nothing more
    groupers: tuple[Hashable, ...] = ()  # the variables that only say how to group other ones
    time: Hashable | None = None  # the variable that its lags use unless they name another
    code: str = ""  # what it was translated from

    @property
    def is_column(self) -> bool:
        """Whether the code gives one variable as it is, perhaps inside C()."""
        return self.outer is None and bool(_ONE_VARIABLE.fullmatch(self.inputs[0]))

    @property
    def measured(self) -> tuple[Hashable, ...]:
        """The variables whose values the result is made of."""
        return tuple(name for name in self.variables if name not in self.groupers)
