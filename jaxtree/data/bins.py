"""The bins of every column, and the rows that they are drafted from."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from jaxtree import ragged
from jaxtree.data.steps import Steps
from jaxtree.data.tables import EVERY, Rows
from jaxtree.hashing import sample_rows
from jaxtree.runtime.processes import ALONE, Processes

EXACT_ROWS = 5_000  # max_bins="auto" is exact up to here
NARROW_BINS = 255  # with the missing bin, one byte
SAMPLE_ROWS_PER_BIN = 128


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
        """Beside `upper`. In a column without steps they mean nothing."""
        if self.has_steps.all():
            return Steps.of(self.upper)
        is_divided = self.has_steps.repeat(self.missing + 1)
        steps = Steps(np.ones(len(self.upper)), np.zeros(len(self.upper)))
        steps.density[is_divided], steps.origin[is_divided] = Steps.of(self.upper[is_divided])
        return steps

    @cached_property
    def missing(self) -> np.ndarray:
        """Each column's missing bin, which is also the number of its other bins."""
        return self.start[1:] - self.start[:-1] - 1

    @cached_property
    def feature_of(self) -> np.ndarray:
        """int32, beside `upper`."""
        return np.arange(len(self.lossless), dtype=np.int32).repeat(self.missing + 1)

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
        place[self.narrow] = np.arange(len(self.narrow))
        place[self.wide] = ~np.arange(len(self.wide))
        return place

    @cached_property
    def side_by_side(self) -> np.ndarray:
        """Each feature's column in the narrow matrix with the wide one to its right."""
        return np.argsort(np.concatenate([self.narrow, self.wide]))

    def take(self, features: np.ndarray) -> "Bins":
        lengths = self.missing[features] + 1
        upper = self.upper[ragged.ranges(self.start[features], lengths)]
        return Bins(upper, ragged.offsets(lengths), self.lossless[features], self.divided)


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
