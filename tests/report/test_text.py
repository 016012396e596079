import subprocess
import sys

import numpy as np
import pandas as pd

from regcv.report import Bullets, Document, Facts, Figure, Heading, Paragraph, Tabular, to_text


def table_lines(frame, **options):
    return to_text(Document("T", [Tabular(frame, **options)])).splitlines()[3:]


def test_layout():
    blocks = [
        Paragraph("It holds.", lead=True),
        Facts([("Rows", "51"), ("Formula", "y ~ x")]),
        Figure(lambda ax: 1 / 0, "never drawn"),
        Heading("Notes"),
        Bullets(["one\ntwo"]),
    ]
    assert to_text(Document("Title", blocks)) == (
        f"Title\n{'=' * 80}\n\n| It holds.\n\nRows     51\nFormula  y ~ x\n\n"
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


def test_wide_characters_count_twice():
    assert to_text(Document("T", [Paragraph("收" * 50)])).splitlines()[3:] == ["收" * 40, "收" * 10]


def test_nothing_heavy_is_imported():
    code = (
        "import sys, regcv.report, regcv.report.figures;"
        "print({'matplotlib', 'scipy', 'jinja2'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
