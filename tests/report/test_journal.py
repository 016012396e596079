import numpy as np
import pandas as pd
import pytest

from regcv.errors import RegcvError
from regcv.report.document import Document
from regcv.report.formats.latex import to_latex_float
from regcv.report.formats.text import to_text
from regcv.report.journal import ModelColumn, journal_table


def column(name, rows, absorbed=()):
    frame = pd.DataFrame.from_dict(rows, orient="index", columns=["estimate", "se"])
    return ModelColumn(name, frame, absorbed, {"Observations": "4,360"})


MODELS = [
    column("Pooled", {"educ": (0.0994, 0.0046), "C(g)[T.b]": (-1234.56, 210.4)}),
    column("Within", {"educ": (np.nan, np.nan), "union": (0.08, 0.0231)}, ["nr"]),
]


def rows(**options):
    columns = journal_table(MODELS, **options).columns
    return [[cell.strip() for cell in row] for row in zip(*(c.cells for c in columns), strict=True)]


def test_models_are_columns_with_errors_in_brackets():
    assert to_text(Document("T", [journal_table(MODELS)])).splitlines()[2:] == [
        "                        Pooled   Within",
        "----------------  ------------  -------",
        "educ                   0.0994   omitted",
        "                      (0.0046)",
        "C(g)[T.b]         -1,235",
        "                    (210)",
        "union                            0.080",
        "                                (0.023)",
        "----------------  ------------  -------",
        "nr fixed effects            No      Yes",
        "Observations             4,360    4,360",
    ]


def test_rows_can_be_kept_renamed_and_rounded():
    found = rows(keep=["union", "C(g)"], rename={"union": "Union", "nr": "Person"}, digits=1)
    assert found[:5] == [
        ["Union", "", "0.1"],
        ["", "", "(0.0)"],
        ["C(g)[T.b]", "-1,234.6", ""],
        ["", "(210.4)", ""],
        ["Person fixed effects", "No", "Yes"],
    ]


def test_a_tiny_coefficient_keeps_its_digits():
    table = journal_table([column("A", {"x": (-3.21e-9, 4e-10), "z": (0.000456, np.nan)})])
    assert [cell.strip() for cell in table.columns[1].cells[:3]] == [
        "-3.21e-09",
        "(4.00e-10)",
        "0.00046",
    ]
    assert r"$-$3.21$\times 10^{-9}$" in to_latex_float(table)


def test_latex_has_a_caption_and_a_label():
    source = to_latex_float(journal_table(MODELS, caption="R&D, 5%"), "tab:r_d")
    assert "\\caption{R\\&D, 5\\%}\n\\label{tab:r_d}" in source
    assert r"\begin{tabular}{lcc}" in source
    assert r"educ & 0.0994 & omitted \\ & (0.0046) & \\" in " ".join(source.split())
    with pytest.raises(RegcvError, match="label must be"):
        to_latex_float(journal_table(MODELS), r"a}\input{b")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"keep": "edu"}, "keep has 'edu'"),
        ({"rename": {"edu": "E"}}, "rename has edu"),
        ({"rename": ["educ"]}, "must be a dict"),
        ({"digits": 1.5}, "digits must be"),
    ],
)
def test_a_bad_option_is_named(options, message):
    with pytest.raises(RegcvError, match=message):
        journal_table(MODELS, **options)
