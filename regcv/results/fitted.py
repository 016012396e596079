"""The way to ``result.fit``."""

from regcv.results.statsmodels_fit import statsmodels_fit

__all__ = ["statsmodels_fit"]
