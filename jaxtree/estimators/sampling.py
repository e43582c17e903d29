"""The rows that each tree of a forest is given, as `bootstrap` and `max_samples` ask."""

from collections.abc import Sequence
from numbers import Integral
from typing import NamedTuple

import numpy as np

from jaxtree.data.dataset import BinnedDataset
from jaxtree.grow.bootstrap import Bootstrap

FEWEST_DRAWS = 10


class Sampling(NamedTuple):
    """What it takes to draw a tree's rows again from its seed."""

    n_rows: int  # of all the processes
    n_draws: int | None  # None without a bootstrap
    weights: np.ndarray | None  # of all the processes' rows
    own: slice  # this process's rows
    kept: np.ndarray | None  # as in BinnedDataset

    @classmethod
    def of(
        cls, data: BinnedDataset, weights: np.ndarray | None, bootstrap: bool, max_samples: float | None
    ) -> "Sampling":
        own = data.own_rows
        n_rows = data.total_rows
        if not bootstrap:
            return cls(n_rows, None, None, own, data.kept)
        weights = None if weights is None else data.processes.join(weights)
        return cls(n_rows, _draw_count(max_samples, n_rows, weights), weights, own, data.kept)

    def bootstrap(self) -> Bootstrap | None:
        return None if self.n_draws is None else Bootstrap(self.n_rows, self.n_draws, self.weights, self.own)

    def rows(self, seeds: Sequence[int]) -> list[np.ndarray]:
        """For each seed, the positions of the rows in the X that was given: ascending, and once for each draw."""
        given = np.arange(self.own.stop - self.own.start) if self.kept is None else np.flatnonzero(self.kept)
        given = given.astype(np.int32 if given[-1] < 2**31 else np.int64)
        bootstrap = self.bootstrap()
        return [given.repeat(bootstrap.counts(seed) if bootstrap else 1) for seed in seeds]


def _draw_count(max_samples: float | None, n_rows: int, weights: np.ndarray | None) -> int:
    if max_samples is None or isinstance(max_samples, Integral):
        return int(max_samples or n_rows)
    total = n_rows if weights is None else weights.sum()
    n_draws = max(1, int(max_samples * total))
    if n_draws < min(FEWEST_DRAWS, int(max_samples * n_rows)):
        raise ValueError(
            f"max_samples={max_samples} is a share of the total weight, {total:g}, so each tree would draw "
            f"{n_draws} of {n_rows:,} rows. Give max_samples as a number of rows."
        )
    return n_draws
