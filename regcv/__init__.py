"""Cross-validation for regression formulas."""

from regcv import report  # noqa: F401  (it registers how results are shown)
from regcv.api.compare import compare
from regcv.api.double_lasso import double_lasso
from regcv.api.glm import cv_glm
from regcv.api.load import load
from regcv.api.logit import cv_logit
from regcv.api.penalized import cv_elastic_net, cv_lasso, cv_ridge
from regcv.api.regression import cv_ols
from regcv.api.subset import cv_subset
from regcv.errors import RegcvError, RegcvWarning
from regcv.inference.intervals import Interval
from regcv.inference.overfit import OverfitTest, theoretical_ratio
from regcv.model.model import Model
from regcv.model.selectors import Plugin
from regcv.results import (
    BinaryResult,
    GLMResult,
    PenalizedBinaryResult,
    PenalizedGLMResult,
    PenalizedResult,
    RegressionResult,
    Result,
    SubsetResult,
)
from regcv.results.comparison import Comparison
from regcv.results.double_lasso import DoubleLassoResult
from regcv.results.nested_comparison import NestedComparison
from regcv.splits import Holdout, KFold, LeavePairOut, LeavePOut, Rolling

__all__ = [
    "BinaryResult",
    "Comparison",
    "DoubleLassoResult",
    "GLMResult",
    "Holdout",
    "Interval",
    "KFold",
    "LeavePOut",
    "LeavePairOut",
    "Model",
    "NestedComparison",
    "OverfitTest",
    "PenalizedBinaryResult",
    "PenalizedGLMResult",
    "PenalizedResult",
    "Plugin",
    "RegcvError",
    "RegcvWarning",
    "RegressionResult",
    "Result",
    "Rolling",
    "SubsetResult",
    "compare",
    "cv_elastic_net",
    "cv_glm",
    "cv_lasso",
    "cv_logit",
    "cv_ols",
    "cv_ridge",
    "cv_subset",
    "double_lasso",
    "load",
    "theoretical_ratio",
]
