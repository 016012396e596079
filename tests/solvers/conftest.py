"""Families that regcv does not offer, to show that the solvers need nothing but a Family."""

import numpy as np
import pytest
import statsmodels.api as sm
from scipy.special import xlogy

from regcv.families.binary import Binary
from regcv.families.family import Family
from regcv.families.logit import Logit
from regcv.families.probit import Probit
from regcv.linalg.rows import Rows


class CLogLog(Binary):
    name = "cloglog"

    def mean(self, eta):
        return -np.expm1(-np.exp(np.clip(eta, -300, 300)))

    def link(self, mean):
        return np.log(-np.log1p(-mean))

    def loss(self, eta, y):
        return np.where(y > 0, -np.log(self.mean(eta)), np.exp(np.minimum(eta, 300)))

    def derivatives(self, eta, y):
        rate, mean = np.exp(np.clip(eta, -300, 300)), self.mean(eta)
        ratio = rate * np.exp(-rate) / mean
        second = np.maximum(ratio * (rate / mean - 1), 0)
        return np.where(y > 0, -ratio, rate), np.where(y > 0, second, rate)

    def statsmodels_family(self):
        return sm.families.Binomial(sm.families.links.CLogLog())


class Counts(Family):
    name, mean_range = "Poisson", (0, np.inf)

    def mean(self, eta):
        return np.exp(np.minimum(eta, 300))

    def link(self, mean):
        return np.log(mean)

    def loss(self, eta, y):
        return 2 * (xlogy(y, y) - y * eta - y + self.mean(eta))

    def derivatives(self, eta, y):
        first = self.mean(eta) - y
        return first, self.mean(eta) + 0 * y

    def statsmodels_family(self):
        return sm.families.Poisson()


class Amounts(Counts):
    name = "gamma"

    def loss(self, eta, y):
        return 2 * (y * self.mean(-eta) - 1 + eta - np.log(y))

    def derivatives(self, eta, y):
        return 1 - y * self.mean(-eta), y * self.mean(-eta)

    def statsmodels_family(self):
        return sm.families.Gamma(sm.families.links.Log())


@pytest.fixture
def families():
    return {f.name: f for f in (Logit(), Probit(), CLogLog(), Counts(), Amounts())}


@pytest.fixture
def rows_of():
    """Rows for z = (1, x, y), with no shift."""

    def build(x, y, weights=None, offset=None):
        z, n = np.vstack([np.ones(len(y)), x.T, y]), len(y)
        return Rows(
            lambda columns, index: z[np.ix_(columns, index)],
            np.arange(n),
            weights,
            np.empty((0, n), np.intp),
            0,
            np.zeros(len(z)),
            all_offsets=offset,
        )

    return build
