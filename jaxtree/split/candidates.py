"""Which splits of a node are tried, and in which order. Both engines try exactly these.

A bin is *occupied* if the node has rows in it; the missing bin is kept apart. A feature's method gives the left sides:

    ORDERED    each proper prefix of the occupied bins, ascending. The position is the last bin on the left.
    ONEHOT     each occupied bin alone, if there are two or more. The position is that bin.
    SUBSET     for each of the node's leading channels in turn, each proper prefix of the occupied bins sorted by that
               channel's share of their weight (ties by bin). The position is the last bin on the left. With three
               classes or more and at most EXHAUSTIVE_CATEGORIES bins, instead each non-empty set without the last bin.
               The position is then the set's bit mask, over the bins in ascending order.
    MULTIWAY   a single split with a branch for each occupied bin and for the missing one, if that makes two or more.

Where the node has missing values, each left side is tried with them on the right and then on the left, and last comes
the split of the missing values from the rest. C4.5 instead leaves them out of every side and of the total.

The leading channels are the node's ORDERINGS heaviest classes (of equals, the first), or only the heaviest if it has
two; in regression, the target. With two classes or a target, that order holds the best subset (Fisher 1958).
Several targets count as many classes, and their leading channels are their first ORDERINGS columns. Under absolute
error one target has one order, by mean rank.

**Many categories.** Among many subsets some gain by chance alone, so a SUBSET column with a `charge_rate` tries:

    1. the ORDERED sides of its codes, the missing values alone among them, which pay nothing and make an ordinal split;
    2. its SUBSET sides, whose gains are lowered by the `charge` of as many groups as it has occupied bins;
    3. if two or more bins have under RARE_ROWS rows, the same again with those pooled into one group, the last.

A side whose charge is positive must still gain more than zero.

**Cuts inside a bin.** In a column with steps (see data/steps.py) a position is a *code*: a bin and a step in it.

    Zoom       If the node's occupied bins span at most ZOOMED_BINS, the candidates are the prefixes of its codes.
    Refine     Otherwise they are those of its bins. If such a cut wins the node, after bin b and not of the missing
               values alone, it then moves to the best of the prefixes that end on a code in bin b or b + 1, but for
               the last code that the node has in b + 1. Missing values keep their side, the first cut within the
               tolerance wins, and the policy goes by the gain from before the move. Random cuts are not refined.
"""

from typing import Any

import numpy as np

from jaxtree.portable import maximum, portable

ORDERED, ONEHOT, SUBSET, MULTIWAY = range(4)
METHODS = {"onehot": ONEHOT, "subset": SUBSET, "multiway": MULTIWAY}

# The side of the missing values. MULTIWAY and C4.5 use the first two.
NONE_MISSING, MISSING_RIGHT, MISSING_LEFT, MISSING_ALONE = range(4)

EXHAUSTIVE_CATEGORIES = 10
ORDERINGS = 4
FREE_CATEGORIES = 16  # a column of up to so many pays no charge, and one of twice as many pays it in full
FULL_RATE = 2.0  # as a multiple of what chance gains on average; once that is too little under a bootstrap
RARE_ROWS = 10
ZOOMED_BINS = 4


def charge_rate(n_categories: np.ndarray) -> np.ndarray:
    """For a SUBSET column, unless `max_bins=None`. It rises gradually, so that no count of categories is a cliff."""
    return FULL_RATE * ((n_categories - FREE_CATEGORIES) / FREE_CATEGORIES).clip(0, 1)


@portable
def charge(rate: Any, n_groups: Any, chance: Any) -> Any:
    """`chance` is what one free parameter gains in this node on average; see split/objectives.py."""
    return rate * maximum(n_groups - 2, 0) * chance
