"""Reading a statsmodels result as the arguments of a call."""

import numpy as np
import pytest
import statsmodels.api as sm
import statsmodels.formula
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

from regcv import RegcvError
from regcv.api.from_statsmodels import from_statsmodels, is_statsmodels
from regcv.formula import Formula, build_design

pytestmark = pytest.mark.filterwarnings("ignore")

F, LINKS = sm.families, sm.families.links
FAMILIES = {
    "gaussian": F.Gaussian(),
    "logit": F.Binomial(),
    "binomial": F.Binomial(),
    "probit": F.Binomial(LINKS.Probit()),
    "poisson": F.Poisson(),
    "gamma": F.Gamma(LINKS.Log()),
}


@pytest.fixture
def data(make):
    data, rng = make(), np.random.default_rng(1)
    data["visits"], data["misses"] = rng.poisson(2, 90), 1 + rng.poisson(3, 90)
    data["answer"] = np.where(data.yes, "yes", "no")
    data.loc[[3, 50], "x1"] = np.nan
    return data.set_axis(data.index % 40)  # labels that repeat, so that only positions serve


def local_function(data):
    def squared(x):
        return x**2

    return smf.ols("y ~ squared(x1)", data).fit()


CASES = {
    "ols": lambda d: smf.ols("y ~ x1 + g", d, subset=(d.x2 > -1).to_numpy()).fit(),
    "wls": lambda d: smf.wls("y ~ x1", d, weights=1 / d.w.to_numpy()).fit(),
    "local function": local_function,
    "logit": lambda d: smf.logit("yes ~ x1 + g", d).fit(disp=0),
    "probit": lambda d: smf.probit("yes ~ x1", d).fit(disp=0),
    "poisson": lambda d: smf.poisson("visits ~ x1", d, exposure=d.w, offset=d.x3 / 9).fit(disp=0),
    "counts": lambda d: smf.glm(
        "visits ~ x1", d, family=F.Poisson(), freq_weights=d.misses, var_weights=d.w
    ).fit(),
    "gamma": lambda d: smf.glm("w ~ x1", d, family=FAMILIES["gamma"], offset=d.x3).fit(tol=1e-13),
    "successes": lambda d: smf.glm("visits + misses ~ x1", d, family=F.Binomial()).fit(),
    "labels": lambda d: smf.glm("answer ~ x1", d, family=F.Binomial()).fit(),
}


@pytest.mark.parametrize("case", CASES)
def test_the_arguments_give_the_same_coefficients(data, case):
    before, fit = data.copy(), CASES[case](data)
    assert is_statsmodels(fit)
    read = from_statsmodels(fit)
    formula = Formula.parse(read.formula, read.data.columns, read.scope)
    design = build_design(formula, read.data, weights=read.weights, counts=read.counts)
    x, family = np.asarray(design.matrix), FAMILIES[read.family]
    model = sm.GLM(design.response, x, family, design.offset, var_weights=design.weights)
    assert_allclose(model.fit(tol=1e-13).params, fit.params, rtol=1e-6)
    assert data.equals(before)


def test_columns_are_recognised_so_that_new_rows_need_nothing_else(data):
    fit = smf.glm("visits ~ x2", data, family=F.Poisson(), exposure=data.w, var_weights=data.misses)
    read = from_statsmodels(fit.fit())
    assert (read.formula, read.weights) == ("visits ~ x2 + offset(np.log(w))", "misses")
    assert list(read.data) == list(data)


@pytest.mark.skipif(not hasattr(statsmodels.formula, "options"), reason="statsmodels 0.14")
def test_a_fit_made_with_formulaic(data, monkeypatch):
    monkeypatch.setattr(statsmodels.formula.options, "formula_engine", "formulaic")
    data = data.reset_index(drop=True)
    read = from_statsmodels(smf.wls("y ~ x1 + g", data, weights=data.w).fit())
    assert (read.formula, read.weights, read.family) == ("y ~ x1 + g", "w", "gaussian")
    with pytest.raises(RegcvError, match="drop_cols"):
        from_statsmodels(smf.ols("y ~ x1 + x2", data, drop_cols=["x2"]).fit())


@pytest.mark.parametrize(
    ("fit", "cause"),
    [
        (lambda d: smf.gls("y ~ x2", d).fit(), "GLS model"),
        (lambda d: smf.quantreg("y ~ x2", d).fit(), "QuantReg model"),
        (lambda d: smf.mixedlm("y ~ x2", d.reset_index(), groups="g").fit(), "MixedLM model"),
        (lambda d: smf.glm("w ~ x2", d, family=F.Gamma()).fit(), "InversePower link"),
        (lambda d: sm.OLS(d.y, d.x2).fit(), "without a formula"),
        (lambda d: smf.ols("y ~ x2", d), r"fit\(\) first"),
        (lambda d: smf.ols("y ~ x2 + x3", d, drop_cols=["x3"]).fit(), "drop_cols"),
        (lambda d: smf.ols("y ~ x2", d).fit_regularized(alpha=0.1), "penalised"),
        (lambda d: smf.ols("y ~ x2", d).fit_regularized(alpha=0.1, refit=True), "penalised"),
        (lambda d: smf.logit("yes ~ x2", d).fit_regularized(alpha=1, disp=0), "penalised"),
        (lambda d: smf.glm("y ~ x2 + x3", d).fit_constrained("x2 = x3"), "constraints"),
    ],
)
def test_what_regcv_cannot_reproduce_is_refused(data, fit, cause):
    with pytest.raises(RegcvError, match=cause):
        from_statsmodels(fit(data))
