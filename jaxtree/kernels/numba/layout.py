"""A dataset's bins as the struct that compiled code reads."""

from typing import Any

import numpy as np

from jaxtree.data.bins import Bins
from jaxtree.data.matrices import NARROW, SPARSE, WIDE, PackedBins
from jaxtree.kernels.numba import state


class Holder:
    """Keeps alive the arrays whose addresses are in some structs."""

    def __init__(self) -> None:
        self.arrays: list[np.ndarray] = []

    def fill(self, struct: Any, **fields: Any) -> None:
        for name, value in fields.items():
            if isinstance(value, np.ndarray):
                self.arrays.append(value)
                value = value.ctypes.data
            setattr(struct, name, value)


class Layout:
    """What every task on a dataset shares."""

    def __init__(self, packed: PackedBins, bins: Bins, has_missing: bool) -> None:
        self.packed = packed
        self.bins = bins
        self.has_missing = has_missing
        self.n_rows = len(packed.by_row)
        self.n_features = len(bins.lossless)
        self.storages = set(np.flatnonzero(np.bincount(packed.storage)).tolist())
        self.has_steps = bool(bins.has_steps.any())
        self.n_bins = int(bins.start[-1])  # of all the features together
        self.most_bins = int(bins.missing.max()) + 1
        self.narrow_bin = bins.start[:-1][packed.storage == NARROW].astype(np.uint32)
        self.table = state.PackedTable.memory()
        self._holder = Holder()
        self._holder.fill(
            self.table,
            n_rows=self.n_rows,
            n_features=self.n_features,
            first_bin=np.ascontiguousarray(bins.start),
            has_steps=bins.has_steps,
            n_narrow=len(self.narrow_bin),
            narrow_bin=self.narrow_bin,
            **{name: getattr(packed, name) for name in ("storage", "place", "by_row", "by_column")},
        )
        if self.has_steps:
            self._holder.fill(self.table, step_place=packed.step_place, steps=packed.steps)
        if WIDE in self.storages:
            wide = {"wide_shorts": packed.wide, "wide_words": packed.wide, "wide_bytes": packed.wide.itemsize}
            self._holder.fill(
                self.table, n_wide=len(packed.wide), wide_feature=np.flatnonzero(packed.storage == WIDE), **wide
            )
        if SPARSE in self.storages:
            stored = {name: getattr(packed, name) for name in ("common", "row_start", "sparse_bin", "sparse_step")}
            feature_of_bin = np.arange(self.n_features, dtype=np.uint32).repeat(bins.missing + 1)
            self._holder.fill(self.table, feature_of_bin=feature_of_bin, **stored)
        self.table.values_a_row = max(1, round(self.values_a_row))

    @property
    def values_a_row(self) -> float:
        """A stored value takes about twice as long to tally as a dense one."""
        return self.table.n_narrow + self.table.n_wide + 2 * len(self.packed.sparse_bin) / self.n_rows
