"""Subset selection, against searches that refit every candidate with numpy."""

from itertools import combinations

import numpy as np
import pandas as pd
import patsy
import pytest

from regcv import RegcvError, cv_ols
from regcv.api.subset import cv_subset

METHODS = ["forward", "backward", "best"]
FORMULA = "y ~ g + k + a + c + e + h + a:g + c:e"


def searched(x, y, terms, method, kept=()):
    """For each size, the coefficients of the subset that the method finds."""

    def fit(subset):
        columns = np.r_[tuple(terms[name] for name in ["Intercept", *subset])]
        coefs = np.zeros(x.shape[1])
        coefs[columns] = np.linalg.lstsq(x[:, columns], y)[0]
        return coefs

    def whole(subset):
        parts = {part for name in subset for part in name.split(":")}
        return parts | set(kept) <= set(subset)

    names, path = [name for name in terms if name != "Intercept"], {}
    sizes, last = range(len(kept), len(names) + 1), None
    for size in reversed(sizes) if method == "backward" else sizes:
        subsets = [set(subset) for subset in combinations(names, size) if whole(subset)]
        if method != "best" and last is not None:
            subsets = [subset for subset in subsets if subset < last or subset > last]
        last = min(subsets, key=lambda subset: np.sum((y - x @ fit(subset)) ** 2))
        path[size] = fit(last)
    return np.array([path[size] for size in sizes])


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("keep", [(), ("c:e",)])
def test_every_split_makes_its_own_search(panel, method, keep):
    y, x = patsy.dmatrices(FORMULA, panel)
    terms, root = x.design_info.term_name_slices, np.sqrt(panel["w"].to_numpy())
    x, y, kept = np.asarray(x) * root[:, None], y[:, 0] * root, ("c", "e", "c:e") if keep else ()
    result = cv_subset(FORMULA, panel, "fold", method=method, keep=keep, weights="w")
    np.testing.assert_allclose(result.coef_path, searched(x, y, terms, method, kept), atol=1e-9)
    total = 0
    for fold in range(4):
        held = (panel["fold"] == fold).to_numpy()
        path = searched(x[~held], y[~held], terms, method, kept)
        total += ((y[held] - path @ x[held].T) ** 2).sum(axis=1)
    np.testing.assert_allclose(result.path["mse"], total / panel["w"].sum())
    assert list(result.path.index) == list(range(len(kept), 9))
    assert result.size == len(kept) + np.argmin(total)


def test_branch_and_bound_finds_what_stepwise_search_misses():
    rng = np.random.default_rng(3)
    x = rng.normal(size=(40, 13)) @ (np.eye(13) + rng.normal(size=(13, 13)))
    frame = pd.DataFrame(x).add_prefix("x").assign(y=rng.normal(size=40))
    centred, y = x - x.mean(axis=0), frame["y"].to_numpy() - frame["y"].mean()
    gram, cross = centred.T @ centred, centred.T @ y
    paths = {m: cv_subset("y ~ .", frame, 3, method=m).coef_path.iloc[:, 1:] != 0 for m in METHODS}
    for size in range(1, 14):
        at = np.array(list(combinations(range(13), size)))
        slopes = np.linalg.solve(gram[at[:, :, None], at[:, None]], cross[at][..., None])[..., 0]
        best = at[np.argmax(np.vecdot(slopes, cross[at]))]
        assert list(np.flatnonzero(paths["best"].loc[size])) == list(best)
    assert not paths["best"].equals(paths["forward"])
    assert not paths["best"].equals(paths["backward"])


@pytest.mark.parametrize("method", METHODS)
def test_aliased_terms_and_absorbed_effects(panel, method):
    frame = panel.assign(both=panel["a"] + panel["b"], level=panel["unit"] ** 2)
    formula = "y ~ a + b + both + c + g + level"
    result = cv_subset(formula, frame, "fold", method=method, absorb="unit")
    dummies = cv_subset(formula + " + C(unit)", frame, "fold", method=method, keep=["C(unit)"])
    np.testing.assert_allclose(result.path["mse"], dummies.path["mse"])
    full = cv_ols("y ~ a + b + c + g", frame, "fold", absorb="unit")
    np.testing.assert_allclose(result.path["mse"].loc[4:], full.mse)


def test_a_long_list_of_terms_with_a_known_answer():
    """With orthogonal columns, the best subset has those most correlated with the response."""
    rng = np.random.default_rng(4)
    x = np.linalg.qr(np.column_stack([np.ones(90), rng.normal(size=(90, 22))]))[0][:, 1:]
    frame = pd.DataFrame(x).add_prefix("x").assign(y=rng.normal(size=90))
    inside = cv_subset("y ~ .", frame, 2, method="best").coef_path.iloc[:, 1:] != 0
    place = np.argsort(np.argsort(-np.abs(frame["y"].to_numpy() @ x)))
    np.testing.assert_array_equal(inside, place < np.arange(23)[:, None])


def test_bic_is_that_of_the_selected_formula(panel):
    result = cv_subset(FORMULA, panel, "fold", method="best", rule="bic")
    values = [cv_ols(result.at(size).selected_formula, panel).fit.bic for size in range(9)]
    np.testing.assert_allclose(
        result.path["bic"], np.array(values) - 240 * np.log(2 * np.pi * np.e)
    )
    assert result.size == np.argmin(values)
    assert result.fit.bic == pytest.approx(min(values))


def test_nested_cv_chooses_the_size_on_the_other_folds(panel):
    nested = cv_subset(FORMULA, panel, "fold").nested()
    for fold in range(4):
        held = panel["fold"] == fold
        inner = cv_subset(FORMULA, panel[~held], "fold")
        assert nested.splits["size"].iloc[fold] == inner.size
        np.testing.assert_allclose(nested.predictions[held], inner.predict(panel[held]))


def test_forward_selection_takes_more_columns_than_rows():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(50, 120))).add_prefix("x")
    frame["y"] = 2 * frame["x3"] - 2 * frame["x77"] + rng.normal(size=50)
    result = cv_subset("y ~ .", frame, 5, rule=2)
    assert result.selected == ["x3", "x77"]
    assert result.mse == pytest.approx(cv_ols("y ~ x3 + x77", frame, 5).mse)
    assert result.stability()["selection_rate"].sum() == 3
    with pytest.raises(RegcvError, match="only 40 rows"):
        cv_subset("y ~ .", frame, 5, method="backward")
    with pytest.raises(RegcvError, match="at most 40 terms"):
        cv_subset("y ~ .", frame, 5, method="best")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "both"}, "method must be"),
        ({"rule": "plugin"}, "subsets have none"),
        ({"rule": 3}, "from 0 to 2"),
        ({"keep": ["a", "b"]}, "no term to choose"),
        ({"keep": ["z"]}, "no term 'z'"),
    ],
)
def test_bad_input_is_refused(panel, options, message):
    with pytest.raises(RegcvError, match=message):
        cv_subset("y ~ a + b", panel, **options)
