import numpy as np
import pytest
import statsmodels.formula.api as smf

import regcv
from regcv import Holdout, KFold, RegcvError, Rolling
from regcv.inference import terms

pytestmark = pytest.mark.filterwarnings("ignore::regcv.RegcvWarning")


def assert_equals_refits(call, formula, data, expected=None, rel=1e-7, **options):
    result = call(formula, data, **options)
    table = result.drop_terms()
    assert len(table)
    assert expected is None or sorted(table.index) == sorted(expected)
    for term, row in table.iterrows():
        smaller = call(f"{formula} - {term}", data, **options)
        assert row.iloc[0] == pytest.approx(getattr(smaller, table.columns[0]), rel=rel), term
        shared = {name: options[name] for name in options.keys() & {"cv", "weights", "groups"}}
        pair = regcv.compare([result, smaller], data, **shared).table.iloc[:2]
        assert row.change == pytest.approx(pair.difference.diff().iloc[1], abs=rel)
        assert row.ratio == pytest.approx(pair.ratio.iloc[1] / pair.ratio.iloc[0], rel=rel)
        assert row.pvalue == pytest.approx(pair.pvalue.min(), abs=100 * rel), term


@pytest.fixture
def awkward(data):
    first = np.arange(len(data)) == 3
    return data.assign(
        both=data.x1 + data.x2,
        spike=first * 1.0,
        h=np.where(data.year % 2, "p", "q"),
        k=np.where(data.firm % 2, "r", "s"),
        late=np.where(first, "z", data.g),
        coarse=np.where(data.g == "a", "a", "other"),
    )


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("y ~ x1 * g + x2", ["x1:g", "x2"]),
        ("y ~ x1 + rare + late", None),  # unseen levels, one of them the reference
        ("y ~ x1 * late + x2", None),
        ("y ~ x1 + x2 + both + spike", None),  # an aliased column takes the place of a term
        ("y ~ g + coarse + x1", None),
        ("y ~ bs(x1, df=5) + x2 + rare", None),  # knots are learned in each split
        ("y ~ poly(x1, 3) + center(x2):x3", None),
        ("y ~ 0 + g + h + x1", None),
        ("y ~ 0 + x1 + x2", None),
        ("y ~ x1 + x2 + offset(x3)", ["x1", "x2"]),
        ("y ~ g:h + g:k", None),  # either term can stand for g
        ("y ~ x1:g + x1:h", None),
    ],
)
def test_awkward_designs(awkward, formula, expected):
    assert_equals_refits(regcv.cv_ols, formula, awkward, expected)


def test_the_constant_stays_when_the_factor_that_stood_in_for_it_goes(data):
    implicit, explicit = (regcv.cv_ols(f"y ~ {c} + g + x1", data).drop_terms() for c in (0, 1))
    assert implicit.to_numpy() == pytest.approx(explicit.to_numpy())


@pytest.mark.parametrize(
    "options",
    [
        {"weights": "w", "groups": "firm"},
        {"absorb": "firm", "weights": "w"},
        {"absorb": "firm", "groups": "firm", "within": True},
        {"counts": "times"},
        {"cv": "loo"},
        {"cv": KFold(3, repeats=2)},
        {"cv": Holdout(0.3)},
        {"cv": Rolling("year")},
        {"cv": Holdout(0.3), "engine": "statsmodels"},
    ],
)
def test_schemes(data, options):
    data["times"] = 1 + data.firm % 3
    assert_equals_refits(regcv.cv_ols, "y ~ x1 + rare", data, **options)


def test_logit(data):
    assert_equals_refits(regcv.cv_logit, "yes ~ x1 + g", data, cv="fold", link="probit")


def test_ill_conditioned_design(data):
    data["u"] = 100 + data.x1
    assert_equals_refits(regcv.cv_ols, "y ~ u + I(u**2) + I(u**3) + I(u**4)", data, rel=1e-5)


def test_a_dropped_term_does_not_bring_its_rows_back(data):
    data.loc[:19, "x2"] = np.nan
    table = regcv.cv_ols("y ~ 0 + g + x1 + x2", data, Holdout("test")).drop_terms()
    train, test = (data.dropna().query(side) for side in ("not test", "test"))
    for term, formula in {"x2": "y ~ g + x1", "g": "y ~ x1 + x2"}.items():
        errors = test.y - smf.ols(formula, train).fit().predict(test)
        assert table.mse[term] == pytest.approx((errors**2).mean())


def test_terms_in_batches(data, monkeypatch):
    result = regcv.cv_ols("y ~ x1 + x2 + x3 + g", data)
    whole = result.drop_terms()
    monkeypatch.setattr(terms, "HELD_LOSSES", 3 * len(data))
    np.testing.assert_allclose(result.drop_terms(), whole)


def test_real_terms_stand_out_from_noise(make):
    result = regcv.cv_ols("y ~ x1 + x2 + x3", make(1000))
    table = result.drop_terms()
    assert (table.low[["x1", "x2"]] > 0).all()
    assert table.low["x3"] < 0 < table.high["x3"]
    assert result.drop_terms(level=1 - table.pvalue["x2"] ** 0.5).low["x2"] > 0
    edge = result.drop_terms(level=1 - table.pvalue["x3"]).loc["x3"]
    assert edge[["low", "high"]].abs().min() < 1e-12
    assert (edge[["ratio_low", "ratio_high"]] - 1).abs().min() < 1e-12


def test_nothing_to_drop_and_refusals(data):
    assert regcv.cv_ols("y ~ 1", data).drop_terms().empty
    with pytest.raises(RegcvError, match="level must be"):
        regcv.cv_ols("y ~ x1", data).drop_terms(5)
    with pytest.raises(RegcvError, match="drop_terms"):
        regcv.cv_ridge("y ~ x1", data, alphas=5).drop_terms()
