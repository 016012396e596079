import numpy as np
import pandas as pd
import pytest

from regcv.arrays import Codes
from regcv.data.absorber import Absorber
from regcv.linalg.rows import BATCH_SIZE, Rows


@pytest.mark.parametrize("levels", [3, 50_000])
def test_means_are_right_and_a_column_that_is_constant_within_levels_vanishes(levels):
    rng, n = np.random.default_rng(0), BATCH_SIZE
    codes, w = rng.integers(levels, size=n), rng.lognormal(size=n)
    constant = rng.normal(size=levels)[codes] * 1e9
    z = np.stack([np.ones(n), constant, rng.normal(size=n), codes + rng.normal(size=n)])
    train = np.flatnonzero(np.arange(n) % 10)
    rows = Rows(lambda *at: z[np.ix_(*at)], train, w, [], 0, np.zeros(len(z)))

    effects = Absorber([Codes("g", codes, np.arange(levels))]).fit(rows)

    sums = pd.DataFrame(np.vstack([w, w * z[2:]]).T[train]).groupby(codes[train]).sum()
    expected = sums[[1, 2]].div(sums[0], axis=0)
    np.testing.assert_allclose(effects.table[sums.index, 2:], expected, rtol=1e-13, atol=1e-14)
    assert not effects.removed_from(rows).dense()[1].any()
