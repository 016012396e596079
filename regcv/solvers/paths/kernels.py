"""The active-set method, compiled.

The problem is to minimise b'Gb/2 - c'b + Σ l1_j |b_j| + Σ l2_j b_j²/2. With the active columns
and their signs fixed (a face), that is a linear system. So each round admits columns whose
gradient g = c - Gb exceeds l1, descends on the face, dropping any coefficient that reaches zero,
and computes g afresh. A penalty is finished only when the fresh g meets the optimality conditions.

The descent is by conjugate gradients, preconditioned with one Cholesky factor that is updated as
columns come and go. For the lasso the factor is exact and one step is enough. For the elastic net
and the logit it holds an earlier l2 or curvature, and the caller renews it when that pays.

A column that depends on the active ones gets a tiny pivot. The step is then huge along the
direction that keeps the fit and lowers the penalty, and ends where another column leaves.

The functions share a file because numba's disk cache misses edits to callees in other files. The
logit's derivatives are such a callee: after editing them in `links`, touch this file.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from regcv.arrays import Floats, Ints, Mask
from regcv.families.logit import logit_derivatives, odds_against
from regcv.solvers.paths.compiling import inner, kernel, pasted, shared

BATCH = 32  # most columns admitted in a round
ALIASED = 1e-10  # a column with a smaller share of its square unexplained depends on the others
LEAST_PIVOT = 1e-13
ROUNDING = 1e-15  # error of the gradient, relative to the sum of the sizes of its terms
LENGTH = 30_000.0  # vectors so long fit in 16 bits, and their inner products in 32
LEAD = 0.75  # the factor takes its l2 from this far down the path, to serve for longer
LOOSE = 1e4  # times the tolerance, for a logit's first quadratic at a penalty

DONE, PAUSED, STALE, UNSUITED, STUCK = range(5)


class Limits(NamedTuple):
    """When to stop. Errors are those of the optimality conditions, per unit of column length."""

    tolerance: float
    rounding: float  # the most that rounding, under huge coefficients, may add to the tolerance
    work: float  # multiplications between returns to Python


class Problem(NamedTuple):
    """G and c as given, or from rows as G = Z' diag(curvature) Z and c = Z' target."""

    from_rows: bool
    matrix: Floats  # G (p, p), or Z' (p, n)
    coarse: NDArray[np.int16]  # Z' with rows scaled to LENGTH, rounded, and padded with zeros
    target: Floats  # c (p,), or (n,)
    curvature: Floats  # (n,), or empty for all ones
    norms: Floats  # (p,) lengths of the columns
    l1: Floats  # (p,) penalties at alpha = 1
    l2: Floats


class Factor(NamedTuple):
    """Upper triangular R with R'R = G + diag(ridge) on the first `size[0]` of `columns`."""

    upper: Floats
    size: Ints
    columns: Ints
    ridge: Floats
    curvature: Floats  # the one in its G
    entering: Ints  # (BATCH,) columns about to be admitted
    borders: Floats  # (BATCH, capacity) their columns of R
    weighted: Floats  # (n,) scratch


class State(NamedTuple):
    """All that a path needs to go on from where it paused."""

    coef: Floats  # (p,)
    signs: Floats  # (p,) zero off the active set
    gradient: Floats  # (p,) c - Gb
    slack: Floats  # (p,) bound on the gradient's error
    exact: Floats  # (p,) the gradient without error, on the active set
    earlier: Floats  # (p,) the gradient a penalty ago
    suspects: Ints  # (p,) scratch
    values: Floats  # (max(n, p),) scratch
    residual: Floats  # (n,) the one that `gradient` belongs to
    fitted: Floats  # Gb, or Zb
    coarse: NDArray[np.int16]  # the residual, like a row of `Problem.coarse`
    face: Floats  # (5, capacity) scratch
    rounds: Ints  # (1,) spent on this penalty
    waste: Floats  # (1,) multiplications that a new factor would have saved


shared(odds_against)
row_derivatives: Any = shared(logit_derivatives)


@shared
def floored(first: Any, second: Any) -> Any:
    """A curvature that keeps steps finite under separation, or for a row far on the wrong side."""
    return np.maximum(second, 1e-10 + 1e-5 * np.abs(first))


