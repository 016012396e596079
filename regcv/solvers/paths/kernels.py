"""The active-set method, compiled.

The problem is to minimise bᵀG b / 2 - cᵀb + Σ l1_j |b_j| + Σ l2_j b_j² / 2. Once the non-zero
(active) columns and their signs are fixed, that is a linear system. So each round admits columns
whose gradient g = c - G b exceeds l1, descends with the signs fixed while dropping any coefficient
that reaches zero, and computes g afresh. A penalty is finished only when the fresh g meets the
optimality conditions.

The descent is by conjugate gradients, preconditioned with one Cholesky factor that is updated as
columns come and go. For the lasso the factor is exact and one step is enough. For the elastic net
and for likelihoods it holds an earlier l2 or curvature, and the caller renews it when that pays.

A column that depends on the active ones gets a tiny pivot. The step is then huge along the
direction that keeps the fit and lowers the penalty, and ends where another column leaves.

The functions share one file because numba's disk cache misses edits to callees in other files.
"""

from typing import NamedTuple

import numpy as np

from regcv.arrays import Floats, Ints, Mask
from regcv.solvers.paths.compiling import inlined, inner, kernel

BATCH = 32  # the most columns admitted in a round
ALIASED = 1e-10  # a column with a smaller share of its square unexplained depends on the others
LEAST_PIVOT = 1e-13
ROUNDING = 1e-15  # the error of the gradient, relative to the sum of the sizes of its terms
LEAD = 0.75  # the factor takes its l2 from this share of alpha, to serve for longer along the path
LOOSE = 1e4  # times the tolerance, for a likelihood's quadratic that will not be its last

# Why a kernel returned: it finished, it paused so that the call can be interrupted, the factor
# should be renewed, the factor has no room for more columns, or it makes no progress.
DONE, PAUSED, STALE, FULL, STUCK = range(5)
# The stages of a likelihood's Newton step.
EXPAND, SOLVE, MEASURE = range(3)


class Limits(NamedTuple):
    """When to stop. Errors are those of the optimality conditions, per unit of column length."""

    tolerance: float
    rounding: float  # the most that rounding, under huge coefficients, may add to the tolerance
    work: float  # multiplications between returns to Python


class Problem(NamedTuple):
    """G and c as given, or from rows as G = Zᵀ diag(curvature) Z and c = Zᵀ target."""

    from_rows: bool
    matrix: Floats  # G (p, p), or Zᵀ (p, n)
    target: Floats  # c (p,), or (n,)
    curvature: Floats  # (n,), or empty for all ones
    norms: Floats  # (p,) the lengths of the columns, or 0 for one that must stay out
    l1: Floats  # (p,) the penalties at alpha = 1
    l2: Floats


class Cholesky(NamedTuple):
    """Upper triangular R with RᵀR = G + diag(ridge) on the first `size[0]` of `columns`."""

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
    gradient: Floats  # (p,) c - G b, to within `slack`
    slack: Floats  # (p,)
    exact: Floats  # (p,) the gradient without error, on the active set
    earlier: Floats  # (p,) the gradient at the last penalty
    suspects: Ints  # (p,) scratch
    values: Floats  # (max(n, p),) scratch
    residual: Floats  # (n,) the one that `gradient` belongs to
    fitted: Floats  # G b, or Z b
    work: Floats  # (5, capacity) scratch for the descent; row 0 is the active columns' imbalance
    rounds: Ints  # (1,) spent on this penalty
    waste: Floats  # (1,) multiplications that a new factor would have saved


class Expansion(NamedTuple):
    """The likelihoods of S training sets on the same n rows, around which quadratics are formed."""

    weights: Floats  # (S, n) 0 for a row outside the set
    center: Floats  # (S, n) the value of Z b at which the derivatives were taken
    tolerance: Floats  # (S,)
    precision: Floats  # (S,) the multiple of `tolerance` to which the next quadratic is solved
    in_dual: Mask  # (S,) whether Python solves this set's quadratics instead
    longest: Floats  # (S,) output: the largest move of any row
    error: Floats  # (S,) output: a bound on the error that is left, as a multiple of `tolerance`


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
    """Overwrite each row x of `sides` with the solution of Rᵀy = x."""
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
def _entries(problem: Problem, factor: Cholesky, j: int, columns: Ints, out: Floats) -> None:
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
def _admit(problem: Problem, factor: Cholesky, count: int, alpha: float, force: bool) -> None:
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
def _drop(factor: Cholesky, position: int) -> None:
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


