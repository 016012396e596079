"""Saving and loading: round trips, the committed files of format 1, and damaged files."""

import json
import os
import subprocess
import sys
from copy import deepcopy
from datetime import date, time
from decimal import Decimal
from itertools import cycle
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import regcv
from regcv import RegcvError, Rolling, cv_glm, cv_lasso, cv_logit, cv_ols, cv_ridge, cv_subset
from regcv.api.families import FAMILIES
from regcv.formula.encoding import decode
from regcv.model.saved import checksum

pytestmark = pytest.mark.filterwarnings("ignore::regcv.RegcvWarning")

# These files stand for those that users have. They must never be written again.
SAVED = Path(__file__).parent / "saved"

PREDICT = """
import sys, warnings
from pathlib import Path
import pandas as pd, regcv
warnings.simplefilter("ignore")
folder = Path(sys.argv[1])
new, options = pd.read_pickle(folder / "task.pickle")
found = {name: regcv.load(folder / f"{name}.json").predict(new, *options[name]) for name in options}
pd.to_pickle(found, folder / "found.pickle")
"""


def extended(data):
    rows = np.arange(len(data))
    return data.assign(
        amount=np.exp(data.y / 2),
        k=np.floor(np.exp(data.y / 2)),
        share=(data.yes + data.fold) / 4,
        said=np.where(data.yes, "yes", "no"),
        unit=rows % 6,
        period=rows // 6,
        many=rows % 35,
    )


def every_kind(data):
    terms = "x1 + x2 + g"
    lasso = cv_lasso(f"np.log(amount) ~ {terms}", data, 4, alphas=8)
    return {
        "ols": cv_ols("y ~ bs(x1, df=4) + poly(x2, 2) * C(g, Sum)", data, weights="w"),
        "no_constant": cv_ols("y ~ 0 + x1 + offset(x2)", data, counts="fold"),
        "only_offset": cv_ols("y ~ 0 + offset(x2)", data),
        "mean": cv_ols("y ~ 1", data, regcv.Holdout(0.3)),
        "wide_factor": cv_ols("y ~ x1 + C(many) + I(2 * x1)", data, "loo"),
        "ridge": cv_ridge(f"np.arcsinh(y) ~ {terms}", data, 4, alphas=4),
        "lasso": lasso,
        "nested": lasso.nested(),
        "rule": lasso.at("bic"),
        "empty": lasso.at(50.0),
        "group_lasso": cv_lasso(f"y ~ {terms}", data, 4, alphas=4, by_term=True, rule="bic"),
        "subset": cv_subset(f"y ~ {terms}", data, 4),
        "logit": cv_logit(f"said ~ {terms}", data, "loo"),
        "probit": cv_logit(f"yes ~ {terms}", data, link="probit", penalty="ridge", alphas=3),
        "poisson": cv_glm("k ~ x1 + offset(np.log(w))", data, 4, family="poisson", absorb="firm"),
        "gamma": cv_glm(f"amount ~ {terms}", data, family="gamma"),
        "binomial": cv_glm(f"share ~ {terms}", data, family="binomial", weights="w"),
        "absorbed": cv_ols("y ~ x1", data, absorb=["firm", "g:fold"], groups="firm"),
        "lags": cv_ols("y ~ lag(y, 1, by=unit)", data, Rolling("period"), absorb="period"),
        "dask": cv_ols(f"y ~ {terms}", dd.from_pandas(data, npartitions=2), 4),
    }


def test_every_kind_predicts_the_same_in_a_new_process(make, tmp_path):
    results, new = every_kind(extended(make())), extended(make(102, seed=1))
    new.loc[0, "g"], new.loc[1, "x1"], new.loc[2, "firm"] = "other", np.nan, 99
    options = {name: (None if name in ("logit", "probit") else 0.8, "response") for name in results}
    for name, result in results.items():
        model = regcv.load(result.save(tmp_path / f"{name}.json"))
        assert model.formula == result.formula
        assert model.params.equals(result.params)
        own = model.scores.drop("nested_mse", errors="ignore")
        assert_allclose(own, [getattr(result, measure) for measure in own.index])
    assert regcv.load(tmp_path / "lasso.json").scores.nested_mse == results["nested"].mse
    pd.to_pickle((new, options), tmp_path / "task.pickle")
    subprocess.run([sys.executable, "-c", PREDICT, tmp_path], check=True)
    for name, found in pd.read_pickle(tmp_path / "found.pickle").items():
        assert pd.DataFrame(found).notna().all(axis=1).sum() > 90
        assert_allclose(found, results[name].predict(new, *options[name]), rtol=1e-12, err_msg=name)


def test_families_keep_the_distinct_names_that_files_know_them_by():
    names = [family.name for family in FAMILIES.values()]
    assert len(set(names)) == len(names)
    assert {"OLS", "logit", "probit", "Poisson", "gamma", "binomial"} <= set(names)


@pytest.mark.parametrize("name", ["formula", "panel", "logit", "binomial"])
def test_files_of_format_1_still_predict_the_same(name):
    new = pd.read_csv(SAVED / "new_rows.csv", parse_dates=["day"])
    expected = pd.read_csv(SAVED / "expected.csv").query("model == @name").dropna(axis=1, how="all")
    found = regcv.load(SAVED / f"{name}.json").predict(
        new, 0.8 if "low" in expected else None, "response" if name != "panel" else "model"
    )
    assert_allclose(pd.DataFrame(found), expected.drop(columns="model"), rtol=1e-11)