@shared
def carried(earlier: Any, eta: Any, ahead: float) -> Any:
    """A guess at the next linear predictor, from the last two."""
    return eta + np.minimum(np.maximum(ahead * (eta - earlier), -1.0), 1.0)


@inner
def _dot(x: Floats, y: Floats) -> float:
    total = 0.0
    for i in range(len(x)):
        total += x[i] * y[i]
    return total


@inner
def _dots(x: Floats, a: Floats, b: Floats, c: Floats, d: Floats) -> tuple[float, ...]:
    xa = xb = xc = xd = 0.0
    for i in range(len(x)):
        xa += x[i] * a[i]
        xb += x[i] * b[i]
        xc += x[i] * c[i]
        xd += x[i] * d[i]
    return xa, xb, xc, xd


@inner
def _project(matrix: Floats, rows: Ints, x: Floats, out: Floats) -> None:
    """out = matrix[rows] @ x. Here and below, four rows at a time share each load."""
    last = len(rows) - 1
    for i in range(0, len(rows), 4):
        j, k, m = min(i + 1, last), min(i + 2, last), min(i + 3, last)
        a, b, c, d = matrix[rows[i]], matrix[rows[j]], matrix[rows[k]], matrix[rows[m]]
        out[i], out[j], out[k], out[m] = _dots(x, a, b, c, d)


@inner
def _combine(matrix: Floats, rows: Ints, x: Floats, out: Floats) -> None:
    """out = x @ matrix[rows]."""
    for t in range(len(out)):
        out[t] = 0.0
    last = len(rows) - 1
    for i in range(0, len(rows), 4):
        j, k, m = min(i + 1, last), min(i + 2, last), min(i + 3, last)
        a, b, c, d = matrix[rows[i]], matrix[rows[j]], matrix[rows[k]], matrix[rows[m]]
        xa, xb, xc, xd = x[i], x[j] * (j > i), x[k] * (k > j), x[m] * (m > k)
        for t in range(len(out)):
            out[t] += xa * a[t] + xb * b[t] + xc * c[t] + xd * d[t]


@inner
def _forward(upper: Floats, size: int, sides: Floats) -> None:
    """Overwrite each row x of `sides` with the solution of R'y = x."""
    for i in range(0, size, 4):
        end = min(i + 4, size)
        for side in range(len(sides)):
            x = sides[side]
            for j in range(i, end):
                total = x[j]
                for t in range(i, j):
                    total -= upper[t, j] * x[t]
                x[j] = total / upper[j, j]
            if end < size:
                a, b = upper[i, end:], upper[i + 1, end:]
                c, d = upper[i + 2, end:], upper[i + 3, end:]
                xa, xb, xc, xd, rest = x[i], x[i + 1], x[i + 2], x[i + 3], x[end:size]
                for t in range(len(rest)):
                    rest[t] -= xa * a[t] + xb * b[t] + xc * c[t] + xd * d[t]