@inlined
def _descend(
    problem: Problem, factor: Cholesky, state: State, alpha: float, goal: float, budget: float
) -> float:
    """Bring the imbalance under `goal` without changing a sign. Returns the work done.

    Without a curvature, RᵀR differs from the active columns' matrix only on the diagonal, so
    products with that matrix come free from the recurrence for `image`.
    """
    coef, signs, columns, room = state.coef, state.signs, factor.columns, state.work
    imbalance, solved, direction, image, product = room[0], room[1], room[2], room[3], room[4]
    rows = len(problem.curvature)
    work = previous = 0.0
    for _ in range(100):
        size = factor.size[0]
        cost = size * (size + 2.0 * rows + 50.0)
        work += cost
        for i in range(size):
            solved[i] = imbalance[i]
        _forward(factor.upper, size, room[1:2])
        decrement = _dot(solved[:size], solved)
        if decrement == 0.0:
            break
        _backward(factor.upper, size, solved)
        memory = decrement / previous if previous else 0.0
        for i in range(size):
            direction[i] = solved[i] + memory * direction[i]
            image[i] = imbalance[i] + memory * image[i]  # RᵀR direction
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
def _screen(problem: Problem, state: State, residual: Floats, alpha: float) -> int:
    """List the active columns and those that might enter, without computing any product zᵀr.

    If the new residual is s times the old one plus e, then zᵀr is within |z| |e| of s times its
    old value. These bounds take no account of which columns are active, so duplicates stay tied.
    """
    old, gradient, slack, suspects = state.residual, state.gradient, state.slack, state.suspects
    norms, l1, signs = problem.norms, problem.l1, state.signs
    shrink, moved = _dot(residual, old) / max(_dot(old, old), 1e-300), 0.0
    for t in range(len(old)):
        change = residual[t] - shrink * old[t]
        moved += change * change
        old[t] = residual[t]
    moved, count = np.sqrt(moved), 0
    for j in range(len(gradient)):
        gradient[j] *= shrink
        slack[j] = abs(shrink) * slack[j] + moved * norms[j]
    for j in range(len(gradient)):  # lists without a branch, which would often be mispredicted
        suspects[count] = j
        count += (abs(gradient[j]) + slack[j] > alpha * l1[j]) | (signs[j] != 0.0)
    return count


@inlined
def _refresh(problem: Problem, state: State, alpha: float) -> None:
    """Compute the gradient from `fitted`: exactly, except where it is surely under the penalty."""
    target, curvature, fitted = problem.target, problem.curvature, state.fitted
    values = state.values
    out = values if problem.from_rows else state.gradient
    for t in range(len(target)):
        out[t] = target[t] - (curvature[t] * fitted[t] if len(curvature) else fitted[t])
    if problem.from_rows:
        columns = state.suspects[: _screen(problem, state, values[: len(target)], alpha)]
        _project(problem.matrix, columns, state.residual, values)
        for i in range(len(columns)):
            j = columns[i]
            state.exact[j] = values[i]
            if abs(state.gradient[j]) + state.slack[j] > alpha * problem.l1[j]:
                state.gradient[j], state.slack[j] = values[i], 0.0


@inner
def _imbalance(
    problem: Problem, factor: Cholesky, state: State, alpha: float
) -> tuple[float, float]:
    """Store how far each active column is from its optimality condition.

    Returns the largest such imbalance, and the rounding error to expect in it.
    """
    worst = bulk = 0.0
    for i in range(factor.size[0]):
        j = factor.columns[i]
        pull = alpha * (problem.l1[j] * state.signs[j] + problem.l2[j] * state.coef[j])
        state.work[0, i] = state.exact[j] - pull
        worst = max(worst, abs(state.work[0, i]) / problem.norms[j])
        bulk += abs(state.coef[j]) * problem.norms[j]
    return worst, ROUNDING * bulk


