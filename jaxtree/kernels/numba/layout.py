"""A dataset's bins as the struct that compiled code reads."""

from functools import cached_property
from typing import Any

import numpy as np

from jaxtree.data.bins import Bins
from jaxtree.data.matrices import NARROW, SPARSE, WIDE, PackedBins
from jaxtree.kernels.numba import state
from jaxtree.kernels.numba.binning.vectors import to_rows
from jaxtree.kernels.numba.bundles import CODES, Bundle, find_bundles
from jaxtree.runtime.memory import aligned

BUNDLED_ROWS = 1 << 13  # in a smaller table few nodes are large enough to gain from bundles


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
        self.n_bins = int(bins.start[-1])  # in a histogram
        self.most_bins = int(bins.missing.max()) + 1
        self.summed = self.storages  # the forms that histograms are made from; bundles count as narrow
        self.bundle_widths = bins.missing[packed.storage == NARROW] + 1
        self.table = state.PackedTable.memory()
        self._holder = Holder()
        self._holder.fill(
            self.table,
            n_rows=self.n_rows,
            n_features=self.n_features,
            first_bin=np.ascontiguousarray(bins.start),
            has_steps=bins.has_steps,
            n_narrow=len(packed.by_column),
            **{name: getattr(packed, name) for name in ("storage", "place", "by_row", "by_column")},
        )
        narrow_bin = bins.start[:-1][packed.storage == NARROW].astype(np.uint32)
        self._holder.fill(self.table.bundles, count=len(narrow_bin), by_row=packed.by_row, first_bin=narrow_bin)
        self._holder.fill(self.table.bundles, n_codes=self.bundle_widths)
        if self.has_steps:
            self._holder.fill(self.table, step_place=packed.step_place, steps=packed.steps)
        if WIDE in self.storages:
            wide = {"wide_shorts": packed.wide, "wide_words": packed.wide, "wide_bytes": packed.wide.itemsize}
            self._holder.fill(
                self.table, n_wide=len(packed.wide), wide_feature=np.flatnonzero(packed.storage == WIDE), **wide
            )
        if SPARSE in self.storages:
            stored = {name: getattr(packed, name) for name in ("common", "row_start", "sparse_bin", "sparse_step")}
            self._holder.fill(self.table, feature_of_bin=bins.feature_of, **stored)
        self.table.values_a_row = max(1, round(self.values_a_row))

    @property
    def values_a_row(self) -> float:
        """A stored value takes about twice as long to tally as a dense one."""
        return self.table.n_narrow + self.table.n_wide + 2 * len(self.packed.sparse_bin) / self.n_rows

    @cached_property
    def bundled(self) -> "Layout | None":
        """The same with bundles, if they pay."""
        bundles = find_bundles(self.packed, self.bins) if self.n_rows >= BUNDLED_ROWS else []
        if not bundles:
            return None
        layout = Layout(self.packed, self.bins, self.has_missing)
        layout._take(bundles)
        return layout

    def _take(self, bundles: list[Bundle]) -> None:
        by_column = np.stack([bundle.codes for bundle in bundles])
        by_row = aligned(by_column.shape[::-1], np.uint8)
        to_rows(by_column, 0, by_row)
        self.bundle_widths = np.array([bundle.bins.shape[1] for bundle in bundles])
        self._holder.fill(self.table.bundles, count=len(bundles), by_row=by_row, n_codes=self.bundle_widths)
        self._link(bundles)
        if (self.packed.storage[bundles[0].features] == SPARSE).any():
            self.summed = self.storages - {SPARSE} | {NARROW}
            self._holder.fill(self.table.bundles, by_column=by_column)
            self._index(bundles)

    def _link(self, bundles: list[Bundle]) -> None:
        """A sparse feature's common bin gets the rest of the node's totals when it is read, and so needs no link.

        But with steps that bin holds stored values too, which may be all that a node could be split by.
        """
        start = self.bins.start
        implied = np.where((self.packed.storage == SPARSE) & ~self.bins.has_steps, self.packed.common, -1)
        first_bin = np.array([start[bundle.features[0]] for bundle in bundles], np.uint32)
        links = [np.empty((2, 0), np.int64)]
        for place, (_, features, bins) in enumerate(bundles):
            if len(features) > 1:
                first_bin[place] = self.n_bins
                self.n_bins += bins.shape[1]
                code, member = np.nonzero(implied[features] != bins.T)
                links.append(np.stack([first_bin[place] + code, start[features][member] + bins[member, code]]))
        source, target = np.ascontiguousarray(np.hstack(links), np.uint32)
        self._holder.fill(
            self.table.bundles, first_bin=first_bin, n_links=len(source), link_source=source, link_target=target
        )

    def _index(self, bundles: list[Bundle]) -> None:
        """So that a node can be partitioned by a sparse feature without a search in each row."""
        bundle_of = np.zeros(self.n_features, np.int64)
        bin_of_code = np.zeros((self.n_features, CODES), np.uint8)
        for place, (_, features, bins) in enumerate(bundles):
            bundle_of[features] = place
            bin_of_code[features, : bins.shape[1]] = bins
        self._holder.fill(self.table.bundles, bundle_of=bundle_of, bin_of_code=bin_of_code)
