"""A bootstrap sample as one whole weight a row, drawn again from its seed whenever it is needed."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from jaxtree.data.dataset import BinnedDataset
from jaxtree.data.tables import EVERY
from jaxtree.hashing import mix
from jaxtree.kernels.numba.traverse import descend
from jaxtree.predict import focused
from jaxtree.runtime.threads import Workers
from jaxtree.tree import Tree

MASKS_AT_ONCE = 16


class Bootstrap:
    """`n_draws` rows with replacement, each as likely as it is heavy. Only the `own` rows are this process's."""

    def __init__(self, n_rows: int, n_draws: int, weights: np.ndarray | None, own: slice = EVERY) -> None:
        self._n_rows = n_rows
        self._draws = np.arange(n_draws, dtype=np.uint64)
        self._own = own
        self._ends = None if weights is None or weights.min() == weights.max() else weights.cumsum()

    def counts(self, seed: int) -> np.ndarray:
        """How often each of this process's rows is drawn."""
        bits = mix(2**64 - 1 - seed, self._draws)
        if self._ends is None:
            return np.bincount((bits % np.uint64(self._n_rows)).view(np.int64), minlength=self._n_rows)[self._own]
        bits.sort()  # which makes the search one pass
        points = (bits >> 12) * 2.0**-52 * self._ends[-1]
        return np.bincount(self._ends.searchsorted(points, side="right"), minlength=self._n_rows)[self._own]


def out_of_bag(
    trees: Sequence[Tree], seeds: Sequence[int], bootstrap: Bootstrap, data: BinnedDataset, workers: Workers
) -> np.ndarray:
    """[rows, outputs]: the mean output of the trees that never drew each row; NaN if all did."""
    trees, table = focused(trees, data.as_table(np.arange(len(data))))
    totals = np.zeros((len(data), trees[0].output.shape[1]))
    votes = np.zeros((len(data), 1))

    def add(rows: slice, members: Sequence[Tree], left_out: list[np.ndarray]) -> None:
        block = table.read(rows)
        for tree, is_out in zip(members, left_out, strict=True):
            chosen = np.flatnonzero(is_out[rows])
            totals[rows][chosen] += tree.output[descend(tree, block, chosen)]
            votes[rows][chosen] += 1

    for first in range(0, len(trees), MASKS_AT_ONCE):
        batch = slice(first, first + MASKS_AT_ONCE)
        left_out = workers.map(lambda seed: bootstrap.counts(seed) == 0, seeds[batch])
        workers.map(partial(add, members=trees[batch], left_out=left_out), table.blocks())
    return totals / np.where(votes > 0, votes, np.nan)
