import numpy as np
import pytest
from numpy.testing import assert_allclose

from regcv.linalg.moments import ImpreciseError
from regcv.linalg.rows import Rows
from regcv.linalg.span import span_of


def rows_of(z, weights=None):
    index = np.arange(z.shape[1])
    return Rows(lambda *at: z[np.ix_(*at)], index, weights, [], 0, np.zeros(len(z)))


@pytest.mark.parametrize("rooted", [False, True])
@pytest.mark.parametrize("count", [5, 150])
def test_wrapping_runs_of_cells_merge_to_the_moments_of_their_rows(count, rooted):
    rng = np.random.default_rng(0)
    z, w, cells = (
        rng.normal(size=(4, 400)),
        rng.uniform(size=400),
        rng.integers(count + 1, size=400),
    )
    start, length = rng.integers(count, size=(6, 1)), rng.integers(count + 1, size=(6, 1))
    merged = rows_of(z, w).moments(rooted, cells, count).total_of_ranges(start, length)
    for s, products in enumerate(merged.products):
        inside = ((cells - start[s]) % count < length[s]) & (cells < count)
        expected = (z * w * inside) @ z.T
        assert_allclose(products @ products.T if rooted else products, expected, atol=1e-11)
        assert merged.count[s] == inside.sum()


def test_aliasing_is_told_from_bad_conditioning():
    x = np.linspace(1, 3, 60)
    z = np.array([*(x**k for k in range(9)), 1e9 * (x - x**2), 0 * x, np.sin(9 * x)])
    with pytest.raises(ImpreciseError):
        span_of(rows_of(z).moments(False), np.arange(12))
    span = span_of(rows_of(z).moments(True), np.arange(12))
    assert np.flatnonzero(~span.kept[0]).tolist() == [9, 10]
