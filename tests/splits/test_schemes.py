import itertools

import numpy as np
import pandas as pd
import pytest
from sklearn import model_selection

from regcv import Holdout, KFold, LeavePairOut, LeavePOut, RegcvError, Rolling, cv_logit, cv_ols
from regcv.splits.cells import SHUFFLED_TOGETHER, RowRange, Shuffled

pytestmark = pytest.mark.filterwarnings("ignore::regcv.RegcvWarning")


def pairs(result):
    """Each split's training and validation positions in the data as passed."""
    sample = result._validation.run.data
    for round_ in result._validation.run.splits.rounds:
        members = sample.membership(round_.cells)
        for split in (round_[s : s + 1] for s in range(len(round_))):
            sides = members.training(split), members.validation(split)[0]
            yield tuple(sample.design.rows[side].tolist() for side in sides)


@pytest.mark.parametrize("k", [2, 7, 90])
def test_folds_cover_each_row_once_in_even_sizes(k, data):
    tests = [test for _, test in pairs(cv_ols("y ~ x1", data, k))]
    assert sorted(itertools.chain(*tests)) == list(range(90))
    assert np.ptp([len(test) for test in tests]) <= 1


def test_unshuffled_folds_are_scikit_learns(data):
    expected = [(a.tolist(), b.tolist()) for a, b in model_selection.KFold(7).split(data)]
    assert list(pairs(cv_ols("y ~ x1", data, KFold(7, shuffle=False)))) == expected


def test_dealing_does_not_depend_on_the_blocks():
    n = 2 * SHUFFLED_TOGETHER + 11
    cells = Shuffled(n, 7, seed=3)
    whole = cells(RowRange(0, n, {}))
    edges = [0, 5, 5, SHUFFLED_TOGETHER, SHUFFLED_TOGETHER + 9, n]
    parts = [cells(RowRange(a, b, {})) for a, b in itertools.pairwise(edges)]
    assert np.array_equal(np.concatenate(parts), whole)
    assert np.ptp(np.bincount(whole)) == 1


def test_the_recorded_seed_reproduces_the_splits(data):
    assert cv_ols("y ~ x1", data, seed=1).mse != cv_ols("y ~ x1", data, seed=2).mse
    for seed in (None, np.random.default_rng(5)):
        first = cv_ols("y ~ x1", data, seed=seed)
        assert cv_ols("y ~ x1", data, seed=first.seed).mse == first.mse


def test_repeats_are_different_shuffles(data):
    for groups in (None, "firm"):
        result = cv_ols("y ~ x1", data, KFold(3, repeats=4), groups=groups)
        assert len({tuple(test) for _, test in pairs(result)}) == 12


def test_strata_and_classes_are_spread_evenly(data):
    for result, column in [
        (cv_ols("y ~ x1", data, KFold(6, stratify="g")), data.g),
        (cv_logit("yes ~ x1", data, 6), data.yes),
    ]:
        counts = pd.DataFrame([column.iloc[test].value_counts() for _, test in pairs(result)])
        assert (counts.max() - counts.min() <= 1).all()


@pytest.mark.parametrize(
    "cv", [5, "loo", Holdout(0.3, repeats=3), LeavePOut(2, samples=9)], ids=str
)
def test_groups_stay_whole(cv, data):
    for train, test in pairs(cv_ols("y ~ x1", data, cv, groups="firm")):
        assert not set(data.firm[train]) & set(data.firm[test])
        assert len(train) + len(test) == len(data)


def test_folds_of_groups_are_balanced_by_rows(make):
    data = make(400).assign(firm=np.repeat(np.arange(44), [70, 60, 60, 50] + [4] * 40))
    assert np.ptp(cv_ols("y ~ x1", data, 5, groups="firm").splits.n_validation) <= 4


