"""Every public member of ``result.fit`` and its model, against a plain statsmodels refit.

The refit is of the same model in a form that statsmodels handles well: a centred variable in place
of a year or a timestamp, dummies in place of absorbed effects, or only the selected columns. A
member must give the refit's numbers or raise RegcvError. Coefficients are compared on the columns
that mean the same in both forms.
"""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from statsmodels.tools.tools import maybe_unwrap_results

from regcv import RegcvError, cv_glm, cv_lasso, cv_logit, cv_ols

pytestmark = pytest.mark.filterwarnings("ignore")

N = 72
TIGHT = {"tol": 1e-11, "tol_criterion": "params"}
CUBIC = "x + g + t + I(t**2) + I(t**3)"


def sample():
    rng = np.random.default_rng(3)
    frame = pd.DataFrame({"x": rng.normal(size=N), "z": rng.normal(size=N)})
    frame["g"], frame["t"] = rng.choice(list("abc"), N), rng.permutation(N) % 18 - 9.0
    frame["firm"], frame["w"] = np.arange(N) % 8, rng.uniform(0.5, 2, N)
    frame["wave"] = np.arange(N) % 5
    signal = 0.8 * frame.x + (frame.g == "b") + 0.03 * frame.t + 0.3 * np.sin(frame.firm)
    frame["y"] = signal + rng.normal(size=N)
    frame["yes"] = (signal + 2 * rng.logistic(size=N) > 0).astype(int)
    frame["visits"] = rng.poisson(np.exp(1 + signal / 2))
    frame["cost"] = rng.gamma(4, np.exp(signal / 2))
    frame["trials"] = rng.integers(3, 20, N)
    frame["share"] = rng.binomial(frame.trials, 1 / (1 + np.exp(-signal))) / frame.trials
    return frame


DATA = sample()
YEARS, STAMPS = DATA.assign(t=DATA.t + 1945), DATA.assign(t=DATA.t + 1.7e9)


@dataclass
class Pair:
    fit: Any
    plain: Any
    rows: pd.DataFrame = field(default_factory=lambda: DATA)  # as `fit` reads them
    shared: tuple = ()  # the columns that mean the same in both; all of them if empty
    differ: set = field(default_factory=set)  # members that are defined differently


def glm(formula, family, **options):
    model = smf.glm(formula, DATA, family=family, **options)
    return model.fit(**TIGHT)


# These describe the columns themselves, which the two forms do not share.
OF_COLUMNS = {"exog", "wexog", "exog_names", "eigenvals", "condition_number", "hessian"}
OF_COLUMNS |= {"information", "score", "score_obs", "det_cov_params_not_obsi"}
# With absorbed effects, least squares is the within regression, and a GLM has them in its offset.
WITHIN = {"endog", "wendog", "centered_tss", "uncentered_tss", "ess", "df_model", "rank"}
WITHIN |= {"fvalue", "f_pvalue", "mse_model", "mse_total", "rsquared", "rsquared_adj", "offset"}
# Here statsmodels leaves the offset out of its predictions.
WITHOUT_OFFSET = {"predict", "get_prediction", "get_distribution", "d_fittedvalues_scaled"}
WITHOUT_OFFSET |= {"summary_frame", "offset_name"}
PROBIT = sm.families.Binomial(sm.families.links.Probit())
TREND = ("x", "g[T.b]", "g[T.c]", "I(t ** 3)")
SLOPES = ("x", "g[T.b]", "g[T.c]", "t")

