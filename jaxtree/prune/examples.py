"""The training rows as C4.5's pruning reads them, all in one process."""

from typing import NamedTuple

import numpy as np

from jaxtree.data.bins import Bins
from jaxtree.data.dataset import BinnedDataset
from jaxtree.data.matrices import DenseBins, PackedBins, split_codes
from jaxtree.data.steps import STEP_BITS
from jaxtree.data.tables import BLOCK_CELLS
from jaxtree.kernels.interface import Sample
from jaxtree.prune.draft import ENTRY, DraftRows
from jaxtree.runtime.memory import frozen
from jaxtree.runtime.processes import Processes


class BinnedExamples(NamedTuple):
    features: np.ndarray  # ascending: those of the dataset that `bins` and `packed` hold
    bins: Bins
    packed: PackedBins
    labels: np.ndarray
    sample: Sample
    has_missing: np.ndarray  # bool, for each of `features`: whether the tree tests it and some row lacks it

    @classmethod
    def of(cls, data: BinnedDataset, sample: Sample, tested: np.ndarray) -> "BinnedExamples":
        """Of several processes the first gets every row, with only the `tested` features, and the others none."""
        features = np.arange(len(data.schema))
        has_missing = data.has_missing & np.isin(features, tested)
        own = cls(features, data.bins, data.packed, data.target.labels.codes, sample, has_missing)
        return own if data.processes.count == 1 else own._collected(tested, data.processes)

    @property
    def missing_code(self) -> np.ndarray:
        """Of each feature."""
        return self.bins.missing << (STEP_BITS * self.bins.has_steps)

    def rows(self) -> DraftRows:
        """Made anew for each tour, which rearranges them."""
        rows = self.sample.row_indices(len(self.labels))
        entries = np.empty(len(rows), ENTRY)
        entries["row"] = rows
        entries["label"] = self.labels[rows]
        entries["has_missing"] = self._incomplete(rows)
        entries["weight"] = 1 if self.sample.weights is None else self.sample.weights
        packed = PackedBins(*map(frozen, self.packed))
        facts = map(frozen, (self.bins.start, self.bins.has_steps, self.missing_code))
        return DraftRows(entries, np.empty_like(entries), np.empty(len(rows), np.int32), packed, *facts)

    def _incomplete(self, rows: np.ndarray) -> np.ndarray:
        features = np.flatnonzero(self.has_missing)
        if not len(features):
            return np.zeros(len(rows), bool)
        missing = self.missing_code[features, None]
        blocks = _blocks(rows, len(features))
        return np.concatenate([(self.packed.codes(self.bins, block, features) == missing).any(0) for block in blocks])

    def _collected(self, tested: np.ndarray, processes: Processes) -> "BinnedExamples":
        rows = self.sample.row_indices(len(self.labels))
        bins = self.bins.take(tested)

        def dense(block: np.ndarray) -> DenseBins:
            found, step = split_codes(self.packed.codes(self.bins, block, tested).T, bins.has_steps)
            narrow = found[:, bins.narrow].astype(np.uint8)
            return DenseBins(narrow, found[:, bins.wide], step[:, bins.stepped].astype(np.uint8))

        matrices = map(np.concatenate, zip(*map(dense, _blocks(rows, len(tested))), strict=True))
        packed = PackedBins.of(DenseBins(*map(processes.collect, matrices)), bins)
        labels = processes.collect(self.labels[rows])
        weights = self.sample.weights
        sample = Sample.of(processes.collect(np.ones(len(rows)) if weights is None else weights))
        return BinnedExamples(tested, bins, packed, labels, sample, self.has_missing[tested])


def _blocks(rows: np.ndarray, n_features: int) -> list[np.ndarray]:
    return np.array_split(rows, len(rows) * n_features // BLOCK_CELLS + 1)
