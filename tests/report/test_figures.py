import re
import threading
from concurrent.futures import ThreadPoolExecutor
from xml.etree import ElementTree

import matplotlib.figure
import numpy as np
import pandas as pd
import pytest
from statsmodels.stats.proportion import proportion_confint

from regcv.errors import RegcvError
from regcv.report import figures
from regcv.report.document import Document, Figure
from regcv.report.figures.style import short_names
from regcv.report.formats.images import SIZE, image
from regcv.report.formats.writing import write

# matplotlib 3.9 calls pyparsing by its old names.
pytestmark = pytest.mark.filterwarnings("error", r"ignore:'\w+' .*deprecated.* use '")

NAMES = ["<b>", "R&D_5%", "$x$", "_città", r"a\$b$", "收入"]
RATIOS = ["ratio", "ratio_low", "ratio_high"]
XY = ("x", "y")
X = np.linspace(0.2, 0.7, 6)


@pytest.fixture
def ax():
    return matplotlib.figure.Figure(SIZE, layout="constrained").add_subplot()


def svg_texts(plot):
    root = ElementTree.fromstring(image(Figure(plot, ""), "svg"))
    return {re.sub(r"^\d+  ", "", node.text or "") for node in root.iterfind(".//{*}text")}


@pytest.mark.parametrize(
    "plot",
    [
        lambda ax: figures.split_errors(ax, NAMES, X, X / 2),
        lambda ax: figures.coefficient_paths(ax, X, np.outer(X, X), NAMES, X[2], XY),
        lambda ax: figures.selection_rates(ax, NAMES, X),
        lambda ax: figures.intervals(ax, NAMES, np.c_[X, X - 0.3, X + 0.3], 0, "x", "y"),
        lambda ax: figures.complexity(ax, NAMES, [1, 2, 2, 2, 3, 4], X / 2, X),
        lambda ax: figures.accuracy_bubbles(ax, NAMES, X, X, X / 10),
        lambda ax: figures.confusion(ax, np.eye(6), NAMES),
    ],
)
def test_names_are_drawn_as_typed(plot):
    assert set(NAMES) <= svg_texts(plot)


@pytest.mark.parametrize(
    "plot",
    [
        lambda ax: figures.predictions(ax, np.arange(6000), np.ones(6000)),
        lambda ax: figures.predictions(ax, [1, 2], [np.nan, 1]),
        lambda ax: figures.split_errors(ax, [1], [0.0], [np.nan]),
        lambda ax: figures.split_errors(ax, pd.period_range("2020-01", periods=1, freq="M"), [1]),
        lambda ax: figures.split_errors(ax, pd.date_range("2020", periods=6, tz="UTC"), X),
        lambda ax: figures.split_errors(ax, [("a", i) for i in range(1500)], np.arange(1500)),
        lambda ax: figures.null_ratio(ax, X, 0.0, np.nan, 0.5),
        lambda ax: figures.cv_curve(ax, [1], [2], [np.nan], [0], {"a": 1}, (*XY, "z")),
        lambda ax: figures.cv_curve(
            ax, [9.0, 1, 0], [3, 2, 2.5], [0.1] * 3, [0, 1, 2], {}, (*XY, "z")
        ),
        lambda ax: figures.coefficient_paths(ax, [1], [[0, 0]], ["a", "b"], 1, XY),
        lambda ax: figures.coefficient_paths(ax, [1, 2], np.empty((2, 0)), [], 1, XY),
        lambda ax: figures.ratios(
            ax, pd.DataFrame([[1, np.nan, np.nan]], columns=RATIOS), "x", "y"
        ),
        lambda ax: figures.ratios(ax, pd.DataFrame([[1e9, 0, np.inf]], columns=RATIOS), "x", "y"),
        lambda ax: figures.split_diagram(ax, [[1, 2]], [1], [0, 1]),
        lambda ax: figures.calibration(ax, [0, 1, 1], [0.5] * 3, [1] * 3),
        lambda ax: figures.accuracy_bubbles(ax, "ab", [1, 1], [0, np.nan], [0, np.nan]),
    ],
)
def test_degenerate_input_still_gives_a_labelled_plot(plot, ax):
    assert figures.draw(plot, ax) is ax
    ax.figure.draw_without_rendering()
    assert ax.get_xlabel()
    assert ax.get_ylabel()


