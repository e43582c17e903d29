"""Which histograms can be had by subtracting a sibling's from the parent's."""

from typing import NamedTuple

import numpy as np

from jaxtree import ragged
from jaxtree.tree import SPREAD

NO_SLOT = -1


class Family(NamedTuple):
    """By node."""

    sibling: np.ndarray  # without a parent, the node itself
    parent: np.ndarray  # the slot of a histogram that is the sum of the node's and its sibling's, or NO_SLOT

    @classmethod
    def of_orphans(cls, n_nodes: int) -> "Family":
        return cls(np.arange(n_nodes), np.full(n_nodes, NO_SLOT))

    @classmethod
    def of_children(cls, slots: np.ndarray, n_branches: np.ndarray, missing_branch: np.ndarray) -> "Family":
        """From the slot of each node that is split."""
        if slots.max() == NO_SLOT:
            return cls.of_orphans(n_branches.sum())
        parent = np.where((n_branches == 2) & (missing_branch != SPREAD), slots, NO_SLOT).repeat(n_branches)
        return cls(np.arange(len(parent)) + (1 - 2 * ragged.ranges(0, n_branches)) * (parent != NO_SLOT), parent)

    def within(self, inherited: np.ndarray) -> "Family":
        """Sums subtract only where both children are in their parent's frame."""
        return self._replace(parent=np.where(inherited & inherited[self.sibling], self.parent, NO_SLOT))

    def is_derived(self, nodes: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        """Whether each of `nodes` is the larger of two, and so the one to get by subtraction."""
        sibling = self.sibling[nodes]
        return (self.parent[nodes] != NO_SLOT) & (sizes[nodes] + (nodes > sibling) > sizes[sibling])
