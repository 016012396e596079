"""Voters' ideology in 1996: out-of-sample error, an overfitting verdict, and a lasso."""

from statsmodels.datasets import anes96

from regcv import cv_lasso, cv_ols

data = anes96.load_pandas().data.sample(300, random_state=0)
formula = "selfLR ~ (PID + age + educ + income + TVnews + logpopul + ClinLR + DoleLR)**3"

print(cv_ols(formula, data).summary(), end="\n\n")
print(cv_lasso(formula, data).summary())
