"""Whether a factor's levels, on the rows used, are what the user can have meant."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping

from regcv.errors import RegcvError
from regcv.formula.naming import some
from regcv.formula.values import Levels, without_unused

MAX_LEVELS = 5_000
_PLACEHOLDERS = frozenset(["", "?", ".", "-", "--", "—", "–", "n/a", "n.a.", "#n/a", "null"])


def settle_levels(found: Levels) -> Levels:
    """The levels that occur. Text that nobody declared to be a factor has to look like one."""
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
    if not levels.declared and (twins := _twins(levels, str.strip)):
        raise RegcvError(
            f"{name} has values that differ only in spaces ({some(twins)}). Join them with "
            f"{name}.str.strip(), or write C({name}) to keep them apart."
        )
    return levels


def level_notes(factors: Mapping[str, Levels]) -> Iterator[str]:
    for code, levels in factors.items():
        labels = levels.labels.tolist()
        if len(labels) == 1:
            yield f"{code} has only the level {labels[0]!r} in the rows used."
        if twins := _twins(levels, _loosely):
            yield f"{code} has separate levels that differ only in case or spaces: {some(twins)}."
        blank = [x for x in labels if isinstance(x, str) and _loosely(x) in _PLACEHOLDERS]
        if blank and not levels.declared:
            yield f"{code} has {some(blank)} as a level. If that means missing, set it to NaN."


def _twins(levels: Levels, simplify: Callable[[str], str]) -> list[str]:
    spellings = defaultdict(list)
    for label in levels.labels.tolist():
        if isinstance(label, str):
            spellings[simplify(label)].append(label)
    return [label for same in spellings.values() if len(same) > 1 for label in same]


def _loosely(label: str) -> str:
    # The case of a code of one or two letters usually has a meaning.
    label = label.strip()
    return label.casefold() if len(label) > 2 else label
