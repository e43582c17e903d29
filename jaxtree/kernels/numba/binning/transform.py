"""New rows into the bins that another table was given."""

import numpy as np

from jaxtree.data.bins import Bins
from jaxtree.data.matrices import DenseBins
from jaxtree.data.schema import UNSEEN
from jaxtree.data.tables import EVERY, Rows, Table
from jaxtree.kernels.binning import BinningPlan, fill
from jaxtree.kernels.numba.binning.binner import NumbaBinner
from jaxtree.runtime.threads import Workers


def transform(table: Table, bins: Bins, has_categories: np.ndarray, workers: Workers) -> DenseBins:
    """Without steps. A value above every edge takes the last bin, and an unseen category the missing one."""
    by_edges = Bins(bins.upper, bins.start, np.zeros(len(bins.lossless), bool))
    binner = NumbaBinner(BinningPlan(by_edges, len(table), workers))
    fill(_UnseenAsMissing(table, has_categories) if has_categories.any() else table, binner, workers)
    return binner.finished().dense(by_edges)


class _UnseenAsMissing(Table):
    def __init__(self, table: Table, has_categories: np.ndarray) -> None:
        self._table = table
        self._has_categories = has_categories
        self.shape = table.shape

    def read(self, rows: Rows, columns: slice = EVERY) -> np.ndarray:
        block = self._table.read(rows, columns)
        return np.where((block == UNSEEN) & self._has_categories[columns], np.nan, block)
