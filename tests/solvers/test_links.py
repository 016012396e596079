"""The functions of each family, against each other and against outside definitions."""

from contextlib import suppress

import numpy as np
import pytest
from scipy import stats

from regcv.api.families import FAMILIES
from regcv.errors import RegcvError

LAWS = [("logit", stats.logistic), ("probit", stats.norm)]


@pytest.mark.parametrize(("name", "law"), LAWS)
@pytest.mark.parametrize("y", [0.0, 1.0])
def test_links_agree_with_their_distributions(name, law, y):
    link, eta, h = FAMILIES[name], np.linspace(-30, 30, 61), 1e-5
    np.testing.assert_allclose(link.mean(eta), law.cdf(eta), rtol=1e-12)
    np.testing.assert_allclose(link.loss(eta, y), -law.logcdf((2 * y - 1) * eta), rtol=1e-12)
    first, second = link.derivatives(eta, y)
    np.testing.assert_allclose(
        first, (link.loss(eta + h, y) - link.loss(eta - h, y)) / (2 * h), 1e-6
    )
    rise = link.derivatives(eta + h, y)[0] - link.derivatives(eta - h, y)[0]
    np.testing.assert_allclose(second, rise / (2 * h), atol=1e-8)


@pytest.mark.parametrize("name", FAMILIES)
def test_every_family_is_consistent_with_itself_and_with_statsmodels(name):
    family, eta, h = FAMILIES[name], np.linspace(-2.5, 2.5, 11), 1e-5
    theirs, mean = family.statsmodels_family(), family.mean(eta)
    np.testing.assert_allclose(family.link(mean), eta, atol=1e-9)
    np.testing.assert_allclose(mean, theirs.link.inverse(eta), rtol=1e-12)
    np.testing.assert_allclose(family.information(eta), theirs.weights(mean), rtol=1e-9)
    for y in responses(family, len(eta)):
        value, (first, second) = family.negative_log_likelihood, family.derivatives(eta, y)
        np.testing.assert_allclose(2 * value(eta, y), theirs.resid_dev(y, mean) ** 2, 1e-9, 1e-12)
        np.testing.assert_allclose(
            first, (value(eta + h, y) - value(eta - h, y)) / 2 / h, 1e-6, 1e-9
        )
        np.testing.assert_allclose(family.first_derivative(eta, y), first, 1e-12, 1e-15)
        rise = family.derivatives(eta + h, y)[0] - family.derivatives(eta - h, y)[0]
        np.testing.assert_allclose(second, rise / 2 / h, atol=1e-7)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", FAMILIES)
def test_every_family_stays_finite_far_in_the_tails(name):
    family, eta = FAMILIES[name], np.array([-1e9, -800.0, 800.0, 1e9])
    for y in responses(family, len(eta)):
        first, second = family.derivatives(eta, y)
        assert np.isfinite([family.mean(eta), family.loss(eta, y), first, second]).all()
        assert (second >= 0).all()


def responses(family, n):
    """Each of some responses that the family accepts, n times over."""
    accepted = []
    for y in np.outer([0.0, 1.0] if family.has_classes else [0.0, 0.3, 1.0, 7.0], np.ones(n)):
        with suppress(RegcvError):
            family.check_response("y", y)
            accepted.append(y)
    assert len(accepted) >= 2
    return accepted
