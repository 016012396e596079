"""The best subset of each size, by the branch and bound of Gatu and Kontoghiorghes (2006).

A node of the search has some terms that are fixed, followed by a list of open ones. It holds the
triangular root of the open terms' cross-products, with the response as its last column, and that
gives the residual sum of squares of every leading part of the list at once. Its child i fixes the
open terms before position i and drops the one at i, so each subset leads the list of just one node.
No subset of a node fits better than the node does, and that is the bound.

Sets of terms are the bits of an integer.
"""

from typing import NamedTuple

import numpy as np

from regcv.arrays import Floats, Ints, Mask
from regcv.runtime import checkpoint
from regcv.solvers.paths.compiling import inner, kernel

NODES_AT_ONCE = 200_000  # between checks for an interruption
# A node with at least this many open terms puts the most important first. The large branches then
# lack an important term, and are cut soonest.
SORTED_FROM = 18


class _Stack(NamedTuple):
    """The nodes from the root down to the current one, with a spare one below."""

    roots: Floats  # (depth, p + 1, p + 1)
    terms: Ints  # (depth, T) the open terms
    open: Ints  # (depth,) how many of them there are
    fixed: Ints  # (depth,) the fixed terms
    size: Ints  # (depth,) how many of those there are
    child: Ints  # (depth,) the position of the next child; children come last to first


@inner
def _triangulate(root: Floats, rows: int, columns: int, band: int) -> None:
    """Rotate away the entries below the diagonal, of which a column has at most `band`."""
    for j in range(columns):
        upper = root[j]
        for i in range(j + 1, min(j + band + 1, rows)):
            lower = root[i]
            if lower[j] != 0.0:
                length = np.sqrt(upper[j] ** 2 + lower[j] ** 2)
                c, s = upper[j] / length, lower[j] / length
                for k in range(j, columns):
                    upper[k], lower[k] = c * upper[k] + s * lower[k], c * lower[k] - s * upper[k]


@inner
def _drop(root: Floats, new: Floats, start: int, width: int, last: int) -> float:
    """Put in `new` the root of the columns after a term, given those before it. Returns its RSS."""
    rows, columns = last + 1 - start, last + 1 - start - width
    for i in range(rows):
        for k in range(max(i - width, 0), columns):
            new[i, k] = root[start + i, start + width + k]
    _triangulate(new, rows, columns, width)
    return float(new[columns - 1, columns - 1] ** 2)


@inner
def _sort(stack: _Stack, depth: int, widths: Ints, costs: Floats, last: int) -> None:
    """Order a node's open terms by the RSS that dropping each would give, largest first."""
    root, spare, terms = stack.roots[depth], stack.roots[depth + 1], stack.terms[depth]
    count, starts, start = stack.open[depth], stack.terms[depth + 1], 0
    for i in range(count):
        costs[i], starts[i] = _drop(root, spare, start, widths[terms[i]], last), start
        start += widths[terms[i]]
    for i in range(count):
        for j in range(i, 0, -1):
            if costs[j] <= costs[j - 1]:
                break
            costs[j], costs[j - 1] = costs[j - 1], costs[j]
            starts[j], starts[j - 1] = starts[j - 1], starts[j]
            terms[j], terms[j - 1] = terms[j - 1], terms[j]
    for row in range(last + 1):
        for k in range(last + 1):
            spare[0, k] = root[row, k] if k >= row else 0.0
        column = 0
        for i in range(count):
            for k in range(starts[i], starts[i] + widths[terms[i]]):
                root[row, column] = spare[0, k]
                column += 1
    _triangulate(root, last + 1, last + 1, last)