PAIRS = {
    "ols": lambda: Pair(cv_ols("y ~ x + g", DATA).fit, smf.ols("y ~ x + g", DATA).fit()),
    "logit": lambda: Pair(
        cv_logit("yes ~ x + g", DATA).fit, glm("yes ~ x + g", sm.families.Binomial())
    ),
    "ols, cubic": lambda: Pair(
        cv_ols(f"y ~ {CUBIC}", YEARS).fit,
        smf.ols(f"y ~ {CUBIC}", DATA).fit(),
        YEARS,
        TREND,
        OF_COLUMNS,
    ),
    "wls, timestamp": lambda: Pair(
        cv_ols("y ~ x + g + t", STAMPS, weights="w").fit.model.fit(),
        smf.wls("y ~ x + g + t", DATA, weights=DATA.w).fit(),
        STAMPS,
        SLOPES,
        OF_COLUMNS,
    ),
    "probit, cubic": lambda: Pair(
        cv_logit(f"yes ~ {CUBIC}", YEARS, link="probit").fit,
        glm(f"yes ~ {CUBIC}", PROBIT),
        YEARS,
        TREND,
        OF_COLUMNS,
    ),
    "ols, absorbed": lambda: Pair(
        cv_ols("y ~ x + g + t", DATA, absorb="firm").fit,
        smf.ols("y ~ x + g + t + C(firm)", DATA).fit(),
        DATA,
        SLOPES,
        OF_COLUMNS | WITHIN,
    ),
    "wls, two absorbed": lambda: Pair(
        cv_ols("y ~ x + g + t", DATA, absorb=["firm", "wave"], weights="w").fit.model.fit(),
        smf.wls("y ~ x + g + t + C(firm) + C(wave)", DATA, weights=DATA.w).fit(),
        DATA,
        SLOPES,
        OF_COLUMNS | WITHIN,
    ),
    "logit, offset": lambda: Pair(
        cv_logit("yes ~ x + g + offset(z)", DATA).fit,
        glm("yes ~ x + g", sm.families.Binomial(), offset=DATA.z),
        differ=WITHOUT_OFFSET,
    ),
    "gamma, timestamp": lambda: Pair(
        cv_glm("cost ~ x + g + t", STAMPS, family="gamma", weights="w").fit.model.fit(**TIGHT),
        glm("cost ~ x + g + t", sm.families.Gamma(sm.families.links.Log()), var_weights=DATA.w),
        STAMPS,
        SLOPES,
        OF_COLUMNS | {"var_weights_name"},
    ),
    "shares": lambda: Pair(
        cv_glm("share ~ x + g", DATA, family="binomial", weights="trials").fit.model.fit(**TIGHT),
        glm("share ~ x + g", sm.families.Binomial(), var_weights=DATA.trials),
        differ={"var_weights_name"},
    ),
    "poisson, absorbed": lambda: Pair(
        cv_glm(
            "visits ~ x + g + t", DATA, family="poisson", absorb=["firm", "wave"]
        ).fit.model.fit(),
        glm("visits ~ x + g + t + C(firm) + C(wave)", sm.families.Poisson()),
        DATA,
        SLOPES,
        OF_COLUMNS | {"offset", "offset_name", "rank"},
    ),
    "post-lasso": lambda: Pair(
        cv_lasso("y ~ g + x + z", DATA, post=True, alphas=[0.01], unpenalized="g").fit,
        smf.ols("y ~ g + x + z", DATA).fit(),
    ),
}


