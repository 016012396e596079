"""The regression table of a journal article.

Each model is a column. Each coefficient takes two rows: the estimate, and under it the standard
error in brackets. Rows of facts about the models follow, such as the number of observations.
"""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral

import pandas as pd

from regcv.errors import RegcvError
from regcv.formula.naming import listed
from regcv.report.document import Column, Table
from regcv.report.tables import aligned

_USUAL_DECIMALS = 3
_MOST_DECIMALS = 7  # beyond which scientific notation is easier to read


@dataclass(frozen=True, eq=False)
class ModelColumn:
    """What the table shows of one model.

    ``coefficients`` is indexed by name and has the columns ``estimate`` and ``se``. An estimate
    of NaN is printed as "omitted", and an ``se`` of NaN is left blank. ``absorbed`` names the
    model's fixed effects. ``facts`` maps the label of a row at the foot to this model's entry.
    """

    name: str
    coefficients: pd.DataFrame
    absorbed: Sequence[str]
    facts: Mapping[str, str]


def journal_table(
    models: Sequence[ModelColumn],
    *,
    caption: str = "",
    note: str = "",
    rename: Mapping[str, str] | None = None,
    keep: str | Sequence[str] | None = None,
    digits: int | None = None,
) -> Table:
    """Set ``models`` side by side. The options are those of a result's ``to_latex``."""
    names = list(dict.fromkeys(name for model in models for name in model.coefficients.index))
    factors = list(dict.fromkeys(factor for model in models for factor in model.absorbed))
    labels = list(dict.fromkeys(label for model in models for label in model.facts))
    shown = _new_names(rename, [*names, *factors, *(model.name for model in models), *labels])
    if digits is not None and not (isinstance(digits, Integral) and 0 <= digits <= 15):
        raise RegcvError(f"digits must be a whole number of decimals from 0 to 15, not {digits!r}.")

    by_model = [model.coefficients[["estimate", "se"]].T.to_dict("list") for model in models]
    rows = []
    for name in _kept(names, keep):
        estimates, errors = _coefficient_rows([found.get(name) for found in by_model], digits)
        rows.append([shown[name], *estimates])
        if any(errors):
            rows.append(["", *errors])
    foot = len(rows)
    for factor in factors:
        present = ["Yes" if factor in model.absorbed else "No" for model in models]
        rows.append([f"{shown[factor]} fixed effects", *present])
    rows += [[shown[label], *(model.facts.get(label, "") for model in models)] for label in labels]

    columns = [Column("", [row[0] for row in rows])]
    for j, model in enumerate(models, start=1):
        cells = [row[j] for row in rows]
        columns.append(Column(shown[model.name], aligned(cells[:foot]) + cells[foot:], True))
    return Table(columns, caption, note, rules=[foot] if foot else [], centred=True)


def _new_names(rename: Mapping[str, str] | None, names: list[str]) -> dict[str, str]:
    """Map each of ``names`` to what is printed for it."""
    if not isinstance(rename, Mapping | None):
        raise RegcvError(
            f'rename must be a dict such as {{"educ": "Education"}}, not {type(rename).__name__}.'
        )
    new = {str(old): str(name) for old, name in (rename or {}).items()}
    if unknown := [old for old in new if old not in names]:
        raise RegcvError(
            f"rename has {listed(unknown)}, which the table does not show. "
            f"Its names are {listed(dict.fromkeys(names), 30)}."
        )
    return {name: new.get(name, name) for name in names}


def _kept(names: list[str], keep: str | Sequence[str] | None) -> list[str]:
    """The coefficients that ``keep`` asks for, in its order. A term stands for all its columns."""
    if keep is None:
        return names
    if not pd.api.types.is_list_like(keep):
        keep = [str(keep)]
    kept = []
    for wanted in keep:
        if not (found := [name for name in names if wanted in (name, _term_of(name))]):
            raise RegcvError(
                f"keep has {wanted!r}, which is neither a coefficient nor a term. "
                f"The coefficients are {listed(names, 30)}."
            )
        kept += found
    return list(dict.fromkeys(kept))


def _term_of(column: str) -> str:
    """A column's name without its levels: ``C(g):x`` for ``C(g)[T.b]:x``."""
    return re.sub(r"\[[^\[\]]*\](?=:|$)", "", column)


def _coefficient_rows(
    pairs: Sequence[Sequence[float] | None], digits: int | None
) -> tuple[list[str], list[str]]:
    """One coefficient's estimates and errors, from each model's (estimate, se) or None."""
    form = _format([pair for pair in pairs if pair]) if digits is None else f"z,.{digits}f"
    estimates, errors = [], []
    for pair in pairs:
        estimate, se = pair or (None, math.nan)
        if estimate is None:
            estimates.append("")
        else:
            estimates.append("omitted" if math.isnan(estimate) else format(estimate, form))
        errors.append("" if math.isnan(se) else f"({se:{form}})")
    return estimates, errors


def _format(pairs: Sequence[Sequence[float]]) -> str:
    """The format for one coefficient in all models.

    It has three decimals as a rule, fewer for estimates of 100 or more, and as many as it takes
    to show two digits of each standard error, or of an estimate that has none.
    """
    sizes = [(abs(b), se if se > 1e-8 * abs(b) else abs(b)) for b, se in pairs if abs(b) > 0]
    powers = [[math.floor(math.log10(x)) for x in xs] for xs in sizes if math.isfinite(sum(xs))]
    largest = max((estimate for estimate, _ in powers), default=0)
    smallest = min((error for _, error in powers), default=0)
    decimals = max(_USUAL_DECIMALS if largest < 2 else 3 - largest, 1 - smallest, 0)
    return f"z,.{decimals}f" if decimals <= _MOST_DECIMALS and largest < 9 else ".2e"
