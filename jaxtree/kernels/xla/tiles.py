"""A level's nodes and features, cut into tiles of a few shapes. All of this runs on the host."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from jaxtree.data.bins import NARROW_BINS
from jaxtree.kernels.xla.arrays import padded
from jaxtree.kernels.xla.entries import Features, Workspace
from jaxtree.kernels.xla.strategy import size_class
from jaxtree.split.candidates import METHODS, ORDERED
from jaxtree.split.sides import most_sides

METHOD_NAMES = {ORDERED: "ordered"} | {method: name for name, method in METHODS.items()}
SMALL_RUN = 4  # narrow features a job, in a small table
SMALL_TILE_SUMS = 1 << 14
TILE_GROWTH = 8


class Kind(NamedTuple):
    """What the features of a tile have in common."""

    method: int
    guarded: bool
    may_miss: bool
    n_slots: int  # for every bin

    @property
    def is_narrow(self) -> bool:
        return self.n_slots <= NARROW_BINS + 1


class Run(NamedTuple):
    """Some features of one kind from each of a query's lists. Where a list has too few, the first is repeated."""

    kind: Kind
    features: np.ndarray  # [lists, features]
    places: np.ndarray  # where they stand in their lists
    has_any: np.ndarray  # bool [lists]

    def lists(self, asked: np.ndarray) -> np.ndarray:
        """The list of each of a query's nodes."""
        return asked if len(self.features) > 1 else np.zeros_like(asked)


class Tiler:
    def __init__(self, space: Workspace) -> None:
        self._space, plan = space, space.plan
        # A small table has few classes, to save compiling; a large one has many, to save work.
        self._slot_classes = np.array([32, *4 ** np.arange(4, 17)] if space.is_small else 4 ** np.arange(1, 17))
        facts = np.column_stack([plan.method, plan.guarded, self.slots(plan.data.bins.missing + 1)])
        distinct, self.kind_of = np.unique(facts, axis=0, return_inverse=True)
        may_miss = np.bincount(self.kind_of, plan.data.has_missing) > 0
        self.kinds = [
            Kind(method, bool(guarded), bool(may_miss[at] or space.is_small), n_slots)
            for at, (method, guarded, n_slots) in enumerate(distinct.tolist())
        ]
        fields = plan.data.bins.place, plan.data.bins.missing, plan.method, self.kind_of
        self.features = Features(*(padded(field.astype(np.int32), space.width(len(field))) for field in fields))

    def slots(self, counts: np.ndarray) -> np.ndarray:
        return self._slot_classes[self._slot_classes.searchsorted(counts)]

    def runs(self, features: np.ndarray) -> Iterator[Run]:
        kinds = self.kind_of[features]
        for number, kind in enumerate(self.kinds):
            matches = kinds == number
            counts, places = matches.sum(1), np.argsort(~matches, axis=1, kind="stable")
            length = self._run_length(kind, min(features.shape[1], int(np.sum(self.kind_of == number))))
            for first in range(0, counts.max(), length):
                wanted = first + np.arange(length)
                chosen = np.take_along_axis(places, np.where(wanted < counts[:, None], wanted, first), 1)
                yield Run(kind, np.take_along_axis(features, chosen, 1), chosen, counts > first)

    def one_of_each_nominal(self) -> list[Run]:
        """For each kind of nominal feature, a run of a single one."""
        firsts = np.unique(self.kind_of, return_index=True)[1].reshape(-1, 1, 1)
        runs = [Run(kind, first, 0 * first, np.ones(1, bool)) for kind, first in zip(self.kinds, firsts, strict=True)]
        return [run for run in runs if run.kind.method != ORDERED]

    def tiles(self, run: Run, n_slots: int, n_jobs: int) -> Iterator[tuple[slice, int]]:
        """Ranges of the jobs, each with the size that it is padded to. Sizes are even, so that pairs stay together."""
        budget = SMALL_TILE_SUMS if self._space.is_small else self._space.strategy.tile_sums
        full = size_class(budget // (run.places.shape[1] * self._sums(run.kind, n_slots)) // 2 + 1, 2, 2)
        growth = TILE_GROWTH if run.places.shape[1] > 1 else TILE_GROWTH**2  # padding one feature costs little
        for first in range(0, n_jobs, full):
            size, count = full, min(full, n_jobs - first)
            while not self._space.is_small and size // growth >= max(count, 2):
                size //= growth
            yield slice(first, first + count), size

    def _run_length(self, kind: Kind, n_features: int) -> int:
        if self._space.is_small:
            return SMALL_RUN if kind.is_narrow else 1
        longest = max(1, self._space.strategy.tile_sums // (2 * self._sums(kind, kind.n_slots)))
        n_runs = -(-n_features // longest)
        return max(1, -(-n_features // max(n_runs, 1)))

    def _sums(self, kind: Kind, n_slots: int) -> int:
        channels = self._space.channels
        return most_sides(kind.method, n_slots, channels.n_classes) * (1 + kind.may_miss) * channels.width