def arguments(name, fit, rows, of_model):
    """The calls to make of a method, as (args, kwargs)."""
    params, new = np.asarray(fit.params), rows.iloc[[5, 3, 40]]
    robust = [
        ("HC1", {}),
        ("HC3", {}),
        ("HAC", {"maxlags": 2, "use_correction": True}),
        ("cluster", {"groups": np.arange(N) // 3}),
        ("hac-groupsum", {"time": np.arange(N) // 4, "maxlags": 1}),
    ]
    if of_model:
        tight = TIGHT if hasattr(fit, "family") else {}
        at_params = ["loglike", "score", "score_obs", "score_factor", "hessian", "information"]
        table = {name: [((params,), {})] for name in [*at_params, "hessian_factor", "predict"]}
        table |= {
            "fit": [((), tight)]
            + [((), tight | {"cov_type": t, "cov_kwds": k}) for t, k in robust],
            "fit_regularized": [((), {"alpha": 0.02}), ((), {"alpha": 0.02, "L1_wt": 0})],
            "fit_constrained": [(("x = 0.5",), {})],
            "get_distribution": [((params, 1.0), {})],
            "whiten": [((DATA.z,), {})],
            "score_test": [((params,), {"exog_extra": DATA[["z"]].to_numpy()})],
        }
        at_mean = ["estimate_scale", "loglike_mu"]
        return (table | {name: [((np.asarray(fit.fittedvalues),), {})] for name in at_mean}).get(
            name, [((), {})]
        )
    joint = [(("x = 0.5, g[T.b] = g[T.c]",), {})]
    table = {
        "predict": [((), {}), ((new,), {}), ((new.to_dict("series"),), {})],
        "get_prediction": [((), {}), ((new,), {})],
        "get_distribution": [((), {}), ((fit.model.exog[:3],), {})],
        "get_robustcov_results": [((kind,), options) for kind, options in robust],
        "f_test": joint,
        "wald_test": joint,
        "t_test": joint,
        "wald_test_terms": [((), {"scalar": True})],
        "t_test_pairwise": [(("g",), {})],
        "info_criteria": [(("aic",), {}), (("bic",), {})],
        "score_test": [((), {"exog_extra": DATA[["z"]].to_numpy()})],
        "el_test": [((params + 0.01, np.arange(len(params))), {})],
    }
    if name.startswith("compare_"):
        restricted = smf.wls("y ~ x", DATA, weights=fit.model.weights).fit()
        return [((maybe_unwrap_results(restricted),), {})]
    return table.get(name, [((), {})])


# Members that are not numbers about the fit, or that have tests of their own.
NOT_WALKED = {"model", "results", "data", "family", "initialize", "from_formula", "formula"}
NOT_WALKED |= {"save", "load", "remove_data", "summary", "summary2", "summary_table"}
NOT_WALKED |= {"model_class", "cov_kwds", "het_scale", "diagn", "table_data", "plot_index"}
NOT_WALKED |= {"plot_influence", "aux_regression_endog", "aux_regression_exog"}
# How statsmodels' own solver went.
NOT_WALKED |= {"fit_history", "method", "mle_settings", "wexog_singular_values"}
# These take seconds, and are statsmodels' own code behind the same check as el_test.
NOT_WALKED |= {"conf_int_el", "estimate_tweedie_power", "plot_ceres_residuals"}
NOT_WALKED |= {"plot_added_variable", "plot_partial_residuals"}


class Walk:
    def __init__(self, pair):
        self.pair, self.compared, self.refused, self.wrong = pair, set(), set(), []
        names = [list(fit.model.exog_names) for fit in (pair.fit, pair.plain)]
        self.widths = [len(some) for some in names]
        shared = [name.replace(" ", "") for name in pair.shared or names[1]]
        names = [[name.replace(" ", "") for name in some] for some in names]
        self.places = [[some.index(name) for name in shared] for some in names]

    def members(self, ours, theirs, of_model=False):
        # Attributes come first, since some methods of statsmodels overwrite them.
        for name in sorted(dir(theirs), key=lambda name: callable(getattr(type(theirs), name, 0))):
            if name.startswith("_") or name in NOT_WALKED | self.pair.differ:
                continue
            if not callable(expected := getattr(theirs, name)):
                self.check(name, lambda name=name: getattr(ours, name), expected)
                continue
            pair = self.pair
            calls = arguments(name, pair.fit, pair.rows, of_model)
            for (args, kwargs), plain in zip(
                calls, arguments(name, pair.plain, DATA, of_model), strict=True
            ):
                try:
                    expected = getattr(theirs, name)(*plain[0], **plain[1])
                except NotImplementedError:
                    continue
                self.check(
                    name, lambda n=name, a=args, k=kwargs: getattr(ours, n)(*a, **k), expected
                )

    def check(self, name, get, expected):
        try:
            found = get()
        except RegcvError:
            self.refused.add(name)
            return
        try:
            self.same(name, found, expected)
        except AssertionError as error:
            self.wrong.append(f"{name}: {' '.join(str(error).split())[:300]}")
        self.compared.add(name)

    def same(self, name, found, expected):
        if name == "get_influence":
            self.members(found, expected)
        elif name == "wald_test_terms":
            self.same("terms", found.table.loc[["g", "x"]], expected.table.loc[["g", "x"]])
        elif name == "summary_frame" and hasattr(expected, "cooks_d"):
            self.same("influence", *(t.filter(regex="^(?!dfb_)") for t in (found, expected)))
        elif isinstance(expected, tuple):
            for one, other in zip(found, expected, strict=True):
                self.same(name, one, other)
        elif expected is None or isinstance(expected, str | list):
            assert found == expected, name
        elif np.asarray(expected).dtype.kind in "fiub" and not hasattr(expected, "pvalue"):
            found, expected = self.on_shared(found, 0, name), self.on_shared(expected, 1, name)
            size = np.nanmax(np.abs(expected), initial=0)
            assert_allclose(found, expected, rtol=1e-6, atol=1e-9 + 1e-6 * size, err_msg=name)
        else:
            self.same_parts(name, found, expected)

    def same_parts(self, name, found, expected):
        parts = ["params", "bse", "pvalues", "statistic", "pvalue", "sd", "df_denom", "margeff"]
        parts += ["margeff_se", "result_frame", "summary_frame", "mean", "var"]
        if isinstance(expected, pd.DataFrame):
            return self.same(name, found.to_numpy(float), expected.to_numpy(float))
        parts = [part for part in parts if hasattr(expected, part)]
        if name in ("f_test", "wald_test"):
            parts.remove("summary_frame")
        assert parts, f"{name} is a {type(expected)}, which the walk cannot compare"
        for part in parts:
            values = [getattr(owner, part) for owner in (found, expected)]
            self.same(f"{name}.{part}", *(v() if callable(v) else v for v in values))
        return None

    def on_shared(self, values, side, name):
        """Keep the shared columns along every axis that runs over the coefficients."""
        values = np.asarray(values, float)
        if self.pair.shared and not name.startswith(("get_prediction", "t_test", "influence")):
            for axis in np.flatnonzero(np.array(values.shape) == self.widths[side]):
                values = values.take(self.places[side], axis)
        return values


@pytest.mark.parametrize("case", PAIRS)
def test_every_public_member_is_right_or_refused(case):
    pair = PAIRS[case]()
    assert isinstance(pair.fit, type(pair.plain))
    assert isinstance(pair.fit.model, type(pair.plain.model))
    walk = Walk(pair)
    walk.members(pair.fit, pair.plain)
    walk.members(pair.fit.model, pair.plain.model, of_model=True)
    assert "Covariance Type" in str(pair.fit.summary())
    assert "Coef." in str(pair.fit.summary2())

    assert not walk.wrong, "\n".join(walk.wrong)
    assert len(walk.compared) > 45
    allowed = set()
    if pair.shared:
        allowed |= {"fit_regularized", "fit_constrained", "el_test", "get_margeff", "score_test"}
    if "absorbed" in case:
        allowed |= {"get_prediction", "get_influence", "outlier_test", "get_hat_matrix_diag"}
        allowed |= {"compare_lm_test", "get_distribution"}
    assert walk.refused <= allowed
