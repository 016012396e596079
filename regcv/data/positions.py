"""Splits as the row positions that other libraries use."""

from regcv.arrays import Ints
from regcv.data.data import Data
from regcv.errors import RegcvError
from regcv.splits import Splits

MAX_POSITIONS = 200_000_000  # splits times rows, which is 1.6 GB


def positions_of_splits(data: Data, splits: Splits) -> list[tuple[Ints, Ints]]:
    """The training and validation positions of each split, in the frame as it was passed."""
    if len(splits) * max(data.n, 1000) > MAX_POSITIONS:
        raise RegcvError(
            f"Listing the rows of {len(splits):,} splits of {data.n:,} rows passes the limit of "
            f"{MAX_POSITIONS:,} positions. Use a scheme with fewer splits, such as cv=10."
        )
    rows, positions = data.design.rows, []
    for round_ in splits.rounds:
        members = data.membership(round_.cells)
        for split in round_:
            positions.append((rows[members.training(split)], rows[members.validation(split)[0]]))
    return positions
