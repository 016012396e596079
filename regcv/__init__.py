"""Cross-validation for regression formulas."""

from regcv import report  # noqa: F401  (it registers how results are shown)
from regcv.api.compare import compare
from regcv.api.logit import cv_logit
from regcv.api.penalized import cv_elastic_net, cv_lasso, cv_ridge
from regcv.api.regression import cv_ols
from regcv.errors import RegcvError, RegcvWarning
from regcv.inference.intervals import Interval
from regcv.inference.overfit import OverfitTest, theoretical_ratio
from regcv.results import (
    BinaryResult,
    PenalizedBinaryResult,
    PenalizedResult,
    RegressionResult,
    Result,
)
from regcv.results.comparison import Comparison
from regcv.splits import Holdout, KFold, LeavePairOut, LeavePOut, Rolling

__all__ = [
    "BinaryResult",
    "Comparison",
    "Holdout",
    "Interval",
    "KFold",
    "LeavePOut",
    "LeavePairOut",
    "OverfitTest",
    "PenalizedBinaryResult",
    "PenalizedResult",
    "RegcvError",
    "RegcvWarning",
    "RegressionResult",
    "Result",
    "Rolling",
    "compare",
    "cv_elastic_net",
    "cv_lasso",
    "cv_logit",
    "cv_ols",
    "cv_ridge",
    "theoretical_ratio",
]
