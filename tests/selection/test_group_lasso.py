"""The group lasso, checked against its optimality conditions in plain numpy."""

import numpy as np
import pandas as pd
import patsy
import pytest
from scipy.special import expit

from regcv import RegcvError, cv_elastic_net, cv_lasso, cv_logit

TERMS = "g + k + cr(a, df=3, constraints='center') + b + h"


def violation(formula, frame, params, alpha, ratio=1.0, v=None, w=None, mean=lambda eta: eta):
    """The largest departure from the optimality conditions, and the terms that are in."""
    y, x = patsy.dmatrices(formula, frame)
    terms, x, coefs = x.design_info.term_name_slices, np.asarray(x), params.to_numpy()
    w = np.ones(len(x)) / len(x) if w is None else (frame[w] / frame[w].sum()).to_numpy()
    errors, worst, inside = w * (y[:, 0] - mean(x @ coefs)), 0, []
    for name, at in terms.items():
        own = x[:, at] - w @ x[:, at]
        left, lengths, _ = np.linalg.svd(own * np.sqrt(w)[:, None], full_matrices=False)
        basis = left[:, lengths > 1e-9] / np.sqrt(w)[:, None]
        cost = alpha * (v or {}).get(name, 1) * np.sqrt(basis.shape[1])
        pull, u = errors @ basis, (w * (own @ coefs[at])) @ basis
        if name == "Intercept":
            gap = abs(errors.sum())
        elif coefs[at].any():
            gap = np.linalg.norm(pull - cost * u * (ratio / np.linalg.norm(u) + 1 - ratio))
            inside.append(name)
        else:
            gap = np.linalg.norm(pull) - cost * ratio
        worst = max(worst, gap)
    return worst, inside


@pytest.mark.parametrize(("ratio", "w"), [(1, None), (0.5, "w")])
def test_the_path_is_optimal(panel, ratio, w):
    v, formula = {"b": 0, "k": 0.5}, f"y ~ {TERMS}"
    result = cv_elastic_net(
        formula, panel, 3, l1_ratio=ratio, by_term=True, penalty_weights=v, weights=w
    )
    path = result.coef_path
    found = [violation(formula, panel, path.loc[a], a, ratio, v, w) for a in path.index[::9]]
    assert max(gap for gap, _ in found) < 1e-9
    assert found[0][1] == ["b"]
    assert len(found[-1][1]) == 5
    top = path.index[0]
    assert violation(formula, panel, path.loc[top], 0.999 * top, ratio, v, w)[0] > 1e-5


def test_a_logit_is_optimal(panel):
    formula = f"yes ~ {TERMS}"
    path = cv_logit(formula, panel, 3, penalty="lasso", by_term=True, alphas=8).coef_path
    found = [violation(formula, panel, path.loc[a], a, mean=expit) for a in path.index]
    assert max(gap for gap, _ in found) < 1e-8
    assert any(0 < len(inside) < 5 for _, inside in found)


@pytest.mark.parametrize("n", [25, 300])
def test_wide_and_nearly_collinear_terms_are_solved(n):
    rng = np.random.default_rng(n)
    frame = pd.DataFrame({f"g{j}": rng.permutation(n) % 5 for j in range(9)}).astype("category")
    x = rng.normal(size=(n, 1)) + 1e-3 * rng.normal(size=(n, 3))
    frame[["a", "b", "c"]], frame["copy"] = x, frame["g0"]
    frame["y"] = x @ [300, -300, 1] + (frame["g0"] == 1) + rng.normal(size=n)
    formula = "y ~ " + " + ".join(frame.columns[:-1])
    path = cv_lasso(formula, frame, 3, by_term=True, alphas=np.geomspace(1, 1e-5, 8)).coef_path
    assert max(violation(formula, frame, path.loc[a], a)[0] for a in path.index) < 1e-8


@pytest.mark.parametrize("options", [{}, {"adaptive": True}, {"post": True, "rule": "bic"}])
def test_contrasts_do_not_matter(panel, options):
    rare = panel.assign(g=panel["g"].mask(panel.index == 7, "a"))
    codings = ["g", "C(g, Sum)", "C(g, Treatment('r'))", "C(g, Poly)"]
    # A full set of dummies is aliased with the constant, which puts ridge in a first stage.
    codings += ["0 + g"] * ("adaptive" not in options)
    first, *others = (
        cv_lasso(f"y ~ {g} + k + a", rare, "fold", by_term=True, alphas=15, **options)
        for g in codings
    )
    for other in others:
        assert other.alpha == pytest.approx(first.alpha)
        np.testing.assert_allclose(other.predictions, first.predictions, atol=1e-8)


@pytest.mark.parametrize("options", [{}, {"rule": "aicc", "l1_ratio": 0.5}])
def test_absorbing_equals_unpenalised_dummies(panel, options):
    options = {"l1_ratio": 1, "by_term": True, "alphas": 10, "weights": "w"} | options
    absorbed = cv_elastic_net("y ~ g + k + a", panel, "fold", absorb="unit", **options)
    formula = "y ~ g + k + a + C(unit)"
    dummies = cv_elastic_net(formula, panel, "fold", unpenalized=["C(unit)"], **options)
    np.testing.assert_allclose(absorbed.predictions, dummies.predictions, atol=1e-8)


def test_held_out_predictions_come_from_the_training_rows(panel):
    options, held = {"by_term": True, "alphas": [0.06]}, panel["fold"] == 1
    result = cv_lasso(f"y ~ {TERMS}", panel, "fold", **options)
    inner = cv_lasso(f"y ~ {TERMS}", panel[~held], **options)
    np.testing.assert_allclose(result.predictions[held], inner.predict(panel[held]), atol=1e-9)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"standardize": False}, "always standardises"),
        ({"l1_ratio": 0}, "selects them all"),
        ({"unpenalized": ["g[T.q]"]}, "one penalty"),
        ({"l1_ratio": 1, "rule": "plugin"}, "plain lasso"),
    ],
)
def test_bad_input_is_refused(panel, options, message):
    with pytest.raises(RegcvError, match=message):
        cv_elastic_net("y ~ g + a", panel, by_term=True, **options)