def test_leave_p_out_is_exhaustive_or_a_sample_without_repeats(data):
    every = [tuple(test) for _, test in pairs(cv_ols("y ~ x1", data[:9], LeavePOut(3)))]
    assert every == list(itertools.combinations(range(9), 3))
    some = {tuple(test) for _, test in pairs(cv_ols("y ~ x1", data, LeavePOut(2, samples=900)))}
    assert len(some) == 900


def test_leave_pair_out_pairs_the_classes(data):
    data = data[:12]
    tests = [test for _, test in pairs(cv_logit("yes ~ x1", data, LeavePairOut()))]
    assert len({tuple(test) for test in tests}) == data.yes.sum() * (1 - data.yes).sum()
    assert all(data.yes[test].sum() == 1 for test in tests)


@pytest.mark.parametrize(
    "convert",
    [int, lambda y: pd.Timestamp(y, 1, 1), lambda y: pd.Period(str(y), "Y"), "{}-01-01".format],
)
def test_rolling_trains_on_a_window_of_the_past(convert, data):
    scheme = Rolling("when", initial=4, horizon=2, window=3)
    result = cv_ols("y ~ x1", data.assign(when=data.year.map(convert)).set_index("when"), scheme)
    years = [(set(data.year[a]), set(data.year[b])) for a, b in pairs(result)]
    assert years == [({t - 2, t - 1, t}, {t + 2}) for t in range(2003, 2007)]


def test_positions_refer_to_the_data_as_passed(data):
    data.loc[[1, 50], "x1"] = np.nan
    splitter = model_selection.RepeatedKFold(n_splits=3, n_repeats=2, random_state=0)
    expected = [
        tuple([i for i in side if i not in (1, 50)] for side in p) for p in splitter.split(data)
    ]
    for cv in (splitter, list(splitter.split(data)), splitter.split(data)):
        assert list(pairs(cv_ols("y ~ x1", data, cv))) == expected


def test_splitters_get_the_groups_and_classes(data):
    result = cv_logit("yes ~ x1", data, model_selection.StratifiedGroupKFold(3), groups="firm")
    expected = model_selection.StratifiedGroupKFold(3).split(data, data.yes, data.firm)
    assert [test for _, test in pairs(result)] == [test.tolist() for _, test in expected]


@pytest.mark.parametrize(
    ("cv", "options", "message"),
    [
        (lambda: 1, {}, "at least 2"),
        (lambda: 91, {}, "at least 91 rows.*has 90.*cv=90"),
        (lambda: 30, {"groups": "firm"}, "30 groups, but 'firm' has 23"),
        (lambda: 0.2, {}, r"Holdout\(0.2\)"),
        (lambda: "LOO", {}, 'neither "loo" nor a column'),
        (lambda: KFold, {}, "Call it"),
        (lambda: KFold(5, repeats=2, shuffle=False), {}, "shuffle=True"),
        (lambda: Holdout(20), {}, "fraction between 0 and 1"),
        (lambda: Holdout("fold"), {}, "must be True for test rows"),
        (lambda: LeavePOut(30), {}, "about 7e23 splits.*samples="),
        (lambda: LeavePairOut(), {}, "binary response"),
        (lambda: Rolling("year", initial=9), {}, "10 periods, but 'year' has 9"),
        (lambda: Rolling("year"), {"groups": "firm"}, "never split.*drop groups="),
        (lambda: "fold", {"groups": "firm"}, "never split"),
        (lambda: np.zeros(90), {}, "two different labels"),
        (lambda: np.arange(80) % 3, {}, "80"),
        (lambda: [], {}, "no splits"),
        (lambda: [(range(50), range(40, 90))], {}, "10 rows in both"),
        (lambda: [(range(50), range(50, 91))], {}, "positions from 50 to 90"),
        (lambda: [(range(50), range(50, 90))], {"groups": "firm"}, "never split"),
        (lambda: model_selection.GroupKFold(3), {}, "groups"),
    ],
)
def test_bad_schemes_are_refused(cv, options, message, data):
    with pytest.raises(RegcvError, match=message):
        cv_ols("y ~ x1", data, cv(), **options)
