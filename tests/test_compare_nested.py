import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

import regcv
from regcv import Holdout, RegcvError, Rolling, compare

pytestmark = pytest.mark.filterwarnings("ignore::regcv.RegcvWarning")

MODELS = {"a": "pay ~ x1", "b": "pay ~ x1 + x3", "c": "np.log(pay) ~ x1", "d": "pay ~ x1 + x2"}


@pytest.fixture
def pay(data):
    return data.assign(pay=np.exp((data.y + 0.9 * data.x2) / 4))


def squared_errors(name, train, test):
    fit = smf.ols(MODELS[name], train).fit()
    predicted = fit.predict(test)
    if name == "c":
        predicted = np.exp(predicted) * np.exp(fit.resid).mean()
    return (test.pay - predicted) ** 2


def assert_picks(nested, outer, inner):
    """`outer` lists (train, test), and `inner` lists the same for a training set."""
    picks, losses = [], []
    for train, test in outer:
        totals = {m: sum(squared_errors(m, *split).sum() for split in inner(train)) for m in MODELS}
        picks.append(min(totals, key=totals.get))
        losses.append(squared_errors(picks[-1], train, test))
    assert len(set(picks)) > 1
    assert list(nested.picked) == picks
    assert nested.mse == nested.error == pytest.approx(pd.concat(losses).mean())


def test_folds_against_statsmodels(pay):
    def folds(rows):
        return [(rows[rows.fold != k], test) for k, test in rows.groupby("fold")]

    assert_picks(compare(MODELS, pay, "fold").nested(), folds(pay), folds)


def test_rolling_picks_by_the_forecasts_known_at_each_origin(pay):
    def origins(rows, first=2002):
        years = range(first, rows.year.max() + 1)
        return [(rows[rows.year < year], rows[rows.year == year]) for year in years]

    nested = compare(MODELS, pay, Rolling("year", initial=4)).nested()
    assert_picks(nested, origins(pay, 2004), origins)


def test_held_out_rows_take_no_part_in_the_pick(pay):
    models = {**MODELS, "ridge": regcv.cv_ridge("pay ~ x1 + x2 + x3 + g", pay, alphas=5)}
    changed = pay.assign(pay=pay.pay.mask(pay.test, np.exp(pay.x3)))
    before, after = (compare(models, rows, Holdout("test")) for rows in (pay, changed))
    assert before.best != after.best
    assert before.nested().picked.equals(after.nested().picked)


def test_the_winner_among_noise_does_not_beat_the_baseline():
    rng, winners, nested = np.random.default_rng(0), [], []
    for _ in range(4):
        data = pd.DataFrame(rng.normal(size=(40, 26))).add_prefix("x")
        found = compare([f"x0 ~ x{j}" for j in range(1, 26)], data, 4, progress=False)
        winners.append(found.table.mse[found.best] / found.baselines["mean"])
        nested.append(found.nested().mse / found.nested().baseline_mse)
    assert found.optimistic
    assert np.mean(winners) < 0.95
    assert np.mean(nested) > 1


def test_one_model_is_always_picked_and_the_result_pickles(data):
    found = compare(["I(yes > 0) ~ x1"], data)
    nested = pickle.loads(pickle.dumps(found.nested()))
    assert not found.optimistic
    assert (nested.log_loss, nested.se) == pytest.approx(tuple(found.table.iloc[0, :2]))
    assert "log_loss=" in repr(nested)


def test_too_many_inner_runs_are_refused(make):
    with pytest.raises(RegcvError, match="limit is 20,000.*cv=10"):
        compare(["y ~ x1", "y ~ x2"], make(10_001), "loo").nested()