@inner
def _backward(upper: Floats, size: int, x: Floats) -> None:
    """Overwrite x with the solution of Ry = x."""
    for i in range((size - 1) // 4 * 4, -1, -4):
        end = min(i + 4, size)
        if end < size:
            a, b, c, d = upper[i, end:], upper[i + 1, end:], upper[i + 2, end:], upper[i + 3, end:]
            known = _dots(x[end:size], a, b, c, d)
            for j in range(4):
                x[i + j] -= known[j]
        for j in range(end - 1, i - 1, -1):
            total = x[j]
            for t in range(j + 1, end):
                total -= upper[j, t] * x[t]
            x[j] = total / upper[j, j]


@inner
def _entries(problem: Problem, factor: Factor, j: int, columns: Ints, out: Floats) -> None:
    """out = G[j, columns], for the G that the factor holds."""
    row = problem.matrix[j]
    if problem.from_rows:
        for t in range(len(row)):
            factor.weighted[t] = row[t] * factor.curvature[t]
        _project(problem.matrix, columns, factor.weighted, out)
    else:
        for i in range(len(columns)):
            out[i] = row[columns[i]]


@inner
def _admit(problem: Problem, factor: Factor, count: int, alpha: float, force: bool) -> None:
    """Append the first `count` entering columns, except those that depend on earlier ones.

    With `force` the first is appended even so, and then alone.
    """
    upper, columns, before = factor.upper, factor.columns, factor.size[0]
    for e in range(count):
        _entries(problem, factor, factor.entering[e], columns[:before], factor.borders[e])
    _forward(upper, before, factor.borders[:count])
    for e in range(count):
        j, border, size = factor.entering[e], factor.borders[e], factor.size[0]
        columns[size] = j
        _entries(problem, factor, j, columns[before : size + 1], border[before:])
        for i in range(before, size):
            border[i] = (border[i] - _dot(factor.borders[i - before, :i], border)) / upper[i, i]
        square = border[size] + alpha * problem.l2[j]
        pivot = square - _dot(border[:size], border)
        aliased = pivot <= ALIASED * square
        if aliased and not (force and e == 0):
            continue
        for i in range(size):
            upper[i, size] = factor.borders[size - before, i] = border[i]
        upper[size, size] = np.sqrt(max(pivot, LEAST_PIVOT * square))
        factor.ridge[size] = alpha * problem.l2[j]
        factor.size[0] += 1
        if aliased:
            break


@inner
def _drop(factor: Factor, position: int) -> None:
    """Delete a column of R, and rotate pairs of rows until it is triangular again."""
    factor.size[0] -= 1
    upper, size = factor.upper, factor.size[0]
    for i in range(position + 1):
        row = upper[i, position : size + 1]
        for t in range(len(row) - 1):
            row[t] = row[t + 1]
    for i in range(position, size):
        factor.columns[i], factor.ridge[i] = factor.columns[i + 1], factor.ridge[i + 1]
        above, below = upper[i, i:size], upper[i + 1, i : size + 1]
        length = np.sqrt(above[0] * above[0] + below[1] * below[1])
        cos, sin = above[0] / length, below[1] / length
        for t in range(len(above)):
            x, y = above[t], below[t + 1]
            above[t], below[t] = cos * x + sin * y, cos * y - sin * x


@pasted
def _descend(
    problem: Problem, factor: Factor, state: State, alpha: float, goal: float, budget: float
) -> float:
    """Bring the imbalance `face[0]` under `goal`, keeping signs. Returns the work done.

    Without a curvature, R'R differs from the face's matrix only on the diagonal, so products
    with that matrix come free from the recurrence for `image`.
    """
    coef, signs, columns, face = state.coef, state.signs, factor.columns, state.face
    imbalance, solved, direction, image, product = face[0], face[1], face[2], face[3], face[4]
    rows = len(problem.curvature)
    work = previous = 0.0
    for _ in range(100):
        size = factor.size[0]
        cost = size * (size + 2.0 * rows + 50.0)
        work += cost
        for i in range(size):
            solved[i] = imbalance[i]
        _forward(factor.upper, size, face[1:2])
        decrement = _dot(solved[:size], solved)
        if decrement == 0.0:
            break
        _backward(factor.upper, size, solved)
        memory = decrement / previous if previous else 0.0
        for i in range(size):
            direction[i] = solved[i] + memory * direction[i]
            image[i] = imbalance[i] + memory * image[i]  # R'R direction
        if rows:
            _combine(problem.matrix, columns[:size], direction, factor.weighted)
            for t in range(rows):
                factor.weighted[t] *= problem.curvature[t]
            _project(problem.matrix, columns[:size], factor.weighted, product)
        for i in range(size):
            plain = product[i] if rows else image[i] - factor.ridge[i] * direction[i]
            product[i] = plain + alpha * problem.l2[columns[i]] * direction[i]
        step = decrement / max(_dot(direction[:size], product), 1e-6 * decrement)  # never infinite
        blocking = -1
        for i in range(size):
            j = columns[i]
            if signs[j] * (coef[j] + step * direction[i]) < 0.0 and problem.l1[j] > 0.0:
                step, blocking = abs(coef[j] / direction[i]), i
        unmet = False
        for i in range(size):
            coef[columns[i]] += step * direction[i]
            imbalance[i] -= step * product[i]
            unmet |= abs(imbalance[i]) > goal * problem.norms[columns[i]]
        previous = decrement if blocking < 0 else 0.0
        for i in range(size - 1, -1, -1):
            j = columns[i]
            leaving = signs[j] * direction[i] < 0.0 and signs[j] * coef[j] <= 0.0
            if i == blocking or (leaving and problem.l1[j] > 0.0):
                coef[j] = signs[j] = previous = 0.0
                _drop(factor, i)
                work += cost
                for t in range(i, factor.size[0]):
                    imbalance[t] = imbalance[t + 1]
        state.waste[0] += cost if unmet and previous else 0.0
        if not unmet or (work > budget and step > 0.0):  # else the same columns would return
            break
    return work


@inner
def _sweep(problem: Problem, state: State, residual: Floats, alpha: float) -> int:
    """Move the gradient to a new residual, and list the active columns and possible violators.

    If the new residual is s times the old plus e, then z'r moves to within |z||e| of s z'r.
    Where that settles nothing, the product is taken in 16-bit integers. The estimates take no
    account of which columns are active, so that duplicates stay tied.
    """
    old, gradient, slack, suspects = state.residual, state.gradient, state.slack, state.suspects
    norms, l1, signs, rounded = problem.norms, problem.l1, state.signs, state.coarse
    unit = max(np.sqrt(_dot(residual, residual)), 1e-300) / LENGTH
    shrink, moved = _dot(residual, old) / max(_dot(old, old), 1e-300), 0.0
    for t in range(len(old)):
        change = residual[t] - shrink * old[t]
        moved += change * change
        old[t], rounded[t] = residual[t], np.rint(residual[t] / unit)
    moved, count = np.sqrt(moved), 0
    for j in range(len(gradient)):
        gradient[j] *= shrink
        slack[j] = abs(shrink) * slack[j] + moved * norms[j]
    for j in range(len(gradient)):  # lists without a branch, which would often be mispredicted
        suspects[count] = j
        count += (abs(gradient[j]) + slack[j] > alpha * l1[j]) | (signs[j] != 0.0)
    blur = np.sqrt(float(len(old))) + len(old) / LENGTH  # each entry is off by 1/2 at most
    kept = 0
    for j in suspects[:count]:
        if abs(gradient[j]) + slack[j] > alpha * l1[j]:
            row, total = problem.coarse[j], np.int32(0)
            for t in range(len(row)):
                total = np.int32(total + row[t] * rounded[t])
            gradient[j], slack[j] = total * (unit / LENGTH) * norms[j], blur * unit * norms[j]
        suspects[kept] = j
        kept += (abs(gradient[j]) + slack[j] > alpha * l1[j]) | (signs[j] != 0.0)
    return kept


@pasted
def _refresh(problem: Problem, state: State, alpha: float) -> None:
    """Compute the gradient from `fitted`: exactly, except where it is surely under the penalty."""
    target, curvature, fitted = problem.target, problem.curvature, state.fitted
    values = state.values
    out = values if problem.from_rows else state.gradient
    for t in range(len(target)):
        out[t] = target[t] - (curvature[t] * fitted[t] if len(curvature) else fitted[t])
    if problem.from_rows:
        columns = state.suspects[: _sweep(problem, state, values[: len(target)], alpha)]
        _project(problem.matrix, columns, state.residual, values)
        for i in range(len(columns)):
            j = columns[i]
            state.exact[j] = values[i]
            if abs(state.gradient[j]) + state.slack[j] > alpha * problem.l1[j]:
                state.gradient[j], state.slack[j] = values[i], 0.0


@inner
def _imbalance(problem: Problem, factor: Factor, state: State, alpha: float) -> tuple[float, float]:
    """Put the face's gradient in `face[0]`; return its largest entry and its rounding error."""
    worst = bulk = 0.0
    for i in range(factor.size[0]):
        j = factor.columns[i]
        pull = alpha * (problem.l1[j] * state.signs[j] + problem.l2[j] * state.coef[j])
        state.face[0, i] = state.exact[j] - pull
        worst = max(worst, abs(state.face[0, i]) / problem.norms[j])
        bulk += abs(state.coef[j]) * problem.norms[j]
    return worst, ROUNDING * bulk


@inner
def _choose(
    problem: Problem, factor: Factor, state: State, alpha: float, ahead: float, tolerance: float
) -> int:
    """List the worst violators, by the gradient carried `ahead` times its last move."""
    suspects = state.values[: len(state.gradient)]
    for j in range(len(suspects)):
        forecast = state.gradient[j] + ahead * (state.gradient[j] - state.earlier[j])
        suspects[j] = abs(forecast) - alpha * problem.l1[j] - 2.0 * tolerance * problem.norms[j]
    count, most = 0, min(BATCH, 4 + factor.size[0] // 4)
    ranked = state.face[1]
    for j in range(len(suspects)):
        if suspects[j] > 0.0 and state.signs[j] == 0.0 and problem.norms[j] > 0.0:
            excess, place = suspects[j] / problem.norms[j], count
            while place > 0 and excess > ranked[place - 1] + tolerance:  # ties go to the earlier
                place -= 1
            count = min(count + 1, most)
            for i in range(count - 1, place, -1):
                ranked[i], factor.entering[i] = ranked[i - 1], factor.entering[i - 1]
            if place < count:
                ranked[place], factor.entering[place] = excess, j
    return count


@kernel
def follow(
    problem: Problem,
    factor: Factor,
    state: State,
    alphas: Floats,
    row: int,
    limits: Limits,
    refit: bool,
    path: Floats,
) -> tuple[int, int]:
    """Fill `path` from `row` on. Returns the first unfilled row and why it stopped there."""
    columns, coef, gradient, rounds = factor.columns, state.coef, state.gradient, state.rounds
    values, rows, work, moved = state.face[1], len(state.residual), 0.0, True
    while row < len(alphas):
        alpha, first, size, ahead = alphas[row], rounds[0] == 0, factor.size[0], 0.0
        if moved:
            _refresh(problem, state, alpha)
        worst, noise = _imbalance(problem, factor, state, alpha)
        allowed = limits.tolerance + min(noise, limits.rounding)
        if first and row > 1 and alphas[row - 1] < alphas[row - 2]:
            ahead = min((alpha - alphas[row - 1]) / (alphas[row - 1] - alphas[row - 2]), 2.0)
        count = _choose(problem, factor, state, alpha, ahead, allowed)
        settled = worst <= allowed and not first
        patience = 1000 + 20 * len(columns) if noise < limits.rounding else 200
        if not noise < np.inf or rounds[0] > patience:
            return row, STUCK
        if settled and count == 0:
            for i in range(size):
                values[i] = state.exact[columns[i]] if refit else 0.0
                if refit and factor.upper[i, i] <= np.sqrt(ALIASED) * problem.norms[columns[i]]:
                    return row, UNSUITED
            if refit:  # for the lasso, least squares is one Newton step away
                _forward(factor.upper, size, state.face[1:2])
                _backward(factor.upper, size, values)
            for i in range(len(coef)):
                path[row, i] = 0.0
            for i in range(size):
                path[row, columns[i]] = coef[columns[i]] + values[i]
            row, rounds[0], moved = row + 1, 0, False
            continue
        if work > limits.work:
            return row, PAUSED
        if size + count > len(columns):
            return row, UNSUITED
        if state.waste[0] > 6e5 + size * size * (size + rows) / 7.0:  # a new factor's cost
            return row, STALE
        if first:
            for j in range(len(gradient)):
                state.earlier[j] = gradient[j]
        rounds[0] += 1
        _admit(problem, factor, count, LEAD * alpha, settled)
        for i in range(size, factor.size[0]):
            j = columns[i]
            if rows:
                state.exact[j] = _dot(problem.matrix[j], state.residual)
            state.signs[j] = 1.0 if state.exact[j] > 0.0 else -1.0
        worst, noise = _imbalance(problem, factor, state, alpha)
        # A wide problem's first face is seldom its last, so its digits would be wasted.
        goal = max(0.8 * allowed, 1e-3 * worst if rows and (first or count) else 0.0)
        work += _descend(problem, factor, state, alpha, goal, limits.work)
        work += problem.matrix.size + count * size * (size + rows)
        for i in range(factor.size[0]):
            values[i] = coef[columns[i]]
        _combine(problem.matrix, columns[: factor.size[0]], values, state.fitted)
        moved = True
    return row, DONE


@kernel
def glide(
    problem: Problem,
    factor: Factor,
    state: State,
    alphas: Floats,
    ahead: Floats,
    row: int,
    limits: Limits,
    y: Floats,
    w: Floats,
    etas: Floats,
    path: Floats,
) -> tuple[int, int]:
    """Fill a logit's `path` from `row` on, for as long as full Newton steps are safe.

    `etas` holds the linear predictor at the last two penalties, and a row of scratch. Returns
    the first unfilled row and why it stopped there. UNSUITED asks for step control.
    """
    earlier, eta, centre = etas[0], etas[1], etas[2]
    refit = row < 0  # never; but for a literal False numba would compile `follow` a second time
    loose = Limits(LOOSE * limits.tolerance, limits.rounding, limits.work)
    goal = limits.tolerance**2
    close = False  # whether the last guess needed only one quadratic
    while row < len(alphas):
        for t in range(len(y)):
            centre[t] = carried(earlier[t], eta[t], ahead[row])
        exact = False
        for attempt in range(8):
            error = 0.0
            for t in range(len(y)):
                first, second = row_derivatives(centre[t], y[t])
                modelled = problem.target[t] - problem.curvature[t] * centre[t]
                error += (modelled + w[t] * first) ** 2
                problem.curvature[t] = w[t] * floored(first, second)
                problem.target[t] = problem.curvature[t] * centre[t] - w[t] * first
            if attempt == 1:
                close = error <= goal
            if exact and error <= goal:
                break
            state.rounds[0], exact = min(attempt, 1), close or attempt > 0
            chosen = limits if exact else loose
            reason = follow(problem, factor, state, alphas[: row + 1], row, chosen, refit, path)[1]
            if reason != DONE:
                return row, reason
            bound = 0.0  # on the next error, from a third derivative under 0.1 and from `floored`
            for t in range(len(y)):
                move = abs(state.fitted[t] - centre[t])
                if move > 0.5:
                    return row, UNSUITED
                bound += (w[t] * move * (0.05 * move + 1.1e-5)) ** 2
                centre[t] = state.fitted[t]
            if exact and bound <= goal:
                break
        else:
            return row, UNSUITED
        for t in range(len(y)):
            earlier[t], eta[t] = eta[t], centre[t]
        row += 1
    return row, DONE


@kernel
def refit_row(problem: Problem, factor: Factor, cross: Floats, coef: Floats, held: Mask) -> None:
    """Replace `coef` by least squares on its support. `held` marks the factor's columns."""
    columns, border = factor.columns, factor.borders[0]
    for i in range(factor.size[0] - 1, -1, -1):
        if coef[columns[i]] == 0.0:
            held[columns[i]] = False
            _drop(factor, i)
    for j in range(len(coef)):
        while coef[j] != 0.0 and not held[j] and factor.size[0] < len(columns):
            size, latest, factor.entering[0] = factor.size[0], -1, j
            _admit(problem, factor, 1, 0.0, False)
            if factor.size[0] > size:
                held[j] = True
                break
            # Of j and the columns that it is a combination of, the latest gives way.
            _backward(factor.upper, size, border)
            for i in range(size):
                needed = abs(border[i]) * problem.norms[columns[i]] > 1e-6 * problem.norms[j]
                if needed and columns[i] > (j if latest < 0 else columns[latest]):
                    latest = i
            if latest < 0:
                break
            held[columns[latest]] = False
            _drop(factor, latest)
        coef[j] = 0.0
    for i in range(factor.size[0]):
        border[i] = cross[columns[i]]
    _forward(factor.upper, factor.size[0], factor.borders[:1])
    _backward(factor.upper, factor.size[0], border)
    for i in range(factor.size[0]):
        coef[columns[i]] = border[i]


@kernel
def coarsen(matrix: Floats, norms: Floats, coarse: NDArray[np.int16]) -> None:
    """Find the length of each row, and make its rounded copy."""
    for j in range(len(matrix)):
        row, out, square = matrix[j], coarse[j], 0.0
        for t in range(len(row)):
            square += row[t] * row[t]
        norms[j] = np.sqrt(square)
        scale = LENGTH / norms[j] if square else 0.0
        for t in range(len(row)):
            out[t] = np.int32(np.rint(row[t] * scale))