def test_calibration_matches_wilson_intervals_at_any_scale_of_weights(ax):
    y = np.r_[np.arange(20) < 3, np.arange(20) < 15]
    figures.calibration(ax, y, np.repeat([0.2, 0.7], 20), np.full(40, 9.0))
    np.testing.assert_allclose(ax.lines[0].get_xydata(), [[0.2, 0.15], [0.7, 0.75]])
    drawn = np.array(ax.collections[0].get_segments())[:, :, 1].T
    np.testing.assert_allclose(drawn, proportion_confint([3, 15], 20, method="wilson"), atol=1e-5)


def test_a_thinned_roc_curve_keeps_its_ends_and_area(ax):
    fpr = np.linspace(0, 1, 200_000)
    figures.roc(ax, fpr, np.sqrt(fpr), 2 / 3)
    x, y = ax.lines[0].get_data()
    assert (x[0], x[-1]) == (0, 1)
    assert len(x) < 5000
    assert np.trapezoid(y, x) == pytest.approx(2 / 3, abs=1e-5)


def test_one_bad_split_in_a_million_is_shown(ax):
    errors = np.ones(1_000_000)
    errors[123_456] = 50
    figures.split_errors(ax, np.arange(len(errors)), errors)
    assert [123_456, 50] in ax.lines[1].get_xydata().tolist()


def test_a_far_ratio_does_not_squeeze_its_null(ax):
    figures.null_ratio(ax, np.linspace(0.998, 0.999, 100), 0.2, 0.9985, 0.9986)
    assert ax.get_xlim()[0] > 0.99
    assert any("off the scale" in text.get_text() for text in ax.get_legend().get_texts())


def test_a_null_without_draws_is_refused(ax):
    with pytest.raises(RegcvError, match="no null distribution"):
        figures.null_ratio(ax, [np.nan], 0.1, np.nan, 0.5)


def test_tied_points_share_a_label_and_the_key_ranks_the_names(ax):
    figures.complexity(ax, ["a", "b", "c"], [3, 3, 5], [1] * 3, [2, 2, 1.5])
    assert [text.get_text() for text in ax.texts] == ["1", "2, 3", "1  c\n2  a\n3  b"]


def test_drawing_from_threads_leaves_the_settings_alone():
    first_began, second_began = threading.Event(), threading.Event()

    def first(ax):
        first_began.set()
        second_began.wait(0.2)

    def second(ax):  # it begins while the first is drawing, and ends after it
        second_began.set()
        earlier.result()

    with matplotlib.rc_context({"font.size": 17}), ThreadPoolExecutor(1) as pool:
        earlier = pool.submit(image, Figure(first, ""), "svg")
        first_began.wait()
        image(Figure(second, ""), "svg")
        assert matplotlib.rcParams["font.size"] == 17


def test_shortened_names_stay_distinct():
    names = short_names([f"{'a' * n}{i}{'b' * 40}" for n in (20, 40) for i in range(3)])
    assert len(set(names)) == 6
    assert max(map(len, names)) <= 32


def test_a_report_on_huge_input_is_small(tmp_path):
    rng = np.random.default_rng(0)
    y, noise = rng.normal(size=(2, 1_000_000))
    paths = np.outer(X, rng.normal(size=5000))
    plots = [
        lambda ax: figures.predictions(ax, y + noise, y),
        lambda ax: figures.split_errors(ax, np.arange(len(y)), noise**2),
        lambda ax: figures.coefficient_paths(ax, X, paths, range(5000), X[2], XY),
    ]
    document = Document("T", [Figure(plot, "") for plot in plots])
    assert write(document, tmp_path / "r.html").stat().st_size < 1_000_000


def test_draw_refuses_what_is_not_an_axes():
    with pytest.raises(RegcvError, match="one matplotlib Axes, not list"):
        figures.draw(print, [])
