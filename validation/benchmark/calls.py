"""Targets that need no peer: the design, the schemes, the lazy calls, growth and start-up."""

import os
import subprocess
import sys
import time
import tracemalloc
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import designs
import numpy as np
import patsy
import statsmodels.formula.api as smf
from timing import at_least, at_most, seconds, timed

import regcv
from regcv.formula import Formula, build_design


def _time(call, *args, **options):
    return timed(partial(call, *args, **options))[0]


def _row(name, ours, reference, target, measured):
    return {
        "workload": name,
        "regcv, s": seconds(ours),
        "reference, s": seconds(reference),
        "target": target,
        "measured": measured,
    }


def _peak(call):
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def design():
    def build(text, data):
        return build_design(Formula.parse(text, data.columns, {}, ["fold"]), data)

    tall = designs.generated(1_000_000, 49, factors=1, levels=30)
    numbers = " + ".join(designs.terms(tall)[:-1])
    wide = designs.generated(300, 5000)
    for name, text, theirs, data, target in [
        ("1,000,000 rows, text factor", f"y ~ {numbers} + g0", None, tall, 8),
        ("the same in C()", f"y ~ {numbers} + C(g0)", None, tall, 8),
        ("5,000 columns", "y ~ .", designs.spelled_out(wide), wide, 10),
    ]:
        ours, built = timed(partial(build, text, data))
        reference, (_, x) = timed(partial(patsy.dmatrices, theirs or text, data))
        assert np.array_equal(built.matrix, x)
        assert list(built.recipe.names) == x.design_info.column_names
        yield _row(
            f"{name}, against patsy",
            ours,
            reference,
            f"{target}x faster",
            at_least(reference / ours, target),
        )


def schemes():
    def against(name, ours, reference, most):
        return _row(name, ours, reference, f"at most {most}x", at_most(ours / reference, most))

    def alone(name, ours, most):
        return _row(name, ours, None, f"{most} s", at_most(ours, most, " s"))

    data = designs.generated(1_000_000, 50).drop(columns="fold")
    plain = _time(regcv.cv_ols, "y ~ .", data)
    loo = _time(regcv.cv_ols, "y ~ .", data, "loo")
    yield against("leave-one-out against 10-fold, 1,000,000 x 50", loo, plain, 3)
    tested = _time(lambda: regcv.cv_ols("y ~ .", data).overfit_test())
    yield against("with overfit_test() against without, the same", tested, plain, 2)

    data = designs.generated(2000, 5).drop(columns="fold")
    yield alone("leave-2-out, 2,000 x 5", _time(regcv.cv_ols, "y ~ .", data, regcv.LeavePOut(2)), 1)

    formula, data = "y ~ x0 + x1 + x2 + x3 + x4", data.assign(t=np.arange(2000))
    ours, result = timed(partial(regcv.cv_ols, formula, data, regcv.Rolling("t")))
    fits = ((smf.ols(formula, data[:t]).fit(), data[t : t + 1]) for t in range(1000, 2000))
    start = time.perf_counter()
    errors = [new.y.item() - fit.predict(new).item() for fit, new in fits]
    loop = time.perf_counter() - start
    assert np.isclose(result.mse, np.mean(np.square(errors)), rtol=1e-9)
    name = "1,000 rolling origins against a statsmodels loop"
    yield _row(name, ours, loop, "50x faster", at_least(loop / ours, 50))

    data = designs.generated(1_000_000, 20).drop(columns="fold")
    data["firm"] = np.random.default_rng(0).integers(100_000, size=len(data))
    absorbed = partial(regcv.cv_ols, "y ~ .", data, absorb="firm")
    held = (_peak(absorbed) + data.memory_usage().sum()) / 1e9
    name = "absorb, 100,000 levels, 1,000,000 x 20"
    yield _row(name, _time(absorbed), None, "1.5 GB with the frame", at_most(held, 1.5, " GB"))

    for n, p in [(100_000, 200), (2000, 500), (300, 5000)]:
        data = designs.generated(n, p, 0.5).drop(columns="fold")
        lasso, shape = partial(regcv.cv_lasso, "y ~ .", data), f"{n:,} x {p:,}"
        plain = timed(lasso, warm=True)[0]
        weights = np.random.default_rng(0).uniform(0.5, 2, n)
        for name, value in {
            "unpenalized": ["x0", "x1", "x2"],
            "weights": weights,
            "post": True,
        }.items():
            ours = timed(partial(lasso, **{name: value}), warm=True)[0]
            yield against(f"lasso with {name} against plain, {shape}", ours, plain, 1.5)
        if n > 100 * p:
            nested = _time(lambda lasso=lasso: lasso().nested(10))
            yield against(f"lasso with nested(10) against plain, {shape}", nested, plain, 4)

    data = designs.generated(500, 20).drop(columns="fold")
    for method in ("overfit_test", "conf_int"):
        ours = _first_use(partial(regcv.cv_ols, "y ~ .", data), method)
        yield alone(f"{method}(), 500 x 20", ours, 0.1)
    formulas = ["y ~ " + " + ".join(f"x{j}" for j in range(k)) for k in range(2, 22, 2)]
    for data in (data, designs.generated(100_000, 20)):  # noqa: B020
        apart = _time(lambda data=data: [regcv.cv_ols(formula, data) for formula in formulas])
        together = _time(regcv.compare, formulas, data)
        yield against(f"compare against ten calls, {len(data):,} rows", together, apart, 1)
        paired = _time(lambda data=data: regcv.compare(formulas, data).table)
        yield against("the same with its table of paired intervals", paired, apart, 1)


