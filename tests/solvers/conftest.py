"""The families, with an asymmetric link that regcv lacks, since a Family must be all it takes."""

import numpy as np
import pytest
import statsmodels.api as sm

from regcv.families.binary import Binary
from regcv.families.gamma import Gamma
from regcv.families.logit import Logit
from regcv.families.poisson import Poisson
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


@pytest.fixture
def families():
    return {f.name: f for f in (Logit(), Probit(), CLogLog(), Poisson(), Gamma())}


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
