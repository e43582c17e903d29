"""The training rows as C4.5's pruning reads them, all in one process."""

from typing import NamedTuple

import numpy as np

from jaxtree.data.bins import Bins
from jaxtree.data.dataset import BinnedDataset
from jaxtree.kernels.interface import Sample
from jaxtree.prune.draft import ENTRY, Rows
from jaxtree.runtime.memory import frozen
from jaxtree.runtime.processes import Processes


class Examples(NamedTuple):
    features: np.ndarray  # ascending: those of the dataset that `bins` and the matrices hold
    bins: Bins
    narrow: np.ndarray
    wide: np.ndarray
    labels: np.ndarray
    sample: Sample
    has_gaps: np.ndarray  # bool, for each of `features`: whether the tree tests it and some row lacks it

    @classmethod
    def of(cls, data: BinnedDataset, sample: Sample, tested: np.ndarray) -> "Examples":
        """Of several processes the first gets every row, with only the `tested` features, and the others none."""
        features = np.arange(len(data.schema))
        narrow, wide = np.ascontiguousarray(data.dense.narrow), np.ascontiguousarray(data.dense.wide)
        has_gaps = data.has_missing & np.isin(features, tested)
        own = cls(features, data.bins, narrow, wide, data.target.labels.codes, sample, has_gaps)
        return own if data.processes.count == 1 else own._collected(tested, data.processes)

    def rows(self) -> Rows:
        """Made anew for each tour, which rearranges them."""
        rows, weights = self.sample.row_indices(len(self.labels)), self.sample.weights
        entries = np.empty(len(rows), ENTRY)
        entries["row"], entries["label"], entries["has_gap"] = rows, self.labels[rows], self._incomplete()[rows]
        entries["weight"] = 1 if weights is None else weights
        read = map(frozen, (self.narrow, self.wide, self.bins.upper))
        return Rows(entries, np.empty_like(entries), np.empty(len(rows), np.int32), *read)

    def _incomplete(self) -> np.ndarray:
        found = np.zeros(len(self.labels), bool)
        for matrix, held in (self.narrow, self.bins.narrow), (self.wide, self.bins.wide):
            if self.has_gaps[held].any():
                found |= ((matrix == self.bins.missing[held].astype(matrix.dtype)) & self.has_gaps[held]).any(1)
        return found

    def _collected(self, tested: np.ndarray, processes: Processes) -> "Examples":
        rows, weights = self.sample.row_indices(len(self.labels)), self.sample.weights
        narrow = processes.collect(self.narrow[np.ix_(rows, np.isin(self.bins.narrow, tested))])
        wide = processes.collect(self.wide[np.ix_(rows, np.isin(self.bins.wide, tested))])
        labels = processes.collect(self.labels[rows])
        sample = Sample.of(processes.collect(np.ones(len(rows)) if weights is None else weights))
        return Examples(tested, self.bins.take(tested), narrow, wide, labels, sample, self.has_gaps[tested])
