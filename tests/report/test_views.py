import pickle
import re
import subprocess
import sys
import warnings

import numpy as np
import pytest
from matplotlib.figure import Figure

from regcv import (
    Holdout,
    LeavePairOut,
    LeavePOut,
    RegcvError,
    RegcvWarning,
    Rolling,
    compare,
    cv_glm,
    cv_lasso,
    cv_logit,
    cv_ols,
    cv_ridge,
    cv_subset,
)
from regcv.inference import sandwich
from regcv.report.digits import number
from regcv.report.formats.text import to_text
from regcv.report.held_out import HeldOut
from regcv.report.phrases import without_advice
from regcv.results.display import view
from regcv.validate.validation import Validation

pytestmark = pytest.mark.filterwarnings("ignore::regcv.RegcvWarning")

AWKWARD = ["<b>", "R&D_5%", "a|b", "$x$", "città"]
F, YES = "y ~ x1 + x2 + g", "yes ~ x1 + x2"
RESULTS = {
    "ols": lambda d: cv_ols(F, d),
    "loo": lambda d: cv_ols(F, d, "loo", weights="w"),
    "subsets": lambda d: cv_ols(F, d, LeavePOut(2, samples=50)),
    "holdout": lambda d: cv_ols(F, d, Holdout(0.3)),
    "grouped": lambda d: cv_ols(F, d, 4, groups="firm"),
    "rolling": lambda d: cv_ols("y ~ x1", d, Rolling("year"), absorb="g"),
    "mean": lambda d: cv_ols("y ~ 1", d),
    "exact": lambda d: cv_ols("y ~ x1", d.assign(y=2 * d.x1)),
    "saturated": lambda d: cv_ols("y ~ x1 + x2", d.head(5), "loo"),
    "lasso": lambda d: cv_lasso(F, d, 4, alphas=8, rule="1se"),
    "empty": lambda d: cv_lasso(F, d, 4, alphas=[50.0]),
    "ridge": lambda d: cv_ridge(F, d, 4, alphas=8),
    "nested": lambda d: cv_lasso(F, d, 4, alphas=8, post=True).nested(3),
    "logit": lambda d: cv_logit(YES, d, 4),
    "logit loo": lambda d: cv_logit(YES, d.head(30), "loo"),
    "pairs": lambda d: cv_logit(YES, d, LeavePairOut(samples=20)),
    "separated": lambda d: cv_logit("yes ~ x1", d.assign(yes=d.x1 > 0), 3),
    "lasso logit": lambda d: cv_logit(YES, d, 3, penalty="lasso", alphas=4),
    "plug-in": lambda d: cv_lasso(F, d, 4, rule="plugin", absorb="year"),
    "subset": lambda d: cv_subset(F, d, 4, keep=["x2"]),
    "poisson": lambda d: cv_glm("w ~ x1 + offset(x2 / 9)", d, 3, family="poisson"),
    "forecasts": lambda d: compare(["y ~ x1", F], d, Rolling("year")),
    "compared": lambda d: compare(["y ~ x1", F, cv_ridge(F, d, alphas=4)], d, 4),
    "alone": lambda d: compare(["y ~ x1"], d),
    "classifiers": lambda d: compare({1: "yes ~ x1", 2: cv_logit(YES, d)}, d, 4),
}


def words(text):
    return " ".join(text.split())


def report_text(result):
    return words(to_text(view(result).report()))


def row(text, label):
    """The cells of the table row that starts with a label."""
    (line,) = (line for line in text.splitlines() if line.startswith(label + "  "))
    return [float(cell.replace(",", "")) for cell in line.removeprefix(label).split()]


def plotted(result, kind=None):
    return result.plot(kind, Figure().add_subplot())


