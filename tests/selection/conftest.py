import numpy as np
import pandas as pd
import pytest


@pytest.fixture(scope="module")
def panel():
    """Correlated regressors, unequal error variances, two factors, 24 units and four folds."""
    rng, n = np.random.default_rng(5), 240
    x = rng.normal(size=(n, 7)) + 0.6 * rng.normal(size=(n, 1))
    frame = pd.DataFrame(x * [1, 10, 0.1, 1, 1, 3, 1] + 2, columns=list("abcdefh"))
    unit, g = np.arange(n) % 24, rng.integers(4, size=n)
    signal = x @ [1, 0.6, 0.35, 0.2, 0.1, 0, 0] + 0.5 * (g == 2) + 0.4 * rng.normal(size=24)[unit]
    return frame.assign(
        y=signal + rng.normal(size=n) * (0.6 + 0.4 * np.abs(x[:, 0])),
        yes=(signal + rng.logistic(size=n) > 0).astype(int),
        g=np.array(list("pqrs"))[g],
        k=rng.choice(list("uvw"), n),
        unit=unit,
        year=np.arange(n) // 24,
        w=rng.uniform(0.5, 3, n),
        fold=rng.permutation(n) % 4,
    )