def _first_use(make, name, *args):
    """Seconds for a method or property of a new result, once the libraries it needs are loaded."""
    for seed in (1, 2):
        result, start = make(seed=seed), time.perf_counter()
        member = getattr(result, name)
        if callable(member):
            member(*args)
        if (elapsed := time.perf_counter() - start) > 4:
            break
    return elapsed


def lazy():
    for name, call, n, p in [
        ("OLS", regcv.cv_ols, 400, 8),
        ("OLS", regcv.cv_ols, 1_000_000, 50),
        ("OLS", regcv.cv_ols, 2000, 500),
        ("lasso", regcv.cv_lasso, 400, 20),
        ("lasso", regcv.cv_lasso, 100_000, 200),
        ("lasso", regcv.cv_lasso, 300, 5000),
        ("logit", regcv.cv_logit, 400, 20),
        ("logit", regcv.cv_logit, 100_000, 50),
    ]:
        data = designs.generated(n, p, 0.5, binary=name == "logit").drop(columns="fold")
        make = partial(call, "y ~ .", data)
        row = {"model": f"{name}, {n:,} x {p:,}", "call": seconds(timed(make, warm=True)[0])}
        applies = {"overfit_test": ["OLS"], "nested": ["lasso"], "drop_terms": ["OLS", "logit"]}
        with TemporaryDirectory() as folder:
            arguments = {"predict": [data], "report": [Path(folder, "report.html")]}
            for member in ["summary", "fit", "predict", "conf_int", *applies, "report"]:
                wanted = name in applies.get(member, [name])
                row[member] = seconds(
                    _first_use(make, member, *arguments.get(member, [])) if wanted else None
                )
        row["compare with one more"] = seconds(_time(regcv.compare, [make(), "y ~ x0"], data))
        yield row


