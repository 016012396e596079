import numpy as np
import pytest

from regcv.report.digits import number, numbers, pvalue


@pytest.mark.parametrize(
    ("x", "text"),
    [
        (24.23151, "24.23"),
        (9.99999, "10.00"),
        (-0.00123456, "-0.001235"),
        (1234567.8, "1,234,568"),
        (np.int64(12000), "12,000"),
        (np.float32(0.5), "0.5000"),
        (1.2e-7, "1.200e-07"),
        (3e12, "3.000e+12"),
        (-0.0, "0"),
        (np.inf, "inf"),
        (np.nan, "undefined"),
    ],
)
def test_number(x, text):
    assert number(x) == text


def test_pvalue():
    assert [pvalue(p) for p in (0, 0.00099, 0.0321, 0.0996, 1)] == [
        "< 0.001",
        "< 0.001",
        "0.032",
        "0.10",
        "1.00",
    ]


def test_a_column_shares_decimals_unless_that_would_lose_digits():
    assert numbers([12.345678, 1.5, 0.0]) == ["12.35", "1.50", "0.00"]
    assert numbers([1234.5678, 0.00012]) == ["1,235", "0.0001200"]
    assert numbers([3.0, 2000.0, np.inf]) == ["3", "2,000", "inf"]
