"""DoubleML's partially linear model on a CSV file with y, d, fold and controls.

Its learner is a post-lasso with the robust plug-in penalty, written here with scikit-learn.
Prints the estimate and its standard error.
"""

import sys

import numpy as np
import pandas as pd
from doubleml import DoubleMLData, DoubleMLPLR
from scipy.stats import norm
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.linear_model import Lasso


class PostLasso(RegressorMixin, BaseEstimator):
    def fit(self, x, y):
        (n, p), self.centre_, self.level_ = x.shape, x.mean(axis=0), y.mean()
        x, y, seen = x - self.centre_, y - self.level_, []
        alpha = 1.1 * norm.ppf(1 - 0.1 / np.log(n) / (2 * p)) / np.sqrt(n)
        chosen = sorted(np.argsort(-np.abs(y @ x) / x.std(axis=0))[:5])
        while True:
            self.slopes_ = np.zeros(p)
            self.slopes_[chosen] = np.linalg.lstsq(x[:, chosen], y, rcond=None)[0]
            if chosen in seen:
                return self
            seen.append(chosen)
            loadings = np.sqrt((y - x @ self.slopes_) ** 2 @ x**2 / n)
            lasso = Lasso(alpha, fit_intercept=False, tol=1e-12, max_iter=100_000)
            chosen = list(np.flatnonzero(lasso.fit(x / loadings, y).coef_))

    def predict(self, x):
        return self.level_ + (x - self.centre_) @ self.slopes_


data = pd.read_csv(sys.argv[1], float_precision="round_trip")
fold = data.pop("fold").to_numpy()
model = DoubleMLPLR(DoubleMLData(data, "y", "d"), PostLasso(), PostLasso())
splits = [(np.flatnonzero(fold != k), np.flatnonzero(fold == k)) for k in np.unique(fold)]
model.set_sample_splitting(splits).fit()
print(model.coef[0], model.se[0])
