"""Which terms must be learned again on each training set.

Learning `center(x)` on other rows shifts it by a constant c. A term `center(x):g` then changes by
c·g, which least squares does not notice if g is in the model too. In general a term may be built
once if its factors only drift within their span and the constant, and the model holds every margin
that results from leaving some of those factors out.
"""

from collections.abc import Mapping
from itertools import combinations

from regcv.arrays import Invariance
from regcv.formula.layout import Layout
from regcv.formula.terms import Term
from regcv.formula.transforms import Drift


def terms_to_relearn(
    layout: Layout, drifts: Mapping[str, Drift], invariance: Invariance, has_constant: bool
) -> list[Term]:
    """`drifts` has the factors that change with the training rows."""
    if not drifts:
        return []
    # A contrast with too few columns does not span its factor's margins, so it is like a number.
    complete = {
        code
        for code, factor in layout.factors.items()
        if all(c.matrix.shape[1] == len(c.matrix) - 1 + full for full, c in factor.codings.items())
    }
    spanned: dict[frozenset[str], list[frozenset[str]]] = {}
    for term in layout.terms:
        spanned.setdefault(frozenset(term) - complete, []).append(frozenset(term))

    def holds(margin: frozenset[str]) -> bool:
        if not margin:
            return has_constant
        return any(margin <= other for other in spanned.get(margin - complete, ()))

    def unaffected(term: Term) -> bool:
        moving = [code for code in term if code in drifts]
        if not moving:
            return True
        if invariance == "scale":
            return has_constant and len(term) == 1 and drifts[term[0]] == "column"
        if invariance == "none" or any(drifts[code] == "any" for code in moving):
            return False
        return all(
            holds(frozenset(term).difference(left_out))
            for size in range(1, len(moving) + 1)
            for left_out in combinations(moving, size)
        )

    return [term for term in layout.terms if not unaffected(term)]
