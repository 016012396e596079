"""The note on dependence that shuffled folds ignore."""

import numpy as np
import pandas as pd
import pytest
from statsmodels import datasets

from regcv import Rolling, cv_lasso, cv_logit, cv_ols

pytestmark = pytest.mark.filterwarnings("ignore::regcv.RegcvWarning")


def rows(n, persistence=0.0, seed=0):
    rng = np.random.default_rng(seed)
    errors = pd.Series(rng.normal(size=n)).ewm(alpha=1 - persistence).mean()
    frame = pd.DataFrame({"x": rng.normal(size=n), "g": rng.integers(3, size=n)})
    frame["y"] = frame.x + 2 * errors / errors.std()
    return frame.assign(yes=frame.y > 0)


def said(result):
    return " ".join(result.notes)


@pytest.mark.parametrize("n", [60, 30_000])
@pytest.mark.parametrize("call", [(cv_ols, "y ~ x"), (cv_lasso, "y ~ C(g)"), (cv_logit, "yes ~ x")])
def test_copied_rows(n, call):
    tripled = pd.concat([rows(n)] * 3, ignore_index=True)
    assert "exact copy" in said(call[0](call[1], tripled))
    together = tripled.groupby(list(tripled), dropna=False).ngroup()
    assert "exact copy" not in said(call[0](call[1], tripled, groups=together))


@pytest.mark.parametrize("n", [300, 30_000])
def test_an_index_that_repeats_units(n):
    frame = rows(n).assign(firm=np.arange(n) // 6, year=np.arange(n) % 6)
    assert not said(cv_ols("y ~ x", frame.set_index(["firm", "year"])))
    frame["y"] += np.random.default_rng(1).normal(size=n)[frame.firm] * 2
    frame = frame.sample(frac=1, random_state=0)
    for indexed in (frame.set_index("firm"), frame.set_index(["year", "firm"])):
        assert 'groups="firm"' in said(cv_ols("y ~ x", indexed))
        assert "groups=" not in said(cv_ols("y ~ x", indexed, absorb="firm"))


@pytest.mark.parametrize("n", [200, 30_000])
@pytest.mark.parametrize("as_text", [False, True])
def test_a_date_column(n, as_text):
    dates = pd.date_range("1950", periods=n).to_series(index=range(n))
    dates = dates.dt.strftime("%Y-%m-%d") if as_text else dates
    frame = rows(n, 0.9).assign(day=dates).sample(frac=1, random_state=0)
    assert 'Rolling("day")' in said(cv_ols("y ~ x", frame))
    assert 'Rolling("day")' in said(
        cv_logit("yes ~ x", frame.set_index(pd.to_datetime(frame.pop("day"))))
    )
    independent = rows(n).assign(day=dates)
    assert not said(cv_ols("y ~ x", independent))
    assert not said(cv_ols("y ~ x", rows(200, 0.9).assign(day=dates), Rolling("day")))


def test_rows_sorted_by_the_response_within_a_few_dates_are_no_series():
    frame = rows(500).sort_values("y").assign(wave=pd.Timestamp("2020"))
    assert not said(cv_ols("y ~ x", frame))


def test_frames_stacked_with_their_own_row_numbers_repeat_no_unit():
    assert not said(cv_ols("y ~ x", pd.concat([rows(200, seed=s) for s in range(3)])))


@pytest.mark.parametrize(
    ("name", "call", "formula"),
    [
        ("anes96", cv_logit, "vote ~ PID"),
        ("anes96", cv_ols, "selfLR ~ PID + educ"),
        ("fair", cv_ols, "affairs ~ rate_marriage + age + religious"),
        ("randhie", cv_ols, "mdvis ~ lncoins + idp + disea"),
        ("spector", cv_logit, "GRADE ~ PSI"),
    ],
)
def test_discrete_cross_sections_are_left_alone(name, call, formula):
    assert "exact copy" not in said(call(formula, getattr(datasets, name).load_pandas().data))
