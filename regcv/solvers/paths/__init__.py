"""Exact paths of the lasso and the elastic net. Importing this package imports numba."""

from regcv.solvers.paths.least_squares import gram_minimizer, gram_path, refit_path, rows_path
from regcv.solvers.paths.likelihood import likelihood_path

__all__ = ["gram_minimizer", "gram_path", "likelihood_path", "refit_path", "rows_path"]