@kernel
def search(
    stack: _Stack, depth: int, widths: Ints, needs: Ints, least: Floats, best: Ints, costs: Floats
) -> int:
    """Go on from a new node at `depth`, and return the depth of the next one, or -1 at the end.

    `least` and `best` hold the least RSS of each size so far and its subset. A size that is not
    wanted has an RSS of -1. `needs` has the margins of each term.
    """
    for _ in range(NODES_AT_ONCE):
        root, terms, count, last = stack.roots[depth], stack.terms[depth], stack.open[depth], 0
        for i in range(count):
            last += widths[terms[i]]
        if count >= SORTED_FROM:
            _sort(stack, depth, widths, costs, last)
        subset = stack.fixed[depth]
        for i in range(count):
            subset |= 1 << terms[i]
        rss, row = root[last, last] ** 2, last
        for i in range(count - 1, -1, -1):
            size = stack.size[depth] + i + 1
            if rss < least[size] and not _needed(subset, needs) & ~subset:
                least[size], best[size] = rss, subset
            subset ^= 1 << terms[i]
            for _ in range(widths[terms[i]]):
                row -= 1
                rss += root[row, last] ** 2
        stack.child[depth] = count - 2
        while depth >= 0 and not _next_child(stack, depth, widths, needs, least):
            depth -= 1
        if depth < 0:
            break
        depth += 1
    return depth


@inner
def _needed(subset: int, needs: Ints) -> int:
    needed = 0
    for term in range(len(needs)):
        if subset >> term & 1:
            needed |= needs[term]
    return needed


@inner
def _next_child(stack: _Stack, depth: int, widths: Ints, needs: Ints, least: Floats) -> bool:
    """Put below the node at `depth` its next child that may hold a better subset, if it has one."""
    root, terms, count = stack.roots[depth], stack.terms[depth], stack.open[depth]
    last, available = 0, stack.fixed[depth]
    for i in range(count):
        last += widths[terms[i]]
        available |= 1 << terms[i]
    while stack.child[depth] >= 0:
        position = stack.child[depth]
        stack.child[depth] -= 1
        size, bound = stack.size[depth] + position, -1.0
        for larger in range(size + 1, stack.size[depth] + count):
            bound = max(bound, least[larger])
        if root[last, last] ** 2 >= bound:
            continue
        start, fixed, dropped = 0, stack.fixed[depth], terms[position]
        for i in range(position):
            start += widths[terms[i]]
            fixed |= 1 << terms[i]
        if _needed(fixed, needs) & ~(available ^ 1 << dropped):
            continue
        if _drop(root, stack.roots[depth + 1], start, widths[dropped], last) >= bound:
            continue
        stack.open[depth + 1], stack.fixed[depth + 1] = count - position - 1, fixed
        stack.size[depth + 1] = size
        for i in range(position + 1, count):
            stack.terms[depth + 1, i - position - 1] = terms[i]
        return True
    return False


def best_subsets(root: Floats, target: Floats, widths: Ints, margins: Mask, counts: Ints) -> Mask:
    """(L, T) for each of `counts`, the terms whose columns of `root` explain most of `target`.

    `root` is upper triangular, and each term has `widths` consecutive columns of it. A term is in
    a subset only with its `margins`. There may be at most 62 terms.
    """
    count, bits = len(widths), 1 << np.arange(len(widths), dtype=np.int64)
    roots = np.zeros((count + 1, len(root) + 1, len(root) + 1))
    roots[0, :-1, :-1], roots[0, :-1, -1] = root, target / (np.linalg.norm(target) or 1)
    numbers = np.zeros((4, count + 1), np.int64)
    stack = _Stack(roots, np.tile(np.arange(count, dtype=np.int64), (count + 1, 1)), *numbers)
    stack.open[0] = count
    least, best = np.full(count + 1, -1.0), np.zeros(count + 1, np.int64)
    least[counts] = np.inf
    depth, needs, costs = 0, margins @ bits, np.empty(count)
    while depth >= 0:
        checkpoint()
        depth = search(stack, depth, widths.astype(np.int64), needs, least, best, costs)
    return np.asarray(best[counts, None] & bits != 0)