@pytest.mark.parametrize(
    ("kind", "value", "details", "expected"),
    [
        ("float", "-inf", {}, -np.inf),
        ("set", [1, "a"], {}, {1, "a"}),
        ("range", [1, 7, 2], {}, range(1, 7, 2)),
        ("dict", [["a", 1]], {}, {"a": 1}),
        ("series", [["a", 1]], {}, pd.Series({"a": 1})),
        ("date", "2020-01-31", {}, date(2020, 1, 31)),
        ("time", "09:30:00", {}, time(9, 30)),
        ("timedelta", "P2DT0H0M0S", {}, pd.Timedelta(days=2)),
        ("timestamp", "2020-01-31T00:00:00+00:00", {"zone": "UTC"}, pd.Timestamp("2020-01-31T00Z")),
        ("period", 200, {"frequency": "Q-DEC"}, pd.Period("2020Q1")),
        ("interval", [0, 5], {"closed": "left"}, pd.Interval(0, 5, "left")),
        ("decimal", "1.10", {}, Decimal("1.10")),
        ("bytes", "6162", {}, b"ab"),
    ],
)
def test_the_typed_values_of_format_1_keep_their_meaning(kind, value, details, expected):
    found = decode({"type": kind, "value": value, **details})
    assert type(found) is type(expected)
    assert np.all(found == expected)


def test_a_file_does_not_grow_with_the_rows_or_hold_their_values(make, tmp_path):
    sizes = []
    for n in (3000, 30_000):
        data = make(n)
        text = cv_ols("y ~ x1 + x2 + g", data).save(tmp_path / "model.json").read_text()
        numbers = []
        json.loads(text, parse_float=lambda x, numbers=numbers: numbers.append(float(x)))
        assert not data.y.isin(numbers).any()
        sizes.append(len(numbers))
    assert sizes[0] == sizes[1] < 200


def places(data, path=()):
    """The path of every entry, and of the first item of every list."""
    keys = data if isinstance(data, dict) else [0] if isinstance(data, list) and data else []
    for key in keys:
        yield (*path, key)
        yield from places(data[key], (*path, key))


def damaged(file, path, value):
    file = part = deepcopy(file)
    for key in path[:-1]:
        part = part[key]
    if value is ...:
        del part[path[-1]]
    else:
        part[path[-1]] = value
    return file


@pytest.mark.parametrize("name", ["formula", "panel", "binomial"])
def test_damage_to_any_entry_is_refused(name, tmp_path):
    file, target = json.loads((SAVED / f"{name}.json").read_text()), tmp_path / "damaged.json"
    values = cycle([..., "?", -7.5, ..., float("nan"), [None], {"?": 1}])
    by_name = {path[-2:] if path[-1] == 0 else path[-1]: path for path in places(file)}
    for path in by_name.values():
        target.write_text(json.dumps(damaged(file, path, next(values))))
        with pytest.raises(RegcvError, match="is damaged"):
            regcv.load(target)


@pytest.mark.parametrize(
    ("path", "value", "message"),
    [
        (["slopes", 0], ..., "slopes does not have"),
        (["slopes", 0], None, "slopes holds something but numbers"),
        (["level"], "1", "level has the wrong type"),
        (["origin"], ..., "origin is missing"),
        (["family"], "tweedie", "'tweedie' is missing, or unknown to this release"),
        (["intervals", "columns", 0], 999, "intervals.columns is out of range"),
        (["intervals", "root", 0, 0], ..., "intervals.root does not have"),
        (["recipe", "factors", "np.abs(x3)", "expression"], "open('x')", "may not run"),
    ],
)
def test_a_fault_is_named_even_if_the_checksum_agrees(path, value, message, tmp_path):
    file = damaged(json.loads((SAVED / "formula.json").read_text()), ["model", *path], value)
    (tmp_path / "m.json").write_text(json.dumps(file | {"sha256": checksum(file["model"])}))
    with pytest.raises(RegcvError, match=message):
        regcv.load(tmp_path / "m.json")


def test_other_files_are_refused_but_another_layout_is_not(tmp_path):
    text, target = (SAVED / "logit.json").read_text(), tmp_path / "m.json"
    for content in (b"", text[: len(text) // 2].encode(), b"[1]", b"{}", b"\x80\x04\x95"):
        target.write_bytes(content)
        with pytest.raises(RegcvError, match="is damaged, or is not a saved regcv model"):
            regcv.load(target)
    target.write_text(json.dumps({"kind": "regcv model", "format": 2}))
    with pytest.raises(RegcvError, match="format 2, from a newer release"):
        regcv.load(target)
    for path in (tmp_path, tmp_path / "none.json", 3):
        with pytest.raises(RegcvError, match="path"):
            regcv.load(path)
    target.write_text(json.dumps(json.loads(text), indent=4, sort_keys=True), newline="\r\n")
    assert regcv.load(target).classes == ("no", "yes")


def test_a_failed_save_leaves_the_old_file_whole(data, tmp_path, monkeypatch):
    target = cv_ols("y ~ x1", data).save(tmp_path / "m.json")
    before = target.read_bytes()

    def squared(x):
        return x**2

    with pytest.raises(RegcvError, match=r"uses squared.*Compute it as a column"):
        cv_ols("y ~ squared(x1)", data).save(target)

    def full_disk(path, content):
        path.write_text("{")
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", full_disk)
    with pytest.raises(RegcvError, match="No space left"):
        cv_ols("y ~ x2", data).save(target)
    assert (target.read_bytes(), os.listdir(tmp_path)) == (before, ["m.json"])


def test_a_loaded_model_refuses_what_its_result_did():
    new = pd.read_csv(SAVED / "new_rows.csv")
    with pytest.raises(RegcvError, match="yes/no response"):
        regcv.load(SAVED / "logit.json").predict(new, interval=0.9)
    with pytest.raises(RegcvError, match="cannot undo"):
        regcv.load(SAVED / "panel.json").predict(new, scale="response")
