"""Which splits of a node are tried, in which order, and how one is named. Both kernels list exactly these.

A feature's *cells* are the bins that the node has rows in, the missing bin apart. Its method gives the left sides:

    ORDERED    each proper prefix of the cells, ascending. The position is the last bin on the left.
    ONEHOT     each cell alone, if there are two or more. The position is its bin.
    SUBSET     for each of the node's leading channels in turn, each proper prefix of the cells sorted by that channel's
               share of their weight (ties by bin). The position is the last bin on the left. With three classes or
               more and at most EXHAUSTIVE_LEVELS cells, instead each non-empty set without the last cell. The position
               is then the set's bit mask, over the cells in ascending order.
    MULTIWAY   a single split with a branch for each cell and for the missing bin, if that makes two or more.

Where the node has missing values, each left side is tried with them on the right and then on the left, and last comes
the split of the missing values from the rest. C4.5 instead leaves them out of every side and of the total.

In a guarded column, the cells of fewer than RARE_ROWS rows first merge into one, whose bin is one past the missing bin.
"""

from typing import Any

import numpy as np

ORDERED, ONEHOT, SUBSET, MULTIWAY = range(4)
METHODS = {"onehot": ONEHOT, "subset": SUBSET, "multiway": MULTIWAY}

EXHAUSTIVE_LEVELS = 10
ORDERINGS = 4  # with more classes than this, levels are sorted by the heaviest only
GUARDED_LEVELS = 255  # a subset column with more levels is guarded
RARE_ROWS = 10

# A candidate's name is its *cut*, one int64: the feature, the position, the ordering, and the side of missing values.
SIDE_BITS, ORDERING_BITS, POSITION_BITS = 2, 2, 32
ORDERING_SHIFT = SIDE_BITS
POSITION_SHIFT = ORDERING_SHIFT + ORDERING_BITS
FEATURE_SHIFT = POSITION_SHIFT + POSITION_BITS
NONE_MISSING, MISSING_RIGHT, MISSING_LEFT, MISSING_ALONE = range(4)  # MULTIWAY and C4.5 use the first two


def pack(feature: Any, position: Any, ordering: Any, side: Any) -> Any:
    return feature << FEATURE_SHIFT | position << POSITION_SHIFT | ordering << ORDERING_SHIFT | side


def unpack(cut: Any) -> tuple[Any, Any, Any, Any]:
    """The feature, position, ordering and side of a cut."""
    return (
        cut >> FEATURE_SHIFT,
        cut >> POSITION_SHIFT & (1 << POSITION_BITS) - 1,
        cut >> ORDERING_SHIFT & (1 << ORDERING_BITS) - 1,
        cut & (1 << SIDE_BITS) - 1,
    )


def leading_channels(sums: np.ndarray, n_classes: int) -> np.ndarray:
    """[nodes, ORDERINGS]: the channels that each node sorts levels by, then -1. `n_classes` is 0 for regression.

    For regression or two classes one ordering holds the best subset (Fisher 1958; Breiman et al. 1984).
    """
    leading = np.full((len(sums), ORDERINGS), -1, np.int64)
    if not n_classes:
        leading[:, 0] = 1
        return leading
    heaviest = np.argsort(-sums[:, :n_classes], axis=1, kind="stable")[:, :ORDERINGS]
    leading[:, : heaviest.shape[1]] = np.where(np.take_along_axis(sums, heaviest, axis=1) > 0, heaviest, -1)
    leading[leading[:, 2] < 0, 1] = -1
    return leading
