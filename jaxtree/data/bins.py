"""The bins of every column, and how they are chosen."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from jaxtree import ragged
from jaxtree.data.edges import count_values, lossy_edges
from jaxtree.data.schema import Column, Kind
from jaxtree.data.steps import Steps
from jaxtree.data.tables import EVERY, Rows, Table
from jaxtree.hashing import sample_rows
from jaxtree.runtime.processes import ALONE, Processes
from jaxtree.runtime.threads import Workers

EXACT_ROWS = 5_000  # max_bins="auto" is exact up to here
NARROW_BINS = 255  # with the missing bin, one byte
SAMPLE_ROWS_PER_BIN = 128
SAMPLE_CELLS = 1 << 22  # the most that one thread sorts at once
THREADED_CELLS = 1 << 17


@dataclass(frozen=True, eq=False)
class Bins:
    """A value falls in the first bin whose `upper` it does not exceed. A column's last bin is for missing values.

    In a lossless column `upper` is the one value of each bin. The missing bin's is NaN.
    """

    upper: np.ndarray  # float64 [cells]: all the columns' bins in turn
    start: np.ndarray  # int64 [features + 1]: where each column's begin
    lossless: np.ndarray  # bool [features]
    divided: bool = False  # whether the bins of lossy columns are divided into steps

    @cached_property
    def has_steps(self) -> np.ndarray:
        """bool [features]. Such a column is narrow."""
        return ~self.lossless & self.divided

    @cached_property
    def stepped(self) -> np.ndarray:
        """The features that have steps."""
        return np.flatnonzero(self.has_steps)

    @cached_property
    def steps(self) -> Steps:
        return Steps.of(self.upper)

    @cached_property
    def missing(self) -> np.ndarray:
        """Each column's missing bin, which is also the number of its other bins."""
        return np.diff(self.start) - 1

    @cached_property
    def narrow(self) -> np.ndarray:
        """The features whose bins are stored as uint8."""
        return np.flatnonzero(self.missing <= NARROW_BINS)

    @cached_property
    def wide(self) -> np.ndarray:
        """The features whose bins are stored as uint32."""
        return np.flatnonzero(self.missing > NARROW_BINS)

    @cached_property
    def place(self) -> np.ndarray:
        """Each feature's column in the narrow matrix, or `~column` in the wide one."""
        place = np.empty(len(self.lossless), np.int64)
        place[self.narrow], place[self.wide] = np.arange(len(self.narrow)), ~np.arange(len(self.wide))
        return place

    @cached_property
    def side_by_side(self) -> np.ndarray:
        """Each feature's column in the narrow matrix with the wide one to its right."""
        return np.argsort(np.concatenate([self.narrow, self.wide]))

    def take(self, features: np.ndarray) -> "Bins":
        lengths = self.missing[features] + 1
        upper = self.upper[ragged.ranges(self.start[features], lengths)]
        return Bins(upper, ragged.offsets(lengths), self.lossless[features], self.divided)


class Draft(NamedTuple):
    """One column's bins. If lossless, a row outside the sample may yet add a value, so the sample's counts are kept."""

    upper: np.ndarray
    ranks: np.ndarray | None

    @classmethod
    def of(cls, values: np.ndarray, ranks: np.ndarray, limit: int | None) -> "Draft":
        if limit is None or len(values) <= limit:
            return cls(values, ranks)
        return cls(lossy_edges(values, ranks, limit), None)

    def including(self, more: np.ndarray, limit: int | None) -> "Draft":
        assert self.ranks is not None
        values = np.union1d(self.upper, more[~np.isnan(more)] + 0.0)
        counts = np.ones(len(values), np.int64)
        counts[values.searchsorted(self.upper)] = np.diff(self.ranks, prepend=0)
        return Draft.of(values, counts.cumsum(), limit)


def bin_limit(max_bins: int | str | None, n_rows: int) -> int | None:
    if isinstance(max_bins, str):
        return None if n_rows <= EXACT_ROWS else NARROW_BINS
    return max_bins


def sampled_rows(n_rows: int, limit: int | None, processes: Processes = ALONE) -> Rows:
    """Those of this process's rows that bins are drafted from."""
    own, n_all = processes.span(n_rows)
    if processes.count > 1:  # without a limit any sample gives the same bins in the end, so not all need travel
        limit = limit or NARROW_BINS
    size = n_all if limit is None else min(n_all, SAMPLE_ROWS_PER_BIN * max(limit + 1, 256))
    if size == n_all:
        return EVERY
    rows = sample_rows(n_all, size)
    return rows[(rows >= own.start) & (rows < own.stop)] - own.start


def draft_bins(table: Table, columns: Sequence[Column], limit: int | None, workers: Workers) -> list[Draft]:
    """Bins for each column, judged on a table of the sampled rows."""
    size, n_features = table.shape
    threads = workers.count if size * n_features >= THREADED_CELLS else 1
    step = max(1, min(-(-n_features // threads), SAMPLE_CELLS // size))

    def draft(first: int) -> list[Draft]:
        chosen = slice(first, first + step)
        sample = np.array(table.read(EVERY, chosen).T, order="C")
        sample.sort()
        return [_draft(column, values, limit) for column, values in zip(columns[chosen], sample, strict=True)]

    return [one for part in workers.map(draft, range(0, n_features, step)) for one in part]


def _draft(column: Column, ordered: np.ndarray, limit: int | None) -> Draft:
    if column.kind is Kind.NOMINAL:
        return Draft(np.arange(float(len(column.levels))), np.arange(len(column.levels)))
    return Draft.of(*count_values(ordered), limit)


def join(drafts: Sequence[Draft], divided: bool) -> Bins:
    gap = np.array([np.nan])
    return Bins(
        np.concatenate([part for draft in drafts for part in (draft.upper, gap)]),
        ragged.offsets(np.array([len(draft.upper) + 1 for draft in drafts])),
        np.array([draft.ranks is not None for draft in drafts]),
        divided,
    )
