import subprocess
import sys

import numpy as np
import pandas as pd

from regcv.report.document import Bullets, Document, Facts, Figure, Heading, Paragraph
from regcv.report.formats.text import to_text
from regcv.report.tables import from_frame


def table_lines(frame, **options):
    return to_text(Document("T", [from_frame(frame, **options)])).splitlines()[2:]


def test_layout():
    elements = [
        Paragraph("It holds.", lead=True),
        Facts([("Rows", "51"), ("Formula", "y ~ x")]),
        Figure(lambda ax: 1 / 0, "never drawn"),
        Heading("Notes"),
        Bullets(["one\ntwo"]),
    ]
    assert to_text(Document("Title", elements)) == (
        f"Title\n{'=' * 80}\nIt holds.\n\nRows     51\nFormula  y ~ x\n\n"
        "Notes\n-----\n\n- one\n  two"
    )


def test_points_line_up_and_missing_values_are_blank():
    frame = pd.DataFrame(
        {
            "b": [1234.5678, 0.012341, np.nan],
            "n": pd.array([12000, None, 3], "Int64"),
            "kept": [True, False, True],
        },
        index=pd.Index([1999, 2000, 2001], name="year"),
    )
    assert table_lines(frame) == [
        "year            b       n  kept",
        "----  -----------  ------  ----",
        "1999  1,235        12,000  yes",
        "2000      0.01234          no",
        "2001                    3  yes",
    ]


def test_rows_left_out_are_counted():
    frame = pd.DataFrame({"x": range(2030)})
    assert table_lines(frame)[-1] == "2,000 more rows not shown."
    assert len(table_lines(frame, max_rows=None)) == 2 + 2030
    assert len(table_lines(frame.iloc[:0])) == 2


def test_dates_and_several_index_levels():
    index = pd.MultiIndex.from_tuples([("a", pd.Timestamp("2020-01-31"))], names=["firm", "day"])
    assert table_lines(pd.DataFrame({"x": [1]}, index))[::2] == [
        "firm, day      x",
        "a, 2020-01-31  1",
    ]


def test_a_wide_table_fits_and_loses_nothing():
    frame = pd.DataFrame([range(100, 140)], ["z" * 150], [f"column {j}" for j in range(40)])
    lines = table_lines(frame)
    assert max(map(len, lines)) <= 80
    assert {str(x) for x in range(100, 140)} <= set(" ".join(lines).split())


def test_no_name_is_broken_across_lines():
    names = ["C(region, Treatment('North East'))[T.New York]", "I(np.log(age + 1) ** 2)", "a_b-c"]
    for shift in range(0, 80, 7):
        text = to_text(Document("T", [Paragraph(" ".join(["x" * shift, *names * 3]))]))
        assert [text.count(name) for name in names] == [3, 3, 3]
    lines = table_lines(pd.DataFrame(1234.5, names, [f"column {j}" for j in range(9)]))
    assert max(map(len, lines)) <= 80
    assert all(line.startswith((*names, " ", "-")) for line in lines if line)


def test_a_formula_without_spaces_breaks_between_terms():
    terms = [f"variable{j}" for j in range(30)]
    text = to_text(Document("T", [Paragraph("y~" + "+".join(terms))]))
    assert all(line.endswith("+") for line in text.splitlines()[2:-1])


def test_wide_characters_count_twice():
    assert to_text(Document("T", [Paragraph("收" * 50)])).splitlines()[2:] == ["收" * 40, "收" * 10]


def test_nothing_heavy_is_imported():
    code = (
        "import sys, regcv.report, regcv.report.figures;"
        "print({'matplotlib', 'scipy', 'jinja2'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
