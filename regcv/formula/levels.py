"""Checks that the levels of a factor or a key are what the user can have meant."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping
from typing import Any

from regcv.errors import RegcvError
from regcv.formula.naming import some
from regcv.formula.values import Levels, python_labels, without_unused

MAX_LEVELS = 200_000
_PLACEHOLDERS = frozenset(["", "?", ".", "-", "--", "—", "–", "n/a", "n.a.", "#n/a", "null"])
_INVISIBLE = " \0\ufeff\u200b"  # a NUL, a byte-order mark and a zero-width space, too
_WHOLE_NUMBER = re.compile(r"(-?\d{1,40})(\.0*)?")


def settle_levels(found: Levels) -> Levels:
    """Return the factor without its unused levels, after checking that it is a plausible factor.

    Too many levels are refused. So is text that is nearly unique to each row or has one level
    spelled in two ways, unless C() or a Categorical declares it to be a factor.
    """
    levels = without_unused(found)
    name, n, count = levels.name, len(levels.values), len(levels.labels)
    if not levels.declared and n >= 20 and count > 0.9 * n:
        raise RegcvError(
            f"{name} has {count:,} different values in {n:,} rows, so it identifies rows and "
            f"cannot predict new ones. Leave it out (y ~ . - {name}) or make it the index. For "
            f"effects of many levels use absorb=, or write C({name})."
        )
    if count > MAX_LEVELS:
        raise RegcvError(
            f"{name} has {count:,} levels, past the limit of {MAX_LEVELS:,} for a factor. Pass its "
            "column as absorb= to fit its effects without dummies, or leave it out if it only "
            "identifies rows."
        )
    if not levels.declared:
        refuse_two_spellings(levels, f"write C({name})")
    return levels


def refuse_two_spellings(levels: Levels, declare: str) -> None:
    """Refuse labels that differ only in spaces, in case, or as a number differs from its text.

    `declare` tells the user how to say that such labels really differ.
    """
    if not (alike := _spelled_alike(levels)):
        return
    name, (first, second, *_) = levels.name, alike
    if not isinstance(first, str) or not isinstance(second, str):
        how, remedy = "type", f"pd.to_numeric({name}) or {name}.astype(str)"
    elif first.split() == second.split():
        inside = "" if first.strip() == second.strip() else r'.str.split().str.join(" ")'
        how, remedy = "spaces", name + (inside or ".str.strip()")
    elif isinstance(_spelling(first), int):
        how, remedy = "how a number is written", f"pd.to_numeric({name})"
    elif first.strip().lower() == second.strip().lower():
        how, remedy = "case", f"{name}.str.strip().str.lower()"
    else:
        how, remedy = "a full stop or their encoding", f"{name}.replace({first!a}, {second!a})"
    raise RegcvError(
        f"{name} has values that differ only in {how} ({some(alike, 4)}), so one level would "
        f"count as two. Join them with {remedy}, or {declare} if they really differ."
    )


def refuse_respelled(new: Levels, known: Iterable[Any]) -> None:
    """Refuse a label in new rows that is a known label in another spelling, such as "7" for 7."""
    known = set(known)
    unknown = [label for label in python_labels(new.labels) if label not in known]
    if new.declared or not unknown:
        return
    spellings = {_spelling(label): label for label in known}
    for label in unknown:
        if _spelling(label) in spellings:
            raise RegcvError(
                f"{new.name} has {label!r} in the new rows, where the fitted data had "
                f"{spellings[_spelling(label)]!r}. Write it in the same way, or make the new "
                "column a Categorical if it really is another level."
            )


def level_notes(factors: Mapping[str, Levels]) -> Iterator[str]:
    """Notes on levels that are allowed but may be mistakes."""
    for code, levels in factors.items():
        labels = levels.labels.tolist()
        if len(labels) == 1:
            yield f"{code} has only the level {labels[0]!r} in the rows used."
        if not levels.declared:
            if blank := [x for x in labels if str(x).strip().casefold() in _PLACEHOLDERS]:
                yield f"{code} has {some(blank)} as a level. If that means missing, set it to NaN."
        # A Categorical may come from read_csv unchecked, whereas writing C() is deliberate.
        elif not code.startswith("C(") and (alike := _spelled_alike(levels)):
            yield f"{code} has separate levels that differ only in case or spaces: {some(alike)}."


def _spelled_alike(levels: Levels) -> list[Any]:
    """Return the labels that differ from another only in spelling, such as "a" and "A", grouped."""
    if levels.labels.dtype != object:
        return []
    labels = levels.labels.tolist()
    spellings = [_spelling(label) for label in labels]
    if len(set(spellings)) == len(labels):
        return []
    alike = defaultdict(list)
    for spelling, label in zip(spellings, labels, strict=True):
        alike[spelling].append(label)
    return [label for same in alike.values() if len(same) > 1 for label in same]


def _spelling(label: Hashable) -> Hashable:
    """A label's standard spelling: lower case, single spaces, no final full stop, and "7" as 7."""
    if not isinstance(label, str):
        return label
    text = label if label.isascii() else unicodedata.normalize("NFKC", label)
    text = " ".join(text.casefold().split()).strip(_INVISIBLE)
    text = text.removesuffix(".") or text
    if number := _WHOLE_NUMBER.fullmatch(text):
        return int(number[1])
    return {"true": True, "false": False}.get(text, text)
