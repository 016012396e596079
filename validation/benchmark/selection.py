"""The group lasso and best subsets beside their peers, and the cost of the other rules."""

import subprocess
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import designs
import numpy as np
import pandas as pd
import workloads
from timing import at_least, at_most, seconds, timed

import regcv

HERE = Path(__file__).parent


def _in_a_process(command, **arrays):
    """Seconds, measured inside the process, and the least CV error."""
    with TemporaryDirectory() as folder:
        for name, values in arrays.items():
            np.asarray(values, float).tofile(Path(folder, name))
        done = subprocess.run([*command, folder], capture_output=True, text=True, check=True)
    return tuple(map(float, done.stdout.split()[-2:]))


def _row(name, peer, ours, theirs, target, gap):
    return {
        "workload": name,
        "peer": peer,
        "regcv, s": seconds(ours),
        "peer, s": seconds(theirs),
        "target": f"{target}x",
        "measured": at_least(theirs / ours, target),
        "answers differ by": gap,
    }


def _factors(n, count, levels):
    """Categorical factors alone, of which the first five matter."""
    rng = np.random.default_rng([n, count])
    codes = rng.integers(levels, size=(count, n))
    signal = sum(rng.normal(size=levels)[own] for own in codes[:5])
    names = [f"level {k}" for k in range(levels)]
    data = {f"g{j}": pd.Categorical.from_codes(own, names) for j, own in enumerate(codes)}
    y = signal / signal.std() + rng.normal(size=n)
    return pd.DataFrame(data).assign(y=y, fold=rng.permutation(np.arange(n) % 10))


def groups_and_subsets():
    for n, count, levels, target in [(2000, 50, 6, 3), (50_000, 20, 10, 20)]:
        if not workloads.ADELIE:
            break
        data = _factors(n, count, levels)
        ours, result = workloads.whole_call(regcv.cv_lasso, "y ~ .", data, by_term=True)
        # adelie penalises the coefficients' own norm, so its columns are made orthonormal.
        blocks = np.split(designs.matrix(data), count, axis=1)
        x = np.hstack([np.linalg.qr(block)[0] * np.sqrt(n) for block in blocks])
        starts, curve = np.arange(count) * (levels - 1), result.path["mse"].iloc[:100]
        theirs, least = _in_a_process(
            [workloads.ADELIE, HERE / "run_adelie_groups.py"],
            x=x.T,
            y=data.y,
            fold=data.fold,
            alphas=curve.index,
            starts=starts,
        )
        name = f"group lasso, {n:,} rows, {count} factors of {levels} levels"
        yield _row(name, "adelie", ours, theirs, target, workloads.gap(curve.min(), [least], 1e-2))

    data = designs.generated(5000, 30, 0.5)
    ours, result = workloads.whole_call(regcv.cv_subset, "y ~ .", data, method="best")
    arrays = {"x": designs.matrix(data).T, "y": data.y, "fold": data.fold}
    theirs, least = _in_a_process(["Rscript", HERE / "leaps.R"], **arrays)
    gap = workloads.gap(result.mse, [least], 1e-9)
    yield _row("best subset, 5,000 x 30", "leaps", ours, theirs, 3, gap)


def rules():
    """Each call's time over that of the same call with rule="min"."""
    lasso, logit = regcv.cv_lasso, partial(regcv.cv_logit, penalty="lasso")
    for call, n, p in [
        (lasso, 400, 20),
        (lasso, 100_000, 200),
        (lasso, 2000, 500),
        (lasso, 300, 5000),
        (logit, 400, 20),
        (logit, 20_000, 50),
    ]:
        data = designs.generated(n, p, 0.5, binary=call is logit)
        plain, result = workloads.whole_call(call, "y ~ .", data)

        def again(rule, call=call, data=data, plain=plain):
            return at_most(workloads.whole_call(call, "y ~ .", data, rule=rule)[0] / plain, 1.5)

        def moved(choice, *names, result=result, plain=plain):
            def read():
                other = result.at(choice)
                return [getattr(other, name) for name in names]

            return at_most(timed(read)[0] / plain, 0.1)

        loss = result.path.columns[0]
        yield {
            "workload": f"lasso{' logit' * (call is logit)}, {n:,} x {p:,}",
            'rule="min", s': seconds(plain),
            "BIC (target 1.5x)": again("bic"),
            "plug-in (1.5x)": "" if call is logit else again("plugin"),
            'at("1se"), error and coefficients (0.1x)': moved("1se", loss, "params"),
            'at("bic"), coefficients (0.1x)': moved("bic", "params"),
            'at("bic"), error (0.1x)': moved("bic", loss),
        }
