"""The long tables of a report: the worst rows, and the coefficients."""

from __future__ import annotations

from collections.abc import Iterator

import pandas as pd

from regcv.formula.naming import counted
from regcv.report import Block, Paragraph, Tabular, number
from regcv.results.display.phrases import percent
from regcv.results.display.rows import WORST_ROWS
from regcv.results.display.subject import Subject
from regcv.results.display.view import Unavailable

_COEFFICIENTS = 60


def worst_rows(subject: Subject) -> Tabular:
    rows, classes = subject.rows.held_out, subject.run.data.classes
    worst = rows.iloc[rows["share"].reset_index(drop=True).nlargest(WORST_ROWS).index]
    table = pd.DataFrame(index=worst.index)
    if table.index.names == [None]:
        table = table.rename_axis("Row")
    if "group" in worst:
        table["Group"] = [str(group) for group in worst["group"]]
    if classes:
        table["Observed"] = [str(classes[int(y)]) for y in worst["observed"]]
    else:
        table["Observed"] = worst["observed"].to_numpy()
    table[f"Held-out {'probability' if classes else 'prediction'}"] = list(worst["predicted"])
    table["Share of the error"] = [percent(share) for share in worst["share"]]
    caption = (
        f"The {counted(len(worst), 'row')} with the most validation error, "
        f"{percent(worst['share'].sum())} of it in all"
    )
    return Tabular(table, caption)


def coefficients(subject: Subject) -> Iterator[Block]:
    robust, selects = subject.robust, subject.selects
    spread, several = subject.result.stability(), len(subject.run.splits) > 1
    columns = {"Estimate": ("estimate", number)}
    if isinstance(robust, Unavailable):
        errors = f"No standard errors or p-values are given. {robust.reason}"
    else:
        spread["se"], errors = robust[0], f"Standard errors are {robust[1]}."
        columns["Robust SE"] = ("se", number)
    if several:
        columns["SD over splits"] = ("sd", number)
        columns["Same sign"] = ("sign_agreement", _whole_percent)
        errors += " Training sets overlap, so the SD over splits is not a standard error."
    if several and selects:
        columns["Selected"] = ("selection_rate", _whole_percent)
    caption = "Fitted to all rows, in the data's units"
    if selects:
        kept = spread[spread["estimate"] != 0]
        spread = kept.sort_values("selection_rate", ascending=False, kind="stable")
        caption = "The non-zero ones, fitted to all rows, the most often selected first"
    # Each row has its own units, so the numbers do not share their decimals down a column.
    table = {h: spread[c].map(shown, na_action="ignore") for h, (c, shown) in columns.items()}
    yield Tabular(pd.DataFrame(table).rename_axis("Column"), caption, _COEFFICIENTS)
    yield Paragraph(errors)


def _whole_percent(x: float) -> str:
    return f"{x:.0%}"
