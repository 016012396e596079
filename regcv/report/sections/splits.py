"""Which rows the splits use, and where the error lies among splits, groups and rows."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

import pandas as pd

from regcv.formula.naming import counted
from regcv.report import figures
from regcv.report.document import Element, Figure, Heading, Table
from regcv.report.phrases import capital, label, percent
from regcv.report.sections.section import Section
from regcv.report.tables import from_frame
from regcv.report.view import Plots, drawn, or_reason


class ErrorBySplit(Section):
    def details(self) -> Iterator[Element]:
        yield Heading("Where the error lies")
        yield from drawn(self.plots(), "splits")
        if self.subject.run.splits.label in ("split", "fold", "origin"):  # else a split is a group
            yield from drawn(self.plots(), "groups")
        yield or_reason("table of rows", self.worst_rows)

    def plots(self) -> Plots:
        groups: Plots = {"groups": self._by_group} if "groups" in self.subject.data.keys else {}
        return {"splits": self._by_split} | groups

    def worst_rows(self) -> Table:
        worst, classes = self.subject.rows.worst(), self.subject.data.classes
        table = pd.DataFrame(index=worst.index)
        if table.index.names == [None]:
            table = table.rename_axis("Row")
        if "group" in worst:
            table["Group"] = [label(group) for group in worst["group"]]
        table["Observed"] = [label(classes[int(y)]) if classes else y for y in worst["observed"]]
        table["Held-out prediction"] = list(worst["predicted"])
        table["Share of the error"] = [percent(share) for share in worst["share"]]
        caption = (
            f"The {counted(len(worst), 'row')} with the most validation error, "
            f"{percent(worst['share'].sum())} of it in all"
        )
        return from_frame(table, caption)

    def _by_split(self) -> Figure:
        subject = self.subject
        table, splits = subject.result.splits, subject.run.splits
        rolling, named = splits.kind == "rolling", splits.grouped and splits.label != "split"
        draw = partial(
            figures.split_errors,
            labels=table.index,
            validation=table[f"validation_{subject.loss_name}"],
            training=table[f"train_{subject.loss_name}"],
            by=splits.label if named else capital(splits.label),
            measure=capital(subject.loss_label),
            connect=rolling,
        )
        where = "at each origin, the last period of its training set" if rolling else "by split"
        return Figure(draw, f"Validation and training error {where}.")

    def _by_group(self) -> Figure:
        subject = self.subject
        errors = subject.rows.mean_by("groups", lambda run: run.losses).sort_values(ascending=False)
        draw = partial(
            figures.split_errors,
            labels=[label(group) for group in errors.index],
            validation=errors,
            by=str(errors.index.name),
            measure=capital(subject.loss_label),
        )
        caption = f"Validation error in each group of {errors.index.name}, the largest first."
        return Figure(draw, caption)


class Scheme(Section):
    """The diagram of the splits."""

    def details(self) -> Iterator[Element]:
        yield Heading("Splits")
        yield from drawn(self.plots(), "scheme")

    def plots(self) -> Plots:
        return {"scheme": self._figure}

    def _figure(self) -> Figure:
        roles, run = self.subject.rows.roles(), self.subject.run
        counts = [(roles.splits, len(run.splits), "splits"), (roles.rows, run.data.n, "rows")]
        shown = [f"{len(some):,} of the {n:,} {noun}" for some, n, noun in counts if len(some) < n]
        draw = partial(
            figures.split_diagram,
            roles=roles.matrix,
            splits=roles.splits,
            rows=roles.rows,
            xlabel="Row" if roles.sorted_by is None else f"Row, in order of {roles.sorted_by}",
        )
        some = f", for {' and '.join(shown)}" if shown else ""
        return Figure(draw, f"The rows that each split trains and validates on{some}.")
