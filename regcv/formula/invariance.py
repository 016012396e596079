"""Which terms must be learned again on each training set.

A transform such as `center(x)` or `bs(x, df=5)` learns something from its rows, so in principle
each training set needs its own columns. Often the predictions would be the same. Learning
`center(x)` on other rows shifts it by a constant c. The term `center(x):g` then changes by c·g,
which least squares does not notice if g is in the model too.

In general, a term can be built once if both of these hold:

- Learning again only replaces its factors' columns by combinations of themselves and the constant.
- The model has every *margin* of the term: what is left on leaving out some of those factors.
"""

from collections.abc import Mapping
from itertools import combinations

from regcv.arrays import Invariance
from regcv.formula.layout import Layout
from regcv.formula.terms import Term
from regcv.formula.transforms import Variation


def terms_to_relearn(
    layout: Layout, variations: Mapping[str, Variation], invariance: Invariance, has_constant: bool
) -> list[Term]:
    """Return the terms that must be rebuilt on each training set to get the right predictions.

    `variations` says how each learned factor changes with its rows. `invariance` says what the fit
    depends on: the "span" of the columns, each column up to shift and "scale", or the exact
    columns ("none").
    """
    if not variations:
        return []
    # A factor whose contrast has too few columns to give each level its own effect is treated like
    # a numeric variable. `complete` holds the other factors.
    complete = {
        code
        for code, factor in layout.factors.items()
        if all(c.width == c.levels - 1 + full for full, c in factor.codings.items())
    }
    spanned: dict[frozenset[str], list[frozenset[str]]] = {}
    for term in layout.terms:
        spanned.setdefault(frozenset(term) - complete, []).append(frozenset(term))

    def in_model(margin: frozenset[str]) -> bool:
        if not margin:
            return has_constant
        return any(margin <= other for other in spanned.get(margin - complete, ()))

    def unaffected(term: Term) -> bool:
        moving = [code for code in term if code in variations]
        if not moving:
            return True
        if invariance == "scale":
            return has_constant and len(term) == 1 and variations[term[0]] == "column"
        if invariance == "none" or any(variations[code] == "any" for code in moving):
            return False
        return all(
            in_model(frozenset(term).difference(left_out))
            for size in range(1, len(moving) + 1)
            for left_out in combinations(moving, size)
        )

    return [term for term in layout.terms if not unaffected(term)]
