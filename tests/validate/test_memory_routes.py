"""Many columns leave room for few cells' moments. That changes the route, never the numbers."""

import pytest
from numpy.testing import assert_allclose

from regcv import cv_lasso, cv_logit, cv_ols
from regcv.data.data import Data

pytestmark = pytest.mark.filterwarnings("ignore::regcv.RegcvWarning")

CALLS = {
    "ols": lambda data, **how: cv_ols("y ~ x1 + x2 + g", data, **how),
    "logit": lambda data, **how: cv_logit("yes ~ x1 + x2", data, **how),
    "nested lasso": lambda data, **how: cv_lasso(
        "y ~ x1 + x2", data, 3, alphas=[0.3, 0.03], **how
    ).nested(3),
}


@pytest.mark.parametrize("call", CALLS)
@pytest.mark.parametrize(("rows", "room"), [(38, 0), (38, 2), (200, 0), (200, 4)])
def test_little_room_for_moments(make, monkeypatch, call, rows, room):
    data = make(rows)
    expected = CALLS[call](data, engine="statsmodels")
    monkeypatch.setattr(Data, "affordable", room)
    assert_allclose(CALLS[call](data).predictions, expected.predictions, rtol=1e-6, atol=1e-8)
