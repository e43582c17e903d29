"""A whole table to bins, a block at a time."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from jaxtree.data.bins import Bins, draft_bins, join
from jaxtree.data.schema import Column
from jaxtree.data.tables import Table
from jaxtree.runtime.memory import aligned
from jaxtree.runtime.threads import Workers

# Fills the narrow and wide bins of a block; see kernels/numba/binning.py.
Binner = Callable[[np.ndarray, np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray, np.ndarray]]


class Binned(NamedTuple):
    narrow: np.ndarray
    wide: np.ndarray
    has_missing: np.ndarray
    bins: Bins


def bin_table(
    table: Table, columns: Sequence[Column], limit: int | None, make_binner: Callable[[Bins], Binner], workers: Workers
) -> Binned:
    """Bins are drafted from a sample. If a lossless column turns out to have more values, the table is read again."""
    drafts = draft_bins(table, columns, limit, workers)
    while True:
        binned, strangers = _read(table, join(drafts), make_binner, workers)
        if not strangers:
            return binned
        del binned
        for feature, values in strangers.items():
            drafts[feature] = drafts[feature].including(np.concatenate(values), limit)


def _read(
    table: Table, bins: Bins, make_binner: Callable[[Bins], Binner], workers: Workers
) -> tuple[Binned, dict[int, list[np.ndarray]]]:
    binner = make_binner(bins)
    narrow, wide = aligned((len(table), len(bins.narrow)), np.uint8), aligned((len(table), len(bins.wide)), np.uint32)

    def fill(rows: slice) -> tuple[np.ndarray, dict[int, np.ndarray]]:
        block = table.read(rows)
        has_missing, strange_columns, strange_rows = binner(block, narrow[rows], wide[rows])
        suspects = np.flatnonzero(strange_rows)
        return has_missing, {int(feature): block[suspects, feature] for feature in np.flatnonzero(strange_columns)}

    has_missing, strangers = np.zeros(table.shape[1], bool), defaultdict(list)
    for gaps, found in workers.map(fill, table.blocks()):
        has_missing |= gaps
        for feature, values in found.items():
            strangers[feature].append(values)
    return Binned(narrow, wide, has_missing, bins), strangers