@pytest.mark.parametrize("name", RESULTS)
def test_every_result_is_shown_without_a_warning(name, data):
    result = RESULTS[name](data)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        summary = result.summary()
        assert result.scheme in words(summary)
        assert result.scheme in result._repr_html_()
    assert repr(summary) == summary == pickle.loads(pickle.dumps(summary))
    assert len(summary.splitlines()) <= 30
    assert summary.isascii()
    assert max(map(len, summary.splitlines())) <= 80
    text = report_text(result)
    assert all(words(without_advice(note)) in text for note in result.notes)
    assert "nan" not in text.replace(",", " ").split()
    assert not re.search(r"\w\(\)|[a-z]{2}=|cv_[a-z]", text.partition("To reproduce")[0])


@pytest.mark.parametrize(
    "name", ["grouped", "rolling", "empty", "subset", "lasso logit", "classifiers", "forecasts"]
)
def test_every_kind_of_plot_has_labelled_axes(name, data):
    result = RESULTS[name](data)
    for kind in view(result).plots:
        ax = plotted(result, kind)
        assert ax.get_xlabel()
        assert ax.get_ylabel()


@pytest.mark.parametrize(
    ("name", "xlabel"),
    [
        ("ols", "Held-out prediction"),
        ("rolling", "year"),
        ("subset", "Number of terms"),
        ("ridge", "Penalty (alpha)"),
        ("logit", "False-positive rate"),
        ("logit loo", "Held-out probability"),
        ("alone", "MSE over the best model's"),
    ],
)
def test_default_plot(name, xlabel, data):
    assert plotted(RESULTS[name](data)).get_xlabel() == xlabel


def test_a_wrong_kind_lists_the_right_ones(data):
    with pytest.raises(RegcvError, match="no plot of kind 'roc'.*'predictions', 'ratio'"):
        cv_ols(F, data).plot("roc")


def test_ols_summary_has_the_numbers(data):
    data.loc[:2, "x1"] = np.nan
    result = cv_ols(F, data, seed=7)
    text, test, (low, high) = result.summary(), result.overfit_test(), result.conf_int()
    shown = [result.mse, result.rmse, result.r2, result.mae]
    assert row(text, "Validation") == pytest.approx(shown, abs=1e-3)
    assert row(text, "Training")[0] == pytest.approx(result.train_mse, abs=1e-3)
    assert row(text, "Baseline (mean)")[0] == pytest.approx(result.baseline_mse, abs=1e-3)
    facts = [
        "87 used, 3 dropped",
        "x1: 3",
        "10-fold, seed 7",
        f"{number(low**0.5)} to {number(high**0.5)}",
    ]
    assert all(words(part) in words(text) for part in [F, *facts, *test.verdict])


def test_tuned_error_is_called_optimistic_beside_the_nested_error(data):
    result = cv_lasso(F, data, 4, alphas=8, post=True)
    text, nested = result.summary(), result.nested()
    assert row(text, "Chosen model (optimistic)")[0] == pytest.approx(result.mse, abs=1e-3)
    assert row(text, "Nested validation")[0] == pytest.approx(nested.mse, abs=1e-3)
    assert words(text).partition("(*used) ")[2].startswith("Minimum* 1-SE rule AIC AICc BIC EBIC")
    expected = [result.at(rule).alpha for rule in ("min", "1se", "aic", "aicc", "bic", "ebic")]
    assert row(text, "Penalty")[:6] == pytest.approx(expected, rel=1e-3)
    assert f"median {nested.splits['alpha'].median():.3g}" in report_text(result)
    assert "No standard errors" in report_text(result)


def test_the_methods_describe_the_outer_origins_of_nested_validation(data):
    tuned = cv_ridge(F, data, Rolling("year", window=3), alphas=4)
    text = report_text(tuned.nested(Rolling("year", initial=6, horizon=2)))
    outer, inner = text.split("We took")
    assert "the latest 3 periods up to the origin predicted 1 period ahead" in inner
    assert "2 origins, a fit to all periods up to the origin predicted 2 periods ahead" in outer


def test_classifier_summary_names_the_positive_class(data):
    result = cv_logit(YES, data.assign(yes=np.where(data.yes, "won", "lost")), threshold=0.4)
    shown = [result.log_loss, result.error_rate, result.brier, result.auc]
    assert row(result.summary(), "Validation") == pytest.approx(shown, abs=1e-3)
    assert f"won, in {data.yes.sum()} rows" in result.summary()
    assert "above a probability of 0.4" in result.summary()


