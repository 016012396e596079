"""What a careful reader must know about the splits, in sentences that are raised as warnings.

A note says what happened first. Advice on what to pass follows in sentences of its own, which a
report for a referee leaves out.
"""

from collections import defaultdict
from collections.abc import Iterator

from regcv.data.data import Data
from regcv.formula.naming import counted, listed
from regcv.validate.scores import Scores, Status
from regcv.validate.unseen import period_factors


def split_notes(data: Data, scores: Scores) -> Iterator[str]:
    """On exact fits, unseen levels, aliased columns and separation."""
    unseen: dict[str, dict[object, int]] = defaultdict(dict)
    aliased = []
    for (status, name, level), rows in scores.events.items():
        if status == Status.UNSEEN_LEVEL:
            unseen[name][level] = rows
        else:
            aliased.append(name)

    def splits(status: Status) -> tuple[str, int]:
        affected = (scores.status & status) > 0
        rows = int(scores.test_rows[affected].sum())
        return f"{affected.sum():,} of {counted(len(scores), 'training set')}", rows

    if scores.test_loss.sum(axis=0).min() < 1e-20 * scores.baseline_loss.sum():
        yield (
            "The held-out predictions are exact. Unless the data were made so, the regressors "
            "give the response away, and the error says nothing about new data."
        )
    for name, levels in unseen.items():
        yield from _unseen(data, name, levels, int(scores.test_rows.sum()))
    if aliased:
        where, rows = splits(Status.ALIASED)
        yield (
            f"Constant or aliased in {where}, and left out of those fits: {listed(aliased)}. "
            f"Those fits predict {counted(rows, 'validation row')}."
        )
    if (scores.status & Status.SEPARATED).any():
        yield (
            f"Separation in {splits(Status.SEPARATED)[0]}: some responses are predicted perfectly, "
            "as when a level has only zeros, so the likelihood has no maximum. Those fits use "
            "Firth's method (the Jeffreys prior), which keeps them finite."
        )


def _unseen(data: Data, name: str, levels: dict[object, int], validated: int) -> Iterator[str]:
    rows, absorbed = sum(levels.values()), [key.name for key in data.absorber.keys]
    if name in period_factors(data) or name in data.absorber.periods:
        yield f"Each forecast carries forward the effect of {name} from its last training period."
    elif name in absorbed and rows == validated:
        yield from data.absorber.all_unseen_note(name)
    else:
        yield (
            f"{counted(rows, 'validation row')} had a level of {name} unseen in training "
            f"({listed(levels)}), and got the average prediction over the seen levels."
        )
