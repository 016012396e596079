"""Random cross-validation problems, and their answers from a plain numpy loop of refits.

The loop follows the manual and shares no code with regcv: it drops rows, makes the splits, codes
each training set's factors, and fits absorbed effects as dummies. Where the manual's rules leave a
prediction open, as for an empty cell or a separated logit, the loop gives NaN, and that prediction
is not compared. `compare(draw(seed))` runs one problem both ways.
"""

import warnings
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

import regcv

TOLERANCE = 1e-8
ZERO = 1e-9  # a singular value, or the length of a column, that is only rounding error
L1_RATIOS = {"ridge": 0.0, "lasso": 1.0, "elastic_net": 0.4}
FAMILIES = ("poisson", "gamma", "binomial")  # of cv_glm


@dataclass
class Problem:
    """A data set, a model and a scheme."""

    data: pd.DataFrame
    model: str  # "ols", "logit", one of FAMILIES or a key of L1_RATIOS
    terms: list  # each a tuple of the columns that it multiplies
    contrasts: dict  # "Treatment", "Sum" or "Helmert", for each factor
    scheme: str
    cv: object
    options: dict = field(default_factory=dict)  # the other arguments of the call
    offset: bool = False
    implicit_constant: bool = False  # "0 +" is written, and a factor's dummies span the constant

    def name(self, term):
        coding = {c: f"C({c}, {k})" for c, k in self.contrasts.items() if k != "Treatment"}
        return ":".join(coding.get(column, column) for column in term)

    @property
    def formula(self):
        names = ["0"] * self.implicit_constant + [self.name(term) for term in self.terms]
        return "y ~ " + " + ".join(names + ["offset(o)"] * self.offset)

    @property
    def absorbed(self):
        """The columns whose cells are the levels of each absorbed factor."""
        names = self.options.get("absorb", [])
        return [name.split(":") for name in ([names] if isinstance(names, str) else names)]

    @property
    def function(self):
        return "cv_glm" if self.model in FAMILIES else f"cv_{self.model}"

    def __str__(self):
        cv = f"{len(self.cv)} pairs" if self.scheme == "pairs" else repr(self.cv)
        options = "".join(f", {name}={value!r}" for name, value in self.options.items())
        return f"{self.function}({self.formula!r}, {len(self.data)} rows, {cv}{options})"

    def run(self):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", regcv.RegcvWarning)
            call = getattr(regcv, self.function)
            return call(self.formula, self.data, self.cv, **self.options)


# Drawing a problem


def draw(seed):
    """The problem that belongs to a seed."""
    rng = np.random.default_rng(seed)
    while True:
        problem = draw_problem(rng)
        rows = usable_rows(problem)
        splits = make_splits(problem, rows)
        fewest = 8
        if problem.model not in L1_RATIOS:  # regcv refuses more coefficients than training rows
            fewest = max(fewest, 1 + len(design(problem, rows, rows["w"])[1]))
        enough = len(splits) > 0 and all(len(a) >= fewest and len(b) > 0 for a, b in splits)
        if enough and not any(saturated(problem, rows, train) for train, _ in splits):
            return problem


def saturated(problem, rows, train):
    """Whether absorbed effects leave an unpenalised fit no spare row, which regcv refuses."""
    if problem.model in L1_RATIOS or not problem.absorbed or len(train) > 60:
        return False
    levels = max(len(np.unique(cell)) for cell in absorbed_cells(problem, rows))
    if len(design(problem, rows, rows["w"])[1]) + levels > len(rows["y"]):
        return True
    rows = {name: values[train] for name, values in rows.items()}
    x = design(problem, rows, np.full(len(train), 1 / len(train)))[0]
    cells = [dummies(cell, len(train)) for cell in absorbed_cells(problem, rows)]
    columns = np.hstack([x / np.abs(x).max(axis=0).clip(ZERO), *cells])
    return np.linalg.matrix_rank(columns) >= len(train)


def pick(rng, *choices):
    return choices[rng.integers(len(choices))]