@inner
def _choose(
    problem: Problem, factor: Cholesky, state: State, alpha: float, ahead: float, tolerance: float
) -> int:
    """List the columns that most need to enter, and return how many there are.

    They are judged by the gradient plus `ahead` times its change since the last penalty.
    """
    suspects = state.values[: len(state.gradient)]
    for j in range(len(suspects)):
        forecast = state.gradient[j] + ahead * (state.gradient[j] - state.earlier[j])
        suspects[j] = abs(forecast) - alpha * problem.l1[j] - 2.0 * tolerance * problem.norms[j]
    count, most = 0, min(BATCH, 4 + factor.size[0] // 4)
    ranked = state.work[1]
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


@inner
def _solve(
    problem: Problem,
    factor: Cholesky,
    state: State,
    alpha: float,
    ahead: float,
    limits: Limits,
    moved: bool,
) -> tuple[int, float]:
    """Solve at one penalty. Returns why it stopped, and the work done.

    `moved` says that the gradient must first be computed again. `ahead` is the ratio of this fall
    in the penalty to the last one, by which the first round foresees the columns that will enter.
    """
    columns, coef, gradient, rounds = factor.columns, state.coef, state.gradient, state.rounds
    values, rows, work = state.work[1], len(state.residual), 0.0
    while True:
        first, size = rounds[0] == 0, factor.size[0]
        if moved:
            _refresh(problem, state, alpha)
        worst, noise = _imbalance(problem, factor, state, alpha)
        allowed = limits.tolerance + min(noise, limits.rounding)
        count = _choose(problem, factor, state, alpha, ahead if first else 0.0, allowed)
        settled = worst <= allowed and not first
        patience = 1000 + 20 * len(columns) if noise < limits.rounding else 200
        if not noise < np.inf or rounds[0] > patience:
            return STUCK, work
        if settled and count == 0:
            return DONE, work
        if work > limits.work:
            return PAUSED, work
        if size + count > len(columns):
            return FULL, work
        if state.waste[0] > 6e5 + size * size * (size + rows) / 7.0:  # a new factor's cost
            return STALE, work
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
        # A wide problem's first active set is seldom its last, so its digits would be wasted.
        goal = max(0.8 * allowed, 1e-3 * worst if rows and (first or count) else 0.0)
        work += _descend(problem, factor, state, alpha, goal, limits.work)
        work += problem.matrix.size + count * size * (size + rows)
        for i in range(factor.size[0]):
            values[i] = coef[columns[i]]
        _combine(problem.matrix, columns[: factor.size[0]], values, state.fitted)
        moved = True


@inner
def _ahead(alphas: Floats, row: int) -> float:
    """The fall in the penalty at `row` as a multiple of the fall before it, and at most 2."""
    if row < 2 or alphas[row - 1] >= alphas[row - 2]:
        return 0.0
    return min((alphas[row] - alphas[row - 1]) / (alphas[row - 1] - alphas[row - 2]), 2.0)


@kernel
def fill_path(
    problem: Problem,
    factor: Cholesky,
    state: State,
    alphas: Floats,
    row: int,
    limits: Limits,
    path: Floats,
) -> tuple[int, int]:
    """Fill `path` from `row` on. Returns the first unfilled row and why it stopped there."""
    first, left = row, limits.work
    while row < len(alphas):
        rest = Limits(limits.tolerance, limits.rounding, left)
        ahead = _ahead(alphas, row)
        reason, work = _solve(problem, factor, state, alphas[row], ahead, rest, row == first)
        if reason != DONE:
            return row, reason
        for j in range(len(state.coef)):
            path[row, j] = state.coef[j]
        row, state.rounds[0], left = row + 1, 0, left - work
    return row, DONE


@kernel
def newton_steps(
    problems: Problem,
    factors: Cholesky,
    states: State,
    expansion: Expansion,
    first: Floats,
    second: Floats,
    live: Mask,
    alphas: Floats,
    row: int,
    work: float,
    start: int,
    stage: int,
) -> tuple[int, int]:
    """Form and solve the quadratics of the `live` likelihoods at the penalty `alphas[row]`.

    Every array in the first three arguments but the matrix has a leading axis for the S sets.
    `first` and `second` are the rows' (S, n) derivatives. The work resumes with set `start` at
    `stage`. Returns the first set that is not finished, and why.
    """
    for s in range(start, len(live)):
        if not live[s]:
            continue
        problem = Problem(
            problems.from_rows, problems.matrix, problems.target[s], problems.curvature[s],
            problems.norms[s], problems.l1[s], problems.l2[s],
        )  # fmt: skip
        factor = Cholesky(
            factors.upper[s], factors.size[s], factors.columns[s], factors.ridge[s],
            factors.curvature[s], factors.entering[s], factors.borders[s], factors.weighted[s],
        )  # fmt: skip
        state = State(
            states.coef[s], states.signs[s], states.gradient[s], states.slack[s], states.exact[s],
            states.earlier[s], states.suspects[s], states.values[s], states.residual[s],
            states.fitted[s], states.work[s], states.rounds[s], states.waste[s],
        )  # fmt: skip
        weights, center, curvature = expansion.weights[s], expansion.center[s], problem.curvature
        slope, bend, tolerance = first[s], second[s], expansion.tolerance[s]
        if stage == EXPAND:
            for t in range(len(weights)):
                # The floor keeps steps finite for a row that is far on the wrong side.
                curvature[t] = max(weights[t] * max(bend[t], 1e-5 * abs(slope[t])), 0.0)
                curvature[t] += 1e-10 * (weights[t] > 0.0)
                problem.target[t] = curvature[t] * center[t] - weights[t] * slope[t]
            state.rounds[0] = min(state.rounds[0], 1)
        if stage != MEASURE:
            if expansion.in_dual[s]:
                return s, FULL
            limits = Limits(tolerance * expansion.precision[s], tolerance / 2.0, work)
            ahead = _ahead(alphas, row)
            reason = _solve(problem, factor, state, alphas[row], ahead, limits, row >= 0)[0]
            if reason != DONE:
                return s, reason
        # A row's derivative now differs from the quadratic's by the curvature that was added to
        # it times the move, and by at most about half its curvature times the squared move.
        longest = square = 0.0
        for t in range(len(weights)):
            move = abs(state.fitted[t] - center[t]) * (weights[t] > 0.0)
            longest = max(longest, move)
            square += (move * (curvature[t] * (1.0 + move / 2.0) - weights[t] * bend[t])) ** 2
        error = np.sqrt(square) / tolerance
        expansion.longest[s], expansion.error[s] = longest, max(error, expansion.precision[s])
        # An error this large means that two more quadratics will follow.
        expansion.precision[s] = 1e3 if error > 1e6 else 1.0
        stage = EXPAND
    return len(live), DONE


@kernel
def refit_row(problem: Problem, factor: Cholesky, cross: Floats, coef: Floats, held: Mask) -> None:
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
