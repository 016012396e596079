"""A design read one partition at a time equals the design of the whole frame."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from regcv import cv_ols, cv_ridge
from regcv.errors import RegcvError
from regcv.formula import Formula, partitions


@pytest.fixture(autouse=True)
def small_sample(monkeypatch):
    monkeypatch.setattr(partitions, "SAMPLE_ROWS", 15)


def in_parts(text, frame, **options):
    reader = partitions.Reader(Formula.parse(text, frame.columns, {}), None, {}, **options)
    parts = [frame[:1], frame[1:4], frame[4:50], frame[50:]]
    surveys = [reader.survey(part, 1 / 4) for part in parts]
    outline = reader.outline(surveys).without_rows()
    designs = [reader.design(outline, part) for part in parts]
    assert [s.checksum for s in surveys] == [partitions.checksum(d.response) for d in designs]
    return designs


def test_transforms_are_learned_from_all_partitions(frame):
    frame = frame.sort_values("x").assign(t=lambda d: 2000 + d.x)
    designs = in_parts("y ~ 0 + center(z) + standardize(k, ddof=1) + poly(t, 6)", frame)
    matrix = np.vstack([np.asarray(design.matrix) for design in designs])
    q, r = np.linalg.qr(np.vander(frame.x, 7, increasing=True))
    assert_allclose(matrix[:, 0], frame.z - frame.z.mean(), atol=1e-13)
    assert_allclose(matrix[:, 1], (frame.k - frame.k.mean()) / frame.k.std(), atol=1e-13)
    assert_allclose(matrix[:, 2:], (q * np.sign(np.diag(r)))[:, 1:], atol=1e-10)


def test_two_classes_in_partitions(frame):
    frame["y"] = np.where(frame.b, "yes", "no")
    designs = in_parts("y ~ x", frame, binary=True, positive="no")
    assert_array_equal(np.concatenate([design.response for design in designs]), ~frame.b)
    with pytest.raises(RegcvError, match="two classes"):
        in_parts(
            "y ~ x", frame.assign(y=frame.b.astype(float).mask(frame.index == 71, 0.5)), binary=True
        )


def test_a_dask_call_with_learned_transforms(frame):
    lazy = pytest.importorskip("dask.dataframe").from_pandas(frame, npartitions=3)
    text = "y ~ poly(x, 3) + g * center(z)"
    found, wanted = cv_ols(text, lazy, "h"), cv_ols(text, frame, "h")
    assert_allclose(found.mse, wanted.mse, rtol=1e-10)
    pd.testing.assert_series_equal(found.params, wanted.params, rtol=1e-9)
    with pytest.raises(RegcvError, match="learned again on each training set"):
        cv_ridge("y ~ poly(x, 3)", lazy, "h")
    for term in ["bs(x, df=5)", "I(center(x)**2)", "lag(x, 1, k)"]:
        with pytest.raises(RegcvError, match="partition by partition"):
            cv_ols(f"y ~ {term}", lazy, "h")
