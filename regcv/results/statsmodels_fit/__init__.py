"""The statsmodels object behind ``result.fit``.

The results and their model are subclasses of statsmodels' own, built around regcv's coefficients.
Whatever they offer is either right or raises RegcvError.

| module | its job |
|---|---|
| `build` | turns the fit to all rows into a model and its results |
| `basis` | the orthonormal columns on which the arithmetic is done |
| `description` | what the model knows of the formula |
| `models`, `results` | the subclasses |
| `prediction`, `inference`, `robust`, `influence` | the methods that they replace |
"""

from typing import Any

from regcv.validate.validation import Validation


def statsmodels_fit(validation: Validation) -> Any:
    """Return the fit to all rows as statsmodels' OLS, WLS, GLM or regularized results."""
    from regcv.results.statsmodels_fit import build  # which imports statsmodels

    return build.results_of(validation)