def overfit():
    """The test, and its second p-value, which is simulated on first use."""

    def tested(make, seed):
        return make(seed=seed).overfit_test()

    for n, p, name, options in [
        (30, 5, "10-fold", {}),
        (100, 50, "leave-one-out", {"cv": "loo"}),
        (2000, 500, "10-fold", {}),
        (2000, 10, "1,000 rolling origins", {"cv": regcv.Rolling(np.arange(2000))}),
        (10**6, 50, "10-fold", {}),
        (10**6, 50, "survey weights", {"weights": np.random.default_rng(0).lognormal(size=10**6)}),
        (10**6, 50, "leave-one-out", {"cv": "loo"}),
        (10**6, 20, "absorb, 10 rows a level", {"absorb": np.arange(10**6) // 10}),
    ]:
        data = designs.generated(n, p).drop(columns="fold")
        make = partial(regcv.cv_ols, "y ~ .", data, **options)
        given = _first_use(partial(tested, make), "pvalue_given_design")
        yield {
            "OLS": f"{n:,} x {p}, {name}",
            "call": seconds(_time(make)),
            "overfit_test": seconds(_first_use(make, "overfit_test")),
            "pvalue_given_design": seconds(given),
        }


def growth():
    """Each size times ten. Peak memory is what numpy allocates, over the design matrix."""

    def case(call, n, p, cv=10, groups=0, levels=0):
        data = designs.generated(n, p).drop(columns="fold")
        labels = np.random.default_rng(0).integers(groups or levels or 1, size=n)
        options = {"groups": labels} if groups else {"absorb": labels} if levels else {}
        run = partial(call, "y ~ .", data, cv, **options)
        return timed(run, warm=True)[0], _peak(run) / (8 * n * (p + 1))

    ols, lasso, logit = regcv.cv_ols, regcv.cv_lasso, regcv.cv_logit

    def binary(formula, data, cv, **options):
        return logit(formula, data.assign(y=data.y > 0), cv, **options)

    sparse = partial(binary, penalty="lasso")

    million = 1_000_000
    for name, needed, call, before, after in [
        ("OLS rows, to 1,000,000 x 50", 10, ols, (100_000, 50), (million, 50)),
        ("OLS rows, to 10,000,000 x 50", 10, ols, (million, 50), (10 * million, 50)),
        ("OLS columns, to 100,000 x 500", 100, ols, (100_000, 50), (100_000, 500)),
        ("OLS columns, to 100,000 x 1,000", 100, ols, (100_000, 100), (100_000, 1000)),
        ("OLS folds, to 100", 10, ols, (million, 50), (million, 50, 100)),
        ("leave-one-out rows, to 1,000,000", 10, ols, (100_000, 50, "loo"), (million, 50, "loo")),
        ("groups, to 100,000", 10, ols, (million, 50, "loo", 10**4), (million, 50, "loo", 10**5)),
        ("levels, to 100,000", 10, ols, (million, 50, 10, 0, 10**4), (million, 50, 10, 0, 10**5)),
        ("lasso rows, to 1,000,000 x 200", 10, lasso, (100_000, 200), (million, 200)),
        ("lasso columns, to 2,000 x 500", 100, lasso, (2000, 50), (2000, 500)),
        ("lasso columns, to 300 x 50,000", 10, lasso, (300, 5000), (300, 50_000)),
        ("logit rows, to 1,000,000 x 50", 10, binary, (100_000, 50), (million, 50)),
        ("lasso logit rows, to 200,000 x 30", 10, sparse, (20_000, 30), (200_000, 30)),
    ]:
        (small, _), (large, memory) = case(call, *before), case(call, *after)
        yield {
            "ten times the": name,
            "before, s": seconds(small),
            "after, s": seconds(large),
            "time grows": f"{large / small:.1f}x",
            "the work grows at most": f"{needed}x",
            "peak memory over the design (target 1.5x)": at_most(memory, 1.5),
        }


def startup():
    data = (
        "import numpy as np, pandas as pd\n"
        "d = pd.DataFrame(np.random.rand(400, 4), columns=list('yabc'))\n"
    )

    def script(code, **environment):
        command = [sys.executable, "-c", data + code]
        return subprocess.run(
            command, env=os.environ | environment, check=True, capture_output=True
        )

    ours = _time(script, "import regcv\nregcv.cv_ols('y ~ a + b + c', d).rmse")
    loop = (
        "for k in range(10):\n"
        "    smf.ols('y ~ a + b + c', d[d.index % 10 != k]).fit().predict(d[k::10])"
    )
    theirs = _time(script, f"import statsmodels.formula.api as smf\n{loop}")
    name = "a small script in a new process, against statsmodels"
    yield _row(name, ours, theirs, "2x faster", at_least(theirs / ours, 2))

    lasso = (
        "import regcv, time\nt = time.time()\nregcv.cv_lasso('y ~ .', d)\nprint(time.time() - t)"
    )
    with TemporaryDirectory() as cache:
        for name, most in (("the first lasso ever", 8), ("the first in a later process", 1)):
            ours = float(script(lasso, NUMBA_CACHE_DIR=cache).stdout)
            yield _row(name, ours, None, f"{most} s", at_most(ours, most, " s"))
