import tracemalloc

import numpy as np
import pandas as pd
import pytest

from regcv.data.absorber import Effects
from regcv.linalg.rows import BATCH_SIZE, Rows


def rows_of(z, index, weights=None):
    return Rows(lambda *at: z[np.ix_(*at)], index, weights, [], 0, np.zeros(len(z)))


@pytest.mark.parametrize("levels", [3, 50_000])
def test_means_over_many_chunks_are_right_and_a_constant_within_levels_vanishes(levels):
    rng, n = np.random.default_rng(0), BATCH_SIZE
    codes, w = rng.integers(levels, size=n), rng.lognormal(size=n)
    constant = rng.normal(size=levels)[codes] * 1e9
    z = np.stack([np.ones(n), constant, rng.normal(size=n), codes + rng.normal(size=n)])
    train = np.flatnonzero(np.arange(n) % 10)
    rows = rows_of(z, train, w)
    assert len(list(rows.batches())) > 3

    effects = Effects.of(rows, codes, levels)

    sums = pd.DataFrame(np.vstack([w, w * z[2:]]).T[train]).groupby(codes[train]).sum()
    expected = sums[[1, 2]].div(sums[0], axis=0)
    np.testing.assert_allclose(effects.means[2:, sums.index].T, expected, rtol=1e-13, atol=1e-14)
    assert not effects.removed_from(rows).dense()[1].any()


def test_learning_holds_one_table_of_means():
    n, d = 100_000, 100
    z, codes = np.broadcast_to(1.0, (d, n)), np.arange(n) // 2
    tracemalloc.start()
    effects = Effects.of(rows_of(z, np.arange(n)), codes, n // 2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.5 * effects.means.nbytes
