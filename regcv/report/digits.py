"""Format numbers with four significant digits, and p-values with two."""

import math
from collections.abc import Sequence
from numbers import Integral


def number(x: float) -> str:
    """A number for a sentence: ``1,234,567``, ``24.23``, ``0.5000`` or ``1.200e-07``."""
    if isinstance(x, Integral):
        return f"{int(x):,}"
    if math.isnan(x):
        return "undefined"
    if math.isinf(x):
        return str(float(x))
    if x == 0:
        return "0"
    if _is_plain(x):
        return f"{x:,.{max(0, 3 - _exponent(x))}f}"
    return f"{x:.3e}"


def pvalue(p: float) -> str:
    """A p-value, without the "p": ``0.43``, ``0.032`` or ``< 0.001``."""
    if math.isnan(p):
        return "undefined"
    if p < 0.001:
        return "< 0.001"
    return f"{p:.3f}" if p < 0.0995 else f"{p:.2f}"


def numbers(values: Sequence[float]) -> list[str]:
    """Format a column of numbers, all with the same decimals if they are of similar size."""
    finite = [x for x in values if math.isfinite(x)]
    exponents = [_exponent(x) for x in finite if x]
    if not all(_is_plain(x) for x in finite if x):
        return [number(x) for x in values]
    if all(x == int(x) for x in finite):
        decimals = 0
    elif max(exponents) - min(exponents) <= 2:
        # The largest keeps at least four digits and the smallest at least three.
        decimals = max(0, 3 - max(exponents), 2 - min(exponents))
    else:
        return [number(x) for x in values]
    return [f"{x:z,.{decimals}f}" for x in values]


def _exponent(x: float) -> int:
    """The power of ten after rounding, so that 9.9999 counts as 10.00."""
    return int(f"{x:.3e}".partition("e")[2])


def _is_plain(x: float) -> bool:
    return -4 <= _exponent(x) < 9
