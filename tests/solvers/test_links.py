import numpy as np
import pytest
from scipy import stats

from regcv.api.logit import LINKS

LAWS = [("logit", stats.logistic), ("probit", stats.norm)]


@pytest.mark.parametrize(("name", "law"), LAWS)
@pytest.mark.parametrize("y", [0.0, 1.0])
def test_links_agree_with_their_distributions(name, law, y):
    link, eta, h = LINKS[name], np.linspace(-30, 30, 61), 1e-5
    np.testing.assert_allclose(link.mean(eta), law.cdf(eta), rtol=1e-12)
    np.testing.assert_allclose(link.loss(eta, y), -law.logcdf((2 * y - 1) * eta), rtol=1e-12)
    first, second = link.derivatives(eta, y)
    np.testing.assert_allclose(
        first, (link.loss(eta + h, y) - link.loss(eta - h, y)) / (2 * h), 1e-6
    )
    rise = link.derivatives(eta + h, y)[0] - link.derivatives(eta - h, y)[0]
    np.testing.assert_allclose(second, rise / (2 * h), atol=1e-8)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", LINKS)
def test_links_stay_finite_far_in_the_tails(name):
    link, eta, y = LINKS[name], np.array([-1e9, -800.0, 800.0, 1e9]), np.ones(4)
    first, second = link.derivatives(eta, y)
    assert np.isfinite([link.mean(eta), link.loss(eta, y), first]).all()
    assert ((second >= 0) & (second <= 1)).all()