def test_notebook_display_does_not_run_nested_validation(data, monkeypatch):
    result = cv_lasso(F, data, alphas=5)
    monkeypatch.delattr(Validation, "nested")
    assert "nested() gives the error to quote" in result._repr_html_()


def test_summary_of_ols_imports_nothing_slow():
    code = (
        "import sys, regcv, numpy as np;"
        "x, y = np.random.default_rng(0).normal(size=(2, 40));"
        "regcv.cv_ols('y ~ x', {'x': x, 'y': y}).summary();"
        "assert not {'statsmodels', 'matplotlib', 'numba'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_notes_are_printed_and_not_raised_again(data):
    with pytest.warns(RegcvWarning, match="unseen"):
        result = cv_lasso("y ~ x1 + rare", data, alphas=5)
    with warnings.catch_warnings(record=True) as raised:
        warnings.simplefilter("always")
        assert words(result.summary()).count("unseen in training") == 1
    assert not raised


def test_a_missing_part_gives_its_reason(data, monkeypatch):
    assert "The overfitting test needs" in RESULTS["saturated"](data).summary()

    def refuse(*_):
        raise RegcvError("The rows are elsewhere.")

    monkeypatch.setattr(HeldOut, "table", property(refuse))
    monkeypatch.setattr(HeldOut, "worst", refuse)
    monkeypatch.setattr(sandwich, "coefficient_covariance", refuse)
    assert report_text(cv_ols(F, data)).count("The rows are elsewhere.") == 4


def test_the_worst_row_leads_its_table(data):
    data.loc[17, "y"] = 50
    result = cv_ols(F, data.set_axis([f"id{i}" for i in data.index]), weights="w")
    loss = data.w * (data.y - result.predictions.to_numpy()) ** 2
    first = report_text(result).partition("- id")[2].split()
    assert (first[0], first[3]) == ("17", f"{loss[17] / loss.sum():.1%}")


def test_the_diagram_shows_the_splits_that_were_used(data):
    roles = plotted(cv_ols(F, data, "fold"), "scheme").images[0].get_array()
    assert (roles == 1 + (data.fold.to_numpy() == np.arange(4)[:, None])).all()
    roles = plotted(cv_ols(F, data, Rolling("year", window=2)), "scheme").images[0].get_array()
    assert roles[0, ::10].tolist() == [0, 0, 1, 1, 2, 0, 0, 0, 0]


def test_awkward_names_stay_as_typed(data, tmp_path):
    from markdown_it import MarkdownIt

    result = compare(dict(zip(AWKWARD, [F] * 5, strict=True)), data)
    assert all(name in result.summary() for name in AWKWARD)
    markdown = result.report(tmp_path / "odd.md").read_text(encoding="utf-8")
    for page in (result._repr_html_(), MarkdownIt().enable("table").render(markdown)):
        assert "<b>" not in page
        assert all(f">{name}<" in page for name in ["&lt;b&gt;", "R&amp;D_5%", *AWKWARD[2:]])


def test_a_bad_path_is_refused_before_any_work(data, monkeypatch, tmp_path):
    result = cv_lasso(F, data, alphas=5)
    monkeypatch.delattr(Validation, "nested")
    with pytest.raises(RegcvError, match=".html, .md or .tex"):
        result.report(tmp_path / "report.docx")


def test_methods_never_print_values_given_row_by_row(data):
    result = cv_ols("y ~ x1", data, Rolling(data.year), absorb=data.g.to_numpy())
    text = " ".join(report_text(result).split())
    assert "Fixed effects of absorb were" in text
    assert "rolling-origin validation: at each" in text


def test_a_penalised_fit_says_where_to_find_a_summary(data):
    with pytest.raises(RegcvError, match="post=True"):
        cv_lasso("y ~ x1 + x2", data).fit.summary()
