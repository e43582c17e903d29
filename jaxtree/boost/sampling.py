"""Which rows are held out, and which each round sees. Both depend only on the seed and on the rows' positions."""

import numpy as np

from jaxtree.boost.passes import fill_drawn
from jaxtree.hashing import hash_limit, sample_rows
from jaxtree.runtime.processes import Processes


def spread_sample(
    counts: np.ndarray, labels: np.ndarray | None, size: int, seed: int, processes: Processes
) -> np.ndarray:
    """Of the rows that count, this process's part of `size` in all, ascending.

    They are spread evenly over the table, and over each class. A class's first row is never among them.
    """
    rows = np.flatnonzero(counts)
    own, n_rows = processes.span(len(rows))
    if labels is None:
        chosen = sample_rows(n_rows, size, seed)
    else:
        labels = processes.join(labels[rows])
        order = labels.argsort(kind="stable")
        pool = order[1:][np.diff(labels[order]) == 0]
        chosen = np.sort(pool[sample_rows(len(pool), min(size, len(pool)), seed)]) if len(pool) else pool
    return rows[chosen[(chosen >= own.start) & (chosen < own.stop)] - own.start]


def draw(share: float, seed: int, own: slice) -> np.ndarray:
    """bool [this process's rows]: each is drawn with this probability, which is below 1."""
    is_drawn = np.empty(own.stop - own.start, bool)
    fill_drawn(np.uint64(seed), own.start, hash_limit(share), is_drawn)
    return is_drawn
