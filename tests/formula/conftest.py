import numpy as np
import pandas as pd
import pytest

from regcv.formula import Formula, as_frame, build_design, column_labels, index_labels


@pytest.fixture
def frame():
    rng = np.random.default_rng(0)
    n = 90
    data = pd.DataFrame(
        {
            "x": rng.normal(size=n),
            "z": rng.uniform(1, 2, n),
            "k": rng.integers(1, 5, n),
            "g": rng.choice(list("abc"), n),
            "h": rng.choice(list("uvw"), n),
            "b": rng.random(n) > 0.5,
        }
    )
    return data.assign(y=np.sin(data.x) + data.z + rng.normal(size=n))


@pytest.fixture(scope="session")
def build():
    def build(text, data, scope=None, reserved=(), time=None, **options):
        columns, index = column_labels(data), index_labels(data)
        formula = Formula.parse(text, columns, scope or {}, reserved, index=index, time=time)
        data = as_frame(data)
        return build_design(formula, data, **options)

    return build


@pytest.fixture(scope="session")
def rebuild():
    """The matrix for new rows, with levels weighted by their counts in the design."""

    def rebuild(design, new):
        weights = np.concatenate([[], *(np.bincount(codes) for codes in design.level_codes)])
        return design.recipe.new_rows(new, weights)

    return rebuild
