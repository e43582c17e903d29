"""Binned rows as a table that trees can route."""

import numpy as np

from jaxtree.data.bins import Bins
from jaxtree.data.matrices import PackedBins
from jaxtree.data.steps import LAST_STEP, STEP_BITS
from jaxtree.data.tables import EVERY, Rows, Table


class BinnedRows(Table):
    """Each cell is the highest value of its bin or step. A tree of these bins routes that as it would the raw one."""

    def __init__(self, packed: PackedBins, bins: Bins, rows: np.ndarray, features: np.ndarray) -> None:
        self.bins = bins
        self._packed = packed
        self._rows = rows
        self._features = features
        self.shape = (len(rows), len(features))

    def in_codes(self, features: np.ndarray) -> Table:
        """Only these columns. One with steps has its codes in place of values, which is several times as quick."""
        return _CodedRows(self._packed, self.bins, self._rows, self._features[features])

    def read(self, rows: Rows, columns: slice = EVERY) -> np.ndarray:
        features = self._features[columns]
        codes = self._packed.codes(self.bins, self._rows[rows], features)
        has_steps = self.bins.has_steps[features]
        if has_steps.all():
            return self._of_steps(codes, features).T
        if not has_steps.any():
            return self._of_bins(codes, features).T
        values = np.empty(codes.shape)
        values[has_steps] = self._of_steps(codes[has_steps], features[has_steps])
        values[~has_steps] = self._of_bins(codes[~has_steps], features[~has_steps])
        return values.T

    def _of_bins(self, found: np.ndarray, features: np.ndarray) -> np.ndarray:
        return self.bins.upper.take(found + self.bins.start[features, None])

    def _of_steps(self, codes: np.ndarray, features: np.ndarray) -> np.ndarray:
        at = (codes >> STEP_BITS) + self.bins.start[features, None]
        with np.errstate(over="ignore"):
            return self.bins.steps.edge(self.bins.upper, at, codes & LAST_STEP)


class _CodedRows(BinnedRows):
    def _of_steps(self, codes: np.ndarray, features: np.ndarray) -> np.ndarray:
        values = codes.astype(np.float32)
        values[codes == (self.bins.missing[features, None] << STEP_BITS).astype(codes.dtype)] = np.nan
        return values