def draw_factor(rng, blocks, rare):
    """Text or a Categorical. Any level, the first too, may be rare or lie in one block of rows."""
    n, levels = len(blocks), rng.permutation(list("abcdef"))
    values = rng.choice(levels[: rng.integers(2, 4)], n)
    if rng.random() < 0.4:
        values[(blocks == rng.choice(blocks)) & (rng.random(n) < 0.6)] = levels[3]
    for level in levels[4:]:
        if rare and rng.random() < 0.35:
            values[rng.choice(n, rng.integers(1, 4))] = level
    return pd.Categorical(values, rng.permutation(levels)) if rng.random() < 0.3 else values


def draw_data(rng, n, scheme, model):
    data = pd.DataFrame({"fold": rng.integers(0, rng.integers(3, 7), n)})
    data["team"] = rng.integers(0, rng.integers(4, 10), n)
    data["year"] = rng.choice(np.sort(rng.choice(np.arange(1990, 2005), 8, replace=False)), n)
    data["test"] = rng.random(n) < 0.3
    column = {"groups": "team", "rolling": "year", "holdout": "test"}.get(scheme, "fold")
    blocks = data[column].to_numpy()
    for name in "fg":
        data[name] = draw_factor(rng, blocks, rare=model != "logit")

    # Firms of uneven size, some with one row. In two markets, no worker links the firms of both.
    firms = rng.integers(3, n // 5)
    data["firm"] = rng.choice(firms, n, p=rng.dirichlet(np.full(firms, 1.5)))
    data["worker"] = rng.integers(0, rng.integers(2, 7), n)
    if rng.random() < 0.5:
        data["worker"] += 10 * (data.firm % 2)
    data["shift"] = rng.choice(["day", "night"], n)

    x = rng.normal(size=(n, 3))
    x[:, 1] += 0.7 * x[:, 0]
    data[["x0", "x1", "x2"]] = (x + rng.normal(size=3)) * 10 ** rng.uniform(-1, 1, 3)
    data["spike"] = np.where(rng.permutation(n) < 2, rng.normal(size=n), 0.0)
    data["size"] = rng.normal(size=firms)[data.firm]  # aliased with the firms' effects
    data["total"] = data.x0 - 2 * data.x1  # aliased with its parts
    data["o"] = 0.5 * rng.normal(size=n)
    data["w"] = rng.lognormal(0, 0.6, n) * 10 ** rng.uniform(-2, 2)
    data["n"] = rng.choice([1, 1, 2, 3], n)

    signal = x @ rng.normal(size=3) + data.o.to_numpy()
    for name in ("f", "g", "firm", "worker"):
        codes = pd.factorize(data[name])[0]
        signal += rng.normal(size=codes.max() + 1)[codes]
    if model == "logit":
        return data.assign(y=(0.3 * signal + rng.logistic(size=n) > 0).astype(float))
    if model == "poisson":  # zeros are rare enough that most problems have no level of them
        return data.assign(y=rng.poisson(np.exp(2 + 0.3 * signal)).astype(float))
    if model == "gamma":
        return data.assign(y=rng.gamma(2, np.exp(rng.normal() + 0.3 * signal)))
    if model == "binomial":
        return data.assign(y=rng.binomial(6, 1 / (1 + np.exp(-0.3 * signal))) / 6)
    return data.assign(y=rng.normal(0, 10) + signal + rng.normal(size=n))


def draw_scheme(rng, scheme, n):
    if scheme == "rolling":
        initial = int(rng.integers(3, 6))
        window = pick(rng, None, int(rng.integers(3, initial + 1)))
        return regcv.Rolling("year", initial=initial, horizon=pick(rng, 1, 2, 3), window=window)
    if scheme == "pairs":  # training sets leave rows unused, and validation sets overlap
        orders = [rng.permutation(n) for _ in range(rng.integers(1, 5))]
        return [(o[: rng.integers(n // 2, 3 * n // 4)], o[3 * n // 4 :]) for o in orders]
    return {"labels": "fold", "holdout": regcv.Holdout("test")}.get(scheme, "loo")


def draw_penalty(rng, problem):
    options = {"alphas": (10 ** rng.uniform([-1, -2.5], [0, -1.1])).round(4).tolist()}
    if problem.model == "elastic_net":
        options["l1_ratio"] = L1_RATIOS["elastic_net"]
    if problem.model != "ridge" and rng.random() < 0.3:
        options["post"] = True
    if rng.random() < 0.15:
        options["standardize"] = False
    others = [problem.name(term) for term in problem.terms if term != ("x0",) and len(term) == 1]
    if others and rng.random() < 0.35:
        options["unpenalized"] = [others.pop(rng.integers(len(others)))]
    if others and rng.random() < 0.2:
        options["penalty_weights"] = {pick(rng, *others): pick(rng, 0.5, 3.0)}
    return options


def draw_problem(rng):
    model = pick(rng, "ols", "ols", "logit", pick(rng, *FAMILIES), "poisson", *L1_RATIOS)
    scheme = pick(rng, "labels", "labels", "loo", "groups", "holdout", "rolling", "pairs")
    binary = model == "logit"
    n = int(rng.integers(25, 45) if scheme == "loo" else rng.integers(40, 120))
    n *= 2 if binary else 1
    data = draw_data(rng, n, scheme, model)

    factors = pick(rng, "", "f", "f", "fg", "fg")
    contrasts = {name: pick(rng, "Treatment", "Treatment", "Sum", "Helmert") for name in factors}
    numbers = ["x0", "x1", "x2"][: rng.integers(1, 4)]
    numbers += [name for name in ("size", "spike") if rng.random() < 0.2]
    if "x1" in numbers and model != "lasso" and rng.random() < 0.15:
        numbers.append("total")
    terms = [(name,) for name in (*factors, *numbers)]
    if factors and rng.random() < 0.3:
        terms.append(("f", "x0"))
    if factors == "fg" and not binary and rng.random() < 0.3:
        terms.append(("f", "g"))

    problem = Problem(data, model, terms, contrasts, scheme, draw_scheme(rng, scheme, n))
    problem.offset = bool(rng.random() < 0.2)
    problem.implicit_constant = bool(factors and model not in L1_RATIOS and rng.random() < 0.15)
    options = problem.options
    if scheme == "groups":
        options["groups"] = "team"
    if rng.random() < 0.4:
        options["weights"] = "w"
    elif rng.random() < 0.3:
        options["counts"] = "n"
    if model in FAMILIES:
        options["family"] = model
    if model not in ("logit", "binomial") and rng.random() < 0.5:
        several = ["firm", "worker"], ["worker", "team", "firm"], ["firm", "worker:shift"]
        options["absorb"] = pick(rng, "firm", "firm", "team", "worker:shift", *several)
    if model in L1_RATIOS:
        options.update(draw_penalty(rng, problem))

    if rng.random() < 0.5:
        for name in ("y", "x0", "f", "g", "w", "o", "firm", "worker", "fold", "team", "year"):
            data[name] = data[name].mask(rng.random(n) < 0.015)
        data["w"] = data.w.mask(rng.random(n) < 0.02, 0.0)
    data.index = rng.permutation(n) + 100
    return problem


# Rows and splits


def usable_rows(problem):
    """An array for each variable, over the complete rows, each repeated as often as its count.

    A factor is given as its levels' ranks, and "position" is the row's place in the data.
    """
    data, options = problem.data, problem.options
    used = {"y"}.union(*problem.terms, *problem.absorbed, ["o"] * problem.offset)
    used |= {options[role] for role in ("weights", "groups") if role in options}
    used |= {"labels": {"fold"}, "rolling": {"year"}}.get(problem.scheme, set())
    complete = data[sorted(used)].notna().all(axis=1).to_numpy()
    weights = data.w.to_numpy() if "weights" in options else np.ones(len(data))
    counts = data.n.to_numpy() if "counts" in options else 1
    position = np.repeat(np.arange(len(data)), counts * (complete & (weights > 0)))

    rows = {name: data[name].to_numpy()[position] for name in data}
    for name in ("f", "g", "shift"):
        rows[name] = pd.Categorical(data[name]).codes[position]
    rows.update(
        position=position, w=weights[position], o=rows["o"] if problem.offset else 0 * position
    )
    return rows


def make_splits(problem, rows):
    """The training and validation rows of each split, as indices into `rows`."""
    cv, position = problem.cv, rows["position"]
    if problem.scheme == "pairs":
        masks = [(np.isin(position, train), np.isin(position, test)) for train, test in cv]
    elif problem.scheme == "holdout":
        masks = [(~rows["test"], rows["test"])]
    elif problem.scheme == "rolling":
        year, used = rows["year"], np.unique(rows["year"])
        passed = np.unique(problem.data.year.dropna()).astype(int).tolist()
        calendar = list(range(passed[0], passed[-1] + 1, np.gcd.reduce(np.diff(passed))))
        calendar = calendar if len(calendar) <= 2 * len(passed) else passed
        masks = [
            (np.isin(year, used[used <= origin][-(cv.window or len(used)) :]), year == target)
            for origin, target in zip(calendar, calendar[cv.horizon :], strict=False)
            if origin >= used[cv.initial - 1] and target in used
        ]
    else:
        labels = {"labels": rows["fold"], "groups": rows["team"], "loo": np.arange(len(position))}
        label = labels[problem.scheme]
        masks = [(label != value, label == value) for value in np.unique(label)]
    return [(np.flatnonzero(train), np.flatnonzero(test)) for train, test in masks]


# One refit. Every matrix has the n training rows first, and then the validation rows.
# `w` holds the n training weights, which sum to 1.


def dummies(values, n):
    """A column for each level that the training rows have."""
    return (values[:, None] == np.unique(values[:n])).astype(float)


def with_unseen(indicators, w):
    """A row whose level the training rows lack gets their share of each level."""
    indicators[~indicators.any(axis=1)] = w @ indicators[: len(w)]
    return indicators


def code_factor(values, contrast, w):
    """A factor's columns. An unseen level gets the training average of each."""
    indicators = with_unseen(dummies(values, len(w)), w)
    k = indicators.shape[1]
    if contrast == "Treatment":
        return indicators[:, 1:]
    if contrast == "Sum":
        return indicators[:, :-1] - indicators[:, -1:]
    return indicators @ (np.diag(np.arange(k)) - np.triu(np.ones((k, k)), 1))[:, 1:]


def design(problem, rows, w):
    """The regressors, without a constant, and the term of each column."""
    columns, terms = [], []
    for term in problem.terms:
        products = [1.0]
        for name in term:
            contrast = problem.contrasts.get(name)
            parts = code_factor(rows[name], contrast, w).T if contrast else [rows[name]]
            products = [product * part for product in products for part in parts]
        columns += products
        terms += [term] * len(products)
    return np.column_stack(columns), terms


def absorbed_cells(problem, rows):
    """For each absorbed factor, a number for every row that tells its levels apart."""
    return [
        sum(rows[name] * 1000.0**j for j, name in enumerate(names)) for names in problem.absorbed
    ]


def effect_dummies(problem, rows, w):
    """A centred column for each absorbed level that the training rows have."""
    d = [with_unseen(dummies(cell, len(w)), w) for cell in absorbed_cells(problem, rows)]
    d = np.hstack([np.empty((len(rows["y"]), 0)), *d])
    return d - w @ d[: len(w)]


def without_effects(problem, rows, w, z):
    """What is left of each column of z after fitting a constant and the absorbed effects.

    Of the least-squares effects, these have the least sum of squares.
    """
    n = len(w)
    z = z - w @ z[:n]
    d = effect_dummies(problem, rows, w)
    return z - d @ least_squares(d, z, w) if problem.absorbed else z


def row_space(x, w):
    """The singular value decomposition of the weighted training rows, without its null part."""
    u, s, vt = np.linalg.svd(np.sqrt(w)[:, None] * x[: len(w)], full_matrices=False)
    return u[:, s > ZERO], s[s > ZERO], vt[s > ZERO]


def least_squares(x, z, w):
    """The shortest coefficients that fit the training rows of each column of z."""
    u, s, vt = row_space(x, w)
    return (vt.T / s) @ (u.T @ (np.sqrt(w)[:, None] * z[: len(w)]))


def determined(x, w):
    """Whether all the best-fitting coefficients give one prediction, for each validation row."""
    vt, new = row_space(x, w)[2], x[len(w) :]
    return np.linalg.norm(new - new @ vt.T @ vt, axis=1) < ZERO


def drop_aliased(x, numeric, w):
    """Leave out each numeric column that the columns before it span on the training rows."""
    if len(row_space(x, w)[1]) == x.shape[1]:
        return x
    ranks = [len(row_space(x[:, :j], w)[1]) for j in range(x.shape[1] + 1)]
    return x[:, ~numeric | (np.diff(ranks) > 0)]


def ols(x, y, numeric, w):
    x = drop_aliased(x, numeric, w)
    fitted = x[len(w) :] @ least_squares(x, y[:, None], w)[:, 0]
    return np.where(determined(x, w), fitted, np.nan)


def likelihood(model, x, effects, y, offset, numeric, w):
    """Newton's method. Under separation it does not converge, and the answer is NaN."""
    n, x = len(w), drop_aliased(x, numeric, w)
    known, x = determined(x, w), np.column_stack([np.ones(len(x)), x, effects])
    logistic, y = model in ("logit", "binomial"), y[:n]
    eta = offset + (0.0 if logistic else np.log(w @ y))
    for _ in range(40):
        mean = 1 / (1 + np.exp(-eta[:n])) if logistic else np.exp(eta[:n])
        score, curvature = y - mean, mean * (1 - mean) if logistic else mean
        if model == "gamma":
            score, curvature = y / mean - 1, y / mean
        step = x @ least_squares(x, (score / curvature)[:, None], w * curvature)[:, 0]
        eta += step / max(np.abs(step[:n]).max() / 2, 1)
        if np.abs(eta[:n]).max() > 15:
            break
        if np.abs(step[:n]).max() < 1e-10:
            odds = np.exp(eta[n:].clip(-15, 15))
            return np.where(known & (abs(eta[n:]) < 15), odds / (1 + logistic * odds), np.nan)
    return np.full(len(x) - n, np.nan)


def elastic_net(gram, slope, l1):
    """Minimise b'Gb / 2 - slope'b + sum(l1 * |b|). The answer is NaN unless it is unique.

    Coordinate descent finds the signs, and a linear solve on those gives the exact optimum.
    """
    if not l1.any():
        return np.linalg.solve(gram, slope)
    b = np.zeros(len(slope))
    for _ in range(2000):
        for j in np.flatnonzero(np.diag(gram) > ZERO**2):
            pull = slope[j] - gram[j] @ b + gram[j, j] * b[j]
            b[j] = np.sign(pull) * max(abs(pull) - l1[j], 0) / gram[j, j]
        on, exact = b != 0, np.zeros(len(b))
        exact[on] = np.linalg.lstsq(gram[on][:, on], (slope - l1 * np.sign(b))[on], rcond=None)[0]
        gradient = slope - gram @ exact
        balanced = np.abs(gradient - l1 * np.sign(exact))[on].max(initial=0) < 1e-11
        if balanced and (np.abs(gradient) < l1 + 1e-11).all():
            tight = np.abs(gradient) > l1 - 1e-9
            least = np.linalg.eigvalsh(gram[tight][:, tight]).min(initial=1)
            return exact if least > ZERO else exact * np.nan
    return b * np.nan


def penalised(problem, x, y, terms, numeric, scale, w):
    """Predictions at each penalty. A column times `scale` is in the units that are penalised."""
    n, options, ratio = len(w), problem.options, L1_RATIOS[problem.model]
    names = [problem.name(term) for term in terms]
    free = np.array([name in options.get("unpenalized", ()) for name in names], dtype=bool)
    v = np.array([options.get("penalty_weights", {}).get(name, 1.0) for name in names])[~free]
    controls, z = drop_aliased(x[:, free], numeric[free], w), (x * scale)[:, ~free]
    left = np.column_stack([z[:n], y])
    left -= controls[:n] @ least_squares(controls, left, w)
    moments = left.T @ (w[:, None] * left)
    for alpha in options["alphas"]:
        gram = moments[:-1, :-1] + np.diag(alpha * (1 - ratio) * v)
        b = elastic_net(gram, moments[:-1, -1], alpha * ratio * v)
        if np.isnan(b).any():
            yield np.full(len(x) - n, np.nan)
        elif options.get("post"):
            kept = free.copy()
            kept[~free] = b != 0
            yield ols(x[:, kept], y, numeric[kept], w)
        else:
            yield z[n:] @ b + ols(x[:, free], y - z[:n] @ b, numeric[free], w)


def refit(problem, rows, train, test):
    """Predictions for the validation rows: a row of them for each penalty, or a single row."""
    rows = {name: values[np.append(train, test)] for name, values in rows.items()}
    n = len(train)
    w = rows["w"][:n] / rows["w"][:n].sum()
    x, terms = design(problem, rows, w)
    numeric = np.array([problem.contrasts.keys().isdisjoint(term) for term in terms])
    sd = np.sqrt(w @ (x[:n] - w @ x[:n]) ** 2)
    sd[sd < ZERO] = 1
    y = rows["y"].copy()
    y[n:] = 0  # the validation rows' responses are out of reach from here on
    left = without_effects(problem, rows, w, np.column_stack([x / sd, y - rows["o"]]))
    x, effects_and_offset = left[:, :-1], -left[n:, -1]
    if problem.model in ("logit", *FAMILIES):
        effects = effect_dummies(problem, rows, w)
        return likelihood(problem.model, x, effects, y, rows["o"], numeric, w)[None]
    if problem.model == "ols":
        return effects_and_offset + ols(x, left[:n, -1], numeric, w)[None]
    scale = 1 if problem.options.get("standardize", True) else sd
    fits = penalised(problem, x, left[:n, -1], terms, numeric, scale, w)
    return effects_and_offset + np.array(list(fits))


# The comparison


def losses(model, y, mean):
    def divergence(a, b):
        return a * np.log(np.where(a > 0, a, 1) / b)

    if model == "logit":
        return -np.log(np.where(y == 1, mean, 1 - mean))
    if model == "poisson":
        return 2 * (divergence(y, mean) - y + mean)
    if model == "gamma":
        return 2 * (y / mean - 1 - np.log(y / mean))
    if model == "binomial":
        return 2 * (divergence(y, mean) + divergence(1 - y, 1 - mean))
    return (y - mean) ** 2


def refit_all(problem):
    """The held-out predictions, the CV error, and which rows of the data were validated.

    The first two have an entry for each penalty. A row validated twice has its mean prediction.
    """
    rows = usable_rows(problem)
    splits = make_splits(problem, rows)
    held = np.concatenate([test for _, test in splits])
    predicted = np.hstack([refit(problem, rows, train, test) for train, test in splits])
    y, position = rows["y"][held], rows["position"][held]
    loss = losses(problem.model, y, predicted)
    times = np.bincount(position, minlength=len(problem.data))
    sums = np.array([np.bincount(position, p, len(times)) for p in predicted])
    means = sums / np.where(times > 0, times, np.nan)
    return means, np.average(loss, axis=1, weights=rows["w"][held]), times > 0


def gap(got, expected):
    """The largest difference where `expected` is known: relative above 1, and absolute below."""
    gaps = np.abs(got - expected) / np.maximum(np.abs(expected), 1)
    return np.where(np.isnan(expected), 0, np.nan_to_num(gaps, nan=np.inf)).max()


def compare(problem):
    """How regcv differs from the refits (None if it does not), and whether all was compared."""
    predictions, errors, validated = refit_all(problem)
    result = problem.run()
    if problem.model in L1_RATIOS:
        chosen, path = problem.options["alphas"].index(result.alpha), result.path["mse"].to_numpy()
        gaps = {"path": gap(path, errors), "least error": gap(result.mse, errors.min())}
    else:
        error = getattr(result, {"ols": "mse", "logit": "log_loss"}.get(problem.model, "deviance"))
        chosen, gaps = 0, {"CV error": gap(error, errors[0])}
    got = result.predictions.to_numpy()
    gaps["predictions"] = gap(got, predictions[chosen])
    faults = [f"{name} off by {size:.1e}" for name, size in gaps.items() if size > TOLERANCE]
    if (np.isfinite(got) != validated).any():
        faults.append("other rows are validated")
    return ", ".join(faults) or None, bool(np.isfinite(errors).all())
